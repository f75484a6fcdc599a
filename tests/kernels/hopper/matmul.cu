// c = a * b for row-major bf16 matrices, summed in float.
//
// A block stays on its multiprocessor and works through tiles of c. One thread feeds a ring of
// stages in shared memory through the copy engine, and a warpgroup for each 64 rows of the tile
// multiplies them. The blocks of a cluster take tiles above each other, which need the same part
// of b, so each fetches a share of it for all.
#include "hopper.cuh"

// Every box is 64 elements wide, the 128 bytes that the swizzle spans.
constexpr unsigned BOX = 64, ROW_BYTES = 128, BOX_BYTES = BOX * ROW_BYTES;
constexpr unsigned WARP = 32, WARPGROUP = 128, WARP_ROWS = 16, WGMMA_DEPTH = 16;
// Tiles are taken in bands of this many rows of c, so that those in progress share operands in L2.
constexpr unsigned BAND_ROWS = 2048;
// The boxes through which each warp sends its results.
constexpr unsigned OUT_BOXES = 2;

// A place in the ring of stages, and the parity of the lap.
template <unsigned STAGES>
struct Cursor {
    unsigned stage = 0, lap = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, lap ^= 1;
    }
};

// Calls `work(row, column)` with the corner of each tile of this block.
template <unsigned TILE_M, unsigned TILE_N, unsigned CLUSTER, class Work>
__device__ void for_each_tile(unsigned m, unsigned n, Work work) {
    constexpr unsigned HEIGHT = TILE_M * CLUSTER, BAND = BAND_ROWS / HEIGHT;
    unsigned down = (m + HEIGHT - 1) / HEIGHT, across = (n + TILE_N - 1) / TILE_N;
    for (unsigned i = blockIdx.x / CLUSTER; i < down * across; i += gridDim.x / CLUSTER) {
        unsigned band = i / (BAND * across), within = i % (BAND * across);
        unsigned height = min(BAND, down - band * BAND);
        unsigned row = band * BAND + within % height, column = within / height;
        // Every other band runs backwards, and so starts on the part of b that is still in L2.
        if (band % 2) column = across - 1 - column;
        work(row * HEIGHT + blockIdx.x % CLUSTER * TILE_M, column * TILE_N);
    }
}

// Writes a warp's 16 rows of a tile to c, through boxes at `staging` that take turns.
template <unsigned TILE_N>
__device__ void write_rows(float (&sums)[TILE_N / 2], unsigned staging, const CUtensorMap& c,
                           unsigned row, unsigned column) {
    unsigned lane = threadIdx.x % WARP;
#pragma unroll
    for (unsigned box = 0; box < TILE_N / BOX; box++) {
        unsigned at = staging + box % OUT_BOXES * WARP_ROWS * ROW_BYTES;
        if (lane == 0) wait_for_stores<OUT_BOXES - 1>();
        __syncwarp();
#pragma unroll
        for (unsigned piece = 0; piece < BOX / 16; piece++) {
            unsigned swizzled = (piece * 2 + lane / 16) ^ lane % 8;
            store_piece(at + lane % 16 * ROW_BYTES + swizzled * 16,
                        &sums[box * BOX / 2 + piece * 8]);
        }
        fence_for_copy_engine();
        __syncwarp();
        if (lane == 0) store_box(at, c, row, column + box * BOX);
    }
}

template <unsigned TILE_M, unsigned TILE_N, unsigned STAGES, unsigned CLUSTER>
__global__ void __launch_bounds__(TILE_M / BOX * WARPGROUP + WARP, 1)
multiply(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
         const __grid_constant__ CUtensorMap c, unsigned m, unsigned n, unsigned k) {
    constexpr unsigned GROUPS = TILE_M / BOX, B_BOXES = TILE_N / BOX;
    constexpr unsigned A_BYTES = GROUPS * BOX_BYTES, STAGE_BYTES = A_BYTES + B_BOXES * BOX_BYTES;
    static_assert(TILE_M % BOX == 0 && B_BOXES % CLUSTER == 0);

    extern __shared__ __align__(1024) char memory[];
    __shared__ Barrier filled[STAGES], drained[STAGES];
    unsigned ring = __cvta_generic_to_shared(memory);
    if (threadIdx.x < STAGES) {
        filled[threadIdx.x].init(1);
        drained[threadIdx.x].init(GROUPS * CLUSTER);
        fence_for_copy_engine();
    }
    sync_cluster();

    // The shuffle shows the compiler that a warp agrees, so addresses stay in uniform registers.
    unsigned warp = __shfl_sync(0xffffffff, threadIdx.x / WARP, 0);
    unsigned group = warp / (WARPGROUP / WARP);
    Cursor<STAGES> next;
    if (group == GROUPS) {
        auto load_tile = [&](unsigned row, unsigned column) {
            for (unsigned depth = 0; depth < k; depth += BOX, next.advance()) {
                unsigned stage = ring + next.stage * STAGE_BYTES;
                Barrier& arrival = filled[next.stage];
                drained[next.stage].wait(next.lap ^ 1);
                arrival.arrive_expecting(STAGE_BYTES);
                load_box(stage, a, row, depth, arrival);
#pragma unroll
                for (unsigned share = 0; share < B_BOXES; share += CLUSTER) {
                    unsigned box = share + blockIdx.x % CLUSTER;
                    load_box<CLUSTER>(stage + A_BYTES + box * BOX_BYTES, b, depth,
                                      column + box * BOX, arrival);
                }
            }
        };
        if (threadIdx.x % WARP == 0) for_each_tile<TILE_M, TILE_N, CLUSTER>(m, n, load_tile);
    } else {
        unsigned staging = ring + STAGES * STAGE_BYTES + warp * OUT_BOXES * WARP_ROWS * ROW_BYTES;
        auto release = [&](unsigned stage) {
            unsigned rank = threadIdx.x % WARPGROUP;
            if (rank < CLUSTER) drained[stage].arrive_in(rank);
        };
        float sums[TILE_N / 2];
        for_each_tile<TILE_M, TILE_N, CLUSTER>(m, n, [&](unsigned row, unsigned column) {
            unsigned previous = 0;
            for (unsigned depth = 0; depth < k; depth += BOX, next.advance()) {
                unsigned stage = ring + next.stage * STAGE_BYTES;
                auto a_tile = describe(stage + group * BOX_BYTES, BOX_BYTES);
                auto b_tile = describe(stage + A_BYTES, BOX_BYTES);
                filled[next.stage].wait(next.lap);
                begin_products();
#pragma unroll
                for (unsigned step = 0; step < BOX; step += WGMMA_DEPTH) {
                    // A description counts addresses in units of 16 bytes.
                    wgmma(sums, a_tile + step * sizeof(__nv_bfloat16) / 16,
                          b_tile + step * ROW_BYTES / 16, depth + step > 0);
                }
                commit_products();
                // This batch keeps the tensor cores busy while the one before gives its stage back.
                wait_for_products<1>();
                if (depth > 0) release(previous);
                previous = next.stage;
            }
            wait_for_products<0>();
            pin(sums);
            release(previous);
            write_rows<TILE_N>(sums, staging, c, row + warp * WARP_ROWS, column);
        });
        wait_for_stores<0>();
    }
    // A block's shared memory must outlive the others' arrivals at its barriers.
    __syncwarp();
    sync_cluster();
}
