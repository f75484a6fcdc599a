//! Work on a buffer happens in the order in which it was issued, and memory outlives it.
//!
//! Each test holds one stream behind a gate, so that the others would overtake it if they could.

use cuda_rt::Result;
use cuda_rt::prelude::*;

use crate::support::{Gate, own_context};

const LEN: usize = 1024;

#[kernel(unsafe(trusted))]
fn add(source: &[u32], target: &mut [u32]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < target.size()) target[i] += source[i];
    "#
}

#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
struct Job {
    tag: u8,
    source: DeviceConstPtr<u32>,
    targets: [DevicePtr<u32>; 1],
}

#[kernel]
fn run_job(job: Job) {
    "job.targets[0][threadIdx.x] += job.source[threadIdx.x];"
}

/// Streams of a context of their own, with the kernels loaded, since a load may wait for the device.
fn streams<const N: usize>() -> Result<[Stream; N]> {
    let context = own_context()?;
    add_handle().load(&context)?;
    run_job_handle().load(&context)?;
    Ok([(); N].map(|()| context.new_stream().unwrap()))
}

fn filled<const N: usize>(stream: &Stream, values: [u32; N]) -> Result<[DeviceBuffer<u32>; N]> {
    let buffers = values.map(|value| stream.upload(&[value; LEN]).unwrap());
    stream.synchronize()?;
    Ok(buffers)
}

fn accumulate(
    stream: &Stream,
    source: &DeviceSlice<u32>,
    target: &mut DeviceSlice<u32>,
) -> Result<()> {
    add(stream, LaunchConfig::linear(target.len()), source, target)
}

#[test]
fn a_read_waits_for_a_write_on_another_stream() -> Result<()> {
    let [writer, reader] = streams()?;
    let [mut x, mut y] = filled(&writer, [1, 0])?;
    let gate = Gate::close(&writer)?;
    writer.fill(&mut x, 5)?;
    accumulate(&reader, &x, &mut y)?;
    assert!(gate.holds(&reader)?);
    gate.open();
    assert_eq!(reader.download(&y)?, [5; LEN]);
    Ok(())
}

#[test]
fn a_write_waits_for_both_of_two_readers() -> Result<()> {
    let [slow, fast, writer] = streams()?;
    let [mut x, mut seen_late, mut seen_early] = filled(&writer, [7, 0, 0])?;
    let gate = Gate::close(&slow)?;
    accumulate(&slow, &x, &mut seen_late)?;
    accumulate(&fast, &x, &mut seen_early)?;
    writer.fill(&mut x, 0)?;

    assert_eq!(fast.download(&seen_early)?, [7; LEN], "readers do not wait for each other");
    assert!(gate.holds(&writer)?);
    gate.open();
    assert_eq!(writer.download(&x)?, [0; LEN]);
    assert_eq!(slow.download(&seen_late)?, [7; LEN]);
    Ok(())
}

#[test]
fn a_write_waits_for_a_write_through_another_view() -> Result<()> {
    let [first, second] = streams()?;
    let [mut x] = filled(&first, [0])?;
    let gate = Gate::close(&first)?;
    first.fill(&mut x.slice_mut(..3), 1)?;
    second.fill(&mut x.slice_mut(2..4), 2)?;
    assert!(gate.holds(&second)?);
    gate.open();
    assert_eq!(second.download(&x.slice(..5))?, [1, 1, 2, 2, 0]);
    Ok(())
}

#[test]
fn a_dropped_buffer_outlives_a_running_reader() -> Result<()> {
    let [owner, reader] = streams()?;
    let [x, mut seen, mut also_seen] = filled(&owner, [7, 0, 0])?;
    let gate = Gate::close(&reader)?;
    accumulate(&reader, &x, &mut seen)?;
    accumulate(&owner, &x, &mut also_seen)?;
    drop(x);

    // These would take its memory if it were free, and their stream must not be held up.
    let mut usurpers = Vec::new();
    for _ in 0..8 {
        usurpers.push(owner.zeros::<u32>(LEN)?);
    }
    owner.synchronize()?;
    gate.open();
    assert_eq!(reader.download(&seen)?, [7; LEN]);
    Ok(())
}

#[test]
fn work_of_a_dropped_stream_is_still_waited_for() -> Result<()> {
    let [writer, reader] = streams()?;
    let [mut x, mut y] = filled(&reader, [1, 0])?;
    let gate = Gate::close(&writer)?;
    writer.fill(&mut x, 5)?;
    drop(writer);
    accumulate(&reader, &x, &mut y)?;
    assert!(gate.holds(&reader)?);
    gate.open();
    assert_eq!(reader.download(&y)?, [5; LEN]);
    Ok(())
}

#[test]
fn pointers_inside_a_struct_are_ordered_like_buffers() -> Result<()> {
    let [before, middle, after] = streams()?;
    let [mut x, y, mut z] = filled(&before, [1, 0, 0])?;
    let gate = Gate::close(&before)?;
    before.fill(&mut x, 5)?;
    let job = Job { tag: 0, source: x.ptr().offset(8).into(), targets: [y.ptr().offset(1)] };
    // SAFETY: two elements from each pointer on are in bounds.
    unsafe { run_job(&middle, LaunchConfig::new(1, 2), job)? };
    accumulate(&after, &y, &mut z)?;
    assert!(gate.holds(&after)?);
    gate.open();
    assert_eq!(after.download(&z.slice(..4))?, [0, 5, 5, 0]);
    Ok(())
}

#[test]
fn a_wait_that_the_user_made_spares_the_producers_later_work() -> Result<()> {
    let [producer, consumer] = streams()?;
    let [mut x, mut y] = filled(&producer, [1, 0])?;
    producer.fill(&mut x, 5)?;
    let produced = producer.record()?;
    let gate = Gate::close(&producer)?;

    consumer.wait(&produced)?;
    accumulate(&consumer, &x, &mut y)?;
    assert_eq!(consumer.download(&y)?, [5; LEN]);
    assert!(produced.is_reached()? && gate.holds(&producer)?);
    Ok(())
}

#[test]
fn threads_that_share_buffers_lose_no_update() -> Result<()> {
    const ROUNDS: u32 = 50;
    let streams: [Stream; 4] = streams()?;
    let [ones, first, second] = filled(&streams[0], [1, 0, 0])?;
    let ones = ones.ptr();
    let targets = [first.ptr(), second.ptr()];
    std::thread::scope(|scope| {
        for stream in &streams {
            scope.spawn(move || {
                for target in (0..ROUNDS).flat_map(|_| targets) {
                    let job = Job { tag: 0, source: ones.into(), targets: [target] };
                    // SAFETY: both buffers have `LEN` elements.
                    unsafe { run_job(stream, LaunchConfig::new(1, LEN), job).unwrap() };
                }
            });
        }
    });
    for total in [first, second] {
        assert_eq!(streams[0].download(&total)?, [4 * ROUNDS; LEN]);
    }
    Ok(())
}
