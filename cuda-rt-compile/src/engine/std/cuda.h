// Stands in for <cuda.h>, whose functions are for the host, with the types that kernels take.
#pragma once

#include <cuda_rt/std/stdint.h>

#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)

typedef uint32_t cuuint32_t;
typedef uint64_t cuuint64_t;
typedef unsigned long long CUdeviceptr;
typedef unsigned long long CUtexObject;
typedef unsigned long long CUsurfObject;

typedef struct CUtensorMap_st {
    alignas(CUDA_VERSION >= 13000 ? 128 : 64) cuuint64_t opaque[16];
} CUtensorMap;
