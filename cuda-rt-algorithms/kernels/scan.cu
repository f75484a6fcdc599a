// A scan that reads and writes memory once. A block scans its tile in registers, and then adds all
// that comes before it.
#include "operators.cuh"
#include "tile_tree.cuh"

namespace algorithms {

// `Op`, made to start anew at the head of each segment.
template <class Op, bool SEGMENTED>
struct restarting {
    using value = typename Op::value;

    __device__ static value lift(value plain, bool) { return plain; }
    __device__ static value plain(value lifted) { return lifted; }
    __device__ static value combine(value a, value b) { return Op::combine(a, b); }
};

template <class Op>
struct restarting<Op, true> {
    struct value {
        typename Op::value since_head;
        unsigned has_head;
    };

    __device__ static value lift(typename Op::value plain, bool is_head) { return {plain, is_head}; }
    __device__ static typename Op::value plain(value lifted) { return lifted.since_head; }

    __device__ static value combine(value a, value b) {
        return {b.has_head ? b.since_head : Op::combine(a.since_head, b.since_head), a.has_head | b.has_head};
    }
};

// `heads` has a bit for each element, which is set if that starts a segment.
template <class Element, unsigned OP, bool SEGMENTED>
__global__ void __launch_bounds__(THREADS, BLOCKS)
scan(slice<const Element> x, slice<const unsigned> heads, value_of<Element> given_identity, bool exclusive,
     slice<Element> out, slice<word64> zeros) {
    using T = value_of<Element>;
    using inner = combiner<T, OP>;
    using op = restarting<inner, SEGMENTED>;
    using value = typename op::value;
    using elements = strip<T, PACKS>;
    constexpr unsigned WARPS = THREADS / WARP, PER_PACK = elements::PER_PACK;
    __shared__ uninitialized<value, WARPS> of_warp;

    const value identity = op::lift(inner::identity(given_identity), false);
    elements own((size_t(blockIdx.x) * WARPS + warp()) * elements::SIZE, x.size());
    own.load(start_of(x), given_identity);

    // What each element gets, counting from the start of its warp's strip.
    value scanned[PACKS][PER_PACK];
    value total = identity;
#pragma unroll
    for (unsigned p = 0; p < PACKS; p++) {
        size_t index = own.first + own.place(p, 0);
        unsigned head_bits = SEGMENTED && index < x.size() ? heads.data()[index / 32] >> index % 32 : 0;
        value running = identity;
#pragma unroll
        for (unsigned i = 0; i < PER_PACK; i++) {
            bool is_head = head_bits >> i & 1;
            value item = op::lift(inner::lift(own.packs[p].item[i], 0), is_head);
            value before = is_head ? op::lift(op::plain(identity), true) : running;
            running = i == 0 ? item : op::combine(running, item);
            scanned[p][i] = exclusive ? before : running;
        }
        value through = op::combine(total, warp_scan<op>(running));
        value before = from_below(through, 1);
        if (lane() == 0) before = total;
#pragma unroll
        for (value& item : scanned[p]) item = op::combine(before, item);
        total = from_lane(through, WARP - 1);
    }
    if (lane() == 0) of_warp[warp()] = total;
    __syncthreads();

    tile_tree<op, value, SPACING> tree{zeros.data(), gridDim.x, blockIdx.x, identity};
    value earlier_warps = from_lane(first_warps<op>(of_warp, warp(), identity), 0);
    if (warp() == WARPS - 1) tree.publish(op::combine(earlier_warps, total));
    value carry = op::combine(tree.before(), earlier_warps);

#pragma unroll
    for (unsigned p = 0; p < PACKS; p++) {
#pragma unroll
        for (unsigned i = 0; i < PER_PACK; i++) {
            own.packs[p].item[i] = inner::result(op::plain(op::combine(carry, scanned[p][i])));
        }
    }
    own.store(start_of(out));
}

}  // namespace algorithms
