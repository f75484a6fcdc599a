//! How many threads the simulator runs in a second: `cargo bench --bench simulator`.
//!
//! Each figure is the median of several launches.

use std::time::Instant;

use cuda_rt::prelude::*;
use cuda_rt::sim::Simulator;
use cuda_rt::{Device, Result};

const BLOCK: usize = 256;
const LAUNCHES: usize = 7;

#[kernel(unsafe(trusted))]
fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
    r#"
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < y.size()) y[i] += a * x[i];
    "#
}

#[kernel(unsafe(trusted), block = 256)]
fn reduce(x: &[f32], sums: &mut [f32]) {
    r#"
    __shared__ float tile[256];
    tile[threadIdx.x] = x[blockIdx.x * 256 + threadIdx.x];
    __syncthreads();
    for (unsigned stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (threadIdx.x < stride) tile[threadIdx.x] += tile[threadIdx.x + stride];
        __syncthreads();
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = tile[0];
    "#
}

#[kernel(unsafe(trusted), block = (16, 16))]
fn multiply(n: u32, a: &[f32], b: &[f32], c: &mut [f32]) {
    r#"
    __shared__ float left[16][16], right[16][16];
    unsigned x = threadIdx.x, y = threadIdx.y;
    unsigned column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
    float sum = 0;
    for (unsigned start = 0; start < n; start += 16) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
    "#
}

/// Prints how many millions of `unit` a second `launch` does, at `count` each time.
fn measure(
    stream: &Stream,
    (name, count, unit): (&str, usize, &str),
    mut launch: impl FnMut() -> Result<()>,
) -> Result<()> {
    let mut seconds = Vec::new();
    for _ in 0..LAUNCHES {
        stream.synchronize()?;
        let start = Instant::now();
        launch()?;
        stream.synchronize()?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    println!("  {name:<26}{:>8.1} million {unit}/s", count as f64 / seconds[LAUNCHES / 2] / 1e6);
    Ok(())
}

fn suite(strict: bool, threads: usize, side: usize) -> Result<()> {
    let simulator = Simulator::builder().strict(strict).build().expect("valid settings");
    let stream = &Device::simulated(&simulator, 0)?.primary_context()?.new_stream()?;
    let x = stream.upload(&vec![1.0_f32; threads])?;
    let mut y = stream.zeros::<f32>(threads)?;
    let config = LaunchConfig::new(threads / BLOCK, BLOCK);

    measure(stream, ("saxpy", threads, "threads"), || saxpy(stream, config, 2.0, &x, &mut y))?;
    assert!(stream.download(&y)?.iter().all(|&y| y == 2.0 * LAUNCHES as f32));

    measure(stream, ("shared-memory reduction", threads, "threads"), || {
        reduce(stream, config, &x, &mut y)
    })?;
    assert!(stream.download(&y)?[..threads / BLOCK].iter().all(|&sum| sum == BLOCK as f32));

    measure(stream, ("tiled matrix product", side.pow(3), "multiply-adds"), || {
        multiply(stream, LaunchConfig::cover((side, side), (16, 16)), side as u32, &x, &x, &mut y)
    })?;
    assert!(stream.download(&y)?[..side * side].iter().all(|&sum| sum == side as f32));
    Ok(())
}

fn main() -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("default checks, {cores} cores");
    suite(false, 1 << 22, 256)?;
    println!("strict, one core");
    suite(true, 1 << 19, 128)
}
