// What every case of the table has. `in[i]` is `i`, for 256 elements, and hides constants from the
// compiler. `out` is the first 128 of 256 zeros. Nothing has written the 128 elements of `fresh`,
// nor those of `result`, which is downloaded if the case names it. There are 256 bytes of dynamic
// shared memory.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <mma.h>

#define CASE(name, blocks, threads) \
    extern "C" __global__ void name(int* out, const int* in, int* fresh, int* result)
#define T int(threadIdx.x)
#define I int(blockIdx.x * blockDim.x + threadIdx.x)
#define ALL 0xffffffffu
#define SYNC __syncthreads()

namespace cg = cooperative_groups;
extern __shared__ __align__(16) int dynamic[];
struct List { int n, v[15]; };
struct Padded { char tag; int value; };

__device__ void start_copy(void* to, const void* from) {
    unsigned address = __cvta_generic_to_shared(to);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;"
                 ::"r"(address), "l"(from) : "memory");
}

template <int PENDING> __device__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

__device__ __noinline__ int nest(int n) {
    volatile int frame[32];
    frame[n & 31] = 1;
    return n ? nest(n - 1) + frame[n & 31] : 0;
}

__device__ __noinline__ int sum_of(const int* values, int count) {
    int sum = 0;
    for (int i = 0; i < count; i++) sum += values[i];
    return sum;
}

// An `mbarrier` for the whole block.
struct Barrier {
    unsigned long long state;
    __device__ void init() {
        if (T == 0) asm volatile("mbarrier.init.b64 [%0], %1;" ::"l"(this), "r"(blockDim.x) : "memory");
        SYNC;
    }
    __device__ void meet() {
        asm volatile("{ .reg .b64 token; .reg .pred over; mbarrier.arrive.b64 token, [%0];"
                     "again: mbarrier.test_wait.b64 over, [%0], token; @!over bra again; }"
                     ::"l"(this) : "memory");
    }
};
