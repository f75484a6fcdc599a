__device__ int offset = 100;

static __device__ __noinline__ int own() { return 2; }

__device__ int twice(int value) { return own() * value; }

__global__ void second(int* out) { *out -= offset; }
