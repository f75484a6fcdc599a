//! A place in memory that borrows its allocation, and so is `Copy`.

use std::marker::PhantomData;
use std::ops::Range;

use super::{DeviceSlice, Span};
use crate::order::{Access, Resource, Use};

/// The address from which positions of `T`s count. Whoever has one knows which of them exist.
pub(crate) struct Anchor<'a, T> {
    /// The span of the buffer, whose elements may have another type.
    pub(crate) owner: &'a Span,
    address: u64,
    element: PhantomData<&'a T>,
}

impl<'a, T> Anchor<'a, T> {
    /// The start of `part`, which lies in `owner`.
    #[inline]
    pub(crate) fn new(owner: &'a Span, part: &Span) -> Self {
        Self { owner, address: part.address, element: PhantomData }
    }

    #[inline]
    pub(crate) fn address_of(self, position: usize) -> u64 {
        self.address + (position * size_of::<T>()) as u64
    }

    #[inline]
    pub(crate) fn resource(self) -> Option<&'a Resource> {
        self.owner.resource.as_deref()
    }

    /// How an operation on the elements at `range` is ordered. `None` if they have no bytes.
    #[inline]
    pub(crate) fn used(self, range: Range<usize>, access: Access) -> Option<Use<'a>> {
        let bytes = range.len() * size_of::<T>();
        let resource = self.resource().filter(|_| bytes != 0)?;
        Some(resource.used(access).of_part(self.address_of(range.start), bytes))
    }

    pub(crate) fn span(self, range: Range<usize>) -> Span {
        let resource = self.owner.resource.clone();
        Span { resource, address: self.address_of(range.start), len: range.len() }
    }

    /// The same address, from which `U`s count.
    pub(crate) fn cast<U>(self) -> Anchor<'a, U> {
        Anchor { owner: self.owner, address: self.address, element: PhantomData }
    }
}

impl<T> Clone for Anchor<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Anchor<'_, T> {}

impl<T> DeviceSlice<T> {
    /// Its start, for as long as this reference lasts.
    #[inline]
    pub(crate) fn anchor(&self) -> Anchor<'_, T> {
        Anchor::new(self.span(), self.span())
    }
}
