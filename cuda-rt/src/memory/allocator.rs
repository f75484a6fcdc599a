//! Where a context's buffers come from: a driver pool of its own, and what that pool keeps.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;

use super::Span;
use super::pool::Pool;
use super::staging::Staging;
use crate::error::{Bytes, Error, ErrorKind, Result};
use crate::handle::{Handle, Owned, lock, out};
use crate::order::{Mapping, Reach, Release, Resource};
use crate::{Context, Device, Stream};

/// Beyond its live buffers, the pool keeps at most this part of the device's memory.
const KEPT_FRACTION: usize = 16;
/// An allocation outside the pools stops to free dropped ones when they add up to this.
const MAX_POSTPONED: usize = 256 << 20;

pub(crate) struct Allocator {
    /// `None` on a device without stream-ordered allocation.
    pool: Option<Arc<Pool>>,
    pub(super) staging: Staging,
    total: usize,
    /// The size of the pool's live buffers.
    live: AtomicUsize,
    /// The driver's release threshold counts live buffers too, so it follows them in steps. This is
    /// the size that it allows for, which is at most `live`.
    allowed_for: AtomicUsize,
    /// False once the user has set a threshold. Held while the threshold changes.
    follows_live: Mutex<bool>,
}

impl Allocator {
    pub(crate) fn new(device: &Device, handle: &Arc<Handle>) -> Result<Self> {
        let total = device.total_memory()?;
        let create = |_: &Driver| {
            let pool = Pool::new(handle, device)?;
            pool.set(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (total / KEPT_FRACTION) as u64)?;
            Ok(pool)
        };
        let pool = match device.limit(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? {
            0 => None,
            _ => Some(device.platform.call("create a memory pool", create)?),
        };
        let (live, allowed_for) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Ok(Self {
            pool,
            staging: Staging::default(),
            total,
            live,
            allowed_for,
            follows_live: Mutex::new(true),
        })
    }

    pub(super) fn pool(&self) -> Option<&Arc<Pool>> {
        self.pool.as_ref()
    }

    /// Lets `device` address all buffers of the pool.
    pub(super) fn open_to(&self, device: &Device) -> Result<(), DriverError> {
        self.pool.as_ref().map_or(Ok(()), |pool| pool.open_to(device.raw))
    }

    /// Allocates `bytes` in `stream`'s order, from `pool` or else the context's own.
    pub(super) fn allocate(
        &self,
        stream: &Stream,
        pool: Option<&Arc<Pool>>,
        bytes: usize,
    ) -> Result<Span> {
        if bytes == 0 {
            return Ok(Span { resource: None, address: 0, len: 0 });
        }
        // An allocation is never part of a graph: it happens once, now.
        let stream = stream.recording().map_or(stream, |recording| &recording.origin);
        let context = stream.context();
        match pool.or(self.pool.as_ref()) {
            Some(pool) => context.allocate_on_device(bytes, || self.take(stream, pool, bytes)),
            None => context.allocate_plain(bytes),
        }
    }

    fn take(&self, stream: &Stream, pool: &Arc<Pool>, bytes: usize) -> Result<Span> {
        let context = stream.context();
        let readable = Bytes(bytes);
        let doing = format_args!("allocate {readable}");
        // Growing the pool takes a while, so this runs under no lock.
        let address = context.call(doing, |d| {
            // SAFETY: the pool and the stream are alive, and the pointer is valid.
            out(|at| unsafe { d.cuMemAllocFromPoolAsync(at, bytes, pool.raw.raw, stream.raw()) })
        })?;
        let counted = self.owns(pool);
        let reach = if counted { Reach::Peers } else { Reach::Mapped(pool.clone()) };
        let range = address..address + bytes as u64;
        let resource = Resource::pooled(context, stream.timeline(), range, reach, counted)?;
        if counted {
            self.note_live(self.live.fetch_add(bytes, Relaxed) + bytes);
        }
        if stream.is_observed() {
            stream.observe(&doing)?;
        }
        Ok(Span { resource: Some(resource), address, len: bytes })
    }

    fn owns(&self, pool: &Pool) -> bool {
        self.pool.as_ref().is_some_and(|own| own.raw.raw == pool.raw.raw)
    }

    /// Notes that a buffer of the pool was dropped.
    #[inline]
    pub(crate) fn note_freed(&self, bytes: usize) {
        self.note_live(self.live.fetch_sub(bytes, Relaxed) - bytes);
    }

    #[inline]
    fn note_live(&self, live: usize) {
        let (allowed_for, step) = (self.allowed_for.load(Relaxed), self.total / KEPT_FRACTION / 2);
        if !(allowed_for..allowed_for + step).contains(&live) {
            self.move_threshold(step);
        }
    }

    #[cold]
    fn move_threshold(&self, step: usize) {
        let follows_live = lock(&self.follows_live);
        // The middle of the step leaves room for small changes either way.
        let allowed_for = self.live.load(Relaxed).saturating_sub(step / 2);
        self.allowed_for.store(allowed_for, Relaxed);
        if let Some(pool) = self.pool.as_ref().filter(|_| *follows_live) {
            let threshold = allowed_for + self.total / KEPT_FRACTION;
            // A stale threshold costs only speed.
            let _ = pool.set(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, threshold as u64);
        }
    }

    /// Stops moving the release threshold, if `pool` is the context's own.
    pub(super) fn leave_threshold_of(&self, pool: &Pool) {
        if self.owns(pool) {
            *lock(&self.follows_live) = false;
        }
    }
}

impl Context {
    /// Allocates device memory outside the pools. `bytes` is not zero.
    pub(super) fn allocate_plain(&self, bytes: usize) -> Result<Span> {
        let readable = Bytes(bytes);
        let doing = format_args!("allocate {readable}");
        let memory = self.allocate_outside_pools(bytes, || {
            // SAFETY: the memory is freed only after the work that uses it.
            self.call(doing, |_| unsafe {
                let allocate = |d: &Driver, address| d.cuMemAlloc_v2(address, bytes);
                Owned::create(self.handle(), allocate, Driver::cuMemFree_v2)
            })
        })?;
        let address = memory.raw;
        let resource = Resource::memory(self, address, bytes, Release::Blocking(Box::new(memory)))?;
        Ok(Span { resource: Some(resource), address, len: bytes })
    }

