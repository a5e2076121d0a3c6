// Hyperbolic sines and cosines of Packs.

#include <limits>

#include "fuseflow/simd/math_exp.hpp"

namespace FUSEFLOW_KERNELS {

/// `exp(|x|) / 4 - less`. A quarter is finite wherever `sinh` and `cosh` are.
template <class T>
FUSEFLOW_INLINE Register<T> quarter_of_exp(Register<T> x, T less) {
  const auto size = at_most(pack_abs(x), is_float<T> ? 89.5 : 710.5);
  const auto [n, bits] = nearest_whole<exponent_bias<T> - 2>(size, log2e<T>);
  const auto scale = power_of_two<T>(bits);
  return pack_fma(scale, expm1_near_zero(minus_ln2_times(size, n)), scale - less);
}

/// As `(e + e / (e + 1)) / 2` with `e = expm1(|x|)`, which does not cancel near 0.
template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_sinh(Pack<T, N> given) {
  const auto x = widened(given);
  const auto quarter = quarter_of_exp<T>(x, 0.25);
  const auto half = pack_fma(quarter / (quarter + 0.25), 0.25, quarter);
  return resized<N>(choose(pack_abs(x) < std::numeric_limits<T>::epsilon(), x, times_sign(half + half, x)));
}

template <class T, int N>
FUSEFLOW_INLINE Pack<T, N> pack_cosh(Pack<T, N> x) {
  const auto quarter = quarter_of_exp<T>(widened(x), 0);
  return resized<N>(pack_fma(quarter, 2, 0.125 / quarter));
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/simd/math_hyperbolic.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
