//! IEEE 754 arithmetic in integers, for any binary format and any rounding.
//!
//! Each operation finds its result as an [`Exact`] and rounds it once. An operation with a NaN
//! source or with no defined result gives `None`: which NaN that becomes is the caller's choice.

use super::Type;

/// The direction in which a result that cannot be represented is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
}

/// `significand * 2^exponent`, with a sign.
///
/// Where bits had to be dropped, the lowest is set in their place. It lies far enough below the
/// last place of any format to decide only which side of a tie or a whole number the value is on.
#[derive(Clone, Copy)]
pub(super) struct Exact {
    negative: bool,
    significand: u128,
    exponent: i32,
}

impl Exact {
    pub(super) fn integer(value: i128) -> Self {
        Self { negative: value < 0, significand: value.unsigned_abs(), exponent: 0 }
    }

    /// The same value with its leading bit at `position`, which must not be lower than it is.
    fn normalised(self, position: u32) -> Self {
        let shift = position - self.significand.checked_ilog2().unwrap_or(position);
        Self {
            significand: self.significand << shift,
            exponent: self.exponent - shift as i32,
            ..self
        }
    }

    /// The magnitude in whole units of `2^unit`. It must be below `2^127` of them.
    fn units(self, unit: i32, rounding: Rounding) -> u128 {
        if unit <= self.exponent {
            return self.significand << (self.exponent - unit);
        }
        let shift = (unit - self.exponent) as u32;
        let (whole, rest, half) = match shift {
            ..128 => (self.significand >> shift, self.significand % (1 << shift), 1 << (shift - 1)),
            _ => (0, self.significand, u128::MAX),
        };
        let away = match rounding {
            Rounding::NearestEven => rest > half || rest == half && whole % 2 == 1,
            Rounding::NearestAway => rest >= half,
            Rounding::Zero => false,
            Rounding::Down => rest != 0 && self.negative,
            Rounding::Up => rest != 0 && !self.negative,
        };
        whole + u128::from(away)
    }

    fn plus(self, other: Self, rounding: Rounding) -> Self {
        let a = self.normalised(125);
        let b = other.normalised(125);
        let size = |x: Self| (x.significand != 0, x.exponent, x.significand);
        let (large, small) = if size(a) < size(b) { (b, a) } else { (a, b) };
        let shift = large.exponent.abs_diff(small.exponent).min(127);
        let aligned = small.significand >> shift;
        let aligned = aligned | u128::from(aligned << shift != small.significand);
        if a.negative == b.negative {
            return Self { significand: large.significand + aligned, ..large };
        }
        let significand = large.significand - aligned;
        let negative = if significand == 0 { rounding == Rounding::Down } else { large.negative };
        Self { negative, significand, ..large }
    }
}

/// The layout of a floating-point type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    exponent_bits: u32,
    pub(super) fraction_bits: u32,
    /// Whether a result becomes zero if, rounded to full precision, it is below the normal range.
    pub(super) flushes: bool,
}

impl Format {
    pub(super) const F64: Self = Self::of(Type::F64);

    /// The format of a floating-point type, or of each half of a pair.
    pub(super) const fn of(ty: Type) -> Self {
        let (exponent_bits, fraction_bits) = match ty.element() {
            Type::F16 => (5, 10),
            Type::Bf16 => (8, 7),
            Type::Tf32 => (8, 10),
            Type::F32 => (8, 23),
            _ => (11, 52),
        };
        Self { exponent_bits, fraction_bits, flushes: false }
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The sign bit.
    pub(super) fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    fn signed(self, negative: bool, magnitude: u64) -> u64 {
        if negative { magnitude | self.sign() } else { magnitude }
    }

    pub(super) fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    pub(super) fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits
    }

    pub(super) fn min_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    pub(super) fn infinity(self) -> u64 {
        self.sign() - self.min_normal()
    }

    /// The NaN with every bit but the sign set, which PTX calls canonical.
    pub(super) fn canonical_nan(self) -> u64 {
        self.sign() - 1
    }

    pub(super) fn quieted(self, nan: u64) -> u64 {
        nan | self.min_normal() >> 1
    }

    pub(super) fn is_negative(self, bits: u64) -> bool {
        bits & self.sign() != 0
    }

    pub(super) fn is_nan(self, bits: u64) -> bool {
        self.magnitude(bits) > self.infinity()
    }

    pub(super) fn is_infinite(self, bits: u64) -> bool {
        self.magnitude(bits) == self.infinity()
    }

    fn is_zero(self, bits: u64) -> bool {
        self.magnitude(bits) == 0
    }

    /// Replaces a subnormal by the zero of its sign.
    pub(super) fn flush(self, bits: u64) -> u64 {
        if self.magnitude(bits) < self.min_normal() { bits & self.sign() } else { bits }
    }

    /// The value of a finite number.
    fn unpack(self, bits: u64) -> Exact {
        let field = (self.magnitude(bits) >> self.fraction_bits) as i32;
        let hidden = if field == 0 { 0 } else { self.min_normal() };
        Exact {
            negative: self.is_negative(bits),
            significand: u128::from(hidden | (bits & (self.min_normal() - 1))),
            exponent: field.max(1) - self.bias() - self.fraction_bits as i32,
        }
    }

