//! Contexts: the owners of streams, memory and loaded kernels.
//!
//! [`Context::new`] and [`Context::auto`] give a device's primary context, which other CUDA libraries
//! share. [`Device::new_context`] makes a separate one.

mod captures;
mod current;
mod limit;
mod open;
mod select;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use cuda_rt_compile::signature::with_rust_name;
use cuda_rt_compile::{Arch, Target};
use cuda_rt_sys::driver::*;
pub use current::CurrentContext;
pub use limit::Limit;
pub use open::{ContextOptions, Waiting};

use self::captures::Captures;
use crate::debug::Debugging;
use crate::device::{Device, Platform};
use crate::error::{Error, Result};
use crate::handle::{Handle, Tenure, lock, may_call_cuda, out, outside_host_function};
use crate::launch::Limits;
use crate::memory::Allocator;
use crate::module::ModuleCache;
use crate::order::{Reading, Reaper, Records, Stamp};

/// A device's state in this process: its memory, streams and loaded kernels.
///
/// A clone is the same context. Everything made in a context keeps it alive, and works on any
/// thread. Dropping the last of them waits for the work that is still running.
///
/// ```
/// # use cuda_rt::prelude::*;
/// let stream = Context::auto()?.new_stream()?;
/// let numbers = stream.upload(&[1, 2, 3])?;
/// assert_eq!(stream.download(&numbers)?, [1, 2, 3]);
/// # Ok::<(), cuda_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct Context(Arc<Shared>);

pub(crate) struct WeakContext(Weak<Shared>);

struct Shared {
    device: Device,
    handle: Arc<Handle>,
    target: Target,
    limits: Limits,
    debugging: Debugging,
    records: Records,
    captures: Captures,
    /// `None` only while the context is dropped.
    holdings: Option<Holdings>,
}

/// What the device may still be using when the last owner of a context goes.
struct Holdings {
    modules: ModuleCache,
    reaper: Reaper,
    allocator: Allocator,
}

impl Context {
    fn over(device: &Device, raw: CUcontext, tenure: Tenure) -> Result<Self> {
        let platform = &device.platform;
        let handle = Handle::new(platform.driver.clone(), raw, tenure);
        let (major, minor) = device.compute_capability()?;
        let target = match platform.driver.image_kind() {
            ImageKind::Cubin => Target::cubin(Arch::new(major, minor)).for_driver(platform.version),
            ImageKind::PtxWithLineInfo => Target::ptx(Arch::new(major, minor)),
        };
        let records = Records::default();
        let holdings = Holdings {
            modules: ModuleCache::default(),
            reaper: platform.call("set up a context", |_| Reaper::new(&handle, &records))?,
            allocator: Allocator::new(device, &handle)?,
        };
        Ok(Self(Arc::new(Shared {
            device: device.clone(),
            handle,
            target,
            limits: Limits::of(device)?,
            debugging: Debugging::from_environment(),
            records,
            captures: Captures::default(),
            holdings: Some(holdings),
        })))
    }

    /// The device that this context is on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Blocks until all work issued so far on any of the context's streams is done.
    ///
    /// While a graph is being captured, it leaves out work that only other libraries know of. A bad
    /// slice index belongs to its stream, and is reported here only if that stream was dropped.
    pub fn synchronize(&self) -> Result<()> {
        self.call("wait for the context", |driver| {
            self.reaper().wait_for_all()?;
            // SAFETY: the context is current.
            self.captures().unless_open(|| unsafe { driver.cuCtxSynchronize() }).unwrap_or(Ok(()))
        })?;
        let reported = self.reaper().report_of_dropped();
        self.collect();
        reported
    }

    /// The device's free memory, in bytes.
    pub fn free_memory(&self) -> Result<usize> {
        self.call("read the amount of free memory", |d| {
            // SAFETY: both pointers are valid for the write.
            out(|free| unsafe { d.cuMemGetInfo_v2(free, &mut 0) })
        })
    }

    /// Calls the driver with this context current. `doing` completes the words "could not".
    #[inline]
    pub(crate) fn call<R>(
        &self,
        doing: impl Display,
        call: impl FnOnce(&Driver) -> Result<R, DriverError>,
    ) -> Result<R> {
        self.handle().call(call).map_err(|error| self.failure(&doing, error))
    }

