// The checksums of TensorFlow's files, and of PNG.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fuseflow/io/file.hpp"

namespace fuseflow::detail {

/// A reflected 32-bit CRC, eight bytes at a time. `earlier` is the CRC of the preceding bytes.
template <std::uint32_t Polynomial>
std::uint32_t crc(std::string_view bytes, std::uint32_t earlier = 0) {
  // Table k is for a byte that is followed by k more.
  static const auto tables = [] {
    std::array<std::array<std::uint32_t, 256>, 8> all{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t state = byte;
      for (auto& table : all) {
        for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (state % 2 * Polynomial);
        table[byte] = state;
      }
    }
    return all;
  }();
  std::uint32_t state = ~earlier;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    const std::uint64_t word = fixed_at<std::uint64_t>(bytes, 0) ^ state;
    state = 0;
    for (std::size_t i = 0; i < 8; ++i) state ^= tables[7 - i][(word >> 8 * i) & 0xff];
  }
  for (const char byte : bytes)
    state = (state >> 8) ^ tables[0][(state ^ static_cast<unsigned char>(byte)) & 0xff];
  return ~state;
}

#if defined(__x86_64__) && !defined(__NVCC__)
/// The processor's instruction is five times as fast, which shows in the time that a model takes to load.
[[gnu::target("sse4.2")]] inline std::uint32_t crc32c_by_instruction(std::string_view bytes,
                                                                     std::uint32_t earlier) {
  std::uint64_t wide = ~earlier;
  for (; bytes.size() >= 8; bytes.remove_prefix(8))
    wide = __builtin_ia32_crc32di(wide, fixed_at<std::uint64_t>(bytes, 0));
  auto state = static_cast<std::uint32_t>(wide);
  for (const char byte : bytes) state = __builtin_ia32_crc32qi(state, static_cast<unsigned char>(byte));
  return ~state;
}
#endif

inline std::uint32_t crc32(std::string_view bytes) { return crc<0xedb88320>(bytes); }
inline std::uint32_t crc32c(std::string_view bytes, std::uint32_t earlier = 0) {
#if defined(__x86_64__) && !defined(__NVCC__)
  if (__builtin_cpu_supports("sse4.2")) return crc32c_by_instruction(bytes, earlier);
#endif
  return crc<0x82f63b78>(bytes, earlier);
}

/// Masks a CRC-32C as TensorFlow does before storing it, so that data which holds checksums still gets a good
/// one.
constexpr std::uint32_t masked(std::uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xa282ead8; }

}  // namespace fuseflow::detail
