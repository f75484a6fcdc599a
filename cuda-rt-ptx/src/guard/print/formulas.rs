//! Writes the code that evaluates a formula or a test.

use std::collections::HashMap;

use super::{Printer, SCRATCH, emit};
use crate::guard::algebra::{Atom, AtomId, Linear, Operation, Test, ValueId, Width};
use crate::guard::kernel::Kernel;
use crate::{StateSpace, Type};

/// The kinds of the pass's own registers.
#[derive(Clone, Copy)]
pub(super) enum Class {
    Narrow,
    Wide,
    Predicate,
}

impl Class {
    pub(super) fn of(width: Width) -> Self {
        match width {
            Width::Narrow => Self::Narrow,
            Width::Wide => Self::Wide,
        }
    }

    pub(super) fn type_name(self) -> &'static str {
        match self {
            Self::Narrow => "b32",
            Self::Wide => "b64",
            Self::Predicate => "pred",
        }
    }
}

/// Which of the kernel's own registers hold what.
pub(super) struct Holders {
    /// The values of each formula, less its constant, in order.
    by_formula: HashMap<Linear, Vec<ValueId>>,
    /// How many values each register has.
    counts: Vec<usize>,
}

impl Holders {
    pub(super) fn of(kernel: &Kernel<'_>) -> Self {
        let mut holders =
            Self { by_formula: HashMap::new(), counts: vec![0; kernel.code.registers.len()] };
        for (id, value) in kernel.values.all.iter().enumerate() {
            holders.counts[value.register] += 1;
            if let Some(number) = &value.number {
                holders.by_formula.entry(number.without_constant()).or_default().push(id);
            }
        }
        holders
    }
}

fn sign(signed: bool) -> char {
    if signed { 's' } else { 'u' }
}

