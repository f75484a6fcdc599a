// The overloads that the host's <cmath> adds under nvcc: integers and mixed types count as `double`.
//
// They would also change some calls that NVRTC resolves by itself, so only a program that does not
// compile without them gets them.
#pragma once

#define CUDA_RT_LIKE_NVCC

// It only silences warnings of the host's compiler.
#define __extension__

// A hint without effect in older code, which C++17 took away.
#define register

namespace cuda_rt {
template <class Other> struct promoted {};
template <> struct promoted<float> { typedef float type; };
template <> struct promoted<double> { typedef double type; };
template <class Other> struct integer {};
#define CUDA_RT_INTEGER(Integer)                                   \
    template <> struct promoted<Integer> { typedef double type; }; \
    template <> struct integer<Integer> { typedef double type; };
CUDA_RT_INTEGER(bool) CUDA_RT_INTEGER(char) CUDA_RT_INTEGER(signed char)
CUDA_RT_INTEGER(unsigned char) CUDA_RT_INTEGER(short) CUDA_RT_INTEGER(unsigned short)
CUDA_RT_INTEGER(int) CUDA_RT_INTEGER(unsigned) CUDA_RT_INTEGER(long) CUDA_RT_INTEGER(unsigned long)
CUDA_RT_INTEGER(long long) CUDA_RT_INTEGER(unsigned long long)
#undef CUDA_RT_INTEGER

template <class Left, class Right>
using joint = decltype(typename promoted<Left>::type() + typename promoted<Right>::type());
}

#define CUDA_RT_UNARY(name)  \
    template <class Integer> \
    __device__ typename cuda_rt::integer<Integer>::type name(Integer x) { return name(double(x)); }
CUDA_RT_UNARY(acos) CUDA_RT_UNARY(acosh) CUDA_RT_UNARY(asin) CUDA_RT_UNARY(asinh)
CUDA_RT_UNARY(atan) CUDA_RT_UNARY(atanh) CUDA_RT_UNARY(cbrt) CUDA_RT_UNARY(ceil) CUDA_RT_UNARY(cos)
CUDA_RT_UNARY(cosh) CUDA_RT_UNARY(erf) CUDA_RT_UNARY(erfc) CUDA_RT_UNARY(exp) CUDA_RT_UNARY(exp2)
CUDA_RT_UNARY(expm1) CUDA_RT_UNARY(fabs) CUDA_RT_UNARY(floor) CUDA_RT_UNARY(lgamma)
CUDA_RT_UNARY(log) CUDA_RT_UNARY(log10) CUDA_RT_UNARY(log1p) CUDA_RT_UNARY(log2)
CUDA_RT_UNARY(logb) CUDA_RT_UNARY(nearbyint) CUDA_RT_UNARY(rint) CUDA_RT_UNARY(round)
CUDA_RT_UNARY(sin) CUDA_RT_UNARY(sinh) CUDA_RT_UNARY(sqrt) CUDA_RT_UNARY(tan) CUDA_RT_UNARY(tanh)
CUDA_RT_UNARY(tgamma) CUDA_RT_UNARY(trunc)
#undef CUDA_RT_UNARY

#define CUDA_RT_BINARY(name)                                                     \
    template <class Left, class Right, class Joint = cuda_rt::joint<Left, Right>> \
    __device__ Joint name(Left x, Right y) { return name(Joint(x), Joint(y)); }
CUDA_RT_BINARY(atan2) CUDA_RT_BINARY(copysign) CUDA_RT_BINARY(fdim) CUDA_RT_BINARY(fmax)
CUDA_RT_BINARY(fmin) CUDA_RT_BINARY(fmod) CUDA_RT_BINARY(hypot) CUDA_RT_BINARY(nextafter)
CUDA_RT_BINARY(remainder) CUDA_RT_BINARY(pow)
#undef CUDA_RT_BINARY

template <class Left, class Right, class Third, class Joint = cuda_rt::joint<cuda_rt::joint<Left, Right>, Third>>
__device__ Joint fma(Left x, Right y, Third z) { return fma(Joint(x), Joint(y), Joint(z)); }

// nvcc includes these by itself.
#include <cuda_rt/std/algorithm.h>
#include <cuda_rt/std/math.h>
#include <cuda_rt/std/stdlib.h>
