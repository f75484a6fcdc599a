// Moving values of any type between lanes, and between memory and a warp.
#pragma once
#include "numbers.cuh"

namespace algorithms {

using cuda_rt::slice;

constexpr unsigned WARP = 32, ALL_LANES = 0xffffffff;

__device__ __forceinline__ unsigned lane() { return threadIdx.x % WARP; }
__device__ __forceinline__ unsigned warp() { return threadIdx.x / WARP; }
__device__ __forceinline__ unsigned earlier_lanes() { return (1u << lane()) - 1; }

// How many of the `most` elements from `first` on lie before `end`.
__device__ __forceinline__ unsigned count_from(size_t first, size_t end, unsigned most) {
    return first < end ? unsigned(least<size_t>(end - first, most)) : 0;
}

// An element as a value that can be assigned, which an array of C++'s own cannot.
template <class Element> struct assignable { using type = Element; };
template <class Element> struct assignable<const Element> { using type = const typename assignable<Element>::type; };
template <class Inner, size_t N> struct assignable<Inner[N]> { using type = cuda_rt::array<Inner, N>; };
template <class Inner, size_t N> struct assignable<const Inner[N]> { using type = const cuda_rt::array<Inner, N>; };
template <class Element> using value_of = typename assignable<Element>::type;

template <class Element>
__device__ __forceinline__ value_of<Element>* start_of(slice<Element> elements) {
    return reinterpret_cast<value_of<Element>*>(elements.data());
}

// An array for shared memory, where no constructor may run.
template <class T, unsigned COUNT>
struct uninitialized {
    alignas(T) unsigned char bytes[COUNT * sizeof(T)];

    __device__ T& operator[](unsigned i) { return reinterpret_cast<T*>(bytes)[i]; }
};

// A value, cut into registers.
template <class T>
struct words_of {
    static constexpr unsigned COUNT = (sizeof(T) + 3) / 4;
    unsigned word[COUNT] = {};

    words_of() = default;
    __device__ explicit words_of(T value) { memcpy(word, &value, sizeof value); }

    __device__ T value() const {
        T whole;
        memcpy(&whole, word, sizeof whole);
        return whole;
    }
};

template <class T, class Shuffle>
__device__ __forceinline__ T shuffled(T value, Shuffle shuffle) {
    words_of<T> words(value);
#pragma unroll
    for (unsigned& word : words.word) word = shuffle(word);
    return words.value();
}

template <class T>
__device__ T from_lane(T value, unsigned source) {
    return shuffled(value, [=](unsigned word) { return __shfl_sync(ALL_LANES, word, source); });
}

template <class T>
__device__ T from_below(T value, unsigned distance) {
    return shuffled(value, [=](unsigned word) { return __shfl_up_sync(ALL_LANES, word, distance); });
}

template <class T>
__device__ T from_above(T value, unsigned distance) {
    return shuffled(value, [=](unsigned word) { return __shfl_down_sync(ALL_LANES, word, distance); });
}

// Combines the lanes' values in their order. Only lane 0 gets the result.
template <class Op, class Value>
__device__ Value warp_reduce(Value value) {
#pragma unroll
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        value = Op::combine(value, from_above(value, distance));
    }
    return value;
}

// Gives each lane the combination of the values up to its own.
template <class Op, class Value>
__device__ Value warp_scan(Value value) {
#pragma unroll
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        Value earlier = from_below(value, distance);
        if (lane() >= distance) value = Op::combine(earlier, value);
    }
    return value;
}

struct addition {
    template <class T>
    __device__ static T combine(T a, T b) { return a + b; }
};

// The elements that a thread moves with one instruction: 16 bytes, if they fill that.
template <class T, unsigned COUNT = 16 % sizeof(T) == 0 ? 16 / sizeof(T) : 1>
struct pack {
    static constexpr unsigned SIZE = COUNT;
    static constexpr bool IS_VECTOR = COUNT * sizeof(T) == 16;
    T item[COUNT];

