// What the memory-bound kernels share: 16-byte accesses, and reductions over a block.
#pragma once

constexpr unsigned WARP = 32, ALL_LANES = 0xffffffff;

// The 16 bytes that a thread moves with one instruction. A pack that is not aligned, or that
// reaches past the end of its array, moves element by element, so any size and any view work.
template <class T>
struct Pack {
    static constexpr unsigned SIZE = sizeof(uint4) / sizeof(T);
    uint4 bits;

    __device__ T& operator[](unsigned i) { return reinterpret_cast<T*>(&bits)[i]; }

    // The elements from `first` on. Those at `end` or beyond read as `padding`.
    __device__ static Pack load(const T* data, size_t first, size_t end, T padding = T(0.0f)) {
        if (is_whole(data, first, end)) return load_whole(data + first);
        Pack pack;
        for (unsigned i = 0; i < SIZE; i++) pack[i] = first + i < end ? data[first + i] : padding;
        return pack;
    }

    __device__ void store(T* data, size_t first, size_t end) {
        if (is_whole(data, first, end)) return store_whole(data + first);
        for (unsigned i = 0; i < SIZE; i++) {
            if (first + i < end) data[first + i] = (*this)[i];
        }
    }

    __device__ static Pack load_whole(const T* at) { return {*reinterpret_cast<const uint4*>(at)}; }
    __device__ void store_whole(T* at) { *reinterpret_cast<uint4*>(at) = bits; }

    __device__ static bool is_whole(const T* data, size_t first, size_t end) {
        return first + SIZE <= end && reinterpret_cast<size_t>(data + first) % sizeof(uint4) == 0;
    }
};

struct Sum {
    __device__ static float identity() { return 0; }
    __device__ static float combine(float a, float b) { return a + b; }
};

struct Max {
    __device__ static float identity() { return -INFINITY; }
    __device__ static float combine(float a, float b) { return fmaxf(a, b); }
};

// Combines the values of a warp's threads, and gives each the result.
template <class Op>
__device__ float warp_reduce(float value) {
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        value = Op::combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// The same for a block of whole warps. A kernel may call it once for each `Op`.
template <class Op>
__device__ float block_reduce(float value) {
    __shared__ float of_warp[WARP];
    unsigned lane = threadIdx.x % WARP;
    value = warp_reduce<Op>(value);
    if (lane == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    return warp_reduce<Op>(lane < blockDim.x / WARP ? of_warp[lane] : Op::identity());
}
