// Proves that C++ declarations agree with what Rust passes.
//
// Rust states what it expects as an ordinary C++ type, in which tags stand for its structs and enums.
// This header comes before the user's source, and the generated statements after it. Those use only
// the names at the end of this file, whose prefix keeps them clear of the user's macros.
#pragma once
#include "cuda_rt/slice.cuh"

// A deprecated type is reported where the user names it, and not in each template that it passes.
#pragma nv_diagnostic push
#pragma nv_diag_suppress deprecated_entity, deprecated_entity_with_custom_message

namespace cuda_rt {
namespace proof {

// Constants here are enumerators, since NVRTC would keep a `constexpr` variable in the module.
struct absent;
template <class... Items> struct list {};
template <class Boxed> struct box { typedef Boxed type; };
template <long long Value> struct constant { enum : long long { value = Value }; };
template <bool Value> struct truth { enum : bool { value = Value }; };

template <class Left, class Right> struct same : truth<false> {};
template <class Both> struct same<Both, Both> : truth<true> {};
template <bool... Values> struct all : same<list<truth<Values>...>, list<truth<Values || true>...>> {};

// Neither `volatile` nor `__restrict__` changes what is passed.
template <class Plain> struct bare : box<Plain> {};
template <class Plain> struct bare<const Plain> : bare<Plain> {};
template <class Plain> struct bare<volatile Plain> : bare<Plain> {};
template <class Plain> struct bare<const volatile Plain> : bare<Plain> {};
template <class Pointee> struct bare<Pointee* __restrict__> : box<Pointee*> {};
template <class Any> struct is_const : truth<false> {};
template <class Any> struct is_const<const Any> : truth<true> {};

// The other name of an integer, where overloads are likely to use it.
template <class Number> struct twin : box<Number> {};
template <> struct twin<signed char> : box<char> {};
template <> struct twin<long> : box<long long> {};
template <> struct twin<long long> : box<long> {};
template <> struct twin<unsigned long> : box<unsigned long long> {};
template <> struct twin<unsigned long long> : box<unsigned long> {};

// Fails to compile unless it holds. The runtime reads the arguments from the compiler's message:
// `Site` is the parameter or variable, and `Claim` what was said about it.
template <bool Holds, int Site, int Claim, long long Value, class Found>
struct verdict {
    static_assert(Holds, "cuda_rt: Rust and C++ disagree");
};

// The claim about a site itself, as against one about a struct or enum inside it.
enum : int { whole = -1 };

// The tags. `Facts` is generated, and `Named` is the C++ type where its name is known.
template <class Facts, class Named> struct record;
template <class Facts, class Named, class Repr> struct enumeration;
template <class Part> struct complex;

// Whether `Found` has the right shape. What is inside structs and enums is proved by `inside`.
template <class Expected, class Found>
struct shape : truth<same<Expected, Found>::value> {};
template <class Expected, class Found>
struct fits : shape<typename bare<Expected>::type, typename bare<Found>::type> {};
template <class Expected, class Found>
struct target_fits : all<fits<Expected, Found>::value, is_const<Found>::value || !is_const<Expected>::value> {};

#define CUDA_RT_TWINS(Integer, Twin) \
    template <> struct shape<Integer, Twin> : truth<sizeof(Integer) == sizeof(Twin)> {};
CUDA_RT_TWINS(signed char, char)
CUDA_RT_TWINS(unsigned char, char)
CUDA_RT_TWINS(unsigned short, char16_t)
CUDA_RT_TWINS(unsigned, char32_t)
CUDA_RT_TWINS(int, long)
CUDA_RT_TWINS(unsigned, unsigned long)
CUDA_RT_TWINS(long, long long)
CUDA_RT_TWINS(long long, long)
CUDA_RT_TWINS(unsigned long, unsigned long long)
CUDA_RT_TWINS(unsigned long long, unsigned long)
#undef CUDA_RT_TWINS

template <class Expected, class Found>
struct shape<Expected*, Found*> : target_fits<Expected, Found> {};
template <class Expected, class Found>
struct shape<slice<Expected>, slice<Found>> : target_fits<Expected, Found> {};
template <class Expected, class Found, size_t Length>
struct shape<Expected[Length], Found[Length]> : fits<Expected, Found> {};
template <class Expected, class Found, size_t Length>
struct shape<Expected[Length], array<Found, Length>> : fits<Expected, Found> {};

template <class Facts, class Named, class Found>
struct shape<record<Facts, Named>, Found> : truth<__is_class(Found)> {};
// It would pass for a struct of four words, but nobody would fill in the last two.
template <class Facts, class Named, class Element>
struct shape<record<Facts, Named>, slice<Element>> : truth<false> {};

template <class Repr, class Found, bool = __is_enum(Found)>
struct holds_enum : truth<sizeof(Repr) == sizeof(Found)> {};
template <class Repr, class Found>
struct holds_enum<Repr, Found, false> {
    template <class Integer> __device__ static truth<sizeof(Integer) == sizeof(Repr)> test(box<Integer>*, box<decltype(Integer() % 2)>*);
    __device__ static truth<false> test(...);
    enum : bool { value = !__is_class(Found) && !same<Found, bool>::value &&
                                  decltype(test(static_cast<box<Found>*>(nullptr), nullptr))::value };
};
template <class Facts, class Named, class Repr, class Found>
struct shape<enumeration<Facts, Named, Repr>, Found> : holds_enum<Repr, Found> {};

// `cuda::std::complex` and its like have a real part; `cuComplex` is a `float2`.
template <class Part, class Found>
struct shape<complex<Part>, Found> {
    template <class Pair, class Real>
    using is_pair = all<sizeof(Pair) == 2 * sizeof(Part), fits<Part, Real>::value>;
    template <class Pair> __device__ static is_pair<Pair, decltype(static_cast<const Pair*>(nullptr)->real())> test(box<Pair>*);
    template <class Pair> __device__ static is_pair<Pair, decltype(Pair::x)> test(box<Pair>*, box<decltype(Pair::y)>* = nullptr);
    __device__ static truth<false> test(...);
    enum : bool { value = decltype(test(static_cast<box<Found>*>(nullptr)))::value };
};

// Proves the structs and enums inside a type of the right shape. These are functions because a
// function may refer to itself, as a struct may point to itself.
template <int Site, class Expected, class Found>
struct inside {
    __device__ static void prove() {}
};
template <int Site, class Expected, class Found, bool = fits<Expected, Found>::value>
struct descend : inside<Site, typename bare<Expected>::type, typename bare<Found>::type> {};
template <int Site, class Expected, class Found>
struct descend<Site, Expected, Found, false> : inside<Site, void, void> {};

template <int Site, class Expected, class Found>
struct inside<Site, Expected*, Found*> : descend<Site, Expected, Found> {};
template <int Site, class Expected, class Found>
struct inside<Site, slice<Expected>, slice<Found>> : descend<Site, Expected, Found> {};
template <int Site, class Expected, class Found, size_t Length>
struct inside<Site, Expected[Length], Found[Length]> : descend<Site, Expected, Found> {};
template <int Site, class Expected, class Found, size_t Length>
struct inside<Site, Expected[Length], array<Found, Length>> : descend<Site, Expected, Found> {};

// The number at the heart of a type, since messages would only show a typedef's name: its width in
// bits, plus 1 if it is signed and 2 if it is a float. It is 0 for anything else.
template <class Other> struct number : constant<0> {};
template <class Any> struct number_in : number<typename bare<Any>::type> {};
template <class Target> struct number<Target*> : number_in<Target> {};
template <class Element> struct number<slice<Element>> : number_in<Element> {};
template <class Element, size_t Length> struct number<Element[Length]> : number_in<Element> {};
template <> struct number<float> : constant<32 + 2> {};
template <> struct number<double> : constant<64 + 2> {};
#define CUDA_RT_INTEGERS(Width)                                               \
    template <> struct number<unsigned Width> : constant<8 * sizeof(Width)> {}; \
    template <> struct number<signed Width> : constant<8 * sizeof(Width) + 1> {};
CUDA_RT_INTEGERS(char)
CUDA_RT_INTEGERS(short)
CUDA_RT_INTEGERS(int)
CUDA_RT_INTEGERS(long)
CUDA_RT_INTEGERS(long long)
#undef CUDA_RT_INTEGERS

template <int Site, int Claim, class Expected, class Found>
__device__ void prove_type() {
    verdict<fits<Expected, Found>::value, Site, Claim, number_in<Found>::value, Found>();
    descend<Site, Expected, Found>::prove();
}

template <int Site, class Found, class... Facts>
__device__ void prove_each(list<Facts...>*) {
    int in_order[] = {0, (Facts::template prove<Site, Found>(0), 0)...};
    (void)in_order;
}

template <int Site, class Facts, class Named, class Found>
struct inside<Site, record<Facts, Named>, Found> {
    __device__ static void prove() { prove_each<Site, Found>(static_cast<Facts*>(nullptr)); }
};
template <int Site, class Facts, class Named, class Repr, class Found>
struct inside<Site, enumeration<Facts, Named, Repr>, Found> : inside<Site, record<Facts, Named>, Found> {};

// The facts. Each takes its claims' numbers from `Claim` on.

template <int Claim, size_t Size, size_t Alignment>
struct layout {
    template <int Site, class Found>
    __device__ static void prove(int) {
        verdict<sizeof(Found) == Size, Site, Claim, sizeof(Found), Found>();
        verdict<alignof(Found) == Alignment, Site, Claim + 1, alignof(Found), Found>();
    }
};

template <int Claim, class Member, class Expected, size_t Offset>
struct field {
    template <int Site, class Found, class Declared = typename Member::template cuda_rt_type<Found>>
    __device__ static void prove(int) {
        constexpr size_t offset = Member::template cuda_rt_offset<Found>::cuda_rt_value;
        verdict<offset == Offset, Site, Claim + 1, offset, Found>();
        prove_type<Site, Claim + 2, Expected, Declared>();
    }
    template <int Site, class Found>
    __device__ static void prove(...) {
        verdict<false, Site, Claim, 0, Found>();
    }
};

// `Initializer` has one value more than Rust has fields, so no aggregate should accept it.
template <int Claim, class Initializer>
struct no_more_fields {
    template <int Site, class Found, class = typename Initializer::template cuda_rt_type<Found>>
    __device__ static void prove(int) {
        verdict<!__is_aggregate(Found), Site, Claim, 0, Found>();
    }
    template <int Site, class Found>
    __device__ static void prove(...) {}
};

// C++ may name its enumerators otherwise, so only those that it shares with Rust are compared.
template <int Claim, class Enumerator, class Repr, Repr Value>
struct variant {
    template <int Site, class Found, class Declared = typename Enumerator::template cuda_rt_constant<Found>>
    __device__ static void prove(int) {
        verdict<static_cast<Repr>(Declared::value) == Value, Site, Claim, Declared::value, Found>();
    }
    template <int Site, class Found>
    __device__ static void prove(...) {}
};

}  // namespace proof
}  // namespace cuda_rt

