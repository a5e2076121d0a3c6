// The sweep's elementwise families.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "loops/sweep.hpp"

namespace bench {
namespace {

const Entries arithmetic = family<float, double, std::int16_t, u8>("arithmetic", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto a, auto b) {
    for_each(y, [&](Index i, Index j) { y(i, j) = T(a(i, j) * b(i, j) + a(i, j)); }, is_dense(y));
  };
  cell.run(loop, [](auto a, auto b) { return a * b + a; }, cell.matrix(), cell.matrix(), cell.matrix());
});

const Entries select = family<float, std::int32_t, u8>("select", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto a, auto b) {
    for_each(
        y, [&](Index i, Index j) { y(i, j) = a(i, j) > b(i, j) ? T(a(i, j) - b(i, j)) : T(1); }, is_dense(y));
  };
  cell.run(
      loop, [](auto a, auto b) { return where(a > b, a - b, 1); }, cell.matrix(), cell.matrix(),
      cell.matrix());
});

const Entries exponential = family<float, double>("exp", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for_each(y, [&](Index i, Index j) { y(i, j) = std::exp(x(i, j)); }, is_dense(y));
  };
  cell.run(loop, [](auto x) { return exp(x); }, cell.matrix(), cell.matrix());
});

const Entries widen = family<std::int16_t, u8>("widen", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x) {
    for_each(y, [&](Index i, Index j) { y(i, j) = static_cast<float>(x(i, j)) * 0.25f; }, is_dense(y));
  };
  cell.run(
      loop, [](auto x) { return ff::cast<float>(x) * 0.25f; }, cell.template matrix<float>(), cell.matrix());
});

const Entries bias = family<float, double, u8>("bias", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x, auto b) {
    for_each(y, [&](Index i, Index j) { y(i, j) = T(x(i, j) + b(j)); });
  };
  cell.run(
      loop, [](auto x, auto b) { return x + b; }, cell.matrix(), cell.matrix(), cell.vector(cell.columns));
});

const Entries row_scale = family<float, double, std::int16_t>("row_scale", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x, auto s) {
    for_each(y, [&](Index i, Index j) { y(i, j) = T(x(i, j) * s(i)); });
  };
  const auto formula = [](auto x, auto s) { return x * s(ff::all, ff::newaxis); };
  cell.run(loop, formula, cell.matrix(), cell.matrix(), cell.vector(cell.rows));
});

const Entries outer = family<float>("outer", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto u, auto v) {
    for_each(y, [&](Index i, Index j) { y(i, j) = u(i) * v(j); });
  };
  const auto formula = [](auto u, auto v) { return u(ff::all, ff::newaxis) * v; };
  cell.run(loop, formula, cell.matrix(), cell.vector(cell.rows), cell.vector(cell.columns));
});

const Entries channel_bias = family<float>("channel_bias", []<class T>(Cell<T> cell) {
  const auto loop = [](auto y, auto x, auto b) {
    for_each(y, [&](Index plane, Index i) {
      for (Index j = 0; j < y.extent(2); ++j) y(plane, i, j) = std::max(x(plane, i, j) + b(i), T(0));
    });
  };
  const auto formula = [](auto x, auto b) { return maximum(x + b(ff::all, ff::newaxis), 0); };
  cell.run(loop, formula, cell.stack(), cell.stack(), cell.vector(8));
});

}  // namespace
}  // namespace bench
