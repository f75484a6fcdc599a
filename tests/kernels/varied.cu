// A whole program with one of each thing that `cuda-rt bind` has to write.
#include <cuda_fp16.h>

#include <iostream>

typedef double real;

/// How two numbers are combined.
enum class Operation : unsigned char { Add = 1, TakeLarger = 4 };

struct alignas(16) Range {
    float lowest, highest;
};

// Where a window lies in an image.
struct Window {
    short2 topLeft;
    Range levels[2];
    bool isOpen;
};

class Counter {
    unsigned long long count;

public:
    __device__ unsigned long long next() { return ++count; }
    void print() const { std::cout << count; }
};

template <class T> struct Interval {
    T low, high;
};

/* The weights of the filter. */
__constant__ float filterTaps[2][3];
__managed__ int launches;

/// Combines `left` and `right`.
///
///     An indented line is no Rust.
__global__ void combineTwo(Operation operation, real left, const real* right, real* __restrict__ out) {
    *out = operation == Operation::Add ? left + *right : max(left, *right);
    launches += 1;
}

namespace image {
static __global__ void measure(Window window, size_t type, __half* out) {
    *out = window.isOpen ? window.levels[type].highest * filterTaps[1][2] + window.topLeft.y : 0;
}
}

extern "C" __global__ void count(Counter* counter, unsigned long long* out) { *out = counter->next(); }

#define FILL(name, type) __global__ void fill_##name(type* out) { *out = sizeof(type); }
FILL(byte, unsigned char)

template <typename T, int Times = 2, bool negate = false>
__global__ void repeat(T* data) {
    *data *= negate ? -Times : Times;
}

template <class T> __global__ void width(Interval<T> interval, T* out) { *out = interval.high - interval.low; }

__global__ void apply(float (*function)(float)) { function(0); }

__global__ void broken(std::string text) {}

int main() { std::cout << "unused\n"; }
