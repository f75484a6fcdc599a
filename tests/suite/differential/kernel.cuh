// The frame of every program. Each thread is one case: it reads its own column of `in`, and writes
// its own column of `out`.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr u32 cases = 4096, block = 128, slot_words = 4, tile_words = 512;

template <class T> __device__ T as(u64 value) { return T(value); }
template <> __device__ float as<float>(u64 value) { return __uint_as_float(u32(value)); }
template <> __device__ double as<double>(u64 value) { return __longlong_as_double(value); }

template <class T> __device__ u64 bits(T value) { return value; }
__device__ u64 bits(float value) { return __float_as_uint(value); }
__device__ u64 bits(double value) { return __double_as_longlong(value); }

extern "C" __global__ void __launch_bounds__(block) forms(const u64* in, u64* out, u64* scratch) {
    const u32 index = blockIdx.x * block + threadIdx.x, lane = threadIdx.x % 32;

    // A tile is noise that the whole block may read.
    __shared__ __align__(32) u64 tile[tile_words];
    const u64* noise = in + blockIdx.x * block;
    for (u32 i = threadIdx.x; i < tile_words; i += block) tile[i] = noise[i];
    __syncthreads();
    const u64 global_tile = __cvta_generic_to_global(noise);
    const u64 shared_tile = __cvta_generic_to_shared(tile);
    const u64 generic_tile = u64(tile);
    const u64 shared_line = shared_tile + (threadIdx.x * 37 % 256) * 16;

    // A slot is 32 bytes of a thread's own, and a warp's slots together are its scratch.
    __shared__ __align__(32) u64 slots[block][slot_words];
    __align__(16) u64 local[slot_words];
    const u64 global_slot = __cvta_generic_to_global(scratch + index * slot_words);
    const u64 shared_slot = __cvta_generic_to_shared(slots[threadIdx.x]);
    const u64 local_slot = __cvta_generic_to_local(local);
    const u64 generic_slot = u64(lane % 2 ? slots[threadIdx.x] : scratch + index * slot_words);
    const u64 global_scratch = global_slot - lane * slot_words * sizeof(u64);
    const u64 shared_scratch = shared_slot - lane * slot_words * sizeof(u64);

    in += 2 * cases + index;
    out += index;
    FORMS
}
