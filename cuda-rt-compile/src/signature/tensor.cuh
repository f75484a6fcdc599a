// What a kernel sees of a Rust `TensorView` or `TensorViewMut`.
#pragma once
#include "cuda_rt/slice.cuh"

namespace cuda_rt {

// Elements with a shape and strides, outermost axis first. An index that is bad for its axis is
// reported to the host and ends the thread.
template <class Element, size_t Rank>
struct tensor {
    // The layout that a launch fills in. It starts as a slice from the lowest element to the highest.
    Element* address_;
    unsigned long long length_;
    incident_record* record_;
    unsigned long long site_;
    // Where in that slice the first element is, then the shape, then the strides.
    long long layout_[1 + 2 * Rank];

    template <class... Rest>
    __device__ __forceinline__ Element& operator()(located_index first, Rest... rest) const {
        static_assert(1 + sizeof...(Rest) == Rank, "a tensor takes one index for each of its axes");
        const located_index indices[] = {first, located_index(rest, first.place)...};
        long long offset = 0;
#pragma unroll
        for (size_t axis = 0; axis < Rank; axis++) {
            check_(indices[axis], layout_[1 + axis], 1 + axis);
            offset += static_cast<long long>(indices[axis].position) * layout_[1 + Rank + axis];
        }
        return data()[offset];
    }

    __device__ __forceinline__ Element& operator()() const {
        static_assert(Rank == 0, "a tensor takes one index for each of its axes");
        return *data();
    }

    __device__ __forceinline__ Element& operator[](located_index index) const {
        static_assert(Rank == 1, "brackets index a tensor of one axis; index others as in matrix(row, column)");
        return (*this)(index);
    }

    __device__ __forceinline__ size_t shape(located_index axis) const { return of_axis_(1, axis); }

    // In elements. It is zero along an axis that is broadcast, and negative along one that is flipped.
    __device__ __forceinline__ ptrdiff_t stride(located_index axis) const { return of_axis_(1 + Rank, axis); }

    __device__ static constexpr size_t rank() { return Rank; }

    __device__ __forceinline__ size_t size() const {
        size_t product = 1;
#pragma unroll
        for (size_t axis = 0; axis != Rank; axis++) product *= layout_[1 + axis];
        return product;
    }

    // The element whose indices are all zero. Access through the pointer is checked only in a
    // checked kernel, and there only against the lowest and the highest element.
    __device__ __forceinline__ Element* data() const { return address_ + layout_[0]; }

    template <class Same, class = decltype(static_cast<const Same*>(address_))>
    __device__ __forceinline__ operator tensor<const Same, Rank>() const {
        tensor<const Same, Rank> same = {address_, length_, record_, site_};
#pragma unroll
        for (size_t word = 0; word < 1 + 2 * Rank; word++) same.layout_[word] = layout_[word];
        return same;
    }

    // The top byte of a reported length says what was indexed. `guard/sites.rs` of cuda-rt-ptx reads it.
    __device__ __forceinline__ void check_(located_index index, unsigned long long length, unsigned long long tag) const {
        if (__builtin_expect(index.position >= length || index.is_truncated, 0)) {
            cuda_rt::report_bad_index(record_, site_, index.position, length | tag << 56, index.place.file,
                                      index.place.line);
        }
    }

    // Choosing, where an index would do, keeps the tensor out of local memory.
    __device__ __forceinline__ long long of_axis_(size_t start, located_index axis) const {
        check_(axis, Rank, 255);
        long long found = 0;
#pragma unroll
        for (int each = 0; each < int(Rank); each++) {
            // With a condition in it the loop is not unrolled, even for an axis that is a constant.
            found |= layout_[start + each] & -static_cast<long long>(each == axis.position);
        }
        return found;
    }
};

}  // namespace cuda_rt
