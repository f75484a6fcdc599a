//! Gives each value its formula, in one walk down the dominator tree.
//!
//! An instruction is understood only in the exact forms that are listed here. Any other result is a
//! value of which nothing is known, which is always right.

use super::algebra::{Algebra, Atom, Linear, Operation, Range, Test, ValueId, Width};
use super::code::{
    Access, BlockId, Code, Kind, LINE_ALIGNMENT, Operand, RegisterId, Size, Step, Target,
};
use super::flow::Flow;
use super::merges::Merges;
use super::values::{BlockFacts, Reach, StepFacts, Value, Values};
use crate::{Literal, StateSpace, Type};

/// A formula with more atoms, or a test with more parts, counts as unknown. This keeps time linear.
const MAX_ATOMS: usize = 40;
const MAX_COMPARISONS: usize = 8;

/// A matrix's stride must be below this, so that its extent cannot wrap around.
const MAX_STRIDE: i64 = 1 << 24;

/// The special registers that are the same whenever a thread reads them.
const STEADY: &str = "%tid.x %tid.y %tid.z %ntid.x %ntid.y %ntid.z %ctaid.x %ctaid.y %ctaid.z \
    %nctaid.x %nctaid.y %nctaid.z %laneid %dynamic_smem_size %reserved_smem_offset_1 %envreg1 \
    %envreg2";

pub(super) fn values(
    code: &Code<'_>,
    flow: &Flow,
    merges: &Merges,
    algebra: &mut Algebra,
) -> Values {
    let blocks = vec![BlockFacts::default(); code.blocks.len()];
    let mut evaluator = Evaluator {
        code,
        algebra,
        values: Values { all: Vec::new(), blocks },
        held: vec![0; code.registers.len()],
        replaced: Vec::new(),
    };
    // For each block, what each way into it brings to its merges.
    let mut brought = vec![Vec::new(); code.blocks.len()];
    // The blocks above the current one, each with how much was replaced at its end.
    let mut path: Vec<(BlockId, usize)> = Vec::new();
    for &block in &flow.preorder {
        while path.pop_if(|(above, _)| *above != flow.dominators[block]).is_some() {}
        let kept = path.last().map_or(0, |&(_, kept)| kept);
        for (register, value) in evaluator.replaced.drain(kept..).rev() {
            evaluator.held[register] = value;
        }
        evaluator.block(block, if block == 0 { &merges.unset } else { &merges.at[block] });
        for &next in code.blocks[block].end.successors() {
            let held: Vec<_> = merges.at[next].iter().map(|&it| evaluator.held[it]).collect();
            brought[next].push((block, held));
        }
        path.push((block, evaluator.replaced.len()));
    }

    let mut values = evaluator.values;
    for (facts, ways) in values.blocks.iter().zip(brought) {
        for (from, held) in ways {
            for (merge, value) in facts.merges.clone().zip(held) {
                let number = values.all[value].number.clone();
                let merge = &mut values.all[merge];
                merge.merged.push((from, value));
                merge.inputs.push(value);
                merge.choices.extend(number);
            }
        }
    }
    values
}

/// What an instruction is known to give.
enum Outcome {
    Number(Linear),
    Truth(Test),
    Within(Range),
    OneOf(Vec<Linear>),
    /// This address, in another space.
    Converted(Linear),
    /// A predicate that holds only if the test does.
    Implying(Test),
}

struct Evaluator<'a> {
    code: &'a Code<'a>,
    algebra: &'a mut Algebra,
    values: Values,
    /// The value that each register holds.
    held: Vec<ValueId>,
    /// What they held before, latest last.
    replaced: Vec<(RegisterId, ValueId)>,
}

