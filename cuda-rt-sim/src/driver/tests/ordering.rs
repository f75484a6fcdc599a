//! When queued work runs, and on which thread.

use std::collections::HashSet;

use super::*;

#[test]
fn a_read_without_a_wait_misses_the_write() {
    let rig = Rig::new();
    let writer = rig.stream();
    let reader = rig.stream();
    let word = rig.upload(&[0]);
    call!(rig.cuMemsetD32Async(word, 1, 1, writer));
    let written = rig.event_on(writer);
    call!(rig.cuMemsetD32Async(word, 2, 1, writer));
    assert_eq!(rig.read(word, reader), [0]);

    // A wait brings the work before the event, and no more.
    call!(rig.cuStreamWaitEvent(reader, written, 0));
    assert_eq!(rig.read(word, reader), [1]);
    assert_eq!(rig.read(word, writer), [2]);
}

/// Which of four streams wrote last, when nothing orders them.
fn last_writer(seed: u64) -> u32 {
    let (rig, _) = Rig::built(Simulator::builder().seed(seed));
    let word = rig.upload(&[0]);
    for value in 1..=4 {
        call!(rig.cuMemsetD32Async(word, value, 1, rig.stream()));
    }
    call!(rig.cuCtxSynchronize());
    rig.read::<1>(word, rig.stream())[0]
}

#[test]
fn unordered_work_runs_in_reverse_or_as_the_seed_says() {
    assert_eq!(last_writer(0), 1);
    let outcomes = || (1..40).map(last_writer).collect::<Vec<_>>();
    assert_eq!(outcomes(), outcomes());
    assert_eq!(HashSet::from_iter(outcomes()), HashSet::from([1, 2, 3, 4]));
}

#[test]
fn a_chain_of_many_busy_streams_runs_in_its_order() {
    const STREAMS: u32 = 20_000;
    let rig = Rig::new();
    let word = rig.upload(&[0]);
    let mut last = rig.stream();
    for value in 1..=STREAMS {
        let stream = rig.stream();
        call!(rig.cuStreamWaitEvent(stream, rig.event_on(last), 0));
        call!(rig.cuMemsetD32Async(word, value, 1, stream));
        last = stream;
    }
    call!(rig.cuCtxSynchronize());
    assert_eq!(rig.read(word, last), [STREAMS]);
}

#[test]
fn a_free_that_does_not_wait_for_a_reader_is_caught() {
    let rig = Rig::new();
    let owner = rig.stream();
    let reader = rig.stream();
    let copy = rig.upload(&[0]);
    let word = get!(rig.cuMemAllocAsync(4, owner));
    call!(rig.cuStreamWaitEvent(reader, rig.event_on(owner), 0));
    call!(rig.cuMemcpyDtoDAsync_v2(copy, word, 4, reader));
    call!(rig.cuMemFreeAsync(word, owner));
    call!(rig.cuStreamSynchronize(reader) => CUDA_ERROR_ILLEGAL_ADDRESS);
    assert!(rig.report().contains("use after free: an allocation of 4 bytes"), "{}", rig.report());
}

#[test]
fn a_use_that_does_not_wait_for_the_allocation_is_caught() {
    let rig = Rig::new();
    let word = get!(rig.cuMemAllocAsync(4, rig.stream()));
    let user = rig.stream();
    call!(rig.cuMemsetD32Async(word, 1, 1, user));
    call!(rig.cuStreamSynchronize(user) => CUDA_ERROR_ILLEGAL_ADDRESS);
    assert!(rig.report().contains("before the stream that allocates it"), "{}", rig.report());
}

