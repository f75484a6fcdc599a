//! All the kernels, apart from the matrix products and the arg-max of `cuda-rt-algorithms`.

use cuda_rt::prelude::*;

/// The threads of a block: 32 warps, as `reduce.cuh` expects.
pub(crate) const THREADS: u32 = 1024;

/// What changes from one token to the next. It is on the device, so one graph serves every token.
#[derive(Clone, Copy, DeviceCopy)]
#[repr(C)]
pub(crate) struct Step {
    pub(crate) token: u32,
    pub(crate) position: u32,
}

#[kernel(elementwise)]
pub(crate) fn embed(
    step: &Step,
    #[index] i: usize,
    tokens: TensorView<f32, 2>,
    positions: TensorView<f32, 2>,
    x: &mut f32,
) {
    "x = tokens(step.token, i) + positions(step.position, i);"
}

#[kernel(elementwise)]
pub(crate) fn add_bias_and_gelu(bias: &f32, x: &mut f32) {
    r"
    x += bias;
    x *= 0.5f * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
    "
}

/// With this noise added, the greatest logit is a sample from the softmax of all of them.
#[kernel(elementwise)]
pub(crate) fn add_gumbel_noise(temperature: f32, uniform: &f32, logit: &mut f32) {
    "logit -= temperature * logf(-logf(uniform));"
}

/// Adds a linear layer's product and bias to `x`, and gives the layer norm of that. One block.
#[kernel(checked, block = THREADS, helpers = r#"#include "src/reduce.cuh""#)]
pub(crate) fn add_and_normalize(
    product: Option<&[f32]>,
    product_bias: Option<&[f32]>,
    x: &mut [f32],
    gain: &[f32],
    bias: &[f32],
    epsilon: f32,
    out: &mut [f32],
) {
    r"
    const unsigned width = x.size();
    float sum = 0;
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x) {
        if (product.size() > 0) x[i] += product[i] + product_bias[i];
        sum += x[i];
    }
    const float mean = across_block(sum, Sum()) / width;

    float squares = 0;
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x) squares += (x[i] - mean) * (x[i] - mean);
    const float scale = rsqrtf(across_block(squares, Sum()) / width + epsilon);

    for (unsigned i = threadIdx.x; i < width; i += blockDim.x) out[i] = (x[i] - mean) * scale * gain[i] + bias[i];
    "
}

/// Attention of the newest token to all so far, with one block for each head.
///
/// `product` and `bias` add up to its query, key and value, and have the shape `[3, head, d]`.
/// The caches are `[head, d, position]`, so that neighbouring threads read neighbouring floats.
/// Shared memory holds a float for each `d` and for each position.
#[kernel(checked, block = THREADS, helpers = r#"#include "src/reduce.cuh""#)]
pub(crate) fn attend(
    step: &[Step],
    product: TensorView<f32, 3>,
    bias: TensorView<f32, 3>,
    keys: TensorViewMut<f32, 3>,
    values: TensorViewMut<f32, 3>,
    out: TensorViewMut<f32, 2>,
) {
    r"
    const unsigned head = blockIdx.x, size = keys.shape(1), now = step[0].position;
    extern __shared__ float shared[];
    float* query = shared;
    float* scores = shared + size;

    for (unsigned d = threadIdx.x; d < size; d += blockDim.x) {
        auto part = [&](int which) { return product(which, head, d) + bias(which, head, d); };
        const float q = part(0), k = part(1), v = part(2);
        query[d] = q * rsqrtf(size);
        keys(head, d, now) = k;
        values(head, d, now) = v;
    }
    __syncthreads();

    // A thread for each position. The long loops step a pointer, whose bounds the guards test once
    // before the loop. A test of each index would keep the loads from overlapping.
    float highest = -INFINITY;
    for (unsigned t = threadIdx.x; t <= now; t += blockDim.x) {
        const float* key = &keys(head, 0, t);
        float score = 0;
        #pragma unroll 32
        for (unsigned d = 0; d < size; d++, key += keys.stride(1)) score += query[d] * *key;
        scores[t] = score;
        highest = fmaxf(highest, score);
    }
    highest = across_block(highest, Max());

    float total = 0;
    for (unsigned t = threadIdx.x; t <= now; t += blockDim.x) total += scores[t] = expf(scores[t] - highest);
    total = across_block(total, Sum());

    // A warp for each output.
    for (unsigned d = threadIdx.x / 32; d < size; d += blockDim.x / 32) {
        const float* value = &values(head, d, 0);
        float sum = 0;
        for (int t = threadIdx.x % 32; t <= int(now); t += 32) sum += scores[t] * value[t];
        sum = across_warp(sum, Sum());
        if (threadIdx.x % 32 == 0) out(head, d) = sum / total;
    }
    "
}
