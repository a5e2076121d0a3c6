// What the types suggest of a piece's tiles if its arrays are row-major. In `x * s(all, newaxis)`, a kernel
// that knows that `s` is one value for each row keeps it in a register. Any other has it repeated in scratch
// space.
#pragma once

#include <cstdint>

#include "fuseflow/engine/compile.hpp"
#include "fuseflow/trace/pieces.hpp"

namespace fuseflow::detail {

/// For KnownTiles, or zeros where nothing is known.
struct Tailoring {
  constexpr Tailoring(const Recording& tape, int head, Span<const int> inputs) {
    const TapeStep& op = tape.steps[head];
    const bool reduces = op.kind == OpKind::Reduce;
    const Dims& domain = *tape.steps[reduces ? tape.operands_of(head)[0] : head].shape;
    const int last = domain.rank() - 1;
    if (last < 1 || op.like >= 0) return;
    const auto constant_along = [&](int axis) {
      std::uint64_t bits = 0;
      for (std::size_t i = 0; i < inputs.size() && axis >= 0 && domain[axis] != 1; ++i) {
        const Dims& shape = *tape.steps[inputs[i]].shape;
        const int own = axis - domain.rank() + shape.rank();
        bits |= std::uint64_t{shape.rank() > 0 && (own < 0 || shape[own] == 1)} << i;
      }
      return bits;
    };
    const AxisSet reduced = reduces ? op.def->reduce.axes({{&domain, 1}, tape.parameters_of(head)}) : 0;
    const bool is_short = shortest <= domain[last] && domain[last] <= longest;
    if (!reduces || contains(reduced, last)) along = constant_along(last);
    if (contains(reduced, last) && !contains(reduced, last - 1) && is_short) width = domain[last];
    if (reduces && !contains(reduced, last)) across = constant_along(last);
    if (width != 0) across = constant_along(last - 1);
  }

  std::uint64_t along = 0;
  std::int64_t width = 0;
  std::uint64_t across = 0;

 private:
  // The rows that are worth unrolling.
  static constexpr std::int64_t shortest = 8;
  static constexpr std::int64_t longest = 64;
};

inline namespace FUSEFLOW_ISA {

/// An expensive program hides what tailoring saves, and would take long to compile twice.
template <class OnePiece, int Head>
constexpr const Kernel* kernel_of_piece() {
  using P = PieceProgram<OnePiece>;
  if constexpr (P::cost <= lesser(P::size, 24) && !P::shuffles) {
    constexpr Tailoring known(OnePiece::tape, Head,
                              {OnePiece::body.inputs, static_cast<std::size_t>(OnePiece::body.input_count)});
    if constexpr (known.along != 0 || known.width != 0 || known.across != 0)
      return &kernel_with_tailored<P, KnownTiles<known.along, known.width>, KnownTiles<known.across>>;
  }
  return &program_kernel<P>;
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
