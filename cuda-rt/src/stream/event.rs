//! Events: points in a stream that the host or another stream can wait for.

use std::fmt;
use std::iter::empty;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cuda_rt_sys::driver::*;

use super::{Recording, Stream};
use crate::Context;
use crate::error::{Error, Result};
use crate::order::{Access, Coverage, Resource, Scope, Stamp};
use crate::raw::{Owned, is_ready, out};
use crate::sync::lock;

/// A point in a stream, reached when all work issued before it is done.
///
/// Buffers order their own uses, so events are for waiting on the host, for timing, and for work
/// that the runtime cannot see. [`Stream::record`] gives an event for one fixed point, and
/// [`Context::new_event`] one that can be recorded again and again.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let stream = Context::auto()?.new_stream()?;
/// let start = stream.record_timed()?;
/// let zeros = stream.zeros::<f32>(1 << 20)?;
/// let elapsed = stream.record_timed()?.elapsed_since(&start)?;
/// # Ok::<(), cuda_rt::Error>(())
/// ```
pub struct Event {
    pub(super) raw: Arc<Owned<CUevent>>,
    pub(super) context: Context,
    /// `None` for a reusable event, which a graph, a library or another process may move.
    pub(super) stamp: Option<Stamp>,
    /// What a reusable event was last recorded after, as far as this crate knows.
    coverage: Mutex<Coverage>,
    timed: bool,
    recording: Option<Arc<Recording>>,
}

/// How to make a reusable event. See [`Context::new_event_with`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct EventOptions {
    timed: bool,
    sleeping: bool,
    interprocess: bool,
}

impl EventOptions {
    /// The cheapest kind of event.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the event notes the time, for [`Event::elapsed_since`].
    pub fn timed(self, timed: bool) -> Self {
        Self { timed, ..self }
    }

    /// Whether [`Event::synchronize`] sleeps, which frees the core but wakes later than spinning.
    pub fn sleeping(self, sleeping: bool) -> Self {
        Self { sleeping, ..self }
    }

    /// Whether [`Event::ipc_handle`] may hand the event to another process. It cannot be timed then.
    pub fn interprocess(self, interprocess: bool) -> Self {
        Self { interprocess, ..self }
    }
}

impl Context {
    /// An event for [`Stream::record_into`]. Until it is first recorded, it counts as reached.
    ///
    /// Waiting for it reports a fault of the device, but no bad index: that belongs to a stream.
    #[doc(alias("cuEventCreate", "cuEventDestroy"))]
    pub fn new_event(&self) -> Result<Event> {
        self.new_event_with(EventOptions::new())
    }

    /// Like [`Context::new_event`], with options.
    pub fn new_event_with(&self, options: EventOptions) -> Result<Event> {
        if options.timed && options.interprocess {
            return Err(Error::invalid(
                "could not create an event: CUDA cannot time one that is shared between processes",
            ));
        }
        let flag = |wanted, flag| if wanted { flag } else { 0 };
        let flags = flag(!options.timed, CU_EVENT_DISABLE_TIMING)
            | flag(options.sleeping, CU_EVENT_BLOCKING_SYNC)
            | flag(options.interprocess, CU_EVENT_INTERPROCESS);
        let raw = self.call("create an event", |_| Owned::event(self.raw_context(), flags))?;
        Ok(Event::reusable(self, raw, options.timed))
    }
}

impl Stream {
    /// An event that follows all work issued so far.
    #[doc(alias = "cuEventRecord")]
    pub fn record(&self) -> Result<Event> {
        self.record_with(CU_EVENT_DISABLE_TIMING)
    }

    /// Like [`Stream::record`], but the event also notes the time, which costs a little more.
    pub fn record_timed(&self) -> Result<Event> {
        self.record_with(CU_EVENT_DEFAULT)
    }

    fn record_with(&self, flags: u32) -> Result<Event> {
        const DOING: &str = "record an event";
        let context = self.context();
        let raw = context.call(DOING, |_| Owned::event(context.raw_context(), flags))?;
        let number = self
            .try_enqueue(empty(), |driver, stream, state| {
                // SAFETY: the event and the stream are alive, and of one context.
                unsafe { driver.cuEventRecord(raw.raw, stream) }.map(|()| state.issued)
            })
            .map_err(|refusal| self.explain(&DOING, refusal, |_| String::new()))?;
        let mut event = Event::reusable(context, raw, flags & CU_EVENT_DISABLE_TIMING == 0);
        let stamp = Stamp { timeline: self.timeline().clone(), number };
        if !self.is_capturing() {
            lock(&context.debugging().recorded).insert(event.as_raw(), stamp.clone());
        }
        event.stamp = Some(stamp);
        event.recording = self.recording().cloned();
        Ok(event)
    }

    /// Moves an event from [`Context::new_event`] to follow all work issued so far.
    ///
    /// In a capture this becomes a node, which records the event at each launch of the graph.
    #[doc(alias = "cuEventRecordWithFlags")]
    pub fn record_into(&self, event: &Event) -> Result<()> {
        const DOING: &str = "record an event";
        if event.stamp.is_some() || event.context != *self.context() {
            return Err(Error::invalid(format_args!(
                "could not {DOING}: it has to come from `new_event` of the stream's own context"
            )));
        }
        // SAFETY: the event and the stream are alive, and of one context.
        self.enqueue_reusable(DOING, event, |driver, stream, captured| unsafe {
            match captured {
                true => {
                    driver.cuEventRecordWithFlags(event.as_raw(), stream, CU_EVENT_RECORD_EXTERNAL)
                }
                false => driver.cuEventRecord(event.as_raw(), stream),
            }
        })?;
        if !self.is_capturing() {
            let coverage = self.timeline().now().coverage(Scope::All).doubtful();
            *lock(&event.coverage) = coverage;
        }
        Ok(())
    }

