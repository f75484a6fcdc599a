//! The hook, the log, the synchronous mode, and errors after a fault.

use std::sync::Mutex;

use cuda_rt::sys::{CUDA_ERROR_INVALID_VALUE, CUDA_SUCCESS};
use cuda_rt::{Context, ErrorKind, Result};

use super::{assert_fails, crash, isolated, ready_stream, shared, threads};
use crate::support::{Gate, own_context, stream};

#[test]
fn the_hook_sees_each_call_and_its_panic_is_contained() -> Result<()> {
    isolated(&[], || {
        static CALLS: Mutex<Vec<(&str, u32)>> = Mutex::new(Vec::new());
        let stream = ready_stream(&Context::auto()?)?;
        let mut data = stream.zeros(1)?;
        cuda_rt::debug::set_driver_hook(|function, status| {
            CALLS.lock().unwrap().push((function, status))
        });
        shared::add(&stream, threads(1), &mut data, 1)?;
        stream.context().device().attribute(100_000).unwrap_err();
        cuda_rt::debug::remove_driver_hook();
        stream.synchronize()?;
        let calls = CALLS.lock().unwrap().clone();
        assert!(calls.contains(&("cuLaunchKernel", CUDA_SUCCESS)), "{calls:?}");
        assert!(calls.contains(&("cuDeviceGetAttribute", CUDA_ERROR_INVALID_VALUE)), "{calls:?}");
        assert!(!calls.contains(&("cuStreamSynchronize", CUDA_SUCCESS)), "{calls:?}");

        cuda_rt::debug::set_driver_hook(|_, _| panic!("in the hook"));
        assert_eq!(stream.download(&data)?, [1]);
        Ok(())
    })
}

#[test]
fn the_log_traces_allocations_copies_launches_and_context_switches() -> Result<()> {
    struct Lines(Mutex<String>);
    impl log::Log for Lines {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            *self.0.lock().unwrap() += &format!("{}: {}\n", record.target(), record.args());
        }
        fn flush(&self) {}
    }
    isolated(&[], || {
        static LINES: Lines = Lines(Mutex::new(String::new()));
        log::set_logger(&LINES).unwrap();
        let work = || -> Result<String> {
            let stream = own_context()?.new_stream()?;
            shared::add(&stream, threads(3), &mut stream.upload(&[0; 1024])?, 1)?;
            Ok(LINES.0.lock().unwrap().clone())
        };
        assert_eq!(work()?, "");
        log::set_max_level(log::LevelFilter::Trace);
        let lines = work()?;
        let launch = "run `add` on (1, 1, 1) blocks of (3, 1, 1)";
        for words in ["cuda_rt: make context", "allocate 4.0 KiB", "upload 4.0 KiB", launch] {
            assert!(lines.contains(words), "{words:?} in:\n{lines}");
        }
        Ok(())
    })
}

#[test]
fn the_synchronous_mode_returns_a_bad_index_from_its_launch() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    stream.context().set_synchronous(true);
    let mut data = stream.zeros(1)?;
    assert_fails(shared::add(&stream, threads(2), &mut data, 1), ErrorKind::BadIndex, &["`add`"]);
    let graph = stream.capture(|stream| shared::add(stream, threads(2), &mut data, 1))?;
    assert_fails(graph.launch(&stream), ErrorKind::BadIndex, &["`add`"]);
    assert_eq!(stream.download(&data)?, [2]);
    Ok(())
}

#[test]
fn the_synchronous_mode_blames_the_launch_that_faulted() -> Result<()> {
    isolated(&[("CUDA_RT_SYNCHRONOUS", "1")], || {
        let stream = stream()?;
        shared::add(&stream, threads(1), &mut stream.zeros(1)?, 1)?;
        assert_fails(crash(&stream), ErrorKind::Fault, &["run `crash`", "in flight: `crash`."]);
        Ok(())
    })
}

#[test]
fn after_a_fault_errors_say_so_and_name_the_kernels_in_flight() -> Result<()> {
    isolated(&[("RUST_BACKTRACE", "1")], || {
        let stream = ready_stream(&Context::auto()?)?;
        let mut data = stream.zeros(1)?;
        unsafe { shared::add_through(&stream, threads(1), &mut data, 1)? };
        stream.synchronize()?;
        let gate = Gate::close(&stream)?;
        crash(&stream)?;
        shared::add(&stream, threads(1), &mut data, 1)?;
        gate.open();
        let error = stream.synchronize().unwrap_err();
        assert!(!error.context_is_usable());
        let words = ["ILLEGAL_ADDRESS", "in flight: `add`, `crash`.", "new process", "   0: "];
        assert_fails::<()>(Err(error), ErrorKind::Fault, &words);
        assert_fails(stream.download(&data), ErrorKind::Fault, &["ruined"]);
        assert_fails(stream.context().new_stream(), ErrorKind::Fault, &["ruined"]);
        Ok(())
    })
}

#[test]
fn the_census_counts_events_until_a_wait_has_seen_them_reached() -> Result<()> {
    let context = own_context()?;
    let stream = context.new_stream()?;
    let unfinished = || context.census().unfinished_events;
    let first = stream.record()?;
    let gate = Gate::close(&stream)?;
    let second = stream.record()?;
    let _third = stream.record_timed()?;
    first.synchronize()?;
    assert_eq!(unfinished(), 2);
    drop(second);
    assert_eq!(unfinished(), 1);
    gate.open();
    stream.synchronize()?;
    assert_eq!((context.census().events, unfinished()), (2, 0));
    Ok(())
}

#[test]
fn the_census_counts_what_is_alive_and_what_waits_for_release() -> Result<()> {
    let context = own_context()?;
    let counts = || {
        let census = context.census();
        [census.streams, census.events, census.pending_releases]
    };
    let stream = context.new_stream()?;
    let other = context.new_stream()?;
    let graph = stream.capture(|stream| stream.zeros::<u8>(1).map(drop))?;
    graph.preload(&stream)?;
    let gate = Gate::close(&stream)?;
    graph.launch(&stream)?;
    let event = stream.record()?;
    assert_eq!(counts(), [2, 1, 0]);
    drop((graph, other, event));
    assert_eq!(counts(), [1, 0, 1]);
    gate.open();
    stream.synchronize()?;
    assert_eq!(counts(), [1, 0, 0]);
    Ok(())
}
