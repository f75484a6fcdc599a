// A product for any GPU and any strides. A block makes a square tile of `c`, and loads the next step of
// its operands while it multiplies the one in shared memory.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "matmul.cuh"

namespace algorithms {

static_assert(THREADS == 256, "the tile is shared out among eight warps");

// How much of the depth a step covers.
template <class T> constexpr unsigned STEP = 64 / sizeof(T);

template <class T> constexpr bool HAS_TENSOR_CORES = false;
template <> constexpr bool HAS_TENSOR_CORES<__half> = __CUDA_ARCH__ >= 700;
template <> constexpr bool HAS_TENSOR_CORES<__nv_bfloat16> = __CUDA_ARCH__ >= 800;

// A step of an operand on its way to shared memory. It is `DEEP` if its neighbours lie along the depth.
template <class T, bool DEEP, unsigned TILE>
struct operand_step {
    static constexpr unsigned PER_PACK = pack<T>::SIZE, PACKS = TILE * STEP<T> / PER_PACK / THREADS;
    // Tensor cores read either layout, and plain arithmetic wants neighbouring rows together.
    static constexpr bool STAYS_DEEP = DEEP && HAS_TENSOR_CORES<T>;
    static constexpr unsigned PITCH = (STAYS_DEEP ? STEP<T> : TILE) + PER_PACK;
    static constexpr unsigned SIZE = (STAYS_DEEP ? TILE : STEP<T>) * PITCH;
    pack<T> packs[PACKS];

    __device__ static unsigned offset(unsigned row, unsigned depth) {
        return STAYS_DEEP ? row * PITCH + depth : depth * PITCH + row;
    }

    // The row and the depth at which this thread's pack `p` starts.
    __device__ static uint2 corner(unsigned p) {
        constexpr unsigned LINE = DEEP ? STEP<T> : TILE;
        unsigned at = (p * THREADS + threadIdx.x) * PER_PACK;
        return DEEP ? uint2{at / LINE, at % LINE} : uint2{at % LINE, at / LINE};
    }

    __device__ void load(const matrix<const T>& source, size_t first_row, size_t first_depth) {
        ptrdiff_t stride = DEEP ? source.across : source.down;
#pragma unroll
        for (unsigned p = 0; p < PACKS; p++) {
            size_t row = first_row + corner(p).x, depth = first_depth + corner(p).y;
            unsigned rows = count_from(row, source.rows, PER_PACK), deep = count_from(depth, source.columns, PER_PACK);
            unsigned count = rows == 0 || deep == 0 ? 0 : DEEP ? deep : rows;
            const T* start = &source(row, depth);
            if (count == PER_PACK && stride == 1 && pack<T>::can_start_at(start)) {
                packs[p] = pack<T>::load(start);
                continue;
            }
#pragma unroll
            for (unsigned i = 0; i < PER_PACK; i++) packs[p].item[i] = i < count ? start[i * stride] : T{};
        }
    }

    __device__ void store(T* target) const {
#pragma unroll
        for (unsigned p = 0; p < PACKS; p++) {
            T* start = target + offset(corner(p).x, corner(p).y);
            if constexpr (DEEP == STAYS_DEEP) {
                packs[p].store(start);
            } else {
#pragma unroll
                for (unsigned i = 0; i < PER_PACK; i++) start[i * PITCH] = packs[p].item[i];
            }
        }
    }
};

// A thread's sums: a square of 4 x 4 in each 64 x 64 of the tile.
template <class T, class A, class B, unsigned TILE, bool = HAS_TENSOR_CORES<T>>
struct tile_sums {
    static constexpr unsigned SIDE = TILE / 16;
    float sums[SIDE][SIDE] = {};

    __device__ static unsigned row(unsigned i) { return i / 4 * 64 + threadIdx.x / 16 * 4 + i % 4; }
    __device__ static unsigned column(unsigned j) { return j / 4 * 64 + threadIdx.x % 16 * 4 + j % 4; }

    __device__ void add(const T* a, const T* b) {
#pragma unroll 8
        for (unsigned depth = 0; depth < STEP<T>; depth++) {
            pack<T, 4> left[SIDE / 4], right[SIDE / 4];
#pragma unroll
            for (unsigned i = 0; i < SIDE; i += 4) {
                left[i / 4] = pack<T, 4>::load(a + A::offset(row(i), depth));
                right[i / 4] = pack<T, 4>::load(b + B::offset(column(i), depth));
            }
#pragma unroll
            for (unsigned i = 0; i < SIDE; i++) {
#pragma unroll
                for (unsigned j = 0; j < SIDE; j++) {
                    sums[i][j] = fmaf(float(left[i / 4].item[i % 4]), float(right[j / 4].item[j % 4]), sums[i][j]);
                }
            }
        }
    }

