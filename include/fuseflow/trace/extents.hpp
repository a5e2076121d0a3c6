// Which of a recording's extents are sure to be equal in every call, though the types do not know them.
#pragma once

#include <cstdint>

#include "fuseflow/trace/trace.hpp"

namespace fuseflow::detail {

template <int Size>
class Extents {
 public:
  constexpr explicit Extents(const Recording& tape) : tape_(tape) {
    for (int step = 0; step < Size; ++step) {
      const TapeStep& op = tape.steps[step];
      const int rank = op.shape->rank();
      if (op.kind == OpKind::Map || op.kind == OpKind::Forward) {
        for (const int operand : tape.operands_of(step)) {
          for (int back = 0; back < max_rank; ++back) origins_[step][back] |= origins_[operand][back];
        }
      } else if (op.kind == OpKind::Reduce && op.like < 0 && rank >= 0 &&
                 shape(tape.operands_of(step)[0]).has_rank()) {
        keep_unfolded(step, tape.operands_of(step)[0]);
      } else {
        for (int back = 0; back < (rank < 0 ? 1 : rank); ++back)
          origins_[step][back] = rank < 0 || extent(step, back) != 1 ? fresh() : 0;
      }
    }
  }

  constexpr bool are_equal(int a, int b) const {
    if (a == b) return true;
    if (shape(a) != shape(b)) return false;
    bool same = !may_repeat(a, b);
    for (int back = 0; back < max_rank && !shape(a).has_rank(); ++back)
      same = (back == 0 || same) && match(a, b, back);
    return same;
  }

  /// Whether some `dyn` extent of a step might be 1 where that of `domain` is not.
  constexpr bool may_repeat(int step, int domain) const {
    bool may = !shape(step).has_rank() || !shape(domain).has_rank();
    for (int back = 0; back < shape(step).rank(); ++back)
      may |= extent(step, back) == dyn && !match(step, domain, back);
    return may;
  }

 private:
  /// Past 63 origins, nothing is sure.
  static constexpr std::uint64_t unsure = std::uint64_t{1} << 63;

  constexpr const Dims& shape(int step) const { return *tape_.steps[step].shape; }
  constexpr std::int64_t extent(int step, int back) const {
    return shape(step)[shape(step).rank() - 1 - back];
  }
  constexpr std::uint64_t fresh() { return std::uint64_t{1} << lesser(used_++, 63); }
  constexpr bool match(int a, int b, int back) const {
    return origins_[a][back] == origins_[b][back] && origins_[a][back] < unsure;
  }

  constexpr void keep_unfolded(int step, int operand) {
    const AxisSet folded =
        tape_.steps[step].def->reduce.axes({{&shape(operand), 1}, tape_.parameters_of(step)});
    const int rank = shape(operand).rank();
    for (int back = 0, next = 0; back < rank; ++back) {
      const bool is_folded = contains(folded, rank - 1 - back);
      if (!is_folded || shape(step).rank() == rank)
        origins_[step][next++] = is_folded ? 0 : origins_[operand][back];
    }
  }

  const Recording& tape_;

  /// For each axis from the last, the set of independent extents that broadcast to it. An unknown rank counts
  /// as one.
  std::uint64_t origins_[Size][max_rank] = {};
  int used_ = 0;
};

}  // namespace fuseflow::detail
