// Records ops in a graph: the protocol of core/build.hpp, as thin shells over `add_op`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/engine/compile.hpp"
#include "fuseflow/graph/entries.hpp"
#include "fuseflow/graph/tensor.hpp"

namespace fuseflow {
namespace detail {

/// Past this size an op returns a plain Tensor, so that types stay small.
inline constexpr int max_expr_nodes = 96;

inline namespace FUSEFLOW_ISA {

template <class Sig>
inline constexpr TypedOp typed_op{Compiled<Sig>::implementation, dtype_of<typename Sig::result>};

}  // namespace FUSEFLOW_ISA

inline OpInput op_input(const AnyTensor& tensor) { return {.tensor = &handle_of(tensor)}; }

template <Element T>
OpInput op_input(const T& literal, std::string_view name = {}) {
  return {.literal = &literal, .literal_dtype = dtype_of<T>, .literal_name = name};
}

/// Adds a node with the inputs and attributes of TensorFlow's, and returns its first output.
FUSEFLOW_COLD inline Handle wire_op(const Implementation& op, Naming naming,
                                    const std::vector<AnyTensor>& inputs, AttrMap attrs) {
  std::vector<OpInput> operands;
  std::vector<Port> ports;
  for (const AnyTensor& input : inputs) {
    operands.push_back(op_input(input));
    ports.push_back(port_of(input));
  }
  const std::shared_ptr<GraphState>& graph = common_graph(operands);
  if (naming.fallback.empty()) naming.fallback = op.def->type;
  Node* node = add_wired(graph, {naming, op.def->type, ports, std::move(attrs), op});
  return {graph, {node, 0}};
}

/// How an operand appears in an Expr's type.
template <class X>
struct ChildOf {
  using type = Tensor<OperandType<X>, OperandShape<X>>;
};

template <class Sig, class S, class... Children>
struct ChildOf<Expr<Sig, S, Children...>> {
  using type = Expr<Sig, S, Children...>;
};

template <class Sig, class S, class... Xs>
using Emitted =
    std::conditional_t<(Sig::op::kind != OpKind::Forward && Sig::packs &&
                        (1 + ... + nodes_in<Xs>) <= max_expr_nodes),
                       Expr<Sig, S, typename ChildOf<Xs>::type...>, Tensor<typename Sig::result, S>>;

/// The name scope around the parts of one op.
class PartScope : public ScopeGuard {
 public:
  PartScope(const std::shared_ptr<GraphState>& graph, Naming naming)
      : ScopeGuard(named_scope(graph, naming.chosen())) {}

  /// Gives the last part the scope's own name.
  Naming naming() const { return {name(), {}}; }
};

/// The parameter of an op, if a tensor's value is known.
inline Dims known_parameter(const Parameter& declared, const AnyTensor& tensor) {
  Dims values = Dims::unknown();
  const Lock lock(state_of(tensor)->mutex);
  const AnyArray value = static_value(port_of(tensor));
  if (value.has_value()) read_parameter(*port_of(tensor).node, declared, raw_view(value), values).check();
  return values;
}

/// A parameter's entries, or the tensor that computes them.
struct ParameterSource {
  ParameterSource(const Dims& known) : entries(known) {}
  ParameterSource(const AnyTensor& computed) : tensor(&computed) {}

  Dims entries;
  const AnyTensor* tensor = nullptr;
};

/// `add_op`, with the request's parameters taken from `sources`.
FUSEFLOW_COLD inline Handle add_computed_op(OpRequest request, Span<const ParameterSource> sources) {
  std::vector<OpInput> inputs(request.operands.begin(), request.operands.end());
  std::vector<Dims> values;
  std::vector<const Handle*> computed;
  for (const auto& [entries, tensor] : sources) {
    const Parameter& declared = request.op.implementation.def->parameters[values.size()];
    if (tensor != nullptr) inputs.push_back(op_input(*tensor));
    common_graph(inputs);
    values.push_back(tensor != nullptr ? known_parameter(declared, *tensor) : entries);
    computed.push_back(tensor != nullptr ? &handle_of(*tensor) : nullptr);
  }
  request.parameters = values;
  request.computed = computed;
  return add_op(request);
}

struct GraphBuilder {
  static constexpr bool computes_parameters = true;

  template <class Sig, class S, class... Xs>
  static Tensor<typename Sig::result, S> apply_computed(Naming naming, Span<const ParameterSource> parameters,
                                                        const Xs&... operands) {
    const OpInput inputs[] = {op_input(operands)...};
    return {Unchecked{}, add_computed_op({typed_op<Sig>, naming, inputs, {}, S::dims}, parameters)};
  }

