//! Capture, replay, nodes and updates.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cuda_rt::graph::GraphBuilder;
use cuda_rt::prelude::*;
use cuda_rt::{ErrorKind, Result};

use crate::support::{Gate, assert_refused, own_context, stream};

/// `target = target * factor + source`, whose result shows the order of several.
#[kernel(unsafe(trusted))]
fn fold(factor: u32, source: &[u32], target: &mut [u32]) {
    "target[threadIdx.x] = target[threadIdx.x] * factor + source[threadIdx.x];"
}

fn step(
    stream: &Stream,
    factor: u32,
    source: &DeviceSlice<u32>,
    target: &mut DeviceSlice<u32>,
) -> Result<()> {
    fold(stream, LaunchConfig::new(1, target.len()), factor, source, target)
}

#[test]
fn a_capture_runs_nothing_until_each_launch() -> Result<()> {
    // A fresh context makes the capture load the kernel too.
    let stream = own_context()?.new_stream()?;
    let digits = stream.upload(&[1, 2])?;
    let mut number = stream.zeros(2)?;
    let graph = stream.capture(|captured| {
        assert!(captured.is_capturing() && !stream.is_capturing());
        step(captured, 10, &digits, &mut number)
    })?;
    graph.preload(&stream)?;
    assert_eq!(stream.download(&number)?, [0, 0]);
    graph.launch(&stream)?;
    graph.launch(&stream)?;
    drop((graph, digits));
    assert_eq!(stream.download(&number)?, [11, 22]);
    Ok(())
}

#[test]
fn forks_are_ordered_by_their_buffers_and_joined() -> Result<()> {
    let stream = stream()?;
    let mut left = stream.zeros(1)?;
    let mut right = stream.zeros(1)?;
    let mut sum = stream.zeros(1)?;
    let mut escaped = None;
    let graph = stream.capture(|main| {
        let side = main.fork()?;
        main.fill(&mut left, 3)?;
        side.fill(&mut right, 4)?;
        step(main, 10, &right, &mut sum)?;
        step(&side, 10, &left, &mut sum)?;
        escaped = Some(side);
        Ok(())
    })?;
    graph.launch(&stream)?;
    assert_eq!(stream.download(&sum)?, [43]);
    assert_refused(escaped.unwrap().fill(&mut sum, 0), &["capture that has ended"]);
    Ok(())
}

#[test]
fn a_replay_is_ordered_with_other_streams() -> Result<()> {
    let context = own_context()?;
    let before = context.new_stream()?;
    let middle = context.new_stream()?;
    let after = context.new_stream()?;
    let mut input = before.zeros(1)?;
    let mut output = before.zeros(1)?;
    let graph = middle.capture(|stream| step(stream, 0, &input, &mut output))?;
    graph.launch(&middle)?;
    context.synchronize()?;

    let gate = Gate::close(&before)?;
    before.fill(&mut input, 9)?;
    graph.launch(&middle)?;
    after.fill(&mut input, 1)?;
    assert!(gate.holds(&after)?);
    gate.open();
    assert_eq!(after.download(&output)?, [9]);
    Ok(())
}

#[test]
fn a_capture_goes_ahead_while_another_thread_waits_for_the_context() -> Result<()> {
    crate::support::isolated(&[], || {
        let context = own_context()?;
        let stream = context.new_stream()?;
        let mut data = stream.zeros::<u32>(1)?;
        let elsewhere = own_context()?.new_stream()?;
        let gate = Gate::close(&elsewhere)?;
        let opened = elsewhere.record()?;
        // Work that only another library knows of, and that waits for the gate.
        let driver = context.device().driver();
        // SAFETY: the pointer is valid, and the event is alive.
        let foreign_work = context.while_current(|| unsafe {
            let mut foreign = Default::default();
            driver.cuStreamCreate(&mut foreign, cuda_rt::sys::CU_STREAM_NON_BLOCKING)?;
            driver.cuStreamWaitEvent(foreign, opened.as_raw(), 0)
        });
        foreign_work?.unwrap();

        let (sender, is_waiting) = std::sync::mpsc::channel();
        cuda_rt::debug::set_driver_hook(move |function, _| {
            if function == "cuCtxRecordEvent" {
                sender.send(()).unwrap();
            }
        });
        std::thread::scope(|scope| {
            let waiter = scope.spawn(|| context.synchronize());
            is_waiting.recv().unwrap();
            let _graph = stream.capture(|captured| captured.fill(&mut data, 1))?;
            assert!(gate.was_sat_out() || !waiter.is_finished());
            gate.open();
            waiter.join().unwrap()
        })
    })
}

