//! Buffers: device memory with an owner.

use std::any::type_name;
use std::marker::PhantomData;

use super::Span;
use super::slice::deref_to_slice;
use crate::error::{Error, Result};
use crate::{DeviceCopy, Stream};

/// CUDA aligns every allocation to this many bytes.
const ALLOCATION_ALIGNMENT: usize = 256;

/// An array in device memory. It dereferences to a [`DeviceSlice`](crate::DeviceSlice), as a `Vec` does to a slice.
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
/// # Ok::<(), cuda_rt::Error>(())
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
        let span = self.allocate(None, bytes)?;
        Ok(DeviceBuffer::from_span(Span { len, ..span }))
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
    pub(crate) fn from_span(span: Span) -> Self {
        Self { span, element: PhantomData }
    }
}

deref_to_slice!(DeviceBuffer<T>, span);
