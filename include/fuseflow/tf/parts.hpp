// Adding ops that only a graph can have, with the inputs and attributes of TensorFlow's nodes.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fuseflow/flow/roles.hpp"
#include "fuseflow/graph/constant.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow::detail {

template <class X>
concept GraphTensor = std::derived_from<X, AnyTensor> && Symbolic<X>;

/// An op that always stands for the parts that its `expand<T>` or `expand_any` adds.
struct ExpandedOp : OpBase {
  static constexpr OpKind kind = OpKind::Expanded;
};

/// A composition that only stands for a node of TensorFlow's, so that its `compose` may use what only graphs
/// have. If a function records that op too, `Plain` is the op that it records.
struct GraphComposedOp : ComposedOp {
  using Plain = void;
};

/// Adds Op for T, with the inputs and attributes of TensorFlow's node. Returns its first output.
template <class Op, class T = void>
FUSEFLOW_COLD AnyTensor wire(const std::vector<AnyTensor>& inputs, AttrMap attrs = {}, Naming naming = {}) {
  if constexpr (!std::is_void_v<T>)
    static_assert(Op::template accepts<Widened<T>>, "fuseflow: this op is not defined for this dtype");
  return AnyTensor(wire_op(catalogued<Op, T>, naming, inputs, std::move(attrs)));
}

/// Another output of the same node.
inline AnyTensor sibling(const AnyTensor& output, int index) {
  return AnyTensor(Handle{state_of(output), {port_of(output).node, index}});
}

/// A tensor that is sure to be of T's that fit S.
template <class T, class S = AnyShape>
Tensor<T, S> typed(const AnyTensor& tensor) {
  if constexpr (S::rank >= 0) tensor.set_shape(S::dims);
  return {Unchecked{}, handle_of(tensor)};
}

/// A tensor as it is, or a number or integers as a constant of T's in the graph of `like`.
template <class T, class A>
AnyTensor tensor_in(const AnyTensor& like, const A& argument) {
  if constexpr (Symbolic<A>) {
    return argument;
  } else if constexpr (Scalar<A> || std::is_same_v<A, T>) {
    return AnyTensor(add_constant(state_of(like), {{}, "Const"}, scalar_array(adopted<T>(argument))));
  } else {
    std::vector<T> values;
    if constexpr (Tag<A>) {
      for (const std::int64_t value : A::dims) values.push_back(adopted<T>(value));
    } else {
      for (const auto value : argument) values.push_back(adopted<T>(value));
    }
    return AnyTensor(add_constant(state_of(like), {{}, "Const"}, Array<T>(values)));
  }
}

/// The same for one integer, which may be a tag.
template <class T, class A>
AnyTensor scalar_in(const AnyTensor& like, const A& argument) {
  if constexpr (Tag<A>) {
    return tensor_in<T>(like, A::dims[0]);
  } else {
    return tensor_in<T>(like, argument);
  }
}

/// The variable or the table that a reference or a handle stands for. If the graph does not say, it is the
/// node that the trail ends at.
inline Node* origin_of_handle(Port port) {
  for (Node* node = port.node;; node = port.node) {
    const OpDef* def = node->implementation.def;
    if (node->is(OpKind::Variable) || def == nullptr) return node;
    const bool is_handle = type_of(port).dtype == DType::Resource;
    // A handle's own node has no inputs, and its variable as its last part.
    if (is_handle && node->expanded && node->inputs.empty() && !def->expanded.calls)
      return node->parts.back().node;
    // A loop's Merge has one handle in every iteration.
    const bool loops =
        has_role(*node, FlowRole::Merge) && node->inputs.size() == 2 &&
        (node->inputs[0] == node->inputs[1] || has_role(*node->inputs[1].node, FlowRole::NextIteration));
    if (is_handle && node->expanded) {
      port = node->parts[static_cast<std::size_t>(port.index)];
    } else if (routes(*node) || def->signature.starts_with('&') ||
               (is_handle && (loops || node->is(OpKind::Forward) || has_role(*node, FlowRole::Exit)))) {
      port = node->inputs[0];
    } else {
      return node;
    }
  }
}

