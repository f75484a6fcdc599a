//! Streams, the rules of the default streams, and host functions.

use std::ffi::{c_int, c_void};
use std::thread;

use cuda_rt_sys::driver::*;

use super::schedule::{Mark, Source};
use super::work::{UserData, Work};
use crate::driver::graph::Action;
use crate::driver::graph::capture::CapturePoint;
use crate::driver::state::{fresh_handle, fresh_id};
use crate::driver::{Out, Result, State, Wait, require, valid};

pub(crate) const GREATEST_PRIORITY: c_int = -5;

pub(crate) struct Stream {
    pub(crate) source: Source,
    priority: c_int,
    /// Whether it is a context's legacy stream, or a thread's default one.
    pub(crate) is_default: bool,
    /// Where its next work goes, while it is captured.
    pub(crate) capture: Option<CapturePoint>,
}

/// A stream argument, looked up.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    /// The key of the stream, also where the argument was a name for a default stream.
    pub(crate) handle: CUstream,
    pub(crate) context: CUcontext,
    pub(crate) is_legacy: bool,
    source: Source,
}

impl State {
    fn new_stream(&mut self, context: CUcontext, flags: u32, priority: c_int) -> CUstream {
        let handle = CUstream(fresh_handle());
        let source = Source { stream: fresh_id(), context, blocking: flags == CU_STREAM_DEFAULT };
        self.streams.insert(handle, Stream { source, priority, is_default: false, capture: None });
        handle
    }

    /// Looks up a stream, whose context may have faulted.
    pub(crate) fn any_target(&mut self, mut handle: CUstream) -> Result<Target> {
        let is_legacy = handle.is_null() || handle == CU_STREAM_LEGACY;
        if is_legacy || handle == CU_STREAM_PER_THREAD {
            let (context, _) = self.current()?;
            let owner = (!is_legacy).then(|| thread::current().id());
            handle = match self.healthy(context)?.default_streams.get(&owner) {
                Some(&known) => known,
                None => {
                    let made = self.new_stream(context, CU_STREAM_DEFAULT, 0);
                    self.streams.find_mut(made)?.is_default = true;
                    self.healthy(context)?.default_streams.insert(owner, made);
                    made
                }
            };
        }
        let source = self.streams.find(handle)?.source;
        Ok(Target { handle, context: source.context, is_legacy, source })
    }

    /// Looks up a stream that can take work.
    pub(crate) fn target(&mut self, handle: CUstream) -> Result<Target> {
        let target = self.any_target(handle)?;
        self.healthy(target.context)?;
        if target.is_legacy {
            self.forbid_blocking_captures_in(target.context)?;
        }
        Ok(target)
    }

    /// What the next work of a stream must follow because of the legacy stream.
    fn implicit_waits(&self, target: Target) -> Vec<Mark> {
        if target.is_legacy {
            return self.schedule.ends(|other| other.context == target.context && other.blocking);
        }
        let context = self.contexts.get(&target.context).filter(|_| target.source.blocking);
        let legacy = context.and_then(|context| context.default_streams.get(&None));
        legacy.and_then(|s| self.schedule.end(self.streams[s].source.stream)).into_iter().collect()
    }

    /// Queues work on a stream that is not being captured.
    pub(crate) fn enqueue(&mut self, target: Target, after: Option<Mark>, work: Work) -> Mark {
        let mut waits = self.implicit_waits(target);
        waits.extend(after);
        self.schedule.push(target.source, waits, work, &self.memory)
    }

    /// Queues work on a stream, or adds it to the graph that the stream is captured into.
    pub(crate) fn submit(&mut self, target: Target, work: Work) -> Result {
        if self.capture_point(target)?.is_some() {
            return self.capture(target, Action::Work(work));
        }
        self.enqueue(target, None, work);
        Ok(())
    }

    /// Waits for `goals`, and then reports the condition of `context`.
    pub(crate) fn synchronize(context: CUcontext, goals: Vec<Mark>) -> Wait {
        Wait::new(goals, move |state| {
            state.release_idle_pool_memory();
            state.healthy(context).map(drop)
        })
    }

