#include "fuseflow/ops/array.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "support/typed.hpp"

namespace {

namespace ff = fuseflow;
namespace detail = fuseflow::detail;
using ff::all;
using ff::axes;
using ff::Dims;
using ff::dyn;
using ff::ellipsis;
using ff::newaxis;
using ff::Shape;
using ff::Slice;
using support::floats;
using support::has_shape;
using support::is_unranked;
using support::unranked;

using Floats = ff::Array<float, Shape<dyn>>;
using FloatRows = ff::Array<float, Shape<dyn, dyn>>;
using Cube = ff::Array<float, Shape<dyn, dyn, dyn>>;
using Offsets = std::vector<std::int64_t>;

static_assert(has_shape<2, 4>(floats<2, 3, 4>(all, 1)));
static_assert(has_shape<dyn, 1, 3>(floats<2, 3>(Slice{.start = 1, .step = 2}, newaxis)));
static_assert(has_shape<1, dyn, 3>(floats<dyn, 3, 4>(newaxis, ellipsis, -1)));
static_assert(is_unranked(unranked(0)));

static_assert(has_shape<4, 3>(ff::reshape<Shape<dyn, 3>>(floats<2, 6>)));
static_assert(has_shape<dyn, 3>(ff::reshape(floats<dyn, 6>, Shape<dyn, 3>{})));
static_assert(has_shape<dyn, dyn>(ff::reshape(floats<2, 6>, {-1, 3})));
static_assert(has_shape<dyn>(ff::reshape(floats<2, 6>, {12})));
static_assert(is_unranked(ff::reshape(floats<2, 6>, Dims{12})));
static_assert(has_shape<4, dyn, 2>(ff::transpose(floats<2, dyn, 4>, {.name = "t"})));
static_assert(has_shape<dyn, 4, 2>(ff::transpose(floats<2, dyn, 4>, axes<1, -1, 0>)));
static_assert(has_shape<dyn, dyn>(ff::transpose(unranked, {1, 0})));
static_assert(has_shape<2, 3, 1>(ff::expand_dims(floats<2, 3>, axes<-1>)));
static_assert(has_shape<dyn, dyn, dyn>(ff::expand_dims(floats<2, 3>, 0)));
static_assert(has_shape<2>(ff::squeeze(floats<1, 2, 1>)));
static_assert(has_shape<2, 3>(ff::squeeze(floats<2, 1, 3>, 1)));
static_assert(has_shape<1>(ff::squeeze(floats<1, dyn>, axes<1>)));
static_assert(is_unranked(ff::squeeze(floats<1, dyn>)));
static_assert(has_shape<2, 3>(ff::broadcast_to<Shape<2, 3>>(floats<dyn>)));
static_assert(has_shape<dyn, dyn>(ff::fill({2, 3}, floats<>)));

static_assert(has_shape<6, 3>(ff::concat(std::tuple{floats<2, 3>, floats<4, dyn>}, axes<0>)));
static_assert(has_shape<6, 3>(ff::concat(std::tuple{floats<2, 3>, floats<4, 3>}, 0)));
static_assert(has_shape<dyn, dyn>(ff::concat({floats<2, 3>, floats<2, 3>}, 0)));
static_assert(has_shape<2, dyn>(ff::concat(std::span(&floats<2, 3>, 1), axes<1>)));
static_assert(has_shape<2, 5>(ff::stack({floats<5>, floats<5>})));
static_assert(has_shape<5, dyn>(ff::stack(std::span(&floats<5>, 1), axes<1>)));
static_assert(has_shape<2, 2>(ff::split<3>(floats<2, 6>, axes<1>)[2]));
static_assert(has_shape<dyn, 6>(ff::split(floats<2, 6>, 2)[1]));
static_assert(has_shape<4, 10>(ff::one_hot<10>(support::Typed<int, Shape<4>>{})));
static_assert(has_shape<dyn, 4>(ff::one_hot(support::Typed<int, Shape<4>>{}, 10, axes<0>)));

static_assert(has_shape<dyn, 4>(ff::matmul(floats<dyn, 3>, floats<3, 4>, {.name = "product"})));
static_assert(has_shape<2, 4>(ff::matmul(floats<3, 2>, floats<4, 3>, ff::transpose_a, ff::transpose_b)));
static_assert(has_shape<dyn, dyn>(ff::matmul(floats<dyn, 3>, floats<3, 4>, true, false)));
static_assert(has_shape<5, 6, 2, 4>(ff::matmul(floats<5, 1, 2, 3>, floats<6, 3, 4>)));
static_assert(is_unranked(ff::matmul(unranked, floats<3, 4>)));

Offsets offsets_of(const Dims& shape, const detail::Layout& layout) {
  Offsets offsets;
  detail::for_each_offset(shape, layout.strides,
                          [&](std::int64_t at) { offsets.push_back(layout.offset + at); });
  return offsets;
}

// Walks a slice as the Python reference describes it, one index at a time.
Offsets by_pythons_rules(const Slice& slice, std::int64_t extent) {
  const bool forward = slice.step > 0;
  const auto from_front = [&](std::int64_t bound) { return bound < 0 ? bound + extent : bound; };
  std::int64_t i = forward ? 0 : extent - 1;
  if (slice.start)
    i = forward ? std::max(from_front(*slice.start), i) : std::min(from_front(*slice.start), i);
  Offsets taken;
  for (; i >= 0 && i < extent; i += slice.step) {
    if (slice.stop && (forward ? i >= from_front(*slice.stop) : i <= from_front(*slice.stop))) break;
    taken.push_back(i);
  }
  return taken;
}

Offsets sliced(const Slice& slice, std::int64_t extent) {
  detail::SliceParameters parameters;
  parameters.add(slice);
  const Dims inputs[] = {{extent}};
  const detail::OpArguments arguments{inputs, parameters.values};
  detail::Layout layout{.strides = {1}};
  detail::StridedSliceOp::restride(arguments, layout);
  return offsets_of(detail::StridedSliceOp::shape(arguments).shape, layout);
}

template <class Op>
std::string_view problem(std::initializer_list<Dims> inputs, std::initializer_list<Dims> parameters) {
  return Op::shape({inputs, parameters}).problem;
}

template <class Result>
Result counting(const Dims& shape) {
  Result x(shape);
  std::iota(x.begin(), x.end(), 0.F);
  return x;
}

}  // namespace