impl Evaluator<'_> {
    fn block(&mut self, block: BlockId, at_start: &[RegisterId]) {
        let first = self.values.all.len();
        for &register in at_start {
            let zero = match self.width_of(register) {
                Some(width) => Outcome::Number(Linear::constant(width, 0)),
                None => Outcome::Truth(Test::FALSE),
            };
            self.define(
                Value { register, block, ..Value::default() },
                (block == 0).then_some(zero),
            );
        }
        let merges = first..self.values.all.len();
        let steps =
            (0..self.code.blocks[block].steps.len()).map(|it| self.step(block, it)).collect();
        let end = self.code.blocks[block].end.inputs().iter().map(|&it| self.held[it]).collect();
        self.values.blocks[block] = BlockFacts { merges, steps, end };
    }

    fn step(&mut self, block: BlockId, position: usize) -> StepFacts {
        let steps = &self.code.blocks[block].steps;
        let step = &steps[position];
        let when = step.guard.map_or(Test::TRUE, |(predicate, negated)| {
            let holds = self.values.all[self.held[predicate]].truth.clone().unwrap_or(Test::TRUE);
            if negated { !holds } else { holds }
        });
        let reaches: Vec<_> = step.accesses.iter().map(|it| self.reach(it, when.clone())).collect();
        let handle = step.operands.iter().find_map(|operand| match (step.kind, operand) {
            (Kind::Texture | Kind::Surface, Operand::Address(parts)) => {
                self.number(parts.first()?, Width::Wide)
            }
            _ => None,
        });
        let inputs: Vec<_> = step.inputs().into_iter().map(|it| self.held[it]).collect();
        let mut outcomes = Vec::new();
        for register in step.outputs() {
            let outcome = match (step.opcode, &reaches[..]) {
                ("ld", [reach]) => self.loaded(step, reach, register),
                ("vote", _) => self.voted(step, steps[..position].last()),
                _ => self.computed(step, register),
            };
            let old = self.values.all.get(self.held[register]).and_then(|it| it.number.clone());
            outcomes.push(match (step.guard, outcome, old) {
                (None, outcome, _) => (register, outcome),
                (_, Some(Outcome::Number(new)), Some(old)) => {
                    (register, Some(Outcome::OneOf(vec![old, new])))
                }
                (_, Some(Outcome::Within(range)), Some(old)) if old.as_constant() == Some(0) => {
                    (register, Some(Outcome::Within(range)))
                }
                _ => (register, None),
            });
        }
        let first = self.values.all.len();
        for (register, outcome) in outcomes {
            let inputs = inputs.clone();
            let value = Value { register, block, step: Some(position), inputs, ..Value::default() };
            self.define(value, outcome);
        }
        StepFacts { outputs: first..self.values.all.len(), reaches, handle }
    }

    fn define(&mut self, mut value: Value, outcome: Option<Outcome>) {
        let id = self.values.all.len();
        let register = self.code.registers[value.register];
        match (self.width_of(value.register), outcome) {
            (Some(width), Some(Outcome::Number(number)))
                if number.width == width
                    && (register.is_scratch || self.algebra.size(&number) <= MAX_ATOMS) =>
            {
                value.number = Some(number);
            }
            (Some(width), outcome) => {
                let own = self.algebra.atom(Atom::Value(id, width));
                match outcome {
                    Some(Outcome::Within(range)) => {
                        self.algebra.assume_range(own.terms[0].0, range)
                    }
                    Some(Outcome::Number(number)) => value.choices = vec![number],
                    Some(Outcome::OneOf(choices)) => value.choices = choices,
                    Some(Outcome::Converted(address)) => value.converted = Some(address),
                    _ => {}
                }
                value.number = Some(own);
            }
            (None, _) if register.ty != Some(Type::Pred) => {}
            (None, Some(Outcome::Truth(test)))
                if register.is_scratch || test.size() <= MAX_COMPARISONS =>
            {
                value.truth = Some(test);
            }
            (None, Some(Outcome::Implying(test))) if register.is_scratch => {
                value.truth = Some(Test::all([test, Test::Flag(id)]));
            }
            (None, _) => value.truth = Some(Test::Flag(id)),
        }
        self.replaced.push((value.register, std::mem::replace(&mut self.held[value.register], id)));
        self.values.all.push(value);
    }

    fn width_of(&self, register: RegisterId) -> Option<Width> {
        Width::of(self.code.registers[register].bits())
    }

    fn number(&mut self, operand: &Operand<'_>, width: Width) -> Option<Linear> {
        match *operand {
            Operand::Register(register, offset) => {
                let number = self.values.all[self.held[register]].number.clone();
                Some(number.filter(|it| it.width == width)? + offset)
            }
            Operand::Symbol(symbol, offset) => {
                let address = self.algebra.atom(Atom::Symbol(symbol)) + offset;
                Some(self.algebra.resized(false, &address, width))
            }
            Operand::Literal(Literal::Integer(value)) => Some(Linear::constant(width, value)),
            Operand::Word(name) if width == Width::Narrow => {
                let name = STEADY.split_whitespace().find(|&steady| steady == name)?;
                Some(self.algebra.atom(Atom::Special(name)))
            }
            _ => None,
        }
    }

    fn truth(&self, operand: &Operand<'_>) -> Option<Test> {
        match *operand {
            Operand::Register(register, _) => self.values.all[self.held[register]].truth.clone(),
            Operand::Not(register) => Some(!self.truth(&Operand::register(register))?),
            Operand::Literal(Literal::Integer(0)) => Some(Test::FALSE),
            Operand::Literal(Literal::Integer(1 | -1)) => Some(Test::TRUE),
            _ => None,
        }
    }

    fn reach(&mut self, access: &Access<'_>, when: Test) -> Reach {
        let &Access { target, alignment, writes, .. } = access;
        let address = [Width::Wide, Width::Narrow].map(|width| self.number(&access.address, width));
        let address = match (target, address) {
            (Target::In(StateSpace::Shared), [_, Some(it)])
            | (_, [Some(it), _] | [_, Some(it)]) => it,
            _ => unreachable!("an address is a variable, or a register of 32 or 64 bits"),
        };
        let extent = Linear::wide(0);
        let conditions = Test::TRUE;
        let plain =
            Reach { when, address, target, bytes: 0, extent, conditions, alignment, writes };
        let impossible = Reach { conditions: Test::FALSE, ..plain.clone() };
        match access.size {
            Size::Bytes(bytes) => Reach { bytes, ..plain },
            Size::Row { lanes } => {
                let lane = self.algebra.atom(Atom::Special("%laneid"));
                let when = Test::all([plain.when, self.algebra.below(lane, lanes.into())]);
                Reach { when, bytes: LINE_ALIGNMENT, ..plain }
            }
            Size::UpTo(ref count, limit) => {
                let Some(count) = self.number(count, Width::Narrow) else { return impossible };
                let when = Test::all([plain.when, !Test::zero(count.clone())]);
                let extent = self.algebra.widened(&(count.clone() + -1));
                let conditions = self.algebra.below(count + -1, limit.into());
                Reach { when, bytes: 1, extent, conditions, ..plain }
            }
            Size::Lines { count, elements, element_bytes, ref stride } => {
                let Some(stride) = self.number(stride, Width::Narrow) else { return impossible };
                let pitch = self.algebra.widened(&stride) * i64::from(element_bytes);
                let bytes = elements * element_bytes;
                // Lines of 8 bytes may follow each other without a gap.
                let is_aligned = self.algebra.aligned(&pitch, LINE_ALIGNMENT.min(bytes));
                let conditions = Test::all([is_aligned, self.algebra.below(stride, MAX_STRIDE)]);
                let extent = pitch * i64::from(count - 1);
                Reach { bytes, extent, conditions, ..plain }
            }
        }
    }

    fn loaded(&mut self, step: &Step<'_>, reach: &Reach, output: RegisterId) -> Option<Outcome> {
        let ty = step.modifiers.iter().find_map(|it| Type::parse(it))?;
        let Some(width) = Width::of(ty.bits()) else {
            return (!ty.is_float())
                .then(|| Outcome::Within(Range::of_bits(ty.is_signed(), ty.bits())));
        };
        let is_output = |it: &Operand<'_>| *it == Operand::register(output);
        let position = match &step.operands[0] {
            Operand::Vector(parts) if parts.iter().filter(|it| is_output(it)).count() == 1 => {
                parts.iter().position(is_output)?
            }
            single => [single].into_iter().position(is_output)?,
        };
        let Atom::Symbol(parameter) = self.algebra[reach.address.only_atom()?] else { return None };
        let symbol = &self.code.symbols[parameter];
        let bytes = ty.bits() as usize / 8;
        let offset = usize::try_from(reach.address.constant).ok()? + position * bytes;
        let is_inside =
            offset + bytes <= symbol.size && (offset | symbol.alignment).is_multiple_of(bytes);
        if reach.target != Target::In(StateSpace::Parameter)
            || symbol.space != StateSpace::Parameter
        {
            return None;
        }
        let held = self.width_of(output).filter(|&held| is_inside && held >= width)?;
        let number = self.algebra.atom(Atom::Parameter(parameter, offset as i64, width));
        Some(Outcome::Number(self.algebra.resized(ty.is_signed(), &number, held)))
    }

    /// A vote among the active lanes includes the thread's own.
    fn voted(&self, step: &Step<'_>, before: Option<&Step<'_>>) -> Option<Outcome> {
        let ([_, own, mask], Some(before)) = (&step.operands[..], before) else { return None };
        let is_active = before.opcode == "activemask" && before.operands.first() == Some(mask);
        let is_all = step.modifiers == ["sync", "all", "pred"] && before.guard.is_none();
        self.truth(own).filter(|_| is_active && is_all).map(Outcome::Implying)
    }

    fn computed(&mut self, step: &Step<'_>, output: RegisterId) -> Option<Outcome> {
        let (Operand::Register(..), inputs) = step.operands.split_first()? else { return None };
        if step.kind == Kind::Window {
            return Some(Outcome::Number(self.algebra.atom(Atom::Window)));
        }
        let (ty, mode) = step.modifiers.split_last()?;
        let ty = Type::parse(ty).filter(|ty| !ty.is_float())?;
        if ty == Type::Pred {
            return self.logic(step.opcode, inputs).filter(|_| mode.is_empty()).map(Outcome::Truth);
        }
        if let ("cvt", [to], [input]) = (step.opcode, mode, inputs) {
            return self.converted(Type::parse(to)?, ty, input, output);
        }
        let width = Width::of(ty.bits())?;
        let signed = ty.is_signed();
        let mut number = |position: usize, width| self.number(inputs.get(position)?, width);
        let first = number(0, width)?;
        let second = number(1, if step.opcode.starts_with("sh") { Width::Narrow } else { width });
        let addend = number(2, if mode == ["wide"] { Width::Wide } else { width });
        let algebra = &mut *self.algebra;
        let operation = match (step.opcode, mode) {
            ("setp", [comparison]) => {
                return compared(algebra, comparison, ty, first, second?).map(Outcome::Truth);
            }
            ("selp", []) => return Some(Outcome::OneOf(vec![first, second?])),
            ("cvta", _) => return Some(self.in_another_space(mode, first)),
            ("and", []) => Operation::And,
            ("or", []) => Operation::Or,
            ("xor", []) => Operation::Xor,
            ("shr", []) => Operation::ShiftRight { signed },
            ("min", []) => Operation::Min { signed },
            ("max", []) => Operation::Max { signed },
            ("div" | "rem", []) if algebra.range_as(signed, second.as_ref()?).low < 1 => {
                return None;
            }
            ("div", []) => Operation::Quotient { signed },
            ("rem", []) => Operation::Remainder { signed },
            _ => {
                let operands = (first, second, addend);
                return sum(algebra, step.opcode, mode, signed, operands).map(Outcome::Number);
            }
        };
        Some(Outcome::Number(algebra.operation(operation, first, second?)))
    }

    fn logic(&self, opcode: &str, inputs: &[Operand<'_>]) -> Option<Test> {
        let inputs: Vec<_> = inputs.iter().map(|it| self.truth(it)).collect::<Option<_>>()?;
        match (opcode, inputs.len()) {
            ("mov", 1) | ("and", 2) => Some(Test::all(inputs)),
            ("not", 1) => Some(!Test::all(inputs)),
            ("or", 2) => Some(Test::any(inputs)),
            _ => None,
        }
    }

    /// `cvt`, whose registers may be wider than its types.
    fn converted(
        &mut self,
        to: Type,
        from: Type,
        input: &Operand<'_>,
        output: RegisterId,
    ) -> Option<Outcome> {
        let width = Width::of(to.bits()).filter(|&it| self.width_of(output) == Some(it))?;
        if !to.is_integer() || !from.is_integer() {
            return None;
        }
        let Some(from_width) = Width::of(from.bits()) else {
            return Some(Outcome::Within(Range::of_bits(from.is_signed(), from.bits())));
        };
        let held = self.number(input, from_width).or_else(|| self.number(input, Width::Wide))?;
        let input = self.algebra.resized(false, &held, from_width);
        Some(Outcome::Number(self.algebra.resized(from.is_signed(), &input, width)))
    }

    /// `cvta`, which is known to keep distances only inside a variable.
    fn in_another_space(&mut self, mode: &[&str], address: Linear) -> Outcome {
        let space = match mode {
            ["local"] => StateSpace::Local,
            ["const"] => StateSpace::Constant,
            ["param"] => StateSpace::Parameter,
            _ => return Outcome::Converted(address),
        };
        if let Some(&Atom::Symbol(id)) = address.only_atom().map(|atom| &self.algebra[atom])
            && let symbol = &self.code.symbols[id]
            && symbol.space == space
            && usize::try_from(address.constant).is_ok_and(|offset| offset < symbol.size)
        {
            return Outcome::Number(self.algebra.atom(Atom::Generic(id)) + address.constant);
        }
        Outcome::Converted(address)
    }
}

