//! Writes the guarded kernel.
//!
//! `steps` writes the kernel's own instructions, `formulas` the code that evaluates a test, and
//! `failures` all that runs only after a test has failed.

mod failures;
mod formulas;
mod steps;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use super::Module;
use super::algebra::{Algebra, Linear, Test, ValueId};
use super::code::{BlockId, End, Kind, Target};
use super::flow::LoopId;
use super::groups::Group;
use super::kernel::Kernel;
use super::plan::{Batch, Plan, Poll};
use super::sites::{Site, Sites};
use crate::{Edits, Function, SourcePoint, StateSpace};

/// The parameter that is added.
pub(super) const ADDED_PARAMETER: &str = "cuda_rt_launch";
/// The offset of the word in the record that has the number of the latest launch to fail.
pub(super) const ABORTED_OFFSET: i64 = 40;
/// How the names of the pass's own registers start.
pub(super) const SCRATCH: &str = "%cuda_rt_";
/// Stands for [`REPORT`] until the kernel has been verified.
const REPORT_MARK: &str = "\texit; // after the report\n";
/// Describes a failure in the launch's slot, unless that is taken, and ends the thread. The runtime's
/// `order/incident/record.rs` has the layout. An atomic crosses the bus, so threads look before they
/// try. A loop here would make the assembler spend more on the kernel's own barriers.
const REPORT: &str = include_str!("report.ptx");

/// After so many groups with a predicate, their branch is put off no longer.
const MAX_DEFERRED: usize = 8;
/// A thread looks whether its launch has failed when its loops have used up this much patience.
/// That takes a trip to the host's memory.
const PATIENCE: u32 = 1 << 16;
/// The assembler might keep an array of this size in registers.
const MAX_CLEARED_BYTES: usize = 1024;

/// Appends a line to the text.
macro_rules! emit {
    ($printer:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $printer.text.extend(["\t", &line, "\n"]);
    }};
}
use emit;

/// Completes a kernel that [`print`] has written.
pub(super) fn with_reports(kernel: &str) -> String {
    kernel.replace(REPORT_MARK, REPORT)
}

/// The text of the guarded kernel, and its sites.
pub(super) fn print(
    module: &Module<'_>,
    original: &Function,
    kernel: &Kernel<'_>,
    algebra: &mut Algebra,
    plan: &Plan,
) -> (String, Sites) {
    let mut printer = Printer {
        module,
        kernel,
        algebra,
        plan,
        text: String::new(),
        cold: String::new(),
        names: steps::register_names(&kernel.code),
        scratch: [0; 3],
        labels: 0,
        lines: [None; 2],
        point: (0, 0),
        holders: formulas::Holders::of(kernel),
        computed: HashMap::new(),
        definitions: Vec::new(),
        copied: BTreeSet::new(),
        sites: HashMap::new(),
        locators: HashMap::new(),
        report_label: None,
    };
    printer.start();
    for block in 0..kernel.code.blocks.len() {
        printer.block(block, None);
    }
    for (id, looped) in kernel.flow.loops.iter().enumerate() {
        if plan.loop_tests[id].is_some() {
            looped.blocks.iter().for_each(|&block| printer.block(block, Some(id)));
        }
    }
    printer.finish(original)
}

struct Printer<'a> {
    module: &'a Module<'a>,
    kernel: &'a Kernel<'a>,
    algebra: &'a mut Algebra,
    plan: &'a Plan,
    text: String,
    /// What follows the text, and runs only after a failure.
    cold: String,
    /// Of the kernel's registers.
    names: Vec<String>,
    /// How many registers of each [`formulas::Class`] are in use.
    scratch: [usize; 3],
    labels: usize,
    /// The user's line and the innermost one, as they were written last.
    lines: [Option<SourcePoint>; 2],
    /// The block that is being written, and its first value that is not there yet.
    point: (BlockId, ValueId),
    holders: formulas::Holders,
    /// The formulas that the current check has in registers.
    computed: HashMap<Linear, String>,
    /// Where in the text each value is set.
    definitions: Vec<(usize, ValueId)>,
    /// The values that a check needs after their register may have changed.
    copied: BTreeSet<ValueId>,
    sites: HashMap<Site, u32>,
    /// The labels of the cold code that the failures of the current block share.
    locators: HashMap<failures::Locator, String>,
    report_label: Option<String>,
}

/// Groups whose accesses are under a predicate, until the branch that reports them.
#[derive(Default)]
struct Deferred {
    /// Whether all have passed.
    passed: Option<String>,
    groups: Vec<(Group, Test)>,
    steps: HashSet<usize>,
}

fn label(block: BlockId, slow: Option<LoopId>) -> String {
    match slow {
        Some(id) => format!("$cuda_rt_b{block}_slow{id}"),
        None => format!("$cuda_rt_b{block}"),
    }
}

