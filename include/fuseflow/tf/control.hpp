// The nodes that check values, and the family of control-flow ops.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/flow/cond.hpp"
#include "fuseflow/graph/proto_writer.hpp"
#include "fuseflow/ops/checks.hpp"
#include "fuseflow/tf/lists.hpp"
#include "fuseflow/tf/range.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct AssertOp : ExpandedOp {
  static constexpr std::string_view type = "Assert";
  static constexpr std::string_view signature = "bool T[] ->";
  static void expand_any(Parts<void>& parts) {
    parts.require(wire<RequireOp>(parts.inputs(), parts.attrs()));
  }
};

struct CheckNumericsOp : OnReals<ExpandedOp> {
  static constexpr std::string_view type = "CheckNumerics";
  static constexpr std::string_view signature = "T -> T";

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(wire<RequireFiniteOp, T>({parts[0], constant(std::string_view(parts.text("message")))}));
  }

  static void backward(auto& b) { b.set(0, b.dy()); }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct AssertOptions {
  std::string_view name = {};
  int summarize = 3;  ///< How many elements of each tensor to show.
};

inline namespace FUSEFLOW_ISA {

/// Switch, Merge and their like, TensorArrays, TensorLists and checks. If, Case, While and function calls
/// need no op set.
using ControlOps = OpList<detail::RoutingOps, detail::TensorArrayOps, detail::TensorListOps, detail::AssertOp,
                          detail::CheckNumericsOp, detail::ToBoolOp>;

/// TensorFlow's `Assert`: an op that fails, showing `data`, unless the scalar `condition` holds.
template <class S>
Operation assert_true(const Tensor<bool, S>& condition, std::vector<AnyTensor> data = {},
                      AssertOptions options = {}) {
  if (data.empty()) data.push_back(condition);
  data.insert(data.begin(), condition);
  return {detail::state_of(condition), wire_op(detail::catalogued<detail::AssertOp>, {options.name, {}}, data,
                                               {{"summarize", options.summarize}})
                                           .port.node};
}

/// `x`, unless it has a NaN or an infinity. Then the run fails with `message`.
template <detail::GraphTensor X>
auto check_numerics(const X& x, const std::string& message, OpOptions options = {}) {
  return detail::typed<dtype_t<X>, shape_t<X>>(
      detail::wire<detail::CheckNumericsOp, dtype_t<X>>({x}, {{"message", message}}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
