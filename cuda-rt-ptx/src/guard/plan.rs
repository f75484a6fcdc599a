//! Decides what is tested where.
//!
//! A loop whose accesses step evenly is tested once, before it, and then runs without checks. If
//! that test fails, a second copy of the loop runs, with checks. All else is tested in its block,
//! as early as its address is known, so that one branch serves many accesses.

use std::collections::HashMap;

use super::algebra::{Algebra, Atom, Linear, Operation, Test};
use super::code::{BlockId, Kind, Step, Target};
use super::flow::LoopId;
use super::groups::{Group, groups};
use super::kernel::{AccessId, Kernel};
use super::strides::Strides;
use super::sweep::Sweep;
use super::values::Reach;
use crate::StateSpace;

/// With fewer accesses, a test before the tail of an unrolled loop costs more than it saves.
const MIN_COVERED_IN_TAIL: usize = 4;
/// Counting the turns of a loop whose stride is not a constant takes a division. Such a loop strides
/// by the block or the grid, and is either short or bound by memory.
const MIN_COVERED_WITH_DIVISION: usize = 16;
/// A loop is copied only if it has at most so many steps for each check that this takes out of it.
const MAX_STEPS_PER_CHECK: usize = 200;
/// Each group in a batch keeps its index in a register.
const MAX_BATCH: usize = 12;
/// A group with so many members gets a branch of its own, in place of a predicate on each.
const LARGE_GROUP: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Care {
    Fast,
    /// Each access is tested alone, where it happens.
    Plain,
}

pub(super) struct Plan {
    care: Care,
    /// The accesses that need no check in their block, each with the loop whose test covers it.
    covered: HashMap<AccessId, Option<LoopId>>,
    /// For each loop that has two copies, the test for the fast one.
    pub(super) loop_tests: Vec<Option<Test>>,
    /// The blocks at which a thread looks whether its launch has failed.
    pub(super) polls: HashMap<BlockId, Poll>,
    /// Whether what is read from local memory can decide an address.
    pub(super) clears_locals: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Poll {
    /// The loop seems to wait for another thread.
    Often,
    Seldom,
}

/// Groups that are tested before one step.
pub(super) struct Batch {
    pub(super) step: usize,
    pub(super) groups: Vec<(Group, Test)>,
    /// Whether its accesses get a predicate, and the branch comes later. A branch between two loads
    /// would keep the second from starting before the first is done.
    pub(super) is_deferred: bool,
}

impl Batch {
    /// One group, just before its first member.
    fn of(group: Group, kernel: &Kernel<'_>, algebra: &mut Algebra) -> Self {
        let test = group.test(kernel, algebra);
        Self { step: group.members[0].0.step, groups: vec![(group, test)], is_deferred: false }
    }
}

impl Plan {
    pub(super) fn of(kernel: &Kernel<'_>, algebra: &mut Algebra, care: Care) -> Self {
        let mut plan = Self {
            care,
            covered: HashMap::new(),
            loop_tests: vec![None; kernel.flow.loops.len()],
            polls: polls(kernel, algebra),
            clears_locals: false,
        };
        for access in (0..kernel.code.blocks.len()).flat_map(|block| kernel.accesses_in(block)) {
            if groups(kernel, algebra, [access], false)[0].test(kernel, algebra) == Test::TRUE {
                plan.covered.insert(access, None);
            }
        }
        for id in (0..kernel.flow.loops.len()).rev().filter(|_| care == Care::Fast) {
            plan.cover(kernel, algebra, id);
        }
        plan.clears_locals = locals_decide_addresses(kernel, algebra);
        plan
    }

