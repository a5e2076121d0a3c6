// How failures are reported: Result where nothing may throw or allocate, Error elsewhere.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "fuseflow/core/config.hpp"

namespace fuseflow {

/// The kind of a failure, with TensorFlow's names and numbers.
enum class Code : std::uint8_t {
  Ok = 0,
  InvalidArgument = 3,
  NotFound = 5,
  ResourceExhausted = 8,
  FailedPrecondition = 9,
  Unimplemented = 12,
};

class FUSEFLOW_SHARED Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  Code code() const noexcept { return code_; }

 private:
  Code code_;
};

namespace detail {

/// Passes the text of one part of a message to `sink`, without allocating. A part is a string, an
/// integer, or a type with an overload of `write_text`.
template <class Sink, class Part>
void write_part(Sink& sink, const Part& part) {
  if constexpr (std::is_convertible_v<const Part&, std::string_view>) {
    sink(std::string_view(part));
  } else if constexpr (std::is_integral_v<Part>) {
    char digits[24];
    sink(std::string_view(digits, std::to_chars(digits, digits + sizeof digits, part).ptr));
  } else {
    write_text(sink, part);
  }
}

struct StringSink {
  FUSEFLOW_NOINLINE void operator()(std::string_view part) { text += part; }
  std::string text;
};

/// The parts, joined.
template <class... Parts>
std::string text(const Parts&... parts) {
  StringSink sink;
  (write_part(sink, parts), ...);
  return std::move(sink.text);
}

/// Throws an Error. Without exceptions, prints the message and aborts.
template <class... Parts>
[[noreturn]] FUSEFLOW_COLD void fail(Code code, const Parts&... parts) {
#if defined(__cpp_exceptions)
  throw Error(code, text(parts...));
#else
  std::fprintf(stderr, "fuseflow: error %d: %s\n", static_cast<int>(code), text(parts...).c_str());
  std::abort();
#endif
}

}  // namespace detail

/// The outcome of a call that neither throws nor allocates: true on success.
class [[nodiscard]] Result {
 public:
  // Success leaves the message buffer untouched, so that it costs two stores.
  Result() noexcept {}  // NOLINT(modernize-use-equals-default)

  /// A failure. A message longer than the buffer is cut short.
  template <class... Parts>
  FUSEFLOW_COLD explicit Result(Code code, const Parts&... parts) noexcept : code_(code) {
    Sink sink{this};
    (detail::write_part(sink, parts), ...);
  }

  Result(const Result& other) noexcept { *this = other; }

  Result& operator=(const Result& other) noexcept {
    if (this == &other) return *this;
    code_ = other.code_;
    length_ = other.length_;
    if (length_ != 0) std::memcpy(message_, other.message_, length_);
    return *this;
  }

  explicit operator bool() const noexcept { return code_ == Code::Ok; }
  Code code() const noexcept { return code_; }

  /// Empty on success.
  std::string message() const { return length_ == 0 ? std::string() : std::string(message_, length_); }

  /// Throws Error on failure.
  void check() const {
    if (code_ != Code::Ok) detail::fail(code_, std::string_view(message_, length_));
  }

 private:
  struct Sink {
    FUSEFLOW_NOINLINE void operator()(std::string_view part) const noexcept {
      const std::size_t room = sizeof result->message_ - result->length_;
      result->length_ += part.copy(result->message_ + result->length_, room);
    }
    Result* result;
  };

  Code code_ = Code::Ok;
  std::size_t length_ = 0;
  char message_[496];
};

}  // namespace fuseflow
