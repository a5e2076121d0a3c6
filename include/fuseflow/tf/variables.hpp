// TensorFlow's two kinds of variable, and the ops that read and write them. Both kinds become one here: which
// variable a reference or a handle stands for is settled when the node is made.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "fuseflow/flow/op.hpp"
#include "fuseflow/tf/scatter.hpp"
#include "fuseflow/variable/variable.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Some words run together, in storage of their own.
struct Spelling {
  constexpr Spelling(std::initializer_list<std::string_view> words) {
    for (const std::string_view word : words) {
      for (const char letter : word) letters[length++] = letter;
    }
  }

  constexpr operator std::string_view() const { return {letters, length}; }

  char letters[80] = {};
  std::size_t length = 0;
};

enum class VariableKind : std::uint8_t { Reference, Resource };

/// The variable's value after every write that was made before, which an update starts from.
FUSEFLOW_COLD inline AnyTensor latest_value(const AnyTensor& variable) {
  static constexpr OpDef latest = [] {
    OpDef def = op_def<IdentityOp>;
    def.forward.reads_latest = true;
    return def;
  }();
  return AnyTensor(wire_op({&latest}, {}, {variable}, {}));
}

/// Writes a variable. A node on references gives the new value of its first.
FUSEFLOW_COLD inline void commit(AnyParts& parts, std::size_t input, const AnyTensor& value,
                                 const OpDef& def = op_def<AssignOp>, const Kernel* combine = nullptr) {
  const AnyTensor written(add_write(def, combine, parts.variable(input, value.dtype()), op_input(value), {}));
  parts.require(written);
  if (input == 0 && !parts.node().outputs.empty()) parts.yield(written);
}

/// Its value is a constant that nothing reads.
struct VarHandleOp : ExpandedOp {
  static constexpr std::string_view type = "VarHandleOp";
  static constexpr std::string_view signature = "-> resource";

  static void expand_any(Parts<void>& parts) {
    GraphState& graph = *parts.graph();
    const std::string name = parts.text("shared_name");
    const std::string key = text(parts.text("container"), " ", name);
    NameTable::Entry* shared = name.empty() ? nullptr : graph.shared_resources.find(key);
    Node* variable = shared != nullptr && shared->value < std::ssize(graph.nodes)
                         ? graph.nodes[static_cast<std::size_t>(shared->value)]
                         : nullptr;
    parts.yield(constant(AnyArray(DType::Resource, {})));
    if (variable == nullptr || !variable->hidden || !variable->is(OpKind::Variable) ||
        variable->attrs.find("shared_name") == nullptr ||
        variable->attrs.find("shared_name")->as_string() != name) {
      variable = wire_op({&op_def<VariableOp<>>}, {}, {}, parts.attrs()).port.node;
      if (shared != nullptr) shared->value = variable->id;
      if (shared == nullptr && !name.empty())
        graph.shared_resources.add(keep(graph.arena, key), variable->id);
    }
    parts.require_node(variable);
  }

  static constexpr bool differentiable = false;
};

struct ReadVariableOp : ExpandedOp {
  static constexpr std::string_view type = "ReadVariableOp";
  static constexpr std::string_view signature = "resource -> dtype";
  static void expand_any(Parts<void>& parts) {
    parts.yield(wire<IdentityOp>({parts.variable(0, parts.result())}));
  }

  using BackwardOps = OpList<ReadVariableOp>;
  static void backward(auto& b) { b.set(0, b.dy()); }
};

struct VariableShapeOp : ExpandedOp {
  static constexpr std::string_view type = "VariableShape";
  static constexpr std::string_view signature = "resource -> #out_type=int32";
  static void expand_any(Parts<void>& parts) { parts.yield(shape_of(parts.variable(0), parts.result())); }
};

struct ResourceGatherOp : ExpandedOp {
  static constexpr std::string_view type = "ResourceGather";
  static constexpr std::string_view signature = "resource #Tindices -> dtype";

  static void expand_any(Parts<void>& parts) {
    std::int64_t batch = parts.parameter(GatherV2Op::parameters[1]);
    if (batch < 0 && parts[1].shape().has_rank()) batch += parts[1].shape().rank();
    if (batch < 0) parts.refuse("batch_dims is out of range, or the indices' rank is not known");
    parts.yield(wire<GatherV2Op>({parts.variable(0, parts.result()), parts[1], constant(batch)},
                                 {{"batch_dims", batch}}));
  }

