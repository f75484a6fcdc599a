//! The arithmetic of shapes and strides.

use std::ops::{Range, RangeBounds};

use smallvec::SmallVec;

use crate::memory::within;

/// The most elements that a shape may have, or lie among. A kernel reports an extent in 56 bits.
pub(super) const MAX_ELEMENTS: usize = (1 << 56) - 1;

pub(super) const TOO_LARGE: &str = "its size overflows the limit of 2^56 elements";

/// Where the elements of a view are in its memory.
///
/// If it has any, all of them lie inside that. Its shape has an [`element_count`]. A stride that is
/// never stepped along may be any number, as may the origin of a view without elements.
#[derive(Clone, Copy)]
pub(super) struct Layout<const N: usize> {
    /// The position of the element whose indices are all zero.
    pub(super) origin: usize,
    pub(super) shape: [usize; N],
    pub(super) strides: [isize; N],
}

/// `None` if the shape is too large, or would be without its axes of length zero.
pub(crate) fn element_count(shape: &[usize]) -> Option<usize> {
    let bound = shape.iter().try_fold(1, |count, extent| extent.max(&1).checked_mul(count))?;
    (bound <= MAX_ELEMENTS).then(|| shape.iter().product())
}

/// How many elements lie below the first one, and how many from the lowest to the highest. `None` if
/// that or the shape is too large.
#[inline]
pub(crate) fn reach(shape: &[usize], strides: &[isize]) -> Option<(usize, usize)> {
    if element_count(shape)? == 0 {
        return Some((0, 0));
    }
    let mut below = 0_usize;
    let mut len = 1_usize;
    for (extent, stride) in shape.iter().zip(strides) {
        let distance = (extent - 1).checked_mul(stride.unsigned_abs())?;
        len = len.checked_add(distance)?;
        below += if *stride < 0 { distance } else { 0 };
    }
    (len <= MAX_ELEMENTS).then_some((below, len))
}

/// Whether two indices may lead to one element. It has a [`reach`].
///
/// Like ndarray, this passes only axes that nest: each steps over all that the finer ones cover.
pub(crate) fn overlaps_itself(shape: &[usize], strides: &[isize]) -> bool {
    if shape.contains(&0) {
        return false;
    }
    let axes = strides.iter().map(|stride| stride.unsigned_abs()).zip(shape);
    let mut axes: SmallVec<[_; 8]> = axes.filter(|&(_, &extent)| extent > 1).collect();
    axes.sort_unstable();
    let mut covered = 0;
    axes.into_iter().any(|(stride, extent)| {
        let overlaps = stride <= covered;
        covered += stride * (extent - 1);
        overlaps
    })
}

/// Whether the elements lie in row-major order without gaps.
pub(crate) fn is_contiguous(shape: &[usize], strides: &[isize]) -> bool {
    let mut inner = 1;
    let nests = |(&extent, &stride): (&usize, &isize)| {
        let is_next = extent == 1 || stride == inner;
        inner *= extent.cast_signed();
        is_next
    };
    shape.contains(&0) || shape.iter().zip(strides).rev().all(nests)
}

/// The shape must have an [`element_count`].
pub(crate) fn row_major_strides(shape: &[usize]) -> Vec<isize> {
    (0..shape.len()).map(|axis| row_major_stride(shape, axis)).collect()
}

fn row_major_stride(shape: &[usize], axis: usize) -> isize {
    shape[axis + 1..].iter().map(|&extent| extent.max(1).cast_signed()).product()
}

/// Whether NumPy would broadcast `shape` to `target`.
pub(super) fn broadcasts_to(shape: &[usize], target: &[usize]) -> bool {
    let mut pairs = shape.iter().rev().zip(target.iter().rev());
    shape.len() <= target.len() && pairs.all(|(own, wanted)| own == wanted || *own == 1)
}

impl<const N: usize> Layout<N> {
    /// The shape must have an [`element_count`].
    pub(super) fn row_major(shape: [usize; N]) -> Self {
        let strides = std::array::from_fn(|axis| row_major_stride(&shape, axis));
        Self { origin: 0, shape, strides }
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(super) fn narrow(self, axis: usize, range: &impl RangeBounds<usize>) -> Option<Self> {
        let Range { start, end } = within(range, *self.shape.get(axis)?)?;
        let mut part = self.moved(axis, start);
        part.shape[axis] = end - start;
        Some(part)
    }

    /// `M` is one less than `N`.
    pub(super) fn index_axis<const M: usize>(self, axis: usize, index: usize) -> Option<Layout<M>> {
        let Self { origin, shape, strides } = self.narrow(axis, &(index..=index))?;
        let source = |kept: usize| kept + usize::from(kept >= axis);
        Some(Layout {
            origin,
            shape: std::array::from_fn(|kept| shape[source(kept)]),
            strides: std::array::from_fn(|kept| strides[source(kept)]),
        })
    }

    /// The axis exists, and the step is not zero.
    pub(super) fn step_by(mut self, axis: usize, step: usize) -> Self {
        self.shape[axis] = self.shape[axis].div_ceil(step);
        if self.shape[axis] > 1 {
            self.strides[axis] = self.strides[axis].wrapping_mul(step.cast_signed());
        }
        self
    }

    /// The axis exists.
    pub(super) fn flip(self, axis: usize) -> Self {
        let mut flipped = self.moved(axis, self.shape[axis].saturating_sub(1));
        flipped.strides[axis] = self.strides[axis].wrapping_neg();
        flipped
    }

    pub(super) fn permute(self, axes: [usize; N]) -> Option<Self> {
        if !(0..N).all(|axis| axes.contains(&axis)) {
            return None;
        }
        let shape = axes.map(|axis| self.shape[axis]);
        let strides = axes.map(|axis| self.strides[axis]);
        Some(Self { shape, strides, ..self })
    }

    pub(super) fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// The same elements in the same row-major order, if strides can say that. `shape` has as many.
    pub(super) fn reshape<const M: usize>(self, shape: [usize; M]) -> Option<Layout<M>> {
        let mut reshaped = Layout { origin: self.origin, ..Layout::row_major(shape) };
        if self.len() == 0 {
            return Some(reshaped);
        }
        let mut old = self.shape.into_iter().zip(self.strides).rev().filter(|axis| axis.0 != 1);
        // The run of evenly spaced elements that the next new axis is cut from.
        let mut run = 1_usize;
        let mut stride = 1;
        for (extent, new_stride) in shape.into_iter().zip(&mut reshaped.strides).rev() {
            while !run.is_multiple_of(extent) {
                let (old_extent, old_stride) = old.next()?;
                if run == 1 {
                    stride = old_stride;
                } else if old_stride != stride * run.cast_signed() {
                    return None;
                }
                run *= old_extent;
            }
            *new_stride = stride;
            stride *= extent.cast_signed();
            run /= extent;
        }
        Some(reshaped)
    }

    /// Its shape [`broadcasts_to`] this one.
    pub(super) fn broadcast<const M: usize>(self, shape: [usize; M]) -> Layout<M> {
        let strides = std::array::from_fn(|axis| match (axis + N).checked_sub(M) {
            Some(own) if self.shape[own] == shape[axis] => self.strides[own],
            _ => 0,
        });
        Layout { origin: self.origin, shape, strides }
    }

    fn moved(self, axis: usize, steps: usize) -> Self {
        let distance = self.strides[axis].wrapping_mul(steps.cast_signed());
        Self { origin: self.origin.wrapping_add_signed(distance), ..self }
    }
}
