//! The factors of a product as the kernels take them, and what their strides allow.

use cuda_rt::prelude::*;

use crate::tiling::PACK_BYTES;

/// `a` is `[batch, m, k]`, and `b` is transposed, as `[batch, n, k]`.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a, T> {
    pub(super) a: TensorView<'a, T, 3>,
    pub(super) b: TensorView<'a, T, 3>,
}

impl<T> Operands<'_, T> {
    /// The batch, m, n and k.
    pub(super) fn sizes(&self) -> [usize; 4] {
        let [batch, m, k] = self.a.shape();
        [batch, m, self.b.shape()[1], k]
    }

    /// Which of [`for_each_layout`]'s they have.
    pub(super) fn layout(&self) -> usize {
        2 * usize::from(runs_along_rows(self.a)) + usize::from(runs_along_rows(self.b))
    }
}

/// An array of `$each!(a_is_deep, b_is_deep)`, where a deep operand [`runs_along_rows`].
macro_rules! for_each_layout {
    ($each:ident) => {
        [$each!(false, false), $each!(false, true), $each!(true, false), $each!(true, true)]
    };
}
pub(super) use for_each_layout;

/// A cut of the depth into `parts` of `span`, none of them empty, which gives a small result more blocks.
#[derive(Clone, Copy)]
pub(super) struct Split {
    pub(super) parts: usize,
    pub(super) span: usize,
}

impl Split {
    /// A span is a multiple of this, which is one of every kernel's step.
    const STEP: usize = 64;

    /// Up to `parts` of `k`, and at least one.
    pub(super) fn of(k: usize, parts: usize) -> Self {
        let span = k.div_ceil(parts.max(1)).max(1).next_multiple_of(Self::STEP);
        Self { parts: k.div_ceil(span).max(1), span }
    }
}

/// Whether the nearest neighbours in memory are those within a row of each matrix.
pub(super) fn runs_along_rows<T>(x: TensorView<'_, T, 3>) -> bool {
    let [_, rows, columns] = x.shape();
    let [_, down, across] = x.strides();
    rows == 1 || (columns > 1 && across.unsigned_abs() <= down.unsigned_abs())
}

/// Whether the elements are contiguous along `axis`, and each such line starts on a pack.
pub(super) fn has_aligned_lines<T>(x: TensorView<'_, T, 3>, axis: usize) -> bool {
    let is_fit = |each: usize| match x.strides()[each] {
        _ if x.shape()[each] == 1 => true,
        stride if each == axis => stride == 1,
        stride => (stride.unsigned_abs() * size_of::<T>()).is_multiple_of(PACK_BYTES),
    };
    x.ptr().address().is_multiple_of(PACK_BYTES as u64) && (0..3).all(is_fit)
}
