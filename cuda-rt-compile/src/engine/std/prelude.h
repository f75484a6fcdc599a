// What code written for nvcc uses without including anything.
#pragma once

#include <cuda_rt/std/float.h>
#include <cuda_rt/std/limits.h>
#include <cuda_rt/std/math_constants.h>
#include <cuda_rt/std/stddef.h>
#include <cuda_rt/std/stdint.h>

// On Linux, nvcc's own includes bring <sys/types.h>.
typedef ptrdiff_t ssize_t;
typedef unsigned char u_char;
typedef unsigned short u_short;
typedef unsigned int u_int;
typedef unsigned long u_long;
typedef unsigned char u_int8_t;
typedef unsigned short u_int16_t;
typedef unsigned int u_int32_t;
typedef unsigned long long u_int64_t;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
