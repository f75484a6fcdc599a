//! Events.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cuda_rt_sys::driver::*;

use super::schedule::{Mark, Source};
use super::stream::Target;
use super::work::Work;
use crate::driver::graph::Action;
use crate::driver::graph::capture::CapturePoint;
use crate::driver::state::{fresh_handle, fresh_id};
use crate::driver::{Out, Result, State, Wait, require, valid};

pub(crate) struct Event {
    pub(crate) context: CUcontext,
    timed: bool,
    record: Record,
}

/// Where an event was last recorded.
#[derive(Clone)]
enum Record {
    Never,
    Queued(Mark, Arc<OnceLock<Instant>>),
    Captured(CapturePoint),
}

impl State {
    /// Records an event on a stream that is not being captured.
    pub(crate) fn record(&mut self, event: CUevent, target: Target) -> Result {
        let time = Arc::new(OnceLock::new());
        let mark = self.enqueue(target, None, Work::Timestamp(time.clone()));
        self.events.find_mut(event)?.record = Record::Queued(mark, time);
        Ok(())
    }

    /// Makes a stream that is not being captured wait for an event's queued work.
    pub(crate) fn wait_for(&mut self, event: CUevent, target: Target) -> Result {
        if let Record::Queued(mark, _) = self.events.find(event)?.record {
            self.enqueue(target, Some(mark), Work::Nothing);
        }
        Ok(())
    }

    /// An event's context, and the work that the event stands for.
    fn event_goals(&mut self, event: CUevent) -> Result<(CUcontext, Vec<Mark>)> {
        let event = self.events.find(event)?;
        match &event.record {
            Record::Never => Ok((event.context, Vec::new())),
            Record::Queued(mark, _) => Ok((event.context, vec![*mark])),
            Record::Captured(point) => {
                let graph = point.graph;
                valid(self.captures.contains_key(&graph))?;
                Err(self.invalidate(graph, CUDA_ERROR_CAPTURED_EVENT))
            }
        }
    }

    pub(crate) fn cuEventCreate(&mut self, event: Out<CUevent>, flags: u32) -> Result {
        let (context, _) = self.current()?;
        let timed = flags & CU_EVENT_DISABLE_TIMING == 0;
        let known = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
        valid(flags & !known == 0 && !(timed && flags & CU_EVENT_INTERPROCESS != 0))?;
        let handle = CUevent(fresh_handle());
        self.events.insert(handle, Event { context, timed, record: Record::Never });
        event.set(handle)
    }

    pub(crate) fn cuEventDestroy_v2(&mut self, event: CUevent) -> Result {
        let context = self.events.take(event)?.context;
        self.healthy(context).map(drop)
    }

    pub(crate) fn cuEventRecord(&mut self, event: CUevent, stream: CUstream) -> Result {
        self.cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_DEFAULT)
    }

    pub(crate) fn cuEventRecordWithFlags(
        &mut self,
        event: CUevent,
        stream: CUstream,
        flags: u32,
    ) -> Result {
        let target = self.target(stream)?;
        require(self.events.find(event)?.context == target.context, CUDA_ERROR_INVALID_HANDLE)?;
        valid(flags <= CU_EVENT_RECORD_EXTERNAL)?;
        match (self.capture_point(target)?, flags == CU_EVENT_RECORD_EXTERNAL) {
            (None, false) => self.record(event, target),
            (None, true) => Err(CUDA_ERROR_ILLEGAL_STATE.into()),
            (Some(_), true) => self.capture(target, Action::Record(event)),
            (Some(point), false) => {
                self.events.find_mut(event)?.record = Record::Captured(point);
                Ok(())
            }
        }
    }

    pub(crate) fn cuCtxRecordEvent(&mut self, context: CUcontext, event: CUevent) -> Result {
        self.healthy(context)?;
        require(self.events.find(event)?.context == context, CUDA_ERROR_INVALID_HANDLE)?;
        self.forbid_captures_in(context)?;
        // A queue of its own lets the event follow all streams and hold up none.
        let source = Source { stream: fresh_id(), context, blocking: false };
        let ends = self.schedule.ends(|source| source.context == context);
        let time = Arc::new(OnceLock::new());
        let mark = self.schedule.push(source, ends, Work::Timestamp(time.clone()), &self.memory);
        self.events.find_mut(event)?.record = Record::Queued(mark, time);
        Ok(())
    }

    pub(crate) fn cuStreamWaitEvent(
        &mut self,
        stream: CUstream,
        event: CUevent,
        flags: u32,
    ) -> Result {
        let target = self.target(stream)?;
        let record = self.events.find(event)?.record.clone();
        valid(flags <= CU_EVENT_WAIT_EXTERNAL)?;
        match (self.capture_point(target)?, record, flags == CU_EVENT_WAIT_EXTERNAL) {
            (None, _, true) => Err(CUDA_ERROR_ILLEGAL_STATE.into()),
            (Some(_), _, true) => self.capture(target, Action::Wait(event)),
            (_, Record::Captured(point), _) => self.join_capture(target, point),
            (Some(point), Record::Queued(..), _) => {
                Err(self.invalidate(point.graph, CUDA_ERROR_STREAM_CAPTURE_ISOLATION))
            }
            _ => self.wait_for(event, target),
        }
    }

    pub(crate) fn cuEventQuery(&mut self, event: CUevent) -> Result<Wait> {
        let (context, goals) = self.event_goals(event)?;
        Ok(self.query(context, goals))
    }

    pub(crate) fn cuEventSynchronize(&mut self, event: CUevent) -> Result<Wait> {
        let (context, goals) = self.event_goals(event)?;
        Ok(Self::synchronize(context, goals))
    }

    pub(crate) fn cuEventElapsedTime(
        &mut self,
        milliseconds: Out<f32>,
        start: CUevent,
        end: CUevent,
    ) -> Result {
        let context = self.events.find(start)?.context;
        self.healthy(context)?;
        let mut time_of = |event| match self.events.find(event)? {
            Event { context: own, timed: true, record: Record::Queued(mark, time) }
                if *own == context =>
            {
                self.schedule.poll(*mark);
                Result::Ok(time.get().copied())
            }
            _ => Err(CUDA_ERROR_INVALID_HANDLE.into()),
        };
        let (start, end) = time_of(start)?.zip(time_of(end)?).ok_or(CUDA_ERROR_NOT_READY)?;
        // One of the two differences saturates at zero.
        milliseconds.set(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1e3)
    }
}
