// The matrix product of imported graphs. Unlike that of `matmul`, it brings the code that runs attention.
#pragma once

#include <cstdint>

#include "fuseflow/engine/attention.hpp"
#include "fuseflow/ops/linalg.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

struct AttendingMatMulOp : BatchMatMulV2Op {
  static constexpr auto add_group = &add_attention;

  /// A batch axis goes by its place from the right.
  static AxisLabels axis_labels(Span<const Dims> operands, Span<const Dims> adjoints) {
    constexpr std::int64_t row = max_rank, term = row + 1, column = row + 2;
    const auto labels = [](int rank, const Dims& matrix, bool is_transposed) {
      Dims all;
      for (int place = rank - 3; place >= 0; --place) all.push_back(place);
      for (const std::int64_t label : matrix_axes(matrix, is_transposed)) all.push_back(label);
      return all;
    };
    return {{labels(operands[0].rank(), {row, term}, adjoints[0][0] != 0),
             labels(operands[1].rank(), {term, column}, adjoints[1][0] != 0),
             labels(greater_of(operands[0].rank(), operands[1].rank()), {row, column}, false)}};
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
