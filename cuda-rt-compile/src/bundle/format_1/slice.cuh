// What a kernel sees of a Rust `&[T]` or `&mut [T]`.
#pragma once

namespace cuda_rt {

// Where the first bad index is reported. It lies in host memory, and the runtime reads it.
struct slice_fault {
    enum : unsigned { empty = 0, claimed = 1, complete = 2 };

    unsigned state;
    unsigned unused;
    unsigned long long site;
    unsigned long long index;
    unsigned long long length;

    // Records a bad index unless one is already recorded, and ends the calling thread.
    [[noreturn]] __device__ __forceinline__ void raise(unsigned long long bad_site,
                                                       unsigned long long bad_index,
                                                       unsigned long long bad_length) {
        volatile slice_fault* record = this;
        // Each atomic crosses the bus, so a million failing threads look before they try.
        if (record->state == empty && atomicCAS(&state, empty, claimed) == empty) {
            record->site = bad_site;
            record->index = bad_index;
            record->length = bad_length;
            __threadfence_system();
            record->state = complete;
        }
        asm volatile("exit;");
        __builtin_unreachable();
    }
};

// A run of elements in device memory. A bad index is reported to the host and ends the thread.
template <class Element>
struct slice {
    // The layout that a launch fills in.
    Element* address_;
    unsigned long long length_;
    slice_fault* fault_;
    unsigned long long site_;

    // Takes an integer of any width. A negative one converts to a value beyond every length.
    template <class Index, class Wide = decltype(*static_cast<Index*>(nullptr) | 0ull)>
    __device__ __forceinline__ Element& operator[](Index index) const {
        const Wide wide = index;
        const unsigned long long position = static_cast<unsigned long long>(wide);
        if (__builtin_expect(position >= length_ || static_cast<Wide>(position) != wide, 0)) {
            fault_->raise(site_, position, length_);
        }
        return address_[position];
    }

    __device__ __forceinline__ size_t size() const { return length_; }

    // The first element. Access through the pointer is not checked.
    __device__ __forceinline__ Element* data() const { return address_; }

    __device__ __forceinline__ Element* begin() const { return address_; }
    __device__ __forceinline__ Element* end() const { return address_ + length_; }

    template <class Same, class = decltype(static_cast<const Same*>(address_))>
    __device__ __forceinline__ operator slice<const Same>() const {
        return {address_, length_, fault_, site_};
    }
};

// An array that is passed by value, which C++'s own arrays cannot be.
template <class Element, size_t Length>
struct array {
    Element elements[Length];

    __device__ __forceinline__ Element& operator[](size_t index) { return elements[index]; }
    __device__ __forceinline__ const Element& operator[](size_t index) const { return elements[index]; }
    __device__ static constexpr size_t size() { return Length; }
};

template <class Named, class... Parameters>
struct identity {
    typedef Named type;
};

}  // namespace cuda_rt

// The names that generated code uses. Their prefix keeps them clear of the user's macros.

template <class Element> using cuda_rt_slice = cuda_rt::slice<Element>;
template <class Element, size_t Length> using cuda_rt_array = cuda_rt::array<Element, Length>;
template <class Element, size_t Length> using cuda_rt_elements = Element[Length];

// `Named`, made to depend on a template's parameter so that `if constexpr` can discard its uses.
template <class Named, class Parameter>
using cuda_rt_dependent = typename cuda_rt::identity<Named, Parameter>::type;
