//! Releases a context's resources after the work that uses them, without blocking.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;
use rustc_hash::FxHashSet;

use super::rank::{HasRank, Rank, Ranked};
use super::resource::end_leases;
use super::{Directory, Ledger, Records, Stamp, Timeline};
use crate::host_function::drop_quietly;
use crate::raw::{Owned, RawContext};
use crate::sync::lock;

/// From this many deferred owners on, each doubling looks for those that can go.
const MIN_SWEEP: usize = 64;

/// It may hold values of the user's. A panic in their destructors would drop the owners beside it,
/// which are still in use.
struct Owner(Option<Box<dyn Send + Sync>>);

impl Drop for Owner {
    fn drop(&mut self) {
        drop_quietly(self.0.take());
    }
}

/// Waits for an idle context, since dropping it may wait for all work on the device.
struct Postponed {
    _owner: Owner,
    bytes: usize,
    uses: Vec<Stamp>,
}

/// Work on other code's memory that is no longer adopted.
type Abandoned = Vec<(Range<u64>, Stamp)>;

impl HasRank for Abandoned {
    const RANK: Rank = Rank::Abandoned;
}

pub(crate) struct Reaper {
    /// Frees pool memory that several streams use, so that none of them waits for another.
    stream: Owned<CUstream>,
    timeline: Arc<Timeline>,
    deferred: Mutex<Vec<(Owner, Vec<Stamp>)>>,
    postponed: Mutex<Vec<Postponed>>,
    /// The timelines of the context's streams, and of dropped ones that may not be done.
    timelines: Mutex<Vec<Arc<Timeline>>>,
    /// The last operation of each of those that were dropped.
    closed: Mutex<Vec<Stamp>>,
    abandoned: Ranked<Abandoned>,
}

impl Reaper {
    pub(crate) fn new(
        raw_context: &Arc<RawContext>,
        records: &Records,
    ) -> Result<Self, DriverError> {
        let stream = Owned::stream(raw_context)?;
        let timeline = Timeline::new(&stream, Ledger::of_stream(records, raw_context)?)?;
        Ok(Self {
            stream,
            timelines: Mutex::new(vec![timeline.clone()]),
            timeline,
            deferred: Mutex::default(),
            postponed: Mutex::default(),
            closed: Mutex::default(),
            abandoned: Ranked::default(),
        })
    }

    pub(crate) fn add(&self, timeline: &Arc<Timeline>) {
        lock(&self.timelines).push(timeline.clone());
    }

    /// Takes over the timeline of a stream that is about to be destroyed.
    pub(crate) fn close(&self, timeline: &Arc<Timeline>) {
        timeline.close();
        let last = timeline.now();
        lock(&self.closed).push(last);
    }

    /// Every timeline that may have unfinished work.
    pub(crate) fn timelines(&self) -> Vec<Arc<Timeline>> {
        lock(&self.timelines).clone()
    }

    /// The last operation of each dropped stream that is still among the timelines.
    pub(super) fn closed(&self) -> Vec<Stamp> {
        lock(&self.closed).clone()
    }

    /// Blocks until all work issued so far is done, or has failed.
    pub(crate) fn wait_for_all(&self) -> Result<(), DriverError> {
        let results: Vec<_> = self.timelines().iter().map(|each| each.now().wait()).collect();
        results.into_iter().collect()
    }

    /// Takes pool memory out of the directory, and frees it in stream order after its uses.
    #[inline]
    pub(super) fn free(&self, directory: &Ranked<Directory>, address: CUdeviceptr) {
        let holders = directory.lock().remove(address);
        if let [only] = &holders[..]
            && only.raw_context().id == self.stream.raw_context.id
            && let Ok(_bound) = only.raw_context().bind()
            && let mut state = only.lock()
            && let Some(stream) = state.stream
        {
            state.leases.remove(&address);
            state.issued += 1;
            // SAFETY: the stream is alive, and is the only one that used the memory.
            let _ = unsafe { only.raw_context().driver.cuMemFreeAsync(address, stream) };
            return;
        }
        self.free_after(address, &end_leases(address, holders));
    }

    fn free_after(&self, address: CUdeviceptr, uses: &[Stamp]) {
        // Only a failure to order the free is tried again, and never the free itself.
        let attempt = |driver: &Driver| {
            // A stream that already follows all other uses can reuse the memory at once.
            let latest = uses.iter().find(|last| !last.timeline.has_finished(last.number));
            for candidate in latest.into_iter().chain(uses.last()).map(|last| &last.timeline) {
                let mut state = candidate.lock();
                let follows = |other: &Stamp| {
                    other.timeline.id == candidate.id
                        || state.follows(&other.timeline, other.number)
                };
                let suits = candidate.raw_context().id == self.stream.raw_context.id
                    && uses.iter().all(follows);
                if let Some(stream) = state.stream.filter(|_| suits) {
                    state.issued += 1;
                    // SAFETY: the stream is alive, and follows every use of the memory.
                    return Ok(unsafe { driver.cuMemFreeAsync(address, stream) });
                }
            }
            let mut state = self.timeline.lock_for_reaper();
            for Stamp { timeline, number } in uses {
                timeline.order_before(&mut timeline.lock(), *number, &mut state)?;
            }
            state.issued += 1;
            // SAFETY: the stream now follows every use of the memory.
            Ok(unsafe { driver.cuMemFreeAsync(address, self.stream.raw) })
        };
        // Memory that cannot be freed in order leaks, which is safe.
        let _ = self
            .stream
            .raw_context
            .call(attempt)
            .or_else(|_| self.stream.raw_context.call(attempt));
    }

