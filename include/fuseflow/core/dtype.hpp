// Element types, at compile time and at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fuseflow/core/error.hpp"

namespace fuseflow {

/// An element type. The numbers are those of TensorFlow's DataType, which has room for the rest.
enum class DType : std::uint8_t {
  Float32 = 1,
  Float64 = 2,
  Int32 = 3,
  UInt8 = 4,
  Int64 = 9,
  Boolean = 10,
};

namespace detail {

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  std::string_view proto_name;
  int bytes;
};

constexpr DTypeInfo info(DType dtype) {
  switch (dtype) {
    case DType::Float32:
      return {dtype, "float32", "DT_FLOAT", 4};
    case DType::Float64:
      return {dtype, "float64", "DT_DOUBLE", 8};
    case DType::Int32:
      return {dtype, "int32", "DT_INT32", 4};
    case DType::UInt8:
      return {dtype, "uint8", "DT_UINT8", 1};
    case DType::Int64:
      return {dtype, "int64", "DT_INT64", 8};
    case DType::Boolean:
      return {dtype, "bool", "DT_BOOL", 1};
  }
  return {dtype, "invalid", "DT_INVALID", 0};
}

template <class T>
inline constexpr DType dtype_or_none = DType{};
template <>
inline constexpr DType dtype_or_none<float> = DType::Float32;
template <>
inline constexpr DType dtype_or_none<double> = DType::Float64;
template <>
inline constexpr DType dtype_or_none<std::int32_t> = DType::Int32;
template <>
inline constexpr DType dtype_or_none<std::uint8_t> = DType::UInt8;
template <>
inline constexpr DType dtype_or_none<std::int64_t> = DType::Int64;
template <>
inline constexpr DType dtype_or_none<bool> = DType::Boolean;

}  // namespace detail

/// A C++ type that tensors can hold.
template <class T>
concept Element = detail::dtype_or_none<std::remove_cv_t<T>> != DType{};

template <Element T>
inline constexpr DType dtype_of = detail::dtype_or_none<std::remove_cv_t<T>>;

/// The element type of a tensor, array or view.
template <class X>
using dtype_t = typename std::remove_cvref_t<X>::value_type;

constexpr std::string_view dtype_name(DType dtype) { return detail::info(dtype).name; }
constexpr int dtype_size(DType dtype) { return detail::info(dtype).bytes; }

inline void write_text(detail::Sink& sink, DType dtype) { sink(dtype_name(dtype)); }

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, DType dtype) {
  return out << dtype_name(dtype);
}

namespace detail {

template <class T>
concept Scalar = std::is_arithmetic_v<T>;
template <class T>
concept Real = std::is_floating_point_v<T>;
template <class T>
concept Integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;
template <class T>
concept Number = Real<T> || Integer<T>;

/// Whether a literal of type From may stand for a To: it keeps its kind, or an integer becomes real.
template <class From, class To>
concept Adopts = (Real<To> && Number<From>) || (Integer<To> && Integer<From>) ||
                 (std::is_same_v<To, bool> && std::is_same_v<From, bool>);

/// Whether an adopted literal keeps its value. Reals round.
template <class To, class From>
constexpr bool fits(From value) {
  if constexpr (Integer<To> && Integer<From>) {
    return std::in_range<To>(+value);
  } else {
    return true;
  }
}

template <DType Wanted, class First, class... Rest>
constexpr auto find_type() {
  if constexpr (dtype_of<First> == Wanted) {
    return First{};
  } else {
    return find_type<Wanted, Rest...>();
  }
}

/// The C++ type of a dtype.
template <DType Wanted>
using TypeOf = decltype(find_type<Wanted, float, double, std::int32_t, std::uint8_t, std::int64_t, bool>());

/// Calls `f(std::type_identity<T>{})` with the C++ type of `dtype`. For printing and converting only:
/// kernels are never chosen this way, or every program would compile them for every dtype.
template <class F>
decltype(auto) visit_dtype(DType dtype, F&& f) {
  switch (dtype) {
    case DType::Float32:
      return f(std::type_identity<float>{});
    case DType::Float64:
      return f(std::type_identity<double>{});
    case DType::Int32:
      return f(std::type_identity<std::int32_t>{});
    case DType::UInt8:
      return f(std::type_identity<std::uint8_t>{});
    case DType::Int64:
      return f(std::type_identity<std::int64_t>{});
    case DType::Boolean:
      return f(std::type_identity<bool>{});
  }
  fail(Code::InvalidArgument, "no dtype has the number ", static_cast<int>(dtype));
}

}  // namespace detail
}  // namespace fuseflow
