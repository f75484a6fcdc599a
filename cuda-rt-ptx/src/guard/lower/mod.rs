//! Reads a kernel into [`Code`], with the functions that it calls inlined.
//!
//! The guarded kernel is printed from the result alone. So nothing that this step misreads or does
//! not understand can reach the assembler. `names` resolves scopes, `instructions` says what each
//! opcode does, and `calls` has functions, `printf` and `assert`.

mod calls;
mod format;
mod instructions;
mod names;

use std::collections::{BTreeSet, HashMap};

use super::code::{Block, BlockId, Code, End, Kind, Operand, Register, RegisterId, Step, SymbolId};
use super::{Contract, Module, Refusal};
use crate::{Function, Instruction, Origin, StatementKind, Tracker, Type, parse_body};
use names::{Binding, Scopes};

/// The most instructions in a kernel, with its calls inlined.
const MAX_STATEMENTS: usize = 1 << 20;

/// The label in `slice.cuh` at which it reports a bad index, and the registers that it sets before.
const SLICE_REPORT: (&str, [&str; 3]) =
    ("cuda_rt_report", ["cuda_rt_site", "cuda_rt_index", "cuda_rt_length"]);

/// What is being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Input {
    Original,
    /// The pass's own output, which has the added parameter.
    Guarded,
}

/// Why something cannot be guarded, and what to do about it.
type Lowered<T = ()> = Result<T, String>;

pub(super) fn lower<'a>(
    module: &'a Module<'a>,
    kernel: &'a Function,
    contract: &Contract,
    input: Input,
) -> Result<Code<'a>, Refusal> {
    let mut lowering = Lowering {
        module,
        input,
        code: Code::default(),
        order: Vec::new(),
        declared: HashMap::new(),
        literals: HashMap::new(),
        callers: Vec::new(),
        statements: 0,
        window: 0,
        origin: Origin::default(),
        function_name: None,
    };
    let entry = lowering.new_block();
    lowering.enter(entry);
    lowering.window = lowering.new_register(Type::B64);
    let operands = vec![Operand::register(lowering.window)];
    lowering.push(Step { opcode: "cvta", operands, kind: Kind::Window, ..Step::default() });
    let first = lowering.new_block();
    lowering.fall_into(first);

    let parameters = lowering.parameters(kernel, contract);
    parameters
        .and_then(|scopes| lowering.body(kernel, scopes, None))
        .map_err(|text| module.refusal(lowering.origin, text))?;
    lowering.finish()
}

struct Lowering<'a> {
    module: &'a Module<'a>,
    input: Input,
    code: Code<'a>,
    /// The blocks in the order of the text. The last is being filled.
    order: Vec<BlockId>,
    /// The variables that have a symbol, by their name and, in a function, where they are declared.
    declared: HashMap<(Option<usize>, String), SymbolId>,
    /// The string literals that a register has been seen to get.
    literals: HashMap<RegisterId, BTreeSet<SymbolId>>,
    /// The functions that are being inlined, each with the origin of its call.
    callers: Vec<(&'a str, Origin)>,
    statements: usize,
    window: RegisterId,
    origin: Origin,
    function_name: Option<&'a str>,
}

impl<'a> Lowering<'a> {
    /// Appends a function's body. `ret` leads to `after`, or else ends the thread.
    fn body(
        &mut self,
        function: &'a Function,
        mut scopes: Scopes,
        after: Option<BlockId>,
    ) -> Lowered {
        let start = function.body.ok_or("it has no body")?;
        let statements = parse_body(self.module.text, start).map_err(|error| error.to_string())?;
        self.statements += statements.len();
        if self.statements > MAX_STATEMENTS {
            return Err(format!(
                "with its calls inlined, it exceeds the limit of {MAX_STATEMENTS} statements"
            ));
        }
        let mut labels = names::labels_of_scopes(&statements).into_iter();
        let mut tracker = Tracker::default();
        for statement in &statements {
            match &statement.kind {
                StatementKind::OpenScope => {
                    scopes.open();
                    for label in labels.next().unwrap_or_default() {
                        scopes.bind(label, Binding::Label(self.new_block()))?;
                    }
                }
                StatementKind::CloseScope => scopes.close(),
                StatementKind::Label(name) => self.label(name, &mut scopes)?,
                StatementKind::Targets(name, targets) => {
                    let targets = targets.iter().map(|target| scopes.label(target));
                    scopes.bind(name, Binding::Targets(targets.collect::<Lowered<_>>()?))?;
                }
                StatementKind::Declaration(variable) => self.declare(variable, &mut scopes)?,
                StatementKind::Source(point, caller) => {
                    tracker.visit(*point, *caller, &self.module.files);
                    let mut fields = self.module.text[statement.span.clone()].split(',');
                    self.function_name =
                        fields.find_map(|it| it.trim().strip_prefix("function_name"));
                }
                StatementKind::Directive(_) => {
                    self.current().stays_rolled |=
                        self.module.text[statement.span.clone()].contains("nounroll");
                }
                StatementKind::Instruction(instruction) => {
                    let call = self.callers.last().map(|&(_, call)| call);
                    let call = call.filter(|call| call.is_users && !tracker.current.is_users);
                    self.origin = call.unwrap_or(tracker.current);
                    if let Err(text) = self.instruction(instruction, &mut scopes, after) {
                        self.end(End::Refused(self.module.refusal(self.origin, text)));
                    }
                }
            }
        }
        self.end(after.map_or(End::Exit, End::Jump));
        Ok(())
    }

