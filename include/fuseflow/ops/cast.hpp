// Conversion between dtypes.
#pragma once

#include <string_view>
#include <type_traits>

#include "fuseflow/ops/elementwise.hpp"

namespace fuseflow {
namespace detail {

struct CastOp : MapOp {
  static constexpr std::string_view type = "Cast";

  template <class To>
  FUSEFLOW_INLINE static auto apply_as(auto x) {
    return convert<To>(x);
  }
};

}  // namespace detail

/// The elements as T's; `x` itself if they already are. A real becomes an integer by truncation, saturating
/// at the ends of its range, with 0 for NaN. An integer wraps into a narrower one. All but zero is true.
template <class T, Symbolic X>
constexpr auto cast(const X& x, [[maybe_unused]] OpOptions options = {}) {
  static_assert(Element<T>, "fuseflow: cast<T> needs float, double, int32_t, int64_t, uint8_t or bool");
  if constexpr (!Element<T> || std::is_same_v<T, dtype_t<X>>) {
    return x;
  } else {
    using Sig = detail::Signature<detail::CastOp, T, dtype_t<X>>;
    return X::builder_type::template emit<Sig, shape_t<X>>(detail::Naming{options.name, "Cast"},
                                                           detail::Known<>::values, x);
  }
}

}  // namespace fuseflow
