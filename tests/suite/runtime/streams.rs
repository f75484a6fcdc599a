//! The options of streams and events.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use cuda_rt::stream::{EventOptions, IpcEventHandle, StreamOptions};
use cuda_rt::{Context, Result};

use crate::support::{Gate, assert_refused, child, is_child, own_context, stream};

#[test]
fn a_stream_has_the_options_that_it_was_given() -> Result<()> {
    let context = Context::auto()?;
    let most = context.max_stream_priority()?;
    assert!(most > 0);
    assert_eq!(context.new_stream()?.options()?, StreamOptions::new());
    for (asked, given) in [(1, 1), (most, most), (u32::MAX, most)] {
        let options = StreamOptions::new().blocking(true);
        let stream = context.new_stream_with(options.priority(asked))?;
        let read = stream.options()?;
        assert_eq!((read, read.priority), (options.priority(given), given));
        let mut raw = 0;
        unsafe { context.device().driver().cuStreamGetPriority(stream.as_raw(), &mut raw) }
            .unwrap();
        assert_eq!(raw, -(given as i32), "CUDA's more urgent priorities are lower numbers");
    }
    Ok(())
}

#[test]
fn only_a_blocking_stream_waits_for_the_default_stream() -> Result<()> {
    let context = own_context()?;
    let blocking = context.new_stream_with(StreamOptions::new().blocking(true))?;
    let free = context.new_stream()?;
    let mut first = blocking.zeros::<u32>(1)?;
    let mut second = free.zeros::<u32>(1)?;
    let gate = Gate::close(&context.default_stream()?)?;
    free.fill(&mut second, 2)?;
    assert_eq!(free.download(&second)?, [2]);
    blocking.fill(&mut first, 1)?;
    assert!(gate.holds(&blocking)?);
    gate.open();
    assert_eq!(blocking.download(&first)?, [1]);
    Ok(())
}

#[test]
fn a_stream_id_is_never_used_again() -> Result<()> {
    let stream = stream()?;
    let first = stream.id()?;
    assert_eq!(stream.clone().id()?, first);
    let context = stream.context().clone();
    drop(stream);
    assert_ne!(context.new_stream()?.id()?, first);
    Ok(())
}

#[test]
fn a_reusable_event_follows_its_latest_recording() -> Result<()> {
    let context = own_context()?;
    let producer = context.new_stream()?;
    let consumer = context.new_stream()?;
    let event = context.new_event_with(EventOptions::new().sleeping(true))?;
    assert!(event.is_reached()?);
    for _ in 0..2 {
        let gate = Gate::close(&producer)?;
        producer.record_into(&event)?;
        consumer.wait(&event)?;
        assert!(gate.holds(&consumer)? && !event.is_reached()?);
        gate.open();
        event.synchronize()?;
        consumer.synchronize()?;
    }
    Ok(())
}

#[test]
fn timed_events_span_the_work_between_them() -> Result<()> {
    let stream = stream()?;
    let [start, end] =
        [(); 2].map(|()| stream.context().new_event_with(EventOptions::new().timed(true)));
    let start = start?;
    let end = end?;
    stream.record_into(&start)?;
    let _zeros = stream.zeros::<u8>(1 << 20)?;
    stream.record_into(&end)?;
    assert!(!end.elapsed_since(&start)?.is_zero());
    assert!(start.elapsed_since(&end)?.is_zero());
    Ok(())
}

#[test]
fn misused_events_are_refused() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let options = EventOptions::new();
    assert_refused(context.new_event_with(options.timed(true).interprocess(true)), &["processes"]);
    assert_refused(stream.record_into(&stream.record()?), &["new_event"]);
    assert_refused(stream.record_into(&own_context()?.new_event_with(options)?), &["context"]);
    assert_refused(
        context.new_event_with(options)?.elapsed_since(&stream.record_timed()?),
        &["timed"],
    );
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_waits_for_and_records_events_from_outside() -> Result<()> {
    let context = own_context()?;
    let outside = context.new_stream()?;
    let replay = context.new_stream()?;
    let go = context.new_event()?;
    let done = context.new_event()?;
    let graph = replay.capture(|stream| stream.wait(&go).and(stream.record_into(&done)))?;
    graph.preload(&replay)?;
    let gate = Gate::close(&outside)?;
    outside.record_into(&go)?;
    drop(go);
    graph.launch(&replay)?;
    assert!(gate.holds(&replay)? && !done.is_reached()?);
    gate.open();
    done.synchronize()
}

#[test]
#[ignore = "needs a GPU"]
fn another_process_sees_a_shared_event() -> Result<()> {
    let context = own_context()?;
    if is_child() {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).unwrap();
        let event = unsafe { context.open_ipc_event(&IpcEventHandle::from_bytes(&bytes)?)? };
        eprintln!("{}", event.is_reached()?);
        return event.synchronize();
    }
    let stream = context.new_stream()?;
    let event = context.new_event_with(EventOptions::new().interprocess(true))?;
    let bytes = event.ipc_handle()?.to_bytes();
    let gate = Gate::close(&stream)?;
    stream.record_into(&event)?;
    let mut child = child().stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&bytes).unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "false");
    gate.open();
    assert!(child.wait().unwrap().success(), "{:?}", lines.collect::<Vec<_>>());
    Ok(())
}
