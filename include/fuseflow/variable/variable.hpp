// Variables: tensors whose values each Session keeps from one run to the next.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/graph/constant.hpp"
#include "fuseflow/graph/scopes.hpp"
#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/plan/weights.hpp"
#include "fuseflow/variable/patches.hpp"
#include "fuseflow/variable/run.hpp"
#include "fuseflow/variable/versioning.hpp"

namespace fuseflow {

/// The names of the collections that fuseflow fills.
struct GraphKeys {
  static constexpr std::string_view global_variables = "variables";
  static constexpr std::string_view trainable_variables = "trainable_variables";
  static constexpr std::string_view summaries = "summaries";
};

struct VariableOptions {
  std::string_view name = {};
  bool trainable = true;
};

namespace detail {

/// `Old` gives TensorFlow's first name for it.
template <bool Old = false, class Lazy = void>
struct VariableOp : OpBase {
  static constexpr std::string_view type = Old ? "Variable" : "VariableV2";
  static constexpr OpKind kind = OpKind::Variable;
  static constexpr std::string_view signature = "-> dtype";
  static constexpr Postponed<Lazy, VariableCode> code{&version_variables, &defer_patches, &prepare_weights,
                                                      &new_variable_run};
};

struct AssignOp : OpBase {
  static constexpr std::string_view type = "Assign";
  static constexpr OpKind kind = OpKind::Assign;
  static constexpr std::string_view signature = "&T T -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    if (!args.inputs[0].is_compatible_with(args.inputs[1])) return "the value must have the variable's shape";
    return args.inputs[0];
  }
};

struct AssignAddOp : AssignOp {
  static constexpr std::string_view type = "AssignAdd";
  using Combine = AddV2Op;
  static constexpr std::string_view device_code = Combine::device_code;
};

struct AssignSubOp : AssignOp {
  static constexpr std::string_view type = "AssignSub";
  using Combine = SubOp;
  static constexpr std::string_view device_code = Combine::device_code;
};

/// The variable's node. Throws if `tensor` is not a variable.
FUSEFLOW_API Node& variable_node(const AnyTensor& tensor);

/// Throws if the variable was imported without one.
FUSEFLOW_API Operation initializer_of(const AnyTensor& variable);

/// A write to `variable`, which combines the old value with the new through `kernel` if there is one.
FUSEFLOW_LAZY Handle add_write(const OpDef& def, const Kernel* kernel, const AnyTensor& variable,
                               OpInput value, std::string_view name);

FUSEFLOW_LAZY Handle add_read(const AnyTensor& variable);

/// Opens the name scope of a new variable, whose ops wait for no control dependency.
FUSEFLOW_API ScopeGuard variable_parts(const std::shared_ptr<GraphState>& graph, std::string_view name);

/// Adds a variable that is named after the scope `parts`, with its initializer and its read.
FUSEFLOW_LAZY Handle add_variable(const ScopeGuard& parts, const AnyTensor& initial_value, bool trainable);

FUSEFLOW_LAZY std::vector<AnyTensor> tensors_in(std::string_view collection);

}  // namespace detail

/// In an op it stands for its value. A read sees the value from the start of the run, unless a data or
/// control edge orders it after a write.
template <Element T, ShapeType S = AnyShape>
class Variable : public Tensor<T, S> {
  using Braces = std::initializer_list<detail::LooseArray>;

 public:
  /// Empty: using it throws until a variable is assigned to it.
  Variable() = default;
  Variable(detail::Unchecked, detail::Handle handle) noexcept
      : Tensor<T, S>(detail::Unchecked{}, std::move(handle)) {}

  /// Recovers a variable from a lookup or a collection. Throws unless it is one, of this dtype and shape.
  explicit Variable(const AnyTensor& tensor) : Tensor<T, S>(tensor.as<T, S>()) {
    detail::variable_node(tensor);
  }

