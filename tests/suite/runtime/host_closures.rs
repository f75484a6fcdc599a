//! Closures in a stream's order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::time::Duration;

use cuda_rt::sys::CUDA_ERROR_NOT_PERMITTED;
use cuda_rt::{ErrorKind, Result};

use super::{assert_fails, crash, isolated, ready_stream, shared, threads};
use crate::support::{Gate, assert_refused, own_context, stream};

const PATIENCE: Duration = Duration::from_secs(20);

#[test]
fn closures_run_in_the_order_of_their_stream() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let (sender, order) = channel();
    let gate = Gate::close(&stream)?;
    for (number, sender) in [sender.clone(), sender].into_iter().enumerate() {
        stream.run_on_host(move || sender.send(number).unwrap())?;
    }
    assert!(gate.holds(&stream)? && order.try_recv().is_err());
    gate.open();
    stream.synchronize()?;
    assert_eq!(order.try_iter().collect::<Vec<_>>(), [0, 1]);
    Ok(())
}

#[test]
fn a_panic_goes_to_the_next_wait_and_later_work_runs() -> Result<()> {
    let stream = stream()?;
    let mut data = stream.zeros::<u32>(1)?;
    let before = stream.record()?;
    stream.run_on_host(|| panic!("out of {}", String::from("tea")))?;
    stream.fill(&mut data, 5)?;
    before.synchronize()?;
    assert_fails(stream.synchronize(), ErrorKind::HostPanic, &["out of tea"]);
    assert_eq!(stream.download(&data)?, [5]);
    Ok(())
}

#[test]
fn a_closure_may_drop_the_last_owner_of_anything() -> Result<()> {
    let context = own_context()?;
    let stream = ready_stream(&context)?;
    // The context keeps this until the graph that owns the closure is released.
    let (token, released) = channel::<()>();
    let graph =
        stream.capture(|stream| stream.run_on_host_repeatable(move || token.send(()).unwrap()))?;
    let owned = (stream.zeros::<u32>(64)?, stream.record()?, graph, stream.clone(), context);
    let gate = Gate::close(&stream)?;
    let (sender, done) = channel();
    stream.run_on_host(move || drop(owned))?;
    stream.on_completion(move |status| sender.send(status).unwrap())?;
    drop(stream);
    gate.open();
    done.recv_timeout(PATIENCE).unwrap()?;
    assert_eq!(
        released.recv_timeout(PATIENCE),
        Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
    );
    Ok(())
}

#[test]
fn cuda_calls_inside_a_closure_are_errors() -> Result<()> {
    let stream = stream()?;
    let (sender, codes) = channel();
    let inside = stream.clone();
    stream.run_on_host(move || {
        let context = inside.context();
        let errors = [
            inside.synchronize().err(),
            inside.zeros::<u8>(1).err(),
            context.new_stream().err(),
            context.device().name().err(),
        ];
        sender.send(errors.map(|error| error.and_then(|error| error.code()))).unwrap();
    })?;
    stream.synchronize()?;
    assert_eq!(codes.recv().unwrap(), [Some(CUDA_ERROR_NOT_PERMITTED); 4]);
    Ok(())
}

#[test]
fn a_captured_closure_runs_at_each_launch_and_goes_with_its_graph() -> Result<()> {
    let stream = stream()?;
    let runs = Arc::new(AtomicU32::new(0));
    let counter = runs.clone();
    let graph = stream.capture(|stream| {
        assert_refused(stream.run_on_host(|| ()), &["run_on_host_repeatable"]);
        stream.run_on_host_repeatable(move || assert_ne!(counter.fetch_add(1, SeqCst), 3))
    })?;
    assert_eq!(runs.load(SeqCst), 0);
    (0..3).try_for_each(|_| graph.launch(&stream))?;
    stream.synchronize()?;
    assert_eq!(runs.load(SeqCst), 3);
    graph.launch(&stream)?;
    assert_fails(stream.synchronize(), ErrorKind::HostPanic, &["left != right"]);
    drop(graph);
    assert_eq!(Arc::strong_count(&runs), 1);
    Ok(())
}

#[test]
fn a_completion_closure_sees_a_bad_index() -> Result<()> {
    let stream = stream()?;
    let (sender, status) = channel();
    shared::add(&stream, threads(2), &mut stream.zeros(1)?, 1)?;
    stream.on_completion(move |status| sender.send(status).unwrap())?;
    assert_fails(status.recv().unwrap(), ErrorKind::BadIndex, &["index 1"]);
    assert_fails(stream.synchronize(), ErrorKind::BadIndex, &["index 1"]);
    Ok(())
}

#[test]
fn after_a_fault_a_closure_is_freed_unrun_and_a_completion_closure_is_told() -> Result<()> {
    isolated(&[], || {
        let stream = ready_stream(&own_context()?)?;
        let (ran, skipped) = channel();
        let (sender, status) = channel();
        let gate = Gate::close(&stream)?;
        crash(&stream)?;
        stream.run_on_host(move || ran.send(()).unwrap())?;
        stream.on_completion(move |status| sender.send(status).unwrap())?;
        gate.open();
        assert_fails(status.recv_timeout(PATIENCE).unwrap(), ErrorKind::Fault, &["ILLEGAL"]);
        assert_eq!(skipped.try_recv(), Err(std::sync::mpsc::TryRecvError::Disconnected));

        let token = Arc::new(());
        let held = token.clone();
        assert_fails(stream.synchronize(), ErrorKind::Fault, &["ILLEGAL"]);
        assert_fails(stream.run_on_host(move || drop(held)), ErrorKind::Fault, &["host closure"]);
        assert_eq!(Arc::strong_count(&token), 1);
        Ok(())
    })
}
