// A transposition for tensors whose rank is not known, as a part of other ops.
#pragma once

#include <array>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/layout.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Moves one axis of a tensor of any rank. It leaves one of fewer than two axes alone.
struct MoveAxisOp : ViewOp {
  static constexpr std::string_view type = "MoveAxis";
  static constexpr std::array parameters{int_attr("from"), int_attr("to")};

  static constexpr Dims moved(const Dims& values, const OpArguments& args) {
    if (values.rank() < 2) return values;
    const int from = normalized_axis(args.parameters[0][0], values.rank());
    return with_inserted(without_axes(values, 1U << from),
                         normalized_axis(args.parameters[1][0], values.rank()), values[from]);
  }

  static constexpr Inferred shape(const OpArguments& args) { return moved(args.inputs[0], args); }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    layout.strides = moved(layout.strides, args);
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    const auto [from, to] = op.parameters();
    return emit_op<MoveAxisOp>(op, std::tuple(to, from), dy);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
