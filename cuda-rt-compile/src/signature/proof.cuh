// Proves that C++ declarations agree with what Rust passes.
//
// Rust states what it expects as an ordinary C++ type, in which tags stand for its structs and enums.
// That and this header come before the user's source and defines, so no macro of theirs can change
// them. What must come after uses only the names at the end of this file.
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
    // The compile for a debugger goes on, so that its findings come with these.
#ifndef CUDA_RT_INSPECTING
    static_assert(Holds, "cuda_rt: Rust and C++ disagree");
#endif
};

// The claim about a site itself, as against one about a struct or enum inside it.
enum : int { whole = -1 };

// The tags. `Facts` is generated, and tells one Rust type from another.
template <class Facts> struct record;
template <class Facts> struct blob;
template <class Facts, class Repr> struct enumeration;
template <class Part> struct complex;
template <class Declared, size_t Size> struct opaque;
// A slice of a checked kernel, whose guards keep a plain pointer within it too.
template <class Slice> struct bounded;

// Whether `Found` has the right shape. What is inside structs and enums is proved by `inside`.
template <class Expected, class Found>
struct shape : truth<same<Expected, Found>::value> {};
template <class Expected, class Found>
struct fits : shape<typename bare<Expected>::type, typename bare<Found>::type> {};

// Not every bit pattern is a variant of a Rust enum, so in memory an integer stands for C++'s.
template <class Other> struct number;
template <class Expected, class Found, bool = __is_enum(Found) && number<Expected>::value != 0 && number<Expected>::value % 8 < 2>
struct stored_shape : shape<Expected, Found> {};
template <class Expected, class Found>
struct stored_shape<Expected, Found, true> : truth<sizeof(Expected) == sizeof(Found)> {};
template <class Expected, class Found>
struct fits_in_memory : stored_shape<typename bare<Expected>::type, typename bare<Found>::type> {};

template <class Expected, class Found>
struct target_fits : all<fits_in_memory<Expected, Found>::value, is_const<Found>::value || !is_const<Expected>::value> {};

#define CUDA_RT_TWINS(Integer, Twin) \
    template <> struct shape<Integer, Twin> : truth<sizeof(Integer) == sizeof(Twin)> {};
// Where `char` is unsigned, as on Arm, it would silently lose the sign.
template <> struct shape<signed char, char> : truth<(char(-1) < 0)> {};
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
template <class Expected, class Found, size_t Rank>
struct shape<tensor<Expected, Rank>, tensor<Found, Rank>> : target_fits<Expected, Found> {};
template <class Slice, class Found>
struct shape<bounded<Slice>, Found> : shape<Slice, Found> {};
// It need not be `const`, since the guards stop a write to what is only lent for reading.
template <class Expected, class Found>
struct shape<bounded<slice<Expected>>, Found*>
    : truth<fits_in_memory<Expected, Found>::value || same<typename bare<Found>::type, void>::value> {};
template <class Expected, class Found, size_t Length>
struct shape<Expected[Length], Found[Length]> : fits_in_memory<Expected, Found> {};
template <class Expected, class Found, size_t Length>
struct shape<Expected[Length], array<Found, Length>> : fits<Expected, Found> {};

template <class Facts, class Found>
struct shape<record<Facts>, Found> : truth<__is_class(Found)> {};
template <class Facts, class Found>
struct shape<blob<Facts>, Found> : truth<__is_class(Found) || __is_union(Found)> {};
template <class Facts, class Element>
struct shape<blob<Facts>, slice<Element>> : truth<false> {};
// It would pass for a struct of four words, but nobody would fill in the last two.
template <class Facts, class Element>
struct shape<record<Facts>, slice<Element>> : truth<false> {};
template <class Facts, class Element, size_t Rank>
struct shape<blob<Facts>, tensor<Element, Rank>> : truth<false> {};
template <class Facts, class Element, size_t Rank>
struct shape<record<Facts>, tensor<Element, Rank>> : truth<false> {};

template <class Repr, class Found, bool = __is_enum(Found)>
struct holds_enum : truth<sizeof(Repr) == sizeof(Found)> {};
template <class Repr, class Found>
struct holds_enum<Repr, Found, false> {
    template <class Integer> __device__ static truth<sizeof(Integer) == sizeof(Repr)> test(box<Integer>*, box<decltype(Integer() % 2)>*);
    __device__ static truth<false> test(...);
    enum : bool { value = !__is_class(Found) && !same<Found, bool>::value &&
                                  decltype(test(static_cast<box<Found>*>(nullptr), nullptr))::value };
};
template <class Facts, class Repr, class Found>
struct shape<enumeration<Facts, Repr>, Found> : holds_enum<Repr, Found> {};

