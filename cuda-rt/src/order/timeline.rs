//! One stream's share of the ordering state.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::ThreadId;

use cuda_rt_sys::driver::*;
use rustc_hash::FxHashMap;

use super::incident::{Echo, Ledger, Lineage};
use super::lease::Leases;
use super::rank::{Guard, HasRank, Rank, Ranked, assert_unlocked};
use super::spare::Spare;
use super::{Access, Label, Target, Use};
use crate::raw::{Owned, RawContext, is_ready};
use crate::sync::unique_id;

/// How many other streams a stream remembers having waited for.
const MAX_AWAITED: usize = 256;
/// How many unfinished operations of a stream can each be waited for exactly.
const MAX_CHECKPOINTS: usize = 1024;

/// Numbers a stream's operations. It outlives the stream while any of them may be unfinished.
pub(crate) struct Timeline {
    pub(crate) id: u64,
    /// Recorded when another stream or the host has to wait for this one.
    marker: Owned<CUevent>,
    /// Operations up to this number are known to be done.
    finished: AtomicU64,
    /// Where this stream's work reports an incident.
    pub(crate) ledger: Arc<Ledger>,
    state: Ranked<TimelineState>,
}

/// The state under a timeline's lock, which makes checking, enqueuing and stamping one step.
pub(crate) struct TimelineState {
    /// `None` once the stream is dropped. The marker then follows all its work.
    pub(crate) stream: Option<CUstream>,
    /// The thread that is inside a capture begun on this stream, and so must not use it.
    pub(crate) captured_by: Option<ThreadId>,
    /// The number of the latest operation. Some numbers are skipped.
    pub(crate) issued: u64,
    /// The operation that the marker follows.
    marked: u64,
    /// Events that were recorded right after an operation, oldest first. None is ever destroyed
    /// before the timeline, and each is only recorded again further on.
    checkpoints: VecDeque<(u64, Owned<CUevent>)>,
    /// Whether the latest operation uses memory for which the host may want to wait.
    pub(crate) wants_checkpoint: bool,
    pub(super) leases: Leases,
    /// The memory of dropped buffers that this stream may hand out again, oldest first.
    pub(super) spares: Vec<Spare>,
    /// For other timelines, the operation that this one is known to wait for.
    awaited: FxHashMap<u64, u64>,
    /// The latest launch of each kernel, to name those in flight at a fault.
    pub(crate) launched: Launches,
    pub(super) lineage: Lineage,
    pub(super) echo: Option<Echo>,
}

/// An operation of some stream.
#[derive(Clone)]
pub(crate) struct Stamp {
    pub(crate) timeline: Arc<Timeline>,
    pub(crate) number: u64,
}

impl Timeline {
    pub(crate) fn new(
        stream: &Owned<CUstream>,
        ledger: Arc<Ledger>,
    ) -> Result<Arc<Self>, DriverError> {
        let state = TimelineState {
            stream: Some(stream.raw),
            captured_by: None,
            issued: 0,
            marked: 0,
            checkpoints: VecDeque::new(),
            wants_checkpoint: false,
            leases: Leases::default(),
            spares: Vec::new(),
            awaited: FxHashMap::default(),
            launched: Launches::default(),
            lineage: Lineage::default(),
            echo: None,
        };
        let timeline = Arc::new(Self {
            id: unique_id(),
            marker: Owned::event(&stream.raw_context, CU_EVENT_DISABLE_TIMING)?,
            finished: AtomicU64::new(0),
            ledger,
            state: Ranked::new(state),
        });
        timeline.lock().issued = timeline.ledger.claim(&timeline);
        Ok(timeline)
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, TimelineState> {
        self.state.lock()
    }

    /// Locks the reaper's own timeline, ahead of those that it is to wait for.
    pub(super) fn lock_for_reaper(&self) -> Guard<'_, TimelineState> {
        self.state.lock_as(Rank::Reaper)
    }

    /// Whether a thread is issuing work. The driver may hold it there while its queue is full.
    pub(super) fn is_locked(&self) -> bool {
        self.state.is_locked()
    }

    pub(crate) fn raw_context(&self) -> &Arc<RawContext> {
        &self.marker.raw_context
    }

