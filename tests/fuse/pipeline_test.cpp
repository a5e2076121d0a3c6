// Stencils, which slide over rings of lines.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "fuseflow/ops/bincount.hpp"
#include "fuseflow/ops/pad.hpp"
#include "fuseflow/ops/segment.hpp"
#include "fuseflow/ops/sequence.hpp"
#include "support/allocations.hpp"
#include "support/random_stencil.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
namespace engine = ff::detail;
using ff::Dims;
using ff::dyn;
using support::RandomStencil;

/// Runs tasks from the last to the first, so that a strip finds what its neighbour has overwritten.
struct BackwardPool {
  static int threads() { return 3; }
  static void parallel_for(std::int64_t count, ff::Task task) {
    while (count > 0) task(--count);
  }
};

constexpr ff::Slice middle{.start = 1, .stop = -1}, lower{.stop = -2}, upper{.start = 2};

constexpr auto blur_twice = ff::fuse([](auto x) {
  const auto rows = x(lower) + x(middle) + x(upper);
  return rows(ff::all, lower) + rows(ff::all, middle) + rows(ff::all, upper);
});

}  // namespace

TEST_CASE("random stencils agree with the unfused schedule, in place and on threads too") {
  ff::ThreadPool pool(2);
  BackwardPool backward;
  RandomStencil::Spared spared;
  for (unsigned seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    RandomStencil stencil(seed);
    const auto expected = stencil.run(false, {}, spared);
    CHECK(stencil.run(true, {}, spared) == expected);
    CHECK(stencil.run(true, seed % 2 == 0 ? engine::Workers(pool) : engine::Workers(backward), spared) ==
          expected);
  }
  CHECK(spared.in_rings > 500);
  CHECK(spared.in_outputs > 100);
}

TEST_CASE("a stencil's workspace grows with the width alone, in place too") {
  const auto workspace = [](std::int64_t rows) {
    std::mt19937 random(1);
    support::Scattered<float> field({rows, 500}, random, support::Layout::Dense);
    const support::Scattered<float> old = field;
    const auto all = ff::view<dyn, dyn>(field.view().data(), rows, 500);
    const auto inner = ff::View<float, ff::Shape<dyn, dyn>>(all.data() + 501, {rows - 2, 498}, {500, 1});
    const std::string plan = blur_twice.bind(inner, all).explain();
    CHECK(support::allocations_during([&] { blur_twice.into(inner, all).check(); }) == 0);
    field.check([&](const Dims& at) {
      if (at[0] == 0 || at[1] == 0 || at[0] == rows - 1 || at[1] == 499) return old[at];
      double sum = 0;
      for (int tap = 0; tap < 9; ++tap) sum += old[{at[0] + tap / 3 - 1, at[1] + tap % 3 - 1}];
      return sum;
    });
    CHECK(plan.find("in a ring of") != std::string::npos);
    return plan.substr(plan.find("workspace"));
  };
  CHECK(workspace(100) == workspace(400));
}

TEST_CASE("a stencil that ends in a total, or takes every other line, stores nothing whole") {
  constexpr auto roughness = ff::fuse([](auto x) {
    const auto squares = x * x;
    const auto halved = squares(ff::Slice{.stop = -1, .step = 2}) + squares(ff::Slice{.start = 1, .step = 2});
    const auto steps = halved(upper) - halved(lower);
    return std::tuple{reduce_mean(abs(steps)), reduce_max(steps)};
  });
  std::mt19937 random(3);
  support::Scattered<float> field({2001, 400}, random, support::Layout::Dense);
  const auto x = ff::view<dyn, dyn>(field.view().data(), 2001, 400);
  const auto halved = [&](int row, int column) {
    return std::pow(x(2 * row, column), 2) + std::pow(x(2 * row + 1, column), 2);
  };
  double sum = 0;
  double most = 0;
  for (int at = 0; at < 998 * 400; ++at) {
    const double step = halved(at / 400 + 2, at % 400) - halved(at / 400, at % 400);
    sum += std::abs(step);
    most = std::max(most, step);
  }
  float mean = 0;
  float highest = 0;
  CHECK(roughness.bind(std::tie(mean, highest), x).explain().find("whole") == std::string::npos);
  CHECK(support::allocations_during([&] { roughness.into(std::tie(mean, highest), x).check(); }) == 0);
  CHECK(mean == doctest::Approx(sum / (998 * 400)).epsilon(1e-6));
  CHECK(highest == doctest::Approx(most).epsilon(1e-6));

  BackwardPool pool;
  CHECK(std::get<0>(roughness.on(pool)(x)).item() == mean);
}

