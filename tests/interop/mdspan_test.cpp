// It runs only with a standard library that has std::mdspan.
#include "fuseflow/interop/mdspan.hpp"

#include <doctest/doctest.h>

#include <type_traits>
#include <vector>

#include "fuseflow/fuse.hpp"

#if defined(__cpp_lib_mdspan)

namespace ff = fuseflow;

TEST_CASE("an mdspan is an argument and an output, in any strided layout") {
  const float in[] = {0, 1, 2, 3, 4, 5};
  std::vector<float> out(6);
  const std::mdspan<const float, std::extents<int, std::dynamic_extent, 3>> rows(in, 2);
  const std::mdspan<float, std::dextents<std::size_t, 2>, std::layout_left> columns(out.data(), 2, 3);
  static_assert(std::is_same_v<ff::shape_t<decltype(ff::view(rows))>, ff::Shape<ff::dyn, 3>>);
  ff::fuse([](auto x) { return x * 2; }).into(columns, rows).check();
  CHECK(out == std::vector<float>{0, 6, 2, 8, 4, 10});
}

TEST_CASE("a view is an mdspan if its strides are positive") {
  ff::Array<int, ff::Shape<ff::dyn, 4>> array(ff::Dims{3, 4});
  static_assert(decltype(ff::as_mdspan(array))::static_extent(1) == 4);
  const auto odd = ff::as_mdspan(array(ff::newaxis, ff::all, ff::Slice{.start = 1, .step = 2}));
  CHECK((&odd[0, 2, 1] == &array(2, 3)));
  CHECK(ff::as_mdspan(array(ff::Slice{.stop = 0})).empty());
  CHECK_THROWS_AS(ff::as_mdspan(array(ff::Slice{.step = -1})), ff::Error);
}

#endif
