//! Allocation of every kind, and copies.

use super::*;

#[test]
fn the_limit_holds_for_each_device_and_a_queued_free_makes_room() {
    let (rig, _) = Rig::built(Simulator::builder().devices(2).memory_limit(1000));
    let stream = rig.stream();
    let first = get!(rig.cuMemAllocAsync(600, stream));
    call!(rig.cuMemAlloc_v2(&mut 0, 401) => CUDA_ERROR_OUT_OF_MEMORY);
    assert_eq!(400, get!(rig.cuMemGetInfo_v2(null_mut())));
    call!(rig.cuMemFreeAsync(first, stream));
    call!(rig.cuMemAllocAsync(&mut 0, 1000, stream));
    call!(rig.cuCtxCreate_v2(&mut CUcontext::default(), 0, 1));
    call!(rig.cuMemAlloc_v2(&mut 0, 1000));
}

#[test]
fn a_handle_opens_the_same_memory_in_another_context() {
    let (rig, simulator) = Rig::built(Simulator::builder());
    let stream = rig.stream();
    let word = rig.upload(&[1]);
    let flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
    let handle = get!(rig.cuIpcGetMemHandle(word));
    call!(rig.cuIpcOpenMemHandle_v2(&mut 0, handle, flags) => CUDA_ERROR_INVALID_CONTEXT);
    call!(rig.cuCtxCreate_v2(&mut CUcontext::default(), 0, 0));
    let opened = get!(rig.cuIpcOpenMemHandle_v2(handle, flags));
    call!(rig.cuMemsetD32Async(opened, 2, 1, stream));
    assert_eq!(rig.read(word, stream), [2]);
    call!(rig.cuIpcCloseMemHandle(opened));
    call!(rig.cuMemFree_v2(word));
    call!(rig.cuIpcOpenMemHandle_v2(&mut 0, handle, flags) => CUDA_ERROR_INVALID_HANDLE);
    assert_eq!(simulator.live(Resource::DeviceMemory), 0);
}

