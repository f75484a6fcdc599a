//! A tensor as the rows along its last axis, which the kernels want one after the other.

use cuda_rt::Result;
use cuda_rt::prelude::*;

pub(crate) fn row_len<const N: usize>(shape: [usize; N]) -> usize {
    shape.last().copied().unwrap_or(1)
}

pub(crate) fn row_count<const N: usize>(shape: [usize; N]) -> usize {
    shape.iter().rev().skip(1).product()
}

/// A new buffer with the elements of `x`, in row-major order.
pub(crate) fn contiguous_copy<T: DeviceCopy, const N: usize>(
    stream: &Stream,
    x: TensorView<'_, T, N>,
) -> Result<DeviceBuffer<T>> {
    let mut copy = stream.alloc(x.len())?;
    stream.copy_tensor(&x, &mut copy.tensor_mut(x.shape())?)?;
    Ok(copy)
}

/// Calls `read` with the elements of `x`, which are copied first unless they are contiguous.
pub(crate) fn with_contiguous<T: DeviceCopy, const N: usize>(
    stream: &Stream,
    x: TensorView<'_, T, N>,
    read: impl FnOnce(&DeviceSlice<T>) -> Result<()>,
) -> Result<()> {
    if x.is_contiguous() { read(&x.covered()) } else { read(&contiguous_copy(stream, x)?) }
}

/// The same for writing. A copy is written back only if `change` succeeds.
pub(crate) fn with_contiguous_mut<T: DeviceCopy, const N: usize>(
    stream: &Stream,
    mut x: TensorViewMut<'_, T, N>,
    change: impl FnOnce(&mut DeviceSlice<T>) -> Result<()>,
) -> Result<()> {
    if let Some(mut elements) = x.as_slice_mut() {
        return change(&mut elements);
    }
    let mut copy = contiguous_copy(stream, x.as_view())?;
    change(&mut copy)?;
    stream.copy_tensor(&copy.tensor(x.shape())?, &mut x)
}
