#include "fuseflow/kernel/matmul.hpp"

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "fuseflow/ops/linalg.hpp"
#include "support/allocations.hpp"

namespace {

namespace ff = fuseflow;
using ff::detail::MatMul;
using ff::detail::Product;
using ff::detail::Strided;
using ff::detail::Workers;

enum class Order { Rows, Columns, Padded, Scattered, Reversed };

struct Size {
  std::int64_t rows, depth, columns;
};

// Runs the tasks backwards, as the least likely order that real threads might take.
struct PretendPool {
  int threads() const { return count; }
  void parallel_for(std::int64_t tasks, ff::Task task) {
    most_tasks = std::max(most_tasks, tasks);
    while (tasks > 0) task(--tasks);
  }

  int count;
  std::int64_t most_tasks = 0;
};

// Small integers, whose sums are exact in any order, or else fractions that show every rounding.
template <class T>
std::vector<T> random_values(std::int64_t count, bool exact = true) {
  static std::minstd_rand random(1);
  std::vector<T> values(static_cast<std::size_t>(count));
  for (T& value : values) {
    value = static_cast<T>(static_cast<int>(random() % 9) - 4);
    if (!exact) value = static_cast<T>(value / 7.0);
  }
  return values;
}

// It owns no element past its last, so that a sanitizer sees any stray read.
template <class T>
struct LaidOut {
  LaidOut(std::int64_t rows, std::int64_t columns, Order order, bool exact = true) {
    const std::array<std::int64_t, 2> strides[] = {
        {columns, 1}, {1, rows}, {columns + 3, 1}, {2 * columns + 1, 2}, {columns, 1}};
    const auto [down, across] = strides[static_cast<int>(order)];
    values =
        random_values<T>(rows * columns == 0 ? 0 : (rows - 1) * down + (columns - 1) * across + 1, exact);
    view = {values.data(), down, across};
    if (order == Order::Reversed && !values.empty()) view = {&values.back(), -down, -across};
  }

  std::vector<T> values;
  Strided<const T> view;
};

template <class T>
std::vector<T> multiply(Size size, Strided<const T> a, Strided<const T> b, Workers workers = {}) {
  std::vector<T> out(static_cast<std::size_t>(size.rows * size.columns), T{99});
  MatMul<T>::run({size.rows, size.depth, size.columns, a, b, {out.data(), size.columns, 1}}, workers);
  return out;
}

template <class T>
std::vector<T> by_plain_loops(Size size, Strided<const T> a, Strided<const T> b) {
  std::vector<T> out;
  for (std::int64_t row = 0; row < size.rows; ++row) {
    for (std::int64_t column = 0; column < size.columns; ++column) {
      std::int64_t sum = 0;
      for (std::int64_t k = 0; k < size.depth; ++k)
        sum += static_cast<std::int64_t>(a(row, k) * b(k, column));
      out.push_back(static_cast<T>(sum));
    }
  }
  return out;
}

template <class T>
void check_product(Size size, Order order_a, Order order_b) {
  const LaidOut<T> a(size.rows, size.depth, order_a);
  const LaidOut<T> b(size.depth, size.columns, order_b);
  INFO(size.rows, " x ", size.depth, " x ", size.columns, ", orders ", order_a, " and ", order_b);
  CHECK(multiply(size, a.view, b.view) == by_plain_loops(size, a.view, b.view));
}

template <class T, int M, int K, int N>
void check_fixed() {
  const LaidOut<T> a(M, K, Order::Rows);
  const LaidOut<T> b(K, N, Order::Rows);
  std::vector<T> out(std::size_t{M} * N, T{99});
  ff::detail::MatMulOp::run_fixed<ff::Shape<M, K>, ff::Shape<K, N>>(ff::detail::ThisSet{}, out.data(),
                                                                    a.values.data(), b.values.data());
  CHECK(out == by_plain_loops({M, K, N}, a.view, b.view));
}

// Between them, these reach every method and cross every block boundary.
constexpr Size large_sizes[] = {{490, 20, 70},  {14, 530, 131}, {9, 300, 290}, {1, 700, 300},
                                {300, 700, 1},  {70, 600, 3},   {3, 600, 70},  {5, 33000, 2},
                                {1, 33000, 1},  {64, 64, 64},   {1, 131, 300}, {12, 269, 771},
                                {2, 1531, 131}, {7, 8300, 13},  {15, 520, 22}, {970, 9, 17}};
constexpr Order orders[] = {Order::Rows, Order::Columns, Order::Padded, Order::Scattered, Order::Reversed};

}  // namespace

