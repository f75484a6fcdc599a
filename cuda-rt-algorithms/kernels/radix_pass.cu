// A pass of a radix sort, after Adinets and Merrill's Onesweep. It reads and writes the keys once.
//
// A block sorts its tile by one digit in shared memory, and finds where each digit's run goes by looking
// back at what the tiles before it have published.
#include "digits.cuh"

namespace algorithms {

// What the tiles publish of one digit: a count, under two bits of state.
//
// Each pass leaves all entries complete, and that state means stale to the next, so the board is
// cleared only before the first.
template <class Count>
struct digit_board {
    static constexpr unsigned SHIFT = 8 * sizeof(Count) - 2;
    static constexpr Count COUNT_BITS = (Count(1) << SHIFT) - 1;
    enum : unsigned { STALE, OWN_TILE, FROM_START };
    volatile Count* column;
    unsigned place;

    __device__ unsigned code(unsigned state) const { return (2 * place + state) % 4; }

    __device__ void publish(unsigned state, Count count) const {
        column[size_t(blockIdx.x) * DIGITS] = Count(code(state)) << SHIFT | (count & COUNT_BITS);
    }

    // Where this tile's run starts. Tiles finish far more often than a load returns, so the nearest
    // complete one is many back, and several are read at once.
    __device__ Count look_back() const {
        Count start = 0;
        for (int nearest = blockIdx.x - 1;; nearest -= WINDOW) {
            Count entries[WINDOW];
            auto read = [&](int back) { return column[size_t(max(nearest - back, 0)) * DIGITS]; };
#pragma unroll
            for (unsigned back = 0; back < WINDOW; back++) entries[back] = read(back);
#pragma unroll
            for (unsigned back = 0; back < WINDOW; back++) {
                Count entry = entries[back];
                while (entry >> SHIFT == code(STALE)) entry = read(back);
                start += entry & COUNT_BITS;
                if (entry >> SHIFT == code(FROM_START)) return start;
            }
        }
    }
};

// The sum of `count` over the digits before this thread's. The whole block calls it.
template <class Count>
__device__ Count of_lower_digits(bool has_digit, Count count, Count (&of_warp)[DIGITS / WARP]) {
    Count through = 0;
    if (has_digit) {
        through = warp_scan<addition>(count);
        if (lane() == WARP - 1) of_warp[warp()] = through;
    }
    __syncthreads();
    if (!has_digit) return 0;
#pragma unroll
    for (unsigned other = 0; other < DIGITS / WARP - 1; other++) through += other < warp() ? of_warp[other] : 0;
    return through - count;
}

// The lanes that have the same digit as this one.
__device__ __forceinline__ unsigned peers_of(unsigned digit) {
    unsigned peers = ALL_LANES;
#pragma unroll
    for (unsigned bit = 1; bit < DIGITS; bit *= 2) {
        // As C++ this takes more instructions, and the pass is bound by them.
        asm volatile("{ .reg .pred set; .reg .b32 same; and.b32 same, %1, %2; setp.ne.u32 set, same, 0;"
                     "  vote.sync.ballot.b32 same, set, 0xffffffff; @!set not.b32 same, same; and.b32 %0, %0, same; }"
                     : "+r"(peers) : "r"(digit), "r"(bit));
    }
    return peers;
}

// Takes the next place for each lane's digit from a warp's `next`, in the order of the lanes.
__device__ __forceinline__ unsigned take_in_order(unsigned* next, unsigned digit) {
    unsigned peers = peers_of(digit), at = next[digit] + __popc(peers & earlier_lanes());
    __syncwarp();
    if (peers >> lane() == 1) next[digit] = at + 1;
    __syncwarp();
    return at;
}

// Copies a value to shared memory: where the GPU can, without a register and without waiting.
template <class V>
__device__ __forceinline__ void start_copy(V* to, const V* from) {
#if __CUDA_ARCH__ >= 800
    if constexpr (alignof(V) >= 4) {
        constexpr unsigned PIECE = alignof(V) < 16 ? alignof(V) : 16;
#pragma unroll
        for (unsigned at = 0; at < sizeof(V); at += PIECE) {
            asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                         ::"r"(unsigned(__cvta_generic_to_shared(to)) + at),
                           "l"(__cvta_generic_to_global(from) + at), "n"(PIECE));
        }
    } else
#endif
    {
        *to = *from;
    }
}

