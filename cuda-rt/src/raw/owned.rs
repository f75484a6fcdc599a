//! An object of the driver that is destroyed when it is dropped.

use std::sync::Arc;

use cuda_rt_sys::driver::*;

use super::{RawContext, out};
use crate::host_function::{drop_quietly, outside_host_function};
use crate::ownership::Ownership;

/// The driver function that destroys a `T`, such as `Driver::cuEventDestroy_v2`.
pub(crate) type Destructor<T> = unsafe fn(&Driver, T) -> Result<(), DriverError>;

/// A raw object that is destroyed on drop, under its own context, on whichever thread.
#[derive(Debug)]
pub(crate) struct Owned<T: Copy + Send + 'static> {
    pub(crate) raw_context: Arc<RawContext>,
    pub(crate) raw: T,
    destroy: Destructor<T>,
    ownership: Ownership,
}

impl<T: Copy + Send + 'static> Owned<T> {
    /// # Safety
    /// Calling `destroy` on `raw` must be sound whenever the result is dropped.
    pub(crate) unsafe fn new(
        raw_context: &Arc<RawContext>,
        raw: T,
        destroy: Destructor<T>,
    ) -> Self {
        // SAFETY: the caller's duty is the same.
        unsafe { Self::adopt(raw_context, raw, destroy, Ownership::Owned) }
    }

    /// An object that is destroyed only if `ownership` says so.
    ///
    /// # Safety
    /// As for [`Owned::new`].
    pub(crate) unsafe fn adopt(
        raw_context: &Arc<RawContext>,
        raw: T,
        destroy: Destructor<T>,
        ownership: Ownership,
    ) -> Self {
        Self { raw_context: raw_context.clone(), raw, destroy, ownership }
    }

    pub(crate) fn is_owned(&self) -> bool {
        matches!(self.ownership, Ownership::Owned)
    }

    /// Makes the object with a C function that gives it through a pointer.
    ///
    /// # Safety
    /// As for [`Owned::new`].
    pub(crate) unsafe fn create(
        raw_context: &Arc<RawContext>,
        create: impl FnOnce(&Driver, *mut T) -> Result<(), DriverError>,
        destroy: Destructor<T>,
    ) -> Result<Self, DriverError>
    where
        T: Default,
    {
        let raw = raw_context.call(|driver| out(|raw| create(driver, raw)))?;
        // SAFETY: the caller vouches for the destructor.
        Ok(unsafe { Self::new(raw_context, raw, destroy) })
    }
}

impl Owned<CUevent> {
    pub(crate) fn event(raw_context: &Arc<RawContext>, flags: u32) -> Result<Self, DriverError> {
        // SAFETY: an event may be destroyed while work that records or awaits it is pending.
        unsafe {
            Self::create(
                raw_context,
                |d, raw| d.cuEventCreate(raw, flags),
                Driver::cuEventDestroy_v2,
            )
        }
    }
}

impl Owned<CUstream> {
    /// A stream that does not synchronize with the default stream.
    pub(crate) fn stream(raw_context: &Arc<RawContext>) -> Result<Self, DriverError> {
        // SAFETY: a stream may be destroyed while it has work, which then runs to its end.
        unsafe {
            let create = |d: &Driver, raw| d.cuStreamCreate(raw, CU_STREAM_NON_BLOCKING);
            Self::create(raw_context, create, Driver::cuStreamDestroy_v2)
        }
    }
}

impl<T: Copy + Send + 'static> Drop for Owned<T> {
    fn drop(&mut self) {
        let raw_context = self.raw_context.clone();
        let raw = self.raw;
        let destroy = self.destroy;
        let ownership = std::mem::replace(&mut self.ownership, Ownership::Borrowed);
        outside_host_function(move || {
            if !matches!(ownership, Ownership::Owned) {
                return drop_quietly(ownership);
            }
            let _bound = raw_context.bind();
            // SAFETY: the constructor's caller vouched for it. If it fails, the context is
            // ruined, which the next wait reports.
            let _ = unsafe { destroy(&raw_context.driver, raw) };
        });
    }
}
