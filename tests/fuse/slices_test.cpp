// Slices of views and arrays as the arguments and outputs of a call.
#include <doctest/doctest.h>

#include "fuseflow/fuse.hpp"

namespace ff = fuseflow;

TEST_CASE("into writes a slice and nothing around it, even from a slice that overlaps it") {
  using Grid = ff::Array<float, ff::Shape<ff::dyn, ff::dyn>>;
  constexpr auto negate = ff::fuse([](auto x) { return -x; });
  constexpr ff::Slice rest{.start = 1};
  Grid grid{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
  negate.into(grid(rest, rest), grid(rest, ff::Slice{.start = 1, .step = -1})).check();
  CHECK(grid == Grid{{1, 2, 3}, {4, -5, -4}, {7, -8, -7}});
  CHECK_FALSE(negate.into(grid(rest, rest), grid(rest, ff::Slice{})));
}
