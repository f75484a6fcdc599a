// A row of bf16 that is spread over the registers of a block.
#pragma once
#include <cuda_bf16.h>

#include "blocks.cuh"

// `ALIGNED` promises that the row starts and ends on multiples of 16 bytes. That leaves out the
// code for single elements, which frees the registers for twice as many threads.
template <unsigned PACKS, bool ALIGNED>
struct Row {
    using Halves = Pack<__nv_bfloat16>;
    static constexpr unsigned SIZE = PACKS * Halves::SIZE;
    // This thread's share, of `SIZE` elements.
    Halves packs[PACKS];

    // Neighbouring threads hold neighbouring packs.
    __device__ static unsigned column_of(unsigned pack) {
        return (pack * blockDim.x + threadIdx.x) * Halves::SIZE;
    }

    __device__ Row(const __nv_bfloat16* row, unsigned columns, float padding = 0) {
        // A bf16 is the upper half of a float.
        unsigned pair = __float_as_uint(padding) >> 16 | __float_as_uint(padding) & 0xffff0000;
#pragma unroll
        for (unsigned p = 0; p < PACKS; p++) {
            packs[p].bits = {pair, pair, pair, pair};
            if (!ALIGNED) packs[p] = Halves::load(row, column_of(p), columns, padding);
            else if (column_of(p) < columns) packs[p] = Halves::load_whole(row + column_of(p));
        }
    }

    __device__ float operator[](unsigned i) const {
        unsigned pair = reinterpret_cast<const unsigned*>(packs)[i / 2];
        return __uint_as_float(i % 2 ? pair & 0xffff0000 : pair << 16);
    }

    // Writes `value(i)` for each element `i` of this thread's share.
    template <class Value>
    __device__ static void store(__nv_bfloat16* row, unsigned columns, Value value) {
#pragma unroll
        for (unsigned p = 0; p < PACKS; p++) {
            Halves pack;
            // One instruction rounds two values.
            auto pairs = reinterpret_cast<__nv_bfloat162*>(&pack);
            for (unsigned i = 0, at = p * Halves::SIZE; i < Halves::SIZE / 2; i++, at += 2) {
                pairs[i] = __floats2bfloat162_rn(value(at), value(at + 1));
            }
            if (!ALIGNED) pack.store(row, column_of(p), columns);
            else if (column_of(p) < columns) pack.store_whole(row + column_of(p));
        }
    }
};
