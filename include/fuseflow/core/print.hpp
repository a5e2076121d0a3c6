// Arrays and views as text, laid out as NumPy's `str` does. It is all templates, so a program that does
// not print compiles none of it.
#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>

#include "fuseflow/core/array.hpp"
#include "fuseflow/core/finite.hpp"

namespace fuseflow {
namespace detail {

/// A finite real in decimal: `whole`.`fraction`, and then `exponent`, such as "e-05", if it has one.
template <Real T>
struct Decimal {
  /// The shortest decimal that reads back as `value`, unless that needs more than `limit` decimals.
  static Decimal shortest(T value, std::chars_format format, int limit) {
    Decimal decimal = parse(value, format);
    if (decimal.fraction.size() <= static_cast<std::size_t>(limit)) return decimal;
    decimal = parse(value, format, limit);
    decimal.fraction.erase(decimal.fraction.find_last_not_of('0') + 1);
    return decimal;
  }

  /// Parses what `std::to_chars` writes with these arguments.
  static Decimal parse(T value, auto... format) {
    char buffer[48];
    const std::string_view text(buffer, std::to_chars(buffer, buffer + sizeof buffer, value, format...).ptr);
    const std::size_t end = lesser(text.find('e'), text.size());
    const std::size_t point = lesser(text.find('.'), end);
    const std::size_t first = lesser(point + 1, end);
    return {std::string(text.substr(0, point)), std::string(text.substr(first, end - first)),
            std::string(text.substr(end))};
  }

  std::string whole;
  std::string fraction;
  std::string exponent;
};

template <Real T>
std::string_view non_finite_text(T value) {
  if (is_finite_number(value)) return "";
  return is_not_a_number(value) ? "nan" : __builtin_signbit(value) ? "-inf" : "inf";
}

/// A value on its own, as in an array of rank 0.
template <class T>
std::string scalar_text(T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "True" : "False";
  } else if constexpr (Integer<T>) {
    return text(value);
  } else if constexpr (Text<T>) {
    return text("'", value, "'");
  } else if constexpr (Narrow<T>) {
    return scalar_text<float>(value);
  } else if constexpr (ComplexNumber<T>) {
    const std::string imaginary = scalar_text(value.imag());
    return text(scalar_text(value.real()), imaginary[0] == '-' ? "" : "+", imaginary, "j");
  } else {
    if (!non_finite_text(value).empty()) return std::string(non_finite_text(value));
    const auto size = static_cast<double>(value < 0 ? -value : value);
    auto [whole, fraction, exponent] = Decimal<T>::parse(value, std::chars_format::scientific);
    if (size != 0 && (size < 1e-4 || size >= 1e16))
      return whole + (fraction.empty() ? "" : ".") + fraction + exponent;
    const int power = std::stoi(exponent.substr(1));
    if (power >= static_cast<int>(fraction.size())) {
      // The fixed form would end in exact digits where NumPy has zeros.
      fraction.resize(static_cast<std::size_t>(power), '0');
      return whole + fraction + ".0";
    }
    const auto fixed = Decimal<T>::parse(value, std::chars_format::fixed);
    return fixed.whole + '.' + fixed.fraction;
  }
}

/// Writes the elements of one array to a common width. `for_each(visit)` passes it those that are shown.
template <class T>
class ElementFormat {
 public:
  explicit ElementFormat(const auto& for_each) {
    for_each([&](T value) { width_ = greater_of(width_, scalar_text(value).size()); });
  }

  std::string operator()(T value) const {
    std::string word = scalar_text(value);
    return word.insert(0, width_ - word.size(), ' ');
  }

 private:
  std::size_t width_ = std::is_same_v<T, bool> ? 5 : 0;
};

template <Real T>
class ElementFormat<T> {
  static constexpr int precision = 8;

 public:
  explicit ElementFormat(const auto& for_each) {
    T smallest = (std::numeric_limits<T>::max)();
    T largest = 0;
    for_each([&](T value) {
      if (value == 0 || !non_finite_text(value).empty()) return;
      smallest = lesser(smallest, value < 0 ? -value : value);
      largest = greater_of(largest, value < 0 ? -value : value);
    });
    scientific_ = largest >= T(1e8) || static_cast<double>(smallest) < 1e-4 || largest / smallest > 1000;

    std::size_t whole = 0;
    for_each([&](T value) {
      width_ = greater_of(width_, non_finite_text(value).size());
      if (!non_finite_text(value).empty()) return;
      const Decimal<T> decimal = shortest(value);
      whole = greater_of(whole, decimal.whole.size());
      fraction_ = greater_of(fraction_, decimal.fraction.size());
      exponent_ = greater_of(exponent_, decimal.exponent.size());
    });
    width_ = greater_of(width_, whole + 1 + fraction_ + exponent_);
  }

