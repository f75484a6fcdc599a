//! What the index check costs: each kernel runs with `x[i]` and with `x.data()[i]`, in turns.

use cuda_rt::Result;
use cuda_rt::prelude::*;
use cuda_rt::vector::Float4;

use crate::measure::{LEN, compare};

const BLOCK: usize = 256;
const PER_THREAD: usize = 4;
const SIDE: usize = 1 << 13;

#[kernels(helpers = r"
    template <bool Checked, class T>
    __device__ __forceinline__ auto view(cuda_rt::slice<T> slice) {
        if constexpr (Checked) return slice; else return slice.data();
    }

    __device__ __forceinline__ size_t thread_index() {
        return blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    }
")]
mod kernels {
    use super::Float4;

    pub fn saxpy<const CHECKED: bool>(a: f32, x: &[f32], y: &mut [f32]) {
        r"
        size_t i = thread_index();
        if (i < y.size()) view<CHECKED>(y)[i] += a * view<CHECKED>(x)[i];
        "
    }

    pub fn saxpy4<const CHECKED: bool>(a: f32, x: &[Float4], y: &mut [Float4]) {
        r"
        size_t i = thread_index();
        if (i >= y.size()) return;
        float4 u = view<CHECKED>(x)[i], v = view<CHECKED>(y)[i];
        view<CHECKED>(y)[i] = {v.x + a * u.x, v.y + a * u.y, v.z + a * u.z, v.w + a * u.w};
        "
    }

    pub fn copy<const CHECKED: bool, const COUNT: usize>(x: &[f32], y: &mut [f32]) {
        r"
        size_t first = blockIdx.x * (COUNT * blockDim.x) + threadIdx.x;
        float values[COUNT];
        for (int k = 0; k < COUNT; ++k) values[k] = view<CHECKED>(x)[first + k * blockDim.x];
        for (int k = 0; k < COUNT; ++k) view<CHECKED>(y)[first + k * blockDim.x] = values[k];
        "
    }

    pub fn stencil<const CHECKED: bool>(x: &[f32], y: &mut [f32]) {
        r"
        size_t i = thread_index();
        auto in = view<CHECKED>(x);
        if (i > 0 && i + 1 < x.size()) view<CHECKED>(y)[i] = in[i - 1] + in[i] + in[i + 1];
        "
    }

    pub fn gather<const CHECKED: bool>(indices: &[u32], x: &[f32], y: &mut [f32]) {
        r"
        size_t i = thread_index();
        if (i < y.size()) view<CHECKED>(y)[i] = view<CHECKED>(x)[view<CHECKED>(indices)[i]];
        "
    }

    pub fn column_sums<const CHECKED: bool>(x: &[f32], y: &mut [f32]) {
        r"
        float sum = 0;
        for (size_t i = thread_index(); i < x.size(); i += y.size()) sum += view<CHECKED>(x)[i];
        view<CHECKED>(y)[thread_index()] = sum;
        "
    }

    /// A load cannot move above a check, so using each value at once makes the loads take turns.
    pub fn transpose<const CHECKED: bool, const LOADS_FIRST: bool>(
        x: &[f32],
        y: &mut [f32],
        side: usize,
    ) {
        r"
        __shared__ float tile[32][33];
        size_t row = blockIdx.y * 32, column = blockIdx.x * 32;
        float values[4];
        for (int k = 0; k < 4; ++k) {
            int r = threadIdx.y + 8 * k;
            values[k] = view<CHECKED>(x)[(row + r) * side + column + threadIdx.x];
            if (!LOADS_FIRST) tile[r][threadIdx.x] = values[k];
        }
        for (int k = 0; k < 4 && LOADS_FIRST; ++k) tile[threadIdx.y + 8 * k][threadIdx.x] = values[k];
        __syncthreads();
        for (int k = 0; k < 32; k += 8) {
            int r = threadIdx.y + k;
            view<CHECKED>(y)[(column + r) * side + row + threadIdx.x] = tile[threadIdx.x][r];
        }
        "
    }
}

/// A closure that launches the checked or the unchecked instance of a kernel.
macro_rules! either {
    ($output:ident => $kernel:ident $(<$constant:tt>)? ($($argument:expr),*)) => {
        // SAFETY: the checked instance runs first, and would have reported a bad index.
        |checked, $output: &mut DeviceSlice<_>| unsafe {
            match checked {
                true => kernels::$kernel::<true $(, $constant)?>($($argument),*),
                false => kernels::$kernel::<false $(, $constant)?>($($argument),*),
            }
        }
    };
}

pub(crate) fn run(stream: &Stream) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<f32> = (0..LEN).map(|_| random.f32()).collect();
    let fours: Vec<Float4> = values.as_chunks().0.iter().map(|&four| four.into()).collect();
    // Each index stays within its own page, so that the gather is bound by bandwidth too.
    let indices: Vec<u32> = (0..LEN as u32).map(|i| i ^ random.u32(..1024)).collect();
    let x = &stream.upload(&values)?;
    let x4 = &stream.upload(&fours)?;
    let indices = &stream.upload(&indices)?;

    let each = LaunchConfig::linear(LEN);
    let by_four = LaunchConfig::cover(LEN / PER_THREAD, BLOCK);
    compare(stream, "saxpy", LEN, either!(y => saxpy(stream, each, 2.0, x, y)))?;
    compare(stream, "saxpy, float4", LEN / 4, either!(y => saxpy4(stream, by_four, 2.0, x4, y)))?;
    compare(
        stream,
        "copy, 4 a thread",
        LEN,
        either!(y => copy<PER_THREAD>(stream, by_four, x, y)),
    )?;
    compare(stream, "3-point stencil", LEN, either!(y => stencil(stream, each, x, y)))?;
    compare(stream, "gather", LEN, either!(y => gather(stream, each, indices, x, y)))?;
    let columns = stream.context().device().multiprocessor_count()? as usize * 8 * BLOCK;
    let strided = LaunchConfig::cover(columns, BLOCK);
    compare(stream, "grid-stride sum", columns, either!(y => column_sums(stream, strided, x, y)))?;
    let tiles = LaunchConfig::new((SIDE / 32, SIDE / 32), (32, 8));
    let loads_first = either!(y => transpose<true>(stream, tiles, x, y, SIDE));
    compare(stream, "transpose, loads first", SIDE * SIDE, loads_first)?;
    let in_turns = either!(y => transpose<false>(stream, tiles, x, y, SIDE));
    compare(stream, "transpose, loads in turns", SIDE * SIDE, in_turns)?;
    Ok(())
}
