//! The blocks that streams keep in front of the context's pool.

use cuda_rt::interop::Ownership;
use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::{ErrorKind, Result};

use super::{add, assert_clean, context_on};
use crate::support::{Gate, assert_refused, own_context};

const MIB: usize = 1 << 20;

#[kernel]
fn store(target: DevicePtr<u32>) {
    "*target = 1;"
}

fn caching(context: Context) -> Context {
    context.set_block_cache(true);
    context
}

fn small_machine() -> Result<(Simulator, Stream)> {
    let simulator = Simulator::builder().memory_limit(64 * MIB).build().unwrap();
    let stream = caching(context_on(&simulator, 0)?).new_stream()?;
    Ok((simulator, stream))
}

/// How many blocks the driver has handed out, and not been given back.
fn taken(simulator: &Simulator) -> u64 {
    simulator.calls_to("cuMemAllocFromPoolAsync") - simulator.calls_to("cuMemFreeAsync")
}

#[test]
fn temporaries_call_the_driver_once_for_each_block_and_go_back_at_a_wait() -> Result<()> {
    let (simulator, stream) = small_machine()?;
    let mut x = stream.zeros::<u32>(4)?;
    for _ in 0..50 {
        let mut y = x.try_clone(&stream)?;
        add(&stream, 1, &mut y)?;
        drop(stream.alloc::<u8>(1000)?);
        x = y;
    }
    assert_eq!(simulator.calls_to("cuMemAllocFromPoolAsync"), 3);
    assert_eq!(stream.download(&x)?, [50; 4]);
    assert_eq!(taken(&simulator), 1);

    drop(x);
    let usage = stream.context().memory_pool()?.usage()?;
    assert_eq!((taken(&simulator), usage.used, usage.peak_used), (1, 0, 16 + 16 + 1000));
    stream.context().synchronize()?;
    assert_eq!(taken(&simulator), 0);
    drop(stream.zeros::<u8>(1)?);
    drop(stream);
    assert_clean(&simulator);
    Ok(())
}

#[test]
fn a_reused_block_follows_its_earlier_work_on_every_stream() -> Result<()> {
    let context = caching(own_context()?);
    let first = context.new_stream()?;
    let second = context.new_stream()?;
    let mut kept = first.zeros::<u32>(2)?;
    let old = first.upload(&[7_u32, 8])?;
    let address = old.ptr();
    let gate = Gate::close(&first)?;
    first.copy(&old, &mut kept)?;
    drop(old);
    assert_ne!(second.alloc::<u32>(2)?.ptr(), address, "only its own stream may take it");

    let mut new = first.alloc::<u32>(2)?;
    assert_eq!(new.ptr(), address);
    second.fill(&mut new, 1)?;
    assert!(gate.holds(&second)?);
    gate.open();
    assert_eq!([second.download(&new)?, second.download(&kept)?], [[1, 1], [7, 8]]);
    Ok(())
}

#[test]
fn a_block_that_another_stream_still_reads_is_not_reused_early() -> Result<()> {
    let context = caching(own_context()?);
    let owner = context.new_stream()?;
    let reader = context.new_stream()?;
    let mut kept = reader.zeros::<u32>(2)?;
    let old = owner.upload(&[7_u32, 8])?;
    let gate = Gate::close(&reader)?;
    reader.copy(&old, &mut kept)?;
    drop(old);
    let mut new = owner.alloc::<u32>(2)?;
    owner.fill(&mut new, 1)?;
    // The fill runs now, unless the driver has made it wait.
    gate.holds(&owner)?;
    gate.open();
    assert_eq!([owner.download(&new)?, owner.download(&kept)?], [[1, 1], [7, 8]]);
    Ok(())
}

