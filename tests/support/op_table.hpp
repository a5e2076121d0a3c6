// A table of ops, in which one line checks an op's value in `fuse`, and its `grad` against finite
// differences:
//
//   check_op([](auto x) { return transpose(x); }, {3, 2}, {1, 4, 2, 5, 3, 6});
//
// `x` is the matrix {{1, 2, 3}, {4, 5, 6}} of doubles. A second argument is the int32 vector {1, 0, 1}.
#pragma once

#include <doctest/doctest.h>

#include <fuseflow/fuse.hpp>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <type_traits>
#include <vector>

namespace support {

using TableInput = fuseflow::Array<double, fuseflow::Shape<fuseflow::dyn, fuseflow::dyn>>;

/// A result of any dtype, as doubles.
struct TableResult {
  template <class Result>
  TableResult(const Result& array) : shape(array.shape()), values(array.begin(), array.end()) {}

  fuseflow::Dims shape;
  std::vector<double> values;
};

inline TableInput table_input(double jitter = 0) {
  TableInput x(fuseflow::Dims{2, 3});
  for (double number = 1; double& value : x) value = number + jitter * std::sin(number), ++number;
  return x;
}

inline void compare_result(const TableResult& got, const fuseflow::Dims& shape,
                           const std::vector<double>& values) {
  REQUIRE(got.shape == shape);
  REQUIRE(got.values.size() == values.size());
  for (std::size_t i = 0; i < values.size(); ++i) CHECK(got.values[i] == doctest::Approx(values[i]));
}

inline double table_weight(std::size_t element) { return std::cos(static_cast<double>(element) + 1); }

/// `gradient` is that of the sum of the results, each times its `table_weight`.
inline void compare_gradient(const std::function<TableResult(const TableInput&)>& function, TableInput x,
                             const TableResult& gradient) {
  constexpr double step = 1e-6;
  REQUIRE(gradient.shape == x.shape());
  for (std::size_t i = 0; i < gradient.values.size(); ++i) {
    x.data()[i] += step;
    const TableResult above = function(x);
    x.data()[i] -= 2 * step;
    const TableResult below = function(x);
    x.data()[i] += step;
    double rise = 0;
    for (std::size_t k = 0; k < above.values.size(); ++k)
      rise += table_weight(k) * (above.values[k] - below.values[k]);
    CAPTURE(i);
    CHECK(gradient.values[i] == doctest::Approx(rise / (2 * step)));
  }
}

/// Calls a fused Formula, or its gradient, with the indices if Formula takes them.
template <class Formula>
auto call_on_table(const auto& function, const TableInput& x, const auto&... dy) {
  if constexpr (std::is_invocable_v<Formula, fuseflow::detail::Traced<double, TableInput::shape_type>>) {
    return function(x, dy...);
  } else {
    return function(x, std::vector<std::int32_t>{1, 0, 1}, dy...);
  }
}

/// For an op without a gradient.
template <class Formula>
void check_value(Formula formula, const fuseflow::Dims& shape, const std::vector<double>& values) {
  CAPTURE(shape);
  CAPTURE(values.front());
  compare_result(call_on_table<Formula>(fuseflow::fuse(formula), table_input()), shape, values);
}

/// The gradient is taken a little way from `x`, so that it is on no tie or kink.
template <class Formula>
void check_op(Formula formula, const fuseflow::Dims& shape, const std::vector<double>& values) {
  check_value(formula, shape, values);
  CAPTURE(shape);
  CAPTURE(values.front());
  const auto function = [&](const TableInput& x) {
    return call_on_table<Formula>(fuseflow::fuse(formula), x);
  };
  const TableInput x = table_input(0.1);
  auto dy = function(x);
  for (std::size_t element = 0; double& weight : dy) weight = table_weight(element++);
  compare_gradient(function, x, call_on_table<Formula>(fuseflow::grad(fuseflow::fuse(formula)), x, dy));
}

}  // namespace support