  using BackwardOps = OpList<ReadVariableOp>;

  static void backward(auto& b) {
    if (b.attr(GatherV2Op::parameters[1])[0] != 0) b.refuse(" with batch_dims");
    const auto whole = b.op("ReadVariableOp", {b.input()}, {{"dtype", b.dtype(b.output())}});
    b.set(0, b.added_rows(b.dy(), b.input(1), whole));
  }
};

struct ResourceGatherNdOp : ExpandedOp {
  static constexpr std::string_view type = "ResourceGatherNd";
  static constexpr std::string_view signature = ResourceGatherOp::signature;
  static void expand_any(Parts<void>& parts) {
    parts.yield(wire<GatherNdOp>({parts.variable(0, parts.result()), parts[1]}));
  }

  using BackwardOps = OpList<ReadVariableOp, GatherNdOp>;

  static void backward(auto& b) {
    const auto whole = b.op("ReadVariableOp", {b.input()}, {{"dtype", b.dtype(b.output())}});
    b.set(0, b.added_at(b.dy(), b.op("GatherNd", {b.positions(whole), b.input(1)}), whole, /*are_few=*/true));
  }
};

struct IsVariableInitializedOp : ActionOp<FlowAction::IsInitialized> {
  static constexpr std::string_view type = "IsVariableInitialized";
  static constexpr std::string_view signature = "&dtype -> bool";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }
};

struct VarIsInitializedOp : ExpandedOp {
  static constexpr std::string_view type = "VarIsInitializedOp";
  static constexpr std::string_view signature = "resource -> bool";
  static void expand_any(Parts<void>& parts) {
    parts.yield(wire<IsVariableInitializedOp>({parts.variable(0)}));
  }
};

template <VariableKind Kind>
struct ReplaceOp : ExpandedOp {
  static constexpr std::string_view type =
      Kind == VariableKind::Resource ? "AssignVariableOp" : AssignOp::type;
  static constexpr std::string_view signature =
      Kind == VariableKind::Resource ? "resource dtype ->" : AssignOp::signature;
  static void expand_any(Parts<void>& parts) { commit(parts, 0, parts[1]); }
};

template <VariableKind Kind, class Op>
struct AdjustOp : AlsoComplex<OnNumbers<ExpandedOp>> {
  static constexpr Spelling name{Op::type, Kind == VariableKind::Resource ? "VariableOp" : ""};
  static constexpr std::string_view type = name;
  static constexpr std::string_view signature = ReplaceOp<Kind>::signature;

  template <class T>
  static void expand(Parts<T>& parts) {
    commit(parts, 0, parts[1], op_def<Op>, kernel_of<Signature<typename Op::Combine, T, T, T>>());
  }
};

FUSEFLOW_COLD inline void commit_scatter(AnyParts& parts, const Implementation& scatter) {
  const AnyTensor updates = parts.any(2);
  const AnyTensor before = latest_value(parts.variable(0, updates.dtype()));
  commit(parts, 0, AnyTensor(wire_op(scatter, {}, {before, parts.any(1), updates}, parts.attrs())));
}

/// By rows, or if `Nd` at coordinates.
template <VariableKind Kind, Combine How, bool Nd = false>
struct ScatterOp : ExpandedOp {
  static constexpr std::array<std::string_view, 7> ways{"Update", "Add", "Sub", "Mul", "Div", "Min", "Max"};
  static constexpr Spelling name{Kind == VariableKind::Resource ? "Resource" : "",
                                 Nd ? "ScatterNd" : "Scatter", ways[static_cast<int>(How)]};
  static constexpr std::string_view type = name;
  static constexpr std::string_view signature = Kind == VariableKind::Reference ? "&T #Tindices T -> T"
                                                : Nd                            ? "resource #Tindices T ->"
                                                     : "resource #Tindices dtype ->";

  template <class T>
  static constexpr bool accepts = can_combine<How, T> && !Text<T>;

  template <class T>
  static void expand(Parts<T>& parts) {
    using Op = std::conditional_t<Nd, TensorScatterOp<How>, ScatterRowsOp<How>>;
    commit_scatter(parts, catalogued<Op, T>);
  }
};