TEST_CASE("slices follow Python's rules for every start, stop and step") {
  std::vector<std::optional<std::int64_t>> bounds{std::nullopt};
  for (int bound = -7; bound <= 7; ++bound) bounds.emplace_back(bound);
  for (const std::int64_t extent : {0, 1, 2, 5}) {
    for (const auto start : bounds) {
      for (const auto stop : bounds) {
        for (const std::int64_t step : {-6, -2, -1, 1, 2, 3}) {
          CHECK(sliced({start, stop, step}, extent) == by_pythons_rules({start, stop, step}, extent));
        }
      }
    }
  }

  using Limits = std::numeric_limits<std::int64_t>;
  CHECK(sliced({Limits::min(), Limits::max(), Limits::max()}, 5) == Offsets{0});
  CHECK(sliced({Limits::max(), Limits::min(), Limits::min()}, 5) == Offsets{4});
}

TEST_CASE("indices of every kind combine") {
  const auto [element, last, mixed, twice, nothing] = ff::fuse([](auto x) {
    return std::tuple{x(1, -1, 2), x(ellipsis, -1), x(-1, Slice{.step = -2}, newaxis, Slice{1, 3}),
                      x(all, 1)(Slice{.start = 1}) + 1, x(Slice{.start = 5})};
  })(counting<Cube>({2, 3, 4}));
  CHECK(element.item() == 22);
  CHECK(last == FloatRows{{3, 7, 11}, {15, 19, 23}});
  CHECK(mixed == Cube{{{21, 22}}, {{13, 14}}});
  CHECK(twice == FloatRows{{17, 18, 19, 20}});
  CHECK(nothing.shape() == Dims{0, 3, 4});
}

TEST_CASE("reshape keeps the order of elements whenever it can do without a copy") {
  const Dims shapes[] = {{24}, {4, 6}, {6, 4}, {2, 3, 4}, {2, 1, 12}, {3, 2, 2, 2}, {1, 8, 3, 1}, {2, 2, 6}};
  const Dims layouts[] = {{12, 4, 1}, {24, 8, 2}, {-12, -4, -1}, {40, 4, 1},
                          {15, 5, 1}, {1, 2, 6},  {0, 0, 1}};
  const Dims from[] = {{2, 3, 4}};
  int views = 0;
  for (const Dims& strides : layouts) {
    for (const Dims& to : shapes) {
      detail::Layout layout{.strides = strides};
      if (!detail::ReshapeOp::restride({from, {&to, 1}}, layout)) continue;
      CHECK(offsets_of(to, layout) == offsets_of(from[0], {.strides = strides}));
      ++views;
    }
  }
  // Any shape for the three even layouts; then those that keep each gap between two axes.
  CHECK(views == 3 * 8 + 3 + 3 + 1 + 3);
}

