// Uses the standard headers in ways that NVRTC alone refuses. Built with nvcc, it prints its results.
#include <inttypes.h>
#include <memory.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <type_traits>

using namespace std;

struct Fixed {};
namespace std {
template <> struct numeric_limits<Fixed> {
    enum { digits = 7 };
};
}

__global__ void results(double* out, float two, int three) {
#define RECORD(expression) *out++ = (expression), *out++ = sizeof(expression)
    RECORD(pow(two, 3.0));
    RECORD(pow(double(two), two));
    RECORD(pow(three, three));
    RECORD(float(pow(two, three)));  // NVRTC has an overload that gives a float, where nvcc gives a double.
    RECORD(std::pow(two, two));
    RECORD(std::sqrt(three * three));
    RECORD(floor(two + 0.5f));
    RECORD(fmax(two, 2.5));
    RECORD(abs(-three));
    RECORD(std::abs(-two));
    RECORD(max(two, 1.0f));
    RECORD(min(three, 7));
    RECORD(bool(isnan(two)));
    RECORD(int(numeric_limits<Fixed>::digits));
    RECORD(int(numeric_limits<short>::digits));
    RECORD((is_same<uint32_t, unsigned>::value));
    RECORD(int(sizeof(PRIu32)));
}

int main() {
    constexpr int COUNT = 34;
    double* out;
    cudaMallocManaged(&out, COUNT * sizeof(double));
    results<<<1, 1>>>(out, 2, 3);
    cudaDeviceSynchronize();
    for (int i = 0; i < COUNT; i++) printf("%g\n", out[i]);
}
