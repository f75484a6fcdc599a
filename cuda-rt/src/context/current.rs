//! Which context is current on a thread. This crate's own calls never depend on it.

use cuda_rt_sys::driver::*;

use super::Context;
use crate::device::Device;
use crate::error::Result;
use crate::raw::out;

/// The context that is current on a thread. See [`Device::current_context`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CurrentContext {
    /// There is none.
    None,
    /// One that this crate works in.
    Own(Context),
    /// One that only other code knows, until [`Device::adopt_context`].
    Foreign(CUcontext),
}

impl Context {
    /// Runs `scope` with this context current on the thread, for other libraries' sake, and then
    /// puts back the one that was. Scopes nest, and this crate's calls on other contexts leave it
    /// current.
    #[doc(alias("cuCtxPushCurrent", "cuCtxPopCurrent"))]
    pub fn while_current<R>(&self, scope: impl FnOnce() -> R) -> Result<R> {
        let doing = "make the context current";
        self.raw_context().while_current(scope).map_err(|error| self.failure(&doing, error))
    }
}

impl Device {
    /// The context that this device's driver has current on this thread, on whichever GPU.
    #[doc(alias = "cuCtxGetCurrent")]
    pub fn current_context(&self) -> Result<CurrentContext> {
        // SAFETY: the pointer is valid for the write.
        let current = |d: &Driver| out(|raw| unsafe { d.cuCtxGetCurrent(raw) });
        let raw = self.platform.call("read the current context", current)?;
        Ok(match self.platform.context(raw) {
            Some(context) => CurrentContext::Own(context),
            None if raw.is_null() => CurrentContext::None,
            None => CurrentContext::Foreign(raw),
        })
    }
}
