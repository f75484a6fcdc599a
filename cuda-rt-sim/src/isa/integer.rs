//! Integer arithmetic.

use super::Type::{self, *};
use super::{Lane, Mode, Modifiers, Operation};

pub(super) fn decode(opcode: &str, types: &[Type], words: &mut Modifiers) -> Option<Operation> {
    match (opcode, types) {
        ("dp4a" | "dp2a", &[a @ (U32 | S32), b @ (U32 | S32)]) => dot_product(opcode, a, b, words),
        ("vabsdiff2" | "vabsdiff4", [U32, U32, U32]) => absolute_differences(opcode, words),
        (_, &[ty]) if ty.is_integer() && ty.bits() >= 16 => {
            let mode = Mode { saturate: ty == S32 && words.take("sat"), ..Mode::of(ty) };
            let writes_carry = ty.bits() >= 32 && words.take("cc");
            match opcode {
                _ if writes_carry => chained(opcode, mode, true, words),
                "addc" | "subc" | "madc" => chained(opcode, mode, false, words),
                "mul" | "mad" | "mul24" | "mad24" => multiply(opcode, mode, words),
                _ => simple(opcode, mode),
            }
        }
        _ => None,
    }
}

fn fit(mode: &Mode, value: i128) -> u64 {
    if mode.saturate { mode.ty.saturate(value) } else { value as u64 }
}

fn simple(opcode: &str, mode: Mode) -> Option<Operation> {
    let (count, lane): (_, Lane) = match opcode {
        "add" => (2, |m, [a, b, ..]| fit(m, m.value(a) + m.value(b))),
        "sub" => (2, |m, [a, b, ..]| fit(m, m.value(a) - m.value(b))),
        _ if mode.saturate => return None,
        // PTX leaves division by zero open. The hardware sets every bit.
        "div" => (2, |m, [a, b, ..]| m.value(a).checked_div(m.value(b)).unwrap_or(-1) as u64),
        "rem" => (2, |m, [a, b, ..]| m.value(a).checked_rem(m.value(b)).unwrap_or(-1) as u64),
        "min" => (2, |m, [a, b, ..]| m.value(a).min(m.value(b)) as u64),
        "max" => (2, |m, [a, b, ..]| m.value(a).max(m.value(b)) as u64),
        "sad" => (3, |m, [a, b, c, _]| c.wrapping_add(m.value(a).abs_diff(m.value(b)) as u64)),
        "abs" if mode.ty.is_signed() => (1, |m, [a, ..]| m.value(a).unsigned_abs() as u64),
        "neg" if mode.ty.is_signed() => (1, |_, [a, ..]| a.wrapping_neg()),
        _ => return None,
    };
    Some(Operation::uniform(count, mode, lane))
}

/// In [`Mode::variant`]: the high part of a product is wanted.
const HIGH: u16 = 1;
/// In [`Mode::variant`]: the factors have 24 bits.
const NARROW: u16 = 2;
/// In [`Mode::variant`]: the carry flag is added.
const CARRY_IN: u16 = 4;

const PARTS: [(&str, u16); 2] = [("lo", 0), ("hi", HIGH)];

/// The wanted part of a product, as a value of the result's type.
fn product(mode: &Mode, a: u64, b: u64) -> i128 {
    let (unused, high) = if mode.has(NARROW) { (8, 16) } else { (0, mode.ty.bits()) };
    let factor = |bits: u64| mode.value(bits << unused) >> unused;
    let product = factor(a).wrapping_mul(factor(b));
    mode.other.value((if mode.has(HIGH) { product >> high } else { product }) as u64)
}

fn multiply(opcode: &str, mut mode: Mode, words: &mut Modifiers) -> Option<Operation> {
    let ty = mode.ty;
    if opcode.ends_with("24") {
        mode.variant = (ty.bits() == 32).then_some(NARROW)? | words.pick(&PARTS)?;
    } else if words.take("wide") {
        mode.other = match ty {
            U16 => U32,
            S16 => S32,
            U32 => U64,
            S32 => S64,
            _ => return None,
        };
    } else {
        mode.variant = words.pick(&PARTS)?;
    }
    let result = mode.other;
    match (opcode.starts_with("mad"), mode.saturate) {
        (false, false) => {
            Some(Operation::new(result, &[ty, ty], mode, |m, [a, b, ..]| product(m, a, b) as u64))
        }
        (true, saturate) if !saturate || mode.has(HIGH) => {
            let lane: Lane = |m, [a, b, c, _]| fit(m, product(m, a, b) + m.other.value(c));
            Some(Operation::new(result, &[ty, ty, result], mode, lane))
        }
        _ => None,
    }
}

