//! The commonest instruction forms again, as loops over a warp that the compiler vectorises.
//!
//! Each gives what the general definition gives, or declines a lane and leaves it to that
//! definition. On x86-64 they are compiled for AVX2 and FMA, and used where the processor has both.

use half::{bf16, f16};

use super::compare::{EQUAL, GREATER, LESS, UNORDERED};
use super::{LANES, Operands, Operation, Register, Warp, bits, lane_by_lane};

/// A value that a register can hold.
trait Scalar: Copy {
    fn read(bits: u64) -> Self;
    fn bits(self) -> u64;
}

macro_rules! scalars {
    ($($ty:ty: $read:expr, $bits:expr;)*) => {$(
        impl Scalar for $ty {
            #[inline(always)]
            fn read(bits: u64) -> Self {
                $read(bits)
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                $bits(self)
            }
        }
    )*};
}

scalars! {
    bool: |bits| bits != 0, u64::from;
    u16: |bits| bits as u16, u64::from;
    u32: |bits| bits as u32, u64::from;
    u64: |bits| bits, u64::from;
    i16: |bits| bits as i16, |value| u64::from(value as u16);
    i32: |bits| bits as i32, |value| u64::from(value as u32);
    i64: |bits| bits as i64, |value| value as u64;
    f16: |bits| f16::from_bits(bits as u16), |value| u64::from(f16::to_bits(value));
    bf16: |bits| bf16::from_bits(bits as u16), |value| u64::from(bf16::to_bits(value));
    f32: |bits| f32::from_bits(bits as u32), |value| u64::from(f32::to_bits(value));
    f64: f64::from_bits, f64::to_bits;
}

/// Computes `lane` everywhere, and stores it in the lanes of `mask` unless it is `declined`.
///
/// # Safety
///
/// As for [`Operation::execute`].
#[inline(always)]
unsafe fn all_lanes<R: Scalar>(
    operation: &Operation,
    operands: &Operands,
    mask: u32,
    lane: impl Fn([u64; 4]) -> R,
    declined: impl Fn(R) -> bool,
) {
    // SAFETY: the caller vouches for the sources, and these borrows end before the first write.
    let [a, b, c, d] = operands.sources.map(|source| unsafe { &*source });
    let mut results = [0; LANES];
    let mut any_declined = false;
    for i in 0..LANES {
        let result = lane([a[i], b[i], c[i], d[i]]);
        any_declined |= declined(result);
        results[i] = result.bits();
    }
    let mut left = 0;
    if any_declined {
        left = (0..LANES).fold(0, |left, i| left | u32::from(declined(R::read(results[i]))) << i);
    }
    // SAFETY: the caller vouches for the destination, and no other borrow is live.
    let destination = unsafe { &mut *operands.destinations[0] };
    if mask & !left == u32::MAX {
        *destination = results;
        return;
    }
    // SAFETY: `find` has checked the processor's features.
    unsafe { blend(destination, &results, mask & !left) };
    if mask & left != 0 {
        // SAFETY: the contract is the same, and no source has changed in these lanes.
        unsafe { lane_by_lane(operation, operands, mask & left) };
    }
}

/// # Safety
///
/// On x86-64, the processor must have AVX2.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
#[inline(never)]
unsafe fn blend(destination: &mut Register, results: &Register, mask: u32) {
    /// For each value of four bits of a mask, all ones in the lanes that they choose.
    static CHOSEN: [[u64; 4]; 16] = {
        let mut table = [[0; 4]; 16];
        let mut i = 0;
        while i < 64 {
            table[i / 4][i % 4] = (((i / 4) >> (i % 4)) as u64 & 1).wrapping_neg();
            i += 1;
        }
        table
    };
    for i in 0..LANES {
        let chosen = CHOSEN[(mask >> (i / 4 * 4)) as usize % 16][i % 4];
        destination[i] = results[i] & chosen | destination[i] & !chosen;
    }
}

