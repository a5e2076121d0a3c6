#pragma once

#include <fuseflow/catalog/conv.hpp>

#include "problems/problem.hpp"
#include "problems/reductions.hpp"

namespace bench {

struct Dense : Problem<float, List<Matrix, Matrix, Vector>, List<Matrix>> {
  static constexpr auto name = "dense";
  static constexpr auto formula = [](auto x, auto w, auto bias) { return relu(matmul(x, w) + bias); };
};

struct TinyMlp : Problem<float,
                         List<ff::Shape<1, 16>, ff::Shape<16, 32>, ff::Shape<32>, ff::Shape<32, 32>,
                              ff::Shape<32>, ff::Shape<32, 4>, ff::Shape<4>>,
                         List<ff::Shape<1, 4>>> {
  static constexpr auto name = "tiny_mlp";
  static constexpr auto formula = [](auto x, auto w1, auto b1, auto w2, auto b2, auto w3, auto b3) {
    auto h1 = tanh(matmul(x, w1) + b1);
    auto h2 = tanh(matmul(h1, w2) + b2);
    return matmul(h2, w3) + b3;
  };
};

// The backward pass is written out, so that every library compiles the same step.
struct MlpTrainStep : Problem<float, List<Matrix, Vector, Matrix, Vector, Matrix, Matrix>,
                              List<Matrix, Vector, Matrix, Vector>> {
  static constexpr auto name = "mlp_train_step";
  static constexpr auto formula = [](auto w1, auto b1, auto w2, auto b2, auto x, auto labels) {
    auto h = Dense::formula(x, w1, b1);
    auto dz = (Softmax::formula(matmul(h, w2) + b2) - labels) * (1.0 / 128);
    auto dh = where(h > 0.0, matmul(dz, transpose(w2)), 0.0);
    return std::tuple{w1 - 0.01 * matmul(transpose(x), dh), b1 - 0.01 * reduce_sum(dh, ff::axes<0>),
                      w2 - 0.01 * matmul(transpose(h), dz), b2 - 0.01 * reduce_sum(dz, ff::axes<0>)};
  };
};

using Images = ff::Shape<dyn, dyn, dyn, dyn>;

struct Conv : Problem<float, List<Images, Images, Vector>, List<Images>> {
  static constexpr auto name = "conv";
  static constexpr auto formula = [](auto x, auto w, auto bias) {
    return relu(ff::conv2d(x, w, {.padding = ff::Padding::Same}) + bias);
  };
};

using Contractions = List<Dense, TinyMlp, MlpTrainStep, Conv>;

}  // namespace bench
