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

    __device__ static float polynomial_(float, float constant) { return constant; }
    template <class... Floats>
    __device__ static float polynomial_(float x, float constant, Floats... higher) {
        return fmaf(polynomial_(x, higher...), x, constant);
    }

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

    // Two standard normal numbers, from two words, by Box and Muller's transform. Every step is rounded as
    // IEEE 754 says, so the bits depend on neither the GPU nor the compiler.
    __device__ float2 normal_pair() {
        // A number in (0, 1] is 2^exponent * (1 + rest), with the rest between -1/3 and 1/3.
        const int bits = __float_as_int(fmaf(float(next()), 1.0f / 4294967296.0f, 1.0f / 8589934592.0f));
        const int exponent = (bits - 0x3f2aaaab) & 0xff800000;
        const float rest = __fsub_rn(__int_as_float(bits - exponent), 1);
        // The polynomials interpolate -2 ln(1 + x) / x, sin(pi x) / x and cos(pi x) at Chebyshev nodes, to within 1e-7.
        const float of_rest = polynomial_(rest, -2.0f, 0.999998669f, -0.666665452f, 0.500158634f, -0.40014468f,
                                          0.328290408f, -0.281116253f, 0.307885435f, -0.274966183f);
        const float radius = __fsqrt_rn(fmaf(of_rest, rest, __fmul_rn(float(exponent), -1.38629436f / 8388608)));

        // The angle covers the right half of the circle, and the word's lowest bit mirrors it.
        const unsigned word = next();
        const float angle = __fmul_rn(float(int(word)), 1.0f / 4294967296.0f), square = __fmul_rn(angle, angle);
        const float sine = __fmul_rn(angle, polynomial_(square, 3.14159264f, -5.16771008f, 2.55007739f, -0.598290411f, 0.0776559123f));
        const float cosine = polynomial_(square, 0.999999953f, -4.9347928f, 4.05841079f, -1.33187297f, 0.219682424f);
        return {__uint_as_float(__float_as_uint(__fmul_rn(radius, cosine)) ^ word << 31), __fmul_rn(radius, sine)};
    }
};

}  // namespace cuda_rt
