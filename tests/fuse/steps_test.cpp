// Arrays whose elements are not adjacent: slices with a step, cropped images and strided tables.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/gather.hpp"
#include "fuseflow/catalog/sequence.hpp"
#include "fuseflow/fuse.hpp"
#include "support/allocations.hpp"

namespace {

namespace ff = fuseflow;

template <class T>
std::vector<T> scrambled(int count) {
  std::vector<T> numbers(count);
  for (int i = 0; i < count; ++i) numbers[i] = static_cast<T>(i * 37 % 61);
  return numbers;
}

TEST_CASE_TEMPLATE("alternate and reversed elements are loaded for any length", T, std::uint8_t, float,
                   double) {
  constexpr auto combine = ff::fuse([](auto x) {
    auto odd = x(ff::all, ff::Slice{.start = 1, .step = 2});
    auto mirrored = x(ff::all, ff::Slice{.step = -1});
    return std::tuple{x(ff::all, ff::Slice{.step = 2}) - odd, mirrored + x,
                      reduce_max(mirrored - x, ff::axes<1>)};
  });
  for (const int half : {1, 5, 8, 9, 16, 17, 32, 33, 64, 71, 300}) {
    for (const int step : {1, 2, -1}) {
      const auto elements = scrambled<T>(3 * 2 * half * std::abs(step));
      const auto x =
          ff::view<3, ff::dyn>(elements.data(), elements.size() / 3)(ff::all, ff::Slice{.step = step});
      const auto [differences, sums, greatest] = combine(x);
      for (int row = 0; row < 3; ++row) {
        T top = std::numeric_limits<T>::lowest();
        for (int i = 0; i < 2 * half; ++i) {
          const T opposite = x(row, 2 * half - 1 - i);
          top = std::max(top, T(opposite - x(row, i)));
          REQUIRE(sums(row, i) == T(opposite + x(row, i)));
          REQUIRE(differences(row, i / 2) == T(x(row, i & ~1) - x(row, i | 1)));
        }
        REQUIRE(greatest(row) == top);
      }
    }
  }
}

TEST_CASE("a cropped image is reduced whole, at any scale and on any threads") {
  constexpr auto totals = ff::fuse([](auto x, auto counts) {
    return std::tuple{reduce_max(x), reduce_mean(x), reduce_euclidean_norm(x), reduce_mean(counts),
                      x - reduce_min(x)};
  });
  ff::ThreadPool pool(3);
  for (const auto& [height, width] : {std::pair(3, 2), {200, 7}, {65, 100}, {700, 301}}) {
    for (const float scale : {1.f, 0x1p120f, 0x1p-120f}) {
      auto pixels = scrambled<float>(height * (width + 1));
      const auto whole = scrambled<std::int64_t>(height * (width + 1));
      for (float& pixel : pixels) pixel = (pixel + 1) * scale / 512;
      const auto crop = [&, rows = height, columns = width](const auto& elements) {
        return ff::view<ff::dyn, ff::dyn>(elements.data(), rows, columns + 1)(ff::all, ff::Slice{.start = 1});
      };
      double sum = 0, squares = 0;
      std::int64_t count = 0;
      float low = std::numeric_limits<float>::max(), high = 0;
      for (int i = 0; i < height * width; ++i) {
        const float pixel = crop(pixels)(i / width, i % width);
        sum += pixel, squares += double{pixel} * pixel, count += crop(whole)(i / width, i % width);
        low = std::min(low, pixel), high = std::max(high, pixel);
      }
      const auto [top, mean, length, typical, raised] = totals(crop(pixels), crop(whole));
      CHECK(top() == high);
      CHECK(mean() / (sum / height / width) == doctest::Approx(1).epsilon(1e-6));
      CHECK(length() / std::sqrt(squares) == doctest::Approx(1).epsilon(1e-6));
      CHECK(typical() == count / height / width);
      CHECK(raised(height - 1, width - 1) == crop(pixels)(height - 1, width - 1) - low);
      CHECK(std::get<1>(totals.on(pool)(crop(pixels), crop(whole)))() == mean());
    }
  }
}

TEST_CASE("the product of a cropped image is right though its columns' are out of range") {
  std::vector<float> factors;
  for (int row = 0; row < 10; ++row) factors.insert(factors.end(), {0x1p100f, 0x1p-99f, 0});
  const auto cropped = ff::view<ff::dyn, ff::dyn>(factors.data(), 10, 3)(ff::all, ff::Slice{.stop = 2});
  CHECK(ff::fuse([](auto x) { return reduce_prod(x); })(cropped)() == 1024);
}

TEST_CASE("a few look-ups in a strided table do not copy it") {
  const auto elements = scrambled<float>(400 * 300);
  const auto table =
      ff::view<ff::dyn, ff::dyn>(elements.data(), 400, 300)(ff::Slice{.step = -1}, ff::Slice{.stop = 200});
  constexpr auto pick = ff::fuse(
      [](auto x, auto at) { return std::tuple{gather(x, at), gather(x, at, 1), gather(transpose(x), at)}; });
  std::vector<int> places{7, 199};
  auto results = pick(table, places);
  const auto pick_again = [&] { return pick.into(results, table, places); };
  CHECK(support::allocations_during([&] { pick_again().check(); }) == 0);
  const auto& [rows, columns, turned] = results;
  for (int i = 0; i < 200; ++i) {
    REQUIRE(rows(1, i) == table(199, i));
    REQUIRE(columns(2 * i, 0) == table(2 * i, 7));
    REQUIRE(turned(1, 2 * i) == table(2 * i, 199));
  }
  places[1] = 200;
  CHECK(pick_again().code() == ff::Code::InvalidArgument);
}

TEST_CASE("running sums along rows slide with the loops around them") {
  constexpr int height = 300, width = 401;
  const auto pixels = scrambled<std::uint8_t>(height * width);
  const auto image = ff::view<ff::dyn, ff::dyn>(pixels.data(), height, width);
  constexpr auto before = ff::fuse([](auto x) { return cumsum(ff::cast<int>(x), 1) - ff::cast<int>(x); });
  auto sums = before(image);
  CHECK(support::allocations_during([&] { before.into(sums, image).check(); }) == 0);
  for (int row = 0; row < height; row += 13) {
    for (int column = 0, sum = 0; column < width; sum += image(row, column++))
      REQUIRE(sums(row, column) == sum);
  }
}

}  // namespace
