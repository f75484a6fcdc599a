// Fills an array from a generator whose position lies in device memory, so that a graph's replay
// goes on where the last one stopped. Each counter gives a fixed group of elements, whatever the grid.
#include <cuda_rt/philox.cuh>
#include "warps.cuh"

namespace algorithms {

// `random.rs` has the same numbers.
enum : unsigned { UNIFORM, NORMAL, INTEGERS };

// The elements that one counter gives.
template <class T> using drawn = pack<T, sizeof(T) < 4 ? 4 : 16 / sizeof(T)>;

// The lower words come first.
template <class Bits>
__device__ Bits next_bits(cuda_rt::philox& generator) {
    Bits bits = 0;
#pragma unroll
    for (unsigned shift = 0; shift < 8 * sizeof(Bits); shift += 32) bits |= Bits(generator.next()) << shift;
    return bits;
}

// A multiple of 2^-digits in [0, 1), which `T` holds exactly.
template <class T>
__device__ T next_uniform(cuda_rt::philox& generator, unsigned digits) {
    using bits = wide_bits_of<T>;
    using real = widened<T>;
    return T(real(next_bits<bits>(generator) >> (8 * sizeof(bits) - digits)) * (1 / real(bits(1) << digits)));
}

template <class T, unsigned KIND>
__device__ drawn<T> draw(word64 seed, word64 position, unsigned digits, T low, T high) {
    cuda_rt::philox generator(seed, 0, position);
    drawn<T> group;
    if constexpr (KIND == UNIFORM) {
#pragma unroll
        for (T& number : group.item) number = next_uniform<T>(generator, digits);
    } else if constexpr (KIND == NORMAL && sizeof(T) == 8) {
        double radius = sqrt(-2 * log(1 - next_uniform<double>(generator, digits))), sine, cosine;
        sincospi(2 * next_uniform<double>(generator, digits), &sine, &cosine);
        group = {{radius * cosine, radius * sine}};
    } else if constexpr (KIND == NORMAL) {
        float2 first = generator.normal_pair(), second = generator.normal_pair();
        group = {{T(first.x), T(first.y), T(second.x), T(second.y)}};
    } else {
        // Bits above the last whole multiple of `count` would favour low numbers. They are drawn again,
        // from the same counter of the sequences after the first. A count of zero is the whole type's.
        using bits = wide_bits_of<T>;
        bits count = bits(high) - bits(low) + 1, greatest = count ? ~((0 - count) % count) : ~bits(0);
        unsigned missing = (1 << group.SIZE) - 1;
        for (word64 sequence = 0; missing; sequence++) {
            generator = cuda_rt::philox(seed, sequence, position);
#pragma unroll
            for (unsigned i = 0; i < group.SIZE; i++) {
                bits offered = next_bits<bits>(generator);
                if (missing >> i & 1) group.item[i] = T(bits(low) + (count ? offered % count : offered));
                if (offered <= greatest) missing &= ~(1u << i);
            }
        }
    }
    return group;
}

// `state` has the position, and a count of the blocks that have read it.
template <class T, unsigned KIND>
__global__ void __launch_bounds__(THREADS)
fill(word64 seed, slice<word64> state, unsigned digits, T low, T high, slice<T> out) {
    constexpr unsigned SIZE = drawn<T>::SIZE;
    __shared__ word64 start;
    volatile word64* position = state.data();
    size_t groups = (out.size() + SIZE - 1) / SIZE;
    if (threadIdx.x == 0) start = *position;
    __syncthreads();

    size_t whole = drawn<T>::can_start_at(out.data()) ? out.size() / SIZE : 0;
    for (size_t at = size_t(blockIdx.x) * THREADS + threadIdx.x; at < groups; at += size_t(gridDim.x) * THREADS) {
        drawn<T> group = draw<T, KIND>(seed, start + at, digits, low, high);
        T* target = out.data() + at * SIZE;
        if (at < whole) {
            group.store(target);
            continue;
        }
#pragma unroll
        for (unsigned i = 0; i < SIZE; i++) {
            if (at * SIZE + i < out.size()) target[i] = group.item[i];
        }
    }
    // The count wraps to zero by itself.
    unsigned* readers = reinterpret_cast<unsigned*>(state.data() + 1);
    if (threadIdx.x == 0 && atomicInc(readers, gridDim.x - 1) == gridDim.x - 1) *position = start + groups;
}

}  // namespace algorithms
