// Kernels under a program's own floating-point environment: traps, rounding modes and flush-to-zero.
#include <doctest/doctest.h>

#include <fuseflow/fuse.hpp>

#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "support/ulps.hpp"

namespace {

namespace ff = fuseflow;

constexpr int trapped = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;

int raised_by(const auto& action) {
  std::feclearexcept(FE_ALL_EXCEPT);
  const auto result = action();
  asm volatile("" : : "r"(result.data()) : "memory");
  return std::fetestexcept(trapped);
}

/// Rows of every length up to a few registers, which go round `values`.
template <class T>
void check_quiet(const std::string& name, auto function, const std::vector<T>& values) {
  std::vector<T> row;
  for (std::size_t length = 1; length <= 40; ++length) {
    row.push_back(values[length % values.size()]);
    INFO(name, " of ", length, " elements of ", sizeof(T), " bytes");
    REQUIRE(raised_by([&] { return ff::fuse(function)(row); }) == 0);
  }
}

TEST_CASE_TEMPLATE("harmless data raises no exception that a program may trap", T, float, double) {
  const T huge = support::Limits<T>::max() / 4;
  const std::vector<T> positive{2, huge, T(1e-30), support::Limits<T>::min() / 4, 7};
  const std::vector<T> any{2, -huge, 0, 200, -800, huge, T(-0.5)};
  check_quiet<T>("quotients", [](auto x) { return 1 / x + x / (x + x) + sqrt(x - 1); }, {2, 3});
  check_quiet("logarithms", [](auto x) { return log(x) + log1p(x) + rsqrt(x); }, positive);
  check_quiet("a root by pow", [](auto x) { return pow(x, 0.5) + pow(x - x, 0); }, positive);
  check_quiet("bounded functions", [](auto x) { return tanh(x) + sigmoid(x) + erf(x) + sin(x); }, any);
  check_quiet(
      "inverse functions", [](auto x) { return atan2(x, x) + atan(x) + acos(tanh(x)) + erfc(x); }, any);
  check_quiet("activations", [](auto x) { return elu(x) + softplus(x) + exp(-abs(x)); }, any);
  check_quiet("rounding", [](auto x) { return round(x) + floor(x) + ff::cast<T>(ff::cast<int>(x)); }, any);
  check_quiet(
      "tests", [](auto x) { return is_finite(x) | is_nan(x); },
      std::vector<T>{1, support::Limits<T>::quiet_NaN(), support::Limits<T>::infinity()});
  check_quiet<T>("reductions", [](auto x) { return softmax(x) * reduce_mean(1 / x); }, {2, -3});
  check_quiet<int>("integers", [](auto x) { return ff::cast<T>(floordiv(x + 5, x)) / ff::cast<T>(x); },
                   {2, -7});

  const std::array<T, 3> point{1, 2, 4};
  CHECK(raised_by([&] { return ff::fuse([](auto x) { return 1 / x; })(point); }) == 0);
}

TEST_CASE("what an earlier call left in scratch space raises nothing") {
  constexpr auto means = ff::fuse([](auto x) { return reduce_mean(x, ff::axes<1>); });
  const std::vector<float> huge(1 << 18, 1e33F);
  const std::vector<float> infinite(1 << 18, INFINITY);
  for (const int sign : {1, -1}) {
    const auto greatest = ff::fuse([](auto x, auto s) { return reduce_max(x * s, ff::axes<1>); })(
        ff::view<ff::dyn, ff::dyn>(infinite.data(), 1 << 12, 64), sign);
    CHECK(std::isinf(greatest(0)));
    CHECK(raised_by([&] { return means(ff::view<ff::dyn, ff::dyn>(huge.data(), 3, 1 << 16)); }) == 0);
  }
}

class RoundingMode {
 public:
  explicit RoundingMode(int mode) { REQUIRE(std::fesetround(mode) == 0); }
  RoundingMode(const RoundingMode&) = delete;
  RoundingMode& operator=(const RoundingMode&) = delete;
  ~RoundingMode() { std::fesetround(FE_TONEAREST); }
};

template <class T>
bool have_same_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return std::memcmp(static_cast<const void*>(a.data()), static_cast<const void*>(b.data()),
                     a.size() * sizeof(T)) == 0;
}

TEST_CASE_TEMPLATE("rounding and the elementary functions ignore the rounding mode", T, float, double) {
  std::vector<T> x{T(-0.0), std::nextafter(T(0.5), T(0)), std::nextafter(T(0.5), T(1)),
                   ff::detail::all_whole<T> - T(0.5), ff::detail::all_whole<T> + 1};
  for (int eighths = -40; eighths <= 40; ++eighths) x.push_back(static_cast<T>(eighths) / 8);
  const auto check = [&](auto function, T (*reference)(T) = nullptr) {
    std::vector<T> expected(x.size());
    std::vector<T> actual(x.size());
    ff::fuse(function).into(expected, x).check();
    for (std::size_t i = 0; i < x.size() && reference != nullptr; ++i) expected[i] = reference(x[i]);
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
      const RoundingMode changed(mode);
      ff::fuse(function).into(actual, x).check();
      CHECK(have_same_bits(actual, expected));
      CHECK(std::fegetround() == mode);
    }
  };
  check([](auto v) { return round(v); }, [](T v) { return std::nearbyint(v); });
  check([](auto v) { return floor(v); }, [](T v) { return std::floor(v); });
  check([](auto v) { return ceil(v); }, [](T v) { return std::ceil(v); });
  check([](auto v) { return tanh(v) + sin(v); });
}

TEST_CASE("so does the conversion to a 16-bit real") {
  for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD}) {
    const RoundingMode changed(mode);
    for (int quarters = 0; quarters < 4 * 1024; ++quarters) {
      const int nearest = (quarters + 1 + quarters / 4 % 2) / 4;
      REQUIRE(ff::Half(static_cast<float>(quarters) * 0x1p-26F).bits == nearest);
    }
    CHECK(ff::Half(1e-30F).bits == 0);
  }
}

TEST_CASE("a pool's threads work in the caller's environment, and report to it") {
  constexpr auto quotient = ff::fuse([](auto x, auto y) { return x / y; });
  ff::ThreadPool pool(3);
  const std::vector<float> ones(1 << 20, 1);
  std::vector<float> out(ones.size());
  for (int round = 0; round < 4; ++round) {
    {
      const RoundingMode changed(FE_DOWNWARD);
      quotient.on(pool).into(out, ones, 3.F).check();
    }
    CHECK(out == std::vector<float>(out.size(), 0x1.555554p-2F));
    quotient.on(pool).into(out, ones, 3.F).check();
    CHECK(out == std::vector<float>(out.size(), 0x1.555556p-2F));

#if defined(__SSE2__)
    constexpr unsigned flush_to_zero = 0x8000;
    _mm_setcsr(_mm_getcsr() | flush_to_zero);
    const ff::Result flushed = quotient.on(pool).into(out, ones, 2e38F);
    _mm_setcsr(_mm_getcsr() & ~flush_to_zero);
    CHECK((flushed && out == std::vector<float>(out.size(), 0)));
#endif

    std::vector<float> divisors = ones;
    divisors[divisors.size() / 4 * round] = 0;
    CHECK(raised_by([&] { return quotient.on(pool)(ones, divisors); }) == FE_DIVBYZERO);
  }
}

}  // namespace
