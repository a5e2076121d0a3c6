// The error function of Packs.
#pragma once

#include <cmath>

#include "fuseflow/kernel/math.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_erf(Pack<T, N> given) {
  if constexpr (is_float<T>) {
    const auto x = widened(given);
    const auto size = at_most(pack_abs(x), 4);
    const auto z = size * size;
    const auto p =
        polynomial(z, 1.1283791f, 0.19040728f, 0.052748837f, 0.0037656536f, 0.00028488386f, 2.050085e-06f);
    const auto q = polynomial(z, 1.0f, 0.5020768f, 0.11410945f, 0.014969289f, 0.0011625449f, 3.8091748e-05f);
    return resized<N>(times_sign(at_most(size * p / q, 1), x));
  } else {
    return each_lane([](T lane) { return std::erf(lane); }, given);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
