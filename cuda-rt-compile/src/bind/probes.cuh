// What the kernels that ask about a program's types are written with.
#pragma once

// The one kernel that is asked for by name, so that any other can be set aside if it does not compile.
__global__ void cuda_rt_wanted() {}

// Stands for the argument of a template's type parameter at this position.
template <int Position> struct cuda_rt_argument { char unused; };

template <int Position, class Function> struct cuda_rt_parameter_of;
template <class First, class... Rest> struct cuda_rt_parameter_of<0, void(First, Rest...)> { typedef First type; };
template <int Position, class First, class... Rest>
struct cuda_rt_parameter_of<Position, void(First, Rest...)> : cuda_rt_parameter_of<Position - 1, void(Rest...)> {};
template <int Position, class Function> using cuda_rt_parameter = typename cuda_rt_parameter_of<Position, Function>::type;

// A type without its pointers, arrays and qualifiers.
template <class Core> struct cuda_rt_core_of { typedef Core type; };
template <class Inner> struct cuda_rt_core_of<const Inner> : cuda_rt_core_of<Inner> {};
template <class Inner> struct cuda_rt_core_of<volatile Inner> : cuda_rt_core_of<Inner> {};
template <class Inner> struct cuda_rt_core_of<const volatile Inner> : cuda_rt_core_of<Inner> {};
template <class Inner> struct cuda_rt_core_of<Inner&> : cuda_rt_core_of<Inner> {};
template <class Inner> struct cuda_rt_core_of<Inner*> : cuda_rt_core_of<Inner> {};
template <class Inner> struct cuda_rt_core_of<Inner* __restrict__> : cuda_rt_core_of<Inner> {};
template <class Inner> struct cuda_rt_core_of<cuda_rt_slice<Inner>> : cuda_rt_core_of<Inner> {};
template <class Inner, size_t Rank> struct cuda_rt_core_of<cuda_rt_tensor<Inner, Rank>> : cuda_rt_core_of<Inner> {};
template <class Inner, size_t Length> struct cuda_rt_core_of<Inner[Length]> : cuda_rt_core_of<Inner> {};
template <class Inner, size_t Length> struct cuda_rt_core_of<const Inner[Length]> : cuda_rt_core_of<Inner> {};
template <class Inner, size_t Length> struct cuda_rt_core_of<volatile Inner[Length]> : cuda_rt_core_of<Inner> {};
template <class Any> using cuda_rt_core = typename cuda_rt_core_of<Any>::type;
