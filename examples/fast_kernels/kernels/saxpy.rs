//! saxpy with 16 bytes a thread, which keeps enough loads in flight to fill the memory bus.

use cuda_rt::prelude::*;

use crate::Outcome;

#[kernel(checked, block = 128, include_dirs("examples/fast_kernels/kernels"))]
fn saxpy_packs(a: f32, x: &[f32], y: &mut [f32]) {
    r#"
    #include "blocks.cuh"
    using Floats = Pack<float>;
    size_t first = (blockIdx.x * size_t(blockDim.x) + threadIdx.x) * Floats::SIZE;
    Floats xs = Floats::load(x.data(), first, x.size());
    Floats ys = Floats::load(y.data(), first, y.size());
    for (unsigned i = 0; i < Floats::SIZE; i++) ys[i] += a * xs[i];
    ys.store(y.data(), first, y.size());
    "#
}

/// `y += a * x`.
pub(crate) fn saxpy(
    stream: &Stream,
    a: f32,
    x: &DeviceSlice<f32>,
    y: &mut DeviceSlice<f32>,
) -> Outcome {
    if x.len() != y.len() {
        return Err(format!("`x` has {} elements, but `y` has {}", x.len(), y.len()).into());
    }
    Ok(saxpy_packs(stream, LaunchConfig::linear(y.len().div_ceil(4)), a, x, y)?)
}