  template <class Sig, class S, class... Xs>
  static Emitted<Sig, S, Xs...> apply_op(Naming naming, Span<const Dims> parameters, const Xs&... operands) {
    const OpInput inputs[] = {op_input(operands)...};
    return {Unchecked{}, add_op({typed_op<Sig>, naming, inputs, parameters, S::dims})};
  }

  template <class Sig, class S>
  static auto emit_each(int count, Naming naming, Span<const Dims> parameters, const AnyTensor& operand) {
    const OpInput inputs[] = {op_input(operand)};
    return [first = add_op({typed_op<Sig>, naming, inputs, parameters, S::dims, count})](int index) {
      return Tensor<typename Sig::result, S>(Unchecked{}, {first.graph, {first.port.node, index}});
    };
  }

  template <class Op, class... Results, class... Xs>
  static auto emit_all(Naming naming, Span<const Dims> parameters, const Xs&... operands) {
    const OpInput inputs[] = {op_input(operands)...};
    const DType dtypes[] = {dtype_of<dtype_t<Results>>...};
    const Handle first = add_op({.op = typed_op<SignatureOf<Op, Xs...>>,
                                 .naming = naming,
                                 .operands = inputs,
                                 .parameters = parameters,
                                 .output_count = sizeof...(Results),
                                 .dtypes = dtypes});
    return [&]<int... Output>(std::integer_sequence<int, Output...>) {
      return std::tuple{Tensor<dtype_t<Results>, shape_t<Results>>(
          Unchecked{}, {first.graph, {first.port.node, Output}})...};
    }(std::make_integer_sequence<int, sizeof...(Results)>{});
  }

  template <class Sig, class S, class X>
  static Tensor<typename Sig::result, S> emit_list(Naming naming, Span<const Dims> parameters,
                                                   Span<X> operands) {
    std::vector<OpInput> inputs(operands.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = op_input(operands[i]);
    return {Unchecked{}, add_op({typed_op<Sig>, naming, inputs, parameters, S::dims})};
  }

  template <class... Xs>
  static PartScope scope(Naming naming, const Xs&... operands) {
    return {state_of(first_symbolic(operands...)), naming};
  }

  /// A literal as a constant in the graph of `like`.
  template <Element T>
  static Tensor<T, Shape<>> symbolic(T literal, const AnyTensor& like) {
    return {Unchecked{}, add_constant(state_of(like), {{}, "Const"}, scalar_array(literal))};
  }

  /// The input of a parameter of this form, as a constant in the graph of `like`.
  template <class T>
  static Tensor<T> integers(const Dims& entries, Parameter::Form form, const AnyTensor& like) {
    for (const std::int64_t entry : entries) adopted<T>(entry);
    const AnyArray values = parameter_array(form, &entries, std::is_same_v<T, std::int64_t>);
    return {Unchecked{}, add_constant(state_of(like), {{}, "Const"}, values)};
  }

  template <class S, class T, class From>
  static Tensor<T, S> assume(const Tensor<T, From>& value) {
    return {Unchecked{}, handle_of(value)};
  }

  template <class T, class From, class S>
  static Tensor<T, S> settle(const Tensor<From, S>& value) {
    return cast<T>(value);
  }

  template <class T, class S>
  static Tensor<T, S> offer(const Tensor<T, S>& result, Span<const Pattern> patterns) {
    offer_patterns(*state_of(result), patterns);
    return result;
  }
};

inline namespace FUSEFLOW_ISA {

template <class T, class S>
struct EntriesOf<Tensor<T, S>> {
  template <class = EveryOp>
  static void add(OpSet& /*set*/) {}
};

template <class Sig, class S, class... Children>
struct EntriesOf<Expr<Sig, S, Children...>> {
  template <class = EveryOp>
  static void add(OpSet& set) {
    set.add(signature_entry<Sig>);
    (EntriesOf<Children>::add(set), ...);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Compiles ops for `import_graph_def` and `create_op`. The arguments are either
/// - a family, an OpList or a custom op, and then dtypes, to which bool is added: `op_set<MathOps, float,
/// int>()`
/// - expressions, for the dtypes that they have: `op_set<decltype(tanh(x * x + x))>()`.
template <class First = OpList<>, class... Rest>
OpSet op_set() {
  OpSet set;
  if constexpr (Symbolic<std::remove_cvref_t<First>>) {
    detail::EntriesOf<OpList<std::remove_cvref_t<First>, std::remove_cvref_t<Rest>...>>::add(set);
  } else if constexpr (!(Element<Rest> && ...)) {
    static_assert(detail::never<First>, "fuseflow: op_set takes one family of ops, and then dtypes");
  } else if constexpr ((std::is_same_v<Rest, bool> || ...)) {
    detail::EntriesOf<First, Rest...>::add(set);
  } else {
    detail::EntriesOf<First, Rest..., bool>::add(set);
  }
  return set;
}

}  // namespace FUSEFLOW_ISA

}  // namespace fuseflow
