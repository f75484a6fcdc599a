//! The cache of blocks in front of a context's pool.
//!
//! When a buffer is dropped whose leases are all one stream's, that stream keeps the memory as a
//! *spare*, for its next allocation of the same size. Whatever it issues then follows every earlier
//! use, which is also all that the driver's pool relies on. The directory's entry and the lease
//! stay in place, but the lease allows nothing and the address counts as freed.
//!
//! A stream frees its spares before the host waits for it, which is when the pool gives memory back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::directory::Status;
use super::resource::Key;
use super::{Access, Keeper, Resource, Timeline};

/// How many spares one stream has at most.
const MAX_SPARES: usize = 64;

/// What the streams of one context keep together.
pub(crate) struct BlockCache {
    is_on: AtomicBool,
    /// The most that `bytes` may grow to.
    limit: AtomicUsize,
    /// The size of all spares. It changes only while the directory is locked.
    bytes: AtomicUsize,
}

pub(super) struct Spare {
    key: Key,
    bytes: usize,
}

impl BlockCache {
    pub(crate) fn new(is_on: bool, limit: usize) -> Self {
        Self { is_on: is_on.into(), limit: limit.into(), bytes: 0.into() }
    }

    pub(crate) fn turn(&self, on: bool) {
        self.is_on.store(on, Relaxed);
    }

    #[inline]
    pub(crate) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    /// The size of all spares.
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

/// Makes a spare of the pool memory at `key`, whose buffer is gone. Returns whether it did.
#[inline]
pub(super) fn keep(keeper: &dyn Keeper, key: Key, bytes: usize) -> bool {
    let cache = keeper.block_cache();
    let limit = cache.limit.load(Relaxed);
    if !cache.is_on.load(Relaxed) || bytes > limit {
        return false;
    }
    let mut directory = keeper.directory().lock();
    let Some(entry) = directory.entry(key) else { return false };
    let [only] = &entry.holders[..] else { return false };
    let mut state = only.lock();
    if state.stream.is_none() || only.raw_context().id != entry.context {
        return false;
    }

    let mut total = cache.bytes();
    let mut evicted = Vec::new();
    while state.spares.len() >= MAX_SPARES || (total + bytes > limit && !state.spares.is_empty()) {
        let oldest = state.spares.remove(0);
        total -= oldest.bytes;
        evicted.push(oldest);
    }
    let fits = total + bytes <= limit;
    if fits {
        state.leases.get_or_add(key).allowed = None;
        state.spares.push(Spare { key, bytes });
        entry.status = Status::Spare;
        total += bytes;
    }
    cache.bytes.store(total, Relaxed);
    drop(state);
    drop(directory);
    free(keeper, &evicted);
    fits
}

#[inline]
fn free(keeper: &dyn Keeper, spares: &[Spare]) {
    spares.iter().for_each(|spare| keeper.reaper().free(keeper.directory(), spare.key));
}

impl Timeline {
    /// A buffer's resource and address, from this stream's latest spare of exactly `bytes`. Like
    /// new memory it exists only once the stream gets here, which is a write to the others.
    #[inline]
    pub(crate) fn take_spare<K: Keeper>(
        &self,
        keeper: &Arc<K>,
        bytes: usize,
    ) -> Option<(Arc<Resource>, u64)> {
        let cache = keeper.block_cache();
        if cache.bytes() < bytes {
            return None;
        }
        let mut directory = keeper.directory().lock();
        let mut state = self.lock();
        let position = state.spares.iter().rposition(|spare| spare.bytes == bytes)?;
        let Spare { key, .. } = state.spares.remove(position);
        cache.bytes.store(cache.bytes() - bytes, Relaxed);

        let entry = directory.entry(key).expect("a spare stays in the directory");
        let resource = Resource::of_spare(keeper.clone(), key, bytes);
        entry.resource = Arc::downgrade(&resource);
        entry.status = Status::Live;
        entry.spoilt = None;
        state.issued += 1;
        let number = state.issued;
        let lease = state.leases.get_or_add(key);
        lease.allowed = Some(Access::Write);
        lease.stamp(Access::Write, number);
        Some((resource, key))
    }

    /// Hands this stream's spares back to the pool, in the stream's order.
    #[inline]
    pub(crate) fn free_spares(&self, keeper: &dyn Keeper) {
        let cache = keeper.block_cache();
        // A stream without spares is not to wait for the directory, which other streams may hold.
        if cache.bytes() == 0 || self.lock().spares.is_empty() {
            return;
        }
        let directory = keeper.directory().lock();
        let spares: Vec<_> = self.lock().spares.drain(..).collect();
        let freed: usize = spares.iter().map(|spare| spare.bytes).sum();
        cache.bytes.store(cache.bytes() - freed, Relaxed);
        drop(directory);
        free(keeper, &spares);
    }
}
