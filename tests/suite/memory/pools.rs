//! Pools, and what the context's own keeps.

use cuda_rt::Result;
use cuda_rt::sim::Simulator;

use super::{add, assert_clean, context_on};
use crate::support::{assert_refused, own_context, stream};

const MIB: usize = 1 << 20;

#[test]
fn a_pool_counts_keeps_and_gives_back_its_memory() -> Result<()> {
    let stream = stream()?;
    let pool = stream.context().new_memory_pool()?;
    pool.set_release_threshold(1 << 30)?;
    assert_eq!(pool.release_threshold()?, 1 << 30);
    let buffer = stream.alloc_in::<u8>(&pool, 3 * MIB)?;
    stream.synchronize()?;
    assert_eq!(pool.usage()?.used, 3 * MIB);

    drop(buffer);
    stream.synchronize()?;
    let kept = pool.usage()?;
    assert!(kept.used == 0 && kept.peak_used == 3 * MIB && kept.reserved >= 3 * MIB, "{kept:?}");
    pool.trim_to(0)?;
    pool.reset_peaks()?;
    let trimmed = pool.usage()?;
    assert_eq!((trimmed.reserved, trimmed.peak_used, trimmed.peak_reserved), (0, 0, 0));
    Ok(())
}

#[test]
fn each_reuse_policy_is_set_on_its_own() -> Result<()> {
    let pool = stream()?.context().new_memory_pool()?;
    for on in 0..3 {
        let mut reuse = pool.reuse()?;
        reuse.after_dependency = on == 0;
        reuse.when_finished = on == 1;
        reuse.by_waiting = on == 2;
        pool.set_reuse(reuse)?;
        assert_eq!(pool.reuse()?, reuse);
    }
    Ok(())
}

#[test]
fn a_buffer_outlives_the_handle_of_its_pool() -> Result<()> {
    let stream = stream()?;
    let mut buffer = stream.alloc_in(&stream.context().new_memory_pool()?, 2)?;
    stream.fill(&mut buffer, 1)?;
    add(&stream, 2, &mut buffer)?;
    assert_eq!(stream.download(&buffer)?, [3, 3]);
    let strange = own_context()?.new_memory_pool()?;
    assert_refused(stream.alloc_in::<u8>(&strange, 1), &["another context"]);
    Ok(())
}

#[test]
fn the_default_pool_is_left_alone_until_another_is_made_current() -> Result<()> {
    let stream = stream()?;
    let context = stream.context();
    let _buffer = stream.zeros::<u8>(MIB)?;
    let default = context.default_memory_pool()?;
    let mine = context.new_memory_pool()?;
    // SAFETY: both pools outlive the results.
    let current = || unsafe { context.current_memory_pool() };
    assert_ne!(default, context.memory_pool()?);
    assert_eq!((current()?, default.release_threshold()?), (default.clone(), 0));

    let _shared = stream.alloc_in::<u8>(&default, MIB)?;
    stream.synchronize()?;
    assert!(default.usage()?.used >= MIB);
    mine.make_current()?;
    let while_mine = current();
    default.make_current()?;
    assert_eq!((while_mine?, current()?), (mine, default));
    Ok(())
}

#[test]
fn the_own_pool_keeps_a_bounded_amount_on_top_of_live_buffers() -> Result<()> {
    let context = own_context()?;
    let stream = context.new_stream()?;
    let pool = context.memory_pool()?;
    let bound = context.device().total_memory()? / 16;
    let spare = || pool.usage().map(|usage| usage.reserved - usage.used);

    let live = stream.alloc::<u8>(bound + bound / 4)?;
    drop(stream.alloc::<u8>(bound / 4)?);
    stream.synchronize()?;
    assert!((bound / 4..=bound).contains(&spare()?), "{:?}", pool.usage()?);
    drop(live);
    stream.synchronize()?;
    // The driver gives memory back in blocks.
    assert!(spare()? <= bound + 32 * MIB, "{:?}", pool.usage()?);

    pool.set_release_threshold(0)?;
    drop(stream.alloc::<u8>(bound)?);
    stream.synchronize()?;
    assert_eq!((pool.release_threshold()?, spare()?), (0, 0));
    Ok(())
}

#[test]
fn what_is_kept_or_dropped_is_given_back_before_memory_runs_out() -> Result<()> {
    let simulator = Simulator::builder().memory_limit(64 * MIB).build().unwrap();
    let context = context_on(&simulator, 0)?;
    let stream = context.new_stream()?;
    context.memory_pool()?.set_release_threshold(usize::MAX)?;
    let free = context.free_memory()?;
    for _ in 0..2 {
        drop(stream.zeros::<u8>(40 * MIB)?);
        let mut growable = context.alloc_growable::<u8>(40 * MIB)?;
        growable.resize(40 * MIB)?;
        assert!(context.free_memory()? <= free - 40 * MIB);
    }
    drop((stream, context));
    assert_eq!(simulator.leaks(), []);
    Ok(())
}

#[test]
fn every_kind_of_memory_is_released_after_its_work() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    {
        let context = context_on(&simulator, 0)?;
        let stream = context.new_stream()?;
        let mut growable = context.alloc_growable(10)?;
        growable.resize(1)?;
        add(&stream, 1, &mut growable)?;
        add(&stream, 1, &mut context.alloc_pinned(1)?)?;
        add(&stream, 1, &mut context.alloc_managed(1)?)?;
        add(&stream, 1, &mut context.register(vec![1])?)?;
        stream.fill(&mut stream.alloc_in(&context.new_memory_pool()?, 1)?, 1_u64 << 40)?;
    }
    assert_clean(&simulator);
    Ok(())
}
