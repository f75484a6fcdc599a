// Finds the kernel that a name means, and proves its parameters.
#pragma once
#include "cuda_rt/proof.cuh"

// A deprecated type is reported where the user names it, and not in each template that it passes.
#pragma nv_diagnostic push
#pragma nv_diag_suppress deprecated_entity, deprecated_entity_with_custom_message

namespace cuda_rt {
namespace proof {

// A name may stand for several overloads or for a template, so it has no type until something picks
// one. `Entry` is generated, and hands the name to a picker.
struct the_only_one {
    template <class Function> __device__ static box<Function> cuda_rt_take(Function*);
};
template <class... Known>
struct starting_with {
    template <class... Rest> __device__ static box<void(Known..., Rest...)> cuda_rt_take(void (*)(Known..., Rest...));
};
template <class Entry, class Picker>
__device__ decltype(Entry::cuda_rt_pick(static_cast<Picker*>(nullptr))) pick(int);
template <class Entry, class Picker> __device__ box<absent> pick(...);
template <class Entry, class Picker> using picked = typename decltype(pick<Entry, Picker>(0))::type;

template <class Function> struct parameters : box<absent> {};
template <class... Found> struct parameters<void(Found...)> : box<list<Found...>> {};
#ifdef __cpp_noexcept_function_type
template <class... Found> struct parameters<void(Found...) noexcept> : box<list<Found...>> {};
#endif

template <class Items> struct count : constant<-1> {};
template <class... Items> struct count<list<Items...>> : constant<sizeof...(Items)> {};
template <class Left, class Right>
struct same_count : same<constant<count<Left>::value>, constant<count<Right>::value>> {};

template <class Expected, class Found, bool = same_count<Expected, Found>::value>
struct all_fit : truth<false> {};
template <class... Expected, class... Found>
struct all_fit<list<Expected...>, list<Found...>, true> : all<fits<Expected, Found>::value...> {};

// The types that an overload might declare for what Rust passes, the likeliest first.
template <class Expected, class Twin = typename twin<Expected>::type>
struct with_twin : box<list<Expected, Twin>> {};
template <class Expected> struct with_twin<Expected, Expected> : box<list<Expected>> {};
template <class Expected> struct spellings : with_twin<Expected> {};
template <class Facts> struct spellings<record<Facts>> : box<list<typename cuda_rt_named<Facts>::type>> {};
template <class Facts> struct spellings<blob<Facts>> : spellings<record<Facts>> {};
template <class Facts, class Repr>
struct spellings<enumeration<Facts, Repr>> : box<list<typename cuda_rt_named<Facts>::type, Repr>> {};
template <class Declared, size_t Size> struct spellings<opaque<Declared, Size>> : box<list<Declared>> {};
template <> struct spellings<complex<float>> : box<list<float2>> {};
template <> struct spellings<complex<double>> : box<list<double2>> {};

template <class Target> using pointer_to = Target*;
template <template <class> class Wrap, class Target, class = typename spellings<typename bare<Target>::type>::type>
struct wrapped;
template <template <class> class Wrap, class Target, class... Spelled>
struct wrapped<Wrap, Target, list<Spelled...>> : box<list<Wrap<Spelled>..., Wrap<const Spelled>...>> {};
template <template <class> class Wrap, class Target, class... Spelled>
struct wrapped<Wrap, const Target, list<Spelled...>> : box<list<Wrap<const Spelled>...>> {};
template <class Target> struct spellings<Target*> : wrapped<pointer_to, Target> {};
template <class Target> struct spellings<slice<Target>> : wrapped<slice, Target> {};
template <size_t Rank> struct of_rank { template <class Target> using tensor_of = tensor<Target, Rank>; };
template <class Target, size_t Rank>
struct spellings<tensor<Target, Rank>> : wrapped<of_rank<Rank>::template tensor_of, Target> {};

template <class Target, class = typename spellings<typename bare<Target>::type>::type> struct bound_as;
template <class Target, class... Spelled>
struct bound_as<Target, list<Spelled...>>
    : box<list<Spelled*..., const Spelled*..., slice<Spelled>..., slice<const Spelled>..., void*>> {};
template <class Target, class... Spelled>
struct bound_as<const Target, list<Spelled...>>
    : box<list<const Spelled*..., Spelled*..., slice<const Spelled>..., const void*>> {};
template <class Target> struct spellings<bounded<slice<Target>>> : bound_as<Target> {};

// Fixes one parameter after another until a single overload is left. `Budget` is shared among the
// spellings of each parameter, so that the search stays short. Once it is spent, all the parameters
// that are still open take their likeliest spelling at once.
template <class Entry, class Expected, class Known, class Open, int Budget>
struct search;

template <class Entry, class Expected, class Known, class Open, int Budget, class Spellings, class Found = absent>
struct try_each : box<Found> {};
template <class Entry, class Expected, class... Known, class Open, int Budget, class First, class... Others>
struct try_each<Entry, Expected, list<Known...>, Open, Budget, list<First, Others...>, absent>
    : try_each<Entry, Expected, list<Known...>, Open, Budget, list<Others...>,
               typename search<Entry, Expected, list<Known..., First>, Open, Budget>::type> {};

template <class Spellings> struct likeliest;
template <class First, class... Others> struct likeliest<list<First, Others...>> : box<First> {};

template <class Entry, class Expected, class Known, class Open, int Budget, bool = (Budget > 1)>
struct narrow;
template <class Entry, class Expected, class Known, class Next, class... Open, int Budget>
struct narrow<Entry, Expected, Known, list<Next, Open...>, Budget, true>
    : try_each<Entry, Expected, Known, list<Open...>, Budget / count<typename spellings<Next>::type>::value - 1,
               typename spellings<Next>::type> {};
template <class Entry, class Expected, class... Known, class... Open, int Budget>
struct narrow<Entry, Expected, list<Known...>, list<Open...>, Budget, false>
    : search<Entry, Expected, list<Known..., typename likeliest<typename spellings<Open>::type>::type...>, list<>, 0> {};

template <class Entry, class Expected, class Known, class Open, int Budget, class Found,
          bool = all_fit<Expected, typename parameters<Found>::type>::value>
struct settle : box<absent> {};
template <class Entry, class Expected, class Known, class Open, int Budget, class Found>
struct settle<Entry, Expected, Known, Open, Budget, Found, true> : box<Found> {};
template <class Entry, class Expected, class Known, class Next, class... Open, int Budget, class Found>
struct settle<Entry, Expected, Known, list<Next, Open...>, Budget, Found, false>
    : narrow<Entry, Expected, Known, list<Next, Open...>, Budget> {};

template <class Entry, class Expected, class... Known, class Open, int Budget>
struct search<Entry, Expected, list<Known...>, Open, Budget>
    : settle<Entry, Expected, list<Known...>, Open, Budget, picked<Entry, starting_with<Known...>>> {};

enum : int { search_budget = 64 };

template <class Entry, class Expected, class Found = picked<Entry, the_only_one>>
struct resolve : box<Found> {};
template <class Entry, class Expected>
struct resolve<Entry, Expected, absent> : search<Entry, Expected, list<>, Expected, search_budget> {};

template <int Site, class Expected> struct parameter;

// Whether a type's shape is all there is to prove.
template <class Expected> struct is_shallow : truth<true> {};
template <class Expected> struct is_shallow<Expected*> : is_shallow<typename bare<Expected>::type> {};
template <class Expected> struct is_shallow<slice<Expected>> : is_shallow<typename bare<Expected>::type> {};
template <class Expected, size_t Rank> struct is_shallow<tensor<Expected, Rank>> : is_shallow<Expected*> {};
template <class Slice> struct is_shallow<bounded<Slice>> : is_shallow<Slice> {};
template <class Expected, size_t Length> struct is_shallow<Expected[Length]> : truth<false> {};
template <class Facts> struct is_shallow<record<Facts>> : truth<false> {};
template <class Facts> struct is_shallow<blob<Facts>> : truth<false> {};

template <class Parameters, class Found, bool Needed>
struct each_parameter {
    __device__ static void prove() {}
};
template <int... Site, class... Expected, class... Found>
struct each_parameter<list<parameter<Site, Expected>...>, list<Found...>, true> {
    __device__ static void prove() {
        int in_order[] = {0, (proof::prove_type<place<Site>, whole, Expected, Found, fits>(), 0)...};
        (void)in_order;
    }
};

template <int Site, class Entry, class Parameters> struct kernel;
template <int Site, class Entry, int... Sites, class... Expected>
struct kernel<Site, Entry, list<parameter<Sites, Expected>...>> {
    typedef typename resolve<Entry, list<Expected...>>::type cuda_rt_function;

    __device__ static void cuda_rt_prove() {
        typedef typename parameters<cuda_rt_function>::type found;
        verdict<same_count<found, list<Expected...>>::value, Site, whole, count<found>::value, cuda_rt_function>();
        // Going through them one by one takes as long as compiling a small kernel.
        typedef all<all_fit<list<Expected...>, found>::value, is_shallow<Expected>::value...> done;
        typedef all<same_count<found, list<Expected...>>::value, !done::value> needed;
        each_parameter<list<parameter<Sites, Expected>...>, found, needed::value>::prove();
    }
};

}  // namespace proof
}  // namespace cuda_rt

// The name that is used after the user's source.
template <int Site, class Entry, class Parameters>
using cuda_rt_kernel = cuda_rt::proof::kernel<Site, Entry, Parameters>;

#pragma nv_diagnostic pop
