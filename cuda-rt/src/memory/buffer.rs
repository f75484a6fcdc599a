//! Buffers: device memory with an owner.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{DeviceSlice, Span};
use crate::error::{Error, Result};
use crate::{DeviceCopy, Stream};

/// CUDA aligns every allocation to this many bytes.
const ALLOCATION_ALIGNMENT: usize = 256;

/// An array in device memory. It dereferences to a [`DeviceSlice`], as a `Vec` does to a slice.
///
/// Any stream of its context may use it. Dropping it does not block: the memory is freed after all
/// work that uses it.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let stream = Context::auto()?.new_stream()?;
/// let mut buffer = stream.zeros::<u32>(4)?;
/// stream.fill(&mut buffer.slice_mut(1..3), 7)?;
/// assert_eq!(stream.download(&buffer)?, [0, 7, 7, 0]);
/// # cuda_rt::Result::Ok(())
/// ```
pub struct DeviceBuffer<T> {
    span: Span,
    element: PhantomData<T>,
}

impl Stream {
    /// A buffer of `len` elements whose values are unspecified, which is faster than
    /// [`Stream::zeros`]. Any bits make a valid `T`, so reading them is safe.
    pub fn alloc<T: DeviceCopy>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let bytes = size_of_array::<T>(len)?;
        if bytes == 0 {
            return Ok(DeviceBuffer::over(Span { resource: None, address: 0, len }));
        }
        // An allocation is never part of a graph: it happens once, now.
        let stream = self.recording().map_or(self, |recording| &recording.origin);
        let (address, resource) = self.context().allocator().allocate(stream, bytes)?;
        Ok(DeviceBuffer::over(Span { resource: Some(resource), address, len }))
    }

    /// A buffer of `len` elements whose bytes are all zero.
    pub fn zeros<T: DeviceCopy>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.alloc(len)?;
        self.fill_pattern(&mut buffer, &[0])?;
        Ok(buffer)
    }
}

/// The size in bytes of an allocation of `len` elements, if there can be one.
pub(crate) fn size_of_array<T>(len: usize) -> Result<usize> {
    let refuse = |reason| {
        let element = type_name::<T>();
        Error::invalid(format_args!("could not allocate {len} elements of `{element}`: {reason}"))
    };
    if align_of::<T>() > ALLOCATION_ALIGNMENT {
        return Err(refuse("CUDA aligns memory to 256 bytes, and the type needs more"));
    }
    let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.ok_or_else(|| refuse("their size in bytes overflows"))
}

impl<T> DeviceBuffer<T> {
    /// `span` must be memory for `T`s that nothing else refers to.
    pub(crate) fn over(span: Span) -> Self {
        Self { span, element: PhantomData }
    }
}

impl<T> Deref for DeviceBuffer<T> {
    type Target = DeviceSlice<T>;

    #[inline]
    fn deref(&self) -> &DeviceSlice<T> {
        self.span.as_slice()
    }
}

impl<T> DerefMut for DeviceBuffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
        self.span.as_mut_slice()
    }
}

impl<T> fmt::Debug for DeviceBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
