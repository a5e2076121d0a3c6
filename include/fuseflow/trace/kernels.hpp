// A traced function's kernels: those of its pieces, for a graph's planner, and one for each op.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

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

template <class Source, int Index>
constexpr const Kernel* kernel_at() {
  constexpr TapeStep step = Source::recording.steps[Index];
  if constexpr (step.kind == OpKind::Input || step.kind == OpKind::Constant) {
    return nullptr;
  } else if constexpr (step.loop_result >= 0) {
    return SignatureFor<step.key>::op::template kernel<Source, Index, std::uint64_t{1} << step.loop_result>();
  } else {
    return kernel_of<SignatureFor<step.key>>();
  }
}

/// A recording's steps, each op with its own kernel.
template <class Source>
inline constexpr auto terms_with_kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
  auto terms = bare_terms<Source>();
  ((terms[Index].kernel = kernel_at<Source, Index>()), ...);
  return terms;
}(std::make_integer_sequence<int, Source::size>{});

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
