// Takes the threads of an elementwise kernel to their elements.
//
// One kernel has every walk, and its plan chooses. So a kernel is compiled once, whatever shapes it
// meets. Where it can, a thread takes a run: whole packs, evenly spaced, which are loaded together.
// Elsewhere it takes one pack at a time, which needs few registers and works for all strides.
#pragma once
#include "cuda_rt/elementwise/operands.cuh"

namespace cuda_rt {
namespace elementwise {

// With `is_staging`, the whole block must call it.
template <class Grain, class Body, class... Operands>
CUDA_RT_INLINE void visit_run(const plan<Grain>& plan, spot<Grain> at, bool is_staging, const Body& body,
                              Operands&... operands) {
    (operands.load_run(plan, at), ...);
    if (is_staging) (operands.turn(plan), ...);
    CUDA_RT_EACH(each, Grain::depth) {
        (operands.open(plan, at, each), ...);
        CUDA_RT_EACH(place, Grain::pack) body(operands.element(place)...);
        (operands.close(plan, at, true), ...);
        CUDA_RT_EACH(position, Grain::columns) at.offsets[position] += plan.columns[position].leap;
    }
}

// The body must not run for an element that is not there, since it may look something up by it.
template <class Grain, class Body, class... Operands>
CUDA_RT_INLINE void visit_pack(const plan<Grain>& plan, const spot<Grain>& at, unsigned length, const Body& body,
                               Operands&... operands) {
    if (length == Grain::pack) {
        (operands.load_pack(plan, at), ...);
        (operands.open(plan, at, 0), ...);
        CUDA_RT_EACH(place, Grain::pack) body(operands.element(place)...);
        (operands.close(plan, at, false), ...);
    } else if (Grain::pack > 1 && length != 0) {
#pragma unroll 1
        for (unsigned place = 0; place < Grain::pack; place++) {
            if (place < length) {
                (operands.open_one(plan, at, plan.tail_shift + place), ...);
                body(operands.element(0)...);
                (operands.close_one(plan, at, plan.tail_shift + place), ...);
            }
            (operands.next_place(), ...);
        }
    }
}

// The packs of a thread are a span apart, and consecutive threads take consecutive packs.
template <class Grain>
struct packs {
    // Finds one of the thread's packs, and gives its length.
    CUDA_RT_INLINE static unsigned find(const plan<Grain>& plan, unsigned each, spot<Grain>& at) {
        const count_t index = number(plan, each);
        const count_t pack = plan.template locate<0>(at, index, 1, plan.kept_end);
        return index < plan.kept_count ? plan.length_of(pack) : 0;
    }

    // Finds the start of the thread's run, and says whether it has one.
    CUDA_RT_INLINE static bool find_run(const plan<Grain>& plan, spot<Grain>& at) {
        const count_t pack = plan.template locate<0>(at, number(plan, 0), 1, plan.kept_end);
        return pack + plan.run_packs < plan.run_end && number(plan, Grain::depth - 1) < plan.kept_count;
    }

    CUDA_RT_INLINE static count_t number(const plan<Grain>& plan, unsigned each) {
        count_t spans = count_t(blockIdx.x) * threads + threadIdx.x;
        const count_t within = plan.span.take(spans);
        return (spans * Grain::depth + each) * plan.span.extent + within;
    }
};

// A block takes a tile of the first two axes. The runs of staged inputs go down it, and the others across.
template <class Grain>
struct tiles {
    enum : unsigned { down = Grain::tile_height / Grain::pack, across = Grain::tile_width / Grain::pack };
    count_t left, top;

    CUDA_RT_INLINE tiles(const plan<Grain>& plan, spot<Grain>& corner) {
        count_t tile = blockIdx.x;
        left = plan.axes[0].take(tile) * across;
        top = plan.axes[1].take(tile) * Grain::tile_height;
        plan.move(corner, 0, left);
        plan.move(corner, 1, top);
#pragma unroll 1
        for (unsigned slot = 2; slot < plan.kept_end; slot++) plan.move(corner, slot, plan.axes[slot].take(tile));
    }

