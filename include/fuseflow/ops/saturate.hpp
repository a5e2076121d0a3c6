// Conversion between dtypes that clamps where `cast` would wrap or overflow.
#pragma once

#include <limits>
#include <type_traits>
#include <utility>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/cast.hpp"

namespace fuseflow {
namespace detail {

/// The range of From's that a To can hold. An end that needs no clamp is that of From.
template <class To, class From>
constexpr std::pair<From, From> shared_range() {
  using Source = std::numeric_limits<From>;
  using Target = std::numeric_limits<To>;
  From low = Source::lowest();
  From high = (Source::max)();
  if constexpr (Integer<To> && Integer<From>) {
    if (!fits<To>(low)) low = static_cast<From>(Target::lowest());
    if (!fits<To>(high)) high = static_cast<From>((Target::max)());
  } else if constexpr (Real<Widened<To>>) {
    double largest = 0;
    if constexpr (Narrow<To>) largest = To::largest;
    if constexpr (Real<To>) largest = (Target::max)();
    if (static_cast<double>(low) < -largest) low = static_cast<From>(-largest);
    if (static_cast<double>(high) > largest) high = static_cast<From>(largest);
  }
  return {low, high};
}

}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// As `cast`, but a number outside the range of T becomes the nearest one inside it.
template <class T, Symbolic X>
constexpr auto saturate_cast(const X& x, OpOptions options = {}) {
  using From = dtype_t<X>;
  if constexpr (detail::Narrow<From> && detail::Narrow<T> && !std::is_same_v<T, From>) {
    return saturate_cast<T>(cast<float>(x), options);
  } else if constexpr (!detail::Number<From>) {
    return cast<T>(x, options);
  } else {
    constexpr auto range = detail::shared_range<T, From>();
    constexpr bool raises = range.first != std::numeric_limits<From>::lowest();
    constexpr bool lowers = range.second != (std::numeric_limits<From>::max)();
    if constexpr (raises && lowers) {
      return cast<T>(clip_by_value(x, range.first, range.second), options);
    } else if constexpr (raises) {
      return cast<T>(maximum(x, range.first), options);
    } else if constexpr (lowers) {
      return cast<T>(minimum(x, range.second), options);
    } else {
      return cast<T>(x, options);
    }
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
