// Kernels on rows of every awkward length, against plain loops.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "fuseflow/engine/compile.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace {

namespace kernels = fuseflow::detail;

template <class Op, class T, int... Operands>
using RowStep = kernels::Step<kernels::Signature<Op, T, decltype(void(Operands), T{})...>, Operands...>;

/// `x + y` and `x * y`.
template <class T>
using SumAndProduct =
    kernels::Program<kernels::Results<2, 3>, kernels::Argument<T, 0>, kernels::Argument<T, 1>,
                     RowStep<kernels::AddV2Op, T, 0, 1>, RowStep<kernels::MulOp, T, 0, 1>>;

template <class T>
std::vector<T> small_numbers(std::int64_t count, int modulus) {
  std::vector<T> numbers(count);
  for (std::int64_t i = 0; i < count; ++i) numbers[i] = static_cast<T>(i * i % modulus);
  return numbers;
}

template <class T>
kernels::Strip strip_of(T* first, std::int64_t pitch, std::int64_t advances = 1) {
  return {reinterpret_cast<std::byte*>(first), pitch * std::int64_t{sizeof(T)}, advances};
}

enum class Destination : std::uint8_t { Apart, InPlace, Streamed };

/// Whether some rows, of which the last may be a little short, come out right and leave their gaps alone.
template <class T>
bool maps_rows(std::int64_t columns, Destination destination) {
  constexpr std::int64_t rows = 11;
  const std::int64_t pitch = columns + 3;
  const std::int64_t missing = columns % 3;
  auto x = small_numbers<T>(rows * pitch, 11);
  auto y = small_numbers<T>(rows * pitch, 13);
  auto apart = small_numbers<T>(rows * pitch, 17);
  auto sums = apart;
  auto& products = destination == Destination::InPlace ? y : apart;

  auto expected_sums = sums;
  auto expected_products = products;
  for (std::int64_t i = 0; i < (rows - 1) * pitch + columns - missing; ++i) {
    if (i % pitch >= columns) continue;
    expected_sums[i] = static_cast<T>(x[i] + y[i]);
    expected_products[i] = static_cast<T>(x[i] * y[i]);
  }
  const kernels::Strip strips[] = {strip_of(x.data(), pitch), strip_of(y.data(), pitch),
                                   strip_of(sums.data(), pitch), strip_of(products.data(), pitch)};
  kernels::program_kernel<SumAndProduct<T>>.map(
      {strips, rows, columns, destination == Destination::Streamed, 0, missing});
  kernels::finish_streaming();
  return sums == expected_sums && products == expected_products;
}

TEST_CASE_TEMPLATE("a map writes each element of a row, and nothing else", T, std::uint8_t, double) {
  for (const Destination destination : {Destination::Apart, Destination::InPlace, Destination::Streamed}) {
    for (std::int64_t columns = 1; columns < 22 * kernels::full_lanes<T>; ++columns) {
      CAPTURE(columns);
      REQUIRE(maps_rows<T>(columns, destination));
    }
  }
}

TEST_CASE("a masked load between a product and its sum does not change how they round") {
  using Widen = kernels::Step<kernels::Signature<kernels::CastOp, float, std::int8_t>, 2>;
  using P =
      kernels::Program<kernels::Results<4>, kernels::Argument<float, 0>, RowStep<kernels::MulOp, float, 0, 0>,
                       kernels::Argument<std::int8_t, 1>, Widen, RowStep<kernels::AddV2Op, float, 1, 3>>;
  std::vector<float> x(67, 1 + 0x1p-13F);
  std::vector<std::int8_t> y(x.size(), -1);
  const kernels::Strip strips[] = {strip_of(x.data(), 0), strip_of(y.data(), 0), strip_of(x.data(), 0)};
  kernels::program_kernel<P>.map({strips, 1, 67});
  CHECK(x.back() == x[32]);
}

/// Op along each row of `x * y`.
template <class Op, class T>
using FoldedProduct = kernels::Program<kernels::Results<3>, kernels::Argument<T, 0>, kernels::Argument<T, 1>,
                                       RowStep<kernels::MulOp, T, 0, 1>, RowStep<Op, T, 2>>;

template <class Op, class T>
std::vector<T> folded_rows(T* x, std::int64_t pitch, T* y, std::int64_t rows, std::int64_t columns) {
  const kernels::Strip strips[] = {strip_of(x, pitch), strip_of(y, 0)};
  std::vector<T> totals(rows);
  kernels::program_kernel<FoldedProduct<Op, T>>.reduction->along({strips, rows, columns},
                                                                 reinterpret_cast<std::byte*>(totals.data()));
  return totals;
}

TEST_CASE_TEMPLATE("rows that are folded together keep their own totals", T, std::int8_t, float) {
  constexpr std::int64_t rows = 43;
  for (const std::int64_t columns : {0, 1, 7, 8, 31, 32, 33, 63, 100, 129, 1025, 8300}) {
    CAPTURE(columns);
    const std::int64_t pitch = columns + 1;
    auto x = small_numbers<T>(rows * pitch, 11);
    auto y = small_numbers<T>(pitch, 7);
    std::vector<T> expected(rows);
    for (std::int64_t row = 0; row < rows; ++row) {
      expected[row] = static_cast<T>(std::inner_product(y.begin(), y.end() - 1, &x[row * pitch], 0.));
    }
    CHECK(folded_rows<kernels::SumOp>(x.data(), pitch, y.data(), rows, columns) == expected);
  }
}

TEST_CASE("a row's sum is rounded in the same way wherever it comes in a tile") {
  std::vector<float> x(77);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = 1 / static_cast<float>(i + 3);
  const auto totals = folded_rows<kernels::SumOp>(x.data(), 0, x.data(), 43, 77);
  CHECK(totals == std::vector<float>(43, folded_rows<kernels::SumOp>(x.data(), 0, x.data(), 1, 77)[0]));
}

}  // namespace
