//! Handles and memory that are shared with other CUDA code, for which raw driver calls stand in.

use std::sync::Arc;

use cuda_rt::context::CurrentContext;
use cuda_rt::interop::Ownership;
use cuda_rt::prelude::*;
use cuda_rt::sim::{Resource, Simulator};
use cuda_rt::sys::*;
use cuda_rt::{Device, Result};

use super::modules::ptx;
use super::{ready_stream, shared, threads};
use crate::support::{Gate, assert_refused, own_context, stream};

/// Makes something with a C function, in `context`.
fn raw<T: Default>(
    context: &Context,
    make: impl FnOnce(&Driver, &mut T) -> Result<(), DriverError>,
) -> T {
    let mut made = T::default();
    context.while_current(|| make(context.device().driver(), &mut made)).unwrap().unwrap();
    made
}

/// Another library's zeroed array, which goes with its context.
fn tensor(context: &Context, len: usize) -> DevicePtr<u32> {
    DevicePtr::from_address(raw(context, |driver, address| unsafe {
        driver.cuMemAlloc_v2(address, 4 * len)?;
        driver.cuMemsetD32_v2(*address, 0, len)?;
        driver.cuCtxSynchronize()
    }))
}

fn skip(pointer: DevicePtr<u32>, elements: u64) -> DevicePtr<u32> {
    DevicePtr::from_address(pointer.address() + 4 * elements)
}

#[test]
fn a_foreign_context_is_noticed_left_current_and_adopted() -> Result<()> {
    let ours = stream()?;
    let device = ours.context().device();
    let mut theirs = CUcontext::default();
    unsafe { device.driver().cuCtxCreate_v2(&mut theirs, 0, device.as_raw()) }.unwrap();
    assert_eq!(ours.download(&ours.upload(&[1])?)?, [1]);
    assert_eq!(device.current_context()?, CurrentContext::Foreign(theirs));

    let adopted = unsafe { device.adopt_context(theirs, Ownership::Borrowed)? };
    assert_eq!(unsafe { device.adopt_context(theirs, Ownership::Borrowed)? }, adopted);
    let stream = adopted.new_stream()?;
    let mut data = stream.zeros(2)?;
    shared::add(&stream, threads(2), &mut data, 3)?;
    assert_eq!(stream.download(&data)?, [3, 3]);
    drop((data, stream, adopted));
    unsafe { device.driver().cuCtxDestroy_v2(theirs) }.unwrap();

    let primary = unsafe { device.adopt_context(ours.context().as_raw(), Ownership::Owned)? };
    assert_eq!(primary, *ours.context());
    Ok(())
}

#[test]
fn only_what_is_owned_is_destroyed() -> Result<()> {
    let code = ptx("").into_bytes().into_iter().chain([0]).collect::<Vec<_>>();
    let kinds = [Resource::Stream, Resource::Event, Resource::Module, Resource::DeviceMemory];
    let keeper = Arc::new(());
    let kept = Ownership::KeptBy(keeper.clone());
    for (ownership, left) in [(Ownership::Owned, 0), (Ownership::Borrowed, 1), (kept, 1)] {
        let simulator = Simulator::builder().build().unwrap();
        let context = Device::simulated(&simulator, 0)?.primary_context()?;
        let before = kinds.map(|kind| simulator.live(kind));
        unsafe {
            let stream = raw(&context, |d, stream| d.cuStreamCreate(stream, 0));
            let stream = context.adopt_stream(stream, ownership.clone())?;
            let event = raw(&context, |d, event| d.cuEventCreate(event, 0));
            stream.record_into(&context.adopt_event(event, ownership.clone())?)?;
            let module =
                raw(&context, |d, module| d.cuModuleLoadData(module, code.as_ptr().cast()));
            context.adopt_module(module, ownership.clone())?;
            stream.fill(&mut stream.adopt_memory(tensor(&context, 4), 4, ownership)?, 1)?;
        }
        context.synchronize()?;
        assert_eq!(kinds.map(|kind| simulator.live(kind)), before.map(|count| count + left));
        assert_eq!(simulator.failures(), []);
    }
    assert_eq!(Arc::strong_count(&keeper), 1);
    Ok(())
}

#[test]
fn work_on_an_adopted_stream_is_ordered_with_its_owners() -> Result<()> {
    let context = own_context()?;
    ready_stream(&context)?;
    let created =
        raw(&context, |d, made| unsafe { d.cuStreamCreate(made, CU_STREAM_NON_BLOCKING) });
    for theirs in [created, CUstream::default(), CU_STREAM_LEGACY, CU_STREAM_PER_THREAD] {
        let stream = unsafe { context.adopt_stream(theirs, Ownership::Owned)? };
        let mut data = stream.zeros(1)?;
        let address = data.ptr().address();
        let gate = Gate::close(&stream)?;
        raw(&context, |d, ()| unsafe { d.cuMemsetD32Async(address, 40, 1, theirs) });
        shared::add(&stream, threads(1), &mut data, 2)?;
        gate.open();
        assert_eq!(context.new_stream()?.download(&data)?, [42], "{theirs:?}");
    }
    Ok(())
}

#[test]
fn overlapping_adoptions_are_ordered_with_each_other() -> Result<()> {
    let context = own_context()?;
    let first = ready_stream(&context)?;
    let second = context.new_stream()?;
    let tensor = tensor(&context, 6);
    let adopt = |stream: &Stream, start, len| unsafe {
        stream.adopt_memory(skip(tensor, start), len, Ownership::Borrowed)
    };
    let mut left = adopt(&first, 0, 4)?;
    let mut right = adopt(&second, 2, 4)?;
    let gate = Gate::close(&first)?;
    first.fill(&mut left, 5)?;
    shared::add(&second, threads(4), &mut right, 1)?;
    assert!(gate.holds(&second)?);
    drop((left, right));

    // With no adoption left, a new one still follows the work of the old.
    let third = context.new_stream()?;
    let whole = adopt(&third, 0, 6)?;
    assert!(gate.holds(&third)?);
    gate.open();
    assert_eq!(third.download(&whole)?, [5, 5, 6, 6, 1, 1]);
    Ok(())
}

