// Special functions of one number, in double precision. Most are Eigen's, as in TensorFlow. They stay out of
// line, or each kernel would hold a copy for every lane. Eigen's code is inlined into them, so that it is
// not shared with files that have other flags.
#pragma once

#include <cmath>

#include "fuseflow/kernel/eigen.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {
namespace special {

[[gnu::noinline, gnu::flatten]] inline double lgamma(double x) { return Eigen::numext::lgamma(x); }
[[gnu::noinline, gnu::flatten]] inline double digamma(double x) { return Eigen::numext::digamma(x); }
[[gnu::noinline, gnu::flatten]] inline double polygamma(double n, double x) {
  return Eigen::numext::polygamma(n, x);
}
[[gnu::noinline, gnu::flatten]] inline double zeta(double x, double q) { return Eigen::numext::zeta(x, q); }
[[gnu::noinline, gnu::flatten]] inline double igamma(double a, double x) {
  return Eigen::numext::igamma(a, x);
}
[[gnu::noinline, gnu::flatten]] inline double igammac(double a, double x) {
  return Eigen::numext::igammac(a, x);
}
[[gnu::noinline, gnu::flatten]] inline double betainc(double a, double b, double x) {
  return Eigen::numext::betainc(a, b, x);
}
[[gnu::noinline, gnu::flatten]] inline double ndtri(double p) { return Eigen::numext::ndtri(p); }

/// Near zero, `1 - |x|` has lost the digits that a step of Newton's method puts back.
[[gnu::noinline, gnu::flatten]] inline double erfinv(double x) {
  const double guess = std::copysign(ndtri((1 - std::abs(x)) / 2) * 0.7071067811865476, x);
  if (!(std::abs(x) < 0.5)) return guess;
  return guess - (std::erf(guess) - x) * 0.886226925452758 * std::exp(guess * guess);
}

}  // namespace special
}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
