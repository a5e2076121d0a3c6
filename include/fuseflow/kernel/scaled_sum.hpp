// The way out for a pool or a mean of rows whose sum has overflowed.
#pragma once

#include <cmath>

#include "fuseflow/core/config.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// A slow sum of reals that cannot overflow, for when a plain one has.
class ScaledSum {
 public:
  FUSEFLOW_NOINLINE void add(double term) { total_ += std::ldexp(term, -shift); }
  FUSEFLOW_NOINLINE double over(double divisor) const { return std::ldexp(total_ / divisor, shift); }

 private:
  static constexpr int shift = 64;
  double total_ = 0;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
