//! Uploads and downloads of ordinary host memory, through the staging slots.

use cuda_rt::prelude::*;
use cuda_rt::sim::{Resource, Simulator};
use cuda_rt::{Result, sys};

use super::{assert_clean, context_on};
use crate::support::{Gate, own_context, stream};

const MIB: usize = 1 << 20;

fn random(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// Moves `len` bytes to an odd address and back, and checks their neighbours too.
fn round_trip(stream: &Stream, len: usize) -> Result<()> {
    let data = random(len);
    let mut buffer = stream.zeros(len + 2)?;
    stream.upload_into(&data, &mut buffer.slice_mut(1..=len))?;
    assert!(stream.download(&buffer)? == [&[0], &data[..], &[0]].concat(), "{len} bytes");
    Ok(())
}

#[test]
fn every_size_arrives_whole_while_threads_share_the_staging() -> Result<()> {
    let sizes = [
        1,
        255,
        1025,
        64 << 10,
        (64 << 10) + 1,
        (256 << 10) - 1,
        (256 << 10) + 1,
        MIB,
        2 * MIB + 1,
        9 * MIB + 3,
    ];
    std::thread::scope(|scope| {
        let run = || sizes.iter().try_for_each(|len| round_trip(&stream()?, *len));
        [scope.spawn(run), scope.spawn(run)].into_iter().try_for_each(|each| each.join().unwrap())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn stress_a_transfer_far_larger_than_the_staging_arrives_whole() -> Result<()> {
    round_trip(&Context::new(0)?.new_stream()?, 300 * MIB + 5)
}

#[test]
fn small_uploads_and_wide_fills_own_their_bytes_and_do_not_wait() -> Result<()> {
    let stream = own_context()?.new_stream()?;
    let mut buffer = stream.alloc::<u32>(100 * 8000)?;
    let mut wide = stream.alloc(5)?;
    let gate = Gate::close(&stream)?;
    let mut source = [0; 8000];
    for row in 0..100 {
        source.fill(row as u32);
        stream.upload_into(&source, &mut buffer.slice_mut(row * 8000..(row + 1) * 8000))?;
    }
    stream.fill(&mut wide, 0.1_f64)?;
    assert!(gate.holds(&stream)?);
    gate.open();
    assert!(stream.download(&buffer)?.into_iter().eq((0..100 * 8000).map(|at| at / 8000)));
    assert_eq!(stream.download(&wide)?, [0.1; 5]);
    Ok(())
}

#[test]
fn tiny_uploads_own_their_bytes_and_do_not_wait_however_many_there_are() -> Result<()> {
    const COUNT: usize = 300;
    let context = own_context()?;
    let stream = context.new_stream()?;
    let mut plain = stream.alloc::<u32>(COUNT * 256)?;
    let mut managed = context.alloc_managed::<u32>(1)?;
    stream.upload_into(&[0], &mut managed)?;
    let gate = Gate::close(&stream)?;
    for (row, mut target) in (0..).zip(plain.chunks_mut(256)) {
        stream.upload_into(&[row; 256], &mut target)?;
    }
    stream.upload_into(&[7], &mut managed)?;
    assert!(gate.holds(&stream)?);
    gate.open();
    assert!(stream.download(&plain)?.into_iter().eq((0..COUNT as u32 * 256).map(|at| at / 256)));
    assert_eq!(*managed.read()?, [7]);
    Ok(())
}

#[test]
fn staging_is_lazy_and_bounded_and_a_stuck_stream_holds_up_no_other() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    let context = context_on(&simulator, 0)?;
    let stuck = context.new_stream()?;
    let free = context.new_stream()?;
    let pins = || simulator.live(Resource::HostMemory);
    let before = pins();
    let data = random(MIB / 4);
    let mut buffer = stuck.zeros(MIB / 4)?;
    assert_eq!(pins(), before);

    let gate = Gate::close(&stuck)?;
    (0..256).try_for_each(|_| stuck.upload_into(&data, &mut buffer))?;
    round_trip(&free, 3 * MIB)?;
    assert!(gate.holds(&stuck)?);
    gate.open();
    (0..20).try_for_each(|_| stuck.upload_into(&data, &mut buffer))?;
    assert!(stuck.download(&buffer)? == data);
    assert_eq!(pins(), before + 32);
    drop((buffer, stuck, free, context));
    assert_clean(&simulator);
    Ok(())
}

#[test]
fn transfers_work_where_no_memory_can_be_pinned() -> Result<()> {
    let simulator = Simulator::builder().build().unwrap();
    let stream = context_on(&simulator, 0)?.new_stream()?;
    let before = simulator.calls_to("cuMemHostAlloc");
    // Each call of this makes one pinning fail.
    for _ in 0..100 {
        simulator.fail_function("cuMemHostAlloc", sys::CUDA_ERROR_OUT_OF_MEMORY);
    }
    round_trip(&stream, MIB + 1)?;
    let asked = simulator.calls_to("cuMemHostAlloc") - before;
    assert!(asked > 1 && asked == simulator.failures().len() as u64, "{asked} were asked for");
    Ok(())
}