    /// The latest operation.
    pub(crate) fn now(self: &Arc<Self>) -> Stamp {
        Stamp { timeline: self.clone(), number: self.lock().issued }
    }

    #[inline]
    pub(crate) fn has_finished(&self, number: u64) -> bool {
        number <= self.last_finished()
    }

    /// The latest operation that is known to be done.
    pub(crate) fn last_finished(&self) -> u64 {
        self.finished.load(Ordering::Acquire)
    }

    /// Notes that the host has seen operation `number` finish.
    pub(crate) fn finish(&self, number: u64) {
        self.finished.fetch_max(number, Ordering::AcqRel);
    }

    /// Records a checkpoint if the operation that was just enqueued wants one. A wait for that
    /// operation then leaves out whatever is queued behind it.
    #[inline]
    pub(crate) fn after_enqueue(&self, state: &mut TimelineState) {
        if state.wants_checkpoint {
            // Without it a wait is longer, but still right.
            let _ = self.checkpoint(state);
        }
    }

    fn checkpoint(&self, state: &mut TimelineState) -> Result<(), DriverError> {
        state.wants_checkpoint = false;
        let Some(stream) = state.stream else { return Ok(()) };
        let full = state.checkpoints.len() >= MAX_CHECKPOINTS;
        if !state.checkpoints.front().is_some_and(|(number, _)| full || self.has_finished(*number))
        {
            let event = Owned::event(&self.marker.raw_context, CU_EVENT_DISABLE_TIMING)?;
            state.checkpoints.push_front((0, event));
        }
        let (number, event) = &mut state.checkpoints[0];
        // SAFETY: both are alive, and their context is current.
        unsafe { self.raw_context().driver.cuEventRecord(event.raw, stream)? };
        *number = state.issued;
        state.checkpoints.rotate_left(1);
        debug_assert!(state.checkpoints.iter().is_sorted_by_key(|(after, _)| *after));
        Ok(())
    }

    /// The earliest event that follows operation `number`, and the operation that it does follow.
    /// The marker is recorded if there is none.
    fn mark(&self, state: &mut TimelineState, number: u64) -> Result<(CUevent, u64), DriverError> {
        let earliest = state.checkpoints.partition_point(|(after, _)| *after < number);
        if let Some((after, event)) = state.checkpoints.get(earliest)
            && !(number..*after).contains(&state.marked)
        {
            return Ok((event.raw, *after));
        }
        if let Some(stream) = state.stream.filter(|_| state.marked < number) {
            // SAFETY: the stream is alive while the timeline has it.
            self.raw_context().call(|d| unsafe { d.cuEventRecord(self.marker.raw, stream) })?;
            state.marked = state.issued;
        }
        Ok((self.marker.raw, state.marked))
    }

    /// Makes `waiter`'s stream, whose context is current, wait for operation `number`.
    pub(super) fn order_before(
        &self,
        state: &mut TimelineState,
        number: u64,
        waiter: &mut TimelineState,
    ) -> Result<(), DriverError> {
        let Some(stream) = waiter.stream.filter(|_| !waiter.follows(self, number)) else {
            return Ok(());
        };
        let (event, marked) = self.mark(state, number)?;
        // SAFETY: both are alive. The wait is for the event as it is recorded now.
        unsafe { self.raw_context().driver.cuStreamWaitEvent(stream, event, 0)? };
        waiter.note_wait(self, marked);
        Ok(())
    }

    /// Lets go of the stream, which is about to be destroyed.
    pub(crate) fn close(&self) {
        let mut state = self.lock();
        let last = state.issued;
        let Some(stream) = state.stream else { return };
        if !self.has_finished(last) && self.mark(&mut state, last).is_err() {
            // With no marker nobody could wait for the work later, so it has to end now.
            drop(state);
            // SAFETY: the stream is not yet destroyed.
            let _ = self.raw_context().call(|d| unsafe { d.cuStreamSynchronize(stream) });
            self.finish(last);
            state = self.lock();
        }
        state.stream = None;
    }
}

impl PartialEq for Stamp {
    fn eq(&self, other: &Self) -> bool {
        self.timeline.id == other.timeline.id && self.number == other.number
    }
}

