// Powers of Packs.
#pragma once

#include <cmath>

#include "fuseflow/kernel/math.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// By repeated squaring. It wraps, and takes a negative exponent for 0.
template <Integer T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_pow(Pack<T, N> x, Pack<T, N> y) {
  Pack<T, N> power = 1;
  for (y = at_least(y, 0); (y != 0).any(); y = y >> 1) {
    power = choose((y & 1) != 0, power * x, power);
    x = x * x;
  }
  return power;
}

template <Real T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_pow(Pack<T, N> x, Pack<T, N> y) {
  return each_lane([](T base, T exponent) { return std::pow(base, exponent); }, x, y);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
