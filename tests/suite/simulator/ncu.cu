// Patterns of access, each of which Nsight Compute has counted. One block of 128 threads runs each.
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL(name) extern "C" __global__ void name(const float* in, float* out)
#define T threadIdx.x
#define LANE (T % 32)

__device__ unsigned scrambled() { return (T * T + 1) * 2654435761u >> 12; }
template <class V> __device__ void copy(const float* in, unsigned from, float* out, unsigned to) {
    ((V*)out)[to] = ((const V*)in)[from];
}

KERNEL(coalesced) { out[T] = in[T]; }
KERNEL(shifted) { out[T + 3] = in[T + 1]; }
KERNEL(stride_2) { out[T] = in[2 * T]; }
KERNEL(stride_32) { out[T] = in[32 * T]; }
KERNEL(scattered_stores) { out[17 * T] = in[T]; }
KERNEL(broadcast) { out[T] = in[T / 64]; }
KERNEL(gather) { out[T] = in[scrambled() % 700]; }
KERNEL(every_third_lane) { if (T % 3 == 0) out[T] = in[T]; }
KERNEL(array_of_structs) { out[T] = in[3 * T] + in[3 * T + 1] * in[3 * T + 2]; }
KERNEL(bytes) { copy<char>(in, 3 * T, out, T); }
KERNEL(halves) { copy<__half>(in, T + 5, out, 2 * T); }
KERNEL(doubles) { copy<double>(in, T + 1, out, T); }
KERNEL(doubles_repeated) { copy<double>(in, T % 4, out, T); }
KERNEL(doubles_gathered) { copy<double>(in, scrambled() % 90, out, T * 5 % 128); }
KERNEL(vectors) { copy<float4>(in, T, out, T + 1); }
KERNEL(vectors_strided) { copy<float4>(in, 2 * T, out, 3 * T); }
KERNEL(vectors_repeated) { copy<float4>(in, T % 2, out, T); }
KERNEL(vectors_gathered) { copy<float4>(in, scrambled() % 50, out, T * 5 % 128); }
KERNEL(row_sums) {
    float sum = 0;
    for (int j = 0; j < 40 + in[0]; j++) sum += in[T * 40 + j];
    out[T] = sum;
}
KERNEL(global_atomics) { atomicAdd(out + 9 * T, in[T]); }

__constant__ float table[128];
KERNEL(constants) { out[T] = table[T]; }

// Fills shared memory without a conflict, and then has each thread read one `V` of it.
template <class V> __device__ void read_shared(unsigned index, const float* in, float* out) {
    __shared__ __align__(16) float tile[4096];
    for (int i = 0; i < 4096; i += 128) tile[i + T] = T + i;
    __syncthreads();
    ((V*)out)[T] = ((V*)tile)[index];
}

template <class V> __device__ void write_shared(unsigned index, const float* in, float* out) {
    __shared__ __align__(16) float tile[4096];
    ((V*)tile)[index] = ((const V*)in)[0];
    __syncthreads();
    out[T] = tile[T];
}

#define READS(name, V, index) KERNEL(name) { read_shared<V>(index, in, out); }
#define WRITES(name, V, index) KERNEL(name) { write_shared<V>(index, in, out); }

READS(words, float, T)
READS(words_stride_2, float, 2 * T)
READS(words_stride_3, float, 3 * T)
READS(words_stride_32, float, 32 * T)
READS(words_broadcast, float, T / 8 * 32)
READS(words_gathered, float, scrambled() % 4096)
READS(shared_bytes, char, T)
READS(shared_halves_strided, short, 32 * T)
READS(pairs, float2, T)
READS(pairs_stride_2, float2, 2 * T)
READS(pairs_by_twos, float2, T / 2)
READS(pairs_by_twos_strided, float2, T / 2 * 2)
READS(pairs_by_half_warps, float2, T % 16)
READS(pairs_crossed, float2, LANE / 2 + T % 2 * 16)
READS(pairs_gathered, float2, scrambled() % 2048)
READS(quads, float4, T)
READS(quads_stride_2, float4, 2 * T)
READS(quads_stride_8, float4, 8 * T)
READS(quads_broadcast, float4, T / 32)
READS(quads_by_twos, float4, T / 2)
READS(quads_by_eights_strided, float4, T / 8 * 8)
READS(quads_alternating, float4, T % 2 * 8)
READS(quads_by_quarter_warps, float4, T % 8)
READS(quads_gathered, float4, scrambled() % 1024)
WRITES(stores_stride_4, float, 4 * T)
WRITES(stores_of_halves, short, 8 * T)
WRITES(stores_of_pairs, float2, 4 * T)
WRITES(stores_of_quads, float4, T)
WRITES(stores_of_quads_strided, float4, 4 * T)
WRITES(stores_of_equal_quads, float4, T / 8 * 8)

template <int WIDTH> __device__ void transpose(const float* in, float* out) {
    __shared__ float tile[32][WIDTH];
    for (int row = T / 32; row < 32; row += 4) tile[row][LANE] = in[row * 32 + LANE];
    __syncthreads();
    for (int row = T / 32; row < 32; row += 4) out[row * 32 + LANE] = tile[LANE][row];
}
KERNEL(transposed) { transpose<32>(in, out); }
KERNEL(transposed_with_padding) { transpose<33>(in, out); }

KERNEL(interleaved_reduction) {
    __shared__ float tile[256];
    tile[T] = in[T];
    tile[T + 128] = in[T + 128];
    for (unsigned step = 1; step < 2 * blockDim.x; step *= 2) {
        __syncthreads();
        if (2 * step * T < 256) tile[2 * step * T] += tile[2 * step * T + step];
    }
    if (T == 0) out[0] = tile[0];
}

KERNEL(shared_histogram) {
    __shared__ int bins[1024];
    for (int i = 0; i < 1024; i += 128) bins[i + T] = 0;
    __syncthreads();
    atomicAdd(bins + 8 * T, int(in[T]));
    __syncthreads();
    out[T] = bins[T];
}

template <int ROW_BYTES> __device__ void load_rows(float* out) {
    __shared__ __align__(128) unsigned tile[2048];
    for (int i = 0; i < 2048; i += 128) tile[i + T] = i;
    __syncthreads();
    unsigned a, b, c, d, row = __cvta_generic_to_shared(tile) + LANE * ROW_BYTES;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(row) : "memory");
    out[T] = a + b + c + d;
}
KERNEL(matrix_rows) { load_rows<128>(out); }
KERNEL(matrix_rows_with_padding) { load_rows<144>(out); }

KERNEL(asynchronous_copies) {
    __shared__ float4 tile[128];
    unsigned to = __cvta_generic_to_shared(tile + T);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16; cp.async.wait_all;"
                 ::"r"(to), "l"(in + 8 * T) : "memory");
    ((float4*)out)[T] = tile[T];
}

// The assembler makes one vector of these four loads.
KERNEL(merged_by_the_assembler) {
    __shared__ float tile[512];
    for (int i = 0; i < 512; i += 128) tile[i + T] = i;
    __syncthreads();
    out[T] = tile[4 * T] + tile[4 * T + 1] * tile[4 * T + 2] + tile[4 * T + 3];
}

KERNEL(fragments) {
    using namespace nvcuda::wmma;
    fragment<accumulator, 16, 16, 16, float> sums;
    load_matrix_sync(sums, in + T / 32 * 256, 16, mem_row_major);
    store_matrix_sync(out + T / 32 * 256, sums, 16, mem_col_major);
}
