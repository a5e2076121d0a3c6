// A traced function with each op as a piece of its own: what fusion is measured against.
#pragma once

#include <array>
#include <cstddef>

#include "fuseflow/fuse/routine.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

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

template <class Source>
class Unfused {
  static constexpr auto terms = terms_with_kernels<Source>;

  struct Ops {
    constexpr Ops() {
      for (int step = 0; step < Source::size; ++step) {
        if (terms[step].def != nullptr && terms[step].kind != OpKind::Composite) steps[count++] = step;
      }
    }

    int steps[Source::size] = {};
    std::size_t count = 0;
  };

  static constexpr Ops ops{};

  static constexpr auto pieces = [] {
    std::array<Piece, ops.count> each{};
    for (std::size_t i = 0; i < ops.count; ++i) {
      const Term& term = terms[ops.steps[i]];
      each[i] = {term.kind, term.kernel,     term.operands, {ops.steps + i, 1},
                 term.def,  term.parameters, term.output};
    }
    return each;
  }();

 public:
  static constexpr Routine routine{terms, pieces, Source::recording.results};
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