/// Makes a [`Warp`] of a closure over typed sources. After `unless` comes the test for results
/// that it declines, and after `with` a name for the mode.
macro_rules! warp {
    ($(with $mode:ident,)? |$($source:ident: $ty:ty),*| $result:expr) => {
        warp!($(with $mode,)? |$($source: $ty),*| $result, unless |_| false)
    };
    ($(with $mode:ident,)? |$($source:ident: $ty:ty),*| $result:expr, unless $declined:expr) => {{
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
        unsafe fn warp(operation: &Operation, operands: &Operands, mask: u32) {
            if !operands.destinations[1].is_null() && operation.second.is_some() {
                // SAFETY: the contract is the same.
                return unsafe { lane_by_lane(operation, operands, mask) };
            }
            $(let $mode = operation.mode;)?
            let lane = |[$($source,)* ..]: [u64; 4]| {
                $(let $source = <$ty>::read($source);)*
                $result
            };
            // SAFETY: the contract is the same.
            unsafe { all_lanes(operation, operands, mask, lane, $declined) }
        }
        warp
    }};
}

/// `setp` on `$ty`, whatever the relation.
macro_rules! setp {
    ($ty:ty) => {
        warp!(with mode, |a: $ty, b: $ty| {
            (a < b) & mode.has(LESS)
                | (a == b) & mode.has(EQUAL)
                | (a > b) & mode.has(GREATER)
                | a.partial_cmp(&b).is_none() & mode.has(UNORDERED)
        })
    };
}

/// A source after `.ftz`.
#[inline(always)]
fn flush(x: f32) -> f32 {
    if x.abs() < f32::MIN_POSITIVE { 0.0_f32.copysign(x) } else { x }
}

/// Whether `.ftz` or the rules for NaN could change a result.
#[inline(always)]
fn delicate(x: f32) -> bool {
    x.is_nan() | (x != 0.0) & (x.abs() <= f32::MIN_POSITIVE)
}

/// The fast way to run an instruction that has decoded, if there is one.
pub(super) fn find(opcode: &str, modifiers: &[&str]) -> Option<Warp> {
    #[cfg(target_arch = "x86_64")]
    if !is_x86_feature_detected!("avx2") || !is_x86_feature_detected!("fma") {
        return None;
    }
    integer(opcode, modifiers)
        .or_else(|| logic(opcode, modifiers))
        .or_else(|| float(opcode, modifiers.strip_prefix(&["rn"]).unwrap_or(modifiers)))
        .or_else(|| conversion(modifiers).filter(|_| opcode == "cvt"))
}

fn integer(opcode: &str, modifiers: &[&str]) -> Option<Warp> {
    Some(match (opcode, modifiers) {
        ("add", ["s16" | "u16"]) => warp!(|a: u16, b: u16| a.wrapping_add(b)),
        ("add", ["s32" | "u32"]) => warp!(|a: u32, b: u32| a.wrapping_add(b)),
        ("add", ["s64" | "u64"]) => warp!(|a: u64, b: u64| a.wrapping_add(b)),
        ("sub", ["s32" | "u32"]) => warp!(|a: u32, b: u32| a.wrapping_sub(b)),
        ("sub", ["s64" | "u64"]) => warp!(|a: u64, b: u64| a.wrapping_sub(b)),
        ("neg", ["s32"]) => warp!(|a: u32| a.wrapping_neg()),
        ("mul", ["lo", "s32" | "u32"]) => warp!(|a: u32, b: u32| a.wrapping_mul(b)),
        ("mul", ["lo", "s64" | "u64"]) => warp!(|a: u64, b: u64| a.wrapping_mul(b)),
        ("mul", ["hi", "s32"]) => warp!(|a: i32, b: i32| ((a as i64 * b as i64) >> 32) as i32),
        ("mul", ["hi", "u32"]) => warp!(|a: u32, b: u32| (a as u64 * b as u64) >> 32),
        ("mul", ["wide", "s32"]) => warp!(|a: i32, b: i32| a as i64 * b as i64),
        ("mul", ["wide", "u32"]) => warp!(|a: u32, b: u32| a as u64 * b as u64),
        ("mad", ["lo", "s32" | "u32"]) => {
            warp!(|a: u32, b: u32, c: u32| a.wrapping_mul(b).wrapping_add(c))
        }
        ("mad", ["lo", "s64" | "u64"]) => {
            warp!(|a: u64, b: u64, c: u64| a.wrapping_mul(b).wrapping_add(c))
        }
        ("mad", ["wide", "s32"]) => {
            warp!(|a: i32, b: i32, c: i64| c.wrapping_add(a as i64 * b as i64))
        }
        ("mad", ["wide", "u32"]) => {
            warp!(|a: u32, b: u32, c: u64| c.wrapping_add(a as u64 * b as u64))
        }
        ("div", ["s32"]) => {
            warp!(|a: i32, b: i32| a.checked_div(b).unwrap_or(-1), unless | d | d == -1)
        }
        ("rem", ["s32"]) => {
            warp!(|a: i32, b: i32| a.checked_rem(b).unwrap_or(-1), unless | d | d == -1)
        }
        ("div", ["u32"]) => warp!(|a: u32, b: u32| a.checked_div(b).unwrap_or(u32::MAX)),
        ("rem", ["u32"]) => warp!(|a: u32, b: u32| a.checked_rem(b).unwrap_or(u32::MAX)),
        ("dp4a", ["s32", "s32"]) => warp!(|a: i32, b: i32, c: i32| {
            let term = |shift: u32| i32::from((a >> shift) as i8) * i32::from((b >> shift) as i8);
            c.wrapping_add(term(0) + term(8) + term(16) + term(24))
        }),
        ("min", ["s32"]) => warp!(|a: i32, b: i32| a.min(b)),
        ("max", ["s32"]) => warp!(|a: i32, b: i32| a.max(b)),
        ("min", ["u32"]) => warp!(|a: u32, b: u32| a.min(b)),
        ("max", ["u32"]) => warp!(|a: u32, b: u32| a.max(b)),
        _ => return None,
    })
}

