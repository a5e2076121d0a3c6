// A graph keeps what it was built from. With AddressSanitizer, this file is also built at -O0 and -O2.
#include <doctest/doctest.h>

#include <fuseflow/fuseflow.hpp>
#include <fuseflow/interop/xtensor.hpp>

#include <vector>

#include "support/runs.hpp"

namespace {

namespace ff = fuseflow;
using support::flat;
using support::NewGraph;
using Floats = std::vector<float>;

auto eighth_squared_plus_eighth(auto x) {
  auto t = x / 8;
  return t * t + t;
}

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "an expression outlives its parts, and is not damaged by use") {
  const auto x = ff::placeholder<float, ff::Shape<ff::dyn>>();
  const auto y = eighth_squared_plus_eighth(x);
  const auto [plain, twice, more] = ff::Session().run(std::tuple{y, y * 2, y + 1}, {{x, {8, 16}}});
  CHECK(flat(plain) == Floats{2, 6});
  CHECK(flat(twice) == Floats{4, 12});
  CHECK(flat(more) == Floats{3, 7});
}

TEST_CASE_FIXTURE(NewGraph, "a constant outlives the temporary container or view that it was made from") {
  using Matrix = xt::xtensor<float, 2>;
  const auto whole = ff::constant(Matrix{{1, 2}, {3, 4}});
  const auto column = ff::constant(xt::view(Matrix{{5, 6}, {7, 8}}, xt::all(), 1));
  const auto row = [] {
    const Matrix local{{9, 10}, {11, 12}};
    return ff::constant(xt::view(local, 1));
  }();
  ff::Session session;
  CHECK(flat(session.run(whole)) == Floats{1, 2, 3, 4});
  CHECK(flat(session.run(column)) == Floats{6, 8});
  CHECK(flat(session.run(row)) == Floats{11, 12});
}
