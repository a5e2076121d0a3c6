// A problem through `fuse`, on one thread and on two.
#pragma once

#include <fuseflow/fuse.hpp>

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

template <class... Ps>
Registration fuse_variants(List<Ps...>) {
  return {Variant{"fuse", Ps::name, on_one_thread<Ps>}...,
          Variant{"fuse_2_threads", Ps::name, on_two_threads<Ps>, 2}...};
}

}  // namespace bench
