// Each kernel is correct while `bug` is 0. A comment at the end of a line names it for the tests.
#include <assert.h>
#include <cuda_fp16.h>

#define KERNEL(name) __global__ void name(int* data, int bug)
#define T threadIdx.x

KERNEL(global_overrun) {
    data[blockIdx.x * 64 + T + bug] = 1;  // global_overrun
}

KERNEL(shared_overrun) {
    __shared__ int first[64], second[64];
    first[T] = second[T] = T;
    __syncthreads();
    data[blockIdx.x * 64 + T] = first[T + bug] + second[63 - T];  // shared_overrun
}

KERNEL(dynamic_overrun) {
    extern __shared__ int tile[];
    tile[T + bug] = T;  // dynamic_overrun
}

KERNEL(local_overrun) {
    int table[8];
    for (int i = 0; i < 8; i++) table[i] = data[i] + i;
    data[8 + T] = table[T % 8 + bug];  // local_overrun
}

KERNEL(overrun_in_a_header) {
    atomicAdd((__half*)data + 255 + bug, __float2half(1));  // overrun_in_a_header
}

KERNEL(null_pointer) {
    (bug ? (int*)(size_t)data[0] : data)[1] = 1;  // null_pointer
}

KERNEL(use_after_free) {
    volatile int* block = (int*)malloc(8);
    if (bug) free((int*)block);
    block[1] = 1;  // use_after_free
    free((int*)block);
}

KERNEL(double_free) {
    void* block = malloc(8);
    free(block);
    free((void*)((size_t)block * bug));  // double_free
}

KERNEL(misaligned) {
    *(int4*)(data + bug) = make_int4(1, 2, 3, 4);  // misaligned
}

KERNEL(read_after_write) {
    __shared__ int tile[64];
    tile[T] = T;  // first_write
    if (!bug) __syncthreads();
    data[T] = tile[63 - T];  // read_after_write
}

KERNEL(write_after_read) {
    __shared__ int tile[64];
    tile[T] = T;
    __syncthreads();
    data[T] = tile[T % 32 + 32];  // first_read
    if (!bug) __syncthreads();
    tile[T] = -1;  // write_after_read
}

KERNEL(race_in_a_warp) {
    __shared__ char tile[64];
    tile[T] = T;
    __syncwarp(bug ? 1u << T % 32 : 3u << (T & 30));
    data[T] = tile[T ^ 1];  // race_in_a_warp
}

KERNEL(unequal_writes) {
    __shared__ int flags[2];
    flags[data[127]] = 7 + T * bug;  // unequal_writes
    data[T] = flags[data[126]];
}

KERNEL(atomics_before_clearing) {
    __shared__ int bins[64];
    bins[T] = 0;
    if (!bug) __syncthreads();
    atomicAdd(&bins[T % 4], 1);  // atomics_before_clearing
}

KERNEL(stuck_barrier) {
    int value = T;
    if (T < 16 || !bug) value = __shfl_xor_sync(~0u, value, 1);  // stuck_shuffle
    __syncthreads();  // stuck_barrier
    data[T] = value;
}

KERNEL(outside_the_mask) {
    data[T] = __ballot_sync(~0u >> bug, 1);  // outside_the_mask
}

KERNEL(endless_loop) {
    for (unsigned i = 0; i != 64 + bug; i += 2) data[T] += data[64 + i % 64];  // endless_loop
}

KERNEL(endless_wait) {
    while (((volatile int*)data)[0] != bug) {}  // endless_wait
}

__device__ __noinline__ int descend(int* data, int depth) {
    return depth == 0 ? 0 : descend(data, depth - 1) * data[0] + depth;  // endless_recursion
}

KERNEL(endless_recursion) {
    data[1] = descend(data, 5 - 6 * bug);
}

KERNEL(failed_assertion) {
    assert(T + bug < 64);  // failed_assertion
}

KERNEL(trapping) {
    if (bug) __trap();  // trapping
}

KERNEL(unsupported) {
    asm volatile("griddepcontrol.wait;");  // unsupported
}

KERNEL(unwritten_global) {
    int* block = (int*)malloc(8);
    block[0] = 1;
    data[blockIdx.x * 64 + T] = ((volatile int*)block)[bug];  // unwritten_global
}

KERNEL(unwritten_shared) {
    __shared__ int tile[65];
    tile[T] = T;
    __syncthreads();
    data[blockIdx.x * 64 + T] = tile[T + bug];  // unwritten_shared
}

KERNEL(missing_wait) {
    __shared__ int tile[64];
    unsigned to = __cvta_generic_to_shared(tile + T);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(data) : "memory");
    if (!bug) asm volatile("cp.async.wait_all;" ::: "memory");
    if (tile[T] != 0) data[1] = 1;  // missing_wait
}

KERNEL(race_between_blocks) {
    data[blockIdx.x * 64 * !bug + T] += 1;  // race_between_blocks
}

KERNEL(missing_fence) {
    if (T != 0) return;
    data[1 + blockIdx.x] = 1;  // unfenced_write
    if (!bug) __threadfence();
    if (atomicAdd(data, 1) == 1) data[3] = data[2 - blockIdx.x];  // missing_fence
}
