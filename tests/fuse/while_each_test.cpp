// `while_each` against plain loops.
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/loops.hpp"
#include "fuseflow/fuse.hpp"

namespace ff = fuseflow;

TEST_CASE("while_each stops each element at its own time, and runs once for all its results") {
  constexpr auto collatz = [](auto x) {
    const auto [last, steps, peak] = ff::while_each([](auto v, auto, auto) { return not_equal(v, 1); },
                                                    [](auto v, auto n, auto top) {
                                                      const auto next =
                                                          where(equal(v & 1, 0), v >> 1, 3 * v + 1);
                                                      return std::tuple{next, n + 1, maximum(top, next)};
                                                    },
                                                    std::tuple{x + 1, 0, 0});
    return std::tuple{steps, peak};
  };
  using Source = ff::detail::Trace<decltype(collatz), ff::detail::Traced<int, ff::Shape<ff::dyn>>>;
  static_assert(ff::detail::Pieces<Source, true>::count == 1);

  // The loop would never end on a lane of zeros or less, so none may be made up.
  for (const std::size_t count : {0, 1, 7, 33, 203}) {
    std::vector<int> x(count), steps(count), peaks(count), want_steps(count), want_peaks(count);
    for (std::size_t i = 0; i < count; ++i) {
      x[i] = static_cast<int>(i * 5 % 101);
      for (int v = x[i] + 1; v != 1; ++want_steps[i]) {
        v = v % 2 == 0 ? v / 2 : 3 * v + 1;
        want_peaks[i] = v > want_peaks[i] ? v : want_peaks[i];
      }
    }
    ff::fuse(collatz).into(std::tie(steps, peaks), x).check();
    CHECK(steps == want_steps);
    CHECK(peaks == want_peaks);
  }
}

TEST_CASE("literals start the state of while_each, and captures give it its shape and dtype") {
  constexpr auto terms = [](auto step, auto bound, auto limit) {
    const auto result = ff::while_each(
        [&](auto total, auto n) { return (ff::cast<double>(total) < ff::cast<double>(bound)) & (n < limit); },
        [&](auto total, auto n) { return std::tuple{step + total, n + 1}; }, std::tuple{0, 0});
    return ff::cast<float>(std::get<1>(result)) * 2 + std::get<0>(result);
  };
  const std::vector<float> steps{0, 0.5f, 1, 2, 3, 0.25f, 100, 4, 5, 6, 0.75f}, bounds{-1, 4, 9};
  const auto got = ff::fuse(terms)(steps, ff::view<ff::dyn, ff::dyn>(bounds.data(), 3, 1), 12);
  REQUIRE(got.shape() == ff::Dims{3, 11});
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 11; ++column) {
      float total = 0;
      int n = 0;
      for (; total < bounds[row] && n < 12; ++n) total += steps[column];
      CHECK(got(row, column) == static_cast<float>(n * 2) + total);
    }
  }
}

TEST_CASE("only an element that is still in while_each can fault") {
  constexpr auto gcd = ff::fuse([](auto a, auto b, auto end) {
    return std::get<0>(ff::while_each([&](auto, auto v) { return not_equal(v, end); },
                                      [](auto u, auto v) { return std::tuple{v, u % v}; }, std::tuple{a, b}));
  });
  const std::vector<int> a{12, 7, 1071, 5}, b{18, 0, 462, 5};
  std::vector<int> got(4);
  gcd.into(got, a, b, 0).check();
  CHECK(got == std::vector{6, 7, 21, 5});
  const ff::Result failed = gcd.into(got, a, b, -1);
  CHECK(failed.message().find("while_each") != std::string_view::npos);
  CHECK(failed.message().find("zero") != std::string_view::npos);
}

TEST_CASE("while_each nests, and feeds a reduction") {
  constexpr auto triangle_sum = ff::fuse([](auto x) {
    const auto outer = ff::while_each([&](auto i, auto) { return i < x; },
                                      [](auto i, auto total) {
                                        const auto inner =
                                            ff::while_each([&](auto j) { return j <= i; },
                                                           [](auto j) { return j + 1; }, std::tuple{0});
                                        return std::tuple{i + 1, total + std::get<0>(inner)};
                                      },
                                      std::tuple{0, 0});
    return reduce_sum(std::get<1>(outer));
  });
  std::vector<int> x;
  int want = 0, got = 0;
  for (int i = 0; i < 45; ++i) x.push_back(i % 9), want += i % 9 * (i % 9 + 1) / 2;
  triangle_sum.into(got, x).check();
  CHECK(got == want);
}
