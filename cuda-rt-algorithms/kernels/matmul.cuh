// What the kernels of the matrix product share.
//
// Each takes `a` as [batch, m, k] and `b`, transposed, as [batch, n, k]. The depth k may be cut into
// `parts` of `span`, whose sums go to a `c` of [batch * parts, m, n].
#pragma once
#include "warps.cuh"

namespace algorithms {

template <class T> using matrices = cuda_rt::tensor<T, 3>;

// One of a batch.
template <class T>
struct matrix {
    T* data;
    size_t rows, columns;
    ptrdiff_t down, across;

    __device__ matrix(const matrices<T>& batch, size_t index)
        : data(batch.data() + ptrdiff_t(index) * batch.stride(0)), rows(batch.shape(1)), columns(batch.shape(2)),
          down(batch.stride(1)), across(batch.stride(2)) {}

    __device__ T& operator()(size_t row, size_t column) const {
        return data[ptrdiff_t(row) * down + ptrdiff_t(column) * across];
    }

    // The columns of one part of the depth.
    __device__ matrix part(unsigned index, size_t span) const {
        matrix narrow = *this;
        narrow.data += ptrdiff_t(index * span) * across;
        narrow.columns = least(span, columns - index * span);
        return narrow;
    }

    // Rounds a sum and stores it, unless it lies outside.
    __device__ void put(size_t row, size_t column, float sum) const {
        if (row < rows && column < columns) (*this)(row, column) = T(sum);
    }
};

}  // namespace algorithms