__device__ __forceinline__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Moves `keys`, and `values` if there are any, to their places by one digit.
//
// Keys alone are first ranked by an atomic for each. That is stable only if the hardware serves the
// lanes in order, which nothing promises. So the block checks that its tile came out
// sorted, and otherwise does it again with votes.
template <class K, class Value, bool HAS_VALUES, class Count>
__global__ void __launch_bounds__(THREADS, BLOCKS)
move_by_digit(slice<const K> keys, slice<const Value> values, slice<K> keys_out, slice<Value> values_out,
              unsigned place, bool descending, slice<const word64> totals, slice<Count> board) {
    using V = value_of<Value>;
    using key = wide_bits_of<K>;
    constexpr unsigned WARPS = THREADS / WARP, TILE = THREADS * ITEMS;
    // An atomic is slow if more lanes than this share a digit.
    constexpr unsigned MOST_PEERS = 8;
    static_assert(THREADS >= DIGITS);
    extern __shared__ __align__(128) unsigned char staging[];
    auto* staged_keys = reinterpret_cast<bits_of<K>*>(staging);
    auto* staged_values = reinterpret_cast<V*>(staged_keys + TILE);
    __shared__ unsigned next[WARPS][DIGITS], tile_sums[DIGITS / WARP];
    __shared__ Count shifts[DIGITS], grid_sums[DIGITS / WARP];

    const key_order<K> order(descending);
    const digit_board<Count> entries{board.data() + threadIdx.x, place};
    const Count len = keys.size(), first = Count(blockIdx.x) * TILE + warp() * WARP * ITEMS + lane();
    const bool is_whole = len - Count(blockIdx.x) * TILE >= TILE, has_digit = from_lane(warp(), 0) < DIGITS / WARP;
    follow_previous_launch();

    for (bool votes = HAS_VALUES || !is_whole;; votes = true) {
        // Padding sorts last, and so lands past the end of the output.
        K numbers[ITEMS];
        auto load = [&](bool is_whole) {
#pragma unroll
            for (unsigned i = 0; i < ITEMS; i++) {
                bool exists = is_whole || first + i * WARP < len;
                numbers[i] = exists ? (keys.data() + first)[i * WARP] : order.number_of(order.ONES);
            }
        };
        is_whole ? load(true) : load(false);
        unsigned* own_next = next[warp()];
#pragma unroll
        for (unsigned digit = 0; digit < DIGITS; digit += WARP) own_next[digit + lane()] = 0;
        __syncwarp();
        key own[ITEMS];
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            own[i] = order.key_of(numbers[i]);
            atomicAdd(own_next + digit_of(own[i], place), 1);
        }
        __syncthreads();

        unsigned count = 0;
        if (has_digit) {
#pragma unroll
            for (unsigned other = 0; other < WARPS; other++) count += next[other][threadIdx.x];
            if (blockIdx.x > 0) entries.publish(entries.OWN_TILE, count);
        }
        Count start = 0;
        if (blockIdx.x == 0) {
            Count total = has_digit ? Count(totals.data()[place * DIGITS + threadIdx.x]) : 0;
            start = of_lower_digits(has_digit, total, grid_sums);
            if (has_digit) entries.publish(entries.FROM_START, start + count);
        }
        const unsigned start_in_tile = of_lower_digits(has_digit, count, tile_sums);
        if (has_digit) {
            unsigned running = start_in_tile;
#pragma unroll
            for (unsigned other = 0; other < WARPS; other++) {
                unsigned of_warp = next[other][threadIdx.x];
                next[other][threadIdx.x] = running;
                running += of_warp;
            }
        }
        __syncthreads();

        // The shuffle keeps the compiler from holding each key's counter in a register since the count.
        const unsigned same_place = from_lane(place, 0), sample = digit_of(own[0], same_place);
        if (HAS_VALUES || votes || __popc(__ballot_sync(ALL_LANES, sample == from_lane(sample, 0))) > MOST_PEERS) {
#pragma unroll
            for (unsigned i = 0; i < ITEMS; i++) {
                unsigned at = take_in_order(own_next, digit_of(own[i], same_place));
                staged_keys[at] = own[i];
                if (HAS_VALUES && first + i * WARP < len) {
                    start_copy(staged_values + at, start_of(values) + first + i * WARP);
                }
            }
        } else {
            // A store would hold back the atomics after it, so they go in batches.
            constexpr unsigned BATCH = ITEMS % 4 == 0 ? 4 : 1;
#pragma unroll
            for (unsigned batch = 0; batch < ITEMS; batch += BATCH) {
                unsigned at[BATCH];
#pragma unroll
                for (unsigned i = 0; i < BATCH; i++) at[i] = atomicAdd(own_next + digit_of(own[batch + i], same_place), 1);
#pragma unroll
                for (unsigned i = 0; i < BATCH; i++) staged_keys[at[i]] = own[batch + i];
            }
        }
        if (has_digit) {
            if (blockIdx.x > 0) {
                start = entries.look_back();
                entries.publish(entries.FROM_START, start + count);
            }
            shifts[threadIdx.x] = start - start_in_tile;
        }
        if (HAS_VALUES) finish_copies();
        __syncthreads();

        const unsigned unsorted_bits = 8 * (sizeof(key) - 1 - place);
        bool is_out_of_order = false;
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            unsigned at = i * THREADS + threadIdx.x;
            key moved = staged_keys[at];
            if (!HAS_VALUES && (i > 0 || at > 0)) {
                is_out_of_order |= key(staged_keys[at - 1]) << unsorted_bits > moved << unsorted_bits;
            }
            // This also holds if another thread has written the keys since they were counted.
            Count target = shifts[digit_of(moved, place)] + at;
            if (target < len) {
                keys_out.data()[target] = order.number_of(moved);
                if (HAS_VALUES) start_of(values_out)[target] = staged_values[at];
            }
        }
        if (HAS_VALUES || votes || !__syncthreads_or(is_out_of_order)) return;
    }
}

}  // namespace algorithms
