// Ops that take a tensor apart or turn it round. All but `bitcast` are views, and copy nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/ops/record.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// A bit for each entry that is `value`.
constexpr Dims mask_of(const Dims& entries, std::int64_t value) {
  std::int64_t mask = 0;
  for (int i = 0; i < entries.rank(); ++i) mask |= entries[i] == value ? std::int64_t{1} << i : 0;
  return {mask};
}

/// In a rule: the arguments of a StridedSlice with steps of 1. The axes in `end_mask` run to their ends.
constexpr auto unit_slice(auto& op, const auto& begin, const auto& end, const auto& end_mask) {
  const auto steps = op.derived([](const Dims& first) { return Dims::filled(first.rank(), 1); },
                                [](auto& /*graph*/, auto first) { return ones_like(first); }, begin);
  return std::tuple(begin, end, steps, Ints<0>{}, end_mask, Ints<0>{}, Ints<0>{}, Ints<0>{});
}

/// A size of -1 takes the rest of its axis.
struct SliceOp : ViewOp {
  static constexpr auto add_pipeline = StridedSliceOp::add_pipeline;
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

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    const auto [begin, size] = op.parameters();
    const auto ends = [](Dims first, const Dims& extents) {
      for (int axis = 0; axis < first.rank(); ++axis) first[axis] += extents[axis];
      return first;
    };
    const auto end = op.derived(
        ends, [&](auto& graph, auto first, auto /*size*/) { return first + graph.tensor(graph.shape(y)); },
        begin, size);
    const auto bounds = unit_slice(op, begin, end, mask_of(op.list("size"), -1));
    return emit_op<PlaceSliceOp<true>>(op, std::tuple_cat(bounds, std::tuple(op.shape(x))), dy);
  }
};

/// One of the parts of given sizes along an axis.
struct SplitPartOp : ViewOp {
  static constexpr std::string_view type = "SplitPart";
  static constexpr std::string_view signature = "T int64 int32 -> T";
  static constexpr std::array parameters{list_input("bounds"), scalar_input("split_dim"), int_attr("part")};

  /// The extents before part `own`, of it and after it, where an open size counts as 0, and the number of the
  /// part whose size is open, or -1.
  static constexpr Inferred bounds_of(std::int64_t own, std::int64_t count, const auto& size_of_part) {
    Dims bounds{0, 0, 0, -1};
    for (std::int64_t part = 0; part < count; ++part) {
      const std::int64_t size = size_of_part(part);
      if (size < -1 || (size == -1 && std::exchange(bounds[3], part) != -1))
        return "only one size may be negative, as -1";
      std::int64_t& sum = bounds[part < own ? 0 : part == own ? 1 : 2];
      sum = extent_sum(sum, greater_of<std::int64_t>(size, 0));
    }
    return bounds;
  }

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

/// All those parts, where the sizes are a parameter.
struct SplitBySizesOp : ViewOp {
  static constexpr std::string_view type = "SplitV";
  static constexpr std::string_view signature = "T #Tlen int32 -> T*num_split";
  static constexpr std::array parameters{list_input("size_splits"), scalar_input("split_dim"),
                                         int_attr("num_split")};

  static constexpr Inferred bounds(const OpArguments& args) {
    const Dims& sizes = args.parameters[0];
    const auto size = [&](std::int64_t part) { return sizes[static_cast<int>(part)]; };
    return SplitPartOp::bounds_of(args.output, sizes.rank(), size);
  }

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred own = bounds(args);
    return own.ok() ? SplitPartOp::shape({args.inputs, {own.shape, args.parameters[1], Dims{args.output}}})
                    : own;
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    return SplitPartOp::restride({args.inputs, {bounds(args).shape, args.parameters[1], Dims{args.output}}},
                                 layout);
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return emit_op<ConcatV2Op>(op, std::tuple(std::get<1>(op.parameters())), dy);
  }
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

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<ReverseV2Op>(op, dy);
  }
};

