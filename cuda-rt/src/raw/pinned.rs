//! Pages of host memory that are locked in place.

use std::ffi::c_void;
use std::sync::Arc;

use cuda_rt_sys::driver::*;

use super::{Owned, RawContext, out};

/// Uninitialised pinned memory that every context can address. Dropping it may block.
pub(crate) struct PinnedPages {
    host: Owned<usize>,
    /// Where the device sees it.
    pub(crate) address: CUdeviceptr,
}

impl PinnedPages {
    /// The result must outlive the work that uses it.
    pub(crate) fn new(
        raw_context: &Arc<RawContext>,
        bytes: usize,
        flags: u32,
    ) -> Result<Self, DriverError> {
        let flags = flags | CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
        // SAFETY: the pointer is valid for the write, and the destructor matches.
        let host = unsafe {
            Owned::create(
                raw_context,
                |d, host: *mut usize| d.cuMemHostAlloc(host.cast(), bytes, flags),
                |d, host| d.cuMemFreeHost(host as *mut c_void),
            )?
        };
        Ok(Self { address: device_address(&host)?, host })
    }

    pub(crate) fn host(&self) -> *mut u8 {
        self.host.raw as *mut u8
    }
}

/// Where the device sees the pinned memory at `host`.
pub(crate) fn device_address(host: &Owned<usize>) -> Result<CUdeviceptr, DriverError> {
    host.raw_context.call(|d| {
        // SAFETY: the pointer is valid for the write.
        out(|address| unsafe {
            d.cuMemHostGetDevicePointer_v2(address, host.raw as *mut c_void, 0)
        })
    })
}
