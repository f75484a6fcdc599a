//! Logic, shifts, bit fields and byte permutations.

use super::Type::{self, *};
use super::{Lane, Mode, Modifiers, Operation};

/// In [`Mode::variant`]: counts stop at 32 instead of wrapping.
const CLAMP: u16 = 1;
const OVERFLOW: [(&str, u16); 2] = [("wrap", 0), ("clamp", CLAMP)];

/// The position that stands for "no such bit".
const NOT_FOUND: u64 = u64::MAX;

pub(super) fn decode(opcode: &str, types: &[Type], words: &mut Modifiers) -> Option<Operation> {
    let &[ty] = types else { return None };
    let mut mode = Mode::of(ty);
    if let "shf" | "bmsk" | "szext" = opcode {
        mode.variant = words.pick(&OVERFLOW)?;
    }
    let (result, sources, lane): (_, &[Type], Lane) = match (opcode, ty) {
        ("and", Pred | B16 | B32 | B64) => (ty, &[ty, ty], |_, [a, b, ..]| a & b),
        ("or", Pred | B16 | B32 | B64) => (ty, &[ty, ty], |_, [a, b, ..]| a | b),
        ("xor", Pred | B16 | B32 | B64) => (ty, &[ty, ty], |_, [a, b, ..]| a ^ b),
        ("not", Pred | B16 | B32 | B64) => (ty, &[ty], |_, [a, ..]| !a),
        ("cnot", B16 | B32 | B64) => (ty, &[ty], |_, [a, ..]| u64::from(a == 0)),
        ("lop3", B32) => (ty, &[ty; 4], |_, [a, b, c, table]| look_up(a, b, c, table)),
        ("shl", B16 | B32 | B64) => (ty, &[ty, U32], |_, [a, b, ..]| a.unbounded_shl(b as u32)),
        ("shr", B16 | B32 | B64 | U16 | U32 | U64 | S16 | S32 | S64) => {
            (ty, &[ty, U32], |m, [a, b, ..]| (m.value(a) >> b.min(64)) as u64)
        }
        ("shf", B32) if words.take("l") => {
            (ty, &[ty, ty, U32], |m, [a, b, c, _]| (b << 32 | a) << count(m, c) >> 32)
        }
        ("shf", B32) if words.take("r") => {
            (ty, &[ty, ty, U32], |m, [a, b, c, _]| (b << 32 | a) >> count(m, c))
        }
        ("bmsk", B32) => (ty, &[U32; 2], |m, [a, b, ..]| ones(count(m, b)) << count(m, a)),
        ("szext", U32 | S32) => (ty, &[ty, U32], |m, [a, b, ..]| extract(m, a, 0, count(m, b))),
        ("bfe", U32 | S32 | U64 | S64) => {
            (ty, &[ty, U32, U32], |m, [a, b, c, _]| extract(m, a, bound(m, b), bound(m, c)))
        }
        ("bfi", B32 | B64) => (ty, &[ty, ty, U32, U32], insert),
        ("popc", B32 | B64) => (U32, &[ty], |_, [a, ..]| a.count_ones().into()),
        ("clz", B32 | B64) => {
            (U32, &[ty], |m, [a, ..]| (a.leading_zeros() + m.ty.bits() - 64).into())
        }
        ("brev", B32 | B64) => (ty, &[ty], |m, [a, ..]| a.reverse_bits() >> (64 - m.ty.bits())),
        ("bfind", U32 | S32 | U64 | S64) if words.take("shiftamt") => (U32, &[ty], |m, [a, ..]| {
            highest_bit(m, a).map_or(NOT_FOUND, |position| (m.ty.bits() - 1 - position).into())
        }),
        ("bfind", U32 | S32 | U64 | S64) => {
            (U32, &[ty], |m, [a, ..]| highest_bit(m, a).map_or(NOT_FOUND, u64::from))
        }
        ("fns", B32) => (ty, &[B32, U32, S32], nth_set_bit),
        ("prmt", B32) => (ty, &[ty; 3], permutation(words)),
        _ => return None,
    };
    Some(Operation::new(result, sources, mode, lane))
}

