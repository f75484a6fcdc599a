//! Streams, which are queues of work for the device, and events and futures for points in them.

mod event;
mod future;
mod host;
mod ipc;
mod local;
mod options;
mod recording;
mod table;

use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use cuda_rt_sys::driver::*;
pub use event::{Event, EventOptions};
pub use future::Completion;
pub(crate) use future::on_own_thread;
pub use ipc::IpcEventHandle;
pub use options::StreamOptions;
use recording::{BYPASSES_CAPTURE, CAPTURE_ENDED};
pub(crate) use recording::{Escort, Recording};
pub(crate) use table::AllocationTable;

use crate::Context;
use crate::error::{Error, Result};
use crate::host_function::outside_host_function;
use crate::order::{
    self, Guard, Ledger, Reading, Refusal, Resource, Stamp, Timeline, TimelineState, Use,
};
use crate::raw::{Owned, is_ready};

/// A queue of launches and copies, which the device runs in order while the host goes on.
///
/// Different streams run side by side, except where they touch the same buffer: that work happens
/// in the order in which the program issued it. A clone is the same stream, and any thread may use
/// it. Dropping it cancels nothing.
#[derive(Clone)]
pub struct Stream(Arc<Shared>);

struct Shared {
    context: Context,
    timeline: Arc<Timeline>,
    /// `None` only while the stream is dropped.
    raw: Option<Owned<CUstream>>,
    /// The graph that this stream's work goes into, in place of running.
    recording: Option<Arc<Recording>>,
    /// Set for a running stream that cuda-rt owns, whose handle alone says what its context is.
    plain: Option<(Arc<Driver>, CUstream)>,
    allocation_table: Mutex<Option<Arc<AllocationTable>>>,
    locals: local::Locals,
}

impl Context {
    /// A new stream. It does not synchronize with CUDA's default stream.
    #[doc(alias("cuStreamCreate", "cuStreamDestroy"))]
    pub fn new_stream(&self) -> Result<Stream> {
        self.collect();
        let raw = self.call("create a stream", |_| Owned::stream(self.raw_context()))?;
        Stream::from_raw(self, raw, None)
    }
}

impl Stream {
    pub(crate) fn from_raw(
        context: &Context,
        raw: Owned<CUstream>,
        recording: Option<Arc<Recording>>,
    ) -> Result<Self> {
        let timeline = context.call("create a stream", |_| match &recording {
            Some(recording) => Timeline::new(&raw, recording.ledger.clone()),
            None => {
                Timeline::new(&raw, Ledger::of_stream(context.records(), context.raw_context())?)
            }
        })?;
        if recording.is_none() {
            context.reaper().add(&timeline);
        }
        context.debugging().streams.fetch_add(1, Ordering::Relaxed);
        // Only the general path of a launch says what it lends.
        let plain =
            (recording.is_none() && raw.is_owned() && !raw.raw_context.driver.checks_loans())
                .then(|| (raw.raw_context.driver.clone(), raw.raw));
        Ok(Self(Arc::new(Shared {
            context: context.clone(),
            timeline,
            raw: Some(raw),
            recording,
            plain,
            allocation_table: Mutex::default(),
            locals: local::Locals::default(),
        })))
    }

