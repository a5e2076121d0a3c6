// An op's parameters: the small arguments, such as axes, that its shape rule may read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "fuseflow/core/dims.hpp"

namespace fuseflow::detail {

/// Removes the first word of `words`, and the space after it.
constexpr std::string_view take_word(std::string_view& words) {
  const std::string_view word = words.substr(0, words.find(' '));
  words.remove_prefix(word.size() < words.size() ? word.size() + 1 : word.size());
  return word;
}

/// A parameter, and where TensorFlow's node keeps it. Its value is always a Dims: a scalar or a flag has one
/// entry, and an unknown rank means that the value is not known yet.
struct Parameter {
  enum class Form : std::uint8_t {
    ListInput,
    ScalarInput,
    BeforeInput,  ///< The first column of a matrix such as paddings. The next parameter is the second.
    AfterInput,
    BoolAttr,
    IntAttr,
    ListAttr,
    RealAttr,    ///< The bits of a float.
    ChoiceAttr,  ///< A string, as its place among `choices`.
    TextAttr,    ///< Any short string, as a ShortText packs it.
  };
  static constexpr int after_operands = -1;
  static constexpr std::int64_t no_default = (std::numeric_limits<std::int64_t>::min)();

  constexpr bool is_input() const { return form <= Form::AfterInput; }

  constexpr std::string_view choice(std::int64_t place) const {
    std::string_view rest = choices;
    for (; place > 0; --place) take_word(rest);
    return take_word(rest);
  }

  std::string_view name;
  Form form;
  int position = after_operands;  ///< Among the node's inputs.
  std::int64_t fallback = 0;      ///< For an attribute that a node lacks. A list is then empty.
  std::string_view choices = {};  ///< Separated by spaces.
  bool is_op_seed = false;        ///< Whether it is a random op's own seed, which follows that of the graph.
};

constexpr Parameter list_input(std::string_view name, int position = Parameter::after_operands) {
  return {name, Parameter::Form::ListInput, position};
}

constexpr Parameter scalar_input(std::string_view name, int position = Parameter::after_operands) {
  return {name, Parameter::Form::ScalarInput, position};
}

constexpr Parameter before_input(std::string_view name, int position) {
  return {name, Parameter::Form::BeforeInput, position};
}

constexpr Parameter after_input(std::string_view name, int position) {
  return {name, Parameter::Form::AfterInput, position};
}

constexpr Parameter bool_attr(std::string_view name, bool fallback = false) {
  return {.name = name, .form = Parameter::Form::BoolAttr, .fallback = fallback ? 1 : 0};
}

constexpr Parameter int_attr(std::string_view name, std::int64_t fallback = Parameter::no_default) {
  return {.name = name, .form = Parameter::Form::IntAttr, .fallback = fallback};
}

inline constexpr Parameter graph_seed_attr = int_attr("seed", 0);
inline constexpr Parameter op_seed_attr{
    .name = "seed2", .form = Parameter::Form::IntAttr, .is_op_seed = true};

constexpr Parameter list_attr(std::string_view name) { return {name, Parameter::Form::ListAttr}; }

constexpr std::int64_t real_bits(float value) { return __builtin_bit_cast(std::int32_t, value); }
constexpr float real_value(std::int64_t bits) {
  return __builtin_bit_cast(float, static_cast<std::int32_t>(bits));
}

constexpr Parameter real_attr(std::string_view name, float fallback) {
  return {.name = name, .form = Parameter::Form::RealAttr, .fallback = real_bits(fallback)};
}

constexpr Parameter choice_attr(std::string_view name, std::string_view choices,
                                std::int64_t fallback = Parameter::no_default) {
  return {.name = name, .form = Parameter::Form::ChoiceAttr, .fallback = fallback, .choices = choices};
}

constexpr Parameter text_attr(std::string_view name) { return {name, Parameter::Form::TextAttr}; }

/// A string that fits in a parameter, with eight letters to an entry.
class ShortText {
 public:
  static constexpr std::size_t capacity = std::size_t{8} * max_rank;

  constexpr ShortText() = default;

  constexpr explicit ShortText(const Dims& packed) {
    for (const std::int64_t entry : packed) {
      for (auto rest = static_cast<std::uint64_t>(entry); rest != 0; rest >>= 8)
        letters_[size_++] = static_cast<char>(rest & 0xFF);
    }
  }

  /// Only the first `capacity` letters are kept.
  constexpr ShortText& operator+=(std::string_view more) {
    for (const char letter : more.substr(0, capacity - size_)) letters_[size_++] = letter;
    return *this;
  }

  constexpr std::string_view view() const { return {letters_, size_}; }

  constexpr Dims packed() const {
    Dims entries;
    for (std::size_t i = 0; i < size_; ++i) {
      if (i % 8 == 0) entries.push_back(0);
      entries[entries.rank() - 1] |=
          static_cast<std::int64_t>(std::uint64_t{static_cast<unsigned char>(letters_[i])} << (i % 8 * 8));
    }
    return entries;
  }

 private:
  char letters_[capacity] = {};
  std::size_t size_ = 0;
};

}  // namespace fuseflow::detail
