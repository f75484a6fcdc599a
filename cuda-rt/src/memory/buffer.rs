//! Buffers: device memory with an owner.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::slice::deref_to_slice;
use super::{Chunks, DeviceSlice, Returned, Span};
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
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct DeviceBuffer<T> {
    span: Span,
    element: PhantomData<T>,
}

impl Stream {
    /// A buffer of `len` elements whose values are unspecified, which is faster than
    /// [`Stream::zeros`]. Any bits make a valid `T`, so reading them is safe.
    #[doc(alias("cuMemAlloc", "cuMemAllocAsync", "cuMemFree", "cuMemFreeAsync", "cudaMalloc"))]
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

impl<T: DeviceCopy> DeviceSlice<T> {
    /// A new buffer of `stream`'s context that holds a copy of these elements.
    pub fn try_clone(&self, stream: &Stream) -> Result<DeviceBuffer<T>> {
        let mut clone = stream.alloc(self.len())?;
        stream.copy(self, &mut clone)?;
        Ok(clone)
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

    /// Keeps the elements before `at`, and gives the rest as a buffer of their own, with no copy.
    ///
    /// The parts of one allocation are ordered as one, and it is freed when the last is dropped.
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// struct Layer {
    ///     weights: DeviceBuffer<bf16>,
    ///     bias: DeviceBuffer<f32>,
    /// }
    /// # let stream = Context::auto()?.new_stream()?;
    /// let mut file = stream.upload(&[0_u8; 48])?;
    /// let bias = file.split_off(32).into_cast()?;
    /// let layer = Layer { weights: file.into_cast()?, bias };
    /// assert_eq!((layer.weights.len(), layer.bias.len()), (16, 4));
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    ///
    /// # Panics
    /// If `at` is past the end.
    #[must_use = "`into_slice` keeps only a part"]
    #[track_caller]
    pub fn split_off(&mut self, at: usize) -> Self {
        let rest = self.expect_part(at..);
        self.span.len = at;
        Self::from_span(rest)
    }

    /// The elements in `range`, which keep the whole allocation.
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[must_use]
    #[track_caller]
    pub fn into_slice(self, range: impl RangeBounds<usize> + fmt::Debug) -> Self {
        Self::from_span(self.expect_part(range))
    }

    /// Parts as [`DeviceBuffer::split_off`] gives them, of `len` elements each. The last has what is left.
    ///
    /// # Panics
    /// If `len` is zero.
    #[track_caller]
    pub fn into_chunks(self, len: usize) -> Chunks<Self> {
        Chunks::new(self.len(), self, len, |whole, range| Self::from_span(whole.expect_part(range)))
    }

    /// Like [`DeviceSlice::cast`], for the buffer itself. An error hands it back.
    pub fn into_cast<U: DeviceCopy>(self) -> Result<DeviceBuffer<U>, Returned<Self>> {
        match self.cast_span::<U>() {
            Ok(span) => Ok(DeviceBuffer::from_span(span)),
            Err(error) => Err(Returned { error, value: self }),
        }
    }
}

deref_to_slice!(DeviceBuffer<T>, span);
