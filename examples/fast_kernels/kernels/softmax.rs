//! Softmax of each row. A block keeps its row in registers, so memory is read and written once.

use cuda_rt::prelude::*;

use super::shape::{MAX_THREADS, block_per_row, expect_matrix, is_aligned_and_short};
use crate::Outcome;

#[kernel(
    checked,
    launch_bounds(MAX_THREADS, 4 / PACKS),
    options("--use_fast_math"),
    include_dirs("examples/fast_kernels/kernels")
)]
fn softmax_rows<const PACKS: usize, const ALIGNED: bool>(x: &[bf16], y: &mut [bf16], columns: u32) {
    r#"
    #include "row.cuh"
    size_t start = blockIdx.x * size_t(columns);
    Row<PACKS, ALIGNED> row(x.data() + start, columns, -INFINITY);

    float largest = -INFINITY;
    for (unsigned i = 0; i < row.SIZE; i++) largest = fmaxf(largest, row[i]);
    largest = block_reduce<Max>(largest);

    float powers[row.SIZE], sum = 0;
    for (unsigned i = 0; i < row.SIZE; i++) {
        powers[i] = expf(row[i] - largest);
        sum += powers[i];
    }
    float scale = 1 / block_reduce<Sum>(sum);
    row.store(y.data() + start, columns, [&](unsigned i) { return powers[i] * scale; });
    "#
}

/// Writes the softmax of each row of `x` to `y`. Both have this `shape`, as rows and columns.
pub(crate) fn softmax(
    stream: &Stream,
    x: &DeviceSlice<bf16>,
    y: &mut DeviceSlice<bf16>,
    shape: [u32; 2],
) -> Outcome {
    expect_matrix("x", x, shape)?;
    expect_matrix("y", y, shape)?;
    let columns = shape[1];
    if is_aligned_and_short(columns, &[x.ptr(), y.ptr()]) {
        softmax_rows::<2, true>(stream, block_per_row(shape, 2)?, x, y, columns)?;
    } else {
        softmax_rows::<4, false>(stream, block_per_row(shape, 4)?, x, y, columns)?;
    }
    Ok(())
}
