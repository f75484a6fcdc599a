extern __device__ int offset;
__device__ int twice(int value);

static __device__ __noinline__ int own() { return 1; }

__global__ void first(int* out) { *out = twice(*out) + offset + own(); }

int main() {}
