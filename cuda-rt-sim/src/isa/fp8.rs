//! The two 8-bit floats, and `cvt` between pairs of them and wider ones.

use half::f16;

use super::Type::{self, *};
use super::{Lane, Mode, Modifiers, Operation};

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fp8 {
    /// It has no infinities, and only all ones are a NaN.
    E4m3,
    /// The upper half of an `f16`.
    E5m2,
}

impl Fp8 {
    pub(super) fn take(words: &mut Modifiers) -> Option<Self> {
        words.pick(&[("e4m3", Self::E4m3), ("e5m2", Self::E5m2)])
    }

    /// The one that a conversion keeps in [`Mode::variant`].
    fn of(mode: &Mode) -> Self {
        if mode.variant == Self::E4m3 as u16 { Self::E4m3 } else { Self::E5m2 }
    }

    pub(super) fn number(self, bits: u8) -> f64 {
        let magnitude = match (self, bits & !SIGN) {
            (Self::E4m3, NAN) => f64::NAN,
            // The same fields in an `f16` have a bias that is greater by 8.
            (Self::E4m3, rest) => f16::from_bits(u16::from(rest) << 7).to_f64_const() * 256.0,
            (Self::E5m2, rest) => f16::from_bits(u16::from(rest) << 8).to_f64_const(),
        };
        if bits & SIGN == 0 { magnitude } else { -magnitude }
    }

    /// The nearest finite value, or of two the even one.
    fn nearest(self, number: f64) -> u8 {
        if number.is_nan() {
            return NAN;
        }
        let (fraction_bits, lowest, largest) = match self {
            Self::E4m3 => (3, -6, 0x7e),
            Self::E5m2 => (2, -14, 0x7b),
        };
        let magnitude = number.abs().min(self.number(largest));
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(lowest);
        let units = (magnitude * 2_f64.powi(fraction_bits - exponent)).round_ties_even() as i32;
        // The hidden bit, and any carry out of the fraction, add to the exponent field.
        let bits = (((exponent - lowest) << fraction_bits) + units) as u8;
        if number.is_sign_negative() { bits | SIGN } else { bits }
    }
}

/// `modifiers` are needed to tell on which side the 8-bit pair is.
pub(super) fn decode(opcode: &str, modifiers: &[&str]) -> Option<Operation> {
    const PAIRS: [(&str, Fp8); 2] = [("e4m3x2", Fp8::E4m3), ("e5m2x2", Fp8::E5m2)];
    let (types, mut words) = Modifiers::split(modifiers);
    let format = words.pick(&PAIRS).filter(|_| opcode == "cvt" && words.take("rn"))?;
    let &[ty] = &types[..] else { return None };
    let mode = Mode { relu: words.take("relu"), variant: format as u16, ..Mode::of(ty) };
    let mut order = modifiers.iter().filter(|word| word.ends_with("x2") || **word == "f32");
    let narrows = order.next().is_some_and(|first| first.starts_with('e'));
    let (result, sources, lane): (_, &[Type], Lane) = match (ty, narrows, words.take("satfinite")) {
        (F32, true, true) => (B16, &[F32, F32], |m, [a, b, ..]| narrow(m, a) << 8 | narrow(m, b)),
        (F16x2, true, true) => {
            (B16, &[F16x2], |m, [a, ..]| narrow(m, a >> 16) << 8 | narrow(m, a & 0xffff))
        }
        (F16x2, false, false) => (F16x2, &[B16], |m, [a, ..]| widen(m, a >> 8) << 16 | widen(m, a)),
        _ => return None,
    };
    words.all_taken().then(|| Operation::new(result, sources, mode, lane))
}

fn narrow(mode: &Mode, bits: u64) -> u64 {
    Fp8::of(mode).nearest(mode.number(mode.finish(bits))).into()
}

fn widen(mode: &Mode, bits: u64) -> u64 {
    mode.finish(mode.format().nearest(Fp8::of(mode).number(bits as u8)))
}