#[test]
fn a_cached_block_counts_as_freed() -> Result<()> {
    let stream = caching(own_context()?).new_stream()?;
    // SAFETY: the kernel writes one element, if the launch passes.
    let launch = |pointer| unsafe { store(&stream, LaunchConfig::new(1, 1), pointer) };
    let buffer = stream.zeros::<u32>(2)?;
    let pointer = buffer.ptr();
    launch(pointer)?;
    drop(buffer);
    assert_refused(launch(pointer), &["`target`", "was freed"]);
    assert_refused(launch(pointer.offset(1)), &["`target`", "was freed"]);
    // SAFETY: it is refused.
    assert_refused(unsafe { stream.adopt_memory(pointer, 2, Ownership::Borrowed) }, &["was freed"]);

    let again = stream.zeros::<u32>(2)?;
    launch(pointer.offset(1))?;
    assert_eq!(stream.download(&again)?, [0, 1]);
    Ok(())
}

#[test]
fn the_simulator_caches_nothing_unasked_and_so_reports_a_use_after_free() -> Result<()> {
    #[kernel]
    fn store_through(pointers: &[DevicePtr<u32>]) {
        "*pointers[0] = 1;"
    }
    let simulator = Simulator::builder().build().unwrap();
    let stream = context_on(&simulator, 0)?.new_stream()?;
    let old = stream.zeros::<u32>(1)?;
    let pointers = stream.upload(&[old.ptr()])?;
    drop(old);
    let _new = stream.zeros::<u32>(1)?;
    // SAFETY: it ruins only a simulated device of its own.
    unsafe { store_through(&stream, LaunchConfig::new(1, 1), &pointers)? };
    let error = stream.synchronize().unwrap_err();
    assert!(error.to_string().contains("use after free"), "{error}");
    Ok(())
}

#[test]
fn a_reused_block_does_not_inherit_a_bad_index() -> Result<()> {
    #[kernel(checked)]
    fn overrun(first: &mut [u32], second: &mut [u32]) {
        "first[0] = 1; second[second.size()] = 1;"
    }
    let context = caching(own_context()?);
    let stream = context.new_stream()?;
    let mut first = stream.zeros(1)?;
    let mut second = stream.zeros(2)?;
    overrun(&stream, LaunchConfig::new(1, 1), &mut first, &mut second)?;
    assert_eq!(stream.download(&first).unwrap_err().kind(), ErrorKind::BadIndex);
    let address = second.ptr();
    drop(second);
    let new = stream.zeros::<u32>(2)?;
    assert_eq!((new.ptr(), stream.download(&new)?), (address, vec![0, 0]));
    Ok(())
}

#[test]
fn the_cache_is_bounded_in_blocks_and_bytes_and_by_a_fixed_threshold() -> Result<()> {
    let (simulator, stream) = small_machine()?;
    let drop_each = |sizes: &[usize]| {
        let buffers = sizes.iter().map(|&bytes| stream.alloc::<u8>(bytes));
        buffers.collect::<Result<Vec<_>>>().map(drop).map(|()| taken(&simulator))
    };
    assert_eq!(drop_each(&[8; 100])?, 64);
    // A thirty-second of the device is 2 MiB.
    assert_eq!(drop_each(&[MIB / 2; 9])?, 4);
    assert_eq!(drop_each(&[2 * MIB + 1])?, 4);

    let live = stream.alloc::<u8>(3 * MIB)?;
    stream.context().memory_pool()?.set_release_threshold(3 * MIB + MIB / 2)?;
    assert_eq!(drop_each(&[MIB / 2; 3])?, 1 + 1);
    stream.context().set_block_cache(false);
    assert_eq!(drop_each(&[8])?, 1);
    drop((live, stream));
    assert_clean(&simulator);
    Ok(())
}

#[test]
fn another_streams_blocks_are_given_back_before_memory_runs_out() -> Result<()> {
    let (simulator, stream) = small_machine()?;
    let hoarder = stream.context().new_stream()?;
    let free = stream.context().free_memory()?;
    drop(hoarder.zeros::<u8>(2 * MIB)?);
    assert_eq!(taken(&simulator), 1);
    let nearly_all = stream.alloc::<u8>(free - MIB)?;
    assert_eq!(
        (taken(&simulator) - simulator.failures().len() as u64, nearly_all.len()),
        (1, free - MIB)
    );
    Ok(())
}
