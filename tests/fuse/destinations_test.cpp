// Values that are written straight to their part of an output.
#include <doctest/doctest.h>

#include <cstdint>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "fuseflow/ops/gather.hpp"
#include "fuseflow/ops/sequence.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using support::shaped;

constexpr ff::Slice interior{.start = 1, .stop = -1}, leftward{.stop = -2}, rightward{.start = 2};

bool needs_no_workspace(const auto& bound) { return bound.explain().ends_with("workspace: 0 bytes\n"); }

}  // namespace

TEST_CASE("the parts of a concat and the operand of a transpose are stored only in the output") {
  constexpr auto joined =
      ff::fuse([](auto a, auto b) { return ff::concat(std::tuple{a + b, cumsum(a, 1)}, 1); });
  constexpr auto turned = ff::fuse([](auto a, auto b) { return transpose(a - b); });
  std::mt19937 random(1);
  for (const std::int64_t rows : {9, 9, 9, 600, 600}) {
    support::Scattered<float> a({rows, 40}, random), b({rows, 40}, random);
    support::Scattered<float> wide({rows, 80}, random), tall({40, rows}, random);
    auto join = joined.bind(shaped<dyn, dyn>(wide), shaped<dyn, dyn>(a), shaped<dyn, dyn>(b));
    join.into(shaped<dyn, dyn>(wide), shaped<dyn, dyn>(a), shaped<dyn, dyn>(b)).check();
    wide.check([&](const Dims& at) {
      double sum = at[1] < 40 ? a[at] + b[at] : 0;
      for (std::int64_t j = 0; j <= at[1] - 40; ++j) sum += a[{at[0], j}];
      return sum;
    });
    CHECK(needs_no_workspace(join));

    auto turn = turned.bind(shaped<dyn, dyn>(tall), shaped<dyn, dyn>(a), shaped<dyn, dyn>(b));
    turn.into(shaped<dyn, dyn>(tall), shaped<dyn, dyn>(a), shaped<dyn, dyn>(b)).check();
    tall.check([&](const Dims& at) { return a[{at[1], at[0]}] - b[{at[1], at[0]}]; });
    CHECK(needs_no_workspace(turn));
    CHECK(turn.explain().find("in its part of an output") != std::string::npos);
  }
}

TEST_CASE("a slice is updated in place if each element is read where it is written") {
  constexpr auto leapfrog = ff::fuse([](auto u, auto v) {
    u(interior) = v(leftward) + v(rightward) - u(interior);
    return u;
  });
  std::mt19937 random(2);
  support::Scattered<float> u({500}, random), v({500}, random);
  const auto old = u;
  auto step = leapfrog.bind(shaped<dyn>(u), shaped<dyn>(u), shaped<dyn>(v));
  step.into(shaped<dyn>(u), shaped<dyn>(u), shaped<dyn>(v)).check();
  u.check(
      [&](const Dims& at) { return at[0] % 499 == 0 ? old[at] : v[{at[0] - 1}] + v[{at[0] + 1}] - old[at]; });
  CHECK(needs_no_workspace(step));

  const auto later = v;
  step.into(shaped<dyn>(v), shaped<dyn>(v), shaped<dyn>(v)).check();
  v.check([&](const Dims& at) {
    return at[0] % 499 == 0 ? later[at] : later[{at[0] - 1}] + later[{at[0] + 1}] - later[at];
  });
}

TEST_CASE("large fields that update each other need no rings") {
  constexpr auto leapfrog = ff::fuse([](auto u, auto v) {
    u(interior) += v(rightward) - v(leftward);
    v(ff::all, interior) += u(ff::all, rightward) - u(ff::all, leftward);
    return std::tuple{u, v};
  });
  std::mt19937 random(3);
  support::Scattered<float> u({200, 150}, random, support::Layout::Dense),
      v({200, 150}, random, support::Layout::Dense);
  const auto old_u = u, old_v = v;
  const auto both = std::tuple{shaped<dyn, dyn>(u), shaped<dyn, dyn>(v)};
  auto step = leapfrog.bind(both, std::get<0>(both), std::get<1>(both));
  step.into(both, std::get<0>(both), std::get<1>(both)).check();
  u.check([&](const Dims& at) {
    return old_u[at] + (at[0] % 199 == 0 ? 0 : old_v[{at[0] + 1, at[1]}] - old_v[{at[0] - 1, at[1]}]);
  });
  v.check([&](const Dims& at) {
    return old_v[at] + (at[1] % 149 == 0 ? 0 : u[{at[0], at[1] + 1}] - u[{at[0], at[1] - 1}]);
  });
  CHECK(needs_no_workspace(step));
}

TEST_CASE("boundary conditions after a stencil copy only the boundary") {
  constexpr auto relax = ff::fuse([](auto u) {
    u(interior) = (u(leftward) + u(rightward)) / 2;
    u(0) = u(1);
    u(ff::all, -1) = 0;
    return u;
  });
  std::mt19937 random(3);
  for (const std::int64_t side : {20, 300}) {
    support::Scattered<float> u({side, side}, random), next({side, side}, random);
    const auto old = u;
    const auto expected = [&](const Dims& at) {
      const std::int64_t row = at[0] == 0 ? 1 : at[0];
      if (at[1] == side - 1) return 0.0;
      return row == side - 1 ? old[at] : (old[{row - 1, at[1]}] + old[{row + 1, at[1]}]) / 2;
    };
    auto step = relax.bind(shaped<dyn, dyn>(next), shaped<dyn, dyn>(u));
    step.into(shaped<dyn, dyn>(next), shaped<dyn, dyn>(u)).check();
    next.check(expected);
    CHECK(step.explain().ends_with("workspace: " + std::to_string(4 * side) + " bytes\n"));
    relax.into(shaped<dyn, dyn>(u), shaped<dyn, dyn>(u)).check();
    u.check(expected);
  }
}

TEST_CASE("a pipeline gathers by a column of indices, and names one that is out of range") {
  constexpr auto lengths =
      ff::fuse([](auto x, auto ends) { return gather(x, ends(ff::all, 1)) - gather(x, ends(ff::all, 0)); });
  const std::vector<float> x{1, 3, 9};
  std::vector<int> ends(60'000);
  std::vector<float> expected(ends.size() / 2);
  for (std::size_t i = 0; i < ends.size(); ++i) ends[i] = static_cast<int>(i * i % 7 % 3);
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = x[ends[2 * i + 1]] - x[ends[2 * i]];
  std::vector<float> out(expected.size());
  const auto pairs = ff::view<dyn, dyn>(ends.data(), 30'000, 2);
  lengths.into(out, x, pairs).check();
  CHECK(out == expected);
  ends[50'001] = -4;
  CHECK(lengths.into(out, x, pairs).message() == "GatherV2: an index is out of range: -4 is not in [0, 3)");
}
