//! The driver's objects with an owner, but with no ordering, types or wording of errors.

mod context;
mod extent;
mod owned;
mod pinned;
mod pool;

use cuda_rt_sys::driver::{CUDA_ERROR_NOT_READY, CUarray, DriverError};

pub(crate) use self::context::{RawContext, Tenure};
pub(crate) use self::extent::{Extent, padded};
pub(crate) use self::owned::{Destructor, Owned};
pub(crate) use self::pinned::{PinnedPages, device_address};
pub(crate) use self::pool::{Pool, device_location};

/// An array without its type.
#[derive(Clone, Copy)]
pub(crate) struct RawArray {
    pub(crate) raw: CUarray,
    /// Its width is in bytes.
    pub(crate) extent: Extent,
}

/// Calls a C function that gives its result through a pointer.
#[inline]
pub(crate) fn out<T: Default>(
    call: impl FnOnce(*mut T) -> Result<(), DriverError>,
) -> Result<T, DriverError> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// Turns the status of `cuEventQuery` or `cuStreamQuery` into an answer, keeping real errors.
pub(crate) fn is_ready(status: Result<(), DriverError>) -> Result<bool, DriverError> {
    match status {
        Err(error) if error.code == CUDA_ERROR_NOT_READY => Ok(false),
        other => other.map(|()| true),
    }
}
