//! The two 8-bit floating-point formats, as storage.

use std::fmt;

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;

/// Where one format differs from the other.
struct Format {
    fraction_bits: u32,
    bias: i32,
    largest_finite: u8,
    infinity: Option<u8>,
}

impl Format {
    fn decode(&self, bits: u8) -> f32 {
        let code = bits & !SIGN;
        let exponent = i32::from(code >> self.fraction_bits);
        let one = 1 << self.fraction_bits;
        let significand = code % one + if exponent == 0 { 0 } else { one };
        let scale = exponent.max(1) - self.bias - self.fraction_bits.cast_signed();
        let magnitude = match code {
            _ if code <= self.largest_finite => f32::from(significand) * 2_f32.powi(scale),
            _ if Some(code) == self.infinity => f32::INFINITY,
            _ => f32::NAN,
        };
        if bits & SIGN == 0 { magnitude } else { -magnitude }
    }

    fn encode(&self, value: f32) -> u8 {
        if value.is_nan() {
            return NAN;
        }
        // Codes grow with their values, so the last one that is not too large is found bit by bit.
        let fits = |code: u8| code <= self.largest_finite && self.decode(code) <= value.abs();
        let bits = (0..7).rev().map(|position| 1 << position);
        let below = bits.fold(0, |code, bit| if fits(code | bit) { code | bit } else { code });
        let above = self.largest_finite.min(below + 1);
        let halfway = self.decode(below).midpoint(self.decode(above));
        let rounds_up = value.abs() > halfway || value.abs() == halfway && below % 2 == 1;
        let sign = if value.is_sign_negative() { SIGN } else { 0 };
        sign | if rounds_up { above } else { below }
    }
}

macro_rules! fp8 {
    ($(#[$doc:meta])* $name:ident, $format:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name(u8);

        impl $name {
            const FORMAT: Format = $format;

            /// The number with these bits.
            pub const fn from_bits(bits: u8) -> Self {
                Self(bits)
            }

            /// The number's bits.
            pub const fn to_bits(self) -> u8 {
                self.0
            }

            /// The nearest finite number, as CUDA's constructor gives it: ties go to the even one,
            /// and NaN stays NaN.
            pub fn from_f32(value: f32) -> Self {
                Self(Self::FORMAT.encode(value))
            }

            /// The same number, exactly.
            pub fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.0)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.to_f32().fmt(f)
            }
        }
    };
}

fp8! {
    /// CUDA's `__nv_fp8_e4m3`: four bits of exponent and three of fraction, up to 448, with no infinity.
    F8E4M3, Format { fraction_bits: 3, bias: 7, largest_finite: 0x7e, infinity: None }
}

fp8! {
    /// CUDA's `__nv_fp8_e5m2`: five bits of exponent and two of fraction, up to 57,344.
    F8E5M2, Format { fraction_bits: 2, bias: 15, largest_finite: 0x7b, infinity: Some(0x7c) }
}

#[cfg(test)]
mod tests {
    use half::f16;

    use super::*;

    #[test]
    fn e5m2_is_the_upper_byte_of_a_half() {
        for bits in 0..=u8::MAX {
            let ours = F8E5M2::from_bits(bits).to_f32();
            let half = f16::from_bits(u16::from(bits) << 8).to_f32();
            assert!(ours.to_bits() == half.to_bits() || ours.is_nan() && half.is_nan(), "{bits}");
        }
    }

    #[test]
    fn e4m3_rounds_to_even_and_saturates() {
        let smallest = 2_f32.powi(-9);
        for (value, nearest) in [
            (17.0, 16.0),
            (19.0, 20.0),
            (-17.1, -18.0),
            (f32::INFINITY, 448.0),
            (smallest / 2.0, 0.0),
            (smallest * 0.6, smallest),
        ] {
            assert_eq!(F8E4M3::from_f32(value).to_f32(), nearest, "{value}");
        }
        assert!(F8E4M3::from_f32(f32::NAN).to_f32().is_nan());
    }
}
