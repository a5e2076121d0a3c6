// Every op for every dtype, compiled in parts so that they build side by side.
#pragma once

#include <fuseflow/graph/op_set.hpp>

#include <utility>

namespace runner {

template <int Part>
fuseflow::OpSet ops_part();

inline fuseflow::OpSet all_ops() {
  constexpr int part_count = 9;
  return []<int... Part>(std::integer_sequence<int, Part...>) {
    return (... + ops_part<Part>());
  }(std::make_integer_sequence<int, part_count>{});
}

}  // namespace runner
