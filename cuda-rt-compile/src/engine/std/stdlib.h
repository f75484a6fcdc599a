// Stands in for the headers whose device functions NVRTC has built in, such as <stdio.h>.
#pragma once

#include <cuda_rt/std/stddef.h>

// That of the host's `rand`, whose numbers a kernel may scale.
#ifndef RAND_MAX
#if defined(_WIN32) || defined(_WIN64)
#define RAND_MAX 0x7fff
#else
#define RAND_MAX 0x7fffffff
#endif
#endif

namespace std {
using ::abs; using ::free; using ::labs; using ::llabs; using ::malloc; using ::memcpy;
using ::memset; using ::printf;
}
