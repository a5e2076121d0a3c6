// Ops that take a tensor apart or turn it round. They are views, and copy nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/catalog/shape.hpp"
#include "fuseflow/ops/complex.hpp"
#include "fuseflow/ops/join.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct SnapshotOp : IdentityOp {
  static constexpr std::string_view type = "Snapshot";
};

struct PreventGradientOp : IdentityOp {
  static constexpr std::string_view type = "PreventGradient";
  static void backward(auto& b) { b.refuse(": it is there to prevent one"); }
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

/// A size of -1 takes the rest of its axis.
struct SliceOp : ViewOp {
  static constexpr std::string_view type = "Slice";
  static constexpr std::string_view signature = "T #Index #Index -> T";
  static constexpr std::array parameters{list_input("begin"), list_input("size")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& begin = args.parameters[0];
    const Dims& size = args.parameters[1];
    if (!size.has_rank()) return same_rank(args.inputs[0]);
    Dims result = ranked(args.inputs[0], size.rank());
    if (result.rank() != size.rank() || !may_have_rank(begin, size.rank()))
      return "begin and size need one entry for each axis";
    for (int axis = 0; axis < result.rank(); ++axis) {
      const std::int64_t first = begin.has_rank() ? begin[axis] : 0;
      if (first < 0 || size[axis] < -1 ||
          (result[axis] != dyn &&
           extent_sum(first, greater_of<std::int64_t>(size[axis], 0)) > result[axis])) {
        return "the slice is out of range";
      }
      result[axis] = size[axis] != -1                          ? size[axis]
                     : begin.has_rank() && result[axis] != dyn ? result[axis] - first
                                                               : dyn;
    }
    return result;
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    for (int axis = 0; axis < layout.strides.rank(); ++axis)
      layout.offset += args.parameters[0][axis] * layout.strides[axis];
    return true;
  }

  static void backward(auto& b) {
    const auto begin = b.input(1);
    const auto shape = [&](auto x) { return b.shape(x, b.dtype(begin)); };
    b.set(0, b.op("StridedSliceGrad",
                  {shape(b.input()), begin, begin + shape(b.output()), ones_like(begin), b.dy()}));
  }
};

/// For each of SplitV's parts: the extents before it, of it and after it, where an open size counts as 0, and
/// the number of the part whose size is open, or -1.
struct SplitBoundsOp : DenseOp {
  static constexpr std::string_view type = "SplitBounds";
  static constexpr std::string_view signature = "#Tlen -> int64";
  static constexpr std::array parameters{int_attr("num_split"), int_attr("part")};

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs[0].is_compatible_with(args.parameters[0]) ? Inferred(Dims{4})
                                                                 : "there must be one size for each part";
  }

  static Fault run_any(const Call& call) {
    Dims bounds{0, 0, 0, -1};
    const std::int64_t own = call.parameters[1][0];
    for (std::int64_t part = 0; part < call.inputs[0].shape[0]; ++part) {
      const std::int64_t size = integer_at(call.inputs[0], part);
      if (size < -1 || (size == -1 && std::exchange(bounds[3], part) != -1))
        return "only one size may be negative, as -1";
      std::int64_t& sum = bounds[part < own ? 0 : part == own ? 1 : 2];
      sum = extent_sum(sum, greater_of<std::int64_t>(size, 0));
    }
    write_integers(bounds, DType::Int64, call.output.data);
    return nullptr;
  }
};

struct SplitPartOp : ViewOp {
  static constexpr std::string_view type = "SplitPart";
  static constexpr std::string_view signature = "T int64 int32 -> T";
  static constexpr std::array parameters{list_input("bounds"), scalar_input("split_dim"), int_attr("part")};

  static constexpr std::int64_t left_over(const Dims& bounds, std::int64_t extent) {
    return extent - extent_sum(extent_sum(bounds[0], bounds[1]), bounds[2]);
  }

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.inputs[0];
    const Dims& bounds = args.parameters[0];
    if (!result.has_rank() || !args.parameters[1].has_rank()) return same_rank(result);
    const int axis = normalized_axis(args.parameters[1][0], result.rank());
    if (axis < 0) return "the axis is out of range";
    const std::int64_t extent = std::exchange(result[axis], dyn);
    if (!bounds.has_rank()) return result;
    if (extent != dyn && (bounds[3] < 0 ? left_over(bounds, extent) != 0 : left_over(bounds, extent) < 0))
      return "the sizes do not add up to the axis";
    result[axis] = bounds[3] != args.parameters[2][0] ? bounds[1]
                   : extent == dyn                    ? dyn
                                                      : left_over(bounds, extent);
    return result;
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    const Dims& bounds = args.parameters[0];
    const int axis = normalized_axis(args.parameters[1][0], layout.strides.rank());
    layout.offset +=
        (bounds[0] + (bounds[3] < args.parameters[2][0] ? left_over(bounds, args.inputs[0][axis]) : 0)) *
        layout.strides[axis];
    return true;
  }
};