/// The instructions that give a sum of their operands or of their product.
fn sum(
    algebra: &mut Algebra,
    opcode: &str,
    mode: &[&str],
    signed: bool,
    (first, second, addend): (Linear, Option<Linear>, Option<Linear>),
) -> Option<Linear> {
    Some(match (opcode, mode) {
        ("mov", []) => first,
        ("neg", []) => -first,
        ("not", []) => -first + -1,
        ("add", []) => first + &second?,
        ("sub", []) => first - &second?,
        ("shl", []) => {
            let bits = 0..first.width.bits().into();
            first * (1 << second?.as_constant().filter(|shift| bits.contains(shift))?)
        }
        ("mul", ["lo"]) => algebra.product(first, second?),
        ("mul", ["wide"]) if first.width == Width::Narrow => {
            let [left, right] =
                [first, second?].map(|it| algebra.resized(signed, &it, Width::Wide));
            algebra.product(left, right)
        }
        ("mad", _) => sum(algebra, "mul", mode, signed, (first, second, None))? + &addend?,
        _ => return None,
    })
}

fn compared(algebra: &Algebra, comparison: &str, ty: Type, a: Linear, b: Linear) -> Option<Test> {
    let signed = ty.is_signed();
    Some(match (comparison, signed) {
        ("eq", _) => Test::zero(a - &b),
        ("ne", _) => !Test::zero(a - &b),
        ("lt", _) | ("lo", false) => algebra.less(signed, a, b),
        ("gt", _) | ("hi", false) => algebra.less(signed, b, a),
        ("ge", _) | ("hs", false) => !algebra.less(signed, a, b),
        ("le", _) | ("ls", false) => !algebra.less(signed, b, a),
        _ => return None,
    })
}