TEST_CASE("reshape and transpose") {
  const auto [rows, flat, reversed, rotated, listed] = ff::fuse([](auto x) {
    return std::tuple{ff::reshape<Shape<dyn, 4>>(x), reshape(transpose(x), {-1}), transpose(x),
                      transpose(x, axes<1, 2, 0>), transpose(x, std::vector{-2, -1, 0})};
  })(counting<Cube>({2, 2, 3}));
  CHECK(rows == counting<FloatRows>({3, 4}));
  CHECK(flat == Floats{0, 6, 3, 9, 1, 7, 4, 10, 2, 8, 5, 11});
  CHECK(reversed == Cube{{{0, 6}, {3, 9}}, {{1, 7}, {4, 10}}, {{2, 8}, {5, 11}}});
  CHECK(rotated == Cube{{{0, 6}, {1, 7}, {2, 8}}, {{3, 9}, {4, 10}, {5, 11}}});
  CHECK(listed == rotated);
}

TEST_CASE("transpose reverses the axes of an unknown rank") {
  const auto result = ff::fuse([](auto x) { return transpose(x); })(counting<ff::Array<float>>({2, 3}));
  CHECK(result == FloatRows{{0, 3}, {1, 4}, {2, 5}});
}

TEST_CASE("ops that add, drop and repeat axes") {
  const auto [expanded, squeezed, dropped, repeated, filled, ones, same] = ff::fuse([](auto x) {
    return std::tuple{expand_dims(x, -1),        squeeze(x),
                      squeeze(x, {0}),           broadcast_to(x, {2, 2, 3}),
                      fill({2, 2}, x(0, 2)),     ones_like(x) - zeros_like(x),
                      identity(stop_gradient(x))};
  })(FloatRows{{1, 2, 3}});
  CHECK(expanded == Cube{{{1}, {2}, {3}}});
  CHECK(squeezed == Floats{1, 2, 3});
  CHECK(dropped == Floats{1, 2, 3});
  CHECK(repeated == Cube{{{1, 2, 3}, {1, 2, 3}}, {{1, 2, 3}, {1, 2, 3}}});
  CHECK(filled == FloatRows{{3, 3}, {3, 3}});
  CHECK(ones == FloatRows{{1, 1, 1}});
  CHECK(same == FloatRows{{1, 2, 3}});
}

TEST_CASE("concat and stack take tuples, braces and lists") {
  const auto [down, across, listed, stacked, interleaved] = ff::fuse([](auto x) {
    return std::tuple{ff::concat(std::tuple{x, x(Slice{.stop = 0}), x(1, newaxis) + 1}, axes<0>),
                      ff::concat({x, transpose(x)}, -1), ff::concat(std::vector{x, x, x}, 1),
                      ff::stack({x(1), x(0)}), ff::stack(std::vector{x, transpose(x)}, -1)};
  })(FloatRows{{1, 2}, {3, 4}});
  CHECK(down == FloatRows{{1, 2}, {3, 4}, {4, 5}});
  CHECK(across == FloatRows{{1, 2, 1, 3}, {3, 4, 2, 4}});
  CHECK(listed == FloatRows{{1, 2, 1, 2, 1, 2}, {3, 4, 3, 4, 3, 4}});
  CHECK(stacked == FloatRows{{3, 4}, {1, 2}});
  CHECK(interleaved == Cube{{{1, 1}, {2, 3}}, {{3, 2}, {4, 4}}});
}

TEST_CASE("split gives equal parts") {
  const auto [middle, difference, bottom] = ff::fuse([](auto x) {
    const auto [a, b, c] = ff::split<3>(x, -1);
    return std::tuple{b, c - a, split(x, 2).back()};
  })(counting<FloatRows>({2, 6}));
  CHECK(middle == FloatRows{{2, 3}, {8, 9}});
  CHECK(difference == FloatRows{{4, 4}, {4, 4}});
  CHECK(bottom == FloatRows{{6, 7, 8, 9, 10, 11}});
}

TEST_CASE("one_hot marks each index that is in range") {
  const auto [rows, columns] = ff::fuse([](auto labels) {
    return std::tuple{ff::one_hot<3>(labels), one_hot(labels, 3, 0, {.on_value = 5, .off_value = -1})};
  })(std::array{2, -1, 0, 3});
  CHECK(rows == FloatRows{{0, 0, 1}, {0, 0, 0}, {1, 0, 0}, {0, 0, 0}});
  CHECK(columns == FloatRows{{-1, -1, 5, -1}, {-1, -1, -1, -1}, {5, -1, -1, -1}});
}

