//! Floating-point arithmetic whose results PTX fixes exactly.

use super::Type::{self, *};
use super::ieee::Rounding;
use super::{Lane, Mode, Modifiers, Operation};

/// What an invalid operation on `f64` gives. Narrower types give their canonical NaN.
const INVALID_F64: u64 = 0xfff8_0000_0000_0000;

/// In [`Mode::variant`]: `min` and `max` give NaN if either source is one.
const PROPAGATE_NAN: u16 = 1;
/// In [`Mode::variant`]: they compare magnitudes, and give the sign of the sources' product.
const BY_MAGNITUDE: u16 = 2;

pub(super) fn decode(opcode: &str, types: &[Type], words: &mut Modifiers) -> Option<Operation> {
    let &[ty @ (F16 | F16x2 | Bf16 | Bf16x2 | F32 | F64)] = types else { return None };
    let half = ty.element().bits() == 16;
    let bfloat = ty.element() == Bf16;
    let mut mode = Mode::of(ty);
    if opcode == "copysign" && !half {
        let lane: Lane = |m, [a, b, ..]| a & m.format().sign() | m.format().magnitude(b);
        return Some(Operation::uniform(2, mode, lane));
    }
    mode.flush = ty != F64 && !bfloat && words.take("ftz");
    mode.rounding = match opcode {
        "add" | "sub" | "mul" => words.rounding().unwrap_or(Rounding::NearestEven),
        "fma" | "mad" | "div" | "rcp" | "sqrt" => words.rounding()?,
        _ => Rounding::NearestEven,
    };
    if half && mode.rounding != Rounding::NearestEven {
        return None;
    }
    if let "add" | "sub" | "mul" | "fma" | "mad" = opcode {
        mode.saturate = ty != F64 && !bfloat && words.take("sat");
        mode.relu = opcode == "fma" && half && !mode.saturate && words.take("relu");
    }
    if matches!(opcode, "min" | "max") && ty != F64 && words.take("NaN") {
        mode.variant = PROPAGATE_NAN;
    }
    if matches!(opcode, "min" | "max") && ty != F64 && words.take("xorsign") {
        mode.variant |= words.take("abs").then_some(BY_MAGNITUDE)?;
    }
    let (count, lane): (_, Lane) = match opcode {
        "abs" => (1, |m, [a, ..]| unless_nan(m, a, m.format().magnitude(a))),
        "neg" => (1, |m, [a, ..]| unless_nan(m, a, a ^ m.format().sign())),
        "min" => (2, |m, [a, b, ..]| extremum(m, a, b, false)),
        "max" => (2, |m, [a, b, ..]| extremum(m, a, b, true)),
        "fma" => (3, fma),
        "add" => (2, |m, [a, b, ..]| add(m, a, b)),
        "sub" => (2, subtract),
        "mul" => (2, multiply),
        _ if half => return None,
        "mad" => (3, fma),
        "div" => (2, |m, [a, b, ..]| divide(m, a, b)),
        "rcp" => (1, |m, [a, ..]| divide(m, m.format().one(), a)),
        "sqrt" => (1, |m, [a, ..]| finish(m, m.format().sqrt(m.flushed(a), m.rounding), &[a])),
        _ => return None,
    };
    Some(Operation::uniform(count, mode, lane))
}

/// Completes a result. Only `f64` keeps a NaN's payload: that of the first NaN among `sources`.
fn finish(mode: &Mode, result: Option<u64>, sources: &[u64]) -> u64 {
    let format = mode.format();
    mode.finish(result.unwrap_or_else(|| {
        if mode.ty != F64 {
            return format.canonical_nan();
        }
        let nan = sources.iter().find(|&&source| format.is_nan(source));
        nan.map_or(INVALID_F64, |&nan| format.quieted(nan))
    }))
}

fn unless_nan(mode: &Mode, source: u64, result: u64) -> u64 {
    finish(mode, (!mode.format().is_nan(source)).then_some(result), &[source])
}

pub(super) fn add(mode: &Mode, a: u64, b: u64) -> u64 {
    finish(mode, mode.format().add(mode.flushed(a), mode.flushed(b), mode.rounding), &[b, a])
}

fn subtract(mode: &Mode, [a, b, ..]: [u64; 4]) -> u64 {
    let format = mode.format();
    add(mode, a, if format.is_nan(b) { b } else { b ^ format.sign() })
}

fn multiply(mode: &Mode, sources: [u64; 4]) -> u64 {
    let [a, b, ..] = sources.map(|source| mode.flushed(source));
    finish(mode, mode.format().multiply(a, b, mode.rounding), &[b, a])
}

fn fma(mode: &Mode, sources: [u64; 4]) -> u64 {
    let [a, b, c, _] = sources.map(|source| mode.flushed(source));
    finish(mode, mode.format().fma(a, b, c, mode.rounding), &[b, c, a])
}

fn divide(mode: &Mode, a: u64, b: u64) -> u64 {
    finish(mode, mode.format().divide(mode.flushed(a), mode.flushed(b), mode.rounding), &[a, b])
}

/// The smaller or the `larger` source. Negative zero is below positive zero.
fn extremum(mode: &Mode, a: u64, b: u64, larger: bool) -> u64 {
    let format = mode.format();
    let ignored = if mode.has(BY_MAGNITUDE) { format.sign() } else { 0 };
    let sign = (a ^ b) & ignored;
    let [a, b] = [a, b].map(|source| source & !ignored);
    let result = match (format.is_nan(a), format.is_nan(b)) {
        (false, false) => {
            let a_is_larger = mode.number(a).total_cmp(&mode.number(b)).is_gt();
            Some(if a_is_larger == larger { a } else { b })
        }
        _ if mode.has(PROPAGATE_NAN) => None,
        (true, false) => Some(b),
        (false, true) => Some(a),
        (true, true) => None,
    };
    finish(mode, result.map(|result| result | sign), &[b, a])
}
