//! Opening contexts: the primary one, and others with options of their own.

use cuda_rt_sys::driver::*;

use super::Context;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::ownership::Ownership;
use crate::raw::{Tenure, out};
use crate::sync::lock;

/// What a host thread does while it waits for the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Waiting {
    /// It spins, unless the process has more contexts than the machine has cores.
    #[default]
    Auto,
    /// It spins, which wakes soonest.
    Spin,
    /// It yields its core to other threads between polls.
    Yield,
    /// It sleeps.
    Sleep,
}

const WAITING_FLAGS: [(Waiting, CUctx_flags); 4] = [
    (Waiting::Auto, CU_CTX_SCHED_AUTO),
    (Waiting::Spin, CU_CTX_SCHED_SPIN),
    (Waiting::Yield, CU_CTX_SCHED_YIELD),
    (Waiting::Sleep, CU_CTX_SCHED_BLOCKING_SYNC),
];

/// A context's flags.
///
/// ```
/// # use cuda_rt::context::{ContextOptions, Waiting};
/// # use cuda_rt::Context;
/// # let device = Context::auto()?.device().clone();
/// let context = device.new_context_with(ContextOptions::new().waiting(Waiting::Sleep))?;
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct ContextOptions {
    /// See [`ContextOptions::waiting()`].
    pub waiting: Waiting,
    /// See [`ContextOptions::core_dumps()`].
    pub core_dumps: bool,
    /// See [`ContextOptions::synchronous_copies()`].
    pub synchronous_copies: bool,
}

impl ContextOptions {
    /// CUDA's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// What a host thread does while it waits for the device.
    pub fn waiting(self, waiting: Waiting) -> Self {
        Self { waiting, ..self }
    }

    /// Whether a fault writes a core dump for `cuda-gdb`. It needs a driver for CUDA 12.1.
    pub fn core_dumps(self, core_dumps: bool) -> Self {
        Self { core_dumps, ..self }
    }

    /// Whether other libraries' blocking copies and fills are always done on return, as GPUDirect
    /// RDMA needs. It needs a driver for CUDA 12.1.
    pub fn synchronous_copies(self, synchronous_copies: bool) -> Self {
        Self { synchronous_copies, ..self }
    }

    fn flags(self, device: &Device) -> Result<CUctx_flags> {
        let flag = |wanted, flag| if wanted { flag } else { 0 };
        let newer = flag(self.core_dumps, CU_CTX_COREDUMP_ENABLE)
            | flag(self.synchronous_copies, CU_CTX_SYNC_MEMOPS);
        if newer != 0 {
            device.platform.require(12010, "ask for core dumps or synchronous copies")?;
        }
        let waiting = WAITING_FLAGS.iter().find(|(waiting, _)| *waiting == self.waiting);
        Ok(newer | waiting.map_or(CU_CTX_SCHED_AUTO, |(_, flag)| *flag))
    }

    fn from_flags(flags: CUctx_flags) -> Self {
        let waiting = WAITING_FLAGS.iter().find(|(_, flag)| *flag == flags & CU_CTX_SCHED_MASK);
        Self {
            waiting: waiting.map_or(Waiting::Auto, |(waiting, _)| *waiting),
            core_dumps: flags & CU_CTX_COREDUMP_ENABLE != 0,
            synchronous_copies: flags & CU_CTX_SYNC_MEMOPS != 0,
        }
    }
}

impl Device {
    /// The device's primary context, which the CUDA runtime and most other libraries use too.
    pub fn primary_context(&self) -> Result<Context> {
        let raw = self.platform.call("open the device's primary context", |d| {
            // SAFETY: the pointer is valid for the write.
            out(|raw| unsafe { d.cuDevicePrimaryCtxRetain(raw, self.raw) })
        })?;
        Context::find_or_wrap(self, raw, Tenure::Primary(self.raw))
    }

    /// Sets the flags of the primary context, for every library of this process.
    #[doc(alias = "cuDevicePrimaryCtxSetFlags")]
    pub fn set_primary_context_options(&self, options: ContextOptions) -> Result<()> {
        let flags = options.flags(self)?;
        // SAFETY: the call takes no pointer.
        self.platform.call("set the primary context's flags", |d| unsafe {
            d.cuDevicePrimaryCtxSetFlags_v2(self.raw, flags)
        })
    }

