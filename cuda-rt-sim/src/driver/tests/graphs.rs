//! Capture and graphs.

use super::*;

const UNSUPPORTED: CUresult = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
const RELAXED: CUstreamCaptureMode = CU_STREAM_CAPTURE_MODE_RELAXED;

fn captured(rig: &Rig, stream: CUstream, work: impl FnOnce()) -> CUgraph {
    call!(rig.cuStreamBeginCapture_v2(stream, RELAXED));
    work();
    let mut graph = CUgraph::default();
    call!(rig.cuStreamEndCapture(stream, &mut graph));
    graph
}

/// The code with which a capture ends after `work`.
fn outcome(rig: &Rig, stream: CUstream, mode: u32, work: impl FnOnce()) -> Option<&'static str> {
    call!(rig.cuStreamBeginCapture_v2(stream, mode));
    work();
    let mut graph = CUgraph::default();
    let code = code!(rig.cuStreamEndCapture(stream, &mut graph));
    assert_eq!(graph.is_null(), code != CUDA_SUCCESS);
    error_name(code)
}

#[test]
fn nodes_without_an_edge_run_in_reverse() {
    let rig = Rig::new();
    let stream = rig.stream();
    let word = rig.upload(&[0]);
    let fill =
        |value| captured(&rig, stream, || call!(rig.cuMemsetD32Async(word, value, 1, stream)));
    for (edges, last) in [(0, 1), (1, 2)] {
        let graph = get!(rig.cuGraphCreate(0));
        let first = get!(rig.cuGraphAddChildGraphNode(graph, ptr::null(), 0, fill(1)));
        call!(rig.cuGraphAddChildGraphNode(
            &mut CUgraphNode::default(),
            graph,
            &first,
            edges,
            fill(2)
        ));
        call!(rig.cuGraphLaunch(get!(rig.cuGraphInstantiateWithFlags(graph, 0)), stream));
        assert_eq!(rig.read(word, stream), [last]);
    }
}

on_both! {
    a_forked_capture_runs_only_when_launched,
    an_update_changes_later_launches_only,
    a_violation_invalidates_the_capture,
    the_mode_decides_which_threads_may_allocate,
}

fn a_forked_capture_runs_only_when_launched(rig: &Rig) {
    let main = rig.stream();
    let side = rig.stream();
    let words = rig.upload(&[0; 3]);
    let graph = captured(rig, main, || {
        call!(rig.cuMemsetD32Async(words, 7, 1, main));
        call!(rig.cuStreamWaitEvent(side, rig.event_on(main), 0));
        call!(rig.cuMemcpyDtoDAsync_v2(words + 4, words, 4, side));
        call!(rig.cuStreamWaitEvent(main, rig.event_on(side), 0));
        call!(rig.cuMemcpyDtoDAsync_v2(words + 8, words + 4, 4, main));
    });
    assert_eq!(rig.read(words, side), [0; 3]);

    let file = tempfile::NamedTempFile::new().unwrap();
    let path = std::ffi::CString::new(file.path().to_str().unwrap()).unwrap();
    call!(rig.cuGraphDebugDotPrint(graph, path.as_ptr(), 0));
    let dot = std::fs::read_to_string(&file).unwrap();
    let count = |word| dot.matches(word).count();
    assert_eq!(["digraph", "MEMSET", "MEMCPY"].map(count), [1, 1, 2], "{dot}");

    let executable = get!(rig.cuGraphInstantiateWithFlags(graph, 0));
    call!(rig.cuGraphDestroy(graph));
    call!(rig.cuGraphLaunch(executable, side));
    call!(rig.cuGraphExecDestroy(executable));
    assert_eq!(rig.read(words, side), [7; 3]);
}

