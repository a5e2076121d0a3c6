// Short axes, whose parts a kernel keeps in registers.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/fuse.hpp"
#include "support/allocations.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using support::shaped;

/// Loads records into Packs of N lanes and stores them again.
template <class T, int N, int Count>
void check_interleaving() {
  using Records = ff::detail::Interleaved<T, N, Count>;
  T records[N * Count];
  T back[N * Count] = {};
  for (int i = 0; i < N * Count; ++i) records[i] = static_cast<T>(i % 251);
  ff::detail::Pack<T, N> parts[Count];
  Records::load(reinterpret_cast<const std::byte*>(records), parts);
  int wrong = 0;
  for (int i = 0; i < N * Count; ++i) wrong += parts[i % Count][i / Count] != records[i] ? 1 : 0;
  CHECK(wrong == 0);
  Records::store(parts, reinterpret_cast<std::byte*>(back));
  CHECK(std::ranges::equal(back, records));
}

/// Calls `check(count, array)` for awkward counts, where `array(shape)` is dense or has any layout.
void for_counts_and_layouts(const auto& check) {
  std::mt19937 random(5);
  for (const std::int64_t count : {0, 1, 2, 7, 16, 33, 1000, 3001}) {
    for (int trial = 0; trial < 6; ++trial) {
      CAPTURE(count);
      CAPTURE(trial);
      const auto layout = trial == 0 ? support::Layout::Dense : support::Layout::Any;
      check(count, [&](const Dims& shape) { return support::Scattered<float>(shape, random, layout); });
    }
  }
}

constexpr auto to_unit =
    ff::fuse([](auto v) { return v * rsqrt(reduce_sum(v * v, ff::axes<-1>, ff::keepdims) + 1); });

double unit_at(const support::Scattered<float>& v, Dims at) {
  const double own = v[at];
  double squares = 1;
  for (at[at.rank() - 1] = 0; at[at.rank() - 1] < 3; ++at[at.rank() - 1]) squares += v[at] * v[at];
  return own / std::sqrt(squares);
}

constexpr auto drift = ff::fuse([](auto state) {
  const auto speed = state(ff::all, ff::Slice{.start = 3}) - state(ff::all, ff::Slice{.stop = 3});
  return ff::concat(std::tuple{state(ff::all, ff::Slice{.stop = 3}) + speed / 2, speed}, 1);
});

constexpr auto downmix = ff::fuse([](auto frames, auto gains) { return matmul(frames, gains); });

constexpr auto inner_products = ff::fuse([](auto a, auto b) { return matmul(a, b, ff::transpose_a) + 1; });

}  // namespace

TEST_CASE("records are taken apart and put together for each count and width") {
  []<int... Count>(std::integer_sequence<int, Count...>) {
    (check_interleaving<float, ff::detail::full_lanes<float>, Count>(), ...);
    (check_interleaving<double, ff::detail::full_lanes<double>, Count>(), ...);
    (check_interleaving<std::uint8_t, ff::detail::full_lanes<std::uint8_t>, Count>(), ...);
    (check_interleaving<std::uint8_t, ff::detail::full_lanes<float>, Count>(), ...);
  }(std::integer_sequence<int, 2, 3, 4, 6, 8, 9>{});
}

TEST_CASE("a sum along a short axis is one loop, in place too") {
  for_counts_and_layouts([](std::int64_t count, const auto& array) {
    auto v = array({count, 3});
    auto out = array({count, 3});
    const auto old = v;
    const auto expected = [&](const Dims& at) { return unit_at(old, at); };
    CHECK(support::allocations_during(
              [&] { to_unit.into(shaped<dyn, 3>(out), shaped<dyn, 3>(v)).check(); }) == 0);
    out.check(expected);
    to_unit.into(shaped<dyn, 3>(v), shaped<dyn, 3>(v)).check();
    v.check(expected);
  });
  CHECK(to_unit.explain(ff::Array<float, ff::Shape<dyn, 3>>(Dims{100, 3}))
            .starts_with("step 1: a loop over (100,)\n"));
}

