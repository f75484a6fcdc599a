//! Memory that crosses between this crate and cudarc, and its order.

use std::sync::Arc;

use cuda_rt::Result;
use cuda_rt::interop::cudarc::Bridge;
use cuda_rt::prelude::*;
use cudarc::driver::{CudaContext, CudaStream};

use crate::support::{Gate, assert_refused};

#[kernel(unsafe(trusted))]
fn increment(x: &mut [i32]) {
    "x[threadIdx.x] += 1;"
}

/// Three streams of cudarc's in a context of their own, and a bridge for each.
fn streams(tracked: bool) -> Result<([Arc<CudaStream>; 3], [Bridge; 3])> {
    let context = CudaContext::new_non_primary(0, 0)?;
    if !tracked {
        // SAFETY: the tests then use each slice only on its own stream, and through a bridge.
        unsafe { context.disable_event_tracking() };
    }
    let streams = [(); 3].map(|()| context.new_stream().unwrap());
    let bridges = streams.each_ref().map(|stream| Bridge::new(stream).unwrap());
    // Loading a kernel may wait for a gate.
    let stream = bridges[0].stream();
    increment(stream, LaunchConfig::new(1, 1), &mut stream.zeros(1)?)?;
    stream.synchronize()?;
    Ok((streams, bridges))
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_comes_between_cudarcs_earlier_and_later_work() -> Result<()> {
    for tracked in [true, false] {
        let ([home, _, other], [at_home, bridge, at_other]) = streams(tracked)?;
        let sevens = home.clone_htod(&[7; 4])?;
        let mut slice = home.alloc_zeros::<i32>(4)?;
        let (reader, at_reader) = if tracked { (&other, &at_other) } else { (&home, &at_home) };
        let ours = bridge.stream().context().new_stream()?;
        let mut copy = reader.alloc_zeros(4)?;

        let before = Gate::close(at_home.stream())?;
        let during = Gate::close(&ours)?;
        home.memcpy_dtod(&sevens, &mut slice)?;
        let mut part = slice.slice_mut(1..3);
        bridge.scope(|scope| {
            increment(&ours, LaunchConfig::new(1, 2), &mut scope.view_mut(&mut part)?)
        })?;
        reader.memcpy_dtod(&slice, &mut copy)?;
        before.open();
        assert!(during.holds(at_reader.stream())?);
        during.open();
        assert_eq!(reader.clone_dtoh(&copy)?, [7, 8, 8, 7]);

        let before = Gate::close(at_home.stream())?;
        home.memcpy_dtod(&sevens, &mut slice)?;
        let mut result = ours.zeros(4)?;
        bridge.scope(|scope| ours.copy(&scope.view(&slice)?, &mut result))?;
        assert!(before.holds(&ours)?);
        before.open();
        assert_eq!(ours.download(&result)?, [7; 4]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn cudarc_comes_between_earlier_and_later_work_on_a_lent_buffer() -> Result<()> {
    let ([_, theirs, _], [bridge, at_theirs, at_third]) = streams(true)?;
    let writer = at_third.stream();
    let reader = bridge.stream().context().new_stream()?;
    let [mut source, mut target, mut copy] = [(); 3].map(|()| writer.zeros::<i32>(2).unwrap());

    let before = Gate::close(writer)?;
    writer.fill(&mut source, 5)?;
    let during = bridge.scope(|scope| -> Result<_> {
        let source = scope.lend(&source)?;
        let mut target = scope.lend_mut(&mut target)?;
        theirs.memcpy_dtod(&source.slice(..1), &mut target.slice_mut(..1))?;
        assert!(before.holds(at_theirs.stream())?);
        let during = Gate::close(at_theirs.stream())?;
        theirs.memcpy_dtod(&source.slice(1..), &mut target.slice_mut(1..))?;
        Ok(during)
    })?;
    writer.fill(&mut source, 0)?;
    reader.copy(&target, &mut copy)?;
    before.open();
    assert!(during.holds(writer)? && during.holds(&reader)?);
    during.open();
    assert_eq!(reader.download(&copy)?, [5, 5]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_may_keep_an_adopted_slice_but_no_view() -> Result<()> {
    let theirs = CudaContext::new(0)?.default_stream();
    let bridge = Bridge::new(&theirs)?;
    let config = LaunchConfig::new(1, 1);
    assert_eq!(*bridge.stream().context(), Context::new(0)?);
    let stream = bridge.stream().context().new_stream()?;
    let mut slice = theirs.clone_htod(&[1])?;

    let mut escaped = None;
    let result = bridge.scope(|scope| {
        let mut view = scope.view_mut(&mut slice)?;
        stream.capture(|it| increment(it, config, &mut view)).map(|graph| escaped = Some(graph))
    });
    assert_refused(result, &["graph", "Bridge::adopt"]);
    assert_refused(escaped.unwrap().launch(&stream), &[]);

    let mut buffer = bridge.adopt(slice)?;
    stream.capture(|it| increment(it, config, &mut buffer))?.launch(&stream)?;
    assert_eq!(stream.download(&buffer)?, [2]);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_loses_a_view_after_a_bad_index_too() -> Result<()> {
    let theirs = CudaContext::new(0)?.default_stream();
    let bridge = Bridge::new(&theirs)?;
    let too_wide = LaunchConfig::new(1, 2);
    let stream = bridge.stream().context().new_stream()?;
    let mut slice = theirs.clone_htod(&[1])?;
    let mut escaped = None;
    let result = bridge.scope(|scope| {
        let mut view = scope.view_mut(&mut slice)?;
        increment(&stream, too_wide, &mut view)?;
        stream.capture(|it| it.fill(&mut view, 0)).map(|graph| escaped = Some(graph))
    });
    assert_refused(result, &["graph"]);
    assert_refused(escaped.unwrap().launch(&stream), &[]);
    assert_eq!(stream.synchronize().unwrap_err().kind(), cuda_rt::ErrorKind::BadIndex);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn empty_memory_crosses_and_another_contexts_does_not() -> Result<()> {
    let ([theirs, ..], [bridge, ..]) = streams(true)?;
    let ([stranger, ..], [far, ..]) = streams(true)?;
    let no_slice = theirs.null::<i32>()?;
    let no_buffer = bridge.stream().zeros::<i32>(0)?;
    let slice = stranger.alloc_zeros::<i32>(1)?;
    let buffer = far.stream().zeros::<i32>(1)?;
    bridge.scope(|scope| {
        assert!(scope.view(&no_slice)?.is_empty() && scope.lend(&no_buffer)?.is_empty());
        assert_refused(scope.view(&slice), &["another context"]);
        assert_refused(scope.lend(&buffer), &["context"]);
        Ok(())
    })
}
