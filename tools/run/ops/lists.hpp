// Lists of ops and dtypes that the parts of all_ops() share.
#pragma once

#include <fuseflow/ops/all.hpp>

#include <complex>
#include <cstdint>
#include <string_view>

namespace runner {

namespace ff = fuseflow;

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;
using AllButLinalg = ff::OpList<ff::MathOps, ff::ArrayOps, ff::ReduceOps, ff::NnOps, ff::StateOps>;

template <class Ops, class... More>
ff::OpSet with_reals() {
  return ff::op_set<Ops, float, double, ff::Half, ff::BFloat16, More...>();
}

}  // namespace runner
