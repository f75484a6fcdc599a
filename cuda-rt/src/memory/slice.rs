//! Borrowed device memory, which is what kernels and copies take.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::order::{Access, Resource, Use};
use crate::{DeviceCopy, DevicePtr};

/// Consecutive elements of one allocation.
#[derive(Clone)]
pub(crate) struct Span {
    /// `None` for an allocation of no bytes.
    pub(crate) resource: Option<Arc<Resource>>,
    pub(crate) address: u64,
    pub(crate) len: usize,
}

impl Span {
    /// How an operation on it is ordered, if its length is in bytes. Even an empty one has a use,
    /// if it lies in an allocation.
    #[inline]
    pub(crate) fn used(&self, access: Access) -> Option<Use<'_>> {
        Some(self.resource.as_ref()?.used(access).of_part(self.address, self.len))
    }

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
    #[doc(alias = "cuMemHostGetDevicePointer")]
    pub fn ptr(&self) -> DevicePtr<T> {
        DevicePtr::from_address(self.span.address)
    }

    #[track_caller]
    pub(super) fn expect_part(&self, range: impl RangeBounds<usize> + fmt::Debug) -> Span {
        match self.part(&range) {
            Some(span) => span,
            None => panic!("range {range:?} is out of bounds for {} elements", self.len()),
        }
    }

    pub(super) fn part(&self, range: &impl RangeBounds<usize>) -> Option<Span> {
        within(range, self.len()).map(|Range { start, end }| Span {
            resource: self.span.resource.clone(),
            address: self.span.address + (start * size_of::<T>()) as u64,
            len: end - start,
        })
    }

    /// The same bytes as `U`s, if they are whole ones, and aligned as Rust and C++ both assume.
    pub(super) fn cast_span<U: DeviceCopy>(&self) -> Result<Span> {
        let bytes = self.size_in_bytes();
        let size = size_of::<U>();
        let align = align_of::<U>().max(U::TYPE.least_align());
        let excess = self.span.address % align as u64;
        let reason = if size == 0 {
            "that type has no size, so there is no telling how many they are".to_owned()
        } else if !bytes.is_multiple_of(size) {
            format!("their {bytes} bytes are no multiple of {size}; slice them to whole elements")
        } else if excess != 0 {
            format!(
                "that type is aligned to {align} bytes, and they start {excess} past such an \
                 address; `try_clone` makes an aligned copy"
            )
        } else {
            return Ok(Span { len: bytes / size, ..self.span.clone() });
        };
        Err(Error::invalid(format_args!(
            "could not cast {} elements of `{}` to `{}`: {reason}",
            self.len(),
            type_name::<T>(),
            type_name::<U>()
        )))
    }

    #[inline]
    pub(crate) fn span(&self) -> &Span {
        &self.span
    }

    /// The same memory, with its length in bytes.
    pub(crate) fn bytes(&self) -> Span {
        Span { len: self.size_in_bytes(), ..self.span.clone() }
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
        Some(self.resource()?.used(access).of_part(self.span.address, self.size_in_bytes()))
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

/// The indices of `range`, unless some lie beyond `extent`.
pub(crate) fn within(range: &impl RangeBounds<usize>, extent: usize) -> Option<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(&before) => before.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.checked_add(1)?,
        Bound::Excluded(&end) => end,
        Bound::Unbounded => extent,
    };
    (start <= end && end <= extent).then_some(start..end)
}
