// What code written for nvcc uses without including anything.
#pragma once

#include <cuda_rt/std/float.h>
#include <cuda_rt/std/limits.h>
#include <cuda_rt/std/math_constants.h>
#include <cuda_rt/std/stddef.h>
#include <cuda_rt/std/stdint.h>

typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
