//! Initialisation, contexts, sticky errors, and the means that tests have to inject failures.

use super::ordering::callback;
use super::*;

#[test]
fn nothing_works_until_initialisation_has() {
    let rig = |builder: SimulatorBuilder| Rig {
        driver: builder.build().unwrap().driver(),
        context: CUcontext::default(),
    };
    let broken = rig(Simulator::builder().fail_init(CUDA_ERROR_STUB_LIBRARY));
    let empty = rig(Simulator::builder().devices(0));
    call!(broken.cuInit(0) => CUDA_ERROR_STUB_LIBRARY);
    call!(broken.cuDeviceGetCount(&mut 0) => CUDA_ERROR_NOT_INITIALIZED);
    call!(empty.cuInit(0) => CUDA_ERROR_NO_DEVICE);
}

#[test]
fn an_injected_failure_hits_one_call_which_does_nothing() {
    let (rig, simulator) = Rig::built(Simulator::builder());
    let before = simulator.calls();
    simulator.fail_call(2, CUDA_ERROR_OUT_OF_MEMORY);
    simulator.fail_function("cuStreamCreate", CUDA_ERROR_UNKNOWN);
    for code in [CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY, CUDA_SUCCESS] {
        call!(rig.cuMemAlloc_v2(&mut 0, 4) => code);
    }
    for code in [CUDA_ERROR_UNKNOWN, CUDA_SUCCESS] {
        call!(rig.cuStreamCreate(&mut CUstream::default(), 0) => code);
    }
    assert_eq!((simulator.calls() - before, simulator.calls_to("cuMemAlloc_v2")), (5, 3));
    let live = [(Resource::Context, 1), (Resource::Stream, 1), (Resource::DeviceMemory, 2)];
    assert_eq!(simulator.leaks(), live);
}

#[test]
fn after_an_injected_failure_no_copy_touches_the_callers_memory() {
    let (rig, simulator) = Rig::built(Simulator::builder());
    let stream = rig.stream();
    let word = rig.upload(&[7]);
    let mut host = 0_u32;
    call!(rig.cuMemcpyDtoHAsync_v2((&raw mut host).cast(), word, 4, stream));
    simulator.fail_call(1, CUDA_ERROR_UNKNOWN);
    call!(rig.cuStreamSynchronize(stream) => CUDA_ERROR_UNKNOWN);
    assert_eq!(host, 7);
}

#[test]
fn absent_and_unsupported_functions_say_so() {
    let (rig, _) = Rig::built(Simulator::builder().driver_version(12000));
    let function = CUfunction::default();
    call!(rig.cuFuncGetName(&mut ptr::null(), function) => CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER);
    call!(rig.cuLinkDestroy(CUlinkState::default()) => CUDA_ERROR_NOT_SUPPORTED);
    assert_eq!(rig.report(), "the simulator does not support cuLinkDestroy");
}

#[test]
fn a_context_takes_its_resources_along_and_leaves_its_handle_for_the_next() {
    let (rig, simulator) = Rig::built(Simulator::builder());
    let id = |context| {
        let mut id = 0;
        call!(rig.cuCtxGetId(context, &mut id));
        id
    };
    let first = get!(rig.cuCtxCreate_v2(0, 0));
    let first_id = id(first);
    let stream = rig.stream();
    rig.event_on(stream);
    rig.upload(&[0]);
    call!(rig.cuCtxDestroy_v2(first));
    assert_eq!(simulator.leaks(), [(Resource::Context, 1)]);
    call!(rig.cuStreamDestroy_v2(stream) => CUDA_ERROR_INVALID_HANDLE);

    let second: CUcontext = get!(rig.cuCtxCreate_v2(0, 0));
    assert!(second == first && id(second) != first_id);
}

#[test]
fn the_primary_context_ends_with_its_last_release() {
    let rig = Rig::new();
    assert_eq!(rig.context, get!(rig.cuDevicePrimaryCtxRetain(0)));
    for code in [CUDA_SUCCESS, CUDA_ERROR_CONTEXT_IS_DESTROYED] {
        call!(rig.cuDevicePrimaryCtxRelease_v2(0));
        call!(rig.cuMemAlloc_v2(&mut 0, 4) => code);
    }
    call!(rig.cuDevicePrimaryCtxRelease_v2(0) => CUDA_ERROR_INVALID_CONTEXT);
}

