// Complex numbers in generated kernels, with the functions that an op's `device_code` may apply to them.
#pragma once

#include <string_view>

namespace fuseflow::detail::gpu {

inline constexpr std::string_view complex_prelude = R"cuda(
template <class T>
struct Complex {
  Complex() = default;
  Complex(T real_part, T imaginary_part) : real(real_part), imag(imaginary_part) {}
  template <class Number> Complex(Number x) : real(+x), imag(0) {}
  template <class Other> Complex(Complex<Other> z) : real(z.real), imag(z.imag) {}

  friend Complex operator+(Complex z) { return z; }
  friend Complex operator-(Complex z) { return {-z.real, -z.imag}; }
  friend Complex operator+(Complex a, Complex b) { return {a.real + b.real, a.imag + b.imag}; }
  friend Complex operator-(Complex a, Complex b) { return {a.real - b.real, a.imag - b.imag}; }
  friend bool operator==(Complex a, Complex b) { return a.real == b.real && a.imag == b.imag; }
  friend bool operator!=(Complex a, Complex b) { return !(a == b); }

  friend Complex operator*(Complex a, Complex b) {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }

  // Smith's method, which squares nothing.
  friend Complex operator/(Complex a, Complex b) {
    if (fabs(b.imag) > fabs(b.real)) a = {a.imag, -a.real}, b = {b.imag, -b.real};
    if (b.imag == 0) return {a.real / b.real, a.imag / b.real};
    const T slope = fabs(b.imag) == top<T>() ? copysign(T(1), b.imag * b.real) : b.imag / b.real;
    const T size = b.imag * slope + b.real;
    return {(a.imag * slope + a.real) / size, (a.imag - a.real * slope) / size};
  }

  T real, imag;
};

using complex64 = Complex<float>;
using complex128 = Complex<double>;

// The sum is scaled down once it would overflow.
template <class T>
struct Mean<Complex<T>, false> {
  static Mean of(Complex<T> z) { return {z}; }
  complex128 small() const { return is_scaled ? sum : complex128(sum.real * 0x1p-64, sum.imag * 0x1p-64); }

  Mean operator+(Mean other) const {
    const complex128 plain = sum + other.sum;
    const bool fits = fabs(plain.real) < top<double>() && fabs(plain.imag) < top<double>();
    return fits && !is_scaled && !other.is_scaled ? Mean{plain} : Mean{small() + other.small(), true};
  }

  Complex<T> result(u64 count) const {
    const double scale = is_scaled ? 0x1p64 : 1;
    return complex128(sum.real / count * scale, sum.imag / count * scale);
  }

