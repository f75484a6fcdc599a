// Hopper's asynchronous instructions, each behind a name. Addresses in shared memory are 32 bits.
#pragma once
#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#ifndef __CUDA_ARCH_FEAT_SM90_ALL
#error "wgmma needs sm_90a, which is an H100 or an H200"
#endif

namespace algorithms {

template <class T> constexpr bool IS_BF16 = false;
template <> constexpr bool IS_BF16<__nv_bfloat16> = true;

// A barrier in shared memory. A phase ends when all arrivals and all expected bytes are in.
struct phase_barrier {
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

// Where a box starts in a batch of matrices. A line's elements are neighbours in memory.
struct box_corner {
    unsigned along, line, layer;
};

// Starts to copy a box to the same place in the first `BLOCKS` blocks of the cluster, or to this
// block alone. Its bytes count toward `barrier` in each. Outside the matrix are zeros.
template <unsigned BLOCKS>
__device__ void load_box(unsigned to, const CUtensorMap& map, box_corner at, phase_barrier& barrier) {
    if constexpr (BLOCKS == 1) {
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3, %4}], [%5];"
                     ::"r"(to), "l"(&map), "r"(at.along), "r"(at.line), "r"(at.layer), "r"(barrier.address())
                     : "memory");
    } else {
        constexpr unsigned short receivers = (1 << BLOCKS) - 1;
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;"
                     ::"r"(to), "l"(&map), "r"(at.along), "r"(at.line), "r"(at.layer), "r"(barrier.address()),
                       "h"(receivers) : "memory");
    }
}

// Starts to copy a box into a matrix. What lies outside the matrix is dropped.
__device__ inline void store_box(unsigned from, const CUtensorMap& map, box_corner at) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                 "cp.async.bulk.commit_group;"
                 ::"l"(&map), "r"(at.along), "r"(at.line), "r"(at.layer), "r"(from) : "memory");
}

__device__ inline void prefetch_map(const CUtensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Waits until all but the latest `PENDING` of this thread's stores have read their boxes.
template <unsigned PENDING>
__device__ void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Rounds a warp's 16 x 16 piece of sums to `T` and writes it to shared memory. Lane `l` gives the
// address for row `l % 16`, from column `l / 16 * 8` on.
template <class T>
__device__ void store_piece(unsigned to, const float* sums) {
    unsigned pairs[4];
    for (int i = 0; i < 4; i++) {
        float low = sums[2 * i], high = sums[2 * i + 1];
        if (IS_BF16<T>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(high), "f"(low));
        else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pairs[i]) : "f"(high), "f"(low));
    }
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 ::"r"(to), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]) : "memory");
}

using operand_description = unsigned long long;

// Tells wgmma of an operand in boxes with swizzled rows of 128 bytes, `box_bytes` apart.
__device__ inline operand_description describe(unsigned address, unsigned box_bytes) {
    constexpr operand_description SWIZZLE_128 = 1, EIGHT_ROWS = 8 * 128;
    return SWIZZLE_128 << 62 | EIGHT_ROWS / 16 << 32 | box_bytes / 16 << 16 |
           address % (1 << 18) / 16;
}

#define SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define TEN(d) "%" #d "0, %" #d "1, %" #d "2, %" #d "3, %" #d "4, " \
               "%" #d "5, %" #d "6, %" #d "7, %" #d "8, %" #d "9, "
#define THIRTY TEN() TEN(1) TEN(2)
#define NINETY THIRTY TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8)

// The operands after the sums are numbered by hand, since they come last.
#define WGMMA_OF(type, n, sums_text, a_text, b_text, keep_text, layouts_text, ...) \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, " keep_text ", 0;" \
                 "  wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." #type "." #type \
                 "  {" sums_text "}, " a_text ", " b_text ", keep, 1, 1, " layouts_text "; }" \
                 : __VA_ARGS__ : "l"(a), "l"(b), "r"(keep), "n"(int(!A_DEEP)), "n"(int(!B_DEEP)))
#define WGMMA(n, ...) \
    if constexpr (N == n && IS_BF16<T>) WGMMA_OF(bf16, n, __VA_ARGS__); \
    else if constexpr (N == n) WGMMA_OF(f16, n, __VA_ARGS__)

// Starts `sums = a * b + (keep ? sums : 0)` for a warpgroup, with `a` of 64 x 16 and `b` of 16 x `N`.
// An operand is `DEEP` if its lines run along the 16.
template <class T, unsigned N, bool A_DEEP, bool B_DEEP>
__device__ void wgmma(float (&sums)[N / 2], operand_description a, operand_description b, int keep) {
    WGMMA(64, THIRTY "%30, %31", "%32", "%33", "%34", "%35, %36", SUMS_32(0));
    WGMMA(128, THIRTY TEN(3) TEN(4) TEN(5) "%60, %61, %62, %63", "%64", "%65", "%66", "%67, %68",
          SUMS_32(0), SUMS_32(32));
    WGMMA(192, NINETY "%90, %91, %92, %93, %94, %95", "%96", "%97", "%98", "%99, %100",
          SUMS_32(0), SUMS_32(32), SUMS_32(64));
    WGMMA(256, NINETY TEN(9) TEN(10) TEN(11) "%120, %121, %122, %123, %124, %125, %126, %127", "%128", "%129", "%130",
          "%131, %132", SUMS_32(0), SUMS_32(32), SUMS_32(64), SUMS_32(96));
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

}  // namespace algorithms