  /// Forgets some of the shape.
  template <detail::Refines<S> Specific>
    requires(!std::same_as<Specific, S>)
  Variable(const Variable<T, Specific>& other) noexcept : Tensor<T, S>(other) {}

  Variable(const Variable&) = default;
  Variable(Variable&&) noexcept = default;

  /// Points the handle at another variable, and writes to neither.
  Variable& operator=(const Variable&) & = default;
  Variable& operator=(Variable&&) & noexcept = default;

  // Each write takes a tensor, a number, braces or a container of the variable's own shape. It happens when
  // its result, the new value, is run.
  template <class Value>
  Tensor<T, S> assign(const Value& value, OpOptions options) const {
    return write<detail::AssignOp>(value, options);
  }

  template <class Value>
  Tensor<T, S> assign_add(const Value& value, OpOptions options) const {
    return write<detail::AssignAddOp>(value, options);
  }

  template <class Value>
  Tensor<T, S> assign_sub(const Value& value, OpOptions options) const {
    return write<detail::AssignSubOp>(value, options);
  }

  Tensor<T, S> assign(Braces values, OpOptions options) const { return assign(adopt(values), options); }
  Tensor<T, S> assign_add(Braces values, OpOptions options) const {
    return assign_add(adopt(values), options);
  }
  Tensor<T, S> assign_sub(Braces values, OpOptions options) const {
    return assign_sub(adopt(values), options);
  }

  // Nothing could run a write that has no name and is discarded.
  template <class Value = Braces>
  [[nodiscard]] Tensor<T, S> assign(const Value& value) const {
    return assign(value, {});
  }

  template <class Value = Braces>
  [[nodiscard]] Tensor<T, S> assign_add(const Value& value) const {
    return assign_add(value, {});
  }

  template <class Value = Braces>
  [[nodiscard]] Tensor<T, S> assign_sub(const Value& value) const {
    return assign_sub(value, {});
  }

  /// A new read, which waits for the current control dependencies.
  Tensor<T, S> read_value() const { return {detail::Unchecked{}, detail::add_read(*this)}; }

  /// The op that assigns the initial value.
  Operation initializer() const { return detail::initializer_of(*this); }

  Tensor<T, S> initial_value() const {
    return {detail::Unchecked{}, detail::handle_of(initializer().inputs()[1])};
  }
  bool trainable() const { return detail::variable_node(*this).trainable; }

  /// `<Variable 'Variable:0' shape=(2, 3) dtype=float32>`.
  std::string repr() const { return this->short_form("Variable"); }

  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                      const Variable& v) {
    return out << v.repr();
  }

 private:
  Array<T> adopt(Braces values) const {
    return detail::LooseArray(values).as(dtype_of<T>, detail::variable_node(*this).name).template as<T>();
  }

  template <class Op, class Value>
  Tensor<T, S> write(const Value& value, OpOptions options) const {
    if constexpr (Viewable<const Value>) {
      static_assert(std::is_same_v<dtype_t<detail::ViewOf<const Value>>, T>,
                    "fuseflow: the value does not have the variable's dtype");
      const AnyArray dense = detail::copy_of(fuseflow::view(value));
      return write_input<Op>(
          detail::OpInput{
              .literal = dense.data(), .literal_dtype = dense.dtype(), .literal_shape = &dense.shape()},
          options);
    } else if constexpr (detail::check_dtypes<Op, Tensor<T, S>, Value>()) {
      static_assert(detail::CompatibleShapes<detail::OperandShape<Value>, S>,
                    "fuseflow: the value does not have the variable's shape");
      return write_input<Op>(detail::op_input(detail::adopted<T>(value)), options);
    } else {
      return {};
    }
  }

  template <class Op>
  Tensor<T, S> write_input(const detail::OpInput& value, OpOptions options) const {
    const detail::Kernel* kernel = nullptr;
    if constexpr (requires { typename Op::Combine; }) {
      static_assert(Op::Combine::template accepts<detail::Widened<T>>,
                    "fuseflow: this op is not defined for this dtype");
      kernel = detail::kernel_of<detail::Signature<typename Op::Combine, T, T, T>>();
    }
    return {detail::Unchecked{}, detail::add_write(detail::op_def<Op>, kernel, *this, value, options.name)};
  }
};

