// The dtypes of generated kernels, and the scalar functions that an elementwise op's `device_code` may use.
#pragma once

#include <string_view>

namespace fuseflow::detail::gpu {

inline constexpr std::string_view scalar_prelude = R"cuda(
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;
using i64 = int64;
using u64 = uint64;

template <class T, class Bits>
inline T from_bits(Bits bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

#ifdef __CUDA_ARCH__
inline uint16 half_bits(float value) {
  uint16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
inline float half_value(uint16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
#endif

struct float16 {
  float16() = default;
  explicit float16(float value) : bits(half_bits(value)) {}
  operator float() const { return half_value(bits); }
  uint16 bits;
};

struct bfloat16 {
  bfloat16() = default;
  explicit bfloat16(float value) {
    const uint32 all = from_bits<uint32>(value);
    bits = (value != value ? all | 0x400000 : all + 0x7fff + (all >> 16 & 1)) >> 16;
  }
  operator float() const { return from_bits<float>(uint32(bits) << 16); }
  uint16 bits;
};

template <class T> constexpr bool is_real = false;
template <> constexpr bool is_real<float> = true;
template <> constexpr bool is_real<double> = true;
template <> constexpr bool is_real<float16> = true;
template <> constexpr bool is_real<bfloat16> = true;
template <class T> constexpr bool is_bool = false;
template <> constexpr bool is_bool<bool> = true;
template <class T> struct Complex;
template <class T> constexpr bool is_complex = false;
template <class T> constexpr bool is_complex<Complex<T>> = true;

// As a type whose arithmetic wraps.
template <class T>
inline auto wrap(T x) {
  if constexpr (is_real<T> || is_complex<T>) return +x;
  else if constexpr (sizeof(T) == 8) return uint64(x);
  else return uint32(x);
}

template <class T>
inline T top() {
  if constexpr (is_real<T>) return from_bits<float>(0x7f800000u);
  else return T(-1) < 0 ? T(~0ull >> (65 - 8 * sizeof(T))) : T(-1);
}

template <class T>
inline T bottom() {
  if constexpr (is_real<T>) return -top<T>();
  else return T(~top<T>());
}

inline float least_normal(float) { return from_bits<float>(1u << 23); }
inline double least_normal(double) { return from_bits<double>(1ull << 52); }
inline float real_value(i64 parameter) { return from_bits<float>(parameter); }

// Reals saturate on the way to integers, with 0 for NaN.
template <class T, class From>
inline T convert(From x) {
  if constexpr (is_complex<T> || is_complex<From>) {
    if constexpr (is_complex<T>) return T(x);
    else return convert<T>(x.real);
  } else if constexpr (is_real<From> && !is_real<T> && !is_bool<T>) {
    const auto real = +x;
    const decltype(real) past_top = 2 * decltype(real)(top<T>() / 2 + 1);
    return real != real ? 0 : real >= past_top ? top<T>() : real < bottom<T>() ? bottom<T>() : T(real);
  } else {
    return T(+x);
  }
}

// NaN if either is.
template <class T> inline T maximum(T x, T y) { return x > y || x != x ? x : y; }
template <class T> inline T minimum(T x, T y) { return x < y || x != x ? x : y; }

#if __CUDA_ARCH__ >= 800
template <>
inline float maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
#endif

// For two types, as in `maximum(x, 0)`. The first parameter keeps these out of calls that name a type.
template <int = 0, class X, class Y> inline auto maximum(X x, Y y) { return maximum<decltype(x + y)>(x, y); }
template <int = 0, class X, class Y> inline auto minimum(X x, Y y) { return minimum<decltype(x + y)>(x, y); }

template <class T>
inline T magnitude(T x) {
  if constexpr (is_real<T>) return fabs(x);
  else return x < 0 ? T(-wrap(x)) : x;
}

template <class T>
inline T nearest(T x) {
  if constexpr (is_real<T>) return rint(x);
  else return x;
}

template <class T> inline T sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x; }
template <class T> inline T conjugate(T x) { return x; }
template <class T> inline T sigmoid(T x) { return 1 / (1 + exp(-x)); }
template <class T> inline int shift_distance(T bits) { return bits < 0 ? 0 : minimum<T>(bits, 8 * sizeof(T) - 1); }

// Tells the host that an op has failed. The kernel goes on, and its results are thrown away.
struct Alarm {
  bool operator()() const {
    if (flag != nullptr) *flag = 1;
    return false;
  }
  volatile int* flag;
};

template <class T>
inline T quotient(T x, T y, Alarm fail) {
  if constexpr (is_real<T>) return trunc(x / y);
  else return y == 0 ? T(fail()) : T(-1) < 0 && y == T(-1) ? T(-wrap(x)) : T(x / y);
}

template <class T>
inline T modulo(T x, T y, Alarm fail) {
  if constexpr (is_real<T>) return fmod(x, y);
  else return wrap(x) - wrap(quotient(x, y, fail)) * wrap(y);
}

template <class T> inline bool rounded_up(T remainder, T y) { return remainder != 0 && (remainder < 0) != (y < 0); }

template <class T>
inline T floor_quotient(T x, T y, Alarm fail) {
  if constexpr (is_real<T>) return floor(x / y);
  else return quotient(x, y, fail) - rounded_up(modulo(x, y, fail), y);
}

template <class T>
inline T floor_modulo(T x, T y, Alarm fail) {
  const T remainder = modulo(x, y, fail);
  return rounded_up(remainder, y) ? remainder + y : remainder;
}

template <class T>
inline T power(T x, T y, Alarm fail) {
  if constexpr (is_real<T>) {
    return y == 2 ? x * x : y == 3 ? x * x * x : pow(x, y);
  } else {
    if (y < 0) return fail();
    auto product = wrap(T(1));
    for (auto square = wrap(x); y != 0; y >>= 1, square *= square) product *= y & 1 ? square : 1;
    return product;
  }
}
)cuda";

}  // namespace fuseflow::detail::gpu
