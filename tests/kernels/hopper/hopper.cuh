// Hopper's asynchronous instructions, each behind a name. Addresses in shared memory are 32 bits.
#pragma once
#include <cuda.h>
#include <cuda_bf16.h>

#ifndef __CUDA_ARCH_FEAT_SM90_ALL
#error "wgmma needs sm_90a, which is an H100 or an H200"
#endif

// A barrier in shared memory. A phase ends when all arrivals and all expected bytes are in.
struct Barrier {
    unsigned long long state;

    __device__ unsigned address() { return __cvta_generic_to_shared(this); }

    __device__ void init(unsigned arrivals) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
    }

    __device__ void arrive_expecting(unsigned bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     ::"r"(address()), "r"(bytes) : "memory");
    }

    // Arrives at this barrier's twin in the cluster's block number `rank`.
    __device__ void arrive_in(unsigned rank) {
        asm volatile("{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
                     "  mbarrier.arrive.shared::cluster.b64 _, [twin]; }"
                     ::"r"(address()), "r"(rank) : "memory");
    }

    // Waits for the end of the phase with this parity. A new barrier has just ended an odd one.
    __device__ void wait(unsigned parity) {
        for (unsigned ended = 0; !ended;) {
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                         "  selp.u32 %0, 1, 0, p; }"
                         : "=r"(ended) : "r"(address()), "r"(parity) : "memory");
        }
    }
};

__device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Lets the copy engine see what this thread wrote to shared memory.
__device__ inline void fence_for_copy_engine() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Starts to copy a box of a matrix to the same place in the first `BLOCKS` blocks of the cluster,
// or to this block alone. Its bytes count toward `barrier` in each. Outside the matrix are zeros.
template <unsigned BLOCKS = 1>
__device__ void load_box(unsigned to, const CUtensorMap& map, int row, int column,
                         Barrier& barrier) {
    if constexpr (BLOCKS == 1) {
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3}], [%4];"
                     ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier.address())
                     : "memory");
    } else {
        constexpr unsigned short receivers = (1 << BLOCKS) - 1;
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster [%0], [%1, {%2, %3}], [%4], %5;"
                     ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier.address()),
                       "h"(receivers) : "memory");
    }
}

// Starts to copy a box into a matrix. What lies outside the matrix is dropped.
__device__ inline void store_box(unsigned from, const CUtensorMap& map, int row, int column) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group;"
                 ::"l"(&map), "r"(column), "r"(row), "r"(from) : "memory");
}

// Waits until all but the latest `PENDING` of this thread's stores have read their boxes.
template <unsigned PENDING>
__device__ void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Rounds a warp's 16 x 16 piece of sums to bf16 and writes it to shared memory. Lane `l` gives the
// address for row `l % 16`, from column `l / 16 * 8` on.
__device__ inline void store_piece(unsigned to, const float* sums) {
    unsigned pairs[4];
    for (int i = 0; i < 4; i++) {
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
            : "=r"(pairs[i]) : "f"(sums[2 * i + 1]), "f"(sums[2 * i]));
    }
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 ::"r"(to), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]) : "memory");
}

using Description = unsigned long long;

// Tells wgmma of an operand in boxes with swizzled rows of 128 bytes, `box_bytes` apart.
__device__ inline Description describe(unsigned address, unsigned box_bytes) {
    constexpr Description SWIZZLE_128 = 1, EIGHT_ROWS = 8 * 128;
    return SWIZZLE_128 << 62 | EIGHT_ROWS / 16 << 32 | box_bytes / 16 << 16 |
           address % (1 << 18) / 16;
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_64(i) SUMS_16(i), SUMS_16(i + 16), SUMS_16(i + 32), SUMS_16(i + 48)
#define TEN(d) "%" #d "0, %" #d "1, %" #d "2, %" #d "3, %" #d "4, " \
               "%" #d "5, %" #d "6, %" #d "7, %" #d "8, %" #d "9, "
#define FIRST_SIXTY TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)

// Starts `sums = a * b + (keep ? sums : 0)` for a warpgroup, with row-major `a` of 64 x 16 and `b`
// of 16 x 128 or 16 x 256.
__device__ inline void wgmma(float (&sums)[64], Description a, Description b, int keep) {
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %66, 0;"
                 "  wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16"
                 "  {" FIRST_SIXTY "%60, %61, %62, %63}, %64, %65, keep, 1, 1, 0, 1; }"
                 : SUMS_64(0) : "l"(a), "l"(b), "r"(keep));
}

__device__ inline void wgmma(float (&sums)[128], Description a, Description b, int keep) {
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %130, 0;"
                 "  wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16"
                 "  {" FIRST_SIXTY TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
                 "  %120, %121, %122, %123, %124, %125, %126, %127},"
                 "  %128, %129, keep, 1, 1, 0, 1; }"
                 : SUMS_64(0), SUMS_64(64) : "l"(a), "l"(b), "r"(keep));
}

// These two enclose a batch of wgmma.
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the latest `PENDING` batches.
template <unsigned PENDING>
__device__ void wait_for_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of `sums` to before this point.
template <unsigned COUNT>
__device__ void pin(float (&sums)[COUNT]) {
#pragma unroll
    for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}
