// Kernels on signals, and long formulas of each element.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <tuple>

#include "fuseflow/catalog/loops.hpp"
#include "fuseflow/catalog/shape.hpp"
#include "loops/race.hpp"

namespace bench {
namespace {

constexpr int samples = 4096;

// The windows of the signal are a view whose rows overlap.
void fir(Race& race) {
  constexpr int taps = 32;
  const auto loop = [](auto y, auto windows, auto weights) {
    for (Index i = 0; i < y.extent(0); ++i) {
      float sum = 0;
#pragma GCC unroll 32
      for (int tap = 0; tap < taps; ++tap) sum += weights(tap) * windows.data[i + tap];
      y(i) = sum;
    }
  };
  constexpr auto fused =
      ff::fuse([](auto windows, auto weights) { return reduce_sum(windows * weights, ff::axes<1>); });
  const ff::View<float, ff::Shape<dyn, taps>> windows(race.random<float, dyn>(samples + taps).data(),
                                                      {samples, taps}, {1, 1});
  race.run(1e-5, loop, fused, race.random<float, dyn>(samples), windows, race.random<float, taps>());
}

constexpr auto biquad_step = [](auto state, auto x) {
  auto y = 0.2f * x + std::get<0>(state);
  return std::tuple{std::tuple{0.4f * x + 0.37f * y + std::get<1>(state), 0.2f * x - 0.2f * y}, y};
};

// A second-order filter on each of 8 channels.
void biquad(Race& race) {
  const auto loop = [](auto y, auto x) {
    float first[8] = {}, second[8] = {};
    for (Index t = 0; t < x.extent(0); ++t) {
      for (int c = 0; c < 8; ++c) {
        const auto [state, output] = biquad_step(std::tuple{first[c], second[c]}, x(t, c));
        first[c] = std::get<0>(state), second[c] = std::get<1>(state), y(t, c) = output;
      }
    }
  };
  constexpr auto fused = ff::fuse(
      [](auto x) { return std::get<1>(ff::scan(biquad_step, std::tuple{0.f, 0.f}, x, ff::axes<0>)); });
  race.run(1e-5, loop, fused, race.random<float, dyn, 8>(samples), race.random<float, dyn, 8>(samples));
}

// Products of complex numbers that are stored as pairs.
void cmul(Race& race) {
  const auto loop = [](auto c, auto a, auto b) {
    for (Index i = 0; i < c.extent(0); ++i) {
      c(i, 0) = a(i, 0) * b(i, 0) - a(i, 1) * b(i, 1);
      c(i, 1) = a(i, 0) * b(i, 1) + a(i, 1) * b(i, 0);
    }
  };
  constexpr auto fused = ff::fuse([](auto a, auto b) {
    const auto product = [&](int i, int j) { return a(ff::all, i) * b(ff::all, j); };
    return ff::stack(std::tuple{product(0, 0) - product(1, 1), product(0, 1) + product(1, 0)}, 1);
  });
  const auto pairs = [&] { return race.random<float, dyn, 2>(samples); };
  race.run(1e-6, loop, fused, pairs(), pairs(), pairs());
}

// The haversine formula.
void arc_distance(Race& race) {
  static constexpr auto arc = [](auto latitude, auto longitude, auto to_latitude, auto to_longitude) {
    using std::atan2, std::cos, std::sin, std::sqrt;
    auto north = sin((to_latitude - latitude) / 2);
    auto east = sin((to_longitude - longitude) / 2);
    auto chord = north * north + cos(latitude) * cos(to_latitude) * east * east;
    return 2 * atan2(sqrt(chord), sqrt(1 - chord));
  };
  const auto loop = [](auto out, auto... angles) {
    for (Index i = 0; i < out.extent(0); ++i) out(i) = arc(angles(i)...);
  };
  const auto angles = [&] { return race.random<double, dyn>({0, 1}, 100'000); };
  race.run(1e-13, loop, ff::fuse(arc), angles(), angles(), angles(), angles(), angles());
}

constexpr auto hash = [](auto counter) {
  auto once = counter * 0x9E3779B1U;
  auto twice = (once ^ (once >> 15)) * 0x85EBCA77U;
  return ((twice ^ (twice >> 13)) * 0xC2B2AE3DU) >> 8;
};

constexpr auto gain = [](auto first, auto second) {
  using std::cos, std::exp, std::log, std::sqrt;
  auto normal = sqrt(-2 * log((first + 0.5f) * 0x1p-24f)) * cos(6.2831853f * (second + 0.5f) * 0x1p-24f);
  return 100 * exp(0.03f + 0.2f * normal) - 100;
};

// The mean payoff of a European call, with normal numbers made from a hash of a counter.
void montecarlo(Race& race) {
  const auto loop = [](auto price, auto counters) {
    const auto draw = [](std::uint32_t counter) {
      return static_cast<float>(static_cast<int>(hash(counter)));
    };
    double sum = 0;
    for (Index i = 0; i < counters.extent(0); ++i)
      sum += std::max(gain(draw(2 * counters(i)), draw(2 * counters(i) + 1)), 0.f);
    price() = static_cast<float>(sum / static_cast<double>(counters.extent(0)));
  };
  constexpr auto fused = ff::fuse([](auto counters) {
    const auto draw = [](auto counter) { return ff::cast<float>(ff::cast<int>(hash(counter))); };
    return reduce_mean(maximum(gain(draw(2 * counters), draw(2 * counters + 1)), 0));
  });
  race.run(1e-5, loop, fused, race.random<float>(), race.random<std::uint32_t, dyn>({0, 1e9}, 1 << 18));
}

// How long points take to leave the Mandelbrot set. Their orbits are chaotic, so only the mean can be
// compared.
void race_mandelbrot(Race& race, int limit, auto count_steps) {
  constexpr int side = 256;
  const auto loop = [](auto mean, auto real, auto imaginary, int most) {
    double total = 0;
    for (Index i = 0; i < real.extent(0); ++i) {
      int steps = 0;
      for (float x = 0, y = 0; steps < most && x * x + y * y <= 4; ++steps)
        std::tie(x, y) = std::tuple{x * x - y * y + real(i), 2 * x * y + imaginary(i)};
      total += steps;
    }
    mean() = static_cast<float>(total / side / side);
  };
  const auto real = race.random<float, dyn>(side * side);
  const auto imaginary = race.random<float, dyn>(side * side);
  for (int row = 0, i = 0; row < side; ++row) {
    for (int column = 0; column < side; ++column, ++i)
      real(i) = -2 + 2.6f * float(column) / side, imaginary(i) = -1.2f + 2.4f * float(row) / side;
  }
  constexpr auto fused = ff::fuse([](auto... all) { return reduce_mean(decltype(count_steps){}(all...)); });
  race.run(1e-3, loop, fused, race.random<float>(), real, imaginary, limit);
}

void mandelbrot(Race& race) {
  static constexpr int unrolled = 64;
  race_mandelbrot(race, unrolled, [](auto real, auto imaginary, auto /*limit*/) {
    auto x = real, y = imaginary, steps = ones_like(real);
    for (int step = 1; step < unrolled; ++step) {
      steps = where(x * x + y * y <= 4, steps + 1, steps);
      std::tie(x, y) = std::tuple{x * x - y * y + real, 2 * x * y + imaginary};
    }
    return steps;
  });
}

void mandelbrot_exit(Race& race) {
  race_mandelbrot(race, 1000, [](auto real, auto imaginary, auto limit) {
    const auto stays = [&](auto x, auto y, auto steps) { return (x * x + y * y <= 4) & (steps < limit); };
    const auto next = [&](auto x, auto y, auto steps) {
      return std::tuple{x * x - y * y + real, 2 * x * y + imaginary, steps + 1};
    };
    return ff::cast<float>(std::get<2>(ff::while_each(stays, next, std::tuple{0.f, 0.f, 0})));
  });
}

const Entries entries{{"fir", fir},
                      {"biquad", biquad},
                      {"cmul", cmul},
                      {"arc_distance", arc_distance},
                      {"montecarlo", montecarlo},
                      {"mandelbrot", mandelbrot},
                      {"mandelbrot_exit", mandelbrot_exit}};

}  // namespace
}  // namespace bench
