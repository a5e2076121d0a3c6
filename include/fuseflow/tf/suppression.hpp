// Non-maximum suppression, which keeps the best of the boxes that overlap. A box is two opposite corners,
// each a row and a column.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/ops/pixels.hpp"
#include "fuseflow/tf/action.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// The area that two boxes share, over that of their union. It is 0 if either has none.
inline float overlap_of(const float* a, const float* b) {
  const auto area = [](const float* box) {
    return std::abs(rounded_product(box[2] - box[0], box[3] - box[1]));
  };
  const auto shared = [&](int axis) {
    const float low = greater_of(lesser(a[axis], a[axis + 2]), lesser(b[axis], b[axis + 2]));
    return greater_of(lesser(greater_of(a[axis], a[axis + 2]), greater_of(b[axis], b[axis + 2])) - low, 0.F);
  };
  if (shared(0) == 0) return 0;
  const float both = rounded_product(shared(0), shared(1));
  return both == 0 ? 0 : both / (area(a) + area(b) - both);
}

struct Suppression {
  struct Choice {
    std::int64_t box;
    float score;
    std::size_t compared = 0;  ///< With how many of the chosen ones.
  };

  /// Chooses the best box in turn, and of equal ones the first. `overlap(a, b)` compares two by their
  /// numbers.
  std::vector<Choice> choose(const ActionCall& action, std::int64_t count, const auto& score_of,
                             const auto& overlap) const {
    const auto is_worse = [](const Choice& a, const Choice& b) {
      return a.score < b.score || (a.score == b.score && a.box > b.box);
    };
    std::vector<Choice> waiting, chosen;
    for (std::int64_t box = 0; box < count; ++box) {
      if (score_of(box) > least_score) waiting.push_back({box, score_of(box)});
    }
    std::make_heap(waiting.begin(), waiting.end(), is_worse);
    while (std::ssize(chosen) < most && !waiting.empty()) {
      action.allow(0);
      std::pop_heap(waiting.begin(), waiting.end(), is_worse);
      Choice& best = waiting.back();
      const float before = best.score;
      bool is_kept = true;
      for (std::size_t other = chosen.size(); other > best.compared && is_kept; --other) {
        const float shared = overlap(best.box, chosen[other - 1].box);
        if (softness > 0) best.score *= std::exp(-0.5F / softness * shared * shared);
        is_kept = softness > 0 ? best.score > least_score : !(shared > most_overlap);
      }
      best.compared = chosen.size();
      if (is_kept && best.score != before) {
        std::push_heap(waiting.begin(), waiting.end(), is_worse);
        continue;
      }
      if (is_kept) chosen.push_back(best);
      waiting.pop_back();
    }
    return chosen;
  }

  void check(const ActionCall& action) const {
    if (most < 0) action.refuse("the number of boxes to choose is negative: ", most);
    if (!(most_overlap >= 0 && most_overlap <= 1)) action.refuse("iou_threshold must be from 0 to 1");
    if (!(softness >= 0)) action.refuse("soft_nms_sigma must be at least 0");
  }

  std::int64_t most;
  float most_overlap;
  float least_score;
  float softness = 0;  ///< If it is positive, an overlap lowers a box's score in place of removing it.
};

/// Each version adds an input or an output: the overlap, the score, padding with a count, and softness.
template <int Version>
struct NonMaxSuppressionOp : ActingOp {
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

  static constexpr Inferred shape(const OpArguments& args) {
    return Version >= 4 && args.output == Version - 3 ? Dims{} : Dims{dyn};
  }

  static void act(const ActionCall& action) {
    const std::int64_t count = action.shape(0, {dyn, 4})[0];
    const std::vector<float> boxes = action.numbers<float>(0), scores = action.numbers<float>(1, {count});
    const Suppression rule{
        action.integer(2),
        Version >= 2 ? action.real(3) : real_value(action.setting(real_attr("iou_threshold", 0.5F))),
        Version >= 3 ? action.real(4) : std::numeric_limits<float>::lowest(),
        Version == 5 ? action.real(5) : 0};
    rule.check(action);
    const auto chosen = rule.choose(
        action, count, [&](std::int64_t box) { return scores[box]; },
        [&](std::int64_t a, std::int64_t b) { return overlap_of(&boxes[4 * a], &boxes[4 * b]); });
    const std::int64_t length = action.flag("pad_to_max_output_size") ? rule.most : std::ssize(chosen);
    action.allow(length, sizeof length);
    Int64s numbers(static_cast<std::size_t>(length));
    std::vector<float> last_scores(numbers.size());
    for (std::size_t i = 0; i < chosen.size(); ++i)
      std::tie(numbers[i], last_scores[i]) = std::pair(chosen[i].box, chosen[i].score);
    action.yield(0, numbers);
    if (Version == 5) action.yield(1, last_scores);
    if (Version >= 4) action.yield(Version - 3, {}, Int64s{std::ssize(chosen)});
  }
};

