// Inputs for maths functions, and the measure of their errors.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "fuseflow/simd/math.hpp"

namespace support {

using Exact = long double;

template <class T>
using Limits = std::numeric_limits<T>;

inline constexpr std::size_t batch = 4096;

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
  const double ranges[] = {1, 2, 4.5, 21, fuseflow::detail::is_float<T> ? 110 : 750, 0x1p21};
  const std::uint64_t kind = bits.next() % 8;
  if (kind < 6) return static_cast<T>(bits.uniform() * ranges[kind]);
  if (kind == 6) return static_cast<T>(std::round(bits.uniform() * 5000) * 1.5707963267948966192L);
  const T any = __builtin_bit_cast(T, static_cast<fuseflow::detail::SignedOfSize<sizeof(T)>>(bits.next()));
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
                                     fuseflow::detail::all_whole<T> - T(0.5),
                                     fuseflow::detail::all_whole<T> + 1,
                                     Limits<T>::max(),
                                     fuseflow::detail::infinity<T>}) {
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
  const int exponent = fuseflow::detail::greater_of(std::ilogb(exact), Limits<T>::min_exponent - 1);
  return static_cast<double>(
      std::ldexp(std::abs(actual - exact), fuseflow::detail::fraction_bits<T> - exponent));
}

}  // namespace support
