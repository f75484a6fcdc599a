// Adds up the parts of a product, in their order.
#include "matmul.cuh"

namespace algorithms {

template <class C>
__global__ void add_parts(slice<const float> sums, unsigned parts, matrices<C> c) {
    size_t at = size_t(blockIdx.x) * blockDim.x + threadIdx.x, columns = c.shape(2), size = c.shape(1) * columns;
    size_t index = at / size, place = at % size;
    follow_previous_launch();
    if (index >= c.shape(0)) return;
    const float* first = sums.data() + index * parts * size + place;
    float total = 0;
#pragma unroll 8
    for (unsigned part = 0; part < parts; part++) total += first[part * size];
    matrix(c, index).put(place / columns, place % columns, total);
}

}  // namespace algorithms
