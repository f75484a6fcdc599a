// One kernel for each thing that `cuda-rt bind --checked` makes of a pointer.

struct Point {
    float x, y;
};

struct Row {
    const float* values;
    int length;
};

class Handle {
    int* target;

public:
    __device__ void set() const { *target = 1; }
};

__global__ void lengths(const Point* points, float* out) {
    out[threadIdx.x] = hypotf(points[threadIdx.x].x, points[threadIdx.x].y);
}

__global__ void clear(void* bytes) { static_cast<char*>(bytes)[threadIdx.x] = 0; }

template <class T> __global__ void diagonal(const T (*rows)[2], cuda_rt::slice<T> out) {
    out[threadIdx.x] = rows[threadIdx.x][threadIdx.x];
}

__global__ void in_struct(Row row) {}
__global__ void behind_pointer(float** rows) {}
__global__ void in_elements(const Row* rows) {}
__global__ void in_private(Handle handle) { handle.set(); }
__global__ void sample(cudaTextureObject_t image) {}

__global__ void first(cuda_rt::tensor<const Point, 2> points, cuda_rt::tensor<float, 0> out) { out() = points(0, 0).x; }

#include <cuda.h>
__global__ void paint(CUsurfObject image) {}