    /// Makes later work on this stream wait for `event`, without blocking the host.
    ///
    /// In a capture, a wait for an event from [`Context::new_event`] becomes a node, which waits
    /// for wherever the event is at each launch of the graph.
    #[doc(alias = "cuStreamWaitEvent")]
    pub fn wait(&self, event: &Event) -> Result<()> {
        const DOING: &str = "make the stream wait for an event";
        let refuse = |reason| Err(Error::invalid(format_args!("could not {DOING}: {reason}")));
        if !Arc::ptr_eq(self.context().platform(), event.context.platform()) {
            return refuse("a simulated machine shares no events with another machine");
        }
        let Some(stamp) = &event.stamp else {
            // SAFETY: the event and the stream are alive, and of one driver.
            self.enqueue_reusable(DOING, event, |driver, stream, captured| unsafe {
                let flags = if captured { CU_EVENT_WAIT_EXTERNAL } else { CU_EVENT_WAIT_DEFAULT };
                driver.cuStreamWaitEvent(stream, event.as_raw(), flags)
            })?;
            if !self.is_capturing() {
                let coverage = lock(&event.coverage).clone();
                self.timeline().inherit(&mut self.timeline().lock(), &coverage);
            }
            return Ok(());
        };
        if self.recording().map(Arc::as_ptr) != event.recording.as_ref().map(Arc::as_ptr) {
            return refuse(
                "only an event from `new_event` can link a capture with streams outside it; \
                 `fork` adds a stream to a capture",
            );
        }
        let coverage = stamp.coverage(Scope::All);
        self.try_enqueue(empty(), |driver, stream, state| {
            // SAFETY: the event and the stream are alive, and of one driver.
            unsafe { driver.cuStreamWaitEvent(stream, event.as_raw(), 0)? };
            state.note_wait(&stamp.timeline, stamp.number);
            self.timeline().inherit(state, &coverage);
            Ok(())
        })
        .map_err(|refusal| self.explain(&DOING, refusal, |_| String::new()))
    }

    /// Enqueues `work`, which is told whether it is captured. If so, the graph keeps the event.
    fn enqueue_reusable(
        &self,
        doing: &str,
        event: &Event,
        work: impl FnOnce(&Driver, CUstream, bool) -> Result<(), DriverError>,
    ) -> Result<()> {
        let kept = self
            .recording()
            .map(|_| Resource::object(self.context().keeper(), event.raw.clone(), None));
        let uses = kept.iter().map(|kept| kept.used(Access::Read));
        self.try_enqueue(uses, |driver, stream, _| work(driver, stream, kept.is_some()))
            .map_err(|refusal| self.explain(&doing, refusal, |_| "the event".into()))
    }
}

impl Event {
    pub(crate) fn reusable(context: &Context, raw: Owned<CUevent>, timed: bool) -> Self {
        context.debugging().events.fetch_add(1, Ordering::Relaxed);
        Self {
            raw: Arc::new(raw),
            context: context.clone(),
            stamp: None,
            coverage: Mutex::default(),
            timed,
            recording: None,
        }
    }

    /// Blocks until the event is reached, and reports what went wrong before it.
    #[doc(alias = "cuEventSynchronize")]
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.ask("wait for an event", |d, raw| unsafe { d.cuEventSynchronize(raw) }.map(|()| true))
            .map(drop)
    }

    /// Whether the event has been reached. If so, it reports what went wrong before it.
    #[doc(alias = "cuEventQuery")]
    pub fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.ask("poll an event", |d, raw| is_ready(unsafe { d.cuEventQuery(raw) }))
    }

    /// Waits for both events, and gives the time between them, or zero if `start` came later.
    /// Both must be timed, as those from [`Stream::record_timed`] are.
    #[doc(alias = "cuEventElapsedTime")]
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        if !(self.timed && start.timed && self.context == start.context) {
            return Err(Error::invalid(
                "could not time two events: both must be of one context, and come from \
                 `record_timed` or have the option `timed`",
            ));
        }
        start.synchronize()?;
        self.synchronize()?;
        let milliseconds = self.context.call("time two events, which must be recorded", |d| {
            // SAFETY: both events are alive, and the pointer is valid for the write.
            out(|time| unsafe { d.cuEventElapsedTime(time, start.as_raw(), self.as_raw()) })
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    /// The driver's handle, which is valid while this event is alive. Other code may record it only
    /// if [`Stream::record_into`] may.
    pub fn as_raw(&self) -> CUevent {
        self.raw.raw
    }

    fn ask(
        &self,
        doing: &str,
        reached: impl FnOnce(&Driver, CUevent) -> Result<bool, DriverError>,
    ) -> Result<bool> {
        if self.recording.is_some() {
            return Err(Error::invalid(format_args!(
                "could not {doing}: it was recorded in a capture, where it only orders streams"
            )));
        }
        let reached = self.context.call(doing, |driver| reached(driver, self.as_raw()))?;
        if let Some(Stamp { timeline, number }) = self.stamp.as_ref().filter(|_| reached) {
            timeline.finish(*number);
            timeline.report(*number)?;
        }
        Ok(reached)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.context.debugging().events.fetch_sub(1, Ordering::Relaxed);
        if self.stamp.is_some() {
            lock(&self.context.debugging().recorded).remove(&self.as_raw());
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("raw", &self.as_raw()).finish_non_exhaustive()
    }
}
