//! Streams whose work goes into a graph, and forks.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use super::Stream;
use crate::error::{Error, Result};
use crate::order::{Capture, Ledger, Temporaries};
use crate::raw::Owned;
use crate::sync::lock;

pub(super) const CAPTURE_ENDED: &str = "the stream belongs to a capture that has ended";
pub(super) const BYPASSES_CAPTURE: &str =
    "it would run now and not be captured; use the stream that the capture passes to its closure";

/// What the streams of one capture share.
pub(crate) struct Recording {
    /// A running stream for what happens once, during the capture: allocations and snapshots.
    pub(crate) origin: Stream,
    pub(crate) capture: Capture,
    pub(crate) ledger: Arc<Ledger>,
    /// `None` once the capture has ended. It is locked before `forks`.
    pub(crate) temporaries: Mutex<Option<Temporaries>>,
    pub(crate) escorts: Mutex<Vec<Arc<dyn Escort>>>,
    /// Whether any work was empty, and so left no node.
    pub(crate) has_gaps: AtomicBool,
    /// The streams that joined the first. `None` once the capture has ended.
    pub(crate) forks: Mutex<Option<Vec<Stream>>>,
}

/// Another library's state that captured work needs, which the graph keeps and tells of each replay.
pub(crate) trait Escort: Send + Sync {
    /// Tells it from others. A replay calls escorts in ascending order, each within the last.
    fn rank(&self) -> usize;

    /// Calls `replay`, unless the work cannot run any more. That enqueues the graph on `stream`, and
    /// gives the number of the operation.
    fn accompany(&self, stream: &Stream, replay: &dyn Fn() -> Result<u64>) -> Result<u64>;
}

impl Recording {
    pub(crate) fn new_stream(self: &Arc<Self>) -> Result<Stream> {
        let context = self.origin.context();
        let raw = context.call("create a stream", |_| Owned::stream(context.raw_context()))?;
        Stream::from_raw(context, raw, Some(self.clone()))
    }
}

impl Stream {
    /// A new stream whose work starts after all that was issued here so far.
    ///
    /// In a capture it is a branch of the graph, which is joined when the capture ends.
    pub fn fork(&self) -> Result<Stream> {
        let start = self.record()?;
        let Some(recording) = self.recording() else {
            let fork = self.context().new_stream()?;
            return fork.wait(&start).map(|()| fork);
        };
        let fork = recording.new_stream()?;
        let mut forks = lock(&recording.forks);
        let ended = || Error::invalid(format_args!("could not fork: {CAPTURE_ENDED}"));
        let forks = forks.as_mut().ok_or_else(ended)?;
        fork.wait(&start)?;
        forks.push(fork.clone());
        Ok(fork)
    }

    /// Whether this stream's work goes into a graph, in place of running.
    #[doc(alias = "cuStreamIsCapturing")]
    pub fn is_capturing(&self) -> bool {
        self.recording().is_some()
    }

    /// Runs `capture`, during which this thread's work on this stream is refused as a mistake.
    pub(crate) fn bypassed<R>(&self, capture: impl FnOnce() -> R) -> R {
        struct Reopen<'a>(&'a Stream);
        impl Drop for Reopen<'_> {
            fn drop(&mut self) {
                self.0.timeline().lock().captured_by = None;
            }
        }
        let mut state = self.timeline().lock();
        let _reopen = state.captured_by.is_none().then(|| Reopen(self));
        state.captured_by.get_or_insert(std::thread::current().id());
        drop(state);
        capture()
    }
}
