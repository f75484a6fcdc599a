//! Modules, libraries and launches.

use super::*;

pub(super) const PTX: &CStr = cr"
.version 8.0
.target sm_80
.address_size 64
.visible .global .align 4 .u32 counter = 5;
.visible .entry add(.param .u64 target, .param .u32 amount) .maxntid 256, 1, 1 {
    .reg .b64 %rd<2>;
    .reg .b32 %r<3>;
    ld.param.u64 %rd1, [target];
    ld.param.u32 %r1, [amount];
    atom.global.add.u32 %r2, [%rd1], %r1;
    ret;
}
";

#[test]
fn a_kernel_reaches_another_device_only_when_allowed() {
    // What makes `word` usable from device 1, whether it comes from a pool, and if that suffices.
    let peer: fn(&Rig) = |rig| call!(rig.cuCtxEnablePeerAccess(rig.context, 0));
    let pool: fn(&Rig) = |rig| {
        let location = device_location(1);
        let flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let pool = get!(rig.cuDeviceGetMemPool(0));
        call!(rig.cuMemPoolSetAccess(pool, &CUmemAccessDesc { location, flags }, 1));
    };
    let cases =
        [(peer, false, true), (peer, true, false), (pool, false, false), (pool, true, true)];
    for (allow, pooled, reachable) in cases {
        let (rig, _) = Rig::built(Simulator::builder().devices(2));
        let word = match pooled {
            true => get!(rig.cuMemAllocAsync(4, CU_STREAM_LEGACY)),
            false => get!(rig.cuMemAlloc_v2(4)),
        };
        call!(rig.cuMemsetD32_v2(word, 0, 1));
        call!(rig.cuCtxSynchronize());
        call!(rig.cuCtxCreate_v2(&mut CUcontext::default(), 0, 1));
        allow(&rig);
        assert_eq!(rig.launch(rig.function(PTX, c"add"), 1, CU_STREAM_LEGACY, &[word, 1]), 0);
        let expected = if reachable { CUDA_SUCCESS } else { CUDA_ERROR_ILLEGAL_ADDRESS };
        call!(rig.cuCtxSynchronize() => expected);
    }
}

#[test]
fn unloading_a_module_under_a_queued_launch_is_caught() {
    let rig = Rig::new();
    let module = get!(rig.cuModuleLoadData(PTX.as_ptr().cast()));
    let add = get!(rig.cuModuleGetFunction(module, c"add".as_ptr()));
    assert_eq!(rig.launch(add, 1, rig.stream(), &[rig.upload(&[0]), 1]), CUDA_SUCCESS);
    call!(rig.cuModuleUnload(module));
    call!(rig.cuCtxSynchronize() => CUDA_ERROR_LAUNCH_FAILED);
    assert!(rig.report().contains("`add` was unloaded"), "{}", rig.report());
}

on_both! {
    arguments_are_copied_at_the_launch_in_either_form,
    launches_beyond_a_limit_are_refused,
    a_bad_image_is_refused_with_a_log,
    a_library_is_loaded_into_each_context_that_uses_it,
}

fn arguments_are_copied_at_the_launch_in_either_form(rig: &Rig) {
    let module = get!(rig.cuModuleLoadData(PTX.as_ptr().cast()));
    let add = get!(rig.cuModuleGetFunction(module, c"add".as_ptr()));
    assert_eq!(1, get!(rig.cuModuleGetFunctionCount(module)));
    assert_eq!(add, get!(rig.cuModuleEnumerateFunctions(1, module)));
    let counter = get!(rig.cuModuleGetGlobal_v2(null_mut(), module, c"counter".as_ptr()));
    let stream = rig.stream();
    assert_eq!(rig.launch(add, 3, stream, &[counter, 10]), CUDA_SUCCESS);

    let mut packed = [counter, 100];
    let mut len = 12_usize;
    let mut extra = [
        CU_LAUNCH_PARAM_BUFFER_POINTER,
        packed.as_mut_ptr().cast(),
        CU_LAUNCH_PARAM_BUFFER_SIZE,
        (&raw mut len).cast(),
        CU_LAUNCH_PARAM_END,
    ];
    call!(rig.cuLaunchKernel(add, 2, 1, 1, 1, 1, 1, 0, stream, null_mut(), extra.as_mut_ptr()));
    packed.fill(0);
    assert_eq!(rig.read(counter, stream), [5 + 3 * 10 + 2 * 100]);
}