impl Printer<'_> {
    pub(super) fn new_register(&mut self, class: Class) -> String {
        self.scratch[class as usize] += 1;
        format!("{SCRATCH}{}_{}", class.type_name(), self.scratch[class as usize])
    }

    /// Writes `opcode result, inputs;` and gives the new register of the result.
    fn compute(&mut self, class: Class, opcode: &str, inputs: &[&str]) -> String {
        let result = self.new_register(class);
        emit!(self, "{opcode} {result}, {};", inputs.join(", "));
        result
    }

    /// `and` or `or` of two predicates.
    pub(super) fn joined(&mut self, opcode: &str, left: &str, right: &str) -> String {
        self.compute(Class::Predicate, &format!("{opcode}.pred"), &[left, right])
    }

    /// A register that holds `value` at every point that it dominates.
    fn holder(&mut self, value: ValueId) -> String {
        let register = self.kernel.values.all[value].register;
        let is_float = self.kernel.code.registers[register].ty.is_some_and(Type::is_float);
        if self.holders.counts[register] == 1 && !is_float {
            return self.names[register].clone();
        }
        self.copied.insert(value);
        format!("{SCRATCH}value{value}")
    }

    /// The declaration of the copy that [`Printer::holder`] asked for, and the line that makes it.
    pub(super) fn copy_of(&self, id: ValueId) -> (String, String) {
        let value = &self.kernel.values.all[id];
        let ty =
            value.number.as_ref().map_or(Class::Predicate, |it| Class::of(it.width)).type_name();
        let original = &self.names[value.register];
        (
            format!("\t.reg .{ty} {SCRATCH}value{id};\n"),
            format!("\tmov.{ty} {SCRATCH}value{id}, {original};\n"),
        )
    }

    /// A value that differs from `wanted` by a constant, and that the kernel has computed by now.
    fn existing(&self, wanted: &Linear) -> Option<ValueId> {
        const TRIES: usize = 8;
        let Kernel { flow, values, .. } = self.kernel;
        let (block, first_missing) = self.point;
        let all = self.holders.by_formula.get(&wanted.without_constant())?;
        let is_here = |&&value: &&ValueId| {
            let home = values.all[value].block;
            flow.dominates(home, block)
                && flow.loop_of[home].is_none_or(|it| flow.contains(it, block))
        };
        let earlier =
            all.iter().take_while(|&&value| value < first_missing).take(TRIES).filter(is_here);
        let differs = |&&value: &&ValueId| values.all[value].number.as_ref() != Some(wanted);
        earlier.min_by_key(differs).copied()
    }

    /// An operand that has the value of a formula.
    pub(super) fn number(&mut self, value: &Linear) -> String {
        if let Some(constant) = value.as_constant() {
            return constant.to_string();
        }
        if let Some(known) = self.computed.get(value) {
            return known.clone();
        }
        let class = Class::of(value.width);
        let bits = value.width.bits();
        let existing = self.existing(value);
        let held = existing.and_then(|it| self.kernel.values.all[it].number.as_ref());
        let (mut sum, missing) = match (existing, held) {
            (Some(existing), Some(held)) => {
                (self.holder(existing), (value.clone() - held).constant)
            }
            _ if value.constant != 0 => (self.number(&value.without_constant()), value.constant),
            _ => (self.terms(value), 0),
        };
        if missing != 0 {
            sum = self.compute(class, &format!("add.s{bits}"), &[&sum, &missing.to_string()]);
        }
        self.computed.insert(value.clone(), sum.clone());
        sum
    }

    /// A formula without a constant. Its oldest terms are summed first, since a loop may share those.
    fn terms(&mut self, value: &Linear) -> String {
        let class = Class::of(value.width);
        let bits = value.width.bits();
        let mut rest = value.clone();
        let Some((atom, coefficient)) = rest.terms.pop() else { return "0".into() };
        if rest.terms.is_empty() && coefficient == 1 {
            return self.atom(atom, value.width);
        }
        let last = self.number(&Linear::atom(value.width, atom));
        let rest = self.number(&rest);
        match coefficient {
            1 => self.compute(class, &format!("add.s{bits}"), &[&rest, &last]),
            -1 => self.compute(class, &format!("sub.s{bits}"), &[&rest, &last]),
            _ => self.compute(
                class,
                &format!("mad.lo.s{bits}"),
                &[&last, &coefficient.to_string(), &rest],
            ),
        }
    }

    fn atom(&mut self, id: AtomId, width: Width) -> String {
        let atom = self.algebra[id].clone();
        let class = Class::of(width);
        let bits = width.bits();
        let symbols = &self.kernel.code.symbols;
        match atom {
            Atom::Symbol(symbol)
                if width == Width::Wide || symbols[symbol].space == StateSpace::Shared =>
            {
                self.compute(class, &format!("mov.u{bits}"), &[&symbols[symbol].name])
            }
            _ if atom.width() != width => {
                let wide = self.number(&Linear::atom(Width::Wide, id));
                self.compute(class, "cvt.u32.u64", &[&wide])
            }
            Atom::Symbol(_) => unreachable!("a variable's address is wide"),
            Atom::Value(value, _) => self.holder(value),
            Atom::Parameter(symbol, offset, _) => self.compute(
                class,
                &format!("ld.param.u{bits}"),
                &[&format!("[{}+{offset}]", symbols[symbol].name)],
            ),
            Atom::Special(name) => self.compute(class, "mov.u32", &[name]),
            Atom::Generic(symbol) => {
                let space = match symbols[symbol].space {
                    StateSpace::Local => "local",
                    StateSpace::Constant => "const",
                    _ => "param",
                };
                let address = self.compute(class, "mov.u64", &[&symbols[symbol].name]);
                self.compute(class, &format!("cvta.{space}.u64"), &[&address])
            }
            Atom::Window => {
                let window = self.new_register(class);
                self.window(&window);
                window
            }
            Atom::Extended { signed, inner } => {
                let inner = self.number(&inner);
                self.compute(class, &format!("cvt.{0}64.{0}32", sign(signed)), &[&inner])
            }
            Atom::Product(left, right) => {
                let [left, right] = [left, right].map(|it| self.number(&it));
                self.compute(class, &format!("mul.lo.s{bits}"), &[&left, &right])
            }
            Atom::Operation(operation, left, right) => {
                let (opcode, kind) = match operation {
                    Operation::And => ("and", 'b'),
                    Operation::Or => ("or", 'b'),
                    Operation::Xor => ("xor", 'b'),
                    Operation::ShiftRight { signed } => ("shr", sign(signed)),
                    Operation::Min { signed } => ("min", sign(signed)),
                    Operation::Max { signed } => ("max", sign(signed)),
                    Operation::Quotient { signed } => ("div", sign(signed)),
                    Operation::Remainder { signed } => ("rem", sign(signed)),
                };
                let [left, right] = [left, right].map(|it| self.number(&it));
                self.compute(class, &format!("{opcode}.{kind}{bits}"), &[&left, &right])
            }
        }
    }

    /// A predicate register that says whether a test holds.
    pub(super) fn predicate(&mut self, test: &Test) -> String {
        match test {
            Test::Less { signed, left, right } => {
                let opcode = format!("setp.lt.{}{}", sign(*signed), left.width.bits());
                let [left, right] = [left, right].map(|it| self.number(it));
                self.compute(Class::Predicate, &opcode, &[&left, &right])
            }
            Test::Zero(value) => {
                let variable = self.number(&value.without_constant());
                let opposite = (-value.clone()).constant.to_string();
                self.compute(
                    Class::Predicate,
                    &format!("setp.eq.s{}", value.width.bits()),
                    &[&variable, &opposite],
                )
            }
            Test::Flag(value) => self.holder(*value),
            Test::Allocated { first, last } => {
                let [first, last] = [first, last].map(|it| self.number(it));
                let result = self.new_register(Class::Predicate);
                let search = include_str!("allocated.ptx");
                self.text += &search
                    .replace("RESULT", &result)
                    .replace("FIRST", &first)
                    .replace("LAST", &last);
                result
            }
            Test::Not(inner) => {
                let inner = self.predicate(inner);
                self.compute(Class::Predicate, "not.pred", &[&inner])
            }
            Test::All(parts) | Test::Any(parts) => {
                let (opcode, empty) =
                    if matches!(test, Test::All(_)) { ("and", "1") } else { ("or", "0") };
                let mut result: Option<String> = None;
                for part in parts {
                    let part = self.predicate(part);
                    result =
                        Some(result.map_or(part.clone(), |it| self.joined(opcode, &it, &part)));
                }
                result.unwrap_or_else(|| self.compute(Class::Predicate, "mov.pred", &[empty]))
            }
        }
    }
}
