// A stable merge sort of each row. Blocks sort tiles in shared memory, and each later launch merges
// pairs of runs.
//
// Every index is bounded by its own run, and never by what a comparison said, so one that is no
// order still stays inside the arrays.
#include "warps.cuh"

namespace algorithms {

// The order of the elements `T`, as that of keys which they are turned into while they are in a tile.
#ifdef EXPRESSION
template <class T>
struct sort_keys {
    using key = T;

    __device__ explicit sort_keys(bool) {}
    __device__ T key_of(T element) const { return element; }
    __device__ T element_of(T sorted) const { return sorted; }
    __device__ static bool precedes(const T a, const T b) { return bool(EXPRESSION); }
};
#else
template <class T>
struct sort_keys {
    using key = wide_bits_of<T>;
    key_order<T> order;

    __device__ explicit sort_keys(bool descending) : order(descending) {}
    __device__ key key_of(T element) const { return order.key_of(element); }
    __device__ T element_of(key sorted) const { return order.number_of(sorted); }
    __device__ static bool precedes(key a, key b) { return a < b; }
};
#endif

// A block's keys, each with the place in the tile that it was loaded to.
template <class T>
struct merge_tile {
    using K = typename sort_keys<T>::key;
    static constexpr unsigned SIZE = THREADS * ITEMS;
    uninitialized<K, SIZE> keys;
    unsigned short origins[SIZE];

    __device__ static bool precedes(K a, K b) { return sort_keys<T>::precedes(a, b); }

    template <class Source>
    __device__ void load(const T* data, unsigned len, Source source_of, sort_keys<T> order) {
        T loaded[ITEMS];
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) loaded[i] = data[source_of(min(i * THREADS + threadIdx.x, len - 1))];
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            unsigned at = i * THREADS + threadIdx.x;
            keys[at] = order.key_of(loaded[i]);
            origins[at] = at;
        }
        __syncthreads();
    }

    // Sorts the `count` keys from `start` on, which are this thread's alone.
    template <bool HAS_VALUES>
    __device__ void sort_own(unsigned start, unsigned count) {
        if (count == 0) return;
        K own[ITEMS];
        unsigned from[ITEMS];
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) own[i] = keys[from[i] = start + min(i, count - 1)];
#pragma unroll
        for (unsigned round = 0; round < ITEMS; round++) {
#pragma unroll
            for (unsigned i = 1 + round % 2; i < ITEMS; i += 2) {
                if (i < count && precedes(own[i], own[i - 1])) {
                    exchange(own[i], own[i - 1]);
                    exchange(from[i], from[i - 1]);
                }
            }
        }
        put<HAS_VALUES>(start, count, own, from);
    }

    // Merges the runs `start..middle` and `middle..end` in place. This thread makes the `ITEMS`
    // results that follow the first `skipped`. The whole block calls it.
    template <bool HAS_VALUES>
    __device__ void merge(unsigned start, unsigned middle, unsigned end, unsigned skipped) {
        unsigned count = count_from(start + skipped, end, ITEMS);
        K own[ITEMS];
        unsigned from[ITEMS];
        if (count > 0) {
            unsigned left = start + skipped - min(skipped, end - middle), most = min(start + skipped, middle);
            while (left < most) {
                unsigned probe = (left + most) / 2;
                if (precedes(keys[middle + start + skipped - 1 - probe], keys[probe])) most = probe;
                else left = probe + 1;
            }
            unsigned right = middle + start + skipped - left;
            K left_key = keys[min(left, end - 1)], right_key = keys[min(right, end - 1)];
#pragma unroll
            for (unsigned i = 0; i < ITEMS; i++) {
                bool takes_right = right < end && (left >= middle || precedes(right_key, left_key));
                unsigned taken = takes_right ? right++ : left++;
                own[i] = takes_right ? right_key : left_key;
                if (HAS_VALUES) from[i] = origins[min(taken, end - 1)];
                K following = keys[min(taken + 1, end - 1)];
                if (takes_right) right_key = following;
                else left_key = following;
            }
        }
        __syncthreads();
        put<HAS_VALUES>(start + skipped, count, own, from);
        __syncthreads();
    }

    // Writes out the first `len` keys and their values, which may be going back where they came from.
    template <bool HAS_VALUES, class V, class Source>
    __device__ void store(T* keys_out, const V* values, V* values_out, unsigned len, Source source_of, sort_keys<T> order) {
        V carried[ITEMS];
        if (HAS_VALUES) {
#pragma unroll
            for (unsigned i = 0; i < ITEMS; i++) {
                carried[i] = values[source_of(origins[min(i * THREADS + threadIdx.x, len - 1)])];
            }
            __syncthreads();
        }
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            unsigned at = i * THREADS + threadIdx.x;
            if (at >= len) break;
            keys_out[at] = order.element_of(keys[at]);
            if (HAS_VALUES) values_out[at] = carried[i];
        }
    }

    template <bool HAS_VALUES>
    __device__ void put(unsigned start, unsigned count, const K (&own)[ITEMS], const unsigned (&from)[ITEMS]) {
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            if (i < count) keys[start + i] = own[i];
            if (i < count && HAS_VALUES) origins[start + i] = from[i];
        }
    }

    template <class Either>
    __device__ static void exchange(Either& a, Either& b) {
        Either former = a;
        a = b;
        b = former;
    }
};

