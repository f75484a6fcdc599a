// What the kernels need to know of a number type.
//
// Types here have lower-case names, which keeps them clear of those that users' structs bring.
#pragma once

namespace algorithms {

template <bool FIRST, class A, class B> struct choice { using type = A; };
template <class A, class B> struct choice<false, A, B> { using type = B; };
template <bool FIRST, class A, class B> using choose = typename choice<FIRST, A, B>::type;

template <class T> constexpr bool IS_INTEGER = false;
template <size_t BYTES> struct unsigned_of;

#define ALGORITHMS_INTEGER(name) \
    template <> constexpr bool IS_INTEGER<signed name> = true; \
    template <> constexpr bool IS_INTEGER<unsigned name> = true;
#define ALGORITHMS_WIDTH(name) \
    ALGORITHMS_INTEGER(name) \
    template <> struct unsigned_of<sizeof(name)> { using type = unsigned name; };

ALGORITHMS_WIDTH(char)
ALGORITHMS_WIDTH(short)
ALGORITHMS_WIDTH(int)
ALGORITHMS_INTEGER(long)
ALGORITHMS_WIDTH(long long)
#ifdef __CUDACC_RTC_INT128__
ALGORITHMS_WIDTH(__int128)
#endif

using word64 = unsigned long long;

// The unsigned integer with the size of `T`, and the same but no narrower than a register.
template <class T> using bits_of = typename unsigned_of<sizeof(T)>::type;
template <class T> using wide_bits_of = choose<(sizeof(T) < 4), unsigned, bits_of<T>>;

// What sums of `T` are kept in.
template <class T> using widened = choose<!IS_INTEGER<T> && (sizeof(T) < 4), float, T>;

template <class To, class From>
__device__ __forceinline__ To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
__device__ __forceinline__ T least(T a, T b) { return b < a ? b : a; }

// Maps numbers to unsigned keys that ascend as they do, or as they descend. Floats are in the
// order of Rust's `total_cmp`.
template <class T>
struct key_order {
    using key = wide_bits_of<T>;
    static constexpr key ONES = bits_of<T>(~bits_of<T>(0)), SIGN = ONES ^ ONES >> 1;
    key flip;

    __device__ explicit key_order(bool descending) : flip(descending ? ONES : 0) {
        if constexpr (IS_INTEGER<T>) flip ^= T(-1) < T(1) ? SIGN : 0;
    }

    __device__ key key_of(T number) const {
        key bits = bit_cast<bits_of<T>>(number);
        if constexpr (!IS_INTEGER<T>) bits ^= bits & SIGN ? ONES : SIGN;
        return bits ^ flip;
    }

    __device__ T number_of(key bits) const {
        bits ^= flip;
        if constexpr (!IS_INTEGER<T>) bits ^= bits & SIGN ? SIGN : ONES;
        return bit_cast<T>(bits_of<T>(bits));
    }
};

}  // namespace algorithms
