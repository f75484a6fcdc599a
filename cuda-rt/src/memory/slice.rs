//! Borrowed device memory: what kernels and copies take, and views of part of a buffer.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, RangeBounds};
use std::sync::Arc;

use crate::DevicePtr;
use crate::order::{Access, Resource, Use};

/// Consecutive elements of one allocation.
#[derive(Clone)]
pub(crate) struct Span {
    /// `None` for an allocation of no bytes.
    pub(crate) resource: Option<Arc<Resource>>,
    pub(crate) address: u64,
    pub(crate) len: usize,
}

impl Span {
    #[inline]
    pub(crate) fn as_slice<T>(&self) -> &DeviceSlice<T> {
        let wide = std::ptr::slice_from_raw_parts((&raw const *self).cast::<()>(), 0);
        // SAFETY: a `DeviceSlice` with an empty tail has the layout of its span.
        unsafe { &*(wide as *const DeviceSlice<T>) }
    }

    #[inline]
    pub(crate) fn as_mut_slice<T>(&mut self) -> &mut DeviceSlice<T> {
        let wide = std::ptr::slice_from_raw_parts_mut((&raw mut *self).cast::<()>(), 0);
        // SAFETY: as in `as_slice`.
        unsafe { &mut *(wide as *mut DeviceSlice<T>) }
    }
}

/// Elements in memory that the device can reach: the device's counterpart of `[T]`.
///
/// Buffers and views dereference to it, so `&buffer` and `&mut view` can be passed wherever a
/// reference to one is wanted.
#[repr(C)]
pub struct DeviceSlice<T> {
    span: Span,
    element: PhantomData<T>,
    /// Makes the type unsized, so that it cannot be swapped out of its owner.
    tail: [()],
}

mod sealed {
    /// A buffer, a view or a reference, which dereferences to the same memory every time. Other
    /// types could show a launch one buffer to order, and another to write.
    pub trait Memory: std::ops::Deref {
        /// The shape and the strides of its elements, if it has any of its own.
        fn axes(&self) -> Option<(&[usize], &[isize])> {
            None
        }
    }
}
pub(crate) use sealed::Memory;

impl<T> Memory for &DeviceSlice<T> {}
impl<T> Memory for &mut DeviceSlice<T> {}

/// A part of a buffer, for reading. It dereferences to a [`DeviceSlice`].
#[derive(Clone)]
#[must_use]
pub struct DeviceView<'a, T> {
    span: Span,
    borrow: PhantomData<&'a [T]>,
}

