// The array ops in `fuse` and under `grad`, one to a line. support/op_table.hpp says what `x` and `at` are.
#include <fuseflow/ops/bincount.hpp>
#include <fuseflow/ops/blocks.hpp>
#include <fuseflow/ops/diagonal.hpp>
#include <fuseflow/ops/layout.hpp>
#include <fuseflow/ops/pad.hpp>
#include <fuseflow/ops/range.hpp>
#include <fuseflow/ops/scatter.hpp>
#include <fuseflow/ops/search.hpp>
#include <fuseflow/ops/segment.hpp>
#include <fuseflow/ops/sequence.hpp>
#include <fuseflow/ops/shape.hpp>

#include <cstdint>
#include <tuple>
#include <vector>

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
  check_op([](auto x) { auto parts = split(x, {-1, 1}, 1); return parts[0] * parts[1]; }, {2, 2}, {3, 6, 24, 30});
  check_op([](auto x) { return unstack(ff::reshape<ff::Shape<3, 2>>(x))[1]; }, {2}, {3, 4});
  check_op([](auto x) { return reverse(slice(x, {0, 1}, {1, -1}), 1); }, {1, 2}, {3, 2});
}

TEST_CASE("the table of ops that lay a tensor out again") {
  check_op([](auto x) { return tile(x(0), {2}); }, {6}, {1, 2, 3, 1, 2, 3});
  check_op([](auto x) { return pad(x, {{0, 0}, {1, 1}}, x(1, 1)); }, {2, 5}, {5, 1, 2, 3, 5, 5, 4, 5, 6, 5});
  check_op([](auto x) { return pad(x(0), {{2, 0}}, ff::PadMode::Reflect); }, {5}, {3, 2, 1, 2, 3});
  check_op([](auto x) { return roll(x, 1, 1); }, {2, 3}, {3, 1, 2, 6, 4, 5});
  check_op([](auto x) { return space_to_batch_nd(x, {2}, {{1, 0}}); }, {4, 2}, {0, 2, 0, 5, 1, 3, 4, 6});
  check_op([](auto x) { return matrix_band_part(matrix_set_diag(x, x(all, 2)), 1, 0); }, {2, 3}, {3, 0, 0, 4, 6, 0});
}

TEST_CASE("the table of ops with indices") {
  check_op([](auto x, auto at) { return gather(x, at); }, {3, 3}, {4, 5, 6, 1, 2, 3, 4, 5, 6});
  check_op([](auto x, auto at) { return gather(x, at, axes<1>); }, {2, 3}, {2, 1, 2, 5, 4, 5});
  check_op([](auto x, auto at) { return gather_nd(x, at(Slice{.stop = 2})); }, {}, {4});
  check_op([](auto x, auto at) { return scatter_nd(at, x(1), {3}); }, {3}, {5, 10, 0});
  check_op([](auto x, auto at) { return tensor_scatter_max(x(1), at, 3 * x(0)); }, {3}, {6, 9, 6});
  check_op([](auto x, auto at) { return unsorted_segment_prod(x(1), at, 2); }, {2}, {5, 24});
  check_op([](auto x) { return std::get<0>(top_k(x, 2)); }, {2, 2}, {3, 2, 6, 5});
  check_value([](auto, auto at) { return bincount(at, 3); }, {3}, {1, 2, 0});
  check_value([](auto x) { return searchsorted(x, x - 1, ff::Side::Right) + bucketize(x, {2, 5}); }, {2, 3}, {0, 2, 3, 1, 3, 4});
}

TEST_CASE("the table of scans and shapes") {
  check_op([](auto x) { return cumsum(x, 1, {.exclusive = true}); }, {2, 3}, {0, 1, 3, 0, 4, 9});
  check_op([](auto x) { return cumprod(x, 1, {.reverse = true}); }, {2, 3}, {6, 6, 3, 120, 30, 6});
  check_op([](auto x) { return x(0) / ff::cast<double>(size(x)); }, {3}, {1. / 6, 2. / 6, 0.5});
  check_value([](auto x) { return shape(x) * rank(x); }, {2}, {4, 6});
  check_value([](auto x) { return ff::bitcast<std::int32_t>(x(0, 0)); }, {2}, {0, 0x3ff00000});
  check_value([](auto x) { return linspace(x(0, 0), 2, 3); }, {3}, {1, 1.5, 2});
}
// clang-format on

TEST_CASE("the gradients of slices, joins and gathers have gradients") {
  constexpr auto energy = ff::fuse([](auto x, auto at) {
    return reduce_sum(square(concat(std::tuple{gather(x, at), x(Slice{.stop = 1})}, 0)));
  });
  const std::vector<double> x{5, 7};
  const std::vector<std::int32_t> at{1, 0, 1, 1};
  CHECK(ff::grad(ff::grad(energy))(x, at, 1., std::vector{1., 10.}) == ff::Array<double>{4, 60});
}