/// Suppresses within each class of each image, and gives the best of all the classes, padded with zeros.
struct CombinedNonMaxSuppressionOp : ActingOp {
  static constexpr std::string_view type = "CombinedNonMaxSuppression";
  static constexpr std::string_view signature =
      "float32 float32 int32 int32 float32 float32 -> nmsed_boxes:float32 nmsed_scores:float32 "
      "nmsed_classes:float32 valid_detections:int32";

  static constexpr Inferred shape(const OpArguments& args) {
    return args.output == 0 ? Dims{dyn, dyn, 4} : Dims::filled(args.output == 3 ? 1 : 2, dyn);
  }

  struct Detection {
    const float* box;
    float score;
    std::int64_t label;
  };

  /// The best first. The classes share their boxes, or each has its own.
  static std::vector<Detection> detect(const ActionCall& action, const Suppression& rule, const float* boxes,
                                       const float* scores) {
    const std::int64_t count = action.shape(1)[1], classes = action.shape(1)[2], kinds = action.shape(0)[2];
    std::vector<Detection> found;
    for (std::int64_t label = 0; label < classes && count > 0; ++label) {
      const auto box_at = [&](std::int64_t box) {
        return boxes + 4 * (box * kinds + (kinds > 1 ? label : 0));
      };
      for (const auto& choice : rule.choose(
               action, count, [&](std::int64_t box) { return scores[box * classes + label]; },
               [&](std::int64_t a, std::int64_t b) { return overlap_of(box_at(a), box_at(b)); }))
        found.push_back({box_at(choice.box), choice.score, label});
    }
    std::sort(found.begin(), found.end(), [](const Detection& a, const Detection& b) {
      return a.score != b.score ? a.score > b.score : std::tie(a.label, a.box) < std::tie(b.label, b.box);
    });
    return found;
  }

  static void act(const ActionCall& action) {
    const Dims size = action.shape(1, {dyn, dyn, dyn});
    const std::int64_t kinds = action.shape(0, {size[0], size[1], dyn, 4})[2];
    if (kinds != 1 && kinds != size[2])
      action.refuse("expected boxes for 1 or ", size[2], " classes, but got ", kinds);
    const Suppression rule{action.integer(2), action.real(4), action.real(5)};
    rule.check(action);
    if (rule.most < 1 || action.integer(3) < 1)
      action.refuse("the numbers of boxes to choose must be positive");
    const std::int64_t room = lesser(
        action.integer(3), action.flag("pad_per_class") ? extent_product(rule.most, size[2]) : too_large);
    const bool clips = action.flag("clip_boxes", true);
    const RawView results[] = {action.make(0, {size[0], room, 4}), action.make(1, {size[0], room}),
                               action.make(2, {size[0], room}), action.make(3, {size[0]})};
    for (const RawView& result : results) clear(result);
    const Span<const float> boxes = action.elements<float>(0), scores = action.elements<float>(1);
    for (std::int64_t image = 0; image < size[0]; ++image) {
      const std::vector<Detection> found = detect(action, rule, boxes.data() + image * size[1] * kinds * 4,
                                                  scores.data() + image * size[1] * size[2]);
      const std::int64_t kept = lesser(room, std::ssize(found));
      set_integer(results[3], image, kept);
      for (std::int64_t slot = image * room;
           const auto& [box, score, label] : Span(found.data(), static_cast<std::size_t>(kept))) {
        for (int edge = 0; edge < 4; ++edge)
          results[0].as<float>()[4 * slot + edge] = clips ? std::clamp(box[edge], 0.F, 1.F) : box[edge];
        results[1].as<float>()[slot] = score;
        results[2].as<float>()[slot++] = static_cast<float>(label);
      }
    }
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
