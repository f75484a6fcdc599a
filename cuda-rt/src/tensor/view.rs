//! The two views, and the views that can be made of them.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::layout::{Layout, TOO_LARGE, broadcasts_to, element_count, is_contiguous};
use crate::DevicePtr;
use crate::error::{Error, Result};
use crate::memory::Anchor;

/// Elements for reading, along `N` axes. It is `Copy`, as a `&[T]` is.
///
/// [`DeviceSlice::tensor`](crate::DeviceSlice::tensor) makes one over any kind of memory. A kernel that declares one gets a
/// `cuda_rt::tensor<const T, N>`.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let stream = Context::auto()?.new_stream()?;
/// let values = stream.upload(&[1, 2, 3, 4, 5, 6])?;
/// let corners = values.tensor([2, 3])?.step_by(1, 2).transposed();
/// assert_eq!((corners.shape(), corners.strides()), ([2, 2], [2, 3]));
/// assert_eq!(stream.download_tensor(&corners)?, [1, 4, 3, 6]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[must_use]
pub struct TensorView<'a, T, const N: usize> {
    pub(super) memory: Anchor<'a, T>,
    pub(super) layout: Layout<N>,
    borrow: PhantomData<&'a [T]>,
}

/// Elements for writing, along `N` axes. No two of its indices lead to the same element.
///
/// [`DeviceSlice::tensor_mut`](crate::DeviceSlice::tensor_mut) makes one. Its methods consume it, so call
/// [`reborrow`](Self::reborrow) first to keep it. A kernel that declares one gets a
/// `cuda_rt::tensor<T, N>`.
#[must_use]
pub struct TensorViewMut<'a, T, const N: usize> {
    /// It is shared only with the other parts of a split.
    pub(super) memory: Anchor<'a, T>,
    pub(super) layout: Layout<N>,
    borrow: PhantomData<&'a mut [T]>,
}

/// A number of axes as a type, for [`OneMoreThan`].
#[derive(Clone, Copy, Debug)]
pub struct Rank<const N: usize>;

mod sealed {
    pub trait Pair<const M: usize> {}
}

/// Lets Rust infer the rank of a view that has lost an axis. It holds for ranks up to 16.
pub trait OneMoreThan<const M: usize>: sealed::Pair<M> {}

macro_rules! ranks {
    ($($rank:literal)*) => {$(
        impl sealed::Pair<{ $rank - 1 }> for Rank<$rank> {}
        impl OneMoreThan<{ $rank - 1 }> for Rank<$rank> {}
    )*};
}

ranks!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);

macro_rules! views {
    ($($view:ident)*) => {$(
        impl<'a, T, const N: usize> $view<'a, T, N> {
            /// The layout must lie inside the memory, and for a mutable view be its own alone.
            pub(super) fn new(memory: Anchor<'a, T>, layout: Layout<N>) -> Self {
                Self { memory, layout, borrow: PhantomData }
            }

            /// The length of each axis, outermost first.
            pub fn shape(&self) -> [usize; N] {
                self.layout.shape
            }

            /// How many elements apart the neighbours along each axis are.
            pub fn strides(&self) -> [isize; N] {
                self.layout.strides
            }

            /// The number of elements.
            pub fn len(&self) -> usize {
                self.layout.len()
            }

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// Whether the elements lie in row-major order without gaps.
            pub fn is_contiguous(&self) -> bool {
                is_contiguous(&self.layout.shape, &self.layout.strides)
            }

            /// The address of the element whose indices are all zero. That of an empty view is null.
            pub fn ptr(&self) -> DevicePtr<T> {
                DevicePtr::from_address(if self.is_empty() { 0 } else { self.memory.address_of(self.layout.origin) })
            }

            /// The part whose index on `axis` is in `range`.
            ///
            /// # Panics
            /// If the axis or the range is out of bounds. [`get`](Self::get) returns `None` then.
            #[track_caller]
            pub fn narrow(self, axis: usize, range: impl RangeBounds<usize> + fmt::Debug) -> Self {
                match self.layout.narrow(axis, &range) {
                    Some(layout) => Self { layout, ..self },
                    None => out_of_bounds(format_args!("range {range:?}"), axis, &self.shape()),
                }
            }

            /// Like [`narrow`](Self::narrow), unless the axis or the range is out of bounds.
            pub fn get(self, axis: usize, range: impl RangeBounds<usize>) -> Option<Self> {
                Some(Self { layout: self.layout.narrow(axis, &range)?, ..self })
            }

            /// The part whose index on `axis` is `index`, without that axis.
            ///
            /// # Panics
            /// If the axis or the index is out of bounds. [`get_index`](Self::get_index) returns
            /// `None` then.
            #[track_caller]
            pub fn index_axis<const M: usize>(self, axis: usize, index: usize) -> $view<'a, T, M>
            where
                Rank<N>: OneMoreThan<M>,
            {
                match self.layout.index_axis(axis, index) {
                    Some(layout) => $view::new(self.memory, layout),
                    None => out_of_bounds(format_args!("index {index}"), axis, &self.shape()),
                }
            }

            /// Like [`index_axis`](Self::index_axis), unless the axis or the index is out of bounds.
            pub fn get_index<const M: usize>(self, axis: usize, index: usize) -> Option<$view<'a, T, M>>
            where
                Rank<N>: OneMoreThan<M>,
            {
                Some($view::new(self.memory, self.layout.index_axis(axis, index)?))
            }

            /// The part before `middle` on `axis`, and the rest.
            ///
            /// # Panics
            /// If the axis or `middle` is out of bounds. [`split_at_checked`](Self::split_at_checked)
            /// returns `None` then.
            #[track_caller]
            pub fn split_at(self, axis: usize, middle: usize) -> (Self, Self) {
                let shape = self.shape();
                match self.split_at_checked(axis, middle) {
                    Some(parts) => parts,
                    None => out_of_bounds(format_args!("a split at {middle}"), axis, &shape),
                }
            }

            /// Like [`split_at`](Self::split_at), unless the axis or `middle` is out of bounds.
            pub fn split_at_checked(self, axis: usize, middle: usize) -> Option<(Self, Self)> {
                let before = self.layout.narrow(axis, &(..middle))?;
                let after = self.layout.narrow(axis, &(middle..))?;
                Some((Self::new(self.memory, before), Self::new(self.memory, after)))
            }

            /// Every `step`-th index of `axis`, from the first on.
            ///
            /// # Panics
            /// If there is no such axis, or the step is zero.
            #[track_caller]
            pub fn step_by(self, axis: usize, step: usize) -> Self {
                expect_axis(axis, &self.shape());
                assert!(step != 0, "a step of zero goes nowhere; to repeat elements, use `broadcast`");
                Self { layout: self.layout.step_by(axis, step), ..self }
            }

            /// The same elements, with `axis` running backwards.
            ///
            /// # Panics
            /// If there is no such axis.
            #[track_caller]
            pub fn flip(self, axis: usize) -> Self {
                expect_axis(axis, &self.shape());
                Self { layout: self.layout.flip(axis), ..self }
            }

            /// The same elements, with the axes in reverse order.
            pub fn transposed(self) -> Self {
                Self { layout: self.layout.transposed(), ..self }
            }

            /// The same elements, where axis `i` is what was axis `axes[i]`.
            pub fn permute(self, axes: [usize; N]) -> Result<Self> {
                let layout = self.layout.permute(axes).ok_or_else(|| {
                    Error::invalid(format_args!(
                        "could not permute the shape {:?} by {axes:?}: name each axis once",
                        self.shape()
                    ))
                })?;
                Ok(Self { layout, ..self })
            }

            /// The same elements in the same row-major order, with another shape.
            ///
            /// It never copies, so it fails if axes would join whose elements are not evenly spaced.
            pub fn reshape<const M: usize>(self, shape: [usize; M]) -> Result<$view<'a, T, M>> {
                Ok($view::new(self.memory, reshaped(self.layout, shape)?))
            }
        }

        impl<T, const N: usize> fmt::Debug for $view<'_, T, N> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let Layout { shape, strides, .. } = self.layout;
                let address = self.ptr().address();
                write!(f, "{} of shape {shape:?} and strides {strides:?} at {address:#x}", type_name::<T>())
            }
        }
    )*};
}