template <class Declared, size_t Size>
struct shape<opaque<Declared, Size>, Declared> : truth<sizeof(Declared) == Size> {};

// Whether a member, reached through a `const` object, can be written all the same.
template <class Reference> struct is_mutable;
template <class Member> struct is_mutable<Member&> : truth<!is_const<Member>::value> {};

// `cuComplex` is a `float2`. `cuda::std::complex` and its like show their parts only by functions.
template <class Part, class Found>
struct shape<complex<Part>, Found> {
    template <class Pair, class Real, class Imaginary>
    using is_pair = all<sizeof(Pair) == 2 * sizeof(Part), fits<Part, Real>::value, fits<Part, Imaginary>::value>;
    template <class Pair>
    struct has_fields {
        enum : bool {
            value = is_pair<Pair, decltype(Pair::x), decltype(Pair::y)>::value &&
                    __INTADDR__(&((Pair*)0)->x) == 0 && __INTADDR__(&((Pair*)0)->y) == sizeof(Part) &&
                    !is_mutable<decltype((((const Pair*)0)->x))>::value &&
                    !is_mutable<decltype((((const Pair*)0)->y))>::value
        };
    };
    template <class Pair, class = decltype(Pair::x), class = decltype(Pair::y)>
    __device__ static has_fields<Pair> test(box<Pair>*, int);
    template <class Pair>
    __device__ static is_pair<Pair, decltype(((const Pair*)0)->real()), decltype(((const Pair*)0)->imag())> test(box<Pair>*, long);
    __device__ static truth<false> test(...);
    enum : bool { value = decltype(test(static_cast<box<Found>*>(nullptr), 0))::value };
};

// A parameter or variable, and whether Rust lends what is being proved there only for reading.
template <int Site, bool ReadOnly = false>
struct place {
    enum : int { site = Site };
    enum : bool { read_only = ReadOnly };
};

// Proves the structs inside a type of the right shape. These are functions because a function may
// refer to itself, as a struct may point to itself.
template <class Place, class Expected, class Found>
struct inside {
    __device__ static void prove() {}
};
template <class Place, class Expected, class Found, bool = fits<Expected, Found>::value>
struct descend : inside<Place, typename bare<Expected>::type, typename bare<Found>::type> {};
template <class Place, class Expected, class Found>
struct descend<Place, Expected, Found, false> : inside<Place, void, void> {};

template <class Place, class Expected, class Found>
struct inside<Place, Expected*, Found*> : descend<place<Place::site, is_const<Expected>::value>, Expected, Found> {};
template <class Place, class Expected, class Found>
struct inside<Place, slice<Expected>, slice<Found>> : inside<Place, Expected*, Found*> {};
template <class Place, class Expected, class Found, size_t Rank>
struct inside<Place, tensor<Expected, Rank>, tensor<Found, Rank>> : inside<Place, Expected*, Found*> {};
template <class Place, class Expected, class Found>
struct inside<Place, bounded<slice<Expected>>, Found*> : descend<Place, Expected, Found> {};
template <class Place, class Expected, class Found>
struct inside<Place, bounded<slice<Expected>>, slice<Found>> : descend<Place, Expected, Found> {};
template <class Place, class Expected, class Found, size_t Length>
struct inside<Place, Expected[Length], Found[Length]> : descend<Place, Expected, Found> {};
template <class Place, class Expected, class Found, size_t Length>
struct inside<Place, Expected[Length], array<Found, Length>> : descend<Place, Expected, Found> {};

// The number at the heart of a type, since messages would only show a typedef's name. A verdict has
// room for one integer, so this is its width in bits plus its kind, which is less than 8. It is 0
// for anything else.
enum : int { unsigned_kind = 0, signed_kind = 1, float_kind = 2 };
template <class Other> struct number : constant<0> {};
template <class Any> struct number_in : number<typename bare<Any>::type> {};
template <class Target> struct number<Target*> : number_in<Target> {};
template <class Element> struct number<slice<Element>> : number_in<Element> {};
template <class Element, size_t Rank> struct number<tensor<Element, Rank>> : number_in<Element> {};
template <class Element, size_t Length> struct number<Element[Length]> : number_in<Element> {};
template <> struct number<float> : constant<32 + float_kind> {};
template <> struct number<double> : constant<64 + float_kind> {};
#define CUDA_RT_INTEGERS(Width)                                                               \
    template <> struct number<unsigned Width> : constant<8 * sizeof(Width) + unsigned_kind> {}; \
    template <> struct number<signed Width> : constant<8 * sizeof(Width) + signed_kind> {};
