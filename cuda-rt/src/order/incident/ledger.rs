//! The incidents of one stream or graph that nobody has been told of.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use cuda_rt_sys::driver::{CUdeviceptr, DriverError};

use super::record::{Finding, Record, Records};
use super::watch;
use crate::error::{Error, ErrorKind};
use crate::order::rank::{Guard, HasRank, Rank, Ranked};
use crate::order::{Stamp, Timeline};
use crate::raw::RawContext;
use crate::sync::unique_id;

/// A stream's ledger counts its operations, and a graph's its replays, which the driver runs in
/// order. Its lock is taken last of all, and never held over a call of the driver.
pub(crate) struct Ledger {
    pub(super) id: u64,
    record: Record,
    /// Whether any of its work can fail. The timeline's lock orders this before a wait for that work.
    is_armed: AtomicBool,
    state: Ranked<State>,
}

struct State {
    /// All up to this number had finished when the record was last drained.
    checked: u64,
    open: Vec<Incident>,
    /// The stream, or the one that replayed the graph last.
    issuer: Weak<Timeline>,
    /// For a graph: its latest replay, and which operation of the issuer that is.
    replay: Option<(u64, u64)>,
    /// For a graph: on how many streams it was captured.
    captures: u64,
    /// Whether the open incidents were shown in some other way than as a report.
    mentioned: bool,
}

struct Incident {
    /// The earliest work that it may be of.
    first: u64,
    /// The latest work that may have failed too, unseen. `None` is all that is launched so far.
    last: Option<u64>,
    error: Error,
}

/// An incident that is being reported.
pub(super) struct Taken {
    pub(super) error: Error,
    /// The stream that it happened on, and its operation, or 0 if that is no longer known.
    pub(super) origin: Option<Stamp>,
}

impl Ledger {
    /// For a stream, which must then [claim](Ledger::claim) it.
    pub(crate) fn of_stream(
        records: &Records,
        raw_context: &Arc<RawContext>,
    ) -> Result<Arc<Self>, DriverError> {
        Ok(Self::new(records.take(raw_context)?, None))
    }

    pub(crate) fn of_graph(
        records: &Records,
        raw_context: &Arc<RawContext>,
    ) -> Result<Arc<Self>, DriverError> {
        Ok(Self::new(records.take(raw_context)?, Some((0, 0))))
    }

    fn new(record: Record, replay: Option<(u64, u64)>) -> Arc<Self> {
        let state = State {
            checked: 0,
            open: Vec::new(),
            issuer: Weak::new(),
            replay,
            captures: 0,
            mentioned: false,
        };
        let is_armed = AtomicBool::new(replay.is_some());
        let ledger =
            Arc::new(Self { id: unique_id(), record, is_armed, state: Ranked::new(state) });
        watch::add(&ledger);
        ledger
    }

    /// Makes it a new `timeline`'s, and gives the number that its operations start from.
    ///
    /// A graph's is shared by all streams of its captures. Kernels tell launches apart by number, so
    /// each of those gets a range of its own.
    pub(in crate::order) fn claim(&self, timeline: &Arc<Timeline>) -> u64 {
        const RANGE: u64 = 1 << 20;
        let mut state = self.state.lock();
        if state.replay.is_some() {
            state.captures += 1;
            return state.captures * RANGE;
        }
        state.issuer = Arc::downgrade(timeline);
        0
    }

