// The array ops in `fuse` and under `grad`, one to a line. support/op_table.hpp says what `x` and `at` are.
#include <tuple>

#include "support/op_table.hpp"

namespace ff = fuseflow;
using ff::all;
using ff::axes;
using ff::Slice;
using support::check_op;
using support::check_value;

// clang-format off
TEST_CASE("the table of slices and joins") {
  check_op([](auto x) { return transpose(x); }, {3, 2}, {1, 4, 2, 5, 3, 6});
  check_op([](auto x) { return x(all, Slice{.step = -2}); }, {2, 2}, {3, 1, 6, 4});
  check_op([](auto x) { return x(1, 2) * x(0); }, {3}, {6, 12, 18});
  check_op([](auto x) { return concat(std::tuple{x, x(all, Slice{.stop = 1}), -x}, 1); }, {2, 7}, {1, 2, 3, 1, -1, -2, -3, 4, 5, 6, 4, -4, -5, -6});
  check_op([](auto x) { return stack(std::tuple{x(0, 1), reduce_mean(x)}); }, {2}, {2, 3.5});
  check_op([](auto x) { auto parts = ff::split<3>(x, axes<1>); return parts[2] * parts[0]; }, {2, 1}, {3, 24});
}
// clang-format on