TEST_CASE("the rows of an image need not be a whole number of pixels apart") {
  for_counts_and_layouts([](std::int64_t count, const auto& array) {
    auto image = array({5, count, 3});
    auto rows = array({5, 3 * count + 1});
    const Dims strides = rows.view().strides();
    const ff::View<float, ff::Shape<dyn, dyn, 3>> out(rows.view().data(), {5, count, 3},
                                                      {strides[0], 3 * strides[1], strides[1]});
    const auto old = rows;
    to_unit.into(out, shaped<dyn, dyn, 3>(image)).check();
    rows.check([&](const Dims& at) {
      return at[1] == 3 * count ? old[at] : unit_at(image, {at[0], at[1] / 3, at[1] % 3});
    });
  });
}

TEST_CASE("parts are sliced, joined and multiplied by a matrix") {
  constexpr auto downmix = ff::fuse([](auto xyzw, auto m, auto weight) {
    const auto turned = matmul(xyzw(ff::all, ff::Slice{.start = 2, .step = -1}), m, ff::transpose_b);
    const auto extra = ff::stack(std::tuple{xyzw(ff::all, 3) * weight, weight}, 1);
    return std::tuple{ff::concat(std::tuple{turned, extra}, -1), reduce_max(xyzw, ff::axes<1>)};
  });
  for_counts_and_layouts([&](std::int64_t count, const auto& array) {
    auto in = array({count, 4});
    auto m = array({2, 3});
    auto weight = array({count});
    auto out = array({count, 4});
    auto largest = array({count});
    downmix
        .into(std::tuple{shaped<dyn, dyn>(out), shaped<dyn>(largest)}, shaped<dyn, 4>(in), shaped<2, 3>(m),
              shaped<dyn>(weight))
        .check();
    out.check([&](const Dims& at) {
      if (at[1] >= 2) return weight[{at[0]}] * (at[1] == 2 ? in[{at[0], 3}] : 1);
      return in[{at[0], 2}] * m[{at[1], 0}] + in[{at[0], 1}] * m[{at[1], 1}] + in[{at[0], 0}] * m[{at[1], 2}];
    });
    largest.check([&](const Dims& at) {
      return std::max({in[{at[0], 0}], in[{at[0], 1}], in[{at[0], 2}], in[{at[0], 3}]});
    });
  });
}

TEST_CASE("two short axes unroll, and parts reduce along a long axis") {
  constexpr auto moments = ff::fuse([](auto matrices, auto v) {
    const auto product = reduce_sum(matrices * v(ff::all, ff::newaxis), ff::axes<2>);
    return std::tuple{transpose(matrices, ff::axes<0, 2, 1>), reduce_sum(product, ff::axes<0>)};
  });
  for_counts_and_layouts([&](std::int64_t count, const auto& array) {
    auto matrices = array({count, 2, 3});
    auto v = array({count, 3});
    auto turned = array({count, 3, 2});
    auto total = array({2});
    moments
        .into(std::tuple{shaped<dyn, 3, 2>(turned), shaped<2>(total)}, shaped<dyn, 2, 3>(matrices),
              shaped<dyn, 3>(v))
        .check();
    turned.check([&](const Dims& at) { return matrices[{at[0], at[2], at[1]}]; });
    total.check(
        [&](const Dims& at) {
          double sum = 0;
          support::for_each_index(
              {count, 3}, [&](const Dims& term) { sum += matrices[{term[0], at[0], term[1]}] * v[term]; });
          return sum;
        },
        1e-4);
  });
}

