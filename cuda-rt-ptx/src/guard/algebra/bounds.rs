//! What holds of a formula whatever the kernel's input: its range, and its low bits that are zero.

use super::{Algebra, Atom, AtomId, Linear, Operation, Width};

/// Integers, both ends included. A formula is congruent to one of them, modulo 2 to its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::guard) struct Range {
    pub(in crate::guard) low: i128,
    pub(in crate::guard) high: i128,
}

impl Range {
    /// All that so many bits can hold.
    pub(in crate::guard) fn of_bits(signed: bool, bits: u32) -> Self {
        let low = if signed { -(1 << (bits - 1)) } else { 0 };
        Self { low, high: low + (1 << bits) - 1 }
    }

    pub(in crate::guard) fn up_to(high: i128) -> Self {
        Self { low: 0, high }
    }

    fn times(self, other: Self) -> Option<Self> {
        let corners =
            [self.low, self.high].map(|a| [other.low, other.high].map(|b| a.checked_mul(b)));
        let corners: Vec<_> = corners.into_iter().flatten().collect::<Option<_>>()?;
        Some(Self { low: *corners.iter().min()?, high: *corners.iter().max()? })
    }

    fn plus(self, other: Self) -> Option<Self> {
        Some(Self {
            low: self.low.checked_add(other.low)?,
            high: self.high.checked_add(other.high)?,
        })
    }
}

impl Algebra {
    /// Takes note of what is known of an atom that is not made of others.
    pub(in crate::guard) fn assume_range(&mut self, atom: AtomId, range: Range) {
        self.entries[atom].range = range;
    }

    /// As for [`Algebra::assume_range`]. Says whether that is news.
    pub(in crate::guard) fn assume_zeros(&mut self, atom: AtomId, zeros: u32) -> bool {
        std::mem::replace(&mut self.entries[atom].zeros, zeros) != zeros
    }

    /// Works out the zeros of an atom again, after those of its parts have changed.
    pub(in crate::guard) fn refresh_zeros(&mut self, atom: AtomId) -> bool {
        self.derived_zeros(&self[atom]).is_some_and(|zeros| self.assume_zeros(atom, zeros))
    }

    pub(in crate::guard) fn range_of(&self, atom: AtomId) -> Range {
        self.entries[atom].range
    }

    pub(in crate::guard) fn zeros_of(&self, atom: AtomId) -> u32 {
        self.entries[atom].zeros
    }

    pub(in crate::guard) fn zeros(&self, value: &Linear) -> u32 {
        let terms = value.terms.iter().map(|&(atom, it)| it.trailing_zeros() + self.zeros_of(atom));
        terms.fold(value.constant.trailing_zeros(), u32::min).min(value.width.bits())
    }

    fn range(&self, value: &Linear) -> Option<Range> {
        let exactly = |it: i64| Range { low: it.into(), high: it.into() };
        value.terms.iter().try_fold(exactly(value.constant), |sum, &(atom, coefficient)| {
            sum.plus(self.range_of(atom).times(exactly(coefficient))?)
        })
    }

    /// The numbers that `value` can be, when its bits are read as signed or as unsigned.
    pub(in crate::guard) fn range_as(&self, signed: bool, value: &Linear) -> Range {
        let bits = value.width.bits();
        let all = Range::of_bits(signed, bits);
        let shifted = self.range(value).and_then(|range| {
            let turns = range.low.checked_sub(all.low)? >> bits;
            let shift = turns.checked_mul(-(1 << bits))?;
            range.plus(Range { low: shift, high: shift })
        });
        shifted.filter(|range| range.high <= all.high).unwrap_or(all)
    }

