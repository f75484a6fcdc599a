// Stands in for <iterator>. The CUB of CUDA 12.0 to 12.4 counts on it for the other two as well.
#pragma once

#include <cuda/std/iterator>
#include <cuda/std/type_traits>
#include <cuda/std/utility>
#include <cuda_rt/std/cccl.h>
