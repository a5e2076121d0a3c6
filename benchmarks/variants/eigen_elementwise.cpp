#include "variants/eigen.hpp"

namespace bench::eigen {
namespace {

void diamond(const Trial& trial) {
  auto a = map<1>(trial.inputs[0]), b = map<1>(trial.inputs[1]), y = map<1>(trial.outputs[0]);
  trial.run([&] { into(y) = a * b + (a + b); });
}

void gelu(const Trial& trial) {
  auto x = map<1>(trial.inputs[0]), y = map<1>(trial.outputs[0]);
  trial.run([&] { into(y) = 0.5f * x * (1.f + (0.7978845608f * (x + 0.044715f * x.cube())).tanh()); });
}

void elu(const Trial& trial) {
  auto x = map<1>(trial.inputs[0]), y = map<1>(trial.outputs[0]);
  // Eigen's comparisons are scalar, so this beats select().
  trial.run([&] { into(y) = x.cwiseMax(0.f) + (x.cwiseMin(0.f).exp() - 1.f); });
}

void adam(const Trial& trial) {
  auto w = map<1>(trial.inputs[0]), m = map<1>(trial.inputs[1]), v = map<1>(trial.inputs[2]);
  auto g = map<1>(trial.inputs[3]);
  trial.run([&] {
    into(m) = 0.9f * m + 0.1f * g;
    into(v) = 0.999f * v + 0.001f * g.square();
    into(w) -= 0.001f * m / (v.sqrt() + 1e-8f);
  });
}

void black_scholes(const Trial& trial) {
  auto spot = map<1>(trial.inputs[0]), strike = map<1>(trial.inputs[1]), years = map<1>(trial.inputs[2]);
  auto call = map<1>(trial.outputs[0]), put = map<1>(trial.outputs[1]);
  const Index size = spot.size();
  auto spread = temporary<1>(size), d1 = temporary<1>(size), n1 = temporary<1>(size), n2 = temporary<1>(size),
       discounted = temporary<1>(size);
  trial.run([&] {
    into(spread) = 0.3f * years.sqrt();
    into(d1) = ((spot / strike).log() + 0.065f * years) / spread;
    into(n1) = 0.5f + 0.5f * (d1 * 0.70710678f).erf();
    into(n2) = 0.5f + 0.5f * ((d1 - spread) * 0.70710678f).erf();
    into(discounted) = strike * (-0.02f * years).exp();
    into(call) = spot * n1 - discounted * n2;
    into(put) = discounted * (1.f - n2) - spot * (1.f - n1);
  });
}

void bias_relu(const Trial& trial) {
  auto x = map<2>(trial.inputs[0]), bias = map<2>(trial.inputs[1]), y = map<2>(trial.outputs[0]);
  trial.run([&] { into(y) = (x + bias.broadcast(by_one(x.dimension(0)))).cwiseMax(0.f); });
}

void scale_shift(const Trial& trial) {
  auto x = map<2>(trial.inputs[0]), scale = map<2>(trial.inputs[1]), shift = map<2>(trial.inputs[2]);
  auto y = map<2>(trial.outputs[0]);
  const auto each_row = by_one(x.dimension(0));
  trial.run([&] { into(y) = x * scale.broadcast(each_row) + shift.broadcast(each_row); });
}

void row_scale(const Trial& trial) {
  auto x = map<2>(trial.inputs[0]), scale = map<2>(trial.inputs[1]), y = map<2>(trial.outputs[0]);
  trial.run([&] { into(y) = x * scale.broadcast(one_by(x.dimension(1))); });
}

void transpose_add(const Trial& trial) {
  auto a = map<2>(trial.inputs[0]), b = map<2>(trial.inputs[1]), y = map<2>(trial.outputs[0]);
  trial.run([&] { into(y) = a.shuffle(Eigen::array<Index, 2>{1, 0}) + b; });
}

void stencil(const Trial& trial) {
  auto x = map<2>(trial.inputs[0]), y = map<2>(trial.outputs[0]);
  const auto from = [&](Index row, Index column) {
    return x.slice(Eigen::DSizes<Index, 2>(row, column), y.dimensions());
  };
  trial.run([&] { into(y) = from(0, 1) + from(2, 1) + from(1, 0) + from(1, 2) - 4.f * from(1, 1); });
}

const Registration registration{
    {"eigen", "diamond", diamond},     {"eigen", "scalar_diamond", diamond},
    {"eigen", "gelu", gelu},           {"eigen", "elu", elu},
    {"eigen", "adam", adam},           {"eigen", "black_scholes", black_scholes},
    {"eigen", "bias_relu", bias_relu}, {"eigen", "scale_shift", scale_shift},
    {"eigen", "row_scale", row_scale}, {"eigen", "transpose_add", transpose_add},
    {"eigen", "stencil", stencil},
};

}  // namespace
}  // namespace bench::eigen