  std::string operator()(T value) const {
    std::string word(non_finite_text(value));
    if (word.empty()) {
      Decimal<T> decimal = shortest(value);
      if (scientific_) {
        if (decimal.fraction.size() < fraction_) {
          decimal = Decimal<T>::parse(value, std::chars_format::scientific, static_cast<int>(fraction_));
        }
        decimal.exponent.insert(2, exponent_ - lesser(decimal.exponent.size(), exponent_), '0');
      }
      decimal.fraction.resize(fraction_, ' ');
      word = decimal.whole + '.' + decimal.fraction + decimal.exponent;
    }
    return word.insert(0, width_ - lesser(word.size(), width_), ' ');
  }

 private:
  Decimal<T> shortest(T value) const {
    return Decimal<T>::shortest(value, scientific_ ? std::chars_format::scientific : std::chars_format::fixed,
                                precision);
  }

  bool scientific_ = false;
  std::size_t width_ = 0;
  std::size_t fraction_ = 0;
  std::size_t exponent_ = 0;
};

/// Lays out a view that has at least one axis and one element.
template <class T>
class ArrayPrinter {
  static constexpr std::size_t line_width = 75;
  static constexpr std::int64_t summary_threshold = 1000;
  static constexpr std::int64_t edge_items = 3;

 public:
  explicit ArrayPrinter(const View<const T>& view)
      : view_(view), format_([this](const auto& visit) { for_each_shown(view_.data(), 0, visit); }) {
    write(view_.data(), 0);
  }

  const std::string& text() const { return text_; }

 private:
  /// Calls `visit` with the start of each item shown along `axis`, and with null for the gap of a summary.
  void for_each_item(const T* first, int axis, const auto& visit) const {
    const std::int64_t extent = view_.extent(axis);
    const bool summarised = view_.size() > summary_threshold && extent > 2 * edge_items;
    for (std::int64_t i = 0; i < extent; ++i) {
      if (summarised && i == edge_items) {
        visit(nullptr);
        i = extent - edge_items;
      }
      visit(first + i * view_.stride(axis));
    }
  }

  template <class Visit>
  void for_each_shown(const T* first, int axis, const Visit& visit) const {
    if (axis == view_.rank()) return visit(*first);
    for_each_item(first, axis, [&](const T* item) {
      if (item != nullptr) for_each_shown(item, axis + 1, visit);
    });
  }

  void write(const T* first, int axis) {
    const auto indent = static_cast<std::size_t>(axis) + 1;
    const auto inner_axes = static_cast<std::size_t>(view_.rank() - axis - 1);
    bool leading = true;
    text_ += '[';
    for_each_item(first, axis, [&](const T* item) {
      if (inner_axes == 0) {
        const std::string word = item != nullptr ? format_(*item) : "...";
        if (!leading) space_or_wrap(word.size(), indent);
        text_ += word;
      } else {
        if (!leading) text_.append(inner_axes, '\n').append(indent, ' ');
        item != nullptr ? write(item, axis + 1) : void(text_ += "...");
      }
      leading = false;
    });
    text_ += ']';
  }

  /// Every line leaves room for `indent` closing brackets.
  void space_or_wrap(std::size_t word_size, std::size_t indent) {
    const std::size_t column = text_.size() - (text_.rfind('\n') + 1);
    if (column + 1 + word_size + indent <= line_width) {
      text_ += ' ';
    } else {
      text_.erase(text_.find_last_not_of(' ') + 1).append(1, '\n').append(indent, ' ');
    }
  }

  View<const T> view_;
  ElementFormat<T> format_;
  std::string text_;
};

template <class T>
std::string array_text(const View<const T>& view) {
  if (view.rank() == 0) return scalar_text(*view.data());
  return view.size() == 0 ? "[]" : ArrayPrinter<T>(view).text();
}

}  // namespace detail

template <class Traits, class T, class S>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const View<T, S>& view) {
  return out << detail::array_text<std::remove_const_t<T>>(view);
}

template <class Traits, class T, class S>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const Array<T, S>& array) {
  return out << array.view();
}

/// An AnyArray with no value prints as `None`.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const AnyArray& array) {
  if (!array.has_value()) return out << "None";
  detail::visit_dtype(array.dtype(), [&]<class T>(std::type_identity<T>) { out << array.template as<T>(); });
  return out;
}

}  // namespace fuseflow