template <VariableKind Kind>
struct SliceAssignOp : ExpandedOp {
  static constexpr std::string_view type =
      Kind == VariableKind::Resource ? "ResourceStridedSliceAssign" : "StridedSliceAssign";
  static constexpr std::string_view signature = Kind == VariableKind::Resource
                                                    ? "resource #Index #Index #Index T ->"
                                                    : "&T #Index #Index #Index T -> T";

  static void expand_any(Parts<void>& parts) {
    commit(parts, 0,
           wire<PlaceSliceOp<false>>(
               {latest_value(parts.variable(0)), parts[1], parts[2], parts[3], parts[4]}, parts.attrs()));
  }
};

template <VariableKind Kind>
using WritesTo =
    OpList<ReplaceOp<Kind>, AdjustOp<Kind, AssignAddOp>, AdjustOp<Kind, AssignSubOp>, SliceAssignOp<Kind>,
           ScatterOp<Kind, Combine::Update>, ScatterOp<Kind, Combine::Add>, ScatterOp<Kind, Combine::Sub>,
           ScatterOp<Kind, Combine::Mul>, ScatterOp<Kind, Combine::Div>, ScatterOp<Kind, Combine::Min>,
           ScatterOp<Kind, Combine::Max>, ScatterOp<Kind, Combine::Update, true>,
           ScatterOp<Kind, Combine::Add, true>, ScatterOp<Kind, Combine::Sub, true>>;

using VariableOps = OpList<VariableOp<false>, VariableOp<true>, VarHandleOp, ReadVariableOp, VariableShapeOp,
                           ResourceGatherOp, ResourceGatherNdOp, IsVariableInitializedOp, VarIsInitializedOp,
                           WritesTo<VariableKind::Reference>, WritesTo<VariableKind::Resource>>;

template <Combine How, bool Nd, class T, class S, class Updates>
Tensor<T, S> scatter_into(const Variable<T, S>& variable, const AnyTensor& indices, const Updates& updates,
                          OpOptions options) {
  check_dtypes<OpBase, Tensor<T, S>, Updates>();
  return typed<T, S>(wire<ScatterOp<VariableKind::Reference, How, Nd>, T>(
      {variable, indices, tensor_in<T>(variable, updates)}, {}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Whether the Session has a value for the variable.
template <class T, class S>
Tensor<bool, Shape<>> is_variable_initialized(const Variable<T, S>& variable, OpOptions options = {}) {
  return detail::typed<bool, Shape<>>(
      detail::wire<detail::IsVariableInitializedOp>({variable}, {}, {options.name, {}}));
}

/// Replaces the variable's rows at `indices` by `updates`, and gives its new value. One number may stand for
/// all the updates.
template <class T, class S>
auto scatter_update(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                    const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Update, false>(ref, indices, updates, options);
}

/// As `scatter_update`, but it adds the updates to the rows.
template <class T, class S>
auto scatter_add(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                 const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Add, false>(ref, indices, updates, options);
}

/// As `scatter_update`, but it subtracts the updates from the rows.
template <class T, class S>
auto scatter_sub(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                 const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Sub, false>(ref, indices, updates, options);
}

/// As `scatter_update`, but it multiplies the rows by the updates.
template <class T, class S>
auto scatter_mul(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                 const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Mul, false>(ref, indices, updates, options);
}

/// As `scatter_update`, but it divides the rows by the updates.
template <class T, class S>
auto scatter_div(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                 const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Div, false>(ref, indices, updates, options);
}

/// As `scatter_update`, but each element becomes the lesser of itself and its update.
template <class T, class S>
auto scatter_min(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                 const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Min, false>(ref, indices, updates, options);
}

/// As `scatter_update`, but each element becomes the greater of itself and its update.
template <class T, class S>
auto scatter_max(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                 const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Max, false>(ref, indices, updates, options);
}

/// As `scatter_update`, at coordinates such as `gather_nd` takes.
template <class T, class S>
auto scatter_nd_update(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                       const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Update, true>(ref, indices, updates, options);
}

/// As `scatter_add`, at coordinates such as `gather_nd` takes.
template <class T, class S>
auto scatter_nd_add(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                    const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Add, true>(ref, indices, updates, options);
}

/// As `scatter_sub`, at coordinates such as `gather_nd` takes.
template <class T, class S>
auto scatter_nd_sub(const Variable<T, S>& ref, const detail::IndexTensor auto& indices,
                    const detail::Operand auto& updates, OpOptions options = {}) {
  return detail::scatter_into<detail::Combine::Sub, true>(ref, indices, updates, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
