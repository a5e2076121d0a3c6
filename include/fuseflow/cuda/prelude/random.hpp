// Random numbers in generated kernels. They are the same as the CPU's.
#pragma once

#include <string_view>

namespace fuseflow::detail::gpu {

inline constexpr std::string_view random_prelude = R"cuda(
template <class T> constexpr int significand_bits = sizeof(T) == 8 ? 52 : 23;
template <> constexpr int significand_bits<float16> = 10;
template <> constexpr int significand_bits<bfloat16> = 7;

struct Bits {
  Bits(const uint32* key, u64 position, uint32 attempt) : word{uint32(position), uint32(position >> 32), attempt, key[2]} {
    for (uint32 round = 0; round < 10; ++round) {
      const u64 first = 0xD2511F53ull * word[0], second = 0xCD9E8D57ull * word[2];
      word[0] = uint32(second >> 32) ^ word[1] ^ (key[0] + round * 0x9E3779B9);
      word[2] = uint32(first >> 32) ^ word[3] ^ (key[1] + round * 0xBB67AE85);
      word[1] = second;
      word[3] = first;
    }
  }

  u64 pair(int k) const { return k == 0 ? u64(word[1]) << 32 | word[0] : u64(word[3]) << 32 | word[2]; }

  template <class T>
  T fraction(int k) const {
    if constexpr (sizeof(T) == 4) return T(uint32(pair(k / 2) >> k % 2 * 32) >> 8) * 0x1p-24f;
    else return T(pair(k) >> 11) * 0x1p-53;
  }

  uint32 word[4];
};

// Where a stateless op's numbers start, as in kernel/philox_words.hpp.
struct Place {
  template <class Seeds>
  Place(const Seeds& seeds) : key(0x02461E293EC8F720), low(seeds[0]), high(seeds.rank > 0 ? seeds[1] : 0) {
    const Bits mixed = block(0);
    key = mixed.pair(0), low = 0, high = mixed.pair(1);
  }

  template <class Key, class Counter, class Algorithm>
  Place(const Key& keys, const Counter& counter, const Algorithm& algorithm, Alarm fail)
      : key(keys[0]), low(counter[0]), high(counter[1]) {
    if (algorithm[0] != 1 && algorithm[0] != 3) fail();
  }

  Bits block(u64 number) const {
    const u64 upper = high + (low + number < low);
    const uint32 words[] = {uint32(key), uint32(key >> 32), uint32(upper >> 32)};
    return Bits(words, low + number, uint32(upper));
  }

  // The low bits fill the significand.
  template <class T>
  static auto fraction(const Bits& bits, int k) {
    constexpr u64 steps = u64(1) << significand_bits<T>;
    const u64 pair = bits.pair(sizeof(T) == 8 ? k : k / 2);
    const u64 chosen = sizeof(T) == 8 ? pair << 32 | pair >> 32 : pair >> k % 2 * 32;
    return decltype(+T())(chosen % steps) / steps;
  }

  template <class T>
  T uniform(u64 i) const {
    constexpr int group = sizeof(T) == 8 ? 2 : 4;
    return T(fraction<T>(block(i / group), i % group));
  }

  template <class T, class Wide = decltype(+T())>
  T normal(u64 i) const {
    constexpr int group = sizeof(T) == 8 ? 2 : 4;
    const Bits bits = block(i / group);
    const Wide radius = sqrt(-2 * log(maximum(fraction<Wide>(bits, i % group & ~1), Wide(1e-7))));
    const Wide angle = Wide(6.283185307179586476925) * fraction<Wide>(bits, i % group | 1);
    return T(radius * (i % 2 == 0 ? sin(angle) : cos(angle)));
  }

  u64 key, low, high;
};

template <class T>
inline T uniform(const uint32* key, u64 i) {
  return Bits(key, i / (16 / sizeof(T)), 0).fraction<T>(i % (16 / sizeof(T)));
}

template <class T>
inline T normal(const uint32* key, u64 i, T bound) {
  constexpr int group = 16 / sizeof(T);
  for (int attempt = 0, earlier = i % group;; ++attempt) {
    const Bits bits(key, i / group, attempt);
    for (int k = 0; k < group; ++k) {
      const T angle = T(6.283185307179586476925) * bits.fraction<T>(k | 1);
      const T value = sqrt(-2 * log(1 - bits.fraction<T>(k & ~1))) * (k % 2 == 0 ? sin(angle) : cos(angle));
      if (fabs(value) < bound && earlier-- == 0) return value;
    }
  }
}

template <class T>
inline T uniform_integer(const uint32* key, u64 i, T low, T high) {
  const u64 range = u64(high) - u64(low);
  for (int attempt = 0, earlier = i % 2;; ++attempt) {
    const Bits bits(key, i / 2, attempt);
    for (int k = 0; k < 2; ++k) {
      if (bits.pair(k) >= -range % range && earlier-- == 0) return u64(low) + bits.pair(k) % range;
    }
  }
}
)cuda";

}  // namespace fuseflow::detail::gpu
