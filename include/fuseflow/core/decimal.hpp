// Reads a number from text, whatever the locale. Not every std::from_chars takes reals.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "fuseflow/core/error.hpp"

namespace fuseflow::detail {

/// Removes the digits that `rest` starts with, and returns them.
inline std::string_view take_digits(std::string_view& rest) {
  const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
  rest.remove_prefix(digits.size());
  return digits;
}

/// Removes the first character of `rest` if it is one of `choices`, and says whether it was.
inline bool take_any_of(std::string_view& rest, std::string_view choices) {
  const bool is_there = !rest.empty() && choices.find(rest[0]) != choices.npos;
  rest.remove_prefix(is_there ? 1 : 0);
  return is_there;
}

/// The float or double nearest to a word such as `-1.5e3`, `inf` or `NaN`, or nothing if it is no number. One
/// that is out of range becomes an infinity or a zero.
template <class T>
std::optional<T> parse_real(std::string_view rest) {
  const T sign = take_any_of(rest, "-") ? -1 : 1;
  const auto spells = [&](std::string_view word) {
    return std::ranges::equal(rest, word, [](char given, char lower) { return (given | ' ') == lower; });
  };
  if (spells("inf") || spells("infinity")) return sign * std::numeric_limits<T>::infinity();
  if (spells("nan"))
    return sign < 0 ? -std::numeric_limits<T>::quiet_NaN() : std::numeric_limits<T>::quiet_NaN();

  const std::string_view whole = take_digits(rest);
  const std::string_view fraction = take_any_of(rest, ".") ? take_digits(rest) : "";
  std::int64_t exponent = 0;
  if (take_any_of(rest, "eE")) {
    constexpr std::int64_t beyond_any_word = std::int64_t{1} << 48;
    const bool is_negative = rest.starts_with('-');
    take_any_of(rest, "+-");
    const std::string_view digits = take_digits(rest);
    if (digits.empty()) return std::nullopt;
    for (const char digit : digits) exponent = lesser(10 * exponent + (digit - '0'), beyond_any_word);
    if (is_negative) exponent = -exponent;
  }
  if (!rest.empty() || (whole.empty() && fraction.empty())) return std::nullopt;

  // The decimal point is all that a locale changes, so the exponent takes its place.
  const std::string plain = text(sign < 0 ? "-" : "", whole, fraction, "e", exponent - std::ssize(fraction));
  if constexpr (std::is_same_v<T, float>) {
    return std::strtof(plain.c_str(), nullptr);
  } else {
    return std::strtod(plain.c_str(), nullptr);
  }
}

inline constexpr std::string_view ascii_spaces = " \t\n\v\f\r";

inline std::string_view stripped(std::string_view words) {
  words.remove_prefix(lesser(words.find_first_not_of(ascii_spaces), words.size()));
  return words.substr(0, words.find_last_not_of(ascii_spaces) + 1);
}

/// A number as TensorFlow's ops read one: it may have spaces around it, and a plus sign.
template <class T>
std::optional<T> parse_number(std::string_view word) {
  word = stripped(word);
  if (take_any_of(word, "+") && word.starts_with('-')) return std::nullopt;
  if constexpr (std::is_floating_point_v<T>) {
    return parse_real<T>(word);
  } else {
    T value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
  }
}

}  // namespace fuseflow::detail
