// The start of a radix sort: one launch counts the digits of all places.
#include "digits.cuh"

namespace algorithms {

// Adds to `totals[place * DIGITS + digit]`. Shared memory has `copies` of each counter, a power of two.
template <class K>
__global__ void __launch_bounds__(THREADS)
count_digits(slice<const K> keys, bool descending, unsigned copies, slice<word64> totals) {
    constexpr unsigned SLOTS = sizeof(K) * DIGITS;
    extern __shared__ unsigned counters[];
    for (unsigned i = threadIdx.x; i < SLOTS * copies; i += THREADS) counters[i] = 0;
    __syncthreads();
    follow_previous_launch();

    key_order<K> order(descending);
    unsigned* own = counters + (lane() & (copies - 1));
    for_each_element<4>(keys.data(), keys.size(), [&](K number) {
        auto key = order.key_of(number);
#pragma unroll
        for (unsigned place = 0; place < sizeof(K); place++) {
            atomicAdd(own + (place * DIGITS + digit_of(key, place)) * copies, 1);
        }
    });
    __syncthreads();
    for (unsigned slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
        unsigned count = 0;
        for (unsigned i = 0; i < copies; i++) count += counters[slot * copies + ((slot + i) & (copies - 1))];
        if (count > 0) atomicAdd(totals.data() + slot, count);
    }
}

}  // namespace algorithms
