// Ops that write numbers and tensors as text.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>

#include "fuseflow/graph/proto_writer.hpp"
#include "fuseflow/tf/action.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// As printf writes it in the C locale.
inline std::string real_text(double value, std::chars_format format, int precision) {
  constexpr int longest_whole_part = 320;
  std::string digits(static_cast<std::size_t>(longest_whole_part + precision), '\0');
  digits.resize(static_cast<std::size_t>(
      std::to_chars(digits.data(), digits.data() + digits.size(), value, format, precision).ptr -
      digits.data()));
  return digits.substr(0, digits.find('('));
}

/// Its attributes are those of a printf format.
struct AsStringOp : ActingOnEachOp {
  static constexpr std::string_view type = "AsString";
  static constexpr std::string_view signature = "T -> string";

  struct Format {
    explicit Format(const ActionCall& action)
        : width(action.setting(int_attr("width", -1))),
          precision(action.setting(int_attr("precision", -1))),
          fill(action.text_of("fill")) {
      const bool is_scientific = action.flag("scientific");
      const bool is_shortest = action.flag("shortest");
      const bool is_exact = is_integer(action.dtype(0)) || action.dtype(0) == DType::Boolean ||
                            action.dtype(0) == DType::String;
      if (is_exact && (is_scientific || is_shortest || precision >= 0))
        action.refuse(action.dtype(0), " takes no precision or notation");
      if (is_scientific && is_shortest) action.refuse("the notation cannot be both scientific and shortest");
      if (fill.size() > 1 || fill.find_first_not_of(" +-0") != fill.npos)
        action.refuse("the fill must be a space, +, - or 0, but is '", fill, "'");
      if (precision > 1000) action.refuse("the precision may be at most 1000");
      action.allow(action.shape(0).num_elements(), greater_of<std::int64_t>(greater_of(width, precision), 1));
      notation = is_scientific ? std::chars_format::scientific
                 : is_shortest ? std::chars_format::general
                               : std::chars_format::fixed;
    }

    std::string padded(std::string word, bool is_number) const {
      if (is_number && !word.starts_with('-') && (fill == "+" || fill == " ")) word.insert(0, fill);
      const auto missing = static_cast<std::size_t>(greater_of(width, std::ssize(word)) - std::ssize(word));
      if (fill == "0" && is_number && word.find_first_of("in") == word.npos)
        return word.insert(word.starts_with('-') ? 1 : 0, missing, '0');
      return word.insert(fill == "-" ? word.size() : 0, missing, ' ');
    }

    std::string real(double value) const {
      return padded(real_text(value, notation, precision < 0 ? 6 : static_cast<int>(precision)), true);
    }

    std::int64_t width;
    std::int64_t precision;
    std::string_view fill;
    std::chars_format notation;
  };

  static void act(const ActionCall& action) {
    const Format format(action);
    const RawView input = action.dense(0);
    Strings words(static_cast<std::size_t>(input.shape.num_elements()));
    visit_dtype(input.dtype, [&]<class T>(std::type_identity<T>) {
      for (const T* next = input.as<T>(); std::string & word : words) {
        if constexpr (ComplexNumber<T>) {
          word = text("(", format.real(static_cast<double>(next->real())), ",",
                      format.real(static_cast<double>(next->imag())), ")");
        } else if constexpr (Real<Widened<T>>) {
          word = format.real(static_cast<double>(static_cast<Widened<T>>(*next)));
        } else {
          word = format.padded(text(ElementText{input.dtype, next}), Integer<T>);
        }
        ++next;
      }
    });
    action.yield(0, input.shape, words);
  }
};