fn launches_beyond_a_limit_are_refused(rig: &Rig) {
    const SHARED: CUfunction_attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    const INVALID: CUresult = CUDA_ERROR_INVALID_VALUE;
    let add = rig.function(PTX, c"add");
    let stream = rig.stream();
    let mut word = rig.upload(&[0]);
    let mut amount = 1_u32;
    let mut arguments = [(&raw mut word).cast::<c_void>(), (&raw mut amount).cast()];
    let arguments = arguments.as_mut_ptr();
    let launch = |rows, threads, shared| {
        code!(rig.cuLaunchKernel(
            add,
            1,
            rows,
            1,
            threads,
            1,
            1,
            shared,
            stream,
            arguments,
            null_mut()
        ))
    };
    let large = (48 << 10) + 1;
    assert_eq!(
        [launch(0, 1, 0), launch(65536, 1, 0), launch(1, 257, 0), launch(1, 1, large)],
        [INVALID; 4]
    );
    call!(rig.cuFuncSetAttribute(add, SHARED, 1 << 20) => INVALID);
    call!(rig.cuFuncSetAttribute(add, SHARED, large as i32));
    assert_eq!(launch(1, 1, large), CUDA_SUCCESS);

    let each: i32 = get!(rig.cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(add, 256, 0, 0));
    let mut threads = 0;
    let all: i32 =
        get!(rig.cuOccupancyMaxPotentialBlockSizeWithFlags(&mut threads, add, None, 0, 0, 0));
    assert_eq!((each, threads), (8, 256));
    for (blocks, code) in [(all + 1, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE), (all, CUDA_SUCCESS)]
    {
        let answer = code!(rig.cuLaunchCooperativeKernel(
            add,
            blocks as u32,
            1,
            1,
            256,
            1,
            1,
            0,
            stream,
            arguments
        ));
        assert_eq!(answer, code);
    }
    assert_eq!(rig.read(word, stream), [1 + all as u32 * 256]);
}

fn a_bad_image_is_refused_with_a_log(rig: &Rig) {
    let mut module = CUmodule::default();
    call!(rig.cuModuleLoadData(&mut module, c"junk".as_ptr().cast()) => CUDA_ERROR_INVALID_IMAGE);
    let image = [PTX.to_bytes(), b"junk\0"].concat();
    let mut log = [0_u8; 200];
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(log.len())];
    let image = image.as_ptr().cast();
    let options = options.as_mut_ptr();
    let values = values.as_mut_ptr();
    call!(rig.cuModuleLoadDataEx(&mut module, image, 2, options, values) => CUDA_ERROR_INVALID_PTX);
    let log = CStr::from_bytes_until_nul(&log).unwrap().to_string_lossy();
    assert!(log.contains("line 14"), "{log}");
}

fn a_library_is_loaded_into_each_context_that_uses_it(rig: &Rig) {
    let none = null_mut();
    let no_values = null_mut();
    let library =
        get!(rig.cuLibraryLoadData(PTX.as_ptr().cast(), none, no_values, 0, none, no_values, 0));
    let kernel = get!(rig.cuLibraryGetKernel(library, c"add".as_ptr()));
    let add_to_counter = |amount| {
        let module = get!(rig.cuLibraryGetModule(library));
        call!(rig.cuModuleUnload(module) => CUDA_ERROR_NOT_PERMITTED);
        let counter = get!(rig.cuModuleGetGlobal_v2(null_mut(), module, c"counter".as_ptr()));
        let add = get!(rig.cuKernelGetFunction(kernel));
        let stream = rig.stream();
        assert_eq!(rig.launch(add, 1, stream, &[counter, amount]), CUDA_SUCCESS);
        rig.read(counter, stream)
    };
    assert_eq!(add_to_counter(1), [6]);
    let foreign = get!(rig.cuKernelGetFunction(kernel));
    let other = get!(rig.cuCtxCreate_v2(0, 0));
    assert_eq!(add_to_counter(2), [7]);
    assert_eq!(rig.launch(foreign, 1, rig.stream(), &[0, 0]), CUDA_ERROR_INVALID_HANDLE);
    call!(rig.cuCtxDestroy_v2(other));
    call!(rig.cuLibraryUnload(library));
}
