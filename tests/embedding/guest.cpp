// Built without exceptions or RTTI, after Eigen and under hostile macros.
#include <Eigen/Dense>
#include <unsupported/Eigen/CXX11/Tensor>
#include <unsupported/Eigen/FFT>

#include <array>
#include <vector>

#include "hostile.hpp"

// clang-format off
#include <fuseflow/fuseflow.hpp>
#include <fuseflow/measure.hpp>
#include <fuseflow/ops/all.hpp>
// clang-format on

static_assert(min(1, 2) + max(1, 2) == 3, "the macros are as they were");

namespace ff = fuseflow;

int main() {
  constexpr auto shares = ff::fuse([](auto x) { return x / reduce_sum(x); });
  const std::array<float, 2> in{1, 3};
  std::vector<float> out(2), too_long(3);
  if (!shares.into(out, in) || out[1] != 0.75f) return 1;
  if (shares.into(too_long, in).code() != ff::Code::InvalidArgument) return 2;
  return ff::Session({.threads = 2}).run(reduce_sum(ff::constant(in))).item() == 4 ? 0 : 3;
}