#[test]
fn an_owner_outlives_a_launch_through_a_pointer() -> Result<()> {
    let context = own_context()?;
    let stream = ready_stream(&context)?;
    let keeper = Arc::new(());
    let buffer =
        unsafe { stream.adopt_memory(tensor(&context, 1), 1, Ownership::KeptBy(keeper.clone()))? };
    let gate = Gate::close(&stream)?;
    unsafe { shared::add_through(&stream, threads(1), buffer.ptr(), 1)? };
    drop(buffer);
    assert_eq!((context.census().pending_releases, Arc::strong_count(&keeper)), (1, 2));
    gate.open();
    stream.synchronize()?;
    assert_eq!(Arc::strong_count(&keeper), 1);
    Ok(())
}

#[test]
fn our_own_memory_can_come_back_as_foreign() -> Result<()> {
    let first = stream()?;
    let second = stream()?;
    let buffer = first.upload(&[1_u32, 2, 3])?;
    let mut tail = unsafe { second.adopt_memory(skip(buffer.ptr(), 1), 2, Ownership::Borrowed)? };
    shared::add(&second, threads(2), &mut tail, 10)?;
    assert_eq!(first.download(&buffer)?, [1, 12, 13]);
    drop(buffer);
    assert_eq!(second.download(&tail)?, [12, 13]);
    Ok(())
}

#[test]
fn threads_adopt_and_drop_the_same_memory_at_once() -> Result<()> {
    let context = own_context()?;
    let tensor = tensor(&context, 1);
    let adopt = |stream: &Stream| unsafe { stream.adopt_memory(tensor, 1, Ownership::Borrowed) };
    let work = || {
        let stream = context.new_stream()?;
        (0..50).try_for_each(|_| shared::add(&stream, threads(1), &mut adopt(&stream)?, 1))
    };
    std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(work)).map(|it| it.join().unwrap()))
        .into_iter()
        .collect::<Result<()>>()?;
    let stream = context.new_stream()?;
    assert_eq!(stream.download(&adopt(&stream)?)?, [200]);
    Ok(())
}

#[test]
fn bad_adoptions_are_refused() -> Result<()> {
    let context = own_context()?;
    let stream = context.new_stream()?;
    let tensor = tensor(&context, 256);
    let host = [0_u32; 4];
    let adopt =
        |pointer, len| unsafe { stream.adopt_memory::<u32>(pointer, len, Ownership::Owned) };
    assert_refused(adopt(DevicePtr::from_address(host.as_ptr() as u64), 4), &["host memory"]);
    assert_refused(adopt(DevicePtr::from_address(0), 4), &["knows no memory"]);
    assert_refused(adopt(DevicePtr::from_address(tensor.address() + 1), 4), &["aligned"]);
    assert_refused(adopt(tensor, 1 << 30), &["is only"]);
    assert_refused(adopt(tensor, usize::MAX), &["overflows"]);
    assert_refused(adopt(skip(tensor, 1), 1), &["start of an allocation"]);
    assert_eq!(stream.download(&adopt(tensor, 256)?)?, [0; 256]);
    let elsewhere = unsafe { Context::auto()?.adopt_stream(stream.as_raw(), Ownership::Owned) };
    assert_refused(elsewhere, &["adopt that context"]);
    assert_refused(unsafe { context.adopt_event(CUevent::default(), Ownership::Owned) }, &["null"]);
    stream.synchronize()
}

#[test]
fn reserved_addresses_are_adopted_only_as_far_as_they_are_mapped() -> Result<()> {
    let context = Context::auto()?;
    let stream = context.new_stream()?;
    let mut reserved = context.alloc_growable::<u8>(64 << 20)?;
    reserved.resize(1)?;
    let start = reserved.ptr();
    let mapped = reserved.capacity();
    let adopt = |len| unsafe { stream.adopt_memory(start, len, Ownership::Borrowed) };
    assert_refused(adopt(mapped + 1), &["could not adopt"]);
    stream.fill(&mut adopt(mapped)?, 7)?;
    assert_eq!(stream.download(&reserved)?, [7]);
    Ok(())
}

#[test]
fn foreign_work_is_ordered_like_a_launch_and_can_be_captured() -> Result<()> {
    let context = own_context()?;
    let [before, during, after] = [(); 3].map(|()| context.new_stream().unwrap());
    let mut source = before.zeros::<u32>(1)?;
    let mut target = before.zeros::<u32>(1)?;
    let copy = |stream: &Stream, source: &DeviceSlice<u32>, target: &mut DeviceSlice<u32>| {
        let work = stream.foreign_work().reads(source).writes(target);
        let to = target.ptr().address();
        let from = source.ptr().address();
        work.run(|raw| {
            unsafe { context.device().driver().cuMemcpyAsync(to, from, 4, raw) }.unwrap()
        })
    };
    let gate = Gate::close(&before)?;
    before.fill(&mut source, 8)?;
    copy(&during, &source, &mut target)?;
    after.fill(&mut source, 9)?;
    assert!(gate.holds(&during)? && gate.holds(&after)?);
    gate.open();
    assert_eq!(before.download(&target)?, [8]);

    let graph = during.capture(|stream| copy(stream, &source, &mut target))?;
    drop(source);
    graph.launch(&during)?;
    assert_eq!(before.download(&target)?, [9]);
    Ok(())
}