// The names that generated statements use.

template <int Site, class Expected, class Found>
__device__ void cuda_rt_prove_variable() {
    using namespace cuda_rt::proof;
    prove_type<Site, whole, Expected, Found>();
    verdict<!is_const<Found>::value, Site, whole, -1, Found>();
}

template <class Facts, class Named = cuda_rt::proof::absent>
using cuda_rt_record = cuda_rt::proof::record<Facts, Named>;
template <class Facts, class Repr, class Named = cuda_rt::proof::absent>
using cuda_rt_enumeration = cuda_rt::proof::enumeration<Facts, Named, Repr>;
template <class Part> using cuda_rt_complex = cuda_rt::proof::complex<Part>;
template <class... Facts> using cuda_rt_facts = cuda_rt::proof::list<Facts...>;
template <int Claim, size_t Size, size_t Alignment>
using cuda_rt_layout = cuda_rt::proof::layout<Claim, Size, Alignment>;
template <int Claim, class Member, class Expected, size_t Offset>
using cuda_rt_field = cuda_rt::proof::field<Claim, Member, Expected, Offset>;
template <int Claim, class Initializer>
using cuda_rt_no_more_fields = cuda_rt::proof::no_more_fields<Claim, Initializer>;
template <int Claim, class Enumerator, class Repr, Repr Value>
using cuda_rt_variant = cuda_rt::proof::variant<Claim, Enumerator, Repr, Value>;
template <long long Value> using cuda_rt_integer = cuda_rt::proof::constant<Value>;

// `offsetof` is no constant to NVRTC 13.0.
#define CUDA_RT_MEMBER(tag, member)                                                          \
    struct tag {                                                                             \
        template <class cuda_rt_owner> using cuda_rt_type = decltype(cuda_rt_owner::member); \
        template <class cuda_rt_owner> struct cuda_rt_offset {                               \
            enum : size_t { cuda_rt_value = __INTADDR__(&((cuda_rt_owner*)0)->member) }; \
        };                                                                                   \
    };

#define CUDA_RT_INITIALIZER(tag, ...)                                                             \
    struct tag {                                                                                  \
        template <class cuda_rt_owner> using cuda_rt_type = decltype(cuda_rt_owner{__VA_ARGS__}); \
    };

#define CUDA_RT_ENUMERATOR(tag, enumerator)                                                \
    struct tag {                                                                           \
        template <class cuda_rt_owner>                                                     \
        using cuda_rt_constant = cuda_rt_integer<(long long)cuda_rt_owner::enumerator>;    \
    };

#pragma nv_diagnostic pop
