// Keeps the elementary functions accurate in a program that has changed the rounding mode.
#pragma once

#include <cfenv>

#include "fuseflow/simd/isa.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Only to nearest do a quarter and three quarters round apart. That is quicker than asking for the mode.
FUSEFLOW_INLINE bool rounds_to_nearest() {
  static constinit const volatile float whole = 0x1p23F;
  return whole + 0.25F < whole + 0.75F;
}

/// While it lives, this thread rounds to nearest, which the reduction of a function's argument relies on.
template <bool Needed>
class RoundsToNearest {};

template <>
class RoundsToNearest<true> {
 public:
  FUSEFLOW_INLINE RoundsToNearest() {
    if (!rounds_to_nearest()) [[unlikely]] {
      mode_ = exchange_mode(FE_TONEAREST);
    }
  }

  RoundsToNearest(const RoundsToNearest&) = delete;
  RoundsToNearest& operator=(const RoundsToNearest&) = delete;

  FUSEFLOW_INLINE ~RoundsToNearest() {
    if (mode_ != FE_TONEAREST) [[unlikely]] {
      exchange_mode(mode_);
    }
  }

 private:
  FUSEFLOW_COLD static int exchange_mode(int mode) {
    const int old = std::fegetround();
    std::fesetround(mode);
    return old;
  }

  int mode_ = FE_TONEAREST;
};

/// A kernel with loops calls itself again through this. With the guard inside it, g++ schedules them worse.
template <class Kernel, class... Arguments>
FUSEFLOW_COLD auto rounding_to_nearest(Kernel kernel, const Arguments&... arguments) {
  const RoundsToNearest<true> rounding;
  return kernel(arguments...);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
