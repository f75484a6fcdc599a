//! Stream capture, and the calls that invalidate one.

use std::collections::BTreeSet;
use std::thread::{self, ThreadId};

use cuda_rt_sys::driver::*;

use super::Action;
use crate::driver::arguments::MaybeOut;
use crate::driver::queue::stream::Target;
use crate::driver::{Failure, Out, Result, State, require, valid};

/// The calls that the strict capture modes forbid, on whichever stream.
const UNSAFE_DURING_CAPTURE: &[&str] = &[
    "cuArray3DCreate_v2",
    "cuArrayDestroy",
    "cuEventQuery",
    "cuEventSynchronize",
    "cuGraphExecDestroy",
    "cuGraphInstantiateWithFlags",
    "cuMemAllocManaged",
    "cuMemAlloc_v2",
    "cuMemFreeHost",
    "cuMemFree_v2",
    "cuMemHostAlloc",
    "cuMemHostRegister_v2",
    "cuMemHostUnregister",
    "cuMemPoolTrimTo",
    "cuModuleUnload",
    "cuStreamQuery",
    "cuStreamSynchronize",
];

pub(crate) struct Capture {
    origin: CUstream,
    context: CUcontext,
    mode: CUstreamCaptureMode,
    thread: ThreadId,
    invalidated: bool,
}

/// A place in a capture: that of a stream, or of an event that was recorded there.
#[derive(Clone)]
pub(crate) struct CapturePoint {
    pub(crate) graph: CUgraph,
    /// The indices of the nodes that work from here on depends on.
    frontier: BTreeSet<usize>,
    /// Their handles, as the caller was last shown them.
    shown: Vec<CUgraphNode>,
}

impl State {
    /// Ruins a capture, and gives the refusal for the call that did it.
    pub(crate) fn invalidate(&mut self, graph: CUgraph, code: CUresult) -> Failure {
        self.captures.entry(graph).and_modify(|capture| capture.invalidated = true);
        code.into()
    }

    fn invalidate_all(&mut self, graphs: Vec<CUgraph>, code: CUresult) -> Result {
        graphs.into_iter().map(|graph| self.invalidate(graph, code)).last().map_or(Ok(()), Err)
    }

    fn captures_where(&self, wanted: impl Fn(&Capture) -> bool) -> Vec<CUgraph> {
        self.captures
            .iter()
            .filter(|(_, capture)| wanted(capture))
            .map(|(&graph, _)| graph)
            .collect()
    }

    /// Refuses `function` if the mode of some capture forbids it on this thread.
    pub(crate) fn check_capture_modes(&mut self, function: &str) -> Result {
        if self.captures.is_empty() || !UNSAFE_DURING_CAPTURE.contains(&function) {
            return Ok(());
        }
        self.forbid_in_strict_captures()
    }

