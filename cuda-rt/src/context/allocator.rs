//! Where a context's buffers come from: a driver pool of its own, and what that pool keeps.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;

use super::staging::Staging;
use crate::debug::switch;
use crate::device::Device;
use crate::error::Result;
use crate::order::BlockCache;
use crate::raw::{Pool, RawContext};
use crate::sync::lock;

/// Beyond its live buffers, the pool keeps at most this part of the device's memory.
const KEPT_FRACTION: usize = 16;
/// The streams' cached blocks make up at most this part of it, and count towards the above.
const CACHED_FRACTION: usize = 2 * KEPT_FRACTION;

const CACHE_VARIABLE: &str = "CUDA_RT_BLOCK_CACHE";

pub(crate) struct Allocator {
    /// `None` on a device without stream-ordered allocation.
    pool: Option<Arc<Pool>>,
    pub(crate) cache: BlockCache,
    pub(crate) staging: Staging,
    /// The size of the device's memory.
    pub(crate) total: usize,
    /// The size of the pool's live buffers.
    live: AtomicUsize,
    /// The most that `live` has been since it was reset. The driver's peak counts cached blocks.
    peak: AtomicUsize,
    /// The release threshold that the user has set, or `usize::MAX`.
    fixed_threshold: AtomicUsize,
    /// The driver's release threshold counts live buffers too, so it follows them in steps. This is
    /// the size that it allows for, which is at most `live`.
    allowed_for: AtomicUsize,
    /// False once the user has set a threshold. Held while the threshold changes.
    follows_live: Mutex<bool>,
}

impl Allocator {
    pub(crate) fn new(device: &Device, raw_context: &Arc<RawContext>) -> Result<Self> {
        let total = device.total_memory()?;
        let create = |_: &Driver| {
            let pool = Pool::new(raw_context, device.raw)?;
            pool.set(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, (total / KEPT_FRACTION) as u64)?;
            Ok(pool)
        };
        let pool = match device.unsigned_attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? {
            0 => None,
            _ => Some(device.platform.call("create a memory pool", create)?),
        };
        // The simulator sees a use after free because it never hands an address out twice.
        let is_real = device.driver().image_kind() == ImageKind::Cubin;
        let is_cached = switch(CACHE_VARIABLE).unwrap_or(is_real);
        Ok(Self {
            pool,
            cache: BlockCache::new(is_cached, total / CACHED_FRACTION),
            staging: Staging::default(),
            total,
            live: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            fixed_threshold: AtomicUsize::new(usize::MAX),
            allowed_for: AtomicUsize::new(0),
            follows_live: Mutex::new(true),
        })
    }

    pub(crate) fn pool(&self) -> Option<&Arc<Pool>> {
        self.pool.as_ref()
    }

    /// Lets `device` address all buffers of the pool.
    pub(crate) fn open_to(&self, device: CUdevice) -> Result<(), DriverError> {
        self.pool.as_ref().map_or(Ok(()), |pool| pool.open_to(device))
    }

    pub(crate) fn owns(&self, pool: &Pool) -> bool {
        self.pool.as_ref().is_some_and(|own| own.raw.raw == pool.raw.raw)
    }

    /// Notes that a buffer was taken from the pool.
    #[inline]
    pub(crate) fn note_taken(&self, bytes: usize) {
        let live = self.live.fetch_add(bytes, Relaxed) + bytes;
        if live > self.peak() {
            self.peak.fetch_max(live, Relaxed);
        }
        self.note_live(live);
    }

    /// Notes that a buffer of the pool was dropped.
    #[inline]
    pub(crate) fn note_freed(&self, bytes: usize) {
        self.note_live(self.live.fetch_sub(bytes, Relaxed) - bytes);
    }

    /// The most that the pool's live buffers have held since [`Allocator::reset_peak`].
    #[inline]
    pub(crate) fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    pub(crate) fn reset_peak(&self) {
        self.peak.store(self.live.load(Relaxed), Relaxed);
    }

    #[inline]
    fn note_live(&self, live: usize) {
        let below_threshold = self.fixed_threshold.load(Relaxed).saturating_sub(live);
        self.cache.set_limit(below_threshold.min(self.total / CACHED_FRACTION));
        let allowed_for = self.allowed_for.load(Relaxed);
        let step = self.total / KEPT_FRACTION / 2;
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

    /// Stops moving the release threshold, which the user is about to set to `bytes`.
    pub(crate) fn fix_threshold(&self, bytes: usize) {
        *lock(&self.follows_live) = false;
        self.fixed_threshold.store(bytes, Relaxed);
    }
}
