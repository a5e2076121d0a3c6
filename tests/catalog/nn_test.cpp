// The typed functions of the neural network ops, and their kernels at sizes that take many blocks and
// threads.
#include <fuseflow/catalog/nn.hpp>
#include <fuseflow/catalog/state.hpp>

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::dyn;
using ff::Padding;
using support::check_tensor;

namespace {

using Images = ff::Array<float, ff::Shape<dyn, dyn, dyn, dyn>>;

struct Picture : support::NewGraph {
  const ff::Tensor<float, ff::Shape<1, 2, 2, 1>> x =
      ff::reshape<ff::Shape<1, 2, 2, 1>>(ff::constant({1.f, 2.f, 3.f, 4.f}));
  const ff::Tensor<float, ff::Shape<1>> two = ff::constant({2.f});
};

/// Small integers, so that every sum is exact.
Images numbered(const ff::Dims& shape) {
  Images images(shape);
  for (int i = 0; float& value : images) value = static_cast<float>(i++ * 7919 % 11 - 5);
  return images;
}

/// `relu(conv + 1)` with a 3 x 3 filter and Same padding, by its definition. Each output reads one group of
/// channels.
Images plain_convolution(const Images& x, const Images& filter, bool depthwise) {
  const ff::Dims in = x.shape();
  const std::int64_t width = depthwise ? 1 : filter.shape()[2];
  const std::int64_t outputs = depthwise ? in[3] : filter.shape()[3];
  Images y(ff::Dims{in[0], in[1], in[2], outputs});
  for (std::int64_t at = 0; at < y.size(); ++at) {
    const std::int64_t output = at % outputs, column = at / outputs % in[2],
                       row = at / outputs / in[2] % in[1], image = at / outputs / in[2] / in[1];
    const std::int64_t first = output / (outputs * width / in[3]) * width;
    float sum = 1;
    for (std::int64_t k = 0; k < 9 * width; ++k) {
      const std::int64_t r = row + k / width / 3 - 1, c = column + k / width % 3 - 1;
      if (r >= 0 && r < in[1] && c >= 0 && c < in[2])
        sum += x(image, r, c, first + k % width) * filter.data()[k * outputs + output];
    }
    y.data()[at] = std::max(sum, 0.f);
  }
  return y;
}

}  // namespace

TEST_CASE_FIXTURE(Picture, "convolutions and pools") {
  const auto filter = ff::ones<float, ff::Shape<2, 2, 1, 1>>();
  CHECK_SHAPE(conv2d(x, filter), (1, dyn, dyn, 1));
  CHECK_SHAPE(ff::conv2d<ff::DataFormat::NCHW>(ff::reshape<ff::Shape<1, 1, 2, 2>>(x), filter),
              (1, 1, dyn, dyn));
  check_tensor(conv2d(x, filter, {.padding = Padding::Same}), {1, 2, 2, 1}, {10, 6, 7, 4});
  check_tensor(
      depthwise_conv2d(x, filter, {.padding = Padding::Explicit, .explicit_paddings = {{1, 0}, {0, 0}}}),
      {1, 2, 1, 1}, {3, 10});
  check_tensor(conv3d(expand_dims(x, 0), expand_dims(filter, 0)), {1, 1, 1, 1, 1}, {10});
  check_tensor(conv2d_transpose(x, filter, {1, 3, 3, 1}), {1, 3, 3, 1}, {1, 3, 2, 4, 10, 6, 3, 7, 4});
  check_tensor(
      conv3d_transpose(expand_dims(x, ff::axes<0>), expand_dims(filter, ff::axes<0>), {1, 1, 3, 3, 1}),
      {1, 1, 3, 3, 1}, {1, 3, 2, 4, 10, 6, 3, 7, 4});
  check_tensor(extract_image_patches(x, {1, 2}), {1, 2, 1, 2}, {1, 2, 3, 4});
  check_tensor(max_pool(x, {2, 1}), {1, 1, 2, 1}, {3, 4});
  check_tensor(avg_pool(x, {2}, {.strides = {1}, .padding = Padding::Same}), {1, 2, 2, 1}, {2.5, 3, 3.5, 4});
  check_tensor(max_pool3d(expand_dims(x, 0), {1, 2, 2}) + avg_pool3d(expand_dims(x, 0), {1, 2, 2}),
               {1, 1, 1, 1, 1}, {6.5});
  check_tensor(ff::image::resize_bilinear(x, {1, 3}, {.align_corners = true}), {1, 1, 3, 1}, {1, 1.5, 2});
  check_tensor(ff::image::resize_nearest_neighbor(x, {1, 4}), {1, 1, 4, 1}, {1, 1, 2, 2});
  CHECK_FAILS(InvalidArgument, "padding = SAME",
              conv2d(x, filter, {.strides = {0}, .padding = Padding::Same}));
}

