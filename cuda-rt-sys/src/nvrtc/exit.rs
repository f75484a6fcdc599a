//! Lets a process exit while one of its threads is compiling.
//!
//! `exit` runs NVRTC's static destructors, and a thread that is still inside the library then
//! crashes the process. An exit handler therefore cancels compilations and waits for them to end.
//!
//! It has to run before any of NVRTC's, which are added while it loads and all through its first
//! compilation. On Linux only the exiting thread's thread-locals are sure to come first, so the
//! main thread has one that calls the handler. For other threads it is added again and again.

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
    static LEFT: AtomicU32 = AtomicU32::new(REGISTRATIONS);
    if LEFT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok() {
        // SAFETY: the handler may run at any time.
        unsafe { libc::atexit(at_exit) };
    }
}

extern "C" fn at_exit() {
    if !EXITING.swap(true, Ordering::SeqCst) {
        let visitors = VISITORS.lock().unwrap_or_else(PoisonError::into_inner);
        drop(VISITOR_LEFT.wait_timeout_while(visitors, PATIENCE, |visitors| *visitors > 0));
    }
}

/// Runs on the main thread before `main`, since that thread may never call this crate.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN_THREAD: extern "C" fn() = {
    struct EndsWithProcess;

    impl Drop for EndsWithProcess {
        fn drop(&mut self) {
            at_exit();
        }
    }

    extern "C" fn watch() {
        thread_local!(static SENTINEL: EndsWithProcess = const { EndsWithProcess });
        // Any thread may load a shared library, and the end of that thread ends nothing else.
        // SAFETY: the call takes no argument.
        if unsafe { libc::syscall(libc::SYS_gettid) } == std::process::id().into() {
            SENTINEL.with(|_| ());
        }
    }
    watch
};
