// Drawing the outlines of boxes on images.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <string_view>

#include "fuseflow/ops/pixels.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Boxes take their colours in turn: from a third operand if there is one with any rows, or else TensorFlow's
/// ten.
template <bool HasColors>
struct DrawBoundingBoxesOp : OnReals<DenseOp> {
  static constexpr std::string_view type = HasColors ? "DrawBoundingBoxesV2" : "DrawBoundingBoxes";
  static constexpr std::string_view signature = HasColors ? "T float32 float32 -> T" : "T float32 -> T";
  static constexpr bool differentiable = false;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims images = ranked(args.inputs[0], 4);
    if (images.rank() != 4 || (images[3] != dyn && images[3] != 1 && images[3] != 3 && images[3] != 4))
      return "the images must have four axes, and 1, 3 or 4 channels";
    if (!args.inputs[1].is_compatible_with({images[0], dyn, 4}))
      return "each image needs rows of four numbers as its boxes";
    const Dims colors = HasColors ? ranked(args.inputs[2], 2) : Dims{dyn, dyn};
    return colors.rank() == 2 && (colors[1] == dyn || colors[1] >= images[3])
               ? Inferred(images)
               : "each colour must be a row with an entry for each channel";
  }

  static std::array<float, 4> color_of(const Call& call, std::int64_t box) {
    constexpr std::array<float, 4> usual[] = {{1, 1, 0, 1},   {0, 0, 1, 1},   {1, 0, 0, 1},  {0, 1, 0, 1},
                                              {.5, 0, .5, 1}, {.5, .5, 0, 1}, {.5, 0, 0, 1}, {0, 0, .5, 1},
                                              {0, 1, 1, 1},   {1, 0, 1, 1}};
    std::array<float, 4> color = usual[box % std::ssize(usual)];
    if (call.output.shape[3] == 1) color[0] = 1;
    if (const RawView& given = call.inputs.back(); HasColors && given.shape[0] > 0)
      std::copy_n(given.as<float>() + box % given.shape[0] * given.shape[1], call.output.shape[3],
                  color.begin());
    return color;
  }

  static Fault run_any(const Call& call) {
    copy_first_operand(call);
    const Dims& size = call.output.shape;
    const std::int64_t boxes = call.inputs[1].shape[1];
    for (std::int64_t box = 0; box < size[0] * boxes; ++box) {
      const auto edge = [&](int number) {
        const float place =
            call.inputs[1].as<float>()[4 * box + number] * static_cast<float>(size[1 + number % 2] - 1);
        return place > -0x1p60F ? static_cast<std::int64_t>(lesser(place, 0x1p60F))
                                : -(std::int64_t{1} << 60);
      };
      const std::int64_t top = edge(0), left = edge(1), bottom = edge(2), right = edge(3);
      const std::array<float, 4> color = color_of(call, box % boxes);
      const auto paint = [&](std::int64_t first_row, std::int64_t last_row, std::int64_t first_column,
                             std::int64_t last_column) {
        for (std::int64_t row = greater_of<std::int64_t>(first_row, 0); row <= lesser(last_row, size[1] - 1);
             ++row) {
          for (std::int64_t column = greater_of<std::int64_t>(first_column, 0);
               column <= lesser(last_column, size[2] - 1); ++column)
            Floats::store({color.data(), static_cast<std::size_t>(size[3])}, call.output,
                          ((box / boxes * size[1] + row) * size[2] + column) * size[3]);
        }
      };
      if (top > bottom || left > right) continue;
      for (const std::int64_t row : {top, bottom}) paint(row, row, left, right);
      for (const std::int64_t column : {left, right}) paint(top, bottom, column, column);
    }
    return nullptr;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The images with the outlines of their `boxes`, of shape (images, boxes, 4). A box is its top, left, bottom
/// and right, as fractions of the image.
template <Symbolic X, Symbolic Boxes>
  requires std::same_as<dtype_t<Boxes>, float>
constexpr auto draw_bounding_boxes(const X& images, const Boxes& boxes, OpOptions options = {}) {
  return detail::record<detail::DrawBoundingBoxesOp<false>>({options.name, {}}, images, boxes);
}

}  // namespace FUSEFLOW_ISA

namespace image {

using fuseflow::draw_bounding_boxes;  // NOLINT(misc-unused-using-decls)

}  // namespace image
}  // namespace fuseflow