/// The instructions that read or write the carry flag.
///
/// The hardware subtracts by adding the complement, so after a subtraction the flag is set if there
/// was no borrow. That shows only in chains that mix additions and subtractions.
fn chained(
    opcode: &str,
    mut mode: Mode,
    writes_carry: bool,
    words: &mut Modifiers,
) -> Option<Operation> {
    fn sum(mode: &Mode, a: u64, b: u64, flag: u64, default: u64) -> (u64, u64) {
        let carry = if mode.has(CARRY_IN) { flag } else { default };
        let sum: u128 = [a, b, carry].iter().map(|term| u128::from(term & mode.ty.mask())).sum();
        (sum as u64, (sum >> mode.ty.bits()) as u64)
    }
    fn add(mode: &Mode, [a, b, flag, _]: [u64; 4]) -> (u64, u64) {
        sum(mode, a, b, flag, 0)
    }
    fn sub(mode: &Mode, [a, b, flag, _]: [u64; 4]) -> (u64, u64) {
        sum(mode, a, !b, flag, 1)
    }
    fn mad(mode: &Mode, [a, b, c, flag]: [u64; 4]) -> (u64, u64) {
        sum(mode, product(mode, a, b) as u64, c, flag, 0)
    }

    if mode.saturate || mode.ty.bits() < 32 {
        return None;
    }
    let (count, result, carry): (_, Lane, Lane) = match opcode {
        "add" | "addc" => (2, |m, v| add(m, v).0, |m, v| add(m, v).1),
        "sub" | "subc" => (2, |m, v| sub(m, v).0, |m, v| sub(m, v).1),
        "mad" | "madc" => {
            mode.variant = words.pick(&PARTS)?;
            (3, |m, v| mad(m, v).0, |m, v| mad(m, v).1)
        }
        _ => return None,
    };
    let reads_carry = opcode.ends_with('c');
    let mut sources = vec![mode.ty; count];
    if reads_carry {
        mode.variant |= CARRY_IN;
        sources.push(Pred);
    }
    let operation = Operation::new(mode.ty, &sources, mode, result);
    let operation = Operation { reads_carry, writes_carry, ..operation };
    Some(if writes_carry { operation.with_second(carry) } else { operation })
}

fn dot_product(opcode: &str, a: Type, b: Type, words: &mut Modifiers) -> Option<Operation> {
    let byte = |ty: Type| if ty.is_signed() { S8 } else { U8 };
    let mut mode = Mode { other: byte(b), ..Mode::of(byte(a)) };
    if opcode == "dp2a" {
        mode.ty = if a.is_signed() { S16 } else { U16 };
        mode.variant = words.pick(&PARTS)?;
    }
    let result = if a.is_signed() || b.is_signed() { S32 } else { U32 };
    Some(Operation::new(result, &[a, b, result], mode, |m, [a, b, c, _]| {
        let width = m.ty.bits();
        let b = if m.has(HIGH) { b >> 16 } else { b };
        let terms =
            (0..32 / width).map(|i| m.value(a >> (i * width)) * m.other.value(b >> (i * 8)));
        c.wrapping_add(terms.sum::<i128>() as u64)
    }))
}

/// The only video instructions that CUDA's SIMD intrinsics compile to.
fn absolute_differences(opcode: &str, words: &mut Modifiers) -> Option<Operation> {
    fn differences(mode: &Mode, a: u64, b: u64) -> impl Iterator<Item = (u32, u64)> {
        let shifts = (0..32).step_by(mode.ty.bits() as usize);
        shifts.map(move |at| (at, mode.value(a >> at).abs_diff(mode.value(b >> at)) as u64))
    }
    let lane: Lane = if words.take("add") {
        |m, [a, b, c, _]| c + differences(m, a, b).map(|(_, difference)| difference).sum::<u64>()
    } else {
        |m, [a, b, ..]| differences(m, a, b).map(|(at, difference)| difference << at).sum()
    };
    let mode = Mode::of(if opcode == "vabsdiff4" { U8 } else { U16 });
    Some(Operation::new(U32, &[U32; 3], mode, lane))
}
