// cond and while_loop.
#pragma once

#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/flow/branches.hpp"
#include "fuseflow/flow/tensor_array.hpp"
#include "fuseflow/ops/join.hpp"

namespace fuseflow {
namespace detail {

/// How a value passes through control flow, as tensors:
///
///   Plain                  its type on the other side
///   take(x, tensors)       appends its tensors, each with the shape that its type promises
///   make(x, next)          one like it, of the tensors from `next` on
template <class X>
struct Carried {
  static_assert(never<X>,
                "fuseflow: control flow carries tensors and TensorArrays, and tuples and vectors of those");
};

struct CarriedTensors {
  std::vector<Handle> handles;
  std::vector<Dims> shapes;

  template <class = void>
  std::vector<Port> ports(const std::shared_ptr<GraphState>& graph) const {
    std::vector<Port> all;
    for (const Handle& handle : handles) {
      if (handle.checked().graph != graph)
        fail(Code::InvalidArgument, "'", handle.port, "' is in another graph");
      all.push_back(handle.port);
    }
    return all;
  }
};

template <Symbolic X>
struct Carried<X> {
  using Plain = Tensor<dtype_t<X>, shape_t<X>>;

  /// A Session sees only the types of what it fetches, so those inside control flow are offered to the graph.
  static void take(const X& x, CarriedTensors& tensors) {
    for (const Pattern* pattern : hints_of<X>()) offer_patterns(*state_of(x), {pattern, 1});
    tensors.handles.push_back(handle_of(x));
    tensors.shapes.push_back(shape_t<X>::dims);
  }

  static Plain make(const auto& /*like*/, const Handle*& next) { return {Unchecked{}, *next++}; }
};

template <class T, class S>
struct Carried<TensorArray<T, S>> {
  using Plain = TensorArray<T, S>;

  static void take(const Plain& array, CarriedTensors& tensors) {
    tensors.handles.push_back(handle_of(array.flow_));
    tensors.shapes.emplace_back();
  }

  static Plain make(const Plain& like, const Handle*& next) { return {like.handle_, AnyTensor(*next++)}; }
};

template <class... Xs>
struct Carried<std::tuple<Xs...>> {
  using Plain = std::tuple<typename Carried<Xs>::Plain...>;

  static void take(const std::tuple<Xs...>& all, CarriedTensors& tensors) {
    std::apply([&](const Xs&... each) { (Carried<Xs>::take(each, tensors), ...); }, all);
  }

  static Plain make(const auto& like, const Handle*& next) {
    return std::apply([&](const auto&... each) { return Plain{Carried<Xs>::make(each, next)...}; }, like);
  }
};

template <class X>
struct Carried<std::vector<X>> {
  using Plain = std::vector<typename Carried<X>::Plain>;

  static void take(const std::vector<X>& all, CarriedTensors& tensors) {
    for (const X& each : all) Carried<X>::take(each, tensors);
  }

