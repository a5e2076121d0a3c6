// Keeps the elementary functions accurate in a program that has changed the rounding mode.
#pragma once

#include <cfenv>

#include "fuseflow/kernel/isa.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// While it lives, this thread rounds to nearest, which the reduction of a function's argument relies on.
template <bool Needed>
class RoundsToNearest {};

template <>
class RoundsToNearest<true> {
 public:
  FUSEFLOW_INLINE RoundsToNearest() {
    if (!is_nearest()) [[unlikely]] {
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
  /// Only then do a quarter and three quarters round apart. It takes less time than asking for the mode.
  FUSEFLOW_INLINE static bool is_nearest() {
    static constinit const volatile float whole = 0x1p23F;
    return whole + 0.25F < whole + 0.75F;
  }

  FUSEFLOW_COLD static int exchange_mode(int mode) {
    const int old = std::fegetround();
    std::fesetround(mode);
    return old;
  }

  int mode_ = FE_TONEAREST;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
