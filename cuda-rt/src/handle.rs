//! Raw driver objects with an owner: binding a context, and releasing things on any thread.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cuda_rt_sys::driver::*;

use crate::debug::trace;
use crate::ownership::Ownership;

/// Locks a mutex whose data stays consistent if a holder panics.
#[inline(always)]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number that this process never hands out again, unlike an address.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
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

thread_local! {
    // None of these has a destructor, so they work while other thread-locals are dropped.
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
    /// The context that this crate left current on the thread, and its handle's id.
    static LEFT_CURRENT: Cell<Option<(CUcontext, u64)>> = const { Cell::new(None) };
    /// Whether the thread has a [`Bound`], whose context a further bind has to put back.
    static IS_BOUND: Cell<bool> = const { Cell::new(false) };
}

/// Runs `release` now or, inside a host function, where CUDA calls are banned, on another thread.
#[inline]
pub(crate) fn outside_host_function(release: impl FnOnce() + Send + 'static) {
    if !IN_HOST_FUNCTION.get() {
        return release();
    }
    // A failed spawn would drop the closure here, so it leaks instead.
    let release = std::mem::ManuallyDrop::new(release);
    let _ = std::thread::Builder::new()
        .name("cuda-rt release".into())
        .spawn(move || std::mem::ManuallyDrop::into_inner(release)());
}

/// Runs the user's code where it must neither call CUDA nor unwind. Gives a panic's message.
pub(crate) fn as_host_function(code: impl FnOnce()) -> Result<(), String> {
    let outer = IN_HOST_FUNCTION.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(code)).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let message = text.or(payload.downcast_ref().copied()).unwrap_or("no message").to_owned();
        drop_quietly(payload);
        message
    });
    IN_HOST_FUNCTION.set(outer);
    outcome
}

/// Drops a value of the user's inside an unrelated call, which its destructor must not unwind.
pub(crate) fn drop_quietly<T>(value: T) {
    // The payload's own destructor may panic too.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(value))).map_err(std::mem::forget);
}

/// Fails inside a host function.
#[inline]
pub(crate) fn may_call_cuda() -> Result<(), DriverError> {
    if IN_HOST_FUNCTION.get() {
        let function = "a CUDA call from inside a host closure";
        return Err(DriverError::new(function, CUDA_ERROR_NOT_PERMITTED));
    }
    Ok(())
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
pub(crate) struct Handle {
    pub(crate) driver: Arc<Driver>,
    pub(crate) raw: CUcontext,
    pub(crate) id: u64,
    pub(crate) tenure: Tenure,
}

impl Handle {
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

impl Drop for Handle {
    fn drop(&mut self) {
        let (driver, raw) = (self.driver.clone(), self.raw);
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

/// Keeps a context current. See [`Handle::bind`].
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

/// The driver function that destroys a `T`, such as `Driver::cuEventDestroy_v2`.
pub(crate) type Destructor<T> = unsafe fn(&Driver, T) -> Result<(), DriverError>;

/// A raw object that is destroyed on drop, under its own context, on whichever thread.
#[derive(Debug)]
pub(crate) struct Owned<T: Copy + Send + 'static> {
    pub(crate) handle: Arc<Handle>,
    pub(crate) raw: T,
    destroy: Destructor<T>,
    ownership: Ownership,
}

impl<T: Copy + Send + 'static> Owned<T> {
    /// # Safety
    /// Calling `destroy` on `raw` must be sound whenever the result is dropped.
    pub(crate) unsafe fn new(handle: &Arc<Handle>, raw: T, destroy: Destructor<T>) -> Self {
        // SAFETY: the caller's duty is the same.
        unsafe { Self::adopt(handle, raw, destroy, Ownership::Owned) }
    }

    /// An object that is destroyed only if `ownership` says so.
    ///
    /// # Safety
    /// As for [`Owned::new`].
    pub(crate) unsafe fn adopt(
        handle: &Arc<Handle>,
        raw: T,
        destroy: Destructor<T>,
        ownership: Ownership,
    ) -> Self {
        Self { handle: handle.clone(), raw, destroy, ownership }
    }

    pub(crate) fn is_owned(&self) -> bool {
        matches!(self.ownership, Ownership::Owned)
    }

    /// Makes the object with a C function that gives it through a pointer.
    ///
    /// # Safety
    /// As for [`Owned::new`].
    pub(crate) unsafe fn create(
        handle: &Arc<Handle>,
        create: impl FnOnce(&Driver, *mut T) -> Result<(), DriverError>,
        destroy: Destructor<T>,
    ) -> Result<Self, DriverError>
    where
        T: Default,
    {
        let raw = handle.call(|driver| out(|raw| create(driver, raw)))?;
        // SAFETY: the caller vouches for the destructor.
        Ok(unsafe { Self::new(handle, raw, destroy) })
    }
}

impl Owned<CUevent> {
    pub(crate) fn event(handle: &Arc<Handle>, flags: u32) -> Result<Self, DriverError> {
        // SAFETY: an event may be destroyed while work that records or awaits it is pending.
        unsafe {
            Self::create(handle, |d, raw| d.cuEventCreate(raw, flags), Driver::cuEventDestroy_v2)
        }
    }
}

impl Owned<CUstream> {
    /// A stream that does not synchronize with the default stream.
    pub(crate) fn stream(handle: &Arc<Handle>) -> Result<Self, DriverError> {
        // SAFETY: a stream may be destroyed while it has work, which then runs to its end.
        unsafe {
            let create = |d: &Driver, raw| d.cuStreamCreate(raw, CU_STREAM_NON_BLOCKING);
            Self::create(handle, create, Driver::cuStreamDestroy_v2)
        }
    }
}

impl<T: Copy + Send + 'static> Drop for Owned<T> {
    fn drop(&mut self) {
        let (handle, raw, destroy) = (self.handle.clone(), self.raw, self.destroy);
        let ownership = std::mem::replace(&mut self.ownership, Ownership::Borrowed);
        outside_host_function(move || {
            if !matches!(ownership, Ownership::Owned) {
                return drop_quietly(ownership);
            }
            let _bound = handle.bind();
            // SAFETY: the constructor's caller vouched for it. If it fails, the context is
            // ruined, which the next wait reports.
            let _ = unsafe { destroy(&handle.driver, raw) };
        });
    }
}
