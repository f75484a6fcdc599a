//! Pinned and registered memory, and the guards through which the host uses it.

use cuda_rt::memory::{BatchedCopy, PitchedLayout};
use cuda_rt::prelude::*;
use cuda_rt::sim::{Resource, Simulator};
use cuda_rt::{ErrorKind, Result, sys};

use super::{add, add_to_each, assert_clean, context_on};
use crate::support::{Gate, assert_refused, own_context, stream};

#[kernel]
fn copy_one(from: DeviceConstPtr<u32>, to: DevicePtr<u32>) {
    "*to = *from;"
}

#[test]
fn copies_and_fills_of_pinned_memory_do_not_block_the_host() -> Result<()> {
    let context = own_context()?;
    let stream = context.new_stream()?;
    let len = 5 << 18;
    let mut input = context.alloc_write_combined(len)?;
    let mut output = context.alloc_pinned(len)?;
    let mut device = stream.zeros::<u32>(len)?;
    let mut second = context.alloc_pinned(len)?;
    input.write()?.fill(5);
    assert!(output.read()?.iter().all(|value| *value == 0));

    let gate = Gate::close(&stream)?;
    stream.copy(&input, &mut device)?;
    stream.copy(&device, &mut output)?;
    stream.fill(&mut output.slice_mut(..1), 9)?;
    stream.upload_into(&[9], &mut output.slice_mut(1..2))?;
    stream.copy(&output, &mut second)?;
    let row = PitchedLayout::rows(3);
    stream.copy_region(&output, row, &mut second, row.at([2, 0, 0]), [1, 1])?;
    stream.copy_batch([BatchedCopy::new(&output.slice(..1), &mut second.slice_mut(3..4))])?;
    assert!(gate.holds(&stream)?, "a copy from host to host blocked");
    gate.open();
    let second = second.read()?;
    assert!(second[..4] == [9; 4] && second[4..].iter().all(|value| *value == 5));
    Ok(())
}

#[test]
fn kernels_uploads_and_downloads_use_pinned_memory_in_place() -> Result<()> {
    let stream = stream()?;
    let mut pinned = stream.context().alloc_pinned(3)?;
    stream.upload_into(&[1, 2, 3], &mut pinned)?;
    add(&stream, 10, &mut pinned)?;
    pinned.write()?[0] += 100;
    add(&stream, 10, &mut pinned)?;
    assert_eq!(stream.download(&pinned)?, [121, 22, 23]);
    Ok(())
}

#[test]
fn a_guard_does_not_wait_for_work_queued_behind_its_own() -> Result<()> {
    let context = own_context()?;
    let stream = context.new_stream()?;
    let mut first = context.alloc_pinned(2)?;
    let mut second = context.alloc_pinned(2)?;
    let mut device = stream.upload(&[1, 2])?;

    stream.copy(&device, &mut first)?;
    let gate = Gate::close(&stream)?;
    stream.copy(&first, &mut device)?;
    stream.copy(&device, &mut second)?;
    assert_eq!(*first.read()?, [1, 2]);
    assert!(gate.holds(&stream)?);
    gate.open();
    assert_eq!(*second.read()?, [1, 2]);
    Ok(())
}

#[test]
fn a_write_guard_waits_for_readers_on_every_stream() -> Result<()> {
    let context = Context::auto()?;
    let mut pinned = context.alloc_pinned(1 << 18)?;
    let mut copies = Vec::new();
    for value in 0..4_u32 {
        pinned.write()?.fill(value);
        for stream in [context.new_stream()?, context.new_stream()?] {
            let mut copy = stream.alloc(pinned.len())?;
            stream.copy(&pinned, &mut copy)?;
            copies.push((value, copy));
        }
    }
    let stream = context.new_stream()?;
    for (value, copy) in copies {
        assert!(stream.download(&copy)?.iter().all(|each| *each == value));
    }
    Ok(())
}

#[test]
fn guards_keep_out_pointers_and_graphs_that_conflict() -> Result<()> {
    let stream = stream()?;
    let mut pinned = stream.context().alloc_pinned(1)?;
    let device = stream.zeros(1)?;
    let graph = stream.capture(|stream| add(stream, 1, &mut pinned))?;
    let host = pinned.ptr();
    let one = LaunchConfig::new(1, 1);
    // SAFETY: both pointers point to one element.
    let copy = |from: DevicePtr<u32>, to| unsafe { copy_one(&stream, one, from, to) };
    copy(device.ptr(), host)?;
    graph.launch(&stream)?;

    let reading = pinned.read()?;
    let also_reading = pinned.read()?;
    copy(host, device.ptr())?;
    drop(also_reading);
    assert_refused(copy(device.ptr(), host), &["`to`", "being read by the host"]);
    assert_refused(graph.launch(&stream), &["being read by the host"]);
    assert_eq!(*reading, [1]);
    drop(reading);

    let writing = pinned.write()?;
    assert_refused(copy(host, device.ptr()), &["`from`", "being written by the host"]);
    drop(writing);
    graph.launch(&stream)?;
    assert_eq!(*pinned.read()?, [2]);
    Ok(())
}

