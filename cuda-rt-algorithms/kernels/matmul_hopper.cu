// A product of 16-bit floats on Hopper's copy engine and tensor cores.
//
// A block stays on its multiprocessor and works through tiles of c. One thread feeds a ring of
// stages in shared memory through the copy engine, and a warpgroup for each 64 rows of the tile
// multiplies them. The blocks of a cluster take tiles above each other, which need the same part
// of b, so each fetches a share of it for all.
#include "hopper.cuh"
#include "matmul.cuh"

namespace algorithms {

// Every box is 64 elements wide, the 128 bytes that the swizzle spans.
constexpr unsigned BOX = 64, LINE_BYTES = 128, BOX_BYTES = BOX * LINE_BYTES;
constexpr unsigned WARPGROUP = 128, WARP_ROWS = 16, WGMMA_DEPTH = 16;
// Tiles are taken in bands of this many rows of c, so that those in progress share operands in L2.
constexpr unsigned BAND_ROWS = 2048;
// The boxes through which each warp sends its results.
constexpr unsigned OUT_BOXES = 2;

// A place in the ring of stages, and the parity of the lap.
struct ring_cursor {
    unsigned stage = 0, lap = 0;

    __device__ void advance() {
        if (++stage == STAGES) stage = 0, lap ^= 1;
    }
};

// Calls `work(layer, row, column)` with the corner of each tile of this block.
template <class Work>
__device__ void for_each_tile(unsigned layers, unsigned m, unsigned n, Work work) {
    constexpr unsigned HEIGHT = TILE_M * CLUSTER, BAND = BAND_ROWS / HEIGHT;
    unsigned down = (m + HEIGHT - 1) / HEIGHT, across = (n + TILE_N - 1) / TILE_N;
    for (unsigned i = blockIdx.x / CLUSTER; i < layers * down * across; i += gridDim.x / CLUSTER) {
        unsigned layer = i / (down * across), tile = i % (down * across);
        unsigned band = tile / (BAND * across), within = tile % (BAND * across);
        unsigned height = min(BAND, down - band * BAND);
        unsigned row = band * BAND + within % height, column = within / height;
        // Every other band runs backwards, and so starts on the part of b that is still in L2.
        if (band % 2) column = across - 1 - column;
        work(layer, row * HEIGHT + blockIdx.x % CLUSTER * TILE_M, column * TILE_N);
    }
}

// Starts to copy this block's share of `ROWS` rows of an operand, of one box's depth, to `BLOCKS` blocks.
template <bool DEEP, unsigned ROWS, unsigned BLOCKS>
__device__ void load_operand(unsigned to, const CUtensorMap& map, unsigned layer, unsigned row, unsigned depth,
                             phase_barrier& arrival) {
    constexpr unsigned SHARE = ROWS / BLOCKS, BOX_ROWS = DEEP ? SHARE : BOX;
    static_assert(SHARE % BOX == 0);
#pragma unroll
    for (unsigned box = 0; box < SHARE; box += BOX_ROWS) {
        unsigned first = blockIdx.x % BLOCKS * SHARE + box;
        box_corner corner = DEEP ? box_corner{depth, row + first, layer} : box_corner{row + first, depth, layer};
        load_box<BLOCKS>(to + first * LINE_BYTES, map, corner, arrival);
    }
}

// Writes a warp's 16 rows of a tile to c, through boxes at `staging` that take turns.
template <class C>
__device__ void send_rows(float (&sums)[TILE_N / 2], unsigned staging, const CUtensorMap& c, box_corner corner) {
#pragma unroll
    for (unsigned box = 0; box < TILE_N / BOX; box++) {
        unsigned at = staging + box % OUT_BOXES * WARP_ROWS * LINE_BYTES;
        // After an odd number of boxes, a tile starts on the one that the last tile ended on.
        if (lane() == 0) box == 0 && TILE_N / BOX % OUT_BOXES ? wait_for_stores<0>() : wait_for_stores<OUT_BOXES - 1>();
        __syncwarp();
#pragma unroll
        for (unsigned piece = 0; piece < BOX / 16; piece++) {
            unsigned swizzled = (piece * 2 + lane() / 16) ^ lane() % 8;
            store_piece<C>(at + lane() % 16 * LINE_BYTES + swizzled * 16, &sums[box * BOX / 2 + piece * 8]);
        }
        fence_for_copy_engine();
        __syncwarp();
        if (lane() == 0) store_box(at, c, {corner.along + box * BOX, corner.line, corner.layer});
    }
}

// The same for a c that the copy engine cannot write.
template <class C>
__device__ void write_rows(float (&sums)[TILE_N / 2], const matrix<C>& c, unsigned row, unsigned column) {
    column += lane() % 4 * 2;
    unsigned columns = count_from(column, c.columns, TILE_N);
#pragma unroll
    for (unsigned half = 0; half < 2; half++) {
        unsigned own_row = row + lane() / 4 + half * 8;
        if (own_row >= c.rows) continue;
        C* target = &c(own_row, column);
#pragma unroll
        for (unsigned at = 0; at < TILE_N; at += 8, target += 8 * c.across) {
            if (at < columns) target[0] = C(sums[at / 2 + half * 2]);
            if (at + 1 < columns) target[c.across] = C(sums[at / 2 + half * 2 + 1]);
        }
    }
}

// An operand whose `repeats` is set has one matrix for the whole batch. If `is_mapped`, `c_map` stands for `c`.
template <class T, class C, bool A_DEEP, bool B_DEEP>
__global__ void __launch_bounds__(TILE_M / BOX * WARPGROUP + WARP, 1)
multiply_boxes(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
               const __grid_constant__ CUtensorMap c_map, matrices<C> c, unsigned k, unsigned parts, unsigned span,
               bool a_repeats, bool b_repeats, bool is_mapped) {
    constexpr unsigned GROUPS = TILE_M / BOX, A_BYTES = TILE_M * LINE_BYTES, STAGE_BYTES = A_BYTES + TILE_N * LINE_BYTES;
    constexpr unsigned A_PITCH = A_DEEP ? sizeof(T) : LINE_BYTES, B_PITCH = B_DEEP ? sizeof(T) : LINE_BYTES;

    extern __shared__ __align__(1024) char memory[];
    __shared__ phase_barrier filled[STAGES], drained[STAGES];
    unsigned ring = __cvta_generic_to_shared(memory);
    if (threadIdx.x < STAGES) {
        filled[threadIdx.x].init(1);
        drained[threadIdx.x].init(GROUPS * CLUSTER);
        fence_for_copy_engine();
    }
    if (threadIdx.x == WARP) {
        prefetch_map(a);
        prefetch_map(b);
        prefetch_map(c_map);
    }
    CLUSTER > 1 ? sync_cluster() : __syncthreads();
    follow_previous_launch();

    // The shuffle shows the compiler that a warp agrees, so addresses stay in uniform registers.
    unsigned own_warp = from_lane(warp(), 0), group = own_warp / (WARPGROUP / WARP);
    auto each_tile = [&](auto work) { for_each_tile(c.shape(0), c.shape(1), c.shape(2), work); };
    ring_cursor next;
    if (group == GROUPS) {
        auto load_tile = [&](unsigned layer, unsigned row, unsigned column) {
            unsigned index = layer / parts, start = layer % parts * span, end = min(start + span, k);
            for (unsigned depth = start; depth < end; depth += BOX, next.advance()) {
                unsigned stage = ring + next.stage * STAGE_BYTES;
                phase_barrier& arrival = filled[next.stage];
                drained[next.stage].wait(next.lap ^ 1);
                arrival.arrive_expecting(STAGE_BYTES);
                load_operand<A_DEEP, TILE_M, 1>(stage, a, a_repeats ? 0 : index, row, depth, arrival);
                load_operand<B_DEEP, TILE_N, CLUSTER>(stage + A_BYTES, b, b_repeats ? 0 : index, column, depth, arrival);
            }
        };
        if (lane() == 0) each_tile(load_tile);
    } else {
        unsigned staging = ring + STAGES * STAGE_BYTES + own_warp * OUT_BOXES * WARP_ROWS * LINE_BYTES;
        auto release = [&](unsigned stage) {
            unsigned rank = threadIdx.x % WARPGROUP;
            if (rank < CLUSTER) drained[stage].arrive_in(rank);
        };
        float sums[TILE_N / 2];
        each_tile([&](unsigned layer, unsigned row, unsigned column) {
            unsigned previous = 0, deep = min(span, k - layer % parts * span);
            for (unsigned depth = 0; depth < deep; depth += BOX, next.advance()) {
                unsigned stage = ring + next.stage * STAGE_BYTES;
                auto a_tile = describe(stage + group * BOX_BYTES, BOX_BYTES);
                auto b_tile = describe(stage + A_BYTES, BOX_BYTES);
                filled[next.stage].wait(next.lap);
                begin_products();
#pragma unroll
                for (unsigned step = 0; step < BOX; step += WGMMA_DEPTH) {
                    // A description counts addresses in units of 16 bytes.
                    wgmma<T, TILE_N, A_DEEP, B_DEEP>(sums, a_tile + step * A_PITCH / 16, b_tile + step * B_PITCH / 16,
                                                     depth + step > 0);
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
            row += own_warp * WARP_ROWS;
            if (sizeof(C) == sizeof(T) && is_mapped) send_rows<C>(sums, staging, c_map, {column, row, layer});
            else write_rows<C>(sums, matrix(c, layer), row, column);
        });
        wait_for_stores<0>();
    }
    // A block's shared memory must outlive the others' arrivals at its barriers.
    __syncwarp();
    if (CLUSTER > 1) sync_cluster();
}

}  // namespace algorithms
