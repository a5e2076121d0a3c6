// Hyperbolic sines and cosines of Packs, and the inverse hyperbolic functions.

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
#define FUSEFLOW_REPEATED "fuseflow/simd/math_hyperbolic.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
