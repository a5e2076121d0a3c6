// Between protobuf's text format and its wire format, so that only the latter needs decoding.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "fuseflow/core/decimal.hpp"
#include "fuseflow/core/utf8.hpp"
#include "fuseflow/graph/node_def.hpp"
#include "fuseflow/graph/proto_writer.hpp"
#include "fuseflow/io/file.hpp"
#include "fuseflow/io/large_stack.hpp"
#include "fuseflow/io/other_formats.hpp"
#include "fuseflow/io/schema.hpp"

namespace fuseflow::detail::proto {

/// TensorFlow numbers a reference to a dtype this much higher.
inline constexpr std::size_t reference_offset = 100;

class TextParser {
 public:
  explicit TextParser(std::string_view source)
      : source_(source), rest_(source.substr(source.starts_with("\xef\xbb\xbf") ? 3 : 0)) {}

  std::string message(Type type, std::string_view closer = {}, int depth = 0) {
    if (depth > max_depth) refuse("messages may nest at most ", max_depth, " deep");
    Writer writer(type);
    for (; closer.empty() ? !at_end() : !skip(closer); skip(",") || skip(";")) {
      if (type >= Type::BundleHeader && skip("[")) {
        typed_contents(type, writer, depth);
        continue;
      }
      const std::string_view name = word("a field's name");
      const Field* field = find_field(type, 0, name);
      if (field == nullptr && type < Type::BundleHeader) refuse("there is no field '", name, "' here");
      if (!skip(":") && field != nullptr && field->type < Type::Graph)
        refuse("expected ':' after '", name, "'");
      if (!skip("[")) {
        value(field, writer, depth);
        continue;
      }
      for (bool is_first = true; !skip("]"); is_first = false) {
        if (!is_first && !skip(",")) refuse("expected ',' or ']'");
        value(field, writer, depth);
      }
    }
    return std::move(writer.data);
  }

 private:
  template <class... Words>
  [[noreturn]] void refuse(const Words&... words) const {
    const std::string_view read = source_.substr(0, source_.size() - rest_.size());
    fail(Code::InvalidArgument, "line ", std::count(read.begin(), read.end(), '\n') + 1, ", column ",
         read.size() - read.rfind('\n'), ": ", words...);
  }

  bool at_end() {
    const auto drop_to = [&](std::size_t end) { rest_.remove_prefix(lesser(end, rest_.size())); };
    for (drop_to(rest_.find_first_not_of(" \t\r\n")); rest_.starts_with('#');
         drop_to(rest_.find_first_not_of(" \t\r\n")))
      drop_to(rest_.find_first_of("\r\n"));
    return rest_.empty();
  }

  bool skip(std::string_view mark) {
    if (at_end() || !rest_.starts_with(mark)) return false;
    rest_.remove_prefix(mark.size());
    return true;
  }

  bool at_string() { return !at_end() && (rest_[0] == '"' || rest_[0] == '\''); }

  std::string_view word(const char* wanted) {
    if (at_end()) refuse("expected ", wanted, ", but the text ends: it may be truncated");
    const std::size_t length = lesser(rest_.find_first_of(" \t\r\n#:;,{}<>[]\"'"), rest_.size());
    if (length == 0) refuse("expected ", wanted, ", but got '", rest_.substr(0, 1), "'");
    return std::exchange(rest_, rest_.substr(length)).substr(0, length);
  }

  /// What an Any holds, after the name of its type in brackets. Only an asset is kept.
  void typed_contents(Type owner, Writer& writer, int depth) {
    static constexpr Field asset{Type::Any, 2, "value", Type::Asset};
    const bool is_asset = word("a type's name").ends_with(".AssetFileDef") && owner == Type::Any;
    if (!skip("]")) refuse("expected ']'");
    skip(":");
    value(is_asset ? &asset : nullptr, writer, depth);
  }

  /// With no field, it only moves past the value.
  void value(const Field* field, Writer& writer, int depth) {
    const Type type = field != nullptr ? field->type : Type::Notes;
    if (type >= Type::Graph) {
      if (const char* closer = skip("{") ? "}" : skip("<") ? ">" : nullptr) {
        std::string inner;
        descend(depth, [&] { inner = message(type, closer, depth + 1); });
        if (type != Type::Notes) writer.bytes(field->name, inner);
      } else if (field != nullptr) {
        refuse("expected '{' after '", field->name, "'");
      } else {
        at_string() ? void(string()) : void(word("a value"));
      }
    } else if (type == Type::Bytes) {
      writer.bytes(field->name, string());
    } else if (type == Type::Float) {
      writer.real(field->name, real<float>());
    } else if (type == Type::Double) {
      writer.real(field->name, real<double>());
    } else {
      writer.integer(field->name, integer(type));
    }
  }

  template <class T>
  T real() {
    const std::string_view given = word("a number");
    std::optional<T> value = parse_real<T>(given);
    if (!value && (given.ends_with('f') || given.ends_with('F')))
      value = parse_real<T>(given.substr(0, given.size() - 1));
    if (!value) refuse("expected a number, but got '", given, "'");
    return *value;
  }

