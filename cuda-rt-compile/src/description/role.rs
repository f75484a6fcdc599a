//! What the parameters of an elementwise kernel are to it.

use super::Text;

/// What a parameter is to an elementwise kernel.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// The same for every element.
    Value,
    /// An element that is read.
    Input,
    /// An element that is written, and may be read.
    Output,
    /// An element's contribution to an output that is reduced.
    Reduced(Reduction),
    /// The element's place, as so many numbers.
    Index(usize),
}

impl Role {
    /// How many sets of strides it has in the plan.
    pub const fn columns(&self) -> usize {
        match *self {
            Self::Value => 0,
            Self::Input | Self::Output | Self::Reduced(_) => 1,
            Self::Index(count) => count,
        }
    }
}

/// How the contributions to an output are combined.
#[derive(Clone, Copy, Debug)]
pub enum Reduction {
    /// They are added.
    Sum,
    /// The least is taken.
    Min,
    /// The greatest is taken.
    Max,
    /// By the user's C++.
    Expression {
        /// An expression in `a` and `b`.
        combine: Text<&'static str>,
        /// The value that changes nothing.
        identity: Text<&'static str>,
    },
}
