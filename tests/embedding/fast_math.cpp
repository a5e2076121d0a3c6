// Built with -ffast-math: ordinary inputs still get accurate answers.
#include <doctest/doctest.h>

#include <fuseflow/fuse.hpp>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

namespace {

namespace ff = fuseflow;

static_assert(FUSEFLOW_FAST_MATH);

using Exact = long double;

template <class T>
void sweep(const std::string& name, auto function, Exact (*reference)(Exact), double low, double high) {
  const volatile auto exact = reference;  // So that it is the C library's, and not rewritten.
  std::vector<T> x(1001);
  for (std::size_t i = 0; i < x.size(); ++i)
    x[i] = static_cast<T>(low + (high - low) * static_cast<double>(i) / 1000);
  const auto y = ff::fuse(function)(x);
  for (std::size_t i = 0; i < x.size(); ++i) {
    INFO(name, " of ", x[i]);
    const Exact expected = exact(x[i]);
    REQUIRE(std::abs(y(i) - expected) <= std::abs(expected) * 4 * std::numeric_limits<T>::epsilon());
  }
}

TEST_CASE_TEMPLATE("maths functions keep their accuracy", T, float, double) {
  sweep<T>("exp", [](auto x) { return exp(x); }, expl, -60, 60);
  sweep<T>("expm1", [](auto x) { return expm1(x); }, expm1l, -1e-4, 2e-4);
  sweep<T>("log", [](auto x) { return log(x); }, logl, 1e-3, 50);
  sweep<T>("log1p", [](auto x) { return log1p(x); }, log1pl, -1e-4, 2e-4);
  sweep<T>("tanh", [](auto x) { return tanh(x); }, tanhl, -9, 8);
  sweep<T>("sin", [](auto x) { return sin(x); }, sinl, -100, 99);
  sweep<T>("round", [](auto x) { return round(x); }, nearbyintl, -50, 50);
  sweep<T>(
      "sigmoid", [](auto x) { return sigmoid(x); }, [](Exact x) { return 1 / (1 + expl(-x)); }, -80, 120);
  sweep<T>("pow", [](auto x) { return pow(x, 1.5); }, [](Exact x) { return powl(x, 1.5L); }, 0, 100);
}

TEST_CASE_TEMPLATE("whole quotients are exact", T, float, double, std::int32_t) {
  constexpr auto divide = ff::fuse([](auto a, auto b) { return floordiv(a, b); });
  std::vector<T> counts(67);
  std::vector<T> multiples(counts.size());
  for (int divisor = 1; divisor < 120; ++divisor) {
    for (std::size_t i = 0; i < counts.size(); ++i)
      multiples[i] = (counts[i] = static_cast<T>(i)) * static_cast<T>(divisor);
    std::vector<T> quotients(counts.size());
    REQUIRE((divide.into(quotients, multiples, static_cast<T>(divisor)) && quotients == counts));
    const std::vector<T> divisors(counts.size(), static_cast<T>(divisor));
    REQUIRE((divide.into(quotients, multiples, divisors) && quotients == counts));
  }
}

TEST_CASE("reductions that start from an infinity, and tests for one, still work") {
  std::vector<float> x{-3, -1, -2};
  const auto [most, least, place, total] = ff::fuse(
      [](auto v) { return std::tuple{reduce_max(v), reduce_min(-v), argmax(v), reduce_sum(softmax(v))}; })(x);
  CHECK((most.item() == -1 && least.item() == 1 && place.item() == 1 && std::abs(total.item() - 1) < 1e-6F));

  const std::uint32_t special[] = {0x7f800000, 0x7fc00000};
  std::memcpy(x.data(), special, sizeof special);
  const auto kinds = ff::fuse([](auto v) { return ff::cast<int>(is_inf(v)) + 2 * ff::cast<int>(is_nan(v)); });
  CHECK(kinds(x) == ff::Array<int>{1, 2, 0});
}

}  // namespace
