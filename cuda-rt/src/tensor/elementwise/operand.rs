//! The arguments of an elementwise kernel that differ from element to element.

use crate::KernelArg;
use crate::launch::{RawSlice, Tracked};
use crate::order::Access;
use crate::tensor::elements::{Covered, Strided};
use crate::tensor::{Elements, ElementsMut};

/// One column of a plan: an argument with its type forgotten, or one number of an index.
#[derive(Clone, Copy)]
#[expect(missing_debug_implementations, reason = "only the macros' output has one")]
pub struct Operand<'a> {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    pub(super) element_bytes: usize,
    pub(super) shape: &'a [usize],
    pub(super) strides: &'a [isize],
    pub(super) covered: Covered<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Input,
    Output,
    Reduced,
    /// The element's number in row-major order.
    Position,
    /// The element's index on the axis that so many others follow.
    Coordinate(usize),
}

#[allow(missing_docs, reason = "each makes the `Kind` of its name")]
impl<'a> Operand<'a> {
    #[inline]
    pub fn input<T: 'a>(name: &'static str, elements: &'a (impl Elements<T> + ?Sized)) -> Self {
        Self::of(name, Kind::Input, elements.strided(), Access::Read)
    }

    #[inline]
    pub fn output<T: 'a>(
        name: &'static str,
        elements: &'a mut (impl ElementsMut<T> + ?Sized),
    ) -> Self {
        Self::of(name, Kind::Output, Elements::strided(&*elements), Access::Write)
    }

    #[inline]
    pub fn reduced<T: 'a>(
        name: &'static str,
        elements: &'a mut (impl ElementsMut<T> + ?Sized),
    ) -> Self {
        Self { kind: Kind::Reduced, ..Self::output(name, elements) }
    }

    #[inline]
    pub fn position() -> Self {
        let covered = Covered::NOTHING;
        Self { name: "", kind: Kind::Position, element_bytes: 0, shape: &[], strides: &[], covered }
    }

    #[inline]
    pub fn coordinate(from_last: usize) -> Self {
        Self { kind: Kind::Coordinate(from_last), ..Self::position() }
    }

    /// An input that reads what this output writes.
    #[inline]
    pub(in crate::tensor) fn as_input(&self, name: &'static str) -> Self {
        Self { name, kind: Kind::Input, ..*self }
    }

    #[inline]
    fn of<T>(name: &'static str, kind: Kind, view: Strided<'a, T>, access: Access) -> Self {
        let Strided { shape, strides, .. } = view;
        Self {
            name,
            kind,
            element_bytes: size_of::<T>(),
            shape,
            strides,
            covered: view.covered(access),
        }
    }

    /// Whether it is moved in packs.
    #[inline]
    pub(super) fn is_stream(&self) -> bool {
        matches!(self.kind, Kind::Input | Kind::Output)
    }

    /// The length and the stride of the axis that so many others follow. One that it lacks has length 1.
    #[inline]
    pub(super) fn axis(&self, from_last: usize) -> (usize, isize) {
        match self.shape.len().checked_sub(from_last + 1) {
            Some(axis) if self.shape[axis] > 1 => (self.shape[axis], self.strides[axis]),
            Some(axis) => (self.shape[axis], 0),
            None => (1, 0),
        }
    }
}

// SAFETY: an element's parameter is a slice.
unsafe impl KernelArg<Self> for Operand<'_> {
    type Raw = RawSlice;

    #[inline]
    fn raw(&self) -> RawSlice {
        self.covered.as_raw()
    }

    #[inline]
    fn tracked(&self) -> Tracked<'_> {
        Tracked(self.covered.used)
    }
}
