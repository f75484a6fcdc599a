//! Raw handles, out and in.

use cuda_rt_sys::driver::*;

use crate::error::{Error, Result};
use crate::module::{Function, Module};
use crate::ownership::Ownership;
use crate::raw::{Owned, RawContext, Tenure, out};
use crate::{Context, Device, Event, Stream};

impl Device {
    /// The driver's handle.
    pub fn as_raw(&self) -> CUdevice {
        self.raw
    }

    /// The table of C functions behind this device, be it real or simulated.
    pub fn driver(&self) -> &Driver {
        &self.platform.driver
    }

    /// Works in a context that other code made on this device.
    ///
    /// The primary context, or one that is already a [`Context`], is simply shared, whatever
    /// `ownership` says.
    ///
    /// # Safety
    /// `raw` must be a live context of this device's driver, and stay so as `ownership` says.
    pub unsafe fn adopt_context(&self, raw: CUcontext, ownership: Ownership) -> Result<Context> {
        const DOING: &str = "adopt a context";
        refuse_null(DOING, raw.is_null())?;
        let borrowed = RawContext::new(self.platform.driver.clone(), raw, Tenure::BORROWED);
        // SAFETY: the context is current, and the pointer is valid for the write.
        let device = self.platform.call(DOING, |_| unsafe {
            borrowed.while_current(|| out(|device| self.driver().cuCtxGetDevice(device)))?
        })?;
        if device != self.raw {
            let ordinal = self.ordinal();
            return Err(Error::invalid(format_args!(
                "could not {DOING}: it is on GPU {device}, not on GPU {ordinal}"
            )));
        }
        if self.primary_is_active()? {
            let primary = self.primary_context()?;
            if primary.as_raw() == raw {
                return Ok(primary);
            }
        }
        Context::find_or_wrap(self, raw, Tenure::Other(ownership))
    }
}

impl Context {
    /// The driver's handle, which is valid while this context is alive.
    pub fn as_raw(&self) -> CUcontext {
        self.raw_context().raw
    }

    /// Issues work to a stream that other code made in this context.
    ///
    /// The null handle and `CU_STREAM_LEGACY` are the legacy default stream. So is
    /// `CU_STREAM_PER_THREAD`, since a [`Stream`] may move between threads: work on the legacy
    /// stream is ordered with that on every thread's default stream, in both directions.
    ///
    /// # Safety
    /// `raw` must be a live stream, and stay so as `ownership` says, until the last clone of the
    /// result is dropped. Other code must not capture it while it is in use here.
    pub unsafe fn adopt_stream(&self, raw: CUstream, ownership: Ownership) -> Result<Stream> {
        const DOING: &str = "adopt a stream";
        let is_default = raw.is_null() || raw == CU_STREAM_LEGACY || raw == CU_STREAM_PER_THREAD;
        let (raw, ownership) = match ownership {
            Ownership::Owned if is_default => (CU_STREAM_LEGACY, Ownership::Borrowed),
            _ if is_default => (CU_STREAM_LEGACY, ownership),
            _ => (raw, ownership),
        };
        // SAFETY: the stream is alive, and the pointer is valid for the write.
        let home = self.call(DOING, |d| out(|home| unsafe { d.cuStreamGetCtx(raw, home) }))?;
        if home != self.as_raw() {
            return Err(Error::invalid(format_args!(
                "could not {DOING}: it belongs to {home:?}, not to {:?}; adopt that context first",
                self.as_raw()
            )));
        }
        // SAFETY: a stream may be destroyed while it has work, and the caller vouches for the rest.
        let stream =
            unsafe { Owned::adopt(self.raw_context(), raw, Driver::cuStreamDestroy_v2, ownership) };
        self.collect();
        Stream::from_raw(self, stream, None)
    }

    /// Waits for, times or records an event that other code made in this context.
    ///
    /// # Safety
    /// `raw` must be a live event of this context, and stay so as `ownership` says, until the result
    /// and the graphs that captured it are dropped.
    pub unsafe fn adopt_event(&self, raw: CUevent, ownership: Ownership) -> Result<Event> {
        refuse_null("adopt an event", raw.is_null())?;
        // SAFETY: an event may be destroyed while work on it is pending.
        let event =
            unsafe { Owned::adopt(self.raw_context(), raw, Driver::cuEventDestroy_v2, ownership) };
        Ok(Event::reusable(self, event, true))
    }

    /// Launches the kernels of a module that other code loaded into this context.
    ///
    /// # Safety
    /// `raw` must be a module of this context, and stay loaded as `ownership` says, until the
    /// result and its kernels are dropped and their launches are done.
    pub unsafe fn adopt_module(&self, raw: CUmodule, ownership: Ownership) -> Result<Module> {
        refuse_null("adopt a module", raw.is_null())?;
        // SAFETY: the module's resource keeps it until its work ends.
        let module =
            unsafe { Owned::adopt(self.raw_context(), raw, Driver::cuModuleUnload, ownership) };
        Ok(Module::from_raw(self, module))
    }
}

impl Stream {
    /// The driver's handle, which is valid while this stream is alive.
    ///
    /// Work that is issued through it is not tracked: for that, see [`Stream::foreign_work`].
    pub fn as_raw(&self) -> CUstream {
        self.raw()
    }
}

impl Function {
    /// The driver's handle, which is valid while this function is alive.
    pub fn as_raw(&self) -> CUfunction {
        self.loaded.raw
    }
}

fn refuse_null(doing: &str, is_null: bool) -> Result<()> {
    if is_null {
        return Err(Error::invalid(format_args!("could not {doing}: the handle is null")));
    }
    Ok(())
}
