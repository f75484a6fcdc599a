//! Uploads and downloads of `ndarray` arrays. On the device their elements are in row-major order.

use std::borrow::Cow;

use ndarray::{Array, ArrayRef, Dimension, IntoDimension};

use crate::error::{Error, Result};
use crate::{DeviceBuffer, DeviceCopy, DeviceSlice, Stream};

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
        let gathered = || Cow::Owned(source.iter().copied().collect());
        self.upload_into(&source.as_slice().map_or_else(gathered, Cow::Borrowed), target)
    }

    /// Waits for the work that writes `source`, and returns it as a row-major array of `shape`.
    pub fn download_ndarray<T: DeviceCopy, Shape: IntoDimension>(
        &self,
        source: &DeviceSlice<T>,
        shape: Shape,
    ) -> Result<Array<T, Shape::Dim>> {
        let shape = shape.into_dimension();
        same_size("download", shape.slice(), source.len())?;
        Array::from_shape_vec(shape, self.download(source)?)
            .map_err(|error| Error::invalid(format_args!("could not download an array: {error}")))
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

fn same_size(verb: &str, shape: &[usize], len: usize) -> Result<()> {
    if shape.iter().try_fold(1, |size, &extent| extent.checked_mul(size)) == Some(len) {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "could not {verb} an array of shape {shape:?}: the buffer has {len} elements"
    )))
}