CUDA_RT_INTEGERS(char)
CUDA_RT_INTEGERS(short)
CUDA_RT_INTEGERS(int)
CUDA_RT_INTEGERS(long)
CUDA_RT_INTEGERS(long long)
#undef CUDA_RT_INTEGERS

// Calls are qualified, or a function of the user's with the same name could be chosen.
template <class Place, int Claim, class Expected, class Found, template <class, class> class Fits = fits_in_memory>
__device__ void prove_type() {
    verdict<Fits<Expected, Found>::value, Place::site, Claim, number_in<Found>::value, Found>();
    descend<Place, Expected, Found>::prove();
}

template <class Place, class Found, class... Facts>
__device__ void prove_each(list<Facts...>*) {
    int in_order[] = {0, (Facts::template prove<Place, Found>(0), 0)...};
    (void)in_order;
}

template <class Place, class Facts, class Found>
struct inside<Place, record<Facts>, Found> {
    __device__ static void prove() { proof::prove_each<Place, Found>(static_cast<Facts*>(nullptr)); }
};

template <class Place, class Facts, class Found>
struct inside<Place, blob<Facts>, Found> : inside<Place, record<Facts>, Found> {};

// The facts. Each takes its claims' numbers from `Claim` on.

template <int Claim, size_t Size, size_t Alignment>
struct layout {
    template <class Place, class Found>
    __device__ static void prove(int) {
        verdict<sizeof(Found) == Size, Place::site, Claim, sizeof(Found), Found>();
        verdict<alignof(Found) == Alignment, Place::site, Claim + 1, alignof(Found), Found>();
        // The compiler describes a struct's members for a debugger only if some code needs its size.
        Found* needed = nullptr;
        needed += 1;
    }
};

template <int Claim, class Member, class Expected, size_t Offset>
struct field {
    template <class Place, class Found, class Declared = typename Member::template cuda_rt_type<Found>>
    __device__ static void prove(int) {
        typedef typename Member::template cuda_rt_in<Found> member;
        verdict<member::cuda_rt_offset == Offset, Place::site, Claim + 1, member::cuda_rt_offset, Found>();
        proof::prove_type<Place, Claim + 2, Expected, Declared>();
        constexpr bool is_writable = is_mutable<typename member::cuda_rt_constant>::value;
        verdict<!(Place::read_only && is_writable), Place::site, Claim + 3, 0, Found>();
    }
    template <class Place, class Found>
    __device__ static void prove(...) {
        verdict<false, Place::site, Claim, 0, Found>();
    }
};

}  // namespace proof
}  // namespace cuda_rt

// `offsetof` is no constant to NVRTC 13.0.
#define CUDA_RT_MEMBER(tag, member)                                                          \
    struct tag {                                                                             \
        template <class cuda_rt_owner> using cuda_rt_type = decltype(cuda_rt_owner::member); \
        template <class cuda_rt_owner> struct cuda_rt_in {                                   \
            enum : size_t { cuda_rt_offset = __INTADDR__(&((cuda_rt_owner*)0)->member) };    \
            typedef decltype((((const cuda_rt_owner*)0)->member)) cuda_rt_constant;          \
        };                                                                                   \
    };

// The names that are used after the user's source.

template <class Reference> struct cuda_rt_reference;
template <class Referent> struct cuda_rt_reference<Referent&> : cuda_rt::proof::box<Referent> {};
template <class Reference> using cuda_rt_referent = typename cuda_rt_reference<Reference>::type;

template <int Site, class Expected, class Found>
__device__ void cuda_rt_prove_variable() {
    cuda_rt::proof::prove_type<cuda_rt::proof::place<Site>, cuda_rt::proof::whole, Expected, Found>();
    cuda_rt::proof::verdict<!cuda_rt::proof::is_const<Found>::value, Site, cuda_rt::proof::whole, -1, Found>();
}

// The C++ type that a Rust type is likely to be, where its name is known. It only helps to choose
// among overloads, and proves nothing.
template <class Facts> struct cuda_rt_named : cuda_rt::proof::box<cuda_rt::proof::absent> {};
template <class Named> using cuda_rt_is = cuda_rt::proof::box<Named>;

#pragma nv_diagnostic pop
