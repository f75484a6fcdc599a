//! Tensors to and from PyTorch, CuPy, JAX and anything else that speaks DLPack, with no copy.
//!
//! A [`Tensor`] is a buffer with a shape, and a [`StridedTensor`] one with any strides too. Each
//! crosses to another library as a [`Managed`], which owns one of DLPack's C structures. With the feature `pyo3`, `Tensor::from_python` takes any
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
mod strided;

use std::marker::PhantomData;
use std::ops::Deref;

/// DLPack's C types.
pub use dlpack_ffi as ffi;
pub use element::Element;
pub use managed::{Abi, Managed};
#[cfg(feature = "pyo3")]
pub use python::stream_of;
pub use strided::StridedTensor;

use crate::error::{Error, Result};
use crate::memory::{Memory, Span};
use crate::tensor::layout::{element_count, row_major_strides};
use crate::{Context, DeviceBuffer, DeviceSlice};

/// Device memory with a shape, in row-major order without gaps. It dereferences to a
/// [`DeviceSlice`] for reading; [`Tensor::writable`] gives one for writing. An elementwise kernel
/// reads it with its shape.
pub struct Tensor<T> {
    untyped: Untyped,
    element: PhantomData<T>,
}

struct Untyped {
    context: Context,
    span: Span,
    dtype: ffi::DLDataType,
    /// Where in `span` the element is whose indices are all zero. All others lie in it too.
    origin: usize,
    shape: Vec<usize>,
    strides: Vec<isize>,
    read_only: bool,
}

impl Untyped {
    /// The layout must lie in `buffer`, which the result takes over.
    fn new<T: Element>(
        context: &Context,
        buffer: &DeviceBuffer<T>,
        origin: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self> {
        let span = buffer.span().clone();
        let home = span.resource.as_deref().and_then(Context::of_resource);
        if home.is_some_and(|home| home != *context) {
            return Err(refusal(shape, "the buffer belongs to another context"));
        }
        Ok(Self {
            context: context.clone(),
            span,
            dtype: T::DTYPE,
            origin,
            shape: shape.to_vec(),
            strides: strides.to_vec(),
            read_only: false,
        })
    }

    fn refuse_if_read_only(&self) -> Result<()> {
        if self.read_only {
            return Err(Error::invalid(format_args!(
                "could not write to a tensor of shape {:?}: it is read-only; pass a copy",
                self.shape
            )));
        }
        Ok(())
    }
}

fn refusal(shape: &[usize], reason: impl std::fmt::Display) -> Error {
    Error::invalid(format_args!("could not make a tensor of shape {shape:?}: {reason}"))
}

impl<T: Element> Tensor<T> {
    /// Gives a shape to a buffer of `context`.
    pub fn new(context: &Context, buffer: DeviceBuffer<T>, shape: &[usize]) -> Result<Self> {
        if element_count(shape) != Some(buffer.len()) {
            return Err(refusal(shape, format_args!("the buffer has {} elements", buffer.len())));
        }
        let untyped = Untyped::new(context, &buffer, 0, shape, &row_major_strides(shape))?;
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
        self.untyped.refuse_if_read_only()?;
        Ok(self.untyped.span.as_mut_slice())
    }
}

impl<T> Memory for Tensor<T> {
    fn axes(&self) -> Option<(&[usize], &[isize])> {
        Some((&self.untyped.shape, &self.untyped.strides))
    }
}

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
