// The functions of Packs: a lane's result does not depend on the width. tests/accuracy has their errors.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "fuseflow/simd/integer.hpp"
#include "fuseflow/simd/math_arc.hpp"
#include "fuseflow/simd/math_erf.hpp"
#include "fuseflow/simd/math_exp.hpp"
#include "fuseflow/simd/math_pow.hpp"
#include "fuseflow/simd/math_trig.hpp"
#include "support/ulps.hpp"

namespace {

using namespace fuseflow::detail;
using support::batch;
using support::Exact;
using support::Limits;

template <class T, int Lanes, class F>
std::vector<T> in_packs(const support::Samples<T>& in) {
  std::vector<T> results(batch);
  for (std::size_t i = 0; i < batch; i += Lanes)
    F{}(Pack<T, Lanes>::load(&in.x[i]), Pack<T, Lanes>::load(&in.y[i])).store(&results[i]);
  return results;
}

/// How often narrow Packs differ from full ones, or either from `exact` if there is one.
template <class T, class F>
int differences(Exact (*exact)(Exact, Exact)) {
  support::Bits bits;
  int count = 0;
  for (int round = 0; round < 16; ++round) {
    const support::Samples<T> in = support::samples<T>(bits, round == 0);
    const std::vector<T> full = in_packs<T, full_lanes<T>, F>(in);
    const std::vector<T> narrow = in_packs<T, 2, F>(in);
    for (std::size_t i = 0; i < batch; ++i) {
      count += support::ulps(narrow[i], full[i]) != 0;
      count += exact != nullptr && support::ulps(full[i], exact(in.x[i], in.y[i])) != 0;
    }
  }
  return count;
}

template <class F>
void check(const std::string& name, F /*f*/, Exact (*exact)(Exact, Exact)) {
  INFO(name);
  CHECK(differences<float, F>(exact) == 0);
  CHECK(differences<double, F>(exact) == 0);
}

#define CHECK_WIDTHS(function) \
  check(#function, [](auto x, [[maybe_unused]] auto y) { return function; }, nullptr)
#define CHECK_EXACT(function, exact)                                       \
  check(                                                                   \
      #function, [](auto x, [[maybe_unused]] auto y) { return function; }, \
      [](Exact x, [[maybe_unused]] Exact y) -> Exact { return exact; })

TEST_CASE("narrow Packs give the bits of full ones") {
  CHECK_WIDTHS(pack_exp(x));
  CHECK_WIDTHS(pack_expm1(x));
  CHECK_WIDTHS(pack_log(x));
  CHECK_WIDTHS(pack_log1p(x));
  CHECK_WIDTHS(pack_tanh(x));
  CHECK_WIDTHS(pack_sigmoid(x));
  CHECK_WIDTHS(pack_erf(x));
  CHECK_WIDTHS(pack_sqrt(x));
  CHECK_WIDTHS(pack_rsqrt(x));
  CHECK_WIDTHS(pack_sin(x));
  CHECK_WIDTHS(pack_cos(x));
  CHECK_WIDTHS(pack_tan(x));
  CHECK_WIDTHS(pack_atan2(y, x));
  CHECK_WIDTHS(pack_erfc(x));
  CHECK_WIDTHS(pack_pow(x, y));
}

TEST_CASE("exact functions") {
  CHECK_EXACT(pack_round<Rounding::HalfToEven>(x), std::nearbyint(x));
  CHECK_EXACT(pack_round<Rounding::Down>(x), std::floor(x));
  CHECK_EXACT(pack_round<Rounding::Up>(x), std::ceil(x));
  CHECK_EXACT(pack_round<Rounding::TowardZero>(x), std::trunc(x));
  CHECK_EXACT(pack_abs(x), std::abs(x));
  CHECK_EXACT(pack_max(x, y), std::isnan(y) || y > x ? y : x);
  CHECK_EXACT(pack_min(x, y), std::isnan(y) || y < x ? y : x);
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

TEST_CASE_TEMPLATE("exp is zero all the way below its range", T, float, double) {
  const int last = sizeof(T) == sizeof(float) ? -104 : -746;
  for (int tenths = 10 * last; tenths > 30 * last; --tenths) {
    const T result = pack_exp(Register<T>(static_cast<T>(tenths) / 10))[0];
    CHECK((result == 0 && !std::signbit(result)));
  }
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