    /// Must come before any work that may raise an incident. Until then, streams that wait for this
    /// one do not remember it, so a chain of copies across many streams takes linear time.
    #[inline(always)]
    pub(crate) fn arm(&self) {
        self.is_armed.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_armed(&self) -> bool {
        self.is_armed.load(Ordering::Relaxed)
    }

    /// Where a kernel that is about to be launched reports.
    #[inline(always)]
    pub(crate) fn device_address(&self) -> CUdeviceptr {
        self.arm();
        self.record.device
    }

    /// Counts a replay, which is `operation` of `timeline`, and gives its number.
    pub(super) fn count_replay(&self, timeline: &Arc<Timeline>, operation: u64) -> u64 {
        let mut state = self.state.lock();
        let number = state.replay.map_or(0, |(latest, _)| latest) + 1;
        // Each replay passes the same numbers. No other can start while the lock is held.
        if state.checked + 1 >= number {
            self.record.forget_abort();
        }
        state.replay = Some((number, operation));
        state.issuer = Arc::downgrade(timeline);
        number
    }

    /// Notes that a host closure panicked: operation `number`, or one in the replay that is running.
    pub(crate) fn raise_panic(&self, number: Option<u64>, message: String) {
        let message = format!("a host closure panicked: {message}\nLater work still ran.");
        self.raise(number, Error::new(ErrorKind::HostPanic, message));
    }

    /// Notes a failure that the host found, as for [`Ledger::raise_panic`].
    pub(crate) fn raise(&self, number: Option<u64>, error: Error) {
        debug_assert!(self.is_armed());
        let mut state = self.state.lock();
        let first = number.unwrap_or(state.checked + 1);
        state.add(Incident { first, last: Some(first), error });
    }

    /// Looks at the record, after the work up to `finished` is done. Returns the number up to which
    /// there is nothing to report, now or later.
    pub(super) fn survey(&self, finished: u64) -> u64 {
        let state = self.drained(finished);
        state
            .open
            .iter()
            .map(|incident| incident.first.saturating_sub(1))
            .fold(state.checked, u64::min)
    }

    /// Takes the incidents of the work up to `number`. That up to `finished` is known to be done.
    /// No timeline may be locked.
    pub(super) fn take(&self, number: u64, finished: u64) -> Vec<Taken> {
        let state = self.drained(finished);
        if state.open.iter().all(|incident| incident.first > number) {
            return Vec::new();
        }
        let issuer = state.issuer.upgrade();
        let replay = state.replay;
        drop(state);
        let latest_launch = issuer.as_ref().map_or(0, |issuer| issuer.lock().launched.latest());

        let mut state = self.state.lock();
        let due: Vec<_> = state.open.extract_if(.., |incident| incident.first <= number).collect();
        state.mentioned &= !state.open.is_empty();
        let mut taken = Vec::new();
        for Incident { first, last, error } in due {
            let last = last.unwrap_or(latest_launch);
            // The suspects that this report does not cover stay suspect.
            if last > number {
                state.add(Incident { first: number + 1, last: Some(last), error: error.clone() });
            }
            let operation = match replay {
                None => first,
                Some((latest, operation)) => {
                    if number >= latest {
                        operation
                    } else {
                        0
                    }
                }
            };
            let origin = issuer.clone().map(|timeline| Stamp { timeline, number: operation });
            taken.push(Taken { error, origin });
        }
        taken
    }

    /// The errors of the work up to `number`, which stay to be reported.
    pub(super) fn peek(&self, number: u64) -> Vec<Error> {
        let state = self.drained(0);
        let due = state.open.iter().filter(|incident| incident.first <= number);
        due.map(|incident| incident.error.clone()).collect()
    }

    /// Notes that the user has seen what is open, so that it need not go to stderr.
    pub(super) fn note_mentioned(&self) {
        let mut state = self.state.lock();
        state.mentioned = !state.open.is_empty();
    }

    /// Whether work that may still be running has failed, and the user knows nothing of it.
    pub(super) fn is_overdue(&self) -> bool {
        let state = self.state.lock();
        let is_running = |incident: &Incident| incident.first > state.checked;
        !state.mentioned && (self.record.is_raised() || state.open.iter().any(is_running))
    }

    /// Writes what is open to stderr, after `heading`, unless the user has seen it.
    pub(super) fn print(&self, heading: &str) {
        let mut state = self.drained(0);
        if state.mentioned || state.open.is_empty() {
            return;
        }
        state.mentioned = true;
        let error = super::report::combine(state.open.iter().map(|it| it.error.clone()));
        drop(state);
        error
            .into_iter()
            .for_each(|error| _ = writeln!(io::stderr(), "cuda-rt: {heading}: {error}"));
    }

    fn drained(&self, finished: u64) -> Guard<'_, State> {
        let mut state = self.state.lock();
        for finding in self.record.drain() {
            state.enter(finding);
        }
        state.checked = state.checked.max(finished);
        state
    }
}

impl HasRank for State {
    const RANK: Rank = Rank::Ledger;
}

impl State {
    fn enter(&mut self, Finding { site, again, hides_later, is_latest, error }: Finding) {
        let unchecked = self.checked + 1;
        let incident = match (self.replay, site) {
            // Every replay passes the same sites, so only the host can tell which it may have been.
            (Some((latest, _)), _) => {
                let last = if again || hides_later { latest } else { unchecked };
                Incident { first: unchecked, last: Some(last), error }
            }
            (None, Some(site)) => {
                let first = site.number(self.checked);
                // Another thread of a launch that was still running at the last look.
                if let Some(known) = self.open.iter_mut().find(|known| known.first == first) {
                    known.last = known.last.filter(|_| !hides_later);
                    return;
                }
                Incident { first, last: (!hides_later).then_some(first), error }
            }
            (None, None) if hides_later => {
                let described =
                    self.open.iter().map(|known| known.first).max().filter(|_| is_latest);
                Incident { first: described.unwrap_or(unchecked), last: None, error }
            }
            (None, None) => return,
        };
        self.add(incident);
    }

    fn add(&mut self, incident: Incident) {
        /// A program may go on failing and never wait.
        const MAX_OPEN: usize = 256;
        let is_full = self.open.len() >= MAX_OPEN;
        if let Some(latest) = self.open.last_mut().filter(|_| is_full) {
            latest.first = latest.first.min(incident.first);
            latest.last = latest.last.zip(incident.last).map(|(old, new)| old.max(new));
            return;
        }
        let position = self.open.partition_point(|known| known.first <= incident.first);
        self.open.insert(position, incident);
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.print("no wait or download was left to report this");
    }
}
