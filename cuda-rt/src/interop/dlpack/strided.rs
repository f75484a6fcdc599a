//! Tensors whose elements lie in any order.

use std::marker::PhantomData;

use super::{Abi, Element, Managed, Tensor, Untyped, refusal};
use crate::error::{Error, Result};
use crate::tensor::elements::{Lent, Strided, sealed};
use crate::tensor::layout::overlaps_itself;
use crate::tensor::{Elements, ElementsMut};
use crate::{Context, DeviceBuffer, DeviceSlice, Stream, TensorView, TensorViewMut};

/// Device memory with a shape and any strides: what a [`TensorView`] sees, with an owner.
///
/// Elementwise kernels and [`Stream::copy_tensor`] take it whatever its rank.
///
/// ```
/// # use cuda_rt::prelude::*;
/// use cuda_rt::interop::dlpack::{Abi, StridedTensor};
///
/// let context = Context::auto()?;
/// let stream = context.new_stream()?;
/// let buffer = stream.upload(&[1, 2, 3, 4, 5, 6])?;
/// let turned = StridedTensor::new(&context, buffer, |it| Ok(it.tensor([2, 3])?.transposed()))?;
///
/// let same = StridedTensor::<i32>::import(&stream, turned.export(Some(&stream), Abi::Versioned)?)?;
/// assert_eq!(stream.download_tensor(&same.view::<2>()?.index_axis(0, 1))?, [2, 5]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct StridedTensor<T> {
    /// It is read-only if it may overlap itself.
    pub(super) untyped: Untyped,
    element: PhantomData<T>,
}

impl<T: Element> StridedTensor<T> {
    /// Keeps a buffer of `context`, and the view that `select` takes of it.
    pub fn new<const N: usize>(
        context: &Context,
        buffer: DeviceBuffer<T>,
        select: impl FnOnce(&DeviceSlice<T>) -> Result<TensorView<'_, T, N>>,
    ) -> Result<Self> {
        let view = select(&buffer)?;
        let strided @ Strided { memory, origin, shape, strides } = &view.strided();
        if !std::ptr::eq(memory.owner, buffer.span()) {
            return Err(refusal(
                shape,
                "the view is of other memory; take it of the closure's argument",
            ));
        }
        let range = strided.range();
        let origin = if range.is_empty() { 0 } else { origin - range.start };
        let covered = DeviceBuffer::<T>::from_span(memory.span(range));
        Untyped::new(context, &covered, origin, shape, strides).map(Self::of)
    }

    /// Like [`Tensor::import`], with any strides, zero and negative ones too.
    pub fn import(stream: &Stream, managed: Managed) -> Result<Self> {
        Untyped::import::<T>(stream, managed, |_, strides| Ok(strides)).map(Self::of)
    }
}

impl<T> StridedTensor<T> {
    fn of(mut untyped: Untyped) -> Self {
        untyped.read_only |= overlaps_itself(&untyped.shape, &untyped.strides);
        Self { untyped, element: PhantomData }
    }

    /// The extent of each dimension, outermost first. A scalar has none.
    pub fn shape(&self) -> &[usize] {
        &self.untyped.shape
    }

    /// How many elements apart the neighbours along each dimension are.
    pub fn strides(&self) -> &[isize] {
        &self.untyped.strides
    }

    /// Whether its producer forbids writes, or two indices may lead to one element.
    pub fn is_read_only(&self) -> bool {
        self.untyped.read_only
    }

    /// The elements, if it has `N` dimensions.
    pub fn view<const N: usize>(&self) -> Result<TensorView<'_, T, N>> {
        self.strided().with_rank().ok_or_else(|| {
            Error::invalid(format_args!(
                "could not view a tensor of shape {:?} with {N} axes: ask for {}",
                self.shape(),
                self.shape().len()
            ))
        })
    }

    /// Like [`StridedTensor::view`], for writing. It fails if the tensor is read-only.
    pub fn view_mut<const N: usize>(&mut self) -> Result<TensorViewMut<'_, T, N>> {
        self.untyped.refuse_if_read_only()?;
        self.view().map(TensorView::assume_exclusive)
    }

    /// The elements, for an elementwise kernel or a copy that writes them. It fails if they are
    /// read-only.
    pub fn writable(&mut self) -> Result<impl ElementsMut<T>> {
        self.untyped.refuse_if_read_only()?;
        Ok(Lent(self.strided()))
    }

    /// Like [`Tensor::export`], with the strides.
    pub fn export(&self, consumer: Option<&Stream>, abi: Abi) -> Result<Managed> {
        self.untyped.export(consumer, abi)
    }
}

impl<T> From<Tensor<T>> for StridedTensor<T> {
    fn from(tensor: Tensor<T>) -> Self {
        Self::of(tensor.untyped)
    }
}

impl<T> sealed::Elements for StridedTensor<T> {}

impl<T> Elements<T> for StridedTensor<T> {
    fn strided(&self) -> Strided<'_, T> {
        let Untyped { span, origin, shape, strides, .. } = &self.untyped;
        Strided { memory: span.as_slice().anchor(), origin: *origin, shape, strides }
    }
}

impl<T> std::fmt::Debug for StridedTensor<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:?} of shape {:?} and strides {:?}",
            self.untyped.span.as_slice::<T>(),
            self.shape(),
            self.strides()
        )
    }
}
