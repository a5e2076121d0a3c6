// The nodes of non-maximum suppression.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/slice.hpp"
#include "fuseflow/ops/suppression.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Each version adds an input or an output: the overlap, the score, padding with a count, and softness.
template <int Version>
struct NonMaxSuppressionOp : ExpandedOp {
  static constexpr std::array<std::string_view, 5> types{"NonMaxSuppression", "NonMaxSuppressionV2",
                                                         "NonMaxSuppressionV3", "NonMaxSuppressionV4",
                                                         "NonMaxSuppressionV5"};
  static constexpr std::array<std::string_view, 5> signatures{
      "float32 float32 int32 -> int32", "T T int32 T_threshold -> int32",
      "T T int32 T_threshold T_threshold -> int32",
      "T T int32 T_threshold T_threshold -> selected_indices:int32 valid_outputs:int32",
      "T T int32 T T T -> selected_indices:int32 selected_scores:T valid_outputs:int32"};
  static constexpr std::string_view type = types[Version - 1];
  static constexpr std::string_view signature = signatures[Version - 1];
  static constexpr bool differentiable = false;

  static void expand_any(Parts<void>& parts) {
    const auto input_or = [&](std::size_t input, float fallback) {
      return input < parts.size() ? parts[input] : AnyTensor(constant(fallback));
    };
    const AnyTensor found =
        wire<SuppressOp>({parts[0], parts[1], parts[2], input_or(3, parts.real("iou_threshold", 0.5F)),
                          input_or(4, std::numeric_limits<float>::lowest()), input_or(5, 0)});
    const AnyTensor count = sliced(typed<std::int32_t>(found), 0);
    const AnyTensor length = parts.flag("pad_to_max_output_size") ? parts[2] : count;
    for (std::size_t output = 0; output < (Version == 5 ? 2 : 1); ++output)
      parts.yield(wire<ChosenOp>({found, length}, {{"dtype", parts.result(output)}}));
    if (Version >= 4) parts.yield(count);
  }
};

struct CombinedNonMaxSuppressionOp : ExpandedOp {
  static constexpr std::string_view type = "CombinedNonMaxSuppression";
  static constexpr std::string_view signature =
      "float32 float32 int32 int32 float32 float32 -> nmsed_boxes:float32 nmsed_scores:float32 "
      "nmsed_classes:float32 valid_detections:int32";
  static constexpr bool differentiable = false;

  static void expand_any(Parts<void>& parts) {
    const auto rows = typed<float>(wire<DetectOp>(parts.inputs(), parts.attrs()));
    parts.yield(sliced(rows, ellipsis, Slice{.stop = 4}), sliced(rows, ellipsis, 4),
                sliced(rows, ellipsis, 5), wire<DetectionCountOp>({rows}));
  }
};

using SuppressionOps = OpList<NonMaxSuppressionOp<1>, NonMaxSuppressionOp<2>, NonMaxSuppressionOp<3>,
                              NonMaxSuppressionOp<4>, NonMaxSuppressionOp<5>, CombinedNonMaxSuppressionOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct SuppressionOptions {
  std::string_view name = {};
  float iou_threshold = 0.5F;  ///< A box goes if its intersection over union with a better one passes this.
  float score_threshold = std::numeric_limits<float>::lowest();  ///< Only scores above this count.
};

inline namespace FUSEFLOW_ISA {

/// The int32 numbers of at most `most` boxes, the best first, of which none overlaps a better one too much.
/// Each box is a row of four floats: two opposite corners.
template <class A, class B, detail::Integers Count>
auto non_max_suppression(const Tensor<float, A>& boxes, const Tensor<float, B>& scores, const Count& most,
                         SuppressionOptions options = {}) {
  using namespace detail;
  return typed<std::int32_t, Shape<dyn>>(wire<NonMaxSuppressionOp<3>>(
      {boxes, scores, scalar_in<std::int32_t>(boxes, most), tensor_in<float>(boxes, options.iou_threshold),
       tensor_in<float>(boxes, options.score_threshold)},
      {}, {options.name, {}}));
}

/// The same within each class of each image, for `scores` of shape (images, boxes, classes) and `boxes` of
/// shape (images, boxes, 1 or classes, 4). It gives a tuple of each image's `most` best boxes, clipped to [0,
/// 1], their scores, their classes as floats, and how many of them are not padding.
template <class A, class B>
auto combined_non_max_suppression(const Tensor<float, A>& boxes, const Tensor<float, B>& scores,
                                  int most_per_class, int most, SuppressionOptions options = {}) {
  using namespace detail;
  const AnyTensor best = wire<CombinedNonMaxSuppressionOp>(
      {boxes, scores, tensor_in<std::int32_t>(boxes, most_per_class), tensor_in<std::int32_t>(boxes, most),
       tensor_in<float>(boxes, options.iou_threshold), tensor_in<float>(boxes, options.score_threshold)},
      {}, {options.name, {}});
  return std::tuple{typed<float, Shape<dyn, dyn, 4>>(best), typed<float, Shape<dyn, dyn>>(sibling(best, 1)),
                    typed<float, Shape<dyn, dyn>>(sibling(best, 2)),
                    typed<std::int32_t, Shape<dyn>>(sibling(best, 3))};
}

}  // namespace FUSEFLOW_ISA

namespace image {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::combined_non_max_suppression;
using fuseflow::non_max_suppression;
// NOLINTEND(misc-unused-using-decls)

}  // namespace image
}  // namespace fuseflow
