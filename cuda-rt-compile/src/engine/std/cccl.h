// Follows a header of CCCL's that stands in for the standard one, and puts its names in `std`.

#ifndef CUDA_RT_USING_NAMESPACE_STD
namespace std {
using namespace ::cuda::std;
}
#else
// The program's own directive would pass ours on, and each math function would then be there twice.
#include <cuda/std/array>
#include <cuda/std/functional>
#include <cuda/std/tuple>
#include <cuda/std/type_traits>
#include <cuda/std/utility>

namespace std {
using ::cuda::std::is_same; using ::cuda::std::is_integral; using ::cuda::std::is_floating_point;
using ::cuda::std::is_arithmetic; using ::cuda::std::is_signed; using ::cuda::std::is_unsigned;
using ::cuda::std::is_pointer; using ::cuda::std::is_const; using ::cuda::std::is_enum;
using ::cuda::std::is_void; using ::cuda::std::is_array; using ::cuda::std::is_reference;
using ::cuda::std::is_class; using ::cuda::std::is_convertible; using ::cuda::std::is_base_of;
using ::cuda::std::is_trivially_copyable; using ::cuda::std::is_standard_layout;
using ::cuda::std::is_empty; using ::cuda::std::is_same_v; using ::cuda::std::is_integral_v;
using ::cuda::std::is_floating_point_v; using ::cuda::std::is_arithmetic_v;
using ::cuda::std::is_signed_v; using ::cuda::std::is_unsigned_v; using ::cuda::std::is_pointer_v;
using ::cuda::std::is_const_v; using ::cuda::std::is_enum_v; using ::cuda::std::is_void_v;
using ::cuda::std::is_array_v; using ::cuda::std::is_reference_v; using ::cuda::std::is_class_v;
using ::cuda::std::is_convertible_v; using ::cuda::std::is_base_of_v;
using ::cuda::std::is_trivially_copyable_v; using ::cuda::std::is_standard_layout_v;
using ::cuda::std::is_empty_v; using ::cuda::std::conditional; using ::cuda::std::enable_if;
using ::cuda::std::decay; using ::cuda::std::remove_const; using ::cuda::std::remove_cv;
using ::cuda::std::remove_reference; using ::cuda::std::remove_pointer;
using ::cuda::std::make_signed; using ::cuda::std::make_unsigned; using ::cuda::std::common_type;
using ::cuda::std::underlying_type; using ::cuda::std::add_const; using ::cuda::std::conditional_t;
using ::cuda::std::enable_if_t; using ::cuda::std::decay_t; using ::cuda::std::remove_const_t;
using ::cuda::std::remove_cv_t; using ::cuda::std::remove_reference_t;
using ::cuda::std::remove_pointer_t; using ::cuda::std::make_signed_t;
using ::cuda::std::make_unsigned_t; using ::cuda::std::common_type_t;
using ::cuda::std::underlying_type_t; using ::cuda::std::add_const_t;
using ::cuda::std::integral_constant; using ::cuda::std::bool_constant;
using ::cuda::std::true_type; using ::cuda::std::false_type; using ::cuda::std::void_t;
using ::cuda::std::declval; using ::cuda::std::move; using ::cuda::std::forward;
using ::cuda::std::swap; using ::cuda::std::pair; using ::cuda::std::make_pair;
using ::cuda::std::index_sequence; using ::cuda::std::make_index_sequence;
using ::cuda::std::integer_sequence; using ::cuda::std::make_integer_sequence;
using ::cuda::std::array; using ::cuda::std::get; using ::cuda::std::tuple;
using ::cuda::std::make_tuple; using ::cuda::std::tie; using ::cuda::std::plus;
using ::cuda::std::minus; using ::cuda::std::multiplies; using ::cuda::std::less;
using ::cuda::std::greater; using ::cuda::std::equal_to;
}
#endif
