// The two networks, and what trains and scores them.
#pragma once

#include <fuseflow/fuseflow.hpp>
#include <fuseflow/summary.hpp>
#include <fuseflow/train.hpp>

#include <cstdint>
#include <string_view>

#include "idx/idx.hpp"
#include "team.hpp"

namespace fashion {

using ff::dyn;
using ff::Shape;

template <std::int64_t Width>
using Rows = ff::Tensor<float, Shape<dyn, Width>>;

template <std::int64_t Out, std::int64_t In>
Rows<Out> dense(std::string_view name, const Rows<In>& x) {
  const auto scope = ff::variable_scope(name);
  const auto w =
      ff::get_variable<float, Shape<In, Out>>("weights", {.initializer = ff::glorot_uniform_initializer()});
  const auto b = ff::get_variable<float, Shape<Out>>("bias", {.initializer = ff::zeros_initializer()});
  ff::summary::histogram("weight_values", w, {.collections = {"each_epoch"}});
  return matmul(x, w) + b;
}

/// A 3 x 3 convolution, a pool that halves each side, and a relu.
template <std::int64_t Out, std::int64_t In, std::int64_t Side>
ff::Tensor<float, Shape<dyn, Side / 2, Side / 2, Out>> convolve(
    std::string_view name, const ff::Tensor<float, Shape<dyn, Side, Side, In>>& x) {
  const auto scope = ff::variable_scope(name);
  const auto w = ff::get_variable<float, Shape<3, 3, In, Out>>(
      "weights", {.initializer = ff::glorot_uniform_initializer()});
  const auto b = ff::get_variable<float, Shape<Out>>("bias", {.initializer = ff::zeros_initializer()});
  const auto pooled = ff::max_pool(ff::conv2d(x, w, {.padding = ff::Padding::Same}), {2});
  return ff::ensure_shape<Shape<dyn, Side / 2, Side / 2, Out>>(relu(pooled + b));
}

inline Rows<idx::class_count> network(const Rows<idx::pixels_per_image>& x, bool is_convolutional) {
  const ff::Tensor<float, Shape<dyn, 28, 28, 1>> images = ff::reshape<Shape<dyn, 28, 28, 1>>(x);
  ff::summary::image("images", images, {.collections = {"each_epoch"}});
  if (!is_convolutional) return dense<idx::class_count>("output", Rows<256>(relu(dense<256>("hidden", x))));
  const Rows<7 * 7 * 32> features =
      ff::reshape<Shape<dyn, 7 * 7 * 32>>(convolve<32>("second", convolve<16>("first", images)));
  return dense<idx::class_count>("output", features);
}

/// In the default graph.
struct Model {
  explicit Model(bool is_convolutional, const Team& team = Team()) {
    ff::set_random_seed(1);
    const Rows<idx::class_count> logits = network(ff::cast<float>(pixels) * (1.f / 255), is_convolutional);
    const auto classes = ff::cast<std::int64_t>(labels);
    loss = reduce_mean(ff::nn::sparse_softmax_cross_entropy_with_logits(classes, logits), {.name = "loss"});
    right = reduce_sum(ff::cast<int>(equal(argmax(logits, ff::axes<1>), classes)), {.name = "right"});
    weight = ff::placeholder<float, Shape<>>({.name = "weight"});
    train = team.minimize(ff::train::AdamOptimizer({.learning_rate = 0.001}),
                          team.size > 1 ? decltype(loss)(loss * weight) : loss, {.global_step = step});
    summaries = ff::summary::merge_all("each_epoch");
  }

  ff::Tensor<std::uint8_t, Shape<dyn, idx::pixels_per_image>> pixels =
      ff::placeholder<std::uint8_t, Shape<dyn, idx::pixels_per_image>>({.name = "pixels"});
  ff::Tensor<std::uint8_t, Shape<dyn>> labels = ff::placeholder<std::uint8_t, Shape<dyn>>({.name = "labels"});
  /// Of this rank's share of the batch, where the shares differ. Their mean is 1.
  ff::Tensor<float, Shape<>> weight;
  ff::Variable<std::int64_t, Shape<>> step = ff::train::get_or_create_global_step();
  ff::Tensor<float, Shape<>> loss;
  ff::Tensor<int, Shape<>> right;  ///< How many images get their own label.
  Training train;
  ff::summary::Summary summaries;
};

}  // namespace fashion
