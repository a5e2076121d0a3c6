// A problem through `fuse`, on one thread and on two, and as an Eigen::Tensor expression.
#pragma once

#include <fuseflow/fuse.hpp>
#include <fuseflow/interop/eigen.hpp>

#include "problems/problem.hpp"

namespace bench {

template <class P>
inline constexpr auto fused = ff::fuse(P::formula);

template <class P>
void on_one_thread(const Trial& trial) {
  run_into<P>(trial, fused<P>);
}

template <class P>
void on_two_threads(const Trial& trial) {
  ff::ThreadPool pool(2);
  run_into<P>(trial, fused<P>.on(pool));
}

// A call assigned by Eigen. One that `IsNested` is part of a larger expression, so Eigen asks it for packets.
template <class P, bool IsNested>
struct Lazily {
  static ff::Result into(const auto& output, const auto&... inputs) {
    if constexpr (IsNested) {
      ff::as_eigen(output) = ff::lazy(fused<P>, inputs...) * typename P::Element{1};
    } else {
      ff::as_eigen(output) = ff::lazy(fused<P>, inputs...);
    }
    return {};
  }

  static void run(const Trial& trial) { run_into<P>(trial, Lazily{}); }
};

template <class P, class... Outputs>
void add_lazy_variants(List<Outputs...> /*outputs*/) {
  if constexpr (sizeof...(Outputs) == 1) {
    variants().push_back({"lazy", P::name, Lazily<P, false>::run});
    variants().push_back({"lazy_nested", P::name, Lazily<P, true>::run});
  }
}

template <class... Ps>
Registration fuse_variants(List<Ps...>) {
  (add_lazy_variants<Ps>(typename Ps::Outputs{}), ...);
  return {Variant{"fuse", Ps::name, on_one_thread<Ps>}...,
          Variant{"fuse_2_threads", Ps::name, on_two_threads<Ps>, 2}...};
}

}  // namespace bench
