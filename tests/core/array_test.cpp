#include "fuseflow/core/array.hpp"

#include <doctest/doctest.h>

#include <array>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/core/print.hpp"

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using ff::Shape;

static_assert(std::is_trivially_copyable_v<ff::View<float, Shape<dyn, 3>>>);
static_assert(sizeof(ff::View<float, Shape<dyn, 3>>) == sizeof(float*) + 4 * sizeof(std::int64_t));
static_assert(std::convertible_to<ff::View<float, Shape<2, 3>>, ff::View<const float, Shape<dyn, 3>>>);
static_assert(!std::convertible_to<ff::View<float, Shape<dyn, 3>>, ff::View<float, Shape<2, 3>>>);
static_assert(!std::convertible_to<ff::View<const float>, ff::View<float>>);

TEST_CASE("a shape may be partly known") {
  constexpr Dims shape{2, dyn};
  static_assert(shape.rank() == 2 && !shape.is_fully_defined() && shape.num_elements() == dyn);
  static_assert(shape.is_compatible_with({2, 5}) && shape.is_compatible_with(Dims::unknown()));
  static_assert(!shape.is_compatible_with({3, 5}) && !shape.is_compatible_with({2}));
  CHECK(ff::detail::text(shape, Dims{3}, Dims{}, Dims::unknown()) == "(2, ?)(3,)()<unknown>");
  CHECK_THROWS_AS(Dims(std::vector<int>(13, 1)), ff::Error);
}

TEST_CASE("an array is a value") {
  ff::Array<float, Shape<dyn, 3>> a{{1, 2, 3}, {4, 5, 6}};
  CHECK(a.shape() == Dims{2, 3});
  CHECK(reinterpret_cast<std::uintptr_t>(a.data()) % 64 == 0);
  const auto copy = a;
  a(1, 2) = 7;
  CHECK(copy(1, 2) == 6);
  CHECK(a != copy);
  CHECK(ff::Array<int>(Dims{2, 2}) == ff::Array<int, Shape<2, 2>>{{0, 0}, {0, 0}});
  CHECK_THROWS_AS(a.item(), ff::Error);
}

TEST_CASE("an array refuses a shape that is ragged, unfit or too large") {
  using Matrix = ff::Array<float, Shape<dyn, dyn>>;
  CHECK_THROWS_WITH((Matrix{{1, 2}, {3}}), "expected 2 values along axis 1, but got 1");
  CHECK_THROWS_WITH(Matrix(Dims{4}), "expected shape (?, ?), but got (4,)");
  constexpr std::int64_t huge = std::int64_t{1} << 32;
  CHECK_THROWS_WITH(Matrix(Dims{huge, huge}), "shape (4294967296, 4294967296) has over 2^63 elements");
  CHECK_THROWS_AS(Matrix(Dims{huge, 1 << 30}), ff::Error);
  CHECK(Matrix(Dims{huge, 0}).size() == 0);
}

TEST_CASE("a view may have any strides, and an array copies it in order") {
  const std::array<int, 6> values{0, 1, 2, 3, 4, 5};
  const ff::View<const int, Shape<3, 2>> turned(values.data() + 2, {3, 2}, {-1, 3});
  CHECK_FALSE(turned.is_contiguous());
  CHECK(ff::view<dyn, 3>(values.data(), 2).is_contiguous());
  CHECK(ff::Array<int>(turned) == ff::Array<int, Shape<3, 2>>{{2, 5}, {1, 4}, {0, 3}});
  CHECK_THROWS_AS(ff::View<const int>(values.data(), {3, 2}, {1}), ff::Error);
}

TEST_CASE("an AnyArray gives its elements only as what they are") {
  ff::AnyArray any = ff::Array<int>{1, 2};
  CHECK(any.as<int>()(1) == 2);
  CHECK_THROWS_WITH(any.as<float>(), "expected float32, but the array holds int32");
  CHECK_THROWS_AS((any.as<int, Shape<3>>()), ff::Error);
  CHECK_THROWS_AS(ff::AnyArray().as<int>(), ff::Error);
  const void* elements = any.data();
  CHECK(std::move(any).as<int, Shape<2>>().data() == elements);
}

TEST_CASE("Dims is a shape even to an array of int64, whose elements it could be") {
  CHECK(fuseflow::Array<std::int64_t>(fuseflow::Dims{2, 3}).size() == 6);
}
