// Lists of ops and dtypes that the parts of all_ops() share. Integers of one width are in one part, as they
// share many kernels.
#pragma once

#include <fuseflow/ops/all.hpp>

#include <complex>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace runner {

namespace ff = fuseflow;

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;
using AllButLinalg =
    ff::OpList<ff::MathOps, ff::ArrayOps, ff::ReduceOps, ff::NnOps, ff::StateOps, ff::SparseOps>;

template <class Ops, class... More>
ff::OpSet with_reals() {
  return ff::op_set<Ops, float, double, ff::Half, ff::BFloat16, More...>();
}

/// Leaves out the ops whose code serves every dtype, and Cast, which has a file of its own.
template <class Op>
struct ForEachDtype {
  static constexpr bool is_shared = ff::detail::is_generic<Op> || std::is_same_v<Op, ff::detail::CastOp>;
  using type = std::conditional_t<is_shared, ff::OpList<>, Op>;
};

template <class... Ops>
struct ForEachDtype<ff::OpList<Ops...>> {
  using type = ff::OpList<typename ForEachDtype<Ops>::type...>;
};

/// What these dtypes add to `with_reals<Ops>`. An `op_set` would compile the shared ops and bool's again.
template <class Ops, class... Ts>
ff::OpSet also_for() {
  ff::OpSet set;
  ff::detail::EntriesOf<typename ForEachDtype<Ops>::type, Ts...>::add(set);
  return set;
}

}  // namespace runner
