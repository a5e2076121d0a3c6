// `range`, whose length depends on its operands' values, and `linspace` between two numbers.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fuseflow/ops/range.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct RangeOp : OnNumbers<ExpandedOp> {
  static constexpr std::string_view type = "Range";
  static constexpr std::string_view signature = "Tidx Tidx Tidx -> Tidx";

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(wire<ProgressionOp, T>({parts[0], parts[2], wire<RangeLengthOp, T>(parts.inputs())}));
  }

  static constexpr bool differentiable = false;
};

/// The dtype of the first tensor, or else the common type of the numbers.
template <class... Xs>
auto range_type() {
  if constexpr ((Symbolic<Xs> || ...)) {
    return dtype_t<FirstSymbolic<Xs...>>{};
  } else {
    return std::common_type_t<Xs...>{};
  }
}

/// Numbers become constants in the graph of any tensor among the operands.
template <class T, class... Xs>
std::vector<AnyTensor> as_tensors(const Xs&... operands) {
  static_assert(((Symbolic<Xs> ? std::is_same_v<OperandType<Xs>, T> : Adopts<Xs, T>) && ...),
                "fuseflow: the operands have different dtypes; convert one with cast<T>()");
  if constexpr ((Symbolic<Xs> || ...)) {
    return {tensor_in<T>(first_symbolic(operands...), operands)...};
  } else {
    return {fuseflow::constant<T>(operands)...};
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// From `start` to before `limit`. Each argument is a number or a scalar tensor.
template <detail::Operand Start, detail::Operand Limit, detail::Operand Delta = int>
auto range(const Start& start, const Limit& limit, const Delta& delta = 1, OpOptions options = {}) {
  using T = decltype(detail::range_type<Start, Limit, Delta>());
  return detail::typed<T, Shape<dyn>>(detail::wire<detail::RangeOp, T>(
      detail::as_tensors<T>(start, limit, delta), {}, {options.name, "range"}));
}

auto range(const detail::Operand auto& limit, OpOptions options = {}) {
  return fuseflow::range(0, limit, 1, options);
}

/// `num` reals from `start` to `stop`, both included, in the default graph.
template <detail::Scalar Start, detail::Scalar Stop, detail::Integers Count>
auto linspace(Start start, Stop stop, const Count& num, OpOptions options = {}) {
  using T = std::common_type_t<Start, Stop>;
  return fuseflow::linspace(constant<T>(start), constant<T>(stop), num, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