    __device__ static bool can_start_at(const T* at) {
        return !IS_VECTOR || reinterpret_cast<size_t>(at) % 16 == 0;
    }

    __device__ static pack load(const T* at) {
        if constexpr (IS_VECTOR) return bit_cast<pack>(*reinterpret_cast<const uint4*>(at));
        else return *reinterpret_cast<const pack*>(at);
    }

    __device__ void store(T* at) const {
        if constexpr (IS_VECTOR) *reinterpret_cast<uint4*>(at) = bit_cast<uint4>(*this);
        else *reinterpret_cast<pack*>(at) = *this;
    }
};

// A warp's part of a tile: `ROWS` rows, each with a pack for every lane. One that is unaligned, or
// that reaches past the end of its array, moves element by element.
template <class T, unsigned ROWS>
struct strip {
    static constexpr unsigned PER_PACK = pack<T>::SIZE, SIZE = ROWS * WARP * PER_PACK;
    size_t first;
    unsigned count;
    pack<T> packs[ROWS];

    __device__ strip(size_t first, size_t end) : first(first), count(count_from(first, end, SIZE)) {}

    // Where in the strip this lane's element `i` of row `p` is.
    __device__ static unsigned place(unsigned p, unsigned i) { return (p * WARP + lane()) * PER_PACK + i; }

    __device__ void load(const T* data, T padding) {
        data += first + place(0, 0);
        if (count == SIZE && pack<T>::can_start_at(data)) {
#pragma unroll
            for (unsigned p = 0; p < ROWS; p++) packs[p] = pack<T>::load(data + p * WARP * PER_PACK);
            return;
        }
#pragma unroll
        for (unsigned p = 0; p < ROWS; p++) {
#pragma unroll
            for (unsigned i = 0; i < PER_PACK; i++) {
                packs[p].item[i] = place(p, i) < count ? data[p * WARP * PER_PACK + i] : padding;
            }
        }
    }

    __device__ void store(T* data) const {
        data += first + place(0, 0);
        if (count == SIZE && pack<T>::can_start_at(data)) {
#pragma unroll
            for (unsigned p = 0; p < ROWS; p++) packs[p].store(data + p * WARP * PER_PACK);
            return;
        }
#pragma unroll
        for (unsigned p = 0; p < ROWS; p++) {
#pragma unroll
            for (unsigned i = 0; i < PER_PACK; i++) {
                if (place(p, i) < count) data[p * WARP * PER_PACK + i] = packs[p].item[i];
            }
        }
    }
};

// Has the grid's threads call `visit` with each element of `x`, in no order.
template <unsigned AHEAD, class T, class Visit>
__device__ void for_each_element(const T* x, size_t len, Visit visit) {
    constexpr unsigned PER_PACK = pack<T>::SIZE;
    size_t thread = size_t(blockIdx.x) * blockDim.x + threadIdx.x, threads = size_t(gridDim.x) * blockDim.x;
    size_t head = least<size_t>(-reinterpret_cast<size_t>(x) % 16 / sizeof(T), len);
    size_t packs = (len - head) / PER_PACK, tail = head + packs * PER_PACK;
    for (size_t first = thread; first < packs; first += AHEAD * threads) {
        pack<T> loaded[AHEAD];
#pragma unroll
        for (unsigned p = 0; p < AHEAD; p++) {
            // A spare load keeps the others free of branches.
            size_t index = first + p * threads < packs ? first + p * threads : first;
            loaded[p] = pack<T>::load(x + head + index * PER_PACK);
        }
#pragma unroll
        for (unsigned p = 0; p < AHEAD; p++) {
            if (first + p * threads >= packs) break;
#pragma unroll
            for (T element : loaded[p].item) visit(element);
        }
    }
    if (thread < head) visit(x[thread]);
    if (tail + thread < len) visit(x[tail + thread]);
}

// Waits for the stream's earlier work, which a launch that overlaps it must do before it touches
// memory, and lets the next such launch start.
__device__ __forceinline__ void follow_previous_launch() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

}  // namespace algorithms
