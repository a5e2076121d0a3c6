// How failures are reported: Result where nothing may throw or allocate, Error elsewhere.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fuseflow/core/config.hpp"

namespace fuseflow {

/// The kind of a failure, with TensorFlow's names and numbers.
enum class Code : std::uint8_t {
  Ok = 0,
  InvalidArgument = 3,
  DeadlineExceeded = 4,
  NotFound = 5,
  ResourceExhausted = 8,
  FailedPrecondition = 9,
  Unimplemented = 12,
  Internal = 13,
  Unavailable = 14,
  DataLoss = 15,
};

/// "InvalidArgument" and so on.
constexpr std::string_view code_name(Code code) {
  using enum Code;
  constexpr std::pair<Code, std::string_view> names[] = {{Ok, "Ok"},
                                                         {InvalidArgument, "InvalidArgument"},
                                                         {DeadlineExceeded, "DeadlineExceeded"},
                                                         {NotFound, "NotFound"},
                                                         {ResourceExhausted, "ResourceExhausted"},
                                                         {FailedPrecondition, "FailedPrecondition"},
                                                         {Unimplemented, "Unimplemented"},
                                                         {Internal, "Internal"},
                                                         {Unavailable, "Unavailable"},
                                                         {DataLoss, "DataLoss"}};
  for (const auto& [known, name] : names) {
    if (known == code) return name;
  }
  return "Unknown";
}

/// What fuseflow throws. Its message names the node or the argument, and its `code` is the kind of failure.
class FUSEFLOW_SHARED Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}

  Code code() const noexcept { return code_; }

 private:
  Code code_;
};

namespace detail {

class Sink;

/// A borrowed piece of a message: a string, an integer, or a type with an overload of `write_text`.
/// Messages are lists of these, so that each new one compiles to almost nothing.
class Part {
 public:
  Part(const char* text) : value_(text), write_(write_c_string) {}
  Part(const std::string& text) : value_(&text), write_(write_string) {}
  Part(const std::string_view& text) : value_(&text), write_(write_view) {}

  template <class T>
    requires std::is_integral_v<T> || requires(Sink& sink, const T& value) { write_text(sink, value); }
  Part(const T& value) : value_(&value), write_(write<T>) {}

 private:
  friend Sink;

  template <class T>
  static void write(Sink& sink, const void* value);

  static void write_c_string(Sink& sink, const void* value);
  static void write_string(Sink& sink, const void* value);
  static void write_view(Sink& sink, const void* value);

  const void* value_;
  void (*write_)(Sink&, const void*);
};

/// Where text goes. Only `append` may allocate.
class Sink {
 public:
  using Append = void (*)(void* target, std::string_view text);

  Sink(void* target, Append append) : target_(target), append_(append) {}

  FUSEFLOW_API explicit Sink(std::string& text);

  void operator()(std::initializer_list<Part> parts);
  void operator()(const Part& part) { part.write_(*this, part.value_); }
  void write_integer(std::uint64_t magnitude, bool negative);

 private:
  friend Part;

  void* target_;
  Append append_;
};

template <class T>
void Part::write(Sink& sink, const void* value) {
  const T& typed = *static_cast<const T*>(value);
  if constexpr (std::is_integral_v<T>) {
    const auto bits = static_cast<std::uint64_t>(typed);  // NOLINT(bugprone-signed-char-misuse)
    const bool negative = std::is_signed_v<T> && bits >> 63 != 0;
    sink.write_integer(negative ? -bits : bits, negative);
  } else {
    write_text(sink, typed);
  }
}

[[gnu::cold]] std::string joined(std::initializer_list<Part> parts);

/// The parts, joined.
template <class... Parts>
std::string text(const Parts&... parts) {
  return joined({parts...});
}

[[noreturn, gnu::cold]] void fail_with(Code code, std::initializer_list<Part> parts);

/// Throws an Error. Without exceptions, prints the message and aborts.
template <class... Parts>
[[noreturn]] FUSEFLOW_INLINE void fail(Code code, const Parts&... parts) {
  fail_with(code, {parts...});
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_COLD FUSEFLOW_API void Part::write_c_string(Sink& sink, const void* value) {
  sink.append_(sink.target_, static_cast<const char*>(value));
}

FUSEFLOW_COLD FUSEFLOW_API void Part::write_string(Sink& sink, const void* value) {
  sink.append_(sink.target_, *static_cast<const std::string*>(value));
}

FUSEFLOW_COLD FUSEFLOW_API void Part::write_view(Sink& sink, const void* value) {
  sink.append_(sink.target_, *static_cast<const std::string_view*>(value));
}

FUSEFLOW_API Sink::Sink(std::string& text)
    : Sink(&text, [](void* target, std::string_view more) { *static_cast<std::string*>(target) += more; }) {}

FUSEFLOW_COLD FUSEFLOW_API void Sink::operator()(std::initializer_list<Part> parts) {
  for (const Part& part : parts) (*this)(part);
}

FUSEFLOW_COLD FUSEFLOW_API void Sink::write_integer(std::uint64_t magnitude, bool negative) {
  char digits[21];
  char* first = digits + sizeof digits;
  do {
    *--first = static_cast<char>('0' + magnitude % 10);
  } while ((magnitude /= 10) != 0);
  if (negative) *--first = '-';
  append_(target_, {first, static_cast<std::size_t>(digits + sizeof digits - first)});
}

FUSEFLOW_COLD FUSEFLOW_API std::string joined(std::initializer_list<Part> parts) {
  std::string result;
  Sink{result}(parts);
  return result;
}

FUSEFLOW_COLD FUSEFLOW_API void fail_with(Code code, std::initializer_list<Part> parts) {
#if defined(__cpp_exceptions)
  throw Error(code, joined(parts));
#else
  std::fprintf(stderr, "fuseflow: error %d: %s\n", static_cast<int>(code), joined(parts).c_str());
  std::abort();
#endif
}

#endif

}  // namespace detail

/// The outcome of a call that neither throws nor allocates: true on success.
class [[nodiscard]] Result {
 public:
  // Success leaves the message buffer untouched, so that it costs two stores.
  Result() noexcept {}  // NOLINT(modernize-use-equals-default)

  /// A failure. A message longer than the buffer is cut short.
  template <class... Parts>
  explicit Result(Code code, const Parts&... parts) noexcept : code_(code) {
    detail::Sink(this, append)({parts...});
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
  static void append(void* target, std::string_view text) noexcept {
    Result& result = *static_cast<Result*>(target);
    result.length_ += text.copy(result.message_ + result.length_, sizeof result.message_ - result.length_);
  }

  Code code_ = Code::Ok;
  std::size_t length_ = 0;
  char message_[496];
};

namespace detail {

/// Calls `body`, and gives any Error that it throws, or a lack of memory, as a Result.
template <class Body>
Result result_of(const Body& body) {
#if defined(__cpp_exceptions)
  try {
    body();
  } catch (const Error& error) {
    return Result(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return Result(Code::ResourceExhausted, "out of memory");
  }
#else
  body();
#endif
  return {};
}

}  // namespace detail
}  // namespace fuseflow