/// The codes are those of an H200 after a trap, except for the fault's own.
#[test]
fn a_fault_ruins_its_device_for_good() {
    const FAULT: CUresult = CUDA_ERROR_ILLEGAL_ADDRESS;
    let (rig, _) = Rig::built(Simulator::builder().devices(2));
    let stream = rig.stream();
    let word = rig.upload(&[0]);
    let (sender, skipped) = channel();
    let [sibling, elsewhere] = [0, 1].map(|device| get!(rig.cuCtxCreate_v2(0, device)));
    call!(rig.cuCtxSetCurrent(rig.context));
    let key = rig.gate(stream);
    call!(rig.cuMemsetD32Async(word, 1, 1, stream));
    call!(rig.cuMemFree_v2(word));
    rig.host_function(stream, move || _ = sender.send(()));
    let status = callback(&rig, stream);
    drop(key);

    assert_eq!(status(), FAULT);
    assert!(skipped.try_recv().is_err());
    call!(rig.cuStreamQuery(stream) => FAULT);
    call!(rig.cuStreamDestroy_v2(stream) => FAULT);
    for (context, code) in [(rig.context, FAULT), (sibling, FAULT), (elsewhere, CUDA_SUCCESS)] {
        call!(rig.cuCtxSetCurrent(context));
        call!(rig.cuMemAlloc_v2(&mut 0, 4) => code);
    }
    call!(rig.cuDevicePrimaryCtxRelease_v2(0));
    call!(rig.cuDevicePrimaryCtxRetain(&mut CUcontext::default(), 0) => FAULT);
}

on_both! {
    each_thread_has_its_own_stack_of_contexts,
    contexts_of_one_device_keep_apart,
    devices_are_found_by_ordinal_and_bus_id,
    limits_are_rounded_or_refused,
}

fn each_thread_has_its_own_stack_of_contexts(rig: &Rig) {
    let stream = rig.stream();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            call!(rig.cuMemAlloc_v2(&mut 0, 4) => CUDA_ERROR_INVALID_CONTEXT);
            call!(rig.cuStreamSynchronize(stream));
            call!(rig.cuCtxPushCurrent_v2(rig.context));
            call!(rig.cuCtxSynchronize());
            assert_eq!(rig.context, get!(rig.cuCtxPopCurrent_v2()));
            call!(rig.cuCtxPopCurrent_v2(null_mut()) => CUDA_ERROR_INVALID_CONTEXT);
        });
    });
    assert_eq!(rig.context, get!(rig.cuCtxGetCurrent()));
}

fn contexts_of_one_device_keep_apart(rig: &Rig) {
    let event = rig.event_on(rig.stream());
    let other = get!(rig.cuCtxCreate_v2(0, 0));
    let stream = rig.stream();
    call!(rig.cuEventRecord(event, stream) => CUDA_ERROR_INVALID_HANDLE);
    call!(rig.cuStreamWaitEvent(stream, event, 0));
    call!(rig.cuCtxEnablePeerAccess(rig.context, 0) => CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    call!(rig.cuCtxDestroy_v2(rig.context) => CUDA_ERROR_INVALID_CONTEXT);
    call!(rig.cuCtxDestroy_v2(other));
    assert_eq!(rig.context, get!(rig.cuCtxGetCurrent()));
}

fn devices_are_found_by_ordinal_and_bus_id(rig: &Rig) {
    let mut id = [0; 16];
    call!(rig.cuDeviceGetPCIBusId(id.as_mut_ptr(), 16, 0));
    assert_eq!(0, get!(rig.cuDeviceGetByPCIBusId(id.as_ptr())));
    call!(rig.cuDeviceGetByPCIBusId(&mut 0, c"junk".as_ptr()) => CUDA_ERROR_INVALID_VALUE);
    call!(rig.cuDeviceGet(&mut 0, 99) => CUDA_ERROR_INVALID_DEVICE);
    call!(rig.cuDeviceGetAttribute(&mut 0, 999, 0) => CUDA_ERROR_INVALID_VALUE);
    assert_eq!(64, get!(rig.cuDeviceGetAttribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 0)));
}

fn limits_are_rounded_or_refused(rig: &Rig) {
    call!(rig.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1000));
    assert_eq!(1008, get!(rig.cuCtxGetLimit(CU_LIMIT_STACK_SIZE)));
    call!(rig.cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1 << 20) => CUDA_ERROR_INVALID_VALUE);
    call!(rig.cuCtxGetLimit(&mut 0, 99) => CUDA_ERROR_INVALID_VALUE);
}
