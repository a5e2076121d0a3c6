// The worst error of each maths function against long double, inside `fuse`. FUSEFLOW_SWEEP_POINTS sets the
// number of inputs for each, and prints the rows of the manual's table.
#include <doctest/doctest.h>

#include <fuseflow/catalog/special.hpp>
#include <fuseflow/fuse.hpp>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "accuracy/references.hpp"

namespace {

namespace ff = fuseflow;
using support::Exact;

struct Range {
  double low = 0;
  double high = 0;  ///< With none, any number.
};

struct Limit {
  double of_float;
  double of_double;
  Range x = {};
  Range y = {};
};

template <class T>
using Batched = void (*)(const support::Samples<T>& in, std::vector<T>& out);

template <class T>
double worst_error(const Limit& limit, Batched<T> function, Exact (*exact)(Exact, Exact)) {
  const char* const requested = std::getenv("FUSEFLOW_SWEEP_POINTS");
  const std::size_t all = requested != nullptr ? std::stoul(requested) : 16 * support::batch;
  const std::size_t points = limit.x.high != 0 ? all / 64 : all;  // Those references are slow.
  support::Bits bits;
  std::vector<T> results(support::batch);
  double worst = 0;
  for (std::size_t done = 0; done < points; done += support::batch) {
    support::Samples<T> in = support::samples<T>(bits, done == 0);
    for (const auto& [range, values] : {std::pair(limit.x, &in.x), std::pair(limit.y, &in.y)}) {
      for (std::size_t i = 0; range.high != 0 && i < support::batch; ++i)
        (*values)[i] = static_cast<T>(range.low + (range.high - range.low) * (bits.uniform() + 1) / 2);
    }
    function(in, results);
    for (std::size_t i = 0; i < std::min(points, support::batch); ++i)
      worst = std::max(worst, support::ulps(results[i], exact(in.x[i], in.y[i])));
  }
  return worst;
}

template <class F>
void check(const std::string& name, const Limit& limit, F /*f*/, Exact (*exact)(Exact, Exact)) {
  constexpr auto batched = [](const auto& in, auto& out) { ff::fuse(F()).into(out, in.x, in.y).check(); };
  const double of_float = worst_error<float>(limit, batched, exact);
  const double of_double = worst_error<double>(limit, batched, exact);
  if (std::getenv("FUSEFLOW_SWEEP_POINTS") != nullptr)
    std::printf("| %s | %f | %f |\n", name.c_str(), of_float, of_double);
  INFO(name);
  CHECK(of_float <= limit.of_float);
  CHECK(of_double <= limit.of_double);
}

#define CHECK_ULPS(function, exact, ...)                                                  \
  check(                                                                                  \
      #function, {__VA_ARGS__}, [](auto x, [[maybe_unused]] auto y) { return function; }, \
      [](Exact x, [[maybe_unused]] Exact y) -> Exact { return exact; })

TEST_CASE("exponentials and logarithms") {
  CHECK_ULPS(exp(x), std::exp(x), 2.5, 2.5);
  CHECK_ULPS(expm1(x), std::expm1(x), 2.5, 2.5);
  CHECK_ULPS(log(x), std::log(x), 2, 2);
  CHECK_ULPS(log1p(x), std::log1p(x), 2, 2);
}

TEST_CASE("roots and powers") {
  CHECK_ULPS(sqrt(x), std::sqrt(x), 0.5, 0.5);
  CHECK_ULPS(rsqrt(x), 1 / std::sqrt(x), 2, 2);
  CHECK_ULPS(reciprocal(x), 1 / x, 0.5, 0.5);
  CHECK_ULPS(pow(x, y), std::pow(x, y), 1.5, 1.5);
}

TEST_CASE("trigonometry") {
  CHECK_ULPS(sin(x), std::sin(x), 2.5, 2.5);
  CHECK_ULPS(cos(x), std::cos(x), 2.5, 2.5);
  CHECK_ULPS(tan(x), std::tan(x), 4, 4);
  CHECK_ULPS(asin(x), std::asin(x), 4, 4);
  CHECK_ULPS(acos(x), std::acos(x), 4, 4);
  CHECK_ULPS(atan(x), std::atan(x), 4, 4);
  CHECK_ULPS(atan2(y, x), std::atan2(y, x), 4, 4);
}

TEST_CASE("hyperbolic functions") {
  CHECK_ULPS(sinh(x), std::sinh(x), 4, 4);
  CHECK_ULPS(cosh(x), std::cosh(x), 4, 4);
  CHECK_ULPS(tanh(x), std::tanh(x), 3, 3);
  CHECK_ULPS(asinh(x), std::asinh(x), 4, 4);
  CHECK_ULPS(acosh(x), std::acosh(x), 4, 4);
  CHECK_ULPS(atanh(x), std::atanh(x), 4, 4);
}

TEST_CASE("activations") {
  CHECK_ULPS(sigmoid(x), 1 / (1 + std::exp(-x)), 4, 4);
  CHECK_ULPS(softplus(x), x > 100 ? x : std::log1p(std::exp(x)), 4, 4);
  CHECK_ULPS(elu(x), x < 0 ? std::expm1(x) : x, 4, 4);
  CHECK_ULPS(softsign(x), std::isinf(x) ? std::copysign(1.L, x) : x / (1 + std::abs(x)), 4, 4);
}

TEST_CASE("error functions") {
  CHECK_ULPS(erf(x), std::erf(x), 4, 4);
  CHECK_ULPS(erfc(x), std::erfc(x), 4, 4);
  CHECK_ULPS(erfinv(x), reference::erfinv(x), 1, 8, {-0.9999, 0.9999});
  CHECK_ULPS(ndtri(x), std::sqrt(2.L) * reference::erfinv(2 * x - 1), 1, 8, {0.0001, 0.9999});
}

// These are Eigen's, in double precision. Each range keeps away from the function's roots, where only the
// absolute error is small.
TEST_CASE("gamma functions") {
  CHECK_ULPS(lgamma(x), std::lgamma(x), 1, 4, {0.01, 50});
  CHECK_ULPS(digamma(x), reference::digamma(x), 1, 32, {2, 50});
  CHECK_ULPS(polygamma(2, x), -2 * reference::zeta(3, x), 1, 32, {0.1, 50});
  CHECK_ULPS(zeta(x, y), reference::zeta(x, y), 1, 32, {1.1, 10}, {0.1, 10});
  CHECK_ULPS(igamma(y, x), reference::igamma(y, x), 1, 256, {0.1, 20}, {0.1, 20});
  CHECK_ULPS(igammac(y, x), reference::igammac(y, x), 1, 256, {0.1, 20}, {0.1, 20});
  CHECK_ULPS(betainc(y, 2.5, x), reference::betainc(y, 2.5, x), 1, 256, {0.05, 0.95}, {0.1, 20});
}

}  // namespace
