// C++ spellings: of types, ops, numbers and the text that comes from a model.
#pragma once

#include <fuseflow/core/op.hpp>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace runner::compiler {

using namespace fuseflow;          // NOLINT(google-build-using-namespace)
using namespace fuseflow::detail;  // NOLINT(google-build-using-namespace)

/// A string literal in ASCII. It is safe within a comment too, as it has no line break and no end of one.
inline std::string quoted(std::string_view words) {
  std::string literal = "\"";
  for (const char letter : words) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte >= ' ' && byte <= '~' && std::string_view("\"\\?*").find(letter) == std::string_view::npos) {
      literal += letter;
    } else {
      literal += text("\\", byte / 64, byte / 8 % 8, byte % 8);
    }
  }
  return literal + '"';
}

inline std::string type_name(DType dtype) {
  static const std::map<DType, std::string> others{{DType::Float32, "float"},
                                                   {DType::Float64, "double"},
                                                   {DType::Boolean, "bool"},
                                                   {DType::Float16, "Half"},
                                                   {DType::BFloat16, "BFloat16"},
                                                   {DType::String, "std::string_view"},
                                                   {DType::Complex64, "std::complex<float>"},
                                                   {DType::Complex128, "std::complex<double>"}};
  return is_integer(dtype) ? text("std::", dtype, "_t") : others.at(dtype);
}

inline std::string number_text(std::int64_t number) {
  return number == std::numeric_limits<std::int64_t>::min() ? "INT64_MIN" : text(number);
}

/// `spell(item)` for each, with commas between.
inline std::string listed_with(const auto& items, const auto& spell) {
  std::string all;
  for (const auto& item : items) all += text(all.empty() ? "" : ", ", spell(item));
  return all;
}

/// The form with one part in place of each `$`.
inline std::string filled(std::string_view form, std::initializer_list<std::string> parts) {
  std::string whole;
  for (const std::string& part : parts) {
    const std::size_t hole = form.find('$');
    whole.append(form.substr(0, hole)).append(part);
    form.remove_prefix(hole + 1);
  }
  return whole.append(form);
}

inline std::string shape_type(const Dims& shape) {
  if (!shape.has_rank()) return "AnyShape";
  return text("Shape<",
              listed_with(shape, [](std::int64_t extent) { return extent == dyn ? "dyn" : text(extent); }),
              ">");
}

inline bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// The type of an op, without its namespaces, and the headers that define its parts.
struct OpName {
  std::string type;
  std::set<std::string_view> headers;
};

/// Nothing unless the op is one of those that need no Graph.
inline std::optional<OpName> name_of(const OpDef& def) {
  static const std::map<std::string_view, std::string_view> headers{
#include "op_headers.inc"
  };
  constexpr std::string_view lead = "Op = ";
  std::string_view rest = def.source;
  rest.remove_prefix(lesser(rest.find(lead), rest.size()));
  rest = rest.substr(lesser(lead.size(), rest.size()), rest.rfind(']') - lead.size());
  OpName name;
  while (!rest.empty()) {
    const auto length =
        static_cast<std::size_t>(std::find_if_not(rest.begin(), rest.end(), is_word_letter) - rest.begin());
    const std::string_view word = rest.substr(0, greater_of<std::size_t>(length, 1));
    rest.remove_prefix(word.size());
    const bool is_scope = rest.starts_with("::"),
               is_type = std::isupper(static_cast<unsigned char>(word[0])) != 0;
    if (is_scope && !is_type && word != "std") {
      rest.remove_prefix(2);
      continue;
    }
    const auto header = headers.find(word);
    if (header != headers.end()) name.headers.insert(header->second);
    if (header == headers.end() && (name.type.empty() || word.ends_with("Op") || word.ends_with("Rule")))
      return std::nullopt;
    name.type += word;
  }
  return name.type.empty() ? std::nullopt : std::optional(name);
}

/// Whether it can name a namespace of the program's own.
inline bool is_free_identifier(std::string_view word) {
  static constexpr std::string_view taken =
      " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
      "char32_t class compl concept"
      " const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default "
      "delete do double"
      " dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable "
      "namespace new noexcept"
      " not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
      "return short signed sizeof"
      " static static_assert static_cast struct switch template this thread_local throw true try typedef "
      "typeid typename union"
      " unsigned using virtual void volatile wchar_t while xor xor_eq main std fuseflow ";
  return !word.empty() && std::isdigit(static_cast<unsigned char>(word[0])) == 0 &&
         std::all_of(word.begin(), word.end(), is_word_letter) &&
         taken.find(text(" ", word, " ")) == std::string_view::npos;
}

}  // namespace runner::compiler
