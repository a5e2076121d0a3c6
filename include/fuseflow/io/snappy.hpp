// Expands Snappy's raw format, in which TensorFlow before 1.2 compressed a checkpoint's blocks. Snappy's own
// library is not header-only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "fuseflow/io/schema.hpp"

namespace fuseflow::detail {

/// The data is its expanded length, and then pieces that are literal or repeat earlier bytes. Returns nothing
/// if it is corrupt.
inline std::optional<std::string> expand_snappy(std::string_view packed) {
  constexpr std::size_t greatest_ratio = 22;  // Three bytes give at most 64.
  const std::uint64_t length = proto::take_varint(packed);
  if (length / greatest_ratio > packed.size()) return std::nullopt;
  const auto take_number = [&](std::size_t bytes) {
    std::size_t number = 0;
    for (std::size_t i = bytes; i-- > 0;) number = number << 8U | static_cast<unsigned char>(packed[i]);
    packed.remove_prefix(bytes);
    return number;
  };
  std::string plain;
  plain.reserve(length);
  while (!packed.empty()) {
    const std::size_t tag = take_number(1), kind = tag % 4, size = tag / 4;
    const std::size_t extra = kind == 0 ? greater_of<std::size_t>(size, 59) - 59 : kind == 3 ? 4 : kind;
    if (extra > packed.size()) return std::nullopt;
    const std::size_t number = take_number(extra);
    if (kind == 0) {
      const std::size_t count = (extra > 0 ? number : size) + 1;
      if (count > packed.size()) return std::nullopt;
      plain += packed.substr(0, count);
      packed.remove_prefix(count);
    } else {
      const std::size_t distance = kind == 1 ? size / 8 * 256 + number : number;
      if (distance == 0 || distance > plain.size()) return std::nullopt;
      for (std::size_t left = kind == 1 ? size % 8 + 4 : size + 1; left > 0; --left)
        plain += plain[plain.size() - distance];
    }
  }
  return plain.size() == length ? std::optional(std::move(plain)) : std::nullopt;
}

}  // namespace fuseflow::detail