TEST_CASE_TEMPLATE("matmul agrees with plain loops for any size and strides", T, float, double, std::int32_t,
                   std::int64_t, std::uint8_t) {
  std::minstd_rand random(2);
  const auto up_to = [&](unsigned most) { return static_cast<std::int64_t>(1 + random() % most); };
  for (int trial = 0; trial < 600; ++trial) {
    const Size size{up_to(20), up_to(trial % 2 == 0 ? 6 : 150), up_to(trial % 3 == 0 ? 5 : 140)};
    check_product<T>(size, orders[random() % 5], orders[random() % 5]);
  }
  for (const Size size : large_sizes) {
    for (const Order order_a : {Order::Rows, Order::Columns}) {
      for (const Order order_b : {Order::Rows, Order::Columns, Order::Scattered}) {
        check_product<T>(size, order_a, order_b);
      }
    }
  }
}

TEST_CASE("matmul over an empty inner axis gives zeros") {
  CHECK(multiply<float>({2, 0, 3}, {nullptr, 0, 1}, {nullptr, 3, 1}) == std::vector<float>(6, 0));
}

TEST_CASE("matmul of no rows gives none") {
  const std::vector<float> b(15, 1);
  CHECK(multiply<float>({0, 5, 3}, {b.data(), 5, 1}, {b.data(), 3, 1}).empty());
}

TEST_CASE("integer matmul wraps") {
  const std::vector<std::int32_t> a(300, 1 << 30);
  const std::vector<std::int32_t> b(300, 3);
  // 299 * 3 = 1 modulo 4.
  CHECK(multiply<std::int32_t>({1, 299, 1}, {a.data(), 299, 1}, {b.data(), 1, 1})[0] == 1 << 30);
  CHECK(multiply<std::int32_t>({1, 299, 1}, {a.data(), 0, 0}, {b.data(), 0, 0})[0] == 1 << 30);
}

TEST_CASE("an infinity in matmul reaches only its own row, and stays one") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (const std::int64_t columns : {1, 3, 7, 70}) {
    for (std::int64_t k = 0; k < 101; ++k) {
      std::vector<float> a(202, 1);
      const std::vector<float> b(static_cast<std::size_t>(101 * columns), 1);
      a[static_cast<std::size_t>(k)] = infinity;
      const auto out = multiply<float>({2, 101, columns}, {a.data(), 101, 1}, {b.data(), columns, 1});
      CHECK(out.front() == infinity);
      CHECK(out.back() == 101);
    }
  }
}

TEST_CASE("matmul's bits do not depend on the number of threads") {
  for (const Size size : {Size{131, 530, 203},
                          {2003, 700, 1},
                          {1, 700, 2003},
                          {1, 190, 2003},
                          {8, 700, 1003},
                          {7, 2900, 70},
                          {1003, 301, 7},
                          {1001, 300, 10}}) {
    for (const Order order : {Order::Rows, Order::Columns}) {
      const LaidOut<float> a(size.rows, size.depth, order, false);
      const LaidOut<float> b(size.depth, size.columns, order, false);
      const std::vector<float> alone = multiply(size, a.view, b.view);
      for (const int threads : {2, 3, 16}) {
        PretendPool pool{threads};
        const std::vector<float> shared = multiply(size, a.view, b.view, Workers(pool).kept_awake());
        CHECK(std::memcmp(shared.data(), alone.data(), alone.size() * sizeof(float)) == 0);
        CHECK(pool.most_tasks > 1);
      }
    }
  }
}

TEST_CASE("matmul allocates nothing, and keeps small work on the calling thread") {
  const LaidOut<float> a(20, 30, Order::Rows);
  const LaidOut<float> b(30, 70, Order::Columns);
  std::vector<float> out(1400);
  PretendPool pool{4};
  const Product<float> product{20, 30, 70, a.view, b.view, {out.data(), 70, 1}};
  CHECK(support::allocations_during([&] { MatMul<float>::run(product, Workers(pool)); }) == 0);
  CHECK(pool.most_tasks == 0);
}

