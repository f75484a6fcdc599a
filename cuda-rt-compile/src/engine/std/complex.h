// Stands in for <complex>, with CCCL's version.
#pragma once

#include <cuda/std/complex>
#include <cuda_rt/std/cccl.h>

// A name that <cmath> puts in `std` hides CCCL's, so these pass complex numbers on. They are less
// special than CCCL's own, which an unqualified call therefore still picks.
namespace std {
using ::cuda::std::complex;
using ::cuda::std::arg; using ::cuda::std::conj; using ::cuda::std::imag; using ::cuda::std::norm;
using ::cuda::std::polar; using ::cuda::std::proj; using ::cuda::std::real;

#define CUDA_RT_PASS_ON(name)                                         \
    template <class Complex, class = decltype(Complex().imag())>      \
    __device__ auto name(const Complex& z) { return ::cuda::std::name(z); }
CUDA_RT_PASS_ON(abs) CUDA_RT_PASS_ON(acos) CUDA_RT_PASS_ON(acosh) CUDA_RT_PASS_ON(asin)
CUDA_RT_PASS_ON(asinh) CUDA_RT_PASS_ON(atan) CUDA_RT_PASS_ON(atanh) CUDA_RT_PASS_ON(cos)
CUDA_RT_PASS_ON(cosh) CUDA_RT_PASS_ON(exp) CUDA_RT_PASS_ON(log) CUDA_RT_PASS_ON(log10)
CUDA_RT_PASS_ON(sin) CUDA_RT_PASS_ON(sinh) CUDA_RT_PASS_ON(sqrt) CUDA_RT_PASS_ON(tan)
CUDA_RT_PASS_ON(tanh)
#undef CUDA_RT_PASS_ON

template <class Complex, class Exponent, class = decltype(Complex().imag())>
__device__ auto pow(const Complex& z, const Exponent& power) { return ::cuda::std::pow(z, power); }
}