#[test]
fn a_forgotten_guard_keeps_the_device_out_until_the_next_write_guard() -> Result<()> {
    let stream = stream()?;
    let mut pinned = stream.context().alloc_pinned(1)?;
    std::mem::forget(pinned.read()?);
    assert_refused(add(&stream, 1, &mut pinned), &["being read by the host"]);
    pinned.write()?[0] = 4;
    add(&stream, 1, &mut pinned)?;
    assert_eq!(*pinned.read()?, [5]);
    Ok(())
}

#[test]
fn a_guard_reports_a_bad_index_in_the_kernel_that_wrote() -> Result<()> {
    let stream = stream()?;
    let mut pinned = stream.context().alloc_pinned(1)?;
    add_to_each(&stream, LaunchConfig::new(1, 2), 7, &mut pinned)?;
    assert_eq!(pinned.read().unwrap_err().kind(), ErrorKind::BadIndex);
    assert_eq!(*pinned.read()?, [7]);
    Ok(())
}

#[test]
fn dropping_host_visible_memory_does_not_wait_for_the_device() -> Result<()> {
    let context = own_context()?;
    let stream = context.new_stream()?;
    let other = context.new_stream()?;
    let mut pinned = context.alloc_pinned(2)?;
    let mut device = stream.alloc::<u32>(2)?;
    let unused = (context.alloc_managed::<u8>(1)?, context.register(vec![0_u8; 64])?);
    pinned.write()?.copy_from_slice(&[1, 2]);

    let gate = Gate::close(&stream)?;
    stream.copy(&pinned, &mut device)?;
    drop((pinned, unused));
    other.synchronize()?;
    assert!(gate.holds(&stream)?);
    gate.open();
    assert_eq!(stream.download(&device)?, [1, 2]);
    Ok(())
}

#[test]
fn dropped_pinned_memory_is_freed_at_a_wait_or_when_it_piles_up() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    let context = context_on(&simulator, 0)?;
    let stream = context.new_stream()?;
    let live = || simulator.live(Resource::HostMemory);
    let before = live();
    drop(context.alloc_pinned::<u8>(1)?);
    stream.synchronize()?;
    assert_eq!(live(), before);

    let gate = Gate::close(&stream)?;
    for _ in 0..6 {
        drop(context.alloc_pinned::<u8>(65 << 20)?);
        assert!(live() <= before + 4);
    }
    drop((gate, stream, context));
    assert_clean(&simulator);
    Ok(())
}

#[test]
fn registered_memory_is_used_in_place_and_given_back() -> Result<()> {
    let stream = stream()?;
    // Small neighbours share a page.
    let vectors = [vec![1_u32, 2], vec![3, 4]];
    let addresses = vectors.each_ref().map(|vector| vector.as_ptr());
    let [a, b] = vectors.map(|vector| stream.context().register(vector));
    let mut a = a?;
    let mut b = b?;
    add(&stream, 10, &mut a)?;
    stream.copy(&a.slice(..1), &mut b.slice_mut(1..))?;

    let graph = stream.capture(|stream| add(stream, 100, &mut b))?;
    let refused = b.unregister().unwrap_err();
    assert_refused::<()>(Err(refused.error), &["drop the graph"]);
    graph.launch(&stream)?;
    drop(graph);
    let vectors = [a.unregister()?, refused.value.unregister()?];
    assert_eq!(vectors, [[11, 12], [103, 111]]);
    assert_eq!(vectors.each_ref().map(|vector| vector.as_ptr()), addresses);

    let [again, _] = vectors;
    assert_eq!(*stream.context().register(again.into_boxed_slice())?.read()?, [11, 12]);
    Ok(())
}

#[test]
fn memory_that_cannot_be_pinned_is_handed_back() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    simulator.fail_function("cuMemHostRegister_v2", sys::CUDA_ERROR_OPERATING_SYSTEM);
    let refused = context_on(&simulator, 0)?.register(vec![1_u8, 2]).unwrap_err();
    assert!(refused.to_string().contains("could not pin 2 bytes"), "{refused}");
    assert_eq!(refused.value, [1, 2]);
    Ok(())
}

#[test]
fn host_visible_buffers_may_be_empty() -> Result<()> {
    let stream = stream()?;
    let pinned = stream.context().alloc_pinned::<u64>(0)?;
    let mut managed = stream.context().alloc_managed(0)?;
    stream.copy(&pinned, &mut managed)?;
    assert!(pinned.read()?.is_empty() && managed.write()?.is_empty());
    assert!(stream.context().register(Vec::<u8>::new())?.unregister()?.is_empty());
    Ok(())
}
