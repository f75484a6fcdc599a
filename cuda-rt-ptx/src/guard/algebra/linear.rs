//! Sums of multiples of atoms, in arithmetic that wraps around.

use std::ops::{Add, Mul, Neg, Sub};

use super::AtomId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::guard) enum Width {
    Narrow,
    Wide,
}

impl Width {
    pub(in crate::guard) fn of(bits: u32) -> Option<Self> {
        match bits {
            32 => Some(Self::Narrow),
            64 => Some(Self::Wide),
            _ => None,
        }
    }

    pub(in crate::guard) fn bits(self) -> u32 {
        match self {
            Self::Narrow => 32,
            Self::Wide => 64,
        }
    }

    /// The signed number with the same low bits.
    fn wrap(self, value: i64) -> i64 {
        match self {
            Self::Narrow => i64::from(value as i32),
            Self::Wide => value,
        }
    }
}

/// `constant + Σ coefficient · atom`, modulo 2 to the width.
///
/// The terms are sorted and none is zero, so equal sums compare equal. A narrow sum may have wide
/// atoms, whose low half counts. A wide one has no narrow atoms.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::guard) struct Linear {
    pub(in crate::guard) width: Width,
    pub(in crate::guard) terms: Vec<(AtomId, i64)>,
    pub(in crate::guard) constant: i64,
}

impl Linear {
    pub(in crate::guard) fn constant(width: Width, value: i64) -> Self {
        Self { width, terms: Vec::new(), constant: width.wrap(value) }
    }

    pub(in crate::guard) fn wide(value: i64) -> Self {
        Self::constant(Width::Wide, value)
    }

    pub(in crate::guard) fn atom(width: Width, atom: AtomId) -> Self {
        Self { width, terms: vec![(atom, 1)], constant: 0 }
    }

    pub(in crate::guard) fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The atom, if it is one and a constant.
    pub(in crate::guard) fn only_atom(&self) -> Option<AtomId> {
        match self.terms[..] {
            [(atom, 1)] => Some(atom),
            _ => None,
        }
    }

    pub(in crate::guard) fn without_constant(&self) -> Self {
        Self { constant: 0, ..self.clone() }
    }

    /// Whether it is negative, supposing that its atoms are not.
    pub(in crate::guard) fn looks_negative(&self) -> bool {
        match self.as_constant() {
            Some(constant) => constant < 0,
            None => self.terms.iter().all(|&(_, coefficient)| coefficient < 0),
        }
    }

    /// `self` as `unit · quotient + remainder`, if `unit` divides each coefficient.
    pub(in crate::guard) fn divided(&self, unit: i64) -> Option<(Self, i64)> {
        let exactly = |&(atom, it): &(AtomId, i64)| (it % unit == 0).then(|| (atom, it / unit));
        let terms = self.terms.iter().map(exactly).collect::<Option<_>>()?;
        let quotient = Self { width: self.width, terms, constant: self.constant.div_euclid(unit) };
        Some((quotient, self.constant.rem_euclid(unit)))
    }

    fn normalised(mut self) -> Self {
        self.terms.sort_by_key(|&(atom, _)| atom);
        self.terms.dedup_by(|next, kept| {
            if next.0 == kept.0 {
                kept.1 = kept.1.wrapping_add(next.1);
            }
            next.0 == kept.0
        });
        self.terms.retain_mut(|(_, coefficient)| {
            *coefficient = self.width.wrap(*coefficient);
            *coefficient != 0
        });
        self.constant = self.width.wrap(self.constant);
        self
    }
}

impl Add<&Self> for Linear {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        assert_eq!(self.width, other.width);
        self.terms.extend(&other.terms);
        self.constant = self.constant.wrapping_add(other.constant);
        self.normalised()
    }
}

impl Add<i64> for Linear {
    type Output = Self;

    fn add(self, other: i64) -> Self {
        Self { constant: self.width.wrap(self.constant.wrapping_add(other)), ..self }
    }
}

impl Sub<&Self> for Linear {
    type Output = Self;

    fn sub(self, other: &Self) -> Self {
        self + &-other.clone()
    }
}

impl Mul<i64> for Linear {
    type Output = Self;

    fn mul(mut self, factor: i64) -> Self {
        self.terms.iter_mut().for_each(|(_, it)| *it = it.wrapping_mul(factor));
        self.constant = self.constant.wrapping_mul(factor);
        self.normalised()
    }
}

impl Neg for Linear {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}
