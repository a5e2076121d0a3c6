// Indexing as in NumPy: `x(1, all, Slice{.step = -1}, newaxis, ellipsis)`.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>

#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/rules.hpp"

namespace fuseflow {

/// Python's `start:stop:step`. Negative bounds count from the end, and those out of range are clamped.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

namespace detail {

struct WholeAxis {};
struct NewAxis {};
struct Ellipsis {};

}  // namespace detail

inline constexpr detail::WholeAxis all{};      ///< Python's `:`.
inline constexpr detail::NewAxis newaxis{};    ///< A new axis of extent 1.
inline constexpr detail::Ellipsis ellipsis{};  ///< As many `all`s as are needed.

namespace detail {

/// The indices that a slice takes from one axis.
struct IndexRange {
  /// A bound that every axis clamps to its far end, or with a minus sign to its near end.
  static constexpr std::int64_t beyond = (std::numeric_limits<std::int64_t>::max)();

  constexpr IndexRange(std::int64_t begin, std::int64_t end, std::int64_t stride, std::int64_t extent) {
    const bool forward = stride > 0;
    const std::int64_t lowest = forward ? 0 : -1;
    const std::int64_t highest = lowest + extent;
    const auto clamped = [&](std::int64_t bound) {
      return lesser(greater_of(bound < 0 ? bound + extent : bound, lowest), highest);
    };
    const std::int64_t start = clamped(begin);
    const std::int64_t stop = clamped(end);
    if (forward ? stop <= start : stop >= start) return;
    first = start;
    count = (stop - start + (forward ? -1 : 1)) / stride + 1;
    if (count > 1) step = stride;
  }

  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};

inline namespace FUSEFLOW_ISA {

template <bool OfZeros>
struct PlaceSliceOp;

}  // namespace FUSEFLOW_ISA

/// Entry `i` of begin, end and strides, with bit `i` of each mask, describes index `i`.
struct StridedSliceOp : ViewOp {
  static constexpr std::string_view type = "StridedSlice";
  static constexpr std::string_view signature = "T #Index #Index #Index -> T";
  static constexpr std::array parameters{
      Parameter{"stack", Parameter::Form::ListInput},
      Parameter{"stack_1", Parameter::Form::ListInput},
      Parameter{"stack_2", Parameter::Form::ListInput},
      Parameter{"begin_mask", Parameter::Form::IntAttr},
      Parameter{"end_mask", Parameter::Form::IntAttr},
      Parameter{"ellipsis_mask", Parameter::Form::IntAttr},
      Parameter{"new_axis_mask", Parameter::Form::IntAttr},
      Parameter{"shrink_axis_mask", Parameter::Form::IntAttr},
  };
  enum Place : std::uint8_t { Begin, End, Steps, BeginMask, EndMask, EllipsisMask, NewAxisMask, ShrinkMask };

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    const Dims& steps = args.parameters[Steps];
    for (const std::int64_t step : steps) {
      if (step == 0) return "a slice's step must not be 0";
    }
    if (!input.has_rank() || !steps.has_rank() || !args.parameters[ShrinkMask].has_rank())
      return Dims::unknown();
    for (const Dims& bounds : args.parameters.first(2)) {
      if (bounds.has_rank() && bounds.rank() != steps.rank())
        return "begin, end and strides differ in length";
    }
    Layout unused{.strides = Dims::filled(input.rank(), 0)};
    return select(args, unused);
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    return select(args, layout).ok();
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return with_shape_of<PlaceSliceOp<true>>(op, x, dy);
  }

 private:
  static constexpr bool marks(const OpArguments& args, Place mask, int entry) {
    return ((args.parameters[mask][0] >> entry) & 1) != 0;
  }