fn count(mode: &Mode, count: u64) -> u64 {
    if mode.has(CLAMP) { count.min(32) } else { count % 32 }
}

/// A field's start or length. PTX allows up to 255, and only the 32-bit forms wrap beyond that.
fn bound(mode: &Mode, value: u64) -> u64 {
    if mode.ty.bits() == 32 { value & 0xff } else { value }
}

fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

/// Each bit of the result is the bit of `table` that those of `a`, `b` and `c` number.
#[inline]
pub(super) fn look_up(a: u64, b: u64, c: u64, table: u64) -> u64 {
    let matching = |value: u64, wanted: u64| if wanted == 0 { !value } else { value };
    (0..8).fold(0, |result, row| {
        let chosen = (table >> row & 1).wrapping_neg();
        result | chosen & matching(a, row & 4) & matching(b, row & 2) & matching(c, row & 1)
    })
}

fn extract(mode: &Mode, a: u64, start: u64, length: u64) -> u64 {
    let field = (mode.value(a) >> start.min(64)) as u64 & ones(length);
    let negative = mode.ty.is_signed() && length > 0 && field >> (length - 1).min(63) == 1;
    if negative { field | !ones(length) } else { field }
}

fn insert(mode: &Mode, [field, base, start, length]: [u64; 4]) -> u64 {
    let start = bound(mode, start) as u32;
    let mask = ones(bound(mode, length)).unbounded_shl(start);
    base & !mask | field.unbounded_shl(start) & mask
}

/// The position of the highest bit that differs from the sign.
fn highest_bit(mode: &Mode, a: u64) -> Option<u32> {
    let value = mode.value(a);
    (if value < 0 { !value } else { value }).checked_ilog2()
}

fn nth_set_bit(_: &Mode, [mask, base, offset, _]: [u64; 4]) -> u64 {
    let is_set = |position: &u64| mask >> position & 1 == 1;
    let base = base % 32;
    let offset = offset as i32;
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(skipped),
        _ => (0..=base).rev().filter(is_set).nth(skipped),
    };
    found.unwrap_or(NOT_FOUND)
}

/// Each digit of `selector` picks a byte of `b` and `a`, or with its top bit that byte's sign.
#[inline]
pub(super) fn permute(a: u64, b: u64, selector: u64) -> u64 {
    (0..4).fold(0, |result, place| {
        let digit = selector >> (4 * place);
        let byte = (b << 32 | a) >> (8 * (digit & 7)) & 0xff;
        result | (if digit & 8 == 0 { byte } else { (byte >> 7) * 0xff }) << (8 * place)
    })
}

fn permutation(words: &mut Modifiers) -> Lane {
    fn named(selectors: [u64; 4], [a, b, c, _]: [u64; 4]) -> u64 {
        permute(a, b, selectors[c as usize % 4])
    }
    let modes: [(_, Lane); 6] = [
        ("f4e", |_, sources| named([0x3210, 0x4321, 0x5432, 0x6543], sources)),
        ("b4e", |_, sources| named([0x5670, 0x6701, 0x7012, 0x0123], sources)),
        ("rc8", |_, sources| named([0x0000, 0x1111, 0x2222, 0x3333], sources)),
        ("ecl", |_, sources| named([0x3210, 0x3211, 0x3222, 0x3333], sources)),
        ("ecr", |_, sources| named([0x0000, 0x1110, 0x2210, 0x3210], sources)),
        ("rc16", |_, sources| named([0x1010, 0x3232, 0x1010, 0x3232], sources)),
    ];
    words.pick(&modes).unwrap_or(|_, [a, b, c, _]| permute(a, b, c))
}
