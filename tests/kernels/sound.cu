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

// The compiler loads only those bytes of an argument that a function uses.
__device__ __noinline__ int high_word(unsigned long long x) { return x >> 32; }
__device__ __noinline__ int second_byte(unsigned x) { return x >> 8 & 255; }
__device__ __noinline__ float low_float(unsigned long long x) { return 2 * __uint_as_float(x); }
__device__ __noinline__ float both_floats(unsigned long long x) {
    float2 pair;
    memcpy(&pair, &x, 8);
    return pair.x - pair.y;
}

KERNEL(argument_parts) {
    unsigned long long floats = (unsigned long long)__float_as_uint(at) << 32 | __float_as_uint(4 * at);
    if (T > 0) return;
    out[0] = high_word(0x700000005 * at);
    out[1] = second_byte(0x030201 * at);
    out[2] = low_float(floats);
    out[3] = both_floats(floats);
}

KERNEL(negated_skip) {
    __shared__ int tile[4];
    asm volatile("{ .reg .pred copies; setp.ne.s32 copies, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, !copies; }"
                 :: "r"((unsigned)__cvta_generic_to_shared(tile + T)), "l"(in + 62 + T), "r"(int(T <= at)));
    asm volatile("cp.async.wait_all;" ::: "memory");
    out[T] = tile[T];
}