    pub(super) fn round(self, value: Exact, rounding: Rounding) -> u64 {
        let Some(leading) = value.significand.checked_ilog2() else {
            return self.signed(value.negative, 0);
        };
        let exponent = value.exponent + leading as i32;
        let lowest = 1 - self.bias();
        if self.flushes && exponent < lowest {
            let units = value.units(lowest - 1 - self.fraction_bits as i32, rounding) as u64;
            return self.signed(value.negative, self.flush(units / 2));
        }
        let exponent = exponent.max(lowest);
        let units = value.units(exponent - self.fraction_bits as i32, rounding);
        // The hidden bit, and any carry out of the fraction, add to the exponent field.
        let magnitude = (((exponent + self.bias() - 1) as u128) << self.fraction_bits) + units;
        let stays_finite = match rounding {
            Rounding::NearestEven | Rounding::NearestAway => false,
            Rounding::Zero => true,
            Rounding::Down => !value.negative,
            Rounding::Up => value.negative,
        };
        let limit = self.infinity() - u64::from(stays_finite);
        self.signed(value.negative, magnitude.min(limit.into()) as u64)
    }

    pub(super) fn convert(self, bits: u64, to: Self, rounding: Rounding) -> Option<u64> {
        if self.is_infinite(bits) {
            return Some(to.signed(self.is_negative(bits), to.infinity()));
        }
        (!self.is_nan(bits)).then(|| to.round(self.unpack(bits), rounding))
    }

    pub(super) fn to_f64(self, bits: u64) -> f64 {
        match self.fraction_bits {
            52 => f64::from_bits(bits),
            23 => f32::from_bits(bits as u32).into(),
            _ => self.convert(bits, Self::F64, Rounding::Zero).map_or(f64::NAN, f64::from_bits),
        }
    }

    /// The nearest value to `number`, with the canonical NaN for any NaN.
    pub(super) fn nearest(self, number: f64) -> u64 {
        if self.fraction_bits == 23 && number.abs() >= f32::MIN_POSITIVE.into() {
            return (number as f32).to_bits().into();
        }
        let rounded = Self::F64.convert(number.to_bits(), self, Rounding::NearestEven);
        rounded.unwrap_or(self.canonical_nan())
    }

    /// `a * b + c`.
    pub(super) fn fma(self, a: u64, b: u64, c: u64, rounding: Rounding) -> Option<u64> {
        if self.is_nan(a) || self.is_nan(b) || self.is_nan(c) {
            return None;
        }
        let negative = self.is_negative(a ^ b);
        if self.is_infinite(a) || self.is_infinite(b) {
            let cancels = self.is_infinite(c) && self.is_negative(c) != negative;
            let defined = !self.is_zero(a) && !self.is_zero(b) && !cancels;
            return defined.then(|| self.signed(negative, self.infinity()));
        }
        if self.is_infinite(c) {
            return Some(c);
        }
        let a = self.unpack(a);
        let b = self.unpack(b);
        let significand = a.significand * b.significand;
        let product = Exact { negative, significand, exponent: a.exponent + b.exponent };
        Some(self.round(product.plus(self.unpack(c), rounding), rounding))
    }

    pub(super) fn add(self, a: u64, b: u64, rounding: Rounding) -> Option<u64> {
        self.fma(a, self.one(), b, rounding)
    }

    pub(super) fn multiply(self, a: u64, b: u64, rounding: Rounding) -> Option<u64> {
        self.fma(a, b, (a ^ b) & self.sign(), rounding)
    }

    pub(super) fn divide(self, a: u64, b: u64, rounding: Rounding) -> Option<u64> {
        let negative = self.is_negative(a ^ b);
        let vanishes = self.is_zero(a) || self.is_infinite(b);
        let diverges = self.is_infinite(a) || self.is_zero(b);
        if self.is_nan(a) || self.is_nan(b) || vanishes && diverges {
            return None;
        }
        if vanishes || diverges {
            return Some(self.signed(negative, if diverges { self.infinity() } else { 0 }));
        }
        let a = self.unpack(a).normalised(125);
        let b = self.unpack(b).normalised(62);
        let inexact = !a.significand.is_multiple_of(b.significand);
        let significand = (a.significand / b.significand) | u128::from(inexact);
        let quotient = Exact { negative, significand, exponent: a.exponent - b.exponent };
        Some(self.round(quotient, rounding))
    }

    pub(super) fn sqrt(self, a: u64, rounding: Rounding) -> Option<u64> {
        if self.is_zero(a) || a == self.infinity() {
            return Some(a);
        }
        if self.is_nan(a) || self.is_negative(a) {
            return None;
        }
        let a = self.unpack(a).normalised(124);
        let a = if a.exponent % 2 == 0 { a } else { a.normalised(125) };
        let root = a.significand.isqrt();
        let significand = root | u128::from(root * root != a.significand);
        Some(self.round(Exact { significand, exponent: a.exponent / 2, ..a }, rounding))
    }
}
