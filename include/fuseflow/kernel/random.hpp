// Random numbers that depend only on the seeds, the draw and their position.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "fuseflow/kernel/workers.hpp"
#include "fuseflow/simd/isa.hpp"

namespace fuseflow::detail {

using RandomBlock = std::array<std::uint32_t, 4>;

constexpr std::uint32_t low_word(std::uint64_t bits) { return static_cast<std::uint32_t>(bits); }
constexpr std::uint32_t high_word(std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32); }

constexpr std::uint64_t double_word(const RandomBlock& block, std::size_t index) {
  return std::uint64_t{block[2 * index + 1]} << 32 | block[2 * index];
}

inline constexpr std::uint32_t philox_rounds = 10;
inline constexpr std::uint32_t philox_factors[] = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::uint32_t philox_key_steps[] = {0x9E3779B9, 0xBB67AE85};

/// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw.
constexpr RandomBlock philox(RandomBlock counter, std::uint64_t key) {
  std::uint32_t key_low = low_word(key);
  std::uint32_t key_high = high_word(key);
  for (std::uint32_t round = 0; round < philox_rounds; ++round) {
    const std::uint64_t first = std::uint64_t{philox_factors[0]} * counter[0];
    const std::uint64_t second = std::uint64_t{philox_factors[1]} * counter[2];
    counter = {high_word(second) ^ counter[1] ^ key_low, low_word(second),
               high_word(first) ^ counter[3] ^ key_high, low_word(first)};
    key_low += philox_key_steps[0];
    key_high += philox_key_steps[1];
  }
  return counter;
}

/// The random bits of one run of one op.
class RandomStream {
 public:
  // The seeds, the draw and a position together outgrow Philox's key and counter, so the first three are
  // hashed.
  constexpr RandomStream(std::uint64_t seed, std::uint64_t seed2, std::uint64_t draw)
      : hash_(philox({low_word(draw), high_word(draw), low_word(seed2), high_word(seed2)}, seed)) {}

  constexpr RandomBlock block(std::uint64_t position, std::uint32_t attempt) const {
    return philox({low_word(position), high_word(position), attempt, hash_[2]}, double_word(hash_, 0));
  }

  /// All that the blocks depend on.
  constexpr const RandomBlock& key() const { return hash_; }

 private:
  RandomBlock hash_;
};

inline namespace FUSEFLOW_ISA {

// A distribution turns a block into at most `per_block` values, and passes each to `give`.

/// Uniform in [0, 1).
template <class T>
struct UniformReal {
  static constexpr std::size_t per_block = sizeof(RandomBlock) / sizeof(T);

  static constexpr T value(const RandomBlock& block, std::size_t index) {
    if constexpr (per_block == 4) {
      return static_cast<T>(block[index] >> 8) * 0x1p-24F;
    } else {
      return static_cast<T>(double_word(block, index) >> 11) * 0x1p-53;
    }
  }

  void operator()(const RandomBlock& block, const auto& give) const {
    for (std::size_t index = 0; index < per_block; ++index) give(value(block, index));
  }
};

/// By the Box-Muller transform.
template <class T>
struct StandardNormal {
  static constexpr std::size_t per_block = UniformReal<T>::per_block;

  void operator()(const RandomBlock& block, const auto& give) const {
    constexpr auto full_turn = static_cast<T>(6.283185307179586476925);
    for (std::size_t index = 0; index < per_block; index += 2) {
      const T radius = std::sqrt(-2 * std::log(1 - UniformReal<T>::value(block, index)));
      const T angle = full_turn * UniformReal<T>::value(block, index + 1);
      give(radius * std::sin(angle));
      give(radius * std::cos(angle));
    }
  }
};

/// Standard normal, without the values of magnitude 2 or more.
template <class T>
struct TruncatedStandardNormal {
  static constexpr std::size_t per_block = StandardNormal<T>::per_block;

  void operator()(const RandomBlock& block, const auto& give) const {
    StandardNormal<T>{}(block, [&](T value) {
      if (value > -2 && value < 2) give(value);
    });
  }
};

/// Uniform in [low, high), without bias for any range.
template <class T>
class UniformInteger {
 public:
  static constexpr std::size_t per_block = 2;

  constexpr UniformInteger(T low, T high)
      : low_(static_cast<std::uint64_t>(low)),
        range_(static_cast<std::uint64_t>(high) - low_),
        surplus_(-range_ % range_) {}

  void operator()(const RandomBlock& block, const auto& give) const {
    for (std::size_t index = 0; index < per_block; ++index) {
      const std::uint64_t bits = double_word(block, index);
      if (bits >= surplus_) give(static_cast<T>(low_ + bits % range_));
    }
  }

 private:
  std::uint64_t low_;
  std::uint64_t range_;
  std::uint64_t surplus_;  ///< 2^64 modulo the range.
};

/// Each group of `per_block` elements has its own position in the stream, and tries again until it is full.
template <class T, class Distribution>
void fill_random(T* out, std::int64_t count, const Distribution& distribution, const RandomStream& stream,
                 Workers workers) {
  constexpr std::int64_t group_size = Distribution::per_block;
  constexpr double cycles_per_group = 100;
  const std::int64_t groups = ceil_div(count, group_size);
  const std::int64_t tasks = workers.tasks_for(cycles_per_group * static_cast<double>(groups));
  const std::int64_t share = ceil_div(groups, tasks);
  workers.parallel_for(tasks, [&](std::int64_t task) {
    for (std::int64_t group = task * share; group < lesser((task + 1) * share, groups); ++group) {
      std::int64_t next = group * group_size;
      const std::int64_t end = lesser(next + group_size, count);
      for (std::uint32_t attempt = 0;; ++attempt) {
        distribution(stream.block(static_cast<std::uint64_t>(group), attempt), [&](T value) {
          if (next < end) out[next++] = value;
        });
        if (next == end) break;
      }
    }
  });
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
