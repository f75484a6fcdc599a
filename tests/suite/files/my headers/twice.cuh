#pragma once
#include "../résumé.cuh"

__device__ inline int twice(int x) { return 2 * x; }

#ifdef BREAK_TWICE
#error broken on purpose
#endif
