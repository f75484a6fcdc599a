//! Closures that run on the host, in a stream's order.

use std::ffi::c_void;
use std::iter::{empty, once};
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;

use super::Stream;
use crate::error::{Error, Result};
use crate::host_function::as_host_function;
use crate::order::{Access, Coverage, Ledger, Resource, Scope};
use crate::sync::lock;

const DOING: &str = "enqueue a host closure";

impl Stream {
    /// Runs `closure` on a thread of the driver, after the work issued so far and before later work.
    ///
    /// CUDA allows no calls from there: this crate's return an error, but dropping its resources is
    /// fine. Closures of different streams may take turns on one thread, so keep them short. A
    /// panic is caught, and the stream's next wait reports it. If the device faults first, the
    /// closure is dropped without running. To capture one, see [`Stream::run_on_host_repeatable`].
    ///
    /// ```
    /// # use cuda_rt::prelude::*;
    /// # let stream = Context::auto()?.new_stream()?;
    /// let (sender, receiver) = std::sync::mpsc::channel();
    /// let zeros = stream.zeros::<u8>(1024)?;
    /// stream.run_on_host(move || sender.send("filled").unwrap())?;
    /// assert_eq!(receiver.recv(), Ok("filled"));
    /// # Ok::<(), cuda_rt::Error>(())
    /// ```
    #[doc(alias = "cuLaunchHostFunc")]
    pub fn run_on_host(&self, closure: impl FnOnce() + Send + 'static) -> Result<()> {
        self.add_callback(|status, _| {
            if status == CUDA_SUCCESS {
                closure();
            }
        })
    }

    /// Like [`Stream::run_on_host`], but `closure` always runs, and is told what went wrong before
    /// it. The stream's next wait reports that too.
    #[doc(alias = "cuStreamAddCallback")]
    pub fn on_completion(&self, closure: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        self.add_callback(|code, before| {
            let fault = || Error::status("finish the work", "the device", code);
            closure(match (code, before.peek()) {
                (CUDA_SUCCESS, incident) => incident.map_or(Ok(()), Err),
                (_, Some(cause)) => Err(fault().with_likely_cause(&cause)),
                (_, None) => Err(fault()),
            });
        })
    }

    /// Like [`Stream::run_on_host`], but it can be captured. The graph then owns `closure`, and runs
    /// it at each launch. After the graph is dropped, the next wait that finds it done drops that.
    pub fn run_on_host_repeatable(&self, closure: impl FnMut() + Send + 'static) -> Result<()> {
        if self.recording().is_none() {
            return self.run_on_host(closure);
        }
        let ledger = self.timeline().ledger.clone();
        ledger.arm();
        let node = Arc::new(Repeatable { closure: Mutex::new(Box::new(closure)), ledger });
        let data = Arc::as_ptr(&node).cast_mut().cast();
        let owner = Resource::object(self.context().keeper(), node, None);
        self.try_enqueue(once(owner.used(Access::Read)), |driver, stream, _| {
            // SAFETY: the graph keeps the resource, and so the node, until its last launch is done.
            unsafe { driver.cuLaunchHostFunc(stream, Some(Repeatable::run), data) }
        })
        .map_err(|refusal| self.explain(&DOING, refusal, |_| "the closure".into()))
    }

    /// Runs `callback` exactly once, with the stream's status. `cuLaunchHostFunc` would skip it
    /// after a fault, and so leak it.
    fn add_callback(
        &self,
        callback: impl FnOnce(CUresult, &Coverage) + Send + 'static,
    ) -> Result<()> {
        if self.recording().is_some() {
            return Err(Error::invalid(format_args!(
                "could not {DOING}: it runs only once, and a graph can be launched many times; \
                 use `run_on_host_repeatable`"
            )));
        }
        let ledger = self.timeline().ledger.clone();
        ledger.arm();
        // A refused closure is dropped from here, after the stream's lock is released.
        let mut callback = Some(callback);
        let mut refused = None;
        self.try_enqueue(empty(), |driver, stream, state| {
            let number = state.issued;
            let before = self.timeline().coverage(state, number, Scope::Stream);
            let callback = callback.take();
            let run: Callback = Box::new(move |status| {
                let call = || callback.into_iter().for_each(|callback| callback(status, &before));
                if let Err(message) = as_host_function(call) {
                    ledger.raise_panic(Some(number), message);
                }
                // After a fault this may be the last owner of pinned memory.
                let _ = as_host_function(|| drop((ledger, before)));
            });
            // SAFETY: the stream is alive, and its context is current.
            unsafe { add_raw_callback(driver, stream, run) }.map_err(|(error, run)| {
                refused = Some(run);
                error
            })
        })
        .map_err(|refusal| self.explain(&DOING, refusal, |_| String::new()))
    }
}

/// What runs on the driver's thread. It must not unwind, call CUDA or take an ordering lock
/// other than a ledger's.
pub(super) type Callback = Box<dyn FnOnce(CUresult) + Send>;

/// Enqueues `callback`, or hands it back.
///
/// # Safety
/// The stream must be alive, and its context current.
pub(super) unsafe fn add_raw_callback(
    driver: &Driver,
    stream: CUstream,
    callback: Callback,
) -> Result<(), (DriverError, Callback)> {
    unsafe extern "C" fn run(_: CUstream, status: CUresult, data: *mut c_void) {
        // SAFETY: `data` is the box from below, and the driver calls this once.
        let callback = unsafe { Box::from_raw(data.cast::<Callback>()) };
        callback(status);
    }
    let data = Box::into_raw(Box::new(callback));
    // SAFETY: the box belongs to the callback, unless the driver refuses that.
    unsafe {
        let added = driver.cuStreamAddCallback(stream, Some(run), data.cast(), 0);
        added.map_err(|error| (error, *Box::from_raw(data)))
    }
}

/// The data of a graph's host node.
struct Repeatable {
    closure: Mutex<Box<dyn FnMut() + Send>>,
    ledger: Arc<Ledger>,
}

impl Repeatable {
    unsafe extern "C" fn run(data: *mut c_void) {
        // SAFETY: `data` is a node that its graph keeps alive.
        let node = unsafe { &*data.cast::<Self>() };
        if let Err(message) = as_host_function(|| lock(&node.closure)()) {
            node.ledger.raise_panic(None, message);
        }
    }
}
