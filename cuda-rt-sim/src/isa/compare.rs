//! Comparison, selection and classification.
//!
//! A comparison keeps two truth tables in [`Mode::variant`]. The low four bits say for which
//! outcomes it holds, and the next four how that combines with a further predicate.

use std::cmp::Ordering;

use super::Type::{self, *};
use super::ieee::Format;
use super::{Lane, Mode, Modifiers, Operation};

pub(super) const LESS: u16 = 1;
pub(super) const EQUAL: u16 = 2;
pub(super) const GREATER: u16 = 4;
pub(super) const UNORDERED: u16 = 8;

/// The first two apply to untyped bits, and the first six to any number.
const RELATIONS: [(&str, u16); 14] = [
    ("eq", EQUAL),
    ("ne", LESS | GREATER),
    ("lt", LESS),
    ("le", LESS | EQUAL),
    ("gt", GREATER),
    ("ge", GREATER | EQUAL),
    ("equ", UNORDERED | EQUAL),
    ("neu", UNORDERED | LESS | GREATER),
    ("ltu", UNORDERED | LESS),
    ("leu", UNORDERED | LESS | EQUAL),
    ("gtu", UNORDERED | GREATER),
    ("geu", UNORDERED | GREATER | EQUAL),
    ("num", LESS | EQUAL | GREATER),
    ("nan", UNORDERED),
];
const UNSIGNED_RELATIONS: [(&str, u16); 4] =
    [("lo", LESS), ("ls", LESS | EQUAL), ("hi", GREATER), ("hs", GREATER | EQUAL)];

/// Bit `2 * comparison + predicate` is the result.
const COMBINATIONS: [(&str, u16); 3] = [("and", 0b1000), ("or", 0b1110), ("xor", 0b0110)];
const COMPARISON_ALONE: u16 = 0b1100;

const ZERO: u16 = 1;
const SUBNORMAL: u16 = 2;
const NORMAL: u16 = 4;
const INFINITE: u16 = 8;
const NAN: u16 = 16;
const CLASSES: [(&str, u16); 6] = [
    ("finite", ZERO | SUBNORMAL | NORMAL),
    ("infinite", INFINITE),
    ("number", !NAN),
    ("notanumber", NAN),
    ("normal", ZERO | NORMAL),
    ("subnormal", SUBNORMAL),
];

pub(super) fn decode(opcode: &str, types: &[Type], words: &mut Modifiers) -> Option<Operation> {
    let selectable = |ty: Type| matches!(ty, F32 | F64) || !ty.is_float() && ty.bits() >= 16;
    Some(match (opcode, types) {
        ("setp", &[ty @ (F16x2 | Bf16x2)]) => {
            comparison(Pred, ty, words, |m, v| half(m, v, 0))?.with_second(|m, v| half(m, v, 16))
        }
        ("setp", &[ty]) => comparison(Pred, ty, words, whole)?
            .with_second(|m, [a, b, c, _]| combine(m, !holds(m, a, b), c)),
        ("set", &[result @ (F16x2 | Bf16x2 | U32 | S32), ty @ (F16x2 | Bf16x2)]) => {
            let lane: Lane = |m, v| (half(m, v, 0) | half(m, v, 16) << 16) * (truth(m) & 0xffff);
            Operation { paired: false, ..comparison(result, ty, words, lane)? }
        }
        (
            "set",
            &[result @ (U32 | S32 | F32 | F16 | Bf16), ty]
            | &[result @ (U16 | S16), ty @ (F16 | Bf16)],
        ) => {
            let lane: Lane = |m, v| whole(m, v) * truth(m);
            comparison(result, Some(ty).filter(|&ty| ty.element() == ty)?, words, lane)?
        }
        ("selp", &[ty]) if selectable(ty) => {
            let lane: Lane = |_, [a, b, c, _]| if c == 1 { a } else { b };
            Operation::new(ty, &[ty, ty, Pred], Mode::of(ty), lane)
        }
        ("slct", &[ty, sign @ (S32 | F32)]) if selectable(ty) => {
            let flush = sign == F32 && words.take("ftz");
            let mode = Mode { flush, variant: GREATER | EQUAL, ..Mode::of(sign) };
            let lane: Lane = |m, [a, b, c, _]| if holds(m, c, 0) { a } else { b };
            Operation::new(ty, &[ty, ty, sign], mode, lane)
        }
        ("testp", &[ty @ (F32 | F64)]) => {
            let mode = Mode { variant: words.pick(&CLASSES)?, ..Mode::of(ty) };
            Operation::new(Pred, &[ty], mode, |m, [a, ..]| m.has(class(m.format(), a)).into())
        }
        _ => return None,
    })
}

fn comparison(result: Type, ty: Type, words: &mut Modifiers, lane: Lane) -> Option<Operation> {
    let relation = match ty {
        B16 | B32 | B64 => words.pick(&RELATIONS[..2]),
        S16 | S32 | S64 => words.pick(&RELATIONS[..6]),
        U16 | U32 | U64 => words.pick(&RELATIONS[..6]).or_else(|| words.pick(&UNSIGNED_RELATIONS)),
        F16 | F16x2 | Bf16 | Bf16x2 | F32 | F64 => words.pick(&RELATIONS),
        _ => None,
    }?;
    let combination = words.pick(&COMBINATIONS);
    let mode = Mode {
        other: result,
        flush: matches!(ty, F16 | F16x2 | F32) && words.take("ftz"),
        variant: relation | combination.unwrap_or(COMPARISON_ALONE) << 4,
        ..Mode::of(ty)
    };
    let sources = if combination.is_some() { &[ty, ty, Pred][..] } else { &[ty, ty] };
    Some(Operation::new(result, sources, mode, lane))
}

fn holds(mode: &Mode, a: u64, b: u64) -> bool {
    let ordering = if mode.ty.is_float() {
        mode.number(a).partial_cmp(&mode.number(b))
    } else {
        mode.value(a).partial_cmp(&mode.value(b))
    };
    mode.has(match ordering {
        Some(Ordering::Less) => LESS,
        Some(Ordering::Equal) => EQUAL,
        Some(Ordering::Greater) => GREATER,
        None => UNORDERED,
    })
}

fn combine(mode: &Mode, comparison: bool, predicate: u64) -> u64 {
    u64::from(mode.variant) >> (4 + 2 * u64::from(comparison) + (predicate & 1)) & 1
}

fn whole(mode: &Mode, [a, b, c, _]: [u64; 4]) -> u64 {
    combine(mode, holds(mode, a, b), c)
}

fn half(mode: &Mode, [a, b, c, _]: [u64; 4], shift: u32) -> u64 {
    whole(mode, [a >> shift & 0xffff, b >> shift & 0xffff, c, 0])
}

/// What `set` writes for "true".
fn truth(mode: &Mode) -> u64 {
    if mode.other.is_float() { Format::of(mode.other).one() } else { u64::MAX }
}

fn class(format: Format, bits: u64) -> u16 {
    match format.magnitude(bits) {
        0 => ZERO,
        magnitude if magnitude < format.min_normal() => SUBNORMAL,
        magnitude if magnitude < format.infinity() => NORMAL,
        magnitude if magnitude == format.infinity() => INFINITE,
        _ => NAN,
    }
}