  complex128 sum;
  bool is_scaled;
};

template <class T> inline Complex<T> conjugate(Complex<T> z) { return {z.real, -z.imag}; }
template <class T> inline Complex<T> times_i(Complex<T> z) { return {-z.imag, z.real}; }
template <class T> inline Complex<T> sign(Complex<T> z) { return z == 0 ? z : z / hypot(z.real, z.imag); }

// The functions below have the C library's limits at zeros and infinities.

// A product in which 0 wins over an infinity, and over the NaN that is the sine of one.
template <class T> inline T scaled(T size, T share) { return share == 0 ? share : size == 0 && share != share ? size : size * share; }

// exp(z) times `factor`. The size comes in two halves, as it may overflow where the parts do not.
template <class T>
inline Complex<T> scaled_exp(Complex<T> z, T factor) {
  if (z.real == top<T>() && !(fabs(z.imag) < top<T>())) return {z.real, sin(z.imag)};  // At any angle.
  const T root = exp(z.real / 2);
  return {scaled(root, scaled(root * factor, cos(z.imag))), scaled(root, scaled(root * factor, sin(z.imag)))};
}

template <class T> inline Complex<T> exp(Complex<T> z) { return scaled_exp(z, T(1)); }

template <class T>
inline Complex<T> expm1(Complex<T> z) {
  if (fabs(z.real) > 1) return exp(z) - 1;
  const T half = sin(z.imag / 2);
  return {expm1(z.real) * cos(z.imag) - 2 * half * half, exp(z).imag};
}

template <class T>
inline Complex<T> log1p(Complex<T> z) {
  const bool is_small = fabs(z.real) < T(0.5) && fabs(z.imag) < 1;
  return {is_small ? log1p(z.real * (2 + z.real) + z.imag * z.imag) / 2 : log(hypot(1 + z.real, z.imag)),
          atan2(z.imag, 1 + z.real)};
}

template <class T> inline Complex<T> log(Complex<T> z) { return {log(hypot(z.real, z.imag)), atan2(z.imag, z.real)}; }

template <class T>
inline Complex<T> sqrt(Complex<T> z) {
  if (fabs(z.imag) == top<T>()) return {top<T>(), z.imag};
  const T larger = sqrt(fabs(z.real) / 2 + hypot(z.real / 2, z.imag / 2));
  const T smaller = larger == 0 ? 0 : fabs(z.imag) / (2 * larger);
  return z.real >= 0 ? Complex<T>(larger, copysign(smaller, z.imag)) : Complex<T>(smaller, copysign(larger, z.imag));
}

template <class T> inline Complex<T> rsqrt(Complex<T> z) { return 1 / sqrt(z); }

template <class T>
inline Complex<T> power(Complex<T> x, Complex<T> y, Alarm) {
  return y == 0 ? complex128(1) : x == 0 && y.real > 0 ? complex128(0) : exp(complex128(y) * log(complex128(x)));
}

template <class T>
inline Complex<T> sinh(Complex<T> z) {
  if (fabs(z.real) > 40) return z.real > 0 ? scaled_exp(z, T(0.5)) : -scaled_exp(-z, T(0.5));
  return {scaled(sinh(z.real), cos(z.imag)), cosh(z.real) * sin(z.imag)};
}

template <class T>
inline Complex<T> cosh(Complex<T> z) {
  if (fabs(z.real) > 40) return scaled_exp(z.real > 0 ? z : -z, T(0.5));
  return {cosh(z.real) * cos(z.imag), scaled(sinh(z.real), sin(z.imag))};
}

template <class T>
inline Complex<T> tanh(Complex<T> z) {
  if (fabs(z.real) == top<T>()) return copysign(T(1), z.real);
  if (z.real == 0) return {z.real, tan(z.imag)};
  const T real = tanh(z.real), imag = tan(z.imag), flat = 1 / cosh(z.real), size = 1 + real * imag * real * imag;
  return {real * (1 + imag * imag) / size, imag * flat * flat / size};
}

template <class T> inline Complex<T> sigmoid(Complex<T> z) { return z.real < 0 ? exp(z) / (1 + exp(z)) : 1 / (1 + exp(-z)); }

// Whether 1 is lost beside z, so that the inverse functions take their asymptotes.
template <class T> inline bool is_far(Complex<T> z) { return fabs(z.real) > T(1e9) || fabs(z.imag) > T(1e9); }
template <class T> inline T far_rise(Complex<T> z) { return copysign(log(hypot(z.real / 2, z.imag / 2)) + log(T(4)), z.imag); }

// Kahan's forms, which put each branch cut where the sign of a zero says.
template <class T>
inline Complex<T> asin(Complex<T> z) {
  if (is_far(z)) return {atan2(z.real, fabs(z.imag)), far_rise(z)};
  const Complex<T> a = sqrt(Complex<T>(1 - z.real, -z.imag)), b = sqrt(Complex<T>(1 + z.real, z.imag));
  return {atan2(z.real, (a * b).real), asinh((conjugate(a) * b).imag)};
}

template <class T>
inline Complex<T> acos(Complex<T> z) {
  if (is_far(z)) return {atan2(fabs(z.imag), z.real), -far_rise(z)};
  const Complex<T> a = sqrt(Complex<T>(1 - z.real, -z.imag)), b = sqrt(Complex<T>(1 + z.real, z.imag));
  return {2 * atan2(a.real, b.real), asinh((conjugate(b) * a).imag)};
}

template <class T> inline Complex<T> acosh(Complex<T> z) { return {fabs(acos(z).imag), copysign(acos(z).real, z.imag)}; }

template <class T>
inline Complex<T> atanh(Complex<T> z) {
  return is_far(z) ? Complex<T>((1 / z).real, copysign(acos(T(0)), z.imag)) : (log1p(z) - log1p(-z)) / 2;
}

template <class T> inline Complex<T> sin(Complex<T> z) { return -times_i(sinh(times_i(z))); }
template <class T> inline Complex<T> cos(Complex<T> z) { return cosh(times_i(z)); }
template <class T> inline Complex<T> tan(Complex<T> z) { return -times_i(tanh(times_i(z))); }
template <class T> inline Complex<T> asinh(Complex<T> z) { return -times_i(asin(times_i(z))); }
template <class T> inline Complex<T> atan(Complex<T> z) { return -times_i(atanh(times_i(z))); }
)cuda";

}  // namespace fuseflow::detail::gpu
