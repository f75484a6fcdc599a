//! Uploads, kernels and downloads that overlap: each chunk takes its own way through the device.
//!
//! `cargo run --release --example pipeline -- 32` uses chunks of 32 MiB, which shows the gain.

use std::error::Error;
use std::time::{Duration, Instant};

use cuda_rt::memory::PinnedBuffer;
use cuda_rt::prelude::*;

const CHUNKS: usize = 12;
const ROUNDS: u32 = 100;

#[kernel(checked)]
fn scramble(rounds: u32, values: &mut [u32]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i >= values.size()) return;
    unsigned x = values[i];
    for (unsigned round = 0; round < rounds; round++) x = (x ^ x >> 15) * 0x2c1b3c6d;
    values[i] = x;
    "#
}

fn scramble_on_host(value: u32) -> u32 {
    (0..ROUNDS).fold(value, |x, _| (x ^ x >> 15).wrapping_mul(0x2c1b_3c6d))
}

/// Only copies from and to pinned memory run while the host goes on.
struct Chunk {
    input: PinnedBuffer<u32>,
    on_device: DeviceBuffer<u32>,
    output: PinnedBuffer<u32>,
}

/// Runs each stage on its stream. No event is needed: the buffers order the stages.
fn process(chunks: &mut [Chunk], [up, compute, down]: [&Stream; 3]) -> cuda_rt::Result<Duration> {
    for chunk in chunks.iter_mut() {
        chunk.output.write()?.fill(0);
    }
    let start = Instant::now();
    for Chunk { input, on_device, output } in chunks.iter_mut() {
        up.copy(input, on_device)?;
        scramble(compute, LaunchConfig::linear(input.len()), ROUNDS, &mut *on_device)?;
        down.copy(on_device, output)?;
    }
    down.synchronize()?;
    let elapsed = start.elapsed();

    for chunk in chunks {
        let input = chunk.input.read()?;
        let output = chunk.output.read()?;
        let mut samples = input.iter().zip(&*output).step_by(input.len() / 1000 + 1);
        assert!(samples.all(|(before, after)| scramble_on_host(*before) == *after));
    }
    Ok(elapsed)
}

fn run(len: usize) -> cuda_rt::Result<()> {
    let context = Context::auto()?;
    let [a, b, c] = [context.new_stream()?, context.new_stream()?, context.new_stream()?];
    let mut chunks = Vec::new();
    for _ in 0..CHUNKS {
        let mut input = context.alloc_pinned(len)?;
        input.write()?.fill_with(|| fastrand::u32(..));
        chunks.push(Chunk { input, on_device: a.alloc(len)?, output: context.alloc_pinned(len)? });
    }

    let mut serial = Duration::MAX;
    let mut overlapped = Duration::MAX;
    for _ in 0..3 {
        serial = serial.min(process(&mut chunks, [&a, &a, &a])?);
        overlapped = overlapped.min(process(&mut chunks, [&a, &b, &c])?);
    }
    let gain = serial.div_duration_f64(overlapped);
    println!("one stream: {serial:.2?}; three: {overlapped:.2?}, {gain:.2} times as fast");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let len = match std::env::args().nth(1).map(|mebibytes| mebibytes.parse::<u16>()) {
        None => 256,
        Some(Ok(mebibytes)) => (usize::from(mebibytes) << 20) / size_of::<u32>(),
        Some(Err(_)) => return Err("give the size of a chunk in MiB, such as 32".into()),
    };
    Ok(run(len)?)
}

#[test]
fn examples_pipeline() -> cuda_rt::Result<()> {
    scramble_handle().check("sm_90")?;
    run(100)
}
