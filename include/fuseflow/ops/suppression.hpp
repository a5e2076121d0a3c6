// The kernels of non-maximum suppression, which keeps the best of the boxes that overlap. A box is two
// opposite corners, each a row and a column. One op finds all the results at once, and another takes them
// apart.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/pixels.hpp"
#include "fuseflow/ops/range.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

struct Rectangle {
  /// From any two opposite corners.
  explicit Rectangle(const float* box)
      : low{lesser(box[0], box[2]), lesser(box[1], box[3])},
        high{greater_of(box[0], box[2]), greater_of(box[1], box[3])},
        area(std::abs(rounded_product(box[2] - box[0], box[3] - box[1]))) {}

  /// The area that they share, over that of their union. It is 0 if either has none.
  FUSEFLOW_INLINE float overlap(const Rectangle& other) const {
    const float down = lesser(high[0], other.high[0]) - greater_of(low[0], other.low[0]);
    const float across = lesser(high[1], other.high[1]) - greater_of(low[1], other.low[1]);
    if (lesser(down, across) <= 0) return 0;
    const float both = rounded_product(down, across);
    return both == 0 ? 0 : both / (area + other.area - both);
  }

  float low[2];
  float high[2];
  float area;
};

struct Suppression {
  struct Choice {
    std::int64_t box;
    float score;
    std::size_t compared = 0;  ///< With how many of the chosen ones.
  };

  /// Chooses the best box in turn, and of equal ones the first. `box_at(number)` gives its corners.
  ScratchVector<Choice> choose(Workers workers, std::int64_t count, const auto& score_of,
                               const auto& box_at) const {
    const auto is_worse = [](const Choice& a, const Choice& b) {
      return a.score < b.score || (a.score == b.score && a.box > b.box);
    };
    ScratchVector<Choice> waiting, chosen;
    ScratchVector<Rectangle> rectangles;  // Of the chosen.
    waiting.reserve(static_cast<std::size_t>(count));
    for (std::int64_t box = 0; box < count; ++box) {
      if (score_of(box) > least_score) waiting.push_back({box, score_of(box)});
    }
    std::make_heap(waiting.begin(), waiting.end(), is_worse);
    while (std::ssize(chosen) < most && !waiting.empty() && !workers.is_overdue()) {
      std::pop_heap(waiting.begin(), waiting.end(), is_worse);
      Choice& best = waiting.back();
      const float before = best.score;
      const Rectangle own(box_at(best.box));
      bool is_kept = true;
      for (std::size_t other = chosen.size(); other > best.compared && is_kept; --other) {
        const float shared = own.overlap(rectangles[other - 1]);
        if (softness > 0) best.score *= std::exp(-0.5F / softness * shared * shared);
        is_kept = softness > 0 ? best.score > least_score : !(shared > most_overlap);
      }
      best.compared = chosen.size();
      if (is_kept && best.score != before) {
        std::push_heap(waiting.begin(), waiting.end(), is_worse);
        continue;
      }
      if (is_kept) {
        chosen.push_back(best);
        rectangles.push_back(own);
      }
      waiting.pop_back();
    }
    return chosen;
  }

  Fault check() const {
    if (most < 0) return "the number of boxes to choose is negative";
    if (!(most_overlap >= 0 && most_overlap <= 1)) return "iou_threshold must be from 0 to 1";
    return softness >= 0 ? nullptr : "soft_nms_sigma must be at least 0";
  }

  std::int64_t most;
  float most_overlap;
  float least_score;
  float softness = 0;  ///< If it is positive, an overlap lowers a box's score in place of removing it.
};

/// Its operands are the boxes, their scores, and the members of a Suppression. It gives how many it chose,
/// and then the number of each with the bits of its score.
struct SuppressOp : DenseOp {
  static constexpr std::string_view type = "Suppress";
  static constexpr std::string_view signature =
      "~Tboxes ~Tscores int32 ~Toverlap ~Tleast ~Tsoftness -> int32";
  static constexpr bool differentiable = false;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims boxes = ranked(args.inputs[0], 2);
    if (!boxes.is_compatible_with({dyn, 4}) || !args.inputs[1].is_compatible_with({boxes[0]}))
      return "each box needs four numbers and a score";
    return scalars_give({args.inputs.subspan(2), {}}, {boxes[0] == dyn ? dyn : 2 * boxes[0] + 1});
  }

  static Fault run_any(const Call& call) {
    const auto real = [&](std::size_t input) { return *Floats(call.inputs[input]).data(); };
    const Suppression rule{integer_at(call.inputs[2], 0), real(3), real(4), real(5)};
    if (const Fault fault = rule.check()) return fault;
    const Floats boxes(call.inputs[0]), scores(call.inputs[1]);
    const auto chosen = rule.choose(
        call.workers, call.inputs[0].shape[0], [&](std::int64_t box) { return scores.data()[box]; },
        [&](std::int64_t box) { return boxes.data() + 4 * box; });
    clear(call.output);
    auto* next = call.output.as<std::int32_t>();
    *next++ = static_cast<std::int32_t>(chosen.size());
    for (const Suppression::Choice& choice : chosen) {
      *next++ = static_cast<std::int32_t>(choice.box);
      *next++ = static_cast<std::int32_t>(real_bits(choice.score));
    }
    return nullptr;
  }
};

