//! Writes the kernel's own instructions and declarations.

use std::collections::HashMap;
use std::fmt::Write;

use super::formulas::Class;
use super::{Printer, SCRATCH, emit};
use crate::guard::code::{Code, Kind, Operand, Register, RegisterId, Step};
use crate::{Literal, SourcePoint, StateSpace};

fn type_name(register: Register) -> String {
    register.ty.map_or("b128".into(), |ty| format!("{ty:?}").to_lowercase())
}

/// Each is its type and a number, such as `%f32_7`.
pub(super) fn register_names(code: &Code<'_>) -> Vec<String> {
    let mut counts = HashMap::new();
    let name = |&register: &Register| {
        let count = counts.entry(register.ty).or_insert(0);
        *count += 1;
        format!("%{}_{}", type_name(register), *count - 1)
    };
    code.registers.iter().map(name).collect()
}

impl Printer<'_> {
    pub(super) fn declarations(&self) -> String {
        let code = &self.kernel.code;
        let mut counts = std::collections::BTreeMap::new();
        code.registers.iter().for_each(|&it| *counts.entry(type_name(it)).or_insert(0) += 1);
        let mut text = String::new();
        for (ty, count) in counts {
            _ = writeln!(text, "\t.reg .{ty} %{ty}_<{count}>;");
        }
        for class in [Class::Narrow, Class::Wide, Class::Predicate] {
            let (ty, count) = (class.type_name(), self.scratch[class as usize] + 1);
            _ = writeln!(text, "\t.reg .{ty} {SCRATCH}{ty}_<{count}>;");
        }
        _ = writeln!(text, "\t.reg .b32 {SCRATCH}code, {SCRATCH}patience;");
        _ = writeln!(text, "\t.reg .b64 {SCRATCH}address, {SCRATCH}offset, {SCRATCH}bytes;");
        for symbol in code.symbols.iter().filter(|it| it.is_in_body) {
            let space = if symbol.space == StateSpace::Shared { "shared" } else { "local" };
            let size = symbol.size.max(1);
            _ = writeln!(
                text,
                "\t.{space} .align {} .b8 {}[{size}];",
                symbol.alignment, symbol.name
            );
        }
        text
    }

    pub(super) fn clear(&mut self, register: RegisterId) {
        let name = self.names[register].clone();
        match self.kernel.code.registers[register].bits() {
            1 => emit!(self, "mov.pred {name}, 0;"),
            8 => emit!(self, "cvt.u8.u32 {name}, 0;"),
            128 => emit!(self, "mov.b128 {name}, {{0, 0}};"),
            bits => emit!(self, "mov.b{bits} {name}, 0;"),
        }
    }

    /// Writes a step. With `passed`, it happens only if that holds, and else gives zero.
    pub(super) fn step(&mut self, step: &Step<'_>, passed: Option<&str>) {
        if step.opcode.is_empty() {
            return;
        }
        self.line_of(step);
        let own = step.guard.map(|(predicate, negated)| {
            format!("{}{}", if negated { "!" } else { "" }, self.names[predicate])
        });
        let guard = match (own, passed) {
            (None, None) => String::new(),
            (Some(own), None) => format!("@{own} "),
            (Some(own), Some(passed)) => format!("@{} ", self.joined("and", passed, &own)),
            (None, Some(passed)) => {
                step.outputs().into_iter().for_each(|output| self.clear(output));
                format!("@{passed} ")
            }
        };
        let operands: Vec<_> = step.operands.iter().map(|it| self.operand(it)).collect();
        match (step.kind, &operands[..]) {
            (Kind::Window, [window]) => self.window(window),
            (Kind::Print, [count, format, arguments]) => {
                let address = self.new_register(Class::Wide);
                emit!(self, "cvta.global.u64 {address}, {format};");
                emit!(self, "{{ .param .b64 format; .param .b64 arguments; .param .b32 count;");
                emit!(self, "st.param.b64 [format], {address};");
                emit!(self, "st.param.b64 [arguments], {arguments};");
                emit!(self, "call (count), vprintf, (format, arguments);");
                emit!(self, "ld.param.b32 {count}, [count]; }}");
            }
            _ => {
                let name = [&[step.opcode], &step.modifiers[..]].concat().join(".");
                emit!(self, "{guard}{name} {};", operands.join(", "));
            }
        }
    }

    /// The assembler wants a call's line before those inside it, so no more than two are kept.
    fn line_of(&mut self, step: &Step<'_>) {
        let lines = [step.origin.point, step.origin.innermost];
        let [Some(outer), Some(inner)] = lines else { return };
        if std::mem::replace(&mut self.lines, lines) == lines {
            return;
        }
        let text = |it: SourcePoint| format!("{} {} {}", it.file, it.line, it.column);
        emit!(self, ".loc {}", text(outer));
        if let Some(name) = step.function_name.filter(|_| inner != outer) {
            emit!(self, ".loc {}, function_name{name}, inlined_at {}", text(inner), text(outer));
        }
    }

    pub(super) fn window(&mut self, into: &str) {
        let zero = self.new_register(Class::Wide);
        emit!(self, "mov.b64 {zero}, 0;");
        emit!(self, "cvta.shared.u64 {into}, {zero};");
    }

    fn operand(&self, operand: &Operand<'_>) -> String {
        let list = |parts: &[Operand<'_>], separator| {
            parts.iter().map(|part| self.operand(part)).collect::<Vec<_>>().join(separator)
        };
        let with_offset = |name: &str, offset: i64| match offset {
            0 => name.to_owned(),
            _ => format!("{name}+{offset}"),
        };
        match operand {
            Operand::Register(register, offset) => with_offset(&self.names[*register], *offset),
            Operand::Symbol(symbol, offset) => {
                with_offset(&self.kernel.code.symbols[*symbol].name, *offset)
            }
            Operand::Not(register) => format!("!{}", self.names[*register]),
            Operand::Word(word) => (*word).to_owned(),
            Operand::Literal(Literal::Integer(value)) => value.to_string(),
            Operand::Literal(Literal::Single(bits)) => format!("0f{bits:08X}"),
            Operand::Literal(Literal::Double(bits)) => format!("0d{bits:016X}"),
            Operand::Pair(parts) => list(parts, "|"),
            Operand::Vector(parts) => format!("{{{}}}", list(parts, ", ")),
            Operand::Address(parts) => format!("[{}]", list(parts, ", ")),
        }
    }
}
