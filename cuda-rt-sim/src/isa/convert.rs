//! `cvt`. In its [`Mode`], `ty` is the source's type and `other` the result's.

use super::Type::{self, *};
use super::ieee::{Exact, Format, Rounding};
use super::{Lane, Mode, Modifiers, Operation};

/// In [`Mode::variant`]: a float is rounded to a whole number.
const TO_WHOLE: u16 = 1;
/// In [`Mode::variant`]: an infinite result becomes the largest finite one.
const KEEP_FINITE: u16 = 2;

const WHOLE_ROUNDINGS: [(&str, Rounding); 4] = [
    ("rni", Rounding::NearestEven),
    ("rzi", Rounding::Zero),
    ("rmi", Rounding::Down),
    ("rpi", Rounding::Up),
];

/// The low bits of a register that a `tf32` leaves unused.
const TF32_PADDING: u32 = 13;

pub(super) fn decode(opcode: &str, types: &[Type], words: &mut Modifiers) -> Option<Operation> {
    if opcode != "cvt" {
        return None;
    }
    if words.take("pack") {
        return pack(types, words);
    }
    let &[to, from] = types else { return None };
    let mut mode = Mode { other: to, ..Mode::of(from) };
    if from == F32 && matches!(to, F16 | F16x2 | Bf16 | Bf16x2 | Tf32) {
        mode.relu = words.take("relu");
        mode.variant = if words.take("satfinite") { KEEP_FINITE } else { 0 };
        if !matches!(to, F16 | Bf16) || mode.relu || mode.has(KEEP_FINITE) {
            return narrow(mode, words);
        }
    }
    if to == from && matches!(to, F32 | F64) && words.all_taken() {
        return Some(Operation::uniform(1, mode, |_, [a, ..]| a));
    }
    if (to, from) == (F32, Bf16) && words.all_taken() {
        return Some(Operation::new(to, &[from], mode, |_, [a, ..]| a << 16));
    }
    let is_number = |ty: Type| ty.is_integer() || matches!(ty, F16 | Bf16 | F32 | F64);
    if !is_number(to) || !is_number(from) {
        return None;
    }
    mode.flush = (to == F32 || from == F32) && words.take("ftz");
    mode.saturate = words.take("sat");
    let lane: Lane = match (from.is_float(), to.is_float()) {
        (false, false) if mode.saturate => |m, [a, ..]| m.other.saturate(m.value(a)),
        (false, false) => |m, [a, ..]| m.other.value(m.value(a) as u64) as u64,
        (false, true) => {
            mode.rounding = words.rounding()?;
            |m, [a, ..]| {
                finish(m, Format::of(m.other).round(Exact::integer(m.value(a)), m.rounding))
            }
        }
        (true, false) => {
            mode.rounding = words.pick(&WHOLE_ROUNDINGS)?;
            |m, [a, ..]| to_integer(m, a)
        }
        (true, true) => {
            if to.bits() < from.bits() {
                mode.rounding = words.rounding()?;
            } else if to != from && to.bits() == from.bits() {
                mode.rounding = words.rounding().unwrap_or(Rounding::NearestEven);
            } else if to == from
                && let Some(rounding) = words.pick(&WHOLE_ROUNDINGS)
            {
                mode.rounding = rounding;
                mode.variant = TO_WHOLE;
            }
            |m, [a, ..]| to_float(m, a)
        }
    };
    Some(Operation::new(to, &[from], mode, lane))
}

/// The conversions from `f32` that came with the tensor cores' types.
fn narrow(mut mode: Mode, words: &mut Modifiers) -> Option<Operation> {
    let away = words.pick(&[("rna", Rounding::NearestAway)]).filter(|_| mode.other == Tf32);
    mode.rounding =
        away.or_else(|| words.pick(&[("rn", Rounding::NearestEven), ("rz", Rounding::Zero)]))?;
    let (sources, lane): (&[Type], Lane) = match mode.other {
        Tf32 => (&[F32], |m, [a, ..]| to_tf32(m, a)),
        F16x2 | Bf16x2 => (&[F32, F32], |m, [a, b, ..]| to_float(m, a) << 16 | to_float(m, b)),
        _ => (&[F32], |m, [a, ..]| to_float(m, a)),
    };
    Some(Operation::new(mode.other, sources, mode, lane))
}

