// Products with vectors, and batches of small matrices, against plain loops.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fuseflow/fuse.hpp"

namespace {

namespace ff = fuseflow;
using ff::dyn;

template <class T>
std::vector<T> small_factors(int count, int modulus) {
  std::vector<T> factors(count);
  for (int i = 0; i < count; ++i) factors[i] = static_cast<T>(i * i % modulus - 3);
  return factors;
}

/// Of dense matrices.
template <class A>
std::vector<float> plain_product(const A* a, const float* b, int rows, int depth, int columns) {
  std::vector<float> out(rows * columns);
  for (int i = 0; i < rows * columns; ++i) {
    const int row = i / columns;
    for (int k = 0; k < depth; ++k)
      out[i] += static_cast<float>(a[row * depth + k]) * b[k * columns + i % columns];
  }
  return out;
}

bool holds_values(const auto& array, const std::vector<float>& expected) {
  return std::equal(array.begin(), array.end(), expected.begin(), expected.end());
}

TEST_CASE("matmul takes a vector on either side") {
  constexpr int rows = 13;
  constexpr int depth = 37;
  const auto weights = small_factors<std::int8_t>(rows * depth, 11);
  const auto reals = small_factors<float>(rows * depth, 11);
  const auto left = small_factors<float>(rows, 5);
  const auto right = small_factors<float>(depth, 7);
  constexpr auto products = ff::fuse([](auto w, auto u, auto v) {
    const auto matrix = ff::cast<float>(w);
    return std::tuple{matmul(matrix, v), matmul(u, matrix), matmul(v, matrix, ff::transpose_b), matmul(v, v)};
  });
  const auto matrix = ff::view<dyn, dyn>(weights.data(), rows, depth);
  const auto [column, row, flipped, dot] = products(matrix, left, right);
  static_assert(ff::shape_t<decltype(column)>::rank == 1 && ff::shape_t<decltype(row)>::rank == 1 &&
                ff::shape_t<decltype(dot)>::rank == 0);
  CHECK(holds_values(column, plain_product(weights.data(), right.data(), rows, depth, 1)));
  CHECK(holds_values(row, plain_product(left.data(), reals.data(), 1, rows, depth)));
  CHECK(flipped == column);
  CHECK(holds_values(dot, plain_product(right.data(), right.data(), 1, depth, 1)));
}

TEST_CASE("a vector of one element is not broadcast along the rows of a matrix") {
  const std::vector<float> numbers(6);
  constexpr auto product = ff::fuse([](auto w, auto v) { return matmul(w, v); });
  CHECK_THROWS_WITH_AS(product(ff::view<dyn, dyn>(numbers.data(), 2, 3), ff::view<dyn>(numbers.data(), 1)),
                       doctest::Contains("MatMul: the inner extents differ"), ff::Error);
}

TEST_CASE("static weights too large to copy serve in any layout") {
  constexpr int size = 45;
  const auto weights = small_factors<float>(size * size, 11);
  const auto x = small_factors<float>(size, 7);
  constexpr auto products = ff::fuse([](auto w, auto v) { return std::tuple{matmul(w, v), matmul(v, w)}; });
  const auto by_rows = plain_product(weights.data(), x.data(), size, size, 1);
  const auto by_columns = plain_product(x.data(), weights.data(), 1, size, size);
  using Weights = ff::View<const float, ff::Shape<size, size>>;
  std::vector<float> column(size);
  std::vector<float> row(size);
  CHECK(products.into(std::tie(column, row), Weights(weights.data(), {size, size}, {size, 1}),
                      ff::view<size>(x.data())));
  CHECK((column == by_rows && row == by_columns));
  CHECK(products.into(std::tie(column, row), Weights(weights.data(), {size, size}, {1, size}),
                      ff::view<size>(x.data())));
  CHECK((column == by_columns && row == by_rows));
}

TEST_CASE("small matrices broadcast along their batch axes") {
  const auto a = small_factors<float>(2 * 6, 11);
  const auto b = small_factors<float>(7 * 15, 13);
  std::vector<float> expected;
  for (std::size_t i = 0; i < 14; ++i) {
    for (const float value : plain_product(&a[i / 7 * 6], &b[i % 7 * 15], 2, 3, 5)) expected.push_back(value);
  }
  constexpr auto product = ff::fuse([](auto x, auto y) { return matmul(x, y); });
  CHECK(holds_values(
      product(ff::view<dyn, 1, dyn, dyn>(a.data(), 2, 2, 3), ff::view<dyn, dyn, dyn>(b.data(), 7, 3, 5)),
      expected));
}

}  // namespace
