// Gathers and segment sums, on each of the loops that they choose by the size of a row and of an index.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/gather.hpp"
#include "fuseflow/catalog/reduce.hpp"
#include "fuseflow/fuse.hpp"

namespace {

namespace ff = fuseflow;
using ff::dyn;

template <class T>
std::vector<T> random_below(std::int64_t limit, std::int64_t count, std::mt19937& random) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(random() % limit);
  return values;
}

}  // namespace

TEST_CASE_TEMPLATE("a gather picks rows of any size, and names the index that is out of range", Index,
                   std::uint8_t, std::int32_t, std::int64_t) {
  constexpr auto picked = ff::fuse([](auto table, auto indices) { return gather(table, indices); });
  std::mt19937 random(1);
  for (const int bytes : {1, 2, 3, 4, 8, 13, 16, 40, 65}) {
    for (const int rows : {1, 17, 200, 256}) {
      for (const int count : {5, 64, 301, bytes == 1 ? 9001 : 100}) {
        INFO(count, " of ", rows, " rows of ", bytes, " bytes");
        const auto table = random_below<std::uint8_t>(256, rows * bytes, random);
        auto indices = random_below<Index>(rows, count, random);
        std::vector<std::uint8_t> got(count * bytes), wanted;
        for (const Index index : indices)
          wanted.insert(wanted.end(), table.begin() + index * bytes, table.begin() + (index + 1) * bytes);
        const auto run = [&] {
          return picked.into(ff::view<dyn, dyn>(got.data(), count, bytes),
                             ff::view<dyn, dyn>(table.data(), rows, bytes), indices);
        };
        run().check();
        REQUIRE(got == wanted);
        for (const auto wrong : {static_cast<Index>(rows), static_cast<Index>(-1)}) {
          if (sizeof(Index) == 1 && rows == 256) continue;  // Every byte is an index of 256 rows.
          indices[random() % count] = wrong;
          REQUIRE(run().message().find(std::to_string(wrong)) != std::string::npos);
          for (Index& index : indices) index = index == wrong ? 0 : index;
        }
      }
    }
  }
}

TEST_CASE_TEMPLATE("a segment sum adds rows of any width, and leaves out negative ids", T, float,
                   std::int32_t) {
  constexpr auto summed = ff::fuse([](auto rows, auto ids) { return unsorted_segment_sum(rows, ids, 7); });
  std::mt19937 random(2);
  for (const int width : {1, 2, 3, 4, 5}) {
    for (const int count : {1, 2, 203}) {
      const auto rows = random_below<T>(100, count * width, random);
      auto ids = random_below<std::int32_t>(8, count, random);
      std::vector<T> got(7 * width), wanted = got;
      for (int row = 0; row < count; ++row) {
        if (--ids[row] < 0) continue;
        for (int column = 0; column < width; ++column)
          wanted[ids[row] * width + column] += rows[row * width + column];
      }
      const auto run = [&] {
        return summed.into(ff::view<dyn, dyn>(got.data(), 7, width),
                           ff::view<dyn, dyn>(rows.data(), count, width), ids);
      };
      run().check();
      CHECK(got == wanted);
      ids[count / 2] = 91;
      CHECK(run().message().find("91") != std::string::npos);
    }
  }
}

TEST_CASE("a gather along an inner axis picks from each of many tables, computed or not") {
  constexpr auto picked = ff::fuse([](auto tables, auto indices) {
    return std::tuple{gather(tables, indices, 1), gather(tables + 1, indices, 1) - 1};
  });
  std::mt19937 random(3);
  for (const int tables : {3, 131, 9001}) {
    for (const int picks : {1, 3, 32, 33}) {
      const int rows = 1 + static_cast<int>(random() % 20), width = 1 + static_cast<int>(random() % 3);
      INFO(picks, " of ", rows, " rows of ", width, " from ", tables);
      const auto all = random_below<std::int16_t>(1000, tables * rows * width, random);
      auto indices = random_below<std::int64_t>(rows, picks, random);
      std::vector<std::int16_t> wanted(std::int64_t{tables} * picks * width);
      for (int at = 0; at < std::ssize(wanted); ++at)
        wanted[at] = all[(at / width / picks * rows + indices[at / width % picks]) * width + at % width];
      const auto run = [&] {
        return picked(ff::view<dyn, dyn, dyn>(all.data(), tables, rows, width), indices);
      };
      const auto [stored, computed] = run();
      CHECK(std::ranges::equal(std::span(stored.data(), wanted.size()), wanted));
      CHECK(std::ranges::equal(std::span(computed.data(), wanted.size()), wanted));
      indices.back() = rows;
      CHECK_THROWS_WITH(run(), doctest::Contains(("range: " + std::to_string(rows)).c_str()));
    }
  }
}