namespace detail {

template <class T, class Value>
auto variable_from_data(const Value& value, const VariableOptions& options) {
  const ScopeGuard parts = variable_parts(default_graph(), options.name);
  const auto initial = fuseflow::constant<T>(value, {.name = "initial_value"});
  return Variable<dtype_t<decltype(initial)>, shape_t<decltype(initial)>>(
      Unchecked{}, add_variable(parts, initial, options.trainable));
}

}  // namespace detail

/// A variable in the graph of `initial_value`, whose shape the graph must know in full.
template <class T, class S>
Variable<T, S> variable(const Tensor<T, S>& initial_value, const VariableOptions& options = {}) {
  const ScopeGuard parts = detail::variable_parts(detail::state_of(initial_value), options.name);
  return {detail::Unchecked{}, detail::add_variable(parts, initial_value, options.trainable)};
}

/// From anything that `constant` takes.
template <class T = void, class Value>
  requires(detail::Scalar<Value> || (Viewable<const Value> && !std::is_array_v<Value>))
auto variable(const Value& initial_value, const VariableOptions& options = {}) {
  return detail::variable_from_data<T>(initial_value, options);
}

template <Element T, std::size_t A>
auto variable(const T (&initial_value)[A], const VariableOptions& options = {}) {
  return detail::variable_from_data<T>(initial_value, options);
}

template <Element T, std::size_t A, std::size_t B>
auto variable(const T (&initial_value)[A][B], const VariableOptions& options = {}) {
  return detail::variable_from_data<T>(initial_value, options);
}

template <Element T, std::size_t A, std::size_t B, std::size_t C>
auto variable(const T (&initial_value)[A][B][C], const VariableOptions& options = {}) {
  return detail::variable_from_data<T>(initial_value, options);
}

template <Element T, std::size_t A, std::size_t B, std::size_t C, std::size_t D>
auto variable(const T (&initial_value)[A][B][C][D], const VariableOptions& options = {}) {
  return detail::variable_from_data<T>(initial_value, options);
}

/// The default graph's variables, in creation order.
FUSEFLOW_LAZY std::vector<AnyTensor> global_variables();

/// Those of them that optimizers update.
FUSEFLOW_LAZY std::vector<AnyTensor> trainable_variables();

/// An op that gives each of `variables` its initial value.
FUSEFLOW_LAZY Operation variables_initializer(const detail::Elements& variables, OpOptions options = {});

/// The same, for the variables that the default graph has so far.
FUSEFLOW_LAZY Operation global_variables_initializer();

/// TensorFlow's older name for `global_variables_initializer`.
FUSEFLOW_LAZY Operation initialize_all_variables();

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY std::vector<AnyTensor> global_variables() {
  return detail::tensors_in(GraphKeys::global_variables);
}

FUSEFLOW_LAZY std::vector<AnyTensor> trainable_variables() {
  return detail::tensors_in(GraphKeys::trainable_variables);
}

FUSEFLOW_LAZY Operation global_variables_initializer() {
  return variables_initializer(get_collection(GraphKeys::global_variables));
}

FUSEFLOW_LAZY Operation initialize_all_variables() { return global_variables_initializer(); }

FUSEFLOW_LAZY Operation variables_initializer(const detail::Elements& variables, OpOptions options) {
  std::vector<GraphElement> initializers;
  initializers.reserve(variables.items.size());
  for (const GraphElement& variable : variables.items) {
    initializers.emplace_back(detail::initializer_of(variable.tensor()));
  }
  return detail::add_no_op(initializers, {options.name, "init"});
}