struct SplitVOp : ExpandedOp {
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
    return std::tuple{emit<ConcatV2Op>(op, std::tuple(axis), dy), NoGradient{}, NoGradient{}};
  }
};

struct ConcatOp : ConcatV2Op {
  static constexpr std::string_view type = "Concat";
  static constexpr std::string_view signature = "int32 T*N -> T";
  static constexpr std::array parameters{scalar_input("concat_dim", 0)};
};

struct ReverseV2Op : ViewOp {
  static constexpr std::string_view type = "ReverseV2";
  static constexpr std::string_view signature = "T #Tidx -> T";
  static constexpr std::array parameters{list_input("axis")};

  static constexpr Inferred shape(const OpArguments& args) {
    const char* problem =
        args.inputs[0].has_rank() ? ChosenAxes(args.parameters[0], args.inputs[0].rank()).problem : nullptr;
    return problem != nullptr ? problem : Inferred(args.inputs[0]);
  }

  static constexpr void turn(int axis, const Dims& shape, Layout& layout) {
    layout.offset += greater_of<std::int64_t>(shape[axis] - 1, 0) * layout.strides[axis];
    layout.strides[axis] = -layout.strides[axis];
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    for (const std::int64_t axis : args.parameters[0])
      turn(normalized_axis(axis, layout.strides.rank()), args.inputs[0], layout);
    return true;
  }

  using BackwardOps = OpList<ReverseV2Op>;
  static void backward(auto& b) { b.set(0, b.again(b.dy())); }
};

/// With a flag for each axis.
struct ReverseOp : ViewOp {
  static constexpr std::string_view type = "Reverse";
  static constexpr std::string_view signature = "T bool -> T";
  static constexpr std::array parameters{list_input("dims")};

  static constexpr Inferred shape(const OpArguments& args) {
    const bool fits =
        !args.parameters[0].has_rank() || may_have_rank(args.inputs[0], args.parameters[0].rank());
    return fits ? Inferred(args.inputs[0]) : "there must be one flag for each axis";
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    for (int axis = 0; axis < layout.strides.rank(); ++axis) {
      if (args.parameters[0][axis] != 0) ReverseV2Op::turn(axis, args.inputs[0], layout);
    }
    return true;
  }

  using BackwardOps = OpList<ReverseOp>;
  static void backward(auto& b) { b.set(0, b.again(b.dy())); }
};

/// Moves one axis of a tensor of any rank. It leaves one of fewer than two axes alone.
struct MoveAxisOp : ViewOp {
  static constexpr std::string_view type = "MoveAxis";
  static constexpr std::array parameters{int_attr("from"), int_attr("to")};

  static constexpr Dims moved(const Dims& values, const OpArguments& args) {
    if (values.rank() < 2) return values;
    const int from = normalized_axis(args.parameters[0][0], values.rank());
    return with_inserted(without_axes(values, 1U << from),
                         normalized_axis(args.parameters[1][0], values.rank()), values[from]);
  }

  static constexpr Inferred shape(const OpArguments& args) { return moved(args.inputs[0], args); }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    layout.strides = moved(layout.strides, args);
    return true;
  }

  using BackwardOps = OpList<MoveAxisOp>;
  static void backward(auto& b) {
    b.set(0, b.op(type, {b.dy()}, {{"from", b.attr(parameters[1])[0]}, {"to", b.attr(parameters[0])[0]}}));
  }
};

template <class T>
Tensor<T> move_axis(const Tensor<T>& x, int from, int to) {
  return typed<T>(wire<MoveAxisOp>({x}, {{"from", from}, {"to", to}}));
}

struct ConjugateTransposeOp : ExpandedOp {
  static constexpr std::string_view type = "ConjugateTranspose";
  static constexpr std::string_view signature = TransposeOp::signature;

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(wire<TransposeOp>({fuseflow::conj(parts[0]), parts.any(1)}));
  }

  static void backward(auto& b) {
    b.set(0, b.op("Transpose", {b.dy(), b.op("InvertPermutation", {b.input(1)})}));
  }
};

/// The last axis holds the pieces of each element of the wider dtype.
struct ReinterpretOp : DenseOp {
  static constexpr std::string_view type = "Reinterpret";
  static constexpr std::string_view signature = "T -> type";
  static constexpr std::array parameters{int_attr("from_bytes"), int_attr("to_bytes")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    const std::int64_t from = args.parameters[0][0];
    const std::int64_t to = args.parameters[1][0];
    if (from == to || !input.has_rank()) return input;
    if (from > to) return joined_shape(input, {from / to});
    if (input.rank() == 0 || !may_equal(last_of(input), to / from))
      return "the last axis must hold the pieces of one element";
    return part_of(input, 0, input.rank() - 1);
  }

