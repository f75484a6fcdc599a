//! Checking another library's tensor, and adopting its memory.

use std::marker::PhantomData;
use std::slice;
use std::sync::Arc;

use dlpack_ffi::{DLDevice, DLDeviceType, DLTensor};

use super::element::spell;
use super::{Element, Managed, Tensor, Untyped};
use crate::error::{Error, Result};
use crate::ownership::Ownership;
use crate::tensor::layout::{element_count, is_contiguous, reach, row_major_strides};
use crate::{DevicePtr, Stream};

impl<T: Element> Tensor<T> {
    /// Works on another library's tensor, whose producer has made `stream` wait for the data.
    ///
    /// It must be on the stream's GPU, hold `T`s, and be in row-major order without gaps. Its
    /// deleter runs once the result is dropped and the work on it is done, or at once on an error.
    pub fn import(stream: &Stream, managed: Managed) -> Result<Self> {
        let untyped = Untyped::import::<T>(stream, managed, |shape, strides| {
            let wanted = row_major_strides(shape);
            // No step is ever taken along a dimension of one element, so producers put anything there.
            if is_contiguous(shape, &strides) {
                return Ok(wanted);
            }
            Err(refusal(format!(
                "its shape {shape:?} has the strides {strides:?}, not the row-major {wanted:?}; make \
                 it contiguous first, or import a `StridedTensor`"
            )))
        })?;
        Ok(Self { untyped, element: PhantomData })
    }
}

impl Untyped {
    /// `accept` is shown the shape and the strides, and gives the strides to go by.
    pub(super) fn import<T: Element>(
        stream: &Stream,
        managed: Managed,
        accept: impl FnOnce(&[usize], Vec<isize>) -> Result<Vec<isize>>,
    ) -> Result<Self> {
        let (tensor, read_only) = managed.contents()?;
        let ordinal = gpu_of(tensor.device)?;
        let ours = stream.context().device().ordinal();
        // Every GPU reaches managed memory, and DLPack gives it the index 0 wherever it is.
        if ordinal != ours && tensor.device.device_type != DLDeviceType::kDLCUDAManaged {
            return Err(refusal(format!(
                "it is on GPU {ordinal}, and the stream is on GPU {ours}"
            )));
        }
        let found = spell(tensor.dtype);
        let wanted = spell(T::DTYPE);
        if found != wanted {
            return Err(refusal(format!("it holds {found}, not {wanted}; convert it first")));
        }
        // SAFETY: the tensor is valid while it is managed.
        let (shape, strides) = unsafe { axes_of(tensor)? };
        let strides = accept(&shape, strides)?;
        let (origin, len) = reach(&shape, &strides).ok_or_else(|| {
            refusal(format!("the strides {strides:?} of its shape {shape:?} are too large"))
        })?;
        let address = (tensor.data.addr() as u64).wrapping_add(tensor.byte_offset);
        // C++ aligns each of these types to its size, which Rust need not.
        if len > 0 && !address.is_multiple_of(size_of::<T>() as u64) {
            return Err(refusal(format!("{address:#x} is not aligned for {wanted}; pass a copy")));
        }
        let owner = Ownership::KeptBy(Arc::new(managed));
        let lowest =
            DevicePtr::from_address(address.wrapping_sub((origin * size_of::<T>()) as u64));
        // SAFETY: the owner keeps the memory, and the stream follows the producer's work.
        let buffer = unsafe { stream.adopt_memory::<T>(lowest, len, owner)? };
        Ok(Self { read_only, ..Self::new(stream.context(), &buffer, origin, &shape, &strides)? })
    }
}

fn refusal(reason: String) -> Error {
    Error::invalid(format_args!("could not import a tensor: {reason}"))
}

/// The ordinal of the GPU that `device` names.
pub(super) fn gpu_of(DLDevice { device_type, device_id }: DLDevice) -> Result<usize> {
    let place = match (device_type, usize::try_from(device_id)) {
        (DLDeviceType::kDLCUDA | DLDeviceType::kDLCUDAManaged, Ok(ordinal)) => return Ok(ordinal),
        (DLDeviceType::kDLCPU | DLDeviceType::kDLCUDAHost, _) => "in host memory".into(),
        _ => format!("on device {device_id} of DLPack's type {}", device_type.0),
    };
    Err(refusal(format!("it is {place}, not on a CUDA GPU; move it there first")))
}

/// The shape and the strides. Without elements, those are row-major.
///
/// # Safety
/// `shape` and `strides` must each be null or point to `ndim` numbers.
unsafe fn axes_of(tensor: &DLTensor) -> Result<(Vec<usize>, Vec<isize>)> {
    let rank = match usize::try_from(tensor.ndim) {
        Ok(0) => return Ok((Vec::new(), Vec::new())),
        Ok(rank) if !tensor.shape.is_null() => rank,
        _ => {
            return Err(refusal(format!("it claims {} dimensions, but has no shape", tensor.ndim)));
        }
    };
    // SAFETY: the caller's duty.
    let extents = unsafe { slice::from_raw_parts(tensor.shape, rank) };
    let shape: Option<Vec<_>> = extents.iter().map(|&n| usize::try_from(n).ok()).collect();
    let Some((len, shape)) = shape.and_then(|shape| Some((element_count(&shape)?, shape))) else {
        return Err(refusal(format!("its shape {extents:?} is negative or too large")));
    };
    if len == 0 || tensor.strides.is_null() {
        let strides = row_major_strides(&shape);
        return Ok((shape, strides));
    }
    // SAFETY: the caller's duty.
    let strides = unsafe { slice::from_raw_parts(tensor.strides, rank) };
    Ok((shape, strides.iter().map(|&stride| stride as isize).collect()))
}