    pub(crate) fn forbid_in_strict_captures(&mut self) -> Result {
        let this_thread = thread::current().id();
        let violated = self.captures_where(|capture| match capture.thread == this_thread {
            true => capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED,
            false => capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL,
        });
        self.invalidate_all(violated, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    }

    /// Passes on the refusal of a call on a stream, which invalidates its capture if it has one.
    pub(crate) fn ruin_capture(&mut self, target: Target, refusal: Failure) -> Failure {
        if let Ok(Some(point)) = self.capture_point(target) {
            self.invalidate(point.graph, refusal.code);
        }
        refusal
    }

    /// Refuses a call that cannot be made on a stream while it is captured.
    pub(crate) fn forbid_capture(&mut self, target: Target) -> Result {
        let graphs = self.capture_point(target)?.map(|point| point.graph).into_iter().collect();
        self.invalidate_all(graphs, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    }

    /// Refuses a call that involves all streams of a context while one is captured.
    pub(crate) fn forbid_captures_in(&mut self, context: CUcontext) -> Result {
        let graphs = self.captures_where(|capture| capture.context == context);
        self.invalidate_all(graphs, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    }

    /// Refuses a use of the legacy stream while a stream that it waits for is captured.
    pub(crate) fn forbid_blocking_captures_in(&mut self, context: CUcontext) -> Result {
        self.invalidate_all(self.blocking_captures_in(context), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    }

    fn blocking_captures_in(&self, context: CUcontext) -> Vec<CUgraph> {
        if self.captures.is_empty() {
            return Vec::new();
        }
        let blocking =
            self.streams.values().filter(|s| s.source.context == context && s.source.blocking);
        blocking.filter_map(|stream| Some(stream.capture.as_ref()?.graph)).collect()
    }

    /// Where a stream is in its capture, if it has one. An invalidated capture is an error.
    pub(crate) fn capture_point(&self, target: Target) -> Result<Option<CapturePoint>> {
        let Some(point) = &self.streams.find(target.handle)?.capture else { return Ok(None) };
        let invalidated = self.captures.find(point.graph)?.invalidated;
        require(!invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        Ok(Some(point.clone()))
    }

    /// Adds a node for the next work of a captured stream.
    pub(crate) fn capture(&mut self, target: Target, action: Action) -> Result {
        let CapturePoint { graph, frontier, shown } =
            self.capture_point(target)?.ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        let frontier = BTreeSet::from([self.add_node(graph, frontier, action)?.0]);
        self.streams.find_mut(target.handle)?.capture =
            Some(CapturePoint { graph, frontier, shown });
        Ok(())
    }

    /// Makes a stream depend on a point in a capture, which pulls it into that capture.
    pub(crate) fn join_capture(&mut self, target: Target, mut point: CapturePoint) -> Result {
        let Some(capture) = self.captures.get(&point.graph) else {
            return Err(self.ruin_capture(target, CUDA_ERROR_INVALID_VALUE.into()));
        };
        require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        if target.is_legacy {
            return Err(self.invalidate(point.graph, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT));
        }
        if let Some(own) = self.capture_point(target)? {
            if own.graph != point.graph {
                let both = vec![own.graph, point.graph];
                return self.invalidate_all(both, CUDA_ERROR_STREAM_CAPTURE_MERGE);
            }
            point.frontier.extend(own.frontier);
        }
        self.streams.find_mut(target.handle)?.capture = Some(point);
        Ok(())
    }

    /// Takes all streams out of a capture, and gives the graph's record of it.
    fn close_capture(&mut self, graph: CUgraph) -> Option<Capture> {
        for stream in self.streams.values_mut() {
            stream.capture.take_if(|point| point.graph == graph);
        }
        self.captures.remove(&graph)
    }

    /// A capture cannot outlive the stream that began it.
    pub(crate) fn leave_capture(&mut self, stream: CUstream, point: Option<CapturePoint>) {
        let began = |graph: &CUgraph| self.captures.get(graph).is_some_and(|c| c.origin == stream);
        if let Some(graph) = point.map(|point| point.graph).filter(began) {
            self.close_capture(graph);
            _ = self.cuGraphDestroy(graph);
        }
    }

    pub(crate) fn abandon_captures(&mut self, context: CUcontext) {
        for graph in self.captures_where(|capture| capture.context == context) {
            self.close_capture(graph);
            _ = self.cuGraphDestroy(graph);
        }
    }

    pub(crate) fn cuStreamBeginCapture_v2(
        &mut self,
        stream: CUstream,
        mode: CUstreamCaptureMode,
    ) -> Result {
        let Target { handle: origin, context, is_legacy, .. } = self.target(stream)?;
        valid(mode <= CU_STREAM_CAPTURE_MODE_RELAXED)?;
        require(!is_legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        require(self.streams.find(origin)?.capture.is_none(), CUDA_ERROR_ILLEGAL_STATE)?;
        let graph = self.new_graph();
        let thread = thread::current().id();
        let capture = Capture { origin, context, mode, thread, invalidated: false };
        self.captures.insert(graph, capture);
        self.streams.find_mut(origin)?.capture =
            Some(CapturePoint { graph, frontier: BTreeSet::new(), shown: Vec::new() });
        Ok(())
    }

    pub(crate) fn cuStreamGetCaptureInfo_v2(
        &mut self,
        stream: CUstream,
        status: Out<CUstreamCaptureStatus>,
        id: MaybeOut<u64>,
        graph: MaybeOut<CUgraph>,
        nodes: MaybeOut<*const CUgraphNode>,
        count: MaybeOut<usize>,
    ) -> Result {
        let handle = self.target(stream)?.handle;
        let Some(point) = &mut self.streams.find_mut(handle)?.capture else {
            return status.set(CU_STREAM_CAPTURE_STATUS_NONE);
        };
        if self.captures.find(point.graph)?.invalidated {
            return status.set(CU_STREAM_CAPTURE_STATUS_INVALIDATED);
        }
        let all = &self.graphs.find(point.graph)?.nodes;
        point.shown = point.frontier.iter().map(|&index| all[index].handle).collect();
        id.set(point.graph.0.addr() as u64)?;
        graph.set(point.graph)?;
        nodes.set(point.shown.as_ptr())?;
        count.set(point.shown.len())?;
        status.set(CU_STREAM_CAPTURE_STATUS_ACTIVE)
    }

    pub(crate) fn cuStreamEndCapture(&mut self, stream: CUstream, out: Out<CUgraph>) -> Result {
        let handle = self.any_target(stream)?.handle;
        let point = self.streams.find(handle)?.capture.clone().ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        let CapturePoint { graph, frontier, .. } = point;
        let capture = self.captures.find(graph)?;
        if capture.origin != handle {
            return Err(self.invalidate(graph, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED));
        }
        let any_thread = capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED;
        let right_thread = any_thread || capture.thread == thread::current().id();
        let joined = self.graphs.find(graph)?.leaves().all(|leaf| frontier.contains(&leaf));
        let outcome = require(right_thread, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
            .and(require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED))
            .and(require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED));
        self.close_capture(graph);
        if outcome.is_ok() {
            return out.set(graph);
        }
        self.cuGraphDestroy(graph)?;
        out.set(CUgraph::default()).and(outcome)
    }
}