views!(TensorView TensorViewMut);

impl<'a, T, const N: usize> TensorView<'a, T, N> {
    /// The view for writing. The caller must be free to write, and it must not overlap itself.
    #[cfg(feature = "dlpack")]
    pub(crate) fn assume_exclusive(self) -> TensorViewMut<'a, T, N> {
        TensorViewMut::new(self.memory, self.layout)
    }

    /// The elements repeated to fill `shape`, by NumPy's rule: the last axes line up, and those
    /// that are missing or have length 1 stretch.
    pub fn broadcast<const M: usize>(self, shape: [usize; M]) -> Result<TensorView<'a, T, M>> {
        let own = self.shape();
        let reason = if element_count(&shape).is_none() {
            TOO_LARGE
        } else if !broadcasts_to(&own, &shape) {
            "counting from the last, each axis must have the same length or 1"
        } else {
            return Ok(TensorView::new(self.memory, self.layout.broadcast(shape)));
        };
        Err(Error::invalid(format_args!(
            "could not broadcast the shape {own:?} to {shape:?}: {reason}"
        )))
    }
}

impl<T, const N: usize> Clone for TensorView<'_, T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for TensorView<'_, T, N> {}

impl<T, const N: usize> TensorViewMut<'_, T, N> {
    /// The same view for a shorter time, after which this one can be used again.
    pub fn reborrow(&mut self) -> TensorViewMut<'_, T, N> {
        TensorViewMut::new(self.memory, self.layout)
    }

    /// The same elements, for reading.
    pub fn as_view(&self) -> TensorView<'_, T, N> {
        TensorView::new(self.memory, self.layout)
    }
}

impl<'a, T, const N: usize> From<TensorViewMut<'a, T, N>> for TensorView<'a, T, N> {
    fn from(view: TensorViewMut<'a, T, N>) -> Self {
        Self::new(view.memory, view.layout)
    }
}

fn reshaped<const N: usize, const M: usize>(
    layout: Layout<N>,
    shape: [usize; M],
) -> Result<Layout<M>> {
    let refuse = |reason: &dyn fmt::Display| {
        let own = layout.shape;
        Error::invalid(format_args!("could not reshape {own:?} to {shape:?}: {reason}"))
    };
    let count = element_count(&shape).ok_or_else(|| refuse(&TOO_LARGE))?;
    if count != layout.len() {
        return Err(refuse(&format_args!(
            "one has {} elements, and the other {count}",
            layout.len()
        )));
    }
    layout.reshape(shape).ok_or_else(|| {
        refuse(&format_args!(
            "the strides {:?} do not allow it; make a contiguous copy with `copy_tensor`",
            layout.strides
        ))
    })
}

#[track_caller]
fn expect_axis(axis: usize, shape: &[usize]) {
    assert!(axis < shape.len(), "there is no axis {axis} in the shape {shape:?}");
}

#[cold]
#[track_caller]
fn out_of_bounds(what: fmt::Arguments<'_>, axis: usize, shape: &[usize]) -> ! {
    expect_axis(axis, shape);
    panic!("{what} is out of bounds for axis {axis} of the shape {shape:?}")
}
