//! A raw context, and making it current on a thread.

use std::cell::Cell;
use std::sync::Arc;

use cuda_rt_sys::driver::*;

use super::out;
use crate::host_function::{may_call_cuda, outside_host_function};
use crate::ownership::Ownership;
use crate::sync::unique_id;
use crate::trace::trace;

thread_local! {
    // Neither has a destructor, so they work while other thread-locals are dropped.
    /// The context that this crate left current on the thread, and its id.
    static LEFT_CURRENT: Cell<Option<(CUcontext, u64)>> = const { Cell::new(None) };
    /// Whether the thread has a [`Bound`], whose context a further bind has to put back.
    static IS_BOUND: Cell<bool> = const { Cell::new(false) };
}

/// How a context is given up.
#[derive(Clone, Debug)]
pub(crate) enum Tenure {
    /// The device's primary context, retained once.
    Primary(CUdevice),
    Other(Ownership),
}

impl Tenure {
    pub(crate) const BORROWED: Self = Self::Other(Ownership::Borrowed);
}

/// A raw context, and the driver that it belongs to. It outlives everything made in it.
#[derive(Debug)]
pub(crate) struct RawContext {
    pub(crate) driver: Arc<Driver>,
    pub(crate) raw: CUcontext,
    pub(crate) id: u64,
    pub(crate) tenure: Tenure,
}

impl RawContext {
    pub(crate) fn new(driver: Arc<Driver>, raw: CUcontext, tenure: Tenure) -> Arc<Self> {
        Arc::new(Self { driver, raw, id: unique_id(), tenure })
    }

    /// Makes the context current until the guard is dropped.
    ///
    /// A context that other code or an enclosing guard made current is put back then. If there was
    /// none, this one stays, which makes the next call cheaper.
    #[inline]
    pub(crate) fn bind(&self) -> Result<Bound<'_>, DriverError> {
        may_call_cuda()?;
        // SAFETY: the pointer is valid for the write.
        let current = out(|raw| unsafe { self.driver.cuCtxGetCurrent(raw) })?;
        let left = LEFT_CURRENT.get().filter(|(raw, _)| *raw == current);
        // The id tells this context from a destroyed one at the same address.
        let is_current = current == self.raw && left.is_none_or(|(_, id)| id == self.id);
        let must_restore = IS_BOUND.get() || (!current.is_null() && left.is_none());
        let pushed = if is_current { None } else { self.switch(must_restore)? };
        Ok(Bound { pushed, is_nested: IS_BOUND.replace(true) })
    }

    /// Gives the driver, if the context has to be popped again.
    #[cold]
    fn switch(&self, must_restore: bool) -> Result<Option<&Driver>, DriverError> {
        trace(format_args!("make context {} current", self.id));
        if must_restore {
            // SAFETY: the context lives as long as `self`.
            unsafe { self.driver.cuCtxPushCurrent_v2(self.raw)? };
            return Ok(Some(&self.driver));
        }
        // SAFETY: as above.
        unsafe { self.driver.cuCtxSetCurrent(self.raw)? };
        LEFT_CURRENT.set(Some((self.raw, self.id)));
        Ok(None)
    }

    /// Runs `scope` with the context pushed, as other code would, so that binds in it put it back.
    pub(crate) fn while_current<R>(&self, scope: impl FnOnce() -> R) -> Result<R, DriverError> {
        struct Restore(Option<(CUcontext, u64)>);
        impl Drop for Restore {
            fn drop(&mut self) {
                LEFT_CURRENT.set(self.0);
            }
        }
        may_call_cuda()?;
        let _pushed = Bound { pushed: self.switch(true)?, is_nested: IS_BOUND.replace(true) };
        let _restore = Restore(LEFT_CURRENT.take());
        Ok(scope())
    }

    /// Calls the driver with the context current.
    #[inline]
    pub(crate) fn call<R>(
        &self,
        call: impl FnOnce(&Driver) -> Result<R, DriverError>,
    ) -> Result<R, DriverError> {
        let _bound = self.bind()?;
        call(&self.driver)
    }
}

impl Drop for RawContext {
    fn drop(&mut self) {
        let driver = self.driver.clone();
        let raw = self.raw;
        let tenure = std::mem::replace(&mut self.tenure, Tenure::BORROWED);
        // SAFETY: everything made in the context holds this handle, so nothing uses it any more.
        outside_host_function(move || unsafe {
            let _ = match tenure {
                Tenure::Primary(device) => driver.cuDevicePrimaryCtxRelease_v2(device),
                Tenure::Other(Ownership::Owned) => driver.cuCtxDestroy_v2(raw),
                Tenure::Other(_) => Ok(()),
            };
        });
    }
}

/// Keeps a context current. See [`RawContext::bind`].
pub(crate) struct Bound<'a> {
    pushed: Option<&'a Driver>,
    is_nested: bool,
}

impl Drop for Bound<'_> {
    #[inline]
    fn drop(&mut self) {
        IS_BOUND.set(self.is_nested);
        if let Some(driver) = self.pushed {
            // SAFETY: the pointer is valid for the write.
            let _ = out(|popped| unsafe { driver.cuCtxPopCurrent_v2(popped) });
        }
    }
}
