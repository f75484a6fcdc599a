// Keeps the elements that pass a test, in order. A warp packs its own in shared memory, and writes
// them out in one run once it knows how many came before.
#include "tile_tree.cuh"

namespace algorithms {

// `select.rs` has the same numbers.
enum : unsigned { FLAGGED, FIRST_OF_RUN, USERS_TEST };

#ifdef EXPRESSION
template <class T>
__device__ bool users_predicate(const T x, const T previous, const size_t i) {
    return bool(EXPRESSION);
}
#endif

template <unsigned TEST, class T>
__device__ bool passes(T x, T previous, size_t index, unsigned char flag) {
#ifdef EXPRESSION
    return users_predicate(x, previous, index);
#else
    if constexpr (TEST == FLAGGED) return flag != 0;
    else return index == 0 || bit_cast<bits_of<T>>(x) != bit_cast<bits_of<T>>(previous);
#endif
}

// A thread loads `ITEMS` elements together, `rounds` times, which is at most `ROUNDS`.
template <class Element, unsigned TEST, bool KEEPS_REST>
__global__ void __launch_bounds__(THREADS)
select(slice<const Element> x, slice<const bool> flags, unsigned rounds, slice<Element> passed, slice<Element> rest,
       slice<size_t> count, slice<word64> zeros) {
    using T = value_of<Element>;
    constexpr unsigned WARPS = THREADS / WARP, ROUND = ITEMS * WARP, ROOM = ROUNDS * ROUND;
    // A warp's elements that passed ascend from the start of its part, and the rest descend from the end.
    __shared__ uninitialized<T, WARPS * ROOM> staged;
    __shared__ unsigned of_warp[WARPS];

    // The bounds change nothing, but show the guards of a checked kernel that they have nothing to test.
    auto part = [&](unsigned at) -> T& { return staged[min(warp(), WARPS - 1) * ROOM + min(at, ROOM - 1)]; };
    size_t first = (size_t(blockIdx.x) * WARPS + warp()) * (rounds * ROUND);
    unsigned len = count_from(first, x.size(), rounds * ROUND), kept = 0;
    auto round = [&](unsigned start, bool is_whole) {
        size_t index = first + start + lane();
        const T* source = start_of(x) + index;
        const unsigned char* flag = reinterpret_cast<const unsigned char*>(flags.data()) + index;
        T items[ITEMS], previous[ITEMS];
        unsigned char flagged[ITEMS] = {};
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            // Lanes past the end read the last element again.
            int at = is_whole ? i * WARP : int(min(start + i * WARP + lane(), len - 1) - start - lane());
            items[i] = source[at];
            previous[i] = source[(i > 0 && is_whole) || index + at > 0 ? at - 1 : at];
            if (TEST == FLAGGED) flagged[i] = flag[at];
        }
#pragma unroll
        for (unsigned i = 0; i < ITEMS; i++) {
            unsigned place = start + i * WARP + lane();
            bool keeps = (is_whole || place < len) && passes<TEST>(items[i], previous[i], index + i * WARP, flagged[i]);
            unsigned keeping = __ballot_sync(ALL_LANES, keeps);
            unsigned rank = kept + __popc(keeping & earlier_lanes());
            if (keeps || KEEPS_REST) part(keeps ? rank : ROOM - 1 - (place - rank)) = items[i];
            kept += __popc(keeping);
        }
    };
    unsigned start = 0;
#pragma unroll 1
    for (; start + ROUND <= len; start += ROUND) round(start, true);
    if (start < len) round(start, false);
    if (lane() == 0) of_warp[warp()] = kept;
    __syncthreads();

    tile_tree<addition, size_t, SPACING> tree{zeros.data(), gridDim.x, blockIdx.x, 0};
    unsigned earlier_warps = from_lane(first_warps<addition>(of_warp, warp(), 0u), 0);
    if (warp() == WARPS - 1) tree.publish(earlier_warps + kept);
    size_t before = tree.before() + earlier_warps;

    T* target = start_of(passed) + before;
#pragma unroll 8
    for (unsigned i = lane(); i < kept; i += WARP) target[i] = part(i);
    if (KEEPS_REST) {
        target = start_of(rest) + (first - before);
#pragma unroll 8
        for (unsigned i = lane(); i < len - kept; i += WARP) target[i] = part(ROOM - 1 - i);
    }
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == THREADS - 1) *count.data() = before + kept;
}

}  // namespace algorithms