    /// The atom of `middle` of which it is a multiple past `first`, and `last` a like-signed multiple
    /// past it, if those steps are short.
    ///
    /// Short steps cannot wrap around between two numbers that are below 2^63. So if `first` and
    /// `last` are, as unsigned, then `middle` lies between them.
    pub(in crate::guard) fn stride_through(
        &self,
        [first, middle, last]: [&Linear; 3],
    ) -> Option<AtomId> {
        const LONGEST_STEP: u128 = 1 << 56;
        let step = |from: &Linear, to: &Linear| {
            if from.width != Width::Wide || to.width != Width::Wide {
                return None;
            }
            let step = to.clone() - from;
            let [(atom, times)] = step.terms[..] else { return None };
            let Range { low, high } = self.range_of(atom);
            let longest = low.unsigned_abs().max(high.unsigned_abs());
            let is_short = longest <= LONGEST_STEP / u128::from(times.unsigned_abs());
            (step.constant == 0 && is_short).then_some((atom, times.signum()))
        };
        let (atom, sign) = step(first, middle)?;
        let is_in_middle = middle.terms.iter().any(|it| it.0 == atom);
        (is_in_middle && step(middle, last)? == (atom, sign)).then_some(atom)
    }

    pub(super) fn derived_range(&self, atom: &Atom) -> Range {
        let all = Range::of_bits(false, atom.width().bits());
        match atom {
            Atom::Extended { signed, inner } => self.range_as(*signed, inner),
            Atom::Product(left, right) => {
                let product = self.range(left).zip(self.range(right)).and_then(|(a, b)| a.times(b));
                let is_tight =
                    |it: &Range| it.high.checked_sub(it.low).is_some_and(|it| it < all.high);
                product.filter(is_tight).unwrap_or(all)
            }
            Atom::Operation(operation, left, right) => self.range_after(*operation, left, right),
            Atom::Special("%tid.x" | "%tid.y") => Range::up_to(1023),
            Atom::Special("%tid.z") => Range::up_to(63),
            Atom::Special("%ntid.x" | "%ntid.y" | "%ntid.z") => Range { low: 1, high: 1024 },
            Atom::Special("%ctaid.y" | "%ctaid.z" | "%nctaid.y" | "%nctaid.z") => {
                Range::up_to(65535)
            }
            Atom::Special("%laneid") => Range::up_to(31),
            _ => all,
        }
    }

    fn range_after(&self, operation: Operation, left: &Linear, right: &Linear) -> Range {
        use Operation::*;
        let signed = matches!(
            operation,
            ShiftRight { signed: true }
                | Min { signed: true }
                | Max { signed: true }
                | Quotient { signed: true }
                | Remainder { signed: true }
        );
        let a = self.range_as(signed, left);
        let b = self.range_as(signed && !matches!(operation, ShiftRight { .. }), right);
        match operation {
            And => Range::up_to(a.high.min(b.high)),
            Or | Xor => {
                Range::up_to(((a.high.max(b.high) + 1) as u128).next_power_of_two() as i128 - 1)
            }
            ShiftRight { .. } => {
                let shift = b.low.min(Width::Wide.bits().into());
                Range { low: a.low.min(0) >> shift, high: a.high.max(0) >> shift }
            }
            Min { .. } => Range { low: a.low.min(b.low), high: a.high.min(b.high) },
            Max { .. } => Range { low: a.low.max(b.low), high: a.high.max(b.high) },
            Quotient { .. } if b.low > 0 => {
                Range { low: a.low.min(0) / b.low, high: a.high.max(0) / b.low }
            }
            Remainder { .. } if b.low > 0 => {
                Range { low: a.low.clamp(1 - b.high, 0), high: a.high.clamp(0, b.high - 1) }
            }
            Quotient { .. } | Remainder { .. } => Range::of_bits(false, left.width.bits()),
        }
    }

    /// `None` for an atom that is not made of others.
    pub(super) fn derived_zeros(&self, atom: &Atom) -> Option<u32> {
        Some(match atom {
            Atom::Extended { inner, .. } => self.zeros(inner),
            Atom::Product(left, right) => {
                (self.zeros(left) + self.zeros(right)).min(left.width.bits())
            }
            Atom::Operation(operation, left, right) => match (operation, right.as_constant()) {
                (Operation::And, _) => self.zeros(left).max(self.zeros(right)),
                (Operation::ShiftRight { .. }, Some(shift)) => {
                    self.zeros(left).saturating_sub(shift as u32)
                }
                (Operation::ShiftRight { .. } | Operation::Quotient { .. }, _) => 0,
                _ => self.zeros(left).min(self.zeros(right)),
            },
            _ => return None,
        })
    }
}
