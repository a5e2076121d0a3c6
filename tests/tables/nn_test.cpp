// The ops of neural networks in `fuse` and under `grad`, one to a line. support/op_table.hpp says what `x`
// and `at` are.
#include <cmath>
#include <tuple>

#include "fuseflow/ops/conv.hpp"
#include "fuseflow/ops/loss.hpp"
#include "fuseflow/ops/normalize.hpp"
#include "fuseflow/ops/pool.hpp"
#include "fuseflow/ops/resize.hpp"
#include "support/op_table.hpp"

namespace {
namespace nn_table {

namespace ff = fuseflow;
using support::check_op;

constexpr auto image(auto x) { return x(ff::newaxis, ff::all, ff::all, ff::newaxis); }

/// Two pixels of three channels.
constexpr auto pixels(auto x) { return x(ff::newaxis, ff::newaxis); }

/// {{1, 2}, {4, 5}}.
constexpr auto filter(auto x) { return x(ff::all, ff::Slice{.stop = 2}, ff::newaxis, ff::newaxis); }

// clang-format off
TEST_CASE("the table of windows") {
  check_op([](auto x) { return conv2d(image(x), filter(x)); }, {1, 1, 2, 1}, {46, 58});
  check_op([](auto x) { return depthwise_conv2d(image(x), filter(x), {.strides = {2}, .padding = ff::Padding::Same}); }, {1, 1, 2, 1}, {46, 27});
  check_op([](auto x) { return conv2d_transpose(image(x(ff::Slice{.stop = 1})), filter(x), {1, 2, 4, 1}); }, {1, 2, 4, 1}, {1, 4, 7, 6, 4, 13, 22, 15});
  check_op([](auto x) { return extract_image_patches(image(x), {2, 2}); }, {1, 1, 2, 4}, {1, 2, 4, 5, 2, 3, 5, 6});
  check_op([](auto x) { return max_pool(image(x), {1, 2}, {.strides = {1}}); }, {1, 2, 2, 1}, {2, 3, 5, 6});
  check_op([](auto x) { return avg_pool(image(x), {2}, {.padding = ff::Padding::Same}); }, {1, 1, 2, 1}, {3, 4.5});
  check_op([](auto x) { return resize_nearest_neighbor(image(x), {1, 4}); }, {1, 1, 4, 1}, {1, 1, 2, 3});
}

TEST_CASE("the table of normalizations") {
  check_op([](auto x) { return ff::bias_add<ff::DataFormat::NCHW>(image(x), x(ff::all, 0)); }, {1, 2, 3, 1}, {2, 3, 4, 8, 9, 10});
  check_op([](auto x) { return std::get<0>(fused_batch_norm(pixels(x), x(0), x(1), {.epsilon = 6.75})); }, {1, 1, 2, 3}, {3.5, 4, 4.5, 4.5, 6, 7.5});
  check_op([](auto x) { return std::get<2>(fused_batch_norm(pixels(x), x(0), x(1))); }, {3}, {4.5, 4.5, 4.5});
  check_op([](auto x) { return std::get<0>(fused_batch_norm(pixels(x), x(0), x(1), x(0), square(x(0)), {.epsilon = 0})); }, {1, 1, 2, 3}, {4, 5, 6, 7, 8, 9});
  check_op([](auto x) { return local_response_normalization(pixels(x), {.depth_radius = 1, .beta = 1}); }, {1, 1, 2, 3}, {1. / 6, 2. / 15, 3. / 14, 4. / 42, 5. / 78, 6. / 62});
}

TEST_CASE("the table of losses") {
  const double first = std::log(1 + std::exp(1.) + std::exp(2.));  // The loss of a row whose class is 0.
  check_op([](auto x) { return l2_loss(x); }, {}, {45.5});
  check_op([](auto x) { return softmax_cross_entropy_with_logits(x, x); }, {2}, {6 * first - 8, 15 * first - 17});
  check_op([](auto x, auto at) { return sparse_softmax_cross_entropy_with_logits(at(ff::Slice{.stop = 2}), x); }, {2}, {first - 1, first});
}
// clang-format on

TEST_CASE("bilinear resizing gives float32, and its gradient has the images' dtype") {
  constexpr auto wider = ff::fuse([](auto x) { return resize_bilinear(image(x), {1, 4}); });
  const auto x = support::table_input();
  support::compare_result(wider(x), {1, 1, 4, 1}, {1, 1.75, 2.5, 3});
  support::compare_result(ff::grad(wider)(x, 1.F), {2, 3}, {1.25, 1.25, 1.5, 0, 0, 0});
}

TEST_CASE("a fused normalization checks its vectors, though its parts would broadcast them") {
  constexpr auto normalize =
      ff::fuse([](auto x, auto scale) { return fused_batch_norm(pixels(x), scale, x(0)); });
  CHECK_THROWS_WITH_AS(std::ignore = normalize(support::table_input(), std::vector{2.}),
                       doctest::Contains("FusedBatchNormV3: each vector needs an entry for each channel"),
                       ff::Error);
}

}  // namespace nn_table
}  // namespace