// How many of the first `count` results of a merge come from its left run. A warp searches together.
template <class K>
__device__ size_t taken_from_left(const K* left, size_t left_len, size_t right_len, size_t count, sort_keys<K> order) {
    size_t low = count - least(count, right_len), high = least(count, left_len);
    while (low < high) {
        size_t step = (high - low + WARP - 1) / WARP, probe = low + (lane() + 1) * step - 1;
        bool is_taken = probe < high &&
                        !order.precedes(order.key_of(left[left_len + count - 1 - probe]), order.key_of(left[probe]));
        unsigned leading = __clz(~__brev(__ballot_sync(ALL_LANES, is_taken)));
        low += leading * step;
        high = least(high, low + step - 1);
    }
    return low;
}

// With a `run` of 0, sorts each tile of each row of `keys`, where a row that is shorter than a tile has
// `group` threads. Otherwise merges each row's runs of that length in pairs. The results go to the spares
// if `to_spare`, and a merge reads from the other side.
template <class Key, class Value, bool HAS_VALUES>
__global__ void __launch_bounds__(THREADS)
merge_sort(slice<Key> keys, slice<Value> values, slice<Key> spare_keys, slice<Value> spare_values, size_t row_len,
           unsigned group, size_t run, bool to_spare, bool descending) {
    using K = value_of<Key>;
    using V = value_of<Value>;
    using tile_of_block = merge_tile<K>;
    constexpr unsigned TILE = tile_of_block::SIZE;
    __shared__ tile_of_block tile;
    __shared__ size_t splits[2];
    const sort_keys<K> order(descending);

    unsigned tiles = (row_len + TILE - 1) / TILE, rows = THREADS / group;
    size_t row_start = size_t(blockIdx.x / tiles) * rows * row_len, in_row = size_t(blockIdx.x % tiles) * TILE;
    unsigned piece = count_from(in_row, row_len, TILE);
    unsigned len = count_from(row_start + in_row, keys.size(), rows * piece);
    bool from_spare = run > 0 && !to_spare;
    const K* keys_in = start_of(from_spare ? spare_keys : keys) + row_start;
    const V* values_in = start_of(from_spare ? spare_values : values) + row_start;
    K* keys_out = start_of(to_spare ? spare_keys : keys) + row_start + in_row;
    V* values_out = start_of(to_spare ? spare_values : values) + row_start + in_row;

    // The tile holds `left_len` keys from `left` on, and then those from `right` on.
    size_t left = in_row, right = 0;
    unsigned left_len = len;
    if (run > 0) {
        size_t pair = in_row - in_row % (2 * run), merged = in_row - pair;
        size_t left_run = least(run, row_len - pair), right_run = least(run, row_len - pair - left_run);
        if (warp() < 2) {
            size_t split = taken_from_left(keys_in + pair, left_run, right_run, merged + warp() * len, order);
            if (lane() == 0) splits[warp()] = split;
        }
        __syncthreads();
        size_t right_taken = merged - splits[0];
        left = pair + splits[0];
        right = pair + left_run + right_taken;
        left_len = max(count_from(splits[0], splits[1], len), len - count_from(right_taken, right_run, len));
    }
    auto source_of = [&](unsigned at) { return at < left_len ? left + at : right + (at - left_len); };
    tile.load(keys_in, len, source_of, order);

    unsigned member = threadIdx.x % group;
    unsigned start = min(threadIdx.x / group * piece, len), end = min(start + piece, len);
    if (run == 0) {
        unsigned own = start + member * ITEMS;
        tile.template sort_own<HAS_VALUES>(own, count_from(own, end, ITEMS));
        __syncthreads();
    }
#pragma unroll 1
    for (unsigned width = run > 0 ? group / 2 : 1; width < group; width *= 2) {
        unsigned in_pair = member & (2 * width - 1), pair = min(start + (member - in_pair) * ITEMS, end);
        unsigned middle = run > 0 ? left_len : min(pair + width * ITEMS, end);
        tile.template merge<HAS_VALUES>(pair, middle, min(pair + 2 * width * ITEMS, end), in_pair * ITEMS);
    }
    tile.template store<HAS_VALUES>(keys_out, values_in, values_out, len, source_of, order);
}

}  // namespace algorithms
