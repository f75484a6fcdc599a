//! Uploads and downloads of `ndarray` arrays. In a buffer their elements are in row-major order.

use std::borrow::Cow;

use ndarray::{Array, ArrayRef, Dimension, IntoDimension};

use crate::error::{Error, Result};
use crate::tensor::ElementsMut;
use crate::{DeviceBuffer, DeviceCopy, DeviceSlice, Stream, TensorView};

impl Stream {
    /// A new buffer with the elements of an array or a view in row-major order, whatever its strides.
    pub fn upload_ndarray<T: DeviceCopy, D: Dimension>(
        &self,
        source: &ArrayRef<T, D>,
    ) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.alloc(source.len())?;
        self.upload_ndarray_into(source, &mut buffer)?;
        Ok(buffer)
    }

    /// Like [`Stream::upload_ndarray`], to a `target` with as many elements.
    pub fn upload_ndarray_into<T: DeviceCopy, D: Dimension>(
        &self,
        source: &ArrayRef<T, D>,
        target: &mut DeviceSlice<T>,
    ) -> Result<()> {
        same_size("upload", source.shape(), target.len())?;
        self.upload_into(&row_major(source), target)
    }

    /// Copies an array or a view to a tensor view of the same shape, whatever the strides of either.
    pub fn upload_ndarray_into_tensor<T: DeviceCopy, D: Dimension>(
        &self,
        source: &ArrayRef<T, D>,
        target: &mut (impl ElementsMut<T> + ?Sized),
    ) -> Result<()> {
        let shape = target.strided().shape;
        if shape != source.shape() {
            return Err(Error::invalid(format_args!(
                "could not upload an array of shape {:?}: the tensor has the shape {shape:?}",
                source.shape()
            )));
        }
        self.upload_tensor_into(&row_major(source), target)
    }

    /// Waits for the work that writes `source`, and returns it as a row-major array of its shape.
    pub fn download_tensor_as_ndarray<T: DeviceCopy, D: Dimension, const N: usize>(
        &self,
        source: TensorView<'_, T, N>,
    ) -> Result<Array<T, D>>
    where
        [usize; N]: IntoDimension<Dim = D>,
    {
        array(source.shape().into_dimension(), self.download_tensor(&source)?)
    }

    /// Waits for the work that writes `source`, and returns it as a row-major array of `shape`.
    pub fn download_ndarray<T: DeviceCopy, Shape: IntoDimension>(
        &self,
        source: &DeviceSlice<T>,
        shape: Shape,
    ) -> Result<Array<T, Shape::Dim>> {
        let shape = shape.into_dimension();
        same_size("download", shape.slice(), source.len())?;
        array(shape, self.download(source)?)
    }

    /// Like [`Stream::download_ndarray`], to an array or a view with any strides.
    pub fn download_ndarray_into<T: DeviceCopy, D: Dimension>(
        &self,
        source: &DeviceSlice<T>,
        target: &mut ArrayRef<T, D>,
    ) -> Result<()> {
        same_size("download", target.shape(), source.len())?;
        if let Some(elements) = target.as_slice_mut() {
            return self.download_into(source, elements);
        }
        target.assign(&self.download_ndarray(source, target.raw_dim())?);
        Ok(())
    }
}

fn row_major<T: Copy, D: Dimension>(array: &ArrayRef<T, D>) -> Cow<'_, [T]> {
    array.as_slice().map_or_else(|| Cow::Owned(array.iter().copied().collect()), Cow::Borrowed)
}

fn array<T, D: Dimension>(shape: D, elements: Vec<T>) -> Result<Array<T, D>> {
    Array::from_shape_vec(shape, elements)
        .map_err(|error| Error::invalid(format_args!("could not download an array: {error}")))
}

fn same_size(verb: &str, shape: &[usize], len: usize) -> Result<()> {
    if shape.iter().try_fold(1, |size, &extent| extent.checked_mul(size)) == Some(len) {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "could not {verb} an array of shape {shape:?}: the buffer has {len} elements"
    )))
}
