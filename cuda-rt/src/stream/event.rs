//! Events: points in a stream that the host or another stream can wait for.

use std::fmt;
use std::iter::empty;
use std::sync::Arc;
use std::time::Duration;

use cuda_rt_sys::driver::*;

use super::Stream;
use crate::Context;
use crate::error::{Error, Result};
use crate::graph::Recording;
use crate::handle::{Owned, is_ready, out};
use crate::order::Stamp;

/// A point in a stream, reached when all work issued before it is done.
///
/// Buffers order their own uses, so events are for waiting on the host, for timing, and for work
/// that the runtime cannot see.
///
/// ```
/// # use cuda_rt::prelude::*;
/// # let stream = Context::auto()?.new_stream()?;
/// let start = stream.record_timed()?;
/// let zeros = stream.zeros::<f32>(1 << 20)?;
/// let elapsed = stream.record_timed()?.elapsed_since(&start)?;
/// # cuda_rt::Result::Ok(())
/// ```
pub struct Event {
    raw: Owned<CUevent>,
    context: Context,
    stamp: Stamp,
    timed: bool,
    recording: Option<Arc<Recording>>,
}

impl Stream {
    /// An event that follows all work issued so far.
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
        let raw = context.call(DOING, |_| Owned::event(context.handle(), flags))?;
        let number = self
            .try_enqueue(empty(), |driver, stream, lane| {
                // SAFETY: the event and the stream are alive, and of one context.
                unsafe { driver.cuEventRecord(raw.raw, stream) }.map(|()| lane.issued)
            })
            .map_err(|refusal| self.explain(&DOING, refusal, |_| String::new()))?;
        Ok(Event {
            raw,
            context: context.clone(),
            stamp: Stamp { timeline: self.timeline().clone(), number },
            timed: flags & CU_EVENT_DISABLE_TIMING == 0,
            recording: self.recording().cloned(),
        })
    }

    /// Makes later work on this stream wait for `event`, without blocking the host.
    pub fn wait(&self, event: &Event) -> Result<()> {
        const DOING: &str = "make the stream wait for an event";
        let refuse = |reason| Err(Error::invalid(format_args!("could not {DOING}: {reason}")));
        if !Arc::ptr_eq(self.context().platform(), event.context.platform()) {
            return refuse("a simulated machine shares no events with another machine");
        }
        if self.recording().map(Arc::as_ptr) != event.recording.as_ref().map(Arc::as_ptr) {
            return refuse(
                "a captured stream can wait only for events of its own capture, and no \
                           other stream can wait for those; `fork` adds a stream to a capture",
            );
        }
        self.try_enqueue(empty(), |driver, stream, lane| {
            // SAFETY: the event and the stream are alive, and of one driver.
            unsafe { driver.cuStreamWaitEvent(stream, event.raw.raw, 0)? };
            lane.note_wait(&event.stamp.timeline, event.stamp.number);
            Ok(())
        })
        .map_err(|refusal| self.explain(&DOING, refusal, |_| String::new()))
    }
}

impl Event {
    /// Blocks until the event is reached, and reports what went wrong before it.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.ask("wait for an event", |d, raw| unsafe { d.cuEventSynchronize(raw) }.map(|()| true))
            .map(drop)
    }

    /// Whether the event has been reached. If so, it reports what went wrong before it.
    pub fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.ask("poll an event", |d, raw| is_ready(unsafe { d.cuEventQuery(raw) }))
    }

    /// Waits for both events, and gives the time between them, or zero if `start` came later.
    /// Both must come from [`Stream::record_timed`].
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        if !(self.timed && start.timed && self.context == start.context) {
            return Err(Error::invalid(
                "could not time two events: both must come from `record_timed`, in one context",
            ));
        }
        start.synchronize()?;
        self.synchronize()?;
        let milliseconds = self.context.call("time two events", |d| {
            // SAFETY: both events are alive, and the pointer is valid for the write.
            out(|time| unsafe { d.cuEventElapsedTime(time, start.raw.raw, self.raw.raw) })
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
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
        let reached = self.context.call(doing, |driver| reached(driver, self.raw.raw))?;
        if reached {
            self.stamp.timeline.finish(self.stamp.number);
            self.stamp.timeline.take_fault(self.stamp.number)?;
        }
        Ok(reached)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("stream", &self.stamp.timeline.id).finish_non_exhaustive()
    }
}