    template <class C>
    __device__ void store(const matrix<C>& c, size_t first_row, size_t first_column, float*) const {
#pragma unroll
        for (unsigned i = 0; i < SIDE; i++) {
#pragma unroll
            for (unsigned j = 0; j < SIDE; j++) c.put(first_row + row(i), first_column + column(j), sums[i][j]);
        }
    }
};

#if __CUDA_ARCH__ >= 700
namespace wmma = nvcuda::wmma;

// A warp's sums: half the tile's rows and a quarter of its columns, in pieces of 16 x 16.
template <class T, class A, class B, unsigned TILE>
struct tile_sums<T, A, B, TILE, true> {
    static constexpr unsigned PIECE = 16, DOWN = TILE / 2 / PIECE, ACROSS = TILE / 4 / PIECE;
    template <class Role, class Element, class Layout = void>
    using piece = wmma::fragment<Role, PIECE, PIECE, PIECE, Element, Layout>;
    piece<wmma::accumulator, float> sums[DOWN][ACROSS];

    __device__ static unsigned row(unsigned i) { return (warp() / 4 * DOWN + i) * PIECE; }
    __device__ static unsigned column(unsigned j) { return (warp() % 4 * ACROSS + j) * PIECE; }

    __device__ tile_sums() {
#pragma unroll
        for (unsigned i = 0; i < DOWN * ACROSS; i++) wmma::fill_fragment(sums[i / ACROSS][i % ACROSS], 0.0f);
    }

    __device__ void add(const T* a, const T* b) {
#pragma unroll
        for (unsigned depth = 0; depth < STEP<T>; depth += PIECE) {
            piece<wmma::matrix_a, T, choose<A::STAYS_DEEP, wmma::row_major, wmma::col_major>> left;
            piece<wmma::matrix_b, T, choose<B::STAYS_DEEP, wmma::col_major, wmma::row_major>> right[ACROSS];
#pragma unroll
            for (unsigned j = 0; j < ACROSS; j++) {
                wmma::load_matrix_sync(right[j], b + B::offset(column(j), depth), B::PITCH);
            }
#pragma unroll
            for (unsigned i = 0; i < DOWN; i++) {
                wmma::load_matrix_sync(left, a + A::offset(row(i), depth), A::PITCH);
#pragma unroll
                for (unsigned j = 0; j < ACROSS; j++) wmma::mma_sync(sums[i][j], left, right[j], sums[i][j]);
            }
        }
    }

    template <class C>
    __device__ void store(const matrix<C>& c, size_t first_row, size_t first_column, float* staging) const {
        staging += warp() * PIECE * PIECE;
#pragma unroll
        for (unsigned i = 0; i < DOWN * ACROSS; i++) {
            wmma::store_matrix_sync(staging, sums[i / ACROSS][i % ACROSS], PIECE, wmma::mem_row_major);
            __syncwarp();
#pragma unroll 1
            for (unsigned at = lane(); at < PIECE * PIECE; at += WARP) {
                c.put(first_row + row(i / ACROSS) + at / PIECE, first_column + column(i % ACROSS) + at % PIECE,
                      staging[at]);
            }
            __syncwarp();
        }
    }
};
#endif

template <class T, class C, bool A_DEEP, bool B_DEEP, unsigned TILE>
__global__ void __launch_bounds__(THREADS, 2)
multiply_tiles(matrices<const T> a, matrices<const T> b, matrices<C> c, unsigned parts, size_t span) {
    using left_step = operand_step<T, A_DEEP, TILE>;
    using right_step = operand_step<T, B_DEEP, TILE>;
    constexpr unsigned STAGE = left_step::SIZE + right_step::SIZE;
    __shared__ __align__(128) uninitialized<T, 2 * STAGE> stages;

    unsigned down = (c.shape(1) + TILE - 1) / TILE, across = (c.shape(2) + TILE - 1) / TILE;
    unsigned layer = blockIdx.x / (down * across), tile = blockIdx.x % (down * across);
    size_t row = size_t(tile % down) * TILE, column = size_t(tile / down) * TILE;
    auto left = matrix(a, layer / parts).part(layer % parts, span);
    auto right = matrix(b, layer / parts).part(layer % parts, span);

    tile_sums<T, left_step, right_step, TILE> sums;
    for (size_t depth = 0, stage = 0; depth < left.columns + STEP<T>; depth += STEP<T>, stage ^= STAGE) {
        left_step next_left;
        right_step next_right;
        next_left.load(left, row, depth);
        next_right.load(right, column, depth);
        if (depth > 0) sums.add(&stages[stage ^ STAGE], &stages[(stage ^ STAGE) + left_step::SIZE]);
        next_left.store(&stages[stage]);
        next_right.store(&stages[stage + left_step::SIZE]);
        __syncthreads();
    }
    sums.store(matrix(c, layer), row, column, reinterpret_cast<float*>(stages.bytes));
}

}  // namespace algorithms
