// The sweep's families that reduce or scan.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "fuseflow/catalog/sequence.hpp"
#include "loops/sweep.hpp"

namespace bench {
namespace {

const Entries total = family<float, std::int32_t>("total", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    T sum = 0;
    for_each(x, [&](Index i, Index j) { sum += x(i, j) < 0 ? -x(i, j) : x(i, j); }, is_dense(x));
    y() = sum;
  };
  cell.run(loop, [](auto x) { return reduce_sum(abs(x)); }, cell.race.template random<T>(), cell.matrix());
});

const Entries row_sum = family<float, double, std::int32_t>("row_sum", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for (Index i = 0; i < x.extent(0); ++i) {
      T sum = 0;
      for (Index j = 0; j < x.extent(1); ++j) sum += x(i, j) * x(i, j);
      y(i) = sum;
    }
  };
  cell.run(
      loop, [](auto x) { return reduce_sum(x * x, ff::axes<1>); }, cell.vector(cell.rows), cell.matrix());
});

const Entries column_sum = family<float, double, std::int32_t>("column_sum", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    std::fill_n(y.data, y.extent(0), T(0));
    for_each(x, [&](Index i, Index j) { y(j) += x(i, j) * x(i, j); });
  };
  cell.run(
      loop, [](auto x) { return reduce_sum(x * x, ff::axes<0>); }, cell.vector(cell.columns), cell.matrix());
});

const Entries middle_sum = family<float>("middle_sum", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for_each(x, [&](Index plane, Index i) {
      for (Index j = 0; j < x.extent(2); ++j) y(plane, j) = (i == 0 ? 0 : y(plane, j)) + x(plane, i, j);
    });
  };
  const auto formula = [](auto x) { return reduce_sum(x, ff::axes<1>); };
  cell.run(loop, formula, cell.matrix(cell.planes(), cell.columns), cell.stack());
});

const Entries row_max = family<float, u8>("row_max", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for (Index i = 0; i < x.extent(0); ++i) {
      T top = x(i, 0);
      for (Index j = 1; j < x.extent(1); ++j) top = std::max(top, x(i, j));
      y(i) = top;
    }
  };
  cell.run(loop, [](auto x) { return reduce_max(x, ff::axes<1>); }, cell.vector(cell.rows), cell.matrix());
});

const Entries row_argmax = family<float>("row_argmax", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for (Index i = 0; i < x.extent(0); ++i) y(i) = std::max_element(&x(i, 0), &x(i, x.extent(1))) - &x(i, 0);
  };
  const auto formula = [](auto x) { return argmax(x, ff::axes<1>); };
  cell.run(loop, formula, cell.template vector<std::int64_t>(cell.rows), cell.matrix());
});

const Entries normalise = family<float>("normalise", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for (Index i = 0; i < x.extent(0); ++i) {
      T sum = 1;
      for (Index j = 0; j < x.extent(1); ++j) sum += x(i, j) * x(i, j);
      const T scale = 1 / std::sqrt(sum);
      for (Index j = 0; j < x.extent(1); ++j) y(i, j) = x(i, j) * scale;
    }
  };
  const auto formula = [](auto x) { return x * rsqrt(1 + reduce_sum(x * x, ff::axes<1>, ff::keepdims)); };
  cell.run(loop, formula, cell.matrix(), cell.matrix());
});

const Entries matrix_vector = family<float, double>("matrix_vector", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto a, auto x) {
    for (Index i = 0; i < a.extent(0); ++i) {
      T sum = 0;
      for (Index j = 0; j < a.extent(1); ++j) sum += a(i, j) * x(j);
      y(i) = sum;
    }
  };
  const auto formula = [](auto a, auto x) { return matmul(a, x); };
  cell.run(loop, formula, cell.vector(cell.rows), cell.matrix(), cell.vector(cell.columns));
});

const Entries row_cumsum = family<float, std::int32_t>("row_cumsum", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for (Index i = 0; i < x.extent(0); ++i) {
      T sum = 0;
      for (Index j = 0; j < x.extent(1); ++j) y(i, j) = sum += x(i, j);
    }
  };
  cell.run(loop, [](auto x) { return cumsum(x, 1); }, cell.matrix(), cell.matrix());
});

const Entries column_cumsum = family<float>("column_cumsum", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for_each(x, [&](Index i, Index j) { y(i, j) = i == 0 ? x(i, j) : y(i - 1, j) + x(i, j); });
  };
  cell.run(loop, [](auto x) { return cumsum(x, 0); }, cell.matrix(), cell.matrix());
});

}  // namespace
}  // namespace bench
