// Element types, at compile time and at run time.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fuseflow/core/error.hpp"
#include "fuseflow/core/half.hpp"

namespace fuseflow {

/// An element type. The numbers are those of TensorFlow's DataType, which has room for the rest.
enum class DType : std::uint8_t {
  Float32 = 1,
  Float64 = 2,
  Int32 = 3,
  UInt8 = 4,
  Int16 = 5,
  Int8 = 6,
  String = 7,  ///< std::string_view
  Complex64 = 8,
  Int64 = 9,
  Boolean = 10,
  BFloat16 = 14,
  UInt16 = 17,
  Complex128 = 18,
  Float16 = 19,
  Resource = 20,  ///< The handle of a variable, a table, a TensorArray or a stack. It has no C++ type.
  Variant = 21,   ///< A list of tensors, as TensorFlow 2 has them. No array holds one.
  UInt32 = 22,
  UInt64 = 23,
};

namespace detail {

struct DTypeInfo {
  std::string_view name = "unsupported";
  std::string_view proto_name = {};
  int bytes = 0;  ///< 0 if no array can hold it.
};

/// By number.
inline constexpr DTypeInfo dtype_infos[] = {{"invalid", "DT_INVALID"},
                                            {"float32", "DT_FLOAT", 4},
                                            {"float64", "DT_DOUBLE", 8},
                                            {"int32", "DT_INT32", 4},
                                            {"uint8", "DT_UINT8", 1},
                                            {"int16", "DT_INT16", 2},
                                            {"int8", "DT_INT8", 1},
                                            {"string", "DT_STRING", sizeof(std::string_view)},
                                            {"complex64", "DT_COMPLEX64", 8},
                                            {"int64", "DT_INT64", 8},
                                            {"bool", "DT_BOOL", 1},
                                            {"qint8", "DT_QINT8"},
                                            {"quint8", "DT_QUINT8"},
                                            {"qint32", "DT_QINT32"},
                                            {"bfloat16", "DT_BFLOAT16", 2},
                                            {"qint16", "DT_QINT16"},
                                            {"quint16", "DT_QUINT16"},
                                            {"uint16", "DT_UINT16", 2},
                                            {"complex128", "DT_COMPLEX128", 16},
                                            {"float16", "DT_HALF", 2},
                                            {"resource", "DT_RESOURCE", 8},
                                            {"variant", "DT_VARIANT"},
                                            {"uint32", "DT_UINT32", 4},
                                            {"uint64", "DT_UINT64", 8},
                                            {"float8_e5m2", "DT_FLOAT8_E5M2"},
                                            {"float8_e4m3fn", "DT_FLOAT8_E4M3FN"},
                                            {"float8_e4m3fnuz", "DT_FLOAT8_E4M3FNUZ"},
                                            {"float8_e4m3b11fnuz", "DT_FLOAT8_E4M3B11FNUZ"},
                                            {"float8_e5m2fnuz", "DT_FLOAT8_E5M2FNUZ"},
                                            {"int4", "DT_INT4"},
                                            {"uint4", "DT_UINT4"},
                                            {}};

inline constexpr std::size_t dtype_count = sizeof dtype_infos / sizeof(DTypeInfo) - 1;

constexpr const DTypeInfo& info(DType dtype) {
  return dtype_infos[lesser(static_cast<std::size_t>(dtype), dtype_count)];
}

constexpr bool is_integer(DType dtype) {
  return info(dtype).bytes > 0 &&
         (info(dtype).name.starts_with("int") || info(dtype).name.starts_with("uint"));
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
inline constexpr DType dtype_or_none<std::int16_t> = DType::Int16;
template <>
inline constexpr DType dtype_or_none<std::int8_t> = DType::Int8;
template <>
inline constexpr DType dtype_or_none<std::string_view> = DType::String;
template <>
inline constexpr DType dtype_or_none<std::complex<float>> = DType::Complex64;
template <>
inline constexpr DType dtype_or_none<std::int64_t> = DType::Int64;
template <>
inline constexpr DType dtype_or_none<bool> = DType::Boolean;
template <>
inline constexpr DType dtype_or_none<BFloat16> = DType::BFloat16;
template <>
inline constexpr DType dtype_or_none<std::uint16_t> = DType::UInt16;
template <>
inline constexpr DType dtype_or_none<std::complex<double>> = DType::Complex128;
template <>
inline constexpr DType dtype_or_none<Half> = DType::Float16;
template <>
inline constexpr DType dtype_or_none<std::uint32_t> = DType::UInt32;
template <>
inline constexpr DType dtype_or_none<std::uint64_t> = DType::UInt64;

}  // namespace detail

/// A C++ type that tensors can hold.
template <class T>
concept Element = detail::dtype_or_none<std::remove_cv_t<T>> != DType{};

template <Element T>
inline constexpr DType dtype_of = detail::dtype_or_none<std::remove_cv_t<T>>;

/// The element type of a tensor, array or view.
template <class X>
using dtype_t = typename std::remove_cvref_t<X>::value_type;

/// NumPy's name for a dtype, such as "float32".
constexpr std::string_view dtype_name(DType dtype) { return detail::info(dtype).name; }

/// The size of one element in bytes.
constexpr int dtype_size(DType dtype) { return detail::info(dtype).bytes; }

/// Lets an error message include a dtype.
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

template <class T>
concept ComplexNumber = std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;
template <class T>
concept Narrow = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;
template <class T>
concept Text = std::is_same_v<T, std::string_view>;

/// The type that ops on T's compute in.
template <class T>
using Widened = std::conditional_t<Narrow<T>, float, T>;

/// The bytes that a T takes in a register. A complex number has one for each part.
template <class T>
inline constexpr int lane_bytes = static_cast<int>(sizeof(T)) / (ComplexNumber<T> ? 2 : 1);

constexpr bool is_complex(DType dtype) { return dtype == DType::Complex64 || dtype == DType::Complex128; }

/// Whether a literal of type From may stand for a To: it keeps its kind, or moves up from integer to real to
/// complex.
template <class From, class To>
concept Adopts = ((Real<Widened<To>> || ComplexNumber<To>) && Number<From>) ||
                 (Integer<To> && Integer<From>) || std::is_same_v<To, From>;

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

/// The C++ type of a dtype that fits in a Pack.
template <DType Wanted>
using TypeOf = decltype(find_type<Wanted, float, double, std::int32_t, std::uint8_t, std::int64_t, bool,
                                  std::int8_t, std::int16_t, std::uint16_t, std::uint32_t, std::uint64_t,
                                  Half, BFloat16, std::complex<float>, std::complex<double>>());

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
    case DType::Int16:
      return f(std::type_identity<std::int16_t>{});
    case DType::Int8:
      return f(std::type_identity<std::int8_t>{});
    case DType::String:
      return f(std::type_identity<std::string_view>{});
    case DType::Complex64:
      return f(std::type_identity<std::complex<float>>{});
    case DType::Int64:
      return f(std::type_identity<std::int64_t>{});
    case DType::Boolean:
      return f(std::type_identity<bool>{});
    case DType::BFloat16:
      return f(std::type_identity<BFloat16>{});
    case DType::UInt16:
      return f(std::type_identity<std::uint16_t>{});
    case DType::Complex128:
      return f(std::type_identity<std::complex<double>>{});
    case DType::Float16:
      return f(std::type_identity<Half>{});
    case DType::UInt32:
      return f(std::type_identity<std::uint32_t>{});
    case DType::UInt64:
      return f(std::type_identity<std::uint64_t>{});
    default:
      fail(Code::InvalidArgument, "the elements of a ", dtype, " tensor have no values");
  }
}

}  // namespace detail
}  // namespace fuseflow
