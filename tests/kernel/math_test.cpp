// The functions of Packs against <cmath> in long double. To see the worst errors, run with `--success`;
// FUSEFLOW_SWEEP_POINTS sets the number of inputs for each function.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

#include "fuseflow/kernel/math_erf.hpp"
#include "fuseflow/kernel/math_exp.hpp"
#include "fuseflow/kernel/math_pow.hpp"
#include "fuseflow/kernel/math_trig.hpp"

namespace {

using namespace fuseflow::detail;
using Exact = long double;
using Reference = Exact (*)(Exact, Exact);

template <class T>
using Limits = std::numeric_limits<T>;

constexpr std::size_t batch = 4096;

template <class T>
struct Samples {
  std::vector<T> x = std::vector<T>(batch);
  std::vector<T> y = std::vector<T>(batch);
};

class Bits {
 public:
  std::uint64_t next() {
    state_ ^= state_ << 13;
    state_ ^= state_ >> 7;
    return state_ ^= state_ << 17;
  }

  /// In [-1, 1).
  double uniform() { return static_cast<double>(static_cast<std::int64_t>(next())) * 0x1p-63; }

 private:
  std::uint64_t state_ = 88172645463325252;
};

/// Any bit pattern, or a number from one of the ranges where some function changes its method.
template <class T>
T draw(Bits& bits) {
  const double ranges[] = {1, 2, 4.5, 21, is_float<T> ? 110 : 750, 0x1p21};
  const std::uint64_t kind = bits.next() % 8;
  if (kind < 6) return static_cast<T>(bits.uniform() * ranges[kind]);
  if (kind == 6) return static_cast<T>(std::round(bits.uniform() * 5000) * 1.5707963267948966192L);
  const T any = __builtin_bit_cast(T, static_cast<SignedOfSize<sizeof(T)>>(bits.next()));
  return std::isnan(any) ? Limits<T>::quiet_NaN() : any;
}

/// Random inputs, after every pair of special ones if `special`.
template <class T>
Samples<T> samples(Bits& bits, bool special) {
  Samples<T> drawn;
  for (T& x : drawn.x) x = draw<T>(bits);
  for (T& y : drawn.y) y = draw<T>(bits);
  if (!special) return drawn;
  std::vector<T> edges{Limits<T>::quiet_NaN()};
  for (const T size : std::vector<T>{0,
                                     Limits<T>::denorm_min(),
                                     Limits<T>::min() / 3,
                                     Limits<T>::min(),
                                     0.5,
                                     1,
                                     1.5,
                                     2,
                                     2.5,
                                     3,
                                     5,
                                     88.5,
                                     89,
                                     103,
                                     709.5,
                                     745,
                                     all_whole<T> - T(0.5),
                                     all_whole<T> + 1,
                                     Limits<T>::max(),
                                     infinity<T>}) {
    edges.insert(edges.end(), {size, -size});
  }
  for (std::size_t i = 0; i < edges.size() * edges.size(); ++i) {
    drawn.x[i] = edges[i % edges.size()];
    drawn.y[i] = edges[i / edges.size()];
  }
  return drawn;
}

/// The error in units of the last place. It is infinite for a wrong NaN, infinity or sign of zero.
template <class T>
double ulps(T actual, Exact exact) {
  const T rounded = static_cast<T>(exact);
  if (std::isnan(actual) || std::isnan(rounded))
    return std::isnan(actual) == std::isnan(rounded) ? 0 : INFINITY;
  if (std::isinf(actual) || std::isinf(rounded)) return actual == rounded ? 0 : INFINITY;
  if (exact == 0) return actual == 0 && std::signbit(actual) == std::signbit(exact) ? 0 : INFINITY;
  const int exponent = greater_of(std::ilogb(exact), Limits<T>::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(actual - exact), fraction_bits<T> - exponent));
}

template <class T>
using Batched = void (*)(const T* x, const T* y, T* results);

template <class T, int N, class F>
void in_packs(const T* x, const T* y, T* results) {
  for (std::size_t i = 0; i < batch; i += N)
    F{}(Pack<T, N>::load(x + i), Pack<T, N>::load(y + i)).store(results + i);
}

