#include "include/step.cuh"

namespace ops {
template <class T> __global__ void advance(T* x) { *x += STEP; }
}

extern "C" __global__ void twice_u32(unsigned* x) { *x *= 2; }
extern "C" __global__ void twice_f32(float* x) { *x *= 2; }
