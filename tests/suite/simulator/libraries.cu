// Kernels built on NVIDIA's own libraries, for blocks of 256 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <mma.h>

#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/barrier>

namespace cg = cooperative_groups;
namespace wmma = nvcuda::wmma;

#define KERNEL(name) __global__ void name(const int* in, int* out)
#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + T)

KERNEL(cub_reduce) {
    using Shuffling = cub::BlockReduce<int, 256>;
    using Raking = cub::BlockReduce<int, 256, cub::BLOCK_REDUCE_RAKING>;
    __shared__ Shuffling::TempStorage first;
    __shared__ Raking::TempStorage second;
    int all = Shuffling(first).Sum(in[I]);
    int some = Raking(second).Sum(in[I], 100);
    out[I] = T == 0 ? all - 2 * some : 0;
}

KERNEL(cub_scan) {
    using Raking = cub::BlockScan<int, 256>;
    using Shuffling = cub::BlockScan<int, 256, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ union {
        Raking::TempStorage first;
        Shuffling::TempStorage second;
    } storage;
    int inclusive, exclusive;
    Raking(storage.first).InclusiveSum(in[I], inclusive);
    __syncthreads();
    Shuffling(storage.second).ExclusiveSum(in[I], exclusive);
    out[I] = inclusive + exclusive;
}

KERNEL(cub_sort) {
    using Sort = cub::BlockRadixSort<int, 256, 1>;
    __shared__ Sort::TempStorage storage;
    int keys[1] = {in[I] - 500};
    Sort(storage).Sort(keys);
    out[I] = keys[0];
}

struct Less {
    __device__ bool operator()(int a, int b) const { return a < b; }
};

// This one reads past the keys in its scratch space.
KERNEL(cub_merge_sort) {
    using Sort = cub::BlockMergeSort<int, 256, 1>;
    __shared__ Sort::TempStorage storage;
    int keys[1] = {in[I]};
    Sort(storage).Sort(keys, Less());
    out[I] = keys[0];
}

KERNEL(tiles) {
    auto block = cg::this_thread_block();
    auto small = cg::tiled_partition<8>(block);
    out[I] = cg::inclusive_scan(small, in[I]) + cg::reduce(small, in[I], cg::greater<int>());
}

KERNEL(tiles_of_several_warps) {
#if __CUDA_ARCH__ >= 800
    auto tile = cg::tiled_partition<128>(cg::this_thread_block());
#else
    __shared__ cg::block_tile_memory<256> scratch;
    auto tile = cg::tiled_partition<128>(cg::this_thread_block(scratch));
#endif
    __shared__ int values[256];
    values[T] = in[I];
    tile.sync();
    int sum = cg::reduce(tile, values[T ^ 127], cg::plus<int>());
    out[I] = sum + tile.shfl(in[I], 70) + cg::exclusive_scan(tile, in[I]);
}

KERNEL(partitions) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    auto alike = cg::labeled_partition(warp, in[I] % 3);
    out[I] = cg::reduce(alike, in[I], cg::plus<int>()) + alike.thread_rank();
}

KERNEL(copy_behind_a_barrier) {
    __shared__ alignas(16) int tile[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    auto block = cg::this_thread_block();
    if (T == 0) init(&barrier, 256);
    block.sync();
    cuda::memcpy_async(block, tile, in + I - T, cuda::aligned_size_t<16>(sizeof tile), barrier);
    barrier.arrive_and_wait();
    int mirrored = tile[255 - T];
    barrier.arrive_and_wait();
    tile[T] = 2 * mirrored;
    barrier.arrive_and_wait();
    out[I] = tile[T ^ 64];
}

// Squares a 16 by 16 matrix of small numbers, which halves hold exactly.
KERNEL(tensor_cores) {
    __shared__ alignas(32) half matrix[256];
    __shared__ alignas(32) float product[256];
    matrix[T] = in[I] % 10;
    __syncthreads();
    if (T < 32) {
        wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
        wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
        wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
        wmma::fill_fragment(c, 1.0f);
        wmma::load_matrix_sync(a, matrix, 16);
        wmma::load_matrix_sync(b, matrix, 16);
        wmma::mma_sync(c, a, b, c);
        wmma::store_matrix_sync(product, c, 16, wmma::mem_row_major);
    }
    __syncthreads();
    out[I] = product[T];
}

// Each round, every value moves one block along and gains the input at its new place.
KERNEL(grid_rounds) {
    auto grid = cg::this_grid();
    out[I] = 0;
    for (int round = 0; round < 3; round++) {
        grid.sync();
        int moved = out[(I + blockDim.x) % grid.size()];
        grid.sync();
        out[I] = moved + in[I];
    }
}

__global__ void sine_and_power(const double* x, double* sine, double* power) {
    sine[T] = sin(x[T]);
    power[T] = pow(fabs(x[T]), 0.37);
}