    fn label(&mut self, name: &str, scopes: &mut Scopes) -> Lowered {
        self.fall_into(scopes.label(name)?);
        if name == SLICE_REPORT.0 {
            let [site, index, length] =
                SLICE_REPORT.1.map(|name| self.register_of(name, 64, scopes));
            self.end(End::BadIndex([site?, index?, length?]));
        }
        Ok(())
    }

    fn instruction(
        &mut self,
        instruction: &Instruction<'a>,
        scopes: &mut Scopes,
        after: Option<BlockId>,
    ) -> Lowered {
        let guard = match instruction.guard {
            Some((name, negated)) => Some((self.register_of(name, 1, scopes)?, negated)),
            None => None,
        };
        let Instruction { opcode, operands, .. } = instruction;
        if let ("bra", [crate::Operand::Name(label)]) = (*opcode, &operands[..]) {
            let target = scopes.label(label)?;
            match guard {
                Some(guard) => self.branch_if(guard, target),
                None => self.end(End::Jump(target)),
            }
            return Ok(());
        }
        if let Some((predicate, negated)) = guard
            && instructions::cannot_be_predicated(opcode)
        {
            let skipped = self.new_block();
            self.branch_if((predicate, !negated), skipped);
            if let Err(text) = self.unguarded(instruction, scopes, after) {
                self.end(End::Refused(self.module.refusal(self.origin, text)));
            }
            self.fall_into(skipped);
            return Ok(());
        }
        match guard {
            Some(_) => self.step(instruction, guard, scopes),
            None => self.unguarded(instruction, scopes, after),
        }
    }

    fn unguarded(
        &mut self,
        instruction: &Instruction<'a>,
        scopes: &mut Scopes,
        after: Option<BlockId>,
    ) -> Lowered {
        match (instruction.opcode, &instruction.operands[..]) {
            ("ret", _) => self.end(after.map_or(End::Exit, End::Jump)),
            ("exit", _) => self.end(End::Exit),
            ("trap" | "brkpt" | "brx", _) if self.input == Input::Guarded => {
                return Err(format!("`{}` was left in", instruction.opcode));
            }
            ("trap" | "brkpt", _) => self.end(End::Fail("a trap was reached".into())),
            ("call", operands) => return self.call(operands, scopes),
            ("brx", [index, crate::Operand::Name(list)]) => {
                let index = self.operand(index, scopes)?;
                for (position, target) in (0..).zip(scopes.targets(list)?) {
                    let operands = [index.clone(), Operand::integer(position)];
                    let is_it = self.compute("setp", &["eq", "u32"], Type::Pred, &operands);
                    self.branch_if((is_it, false), target);
                }
                self.end(End::Fail("a `switch` has no case for its value".into()));
            }
            _ => return self.step(instruction, None, scopes),
        }
        Ok(())
    }

    fn new_block(&mut self) -> BlockId {
        self.code.blocks.push(Block::default());
        self.code.blocks.len() - 1
    }

    fn new_register(&mut self, ty: Type) -> RegisterId {
        self.code.registers.push(Register { ty: Some(ty), is_scratch: false });
        self.code.registers.len() - 1
    }

    fn current(&mut self) -> &mut Block<'a> {
        &mut self.code.blocks[self.order[self.order.len() - 1]]
    }

    fn enter(&mut self, block: BlockId) {
        self.order.push(block);
    }

    /// Ends the current block, and goes on in `next`.
    fn end_before(&mut self, end: End, next: BlockId) {
        self.current().end = end;
        self.current().origin = self.origin;
        self.enter(next);
    }

    /// Ends the current block. What follows cannot be reached, until there is a label.
    fn end(&mut self, end: End) {
        let next = self.new_block();
        self.end_before(end, next);
    }

    fn fall_into(&mut self, next: BlockId) {
        self.end_before(End::Jump(next), next);
    }

    fn branch_if(&mut self, (predicate, negated): (RegisterId, bool), target: BlockId) {
        let next = self.new_block();
        let targets = if negated { [next, target] } else { [target, next] };
        self.end_before(End::Branch(predicate, targets), next);
    }

    fn push(&mut self, step: Step<'a>) {
        let step = Step { origin: self.origin, function_name: self.function_name, ..step };
        self.current().steps.push(step);
    }

    /// Appends a plain instruction, and gives the new register that it sets.
    fn compute(
        &mut self,
        opcode: &'a str,
        modifiers: &[&'a str],
        result: Type,
        inputs: &[Operand<'a>],
    ) -> RegisterId {
        let register = self.new_register(result);
        let operands = [&[Operand::register(register)], inputs].concat();
        self.push(Step { opcode, modifiers: modifiers.to_vec(), operands, ..Step::default() });
        register
    }

    /// Drops what cannot be reached, and puts the rest in the order of the text.
    fn finish(mut self) -> Result<Code<'a>, Refusal> {
        let mut is_reached = vec![false; self.code.blocks.len()];
        let mut pending = vec![0];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_reached[block], true) {
                pending.extend(self.code.blocks[block].end.successors());
            }
        }
        self.order.retain(|&block| is_reached[block]);
        self.code.reorder(&self.order);
        match self.code.blocks.iter().find(|block| matches!(block.end, End::Refused(_))) {
            Some(Block { end: End::Refused(refusal), .. }) => Err(refusal.clone()),
            _ => Ok(self.code),
        }
    }
}