template <class T>
void sweep(const std::string& name, double bound, Batched<T> full, Batched<T> narrow, Reference reference) {
  const char* requested = std::getenv("FUSEFLOW_SWEEP_POINTS");
  const std::size_t points = requested != nullptr ? std::stoul(requested) : 16 * batch;
  Bits bits;
  std::vector<T> results(batch), narrow_results(batch);
  double worst = 0;
  T worst_x = 0, worst_y = 0;
  int lanes_that_differ = 0;
  for (std::size_t done = 0; done < points; done += batch) {
    const auto [x, y] = samples<T>(bits, done == 0);
    full(x.data(), y.data(), results.data());
    narrow(x.data(), y.data(), narrow_results.data());
    for (std::size_t i = 0; i < batch; ++i) {
      lanes_that_differ += ulps(narrow_results[i], results[i]) != 0;
      if (const double error = ulps(results[i], reference(x[i], y[i])); error > worst) {
        worst = error, worst_x = x[i], worst_y = y[i];
      }
    }
  }
  INFO(name, " on ", fuseflow::dtype_of<T>, " is worst at x = ", worst_x, ", y = ", worst_y);
  CHECK(worst <= bound);
  CHECK(lanes_that_differ == 0);
}

/// Checks `f` on full Packs of both real dtypes, and that narrow Packs give the same bits.
template <class F>
void check(const std::string& name, double bound, F /*f*/, Reference reference) {
  sweep<float>(name, bound, in_packs<float, full_lanes<float>, F>, in_packs<float, 2, F>, reference);
  sweep<double>(name, bound, in_packs<double, full_lanes<double>, F>, in_packs<double, 2, F>, reference);
}

#define CHECK_ULPS(bound, function, exact)                                        \
  check(                                                                          \
      #function, bound, [](auto x, [[maybe_unused]] auto y) { return function; }, \
      [](Exact x, [[maybe_unused]] Exact y) -> Exact { return exact; })

TEST_CASE("exponentials and logarithms") {
  CHECK_ULPS(2.5, pack_exp(x), std::exp(x));
  CHECK_ULPS(2.5, pack_expm1(x), std::expm1(x));
  CHECK_ULPS(2, pack_log(x), std::log(x));
  CHECK_ULPS(2, pack_log1p(x), std::log1p(x));
}

TEST_CASE("S-shaped functions") {
  CHECK_ULPS(3, pack_tanh(x), std::tanh(x));
  CHECK_ULPS(4, pack_sigmoid(x), 1 / (1 + std::exp(-x)));
  CHECK_ULPS(4, pack_erf(x), std::erf(x));
}

TEST_CASE("roots and powers") {
  CHECK_ULPS(0.5, pack_sqrt(x), std::sqrt(x));
  CHECK_ULPS(2, pack_rsqrt(x), 1 / std::sqrt(x));
  CHECK_ULPS(1.5, pack_pow(x, y), std::pow(x, y));
}

TEST_CASE("trigonometry") {
  CHECK_ULPS(2.5, pack_sin(x), std::sin(x));
  CHECK_ULPS(2.5, pack_cos(x), std::cos(x));
  CHECK_ULPS(4, pack_tan(x), std::tan(x));
}

TEST_CASE("exact functions") {
  CHECK_ULPS(0, pack_round<Rounding::HalfToEven>(x), std::nearbyint(x));
  CHECK_ULPS(0, pack_round<Rounding::Down>(x), std::floor(x));
  CHECK_ULPS(0, pack_round<Rounding::Up>(x), std::ceil(x));
  CHECK_ULPS(0, pack_round<Rounding::TowardZero>(x), std::trunc(x));
  CHECK_ULPS(0, pack_abs(x), std::abs(x));
  CHECK_ULPS(0, pack_max(x, y), std::isnan(y) || y > x ? y : x);
  CHECK_ULPS(0, pack_min(x, y), std::isnan(y) || y < x ? y : x);
}

TEST_CASE("values that should be exact are") {
  using Floats = Register<float>;
  CHECK(pack_exp(Floats(0))[0] == 1);
  CHECK(pack_cos(Floats(0))[0] == 1);
  CHECK(pack_sigmoid(Floats(0))[0] == 0.5f);
  CHECK(pack_rsqrt(Floats(4))[0] == 0.5f);
  CHECK(pack_tanh(Floats(infinity<float>))[0] == 1);
  CHECK(pack_erf(Floats(-infinity<float>))[0] == -1);
  CHECK(pack_pow(Floats(-3), Floats(7))[0] == -2187);
}

TEST_CASE_TEMPLATE("integer quotients truncate and never trap", T, std::int32_t, std::int64_t, std::uint8_t) {
  const T values[] = {Limits<T>::min(),     T(-7),           T(-2), T(-1), 0, 1, 2, 7,
                      Limits<T>::max() - 1, Limits<T>::max()};
  for (const T x : values) {
    for (const T y : values) {
      const bool undefined = y == 0 || (std::is_signed_v<T> && x == Limits<T>::min() && y == T(-1));
      CHECK(pack_quotient(Register<T>(x), Register<T>(y))[1] == (undefined ? x : x / y));
    }
  }
}

}  // namespace