#[test]
fn queues_and_their_frees_do_not_grow_without_bound() {
    let rig = Rig::new();
    let stream = rig.stream();
    let observer = rig.stream();
    let words = rig.upload(&[0, 0]);
    call!(rig.cuMemsetD32Async(words, 1, 1, stream));
    for _ in 0..9 {
        call!(rig.cuMemFreeAsync(get!(rig.cuMemAllocAsync(8 << 20, stream)), stream));
    }
    assert_eq!(rig.read(words, observer), [1, 0]);
    for _ in 0..3000 {
        call!(rig.cuMemsetD32Async(words + 4, 2, 1, stream));
    }
    assert_eq!(rig.read(words, observer), [1, 2]);
}

#[test]
fn copies_promise_no_more_than_cuda_does() {
    let rig = Rig::new();
    let stream = rig.stream();
    let word = rig.upload(&[0]);
    let mut host = 1_u32;
    let host = &raw mut host;
    // SAFETY: no work is running.
    let overwrite = |value| unsafe { host.write(value) };

    call!(rig.cuMemcpyHtoD_v2(word, host.cast(), 4));
    overwrite(2);
    assert_eq!(rig.read(word, stream), [0], "an upload may still be on its way");
    assert_eq!(rig.read(word, CU_STREAM_LEGACY), [1], "but it has read its source");

    call!(rig.cuMemcpyHtoDAsync_v2(word, host.cast(), 4, stream));
    overwrite(3);
    assert_eq!(rig.read(word, stream), [3], "an asynchronous one need not have");
}

#[test]
fn a_host_function_may_not_call_the_driver() {
    let (rig, simulator) = Rig::built(Simulator::builder());
    let stream = rig.stream();
    let inner = Rig::on(rig.driver.clone());
    rig.host_function(stream, move || _ = code!(inner.cuStreamQuery(stream)));
    call!(rig.cuStreamSynchronize(stream));
    let refusal = DriverError::new("cuStreamQuery", CUDA_ERROR_NOT_PERMITTED);
    assert_eq!(simulator.failures(), [refusal]);
}

/// Queues a callback, and gives the means to wait for the status that it is told.
pub(super) fn callback(rig: &Rig, stream: CUstream) -> impl FnOnce() -> CUresult + use<> {
    unsafe extern "C" fn send(_: CUstream, status: CUresult, data: *mut c_void) {
        // SAFETY: it is the box made below, and a callback runs once.
        _ = unsafe { Box::from_raw(data.cast::<Sender<CUresult>>()) }.send(status);
    }
    let (sender, receiver) = channel::<CUresult>();
    call!(rig.cuStreamAddCallback(stream, Some(send), Box::into_raw(Box::new(sender)).cast(), 0));
    move || receiver.recv_timeout(PATIENCE).unwrap()
}

on_both! {
    a_gate_holds_only_its_stream_and_those_that_wait,
    callbacks_and_host_functions_run_with_nobody_waiting,
    the_legacy_stream_is_ordered_with_blocking_streams,
    work_outlives_its_stream_and_its_event,
    threads_hand_a_value_along_their_streams,
    events_refuse_what_they_cannot_tell,
}

fn a_gate_holds_only_its_stream_and_those_that_wait(rig: &Rig) {
    let [gated, waiting, free] = [(); 3].map(|()| rig.stream());
    let words = rig.upload(&[0, 0]);
    let start = rig.event_on(gated);
    let key = rig.gate(gated);
    call!(rig.cuMemsetD32Async(words, 1, 1, gated));
    let end = rig.event_on(gated);
    call!(rig.cuStreamWaitEvent(waiting, end, 0));
    call!(rig.cuMemsetD32Async(words + 4, 2, 1, waiting));
    for _ in 0..10 {
        call!(rig.cuStreamQuery(waiting) => CUDA_ERROR_NOT_READY);
        call!(rig.cuEventQuery(end) => CUDA_ERROR_NOT_READY);
        call!(rig.cuEventElapsedTime(&mut 0.0, start, end) => CUDA_ERROR_NOT_READY);
        assert_eq!(rig.read(words, free), [0, 0]);
    }
    drop(key);
    while code!(rig.cuStreamQuery(waiting)) == CUDA_ERROR_NOT_READY {
        std::thread::yield_now();
    }
    assert_eq!(rig.read(words, free), [1, 2]);
    let milliseconds: f32 = get!(rig.cuEventElapsedTime(start, end));
    assert!(milliseconds > 0.0);
}