fn logic(opcode: &str, modifiers: &[&str]) -> Option<Warp> {
    Some(match (opcode, modifiers) {
        ("and", _) => warp!(|a: u64, b: u64| a & b),
        ("or", _) => warp!(|a: u64, b: u64| a | b),
        ("xor", _) => warp!(|a: u64, b: u64| a ^ b),
        ("not", _) => warp!(with mode, |a: u64| !a & mode.ty.mask()),
        ("selp", _) => warp!(|a: u64, b: u64, c: bool| if c { a } else { b }),
        ("shl", ["b32"]) => warp!(|a: u64, b: u64| (a << b.min(32)) as u32),
        ("shl", ["b64"]) => warp!(|a: u64, b: u64| if b < 64 { a << b } else { 0 }),
        ("shr", ["s32"]) => warp!(|a: i32, b: u32| a >> b.min(31)),
        ("shr", ["s64"]) => warp!(|a: i64, b: u32| a >> b.min(63)),
        ("shr", ["u16" | "u32" | "u64"]) => warp!(|a: u64, b: u64| if b < 64 { a >> b } else { 0 }),
        ("prmt", ["b32"]) => warp!(|a: u64, b: u64, c: u64| bits::permute(a, b, c)),
        ("lop3", _) => {
            warp!(|a: u64, b: u64, c: u64, table: u64| bits::look_up(a, b, c, table) as u32)
        }
        ("shf", ["l", "wrap", _]) => {
            warp!(|a: u64, b: u64, c: u64| ((b << 32 | a) << (c % 32)) >> 32)
        }
        ("shf", ["r", "wrap", _]) => {
            warp!(|a: u64, b: u64, c: u64| ((b << 32 | a) >> (c % 32)) as u32)
        }
        ("setp", [_, "s16"]) => setp!(i16),
        ("setp", [_, "s32"]) => setp!(i32),
        ("setp", [_, "s64"]) => setp!(i64),
        ("setp", [_, "b16" | "u16" | "b32" | "u32" | "b64" | "u64"]) => setp!(u64),
        ("setp", [_, "f32"]) => setp!(f32),
        ("setp", [_, "f64"]) => setp!(f64),
        _ => return None,
    })
}