    CUDA_RT_INLINE static unsigned find(const plan<Grain>& plan, unsigned each, spot<Grain>& at) {
        const tiles tile(plan, at);
        const unsigned number = each * threads + threadIdx.x;
        plan.move(at, 0, number % across);
        plan.move(at, 1, number / across);
        return tile.top + number / across < plan.tiled_rows ? plan.length_of(tile.left + number % across) : 0;
    }

    CUDA_RT_INLINE static bool find_run(const plan<Grain>& plan, spot<Grain>& at) {
        const tiles tile(plan, at);
        CUDA_RT_EACH(position, Grain::columns) {
            const column& own = plan.columns[position];
            const unsigned x = own.is_staged ? threadIdx.x / down : threadIdx.x % across * Grain::pack;
            const unsigned y = own.is_staged ? threadIdx.x % down * Grain::pack : threadIdx.x / across;
            at.offsets[position] += x * own.along + y * own.strides[1];
        }
        return tile.left + across <= plan.run_end && tile.top + Grain::tile_height <= plan.tiled_rows;
    }
};

// A kernel that takes no tiles has no size for them.
template <class Grain, bool = Grain::tile_width != 0> struct tiles_if_any : identity<tiles<Grain>> {};
template <class Grain> struct tiles_if_any<Grain, false> : identity<packs<Grain>> {};

template <class Grain, class Body, class... Operands>
CUDA_RT_INLINE void map(const plan<Grain>& plan, const Body& body, Operands&... operands) {
    typedef typename tiles_if_any<Grain>::type Tiles;
    const bool is_tiled = Grain::tile_width != 0 && plan.walk == walk::tiles;
    spot<Grain> at = plan.origin();
    if (is_tiled ? Tiles::find_run(plan, at) : packs<Grain>::find_run(plan, at)) {
        return elementwise::visit_run(plan, at, is_tiled, body, operands...);
    }
#pragma unroll 1
    for (unsigned each = 0; each < Grain::depth; each++) {
        at = plan.origin();
        const unsigned length = is_tiled ? Tiles::find(plan, each, at) : packs<Grain>::find(plan, each, at);
        elementwise::visit_pack(plan, at, length, body, operands...);
    }
}

// Each result has some lanes of a block, in each row of the grid. Along rows the packs lie on a
// reduced axis and make one result. Along columns they lie on a kept axis, and make one for each place.
//
// A grid of several rows leaves partial totals in `scratch`, for a second launch to finish. Which
// values meet, and in what order, follows from the plan alone.
template <class Grain, class Body, class... Operands>
CUDA_RT_INLINE void reduce(const plan<Grain>& plan, unsigned char* scratch, const Body& body, Operands&... operands) {
    const bool is_rows = plan.walk == walk::rows;
    const unsigned low_mask = (1u << plan.low_bits) - 1;
    const unsigned low = threadIdx.x & low_mask;
    const unsigned high = threadIdx.x >> plan.low_bits;
    const unsigned lanes = is_rows ? low_mask + 1 : threads >> plan.low_bits;
    const unsigned lane = is_rows ? low : high;
    const count_t kept = is_rows ? count_t(blockIdx.x) * (threads >> plan.low_bits) + high
                                 : (count_t(blockIdx.x) << plan.low_bits) + low;
    const bool exists = kept < plan.kept_count;
    const count_t end = exists ? plan.reduced_count : 0;

    spot<Grain> result = plan.origin();
    const count_t coordinate = plan.template locate<0>(result, kept, 2, plan.kept_end);
    const unsigned results = !exists ? 0 : is_rows ? 1 : plan.length_of(coordinate);

#if __CUDA_ARCH__ >= 900
    // The second launch gets as far as this while the first still runs.
    if (gridDim.y > 1) asm volatile("griddepcontrol.launch_dependents;");
    if (plan.is_finishing) asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    if (plan.is_finishing) {
#pragma unroll 2
        for (unsigned part = lane; part < static_cast<unsigned>(end); part += lanes) {
            (operands.gather(plan, scratch, is_rows ? kept * end + part : part * plan.kept_count + kept), ...);
        }
    } else {
        const unsigned round = lanes * Grain::depth;
        const count_t run_end = results == (is_rows ? 1 : Grain::pack) ? plan.run_end : 0;
        count_t first = blockIdx.y * round + lane;
#pragma unroll 1
        for (; first + (round - lanes) < run_end; first += gridDim.y * round) {
            spot<Grain> at = result;
            plan.move(at, 1, first);
            elementwise::visit_run(plan, at, false, body, operands...);
        }
#pragma unroll 1
        for (unsigned each = 1; first < end; each++) {
            spot<Grain> at = result;
            const count_t pack = plan.template locate<1>(at, first, plan.kept_end, plan.reduced_end);
            elementwise::visit_pack(plan, at, is_rows ? plan.length_of(pack) : results, body, operands...);
            first += each % Grain::depth == 0 ? (gridDim.y - 1) * round + lanes : lanes;
        }
    }

    if (is_rows) (operands.fold(), ...);
#pragma unroll 1
    for (unsigned place = 0; place < (is_rows ? 1 : Grain::pack); place++) {
        (operands.meet(is_rows ? low_mask : (threads - 1) & ~low_mask), ...);
        if (lane == 0 && gridDim.y == 1 && place < results) {
            (operands.write_result(plan, result, place), ...);
        } else if (lane == 0 && gridDim.y > 1 && exists) {
            const count_t position = is_rows ? kept * gridDim.y + blockIdx.y
                                             : (blockIdx.y * plan.kept_count + kept) * Grain::pack + place;
            (operands.write_partial(plan, scratch, position), ...);
        }
        (operands.next_place(), ...);
    }
}

}  // namespace elementwise
}  // namespace cuda_rt

