// Stands in for <limits>, with CCCL's version.
#pragma once

#include <cuda/std/limits>

namespace std {
#ifdef CUDA_RT_LIKE_NVCC
// Only a template of `std`'s own can be specialised there.
template <class Number> struct numeric_limits : ::cuda::std::numeric_limits<Number> {};
#else
using ::cuda::std::numeric_limits;
#endif
}