namespace detail {

FUSEFLOW_API Node& variable_node(const AnyTensor& tensor) {
  Node& node = *port_of(tensor).node;
  if (!node.is(OpKind::Variable)) fail(Code::InvalidArgument, "expected a variable, but got ", node);
  return node;
}

FUSEFLOW_API Operation initializer_of(const AnyTensor& variable) {
  const Node& node = variable_node(variable);
  if (node.initializer == nullptr) fail(Code::FailedPrecondition, node, " has no initializer");
  return {state_of(variable), node.initializer};
}

/// The "_class" attribute, which in TensorFlow puts a node on its variable's device.
FUSEFLOW_LAZY AttrValue colocated_with(const AnyTensor& variable) {
  return AttrValue::list({text("loc:@", variable_node(variable).name)});
}

FUSEFLOW_LAZY Handle add_write(const OpDef& def, const Kernel* kernel, const AnyTensor& variable,
                               OpInput value, std::string_view name) {
  const bool replaces = kernel == nullptr;
  AttrMap attrs{{"_class", colocated_with(variable)}, {"use_locking", replaces}};
  if (replaces) attrs.set("validate_shape", true);
  value.literal_name = "value";
  const OpInput inputs[] = {{.tensor = &handle_of(variable), .by_reference = true}, value};
  const TypedOp op{{&def, kernel}, variable.dtype()};
  return add_op({.op = op, .naming = {name, def.type}, .operands = inputs, .attrs = &attrs});
}

FUSEFLOW_LAZY Handle add_read(const AnyTensor& variable) {
  const AttrMap attrs{{"_class", colocated_with(variable)}};
  const OpInput input{.tensor = &handle_of(variable), .by_reference = true};
  const TypedOp op{{&op_def<IdentityOp>}, variable.dtype()};
  return add_op({.op = op, .naming = {{}, "read"}, .operands = {&input, 1}, .attrs = &attrs});
}

FUSEFLOW_API ScopeGuard variable_parts(const std::shared_ptr<GraphState>& graph, std::string_view name) {
  const Naming naming{name, "Variable"};
  graph->check_open(naming.chosen());
  Scope scope = named_scope(graph, naming.chosen());
  scope.control_inputs.clear();
  scope.branch = nullptr;
  return ScopeGuard(std::move(scope));
}

FUSEFLOW_LAZY Handle add_variable(const ScopeGuard& parts, const AnyTensor& initial_value, bool trainable) {
  const std::shared_ptr<GraphState>& graph = state_of(initial_value);
  const Lock lock(graph->mutex);
  const OutputType type = type_of(port_of(initial_value));
  if (port_of(initial_value).node->branch != 0) {
    fail(Code::InvalidArgument, "a variable cannot start from '", port_of(initial_value),
         "', which is inside a cond or a loop");
  }
  if (!type.shape.is_fully_defined()) {
    fail(Code::InvalidArgument, "variable '", parts.name().substr(0, parts.name().size() - 1),
         "' needs an initial value of fully known shape, but '", port_of(initial_value), "' has ",
         type.shape);
  }
  const AnyTensor variable(add_source(graph, def_of<VariableOp<>>(), {parts.name(), {}}, type,
                                      {{"container", ""}, {"shape", type.shape}, {"shared_name", ""}}));
  const Port port = port_of(variable);
  port.node->trainable = trainable;
  port.node->initializer =
      add_write(op_def<AssignOp>, nullptr, variable, op_input(initial_value), {}).port.node;
  port.node->snapshot = add_read(variable).port.node;
  graph->add_to_collection(GraphKeys::global_variables, port);
  if (trainable) graph->add_to_collection(GraphKeys::trainable_variables, port);
  return handle_of(variable);
}

FUSEFLOW_LAZY std::vector<AnyTensor> tensors_in(std::string_view collection) {
  const std::vector<GraphElement> items = get_collection(collection);
  std::vector<AnyTensor> tensors(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) tensors[i] = items[i].tensor();
  return tensors;
}

}  // namespace detail

#endif

}  // namespace fuseflow
