//! NCCL's communicator, and the watch that is kept on its work.
//!
//! NCCL's kernels spin until their peers answer, for ever if one has died, and aborting makes them
//! end as if they had succeeded. So a thread looks for errors and overdue work, and before it
//! aborts, it leaves the error where the waits and downloads of that work will find it.
//!
//! Neither aborting nor finalizing ends before the driver has destroyed every graph that holds one of
//! the communicator's operations.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use cuda_rt_sys::driver::CUdevice;
use cuda_rt_sys::nccl::{Nccl, ncclComm_t, ncclSuccess};

use super::{Rank, failure, has_finished};
use crate::error::{Error, Result};
use crate::order::Stamp;
use crate::sync::lock;
use crate::{Context, Event};

const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// A call that NCCL has not finished in this time is setting up connections, so its caller sleeps.
const SPIN: Duration = Duration::from_millis(1);
pub(super) const ABORTED: &str = "`abort` was called";

pub(super) struct Link {
    pub(super) nccl: &'static Nccl,
    pub(super) context: Context,
    pub(super) rank: Rank,
    pub(super) timeout: Duration,
    /// The GPUs of this process whose ranks can reach this one's memory, once all have joined.
    pub(super) neighbours: OnceLock<Vec<CUdevice>>,
    /// Interrupts a thread that waits for NCCL, with the state locked.
    pub(super) aborting: AtomicBool,
    pub(super) state: Mutex<State>,
}

/// Every call on NCCL's communicator is made with this locked.
pub(super) struct State {
    /// The error, once it has been aborted.
    pub(super) raw: Result<ncclComm_t>,
    /// NCCL runs these in order.
    pub(super) pending: VecDeque<Pending>,
    /// Whether a graph may hold one of its operations.
    pub(super) was_captured: bool,
    /// The thread that has aborted it, and then waits for those graphs to go.
    pub(super) aborter: Option<JoinHandle<()>>,
}

/// What one group has issued to one stream.
pub(super) struct Pending {
    pub(super) name: &'static str,
    pub(super) stamp: Stamp,
    pub(super) start: Event,
    pub(super) end: Event,
    /// When the stream was seen to reach it. Time in the queue does not count.
    pub(super) running_since: Option<Instant>,
}

impl Link {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Whether NCCL has finished the last call on `raw`, which the locked state holds.
    fn poll(&self, raw: ncclComm_t) -> Result<bool, String> {
        if self.aborting.load(Ordering::Relaxed) {
            return Err(ABORTED.into());
        }
        let mut status = ncclSuccess;
        // SAFETY: the communicator is alive, and the pointer is valid for the write.
        has_finished(self.nccl, unsafe { (self.nccl.ncclCommGetAsyncError)(raw, &mut status) })?;
        has_finished(self.nccl, status)
    }

    /// Waits until NCCL has finished the last call on `raw`, which the locked state holds.
    pub(super) fn settle(&self, raw: ncclComm_t) -> Result<(), String> {
        self.wait_until(|| self.poll(raw))
    }

    fn wait_until(&self, is_done: impl Fn() -> Result<bool, String>) -> Result<(), String> {
        let start = Instant::now();
        while !is_done()? {
            match start.elapsed() {
                waited if waited >= self.timeout => return Err(self.overdue()),
                waited if waited >= SPIN => thread::sleep(SPIN),
                _ => thread::yield_now(),
            }
        }
        Ok(())
    }

    fn overdue(&self) -> String {
        let timeout = self.timeout;
        format!("it timed out after {timeout:?}; a peer has died, hangs, or made a different call")
    }

