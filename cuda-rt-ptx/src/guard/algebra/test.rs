//! Statements about numbers, which a kernel can evaluate.

use std::ops::Not;

use super::{Algebra, Linear, Operation, ValueId, Width};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::guard) enum Test {
    Less {
        signed: bool,
        left: Linear,
        right: Linear,
    },
    Zero(Linear),
    /// A predicate of which nothing more is known.
    Flag(ValueId),
    /// Whether one live allocation has all of `first..=last`.
    Allocated {
        first: Linear,
        last: Linear,
    },
    /// Of one of the above.
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl Test {
    pub(in crate::guard) const TRUE: Self = Self::All(Vec::new());
    pub(in crate::guard) const FALSE: Self = Self::Any(Vec::new());

    fn known(truth: bool) -> Self {
        if truth { Self::TRUE } else { Self::FALSE }
    }

    pub(in crate::guard) fn zero(value: Linear) -> Self {
        value.as_constant().map_or(Self::Zero(value), |constant| Self::known(constant == 0))
    }

    pub(in crate::guard) fn all(tests: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = Vec::new();
        for part in tests.into_iter().flat_map(Self::into_parts) {
            if part == Self::FALSE {
                return part;
            }
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        if parts.len() == 1 { parts.remove(0) } else { Self::All(parts) }
    }

    pub(in crate::guard) fn any(tests: impl IntoIterator<Item = Self>) -> Self {
        !Self::all(tests.into_iter().map(Self::not))
    }

    /// The tests that must all hold for this one to.
    pub(in crate::guard) fn into_parts(self) -> Vec<Self> {
        match self {
            Self::All(parts) => parts,
            other => vec![other],
        }
    }

    /// How many comparisons and flags it has.
    pub(in crate::guard) fn size(&self) -> usize {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().map(Self::size).sum(),
            _ => 1,
        }
    }
}

impl Not for Test {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Not(inner) => *inner,
            Self::All(parts) => Self::Any(parts.into_iter().map(Self::not).collect()),
            Self::Any(parts) => Self::All(parts.into_iter().map(Self::not).collect()),
            other => Self::Not(Box::new(other)),
        }
    }
}

impl Algebra {
    pub(in crate::guard) fn less(&self, signed: bool, left: Linear, right: Linear) -> Test {
        let [ours, theirs] = [&left, &right].map(|side| self.range_as(signed, side));
        if ours.high < theirs.low || ours.low >= theirs.high {
            return Test::known(ours.high < theirs.low);
        }
        Test::Less { signed, left, right }
    }

    /// Whether `value`, taken as unsigned, is below `limit`.
    pub(in crate::guard) fn below(&self, value: Linear, limit: i64) -> Test {
        let limit = Linear::constant(value.width, limit);
        self.less(false, value, limit)
    }

    /// What is left of `value` modulo `alignment`, which is a power of two.
    pub(in crate::guard) fn residue(&self, value: &Linear, alignment: u32) -> Linear {
        let mask = i64::from(alignment) - 1;
        let mut residue = self.narrowed(value);
        residue.constant &= mask;
        residue.terms.retain_mut(|(atom, coefficient)| {
            *coefficient &= mask;
            coefficient.trailing_zeros() + self.zeros_of(*atom) < alignment.trailing_zeros()
        });
        residue
    }

    pub(in crate::guard) fn aligned(&mut self, value: &Linear, alignment: u32) -> Test {
        let mask = Linear::constant(Width::Narrow, i64::from(alignment) - 1);
        Test::zero(self.operation(Operation::And, self.residue(value, alignment), mask))
    }

    /// The value that is defined last, of those that it needs.
    pub(in crate::guard) fn latest_in(&self, test: &Test) -> Option<ValueId> {
        match test {
            Test::Less { left, right, .. } | Test::Allocated { first: left, last: right } => {
                self.latest(left).max(self.latest(right))
            }
            Test::Zero(value) => self.latest(value),
            Test::Flag(value) => Some(*value),
            Test::Not(inner) => self.latest_in(inner),
            Test::All(parts) | Test::Any(parts) => {
                parts.iter().filter_map(|part| self.latest_in(part)).max()
            }
        }
    }
}
