// In long double, the functions that <cmath> lacks.
#pragma once

#include <cmath>

#include "support/ulps.hpp"

namespace reference {

using support::Exact;

/// Sums go term by term up to here, and then by Euler and Maclaurin's formula.
inline constexpr int head = 40;
inline constexpr Exact bernoulli[] = {1.L / 6,  -1.L / 30,     1.L / 42, -1.L / 30,
                                      5.L / 66, -691.L / 2730, 7.L / 6};

inline Exact zeta(Exact s, Exact q) {
  const Exact a = q + head;
  Exact sum = std::pow(a, 1 - s) / (s - 1) + std::pow(a, -s) / 2;
  Exact factor = s * std::pow(a, -s - 1) / 2;
  for (int k = 2; const Exact number : bernoulli) {
    sum += number * factor;
    factor *= (s + k - 1) * (s + k) / (a * a * (k + 1) * (k + 2));
    k += 2;
  }
  for (int k = head - 1; k >= 0; --k) sum += std::pow(q + k, -s);
  return sum;
}

inline Exact digamma(Exact x) {
  const Exact a = x + head;
  Exact sum = std::log(a) - 1 / (2 * a);
  for (int k = 2; const Exact number : bernoulli) sum -= number / (k * std::pow(a, k)), k += 2;
  for (int k = head - 1; k >= 0; --k) sum -= 1 / (x + k);
  return sum;
}

/// The sum of the terms from 1, where `ratio(k)` leads from term k to the next.
Exact series(const auto& ratio) {
  Exact sum = 0;
  Exact term = 1;
  for (int k = 0; sum + term != sum; ++k) sum += term, term *= ratio(k);
  return sum;
}

inline Exact igamma(Exact a, Exact x) {
  return std::pow(x, a) * std::exp(-x) / std::tgamma(a + 1) * series([&](int k) { return x / (a + k + 1); });
}

/// Legendre's continued fraction, where the difference would cancel.
inline Exact igammac(Exact a, Exact x) {
  if (x < a + 1) return 1 - igamma(a, x);
  Exact tail = 0;
  for (int k = 300; k > 0; --k) tail = k * (a - k) / (x + 2 * k + 1 - a + tail);
  return std::pow(x, a) * std::exp(-x) / std::tgamma(a) / (x + 1 - a + tail);
}

inline Exact betainc(Exact a, Exact b, Exact x) {
  return std::pow(x, a) * std::pow(1 - x, b) * std::tgamma(a + b) / (std::tgamma(a + 1) * std::tgamma(b)) *
         series([&](int k) { return x * (a + b + k) / (a + 1 + k); });
}

/// By Newton's method from 0, whose steps never overshoot.
inline Exact erfinv(Exact y) {
  Exact x = 0;
  for (int step = 0; step < 40; ++step) {
    const Exact excess = std::abs(y) < 0.5L ? std::erf(x) - std::abs(y) : 1 - std::abs(y) - std::erfc(x);
    x -= excess * std::exp(x * x) * std::sqrt(std::acos(-1.L)) / 2;
  }
  return std::copysign(x, y);
}

}  // namespace reference
