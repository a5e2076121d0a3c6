// The typed functions on images and boxes, and fake quantisation.
#include <fuseflow/catalog/image.hpp>
#include <fuseflow/catalog/pool.hpp>
#include <fuseflow/catalog/quantize.hpp>

#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::Shape;
using support::check_tensor;

namespace {

struct FourPixels : support::NewGraph {
  const ff::Tensor<float, Shape<1, 2, 2, 1>> image =
      ff::reshape<Shape<1, 2, 2, 1>>(ff::constant({1.F, 2.F, 3.F, 4.F}));
};

}  // namespace

TEST_CASE_FIXTURE(FourPixels, "images are resized, cropped and warped") {
  check_tensor(ff::image::resize_area(image, {1, 1}), {1, 1, 1, 1}, {2.5});
  check_tensor(ff::image::resize_bicubic(image, {1, 3}, {.align_corners = true}), {1, 1, 3, 1}, {1, 1.5, 2});
  check_tensor(ff::scale_and_translate(image, {2, 2}, ff::constant({1.F, 1.F}), ff::constant({0.F, 1.F}),
                                       {.kernel = ff::ResizeKernel::Triangle}),
               {1, 2, 2, 1}, {0, 1, 0, 3});
  check_tensor(ff::crop_and_resize(image, ff::constant({{0.5F, 0.F, 0.5F, 2.F}}), ff::constant({0}), {1, 3},
                                   {.extrapolation_value = 9}),
               {1, 1, 3, 1}, {2, 3, 9});
  const auto shift = ff::constant({{1.F, 0.F, 1.F, 0.F, 1.F, 0.F, 0.F, 0.F}});
  check_tensor(ff::projective_transform(image, shift, {2, 2}, {.fill_value = 7}), {1, 2, 2, 1}, {2, 7, 4, 7});
  check_tensor(ff::projective_transform(image, shift, {2, 2}, {.fill_mode = ff::FillMode::Wrap}),
               {1, 2, 2, 1}, {2, 1, 4, 3});
  const auto [greatest, place] = ff::max_pool_with_argmax(image, {2, 2});
  check_tensor(greatest, {1, 1, 1, 1}, {4});
  check_tensor(place, {1, 1, 1, 1}, {3});
}

TEST_CASE_FIXTURE(FourPixels, "colours change in a graph as in a fused function") {
  const ff::Array<float, Shape<1, 1, 3>> red{{{1, 0, 0}}};
  const auto x = ff::constant(red);
  check_tensor(ff::rgb_to_hsv(x), {1, 1, 3}, {0, 1, 1});
  check_tensor(ff::hsv_to_rgb(ff::rgb_to_hsv(x)), {1, 1, 3}, {1, 0, 0});
  check_tensor(ff::adjust_hue(x, 0.5), {1, 1, 3}, {0, 1, 1});
  check_tensor(ff::adjust_saturation(x, 0.25), {1, 1, 3}, {1, 0.75, 0.75});
  check_tensor(ff::adjust_contrast(image, 2), {1, 2, 2, 1}, {-0.5, 1.5, 3.5, 5.5});
  const auto paler = ff::fuse([](auto pixels) { return ff::adjust_saturation(pixels, 0.25); });
  CHECK(support::flat<float>(paler(red)) == std::vector{1.F, 0.75F, 0.75F});
}

TEST_CASE_FIXTURE(FourPixels, "boxes are suppressed and drawn") {
  const auto boxes = ff::constant({{0.F, 0.F, 0.5F, 0.5F}, {0.F, 0.F, 0.5F, 0.6F}, {0.6F, 0.6F, 1.F, 1.F}});
  const auto scores = ff::constant({0.7F, 0.9F, 0.2F});
  check_tensor(ff::non_max_suppression(boxes, scores, 5), {2}, {1, 2});
  check_tensor(ff::non_max_suppression(boxes, scores, 5, {.iou_threshold = 0.9F, .score_threshold = 0.3F}),
               {2}, {1, 0});
  const auto [kept, best, classes, count] = ff::combined_non_max_suppression(
      ff::reshape<Shape<1, 3, 1, 4>>(boxes), ff::reshape<Shape<1, 3, 1>>(scores), 3, 3);
  check_tensor(best, {1, 3}, {0.9, 0.2, 0});
  check_tensor(count, {1}, {2});
  check_tensor(
      ff::draw_bounding_boxes(image * 5, ff::reshape<Shape<1, 1, 4>>(ff::constant({0.F, 0.F, 0.F, 1.F}))),
      {1, 2, 2, 1}, {1, 1, 15, 20});
}

TEST_CASE_FIXTURE(FourPixels, "fake quantisation rounds, and its gradient passes straight through") {
  const auto x = ff::constant({-2.F, 0.4F, 1.6F, 9.F});
  const auto gradient = [](const auto& y, const ff::AnyTensor& by) {
    const auto total = reduce_sum(y * ff::constant({1.F, 2.F, 3.F, 4.F}));
    return support::flat<float>(ff::Session().run(ff::gradients(total, std::vector{by})[0].value()));
  };
  using Floats = std::vector<float>;
  const auto fixed = ff::fake_quant(x, 0, 3, {.num_bits = 2});
  check_tensor(fixed, {4}, {0, 0, 2, 3});
  CHECK(gradient(fixed, x) == Floats{0, 2, 3, 0});

  const auto check_ends = [&](const auto& low, const auto& high, const Floats& below, const Floats& above) {
    const auto y = ff::fake_quant(x, low, high);
    CHECK(gradient(y, x) == Floats{0, 2, 3, 0});
    CHECK(gradient(y, low) == below);
    CHECK(gradient(y, high) == above);
  };
  check_ends(ff::constant(0.F), ff::constant(3.F), {1}, {4});
  check_ends(ff::constant({0.F, 0.F, 0.F, 0.F}), ff::constant({3.F, 3.F, 3.F, 3.F}), {1, 0, 0, 0},
             {0, 0, 0, 4});
}