#[test]
fn a_store_to_a_multicast_object_reaches_each_replica() {
    const PAGE: usize = 2 << 20;
    let (rig, simulator) = Rig::built(Simulator::builder().devices(2).memory_limit(2 * PAGE));
    let team = CUmulticastObjectProp { numDevices: 2, size: PAGE, ..Default::default() };
    let stream = rig.stream();
    let object = get!(rig.cuMulticastCreate(&team));
    [0, 1].into_iter().for_each(|device| call!(rig.cuMulticastAddDevice(object, device)));
    let [first, second] = [0, 1].map(|device| {
        let r#type = CU_MEM_ALLOCATION_TYPE_PINNED;
        let location = device_location(device);
        let properties = CUmemAllocationProp { r#type, location, ..Default::default() };
        let memory = get!(rig.cuMemCreate(PAGE, &properties, 0));
        call!(rig.cuMulticastBindMem(object, 0, memory, 0, PAGE, 0));
        memory
    });
    let mappings = [object, first, second].map(|memory| {
        let base = get!(rig.cuMemAddressReserve(PAGE, 0, 0, 0));
        let location = device_location(0);
        let flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        call!(rig.cuMemMap(base, PAGE, 0, memory, 0));
        call!(rig.cuMemSetAccess(base, PAGE, &CUmemAccessDesc { location, flags }, 1));
        call!(rig.cuMemRelease(memory));
        base
    });
    let [all, first, second] = mappings;
    call!(rig.cuMemsetD32Async(all, 7, 2, stream));
    call!(rig.cuMemsetD32Async(first, 1, 1, stream));
    assert_eq!([first, second].map(|replica| rig.read(replica, stream)), [[1, 7], [7, 7]]);

    for base in mappings {
        call!(rig.cuMemUnmap(base, PAGE));
        call!(rig.cuMemAddressFree(base, PAGE));
    }
    assert_eq!(simulator.live(Resource::VirtualMemory), 0);
    assert_eq!(2 * PAGE, get!(rig.cuMemGetInfo_v2(null_mut())));
}

fn pointer_attribute(rig: &Rig, attribute: CUpointer_attribute, address: u64) -> Option<u64> {
    let mut value = 0_u64;
    let code = code!(rig.cuPointerGetAttribute((&raw mut value).cast(), attribute, address));
    (code == CUDA_SUCCESS).then_some(value)
}

on_both! {
    bad_sizes_and_addresses_are_refused,
    pointers_are_described,
    managed_memory_remembers_its_hints,
    a_pool_keeps_memory_up_to_its_threshold,
    two_mappings_of_one_memory_alias,
    a_box_goes_through_an_array_and_back,
    a_rectangle_is_filled_and_copied,
    a_batch_makes_each_of_its_copies,
}

fn bad_sizes_and_addresses_are_refused(rig: &Rig) {
    const INVALID: CUresult = CUDA_ERROR_INVALID_VALUE;
    let stream = rig.stream();
    let words = rig.upload(&[0; 4]);
    let host = [0_u8; 32];
    call!(rig.cuMemAlloc_v2(&mut 0, 0) => INVALID);
    call!(rig.cuMemAlloc_v2(&mut 0, 1 << 60) => CUDA_ERROR_OUT_OF_MEMORY);
    call!(rig.cuMemcpyHtoD_v2(words, host.as_ptr().cast(), 17) => INVALID);
    call!(rig.cuMemcpyDtoDAsync_v2(words, host.as_ptr() as u64 | 1 << 55, 4, stream) => INVALID);
    call!(rig.cuMemsetD32Async(words + 1, 0, 1, stream) => INVALID);
    call!(rig.cuMemsetD8Async(0, 0, 0, stream));
    call!(rig.cuMemFree_v2(words + 8) => INVALID);
    call!(rig.cuMemFree_v2(words));
    call!(rig.cuMemFree_v2(words) => INVALID);

    let pooled = get!(rig.cuMemAllocAsync(4, stream));
    call!(rig.cuMemFreeAsync(pooled, stream));
    call!(rig.cuMemFreeAsync(pooled, stream) => INVALID);
    call!(rig.cuMemsetD8Async(pooled, 0, 4, stream) => INVALID);
}

fn pointers_are_described(rig: &Rig) {
    let stream = rig.stream();
    let mut own = [0_u32; 16];
    let registered = own.as_mut_ptr().cast::<c_void>();
    call!(rig.cuMemHostRegister_v2(registered, 64, 0));
    call!(rig.cuMemHostRegister_v2(registered, 8, 0) => CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    let pinned: *mut c_void = get!(rig.cuMemHostAlloc(64, 0));
    let context = rig.context.0 as u64;
    let kinds = [
        (get!(rig.cuMemAlloc_v2(64)), context, CU_MEMORYTYPE_DEVICE, false),
        (get!(rig.cuMemAllocAsync(64, stream)), 0, CU_MEMORYTYPE_DEVICE, false),
        (
            get!(rig.cuMemAllocManaged(64, CU_MEM_ATTACH_GLOBAL)),
            context,
            CU_MEMORYTYPE_DEVICE,
            true,
        ),
        (pinned as u64, context, CU_MEMORYTYPE_HOST, true),
        (registered as u64, context, CU_MEMORYTYPE_HOST, true),
    ];
    for (base, context, kind, visible) in kinds {
        let attribute = |which| pointer_attribute(rig, which, base + 4);
        assert_eq!(attribute(CU_POINTER_ATTRIBUTE_CONTEXT), Some(context));
        assert_eq!(attribute(CU_POINTER_ATTRIBUTE_MEMORY_TYPE), Some(kind.into()));
        assert_eq!(attribute(CU_POINTER_ATTRIBUTE_HOST_POINTER), visible.then_some(base + 4));
        assert_eq!(attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR), Some(base));
        call!(rig.cuMemsetD16Async(base, 0x1234, 32, stream));
        assert_eq!(rig.read(base + 60, stream), [0x1234_1234]);
    }
    call!(rig.cuMemHostUnregister(registered));
    call!(rig.cuMemHostUnregister(registered) => CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    assert_eq!(pointer_attribute(rig, CU_POINTER_ATTRIBUTE_CONTEXT, registered as u64), None);
    assert_eq!(own, [0x1234_1234; 16]);
}

fn managed_memory_remembers_its_hints(rig: &Rig) {
    let stream = rig.stream();
    let base = get!(rig.cuMemAllocManaged(64, CU_MEM_ATTACH_GLOBAL));
    let hint = |which| {
        let mut value = 0_i32;
        call!(rig.cuMemRangeGetAttribute((&raw mut value).cast(), 4, which, base, 64));
        value
    };
    assert_eq!(hint(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION), CU_DEVICE_INVALID);
    call!(rig.cuMemAdvise(base, 64, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
    call!(rig.cuMemPrefetchAsync(base, 64, 0, stream));
    call!(rig.cuStreamSynchronize(stream));
    assert_eq!(hint(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION), CU_DEVICE_CPU);
    assert_eq!(hint(CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION), 0);
    call!(rig.cuMemPrefetchAsync(rig.upload(&[0]), 4, 0, stream) => CUDA_ERROR_INVALID_VALUE);
}

fn a_pool_keeps_memory_up_to_its_threshold(rig: &Rig) {
    let allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    let location = device_location(0);
    let properties = CUmemPoolProps { allocType, location, ..Default::default() };
    let stream = rig.stream();
    let pool = get!(rig.cuMemPoolCreate(&properties));
    let counter = |which| {
        let mut bytes = 0_u64;
        call!(rig.cuMemPoolGetAttribute(pool, which, (&raw mut bytes).cast()));
        bytes
    };
    for mut threshold in [0, u64::MAX] {
        let value = (&raw mut threshold).cast();
        call!(rig.cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, value));
        let address = get!(rig.cuMemAllocFromPoolAsync(100, pool, stream));
        assert_eq!(counter(CU_MEMPOOL_ATTR_USED_MEM_CURRENT), 100);
        call!(rig.cuMemFreeAsync(address, stream));
        call!(rig.cuStreamSynchronize(stream));
        assert_eq!(counter(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) > 0, threshold > 0);
    }
    call!(rig.cuMemPoolTrimTo(pool, 0));
    assert_eq!(counter(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
    assert_eq!(counter(CU_MEMPOOL_ATTR_USED_MEM_HIGH), 100);
    call!(rig.cuMemPoolDestroy(pool));
    call!(rig.cuMemPoolDestroy(get!(rig.cuDeviceGetDefaultMemPool(0))) => CUDA_ERROR_INVALID_VALUE);
}

fn two_mappings_of_one_memory_alias(rig: &Rig) {
    let r#type = CU_MEM_ALLOCATION_TYPE_PINNED;
    let location = device_location(0);
    let properties = CUmemAllocationProp { r#type, location, ..Default::default() };
    let page: usize = get!(rig.cuMemGetAllocationGranularity(&properties, 0));
    let stream = rig.stream();
    let base = get!(rig.cuMemAddressReserve(2 * page, 0, 0, 0));
    let memory = get!(rig.cuMemCreate(page, &properties, 0));
    let second = base + page as u64;
    call!(rig.cuMemMap(base, page, 0, memory, 0));
    call!(rig.cuMemMap(base, page, 0, memory, 0) => CUDA_ERROR_INVALID_VALUE);
    call!(rig.cuMemMap(second, page, 0, memory, 0));
    call!(rig.cuMemRelease(memory));
    call!(rig.cuMemsetD32Async(base, 7, 1, stream) => CUDA_ERROR_INVALID_VALUE);

    let access = CUmemAccessDesc { location, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    call!(rig.cuMemSetAccess(base, 2 * page, &access, 1));
    call!(rig.cuMemsetD32Async(second - 4, 7, 2, stream));
    assert_eq!(rig.read(base, stream), [7]);
    call!(rig.cuMemAddressFree(base, 2 * page) => CUDA_ERROR_INVALID_VALUE);
    call!(rig.cuMemUnmap(base, 2 * page));
    call!(rig.cuMemAddressFree(base, 2 * page));
}

fn a_box_goes_through_an_array_and_back(rig: &Rig) {
    let source: Vec<u32> = (0..4 * 3 * 2).collect();
    let Format = CU_AD_FORMAT_UNSIGNED_INT32;
    let NumChannels = 1;
    let shape =
        CUDA_ARRAY3D_DESCRIPTOR { Width: 2, Height: 2, Depth: 2, Format, NumChannels, Flags: 0 };
    let array = get!(rig.cuArray3DCreate_v2(&shape));
    let result = rig.upload(&[99; 12]);
    let cube = CUDA_MEMCPY3D { WidthInBytes: 8, Height: 2, Depth: 2, ..Default::default() };
    let inward = CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_HOST,
        srcHost: source.as_ptr().cast(),
        srcXInBytes: 4,
        srcY: 1,
        srcPitch: 16,
        srcHeight: 3,
        dstMemoryType: CU_MEMORYTYPE_ARRAY,
        dstArray: array,
        ..cube
    };
    call!(rig.cuMemcpy3D_v2(&CUDA_MEMCPY3D { dstY: 1, ..inward }) => CUDA_ERROR_INVALID_VALUE);
    call!(rig.cuMemcpy3D_v2(&inward));
    call!(rig.cuMemcpy3D_v2(&CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_ARRAY,
        srcArray: array,
        dstMemoryType: CU_MEMORYTYPE_DEVICE,
        dstDevice: result,
        dstPitch: 12,
        dstHeight: 2,
        ..cube
    }));
    let expected = [5, 6, 99, 9, 10, 99, 17, 18, 99, 21, 22, 99];
    assert_eq!(rig.read(result, CU_STREAM_LEGACY), expected);
    call!(rig.cuArrayDestroy(array));
}

fn a_rectangle_is_filled_and_copied(rig: &Rig) {
    let stream = rig.stream();
    let words = rig.upload(&[0; 6]);
    let mut column = [9_u32; 3];
    call!(rig.cuMemsetD2D32Async(words + 4, 8, 5, 1, 2, stream));
    let copy = CUDA_MEMCPY2D {
        srcMemoryType: CU_MEMORYTYPE_DEVICE,
        srcDevice: words,
        srcXInBytes: 4,
        srcPitch: 8,
        dstMemoryType: CU_MEMORYTYPE_HOST,
        dstHost: column.as_mut_ptr().cast(),
        dstPitch: 4,
        WidthInBytes: 4,
        Height: 3,
        ..Default::default()
    };
    let narrow = CUDA_MEMCPY2D { dstPitch: 2, ..copy };
    call!(rig.cuMemcpy2DAsync_v2(&narrow, stream) => CUDA_ERROR_INVALID_VALUE);
    call!(rig.cuMemcpy2DAsync_v2(&copy, stream));
    assert_eq!(rig.read(words, stream), [0, 5, 0, 5, 0, 0]);
    assert_eq!(column, [5, 5, 0]);
}

fn a_batch_makes_each_of_its_copies(rig: &Rig) {
    let stream = rig.stream();
    let source = rig.upload(&[1, 2, 3]);
    let target = rig.upload(&[0; 3]);
    let mut to = [target, target + 8];
    let mut from = [source + 4, source];
    let mut lens = [8, 4];
    let to = to.as_mut_ptr();
    let from = from.as_mut_ptr();
    let lens = lens.as_mut_ptr();
    let srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    let mut how = CUmemcpyAttributes { srcAccessOrder, ..Default::default() };
    call!(rig.cuMemcpyBatchAsync(to, from, lens, 2, &mut how, &mut 0, 1, &mut 0, stream));
    assert_eq!(rig.read(target, stream), [2, 3, 1]);
}
