// A minimal PNG encoder, with no filters and no compression.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "fuseflow/io/checksum.hpp"

namespace fuseflow::detail {

inline void append_big_endian(std::string& to, std::uint32_t number) {
  append_fixed(to, __builtin_bswap32(number));
}

/// A zlib stream of stored blocks.
inline std::string undeflated(std::string_view bytes) {
  std::string stream = "\x78\x01";
  for (std::size_t first = 0; first < bytes.size(); first += 0xffff) {
    const std::string_view block = bytes.substr(first, 0xffff);
    stream += first + block.size() == bytes.size() ? '\1' : '\0';
    append_fixed(stream, static_cast<std::uint16_t>(block.size()));
    append_fixed(stream, static_cast<std::uint16_t>(~block.size()));
    stream += block;
  }
  std::uint32_t sum = 1;
  std::uint32_t sum_of_sums = 0;
  for (const char byte : bytes) {
    sum = (sum + static_cast<unsigned char>(byte)) % 65521;
    sum_of_sums = (sum_of_sums + sum) % 65521;
  }
  append_big_endian(stream, sum_of_sums << 16 | sum);
  return stream;
}

/// `pixels` is not empty, and has rows of bytes with 1, 3 or 4 channels.
inline std::string encode_png(std::string_view pixels, std::size_t width, std::size_t channels) {
  std::string file = "\x89PNG\r\n\x1a\n";
  const auto add_chunk = [&](const std::string& kind_and_data) {
    append_big_endian(file, static_cast<std::uint32_t>(kind_and_data.size() - 4));
    append_big_endian(file += kind_and_data, crc32(kind_and_data));
  };
  const std::size_t row = width * channels;
  std::string header = "IHDR";
  append_big_endian(header, static_cast<std::uint32_t>(width));
  append_big_endian(header, static_cast<std::uint32_t>(pixels.size() / row));
  add_chunk(header += {8, channels == 1 ? '\0' : channels == 3 ? '\2' : '\6', 0, 0, 0});
  std::string rows;
  for (; !pixels.empty(); pixels.remove_prefix(row)) (rows += '\0') += pixels.substr(0, row);
  add_chunk("IDAT" + undeflated(rows));
  add_chunk("IEND");
  return file;
}

}  // namespace fuseflow::detail