/// The forms that round to nearest, without the `rn`.
fn float(opcode: &str, modifiers: &[&str]) -> Option<Warp> {
    Some(match (opcode, modifiers) {
        ("add", ["f32"]) => warp!(|a: f32, b: f32| a + b, unless f32::is_nan),
        ("sub", ["f32"]) => warp!(|a: f32, b: f32| a - b, unless f32::is_nan),
        ("mul", ["f32"]) => warp!(|a: f32, b: f32| a * b, unless f32::is_nan),
        ("div", ["f32"]) => warp!(|a: f32, b: f32| a / b, unless f32::is_nan),
        ("fma", ["f32"]) => warp!(|a: f32, b: f32, c: f32| a.mul_add(b, c), unless f32::is_nan),
        ("rcp", ["f32"]) => warp!(|a: f32| a.recip(), unless f32::is_nan),
        ("sqrt", ["f32"]) => warp!(|a: f32| a.sqrt(), unless f32::is_nan),
        ("neg", ["f32"]) => warp!(|a: f32| -a, unless f32::is_nan),
        ("abs", ["f32"]) => warp!(|a: f32| a.abs(), unless f32::is_nan),
        ("min", ["f32"]) => warp!(|a: f32, b: f32| {
            if a.total_cmp(&b).is_lt() && !a.is_nan() || b.is_nan() { a } else { b }
        }, unless f32::is_nan),
        ("max", ["f32"]) => warp!(|a: f32, b: f32| {
            if a.total_cmp(&b).is_gt() && !a.is_nan() || b.is_nan() { a } else { b }
        }, unless f32::is_nan),
        ("add", ["ftz", "f32"]) => warp!(|a: f32, b: f32| flush(a) + flush(b), unless delicate),
        ("sub", ["ftz", "f32"]) => warp!(|a: f32, b: f32| flush(a) - flush(b), unless delicate),
        ("mul", ["ftz", "f32"]) => warp!(|a: f32, b: f32| flush(a) * flush(b), unless delicate),
        ("fma", ["ftz", "f32"]) => {
            warp!(|a: f32, b: f32, c: f32| flush(a).mul_add(flush(b), flush(c)), unless delicate)
        }
        ("add", ["f64"]) => warp!(|a: f64, b: f64| a + b, unless f64::is_nan),
        ("sub", ["f64"]) => warp!(|a: f64, b: f64| a - b, unless f64::is_nan),
        ("mul", ["f64"]) => warp!(|a: f64, b: f64| a * b, unless f64::is_nan),
        ("div", ["f64"]) => warp!(|a: f64, b: f64| a / b, unless f64::is_nan),
        ("fma", ["f64"]) => warp!(|a: f64, b: f64, c: f64| a.mul_add(b, c), unless f64::is_nan),
        _ => return None,
    })
}

fn conversion(modifiers: &[&str]) -> Option<Warp> {
    Some(match modifiers {
        ["u16" | "s16", "u32" | "s32" | "u64" | "s64"] | ["u32" | "u64", "u16"] => {
            warp!(|a: u16| a)
        }
        ["u32" | "s32", "u64" | "s64"] | ["u64" | "s64", "u32"] => warp!(|a: u32| a),
        ["u64" | "s64", "s32"] => warp!(|a: i32| i64::from(a)),
        ["rn", "f32", "s32"] => warp!(|a: i32| a as f32),
        ["rn", "f32", "u32"] => warp!(|a: u32| a as f32),
        ["rzi", "s32", "f32"] => warp!(|a: f32| a as i32),
        ["f64", "f32"] => warp!(|a: f32| f64::from(a), unless f64::is_nan),
        ["rn", "f32", "f64"] => warp!(|a: f64| a as f32, unless f32::is_nan),
        ["rni", "f32", "f32"] => warp!(|a: f32| a.round_ties_even(), unless f32::is_nan),
        ["sat", "f32", "f32"] => warp!(|a: f32| if a > 0.0 { a.min(1.0) } else { 0.0 }),
        ["rn", "bf16", "f32"] => warp!(|a: f32| bf16::from_f32_const(a), unless bf16::is_nan),
        ["f32", "f16"] => warp!(|a: f16| a.to_f32_const(), unless f32::is_nan),
        ["rn", "f16", "f32"] => warp!(|a: f32| f16::from_f32_const(a), unless f16::is_nan),
        _ => return None,
    })
}
