//! RMS norm of each row. A block keeps its row in registers, so memory is read and written once.

use cuda_rt::prelude::*;

use super::shape::{MAX_THREADS, block_per_row, expect_matrix, is_aligned_and_short};
use crate::Outcome;

#[kernel(
    checked,
    launch_bounds(MAX_THREADS, 4 / PACKS),
    options("--use_fast_math"),
    include_dirs("examples/fast_kernels/kernels")
)]
fn normalize_rows<const PACKS: usize, const ALIGNED: bool>(
    x: &[bf16],
    weights: &[bf16],
    y: &mut [bf16],
    columns: u32,
) {
    r#"
    #include "row.cuh"
    constexpr float EPSILON = 1e-6f;
    size_t start = blockIdx.x * size_t(columns);
    Row<PACKS, ALIGNED> row(x.data() + start, columns);

    float squares = 0;
    for (unsigned i = 0; i < row.SIZE; i++) squares += row[i] * row[i];
    float scale = rsqrtf(block_reduce<Sum>(squares) / columns + EPSILON);

    Row<PACKS, ALIGNED> weight(weights.data(), columns);
    row.store(y.data() + start, columns, [&](unsigned i) { return row[i] * scale * weight[i]; });
    "#
}

/// Divides each row of `x` by its root mean square, and writes that times `weights` to `y`.
pub(crate) fn rms_norm(
    stream: &Stream,
    x: &DeviceSlice<bf16>,
    weights: &DeviceSlice<bf16>,
    y: &mut DeviceSlice<bf16>,
    shape: [u32; 2],
) -> Outcome {
    expect_matrix("x", x, shape)?;
    expect_matrix("weights", weights, [1, shape[1]])?;
    expect_matrix("y", y, shape)?;
    let columns = shape[1];
    if is_aligned_and_short(columns, &[x.ptr(), weights.ptr(), y.ptr()]) {
        normalize_rows::<2, true>(stream, block_per_row(shape, 2)?, x, weights, y, columns)?;
    } else {
        normalize_rows::<4, false>(stream, block_per_row(shape, 4)?, x, weights, y, columns)?;
    }
    Ok(())
}
