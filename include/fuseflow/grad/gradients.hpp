// `gradients`: adds the nodes that compute derivatives to a graph.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fuseflow/flow/cond.hpp"
#include "fuseflow/graph/scopes.hpp"
#include "fuseflow/ops/layout.hpp"
#include "fuseflow/ops/scatter.hpp"
#include "fuseflow/ops/segment.hpp"
#include "fuseflow/tf/range.hpp"

#if FUSEFLOW_DEFINITIONS
#include "fuseflow/grad/backprop.hpp"
#endif

namespace fuseflow {

struct GradientOptions {
  std::string_view name = {};                  ///< Of the scope for the new nodes. By default "gradients".
  std::vector<AnyTensor> grad_ys = {};         ///< A weight for each element of each `y`. By default ones.
  std::vector<AnyTensor> stop_gradients = {};  ///< Tensors that count as constants.
  bool zeros_if_unconnected = false;

  /// More kernels to choose from, such as those of an imported graph.
  const OpSet* ops = nullptr;
};

namespace detail {

/// Each is empty if no path leads from that `x` to a `y`.
FUSEFLOW_LAZY std::vector<std::optional<AnyTensor>> add_gradients(const std::vector<AnyTensor>& ys,
                                                                  const std::vector<AnyTensor>& xs,
                                                                  const GradientOptions& options, OpSet ops);

inline namespace FUSEFLOW_ISA {

template <class T, class... Others>
void add_casts_of(OpSet& set) {
  (set.add(signature_entry<Signature<CastOp, T, Others>>), ...);
}

/// What any rule may use, and what grad/ itself does.
template <class... Ts>
OpSet common_backward_ops() {
  using Own = OpList<UnsortedSegmentOp<Segments::Sum>, TensorScatterOp<Combine::Add>, InvertPermutationOp,
                     ShapeOp, AnySizeOp, BroadcastGradientArgsOp, ConcatOffsetOp, RoutingOps, TensorArrayOps>;
  OpSet set;
  set.add(plain_entry<const_def>);
  EntriesOf<OpList<CommonGradientOps, Own>, Ts...>::add(set);
  EntriesOf<CommonIndexOps, std::int32_t, std::int64_t>::add(set);
  EntriesOf<RangeOp, std::int64_t>::add(set);
  EntriesOf<OpList<AddV2Op, ZerosLikeOp, OnesLikeOp>, float>::add(set);  // For a TensorArray's flow.
  (add_casts_of<Ts, std::int64_t, Ts...>(set), ...);
  add_casts_of<bool, std::int32_t>(set);
  add_casts_of<std::int32_t, std::int64_t>(set);
  add_casts_of<std::int64_t, std::int32_t>(set);
  return set;
}

/// The reals among some dtypes, each once, and float for the 16-bit ones. If there are none, float and
/// double.
template <class... Ts>
OpSet backward_ops_for() {
  const auto choose = []<class... Chosen>(auto self, std::tuple<Chosen...>*, auto... rest) {
    if constexpr (sizeof...(rest) > 0) {
      return [&]<class T>(std::type_identity<T>, auto... others) {
        constexpr bool is_new = Real<Widened<T>> && !(std::is_same_v<T, Chosen> || ...);
        return self(self,
                    static_cast<std::conditional_t<is_new, std::tuple<Chosen..., T>, std::tuple<Chosen...>>*>(
                        nullptr),
                    others...);
      }(rest...);
    } else if constexpr (sizeof...(Chosen) > 0) {
      return common_backward_ops<Chosen...>();
    } else {
      return common_backward_ops<float, double>();
    }
  };
  return choose(choose, static_cast<std::tuple<>*>(nullptr), std::type_identity<Ts>{}...,
                std::type_identity<Widened<Ts>>{}...);
}

}  // namespace FUSEFLOW_ISA

/// bool if the type does not say.
template <class X>
struct KnownDType {
  using type = bool;
};

template <Symbolic X>
struct KnownDType<X> {
  using type = dtype_t<X>;
};

template <class X>
struct KnownDType<std::vector<X>> : KnownDType<X> {};

template <class Ys>
std::vector<AnyTensor> tensor_list(const Ys& ys) {
  if constexpr (std::derived_from<Ys, AnyTensor>) {
    return {ys};
  } else if constexpr (TupleLike<Ys>) {
    return std::apply([](const auto&... each) { return std::vector<AnyTensor>{each...}; }, ys);
  } else {
    return std::vector<AnyTensor>(std::begin(ys), std::end(ys));
  }
}

template <class X>
auto connected(const X& x, const std::optional<AnyTensor>& gradient) {
  if (!gradient)
    fail(Code::InvalidArgument, "'", port_of(x),
         "' has no gradient: no differentiable path leads from it; see zeros_if_unconnected");
  if constexpr (Symbolic<X>) {
    return typed<dtype_t<X>, shape_t<X>>(*gradient);
  } else {
    return *gradient;
  }
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY std::vector<Port> ports_in(const Graph& graph, const std::vector<AnyTensor>& tensors) {
  std::vector<Port> ports;
  ports.reserve(tensors.size());
  for (const AnyTensor& tensor : tensors) ports.push_back(handle_of(graph.as_graph_element(tensor)).port);
  return ports;
}

FUSEFLOW_LAZY std::vector<Port> checked_weights(const Graph& graph, const std::vector<Port>& ys,
                                                const GradientOptions& options) {
  if (options.grad_ys.empty()) return std::vector<Port>(ys.size());
  std::vector<Port> weights = ports_in(graph, options.grad_ys);
  if (weights.size() != ys.size())
    fail(Code::InvalidArgument, "expected ", ys.size(), " grad_ys, but got ", weights.size());
  for (std::size_t i = 0; i < ys.size(); ++i) {
    const auto& [dtype, shape] = type_of(ys[i]);
    if (type_of(weights[i]).dtype == dtype && type_of(weights[i]).shape.is_compatible_with(shape)) continue;
    fail(Code::InvalidArgument, "expected the gradient of '", ys[i], "' to be ", dtype, " of shape ", shape,
         ", but '", weights[i], "' is ", type_of(weights[i]).dtype, " of shape ", type_of(weights[i]).shape);
  }
  return weights;
}

template <class Lazy>
std::vector<std::optional<AnyTensor>> differentiate(const Graph& graph, const std::vector<Port>& ys,
                                                    const std::vector<Port>& xs,
                                                    const GradientOptions& options, OpSet& ops) {
  const std::vector<Port> weights = checked_weights(graph, ys, options);
  Mirrors<Lazy> mirrors(state_of(graph), ops);
  for (const Port x : xs) mirrors.scope_of(mirrors.contexts.of(x));
  const Paths<Lazy> paths(mirrors, ys, xs, ports_in(graph, options.stop_gradients));
  for (const Node* node : paths.nodes) {
    const Derivative* derivative = node->implementation.derivative;
    if (derivative != nullptr && derivative->add_ops != nullptr) mirrors.bring(derivative->add_ops);
  }
  if (options.ops != nullptr) ops += *options.ops;

  Backprop<Lazy> backprop(mirrors, paths);
  for (std::size_t i = 0; i < ys.size(); ++i) backprop.seed(ys[i], weights[i]);
  backprop.run();
  std::vector<std::optional<AnyTensor>> gradients;
  for (const Port x : xs) {
    Port total = backprop.total(x);
    const ScopeGuard mirror(mirrors.scope_of(mirrors.contexts.of(x)));
    if (total.node == nullptr && options.zeros_if_unconnected) total = filled_like(mirrors, x, 0);
    gradients.emplace_back();
    if (total.node != nullptr) gradients.back() = AnyTensor(Handle{state_of(graph), total});
  }
  return gradients;
}

FUSEFLOW_LAZY std::vector<std::optional<AnyTensor>> add_gradients(const std::vector<AnyTensor>& ys,
                                                                  const std::vector<AnyTensor>& xs,
                                                                  const GradientOptions& options, OpSet ops) {
  if (ys.empty()) fail(Code::InvalidArgument, "gradients needs at least one tensor to differentiate");
  const Graph graph = ys[0].graph();
  const GraphGuard in_graph = graph.as_default();
  const Lock lock(state_of(graph)->mutex);
  const ScopeGuard scope = graph.name_scope(Naming{options.name, "gradients"}.chosen());
  Additions additions(*state_of(graph));
  auto gradients = differentiate<void>(graph, ports_in(graph, ys), ports_in(graph, xs), options, ops);
  additions.keep();
  return gradients;
}

#endif

}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The derivative of the sum of all the elements of `ys`, a tensor or a list of them, with respect to each of
/// `xs`. Throws if one has none. It compiles kernels for the dtypes of these tensors; name any others that
/// lie between them, as in `gradients<double>(y, std::tuple{x})`.
template <Element... Others, class Ys, class... Xs>
auto gradients(const Ys& ys, const std::tuple<Xs...>& xs, const GradientOptions& options = {}) {
  using namespace detail;
  const auto each = add_gradients(
      tensor_list(ys), tensor_list(xs), options,
      backward_ops_for<Others..., typename KnownDType<Ys>::type, typename KnownDType<Xs>::type...>());
  auto next = each.begin();
  return std::apply(
      [&](const Xs&... x) { return std::tuple<decltype(connected(x, *next))...>{connected(x, *next++)...}; },
      xs);
}

/// The same for a run-time list. An `x` that is an integer, or from which no differentiable path leads, gets
/// nothing.
template <Element... Others, class Ys = std::vector<AnyTensor>, class X = AnyTensor>
auto gradients(const Ys& ys, const std::vector<X>& xs, const GradientOptions& options = {}) {
  using namespace detail;
  const auto each = add_gradients(
      tensor_list(ys), tensor_list(xs), options,
      backward_ops_for<Others..., typename KnownDType<Ys>::type, typename KnownDType<X>::type>());
  std::vector<std::optional<decltype(connected(xs[0], each[0]))>> found(each.size());
  for (std::size_t i = 0; i < each.size(); ++i) {
    if (each[i]) found[i] = connected(xs[i], each[i]);
  }
  return found;
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