  static Plain make(const auto& like, const Handle*& next) {
    Plain all;
    all.reserve(like.size());
    for (const auto& each : like) all.push_back(Carried<X>::make(each, next));
    return all;
  }
};

template <class X>
CarriedTensors tensors_of(const X& x) {
  CarriedTensors tensors;
  Carried<X>::take(x, tensors);
  return tensors;
}

template <class X>
typename Carried<X>::Plain rebuilt(const auto& like, const std::vector<Handle>& handles) {
  const Handle* next = handles.data();
  return Carried<X>::make(like, next);
}

/// The type that either of two plain results fits, or void.
template <class A, class B>
struct Either {
  using type = std::conditional_t<std::is_same_v<A, B>, A, void>;
};

template <class T, class A, class B>
struct Either<Tensor<T, A>, Tensor<T, B>> {
  using type = Tensor<T, ShapeFrom<CommonShape<A, B>>>;
};

template <class... As, class... Bs>
  requires(sizeof...(As) == sizeof...(Bs) && (!std::is_void_v<typename Either<As, Bs>::type> && ...))
struct Either<std::tuple<As...>, std::tuple<Bs...>> {
  using type = std::tuple<typename Either<As, Bs>::type...>;
};

template <class X>
using PlainOf = typename Carried<std::remove_cvref_t<X>>::Plain;

/// Calls `f` with each item of a tuple as an argument, or else with the one value.
template <class F, class... Xs>
auto call_with(F& f, const std::tuple<Xs...>& variables) {
  return std::apply(f, variables);
}

auto call_with(auto& f, const auto& variables) { return f(variables); }

}  // namespace detail

/// The result of `if_true()` where the scalar `predicate` holds, and else that of `if_false()`. Each is
/// called once, now, and the ops that it adds run only when it is chosen. They give tensors, TensorArrays,
/// tuples or vectors of those, or both an Operation.
template <class S, std::invocable IfTrue, std::invocable IfFalse>
auto cond(const Tensor<bool, S>& predicate, IfTrue&& if_true, IfFalse&& if_false, OpOptions options = {}) {
  static_assert(S::rank <= 0, "fuseflow: the predicate must be a scalar; where() chooses element by element");
  const auto& graph = detail::state_of(predicate);
  const GraphGuard in_graph(graph);
  detail::Conditional conditional(detail::handle_of(predicate), {options.name, "cond"});
  std::size_t count = 1;
  const auto build = [&](bool side, auto& branch) {
    conditional.begin(side);
    auto result = branch();
    if constexpr (std::is_same_v<decltype(result), Operation>) {
      detail::Node* const effect = detail::node_of(Graph(graph).as_graph_element(result).op());
      const detail::Port done = conditional.done({&effect, 1});
      conditional.end({&done, 1});
    } else {
      const std::vector<detail::Port> ports = detail::tensors_of(result).ports(graph);
      count = ports.size();
      conditional.end(ports);
    }
    return result;
  };
  const auto first = build(true, if_true);
  const auto second = build(false, if_false);
  if constexpr (std::is_same_v<decltype(first), const Operation> &&
                std::is_same_v<decltype(second), const Operation>) {
    return AnyTensor(conditional.merge(0)).op();
  } else {
    using Common =
        typename detail::Either<detail::PlainOf<decltype(first)>, detail::PlainOf<decltype(second)>>::type;
    static_assert(!std::is_void_v<Common>,
                  "fuseflow: the two branches must give the same number of results, of the same dtypes");
    if constexpr (!std::is_void_v<Common>) {
      std::vector<detail::Handle> merged(count);
      for (std::size_t i = 0; i < count; ++i) merged[i] = conditional.merge(i);
      return detail::rebuilt<Common>(second, merged);
    }
  }
}

/// Replaces the variables with `body(variables...)` for as long as `condition(variables...)` holds, and gives
/// their last values. Each function is called once, now. A variable keeps the shape that its initial value's
/// type says, so one that grows starts as a Tensor with `dyn` extents. `initial` is a tuple, or else the
/// functions' one argument.
template <class Condition, class Body, class Variables>
auto while_loop(Condition&& condition, Body&& body, const Variables& initial, OpOptions options = {}) {
  const detail::CarriedTensors first = detail::tensors_of(initial);
  if (first.handles.empty()) detail::fail(Code::InvalidArgument, "while_loop needs at least one variable");
  const auto& graph = first.handles[0].checked().graph;
  const GraphGuard in_graph(graph);
  detail::WhileLoop loop(graph, {options.name, "while"});
  std::vector<detail::Handle> carried;
  for (const detail::Port port : first.ports(graph))
    carried.push_back(loop.carry(port, first.shapes[carried.size()]));

  const auto goes_on = detail::call_with(condition, detail::rebuilt<Variables>(initial, carried));
  static_assert(std::is_same_v<dtype_t<decltype(goes_on)>, bool> && shape_t<decltype(goes_on)>::rank <= 0,
                "fuseflow: a loop's condition must be a bool scalar");
  carried = loop.begin_body(detail::tensors_of(goes_on).ports(graph)[0]);
  const auto next = detail::call_with(body, detail::rebuilt<Variables>(initial, carried));
  return detail::rebuilt<Variables>(initial, loop.end(detail::tensors_of(next).ports(graph)));
}

}  // namespace fuseflow