TEST_CASE("a transpose turns records into planes, and back, in the loop that computes them") {
  constexpr auto to_planes =
      ff::fuse([](auto pixels, auto gains) { return transpose(pixels * gains, ff::axes<2, 0, 1>); });
  constexpr auto to_frames = ff::fuse([](auto channels) { return transpose(channels) + 1; });
  for_counts_and_layouts([&](std::int64_t count, const auto& array) {
    auto pixels = array({5, count, 3});
    auto gains = array({3});
    auto planes = array({3, 5, count});
    to_planes.into(shaped<3, dyn, dyn>(planes), shaped<dyn, dyn, 3>(pixels), shaped<3>(gains)).check();
    planes.check([&](const Dims& at) { return pixels[{at[1], at[2], at[0]}] * gains[{at[0]}]; });

    auto channels = array({2, count});
    auto frames = array({count, 2});
    to_frames.into(shaped<dyn, 2>(frames), shaped<2, dyn>(channels)).check();
    frames.check([&](const Dims& at) { return channels[{at[1], at[0]}] + 1; });
  });
  const ff::Array<float, ff::Shape<dyn, dyn, 3>> image(Dims{40, 50, 3});
  CHECK(to_planes.explain(image, ff::Array<float, ff::Shape<3>>())
            .starts_with("step 1: a loop over (40, 50)\n"));
}

TEST_CASE("a mean or a norm of a few parts fits wherever its answer does") {
  constexpr auto both = ff::fuse(
      [](auto v) { return std::tuple{reduce_mean(v, ff::axes<1>), reduce_euclidean_norm(v, ff::axes<1>)}; });
  const auto check = [&]<class T>(T unit) {
    CAPTURE(unit);
    const T v[] = {2 * unit, 4 * unit, 0, 4 * unit, 4 * unit, 2 * unit, 0, 0, 0, 0, 0, 0};
    const auto [mean, norm] = both(ff::view<dyn, 3>(v, 4));
    CHECK(mean(0) == 2 * unit);
    CHECK(norm(1) == 6 * unit);
    CHECK(mean(2) + norm(2) == 0);
  };
  for (const float unit : {0x1p-149F, 0x1p-70F, 1.F, 0x1p70F, 0x1p125F}) check(unit);
  for (const double unit : {0x1p-1074, 1., 0x1p1021}) check(unit);
  const float large[] = {0x1p127F, 0x1p127F, 0x1p127F, 1, NAN, 1};
  const auto [mean, norm] = both(ff::view<dyn, 3>(large, 2));
  CHECK(mean(0) == 0x1p127F);
  CHECK((std::isnan(mean(1)) && std::isnan(norm(1))));
}

TEST_CASE("errors give the shapes with their short axes") {
  const ff::Array<float, ff::Shape<dyn, 3>> in(Dims{5, 3});
  ff::Array<float, ff::Shape<dyn, dyn>> out(Dims{5, 4});
  CHECK(to_unit.into(out, in).message() == "output 0 should have shape (5, 3), but has (5, 4)");
}

TEST_CASE("records of six or eight parts, and batches of small products, are one loop") {
  for_counts_and_layouts([](std::int64_t count, const auto& array) {
    auto state = array({count, 6});
    const auto old = state;
    drift.into(shaped<dyn, 6>(state), shaped<dyn, 6>(state)).check();
    state.check([&](const Dims& at) {
      const double place = old[{at[0], at[1] % 3}], speed = old[{at[0], 3 + at[1] % 3}] - place;
      return at[1] < 3 ? place + speed / 2 : speed;
    });

    auto frames = array({count, 8}), gains = array({8, 2}), stereo = array({count, 2});
    downmix.into(shaped<dyn, 2>(stereo), shaped<dyn, 8>(frames), shaped<8, 2>(gains)).check();
    stereo.check([&](const Dims& at) {
      double sum = 0;
      for (int k = 0; k < 8; ++k) sum += frames[{at[0], k}] * gains[{k, at[1]}];
      return sum;
    });

    auto a = array({count, 3, 2}), b = array({count, 3, 3}), products = array({count, 2, 3});
    inner_products.into(shaped<dyn, 2, 3>(products), shaped<dyn, 3, 2>(a), shaped<dyn, 3, 3>(b)).check();
    products.check([&](const Dims& at) {
      double sum = 1;
      for (int k = 0; k < 3; ++k) sum += a[{at[0], k, at[1]}] * b[{at[0], k, at[2]}];
      return sum;
    });
    const std::string plan =
        inner_products.bind(shaped<dyn, 2, 3>(products), shaped<dyn, 3, 2>(a), shaped<dyn, 3, 3>(b))
            .explain();
    CHECK(plan.find("its own loops") == std::string::npos);
  });
}
