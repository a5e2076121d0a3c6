#include "variants/eigen.hpp"

namespace bench::eigen {
namespace {

void squared_distance(const Trial& trial) {
  auto a = map<1>(trial.inputs[0]), b = map<1>(trial.inputs[1]);
  auto y = map<0>(trial.outputs[0]);
  trial.run([&] { into(y) = (a - b).square().sum(); });
}

template <class T>
void softmax(const Trial& trial) {
  auto x = map<2, T>(trial.inputs[0]), y = map<2, T>(trial.outputs[0]);
  auto largest = temporary<1, T>(x.dimension(0)), scale = temporary<1, T>(x.dimension(0));
  trial.run([&] {
    into(largest) = x.maximum(axis<1>);
    into(y) = (x - along_rows(largest, x)).exp();
    into(scale) = y.sum(axis<1>).inverse();
    into(y) = y * along_rows(scale, x);
  });
}

void layer_norm(const Trial& trial) {
  auto x = map<2>(trial.inputs[0]), gamma = map<2>(trial.inputs[1]), beta = map<2>(trial.inputs[2]);
  auto y = map<2>(trial.outputs[0]);
  auto mean = temporary<1>(x.dimension(0)), scale = temporary<1>(x.dimension(0));
  const auto each_row = by_one(x.dimension(0));
  const float share = 1 / static_cast<float>(x.dimension(1));
  trial.run([&] {
    into(mean) = x.sum(axis<1>) * share;
    into(y) = x - along_rows(mean, x);
    into(scale) = (y.square().sum(axis<1>) * share + 1e-5f).rsqrt();
    into(y) = y * along_rows(scale, x) * gamma.broadcast(each_row) + beta.broadcast(each_row);
  });
}

template <class T>
void column_variance(const Trial& trial) {
  auto x = map<2, T>(trial.inputs[0]);
  auto y = map<1, T>(trial.outputs[0]);
  auto mean = temporary<1, T>(x.dimension(1));
  const T share = 1 / static_cast<T>(x.dimension(0));
  trial.run([&] {
    into(mean) = x.sum(axis<0>) * share;
    into(y) = (x - down_columns(mean, x)).square().sum(axis<0>) * share;
  });
}

void pairwise_distance(const Trial& trial) {
  auto a = map<3>(trial.inputs[0]), b = map<3>(trial.inputs[1]);
  auto y = map<2>(trial.outputs[0]);
  Eigen::IndexList<One, Index, One> for_each_b;
  for_each_b.set(1, b.dimension(1));
  Eigen::IndexList<Index, One, One> for_each_a;
  for_each_a.set(0, a.dimension(0));
  trial.run([&] { into(y) = (a.broadcast(for_each_b) - b.broadcast(for_each_a)).square().sum(axis<2>); });
}

void cosine_similarity(const Trial& trial) {
  auto a = map<2>(trial.inputs[0]), b = map<2>(trial.inputs[1]);
  auto y = map<1>(trial.outputs[0]);
  trial.run(
      [&] { into(y) = (a * b).sum(axis<1>) * (a.square().sum(axis<1>) * b.square().sum(axis<1>)).rsqrt(); });
}

const Registration registration{
    {"eigen", "squared_distance", squared_distance},
    {"eigen", "softmax", softmax<float>},
    {"eigen", "softmax_f64", softmax<double>},
    {"eigen", "layer_norm", layer_norm},
    {"eigen", "column_variance", column_variance<float>},
    {"eigen", "column_variance_f64", column_variance<double>},
    {"eigen", "pairwise_distance", pairwise_distance},
    {"eigen", "cosine_similarity", cosine_similarity},
};

}  // namespace
}  // namespace bench::eigen
