// The operators of reductions and scans. Each lifts an element to a `value`, and combines those.
#pragma once
#include "numbers.cuh"

namespace algorithms {

// `operator.rs` has the same numbers.
enum : unsigned { SUM, MIN, MAX, USERS, ARG_MIN, ARG_MAX };

template <class T, unsigned OP, bool FINDS_PLACE = (OP > USERS)>
struct combiner {
    using value = widened<T>;
    static constexpr bool COMMUTES = true;

    __device__ static value identity(T given) { return value(given); }
    __device__ static value lift(T element, size_t) { return value(element); }
    __device__ static T result(value total) { return T(total); }

    __device__ static value combine(value a, value b) {
        if constexpr (OP == SUM && IS_INTEGER<T>) return value(bits_of<T>(a) + bits_of<T>(b));
        else if constexpr (OP == SUM) return a + b;
        // A NaN stays.
        else return (OP == MIN ? b < a : a < b) || b != b ? b : a;
    }
};

#ifdef EXPRESSION
template <class T>
__device__ T users_operator(const T a, const T b) {
    return EXPRESSION;
}

template <class T>
struct combiner<T, USERS, false> {
    using value = T;
    static constexpr bool COMMUTES = false;

    __device__ static T identity(T given) { return given; }
    __device__ static T lift(T element, size_t) { return element; }
    __device__ static T result(T total) { return total; }
    __device__ static T combine(T a, T b) { return users_operator(a, b); }
};
#endif

// Finds the first of the least or the greatest numbers.
template <class T, unsigned OP>
struct combiner<T, OP, true> {
    using word = choose<(sizeof(T) > 8), bits_of<T>, word64>;
    struct value {
        word index, key;
    };
    static constexpr bool COMMUTES = true;

    __device__ static value identity(T) { return {~word(0), 0}; }
    __device__ static value lift(T element, size_t index) { return {index, key_order<T>(OP == ARG_MIN).key_of(element)}; }
    __device__ static size_t result(value best) { return best.index; }

    __device__ static value combine(value a, value b) {
        bool takes_b = b.key > a.key || (b.key == a.key && b.index < a.index);
        return {takes_b ? b.index : a.index, takes_b ? b.key : a.key};
    }
};

}  // namespace algorithms
