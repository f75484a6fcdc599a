// How one launch of an elementwise kernel walks its operands. The runtime's `elementwise/plan.rs`
// fills this in, and says what each field means.
#pragma once
#include "cuda_rt/slice.cuh"

#define CUDA_RT_INLINE __device__ __forceinline__
#define CUDA_RT_EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

namespace cuda_rt {
namespace elementwise {

typedef unsigned long long count_t;
typedef long long offset_t;

enum : int { threads = 256, slots = 9 };

// The constants of one kernel: `Grain` in Rust.
template <int Columns, int Pack, int Depth, int TileWidth>
struct grain {
    enum : int { columns = Columns, pack = Pack, depth = Depth, tile_width = TileWidth };
    enum : int { tile_height = TileWidth ? threads * Depth * Pack / (TileWidth ? TileWidth : 1) : 0 };
};

enum class walk : unsigned { packs, tiles, rows, columns };
enum class access : unsigned { whole, repeated, apart };

struct axis {
    count_t extent, multiplier, shift;

    // Divides `index` by the extent, and gives the remainder.
    CUDA_RT_INLINE count_t take(count_t& index) const {
        const count_t quotient = __umul64hi(2 * index, multiplier) >> static_cast<unsigned>(shift);
        const count_t remainder = index - quotient * extent;
        index = quotient;
        return remainder;
    }
};

struct column {
    offset_t origin, along, leap;
    elementwise::access access;
    unsigned is_staged;
    count_t partials;
    offset_t strides[slots];
};

// Where a pack starts in each column.
template <class Grain>
struct spot {
    offset_t offsets[Grain::columns];
};

template <class Grain>
struct plan {
    typedef elementwise::spot<Grain> spot;

    elementwise::walk walk;
    unsigned is_finishing, kept_end, reduced_end, low_bits, tail_length;
    count_t kept_count, reduced_count, whole_packs, tiled_rows, run_end, run_packs;
    offset_t spacing, tail_shift;
    axis span, axes[slots];
    column columns[Grain::columns];

    CUDA_RT_INLINE spot origin() const {
        spot at = {};
        CUDA_RT_EACH(each, Grain::columns) at.offsets[each] = columns[each].origin;
        return at;
    }

    CUDA_RT_INLINE void move(spot& at, unsigned slot, count_t steps) const {
        CUDA_RT_EACH(each, Grain::columns) {
            at.offsets[each] += static_cast<offset_t>(steps * columns[each].strides[slot]);
        }
    }

    // Moves to `index` among the axes in the slot `First` and in those from `begin` to `end`, and
    // gives the coordinate on the first of them.
    template <int First>
    CUDA_RT_INLINE count_t locate(spot& at, count_t index, unsigned begin, unsigned end) const {
        count_t first = index;
        if (begin < end) {
            first = axes[First].take(index);
#pragma unroll 1
            for (unsigned slot = begin; slot < end - 1; slot++) move(at, slot, axes[slot].take(index));
            move(at, end - 1, index);
        }
        move(at, First, first);
        return first;
    }

    // How many elements the pack with this coordinate has.
    CUDA_RT_INLINE unsigned length_of(count_t pack) const {
        return pack < whole_packs ? Grain::pack : pack == whole_packs ? tail_length : 0;
    }
};

}  // namespace elementwise
}  // namespace cuda_rt