    /// Aborts the communicator, unless that has happened, and gives the error for which it was.
    pub(super) fn abort(&self, state: &mut State, doing: &str, reason: impl Display) -> Error {
        let raw = match &state.raw {
            Ok(raw) => *raw,
            Err(earlier) => return earlier.clone(),
        };
        let Rank { index, count, .. } = self.rank;
        let error = failure(format_args!("{doing} on rank {index} of {count}"), reason).note(
            "The communicator is aborted, and what its unfinished work wrote is unspecified. The \
             context still works.",
        );
        state.raw = Err(error.clone());
        state.forget_finished();
        for Pending { stamp, .. } in state.pending.drain(..) {
            stamp.timeline.ledger.raise(Some(stamp.number), error.clone());
        }
        let nccl = self.nccl;
        let context = self.context.clone();
        let abort = move || {
            // SAFETY: the communicator was alive, and nothing can reach it any more.
            let _ = context.while_current(|| unsafe { (nccl.ncclCommAbort)(raw) });
        };
        if state.was_captured {
            let thread = thread::Builder::new().name("cuda-rt nccl abort".into());
            state.aborter = thread.spawn(abort.clone()).ok();
        }
        if state.aborter.is_none() {
            abort();
        }
        error
    }

    /// Aborts if there is cause. Returns whether any work is left to watch.
    fn inspect(&self) -> bool {
        let mut state = self.lock();
        let Ok(raw) = state.raw else { return false };
        state.forget_finished();
        let oldest = state.pending.front_mut();
        let doing = oldest.as_ref().map_or("communicate", |oldest| oldest.name);
        let healthy = self.poll(raw).and_then(|_| {
            let Some(oldest) = oldest else { return Ok(()) };
            if !oldest.start.is_reached().map_err(|error| error.to_string())? {
                return Ok(());
            }
            let running = oldest.running_since.get_or_insert_with(Instant::now).elapsed();
            if running < self.timeout { Ok(()) } else { Err(self.overdue()) }
        });
        if let Err(reason) = healthy {
            self.abort(&mut state, doing, reason);
        }
        !state.pending.is_empty()
    }

    /// Keeps watch until `owner` hangs up and the work is done, then destroys the communicator.
    pub(super) fn watch(&self, owner: &Receiver<()>) {
        while owner.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            self.inspect();
        }
        while self.inspect() {
            thread::sleep(SPIN);
        }
        let mut state = self.lock();
        self.leave(&mut state);
        if let Some(aborter) = state.aborter.take() {
            let _ = self.wait_for_graphs(|| Ok(aborter.is_finished()));
        }
    }

    /// Waits for something that needs the dropped graphs destroyed, once their replays have ended.
    fn wait_for_graphs(&self, is_done: impl Fn() -> Result<bool, String>) -> Result<(), String> {
        self.wait_until(|| {
            self.context.collect();
            is_done()
        })
    }

    fn leave(&self, state: &mut State) {
        let Ok(raw) = state.raw else { return };
        if let Err(reason) = self.finalize(raw, state.was_captured) {
            self.abort(state, "leave a communicator", reason);
            return;
        }
        state.raw = Err(failure("communicate", "the communicator was dropped"));
        // SAFETY: the communicator was alive, and nothing can reach it any more.
        let _ = self.context.while_current(|| unsafe { (self.nccl.ncclCommDestroy)(raw) });
    }

    /// The part of destroying `raw` that may wait for other ranks. Done apart, it can time out.
    fn finalize(&self, raw: ncclComm_t, was_captured: bool) -> Result<(), String> {
        // Ranks that were started together share a job, which some versions join without a lock.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let status = self.context.while_current(|| {
            let _turn = lock(&ONE_AT_A_TIME);
            // SAFETY: the communicator is alive, and the locked state holds it.
            unsafe { (self.nccl.ncclCommFinalize)(raw) }
        });
        has_finished(self.nccl, status.map_err(|error| error.to_string())?)?;
        if was_captured { self.wait_for_graphs(|| self.poll(raw)) } else { self.settle(raw) }
    }
}

impl State {
    fn forget_finished(&mut self) {
        while self.pending.front().is_some_and(|oldest| matches!(oldest.end.is_reached(), Ok(true)))
        {
            self.pending.pop_front();
        }
    }
}
