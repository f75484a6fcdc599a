// The bytes of a key, as the digits of radix sorts and selections.
#pragma once
#include "warps.cuh"

namespace algorithms {

constexpr unsigned DIGITS = 256;

template <class Key>
__device__ __forceinline__ unsigned digit_of(Key key, unsigned place) {
    if constexpr (sizeof(Key) == 4) return __byte_perm(key, 0, 0x4440 + place);
    else return unsigned(key >> 8 * place) % DIGITS;
}

}  // namespace algorithms
