// Part number FUSEFLOW_PART of all_ops().
#include "all_ops.hpp"

#include <fuseflow/ops/all.hpp>

#include <complex>
#include <cstdint>
#include <string_view>

namespace runner {

namespace ff = fuseflow;

template <class Ops, class... More>
ff::OpSet for_reals() {
  return ff::op_set<Ops, float, double, ff::Half, ff::BFloat16, More...>();
}

template <int Part>
ff::OpSet ops_part() {
  using Complex64 = std::complex<float>;
  using Complex128 = std::complex<double>;
  using AllButLinalg = ff::OpList<ff::MathOps, ff::ArrayOps, ff::ReduceOps, ff::NnOps, ff::StateOps>;
  if constexpr (Part == 0) return for_reals<ff::MathOps>();
  if constexpr (Part == 1) return for_reals<ff::OpList<ff::NnOps, ff::MatMulOps>>();
  if constexpr (Part == 2)
    return for_reals<ff::OpList<ff::ArrayOps, ff::ReduceOps, ff::RandomOps, ff::StateOps, ff::ControlOps>>();
  if constexpr (Part == 3) return ff::op_set<ff::AllOps, std::int32_t, std::int64_t>();
  if constexpr (Part == 4) return for_reals<ff::LinalgOps, Complex64, Complex128>();
  if constexpr (Part == 5)
    return ff::op_set<AllButLinalg, Complex64, Complex128, std::string_view, std::uint8_t>();
  if constexpr (Part == 6) return ff::op_set<AllButLinalg, std::int8_t, std::int16_t, std::uint16_t>();
  if constexpr (Part == 7) return ff::op_set<AllButLinalg, std::uint32_t, std::uint64_t>();
  if constexpr (Part == 8) {
    return for_reals<ff::CastOps, Complex64, Complex128, std::int8_t, std::int16_t, std::int32_t,
                     std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>();
  }
}

template ff::OpSet ops_part<FUSEFLOW_PART>();

}  // namespace runner
