// Single elements in messages and text files.
#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>

#include "fuseflow/core/view.hpp"

namespace fuseflow::detail {

/// One element as part of a message, in the fewest digits that read back exactly.
struct ElementText {
  friend void write_text(Sink& sink, const ElementText& self) {
    const RawView view(self.dtype, self.element, {}, {});
    const auto write_real = [&](auto value) {
      char digits[32];
      const std::string_view word(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
      sink(word.substr(0, word.find('(')));  // libc++ adds a NaN's kind, which protobuf cannot read.
    };
    if (self.dtype == DType::Float32) {
      write_real(*view.as<float>());
    } else if (self.dtype == DType::Float64) {
      write_real(*view.as<double>());
    } else if (self.dtype == DType::Boolean) {
      sink(*view.as<bool>() ? "true" : "false");
    } else if (self.dtype == DType::String) {
      sink(*view.as<std::string_view>());
    } else if (self.dtype == DType::UInt64) {
      sink(*view.as<std::uint64_t>());
    } else if (is_integer(self.dtype)) {
      sink(integer_at(view, 0));
    } else {
      sink(self.dtype);
    }
  }

  DType dtype;
  const void* element;
};

}  // namespace fuseflow::detail
