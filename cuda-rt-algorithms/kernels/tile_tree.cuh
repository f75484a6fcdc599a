// How the blocks of one launch combine their tiles' totals.
//
// Each tile publishes its total. The last of every 32 also publishes theirs, the last of every 1,024
// theirs, and so on. All that comes before a tile is then at most 31 nodes of each level, which a
// warp reads at once. Unlike a look-back that stops at the first complete prefix, the tree fixes
// which values meet, so floats round alike on every run.
//
// A block waits only for blocks with lower numbers, which a GPU has started before it.
#pragma once
#include "warps.cuh"

namespace algorithms {

constexpr unsigned LEVEL_BITS = 5, MAX_LEVELS = 7;

template <class Op, class Value, unsigned LEAST_WORDS>
struct tile_tree {
    using words = words_of<Value>;
    // Each word travels with a mark in one store, so no fence is needed.
    static constexpr word64 PUBLISHED = 1ull << 32;
    static constexpr unsigned NODE_WORDS = words::COUNT > LEAST_WORDS ? words::COUNT : LEAST_WORDS;

    // They start as zeros.
    volatile word64* nodes;
    unsigned tiles, tile;
    Value identity;

    // `scratch.rs` reserves as much.
    __device__ static size_t words_for(unsigned tiles) { return (size_t(tiles) + tiles / (WARP - 1)) * NODE_WORDS; }

    // Publishes what this tile completes. A whole warp calls it, and lane 0 has the tile's `total`.
    __device__ void publish(Value total) const {
        if (tile == tiles - 1) return;
        for (unsigned level = 0;; level++) {
            unsigned index = tile >> level * LEVEL_BITS;
            if (lane() == 0) {
                words parts(total);
#pragma unroll
                for (unsigned i = 0; i < words::COUNT; i++) node(level, index)[i] = marked(parts.word[i]);
            }
            if (index % WARP != WARP - 1) return;
            total = Op::combine(earlier_siblings(level), total);
        }
    }

    // The combination of all tiles before this one. The whole block calls it, once.
    __device__ Value before() const {
        __shared__ uninitialized<Value, MAX_LEVELS> of_level;
        unsigned levels = (32 - __clz(tile) + LEVEL_BITS - 1) / LEVEL_BITS;
        for (unsigned level = warp(); level < levels; level += blockDim.x / WARP) {
            Value siblings = earlier_siblings(level);
            if (lane() == 0) of_level[level] = siblings;
        }
        __syncthreads();
        Value all = identity;
#pragma unroll 1
        while (levels > 0) all = Op::combine(all, of_level[--levels]);
        return all;
    }

    // A move, and no arithmetic, since the word may be a struct's padding, which has no value.
    __device__ static word64 marked(unsigned word) {
        word64 both;
        asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(word), "r"(unsigned(PUBLISHED >> 32)));
        return both;
    }

    __device__ volatile word64* node(unsigned level, unsigned index) const {
        size_t position = index;
#pragma unroll 1
        for (unsigned below = 0; below < level; below++) position += tiles >> below * LEVEL_BITS;
        return nodes + position * NODE_WORDS;
    }

    // Gives lane 0 the combination of the nodes of `level` that come before this tile's, under one parent.
    __device__ Value earlier_siblings(unsigned level) const {
        unsigned index = tile >> level * LEVEL_BITS;
        Value sibling = identity;
        if (lane() < index % WARP) {
            volatile word64* source = node(level, index - index % WARP + lane());
            words parts;
            for (word64 marks = 0; !marks;) {
                marks = PUBLISHED;
#pragma unroll
                for (unsigned i = 0; i < words::COUNT; i++) {
                    word64 word = source[i];
                    parts.word[i] = unsigned(word);
                    marks &= word;
                }
            }
            sibling = parts.value();
        }
        return warp_reduce<Op>(sibling);
    }
};

// Gives lane 0 the combination of the first `count` warps' totals.
template <class Op, class Totals, class Value>
__device__ Value first_warps(Totals& totals, unsigned count, Value identity) {
    return warp_reduce<Op>(lane() < count ? totals[lane()] : identity);
}

}  // namespace algorithms
