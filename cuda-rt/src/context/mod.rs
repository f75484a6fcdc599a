//! Contexts: the owners of streams, memory and loaded kernels.
//!
//! [`Context::new`] and [`Context::auto`] give a device's primary context, which other CUDA libraries
//! share. [`Device::new_context`] makes a separate one.

mod allocator;
mod captures;
mod current;
mod failure;
mod limit;
mod loaded;
mod module_cache;
mod open;
mod select;
mod staging;

use std::any::Any;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use cuda_rt_compile::{Arch, Target};
use cuda_rt_sys::driver::*;
pub use current::CurrentContext;
pub use limit::Limit;
pub use open::{ContextOptions, Waiting};

pub(crate) use self::allocator::Allocator;
use self::captures::Captures;
pub(crate) use self::loaded::{Guard, Loaded, Signature};
use self::module_cache::ModuleCache;
pub(crate) use self::staging::{Part, Route, SLAB_BYTES};
use crate::debug::{CHECK_VARIABLE, Debugging, is_switched_on};
use crate::device::{Device, LaunchLimits, Platform};
use crate::error::Result;
use crate::host_function::{may_call_cuda, outside_host_function};
use crate::order::{
    BlockCache, Directory, Keeper, Ranked, Reading, Reaper, Records, Resource, Stamp, Timeline,
};
use crate::raw::{Owned, RawContext, Tenure, out};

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
    raw_context: Arc<RawContext>,
    target: Target,
    limits: LaunchLimits,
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
    fn from_raw(device: &Device, raw: CUcontext, tenure: Tenure) -> Result<Self> {
        let platform = &device.platform;
        let raw_context = RawContext::new(platform.driver.clone(), raw, tenure);
        let (major, minor) = device.compute_capability()?;
        let mut target = match platform.driver.image_kind() {
            ImageKind::Cubin => Target::cubin(Arch::new(major, minor)).for_driver(platform.version),
            ImageKind::PtxWithLineInfo => Target::ptx(Arch::new(major, minor)),
        };
        if is_switched_on(CHECK_VARIABLE) {
            target = target.guarding_all();
        }
        let records = Records::default();
        let holdings = Holdings {
            modules: ModuleCache::default(),
            reaper: platform.call("set up a context", |_| Reaper::new(&raw_context, &records))?,
            allocator: Allocator::new(device, &raw_context)?,
        };
        Ok(Self(Arc::new(Shared {
            device: device.clone(),
            raw_context,
            target,
            limits: LaunchLimits::of(device)?,
            debugging: Debugging::from_environment(),
            records,
            captures: Captures::default(),
            holdings: Some(holdings),
        })))
    }

    /// The device that this context is on.
    #[doc(alias = "cuCtxGetDevice")]
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Blocks until all work issued so far on any of the context's streams is done.
    ///
    /// While a graph is being captured, it leaves out work that only other libraries know of. A bad
    /// slice index belongs to its stream, and is reported here only if that stream was dropped.
    #[doc(alias = "cuCtxSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        self.free_all_spares();
        self.call("wait for the context", |driver| {
            self.reaper().wait_for_all()?;
            self.wait_for_other_libraries(driver)
        })?;
        let reported = self.reaper().report_of_dropped();
        self.collect();
        reported
    }

    /// Waits for all work in the context, which is current, unless a capture is open.
    fn wait_for_other_libraries(&self, driver: &Driver) -> Result<(), DriverError> {
        let everything = Owned::event(self.raw_context(), CU_EVENT_DISABLE_TIMING)?;
        // SAFETY: the context and the event are alive.
        let record = || unsafe { driver.cuCtxRecordEvent(self.raw_context().raw, everything.raw) };
        match self.captures().unless_open(record) {
            None => Ok(()),
            // SAFETY: the event is alive.
            Some(Ok(())) => unsafe { driver.cuEventSynchronize(everything.raw) },
            // Before CUDA 12.5 only the wait itself covers a context, so a capture has to follow it.
            Some(Err(error)) if error.required_version().is_some() => {
                // SAFETY: the context is current.
                let wait = || unsafe { driver.cuCtxSynchronize() };
                self.captures().unless_open(wait).unwrap_or(Ok(()))
            }
            Some(Err(error)) => Err(error),
        }
    }

    /// The device's free memory, in bytes.
    #[doc(alias = "cuMemGetInfo")]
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
        self.raw_context().call(call).map_err(|error| self.failure(&doing, error))
    }

    /// Reports what may have spoilt data that the host has read. See [`Reading::conclude`].
    pub(crate) fn conclude_read(&self, reading: Reading, copy: Option<Stamp>) -> Result<()> {
        reading.conclude(self.directory(), self.reaper(), copy)
    }

    /// Releases what was dropped while the device still used it.
    pub(crate) fn collect(&self) {
        if may_call_cuda().is_ok() {
            self.reaper().collect(self.directory());
        }
    }

    /// A buffer's resource and address, if `timeline`'s stream has cached a block of `bytes`.
    #[inline]
    pub(crate) fn take_spare(
        &self,
        timeline: &Timeline,
        bytes: usize,
    ) -> Option<(Arc<Resource>, u64)> {
        may_call_cuda().ok()?;
        let spare = timeline.take_spare(&self.0, bytes)?;
        self.allocator().note_taken(bytes);
        Some(spare)
    }

    /// Hands the blocks that `timeline`'s stream has cached back to the pool.
    #[inline]
    pub(crate) fn free_spares(&self, timeline: &Timeline) {
        if may_call_cuda().is_ok() {
            timeline.free_spares(&*self.0);
        }
    }

    /// The same, for every stream.
    pub(crate) fn free_all_spares(&self) {
        self.reaper().timelines().iter().for_each(|timeline| self.free_spares(timeline));
    }

    /// This context, as its resources hold it.
    #[inline]
    pub(crate) fn keeper(&self) -> Arc<dyn Keeper> {
        self.0.clone()
    }

    /// The context that `resource` was made in, unless it belongs to that context's cache.
    pub(crate) fn of_resource(resource: &Resource) -> Option<Self> {
        let keeper: Arc<dyn Any + Send + Sync> = resource.keeper()?.clone();
        keeper.downcast().ok().map(Self)
    }

    /// Who may use what, across all contexts of this one's driver.
    #[inline]
    pub(crate) fn directory(&self) -> &Ranked<Directory> {
        &self.platform().directory
    }

    pub(crate) fn downgrade(&self) -> WeakContext {
        WeakContext(Arc::downgrade(&self.0))
    }

    #[inline]
    pub(crate) fn raw_context(&self) -> &Arc<RawContext> {
        &self.0.raw_context
    }

    #[inline]
    pub(crate) fn platform(&self) -> &Arc<Platform> {
        &self.0.device.platform
    }

    /// What kernels are compiled to for this context.
    pub(crate) fn target(&self) -> &Target {
        &self.0.target
    }

    /// Runs `load`, which compiles for a target and loads the image, until the driver takes one.
    pub(crate) fn with_accepted_image<R>(&self, load: impl Fn(&Target) -> Result<R>) -> Result<R> {
        let mut target = *self.target();
        let first_refusal = match load(&target) {
            Err(error) if error.is_refused_image() => error,
            other => return other,
        };
        loop {
            target = target.next_best();
            match load(&target) {
                Ok(loaded) => return Ok(loaded),
                Err(error) if error.is_refused_image() => {}
                // The compiler has run out of images.
                Err(_) => return Err(first_refusal),
            }
        }
    }

    #[inline]
    pub(crate) fn limits(&self) -> &LaunchLimits {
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
        &self.0.holdings().modules
    }

    pub(crate) fn reaper(&self) -> &Reaper {
        &self.0.holdings().reaper
    }

    pub(crate) fn allocator(&self) -> &Allocator {
        &self.0.holdings().allocator
    }
}

impl Shared {
    #[inline]
    fn holdings(&self) -> &Holdings {
        self.holdings.as_ref().expect("holdings are taken only by the destructor")
    }
}

impl Keeper for Shared {
    fn raw_context(&self) -> &RawContext {
        &self.raw_context
    }

    fn directory(&self) -> &Arc<Ranked<Directory>> {
        &self.device.platform.directory
    }

    fn reaper(&self) -> &Reaper {
        &self.holdings().reaper
    }

    #[inline]
    fn block_cache(&self) -> &BlockCache {
        &self.holdings().allocator.cache
    }

    fn note_freed(&self, bytes: usize) {
        self.holdings().allocator.note_freed(bytes);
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
        let id = self.raw_context.id;
        outside_host_function(move || {
            // A wait fails if the context is ruined, and then nothing runs any more either.
            let _ = holdings.reaper.wait_for_all().or_else(|_| holdings.reaper.wait_for_all());
            holdings.reaper.collect(&platform.directory);
            platform.directory.lock().forget_peers_of(id);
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
        self.raw_context().id.hash(state);
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.raw_context().id;
        f.debug_struct("Context").field("id", &id).field("device", self.device()).finish()
    }
}
