// The kernels of a traced function's pieces, for a graph's planner.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "fuseflow/trace/pattern.hpp"
#include "fuseflow/trace/pieces.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The Patterns of the pieces that fuse several ops.
template <class Source>
class PatternsOf {
  using All = Pieces<Source, false>;

  template <int Head>
  static constexpr bool fuses() {
    using One = PieceAt<All, Head>;
    return !One::tape.has_complex() && One::has_program && !One::tape.steps[Head].fallible &&
           One::body.size > One::body.input_count + 1;
  }

  template <int Head>
  static constexpr void add(Pattern*& next) {
    if constexpr (fuses<Head>()) *next++ = pattern_of<PieceProgram<PieceAt<All, Head>>>;
  }

  template <std::size_t... Number>
  static constexpr auto collect(std::index_sequence<Number...> /*numbers*/) {
    std::array<Pattern, (std::size_t{fuses<All::heads[Number]>()} + ... + 0)> found{};
    [[maybe_unused]] Pattern* next = found.data();
    (add<All::heads[Number]>(next), ...);
    return found;
  }

 public:
  static constexpr auto patterns = collect(std::make_index_sequence<All::count>{});
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
