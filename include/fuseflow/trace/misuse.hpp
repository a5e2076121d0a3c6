// What a traced value cannot do, as it has no elements while its function is traced.
#pragma once

#include <concepts>
#include <cstdint>

// A namespace to itself, so that argument-dependent lookup finds nothing of `detail`.
namespace fuseflow::detail::traced {

/// A use of any member is an error at the user's own line, which says what to write instead. The members have
/// bodies so that tracing goes on, and adds no further errors.
template <class Value>
struct Misuses {
#if !defined(__NVCC__)
  template <std::same_as<bool> T>
  __attribute__((unavailable(
      "fuseflow: a fused function cannot branch on its data; use where(condition, x, y)"))) constexpr explicit
  operator T() const {
    return {};
  }

  template <std::same_as<double> T>
  __attribute__((unavailable(
      "fuseflow: a traced value is not a number; call fuseflow's op, such as sin(x) for std::sin(x), and "
      "include <fuseflow/ops/all.hpp> for the rarer ones"))) constexpr
  operator T() const {
    return {};
  }

  __attribute__((
      unavailable("fuseflow: index a traced value with parentheses, such as x(0)"))) constexpr Value
  operator[](std::int64_t /*index*/) const {
    return static_cast<const Value&>(*this);
  }
#endif
};

}  // namespace fuseflow::detail::traced
