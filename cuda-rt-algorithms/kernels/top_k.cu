// The greatest `k` numbers of each part of each row, greatest first. A second launch picks among those
// of a row's parts.
//
// A block streams through its part and collects the numbers above a bound. When it has many, it keeps
// the best `k` and raises the bound, so most numbers cost one comparison.
#include "digits.cuh"

namespace algorithms {

// There is room for `SPARE` candidates and a tile more.
template <class Key>
struct candidate_list {
    static constexpr unsigned EACH = ITEMS + SPARE / THREADS;
    Key keys[EACH * THREADS];
    unsigned places[EACH * THREADS], count;
    unsigned of_digit[DIGITS], pivot, above_pivot, at_pivot;

    // Adds the keys of this thread whose bit is in `chosen`, and tells whether `SPARE` is exceeded. A
    // whole warp calls it.
    template <unsigned COUNT, class Place>
    __device__ bool add(const Key (&own)[COUNT], unsigned chosen, Place place_of) {
        if (!__any_sync(ALL_LANES, chosen)) return false;
        unsigned through = warp_scan<addition>(unsigned(__popc(chosen))), at = 0;
        if (lane() == WARP - 1) at = atomicAdd(&count, through);
        at = from_lane(at, WARP - 1) + through - __popc(chosen);
#pragma unroll
        for (unsigned i = 0; i < COUNT; i++) {
            if (!(chosen >> i & 1)) continue;
            keys[at] = own[i];
            places[at++] = place_of(i);
        }
        return at > SPARE;
    }

    // Keeps the best `k`, by a radix select on the key's `BYTES` and then on the place. Gives a key that
    // none of them is below. The whole block calls it.
    template <unsigned BYTES>
    __device__ Key keep_best(unsigned k) {
        Key own[EACH], bound = 0;
        unsigned own_places[EACH], undecided = 0, chosen = 0;
#pragma unroll
        for (unsigned i = 0; i < EACH; i++) {
            unsigned at = i * THREADS + threadIdx.x;
            own[i] = at < count ? keys[at] : 0;
            own_places[i] = at < count ? places[at] : 0;
            undecided |= unsigned(at < count) << i;
        }
#pragma unroll 1
        for (int byte = BYTES - 1;; byte--) {
            auto digit = [&](unsigned i) {
                return byte >= 0 ? digit_of(own[i], byte) : digit_of(~own_places[i], 4 + byte);
            };
            if (threadIdx.x < DIGITS) of_digit[threadIdx.x] = 0;
            __syncthreads();
#pragma unroll
            for (unsigned i = 0; i < EACH; i++) {
                if (undecided >> i & 1) atomicAdd(of_digit + digit(i), 1);
            }
            __syncthreads();
            if (warp() == 0) find_pivot(k);
            __syncthreads();
#pragma unroll
            for (unsigned i = 0; i < EACH; i++) {
                if (digit(i) > pivot) chosen |= undecided & 1u << i;
                if (digit(i) != pivot) undecided &= ~(1u << i);
            }
            if (byte >= 0) bound |= Key(pivot) << 8 * byte;
            k -= above_pivot;
            if (k == at_pivot) break;
        }
        add(own, chosen | undecided, [&](unsigned i) { return own_places[i]; });
        __syncthreads();
        return bound;
    }

    // Finds the digit of the `k`-th greatest undecided candidate, and empties the list.
    __device__ void find_pivot(unsigned k) {
        constexpr unsigned PER_LANE = DIGITS / WARP;
        unsigned highest = DIGITS - 1 - lane() * PER_LANE, counts[PER_LANE], sum = 0;
#pragma unroll
        for (unsigned i = 0; i < PER_LANE; i++) sum += counts[i] = of_digit[highest - i];
        unsigned above = warp_scan<addition>(sum) - sum;
#pragma unroll
        for (unsigned i = 0; i < PER_LANE; above += counts[i++]) {
            if (above >= k || above + counts[i] < k) continue;
            pivot = highest - i;
            above_pivot = above;
            at_pivot = counts[i];
            count = 0;
        }
    }
};

// Each of a row's `parts` has at least `k` numbers, and fewer than 2^31. If there are `origins`, they
// stand for the numbers' indices.
template <class T>
__global__ void __launch_bounds__(THREADS, 2)
top_k(slice<const T> x, slice<const size_t> origins, size_t row_len, unsigned parts, unsigned k, slice<T> values,
      slice<size_t> indices) {
    using key = wide_bits_of<T>;
    constexpr unsigned TILE = THREADS * ITEMS;
    __shared__ candidate_list<key> list;

    const key_order<T> order(false);
    size_t row_start = blockIdx.x / parts * row_len, part = blockIdx.x % parts;
    size_t first = row_len * part / parts;
    unsigned len = row_len * (part + 1) / parts - first;
    const T* source = x.data() + row_start + first;
    if (threadIdx.x == 0) list.count = 0;
    __syncthreads();
    follow_previous_launch();

    T ahead[ITEMS];
    auto fetch = [&](unsigned start) {
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) ahead[i] = source[min(start + i * THREADS + threadIdx.x, len - 1)];
    };
    fetch(0);
    key bound = 0;
    bool has_bound = false;
    for (unsigned start = 0; start < len; start += TILE) {
        auto place_of = [&](unsigned i) { return start + i * THREADS + threadIdx.x; };
        key own[ITEMS];
        unsigned chosen = 0;
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            own[i] = order.key_of(ahead[i]);
            // A number that equals the bound comes after `k` that are no less.
            chosen |= unsigned(place_of(i) < len && (own[i] > bound || !has_bound)) << i;
        }
        bool is_last = start + TILE >= len;
        if (!is_last) fetch(start + TILE);
        if (__syncthreads_or(list.add(own, chosen, place_of)) || is_last) {
            bound = list.template keep_best<sizeof(T)>(k);
            has_bound = true;
        }
    }

    for (unsigned i = threadIdx.x; i < k; i += THREADS) {
        key own = list.keys[i];
        unsigned place = list.places[i];
        size_t index = origins.size() ? origins.data()[row_start + first + place] : first + place;
        unsigned rank = 0;
        for (unsigned other = 0; other < k; other++) {
            rank += (list.keys[other] > own) | ((list.keys[other] == own) & (list.places[other] < place));
        }
        values.data()[size_t(blockIdx.x) * k + rank] = order.number_of(own);
        indices.data()[size_t(blockIdx.x) * k + rank] = index;
    }
}

}  // namespace algorithms