    /// Only what happens in every turn is covered. The rest is often under a condition that keeps
    /// it in bounds, and a test that ignored that would always fail.
    fn cover(&mut self, kernel: &Kernel<'_>, algebra: &mut Algebra, id: LoopId) {
        let Kernel { flow, code, .. } = kernel;
        let is_in_every_turn = |&&block: &&BlockId| {
            let mut loops = flow.loops_around(block).take_while(|&inner| inner <= id);
            loops.all(|inner| flow.always_passes(inner, block))
        };
        let blocks = flow.loops[id].blocks.iter().filter(is_in_every_turn);
        let accesses = blocks.flat_map(|&block| kernel.accesses_in(block));
        let open: Vec<_> = accesses.filter(|it| !self.covered.contains_key(it)).collect();

        let mut tests = Vec::new();
        let mut covered = Vec::new();
        for group in groups(kernel, algebra, open, false) {
            let members = group.members.iter().map(|&(access, _)| access);
            match swept(kernel, algebra, id, &group) {
                Some(test) if test == Test::TRUE => {
                    self.covered.extend(members.map(|it| (it, None)))
                }
                Some(test) if test != Test::FALSE => {
                    tests.push(test);
                    covered.extend(members.map(|it| (it, Some(id))));
                }
                _ => {}
            }
        }
        let steps: usize =
            flow.loops[id].blocks.iter().map(|&it| code.blocks[it].steps.len()).sum();
        let is_innermost = flow.loops.iter().all(|it| it.parent != Some(id));
        let turns = Sweep::new(kernel, algebra, id).turns_of(id);
        let enough = match turns.filter(|_| is_innermost) {
            Some(turns) if is_tail(kernel, algebra, id, &turns) => MIN_COVERED_IN_TAIL,
            Some(turns) if turns.only_atom().is_some_and(|it| is_division(&algebra[it])) => {
                MIN_COVERED_WITH_DIVISION
            }
            // A check in the loop would keep the assembler from unrolling it.
            _ => 1,
        };
        if covered.len() >= enough && steps <= tests.len() * MAX_STEPS_PER_CHECK {
            self.covered.extend(covered);
            self.loop_tests[id] = Some(Test::all(tests));
        }
    }

    /// The checks of a block, in order. `slow` is the loop whose second copy it is in.
    pub(super) fn batches(
        &self,
        kernel: &Kernel<'_>,
        algebra: &mut Algebra,
        block: BlockId,
        slow: Option<LoopId>,
    ) -> Vec<Batch> {
        let needs_check = |access: &AccessId| match self.covered.get(access) {
            None => true,
            Some(None) => false,
            // Outer loops have higher numbers, and their tests have held.
            Some(&Some(id)) => slow.is_some_and(|slow| id <= slow),
        };
        let steps = &kernel.code.blocks[block].steps;
        let mut accesses = kernel.accesses_in(block).filter(needs_check).peekable();
        if self.care == Care::Plain {
            let alone = |access| {
                Batch::of(groups(kernel, algebra, [access], false).remove(0), kernel, algebra)
            };
            return accesses.map(alone).collect();
        }
        let mut batches: Vec<Batch> = Vec::new();
        let mut strides = Strides::default();
        let mut end = 0;
        for run in steps.split_inclusive(|step| matches!(step.kind, Kind::Barrier | Kind::Print)) {
            let mut current = batches.len();
            batches.push(Batch { step: end, groups: Vec::new(), is_deferred: false });
            end += run.len();
            let in_run = std::iter::from_fn(|| accesses.next_if(|it| it.step < end));
            for group in groups(kernel, algebra, in_run, true) {
                // The copies of a loop share one count of registers, so the slow one is frugal.
                if slow.is_some() {
                    batches.push(Batch::of(group, kernel, algebra));
                    continue;
                }
                let test = group.test(kernel, algebra);
                let first = group.members[0].0.step;
                let batch = &mut batches[current];
                let start = batch.step;
                let latest = algebra.latest_in(&test).max(algebra.latest(&group.low));
                let is_known = latest < Some(kernel.values.blocks[block].first_value_at(start));
                if is_known {
                    strides.thin(&mut batch.groups, &test, algebra);
                }
                if is_known && batch.groups.len() < MAX_BATCH {
                    batch.groups.push((group, test));
                    continue;
                }
                let is_deferred = !is_known
                    && group.members.len() < LARGE_GROUP
                    && steps[start..first].iter().any(|it| it.opcode == "ld" && !it.has("param"));
                if !is_deferred {
                    current = batches.len();
                }
                batches.push(Batch { step: first, groups: vec![(group, test)], is_deferred });
            }
        }
        batches.retain(|batch| !batch.groups.is_empty());
        batches
    }
}

/// Whether a loop seems to do the turns that an unrolled one has left.
fn is_tail(kernel: &Kernel<'_>, algebra: &Algebra, id: LoopId, turns: &Linear) -> bool {
    const FEW_TURNS: i128 = 8;
    kernel.code.blocks[kernel.flow.loops[id].header].stays_rolled
        || algebra.range_as(true, turns).high < FEW_TURNS
}

fn is_division(atom: &Atom) -> bool {
    matches!(atom, Atom::Operation(Operation::Quotient { .. }, ..))
}

/// The test for a group to be good throughout a loop.
fn swept(kernel: &Kernel<'_>, algebra: &mut Algebra, id: LoopId, group: &Group) -> Option<Test> {
    // An array in global memory is often shorter than a mask or a type would allow.
    let uses_ranges = !matches!(group.target, Target::In(StateSpace::Global) | Target::Generic(_));
    let mut sweep = Sweep { uses_ranges, ..Sweep::new(kernel, algebra, id) };
    let span = sweep.span(&group.low)?;
    for &(access, _) in &group.members {
        let reach = kernel.reach(access);
        sweep.keep_aligned(&reach.address, reach.alignment)?;
    }
    let tests = sweep.tests;
    let test = group.test_over(kernel, algebra, span, tests);
    kernel.is_before(id, algebra.latest_in(&test)).then_some(test)
}

/// The loops that may go on for ever because another thread has failed.
fn polls(kernel: &Kernel<'_>, algebra: &mut Algebra) -> HashMap<BlockId, Poll> {
    let Kernel { code, flow, values, .. } = kernel;
    let can_change = |reach: &Reach| {
        let candidates = kernel.candidates(algebra, &reach.address, reach.target);
        let mut regions = candidates.regions.iter().map(|&id| &kernel.regions.all[id]);
        candidates.are_guessed || regions.any(|region| region.is_mutable)
    };
    let depends_on_others = kernel.influenced_by(|step, reaches| {
        !matches!(step.kind, Kind::Plain | Kind::Window | Kind::Texture)
            || step.opcode == "activemask"
            || reaches.iter().any(can_change)
    });
    let waits = |step: &Step<'_>| {
        matches!(step.opcode, "atom" | "mbarrier" | "nanosleep" | "fence" | "membar")
            || ["volatile", "relaxed", "acquire", "cv"].iter().any(|it| step.has(it))
    };
    let mut polls: HashMap<_, _> = flow.tangles.iter().map(|&block| (block, Poll::Often)).collect();
    for (id, looped) in flow.loops.iter().enumerate() {
        let blocks = looped.blocks.iter().copied();
        let mut unsure = blocks
            .clone()
            .filter(|&it| values.blocks[it].end.iter().any(|&it| depends_on_others[it]));
        let leaves = |block: BlockId| {
            code.blocks[block].end.successors().iter().any(|&to| !flow.contains(id, to))
        };
        let is_counted = Sweep::new(kernel, algebra, id).turns_of(id).is_some();
        if unsure.any(|block| !is_counted || leaves(block)) {
            let is_waiting = blocks.flat_map(|it| &code.blocks[it].steps).any(waits);
            polls.insert(looped.header, if is_waiting { Poll::Often } else { Poll::Seldom });
        }
    }
    polls
}