TEST_CASE_FIXTURE(Picture, "normalization and losses") {
  check_tensor(bias_add(x, two), {1, 2, 2, 1}, {3, 4, 5, 6});
  check_tensor(std::get<0>(fused_batch_norm(x, two, two, two, two, {.epsilon = 2})), {1, 2, 2, 1},
               {1, 2, 3, 4});
  check_tensor(std::get<2>(fused_batch_norm(x, two, two)), {1}, {5. / 3});
  check_tensor(local_response_normalization(x, {.bias = 0, .beta = 1}), {1, 2, 2, 1}, {1, 0.5, 1. / 3, 0.25});
  check_tensor(l2_loss(x), {}, {15});
  const auto logits = ff::constant({{0.f, std::log(3.f)}});
  CHECK_SHAPE(sparse_softmax_cross_entropy_with_logits(ff::constant({0}), logits), (1));
  check_tensor(sparse_softmax_cross_entropy_with_logits(ff::constant({0}), logits), {1}, {std::log(4.)});
  check_tensor(softmax_cross_entropy_with_logits(ff::constant({{0.f, 1.f}}), logits), {1},
               {std::log(4. / 3)});
  check_tensor(sigmoid_cross_entropy_with_logits(ff::constant(1.f), logits), {1, 2},
               {std::log(2.), std::log(4. / 3)});
}

TEST_CASE_FIXTURE(Picture,
                  "large convolutions are exact, with a bias and an activation, on any number of threads") {
  const auto images = ff::placeholder<float, ff::shape_t<Images>>();
  const auto filter = ff::placeholder<float, ff::shape_t<Images>>();
  const auto bias = ff::placeholder<float, ff::Shape<dyn>>();
  const auto dense = relu(bias_add(conv2d(images, filter, {.padding = Padding::Same}), bias));
  const auto depthwise = relu(bias_add(depthwise_conv2d(images, filter, {.padding = Padding::Same}), bias));
  for (const int threads : {1, 3}) {
    ff::Session session({.threads = threads});
    for (const auto& [channels, width, outputs] :
         {std::tuple(3, 3, 5), {70, 70, 37}, {64, 64, 80}, {24, 8, 18}, {75, 75, 1}}) {
      const Images input = numbered({2, 23, 19, channels});
      const Images weights = numbered({3, 3, width, outputs});
      const bool is_depthwise = outputs == 1;
      const ff::Feeds feeds{{images, input},
                            {filter, weights},
                            {bias, std::vector<float>(is_depthwise ? channels : outputs, 1)}};
      CAPTURE(channels);
      CHECK((is_depthwise ? session.run(depthwise, feeds) : session.run(dense, feeds)) ==
            plain_convolution(input, weights, is_depthwise));
    }
  }
}

TEST_CASE_FIXTURE(Picture, "an op with loops of its own takes a transposed input") {
  constexpr auto pooled =
      ff::fuse([](auto images) { return max_pool(transpose(images, ff::axes<0, 2, 1, 3>), {1, 2}); });
  CHECK(support::flat(pooled(ff::Session().run(x))) == std::vector<float>{3, 4});
}

TEST_CASE_FIXTURE(Picture, "scatters into a variable all apply, even if nothing orders them") {
  const auto v = ff::variable({1.f, 2.f, 3.f});
  const auto ready = is_variable_initialized(v);
  const auto both =
      ff::group({scatter_add(v, ff::constant({0, 0}), 10), scatter_nd_update(v, ff::constant({{2}}), two)});
  check_tensor(ready, {}, {0});
  check_tensor(v.read_value(), {3}, {21, 2, 2}, {v.initializer(), both});
}

TEST_CASE_FIXTURE(support::NewGraph, "the ops of the first published graphs follow their definitions") {
  const auto x = ff::constant({{{{3.F, 7.F}}}});
  const std::vector<ff::AnyTensor> operands{x, ff::constant({1.F, 1.F}), ff::constant({3.F, 8.F}),
                                            ff::constant({0.F, 10.F}), ff::constant({5.F, -1.F})};
  const auto normalized = [&](bool scales) {
    return graph
        .create_op("BatchNormWithGlobalNormalization", operands, support::all_ops(),
                   {.attrs = {{"variance_epsilon", 1.F}, {"scale_after_normalization", scales}}})
        .outputs()[0];
  };
  const auto top = graph.create_op("TopK", {x}, support::all_ops(), {.attrs = {{"k", 1}}}).outputs();
  ff::Session session;
  CHECK(support::difference(session.run(normalized(false)), session.run(ff::constant({{{{1.F, 12.F}}}}))) ==
        "");
  CHECK(support::difference(session.run(normalized(true)), session.run(ff::constant({{{{5.F, 8.F}}}}))) ==
        "");
  CHECK(session.run(top[0]).as<float>().item() == 7);
  CHECK(session.run(top[1]).as<int>().item() == 1);
}
