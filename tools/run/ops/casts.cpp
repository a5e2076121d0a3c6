#include "../all_ops.hpp"
#include "lists.hpp"

fuseflow::OpSet runner::casts_ops() {
  return with_reals<ff::CastOps, Complex64, Complex128, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                    std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>();
}