// The names that generated code uses. Their prefix keeps them clear of the user's macros.

template <int... Constants> using cuda_rt_grain = cuda_rt::elementwise::grain<Constants...>;
template <class Element> using cuda_rt_sum = cuda_rt::elementwise::sum<Element>;
template <class Element> using cuda_rt_min = cuda_rt::elementwise::minimum<Element>;
template <class Element> using cuda_rt_max = cuda_rt::elementwise::maximum<Element>;
template <class Element> using cuda_rt_widened = typename cuda_rt::elementwise::widened<Element>::type;
template <class Grain, int Column, class Index> using cuda_rt_index = cuda_rt::elementwise::index<Grain, Column, Index>;

template <class Element, class Combine, class Start>
CUDA_RT_INLINE auto cuda_rt_expression(Combine combine, Start start) {
    return cuda_rt::elementwise::expression<Element, Combine, Start>{combine, start};
}

template <class Grain, int Column, class Element>
CUDA_RT_INLINE auto cuda_rt_input(cuda_rt::slice<const Element> memory) {
    return cuda_rt::elementwise::input<Grain, Column, Element>(memory.data());
}

template <class Grain, int Column, class Element>
CUDA_RT_INLINE auto cuda_rt_output(cuda_rt::slice<Element> memory) {
    return cuda_rt::elementwise::output<Grain, Column, Element>(memory.data());
}

template <class Grain, int Column, class Element, class Reduction>
CUDA_RT_INLINE auto cuda_rt_reduced(cuda_rt::slice<Element> memory, Reduction reduction) {
    return cuda_rt::elementwise::reduced<Grain, Column, Element, Reduction>(memory.data(), reduction);
}

template <class Grain, class Words>
CUDA_RT_INLINE const cuda_rt::elementwise::plan<Grain>& cuda_rt_as_plan(const Words& words) {
    static_assert(sizeof(Words) == sizeof(cuda_rt::elementwise::plan<Grain>), "the plan has another layout in Rust");
    return reinterpret_cast<const cuda_rt::elementwise::plan<Grain>&>(words);
}

template <class Grain, class Words, class Body, class... Operands>
CUDA_RT_INLINE void cuda_rt_map(const Words& plan, const Body& body, Operands&&... operands) {
    cuda_rt::elementwise::map(cuda_rt_as_plan<Grain>(plan), body, operands...);
}

template <class Grain, class Words, class Body, class... Operands>
CUDA_RT_INLINE void cuda_rt_reduce(const Words& plan, cuda_rt::slice<unsigned char> scratch, const Body& body,
                                   Operands&&... operands) {
    cuda_rt::elementwise::reduce(cuda_rt_as_plan<Grain>(plan), scratch.data(), body, operands...);
}

#undef CUDA_RT_EACH
#undef CUDA_RT_INLINE
