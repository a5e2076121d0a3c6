// A traced function with each op as a piece of its own: what fusion is measured against.
#pragma once

#include <array>
#include <cstddef>

#include "fuseflow/fuse/routine.hpp"
#include "fuseflow/trace/kernels.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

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
