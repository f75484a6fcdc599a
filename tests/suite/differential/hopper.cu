// Kernels for what needs more than one instruction, or more than one thread, to show.
#include <cooperative_groups.h>
#include <cuda.h>

namespace cg = cooperative_groups;
typedef unsigned u32;
#define T threadIdx.x

__device__ u32 shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

__device__ void expect(unsigned long long* barrier, u32 bytes) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                 ::"r"(shared(barrier)), "r"(bytes) : "memory");
}

// Gives up in the end, so that a wrong count of bytes is a wrong answer and no hang.
__device__ u32 wait(unsigned long long* barrier) {
    u32 done = 0;
    for (int tries = 0; !done && tries < 200000; tries++) {
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0;"
                     "selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(shared(barrier)) : "memory");
    }
    return done;
}

#define MOVE_BOX(rank, at)                                                                       \
    asm volatile("cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes" \
                 " [%0], [%1, " at "], [%2];" :: OPERANDS(from) : "memory");                     \
    out[2048] = wait(&barrier);                                                                  \
    if (way >= 3) for (u32& word : tile) word = 0x3c003c00;                                      \
    asm volatile("fence.proxy.async;" ::: "memory");                                             \
    if (way == 1 || way == 3)                                                                    \
                  asm volatile("cp.async.bulk.tensor." #rank "d.global.shared::cta.bulk_group"   \
                               " [%1, " at "], [%0];" :: OPERANDS(to) : "memory");               \
    if (way == 2 || way == 4)                                                                    \
                  asm volatile("cp.reduce.async.bulk.tensor." #rank "d.global.shared::cta.add"   \
                               ".bulk_group [%1, " at "], [%0];" :: OPERANDS(to) : "memory");    \
    break
#define OPERANDS(map) "r"(shared(tile) + skip), "l"(&map), "r"(shared(&barrier)), \
                      "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4])

// One thread loads a box, and shows shared memory. Then it may store or add the box, or ones.
extern "C" __global__ void boxes(const __grid_constant__ CUtensorMap from,
                                 const __grid_constant__ CUtensorMap to, const int* c, u32* out) {
    __shared__ __align__(1024) u32 tile[2048];
    __shared__ unsigned long long barrier;
    const int rank = c[5], bytes = c[6], skip = c[7], way = c[8];
    for (u32& word : tile) word = 0xabcdabcd;
    expect(&barrier, bytes);
    switch (rank) {
        case 1: MOVE_BOX(1, "{%3}");
        case 2: MOVE_BOX(2, "{%3, %4}");
        case 3: MOVE_BOX(3, "{%3, %4, %5}");
        case 5: MOVE_BOX(5, "{%3, %4, %5, %6, %7}");
    }
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
    for (int i = 0; i < 2048; i++) out[i] = tile[i];
}

// For a grid of 4 x 2 x 2 blocks of 32 threads. Each block has 256 words of `out`.
extern "C" __global__ void __cluster_dims__(2, 1, 2) clusters(const u32* in, u32* out) {
    __shared__ __align__(16) u32 own[32], spread[32], passed[32], total;
    __shared__ unsigned long long barriers[2];
    auto cluster = cg::this_cluster();
    auto grid = cg::this_grid();
    const u32 rank = cluster.block_rank(), next = (rank + 1) % 4;
    out += grid.block_rank() * 256;
    own[T] = in[grid.thread_rank()];
    if (T == 0) {
        total = 0;
        expect(barriers, 128);
        expect(barriers + 1, 128);
        u32* to = out;
        for (dim3 v : {cluster.block_index(), cluster.dim_blocks(), grid.cluster_index(), grid.dim_clusters()}) {
            *to++ = v.x, *to++ = v.y, *to++ = v.z;
        }
        *to++ = rank, *to++ = cluster.num_blocks();
        *to++ = cluster.query_shared_rank(cluster.map_shared_rank(own, next));
    }
    asm volatile("fence.proxy.async;" ::: "memory");
    cluster.sync();

    out[32 + T] = cluster.map_shared_rank(own, next)[31 - T];
    atomicAdd(cluster.map_shared_rank(&total, T % 4), own[T]);
    if (T == 0) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                     " [%0], [%1], 32, [%2], %3;"
                     ::"r"(shared(spread + 8 * rank)), "l"(in + 100 * rank), "r"(shared(barriers)),
                       "h"((unsigned short)15) : "memory");
        asm volatile("{ .reg .b32 to, barrier; mapa.shared::cluster.u32 to, %0, %3;"
                     "mapa.shared::cluster.u32 barrier, %2, %3;"
                     "cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes"
                     " [to], [%1], 128, [barrier]; }"
                     ::"r"(shared(passed)), "r"(shared(own)), "r"(shared(barriers + 1)), "r"(next) : "memory");
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%2], 128;"
                     "cp.reduce.async.bulk.global.shared::cta.bulk_group.max.s32 [%1], [%2], 128;"
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                     ::"l"(out + 64), "l"(out + 96), "r"(shared(own)) : "memory");
    }
    cluster.sync();
    out[128 + T] = wait(barriers) + wait(barriers + 1);
    out[160 + T] = spread[T];
    out[192 + T] = passed[T];
    out[224 + T] = total;
    cluster.sync();
}