TEST_CASE("fixed-size matmul agrees with plain loops") {
  check_fixed<float, 1, 16, 32>();
  check_fixed<float, 1, 32, 4>();
  check_fixed<float, 1, 150, 12>();
  check_fixed<float, 3, 3, 3>();
  check_fixed<double, 2, 9, 79>();
  check_fixed<std::int32_t, 4, 17, 7>();
}

TEST_CASE_TEMPLATE("batches of small products agree with plain loops, and stay within their arrays", T, float,
                   double) {
  constexpr std::int64_t count = 19;
  for (const Size size : {Size{1, 1, 1},
                          {2, 2, 2},
                          {3, 3, 3},
                          {4, 4, 4},
                          {4, 4, 1},
                          {1, 5, 6},
                          {7, 6, 5},
                          {2, 7, 3},
                          {8, 8, 8}}) {
    const auto [rows, depth, columns] = size;
    for (const int layout : {0, 1, 2}) {  // The matrices of `b` are dense, transposed, or all the same.
      const auto a = random_values<T>(count * rows * depth);
      const auto b = random_values<T>((layout == 2 ? 1 : count) * depth * columns);
      const std::int64_t b_step = layout == 2 ? 0 : depth * columns;
      const Strided<const T> first_b{b.data(), layout == 1 ? 1 : columns, layout == 1 ? depth : 1};
      std::vector<T> out(count * rows * columns + 1, 99);
      std::vector<T> expected = out;
      for (std::int64_t i = 0; i < count * rows * columns; ++i) {
        expected[i] = 0;
        for (std::int64_t k = 0; k < depth; ++k)
          expected[i] += a[i / columns * depth + k] * (&first_b(k, i % columns))[i / columns / rows * b_step];
      }
      ff::detail::SmallProducts<T>::run(
          {rows, depth, columns, {a.data(), depth, 1}, first_b, {out.data(), columns, 1}}, count,
          rows * depth, b_step);
      CHECK(out == expected);
    }
  }
}

TEST_CASE("batched matmul broadcasts and transposes, on any number of threads") {
  using ff::Dims;
  struct Case {
    Dims batch_a, batch_b;
    bool flips;
  };
  constexpr Size size{40, 90, 50};
  for (const auto& [batch_a, batch_b, flips] :
       {Case{{2, 1}, {13}, false}, {{2, 13}, {}, false}, {{2, 13}, {1}, true}, {{1, 13}, {2, 1}, true}}) {
    const auto stacked = [](Dims batch, std::int64_t rows, std::int64_t columns) {
      batch.push_back(rows);
      batch.push_back(columns);
      return batch;
    };
    const Dims shape_a = flips ? stacked(batch_a, 90, 40) : stacked(batch_a, 40, 90);
    const Dims shape_b = flips ? stacked(batch_b, 50, 90) : stacked(batch_b, 90, 50);
    const auto a = random_values<float>(shape_a.num_elements());
    const auto b = random_values<float>(shape_b.num_elements());

    std::vector<float> expected;
    for (std::int64_t index = 0; index < 26; ++index) {
      const auto matrix_in = [&](const Dims& batch) {
        const std::int64_t count = batch.num_elements();
        return count == 2 ? index / 13 : index % count;
      };
      const float* first_a = a.data() + matrix_in(batch_a) * 3600;
      const float* first_b = b.data() + matrix_in(batch_b) * 4500;
      const auto one = flips ? by_plain_loops<float>(size, {first_a, 1, 40}, {first_b, 1, 90})
                             : by_plain_loops<float>(size, {first_a, 90, 1}, {first_b, 50, 1});
      expected.insert(expected.end(), one.begin(), one.end());
    }

    for (const int threads : {1, 3}) {
      PretendPool pool{threads};
      std::vector<float> out(expected.size());
      const ff::detail::RawView inputs[] = {ff::View<const float>(a.data(), shape_a),
                                            ff::View<const float>(b.data(), shape_b)};
      const Dims flags[] = {{flips}, {flips}, {0}, {0}};
      const ff::View<float> result(out.data(), {2, 13, 40, 50});
      ff::detail::BatchMatMulV2Op::run<float>({inputs, result, flags, 0, Workers(pool)});
      CHECK(out == expected);
    }
  }
}
