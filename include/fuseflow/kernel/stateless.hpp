// The random numbers of TensorFlow's stateless ops, a register of Philox blocks at a time.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>

#include "fuseflow/kernel/philox_words.hpp"
#include "fuseflow/simd/interleave.hpp"
#include "fuseflow/simd/math_exp.hpp"
#include "fuseflow/simd/math_trig.hpp"
#include "fuseflow/simd/rounding_mode.hpp"

namespace FUSEFLOW_KERNELS {

/// An endless sequence of T's: standard normal, or else uniform in [0, 1).
template <class T, bool IsNormal>
class StatelessSequence {
  static constexpr int lanes = full_lanes<T>;
  static constexpr int per_block = UniformReal<T>::per_block;

  /// A 32-bit word in the low half of each lane. The high half may hold anything.
  using Words = Register<std::uint64_t>;

 public:
  /// How many elements one register of blocks gives.
  static constexpr int batch = lanes * per_block;

  /// Stores the elements from position `first` up to `end`.
  FUSEFLOW_KERNEL static void fill(const PhiloxPlace& start, T* out, std::int64_t first, std::int64_t end) {
    [[maybe_unused]] const RoundsToNearest<true> rounding;
    while (first < end) {
      const std::int64_t skipped = first % per_block;
      const PhiloxPlace place = start.after(static_cast<std::uint64_t>(first / per_block));
      // A batch has one high half of the counter, so it ends where the low half does.
      const auto blocks = static_cast<std::int64_t>(lesser<std::uint64_t>(~place.low, lanes - 1)) + 1;
      const std::int64_t count = lesser(blocks * per_block - skipped, end - first);
      T part[batch];
      store_batch(count == batch ? out : part, place);
      if (count < batch) std::memcpy(out, part + skipped, static_cast<std::size_t>(count) * sizeof(T));
      out += count;
      first += count;
    }
  }

 private:
  FUSEFLOW_INLINE static Words wide_product(Words words, std::uint32_t factor) {
#if FUSEFLOW_X86
    using Bits = VectorOf<long long, Words::lanes>::type;
    const Bits product = FUSEFLOW_INTRINSIC(mul_epu32)(__builtin_bit_cast(Bits, words.v),
                                                       __builtin_bit_cast(Bits, Words(factor).v));
    return Words(__builtin_bit_cast(Words::Vector, product));
#else
    return (words & 0xFFFFFFFFU) * factor;
#endif
  }

  /// As `philox`, for a block in each lane.
  FUSEFLOW_INLINE static std::array<Words, 4> blocks_at(const PhiloxPlace& place, Words offsets) {
    const Words positions = offsets + place.low;
    std::array<Words, 4> counter{positions, positions >> 32, low_word(place.high), high_word(place.high)};
    FUSEFLOW_UNROLL(10)
    for (std::uint32_t round = 0; round < philox_rounds; ++round) {
      const Words first = wide_product(counter[0], philox_factors[0]);
      const Words second = wide_product(counter[2], philox_factors[1]);
      counter = {(second >> 32) ^ counter[1] ^ (low_word(place.key) + round * philox_key_steps[0]), second,
                 (first >> 32) ^ counter[3] ^ (high_word(place.key) + round * philox_key_steps[1]), first};
    }
    return counter;
  }

  /// The low bits fill the significand of a real in [1, 2).
  FUSEFLOW_INLINE static Register<T> uniform(Words low, Words high) {
    using Bits = Register<SignedOfSize<sizeof(T)>>;
    const Bits bits(__builtin_bit_cast(typename Bits::Vector, ((low & 0xFFFFFFFFU) | (high << 32)).v));
    constexpr std::int64_t significand = (std::int64_t{1} << (std::numeric_limits<T>::digits - 1)) - 1;
    return reinterpret<T>((bits & significand) | bits_of(Register<T>(1))) - 1;
  }

  FUSEFLOW_INLINE static void store_batch(T* out, const PhiloxPlace& place) {
    const Words numbers = lane_numbers<std::uint64_t, Words::lanes>();
    Register<T> parts[per_block];
    if constexpr (per_block == 4) {
      const auto even = blocks_at(place, numbers + numbers);
      const auto odd = blocks_at(place, numbers + numbers + 1);
      FUSEFLOW_UNROLL(4)
      for (std::size_t word = 0; word < 4; ++word) parts[word] = uniform(even[word], odd[word]);
    } else {
      const auto words = blocks_at(place, numbers);
      parts[0] = uniform(words[1], words[0]);
      parts[1] = uniform(words[3], words[2]);
    }
    FUSEFLOW_UNROLL(2)
    for (int pair = 0; IsNormal && pair < per_block; pair += 2) {  // The Box-Muller transform.
      const Register<T> radius = pack_sqrt(-2 * pack_log(at_least(parts[pair], static_cast<T>(1e-7))));
      const Register<T> angle = parts[pair + 1] * (2 * std::numbers::pi_v<T>);
      parts[pair] = radius * pack_sin(angle);
      parts[pair + 1] = radius * pack_cos(angle);
    }
    Interleaved<T, lanes, per_block>::store(parts, reinterpret_cast<std::byte*>(out));
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/stateless.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