#[test]
fn a_capture_may_allocate_upload_and_drop() -> Result<()> {
    let stream = stream()?;
    let unrelated = stream.zeros::<u32>(64)?;
    let mut total = stream.zeros(1)?;
    let graph = stream.capture(|captured| {
        drop(unrelated);
        stream.context().synchronize()?;
        let mut uploaded = captured.upload(&[2])?;
        let mut cleared = captured.zeros(1)?;
        step(captured, 1, &uploaded, &mut cleared)?;
        step(captured, 1, &cleared, &mut uploaded)?;
        step(captured, 10, &uploaded, &mut total)
    })?;
    graph.launch(&stream)?;
    graph.launch(&stream)?;
    assert_eq!(stream.download(&total)?, [44], "each replay starts from the same values");
    Ok(())
}

#[test]
fn mistakes_in_a_capture_are_refused_and_do_not_spoil_it() -> Result<()> {
    let (stream, other) = (stream()?, stream()?);
    let mut buffer = stream.zeros::<u32>(1)?;
    let outside = stream.record()?;
    let graph = stream.capture(|captured| {
        assert_refused(captured.synchronize(), &["after the launch"]);
        assert_refused(captured.download(&buffer), &["after the launch"]);
        assert_refused(stream.fill(&mut buffer, 1), &["not be captured"]);
        assert_refused(captured.wait(&outside), &["link a capture"]);
        let inside = captured.record()?;
        assert_refused(other.wait(&inside), &["link a capture"]);
        assert_refused(inside.synchronize(), &["in a capture"]);
        captured.fill(&mut buffer, 2)
    })?;
    assert_refused(stream.capture(|captured| graph.launch(captured)), &["inside a capture"]);
    assert_refused(graph.launch(&own_context()?.new_stream()?), &["another context"]);
    graph.launch(&stream)?;
    assert_eq!(stream.download(&buffer)?, [2]);
    Ok(())
}

#[test]
fn a_panic_ends_the_capture() -> Result<()> {
    let stream = stream()?;
    let mut buffer = stream.upload(&[1_u32])?;
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        stream.capture(|captured| {
            captured.fork()?.fill(&mut buffer, 2)?;
            std::panic::resume_unwind(Box::new(()))
        })
    }));
    assert!(unwound.is_err());
    stream.context().synchronize()?;
    assert_eq!(stream.download(&buffer)?, [1]);
    Ok(())
}

#[test]
fn other_threads_use_the_stream_during_a_capture() -> Result<()> {
    let stream = stream()?;
    let mut captured_target = stream.zeros::<u32>(1)?;
    let mut direct = stream.zeros::<u32>(1)?;
    _ = stream.capture(|captured| {
        captured.fill(&mut captured_target, 1)?;
        let meanwhile = || stream.fill(&mut direct, 2).and_then(|()| stream.synchronize());
        std::thread::scope(|scope| scope.spawn(meanwhile).join().unwrap())
    })?;
    assert_eq!((stream.download(&captured_target)?, stream.download(&direct)?), (vec![0], vec![2]));
    Ok(())
}

#[test]
fn a_bad_index_in_a_replay_reaches_the_stream() -> Result<()> {
    let stream = stream()?;
    let short = stream.zeros(2)?;
    let mut long = stream.zeros(3)?;
    let graph = stream.capture(|stream| step(stream, 1, &short, &mut long))?;
    graph.launch(&stream)?;
    drop(graph);
    let error = stream.synchronize().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadIndex);
    assert!(error.to_string().contains("`source` of kernel `fold`"), "{error}");
    stream.synchronize()
}

#[test]
fn recapturing_replaces_the_arguments_or_changes_nothing() -> Result<()> {
    let stream = stream()?;
    let one = stream.upload(&[1])?;
    let mut number = stream.zeros(1)?;
    let mut graph = stream.capture(|stream| step(stream, 10, &one, &mut number))?;
    graph.launch(&stream)?;
    let twice = |stream: &Stream| (0..2).try_for_each(|_| step(stream, 5, &one, &mut number));
    let error = graph.recapture(twice).unwrap_err();
    assert!(error.to_string().contains("kinds of work"), "{error}");
    graph.launch(&stream)?;

    let seven = stream.upload(&[7])?;
    graph.recapture(|stream| step(stream, 100, &seven, &mut number))?;
    drop((one, seven));
    graph.launch(&stream)?;
    assert_eq!(stream.download(&number)?, [1107]);
    Ok(())
}