TEST_CASE("running sums and weighted histograms take their terms a few at a time") {
  constexpr auto running = ff::fuse([](auto x) { return cumsum(x * x) / 2; });
  constexpr auto binned = ff::fuse([](auto x) {
    const auto bins = ff::cast<std::int32_t>(x);
    return std::tuple{unsorted_segment_sum(x * x, bins, 7), bincount(bins, 7, x * x)};
  });
  std::vector<float> x(300'000);
  std::vector<float> sums(x.size());
  std::vector<double> bins(7);
  double total = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<float>(i % 28) / 4;
    bins[i % 28 / 4] += x[i] * x[i];
    sums[i] = static_cast<float>(total += x[i] * x[i]) / 2;
  }
  std::vector<float> out(x.size());
  std::vector<float> segments(7);
  std::vector<float> counts(7);
  CHECK(support::allocations_during([&] {
          running.into(out, x).check();
          binned.into(std::tie(segments, counts), x).check();
        }) == 0);
  CHECK(out == sums);
  CHECK(segments == std::vector<float>(bins.begin(), bins.end()));
  CHECK(counts == segments);

  const auto [few_segments, few_counts] = binned(std::array{0.5F, 2.F, 2.5F, 6.F, 6.F, 6.F, 6.F});
  CHECK(few_segments(2) == 10.25F);
  CHECK(few_counts(6) == 144);
}

TEST_CASE("a bound function allocates only when the layout changes") {
  // The transposed value is stored whole, and is too large for the memory that a call borrows.
  constexpr auto symmetric = ff::fuse([](auto x, auto k) {
    const auto y = x * k + 1;
    return y + transpose(y);
  });
  std::mt19937 random(2);
  support::Scattered<float> a({300, 300}, random, support::Layout::Dense);
  support::Scattered<float> b = a;
  auto step = symmetric.bind(b.view(), a.view(), 2.F);
  CHECK(step.explain().find("stores float32 (300, 300) whole, for AddV2") != std::string::npos);
  const auto check = [&](const auto& out, const auto& in, double k) {
    out.check([&](const Dims& at) { return (in[at] + in[{at[1], at[0]}]) * k + 2; });
  };
  CHECK(support::allocations_during([&] { step.into(b.view(), a.view(), 2.F).check(); }) == 0);
  check(b, a, 2);
  CHECK(support::allocations_during([&] { step.into(a.view(), b.view(), 3.F).check(); }) == 0);
  check(a, b, 3);

  const support::Scattered<float> old = a;
  step.into(a.view(), a.view(), 1.F).check();
  check(a, old, 1);

  support::Scattered<float> tiny({5, 5}, random);
  CHECK_FALSE(step.into(tiny.view(), a.view(), 1.F));
  support::Scattered<float> tiny_result({5, 5}, random);
  step.into(tiny_result.view(), tiny.view(), 4.F).check();
  check(tiny_result, tiny, 4);
}

TEST_CASE("a long formula takes no heap, and its errors name the op at fault") {
  constexpr auto turns = ff::fuse([](auto a, auto b) {
    auto x = a;
    auto y = b;
    for (int turn = 0; turn < 45; ++turn) {
      const auto next = x * a - y * b;
      y = x * b + y * a;
      x = next;
    }
    return x + y;
  });
  const std::vector<std::int32_t> zeros(5000, 0);
  const std::vector<std::int32_t> ones(5000, 1);
  std::vector<std::int32_t> out(5000);
  CHECK(support::allocations_during([&] { turns.into(out, zeros, ones).check(); }) == 0);
  CHECK(out == std::vector<std::int32_t>(5000, -1));  // i to the power of 46.
  CHECK(turns.into(out, zeros, std::vector<std::int32_t>(3)).message() ==
        "Sub: the shapes do not broadcast: got (5000,) and (3,)");
}