    /// Explains a failed driver call. No ordering lock may be held.
    #[cold]
    pub(crate) fn failure(&self, doing: &dyn Display, cause: DriverError) -> Error {
        let driver = &self.handle().driver;
        let mut error = Error::driver(driver, doing, cause);
        let report = driver.last_fault(self.handle().raw);
        if error.context_is_usable() {
            return match report {
                Some(report) => error.note(with_rust_name(&report, &doing.to_string())),
                None => error,
            };
        }
        let mut kernels = Vec::new();
        for timeline in self.reaper().timelines() {
            let lane = timeline.lock();
            let unfinished = lane.launched.iter().filter(|(_, n)| !timeline.has_finished(*n));
            kernels.extend(unfinished.map(|(kernel, _)| format!("`{}`", kernel.text())));
        }
        kernels.sort();
        kernels.dedup();
        let kernels = kernels.join(", ");
        if let Some(cause) = self.reaper().unreported() {
            error = error.with_likely_cause(&cause);
        }
        if let Some(report) = report {
            error = error.note(with_rust_name(&report, &kernels));
        }
        if !kernels.is_empty() {
            error = error.note(format_args!("Kernels in flight: {kernels}."));
        }
        error = error.note(
            "The context is ruined, with all others of its device: every later call on them fails \
             too, and only a new process recovers.",
        );
        if !self.debugging().is_synchronous() {
            error = error.note("To find the launch at fault, run with CUDA_RT_SYNCHRONOUS=1.");
        }
        match Backtrace::capture() {
            trace if trace.status() == BacktraceStatus::Captured => error.note(trace),
            _ => error,
        }
    }

    /// Reports what may have spoilt data that the host has read. See [`Reading::conclude`].
    pub(crate) fn conclude_read(&self, reading: Reading, copy: Option<Stamp>) -> Result<()> {
        reading.conclude(&self.platform().directory, self.reaper(), copy)
    }

    /// Releases what was dropped while the device still used it.
    pub(crate) fn collect(&self) {
        if may_call_cuda().is_ok() {
            self.reaper().collect(&self.platform().directory);
        }
    }

    pub(crate) fn downgrade(&self) -> WeakContext {
        WeakContext(Arc::downgrade(&self.0))
    }

    #[inline]
    pub(crate) fn handle(&self) -> &Arc<Handle> {
        &self.0.handle
    }

    #[inline]
    pub(crate) fn platform(&self) -> &Arc<Platform> {
        &self.0.device.platform
    }

    /// What kernels are compiled to for this context.
    pub(crate) fn target(&self) -> &Target {
        &self.0.target
    }

    #[inline]
    pub(crate) fn limits(&self) -> &Limits {
        &self.0.limits
    }

    #[inline]
    pub(crate) fn debugging(&self) -> &Debugging {
        &self.0.debugging
    }

    pub(crate) fn records(&self) -> &Records {
        &self.0.records
    }

    pub(crate) fn captures(&self) -> &Captures {
        &self.0.captures
    }

    #[inline]
    pub(crate) fn modules(&self) -> &ModuleCache {
        &self.holdings().modules
    }

    pub(crate) fn reaper(&self) -> &Reaper {
        &self.holdings().reaper
    }

    pub(crate) fn allocator(&self) -> &Allocator {
        &self.holdings().allocator
    }

    #[inline]
    fn holdings(&self) -> &Holdings {
        self.0.holdings.as_ref().expect("holdings are taken only by the destructor")
    }
}

impl WeakContext {
    fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub(crate) fn upgrade(&self) -> Option<Context> {
        self.0.upgrade().map(Context)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let (platform, Some(holdings)) = (self.device.platform.clone(), self.holdings.take())
        else {
            return;
        };
        let id = self.handle.id;
        outside_host_function(move || {
            // A wait fails if the context is ruined, and then nothing runs any more either.
            let _ = holdings.reaper.wait_for_all().or_else(|_| holdings.reaper.wait_for_all());
            holdings.reaper.collect(&platform.directory);
            lock(&platform.directory).forget_peers_of(id);
        });
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Context {}

impl Hash for Context {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.handle().id.hash(state);
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.handle().id;
        f.debug_struct("Context").field("id", &id).field("device", self.device()).finish()
    }
}
