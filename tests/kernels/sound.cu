// Kernels that touch only what they may, in ways that are easy to take for something else.
#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out, int at)
#define T threadIdx.x

// The address is `table + found - keys`, of which only `table` has no known origin.
KERNEL(distance) {
    __shared__ int keys[4];
    keys[T] = T;
    __syncthreads();
    const int* found = keys;
    while (*found != T) found++;
    const int* tables[3] = {in, in + 8, in + 16};
    out[T] = tables[at][found - keys];
}

extern "C" __global__ void stored_parameter(const int* in, int* out, const __grid_constant__ int at) {
    const int* choices[3] = {in + 5, &at, in + 7};
    out[T] = *choices[T % 3];
}
