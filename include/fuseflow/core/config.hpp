// The version, compiler attributes and the switch for separate compilation.
#pragma once

#include <cstdint>
#include <type_traits>

#define FUSEFLOW_VERSION_MAJOR 0
#define FUSEFLOW_VERSION_MINOR 1
#define FUSEFLOW_VERSION_PATCH 0

// Without optimisation, inlined calls share no stack slots, and a kernel's frame would grow with its formula.
#if defined(__OPTIMIZE__)
#define FUSEFLOW_INLINE [[gnu::always_inline]] inline
#else
#define FUSEFLOW_INLINE inline
#endif
#define FUSEFLOW_NOINLINE [[gnu::noinline]]
#define FUSEFLOW_COLD [[gnu::cold, gnu::noinline]]

// A function with everything inlined into it. g++ leaves calls behind in a copy that it inlines elsewhere. It
// may also leave the calls of a function that is forced inline, so a kernel's way to Eigen is not forced.
#if defined(__clang__) || defined(__NVCC__)
#define FUSEFLOW_KERNEL [[gnu::flatten]]
#define FUSEFLOW_TOWARD_EIGEN FUSEFLOW_INLINE
#else
#define FUSEFLOW_KERNEL [[gnu::flatten, gnu::noinline]]
#define FUSEFLOW_TOWARD_EIGEN inline
#endif

#define FUSEFLOW_PRAGMA(...) _Pragma(#__VA_ARGS__)

// An array of Packs lives in registers only if every loop over it is unrolled, even at -O2.
#if defined(__NVCC__)
#define FUSEFLOW_UNROLL(count)
#else
#define FUSEFLOW_UNROLL(count) FUSEFLOW_PRAGMA(GCC unroll count)
#endif

// One copy across shared libraries, even under -fvisibility=hidden.
#define FUSEFLOW_SHARED __attribute__((visibility("default")))

// Large non-template functions are declared FUSEFLOW_API and defined under `#if FUSEFLOW_DEFINITIONS`.
// With FUSEFLOW_SEPARATE_COMPILATION, only the file that defines FUSEFLOW_IMPLEMENTATION compiles them.
// One whose definition is also FUSEFLOW_NOINLINE or FUSEFLOW_COLD is declared plainly, or g++ would warn.
//
// A compiler instantiates every template that an inline function uses, even if nothing calls that function.
// So a function that few programs need, and that uses standard containers, is FUSEFLOW_LAZY instead. In a
// header-only build that makes it a template, which costs nothing until a function that is not one calls it.
#if !defined(FUSEFLOW_SEPARATE_COMPILATION)
#define FUSEFLOW_API inline
#define FUSEFLOW_LAZY template <class...>
#define FUSEFLOW_DEFINITIONS 1
#elif defined(FUSEFLOW_IMPLEMENTATION)
#define FUSEFLOW_API
#define FUSEFLOW_LAZY
#define FUSEFLOW_DEFINITIONS 1
#else
#define FUSEFLOW_API
#define FUSEFLOW_LAZY
#define FUSEFLOW_DEFINITIONS 0
#endif

namespace fuseflow::detail {

// std::min and std::max, under names that no platform header defines as macros.
template <class T>
constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T greater_of(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T ceil_div(T count, T divisor) {
  return (count + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T count, T multiple) {
  return ceil_div(count, multiple) * multiple;
}

// Each stores the wrapped result. nvcc cannot run the builtins at compile time.
#if defined(__NVCC__)
constexpr bool product_overflows(std::int64_t a, std::int64_t b, std::int64_t* result) {
  return (*result = static_cast<std::int64_t>(__int128_t{a} * b)) != __int128_t{a} * b;
}

constexpr bool sum_overflows(std::int64_t a, std::int64_t b, std::int64_t* result) {
  return (*result = static_cast<std::int64_t>(__int128_t{a} + b)) != __int128_t{a} + b;
}
#else
constexpr bool product_overflows(std::int64_t a, std::int64_t b, std::int64_t* result) {
  return __builtin_mul_overflow(a, b, result);
}

constexpr bool sum_overflows(std::int64_t a, std::int64_t b, std::int64_t* result) {
  return __builtin_add_overflow(a, b, result);
}
#endif

/// A static_assert condition that fails only when its template is instantiated.
template <class...>
inline constexpr bool never = false;

/// A class that few programs need is a template on `Lazy`, which is always void, for the same reason that a
/// function is FUSEFLOW_LAZY. Its members of type `Postponed<Lazy, T>` are T's, instantiated along with it.
template <class Lazy, class T>
using Postponed = std::enable_if_t<std::is_void_v<Lazy>, T>;

}  // namespace fuseflow::detail