/// Puts a summary of each input in place of a placeholder of its template.
struct StringFormatOp : ActingOp {
  static constexpr std::string_view type = "StringFormat";
  static constexpr std::string_view signature = "T[] -> string";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static void act(const ActionCall& action) {
    std::string_view rest = action.text_of("template", "%s");
    const std::string_view placeholder = action.text_of("placeholder", "%s");
    std::string result;
    for (std::size_t input = 0; input <= action.size(); ++input) {
      const std::size_t gap = rest.find(placeholder);
      if ((gap == rest.npos) != (input == action.size()))
        action.refuse("the template needs a placeholder for each of ", action.size(), " inputs");
      result += rest.substr(0, gap);
      if (input == action.size()) break;
      rest.remove_prefix(gap + placeholder.size());
      const RawView tensor = action.dense(input);
      if (tensor.shape.num_elements() == 0) result += "[]";
      if (tensor.shape.num_elements() > 0)
        summarize(result, tensor, 0, 0, action.setting(int_attr("summarize", 3)));
    }
    action.yield(0, {}, Strings{result});
  }

  /// The first and the last `shown` entries along each axis from `axis` on, or all if that is negative.
  // NOLINTNEXTLINE(misc-no-recursion)
  static void summarize(std::string& to, const RawView& tensor, int axis, std::int64_t first,
                        std::int64_t shown) {
    if (axis == tensor.shape.rank()) return void(to += element(tensor, first));
    const std::int64_t count = tensor.shape[axis];
    const auto breaks = static_cast<std::size_t>(tensor.shape.rank() - 1 - axis);
    const std::string between = std::string(breaks, '\n') + std::string(breaks > 0 ? axis + 1 : 1, ' ');
    to += '[';
    for (std::int64_t i = 0; i < count; ++i) {
      if (i > 0) to += between;
      if (i == shown && count - shown > shown) {
        to += "...";
        i = count - shown - 1;
      } else {
        summarize(to, tensor, axis + 1, first + i * count_of(tensor.shape, axis + 1), shown);
      }
    }
    to += ']';
  }

  static std::string element(const RawView& tensor, std::int64_t index) {
    return visit_dtype(tensor.dtype, [&]<class T>(std::type_identity<T>) {
      const T value = tensor.as<T>()[index];
      if constexpr (Text<T>) {
        return tensor.shape.rank() > 0 ? text("\"", value, "\"") : text(value);
      } else if constexpr (ComplexNumber<T>) {
        return text("(", shortest(value.real()), ",", shortest(value.imag()), ")");
      } else if constexpr (Real<Widened<T>>) {
        return shortest(static_cast<Widened<T>>(value));
      } else {
        return text(value);
      }
    });
  }

  /// With as many digits as the dtype is sure of, or if those lose something with as many as tell it apart.
  template <class T>
  static std::string shortest(T value) {
    const std::string brief =
        real_text(static_cast<double>(value), std::chars_format::general, std::numeric_limits<T>::digits10);
    return parse_real<T>(brief) == value ? brief
                                         : real_text(static_cast<double>(value), std::chars_format::general,
                                                     std::numeric_limits<T>::max_digits10);
  }
};

/// Writes to standard output if it is asked to, and otherwise to standard error. It never writes a file.
struct PrintV2Op : ActingOp {
  static constexpr std::string_view type = "PrintV2";
  static constexpr std::string_view signature = "string ->";

  static void act(const ActionCall& action) {
    const std::string line = text(action.strings(0, {})[0], action.text_of("end", "\n"));
    std::fwrite(line.data(), 1, line.size(), action.text_of("output_stream") == "stdout" ? stdout : stderr);
  }
};

using FormattingOps = OpList<AsStringOp, StringFormatOp, PrintV2Op>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct AsStringOptions {
  std::string_view name = {};
  int precision = -1;  ///< The digits after the point of a real. By default 6.
};

inline namespace FUSEFLOW_ISA {

/// Each element in decimal.
template <detail::GraphTensor X>
auto as_string(const X& x, AsStringOptions options = {}) {
  return detail::typed<std::string_view, shape_t<X>>(
      detail::wire<detail::AsStringOp>({x}, {{"precision", options.precision}}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