/// An op that gives the bytes of its operand another dtype.
struct BytesOp : DenseOp {
  static constexpr std::string_view signature = "T -> type";
  static constexpr bool differentiable = false;

  /// The last axis holds the pieces of each element of the wider dtype.
  static constexpr Inferred resized(const Dims& input, std::int64_t from, std::int64_t to) {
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

template <class From, class To>
struct BitcastOp : BytesOp {
  static constexpr std::string_view type = "Bitcast";
  static constexpr Inferred shape(const OpArguments& args) {
    return resized(args.inputs[0], sizeof(From), sizeof(To));
  }

  template <class...>
  using Output = To;
};

/// Records an op with `count` results of shape S, and returns a std::vector of them.
template <class Op, class S, class X>
constexpr auto record_parts(std::int64_t count, Naming naming, Span<const Dims> parameters, const X& x) {
  const auto part = X::builder_type::template emit_each<SignatureOf<Op, X>, S>(static_cast<int>(count),
                                                                               naming, parameters, x);
  std::vector<decltype(part(0))> parts;
  parts.reserve(static_cast<std::size_t>(count));
  for (int number = 0; number < count; ++number) parts.push_back(part(number));
  return parts;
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

/// `x`, with the entries of each of these axes in the opposite order.
template <Symbolic X, detail::Integers Axes = Dims>
constexpr auto reverse(const X& x, const Axes& axis, OpOptions options = {}) {
  return detail::record<detail::ReverseV2Op>({options.name, {}}, std::tie(axis), x);
}

/// A std::vector of the slices along an axis, by default the first. The graph must know its extent, or in a
/// fused function the type.
template <Symbolic X, detail::AxisArgument Axis = detail::Ints<0>>
constexpr auto unstack(const X& x, const Axis& axis = {}, OpOptions options = {}) {
  Dims extents = shape_t<X>::dims;
  if constexpr (!detail::OnTape<X>) extents = x.shape();
  const int along = detail::normalized_axis(detail::entries_of(axis)[0], extents.rank());
  if (along < 0 || extents[along] < 1) {
    detail::fail(Code::InvalidArgument, "cannot unstack shape ", extents, " along axis ",
                 detail::entries_of(axis)[0]);
  }
  using Each = detail::CertainShape<detail::UnpackOp, detail::Given<Axis, Dims>, X>;
  return detail::record_parts<detail::UnpackOp, Each>(extents[along], {options.name, "unstack"},
                                                      {Dims{along}, Dims{extents[along]}}, x);
}

/// In a fused function: a std::vector of at most 12 parts of these sizes along an axis. One size may be -1,
/// and takes what is left.
template <detail::OnTape X>
constexpr auto split(const X& x, const std::vector<std::int64_t>& sizes, int axis = 0,
                     OpOptions /*options*/ = {}) {
  if (sizes.empty()) detail::fail(Code::InvalidArgument, "split needs at least one size");
  return detail::record_parts<detail::SplitBySizesOp, detail::SameRank<X>>(
      std::ssize(sizes), {}, {Dims(sizes), Dims{axis}, Dims{std::ssize(sizes)}}, x);
}

/// The same bytes as T's. A narrower T adds a last axis, and a wider one takes it away.
template <Element T, Symbolic X>
constexpr auto bitcast(const X& x, OpOptions options = {}) {
  using Op = detail::BitcastOp<dtype_t<X>, T>;
  static_assert(detail::shapes_fit<Op, detail::Known<>, X>,
                "fuseflow: the last axis must hold the pieces of one element");
  for (const DType dtype : {dtype_of<dtype_t<X>>, dtype_of<T>}) {
    if (dtype == DType::Boolean || dtype == DType::String)
      detail::fail(Code::InvalidArgument, "bitcast: only numbers can be reinterpreted, not ", dtype);
  }
  return detail::assume<detail::ResultShape<Op, detail::Known<>, X>>(
      detail::build<Op>({options.name, Op::type}, x));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
