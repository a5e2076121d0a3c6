// Indexing of tensors as in NumPy: `x(1, all, Slice{.step = -1}, newaxis, ellipsis)`.
#pragma once

#include <array>
#include <string_view>

#include "fuseflow/core/slice.hpp"
#include "fuseflow/ops/array.hpp"

namespace fuseflow::detail {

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

  using SliceRule::shape;

  static void backward(auto& b) {
    b.set(0, b.op("StridedSliceGrad",
                  {b.shape(b.input(), b.dtype(b.input(1))), b.input(1), b.input(2), b.input(3), b.dy()},
                  b.attrs()));
  }
};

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

}  // namespace fuseflow::detail
