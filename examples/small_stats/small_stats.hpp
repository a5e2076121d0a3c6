// A header-only library that is built on `fuse`. Its interface has only standard types, for any real T, and
// it neither throws nor allocates.
#pragma once

#include <fuseflow/fuse.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <tuple>

namespace small_stats {
namespace detail {

inline constexpr auto moments = fuseflow::fuse([](auto x) {
  auto mean = reduce_mean(x, fuseflow::axes<-1>, fuseflow::keepdims);
  return std::tuple{mean, reduce_mean(square(x - mean), fuseflow::axes<-1>, fuseflow::keepdims)};
});

// One fused function may call another, and they become one.
inline constexpr auto standardize = fuseflow::fuse([](auto x) {
  auto [mean, variance] = moments(x);
  return where(variance > 0, (x - mean) * rsqrt(variance), 0);
});

inline constexpr auto cosine =
    fuseflow::fuse([](auto a, auto b) { return reduce_sum(a * b) / (norm(a) * norm(b)); });

}  // namespace detail

/// Gives each row a mean of 0 and a variance of 1, in place. A constant row becomes zeros. False unless the
/// values are whole rows.
template <std::floating_point T>
[[nodiscard]] bool standardize_rows(std::span<T> values, std::size_t width) {
  if (width == 0 || values.size() % width != 0) return false;
  const auto rows = fuseflow::view<fuseflow::dyn, fuseflow::dyn>(
      values.data(), static_cast<std::int64_t>(values.size() / width), static_cast<std::int64_t>(width));
  return static_cast<bool>(detail::standardize.into(rows, rows));
}

/// The cosine of the angle between two vectors, or nothing if their lengths differ.
template <std::floating_point T>
std::optional<T> cosine(std::span<const T> a, std::span<const T> b) {
  T result = 0;
  if (a.size() != b.size() || !detail::cosine.into(result, a, b)) return std::nullopt;
  return result;
}

}  // namespace small_stats
