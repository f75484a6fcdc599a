//! How reductions and scans combine two elements.

use cuda_rt::DeviceCopy;

use crate::Number;
use crate::expression::Expression;

// `operators.cuh` has the same numbers.
pub(crate) const SUM: u32 = 0;
pub(crate) const MIN: u32 = 1;
pub(crate) const MAX: u32 = 2;
pub(crate) const USERS: u32 = 3;
pub(crate) const ARG_MIN: u32 = 4;
pub(crate) const ARG_MAX: u32 = 5;

/// An associative way to combine two `T`s, and its identity. It need not be commutative.
#[derive(Debug)]
pub struct Operator<T> {
    pub(crate) kind: Kind,
    pub(crate) identity: T,
    /// The size of what the kernels combine, which for narrow floats is an `f32`.
    pub(crate) value_bytes: usize,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Sum,
    Min,
    Max,
    Users(Expression),
}

impl<T: Number> Operator<T> {
    /// Addition. Integers wrap. Floats of under 32 bits are added as `f32`, and each result is rounded once.
    pub fn sum() -> Self {
        Self::built_in(Kind::Sum, T::ZERO)
    }

    /// The lesser number, or NaN if either is one.
    pub fn min() -> Self {
        Self::built_in(Kind::Min, T::HIGHEST)
    }

    /// The greater number, or NaN if either is one.
    pub fn max() -> Self {
        Self::built_in(Kind::Max, T::LOWEST)
    }

    fn built_in(kind: Kind, identity: T) -> Self {
        Self { kind, identity, value_bytes: size_of::<T>().max(size_of::<f32>()) }
    }
}

impl<T: DeviceCopy> Operator<T> {
    /// A C++ expression in `a` and `b`, of which `a` comes first. It runs in checked kernels, which are
    /// compiled at their first use and stay loaded for as long as the operator lives.
    ///
    /// If it is not associative, or `identity` is none, the results are unspecified values.
    pub fn new(expression: impl Into<String>, identity: T) -> Self {
        let kind = Kind::Users(Expression::new(expression.into()));
        Self { kind, identity, value_bytes: size_of::<T>() }
    }
}