/// The variable that a reference or a handle stands for, or null if the graph does not say.
inline Node* variable_behind(Port port) {
  Node* const origin = origin_of_handle(port);
  return origin->is(OpKind::Variable) ? origin : nullptr;
}

/// What `expand` works with. It is for the ops that no tape could hold: those on variables, control flow,
/// those whose shapes depend on values, and nodes whose attributes choose a dtype. Others have a `compose`.
class AnyParts : public Expansion {
  using Kind = AttrValue::Kind;

 public:
  explicit AnyParts(Draft& draft) : Expansion(draft), importer(draft.importer) {}

  std::size_t size() const { return node().inputs.size(); }
  FUSEFLOW_NOINLINE AnyTensor any(std::size_t input) const {
    return AnyTensor(Handle{graph(), node().inputs[input]});
  }
  DType result(std::size_t output = 0) const { return node().outputs[output].dtype; }

  std::vector<AnyTensor> inputs(std::size_t first = 0) const {
    std::vector<AnyTensor> all;
    for (; first < size(); ++first) all.push_back(any(first));
    return all;
  }

  const AttrMap& attrs() const { return node().attrs; }
  bool flag(std::string_view name, bool fallback = false) const {
    return parameter_attr(node(), bool_attr(name, fallback))[0] != 0;
  }
  float real(std::string_view name, float fallback) const {
    return real_value(parameter_attr(node(), real_attr(name, fallback))[0]);
  }
  std::int64_t parameter(const Parameter& declared) const { return parameter_attr(node(), declared)[0]; }

  std::string text(std::string_view name) const {
    const AttrValue* value = find_attr(node(), name, Kind::String);
    return value != nullptr ? value->as_string() : std::string();
  }

  /// Gives the next outputs.
  void yield(const auto&... outputs) { (yield_port(port_of(outputs)), ...); }
  void require(const AnyTensor& part) { require_node(port_of(part).node); }

  template <class... Words>
  [[noreturn]] void refuse(const Words&... words) const {
    fail(Code::InvalidArgument, node(), ": ", words...);
  }

  /// Whether each input that must be a variable is one; if the graph does not say, the node cannot run. Parts
  /// take the variables directly, so from now on they wait for whatever those came through.
  FUSEFLOW_COLD bool finds_variables() {
    std::string_view words = input_words(node().implementation.def->signature);
    if (!words.starts_with('&') && !words.starts_with("resource")) return true;
    Scope scope = inner_scope(graph());
    for (const Port input : node().inputs) {
      const std::string_view word = take_word(words);
      if (word != "resource" && !word.starts_with('&')) continue;
      if (variable_behind(input) == nullptr) {
        if (word != "resource") refuse("expected a variable, but got ", *input.node);
        return false;
      }
      if (!input.node->is(OpKind::Variable)) scope.control_inputs.push_back(input.node);
    }
    (void)gates_.emplace(std::move(scope));
    return true;
  }

  /// Throws unless it is of `dtype`, if that is given.
  FUSEFLOW_COLD AnyTensor variable(std::size_t input, DType dtype = {}) const {
    const AnyTensor found(Handle{graph(), {variable_behind(node().inputs[input]), 0}});
    if (dtype != DType{} && found.dtype() != dtype)
      refuse("expected a variable of ", dtype, ", but '", found.name(), "' is ", found.dtype());
    return found;
  }

  void* const importer;

 private:
  std::optional<ScopeGuard> gates_;
};

/// T is the dtype that the op's signature chooses, or void if it suits them all.
template <class T>
class Parts : public AnyParts {
 public:
  using AnyParts::AnyParts;

  FUSEFLOW_COLD static void run(Draft& draft, void (*expand)(Parts&)) {
    Parts parts(draft);
    if (!parts.finds_variables()) return;
    expand(parts);
    parts.finish();
  }

  auto operator[](std::size_t input) const {
    if constexpr (std::is_void_v<T>) {
      return any(input);
    } else {
      return typed<T>(any(input));
    }
  }
};

}  // namespace fuseflow::detail
