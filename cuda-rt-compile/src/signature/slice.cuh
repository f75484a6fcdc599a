// What a kernel sees of a Rust `&[T]` or `&mut [T]`.
#pragma once

namespace cuda_rt {

// Where the kernels of a stream or a graph report bad indices. It lies in host memory. The
// runtime's `order/incident/record.rs` has its layout, and reads it.
struct incident_record;

// Describes a bad index in the first free slot of `record`, unless its launch has one already, and
// ends the thread. A site has its launch's number in its low 40 bits.
//
// Every kernel with a slice compiles this. As C++ it would add a quarter to a small kernel's time.
// In a guarded kernel it is replaced from the label `cuda_rt_report` on, which reads the three
// registers that are set before it.
[[noreturn]] __device__ __forceinline__ void report_bad_index(incident_record* record, unsigned long long site,
                                                              unsigned long long index, unsigned long long length,
                                                              const char* file, unsigned line) {
    asm volatile(R"({
        .reg .b64 cuda_rt_site, cuda_rt_index, cuda_rt_length;
        mov.b64 cuda_rt_site, %1;
        mov.b64 cuda_rt_index, %2;
        mov.b64 cuda_rt_length, %3;
    cuda_rt_report:
        .reg .pred yes;
        .reg .b64 slot, end, owner, flag, count, address;
        .reg .b32 word, bx, by, bz, tx, ty, tz;
        mov.b64 slot, %0;
        add.u64 end, %0, 1920;
        add.u64 flag, %0, 36;           // `overflowed`, unless there is a slot
    next_slot:
        add.u64 slot, slot, 128;
        setp.gt.u64 yes, slot, end;
        @yes bra raise;
        ld.volatile.u64 owner, [slot];  // An atomic crosses the bus, so threads look before they try.
        setp.eq.u64 yes, owner, 0;
        @yes atom.cas.b64 owner, [slot], 0, %1;
        setp.eq.u64 yes, owner, 0;
        @yes bra describe;
        xor.b64 owner, owner, %1;
        shl.b64 owner, owner, 24;
        setp.ne.u64 yes, owner, 0;
        @yes bra next_slot;
        add.u64 flag, slot, 28;         // `again`
        bra raise;
    describe:
        mov.b64 count, 0;
    next_byte:                          // The path goes round a ring of 64 bytes.
        add.u64 address, %4, count;
        ld.u8 word, [address];
        and.b64 address, count, 63;
        add.u64 address, address, slot;
        st.volatile.u8 [address + 64], word;
        add.u64 count, count, 1;
        setp.ne.u32 yes, word, 0;
        @yes bra next_byte;
        cvt.u32.u64 word, count;
        mov.u32 bx, %%ctaid.x; mov.u32 by, %%ctaid.y; mov.u32 bz, %%ctaid.z;
        mov.u32 tx, %%tid.x; mov.u32 ty, %%tid.y; mov.u32 tz, %%tid.z;
        st.volatile.u64 [slot + 8], %2;
        st.volatile.u64 [slot + 16], %3;
        st.volatile.v4.u32 [slot + 32], {bx, by, bz, %5};
        st.volatile.v4.u32 [slot + 48], {tx, ty, tz, word};
        add.u64 flag, slot, 24;         // `complete`
    raise:
        ld.volatile.u32 word, [flag];
        setp.ne.u32 yes, word, 0;
        @yes exit;
        membar.sys;
        st.volatile.u32 [flag], 1;
        membar.sys;
        st.volatile.u32 [%0 + 32], 1;   // `raised`
        exit;
    })" ::"l"(record), "l"(site), "l"(index), "l"(length), "l"(file), "r"(line));
    __builtin_unreachable();
}

// Where it is written. NVRTC before 12.9 cannot tell, and gives no file and line 0.
struct source_place {
    const char* file;
    unsigned line;

#ifdef __has_builtin
#if __has_builtin(__builtin_LINE)
#define CUDA_RT_KNOWS_PLACE
#endif
#endif
#ifdef CUDA_RT_KNOWS_PLACE
    __device__ __forceinline__ source_place(const char* file = __builtin_FILE(), unsigned line = __builtin_LINE())
        : file(file), line(line) {}
#else
    __device__ __forceinline__ source_place() : file(""), line(0) {}
#endif
};