fn an_update_changes_later_launches_only(rig: &Rig) {
    const REFUSED: CUresult = CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    let stream = rig.stream();
    let words = rig.upload(&[0; 3]);
    let fills = |slots: &[u64]| {
        captured(rig, stream, || {
            slots
                .iter()
                .for_each(|slot| call!(rig.cuMemsetD32Async(words + 4 * slot, 1, 1, stream)));
        })
    };
    let parent = get!(rig.cuGraphCreate(0));
    let child = get!(rig.cuGraphAddChildGraphNode(parent, ptr::null(), 0, fills(&[0])));
    let nested = get!(rig.cuGraphInstantiateWithFlags(parent, 0));
    call!(rig.cuGraphLaunch(nested, stream));
    call!(rig.cuGraphExecChildGraphNodeSetParams(nested, child, fills(&[1])));
    assert_eq!(rig.read(words, stream), [1, 0, 0]);
    call!(rig.cuGraphLaunch(nested, stream));
    assert_eq!(rig.read(words, stream), [1, 1, 0]);
    let longer = fills(&[0, 1]);
    call!(rig.cuGraphExecChildGraphNodeSetParams(nested, child, longer) => REFUSED);

    let flat = get!(rig.cuGraphInstantiateWithFlags(fills(&[0]), 0));
    let mut info = CUgraphExecUpdateResultInfo::default();
    call!(rig.cuGraphExecUpdate_v2(flat, longer, &mut info) => REFUSED);
    assert_eq!(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
    call!(rig.cuGraphExecUpdate_v2(flat, fills(&[2]), &mut info));
    call!(rig.cuGraphLaunch(flat, stream));
    assert_eq!(rig.read(words, stream), [1; 3]);
}

fn a_violation_invalidates_the_capture(rig: &Rig) {
    let main = rig.stream();
    let side = rig.stream();
    let word = rig.upload(&[0]);
    let earlier = rig.event_on(side);
    let context = rig.context;
    let add = rig.function(kernels::PTX, c"add");
    let invalidated = error_name(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    let violations: [&dyn Fn(); 7] = [
        &|| call!(rig.cuStreamGetId(main, &mut 0) => UNSUPPORTED),
        &|| call!(rig.cuMemcpyPeerAsync(word, context, word, context, 4, main) => UNSUPPORTED),
        &|| assert_eq!(rig.launch(add, 0, main, &[word, 1]), CUDA_ERROR_INVALID_VALUE),
        &|| call!(rig.cuStreamSynchronize(main) => UNSUPPORTED),
        &|| call!(rig.cuCtxSynchronize() => UNSUPPORTED),
        &|| call!(rig.cuEventQuery(rig.event_on(main)) => CUDA_ERROR_CAPTURED_EVENT),
        &|| call!(rig.cuStreamWaitEvent(main, earlier, 0) => CUDA_ERROR_STREAM_CAPTURE_ISOLATION),
    ];
    for violation in violations {
        let work = || {
            violation();
            call!(rig.cuMemsetD32Async(word, 1, 1, main) => CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        };
        assert_eq!(outcome(rig, main, RELAXED, work), invalidated);
    }
    let unjoined = || {
        call!(rig.cuStreamWaitEvent(side, rig.event_on(main), 0));
        call!(rig.cuMemsetD32Async(word, 1, 1, side));
    };
    let expected = error_name(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    assert_eq!(outcome(rig, main, RELAXED, unjoined), expected);
    assert_eq!(rig.read(word, side), [0]);
}

fn the_mode_decides_which_threads_may_allocate(rig: &Rig) {
    let stream = rig.stream();
    let allocate = || {
        call!(rig.cuCtxSetCurrent(rig.context));
        _ = code!(rig.cuMemAlloc_v2(&mut 0, 4));
    };
    let elsewhere = || std::thread::scope(|scope| _ = scope.spawn(allocate));
    let modes = [
        (CU_STREAM_CAPTURE_MODE_GLOBAL, [false, false]),
        (CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, [false, true]),
        (RELAXED, [true, true]),
    ];
    for (mode, allowed) in modes {
        let outcomes =
            [outcome(rig, stream, mode, allocate), outcome(rig, stream, mode, elsewhere)];
        assert_eq!(outcomes.map(|name| name == error_name(CUDA_SUCCESS)), allowed);
    }
}
