// Special functions of one number, in double precision. Most are Eigen's, as in TensorFlow. They stay out of
// line, or each kernel would hold a copy for every lane.
#pragma once

#include <cmath>

#include "fuseflow/kernel/eigen.hpp"

namespace fuseflow::detail::special {

FUSEFLOW_NOINLINE inline double lgamma(double x) { return Eigen::numext::lgamma(x); }
FUSEFLOW_NOINLINE inline double digamma(double x) { return Eigen::numext::digamma(x); }
FUSEFLOW_NOINLINE inline double polygamma(double n, double x) { return Eigen::numext::polygamma(n, x); }
FUSEFLOW_NOINLINE inline double zeta(double x, double q) { return Eigen::numext::zeta(x, q); }
FUSEFLOW_NOINLINE inline double igamma(double a, double x) { return Eigen::numext::igamma(a, x); }
FUSEFLOW_NOINLINE inline double igammac(double a, double x) { return Eigen::numext::igammac(a, x); }
FUSEFLOW_NOINLINE inline double betainc(double a, double b, double x) {
  return Eigen::numext::betainc(a, b, x);
}
FUSEFLOW_NOINLINE inline double ndtri(double p) { return Eigen::numext::ndtri(p); }

/// Near zero, `1 - |x|` has lost the digits that a step of Newton's method puts back.
FUSEFLOW_NOINLINE inline double erfinv(double x) {
  const double guess = std::copysign(ndtri((1 - std::abs(x)) / 2) * 0.7071067811865476, x);
  if (!(std::abs(x) < 0.5)) return guess;
  return guess - (std::erf(guess) - x) * 0.886226925452758 * std::exp(guess * guess);
}

}  // namespace fuseflow::detail::special