  static Fault run_any(const Call& call) {
    move_bytes(call.output.data, call.inputs[0].data, bytes_from(call.output, 0));
    return nullptr;
  }
};

struct BitcastOp : ExpandedOp {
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

using LayoutOps = OpList<SnapshotOp, PreventGradientOp, IdentityNOp, SliceOp, StridedSliceOp, SplitVOp,
                         ConcatOp, ReverseV2Op, ReverseOp, ConjugateTransposeOp, BitcastOp>;

template <class T, class S>
std::vector<Tensor<T, S>> all_outputs(const AnyTensor& first) {
  std::vector<Tensor<T, S>> outputs;
  for (const AnyTensor& output : first.op().outputs()) outputs.push_back(typed<T, S>(output));
  return outputs;
}

template <class X>
using SameRank = DynamicShape<shape_t<X>::rank>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct StridedSliceOptions {
  std::string_view name = {};
  std::int64_t begin_mask = 0;
  std::int64_t end_mask = 0;
  std::int64_t ellipsis_mask = 0;
  std::int64_t new_axis_mask = 0;
  std::int64_t shrink_axis_mask = 0;
};

inline namespace FUSEFLOW_ISA {

/// `size[i]` entries of each axis from `begin[i]` on, or with -1 the rest.
template <Symbolic X, detail::Integers Begin = Dims, detail::Integers Size = Dims>
constexpr auto slice(const X& x, const Begin& begin, const Size& size, OpOptions options = {}) {
  return detail::record<detail::SliceOp>({options.name, {}}, std::tie(begin, size), x);
}

/// TensorFlow's form of `x(...)`, whose bounds may be tensors.
template <Symbolic X, detail::Integers Begin = Dims, detail::Integers End = Dims,
          detail::Integers Strides = Dims>
constexpr auto strided_slice(const X& x, const Begin& begin, const End& end, const Strides& strides,
                             const StridedSliceOptions& options = {}) {
  const Dims masks[] = {{options.begin_mask},
                        {options.end_mask},
                        {options.ellipsis_mask},
                        {options.new_axis_mask},
                        {options.shrink_axis_mask}};
  return detail::record<detail::StridedSliceOp>(
      {options.name, {}}, std::tie(begin, end, strides, masks[0], masks[1], masks[2], masks[3], masks[4]), x);
}

template <Symbolic X, detail::Integers Axes = Dims>
constexpr auto reverse(const X& x, const Axes& axis, OpOptions options = {}) {
  return detail::record<detail::ReverseV2Op>({options.name, {}}, std::tie(axis), x);
}

/// A std::vector of the slices along an axis, by default the first, whose extent the graph must know.
template <detail::GraphTensor X, detail::AxisArgument Axis = detail::Ints<0>>
auto unstack(const X& x, const Axis& axis = {}, OpOptions options = {}) {
  const Dims extents = x.shape();
  const int along = detail::normalized_axis(detail::entries_of(axis)[0], extents.rank());
  if (along < 0 || extents[along] < 1) {
    detail::fail(Code::InvalidArgument, "cannot unstack shape ", extents, " along axis ",
                 detail::entries_of(axis)[0]);
  }
  using Each = detail::CertainShape<detail::UnpackOp, detail::Given<Axis, Dims>, X>;
  return detail::all_outputs<dtype_t<X>, Each>(detail::wire<detail::UnpackOp>(
      {x}, {{"axis", along}, {"num", extents[along]}}, {options.name, "unstack"}));
}

/// A std::vector of parts of these sizes along an axis. One size may be -1, and takes what is left.
template <detail::GraphTensor X>
auto split(const X& x, const std::vector<std::int64_t>& sizes, int axis = 0, OpOptions options = {}) {
  if (sizes.empty()) detail::fail(Code::InvalidArgument, "split needs at least one size");
  return detail::all_outputs<dtype_t<X>, detail::SameRank<X>>(detail::wire<detail::SplitVOp>(
      {x, detail::tensor_in<std::int64_t>(x, sizes), detail::tensor_in<std::int32_t>(x, axis)},
      {{"num_split", sizes.size()}}, {options.name, "split"}));
}

/// The same bytes as T's. A narrower T adds a last axis, and a wider one takes it away.
template <Element T, detail::GraphTensor X>
auto bitcast(const X& x, OpOptions options = {}) {
  using Sizes = detail::Known<detail::Ints<sizeof(dtype_t<X>)>, detail::Ints<sizeof(T)>>;
  static_assert(detail::shapes_fit<detail::ReinterpretOp, Sizes, X>,
                "fuseflow: the last axis must hold the pieces of one element");
  return detail::typed<T, detail::ResultShape<detail::ReinterpretOp, Sizes, X>>(
      detail::wire<detail::BitcastOp>({x}, {{"type", dtype_of<T>}}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