    /// Tells whether `goals` are reached, without waiting for any other thread.
    pub(crate) fn query(&mut self, context: CUcontext, goals: Vec<Mark>) -> Wait {
        goals.iter().for_each(|&goal| self.schedule.poll(goal));
        Wait::new(Vec::new(), move |state| {
            state.healthy(context)?;
            require(goals.iter().all(|&goal| state.schedule.reached(goal)), CUDA_ERROR_NOT_READY)
        })
    }

    /// The context of a stream, and the work that must finish for the stream to be idle.
    fn backlog(&mut self, stream: CUstream) -> Result<(CUcontext, Vec<Mark>)> {
        let target = self.any_target(stream)?;
        self.forbid_capture(target)?;
        let goals = if target.is_legacy {
            self.forbid_blocking_captures_in(target.context)?;
            self.implicit_waits(target)
        } else {
            self.schedule.end(target.source.stream).into_iter().collect()
        };
        Ok((target.context, goals))
    }

    pub(crate) fn cuStreamCreate(&mut self, stream: Out<CUstream>, flags: u32) -> Result {
        self.cuStreamCreateWithPriority(stream, flags, 0)
    }

    pub(crate) fn cuStreamCreateWithPriority(
        &mut self,
        stream: Out<CUstream>,
        flags: u32,
        priority: c_int,
    ) -> Result {
        let (context, _) = self.current()?;
        valid(flags <= CU_STREAM_NON_BLOCKING)?;
        stream.set(self.new_stream(context, flags, priority.clamp(GREATEST_PRIORITY, 0)))
    }

    pub(crate) fn cuStreamDestroy_v2(&mut self, handle: CUstream) -> Result {
        let stream = self.streams.take(handle)?;
        self.leave_capture(handle, stream.capture);
        self.healthy(stream.source.context).map(drop)
    }

    pub(crate) fn cuStreamSynchronize(&mut self, stream: CUstream) -> Result<Wait> {
        let (context, goals) = self.backlog(stream)?;
        Ok(Self::synchronize(context, goals))
    }

    pub(crate) fn cuStreamQuery(&mut self, stream: CUstream) -> Result<Wait> {
        let (context, goals) = self.backlog(stream)?;
        Ok(self.query(context, goals))
    }

    pub(crate) fn cuStreamGetCtx(&mut self, stream: CUstream, context: Out<CUcontext>) -> Result {
        context.set(self.any_target(stream)?.context)
    }

    pub(crate) fn cuStreamGetId(&mut self, stream: CUstream, id: Out<u64>) -> Result {
        let target = self.any_target(stream)?;
        self.forbid_capture(target)?;
        id.set(target.source.stream)
    }

    pub(crate) fn cuStreamGetFlags(&mut self, stream: CUstream, flags: Out<u32>) -> Result {
        let blocking = self.any_target(stream)?.source.blocking;
        flags.set(if blocking { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING })
    }

    pub(crate) fn cuStreamGetPriority(&mut self, stream: CUstream, priority: Out<c_int>) -> Result {
        let target = self.any_target(stream)?;
        priority.set(self.streams.find(target.handle)?.priority)
    }

    pub(crate) unsafe fn cuLaunchHostFunc(
        &mut self,
        stream: CUstream,
        function: CUhostFn,
        data: *mut c_void,
    ) -> Result {
        let target = self.target(stream)?;
        let function = function.ok_or(CUDA_ERROR_INVALID_VALUE)?;
        self.submit(target, Work::HostFunction(function, UserData(data)))
    }

    pub(crate) unsafe fn cuStreamAddCallback(
        &mut self,
        stream: CUstream,
        callback: CUstreamCallback,
        data: *mut c_void,
        flags: u32,
    ) -> Result {
        let target = self.target(stream)?;
        let callback = callback.filter(|_| flags == 0).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        self.forbid_capture(target)?;
        self.submit(target, Work::Callback(callback, stream, UserData(data)))
    }
}
