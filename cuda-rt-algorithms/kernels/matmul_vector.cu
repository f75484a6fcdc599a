// Products where `a` is one row. They read `b` once, at the speed of memory.
//
// With `PACKED`, a thread loads 16 bytes of `b` at once, and the host has checked that all such packs
// are aligned and whole.
#include "matmul.cuh"

namespace algorithms {

template <class T, bool PACKED> using weights = pack<T, PACKED ? 16 / sizeof(T) : 1>;

// Has memory start on its way while the launch before this one ends. It is a hint, and no access.
__device__ __forceinline__ void prefetch(const void* address) {
#if __CUDA_ARCH__ >= 900
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// For a `b` whose neighbours lie along the depth. Each result has `group` threads, a power of two.
template <class T, class C, bool PACKED>
__global__ void __launch_bounds__(THREADS)
multiply_along(matrices<const T> a, matrices<const T> b, matrices<C> c, unsigned parts, size_t span, unsigned group,
               unsigned strips) {
    using numbers = weights<T, PACKED>;
    __shared__ float of_warp[THREADS / WARP];
    unsigned layer = blockIdx.x / strips, member = threadIdx.x & (group - 1);
    auto x = matrix(a, layer / parts).part(layer % parts, span), w = matrix(b, layer / parts).part(layer % parts, span);
    if (PACKED) x.across = w.across = 1;
    size_t result = (size_t(blockIdx.x % strips) * THREADS + threadIdx.x) >> (31 - __clz(group));
    size_t depth = result < w.rows ? w.columns : 0;
    unsigned step = group * numbers::SIZE;
#pragma unroll
    for (unsigned i = 0; i < LOADS; i++) {
        if (PACKED && member * numbers::SIZE + i * step < depth) prefetch(&w(result, member * numbers::SIZE + i * step));
    }
    follow_previous_launch();

    float sum = 0;
    for (size_t first = member * numbers::SIZE; first < depth; first += LOADS * step) {
        numbers loaded[LOADS], factors[LOADS];
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
            size_t at = first + i * step;
            loaded[i] = at < depth ? numbers::load(&w(result, at)) : numbers{};
            factors[i] = at < depth ? numbers::load(&x(0, at)) : numbers{};
        }
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
#pragma unroll
            for (unsigned j = 0; j < numbers::SIZE; j++) sum = fmaf(float(loaded[i].item[j]), float(factors[i].item[j]), sum);
        }
    }
    for (unsigned distance = 1; distance < min(group, WARP); distance *= 2) sum += from_above(sum, distance);
    if (group > WARP) {
        if (lane() == 0) of_warp[warp()] = sum;
        __syncthreads();
        for (unsigned other = 1; other < group / WARP && member == 0; other++) sum += of_warp[warp() + other];
    }
    if (member == 0) matrix(c, layer).put(0, result, sum);
}

// For a `b` whose neighbours belong to neighbouring results. A block takes a strip of `group` packs of
// results, a power of two up to a warp, and its threads share out the depth.
template <class T, class C, bool PACKED>
__global__ void __launch_bounds__(THREADS)
multiply_across(matrices<const T> a, matrices<const T> b, matrices<C> c, unsigned parts, size_t span, unsigned group,
                unsigned strips) {
    using numbers = weights<T, PACKED>;
    constexpr unsigned SIZE = numbers::SIZE, WARPS = THREADS / WARP;
    __shared__ float of_warp[WARPS][WARP * SIZE];
    unsigned layer = blockIdx.x / strips, member = threadIdx.x & (group - 1), shift = 31 - __clz(group);
    auto x = matrix(a, layer / parts).part(layer % parts, span), w = matrix(b, layer / parts).part(layer % parts, span);
    size_t strip_start = size_t(blockIdx.x % strips) * group * SIZE, result = strip_start + member * SIZE;
    size_t depth = result < w.rows ? w.columns : 0;
    unsigned start = threadIdx.x >> shift, step = THREADS >> shift;
#pragma unroll
    for (unsigned i = 0; i < LOADS; i++) {
        if (PACKED && start + i * step < depth) prefetch(&w(result, start + i * step));
    }
    follow_previous_launch();

    float sums[SIZE] = {};
    for (size_t first = start; first < depth; first += LOADS * step) {
        numbers loaded[LOADS];
        T factors[LOADS];
        const T *row = &w(result, first), *factor = &x(0, first);
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++, row += step * w.across, factor += step * x.across) {
            bool exists = first + i * step < depth;
            loaded[i] = exists ? numbers::load(row) : numbers{};
            factors[i] = exists ? *factor : T{};
        }
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
#pragma unroll
            for (unsigned j = 0; j < SIZE; j++) sums[j] = fmaf(float(loaded[i].item[j]), float(factors[i]), sums[j]);
        }
    }
    for (unsigned distance = group; distance < WARP; distance *= 2) {
#pragma unroll
        for (float& sum : sums) sum += from_above(sum, distance);
    }
#pragma unroll
    for (unsigned j = 0; j < SIZE; j++) {
        if (lane() < group) of_warp[warp()][lane() * SIZE + j] = sums[j];
    }
    __syncthreads();
    if (threadIdx.x >= group * SIZE) return;
    float total = 0;
#pragma unroll
    for (unsigned other = 0; other < WARPS; other++) total += of_warp[other][threadIdx.x];
    matrix(c, layer).put(0, strip_start + threadIdx.x, total);
}

}  // namespace algorithms
