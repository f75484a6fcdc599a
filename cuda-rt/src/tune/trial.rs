//! Timing one candidate, in a way that leaves no trace in memory.

use std::sync::mpsc;
use std::time::Duration;

use super::backup::{Backup, Direction};
use super::results::{Marked, Values};
use crate::graph::Graph;
use crate::stream::EventOptions;
use crate::{Error, ErrorKind, Event, KernelHandle, Result, Stream};

/// How long the device waits for the host to issue a run. It runs out only where a launch blocks.
const MAX_HOLD: Duration = Duration::from_millis(20);

pub(super) struct Trial {
    /// A stream of its own, so that a candidate's bad index is not reported to the user's.
    stream: Stream,
    graph: Graph,
    backup: Backup,
    start: Event,
    end: Event,
}

impl Trial {
    /// Captures `issue`, which launches `kernels`.
    pub(super) fn new(
        users_stream: &Stream,
        kernels: &[KernelHandle],
        issue: impl FnOnce(&Stream) -> Result<()>,
    ) -> Result<Self> {
        let context = users_stream.context();
        let graph = users_stream.capture(issue)?;
        if graph.is_escorted() {
            let reason = "it has operations of NCCL's, which ranks would run unequally often; \
                          issue those outside the tuner";
            return Err(Error::new(ErrorKind::Unsupported, reason));
        }
        let stream = context.new_stream()?;
        let backup = Backup::new(&stream, graph.written(), kernels)?;
        let event = || context.new_event_with(EventOptions::new().timed(true));
        Ok(Self { stream, graph, backup, start: event()?, end: event()? })
    }

    /// Runs the work once, and gives the time that the device took.
    pub(super) fn time(&self) -> Result<Duration> {
        // Holding the stream until everything is queued keeps the host's pace out of the time.
        let (hold, released) = mpsc::channel::<()>();
        if !self.stream.context().debugging().is_synchronous() {
            self.stream.run_on_host(move || _ = released.recv_timeout(MAX_HOLD))?;
        }
        self.run(&Backup::default())?;
        drop(hold);
        self.stream.synchronize()?;
        self.end.elapsed_since(&self.start)
    }

    /// Runs the work once, and gives what it left in each of `marked`.
    pub(super) fn results(&self, marked: &[Marked]) -> Result<Vec<Box<dyn Values>>> {
        let mut results = Backup::default();
        let copies = marked.iter().map(|it| results.add_span(&self.stream, &it.memory));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        self.run(&results)?;
        self.stream.synchronize()?;
        marked.iter().zip(copies).map(|(it, copy)| (it.fetch)(&self.stream, copy)).collect()
    }

    /// Enqueues the work between the two events, saves `results`, and puts everything back.
    fn run(&self, results: &Backup) -> Result<()> {
        let backup = &self.backup;
        let start = self.start.as_raw();
        let end = self.end.as_raw();
        let uses = backup.uses().chain(results.uses());
        // As one operation, this cannot undo another thread's write to the rest of an allocation.
        // SAFETY: the memory of both backups is among the uses, and the events are of this context.
        self.graph.launch_within(&self.stream, uses, |driver, raw, replay| unsafe {
            backup.copy(Direction::Save, driver, raw)?;
            let ran = driver.cuEventRecord(start, raw).and_then(|()| replay());
            let ran = ran.and_then(|()| driver.cuEventRecord(end, raw));
            let ran = ran.and_then(|()| results.copy(Direction::Save, driver, raw));
            // A failed trial only skips its candidate, so it must not leave the buffers changed.
            let restore = || backup.copy(Direction::Restore, driver, raw);
            ran.and(restore().inspect_err(|_| _ = restore()))
        })
    }
}
