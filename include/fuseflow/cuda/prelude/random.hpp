// Random numbers in generated kernels. They are the same as those of kernel/random.hpp.
#pragma once

#include <string_view>

namespace fuseflow::detail::gpu {

inline constexpr std::string_view random_prelude = R"cuda(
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