    /// Both [`Context::allocate_on_device`] and [`Context::allocate_unpooled`].
    pub(crate) fn allocate_outside_pools<R>(
        &self,
        bytes: usize,
        allocate: impl Fn() -> Result<R>,
    ) -> Result<R> {
        self.reaper().release_postponed(MAX_POSTPONED);
        self.allocate_on_device(bytes, allocate)
    }

    /// Runs `allocate`, which makes memory whose release is postponed, and bounds what piles up.
    pub(super) fn allocate_unpooled<R>(&self, allocate: impl Fn() -> Result<R>) -> Result<R> {
        self.reaper().release_postponed(MAX_POSTPONED);
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.give_back()?,
            other => return other,
        }
        allocate()
    }

    /// Runs `allocate`, which takes `bytes` of the device's memory. If there is too little, it
    /// gives back all that the context keeps, and tries again.
    #[inline]
    fn allocate_on_device<R>(&self, bytes: usize, allocate: impl Fn() -> Result<R>) -> Result<R> {
        let out_of_memory = |error: &Error| error.kind() == ErrorKind::OutOfMemory;
        match allocate() {
            Err(error) if out_of_memory(&error) => {}
            other => return other,
        }
        let total = self.allocator().total;
        if bytes <= total {
            self.give_back()?;
        }
        allocate().map_err(|error| match self.free_memory() {
            Ok(free) if out_of_memory(&error) => error.note(format_args!(
                "Asked for {}, and {} of the device's {} is free.",
                Bytes(bytes),
                Bytes(free),
                Bytes(total)
            )),
            _ => error,
        })
    }

    /// Waits for the work on dropped buffers, and returns their memory to the driver.
    #[cold]
    fn give_back(&self) -> Result<()> {
        self.call("wait for memory to be freed", |_| self.reaper().wait_for_all())?;
        self.collect();
        self.reaper().release_postponed(0);
        let trim = |pool: &Arc<Pool>| self.call("trim the memory pool", |_| pool.trim_to(0));
        self.allocator().pool().map_or(Ok(()), trim)
    }
}
