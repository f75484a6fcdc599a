// An inclusive prefix sum in one pass, by Merrill and Garland's decoupled look-back.
//
// A block reads a tile into registers and publishes the tile's sum. It then adds up what the tiles
// before it have published, until it meets one that knows the sum of everything up to its own end.
#include "blocks.cuh"

// What a tile has published. State and sum are one word, so they arrive together without a fence.
enum State : unsigned { NOTHING, OWN_SUM, SUM_FROM_START };
using Word = unsigned long long;

__device__ Word encode(State state, float sum) { return Word(state) << 32 | __float_as_uint(sum); }

// The sum of `value` over the lanes before this one. `total` becomes that over all lanes.
__device__ float warp_scan(float value, float& total) {
    unsigned lane = threadIdx.x % WARP;
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        float earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (lane >= distance) value += earlier;
    }
    total = __shfl_sync(ALL_LANES, value, WARP - 1);
    float before = __shfl_up_sync(ALL_LANES, value, 1);
    return lane > 0 ? before : 0;
}

// The sum of all tiles before `tile`. A warp looks at 32 at a time, the nearest in lane 0.
__device__ float look_back(const volatile Word* published, int tile) {
    int lane = threadIdx.x % WARP;
    float sum = 0;
    for (int other = tile - 1 - lane;;) {
        Word word = other >= 0 ? published[size_t(other) * SPACING] : encode(SUM_FROM_START, 0);
        unsigned missing = __ballot_sync(ALL_LANES, word >> 32 == NOTHING);
        unsigned complete = __ballot_sync(ALL_LANES, word >> 32 == SUM_FROM_START);
        // The lanes up to the first complete one, or all if there is none.
        unsigned needed = complete ^ (complete - 1);
        if (missing & needed) continue;
        sum += warp_reduce<Sum>(needed >> lane & 1 ? __uint_as_float(unsigned(word)) : 0);
        if (complete) return sum;
        other -= WARP;
    }
}

__global__ void __launch_bounds__(THREADS, 4)
scan_tiles(const float* x, float* y, size_t len, Word* scratch) {
    using Floats = Pack<float>;
    constexpr unsigned STEP = WARP * Floats::SIZE;
    __shared__ unsigned tile;
    __shared__ float of_warp[WARP];
    unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;

    // Tiles go out in the order in which blocks start, so none waits for one that is not running.
    if (threadIdx.x == 0) tile = atomicAdd(scratch, 1);
    volatile Word* published = scratch + SPACING;
    __syncthreads();

    size_t first = ((size_t(tile) * THREADS + warp * WARP) * PACKS + lane) * Floats::SIZE;
    Floats packs[PACKS];
#pragma unroll
    for (unsigned p = 0; p < PACKS; p++) packs[p] = Floats::load(x, first + p * STEP, len);
    float sum = 0;
#pragma unroll
    for (Floats& pack : packs) {
        for (unsigned i = 1; i < Floats::SIZE; i++) pack[i] += pack[i - 1];
        sum += pack[Floats::SIZE - 1];
    }
    sum = warp_reduce<Sum>(sum);
    if (lane == 0) of_warp[warp] = sum;
    __syncthreads();

    if (warp == 0) {
        float own, earlier_warps = warp_scan(lane < THREADS / WARP ? of_warp[lane] : 0, own);
        volatile Word& word = published[size_t(tile) * SPACING];
        if (lane == 0) word = encode(OWN_SUM, own);
        float earlier_tiles = look_back(published, tile);
        if (lane == 0) word = encode(SUM_FROM_START, earlier_tiles + own);
        of_warp[lane] = earlier_tiles + earlier_warps;
    }
    __syncthreads();

    float carry = of_warp[warp];
#pragma unroll
    for (unsigned p = 0; p < PACKS; p++) {
        float step_sum, before = carry + warp_scan(packs[p][Floats::SIZE - 1], step_sum);
        for (unsigned i = 0; i < Floats::SIZE; i++) packs[p][i] += before;
        packs[p].store(y, first + p * STEP, len);
        carry += step_sum;
    }
}
