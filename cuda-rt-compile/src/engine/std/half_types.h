// Stands in for the headers of cuBLAS, PyTorch and the like, with the types that they bring.
#pragma once

#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
