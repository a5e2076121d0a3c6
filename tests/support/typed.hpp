// An operand that records nothing, for testing the types of results without compiling any kernel.
#pragma once

#include <cstdint>
#include <type_traits>

#include "fuseflow/core/build.hpp"
#include "fuseflow/ops/slice.hpp"

namespace support {

struct TypedBuilder;

template <class T, class S>
struct Typed {
  using value_type = T;
  using shape_type = S;
  using builder_type = TypedBuilder;

  constexpr auto operator()(const auto&... indices) const {
    return fuseflow::detail::sliced(*this, indices...);
  }
};

struct TypedBuilder {
  template <class S, class X>
  static constexpr Typed<fuseflow::dtype_t<X>, S> assume(const X& /*value*/) {
    return {};
  }

  template <class T>
  static constexpr Typed<T, fuseflow::Shape<>> symbolic(T /*number*/, const auto& /*beside*/) {
    return {};
  }

  template <class Sig, class S>
  static constexpr Typed<typename Sig::result, S> apply_op(fuseflow::detail::Naming /*naming*/,
                                                           const auto&...) {
    return {};
  }

  template <class Sig, class S>
  static constexpr auto emit_each(const auto&...) {
    return [](int) { return apply_op<Sig, S>({}); };
  }

  template <class Sig, class S>
  static constexpr auto emit_list(const auto&...) {
    return apply_op<Sig, S>({});
  }
};

template <std::int64_t... Extents>
inline constexpr Typed<float, fuseflow::Shape<Extents...>> floats{};

inline constexpr Typed<float, fuseflow::AnyShape> unranked{};

template <std::int64_t... Extents, class X>
constexpr bool has_shape(const X& /*result*/) {
  return std::is_same_v<fuseflow::shape_t<X>, fuseflow::Shape<Extents...>>;
}

template <class X>
constexpr bool is_unranked(const X& /*result*/) {
  return std::is_same_v<fuseflow::shape_t<X>, fuseflow::AnyShape>;
}

}  // namespace support