    /// Destroys all that is in the primary context, whichever library made it. It is an error while
    /// this crate uses the context.
    ///
    /// # Safety
    /// No other thread may open the context meanwhile, and no other library may use again what it
    /// made there.
    #[doc(alias = "cuDevicePrimaryCtxReset")]
    pub unsafe fn reset_primary_context(&self) -> Result<()> {
        const DOING: &str = "reset the primary context";
        let in_use = self.platform.contexts().iter().any(|context| {
            matches!(context.raw_context().tenure, Tenure::Primary(device) if device == self.raw)
        });
        if in_use {
            return Err(Error::invalid(format_args!(
                "could not {DOING}: it is in use; drop its `Context`, streams and buffers first"
            )));
        }
        // SAFETY: the caller vouches for other libraries.
        self.platform.call(DOING, |d| unsafe { d.cuDevicePrimaryCtxReset_v2(self.raw) })
    }

    pub(crate) fn primary_is_active(&self) -> Result<bool> {
        // SAFETY: both pointers are valid for the write.
        let active = self.platform.call("read the primary context's state", |d| unsafe {
            out(|active| d.cuDevicePrimaryCtxGetState(self.raw, &mut 0, active))
        })?;
        Ok(active != 0)
    }

    /// A context of its own, which shares no memory or loaded kernels with any other.
    #[doc(alias("cuCtxCreate", "cuCtxDestroy"))]
    pub fn new_context(&self) -> Result<Context> {
        self.new_context_with(ContextOptions::new())
    }

    /// Like [`Device::new_context`], with flags.
    pub fn new_context_with(&self, options: ContextOptions) -> Result<Context> {
        let flags = options.flags(self)?;
        // SAFETY: the pointers are valid. Creating a context pushes it, and popping puts back
        // whichever was current.
        let raw = self.platform.call("create a context", |d| unsafe {
            let raw = out(|raw| d.cuCtxCreate_v2(raw, flags, self.raw))?;
            out(|popped| d.cuCtxPopCurrent_v2(popped)).inspect_err(|_| _ = d.cuCtxDestroy_v2(raw))
        })?;
        Context::find_or_wrap(self, raw, Tenure::Other(Ownership::Owned))
    }
}

impl Context {
    /// The primary context of GPU `ordinal`. It is an error if there is no such GPU.
    #[doc(alias(
        "cuInit",
        "cuDevicePrimaryCtxRetain",
        "cuDevicePrimaryCtxRelease",
        "cuCtxSetCurrent"
    ))]
    pub fn new(ordinal: usize) -> Result<Self> {
        Device::new(ordinal)?.primary_context()
    }

    /// The context's flags, as the driver has them.
    #[doc(alias = "cuCtxGetFlags")]
    pub fn options(&self) -> Result<ContextOptions> {
        // SAFETY: the pointer is valid for the write.
        let flags = |d: &Driver| out(|flags| unsafe { d.cuCtxGetFlags(flags) });
        self.call("read the context's flags", flags).map(ContextOptions::from_flags)
    }

    /// The one `Context` for `raw`, which is made now if there is none.
    pub(crate) fn find_or_wrap(device: &Device, raw: CUcontext, tenure: Tenure) -> Result<Self> {
        let platform = &device.platform;
        if let Some(known) = platform.context(raw) {
            if let Tenure::Primary(device) = tenure {
                // SAFETY: the caller retained it, and the known context has its own share.
                let _ = unsafe { platform.driver.cuDevicePrimaryCtxRelease_v2(device) };
            }
            return Ok(known);
        }
        let fresh = Self::from_raw(device, raw, tenure)?;

        // Devices start in parallel, so another thread may have been faster with this one.
        let mut known = lock(&platform.contexts);
        let faster = known.get(&raw).and_then(|context| context.upgrade());
        Ok(faster.unwrap_or_else(|| {
            known.retain(|_, context| context.is_alive());
            known.insert(raw, fresh.downgrade());
            fresh.clone()
        }))
    }
}
