//! Tensors to and from PyTorch, CuPy, JAX and anything else that speaks DLPack, with no copy.
//!
//! A [`Tensor`] is a buffer with a shape. It crosses to another library as a [`Managed`], which
//! owns one of DLPack's C structures. With the feature `pyo3`, `Tensor::from_python` takes any
//! object that has `__dlpack__`, and a returned tensor becomes such an object.
//!
//! ```
//! # use cuda_rt::prelude::*;
//! use cuda_rt::interop::dlpack::{Abi, Tensor};
//!
//! let context = Context::auto()?;
//! let (producer, consumer) = (context.new_stream()?, context.new_stream()?);
//! let matrix = Tensor::new(&context, producer.upload(&[1, 2, 3, 4, 5, 6])?, &[2, 3])?;
//! let managed = matrix.export(Some(&consumer), Abi::Versioned)?;
//!
//! let same = Tensor::<i32>::import(&consumer, managed)?;
//! assert_eq!((same.shape(), same.ptr()), (matrix.shape(), matrix.ptr()));
//! # Ok::<(), cuda_rt::Error>(())
//! ```

mod element;
mod export;
mod import;
mod managed;
#[cfg(feature = "pyo3")]
mod python;

use std::marker::PhantomData;
use std::ops::Deref;

/// DLPack's C types.
pub use dlpack_ffi as ffi;
pub use element::Element;
pub use managed::{Abi, Managed};
#[cfg(feature = "pyo3")]
pub use python::stream_of;

use crate::error::{Error, Result};
use crate::memory::{Memory, Span};
use crate::{Context, DeviceBuffer, DeviceSlice};

/// Device memory with a shape, in row-major order without gaps. It dereferences to a
/// [`DeviceSlice`] for reading; [`Tensor::writable`] gives one for writing.
pub struct Tensor<T> {
    untyped: Untyped,
    element: PhantomData<T>,
}

struct Untyped {
    context: Context,
    span: Span,
    dtype: ffi::DLDataType,
    /// Each extent, and the product of those that are not zero, fits an `i64`.
    shape: Vec<usize>,
    read_only: bool,
}

impl<T: Element> Tensor<T> {
    /// Gives a shape to a buffer of `context`.
    pub fn new(context: &Context, buffer: DeviceBuffer<T>, shape: &[usize]) -> Result<Self> {
        let refuse = |reason: String| {
            Error::invalid(format_args!("could not make a tensor of shape {shape:?}: {reason}"))
        };
        if element_count(shape) != Some(buffer.len()) {
            return Err(refuse(format!("the buffer has {} elements", buffer.len())));
        }
        let span = buffer.span().clone();
        if span
            .resource
            .as_deref()
            .and_then(Context::of_resource)
            .is_some_and(|home| home != *context)
        {
            return Err(refuse("the buffer belongs to another context".into()));
        }
        let context = context.clone();
        let shape = shape.to_vec();
        let untyped = Untyped { context, span, dtype: T::DTYPE, shape, read_only: false };
        Ok(Self { untyped, element: PhantomData })
    }
}

impl<T> Tensor<T> {
    /// The extent of each dimension, outermost first. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.untyped.shape
    }

    /// Whether its producer forbids writes.
    pub fn is_read_only(&self) -> bool {
        self.untyped.read_only
    }

    /// Forbids writes from now on, here and in later exports.
    #[must_use]
    pub fn into_read_only(mut self) -> Self {
        self.untyped.read_only = true;
        self
    }

    /// The elements, for a kernel or a copy that writes them. It fails if they are read-only.
    pub fn writable(&mut self) -> Result<&mut DeviceSlice<T>> {
        if self.is_read_only() {
            return Err(Error::invalid(format_args!(
                "could not write to a tensor of shape {:?}: it is read-only; pass a copy",
                self.shape()
            )));
        }
        Ok(self.untyped.span.as_mut_slice())
    }
}

impl<T> Memory for Tensor<T> {}

impl<T> Deref for Tensor<T> {
    type Target = DeviceSlice<T>;

    fn deref(&self) -> &DeviceSlice<T> {
        self.untyped.span.as_slice()
    }
}

impl<T> std::fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} of shape {:?}", &**self, self.shape())
    }
}

/// `None` if the shape is too large for DLPack.
fn element_count(shape: &[usize]) -> Option<usize> {
    let bound = shape.iter().try_fold(1, |count, extent| extent.max(&1).checked_mul(count))?;
    i64::try_from(bound).is_ok().then(|| shape.iter().product())
}

/// The strides of a row-major tensor, in elements. Its [`element_count`] must exist.
fn row_major_strides(shape: &[usize]) -> Vec<i64> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1) as i64;
    }
    strides
}