TEST_CASE("matmul in each of its forms") {
  const auto [plain, tagged, flagged, viewed, batched] = ff::fuse([](auto a, auto b) {
    return std::tuple{matmul(a, b), matmul(b, a, ff::transpose_a, ff::transpose_b), matmul(a, a, false, true),
                      matmul(transpose(b), b), matmul(expand_dims(a, axes<1>), b)};
  })(FloatRows{{1, 2, 3}, {4, 5, 6}}, FloatRows{{1, 0}, {2, 1}, {0, 3}});
  CHECK(plain == FloatRows{{5, 11}, {14, 23}});
  CHECK(tagged == FloatRows{{5, 14}, {11, 23}});
  CHECK(flagged == FloatRows{{14, 32}, {32, 77}});
  CHECK(viewed == FloatRows{{5, 2}, {2, 10}});
  CHECK(batched == Cube{{{5, 11}}, {{14, 23}}});
}

TEST_CASE("matmul with empty or mismatched operands") {
  constexpr auto product = ff::fuse([](auto a, auto b) { return matmul(a, b); });
  CHECK(product(FloatRows(Dims{2, 0}), FloatRows(Dims{0, 3})) == FloatRows(Dims{2, 3}));
  CHECK(product(FloatRows(Dims{0, 2}), FloatRows(Dims{2, 3})).shape() == Dims{0, 3});
  CHECK_THROWS_WITH_AS(product(FloatRows(Dims{2, 3}), FloatRows(Dims{2, 3})),
                       doctest::Contains("MatMul: the inner extents differ: got (2, 3) and (2, 3)"),
                       ff::Error);
}

TEST_CASE("an index out of range is an error, not a stray read") {
  constexpr auto third = ff::fuse([](auto x) { return x(2); });
  CHECK_THROWS_WITH_AS(third(Floats{1, 2}), doctest::Contains("an index is out of range: got (2,)"),
                       ff::Error);
}

TEST_CASE("shape rules say what is wrong") {
  using namespace detail;
  constexpr std::int64_t huge = std::int64_t{1} << 62;
  CHECK(problem<ReshapeOp>({{2, 3}}, {{4, 2}}) == "the numbers of elements differ");
  CHECK(problem<ReshapeOp>({{2, 3}}, {{4, -1}}) == "the elements do not divide among the given extents");
  CHECK(problem<ReshapeOp>({{2, 3}}, {{-1, -1}}) == "only one extent may be -1");
  CHECK(problem<ReshapeOp>({{2, 3}}, {{-2, -3}}) == "an extent is negative");
  CHECK(problem<ReshapeOp>({{0, 3}}, {{0, -1}}).empty());  // As in TensorFlow, the other extents decide.
  CHECK(problem<TransposeOp>({{2, 3}}, {{0}}) == "the permutation needs one entry for each axis");
  CHECK(problem<TransposeOp>({{2, 3}}, {{1, -1}}) == "an axis is given twice");
  CHECK(problem<ExpandDimsOp>({{2}}, {{2}}) == "the axis is out of range");
  CHECK(problem<ExpandDimsOp>({Dims::filled(12, 1)}, {{0}}) == "the result would have too many axes");
  CHECK(problem<SqueezeOp>({{1, 3}}, {{1}}) == "only an axis of extent 1 can be squeezed");
  CHECK(problem<BroadcastToOp>({{2, 3}}, {{1, 3}}) == "the input does not broadcast to the shape");
  CHECK(problem<BroadcastToOp>({{1, 3}}, {{3}}) == "the input does not broadcast to the shape");
  CHECK(problem<FillOp>({{}}, {{huge, 4}}) == "the result would have over 2^63 elements");
  CHECK(problem<FillOp>({{1}}, {{4}}) == "the value must be a scalar");
  CHECK(problem<ConcatV2Op>({{2, 3}, {2, 4}}, {{0}}) == "the extents differ on another axis");
  CHECK(problem<ConcatV2Op>({{2, 3}, {2}}, {{0}}) == "the ranks differ");
  CHECK(problem<ConcatV2Op>({{huge}, {huge}}, {{0}}) == "the result would have over 2^63 elements");
  CHECK(problem<PackOp>({{2}, {3}}, {{0}}) == "the shapes differ");
  CHECK(problem<SplitOp>({{5}}, {{0}, {2}}) == "the axis does not divide into equal parts");
  CHECK(problem<OneHotOp>({{5}, {}, {}}, {{-1}, {0}}) == "the depth must be at least 0");
  CHECK(problem<BatchMatMulV2Op>({{2, 1, 1}, {3, 1, 1}}, {{0}, {0}}) == "the batch axes do not broadcast");
  CHECK(problem<StridedSliceOp>({{5}}, {{0}, {1}, {0}, {0}, {0}, {0}, {0}, {0}}) ==
        "a slice's step must not be 0");

  const std::vector<support::Typed<float, Shape<2>>> none;
  CHECK_THROWS_WITH(ff::concat(none, 0), "concat needs at least one tensor");
  CHECK_THROWS_WITH(ff::split(floats<4>, 0), "split needs at least one part, not 0");
}
