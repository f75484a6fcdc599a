// Sums and maxima that every thread of a warp, or of a block of 32 warps, gets back.

struct Sum {
    __device__ float operator()(float a, float b) const { return a + b; }
};

struct Max {
    __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <class Operator>
__device__ float across_warp(float value, Operator combine) {
    for (int distance = 16; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(~0u, value, distance));
    }
    return value;
}

template <class Operator>
__device__ float across_block(float value, Operator combine) {
    __shared__ float of_warp[32];
    value = across_warp(value, combine);
    __syncthreads();  // The last call's readers are done.
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    return across_warp(of_warp[threadIdx.x % 32], combine);
}
