//! A sum in two launches of one kernel. Without atomics, it rounds the same way every time.

use cuda_rt::prelude::*;

use crate::Outcome;

const THREADS: usize = 512;
const PACKS: usize = 4;
const TILE: usize = THREADS * PACKS * 4;

/// Each block adds up every `gridDim.x`-th tile.
#[kernel(
    unsafe(trusted),
    block = THREADS,
    defines(THREADS = const { THREADS }, PACKS = const { PACKS }),
    include_dirs("examples/fast_kernels/kernels")
)]
fn sum_tiles(x: &[f32], sums: &mut [f32]) {
    r#"
    #include "blocks.cuh"
    using Floats = Pack<float>;
    constexpr size_t TILE = THREADS * PACKS * Floats::SIZE;
    float sum = 0;
    for (size_t tile = blockIdx.x * TILE; tile < x.size(); tile += gridDim.x * TILE) {
        // All loads start before the first is needed.
        Floats packs[PACKS];
        #pragma unroll
        for (unsigned p = 0; p < PACKS; p++) {
            size_t first = tile + (p * THREADS + threadIdx.x) * Floats::SIZE;
            packs[p] = Floats::load(x.data(), first, x.size());
        }
        #pragma unroll
        for (Floats& pack : packs) sum += (pack[0] + pack[1]) + (pack[2] + pack[3]);
    }
    sum = block_reduce<Sum>(sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
    "#
}

/// Writes the sum of `x` to `total[0]`.
pub(crate) fn sum(stream: &Stream, x: &DeviceSlice<f32>, total: &mut DeviceSlice<f32>) -> Outcome {
    // The partial sums make at most one tile.
    let blocks = x.len().div_ceil(TILE).min(TILE);
    let mut partial = stream.alloc(blocks)?;
    sum_tiles(stream, LaunchConfig::new(blocks, THREADS), x, &mut partial)?;
    Ok(sum_tiles(stream, LaunchConfig::new(1, THREADS), &partial, total)?)
}