#[test]
fn nodes_follow_their_buffers_and_take_new_arguments() -> Result<()> {
    let stream = stream()?;
    let digits = stream.upload(&[1, 2, 3, 4])?;
    let mut number = stream.zeros(2)?;
    let mut builder = GraphBuilder::new(stream.context())?;
    let mut append = |digit: usize| {
        builder
            .add(&[], |stream| step(stream, 10, &digits.slice(digit..), &mut number.slice_mut(..1)))
    };
    let nodes = [append(0)?, append(1)?, append(2)?];
    let mut graph = builder.build()?;
    graph.launch(&stream)?;

    let nines = stream.upload(&[9, 9])?;
    graph.update(nodes[1], |stream| step(stream, 100, &nines, &mut number))?;
    drop(nines);
    graph.launch(&stream)?;
    assert_eq!(stream.download(&number)?, [1_231_093, 9]);
    Ok(())
}

#[test]
fn an_update_that_would_race_or_change_the_structure_is_refused() -> Result<()> {
    let stream = stream()?;
    let mut left = stream.zeros(1)?;
    let mut right = stream.zeros(1)?;
    let mut last = stream.zeros(1)?;
    let ones = stream.upload(&[1])?;
    let mut builder = GraphBuilder::new(stream.context())?;
    let first = builder.add(&[], |stream| step(stream, 1, &ones, &mut left))?;
    let beside = builder.add(&[], |stream| step(stream, 1, &ones, &mut right))?;
    let after = builder.add(&[first], |stream| step(stream, 1, &ones, &mut last))?;
    let mut graph = builder.build()?;

    assert_refused(graph.update(beside, |s| step(s, 1, &left, &mut right)), &["node 1", "node 0"]);
    let error = graph.update(first, |stream| stream.fill(&mut left, 5)).unwrap_err();
    assert!(error.to_string().contains("kinds of work"), "{error}");
    let foreign = GraphBuilder::new(stream.context())?.add(&[], |s| s.fill(&mut left, 5))?;
    assert_refused(graph.update(foreign, |_| Ok(())), &["another graph"]);

    graph.update(after, |stream| step(stream, 1, &left, &mut last))?;
    graph.launch(&stream)?;
    graph.launch(&stream)?;
    assert_eq!((stream.download(&right)?, stream.download(&last)?), (vec![2], vec![3]));
    Ok(())
}

#[test]
fn dot_shows_kernels_and_edges() -> Result<()> {
    let stream = stream()?;
    let one = stream.upload(&[1])?;
    let mut number = stream.zeros(1)?;
    let graph =
        stream.capture(|stream| (0..3).try_for_each(|_| step(stream, 10, &one, &mut number)))?;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("three steps.dot");
    graph.write_dot(&path)?;
    let dot = std::fs::read_to_string(path).unwrap();
    assert!(dot.starts_with("digraph") && dot.contains("fold"), "{dot}");
    assert_eq!(dot.matches("->").count(), 2, "{dot}");
    let error = graph.write_dot(folder.path().join("absent/graph.dot")).unwrap_err();
    assert_eq!(error.function(), Some("cuGraphDebugDotPrint"));
    assert!(error.to_string().contains("absent"), "{error}");
    Ok(())
}

#[test]
fn empty_work_may_come_and_go_in_an_update() -> Result<()> {
    #[kernel(unsafe(trusted))]
    fn bump(data: &mut [u32]) {
        "if (threadIdx.x < data.size()) data[threadIdx.x] += 1;"
    }
    let stream = stream()?;
    let mut data = stream.zeros(2)?;
    let mut copy = stream.zeros(2)?;
    let mut batch = |stream: &Stream, len: usize| {
        bump(stream, LaunchConfig::linear(len), &mut data.slice_mut(..len))?;
        stream.fill(&mut copy.slice_mut(..len), 0)?;
        stream.copy(&data.slice(..len), &mut copy.slice_mut(..len))
    };
    let mut captured = stream.capture(|stream| batch(stream, 1))?;
    let mut builder = GraphBuilder::new(stream.context())?;
    let node = builder.add(&[], |stream| batch(stream, 0))?;
    builder.add(&[node], |stream| batch(stream, 1))?;
    let mut built = builder.build()?;
    for len in [0, 2, 0, 0, 1] {
        captured.recapture(|stream| batch(stream, len))?;
        built.update(node, |stream| batch(stream, len))?;
        captured.launch(&stream.fork()?)?;
        built.launch(&stream)?;
    }
    assert_eq!(stream.download(&copy)?, [2 * 2 + 5, 2]);
    Ok(())
}
