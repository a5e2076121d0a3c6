// xtensor with xsimd: ranks fixed at compile time, noalias, and each costly shared value stored once.

// g++ reports uninitialised values inside its own AVX-512 intrinsics, wherever they are inlined.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/misc/xmanipulation.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xmanipulation.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xview.hpp>
#endif

#include <algorithm>
#include <array>

#include "harness/trial.hpp"

namespace bench::xtensor {
namespace {

using xt::noalias;

// Much the faster way to reduce a stored array.
constexpr auto immediate = xt::evaluation_strategy::immediate;
const auto immediate_keeping_dims = xt::keep_dims | immediate;

template <std::size_t Rank>
auto adapt(Buffer& buffer) {
  std::array<std::size_t, Rank> shape{};
  std::copy_n(buffer.extents().begin(), Rank, shape.begin());
  return xt::adapt(buffer.data<float>(), static_cast<std::size_t>(buffer.size()), xt::no_ownership(), shape);
}

void diamond(const Trial& trial) {
  auto a = adapt<1>(trial.inputs[0]), b = adapt<1>(trial.inputs[1]), y = adapt<1>(trial.outputs[0]);
  trial.run([&] { noalias(y) = a * b + (a + b); });
}

void gelu(const Trial& trial) {
  auto x = adapt<1>(trial.inputs[0]), y = adapt<1>(trial.outputs[0]);
  trial.run([&] { noalias(y) = 0.5f * x * (1.f + xt::tanh(0.7978845608f * (x + 0.044715f * x * x * x))); });
}

void adam(const Trial& trial) {
  auto w = adapt<1>(trial.inputs[0]), m = adapt<1>(trial.inputs[1]), v = adapt<1>(trial.inputs[2]);
  auto g = adapt<1>(trial.inputs[3]);
  trial.run([&] {
    noalias(m) = 0.9f * m + 0.1f * g;
    noalias(v) = 0.999f * v + 0.001f * g * g;
    noalias(w) = w - 0.001f * m / (xt::sqrt(v) + 1e-8f);
  });
}

void black_scholes(const Trial& trial) {
  auto spot = adapt<1>(trial.inputs[0]), strike = adapt<1>(trial.inputs[1]),
       years = adapt<1>(trial.inputs[2]);
  auto call = adapt<1>(trial.outputs[0]), put = adapt<1>(trial.outputs[1]);
  xt::xtensor<float, 1> spread, d1, n1, n2, discounted;  // sized by the first step
  trial.run([&] {
    noalias(spread) = 0.3f * xt::sqrt(years);
    noalias(d1) = (xt::log(spot / strike) + 0.065f * years) / spread;
    noalias(n1) = 0.5f + 0.5f * xt::erf(d1 * 0.70710678f);
    noalias(n2) = 0.5f + 0.5f * xt::erf((d1 - spread) * 0.70710678f);
    noalias(discounted) = strike * xt::exp(-0.02f * years);
    noalias(call) = spot * n1 - discounted * n2;
    noalias(put) = discounted * (1.f - n2) - spot * (1.f - n1);
  });
}

void bias_relu(const Trial& trial) {
  auto x = adapt<2>(trial.inputs[0]), y = adapt<2>(trial.outputs[0]);
  auto bias = adapt<1>(trial.inputs[1]);
  trial.run([&] { noalias(y) = xt::maximum(x + bias, 0.f); });
}

void scale_shift(const Trial& trial) {
  auto x = adapt<2>(trial.inputs[0]), y = adapt<2>(trial.outputs[0]);
  auto scale = adapt<1>(trial.inputs[1]), shift = adapt<1>(trial.inputs[2]);
  trial.run([&] { noalias(y) = x * scale + shift; });
}

void row_scale(const Trial& trial) {
  auto x = adapt<2>(trial.inputs[0]), scale = adapt<2>(trial.inputs[1]), y = adapt<2>(trial.outputs[0]);
  trial.run([&] { noalias(y) = x * scale; });
}

void transpose_add(const Trial& trial) {
  auto a = adapt<2>(trial.inputs[0]), b = adapt<2>(trial.inputs[1]), y = adapt<2>(trial.outputs[0]);
  trial.run([&] { noalias(y) = xt::transpose(a) + b; });
}

void stencil(const Trial& trial) {
  auto x = adapt<2>(trial.inputs[0]), y = adapt<2>(trial.outputs[0]);
  const auto from = [&](std::size_t row, std::size_t column) {
    return xt::view(x, xt::range(row, row + y.shape(0)), xt::range(column, column + y.shape(1)));
  };
  trial.run([&] { noalias(y) = from(0, 1) + from(2, 1) + from(1, 0) + from(1, 2) - 4.f * from(1, 1); });
}

void squared_distance(const Trial& trial) {
  auto a = adapt<1>(trial.inputs[0]), b = adapt<1>(trial.inputs[1]);
  auto* y = trial.outputs[0].data<float>();
  xt::xtensor<float, 1> squares;
  trial.run([&] {
    noalias(squares) = xt::square(a - b);
    *y = xt::sum<float>(squares, immediate)();
  });
}

void softmax(const Trial& trial) {
  auto x = adapt<2>(trial.inputs[0]), y = adapt<2>(trial.outputs[0]);
  xt::xtensor<float, 2> per_row;
  trial.run([&] {
    noalias(per_row) = xt::amax(x, {1}, immediate_keeping_dims);
    noalias(y) = x - per_row;
    noalias(y) = xt::exp(y);  // on its own, since xtensor does not vectorise a broadcast along rows
    noalias(per_row) = 1.f / xt::sum<float>(y, {1}, immediate_keeping_dims);
    noalias(y) = y * per_row;
  });
}

void layer_norm(const Trial& trial) {
  auto x = adapt<2>(trial.inputs[0]), y = adapt<2>(trial.outputs[0]);
  auto gamma = adapt<1>(trial.inputs[1]), beta = adapt<1>(trial.inputs[2]);
  const float share = 1 / static_cast<float>(x.shape(1));
  xt::xtensor<float, 2> per_row, squares;
  trial.run([&] {
    noalias(per_row) = xt::sum<float>(x, {1}, immediate_keeping_dims) * share;
    noalias(y) = x - per_row;
    noalias(squares) = y * y;
    noalias(per_row) = 1.f / xt::sqrt(xt::sum<float>(squares, {1}, immediate_keeping_dims) * share + 1e-5f);
    noalias(y) = y * per_row * gamma + beta;
  });
}

void column_variance(const Trial& trial) {
  auto x = adapt<2>(trial.inputs[0]);
  auto y = adapt<1>(trial.outputs[0]);
  const float share = 1 / static_cast<float>(x.shape(0));
  xt::xtensor<float, 1> mean;
  xt::xtensor<float, 2> squares;
  trial.run([&] {
    noalias(mean) = xt::sum<float>(x, {0}, immediate) * share;
    noalias(squares) = xt::square(x - mean);
    noalias(y) = xt::sum<float>(squares, {0}, immediate) * share;
  });
}

void pairwise_distance(const Trial& trial) {
  auto a = adapt<3>(trial.inputs[0]), b = adapt<3>(trial.inputs[1]);
  auto y = adapt<2>(trial.outputs[0]);
  xt::xtensor<float, 3> squares;
  trial.run([&] {
    noalias(squares) = xt::square(a - b);
    noalias(y) = xt::sum<float>(squares, {2}, immediate);
  });
}

const Registration registration{
    {"xtensor", "diamond", diamond},
    {"xtensor", "gelu", gelu},
    {"xtensor", "adam", adam},
    {"xtensor", "black_scholes", black_scholes},
    {"xtensor", "bias_relu", bias_relu},
    {"xtensor", "scale_shift", scale_shift},
    {"xtensor", "row_scale", row_scale},
    {"xtensor", "transpose_add", transpose_add},
    {"xtensor", "stencil", stencil},
    {"xtensor", "squared_distance", squared_distance},
    {"xtensor", "softmax", softmax},
    {"xtensor", "layer_norm", layer_norm},
    {"xtensor", "column_variance", column_variance},
    {"xtensor", "pairwise_distance", pairwise_distance},
};

}  // namespace
}  // namespace bench::xtensor
