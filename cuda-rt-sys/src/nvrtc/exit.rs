//! Lets a process exit while one of its threads is compiling.
//!
//! `exit` runs NVRTC's static destructors, and a thread that is still inside the library then
//! crashes the process. An exit handler therefore cancels compilations and waits for them to end.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

/// The longest that an exit is held up. A forked child waits for threads that it does not have.
const PATIENCE: Duration = Duration::from_secs(10);

/// Handlers run last to first, and NVRTC adds destructors as it first uses each of its parts. So
/// ours is added again at this many of the first opportunities.
const REGISTRATIONS: u32 = 64;

static EXITING: AtomicBool = AtomicBool::new(false);
static VISITORS: Mutex<usize> = Mutex::new(0);
static VISITOR_LEFT: Condvar = Condvar::new();

/// A thread's stay inside NVRTC.
pub(super) struct Visit(());

impl Visit {
    pub(super) fn begin() -> Self {
        register();
        let mut visitors = VISITORS.lock().unwrap_or_else(PoisonError::into_inner);
        if EXITING.load(Ordering::SeqCst) {
            drop(visitors);
            wait_if_exiting();
            visitors = VISITORS.lock().unwrap_or_else(PoisonError::into_inner);
        }
        *visitors += 1;
        Self(())
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        register();
        *VISITORS.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        VISITOR_LEFT.notify_all();
        wait_if_exiting();
    }
}

/// The callback for `nvrtcSetFlowCallback`, which cancels by returning 1.
pub(super) extern "C" fn should_cancel(_: *mut c_void, _: *mut c_void) -> c_int {
    register();
    EXITING.load(Ordering::SeqCst).into()
}

/// The process should end before this thread reports a cancellation or starts another visit.
fn wait_if_exiting() {
    if EXITING.load(Ordering::SeqCst) {
        thread::sleep(PATIENCE);
    }
}

fn register() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
    }
    static LEFT: AtomicU32 = AtomicU32::new(REGISTRATIONS);
    if LEFT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok() {
        atexit(at_exit);
    }
}

extern "C" fn at_exit() {
    if !EXITING.swap(true, Ordering::SeqCst) {
        let visitors = VISITORS.lock().unwrap_or_else(PoisonError::into_inner);
        drop(VISITOR_LEFT.wait_timeout_while(visitors, PATIENCE, |visitors| *visitors > 0));
    }
}
