// The inverse hyperbolic functions of Packs.

#include "fuseflow/simd/math_exp.hpp"

namespace FUSEFLOW_KERNELS {

/// `log1p(t + root(t))` for a `root` that approaches `t`. It gets no `t` whose square would overflow.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> log1p_with_root(Pack<T, N> t, auto root) {
  const auto is_huge = t > 4 * all_whole<T>;
  return pack_log1p(t + root(made_harmless(t, is_huge, 0))) + choose(is_huge, Pack<T, N>(ln2<T>), 0);
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_asinh(Pack<T, N> x) {
  const auto root_less_one = [](auto t) { return t * t / (1 + pack_sqrt(pack_fma(t, t, 1))); };
  return times_sign(log1p_with_root(pack_abs(x), root_less_one), x);
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_acosh(Pack<T, N> x) {
  // The absolute value keeps the product negative for every x below 1.
  return log1p_with_root(x - 1, [](auto t) { return pack_sqrt(pack_fma(t, pack_abs(t), t + t)); });
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_atanh(Pack<T, N> x) {
  const auto size = pack_abs(x);
  return times_sign(pack_log1p((size + size) / (1 - size)) * 0.5, x);
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/math_area.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
