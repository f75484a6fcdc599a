//! A transpose through shared memory, so that both reads and writes run along rows.

use cuda_rt::prelude::*;

use super::shape::expect_matrix;
use crate::Outcome;

const TILE: u32 = 64;
const THREADS: u32 = 256;

#[kernel(checked, block = THREADS, defines(TILE = const { TILE }, THREADS = const { THREADS }))]
fn transpose_tiles(input: &[f32], output: &mut [f32], rows: u32, columns: u32) {
    r#"
    // The extra column spreads each column of the tile over all banks.
    __shared__ float tile[TILE][TILE + 1];
    constexpr unsigned STEP = THREADS / TILE, STEPS = TILE / STEP;

    // Consecutive blocks go down `x`, and so write long runs of `y`.
    unsigned down = (rows - 1) / TILE + 1;
    unsigned top = blockIdx.x % down * TILE, left = blockIdx.x / down * TILE;
    unsigned height = min(TILE, rows - top), width = min(TILE, columns - left);
    unsigned along = threadIdx.x % TILE, first = threadIdx.x / TILE;
    const float* x = input.data() + size_t(top + first) * columns + left + along;
    float* y = output.data() + size_t(left + first) * rows + top + along;

    auto move = [&](bool is_whole) {
        float values[STEPS];
        #pragma unroll
        for (unsigned i = 0, row = first; i < STEPS; i++, row += STEP, x += size_t(STEP) * columns) {
            values[i] = is_whole || (row < height && along < width) ? *x : 0;
        }
        #pragma unroll
        for (unsigned i = 0; i < STEPS; i++) tile[first + i * STEP][along] = values[i];
        __syncthreads();
        #pragma unroll
        for (unsigned i = 0, column = first; i < STEPS; i++, column += STEP, y += size_t(STEP) * rows) {
            if (is_whole || (column < width && along < height)) *y = tile[along][column];
        }
    };
    // Accesses that always happen share the branch of their checks, so whole tiles get code of their own.
    if (height == TILE && width == TILE) move(true);
    else move(false);
    "#
}

/// Writes the transpose of `x`, which has these rows and columns, to `y`.
pub(crate) fn transpose(
    stream: &Stream,
    x: &DeviceSlice<f32>,
    y: &mut DeviceSlice<f32>,
    [rows, columns]: [u32; 2],
) -> Outcome {
    expect_matrix("x", x, [rows, columns])?;
    expect_matrix("y", y, [columns, rows])?;
    let tiles = rows.div_ceil(TILE) as usize * columns.div_ceil(TILE) as usize;
    Ok(transpose_tiles(stream, LaunchConfig::new(tiles, THREADS), x, y, rows, columns)?)
}
