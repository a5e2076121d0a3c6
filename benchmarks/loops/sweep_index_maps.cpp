// The sweep's families that read or write elements somewhere other than in their own place.
#include <algorithm>
#include <cstdint>

#include "fuseflow/catalog/gather.hpp"
#include "fuseflow/catalog/pad.hpp"
#include "loops/sweep.hpp"

namespace bench {
namespace {

const Entries transposed = family<float, double, u8>("transpose", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) { for_each(y, [&](Index i, Index j) { y(i, j) = T(x(j, i) + 1); }); };
  cell.run(
      loop, [](auto x) { return transpose(x) + 1; }, cell.matrix(), cell.matrix(cell.columns, cell.rows));
});

const Entries reversed = family<float, u8>("reverse", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for_each(y, [&](Index i, Index j) { y(i, j) = T(x(i, x.extent(1) - 1 - j) + 1); });
  };
  cell.run(loop, [](auto x) { return x(ff::all, ff::Slice{.step = -1}) + 1; }, cell.matrix(), cell.matrix());
});

const Entries pairs = family<float, std::int16_t>("pairs", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for_each(y, [&](Index i, Index j) { y(i, j) = T(x(i, 2 * j) + x(i, 2 * j + 1)); });
  };
  const auto formula = [](auto x) {
    return x(ff::all, ff::Slice{.step = 2}) + x(ff::all, ff::Slice{.start = 1, .step = 2});
  };
  cell.run(loop, formula, cell.matrix(), cell.matrix(cell.rows, 2 * cell.columns));
});

const Entries stencil = family<float, u8>("stencil", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for_each(y, [&](Index i, Index j) {
      y(i, j) = T(x(i, j + 1) + x(i + 1, j) + x(i + 1, j + 2) + x(i + 2, j + 1));
    });
  };
  const auto formula = [](auto x) {
    const auto at = [&](int i, int j) { return x(shifted(i, 3), shifted(j, 3)); };
    return at(0, 1) + at(1, 0) + at(1, 2) + at(2, 1);
  };
  cell.run(loop, formula, cell.matrix(), cell.matrix(cell.rows + 2, cell.columns + 2));
});

const Entries two_stencils = family<float>("two_stencils", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    const auto across = [&](Index i, Index j) { return x(i, j) + x(i, j + 1) + x(i, j + 2); };
    for_each(y, [&](Index i, Index j) { y(i, j) = across(i, j) + across(i + 1, j) + across(i + 2, j); });
  };
  const auto formula = [](auto x) {
    auto across = x(ff::all, shifted(0, 3)) + x(ff::all, shifted(1, 3)) + x(ff::all, shifted(2, 3));
    return across(shifted(0, 3)) + across(shifted(1, 3)) + across(shifted(2, 3));
  };
  cell.run(loop, formula, cell.matrix(), cell.matrix(cell.rows + 2, cell.columns + 2));
});

const Entries padded = family<float>("pad", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    const Index last = x.extent(1) - 1;
    for (Index i = 0; i < x.extent(0); ++i) {
      y(i, 0) = x(i, std::min<Index>(1, last)) - x(i, 0);
      for (Index j = 1; j < last; ++j) y(i, j) = x(i, j + 1) - x(i, j - 1);
      y(i, last) = x(i, last) - x(i, std::max<Index>(last - 1, 0));
    }
  };
  const auto formula = [](auto x) {
    auto p = ff::pad(x, {{0, 0}, {1, 1}}, ff::PadMode::Edge);
    return p(ff::all, shifted(2, 3)) - p(ff::all, shifted(0, 3));
  };
  cell.run(loop, formula, cell.matrix(), cell.matrix());
});

const Entries joined = family<float>("concat", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto a, auto b) {
    for_each(a, [&](Index i, Index j) {
      y(i, j) = a(i, j) + b(i, j);
      y(i, a.extent(1) + j) = a(i, j) - b(i, j);
    });
  };
  const auto formula = [](auto a, auto b) { return ff::concat(std::tuple{a + b, a - b}, 1); };
  cell.run(loop, formula, cell.matrix(cell.rows, 2 * cell.columns), cell.matrix(), cell.matrix());
});

const Entries gathered = family<float>("gather", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto table, auto rows) {
    for_each(y, [&](Index i, Index j) { y(i, j) = 2 * table(rows(i), j); });
  };
  const auto formula = [](auto table, auto rows) { return 2 * gather(table, rows); };
  cell.run(loop, formula, cell.matrix(), cell.matrix(100, cell.columns),
           cell.template vector<std::int32_t>(cell.rows));
});

}  // namespace
}  // namespace bench