/// The numbers of the boxes that SuppressOp chose, or as reals their scores. Zeros pad them to a length.
struct ChosenOp : DenseOp {
  static constexpr std::string_view type = "Chosen";
  static constexpr std::string_view signature = "int32 int32 -> dtype";
  static constexpr std::array parameters{scalar_input("length")};
  static constexpr bool differentiable = false;
  static constexpr Inferred shape(const OpArguments& args) {
    return args.parameters[0].has_rank() ? requested_shape(args.parameters[0]) : Dims{dyn};
  }

  static Fault run_any(const Call& call) {
    clear(call.output);
    const auto* const found = call.inputs[0].as<std::int32_t>();
    for (std::int64_t i = 0; i < found[0]; ++i) {
      const float score = real_value(found[2 * i + 2]);
      is_integer(call.output.dtype) ? set_integer(call.output, i, found[2 * i + 1])
                                    : Floats::store({&score, 1}, call.output, i);
    }
    return nullptr;
  }
};

/// Suppresses within each class of each image, and gives the best of all the classes. Each is a row of its
/// box, its score, its class and a 1. The other rows are zeros.
struct DetectOp : DenseOp {
  static constexpr std::string_view type = "Detect";
  static constexpr std::string_view signature = "float32 float32 int32 int32 float32 float32 -> float32";
  static constexpr std::array parameters{scalar_input("max_output_size_per_class", 2),
                                         scalar_input("max_total_size", 3), bool_attr("pad_per_class"),
                                         bool_attr("clip_boxes", true)};
  static constexpr bool differentiable = false;
  static constexpr std::int64_t columns = 7;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims boxes = ranked(args.inputs[0], 4), scores = ranked(args.inputs[1], 3);
    if (scores.rank() != 3 || !boxes.is_compatible_with({scores[0], scores[1], dyn, 4}) ||
        (boxes[2] != 1 && !may_equal(boxes[2], scores[2])))
      return "each box needs four numbers, for all classes or for each, and a score for each class";
    for (const Dims& most : args.parameters.first(2)) {
      if (most.has_rank() && most[0] < 1) return "the numbers of boxes to choose must be positive";
    }
    std::int64_t room = value_or_dyn(args.parameters[1]);
    if (const std::int64_t each = value_or_dyn(args.parameters[0]); args.parameters[2][0] != 0)
      room = each == dyn || scores[2] == dyn ? dyn : lesser(room, extent_product(each, scores[2]));
    return scalars_give({args.inputs.subspan(2), {}}, {scores[0], room, columns});
  }

  static Fault run_any(const Call& call) {
    const Suppression rule{call.parameters[0][0], *call.inputs[2].as<float>(), *call.inputs[3].as<float>()};
    if (const Fault fault = rule.check()) return fault;
    clear(call.output);
    const std::int64_t room = call.output.shape[1];
    for (std::int64_t image = 0; image < call.output.shape[0]; ++image) {
      const ScratchVector<Detection> found = detect(call, rule, image);
      for (float* row = call.output.as<float>() + image * room * columns;
           const auto& [box, score, label] : Span(found.data(), lesser<std::size_t>(room, found.size()))) {
        for (const float edge : Span(box, 4))
          *row++ = call.parameters[3][0] != 0 ? std::clamp(edge, 0.F, 1.F) : edge;
        for (const float value : {score, static_cast<float>(label), 1.F}) *row++ = value;
      }
    }
    return nullptr;
  }

 private:
  struct Detection {
    const float* box;
    float score;
    std::int64_t label;
  };

  /// The best first. The classes share their boxes, or each has its own.
  static ScratchVector<Detection> detect(const Call& call, const Suppression& rule, std::int64_t image) {
    const std::int64_t count = call.inputs[1].shape[1], classes = call.inputs[1].shape[2],
                       kinds = call.inputs[0].shape[2];
    const float* const boxes = call.inputs[0].as<float>() + image * count * kinds * 4;
    const float* const scores = call.inputs[1].as<float>() + image * count * classes;
    ScratchVector<Detection> found;
    for (std::int64_t label = 0; label < classes && count > 0; ++label) {
      const auto box_at = [&](std::int64_t box) {
        return boxes + 4 * (box * kinds + (kinds > 1 ? label : 0));
      };
      for (const auto& choice : rule.choose(
               call.workers, count, [&](std::int64_t box) { return scores[box * classes + label]; }, box_at))
        found.push_back({box_at(choice.box), choice.score, label});
    }
    std::sort(found.begin(), found.end(), [](const Detection& a, const Detection& b) {
      return a.score != b.score ? a.score > b.score : std::tie(a.label, a.box) < std::tie(b.label, b.box);
    });
    return found;
  }
};

/// How many rows of each image DetectOp filled.
struct DetectionCountOp : DenseOp {
  static constexpr std::string_view type = "DetectionCount";
  static constexpr std::string_view signature = "float32 -> int32";
  static constexpr bool differentiable = false;
  static constexpr Inferred shape(const OpArguments& args) { return Dims{args.inputs[0][0]}; }

  static Fault run_any(const Call& call) {
    clear(call.output);
    const std::int64_t room = call.inputs[0].shape[1];
    for (std::int64_t row = 0; row < call.output.shape[0] * room; ++row)
      call.output.as<std::int32_t>()[row / room] +=
          call.inputs[0].as<float>()[(row + 1) * DetectOp::columns - 1] != 0 ? 1 : 0;
    return nullptr;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
