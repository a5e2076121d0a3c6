// The bits behind TensorFlow's stateless ops, and the numbers that it makes of them one at a time.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include "fuseflow/core/dtype.hpp"
#include "fuseflow/kernel/random.hpp"

namespace fuseflow::detail {

/// A key, and a counter of 128 bits that says where in its sequence of blocks to start.
struct PhiloxPlace {
  /// One block under a fixed key scrambles the seeds. It gives the key, and the high half of the counter.
  static constexpr PhiloxPlace of_seeds(std::uint64_t seed, std::uint64_t seed2) {
    const RandomBlock mixed =
        philox({low_word(seed), high_word(seed), low_word(seed2), high_word(seed2)}, 0x02461E293EC8F720);
    return {double_word(mixed, 0), 0, double_word(mixed, 1)};
  }

  constexpr PhiloxPlace after(std::uint64_t blocks) const {
    return {key, low + blocks, high + (low + blocks < low ? 1 : 0)};
  }
  constexpr RandomBlock block() const {
    return philox({low_word(low), high_word(low), low_word(high), high_word(high)}, key);
  }

  std::uint64_t key;
  std::uint64_t low;
  std::uint64_t high;
};

inline namespace FUSEFLOW_ISA {

class PhiloxWords {
 public:
  /// How many blocks apart the streams are of numbers that may take any number of words.
  static constexpr std::uint64_t stream_spacing = 256;

  template <class T>
  static constexpr std::size_t per_block = sizeof(T) == 8 ? 2 : 4;

  explicit PhiloxWords(const PhiloxPlace& start) : next_(start) {}

  std::uint32_t word() {
    if (used_ == block_.size()) {
      block_ = std::exchange(next_, next_.after(1)).block();
      used_ = 0;
    }
    return block_[used_++];
  }

  /// Any bits, the low word first.
  template <class T>
  std::make_unsigned_t<T> bits() {
    const std::uint64_t first = word();
    return static_cast<std::make_unsigned_t<T>>(sizeof(T) == 8 ? first | std::uint64_t{word()} << 32 : first);
  }

  /// In [0, 1): the low bits fill the significand.
  template <class T>
  T uniform() {
    constexpr int digits = std::is_same_v<T, Half>       ? 10
                           : std::is_same_v<T, BFloat16> ? 7
                                                         : std::numeric_limits<Widened<T>>::digits - 1;
    constexpr std::uint64_t steps = std::uint64_t{1} << digits;
    std::uint64_t chosen = word();
    if (sizeof(T) == 8) chosen = chosen << 32 | word();
    return static_cast<T>(static_cast<Widened<T>>(chosen % steps) / static_cast<Widened<T>>(steps));
  }

  /// Two floats or doubles, by the Box-Muller transform.
  template <class T>
  std::array<T, 2> normals() {
    const T radius = std::sqrt(-2 * std::log(greater_of(uniform<T>(), static_cast<T>(1e-7))));
    const auto angle = static_cast<T>(2 * std::numbers::pi * static_cast<double>(uniform<T>()));
    return {radius * std::sin(angle), radius * std::cos(angle)};
  }

 private:
  PhiloxPlace next_;
  RandomBlock block_ = {};
  std::size_t used_ = 4;
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
