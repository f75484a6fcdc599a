//! Events.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cuda_rt_sys::driver::*;

use super::capture::CapturePoint;
use super::graph::Action;
use super::schedule::Mark;
use super::state::fresh_handle;
use super::stream::Target;
use super::work::Work;
use super::{Out, Result, State, Wait, require, valid};

pub(super) struct Event {
    pub(super) context: CUcontext,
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
    pub(super) fn record(&mut self, event: CUevent, target: Target) -> Result {
        let time = Arc::new(OnceLock::new());
        let mark = self.enqueue(target, None, Work::Timestamp(time.clone()));
        self.events.find_mut(event)?.record = Record::Queued(mark, time);
        Ok(())
    }

    /// Makes a stream that is not being captured wait for an event's queued work.
    pub(super) fn wait_for(&mut self, event: CUevent, target: Target) -> Result {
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

    pub(super) fn cuEventCreate(&mut self, event: Out<CUevent>, flags: u32) -> Result {
        let (context, _) = self.current()?;
        let timed = flags & CU_EVENT_DISABLE_TIMING == 0;
        let known = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
        valid(flags & !known == 0 && !(timed && flags & CU_EVENT_INTERPROCESS != 0))?;
        let handle = CUevent(fresh_handle());
        self.events.insert(handle, Event { context, timed, record: Record::Never });
        event.set(handle)
    }

    pub(super) fn cuEventDestroy_v2(&mut self, event: CUevent) -> Result {
        let context = self.events.take(event)?.context;
        self.healthy(context).map(drop)
    }

    pub(super) fn cuEventRecord(&mut self, event: CUevent, stream: CUstream) -> Result {
        self.cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_DEFAULT)
    }

    pub(super) fn cuEventRecordWithFlags(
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

    pub(super) fn cuStreamWaitEvent(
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

    pub(super) fn cuEventQuery(&mut self, event: CUevent) -> Result<Wait> {
        let (context, goals) = self.event_goals(event)?;
        Ok(self.query(context, goals))
    }

    pub(super) fn cuEventSynchronize(&mut self, event: CUevent) -> Result<Wait> {
        let (context, goals) = self.event_goals(event)?;
        Ok(Self::synchronize(context, goals))
    }

    pub(super) fn cuEventElapsedTime(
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
