// The typed functions for recurrent cells, for ragged and sparse tensors, for counting, and for stateless
// random numbers.
#include <fuseflow/catalog/recurrent.hpp>
#include <fuseflow/catalog/search.hpp>
#include <fuseflow/catalog/sparse.hpp>
#include <fuseflow/catalog/stateless.hpp>

#include <cmath>
#include <cstdint>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::Shape;
using support::check_tensor;
using support::NewGraph;

namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "an LSTM's and a GRU's steps follow their formulas") {
  const auto x = ff::constant({{0.5F}}), cell = ff::constant({{-1.F}}), output = ff::constant({{0.25F}});
  const auto weights = ff::constant({{1.F, 2.F, 3.F, 4.F}, {0.F, 0.F, 0.F, -4.F}});
  const auto biases = ff::zeros<float, Shape<4>>();
  const double state = logistic(0.5) * std::tanh(1.) - logistic(2.5);
  const auto [next_cell, next_output] = ff::lstm_block_cell(x, cell, output, weights, biases);
  check_tensor(next_cell, {1, 1}, {state});
  check_tensor(next_output, {1, 1}, {logistic(1) * std::tanh(state)});
  const auto [cells, outputs] =
      ff::block_lstm(ff::constant({{{0.5F}}, {{0.F}}}), cell, output, weights, biases);
  check_tensor(cells, {2, 1, 1}, {state, logistic(1) * state});

  const double update = logistic(1), candidate = std::tanh(0.5 + logistic(0.5));
  check_tensor(
      ff::gru_block_cell(x, output, ff::constant({{1.F, 2.F}, {0.F, 0.F}}), ff::constant({{1.F}, {4.F}}),
                         ff::zeros<float, Shape<2>>(), ff::zeros<float, Shape<1>>()),
      {1, 1}, {update * 0.25 + (1 - update) * candidate});
}

TEST_CASE_FIXTURE(NewGraph, "ragged ranges, sparse sums and sparse products") {
  const auto [splits, values] = ff::ragged_range(1, ff::constant({3, 0, 4}));
  check_tensor(splits, {4}, {0, 2, 2, 5});
  check_tensor(values, {5}, {1, 2, 1, 2, 3});
  const auto places = ff::constant({{0, 1}, {1, 1}});
  const auto entries = ff::constant({10.F, 20.F});
  const auto dense = ff::constant({{1.F, 2.F}, {3.F, 4.F}});
  check_tensor(ff::sparse_tensor_dense_add(places, entries, dense), {2, 2}, {1, 12, 3, 24});
  check_tensor(ff::sparse_tensor_dense_matmul(places, entries, {3, 2}, dense), {3, 2},
               {30, 40, 60, 80, 0, 0});
}

TEST_CASE_FIXTURE(NewGraph, "values are counted and ranked") {
  const auto x = ff::constant({{2, 0, 2}, {1, 5, 1}});
  check_tensor(ff::dense_bincount(x, 3), {2, 3}, {1, 0, 2, 0, 2, 0});
  check_tensor(ff::dense_bincount<float>(x, 3, {.binary_output = true}), {2, 3}, {1, 0, 1, 0, 1, 0});
  check_tensor(ff::histogram_fixed_width(x, 0, 4, 2), {2}, {3, 3});
  check_tensor(ff::nth_element(x, 0), {2}, {0, 1});
  check_tensor(ff::nth_element(x, 0, /*greatest_first=*/true), {2}, {2, 5});
}

TEST_CASE_FIXTURE(NewGraph, "stateless numbers are TensorFlow's") {
  const auto seed = ff::constant({1, 2});
  check_tensor(ff::stateless_uniform({2}, seed), {2}, {0.8440604, 0.19204533});
  check_tensor(ff::stateless_uniform({3}, seed, -5, 100), {3}, {35, 24, 49});
  check_tensor(ff::stateless_normal<double>({2}, seed), {2}, {-0.1423118100189212, 0.7406072461585091});
  check_tensor(ff::stateless_truncated_normal({2}, seed), {2}, {0.5441101, 0.20738031});
}