/// A part of a buffer, for writing. It dereferences to a [`DeviceSlice`].
#[must_use]
pub struct DeviceViewMut<'a, T> {
    span: Span,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T> DeviceSlice<T> {
    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.span.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.span.len == 0
    }

    /// The address of the first element. That of an empty buffer is null.
    #[inline]
    pub fn ptr(&self) -> DevicePtr<T> {
        DevicePtr::from_address(self.span.address)
    }

    /// A view of `range`.
    ///
    /// # Panics
    /// If the range is out of bounds. [`DeviceSlice::get`] returns `None` then.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize> + fmt::Debug) -> DeviceView<'_, T> {
        DeviceView::from_span(self.expect_part(range))
    }

    /// A mutable view of `range`.
    ///
    /// # Panics
    /// If the range is out of bounds. [`DeviceSlice::get_mut`] returns `None` then.
    #[track_caller]
    pub fn slice_mut(
        &mut self,
        range: impl RangeBounds<usize> + fmt::Debug,
    ) -> DeviceViewMut<'_, T> {
        DeviceViewMut::from_span(self.expect_part(range))
    }

    /// A view of `range`, unless that is out of bounds.
    pub fn get(&self, range: impl RangeBounds<usize>) -> Option<DeviceView<'_, T>> {
        self.part(&range).map(DeviceView::from_span)
    }

    /// A mutable view of `range`, unless that is out of bounds.
    pub fn get_mut(&mut self, range: impl RangeBounds<usize>) -> Option<DeviceViewMut<'_, T>> {
        self.part(&range).map(DeviceViewMut::from_span)
    }

    /// Mutable views of the elements before `middle` and of the rest.
    ///
    /// # Panics
    /// If `middle` is past the end. [`DeviceSlice::split_at_mut_checked`] returns `None` then.
    #[track_caller]
    pub fn split_at_mut(&mut self, middle: usize) -> (DeviceViewMut<'_, T>, DeviceViewMut<'_, T>) {
        let before = self.expect_part(..middle);
        let after = self.expect_part(middle..);
        (DeviceViewMut::from_span(before), DeviceViewMut::from_span(after))
    }

    /// Mutable views of the elements before `middle` and of the rest, unless it is past the end.
    pub fn split_at_mut_checked(
        &mut self,
        middle: usize,
    ) -> Option<(DeviceViewMut<'_, T>, DeviceViewMut<'_, T>)> {
        (middle <= self.len()).then(|| self.split_at_mut(middle))
    }

    #[track_caller]
    fn expect_part(&self, range: impl RangeBounds<usize> + fmt::Debug) -> Span {
        match self.part(&range) {
            Some(span) => span,
            None => panic!("range {range:?} is out of bounds for {} elements", self.len()),
        }
    }

    fn part(&self, range: &impl RangeBounds<usize>) -> Option<Span> {
        let start = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.checked_add(1)?,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.checked_add(1)?,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        (start <= end && end <= self.len()).then(|| Span {
            resource: self.span.resource.clone(),
            address: self.span.address + (start * size_of::<T>()) as u64,
            len: end - start,
        })
    }

    #[inline]
    pub(crate) fn span(&self) -> &Span {
        &self.span
    }

    #[inline]
    pub(crate) fn size_in_bytes(&self) -> usize {
        self.len() * size_of::<T>()
    }

    /// The driver makes the host wait for a copy whose sides are both in host memory, so such a
    /// copy takes a detour through the device.
    #[inline]
    pub(crate) fn is_pinned(&self) -> bool {
        self.span.resource.as_ref().is_some_and(|resource| resource.is_pinned())
    }

    /// How an operation that reads or writes these elements is ordered. `None` if there are none.
    #[inline]
    pub(crate) fn used(&self, access: Access) -> Option<Use<'_>> {
        Some(self.resource()?.used(access))
    }

    /// The allocation that these elements are in. `None` if there are none.
    #[inline]
    pub(crate) fn resource(&self) -> Option<&Resource> {
        self.span.resource.as_deref().filter(|_| self.size_in_bytes() != 0)
    }
}

impl<T> fmt::Debug for DeviceSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] at {:#x}", type_name::<T>(), self.len(), self.span.address)
    }
}

macro_rules! view {
    ($name:ident) => {
        impl<T> $name<'_, T> {
            pub(crate) fn from_span(span: Span) -> Self {
                Self { span, borrow: PhantomData }
            }
        }

        impl<T> Memory for $name<'_, T> {}

        impl<T> Deref for $name<'_, T> {
            type Target = DeviceSlice<T>;

            #[inline]
            fn deref(&self) -> &DeviceSlice<T> {
                self.span.as_slice()
            }
        }

        impl<T> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    };
}

view!(DeviceView);
view!(DeviceViewMut);

impl<T> DerefMut for DeviceViewMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        self.span.as_mut_slice()
    }
}

/// Makes an owner of `T`s dereference to the [`Span`] in one of its fields.
macro_rules! deref_to_slice {
    ($name:ident<$($parameter:ident),+>, $($field:ident).+) => {
        impl<$($parameter),+> $crate::memory::Memory for $name<$($parameter),+> {}

        impl<$($parameter),+> std::ops::Deref for $name<$($parameter),+> {
            type Target = $crate::DeviceSlice<T>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                self.$($field).+.as_slice()
            }
        }

        impl<$($parameter),+> std::ops::DerefMut for $name<$($parameter),+> {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                self.$($field).+.as_mut_slice()
            }
        }

        impl<$($parameter),+> std::fmt::Debug for $name<$($parameter),+> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(&**self, f)
            }
        }
    };
}

pub(super) use deref_to_slice;
