// The hashes of strings that TensorFlow's models depend on, bit for bit. Each reads little-endian words.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "fuseflow/simd/isa.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Up to `count` bytes from `first` on, as a number.
inline std::uint64_t word_at(std::string_view bytes, std::size_t first, std::size_t count = 8) {
  std::uint64_t word = 0;
  bytes.copy(reinterpret_cast<char*>(&word), count, first);
  return word;
}

constexpr std::uint64_t fold_high_bits(std::uint64_t word) { return word ^ (word >> 47); }

/// FarmHash's Fingerprint64, by Geoff Pike. It has a formula for each range of lengths.
class Fingerprint {
  using Word = std::uint64_t;
  using Pair = std::pair<Word, Word>;

 public:
  static Word of(std::string_view bytes) {
    const Fingerprint text(bytes);
    return bytes.size() <= 16 ? text.up_to_16() : bytes.size() <= 64 ? text.up_to_64() : text.in_blocks();
  }

 private:
  static constexpr Word primes[] = {0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F};

  explicit Fingerprint(std::string_view bytes)
      : bytes_(bytes), size_(bytes.size()), factor_(primes[2] + 2 * size_) {}

  Word at(std::size_t first, std::size_t count = 8) const { return word_at(bytes_, first, count); }

  static Word mixed(Word a, Word b, Word factor) {
    return fold_high_bits((b ^ fold_high_bits((a ^ b) * factor)) * factor) * factor;
  }

  Word up_to_16() const {
    if (size_ == 0) return primes[2];
    if (size_ < 4) {
      const Word front = at(0, 1) + (at(size_ / 2, 1) << 8);
      return fold_high_bits(front * primes[2] ^ (size_ + (at(size_ - 1, 1) << 2)) * primes[0]) * primes[2];
    }
    if (size_ < 8) return mixed(size_ + (at(0, 4) << 3), at(size_ - 4, 4), factor_);
    const Word first = at(0) + primes[2];
    const Word last = at(size_ - 8);
    return mixed(std::rotr(last, 37) * factor_ + first, (std::rotr(first, 25) + last) * factor_, factor_);
  }

  Word up_to_64() const {
    const auto stirred = [](Word a, Word b, Word c, Word d, Word offset) {
      return Pair{std::rotr(a + b, 43) + std::rotr(c, 30) + d, a + std::rotr(b + offset, 18) + c};
    };
    const Word first = at(0) * primes[size_ <= 32 ? 1 : 2];
    const Pair outer = stirred(first, at(8), at(size_ - 8) * factor_, at(size_ - 16) * primes[2], primes[2]);
    const Word hash = mixed(outer.first, outer.second, factor_);
    if (size_ <= 32) return hash;
    const Pair inner = stirred(at(16) * factor_, at(24), (outer.first + at(size_ - 32)) * factor_,
                               (hash + at(size_ - 24)) * factor_, first);
    return mixed(inner.first, inner.second, factor_);
  }

  Pair of_32_bytes(std::size_t first, Word a, Word b) const {
    const Word start = a + at(first);
    const Word sum = start + at(first + 8) + at(first + 16);
    const Word last = at(first + 24);
    return {sum + last, std::rotr(b + start + last, 21) + std::rotr(sum, 44) + start};
  }

  /// Each 64 bytes in turn. The last block ends with the text, and so may overlap the one before.
  Word in_blocks() const {
    constexpr Word seed = 81;
    Word x = seed * primes[2] + at(0);
    Word y = seed * primes[1] + 113;
    Word z = fold_high_bits(y * primes[2] + 113) * primes[2];
    Pair v, w;
    const auto take = [&](std::size_t first, Word factor, Word weight) {
      x = std::rotr(x + y + v.first + at(first + 8), 37) * factor ^ w.second * weight;
      y = std::rotr(y + v.second + at(first + 48), 42) * factor + v.first * weight + at(first + 40);
      z = std::rotr(z + w.first, 33) * factor;
      v = of_32_bytes(first, v.second * factor, x + w.first);
      w = of_32_bytes(first + 32, z + w.second, y + at(first + 16));
      std::swap(x, z);
    };
    for (std::size_t first = 0; first + 64 < size_; first += 64) take(first, primes[1], 1);
    const Word factor = primes[1] + 2 * (z & 0xFF);
    w.first += (size_ - 1) % 64;
    v.first += w.first;
    w.first += v.first;
    take(size_ - 64, factor, 9);
    return mixed(mixed(v.first, w.first, factor) + fold_high_bits(y) * primes[0] + z,
                 mixed(v.second, w.second, factor) + x, factor);
  }

  std::string_view bytes_;
  std::size_t size_;
  Word factor_;
};

inline constexpr std::uint64_t murmur_factor = 0xC6A4A7935BD1E995;

constexpr std::uint64_t murmur_step(std::uint64_t hash, std::uint64_t word) {
  return (hash ^ fold_high_bits(word * murmur_factor) * murmur_factor) * murmur_factor;
}

constexpr std::uint64_t murmur_end(std::uint64_t hash) {
  return fold_high_bits(fold_high_bits(hash) * murmur_factor);
}

/// Austin Appleby's MurmurHash64A, with TensorFlow's seed.
inline std::uint64_t murmur_hash(std::string_view bytes) {
  std::uint64_t hash = 0xDECAFCAFFE ^ bytes.size() * murmur_factor;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) hash = murmur_step(hash, word_at(bytes, 0));
  return murmur_end(bytes.empty() ? hash : (hash ^ word_at(bytes, 0)) * murmur_factor);
}

/// One fingerprint for two, in this order.
constexpr std::uint64_t joined_fingerprint(std::uint64_t first, std::uint64_t second) {
  return murmur_end(murmur_step(first ^ murmur_factor, second));
}

/// SipHash-2-4, by Aumasson and Bernstein.
inline std::uint64_t sip_hash(std::string_view bytes, std::uint64_t key_low, std::uint64_t key_high) {
  std::array<std::uint64_t, 4> v{key_low ^ 0x736F6D6570736575, key_high ^ 0x646F72616E646F6D,
                                 key_low ^ 0x6C7967656E657261, key_high ^ 0x7465646279746573};
  const auto stir = [&](int rounds) {
    for (int half = 0; half < 2 * rounds; ++half) {
      v[0] += v[1];
      v[2] += v[3];
      v = {v[2], std::rotl(v[1], half % 2 == 0 ? 13 : 17) ^ v[0], std::rotl(v[0], 32),
           std::rotl(v[3], half % 2 == 0 ? 16 : 21) ^ v[2]};
    }
  };
  for (std::size_t first = 0; first <= bytes.size(); first += 8) {
    const std::uint64_t word =
        word_at(bytes, first) | (first + 8 > bytes.size() ? std::uint64_t{bytes.size()} << 56 : 0);
    v[3] ^= word;
    stir(2);
    v[0] ^= word;
  }
  v[2] ^= 0xFF;
  stir(4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
