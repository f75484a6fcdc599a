//! The sizes of a context's stacks, buffers and caches.

use cuda_rt_sys::driver::*;

use super::Context;
use crate::error::Result;
use crate::raw::out;

/// A setting of a context, in bytes unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u32)]
pub enum Limit {
    /// The stack of each device thread.
    StackSize = CU_LIMIT_STACK_SIZE,
    /// The buffer of device `printf`. Set it before the first kernel that prints.
    PrintfBufferSize = CU_LIMIT_PRINTF_FIFO_SIZE,
    /// The heap of device `malloc`. Set it before the first kernel that allocates.
    HeapSize = CU_LIMIT_MALLOC_HEAP_SIZE,
    /// How many grids deep a kernel may wait for its children, below compute capability 9.0.
    DeviceSyncDepth = CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH,
    /// How many launches from the device may be pending.
    PendingDeviceLaunches = CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT,
    /// A hint for how much the L2 cache fetches at once, up to 128.
    L2FetchGranularity = CU_LIMIT_MAX_L2_FETCH_GRANULARITY,
    /// The part of the L2 cache that is set aside for persisting lines.
    PersistingL2Size = CU_LIMIT_PERSISTING_L2_CACHE_SIZE,
}

impl Context {
    /// The present value of a limit.
    #[doc(alias = "cuCtxGetLimit")]
    pub fn limit(&self, limit: Limit) -> Result<usize> {
        self.call(format_args!("read the limit {limit:?}"), |d| {
            // SAFETY: the pointer is valid for the write.
            out(|value| unsafe { d.cuCtxGetLimit(value, limit as CUlimit) })
        })
    }

    /// Sets a limit, and returns the value that the driver rounded it to. It may wait for the device.
    #[doc(alias = "cuCtxSetLimit")]
    pub fn set_limit(&self, limit: Limit, value: usize) -> Result<usize> {
        // SAFETY: the call takes no pointer.
        self.call(format_args!("set the limit {limit:?} to {value}"), |d| unsafe {
            d.cuCtxSetLimit(limit as CUlimit, value)
        })?;
        self.limit(limit)
    }
}
