// Stands in for the headers whose device functions NVRTC has built in, such as <stdio.h>.
#pragma once

#include <cuda_rt/std/stddef.h>

namespace std {
using ::abs; using ::free; using ::labs; using ::llabs; using ::malloc; using ::memcpy;
using ::memset; using ::printf;
}