// An index, and where it is written. `operator[]` itself can have no default argument.
struct located_index {
    unsigned long long position;
    bool is_truncated;
    source_place place;

    // Takes an integer of any width. A negative one converts to a value beyond every length.
    // A constraint on `Index` would make NVRTC give the constraint's line as the place.
    template <class Index>
    __device__ __forceinline__ located_index(Index index, source_place place = {}) : place(place) {
        typedef decltype(index | 0ull) Wide;
        const Wide wide = index;
        position = static_cast<unsigned long long>(wide);
        is_truncated = static_cast<Wide>(position) != wide;
    }
    located_index(float) = delete;
    located_index(double) = delete;
};

// A run of elements in device memory. A bad index is reported to the host and ends the thread.
template <class Element>
struct slice {
    // The layout that a launch fills in.
    Element* address_;
    unsigned long long length_;
    incident_record* record_;
    unsigned long long site_;

    __device__ __forceinline__ Element& operator[](located_index index) const {
#ifdef CUDA_RT_GUARDED_SLICES
        if (!record_) return address_[index.position];
#endif
        if (__builtin_expect(index.position >= length_ || index.is_truncated, 0)) {
            cuda_rt::report_bad_index(record_, site_, index.position, length_, index.place.file, index.place.line);
        }
        return address_[index.position];
    }

    __device__ __forceinline__ size_t size() const { return length_; }

    // The `count` elements from `start` on. If they are not all there, the first that is missing is
    // a bad index.
    __device__ __forceinline__ slice subslice(located_index start, located_index count) const {
        const bool starts_inside = start.position <= length_ && !start.is_truncated;
        if (__builtin_expect(!starts_inside || count.position > length_ - start.position || count.is_truncated, 0)) {
            cuda_rt::report_bad_index(record_, site_, starts_inside ? length_ : start.position, length_,
                                      start.place.file, start.place.line);
        }
#ifdef CUDA_RT_GUARDED_SLICES
        // The guards know only the whole argument, so a part checks its own indices.
        if (!record_) return {address_ + start.position, count.position, reinterpret_cast<incident_record*>(1), site_};
#endif
        return {address_ + start.position, count.position, record_, site_};
    }

    // The elements from `start` on.
    __device__ __forceinline__ slice subslice(located_index start) const {
        return subslice(start, length_ - start.position);
    }

    // The first element. Access through the pointer is checked only in a checked kernel.
    __device__ __forceinline__ Element* data() const { return address_; }

    __device__ __forceinline__ Element* begin() const { return address_; }
    __device__ __forceinline__ Element* end() const { return address_ + length_; }

    template <class Same, class = decltype(static_cast<const Same*>(address_))>
    __device__ __forceinline__ operator slice<const Same>() const {
        return {address_, length_, record_, site_};
    }
};

template <class Element, size_t Rank>
struct tensor;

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
template <class Element, size_t Rank> using cuda_rt_tensor = cuda_rt::tensor<Element, Rank>;
template <class Element, size_t Length> using cuda_rt_array = cuda_rt::array<Element, Length>;
template <class Element, size_t Length> using cuda_rt_elements = Element[Length];

// Has a parameter of a checked kernel leave its indices to the guards, which need no record.
template <class Element>
__device__ __forceinline__ void cuda_rt_leave_to_guards(cuda_rt::slice<Element>& parameter) {
    parameter.record_ = nullptr;
}

// `Named`, made to depend on a template's parameter so that `if constexpr` can discard its uses.
template <class Named, class Parameter>
using cuda_rt_dependent = typename cuda_rt::identity<Named, Parameter>::type;

// The types of defines for which C++ has no literal.
typedef signed char cuda_rt_i8;
typedef unsigned char cuda_rt_u8;
typedef short cuda_rt_i16;
typedef unsigned short cuda_rt_u16;
