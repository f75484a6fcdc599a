// Products where `a` is one row. They read `b` once, at the speed of memory.
//
// With `PACKED`, a thread loads 16 bytes of `b` at once, and the host has checked that all such packs
// are aligned and whole. A part's depth is at most 2^31.
#include "matmul.cuh"

namespace algorithms {

// What a thread loads at once. It stays in one piece until it is used, or the loads would take turns.
template <class T, bool PACKED>
struct weights {
    static constexpr unsigned SIZE = PACKED ? 16 / sizeof(T) : 1;
    using bits = choose<PACKED, uint4, bits_of<T>>;
    bits loaded = {};

    __device__ void load_if(bool exists, const T* at) {
        if (exists) loaded = *reinterpret_cast<const bits*>(at);
    }

    __device__ float operator[](unsigned i) const { return float(bit_cast<pack<T, SIZE>>(loaded).item[i]); }
};

// A block's strip of results, and the operands of its part of its product.
template <class T>
struct strip_of_block {
    unsigned layer, strip;
    matrix<const T> x, w;

    // A thread has so little work that divisions count, and most launches have one layer.
    __device__ strip_of_block(const matrices<const T>& a, const matrices<const T>& b, unsigned parts, size_t span,
                              unsigned strips)
        : layer(0), strip(blockIdx.x), x(a, 0), w(b, 0) {
        if (gridDim.x == strips) return;
        layer = blockIdx.x / strips;
        strip = blockIdx.x % strips;
        x = matrix(a, layer / parts).part(layer % parts, span);
        w = matrix(b, layer / parts).part(layer % parts, span);
    }
};

// Has memory start on its way while the launch before this one ends. It is a hint, and no access.
__device__ __forceinline__ void prefetch_if(bool exists, const void* address) {
#if __CUDA_ARCH__ >= 900
    asm volatile("{ .reg .pred exists; setp.ne.u32 exists, %1, 0; @exists prefetch.global.L2 [%0]; }"
                 ::"l"(address), "r"(unsigned(exists)));
#endif
}

// For a `b` whose neighbours lie along the depth. Each result has `group` threads, a power of two.
template <class T, class C, bool PACKED>
__global__ void __launch_bounds__(THREADS, BLOCKS)
multiply_along(matrices<const T> a, matrices<const T> b, matrices<C> c, unsigned parts, size_t span, unsigned group,
               unsigned strips) {
    using numbers = weights<T, PACKED>;
    __shared__ float of_warp[THREADS / WARP];
    unsigned member = threadIdx.x & (group - 1);
    auto [layer, strip, x, w] = strip_of_block<T>(a, b, parts, span, strips);
    if (PACKED) x.across = w.across = 1;
    size_t result = (size_t(strip) * THREADS + threadIdx.x) >> (31 - __clz(group));
    unsigned start = member * numbers::SIZE, step = group * numbers::SIZE, depth = result < w.rows ? w.columns : 0;
    const T *row = &w(result, start), *factor = &x(0, start);
#pragma unroll
    for (unsigned i = 0; i < LOADS; i++) prefetch_if(PACKED && start + i * step < depth, row + i * step);
    follow_previous_launch();

    float sum = 0;
#pragma unroll 1
    for (unsigned first = start; first < depth; first += LOADS * step) {
        numbers loaded[LOADS], factors[LOADS];
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++, row += step * w.across) loaded[i].load_if(first + i * step < depth, row);
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++, factor += step * x.across) {
            factors[i].load_if(first + i * step < depth, factor);
        }
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
#pragma unroll
            for (unsigned j = 0; j < numbers::SIZE; j++) sum = fmaf(loaded[i][j], factors[i][j], sum);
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
__global__ void __launch_bounds__(THREADS, BLOCKS)
multiply_across(matrices<const T> a, matrices<const T> b, matrices<C> c, unsigned parts, size_t span, unsigned group,
                unsigned strips) {
    using numbers = weights<T, PACKED>;
    constexpr unsigned SIZE = numbers::SIZE, WARPS = THREADS / WARP;
    __shared__ float of_warp[WARPS][WARP * SIZE];
    unsigned member = threadIdx.x & (group - 1), shift = 31 - __clz(group);
    auto [layer, strip, x, w] = strip_of_block<T>(a, b, parts, span, strips);
    size_t strip_start = size_t(strip) * group * SIZE, result = strip_start + member * SIZE;
    unsigned start = threadIdx.x >> shift, step = THREADS >> shift, depth = result < w.rows ? w.columns : 0;
    const T *row = &w(result, start), *factor = &x(0, start);
#pragma unroll
    for (unsigned i = 0; i < LOADS; i++) prefetch_if(PACKED && start + i * step < depth, row + i * (step * w.across));
    follow_previous_launch();

    float sums[SIZE] = {};
#pragma unroll 1
    for (unsigned first = start; first < depth; first += LOADS * step) {
        numbers loaded[LOADS];
        weights<T, false> factors[LOADS];
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++, row += step * w.across) loaded[i].load_if(first + i * step < depth, row);
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++, factor += step * x.across) {
            factors[i].load_if(first + i * step < depth, factor);
        }
#pragma unroll
        for (unsigned i = 0; i < LOADS; i++) {
#pragma unroll
            for (unsigned j = 0; j < SIZE; j++) sums[j] = fmaf(loaded[i][j], factors[i][0], sums[j]);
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
