//! The instructions for which PTX states only a bound on the error.
//!
//! The simulator gives the nearest value to the true one, and the hardware's special cases.

use super::Type::{self, *};
use super::ieee::Format;
use super::{Lane, Mode, Modifiers, Operation};

pub(super) fn decode(opcode: &str, types: &[Type], words: &mut Modifiers) -> Option<Operation> {
    let &[ty] = types else { return None };
    let full = opcode == "div" && words.take("full");
    if !full && !words.take("approx") {
        return None;
    }
    let mode = Mode { flush: words.take("ftz"), ..Mode::of(ty) };
    let lane: Lane = match (opcode, ty, mode.flush) {
        ("div", F32, _) if full => |m, [a, b, ..]| result(m, m.number(a) / m.number(b)),
        ("div", F32, _) => divide,
        ("rcp", F32, _) => |m, [a, ..]| result(m, m.number(a).recip()),
        ("sqrt", F32, _) => |m, [a, ..]| result(m, m.number(a).sqrt()),
        ("rsqrt", F32, _) | ("rsqrt", F64, false) => {
            |m, [a, ..]| result(m, m.number(a).sqrt().recip())
        }
        ("rcp", F64, true) => |m, [a, ..]| on_upper_word(m, a, f64::recip),
        ("rsqrt", F64, true) => |m, [a, ..]| on_upper_word(m, a, |x| x.sqrt().recip()),
        ("sin", F32, _) => |m, [a, ..]| result(m, m.number(a).sin()),
        ("cos", F32, _) => |m, [a, ..]| result(m, m.number(a).cos()),
        ("lg2", F32, _) => |m, [a, ..]| result(m, m.number(a).log2()),
        ("ex2", F32, _) | ("ex2", F16 | F16x2, false) | ("ex2", Bf16 | Bf16x2, true) => {
            |m, [a, ..]| result(m, m.number(a).exp2())
        }
        ("tanh", F32 | F16 | F16x2 | Bf16 | Bf16x2, false) => {
            |m, [a, ..]| result(m, m.number(a).tanh())
        }
        _ => return None,
    };
    Some(Operation::uniform(if opcode == "div" { 2 } else { 1 }, mode, lane))
}

fn result(mode: &Mode, number: f64) -> u64 {
    mode.finish(mode.format().nearest(number))
}

/// `a * (1 / b)`, where a reciprocal too small to be normal is zero.
fn divide(mode: &Mode, [a, b, ..]: [u64; 4]) -> u64 {
    let a = mode.number(a);
    let b = mode.number(b);
    let vanishes = b.abs() * f64::from(f32::MIN_POSITIVE) > 1.0;
    result(mode, if vanishes { a * 0.0_f64.copysign(b) } else { a / b })
}

/// The coarse `f64` instructions read and write only the upper 32 bits.
fn on_upper_word(mode: &Mode, a: u64, function: fn(f64) -> f64) -> u64 {
    const UPPER_WORD: u64 = u64::MAX << 32;
    mode.finish(Format::F64.nearest(function(mode.number(a & UPPER_WORD)))) & UPPER_WORD
}
