//! Views and buffers alike, with their rank forgotten.

use std::ops::{DerefMut, Range};

use super::elementwise::Operand;
use super::layout::reach;
use super::{TensorView, TensorViewMut};
use crate::DeviceSlice;
use crate::launch::{InPlace, RawSlice};
use crate::memory::{Anchor, Memory};
use crate::order::{Access, Use};

pub(crate) mod sealed {
    pub trait Elements {}
    pub trait Argument {}
}

/// Elements with a shape: a tensor view, or a buffer or a view of one, which has one axis.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no elements of `{T}` on the device",
    note = "pass a reference to a buffer or a tensor view with exactly that element type; host data \
            needs `stream.upload` first"
)]
pub trait Elements<T>: sealed::Elements {
    /// Where they are.
    #[doc(hidden)]
    fn strided(&self) -> Strided<'_, T>;
}

/// [`Elements`] that whoever has a `&mut` to them may write.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no elements of `{T}` on the device that can be written",
    note = "pass `&mut` a buffer or a `TensorViewMut` with exactly that element type"
)]
pub trait ElementsMut<T>: Elements<T> {}

/// What can be passed for a `&T` with `#[in_place(..)]`: a reference to [`Elements`], or [`InPlace`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for an input of `{T}`s",
    note = "pass `&buffer`, `&view` or `InPlace`"
)]
pub trait ElementsArg<T>: sealed::Argument {
    /// What the kernel reads.
    #[doc(hidden)]
    fn or_output<'a>(&'a self, name: &'static str, output: Operand<'a>) -> Operand<'a>;
}

/// A view of any rank, whose fields mean what a `Layout`'s do.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "only a hidden method gives one")]
pub struct Strided<'a, T> {
    pub(crate) memory: Anchor<'a, T>,
    pub(crate) origin: usize,
    pub(crate) shape: &'a [usize],
    pub(crate) strides: &'a [isize],
}

/// What a kernel is given of a view: all from its lowest element to its highest.
#[derive(Clone, Copy)]
pub(super) struct Covered<'a> {
    pub(super) address: u64,
    pub(super) len: usize,
    /// Where in that the view's first element is.
    pub(super) origin: usize,
    pub(super) used: Option<Use<'a>>,
}

impl Covered<'_> {
    pub(super) const NOTHING: Self = Self { address: 0, len: 0, origin: 0, used: None };

    #[inline]
    pub(super) fn as_raw(&self) -> RawSlice {
        RawSlice::new(self.address, self.len)
    }
}

impl<'a, T> Strided<'a, T> {
    /// The positions from its lowest element to its highest.
    #[inline]
    pub(crate) fn range(&self) -> Range<usize> {
        // Only a buffer of empty elements can be too long, and it has no bytes to cover.
        match reach(self.shape, self.strides) {
            Some((below, len @ 1..)) => self.origin - below..self.origin - below + len,
            _ => 0..0,
        }
    }

    /// The same view, if it has `N` axes.
    #[cfg(feature = "dlpack")]
    pub(crate) fn with_rank<const N: usize>(&self) -> Option<TensorView<'a, T, N>> {
        let shape = self.shape.try_into().ok()?;
        let strides = self.strides.try_into().ok()?;
        Some(TensorView::new(
            self.memory,
            super::layout::Layout { origin: self.origin, shape, strides },
        ))
    }

    #[inline]
    pub(super) fn covered(&self, access: Access) -> Covered<'a> {
        let range = self.range();
        if range.is_empty() {
            return Covered::NOTHING;
        }
        Covered {
            address: self.memory.address_of(range.start),
            len: range.len(),
            origin: self.origin - range.start,
            used: self.memory.used(range, access),
        }
    }
}

impl<T> sealed::Elements for DeviceSlice<T> {}

impl<T> Elements<T> for DeviceSlice<T> {
    #[inline]
    fn strided(&self) -> Strided<'_, T> {
        let shape = std::slice::from_ref(&self.span().len);
        Strided { memory: self.anchor(), origin: 0, shape, strides: &[1] }
    }
}

impl<T> ElementsMut<T> for DeviceSlice<T> {}

impl<Owner: Memory> sealed::Elements for Owner {}

#[diagnostic::do_not_recommend]
impl<T, Owner: Memory<Target = DeviceSlice<T>>> Elements<T> for Owner {
    #[inline]
    fn strided(&self) -> Strided<'_, T> {
        let flat = DeviceSlice::strided(self);
        let (shape, strides) = self.axes().unwrap_or((flat.shape, flat.strides));
        Strided { shape, strides, ..flat }
    }
}

#[diagnostic::do_not_recommend]
impl<T, Owner: Memory<Target = DeviceSlice<T>> + DerefMut> ElementsMut<T> for Owner {}

macro_rules! views {
    ($($view:ident)*) => {$(
        impl<T, const N: usize> sealed::Elements for $view<'_, T, N> {}

        impl<T, const N: usize> Elements<T> for $view<'_, T, N> {
            #[inline]
            fn strided(&self) -> Strided<'_, T> {
                let layout = &self.layout;
                Strided { memory: self.memory, origin: layout.origin, shape: &layout.shape, strides: &layout.strides }
            }
        }
    )*};
}

views!(TensorView TensorViewMut);

impl<T, const N: usize> ElementsMut<T> for TensorViewMut<'_, T, N> {}

/// A view that this crate has made. Whoever makes one for writing must be free to write.
pub(crate) struct Lent<'a, T>(pub(crate) Strided<'a, T>);

impl<T> sealed::Elements for Lent<'_, T> {}

impl<T> Elements<T> for Lent<'_, T> {
    fn strided(&self) -> Strided<'_, T> {
        Strided { ..self.0 }
    }
}

impl<T> ElementsMut<T> for Lent<'_, T> {}

impl sealed::Argument for InPlace {}

impl<T> ElementsArg<T> for InPlace {
    #[inline]
    fn or_output<'a>(&'a self, name: &'static str, output: Operand<'a>) -> Operand<'a> {
        output.as_input(name)
    }
}

impl<Source: sealed::Elements + ?Sized> sealed::Argument for &Source {}

impl<T: 'static, Source: Elements<T> + ?Sized> ElementsArg<T> for &Source {
    #[inline]
    fn or_output<'a>(&'a self, name: &'static str, _: Operand<'a>) -> Operand<'a> {
        Operand::input(name, *self)
    }
}
