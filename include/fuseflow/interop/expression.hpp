// What fused calls need from the unevaluated expressions of other libraries.
//
// An ExpressionAdapter has the expression's `Element` and `StaticShape`, and `shape(expression)`. Its
// `Reader<Device>(expression, device)` gives the elements, which are numbered by rows if it is `row_major`,
// and otherwise by columns. A Reader has `read(first, count, to)`, `cost()`, and `cleanup()`, which ends its
// use.
#pragma once

#include <cstdint>
#include <tuple>

#include "fuseflow/engine/overlap.hpp"
#include "fuseflow/fuse/arguments.hpp"
#include "fuseflow/kernel/eigen.hpp"

namespace fuseflow::detail {

/// Evaluators keep a reference to their device.
inline constexpr Eigen::DefaultDevice calling_thread{};

constexpr Dims reversed_dims(const Dims& dims) {
  Dims reversed = dims;
  for (int axis = 0; axis < dims.rank(); ++axis) reversed[axis] = dims[dims.rank() - 1 - axis];
  return reversed;
}

constexpr Dims dense_strides(const Dims& shape, bool row_major) {
  return row_major ? row_major_strides(shape) : reversed_dims(row_major_strides(reversed_dims(shape)));
}

/// What an argument is traced as: an expression as a view of its elements, and any other as itself.
template <class X>
struct TracedAs : std::type_identity<X> {};

template <Unevaluated X>
struct TracedAs<X>
    : std::type_identity<
          View<const typename ExpressionAdapter<X>::Element, typename ExpressionAdapter<X>::StaticShape>> {};

template <class X>
Dims shape_of_argument(const X& argument) {
  if constexpr (Unevaluated<X>) {
    return ExpressionAdapter<X>::shape(argument);
  } else if constexpr (Viewable<const X>) {
    return fuseflow::view(argument).shape();
  } else {
    return {};
  }
}

/// How writing an output could change what an argument reads.
enum class Aliasing : std::uint8_t {
  Apart,
  InStep,  ///< Each element reads only the place that it is written to.
  Any,
};

/// The operands of a node of Eigen's or xtensor's, or of `lazy`. Those of a node that it does not know, and
/// whatever a functor has captured, go unseen.
auto operands_of_node(const auto& node) {
  if constexpr (requires { node.source().arguments(); }) {
    return node.source().arguments();
  } else if constexpr (requires { node.arguments(); }) {
    return std::apply([](const auto&... each) { return std::tie(each...); }, node.arguments());
  } else if constexpr (requires { node.lhsExpression(); }) {
    return std::tie(node.lhsExpression(), node.rhsExpression());
  } else if constexpr (requires { node.lhs(); }) {
    return std::tie(node.lhs(), node.rhs());
  } else if constexpr (requires { node.ifExpression(); }) {
    return std::tie(node.ifExpression(), node.thenExpression(), node.elseExpression());
  } else if constexpr (requires { node.conditionMatrix(); }) {
    return std::tie(node.conditionMatrix(), node.thenMatrix(), node.elseMatrix());
  } else if constexpr (requires { node.arg1Expression(); }) {
    return std::tie(node.arg1Expression(), node.arg2Expression(), node.arg3Expression());
  } else if constexpr (requires { node.arg1(); }) {
    return std::tie(node.arg1(), node.arg2(), node.arg3());
  } else if constexpr (requires { node.inputExpression(); }) {
    return std::tie(node.inputExpression(), node.kernelExpression());
  } else if constexpr (requires { node.nestedExpression(); }) {
    return std::tie(node.nestedExpression());
  } else if constexpr (requires { node.expression(); }) {
    return std::tie(node.expression());
  } else {
    return std::tuple{};
  }
}

template <class X>
Aliasing aliasing_of(const X& node, const RawView& output) {
  if constexpr (Scalar<X> || ComplexNumber<X>) {
    return Aliasing::Apart;
  } else if constexpr (Viewable<const X>) {
    const RawView leaf = fuseflow::view(node);
    const Value read{leaf.dtype, Role::Input, leaf.shape, leaf.data, leaf.strides};
    const Value written{output.dtype, Role::Output, output.shape, output.data, output.strides};
    return !shares_elements(read, written) ? Aliasing::Apart
           : coincide(read, written)       ? Aliasing::InStep
                                           : Aliasing::Any;
  } else {
    Aliasing worst = Aliasing::Apart;
    std::apply([&](const auto&... each) { ((worst = greater_of(worst, aliasing_of(each, output))), ...); },
               operands_of_node(node));
    constexpr bool is_elementwise = requires { node.functor(); } || requires { node.ifExpression(); } ||
                                    requires { node.conditionMatrix(); };
    return worst == Aliasing::InStep && !is_elementwise ? Aliasing::Any : worst;
  }
}

}  // namespace fuseflow::detail
