//! All the kernels, apart from the last product, the arg-max and the random numbers.
//!
//! At batch 1 a kernel takes little longer than its launch, so each does all that it can: a layer
//! has five. `vectors.cuh` has what they share.

use cuda_rt::prelude::*;

/// The outputs of a linear layer that one block of threads gives: a power of two, up to 32.
pub(crate) const ROWS: usize = 4;
/// The numbers of one attention head, in every size of GPT-2.
pub(crate) const HEAD_SIZE: usize = 64;
/// The threads that [`attend`] has for each head.
pub(crate) const THREADS: u32 = 512;

/// A block with a thread for each eight of `inputs` numbers, in whole warps.
pub(crate) fn threads_for(inputs: usize) -> usize {
    (inputs / 8).next_multiple_of(32)
}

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

/// With this noise added, the greatest logit is a sample from the softmax of all of them.
#[kernel(elementwise)]
pub(crate) fn add_gumbel_noise(temperature: f32, uniform: &f32, logit: &mut f32) {
    "logit -= temperature * logf(-logf(uniform));"
}

/// The layer norm of `x`, by one block.
#[kernel(checked, helpers = r#"#include "src/vectors.cuh""#)]
pub(crate) fn normalize(x: &[f32], gain: &[f32], shift: &[f32], epsilon: f32, out: &mut [f32]) {
    r"
    const Place place(x.size());
    const Eight own = layer_norm(place, x.data(), gain.data(), shift.data(), epsilon);
    if (place.mask > 0) reinterpret_cast<Eight&>(out[place.first]) = own;
    "
}

/// A layer norm, a linear layer and perhaps GELU. Each block works out the norm for itself.
#[kernel(checked, helpers = r#"#include "src/vectors.cuh""#, defines(COUNT = const { ROWS }))]
pub(crate) fn normalize_and_project(
    x: &[f32],
    gain: &[f32],
    shift: &[f32],
    epsilon: f32,
    weight: &[f32],
    bias: &[f32],
    with_gelu: bool,
    out: &mut [f32],
) {
    r"
    const Rows<COUNT> rows(x.size(), weight.data(), bias.data());
    float y = rows.apply(layer_norm(rows.place, x.data(), gain.data(), shift.data(), epsilon));
    if (threadIdx.x >= COUNT) return;
    if (with_gelu) y *= 0.5f * (1 + tanhf(0.7978845608f * (y + 0.044715f * y * y * y)));
    out[rows.output] = y;
    "
}

/// A linear layer, whose output is added to `x`.
#[kernel(
    checked,
    launch_bounds(1024),
    helpers = r#"#include "src/vectors.cuh""#,
    defines(COUNT = const { ROWS })
)]
pub(crate) fn project_and_add(input: &[f32], weight: &[f32], bias: &[f32], x: &mut [f32]) {
    r"
    const Rows<COUNT> rows(input.size(), weight.data(), bias.data());
    const float before = x[rows.output];
    const float y = rows.apply(eight_at(input[rows.place.first]));
    if (threadIdx.x < COUNT) x[rows.output] = before + y;
    "
}

/// Attention of the newest token to all so far, with one block for each head.
///
/// `parts` is its query, key and value. `cache` has a key and a value for each position.
#[kernel(
    checked,
    block = THREADS,
    helpers = r#"#include "src/vectors.cuh""#,
    defines(SIZE = const { HEAD_SIZE }, WARPS = const { THREADS / 32 }, AT_ONCE = 2)
)]
pub(crate) fn attend(step: &[Step], parts: &[f32], cache: &mut [f32], out: &mut [f32]) {
    r"
    // A team of neighbouring threads holds one head's numbers, and takes some positions at once.
    constexpr unsigned TEAM = SIZE / 8, TEAMS = 32 * WARPS / TEAM;
    const unsigned width = out.size(), now = step[0].position, team = threadIdx.x / TEAM;
    const unsigned d = threadIdx.x % TEAM * 8, column = blockIdx.x * SIZE + d;
    // Through `data()`, the accesses of a turn share one check and are under way together.
    auto cached = [&](unsigned t, unsigned which) { return &cache.data()[(2 * t + which) * width + column]; };

    const Eight query = eight_at(parts[column]);
    if (team < 2) *reinterpret_cast<Eight*>(cached(now, team)) = eight_at(parts[(1 + team) * width + column]);
    __syncthreads();

    // The softmax's weights are relative to the highest score so far, so one pass is enough.
    float highest = -FLT_MAX, total = 0;
    Eight sums = {};
    #pragma unroll 1
    for (unsigned first = 0; first <= now; first += AT_ONCE * TEAMS) {
        Eight keys[AT_ONCE], values[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++) {
            // A position that does not exist yet reads the newest one, and gets no weight.
            const unsigned t = min(first + i * TEAMS + team, now);
            keys[i] = eight_at(*cached(t, 0));
            values[i] = eight_at(*cached(t, 1));
        }
        for (int i = 0; i < AT_ONCE; i++) {
            const float score = across_warp<1, TEAM>(dot(query, keys[i]), Sum()) * rsqrtf(SIZE);
            const float higher = fmaxf(highest, score), fading = expf(highest - higher);
            const float weight = expf(score - higher) * (first + i * TEAMS + team <= now);
            highest = higher;
            total = total * fading + weight;
            for (int j = 0; j < 8; j++) sums.item[j] = sums.item[j] * fading + weight * values[i].item[j];
        }
    }

    // The teams add up what they have.
    __shared__ float of_warp[WARPS][SIZE];
    const float fading = expf(highest - across_block(highest, Max(), -FLT_MAX));
    for (float& sum : sums.item) sum = across_warp<TEAM>(sum * fading, Sum());
    if (threadIdx.x % 32 < TEAM) {
        for (int j = 0; j < 8; j++) of_warp[threadIdx.x / 32][d + j] = sums.item[j];
    }
    total = across_block(total * fading, Sum(), 0) / TEAM;  // All threads of a team have its total.
    if (threadIdx.x >= SIZE) return;
    float sum = 0;
    for (int warp = 0; warp < WARPS; warp++) sum += of_warp[warp][threadIdx.x];
    out[blockIdx.x * SIZE + threadIdx.x] = sum / total;
    "
}
