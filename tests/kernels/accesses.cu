// Kernels of one warp or more that each reach some memory through `at`. Their tests choose an `at`
// that is only just good, and one that is only just bad.
#include <cassert>
#include <cstdio>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/cub.cuh>
#include <cuda/barrier>
#include <cuda_pipeline.h>
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void name(const int* in, int* out, int at)
#define T threadIdx.x

__constant__ int primes[5] = {2, 3, 5, 7, 11};
__device__ int squares[5] = {0, 1, 4, 9, 16};
__device__ int* squares_again = squares;

KERNEL(vector) { int4 v = *(const int4*)(in + at); out[T] = v.x + v.w; }
KERNEL(atomic) { atomicAdd(out + at, 1); }
KERNEL(constant) { out[T] = primes[at]; }
KERNEL(variable) { out[T] = squares[at]; }
KERNEL(loaded_pointer) { out[T] = squares_again[at]; }
KERNEL(assembly) { asm("ld.global.u32 %0, [%1 + 4];" : "=r"(out[T]) : "l"(in + at)); }

KERNEL(shared) {
    __shared__ int tile[32];
    tile[T] = in[T];
    __syncthreads();
    out[T] = tile[at];
}

KERNEL(dynamic) {
    extern __shared__ int pool[];
    pool[T] = in[T];
    __syncthreads();
    out[T] = pool[at];
}

KERNEL(local) {
    int own[16];
    for (int i = 0; i < 16; i++) own[i] = in[i];
    out[T] = own[at];
}

struct Pair { int a[2]; };
__device__ __noinline__ int element(const int* data, Pair at) { return data[at.a[0] + at.a[1]]; }

KERNEL(called) {
    __shared__ int tile[32];
    tile[T] = in[T];
    __syncthreads();
    out[T] = element(T % 2 ? in : tile, {T % 2 ? 31 : at, 0});
}

KERNEL(looped) {
    int sum = 0;
    for (int i = T; i <= at; i += blockDim.x) sum += in[i];
    out[T] = __reduce_add_sync(~0u, sum);
}

KERNEL(asserted) { assert(at < 3); out[T] = at; }
KERNEL(trapped) { if (at == 3) __trap(); out[T] = at; }
KERNEL(printed) { if (T == 0) out[0] = printf("%.0s%.0d", "one" + at, 0) >= 0; }

KERNEL(block_scan) {
    using Scan = cub::BlockScan<int, 32>;
    __shared__ Scan::TempStorage storage;
    int items[2];
    cub::LoadDirectBlocked(T, in + at, items);
    Scan(storage).InclusiveSum(items, items);
    out[31 - T] = items[1];
}

KERNEL(group_sum) {
    namespace cg = cooperative_groups;
    auto tile = cg::tiled_partition<32>(cg::this_thread_block());
    out[T] = cg::reduce(tile, in[T + at], cg::plus<int>());
}

KERNEL(async_copy) {
    __shared__ __align__(16) int tile[128];
    __pipeline_memcpy_async(tile + 4 * T, in + 4 * T + at, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    out[T] = tile[127 - T];
}

// The threads that are left must not wait for ever for the one that failed.
KERNEL(async_barrier) {
    #pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (T == 0) init(&barrier, 32);
    __syncthreads();
    int value = in[T + at];
    barrier.arrive_and_wait();
    out[T] = value;
}

// Multiplies ones by ones, so each result is 16.
KERNEL(matrix_rows) {
    __shared__ __align__(16) unsigned ones[128];
    for (int i = T; i < 128; i += 32) ones[i] = 0x3C003C00;
    __syncthreads();
    unsigned a[4], row = __cvta_generic_to_shared(ones + 4 * T + at);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(row));
    float d[4] = {};
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%4, %5}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
    out[T] = d[0];
}

// `at` is the distance between the rows.
KERNEL(matrix_tile) {
    using namespace nvcuda::wmma;
    fragment<accumulator, 16, 16, 16, float> tile;
    load_matrix_sync(tile, (const float*)in, at, mem_row_major);
    store_matrix_sync((float*)out, tile, 16, mem_col_major);
}

// These cannot be guarded.
__device__ int depth(const int* in, int i) { return i ? in[depth(in, i - 1)] + depth(in, i / 2) : 0; }
__device__ int (*volatile chosen)(const int*, int) = depth;
KERNEL(recursive) { out[T] = depth(in, at); }
KERNEL(indirect) { out[T] = chosen(in, at); }
KERNEL(allocating) { int* volatile own = (int*)malloc(4); out[T] = own[at]; }
KERNEL(counted_barrier) { asm volatile("bar.sync 1, 32;"); }
KERNEL(any_format) { printf((const char*)in); }
KERNEL(any_texture) { out[T] = tex1Dfetch<int>(at, 0); }