// Each thread of two blocks sends a word and a vector to the other block. Each block has 256 words
// of `out`. Without `waits` it has a bug.
extern "C" __global__ void __cluster_dims__(2, 1, 1) sends(const u32* in, u32* out, bool waits) {
    __shared__ __align__(16) u32 inbox[160];
    __shared__ unsigned long long barrier;
    if (T == 0) expect(&barrier, sizeof inbox);
    cg::this_cluster().sync();
    in += 256 * blockIdx.x + T;
    asm volatile("{ .reg .b32 word, vector, barrier; mapa.shared::cluster.u32 word, %0, %3;"
                 "mapa.shared::cluster.u32 vector, %1, %3; mapa.shared::cluster.u32 barrier, %2, %3;"
                 "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [word], %4, [barrier];"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32"
                 " [vector], {%5, %6, %7, %4}, [barrier]; }"
                 ::"r"(shared(inbox + 31 - T)), "r"(shared(inbox + 32 + 4 * T)), "r"(shared(&barrier)),
                   "r"(blockIdx.x ^ 1), "r"(in[0]), "r"(in[32]), "r"(in[64]), "r"(in[96]) : "memory");
    out += 256 * blockIdx.x;
    if (waits) out[160 + T] = wait(&barrier);
    for (int i = T; i < 160; i += 32) out[i] = inbox[i];
    cg::this_cluster().sync();
}

// The frame of each `wgmma`, whose text uses %0 to %35 for sums, %36 to %39 for an A in registers,
// and %40 and %41 for the descriptions. It runs thrice, so that sums are both dropped and kept.
#define FOUR(i) "+r"(sums[i]), "+r"(sums[i + 1]), "+r"(sums[i + 2]), "+r"(sums[i + 3])
#define PRODUCT(name, text)                                                                      \
    extern "C" __global__ void name(const u32* in, u32* out, unsigned long long layout) {        \
        __shared__ __align__(1024) u32 tile[10240];                                              \
        for (int i = T; i < 10240; i += 128) tile[i] = in[i];                                    \
        asm volatile("fence.proxy.async;" ::: "memory");                                         \
        __syncthreads();                                                                         \
        u32 sums[36] = {};                                                                       \
        const u32 a[4] = {in[T], in[T + 128], in[T + 256], in[T + 384]};                         \
        _Pragma("unroll 1") for (u32 round = 0; round < 3; round++) {                            \
            auto at = layout + (shared(tile) % (1 << 18) + round * 2048) / 16;                   \
            asm volatile("{ .reg .pred keep; setp.ne.u32 keep, %42, 1; wgmma.fence.sync.aligned;" \
                         "wgmma.mma_async.sync.aligned." text ";"                                \
                         "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }"   \
                         : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24),    \
                           FOUR(28), FOUR(32)                                                    \
                         : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(at), "l"(at + 64),    \
                           "r"(round) : "memory");                                               \
        }                                                                                        \
        _Pragma("unroll") for (int i = 0; i < 36; i++) out[i * 128 + T] = sums[i];               \
    }