    /// The context that this stream belongs to.
    #[inline]
    #[doc(alias = "cuStreamGetCtx")]
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// Blocks until all work issued so far is done, and reports what went wrong in it.
    #[doc(alias = "cuStreamSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        let number = self.finish("wait for the stream")?;
        self.context().collect();
        self.timeline().report(number)
    }

    /// Whether all work issued so far is done. If so, it reports what went wrong in it.
    #[doc(alias = "cuStreamQuery")]
    pub fn is_idle(&self) -> Result<bool> {
        const DOING: &str = "ask whether the stream is idle";
        self.refuse_while_recording(DOING)?;
        let (number, idle) = self.context().call(DOING, |d| {
            let number = self.timeline().lock().issued;
            // SAFETY: the stream is alive.
            is_ready(unsafe { d.cuStreamQuery(self.raw()) }).map(|idle| (number, idle))
        })?;
        if idle {
            self.timeline().finish(number);
            self.timeline().report(number)?;
        }
        Ok(idle)
    }

    /// Blocks until all work issued so far is done, and returns the number of its last operation.
    pub(crate) fn finish(&self, doing: &str) -> Result<u64> {
        self.refuse_while_recording(doing)?;
        order::assert_unlocked("the host waits");
        self.context().free_spares(self.timeline());
        let number = self.context().call(doing, |d| {
            let number = self.timeline().lock().issued;
            // SAFETY: the stream is alive.
            unsafe { d.cuStreamSynchronize(self.raw()) }.map(|()| number)
        })?;
        self.timeline().finish(number);
        Ok(number)
    }

    /// Runs `fetch`, which waits until the host has the contents of `source`, and reports what may
    /// have spoilt them.
    pub(crate) fn fetch<R>(
        &self,
        source: Option<&Resource>,
        fetch: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let reading = source.map(|source| source.begin_read(self.context().directory()));
        let fetched = fetch()?;
        reading.map_or(Ok(()), |reading| self.conclude_read(reading))?;
        Ok(fetched)
    }

    /// Ends a read whose copy this stream has finished.
    fn conclude_read(&self, reading: Reading) -> Result<()> {
        let timeline = self.timeline().clone();
        let number = timeline.last_finished();
        self.context().collect();
        self.context().conclude_read(reading, Some(Stamp { timeline, number }))
    }

    /// Runs `work`, which enqueues one operation without blocking, after all that conflicts with
    /// `uses`. `doing` completes the words "could not".
    pub(crate) fn enqueue<R>(
        &self,
        doing: impl Display,
        uses: &[Use<'_>],
        work: impl FnOnce(&Driver, CUstream) -> Result<R, DriverError>,
    ) -> Result<R> {
        let result = self
            .try_enqueue(uses.iter().copied(), |driver, stream, _| work(driver, stream))
            .map_err(|refusal| self.explain(&doing, refusal, |_| "a buffer".into()))?;
        if self.is_observed() {
            self.observe(&doing)?;
        }
        Ok(result)
    }

    /// Stands for an operation on no elements, which enqueues nothing.
    pub(crate) fn skip(&self) -> Result<()> {
        if let Some(recording) = self.recording() {
            recording.has_gaps.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Orders this stream as for an operation with `uses`, but enqueues none.
    pub(crate) fn stamp(&self, doing: &str, uses: &[Use<'_>]) -> Result<()> {
        self.try_enqueue(uses.iter().copied(), |_, _, _| Ok(()))
            .map_err(|refusal| self.explain(&doing, refusal, |_| "a buffer".into()))
    }

    /// Like [`Stream::enqueue`], with the timeline's state, whose latest operation is this one.
    #[inline]
    pub(crate) fn try_enqueue<'u, R>(
        &self,
        uses: impl Iterator<Item = Use<'u>> + Clone,
        work: impl FnOnce(&Driver, CUstream, &mut TimelineState) -> Result<R, DriverError>,
    ) -> Result<R, Refusal> {
        let raw_context = self.context().raw_context();
        let _bound = raw_context.bind()?;
        let mut state = self.order(uses)?;
        let stream = state.stream.ok_or(Refusal::Stream(CAPTURE_ENDED))?;
        let result = work(&raw_context.driver, stream, &mut state)?;
        self.timeline().after_enqueue(&mut state);
        Ok(result)
    }

    #[inline]
    fn order<'u>(
        &self,
        uses: impl Iterator<Item = Use<'u>> + Clone,
    ) -> Result<Guard<'_, TimelineState>, Refusal> {
        let mut state = self.timeline().lock();
        if state.captured_by.is_some_and(|thread| thread == std::thread::current().id()) {
            return Err(Refusal::Stream(BYPASSES_CAPTURE));
        }
        state.issued += 1;
        // A capture notes what each operation writes, so a lease does not spare it the directory.
        let capture = self.recording().map(|recording| &recording.capture);
        if state.stream.is_none()
            || capture.is_none() && uses.clone().all(|each| state.try_stamp(each))
        {
            return Ok(state);
        }
        drop(state);
        order::acquire(self.context().directory(), capture, self.timeline(), uses)
    }

    /// Makes later work on this stream, which is not captured, wait for operations of any streams.
    pub(crate) fn follow(&self, stamps: &[Stamp]) -> Result<(), Refusal> {
        let _bound = self.context().raw_context().bind()?;
        Ok(order::follow(self.context().directory(), self.timeline(), stamps)?)
    }

    /// Words a refusal. `subject` names the use at a position.
    #[cold]
    pub(crate) fn explain(
        &self,
        doing: &dyn Display,
        refusal: Refusal,
        subject: impl FnOnce(usize) -> String,
    ) -> Error {
        match refusal {
            Refusal::Driver(error) => self.context().failure(doing, error),
            Refusal::Use(position, reason) => {
                Error::invalid(format_args!("could not {doing}: {} {reason}", subject(position)))
            }
            Refusal::Stream(reason) => Error::invalid(format_args!("could not {doing}: {reason}")),
        }
    }

    pub(crate) fn refuse_while_recording(&self, doing: &str) -> Result<()> {
        match self.recording() {
            None => Ok(()),
            Some(_) => Err(Error::invalid(format_args!(
                "could not {doing}: captured work runs only when its graph is launched, so do \
                 this after the launch"
            ))),
        }
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.0.timeline
    }

    #[inline]
    pub(crate) fn plain(&self) -> Option<(&Driver, CUstream)> {
        self.0.plain.as_ref().map(|(driver, stream)| (&**driver, *stream))
    }

    pub(crate) fn recording(&self) -> Option<&Arc<Recording>> {
        self.0.recording.as_ref()
    }

    pub(crate) fn allocation_table(&self) -> &Mutex<Option<Arc<AllocationTable>>> {
        &self.0.allocation_table
    }

    pub(crate) fn raw(&self) -> CUstream {
        self.0.raw.as_ref().expect("the raw stream is taken only by the destructor").raw
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Their buffers are freed on this stream, while it is still there.
        self.locals = local::Locals::default();
        self.context.debugging().streams.fetch_sub(1, Ordering::Relaxed);
        if self.recording.is_some() {
            return;
        }
        let context = self.context.clone();
        let timeline = self.timeline.clone();
        let raw = self.raw.take();
        outside_host_function(move || {
            context.free_spares(&timeline);
            context.reaper().close(&timeline);
            // Another thread may have dropped a buffer in between.
            context.free_spares(&timeline);
            drop(raw);
        });
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Stream {}

impl Hash for Stream {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.timeline().id.hash(state);
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.timeline().id;
        f.debug_struct("Stream").field("id", &id).field("context", self.context()).finish()
    }
}
