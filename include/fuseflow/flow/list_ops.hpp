// The ops of TensorArray, and of the stacks that the gradients of loops use.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "fuseflow/flow/op.hpp"
#include "fuseflow/graph/builder.hpp"

namespace fuseflow::detail {

/// A float32 "flow" only orders the ops on an array.
template <FlowAction Action>
struct ListOp : ActionOp<Action> {
  /// Adds an op on the array of gradients. Its first output is the gradient of a flow, or else `flow` is one.
  static auto on_gradients(auto& b, auto flow, std::string_view op, auto... operands) {
    const auto array = b.op("TensorArrayGradV3", {b.input(), flow}, {{"source", std::string(b.source())}});
    if constexpr (sizeof...(operands) == 2) {
      return b.op(op, {array, operands..., flow});
    } else {
      return b.op(op, {array, operands..., flow}, {{"dtype", b.dtype(b.input(sizeof...(operands) + 1))}});
    }
  }

  /// For an op that writes. Adding its flow makes the array of gradients wait until the array has grown.
  static void read_back(auto& b, std::string_view op, auto... operands) {
    b.set(sizeof...(operands) + 1, on_gradients(b, b.dy() + b.output(), op, operands...));
    b.set(3, b.dy());
  }
};

template <FlowAction Action>
struct ListMakingOp : ListOp<Action> {
  static constexpr bool differentiable = false;
  static constexpr Inferred shape(const OpArguments& args) { return args.output == 0 ? Dims{2} : Dims{}; }
};

template <FlowAction Action>
struct ListScalarOp : ListOp<Action> {
  static constexpr std::string_view signature = "resource int32 T float32 -> float32";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }
};

struct TensorArrayV3Op : ListMakingOp<FlowAction::CreateArray> {
  static constexpr std::string_view type = "TensorArrayV3";
  static constexpr std::string_view signature = "int32 -> handle:resource flow:float32";
};

struct TensorArrayGradV3Op : ListMakingOp<FlowAction::Differentiate> {
  static constexpr std::string_view type = "TensorArrayGradV3";
  static constexpr std::string_view signature = "resource float32 -> grad_handle:resource flow_out:float32";
};

struct TensorArrayWriteV3Op : ListScalarOp<FlowAction::Write> {
  static constexpr std::string_view type = "TensorArrayWriteV3";
  static void backward(auto& b) { read_back(b, "TensorArrayReadV3", b.input(1)); }
};

struct TensorArrayScatterV3Op : ListScalarOp<FlowAction::Scatter> {
  static constexpr std::string_view type = "TensorArrayScatterV3";
  static void backward(auto& b) { read_back(b, "TensorArrayGatherV3", b.input(1)); }
};

struct TensorArraySplitV3Op : ListScalarOp<FlowAction::Split> {
  static constexpr std::string_view type = "TensorArraySplitV3";
  static constexpr std::string_view signature = "resource T int64 float32 -> float32";
  static void backward(auto& b) { read_back(b, "TensorArrayConcatV3"); }
};

struct TensorArraySizeV3Op : ListScalarOp<FlowAction::Size> {
  static constexpr std::string_view type = "TensorArraySizeV3";
  static constexpr std::string_view signature = "resource float32 -> int32";
};

struct TensorArrayReadV3Op : ListOp<FlowAction::Read> {
  static constexpr std::string_view type = "TensorArrayReadV3";
  static constexpr std::string_view signature = "resource int32 float32 -> dtype";
  static void backward(auto& b) {
    b.set(2, on_gradients(b, b.input(2), "TensorArrayWriteV3", b.input(1), b.dy()));
  }
};

struct TensorArrayGatherV3Op : ListOp<FlowAction::Gather> {
  static constexpr std::string_view type = "TensorArrayGatherV3";
  static constexpr std::string_view signature = "resource int32 float32 -> dtype";
  static void backward(auto& b) {
    b.set(2, on_gradients(b, b.input(2), "TensorArrayScatterV3", b.input(1), b.dy()));
  }
};

struct TensorArrayConcatV3Op : ListOp<FlowAction::Concat> {
  static constexpr std::string_view type = "TensorArrayConcatV3";
  static constexpr std::string_view signature = "resource float32 -> value:dtype lengths:int64";
  static void backward(auto& b) {
    b.set(1, on_gradients(b, b.input(1), "TensorArraySplitV3", b.dy(), b.output(1)));
  }
};

struct TensorArrayCloseV3Op : ListOp<FlowAction::CloseArray> {
  static constexpr std::string_view type = "TensorArrayCloseV3";
  static constexpr std::string_view signature = "resource ->";
};

struct StackV2Op : ListMakingOp<FlowAction::CreateStack> {
  static constexpr std::string_view type = "StackV2";
  static constexpr std::string_view signature = "int32 -> resource";
};

struct StackPushV2Op : ListOp<FlowAction::Push> {
  static constexpr std::string_view type = "StackPushV2";
  static constexpr std::string_view signature = "resource T -> T";
};

struct StackPopV2Op : ListOp<FlowAction::Pop> {
  static constexpr std::string_view type = "StackPopV2";
  static constexpr std::string_view signature = "resource -> elem_type";
};

struct StackCloseV2Op : ListOp<FlowAction::CloseStack> {
  static constexpr std::string_view type = "StackCloseV2";
  static constexpr std::string_view signature = "resource ->";
};

using TensorArrayOps = OpList<TensorArrayV3Op, TensorArrayGradV3Op, TensorArrayWriteV3Op,
                              TensorArrayScatterV3Op, TensorArraySplitV3Op, TensorArraySizeV3Op,
                              TensorArrayReadV3Op, TensorArrayGatherV3Op, TensorArrayConcatV3Op,
                              TensorArrayCloseV3Op, StackV2Op, StackPushV2Op, StackPopV2Op, StackCloseV2Op>;

/// Adds one of those ops, and returns its first output, which is known to fit `shape`.
FUSEFLOW_LAZY Handle add_list_op(const Implementation& op, std::initializer_list<AnyTensor> inputs,
                                 AttrMap attrs, const Dims& shape, std::string_view name = {});

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY Handle add_list_op(const Implementation& op, std::initializer_list<AnyTensor> inputs,
                                 AttrMap attrs, const Dims& shape, std::string_view name) {
  Handle added = wire_op(op, {name, {}}, inputs, std::move(attrs));
  const Lock lock(added.graph->mutex);
  Dims& known = added.port.node->outputs[0].shape;
  known = merged(known, shape);
  return added;
}

#endif

}  // namespace fuseflow::detail
