// Indexing of tensors as in NumPy: `x(1, all, Slice{.step = -1}, newaxis, ellipsis)`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/core/slice.hpp"
#include "fuseflow/engine/sliding.hpp"
#include "fuseflow/kernel/boxes.hpp"
#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/rules.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <bool OfZeros>
struct PlaceSliceOp;

struct StridedSliceOp : ViewOp, SliceRule {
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

  static constexpr auto add_pipeline = &detail::add_pipeline;

  using SliceRule::shape;

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return with_shape_of<PlaceSliceOp<true>>(op, x, dy);
  }
};

/// Writes its last operand to a strided slice of its first, or with one operand of zeros of a given shape.
template <bool OfZeros>
struct PlaceSliceOp : BoxOp {
  static constexpr std::string_view type = OfZeros ? "StridedSliceGrad" : "TensorStridedSliceUpdate";
  static constexpr DeviceKind device_kind = DeviceKind::PlaceSlice;
  static constexpr CallTraits call_traits{.writes_any_strides = true, .overwrites = !OfZeros};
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

  /// Where the slice is in a result that has these strides.
  static Box slice_box(const Call& call, const Dims& strides) {
    const OpArguments args{{&call.output.shape, 1}, call.parameters};
    const Dims part = StridedSliceOp::shape(args).shape;
    Box box{OfZeros ? 0 : 1, part, {0, broadcast_strides(call.inputs.back(), part.rank())}, {0, strides}};
    StridedSliceOp::restride(args, box.to);
    return box;
  }

  /// The least and the greatest position that a box is copied to.
  static std::array<std::int64_t, 2> ends_of(const Box& box) {
    std::array ends{box.to.offset, box.to.offset};
    for (int axis = 0; axis < box.shape.rank(); ++axis)
      ends[box.to.strides[axis] < 0 ? 0 : 1] += (box.shape[axis] - 1) * box.to.strides[axis];
    return ends;
  }

  /// The old elements are those around the slice, and if it skips any, those under it too.
  static void boxes(const Call& call, const BoxSink& sink) {
    const Dims& whole = call.output.shape;
    const Dims old_strides = OfZeros ? Dims::filled(whole.rank(), 0) : call.inputs[0].strides;
    Box old{OfZeros ? Box::zeros : 0, whole, {0, old_strides}, {0, call.output.strides}};
    const auto narrowed = [&](int axis, std::int64_t start, std::int64_t end) {
      Box box = old;
      box.shape[axis] = end - start;
      for (Layout* layout : {&box.from, &box.to}) layout->offset += start * layout->strides[axis];
      return box;
    };
    const Dims dense = row_major_strides(whole);
    const Box slice = slice_box(call, dense);
    const auto [first, last] = ends_of(slice);
    for (int axis = 0; axis < whole.rank() && slice.shape.num_elements() > 0; ++axis) {
      const std::int64_t start = first / dense[axis] % whole[axis],
                         end = last / dense[axis] % whole[axis] + 1;
      if (start > 0) sink(narrowed(axis, 0, start));
      if (end < whole[axis]) sink(narrowed(axis, end, whole[axis]));
      old = narrowed(axis, start, end);
    }
    if (old.shape.num_elements() != slice.shape.num_elements()) sink(old);
    sink(call.output.strides == dense ? slice : slice_box(call, call.output.strides));
  }

  static Fault run_any(const Call& call) {
    if (call.output.data != nullptr) return copy_boxes(&boxes, call);
    const Box box = slice_box(call, call.output.strides);
    if (box.shape.num_elements() == 0) return nullptr;
    const auto [first, last] = ends_of(box);
    would_change(call, first, last - first + 1);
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
constexpr auto sliced(const X& x, const Indices&... indices) {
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

}  // namespace fuseflow::detail
