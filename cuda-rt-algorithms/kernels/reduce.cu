// Reduces each row in one launch. A block takes a tile, and a row's last block gathers the others'.
#include "operators.cuh"
#include "tile_tree.cuh"

namespace algorithms {

template <class Element, class Result, unsigned OP>
__global__ void __launch_bounds__(THREADS)
reduce(slice<const Element> x, size_t row_len, unsigned tiles, value_of<Element> given_identity, slice<Result> out,
       slice<word64> zeros) {
    using T = value_of<Element>;
    using op = combiner<T, OP>;
    using value = typename op::value;
    using elements = strip<T, PACKS>;
    using tree_of_row = tile_tree<op, value, 1>;
    constexpr unsigned WARPS = THREADS / WARP;
    __shared__ uninitialized<value, WARPS> of_warp;

    const value identity = op::identity(given_identity);
    unsigned row = blockIdx.x / tiles, tile = blockIdx.x % tiles;
    elements own((size_t(tile) * WARPS + warp()) * elements::SIZE, row_len);
    own.load(start_of(x) + row * row_len, given_identity);

    value total = identity;
#pragma unroll
    for (unsigned p = 0; p < PACKS; p++) {
        value of_pack = identity;
#pragma unroll
        for (unsigned i = 0; i < elements::PER_PACK; i++) {
            value item = op::lift(own.packs[p].item[i], own.first + own.place(p, i));
            if (OP > USERS && own.place(p, i) >= own.count) item = identity;
            of_pack = i == 0 ? item : op::combine(of_pack, item);
        }
        total = op::combine(total, op::COMMUTES ? of_pack : warp_reduce<op>(of_pack));
    }
    if (op::COMMUTES) total = warp_reduce<op>(total);
    if (lane() == 0) of_warp[warp()] = total;
    __syncthreads();

    tree_of_row tree{zeros.data() + row * tree_of_row::words_for(tiles), tiles, tile, identity};
    if (warp() == 0) {
        total = first_warps<op>(of_warp, WARPS, identity);
        tree.publish(total);
    }
    if (tile < tiles - 1) return;
    value before = tree.before();
    if (threadIdx.x == 0) start_of(out)[row] = op::result(op::combine(before, total));
}

}  // namespace algorithms