  /// The result's shape, with `layout` moved to match it. Begin, end and extents may be unknown.
  static constexpr Inferred select(const OpArguments& args, Layout& layout) {
    const Dims& input = args.inputs[0];
    const Dims& begin = args.parameters[Begin];
    const Dims& end = args.parameters[End];
    const Dims& steps = args.parameters[Steps];

    int unindexed = input.rank();
    int rank = input.rank();
    int ellipses = 0;
    for (int entry = 0; entry < steps.rank(); ++entry) {
      if (marks(args, EllipsisMask, entry)) {
        ++ellipses;
      } else if (marks(args, NewAxisMask, entry)) {
        ++rank;
      } else {
        --unindexed;
        if (marks(args, ShrinkMask, entry)) --rank;
      }
    }
    if (ellipses > 1) return "there may be only one ellipsis";
    if (unindexed < 0) return "there are more indices than axes";
    if (rank > max_rank) return "the result would have too many axes";

    Dims extents;
    Dims strides;
    int axis = 0;
    const auto add_axis = [&](std::int64_t extent, std::int64_t stride) {
      extents.push_back(extent);
      strides.push_back(stride);
    };
    const auto keep_unindexed = [&] {
      for (; unindexed > 0; --unindexed, ++axis) add_axis(input[axis], layout.strides[axis]);
    };
    for (int entry = 0; entry < steps.rank(); ++entry) {
      if (marks(args, EllipsisMask, entry)) {
        keep_unindexed();
        continue;
      }
      if (marks(args, NewAxisMask, entry)) {
        add_axis(1, 0);
        continue;
      }
      const std::int64_t extent = input[axis];
      const std::int64_t stride = layout.strides[axis++];
      if (marks(args, ShrinkMask, entry)) {
        if (steps[entry] < 0) return "an index takes no negative step";
        if (extent == dyn || !begin.has_rank()) continue;
        if (begin[entry] < -extent || begin[entry] >= extent) return "an index is out of range";
        layout.offset += (begin[entry] < 0 ? begin[entry] + extent : begin[entry]) * stride;
        continue;
      }
      const bool has_begin = !marks(args, BeginMask, entry);
      const bool has_end = !marks(args, EndMask, entry);
      if (extent == dyn || (has_begin && !begin.has_rank()) || (has_end && !end.has_rank())) {
        add_axis(extent == 0 ? 0 : dyn, 0);
        continue;
      }
      const std::int64_t last = steps[entry] > 0 ? IndexRange::beyond : -IndexRange::beyond;
      const IndexRange range(has_begin ? begin[entry] : -last, has_end ? end[entry] : last, steps[entry],
                             extent);
      layout.offset += range.first * stride;
      add_axis(range.count, range.step * stride);
    }
    keep_unindexed();
    layout.strides = strides;
    return extents;
  }
};

/// Indices, encoded as StridedSlice's parameters.
struct SliceParameters {
  using Op = StridedSliceOp;

  constexpr SliceParameters() {
    for (int mask = Op::BeginMask; mask <= Op::ShrinkMask; ++mask) values[Op::Place(mask)] = {0};
  }

  constexpr void add(const Slice& slice) {
    if (!slice.start) mark(Op::BeginMask);
    if (!slice.stop) mark(Op::EndMask);
    append(slice.start.value_or(0), slice.stop.value_or(0), slice.step);
  }

  constexpr void add(std::int64_t position) {
    mark(Op::ShrinkMask);
    append(position, static_cast<std::int64_t>(static_cast<std::uint64_t>(position) + 1), 1);
  }

  constexpr void add(WholeAxis /*all*/) { add(Slice{}); }

  constexpr void add(NewAxis /*newaxis*/) {
    mark(Op::NewAxisMask);
    append(0, 0, 1);
  }

  constexpr void add(Ellipsis /*ellipsis*/) {
    mark(Op::EllipsisMask);
    append(0, 0, 1);
  }

  std::array<Dims, Op::parameters.size()> values;

 private:
  constexpr void mark(Op::Place mask) { values[mask][0] |= std::int64_t{1} << values[Op::Steps].rank(); }

  constexpr void append(std::int64_t begin, std::int64_t end, std::int64_t step) {
    values[Op::Begin].push_back(begin);
    values[Op::End].push_back(end);
    values[Op::Steps].push_back(step);
  }
};

template <class I>
concept SliceIndex = Integer<I> || std::is_same_v<I, Slice> || std::is_same_v<I, WholeAxis> ||
                     std::is_same_v<I, NewAxis> || std::is_same_v<I, Ellipsis>;

/// What the types know of some indices: their kinds, with each Slice as one whose bounds are unknown.
template <class... Indices>
struct KnownIndices {
  template <class I>
  static constexpr I example() {
    if constexpr (std::is_same_v<I, Slice>) return Slice{.start = 0, .stop = 0};
    return I{};
  }

