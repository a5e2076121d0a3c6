// Stencils that read through pads and rolls, which then copy nothing.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>

#include "fuseflow/fuse.hpp"
#include "fuseflow/ops/pad.hpp"
#include "support/allocations.hpp"
#include "support/random_stencil.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;

constexpr auto periodic_step = ff::fuse([](auto u, auto rate) {
  return u + rate * (roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u);
});

auto periodic_reference(const support::Scattered<float>& u) {
  return [&u](const Dims& at) {
    const auto near = [&](int down, int right) {
      return u[{(at[0] + down + u.shape()[0]) % u.shape()[0], (at[1] + right + u.shape()[1]) % u.shape()[1]}];
    };
    return u[at] + 0.25 * (near(1, 0) + near(-1, 0) + near(0, 1) + near(0, -1) - 4 * u[at]);
  };
}

}  // namespace

TEST_CASE("random reads through pads and rolls agree with the unfused schedule, on threads too") {
  ff::ThreadPool pool(2);
  support::RandomStencil::Spared spared;
  for (unsigned seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    support::RandomStencil stencil(seed, support::RandomStencil::Kind::Borders);
    const auto expected = stencil.run(false, {}, spared);
    CHECK(stencil.run(true, seed % 2 == 0 ? ff::detail::Workers(pool) : ff::detail::Workers(), spared) ==
          expected);
  }
  CHECK(spared.in_zones > 30);
}

TEST_CASE("a periodic stencil copies nothing, and is right in place too") {
  std::mt19937 random(1);
  support::Scattered<float> field({300, 400}, random, support::Layout::Dense);
  support::Scattered<float> next = field;
  const auto u = support::shaped<dyn, dyn>(field), out = support::shaped<dyn, dyn>(next);
  CHECK(periodic_step.bind(out, u, 0.25F).explain().find("stores float32") == std::string::npos);
  CHECK(support::allocations_during([&] { periodic_step.into(out, u, 0.25F).check(); }) == 0);
  next.check(periodic_reference(field));

  const support::Scattered<float> old = field;
  periodic_step.into(u, u, 0.25F).check();
  field.check(periodic_reference(old));
}

TEST_CASE("a bound stencil follows its arrays through a pad, and broadcasts beside it") {
  constexpr auto slope = ff::fuse([](auto x, auto weights) {
    const auto padded = ff::pad(x, {{1, 1}, {0, 0}}, ff::PadMode::Edge);
    return weights * (padded(ff::Slice{.start = 2}) - padded(ff::Slice{.stop = -2}));
  });
  std::mt19937 random(2);
  const auto dense = [&](const Dims& shape) {
    return support::Scattered<float>(shape, random, support::Layout::Dense);
  };
  auto first = dense({200, 300}), second = dense({200, 300}), result = dense({200, 300}),
       weights = dense({200, 1});
  auto bound = slope.bind(result.view(), first.view(), weights.view());
  CHECK(bound.explain().find("stores float32") == std::string::npos);
  bound.into(result.view(), second.view(), weights.view()).check();
  result.check([&](const Dims& at) {
    const auto row = [&](std::int64_t number) {
      return second[{std::clamp<std::int64_t>(number, 0, 199), at[1]}];
    };
    return weights[at] * (row(at[0] + 1) - row(at[0] - 1));
  });
}