fn pack(types: &[Type], words: &mut Modifiers) -> Option<Operation> {
    fn pair(mode: &Mode, a: u64, b: u64) -> u64 {
        let fit = |bits| mode.other.saturate(mode.value(bits)) & mode.other.mask();
        fit(a) << mode.other.bits() | fit(b)
    }
    let (sources, lane): (_, Lane) = match types {
        [U16 | S16, S32] => (&[S32, S32][..], |m, [a, b, ..]| pair(m, a, b)),
        [U8 | S8, S32, B32] => (&[S32, S32, B32], |m, [a, b, c, _]| c << 16 | pair(m, a, b)),
        _ => return None,
    };
    let mode = Mode { other: types[0], ..Mode::of(S32) };
    words.take("sat").then(|| Operation::new(U32, sources, mode, lane))
}

/// A float source. `.ftz` concerns only an `f32`, whose NaNs it also makes canonical, and the
/// hardware ignores it on the way to `f16`.
fn source(mode: &Mode, bits: u64) -> u64 {
    if !mode.flush || mode.ty != F32 || mode.other == F16 {
        return bits;
    }
    if mode.format().is_nan(bits) { mode.format().canonical_nan() } else { mode.flushed(bits) }
}

/// With `.rna` a NaN is only cut short, and `.satfinite` steps down from it as from an infinity.
fn to_tf32(mode: &Mode, bits: u64) -> u64 {
    let result = if mode.format().is_nan(bits) && mode.rounding == Rounding::NearestAway {
        (bits >> TF32_PADDING) - u64::from(mode.has(KEEP_FINITE))
    } else {
        to_float(mode, bits)
    };
    result << TF32_PADDING
}

fn finish(mode: &Mode, bits: u64) -> u64 {
    let result = Mode { ty: mode.other, flush: mode.flush && mode.other == F32, ..*mode };
    let overflowed = mode.has(KEEP_FINITE) && result.format().is_infinite(bits);
    result.finish(bits - u64::from(overflowed))
}

fn whole(number: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven => number.round_ties_even(),
        Rounding::NearestAway => number.round(),
        Rounding::Zero => number.trunc(),
        Rounding::Down => number.floor(),
        Rounding::Up => number.ceil(),
    }
}

fn to_integer(mode: &Mode, bits: u64) -> u64 {
    let to = mode.other;
    let number = mode.format().to_f64(source(mode, bits));
    if number.is_nan() && (mode.ty == F64 || to.bits() == 64) {
        return to.value(1 << (to.bits() - 1)) as u64;
    }
    to.saturate(whole(number, mode.rounding) as i128)
}

fn to_float(mode: &Mode, bits: u64) -> u64 {
    let from = Format::of(mode.ty);
    let to = Format::of(mode.other);
    let bits = source(mode, bits);
    let result = match from.convert(bits, to, mode.rounding) {
        None => nan(from, to, bits),
        Some(_) if mode.has(TO_WHOLE) => to.nearest(whole(from.to_f64(bits), mode.rounding)),
        Some(result) => result,
    };
    finish(mode, result)
}

/// A NaN keeps its sign and the top of its payload only on the way to or from `f64`.
fn nan(from: Format, to: Format, bits: u64) -> u64 {
    if from != Format::F64 && to != Format::F64 {
        return to.canonical_nan();
    }
    let payload = bits << (64 - from.fraction_bits) >> (64 - to.fraction_bits);
    let sign = if from.is_negative(bits) { to.sign() } else { 0 };
    to.quieted(sign | to.infinity() | payload)
}