impl Stamp {
    /// Blocks until the operation is done, and whatever its stream had queued when first asked.
    pub(crate) fn wait(&self) -> Result<(), DriverError> {
        assert_unlocked("the host waits");
        // SAFETY: the timeline owns the event.
        self.settle(|d, marker| unsafe { d.cuEventSynchronize(marker) }.map(|()| true)).map(drop)
    }

    /// Whether the operation is done, asking the driver if that is not known.
    pub(crate) fn poll(&self) -> Result<bool, DriverError> {
        // SAFETY: the timeline owns the event.
        self.settle(|d, marker| is_ready(unsafe { d.cuEventQuery(marker) }))
    }

    fn settle(
        &self,
        ask: impl FnOnce(&Driver, CUevent) -> Result<bool, DriverError>,
    ) -> Result<bool, DriverError> {
        let timeline = &self.timeline;
        if timeline.has_finished(self.number) {
            return Ok(true);
        }
        let (event, marked) = timeline.mark(&mut timeline.lock(), self.number)?;
        // Another thread may record the event again meanwhile, but only further on.
        let done = timeline.raw_context().call(|driver| ask(driver, event))?;
        if done {
            timeline.finish(marked);
        }
        Ok(done)
    }
}

impl HasRank for TimelineState {
    const RANK: Rank = Rank::Timeline;
}

impl TimelineState {
    /// Whether operation `number` of `other` is done, or comes before all that is enqueued here.
    pub(super) fn follows(&self, other: &Timeline, number: u64) -> bool {
        other.has_finished(number) || self.awaited.get(&other.id).is_some_and(|&n| n >= number)
    }

    /// Notes that this stream waits for operation `number` of `other`.
    pub(crate) fn note_wait(&mut self, other: &Timeline, number: u64) {
        if self.awaited.len() >= MAX_AWAITED {
            self.awaited.clear();
        }
        let awaited = self.awaited.entry(other.id).or_default();
        *awaited = number.max(*awaited);
    }

    /// Stamps a use as the latest operation's, if this stream's leases allow it.
    pub(crate) fn try_stamp(&mut self, Use { target, access, .. }: Use<'_>) -> bool {
        let mut found = self.leases.find(target);
        while let Some(lease) = found.filter(|lease| lease.allows(access)) {
            lease.stamp(access, self.issued);
            self.wants_checkpoint |= lease.host_visible;
            let Some(backing) = lease.backing else { return true };
            found = self.leases.get_mut(&backing);
        }
        false
    }

    /// Like [`TimelineState::try_stamp`], in very little code, and only if no checkpoint is needed.
    #[inline(always)]
    pub(crate) fn stamp_quickly(&mut self, used: Use<'_>) -> bool {
        match self.leases.hinted(used.target) {
            Some(lease)
                if lease.allows(used.access) && lease.backing.is_none() && !lease.host_visible =>
            {
                lease.stamp(used.access, self.issued);
                true
            }
            _ => self.stamp_without_hint(used.target, used.access),
        }
    }

    #[cold]
    fn stamp_without_hint(&mut self, target: Target<'_>, access: Access) -> bool {
        self.try_stamp(Use::new(target, access)) && !self.wants_checkpoint
    }
}

/// The number of each kernel's latest launch on a stream.
#[derive(Default)]
pub(crate) struct Launches {
    /// Kept out of the map, which a run of launches of one kernel then never touches.
    latest: Option<(Label, u64)>,
    earlier: FxHashMap<Label, u64>,
}

impl Launches {
    #[inline]
    pub(crate) fn note(&mut self, kernel: Label, number: u64) {
        if let Some((other, number)) = self.latest.replace((kernel, number))
            && other != kernel
        {
            self.note_earlier(other, number);
        }
    }

    #[inline(never)]
    fn note_earlier(&mut self, kernel: Label, number: u64) {
        self.earlier.insert(kernel, number);
    }

    /// The number of the latest launch of any kernel, or 0.
    pub(super) fn latest(&self) -> u64 {
        self.latest.map_or(0, |(_, number)| number)
    }

    /// A kernel may come twice.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Label, u64)> {
        self.earlier.iter().map(|(kernel, number)| (*kernel, *number)).chain(self.latest)
    }
}
