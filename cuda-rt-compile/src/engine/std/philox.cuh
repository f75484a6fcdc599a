// Random numbers for kernels: Philox4x32-10, of Salmon, Moraes, Dror and Shaw.
#pragma once

namespace cuda_rt {

// The four words that a counter and a key give.
__device__ __forceinline__ uint4 philox4x32(uint4 counter, uint2 key) {
#pragma unroll
    for (int round = 0; round < 10; round++) {
        const unsigned long long low = 0xD2511F53ull * counter.x, high = 0xCD9E8D57ull * counter.z;
        counter = {unsigned(high >> 32) ^ counter.y ^ key.x, unsigned(high), unsigned(low >> 32) ^ counter.w ^ key.y,
                   unsigned(low)};
        key = {key.x + 0x9E3779B9u, key.y + 0xBB67AE85u};
    }
    return counter;
}

// One of a seed's 2^64 sequences of words. Word `i` is word `i % 4` of the counter `(i / 4, sequence)`.
class philox {
    unsigned long long seed_, sequence_, position_;
    uint4 words_ = {};
    unsigned left_ = 0;

public:
    // Starts at word `4 * position`.
    __device__ philox(unsigned long long seed, unsigned long long sequence, unsigned long long position = 0)
        : seed_(seed), sequence_(sequence), position_(position) {}

    __device__ unsigned next() {
        if (left_ == 0) {
            words_ = philox4x32({unsigned(position_), unsigned(position_ >> 32), unsigned(sequence_), unsigned(sequence_ >> 32)},
                                {unsigned(seed_), unsigned(seed_ >> 32)});
            position_++;
            left_ = 4;
        }
        const unsigned word = words_.x;
        words_ = {words_.y, words_.z, words_.w, 0};
        left_--;
        return word;
    }

    // A multiple of 2^-24 in [0, 1), from one word.
    __device__ float uniform() { return float(next() >> 8) * (1.0f / 16777216); }

    // Two standard normal numbers, from two words, by Box and Muller's transform.
    __device__ float2 normal_pair() {
        const float nonzero = fmaf(float(next()), 1.0f / 4294967296.0f, 1.0f / 8589934592.0f);
        const float radius = sqrtf(-2 * logf(nonzero));
        float sine, cosine;
        sincospif(2 * uniform(), &sine, &cosine);
        return {__fmul_rn(radius, cosine), __fmul_rn(radius, sine)};
    }
};

}  // namespace cuda_rt