  std::int64_t integer(Type type) {
    const std::string_view given = word("a value");
    if (type == Type::Boolean && (given == "true" || given == "True" || given == "t")) return 1;
    if (type == Type::Boolean && (given == "false" || given == "False" || given == "f")) return 0;
    for (std::size_t number = 0; type == Type::DType && number < dtype_count; ++number) {
      const std::string_view name = dtype_infos[number].proto_name;
      if (given == name || given == text(name, "_REF"))
        return static_cast<std::int64_t>(number + (given == name ? 0 : reference_offset));
    }
    const bool is_negative = given[0] == '-';
    std::string_view digits = given.substr(is_negative ? 1 : 0);
    const int base = digits.starts_with("0x") || digits.starts_with("0X") ? 16
                     : digits.starts_with('0')                            ? 8
                                                                          : 10;
    digits.remove_prefix(base == 16 ? 2 : 0);
    std::uint64_t size = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size, base);
    const bool fits =
        type == Type::Unsigned ? !is_negative : size < (std::uint64_t{1} << 63) + (is_negative ? 1 : 0);
    if (error != std::errc() || end != digits.data() + digits.size() || !fits) {
      refuse("expected ",
             type == Type::DType     ? "a dtype"
             : type == Type::Boolean ? "true or false"
                                     : "an integer of 64 bits",
             ", but got '", given, "'");
    }
    return static_cast<std::int64_t>(is_negative ? -size : size);
  }

  /// Adjacent literals make one string.
  std::string string() {
    if (!at_string()) refuse("expected a quoted string");
    std::string result;
    while (at_string()) {
      const char stops[] = {rest_[0], '\\', '\n', '\0'};
      rest_.remove_prefix(1);
      for (char stop = '\\'; stop == '\\';) {
        const std::size_t end = rest_.find_first_of(stops);
        if (end == rest_.npos || rest_[end] == '\n')
          refuse("a string does not end: the text may be truncated");
        result += rest_.substr(0, end);
        stop = std::exchange(rest_, rest_.substr(end + 1))[end];
        if (stop == '\\') unescape(result);
      }
    }
    return result;
  }

  void unescape(std::string& to) {
    const char letter = rest_.empty() ? ' ' : rest_[0];
    if (const std::size_t simple = std::string_view("abfnrtv\\'\"?").find(letter); simple != rest_.npos) {
      to += "\a\b\f\n\r\t\v\\'\"?"[simple];
      return rest_.remove_prefix(1);
    }
    const std::size_t hex_digits = letter == 'x' || letter == 'X' ? 2
                                   : letter == 'u'                ? 4
                                   : letter == 'U'                ? 8
                                                                  : 0;
    const std::string_view digits = hex_digits > 0 ? rest_.substr(1, hex_digits) : rest_.substr(0, 3);
    std::uint32_t code = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, hex_digits > 0 ? 16 : 8);
    if (error != std::errc() || (hex_digits <= 2 && code > 255)) refuse("a string has a bad escape");
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    hex_digits > 2 ? append_utf8(to, code) : to.push_back(static_cast<char>(code));
  }

  std::string_view source_;
  std::string_view rest_;
};

/// Calls `use` with a message in the wire format, whichever it came in. That of a graph always has control
/// characters, and text never does.
auto with_wire_format(Type type, std::string_view bytes, const auto& use) {
  refuse_other_formats(bytes);
  const bool is_text = std::none_of(bytes.begin(), bytes.end(), [](unsigned char byte) {
    return byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
  });
  const std::string converted = is_text ? TextParser(bytes).message(type) : std::string();
  return guarded([&] { return use(is_text ? converted : bytes); });
}

inline std::string integer_text(Type type, std::int64_t value) {
  const auto number = static_cast<std::uint64_t>(value);
  if (type == Type::Boolean) return value != 0 ? "true" : "false";
  if (type == Type::DType && number < 2 * reference_offset && number % reference_offset < dtype_count &&
      number != reference_offset) {
    return text(dtype_infos[number % reference_offset].proto_name, number > reference_offset ? "_REF" : "");
  }
  return type == Type::Unsigned ? text(number) : text(value);
}

inline void print_message(Reader reader, ProtoWriter& out, int depth = 0) {
  if (depth > max_depth) fail(Code::InvalidArgument, "messages may nest at most ", max_depth, " deep");
  while (reader.next()) {
    const Field& field = reader.field();
    const auto print_real = [&](auto value) {
      out.field(field.name, text(ElementText{dtype_of<decltype(value)>, &value}));
    };
    if (field.type == Type::Notes) continue;
    if (field.type >= Type::Graph) {
      out.open(field.name);
      descend(depth, [&] { print_message(reader.message(), out, depth + 1); });
      out.close();
    } else if (field.type == Type::Bytes) {
      out.string_field(field.name, reader.bytes());
    } else if (field.type == Type::Float) {
      reader.numbers<float>(print_real);
    } else if (field.type == Type::Double) {
      reader.numbers<double>(print_real);
    } else {
      reader.numbers<std::int64_t>(
          [&](std::int64_t value) { out.field(field.name, integer_text(field.type, value)); });
    }
  }
}

}  // namespace fuseflow::detail::proto
