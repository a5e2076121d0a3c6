// The inputs of a fused call without their types, for callers that make its Job themselves.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "fuseflow/fuse/prologue.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Every input of a call to Source. The views last as long as `prologue` and `held` do.
template <class Source, class... Helds>
auto raw_inputs(const Prologue<Source>& prologue, const Helds&... held) {
  prologue.result().check();
  return [&]<std::size_t... Number>(std::index_sequence<Number...>) {
    return std::array<RawView, sizeof...(Helds) + sizeof...(Number)>{held.view()...,
                                                                     prologue.template view<Number>()...};
  }(typename Prologue<Source>::Numbers{});
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
