// Conversion between dtypes.
#pragma once

#include <string_view>
#include <type_traits>

#include "fuseflow/ops/elementwise.hpp"
#include "fuseflow/simd/complex.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct CastOp : MapOp {
  static constexpr std::string_view type = "Cast";
  static constexpr std::string_view device_code = "convert<T>(x)";
  static constexpr std::string_view signature = "SrcT -> DstT";
  static constexpr bool widens = false;

  /// A graph puts these casts around every op on 16-bit reals, so they have SIMD kernels.
  template <class To, class From>
  static constexpr bool packs_narrow = (Narrow<To> && is_float<From>) || (is_float<To> && Narrow<From>);

  template <class To>
  FUSEFLOW_INLINE static auto apply_as(auto x) {
    return convert<To>(x);
  }

  template <class To, class From>
  static To apply_one_as(From x) {
    if constexpr (ComplexNumber<To> && ComplexNumber<From>) {
      return To(x);
    } else if constexpr (ComplexNumber<From>) {
      return apply_one_as<To>(x.real());
    } else if constexpr (ComplexNumber<To>) {
      return To(static_cast<typename To::value_type>(x));
    } else if constexpr (Integer<To>) {
      return convert<To>(Pack<Widened<From>, register_bytes / 8>(static_cast<Widened<From>>(x)))[0];
    } else {
      return static_cast<To>(static_cast<Widened<From>>(x));
    }
  }

  template <class X>
  static constexpr auto gradient(auto dy, auto /*y*/, X /*x*/) {
    return cast<dtype_t<X>>(dy);
  }
};

/// The cast by which a loose integer takes a tensor's dtype. It fails where Cast would wrap.
template <class To>
struct ExactCastOp : CastOp {
  static constexpr std::string_view device_code = "T(x) == x && (T(x) < 0) == (x < 0) ? T(x) : T(fail())";
  static constexpr const char* fault = "a scalar argument is out of the range of the tensor's dtype";

  template <class From>
  static constexpr bool fallible = true;

  template <class P, class From = typename P::Element>
  FUSEFLOW_INLINE static auto faults(P x) {
    const auto result = convert<To>(x);
    return (convert<From>(result) != x) | ((result < 0) ^ (x < 0));
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The elements as T's; `x` itself if they already are. A real becomes an integer by truncation, saturating
/// at the ends of its range, with 0 for NaN. An integer wraps into a narrower one. All but zero is true.
/// A complex number loses its imaginary part.
template <class T, Symbolic X>
constexpr auto cast(const X& x, [[maybe_unused]] OpOptions options = {}) {
  constexpr bool converts = Element<T> && detail::Text<T> == detail::Text<dtype_t<X>>;
  static_assert(converts, "fuseflow: cast<T> converts between the dtypes of numbers and bool");
  if constexpr (detail::is_loose<X>) {
    return fuseflow::cast<T>(x.firm(), options);
  } else if constexpr (!converts || std::is_same_v<T, dtype_t<X>>) {
    return x;
  } else {
    using Sig = detail::Signature<detail::CastOp, T, dtype_t<X>>;
    return X::builder_type::template apply_op<Sig, shape_t<X>>(detail::Naming{options.name, "Cast"},
                                                               detail::Known<>::values, x);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
