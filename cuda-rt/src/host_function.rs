//! The user's code on the driver's threads, where CUDA allows no calls and nothing may unwind.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_rt_sys::driver::{CUDA_ERROR_NOT_PERMITTED, DriverError};

thread_local! {
    // It has no destructor, so it works while other thread-locals are dropped.
    static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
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

/// Whether this thread is inside [`as_host_function`].
#[inline]
pub(crate) fn is_in_host_function() -> bool {
    IN_HOST_FUNCTION.get()
}

/// Inside a host function, gives the refusal that CUDA may give to the first call made there.
#[inline]
pub(crate) fn may_call_cuda() -> Result<(), DriverError> {
    if is_in_host_function() {
        return Err(DriverError::new("cuCtxGetCurrent", CUDA_ERROR_NOT_PERMITTED));
    }
    Ok(())
}