  static constexpr auto values = [] {
    SliceParameters known;
    (known.add(example<Indices>()), ...);
    known.values[StridedSliceOp::Begin] = known.values[StridedSliceOp::End] = Dims::unknown();
    return known.values;
  }();
};

inline namespace FUSEFLOW_ISA {

/// Writes its last operand to a strided slice of its first, or with one operand of zeros of a given shape.
template <bool OfZeros>
struct PlaceSliceOp : DenseOp {
  static constexpr std::string_view type = OfZeros ? "StridedSliceGrad" : "TensorStridedSliceUpdate";
  static constexpr DeviceKind device_kind = DeviceKind::PlaceSlice;
  static constexpr CallTraits call_traits{.dense = true, .overwrites = !OfZeros};
  static constexpr std::string_view signature =
      OfZeros ? "#Index #Index #Index #Index T -> T" : "T #Index #Index #Index T -> T";

  static constexpr auto parameters = [] {
    std::array<Parameter, StridedSliceOp::parameters.size() + OfZeros> all{};
    all.back() = list_input("shape", 0);
    for (std::size_t i = 0; i < StridedSliceOp::parameters.size(); ++i) {
      all[i] = StridedSliceOp::parameters[i];
      all[i].position = static_cast<int>(i) + 1;
    }
    return all;
  }();

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred whole = OfZeros ? requested_shape(args.parameters.back()) : args.inputs[0];
    const Inferred part = StridedSliceOp::shape({{&whole.shape, 1}, args.parameters});
    if (!whole.ok() || !part.ok()) return whole.ok() ? part : whole;
    Dims both = part.shape;
    const bool fits = OfZeros ? both.is_compatible_with(args.inputs[0])
                              : broadcast_into(both, args.inputs[1]) && both.is_compatible_with(part.shape);
    return fits ? whole : "the value does not have the slice's shape";
  }

  static Fault run_any(const Call& call) {
    if (call.output.data != nullptr) OfZeros ? clear(call.output) : copy_first_operand(call);
    const OpArguments args{{&call.output.shape, 1}, call.parameters};
    const Dims part = StridedSliceOp::shape(args).shape;
    Layout layout{0, call.output.strides};
    StridedSliceOp::restride(args, layout);
    const RawView& value = call.inputs.back();
    if (part.num_elements() == 0) return nullptr;
    if (call.output.data == nullptr) {
      std::int64_t first = layout.offset, last = layout.offset;
      for (int axis = 0; axis < part.rank(); ++axis)
        (layout.strides[axis] < 0 ? first : last) += (part[axis] - 1) * layout.strides[axis];
      would_change(call, first, last - first + 1);
      return nullptr;
    }
    copy_elements(
        {value.dtype, value.data, part, broadcast_strides(value, part.rank())},
        {value.dtype, call.output.data + layout.offset * dtype_size(value.dtype), part, layout.strides});
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*value*/)
    requires OfZeros
  {
    return with_parameters<StridedSliceOp>(op, dy);
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/, auto value) {
    return std::tuple{with_parameters<PlaceSliceOp>(op, dy, zeros_like(value)),
                      op.summed_to(with_parameters<StridedSliceOp>(op, dy), value)};
  }
};

}  // namespace FUSEFLOW_ISA

/// `x(indices...)`.
template <Symbolic X, class... Indices>
constexpr auto index(const X& x, const Indices&... indices) {
  constexpr bool are_indices = (SliceIndex<Indices> && ...);
  static_assert(are_indices, "fuseflow: an index must be an integer, a Slice, all, newaxis or ellipsis");
  if constexpr (are_indices) {
    static_assert(shapes_fit<StridedSliceOp, KnownIndices<Indices...>, X>,
                  "fuseflow: there are more indices than axes, or more than one ellipsis");
    SliceParameters parameters;
    (parameters.add(indices), ...);
    return build_with<StridedSliceOp, KnownIndices<Indices...>>({{}, "strided_slice"}, parameters.values, x);
  } else {
    return x;
  }
}

}  // namespace detail
}  // namespace fuseflow