/// The assembler keeps small arrays in registers. One that was never set could then hold one thing
/// when it is checked and another when it is used.
fn locals_decide_addresses(kernel: &Kernel<'_>, algebra: &Algebra) -> bool {
    let may_be_local = |reach: &Reach| {
        let candidates = kernel.candidates(algebra, &reach.address, reach.target);
        candidates.regions.iter().any(|&id| kernel.regions.all[id].space == StateSpace::Local)
    };
    let from_locals = kernel.influenced_by(|_, reaches| reaches.iter().any(may_be_local));
    fn depends(value: &Linear, algebra: &Algebra, from_locals: &[bool]) -> bool {
        value.terms.iter().any(|&(atom, _)| match &algebra[atom] {
            Atom::Value(value, _) => from_locals[*value],
            other => other.parts().any(|part| depends(part, algebra, from_locals)),
        })
    }
    let is_decided = |block: BlockId| {
        let facts = &kernel.values.blocks[block];
        let steps = kernel.code.blocks[block].steps.iter().zip(&facts.steps);
        let mut reaches =
            steps.flat_map(|(step, facts)| facts.reaches.iter().map(move |it| (step, it)));
        let ends_a_loop =
            kernel.flow.loop_of[block].is_some() && facts.end.iter().any(|&it| from_locals[it]);
        ends_a_loop
            || reaches.any(|(step, reach)| {
                [&reach.address, &reach.extent].iter().any(|it| depends(it, algebra, &from_locals))
                    || (step.guard.is_some() && from_locals.contains(&true))
            })
    };
    (0..kernel.code.blocks.len()).any(is_decided)
}
