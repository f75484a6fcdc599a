//! What keeps a rank in its communicator: the user's handle, and each graph with its operations.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::link::{Link, Pending};
use crate::Stream;
use crate::error::Result;
use crate::host_function::outside_host_function;
use crate::order::{Resource, Stamp};
use crate::stream::Escort;
use crate::sync::lock;

const REPLAY: &str = "run a graph's collectives";

pub(super) struct Membership {
    pub(super) link: Arc<Link>,
    /// Captured operations write this, so that they run in the order of the program on every rank,
    /// across branches, nodes and graphs.
    pub(super) turn: Arc<Resource>,
    /// The link's watcher goes on until this hangs up, which comes before it is joined.
    pub(super) _owner: Sender<()>,
    pub(super) _watchers: Arc<Watchers>,
}

/// The threads of communicators that were made together. They are joined together, since NCCL
/// can make a rank that leaves wait for the others.
#[derive(Default)]
pub(super) struct Watchers(pub(super) Mutex<Vec<JoinHandle<()>>>);

impl Drop for Watchers {
    fn drop(&mut self) {
        let threads = std::mem::take(&mut *lock(&self.0));
        outside_host_function(move || threads.into_iter().for_each(|thread| drop(thread.join())));
    }
}

/// To the watcher, a whole replay is one operation.
impl Escort for Membership {
    fn rank(&self) -> usize {
        Arc::as_ptr(&self.link).addr()
    }

    fn accompany(&self, stream: &Stream, replay: &dyn Fn() -> Result<u64>) -> Result<u64> {
        let link = &*self.link;
        let mut state = link.lock();
        state.raw.clone()?;
        let start = link.context.new_event()?;
        let end = link.context.new_event()?;
        stream.record_into(&start)?;
        stream.timeline().ledger.arm();
        let stamp = Stamp { timeline: stream.timeline().clone(), number: replay()? };
        let number = stamp.number;
        if let Err(error) = stream.record_into(&end) {
            // Aborting ends what was launched, which nothing would watch.
            return Err(link.abort(&mut state, REPLAY, error));
        }
        state.pending.push_back(Pending { name: REPLAY, stamp, start, end, running_since: None });
        Ok(number)
    }
}