    /// Drops `owner` now if `uses` are known to be done, or else in a later [`Reaper::collect`].
    pub(super) fn defer(&self, owner: Box<dyn Send + Sync>, mut uses: Vec<Stamp>) {
        let owner = Owner(Some(owner));
        uses.retain(|last| !last.timeline.has_finished(last.number));
        if uses.is_empty() {
            return;
        }
        let mut deferred = lock(&self.deferred);
        deferred.push((owner, uses));
        let count = deferred.len();
        drop(deferred);
        // A program need never wait.
        if count >= MIN_SWEEP && count.is_power_of_two() {
            self.release_deferred();
        }
    }

    fn release_deferred(&self) {
        let mut deferred = std::mem::take(&mut *lock(&self.deferred));
        deferred.retain(|(_, uses)| !uses.iter().all(is_done));
        if !deferred.is_empty() {
            lock(&self.deferred).append(&mut deferred);
        }
    }

    /// Remembers the last uses of other code's memory, which `retire` gives, for its next adoption.
    pub(super) fn abandon(&self, range: Range<u64>, retire: impl FnOnce() -> Vec<Stamp>) {
        let mut abandoned = self.abandoned.lock();
        // The adoption that ends now began with a write that followed the earlier ones.
        abandoned.retain(|(old, last)| *old != range && !last.timeline.has_finished(last.number));
        abandoned.extend(retire().into_iter().map(|last| (range.clone(), last)));
    }

    /// The work that earlier adoptions may have left running on `range`.
    pub(crate) fn work_on_abandoned(&self, range: &Range<u64>) -> Vec<Stamp> {
        let abandoned = self.abandoned.lock();
        let overlaps = |old: &Range<u64>| old.start < range.end && range.start < old.end;
        abandoned.iter().filter(|(old, _)| overlaps(old)).map(|(_, last)| last.clone()).collect()
    }

    /// Keeps `owner`, which holds `bytes`, until [`Reaper::release_postponed`].
    pub(super) fn postpone(&self, owner: Box<dyn Send + Sync>, bytes: usize, uses: Vec<Stamp>) {
        lock(&self.postponed).push(Postponed { _owner: Owner(Some(owner)), bytes, uses });
    }

    /// The last uses of all that is postponed.
    pub(crate) fn work_on_postponed(&self) -> Vec<Stamp> {
        lock(&self.postponed).iter().flat_map(|each| each.uses.clone()).collect()
    }

    /// Drops what was postponed and is no longer used, if the context is idle. If that amounts to
    /// more than `tolerated` bytes it does so anyway, and may block.
    pub(crate) fn release_postponed(&self, tolerated: usize) {
        /// What the smallest allocation is taken to cost.
        const PAGE: usize = 64 << 10;
        let mut postponed = std::mem::take(&mut *lock(&self.postponed));
        if postponed.is_empty() {
            return;
        }
        let bytes: usize = postponed.iter().map(|each| each.bytes.max(PAGE)).sum();
        let is_idle = |each: &Arc<Timeline>| !each.is_locked() && is_done(&each.now());
        if bytes > tolerated || self.timelines().iter().all(is_idle) {
            postponed.retain(|each| !each.uses.iter().all(is_done));
        }
        lock(&self.postponed).append(&mut postponed);
    }

    pub(crate) fn pending_releases(&self) -> usize {
        let deferred = lock(&self.deferred).len();
        deferred + lock(&self.postponed).len()
    }

    /// Drops what waited for work that has finished since.
    pub(crate) fn collect(&self, directory: &Ranked<Directory>) {
        self.release_deferred();
        self.release_postponed(usize::MAX);
        self.abandoned.lock().retain(|(_, last)| !last.timeline.has_finished(last.number));

        // The list stays whole meanwhile, for a wait that looks there for incidents.
        let mut dismissed = FxHashSet::default();
        let closed = self.closed();
        for last in &closed {
            if is_done(last) && directory.lock().dismiss(&last.timeline) {
                dismissed.insert(last.timeline.id);
            }
        }
        if !dismissed.is_empty() {
            lock(&self.closed).retain(|last| !dismissed.contains(&last.timeline.id));
            lock(&self.timelines).retain(|timeline| !dismissed.contains(&timeline.id));
        }
    }
}

/// Tidying up does not wait for another thread's stream, which counts as busy while it is locked.
fn is_done(stamp: &Stamp) -> bool {
    let Stamp { timeline, number } = stamp;
    timeline.has_finished(*number) || (!timeline.is_locked() && stamp.poll() == Ok(true))
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // The context's own work is done by now, but another context's may use its memory too.
        let deferred = lock(&self.deferred);
        let postponed = lock(&self.postponed);
        let uses = deferred.iter().flat_map(|(_, uses)| uses);
        for last in uses.chain(postponed.iter().flat_map(|each| &each.uses)) {
            let _ = last.wait();
        }
    }
}