fn callbacks_and_host_functions_run_with_nobody_waiting(rig: &Rig) {
    let stream = rig.stream();
    let word = rig.upload(&[0]);
    call!(rig.cuMemsetD32Async(word, 1, 1, stream));
    assert_eq!(callback(rig, stream)(), CUDA_SUCCESS);
    assert_eq!(rig.read(word, rig.stream()), [1]);

    let (sender, receiver) = channel();
    rig.host_function(stream, move || _ = sender.send(std::thread::current().id()));
    assert_ne!(receiver.recv_timeout(PATIENCE).unwrap(), std::thread::current().id());
}

fn the_legacy_stream_is_ordered_with_blocking_streams(rig: &Rig) {
    let [first, second] = [(); 2].map(|()| get!(rig.cuStreamCreate(CU_STREAM_DEFAULT)));
    let words = rig.upload(&[0, 0]);
    call!(rig.cuMemsetD32Async(words, 7, 1, first));
    call!(rig.cuMemcpyDtoD_v2(words + 4, words, 4));
    assert_eq!(rig.read(words, second), [7, 7]);
}

fn work_outlives_its_stream_and_its_event(rig: &Rig) {
    let writer = rig.stream();
    let reader = rig.stream();
    let word = rig.upload(&[0]);
    call!(rig.cuMemsetD32Async(word, 1, 1, writer));
    let written = rig.event_on(writer);
    call!(rig.cuStreamDestroy_v2(writer));
    call!(rig.cuStreamWaitEvent(reader, written, 0));
    call!(rig.cuEventDestroy_v2(written));
    assert_eq!(rig.read(word, reader), [1]);
}

fn threads_hand_a_value_along_their_streams(rig: &Rig) {
    const ROUNDS: u32 = 200;
    let shared = rig.stream();
    let words = rig.upload(&[0; 8]);
    std::thread::scope(|scope| {
        for slot in (0..4).map(|thread| words + 8 * thread) {
            scope.spawn(move || {
                call!(rig.cuCtxSetCurrent(rig.context));
                let own = rig.stream();
                for round in 1..=ROUNDS {
                    call!(rig.cuMemsetD32Async(slot, round, 1, shared));
                    call!(rig.cuStreamWaitEvent(own, rig.event_on(shared), 0));
                    call!(rig.cuMemcpyDtoDAsync_v2(slot + 4, slot, 4, own));
                    rig.host_function(own, || ());
                    assert_eq!(rig.read(slot, own), [round; 2]);
                }
            });
        }
    });
}

fn events_refuse_what_they_cannot_tell(rig: &Rig) {
    let stream = rig.stream();
    let unrecorded = get!(rig.cuEventCreate(0));
    let timed = rig.event_on(stream);
    let untimed = get!(rig.cuEventCreate(CU_EVENT_DISABLE_TIMING));
    call!(rig.cuEventRecord(untimed, stream));
    call!(rig.cuStreamWaitEvent(stream, unrecorded, 0));
    call!(rig.cuStreamSynchronize(stream));
    call!(rig.cuEventQuery(unrecorded));
    call!(rig.cuEventElapsedTime(&mut 0.0, timed, unrecorded) => CUDA_ERROR_INVALID_HANDLE);
    call!(rig.cuEventElapsedTime(&mut 0.0, timed, untimed) => CUDA_ERROR_INVALID_HANDLE);
    let shared_and_timed = CU_EVENT_INTERPROCESS;
    call!(rig.cuEventCreate(&mut CUevent::default(), shared_and_timed) => CUDA_ERROR_INVALID_VALUE);
}
