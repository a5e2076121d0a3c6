// Complex numbers in fused functions, against std::complex.
#include <doctest/doctest.h>

#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <random>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/fft.hpp"
#include "fuseflow/catalog/loops.hpp"
#include "fuseflow/catalog/math.hpp"
#include "fuseflow/fuse.hpp"
#include "support/allocations.hpp"

namespace {

namespace ff = fuseflow;
using Complex = std::complex<float>;

template <class T>
std::vector<std::complex<T>> random_complex(int count, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<T> part(-2, 2);
  std::vector<std::complex<T>> numbers(count);
  for (auto& number : numbers) number = {part(random), part(random)};
  return numbers;
}

template <class T>
bool is_near(std::complex<T> actual, std::type_identity_t<std::complex<T>> expected) {
  return std::abs(actual - expected) <= 32 * std::numeric_limits<T>::epsilon() * (1 + std::abs(expected));
}

TEST_CASE_TEMPLATE("complex arithmetic is one loop, for any length and stride", T, float, double) {
  using Z = std::complex<T>;
  constexpr auto mix = ff::fuse([](auto a, auto b, auto shift, auto gain) {
    return std::tuple{where(real(a) > 0, a * conj(b), exp(a) / b) * gain + shift - 2, abs(a) + angle(b)};
  });
  for (const int count : {1, 7, 16, 33, 150}) {
    const auto a = random_complex<T>(count, 1), b = random_complex<T>(2 * count, 2);
    auto mixed = a;
    std::vector<T> sizes(count);
    const auto every_other = ff::view(b)(ff::Slice{.step = 2});
    CHECK(support::allocations_during(
              [&] { mix.into(std::tie(mixed, sizes), mixed, every_other, Z(0, 1), 0.5).check(); }) == 0);
    for (int i = 0; i < count; ++i) {
      const Z other = every_other(i);
      const Z chosen = a[i].real() > 0 ? a[i] * std::conj(other) : std::exp(a[i]) / other;
      REQUIRE(is_near(mixed[i], chosen * T(0.5) + Z(-2, 1)));
      REQUIRE(is_near<T>(sizes[i], std::abs(a[i]) + std::arg(other)));
    }
  }
}

TEST_CASE("complex expm1 and log1p keep small arguments, and expm1 reaches -1") {
  const std::vector<Complex> z{{1e-12f, -2e-12f}, {-300, 1}};
  const auto [grown, shrunk] = ff::fuse([](auto x) { return std::tuple{expm1(x), log1p(x)}; })(z);
  CHECK(is_near(grown(0) / z[0], 1));
  CHECK(is_near(shrunk(0) / z[0], 1));
  CHECK(is_near(grown(1), -1));
}

TEST_CASE("complex quotients, magnitudes and exponentials square nothing out of range") {
  const std::vector<Complex> z{{3e30f, 4e30f}, {3e-30f, -4e-30f}, {0, 0}, {88.9f, 0.8f}};
  const auto [one, size, power] = ff::fuse([](auto x) { return std::tuple{x / x, abs(x), exp(x)}; })(z);
  CHECK(is_near(one(0), 1));
  CHECK(is_near(one(1), 1));
  CHECK(size(0) == doctest::Approx(5e30));
  CHECK(size(1) * 1e30 == doctest::Approx(5));
  CHECK(size(2) == 0);
  CHECK(power(2) == Complex(1));
  CHECK(is_near(power(3) / 4.f, Complex(std::exp(std::complex<double>(z[3])) / 4.0)));
}

TEST_CASE("complex values are broadcast, reduced, multiplied as matrices and transformed") {
  constexpr int rows = 5, columns = 12;
  const auto elements = random_complex<float>(rows * columns, 3), weights = random_complex<float>(columns, 4);
  const auto x = ff::view<ff::dyn, ff::dyn>(elements.data(), rows, columns);
  const auto [applied, gram, product, again] = ff::fuse([](auto a, auto w) {
    return std::tuple{matmul(a, sqrt(w)), matmul(a, conj(transpose(a))) + 1, reduce_prod(w),
                      ifft(fft(a) * 2)};
  })(x, weights);
  for (int row = 0; row < rows; ++row) {
    Complex sum = 0, overlap = 1;
    for (int column = 0; column < columns; ++column) {
      sum += x(row, column) * std::sqrt(weights[column]);
      overlap += x(row, column) * std::conj(x(1, column));
      CHECK(is_near(again(row, column), x(row, column) * 2.f));
    }
    CHECK(is_near(applied(row), sum));
    CHECK(is_near(gram(row, 1), overlap));
  }
  Complex expected = 1;
  for (const Complex weight : weights) expected *= weight;
  CHECK(is_near(product(), expected));
}

TEST_CASE("a real signal's power is that of its spectrum") {
  const std::vector<float> signal{1, -2, 3, 0.5f};
  const auto power = ff::fuse([](auto x) { return square(abs(rfft(x, {4}))); })(signal);
  REQUIRE(power.size() == 3);
  CHECK(power(0) == doctest::Approx(6.25));
  CHECK(power(1) == doctest::Approx(10.25));
  CHECK(power(2) == doctest::Approx(30.25));
}

TEST_CASE("the state of a loop may be complex") {
  const auto points = random_complex<float>(40, 5);
  const auto [steps, filtered] = ff::fuse([](auto c) {
    const auto stays = [](auto z, auto n) { return (abs(z) < 2) & (n < 5); };
    const auto next = [&](auto z, auto n) { return std::tuple{z * z + c, n + 1}; };
    const auto rotate = [&](auto state, auto sample) { return std::tuple{state * 0.5f + sample, state}; };
    return std::tuple{std::get<1>(ff::while_each(stays, next, std::tuple{c, 0})),
                      std::get<1>(ff::scan(rotate, c(0), c, ff::axes<0>))};
  })(points);
  Complex state = points[0];
  for (int i = 0; i < 40; state = state * 0.5f + points[i++]) {
    int count = 0;
    for (Complex z = points[i]; std::abs(z) < 2 && count < 5; ++count) z = z * z + points[i];
    CHECK(steps(i) == count);
    CHECK(is_near(filtered(i), state));
  }

  constexpr int channels = 1500;
  const auto frames = random_complex<float>(20 * channels, 6);
  const auto totals = ff::fuse([](auto x) {
    return std::get<0>(
        ff::scan([](auto sum, auto z) { return std::tuple{sum + z, z}; }, x(0) * 0, x, ff::axes<0>));
  })(ff::view<20, ff::dyn>(frames.data(), channels));
  for (int channel = 0; channel < channels; channel += 37) {
    Complex sum = 0;
    for (int frame = 0; frame < 20; ++frame) sum += frames[frame * channels + channel];
    CHECK(totals(channel) == sum);
  }
}

}  // namespace