impl Printer<'_> {
    fn new_label(&mut self) -> String {
        self.labels += 1;
        format!("$cuda_rt_l{}", self.labels)
    }

    /// Sets what the kernel might otherwise read before it has a value.
    fn start(&mut self) {
        self.kernel.unset.iter().for_each(|&register| self.clear(register));
        emit!(self, "mov.u32 {SCRATCH}patience, {PATIENCE};");
        let mut steps = self.kernel.code.blocks.iter().flat_map(|block| &block.steps);
        if steps.any(|step| matches!(step.opcode, "addc" | "subc" | "madc")) {
            // This clears the carry.
            emit!(self, "add.cc.u32 {SCRATCH}patience, {SCRATCH}patience, 0;");
        }
        let symbols = self.kernel.code.symbols.iter().filter(|_| self.plan.clears_locals);
        for symbol in
            symbols.filter(|it| it.space == StateSpace::Local && it.size <= MAX_CLEARED_BYTES)
        {
            let bytes = 1 << (symbol.alignment | symbol.size | 8).trailing_zeros();
            for offset in (0..symbol.size).step_by(bytes) {
                emit!(self, "st.local.b{} [{}+{offset}], 0;", 8 * bytes, symbol.name);
            }
        }
    }

    /// Writes a block. `slow` is the loop whose second copy it belongs to.
    fn block(&mut self, id: BlockId, slow: Option<LoopId>) {
        let block = &self.kernel.code.blocks[id];
        let facts = &self.kernel.values.blocks[id];
        self.locators.clear();
        self.report_label = None;
        _ = writeln!(self.text, "{}:", label(id, slow));
        if block.stays_rolled || (slow.is_some() && self.gains_nothing_by_unrolling(id)) {
            emit!(self, ".pragma \"nounroll\";");
        }
        self.define(facts.merges.clone());
        if let Some(&poll) = self.plan.polls.get(&id) {
            self.poll(id, poll);
        }

        let mut batches = self.plan.batches(self.kernel, self.algebra, id, slow);
        batches.sort_by_key(|batch| batch.step);
        let mut batches = batches.into_iter().peekable();
        let mut deferred = Deferred::default();
        // Whether no lane can have left since the warp was seen to be whole.
        let mut is_whole = false;
        for (position, step) in block.steps.iter().enumerate() {
            self.point = (id, facts.first_value_at(position));
            while let Some(batch) = batches.next_if(|batch| batch.step == position) {
                self.check(batch, &mut deferred);
                is_whole = false;
            }
            // A thread that has failed must say so before it waits for others.
            if step.kind != Kind::Plain {
                self.settle(&mut deferred);
            }
            if step.kind == Kind::Matrix && !std::mem::replace(&mut is_whole, true) {
                self.require_whole_warp(step.origin);
            }
            let passed = deferred.passed.as_deref().filter(|_| deferred.steps.contains(&position));
            self.step(step, passed);
            self.define(facts.steps[position].outputs.clone());
        }
        self.point = (id, facts.first_value_at(block.steps.len()));
        self.settle(&mut deferred);
        self.end(id, slow);
    }

    /// Whether a block of a slow copy heads a loop that is best kept small. One that indexes a local
    /// array is not: unless it is unrolled, the fast copy cannot have that array in registers either.
    fn gains_nothing_by_unrolling(&self, header: BlockId) -> bool {
        let Kernel { code, flow, .. } = self.kernel;
        flow.loop_headed_by(header).is_some_and(|id| {
            let steps = flow.loops[id].blocks.iter().flat_map(|&it| &code.blocks[it].steps);
            steps
                .flat_map(|step| &step.accesses)
                .all(|it| it.target != Target::In(StateSpace::Local))
        })
    }

    fn define(&mut self, values: std::ops::Range<ValueId>) {
        self.definitions.extend(values.map(|value| (self.text.len(), value)));
    }

    fn check(&mut self, batch: Batch, deferred: &mut Deferred) {
        if !batch.is_deferred || deferred.groups.len() >= MAX_DEFERRED {
            self.settle(deferred);
        }
        self.computed.clear();
        let passed = self.predicate(&Test::all(batch.groups.iter().map(|(_, test)| test.clone())));
        deferred.passed = Some(match deferred.passed.take() {
            Some(earlier) => self.joined("and", &earlier, &passed),
            None => passed,
        });
        let members = batch.groups.iter().flat_map(|(group, _)| &group.members);
        deferred.steps.extend(members.map(|(access, _)| access.step));
        deferred.groups.extend(batch.groups);
        if !batch.is_deferred {
            self.settle(deferred);
        }
    }

    /// Leaves for the report if any of the groups has failed.
    fn settle(&mut self, deferred: &mut Deferred) {
        if let Deferred { passed: Some(passed), groups, .. } = std::mem::take(deferred) {
            let failed = self.cold(|printer| printer.find_bad_group(&groups));
            emit!(self, "@!{passed} bra {failed};");
        }
    }

    fn require_whole_warp(&mut self, origin: crate::Origin) {
        let yes = self.predicate(&Test::TRUE);
        let lanes = self.new_register(formulas::Class::Narrow);
        let is_whole = self.new_register(formulas::Class::Predicate);
        let failed = self.cold(|printer| {
            printer.fail("a matrix instruction needs all 32 threads of its warp", origin);
        });
        emit!(self, "vote.sync.ballot.b32 {lanes}, {yes}, -1;");
        emit!(self, "setp.eq.b32 {is_whole}, {lanes}, -1;");
        emit!(self, "@!{is_whole} bra {failed};");
    }

    fn poll(&mut self, block: BlockId, poll: Poll) {
        let cost = match poll {
            Poll::Often => 64,
            Poll::Seldom => 1,
        };
        let origin = self.kernel.code.blocks[block].origin;
        let failed = self.cold(|printer| {
            printer.fail(
                "a loop was left, because a thread of its launch or of an earlier one had failed",
                origin,
            );
        });
        let on = self.new_label();
        let [is_patient, has_failed] =
            [0; 2].map(|_| self.new_register(formulas::Class::Predicate));
        let [record, number, aborted] = [0; 3].map(|_| self.new_register(formulas::Class::Wide));
        emit!(self, "sub.s32 {SCRATCH}patience, {SCRATCH}patience, {cost};");
        emit!(self, "setp.gt.s32 {is_patient}, {SCRATCH}patience, 0;");
        emit!(self, "@{is_patient} bra {on};");
        emit!(self, "mov.u32 {SCRATCH}patience, {PATIENCE};");
        emit!(self, "ld.param.u64 {record}, [{ADDED_PARAMETER}];");
        emit!(self, "ld.param.u64 {number}, [{ADDED_PARAMETER}+16];");
        emit!(self, "ld.volatile.global.u64 {aborted}, [{record}+{ABORTED_OFFSET}];");
        emit!(self, "setp.ge.u64 {has_failed}, {aborted}, {number};");
        emit!(self, "@{has_failed} bra {failed};");
        _ = writeln!(self.text, "{on}:");
    }

    fn end(&mut self, id: BlockId, slow: Option<LoopId>) {
        let Kernel { code, flow, .. } = self.kernel;
        let to = |target: BlockId| label(target, slow.filter(|&it| flow.contains(it, target)));
        match &code.blocks[id].end {
            &End::Jump(target) => {
                let entered = flow.loop_headed_by(target).filter(|&it| !flow.contains(it, id));
                // The second copy of a loop has only one copy of those inside it.
                if let Some(entered) = entered.filter(|_| slow.is_none()) {
                    self.choose_copy(entered);
                }
                emit!(self, "bra {};", to(target));
            }
            &End::Branch(predicate, [taken, other]) => {
                // The assembler takes the way that is not written as a jump for the likely one.
                let (negation, far, near) =
                    if taken == id + 1 { ("!", other, taken) } else { ("", taken, other) };
                emit!(self, "@{negation}{} bra {};", self.names[predicate], to(far));
                emit!(self, "bra {};", to(near));
            }
            End::Exit => emit!(self, "ret;"),
            End::Fail(text) => self.fail(text, code.blocks[id].origin),
            &End::BadIndex(registers) => self.report_bad_index(id, registers),
            End::Refused(_) => unreachable!("a kernel with a refusal is not printed"),
        }
    }

    fn choose_copy(&mut self, id: LoopId) {
        let Some(test) = &self.plan.loop_tests[id] else { return };
        let looped = &self.kernel.flow.loops[id];
        self.computed.clear();
        let mut passed = self.predicate(test);
        // Lanes that work together must be at the same instruction, and so in the same copy.
        let mut steps = looped.blocks.iter().flat_map(|&it| &self.kernel.code.blocks[it].steps);
        if steps.any(|step| step.kind != Kind::Plain) {
            let lanes = self.new_register(formulas::Class::Narrow);
            let own = std::mem::replace(&mut passed, self.new_register(formulas::Class::Predicate));
            emit!(self, "activemask.b32 {lanes};");
            emit!(self, "vote.sync.all.pred {passed}, {own}, {lanes};");
        }
        emit!(self, "@!{passed} bra {};", label(looped.header, Some(id)));
    }

    fn finish(mut self, original: &Function) -> (String, Sites) {
        let Kernel { code, contract, .. } = self.kernel;
        let mut edits = Edits::default();
        let mut declarations = self.declarations();
        for &(offset, value) in self.definitions.iter().filter(|(_, it)| self.copied.contains(it)) {
            edits.insert(offset, self.copy_of(value).1);
        }
        for &value in &self.copied {
            declarations += &self.copy_of(value).0;
        }
        let parameter = |symbol: &super::code::Symbol| {
            format!("\t.param .align {} .b8 {}[{}]", symbol.alignment, symbol.name, symbol.size)
        };
        let parameters: Vec<_> =
            code.symbols[..=contract.parameters.len()].iter().map(parameter).collect();
        let directives = original
            .directives
            .iter()
            .map(|it| format!("{}\n", &self.module.text[it.span.clone()]));
        let text = format!(
            ".visible .entry {}(\n{}\n)\n{}{{\n{declarations}{}{}}}\n",
            contract.guarded_symbol,
            parameters.join(",\n"),
            directives.collect::<String>(),
            edits.apply(&self.text),
            self.cold,
        );
        (text, self.take_sites())
    }
}
