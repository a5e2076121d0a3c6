// TensorFlow's other forms of the ops in ops/layout.hpp, and its names for `identity`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/ops/complex.hpp"
#include "fuseflow/ops/layout.hpp"
#include "fuseflow/ops/layout_forms.hpp"
#include "fuseflow/ops/move_axis.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct SnapshotOp : IdentityOp {
  static constexpr std::string_view type = "Snapshot";
};

struct DeepCopyOp : IdentityOp {
  static constexpr std::string_view type = "DeepCopy";
};

struct GuaranteeConstOp : IdentityOp {
  static constexpr std::string_view type = "GuaranteeConst";
};

struct PreventGradientOp : IdentityOp {
  static constexpr std::string_view type = "PreventGradient";
  static constexpr auto gradient(auto& /*op*/, auto /*dy*/, auto /*y*/, auto /*x*/) {
    return Refused{": it is there to prevent one"};
  }
};

struct IdentityNOp : ExpandedOp {
  static constexpr std::string_view type = "IdentityN";
  static constexpr std::string_view signature = "T[] -> T[]";

  static void expand_any(Parts<void>& parts) {
    for (const AnyTensor& input : parts.inputs()) parts.yield(wire<IdentityOp>({input}));
  }

  static void backward(auto& b) {
    for (std::size_t i = 0; i < b.size(); ++i) {
      if (b.has_dy(i)) b.set(i, b.dy(i));
    }
  }
};

struct SplitVOp : ExpandedOp {
  using Plain = SplitBySizesOp;
  static constexpr std::string_view type = "SplitV";
  static constexpr std::string_view signature = "T #Tlen int32 -> T*num_split";

  static void expand_any(Parts<void>& parts) {
    const std::size_t count = parts.node().outputs.size();
    for (std::size_t part = 0; part < count; ++part) {
      const AttrMap attrs{{"num_split", count}, {"part", part}};
      parts.yield(wire<SplitPartOp>({parts[0], wire<SplitBoundsOp>({parts[1]}, attrs), parts[2]}, attrs));
    }
  }

  static auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/, auto /*sizes*/, auto axis) {
    return std::tuple{emit_op<ConcatV2Op>(op, std::tuple(axis), dy), NoGradient{}, NoGradient{}};
  }
};

/// Joins tensors of one row each, whose shape together is an attribute.
struct ParallelConcatOp : ExpandedOp {
  static constexpr std::string_view type = "ParallelConcat";
  static constexpr std::string_view signature = "T*N -> T";
  static constexpr bool has_gradient_of_parts = true;

  static void expand_any(Parts<void>& parts) {
    Dims row = required_attr(parts.node(), "shape", AttrValue::Kind::Shape).as_shape();
    if (row.rank() < 1 || std::exchange(row[0], 1) != static_cast<std::int64_t>(parts.size()))
      parts.refuse("its shape must have a row for each input");
    std::vector<AnyTensor> inputs = parts.inputs();
    for (AnyTensor& input : inputs) input = wire<EnsureShapeOp>({input}, {{"shape", row}});
    inputs.push_back(constant(0));
    parts.yield(wire<ConcatV2Op>(inputs));
  }
};

template <class T>
Tensor<T> move_axis(const Tensor<T>& x, int from, int to) {
  return typed<T>(wire<MoveAxisOp>({x}, {{"from", from}, {"to", to}}));
}

struct ConjugateTransposeOp : ExpandedOp {
  static constexpr std::string_view type = "ConjugateTranspose";
  static constexpr std::string_view signature = TransposeOp::signature;
  static constexpr auto parameters = TransposeOp::parameters;

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(wire<TransposeOp>({fuseflow::conj(parts[0]), parts.any(1)}));
  }

  static auto gradient(auto& op, auto dy, auto y, auto x) { return TransposeOp::gradient(op, dy, y, x); }
};

/// As a node may ask for it: between any dtypes.
struct AnyBitcastOp : ExpandedOp {
  using Plain = ReinterpretOp;
  static constexpr std::string_view type = "Bitcast";
  static constexpr std::string_view signature = "T -> type";

  static void expand_any(Parts<void>& parts) {
    for (const DType dtype : {parts[0].dtype(), parts.result()}) {
      const bool has_bits = dtype_size(dtype) != 0 && dtype != DType::String && dtype != DType::Boolean &&
                            dtype != DType::Resource;
      if (!has_bits) parts.refuse("only numbers can be reinterpreted, not ", dtype);
    }
    parts.yield(wire<ReinterpretOp>({parts[0]}, {{"type", parts.result()},
                                                 {"from_bytes", dtype_size(parts[0].dtype())},
                                                 {"to_bytes", dtype_size(parts.result())}}));
  }

  static constexpr bool differentiable = false;
};

using LayoutOps = OpList<SnapshotOp, DeepCopyOp, GuaranteeConstOp, ParallelConcatOp, PreventGradientOp,
                         IdentityNOp, SliceOp, StridedSliceOp, SplitVOp, ConcatOp, ReverseV2Op, ReverseOp,
                         ConjugateTransposeOp, AnyBitcastOp>;

template <class T, class S>
std::vector<Tensor<T, S>> all_outputs(const AnyTensor& first) {
  std::vector<Tensor<T, S>> outputs;
  for (const AnyTensor& output : first.op().outputs()) outputs.push_back(typed<T, S>(output));
  return outputs;
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// A std::vector of parts of these sizes along an axis. One size may be -1, and takes what is left.
template <detail::GraphTensor X>
auto split(const X& x, const std::vector<std::int64_t>& sizes, int axis = 0, OpOptions options = {}) {
  if (sizes.empty()) detail::fail(Code::InvalidArgument, "split needs at least one size");
  return detail::all_outputs<dtype_t<X>, detail::SameRank<X>>(detail::wire<detail::SplitVOp>(
      {x, detail::tensor_in<std::int64_t>(x, sizes), detail::tensor_in<std::int32_t>(x, axis)},
      {{"num_split", sizes.size()}}, {options.name, "split"}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
