// Takes the threads of an elementwise kernel to their elements.
//
// One kernel has every walk, and its plan chooses. So a kernel is compiled once, whatever shapes it
// meets. The walks share the one place where the body runs, and differ in the spots that they bring.
#pragma once
#include "cuda_rt/elementwise/operands.cuh"

namespace cuda_rt {
namespace elementwise {

// Runs the body for the elements at the spots. With `is_staging`, the whole block must call it.
template <class Grain, class Body, class... Operands>
CUDA_RT_INLINE void visit(const plan<Grain>& plan, spot<Grain> (&at)[Grain::depth], bool is_staging,
                          const Body& body, Operands&... operands) {
    if (Grain::pack > 1 && plan.tail_length != 0) {
        CUDA_RT_EACH(each, Grain::depth) {
            if (at[each].length != plan.tail_length) continue;
#pragma unroll 1
            for (unsigned place = 0; place < Grain::pack; place++) {
                if (place < plan.tail_length) {
                    (operands.open_one(plan, at[each], plan.tail_shift + place), ...);
                    body(operands.element(0)...);
                    (operands.close_one(plan, at[each], plan.tail_shift + place), ...);
                }
                (operands.next_place(), ...);
            }
        }
    }

    // A spot without a whole pack loads another of this thread's, so that no branch parts the loads.
    spot<Grain> spare = at[0];
    CUDA_RT_EACH(each, Grain::depth) spare.unless_whole(at[each]);
    if (spare.length != Grain::pack) return;
    CUDA_RT_EACH(each, Grain::depth) {
        const unsigned length = at[each].length;
        at[each].unless_whole(spare);
        at[each].length = length;
    }
    (operands.load(plan, at, is_staging), ...);
    if (is_staging) (operands.turn(plan), ...);
    CUDA_RT_EACH(each, Grain::depth) {
        if (at[each].length != Grain::pack) continue;
        (operands.open(plan, at[each], each), ...);
        CUDA_RT_EACH(place, Grain::pack) body(operands.element(place)...);
        (operands.close(plan, at[each]), ...);
    }
}

// Consecutive threads take consecutive packs.
template <class Grain>
CUDA_RT_INLINE void find_packs(const plan<Grain>& plan, spot<Grain> (&at)[Grain::depth]) {
    const count_t first = count_t(blockIdx.x) * (Grain::depth * threads) + threadIdx.x;
    count_t indices[Grain::depth];
    CUDA_RT_EACH(each, Grain::depth) {
        at[each] = plan.origin();
        indices[each] = first + each * threads;
    }
    plan.template locate<0>(at, indices, 1, plan.kept_end);
    CUDA_RT_EACH(each, Grain::depth) {
        at[each].length = first + each * threads < plan.kept_count ? plan.length_of(indices[each]) : 0;
    }
}

// The block takes a tile of the first two axes. If all of that exists, the spots of staged inputs
// run down it, and the result is true.
template <class Grain>
CUDA_RT_INLINE bool find_tile(const plan<Grain>& plan, spot<Grain> (&at)[Grain::depth]) {
    enum : unsigned { down = Grain::tile_height / Grain::pack, across = Grain::tile_width / Grain::pack };
    count_t tile = blockIdx.x;
    const count_t left = plan.axes[0].take(tile) * across;
    const count_t top = plan.axes[1].take(tile) * Grain::tile_height;
    spot<Grain> corner = plan.origin();
    plan.move(corner, 0, left);
    plan.move(corner, 1, top);
#pragma unroll 1
    for (unsigned slot = 2; slot < plan.kept_end; slot++) plan.move(corner, slot, plan.axes[slot].take(tile));

    const bool is_whole = left + across <= plan.whole_packs && top + Grain::tile_height <= plan.tiled_rows;
    CUDA_RT_EACH(each, Grain::depth) {
        const unsigned number = each * threads + threadIdx.x;
        CUDA_RT_EACH(position, Grain::columns) {
            const column& own = plan.columns[position];
            const bool is_staged = is_whole && own.staged != access::none;
            const unsigned x = is_staged ? number / down : number % across * Grain::pack;
            const unsigned y = is_staged ? number % down * Grain::pack : number / across;
            at[each].offsets[position] = corner.offsets[position] + x * own.along + y * own.strides[1];
        }
        at[each].length = top + number / across < plan.tiled_rows ? plan.length_of(left + number % across) : 0;
    }
    return is_whole;
}

template <class Grain, class Body, class... Operands>
CUDA_RT_INLINE void map(const plan<Grain>& plan, const Body& body, Operands&... operands) {
    spot<Grain> at[Grain::depth];
    bool is_staging = false;
    if (Grain::tile_width == 0 || plan.walk == walk::packs) {
        elementwise::find_packs(plan, at);
    } else if constexpr (Grain::tile_width != 0) {
        is_staging = elementwise::find_tile(plan, at);
    }
    elementwise::visit(plan, at, is_staging, body, operands...);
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

    spot<Grain> result[] = {plan.origin()};
    count_t coordinate[] = {kept};
    plan.template locate<0>(result, coordinate, 2, plan.kept_end);
    const unsigned results = !exists ? 0 : is_rows ? 1 : plan.length_of(coordinate[0]);

    if (plan.is_finishing) {
#pragma unroll 2
        for (unsigned part = lane; part < static_cast<unsigned>(end); part += lanes) {
            (operands.gather(plan, scratch, is_rows ? kept * end + part : part * plan.kept_count + kept), ...);
        }
    } else {
        const unsigned round = lanes * Grain::depth;
#pragma unroll 1
        for (count_t first = blockIdx.y * round + lane; first < end; first += gridDim.y * round) {
            spot<Grain> at[Grain::depth];
            count_t indices[Grain::depth];
            CUDA_RT_EACH(each, Grain::depth) {
                at[each] = result[0];
                indices[each] = first + each * lanes;
            }
            plan.template locate<1>(at, indices, plan.kept_end, plan.reduced_end);
            CUDA_RT_EACH(each, Grain::depth) {
                at[each].length = first + each * lanes >= end ? 0 : is_rows ? plan.length_of(indices[each]) : results;
            }
            elementwise::visit(plan, at, false, body, operands...);
        }
    }

    if (is_rows) (operands.fold(), ...);
#pragma unroll 1
    for (unsigned place = 0; place < (is_rows ? 1 : Grain::pack); place++) {
        (operands.meet(is_rows ? low_mask : (threads - 1) & ~low_mask), ...);
        if (lane == 0 && gridDim.y == 1 && place < results) {
            (operands.write_result(plan, result[0], place), ...);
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
