// Between code points and UTF-8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "fuseflow/core/error.hpp"

namespace fuseflow::detail {

/// In place of a code point, for bytes that are not UTF-8.
inline constexpr std::int32_t malformed = -1;
inline constexpr std::int32_t last_code_point = 0x10FFFF;

constexpr bool is_code_point(std::int64_t code) {
  return code >= 0 && code <= last_code_point && (code < 0xD800 || code > 0xDFFF);
}
constexpr bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

/// Removes the first character of a text that is not empty. Of a malformed one it removes the longest start
/// that a sound one could have, as Unicode recommends.
constexpr std::int32_t take_character(std::string_view& rest) {
  const auto lead = static_cast<unsigned char>(rest[0]);
  rest.remove_prefix(1);
  if (lead < 0xC2 || lead > 0xF4) return lead < 0x80 ? lead : malformed;
  const int more = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  std::int32_t code = lead & (0x3F >> more);
  for (int left = more - 1; left >= 0; --left) {
    if (rest.empty() || !continues_character(rest[0])) return malformed;
    code = code << 6 | (rest[0] & 0x3F);
    const bool is_overlong = more > 1 && code << (6 * left) < (more == 2 ? 0x800 : 0x10000);
    if (is_overlong || !is_code_point(code << (6 * left))) return malformed;
    rest.remove_prefix(1);
  }
  return code;
}

inline void append_utf8(std::string& to, std::int64_t code) {
  if (!is_code_point(code)) fail(Code::InvalidArgument, "no character has the number ", code);
  const int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  to += static_cast<char>((more > 0 ? 0xFF80 >> more : 0) | code >> (6 * more));
  for (int left = more - 1; left >= 0; --left) to += static_cast<char>(0x80 | (code >> (6 * left) & 0x3F));
}

}  // namespace fuseflow::detail
