// Slices of views and arrays. The expected elements are NumPy's.
#include <doctest/doctest.h>

#include <cstdint>
#include <limits>
#include <type_traits>
#include <vector>

#include "fuseflow/core/array.hpp"

namespace ff = fuseflow;
using ff::all;
using ff::Dims;
using ff::dyn;
using ff::Shape;
using ff::Slice;

namespace {

using Grid = ff::Array<int, Shape<3, 4>>;

Grid counting_grid() { return {{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}}; }

template <class T, class S>
bool selects(const ff::View<T, S>& slice, const Dims& shape, const std::vector<int>& elements) {
  const ff::Array<int, S> copy(slice);
  return copy.shape() == shape && std::vector<int>(copy.begin(), copy.end()) == elements;
}

}  // namespace

TEST_CASE("a slice's type keeps what is known of the shape, and whether it may be written") {
  Grid grid = counting_grid();
  const Grid& fixed = grid;
  static_assert(std::is_same_v<decltype(grid(all, 0)), ff::View<int, Shape<3>>>);
  static_assert(std::is_same_v<decltype(fixed(Slice{}, ff::newaxis)), ff::View<const int, Shape<dyn, 1, 4>>>);
  static_assert(std::is_same_v<decltype(ff::View<int>(grid.view())(all)), ff::View<int>>);
  static_assert(std::is_same_v<decltype(grid(1, 2)), int&>);
  grid(all, 2)(1) = -1;
  CHECK(fixed(1, 2) == -1);
}

TEST_CASE("views and arrays slice as NumPy's arrays do") {
  const Grid grid = counting_grid();
  constexpr Slice inner{.start = 1, .stop = -1};
  CHECK(selects(grid(inner, inner), {1, 2}, {5, 6}));
  CHECK(selects(grid(all, -1), {3}, {3, 7, 11}));
  CHECK(selects(grid(1, ff::ellipsis), {4}, {4, 5, 6, 7}));
  CHECK(selects(grid(2, 1, ff::ellipsis), {}, {9}));
  CHECK(selects(grid(ff::ellipsis, 0, ff::newaxis), {3, 1}, {0, 4, 8}));
  CHECK(selects(grid(Slice{.start = -9, .stop = 9, .step = 2}), {2, 4}, {0, 1, 2, 3, 8, 9, 10, 11}));
  CHECK(selects(ff::View<const int>(grid.view())(inner, 3), {1}, {7}));
}

TEST_CASE("a slice may run backwards, and be sliced again") {
  const Grid grid = counting_grid();
  const auto flipped = grid(Slice{.step = -1}, Slice{.step = -2});
  CHECK(selects(flipped, {3, 2}, {11, 9, 7, 5, 3, 1}));
  CHECK(selects(flipped(Slice{.start = 1, .step = -1}, 1), {2}, {5, 9}));
  CHECK(selects(grid(0, Slice{.step = (std::numeric_limits<std::int64_t>::min)()}), {1}, {3}));
}

TEST_CASE("a slice may be empty") {
  const Grid grid = counting_grid();
  CHECK(selects(grid(Slice{.start = 2, .stop = 1}), {0, 4}, {}));
  CHECK(selects(grid(all, Slice{.start = 4}), {3, 0}, {}));
  CHECK(selects(grid(1, Slice{.start = 1, .stop = 3, .step = -1}), {0}, {}));
  const auto none = ff::view<dyn, 4>(static_cast<int*>(nullptr), 0)(all, 3);
  CHECK(none.size() == 0);
  CHECK(none.data() == nullptr);
}

TEST_CASE("a bad slice is an error") {
  const Grid grid = counting_grid();
  const ff::View<const int> unranked = grid.view();
  CHECK_THROWS_WITH_AS(grid(3, all), "cannot slice shape (3, 4): an index is out of range", ff::Error);
  CHECK_THROWS_AS(grid(all, -5), ff::Error);
  CHECK_THROWS_AS(grid(Slice{.stop = 0})(0, all), ff::Error);
  CHECK_THROWS_WITH(grid(Slice{.step = 0}), "cannot slice shape (3, 4): a slice's step must not be 0");
  CHECK_THROWS_WITH(unranked(all, all, 0), "cannot slice shape (3, 4): there are more indices than axes");
  CHECK_THROWS_AS(ff::view<dyn>(grid.data(), -1)(all), ff::Error);
}
