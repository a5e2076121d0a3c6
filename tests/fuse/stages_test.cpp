// Slice assignment, pads, positions and tables, small and as stages of pipelines.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "fuseflow/ops/bincount.hpp"
#include "fuseflow/ops/coordinates.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/ops/segment.hpp"
#include "support/allocations.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;

constexpr ff::Slice inner{.start = 1, .stop = -1}, before{.stop = -2}, after{.start = 2};

auto as_matrix(support::Scattered<float>& array) {
  return ff::View<float, ff::Shape<dyn, dyn>>(array.view().data(), array.shape(), array.view().strides());
}

template <ff::PadMode Mode>
std::vector<int> padded(const std::vector<int>& x) {
  const auto result = ff::fuse([](auto v) { return ff::pad(v, {{4, 3}}, Mode); })(x);
  return {result.data(), result.data() + result.size()};
}

}  // namespace

TEST_CASE("assigning to a slice changes the value, and assigning to its name does not") {
  constexpr auto edit = ff::fuse([](auto x, auto k) {
    const auto old = x;
    auto unrelated = x(inner);
    unrelated = unrelated * 100;
    x(ff::Slice{.start = 1}) = x(ff::Slice{.stop = -1});
    x(0) = k;
    x(ff::Slice{.start = -1, .step = -2}) += 10;
    x(2) = 0;
    return std::tuple{x, old};
  });
  std::vector<float> x{1, 2, 3, 4, 5, 6};
  std::vector<float> old(6);
  edit.into(std::tie(x, old), x, 7).check();
  CHECK(x == std::vector<float>{7, 11, 0, 13, 4, 15});
  CHECK(old == std::vector<float>{1, 2, 3, 4, 5, 6});
}

TEST_CASE("a relaxation runs in place without the heap") {
  constexpr auto relax = ff::fuse([](auto u) {
    u(inner, inner) = 0.25F * (u(before, inner) + u(after, inner) + u(inner, before) + u(inner, after));
    return u;
  });
  std::mt19937 random(3);
  for (const Dims& shape : {Dims{2, 5}, Dims{3, 3}, Dims{20, 31}, Dims{400, 301}, Dims{301, 400}}) {
    support::Scattered<float> u(shape, random,
                                shape[0] == 400 ? support::Layout::Dense : support::Layout::Any);
    const auto old = u;
    const auto allocations =
        support::allocations_during([&] { relax.into(as_matrix(u), as_matrix(u)).check(); });
    if (shape[0] == 400) CHECK(allocations == 0);
    u.check([&](const Dims& at) {
      const std::int64_t i = at[0], j = at[1];
      if (i == 0 || j == 0 || i == shape[0] - 1 || j == shape[1] - 1) return old[at];
      return (old[{i - 1, j}] + old[{i + 1, j}] + old[{i, j - 1}] + old[{i, j + 1}]) / 4;
    });
  }
}

TEST_CASE("pads repeat the edge or wrap round, however wide") {
  CHECK(padded<ff::PadMode::Edge>({1, 2}) == std::vector{1, 1, 1, 1, 1, 2, 2, 2, 2});
  CHECK(padded<ff::PadMode::Wrap>({1, 2, 3}) == std::vector{3, 1, 2, 3, 1, 2, 3, 1, 2, 3});
  CHECK_THROWS_AS(padded<ff::PadMode::Wrap>({}), ff::Error);

  constexpr auto total = ff::fuse([](auto v) { return reduce_sum(ff::pad(v, {{2, 1}}, ff::PadMode::Edge)); });
  const auto counts = ff::grad(total)(std::vector<float>(3), 1);
  CHECK(
      std::ranges::equal(std::vector<float>(counts.data(), counts.data() + 3), std::vector<float>{3, 1, 2}));
}

TEST_CASE("positions and extents are those of the call") {
  constexpr auto ramp = ff::fuse([](auto x) {
    const auto column =
        ff::cast<float>(ff::index(x, ff::axes<-1>)) / ff::cast<float>(ff::extent(x, ff::axes<1>));
    return x * column + ff::cast<float>(ff::index(x, ff::axes<0>));
  });
  std::mt19937 random(4);
  for (const Dims& shape : {Dims{0, 3}, Dims{5, 19}, Dims{100'000, 1}}) {
    support::Scattered<float> x(shape, random);
    support::Scattered<float> out(shape, random);
    CHECK(support::allocations_during([&] { ramp.into(as_matrix(out), as_matrix(x)).check(); }) == 0);
    out.check([&](const Dims& at) {
      return x[at] * static_cast<double>(at[1]) / static_cast<double>(shape[1]) + static_cast<double>(at[0]);
    });
  }
}

TEST_CASE("histograms and look-ups fuse with what feeds them, and refuse a bad index") {
  constexpr auto frequency = ff::fuse([](auto bytes, auto shift) {
    const auto bin = ff::cast<int>(bytes);
    const auto counts = unsorted_segment_sum(ones_like(bin), bin, 256);
    return std::tuple{gather(counts, bin + shift) * 2, bincount(bin + 1, 4)};
  });
  std::mt19937 random(5);
  for (const std::size_t count : {1, 100, 200'003}) {
    std::vector<std::uint8_t> bytes(count);
    std::vector<int> counts(256);
    for (std::uint8_t& byte : bytes) ++counts[byte = static_cast<std::uint8_t>(random())];
    std::vector<int> expected;
    expected.reserve(count);
    for (const std::uint8_t byte : bytes) expected.push_back(2 * counts[byte]);
    std::vector<int> out(count);
    std::vector<int> first(4);
    frequency.into(std::tie(out, first), bytes, 0).check();
    CHECK(out == expected);
    CHECK(first == std::vector{0, counts[0], counts[1], counts[2]});
    CHECK(frequency.into(std::tie(out, first), bytes, 256)
              .message()
              .starts_with("GatherV2: an index is out of range"));
  }
}
