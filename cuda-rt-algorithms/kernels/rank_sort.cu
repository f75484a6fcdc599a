// A stable sort of one short row: a key's place is the number of keys that come before it.
//
// That is quadratic work, but no block waits for another, so it spreads over the whole device.
#include "warps.cuh"

namespace algorithms {

// A block places one run of 32 keys, with a lane for each, and its warps share out the runs to compare
// them with. Shared memory holds all runs.
template <class K, class Value, bool HAS_VALUES>
__global__ void __launch_bounds__(THREADS)
rank_sort(slice<const K> keys, slice<const Value> values, slice<K> keys_out, slice<Value> values_out, bool descending) {
    using key = wide_bits_of<K>;
    extern __shared__ __align__(16) unsigned char staging[];
    auto* staged = reinterpret_cast<key*>(staging);
    __shared__ unsigned ranks[WARP];

    const key_order<K> order(descending);
    const unsigned len = keys.size(), index = blockIdx.x * WARP + lane();
    // Padding sorts last, and so comes before no key.
#pragma unroll 4
    for (unsigned at = threadIdx.x; at < gridDim.x * WARP; at += THREADS) {
        key loaded = order.key_of(keys.data()[min(at, len - 1)]);
        staged[at] = at < len ? loaded : order.ONES;
    }
    if (warp() == 0) ranks[lane()] = 0;
    __syncthreads();

    const key own = staged[index];
    unsigned rank = 0;
    for (unsigned run = warp(); run < gridDim.x; run += THREADS / WARP) {
        // Of equal keys, the first `earlier` of the run come before this one.
        auto count = [&](unsigned earlier) {
#pragma unroll
            for (unsigned i = 0; i < WARP; i++) {
                key other = staged[run * WARP + i];
                rank += i < earlier ? other <= own : other < own;
            }
        };
        if (run < blockIdx.x) count(WARP);
        else if (run > blockIdx.x) count(0);
        else count(lane());
    }
    atomicAdd(&ranks[lane()], rank);
    __syncthreads();

    if (warp() == 0 && index < len) {
        keys_out.data()[ranks[lane()]] = order.number_of(own);
        if (HAS_VALUES) start_of(values_out)[ranks[lane()]] = start_of(values)[index];
    }
}

}  // namespace algorithms
