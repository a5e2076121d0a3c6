// Weakly typed values, which take their dtype where they are used: the scalar arguments of a fused function,
// and all that is computed from them alone. Until then they are held in a dtype that loses nothing.
#pragma once

#include <cstdint>
#include <type_traits>

#include "fuseflow/core/dtype.hpp"
#include "fuseflow/core/shape.hpp"

namespace fuseflow::detail {

// A namespace to itself, so that argument-dependent lookup finds nothing of `detail`.
namespace loose {

/// The symbolic value X, which an op may convert to the dtype of a tensor beside it.
template <class X>
struct [[nodiscard]] Loose : X {
  constexpr explicit Loose(const X& value) : X(value) {}
  Loose(const Loose&) = default;
  Loose& operator=(const Loose&) & = default;

  /// This lets a scalar argument start a recurrence: `h = a * h + x(i)`.
  template <class Y>
    requires(Adopts<dtype_t<Y>, dtype_t<X>> && Refines<shape_t<Y>, shape_t<X>>)
  constexpr Loose& operator=(const Y& value) & {
    static_cast<X&>(*this) = X::builder_type::template settle<dtype_t<X>>(value);
    return *this;
  }

  constexpr const X& firm() const { return *this; }
};

}  // namespace loose

using loose::Loose;

template <class X>
inline constexpr bool is_loose = false;
template <class X>
inline constexpr bool is_loose<Loose<X>> = true;

template <class... Xs>
concept AnyLoose = (is_loose<Xs> || ...);

/// An operand that decides the dtype of the others. A condition does not.
template <class X>
concept Firm = !is_loose<X> && !std::is_same_v<typename X::value_type, bool>;

/// A loose value that an op would have to convert to dtype T.
template <class X, class T>
concept Settles = is_loose<X> && !std::is_same_v<dtype_t<X>, T> && Adopts<dtype_t<X>, T>;

/// Converts `x` to dtype T if it is loose and can take that dtype.
template <class T, class X>
constexpr auto settled(const X& x) {
  if constexpr (Settles<X, T>) {
    return Loose(X::builder_type::template settle<T>(x.firm()));
  } else {
    return x;
  }
}

/// An op's result, which is loose unless one of the operands is firm.
template <class... Xs, class Result>
constexpr auto loosened(const Result& result) {
  if constexpr (!(Firm<Xs> || ...) && Number<dtype_t<Result>>) {
    return Loose<Result>(result);
  } else {
    return result;
  }
}

template <class X>
struct NumberType {
  using type = X;
};

template <class X>
struct NumberType<Loose<X>> {
  using type = dtype_t<X>;
};

template <class First, class... Rest>
auto first_firm_type() {
  if constexpr (Firm<First>) {
    return dtype_t<First>{};
  } else {
    return first_firm_type<Rest...>();
  }
}

/// Whether all the loose operands have dtype T, and all the literals can take it.
template <class T, class... Xs>
inline constexpr bool all_hold =
    ((is_loose<Xs> ? std::is_same_v<typename NumberType<Xs>::type, T> : Adopts<Xs, T>) && ...);

template <class Op, class... Xs>
auto shared_type() {
  if constexpr ((Firm<Xs> || ...)) {
    return first_firm_type<Xs...>();
  } else if constexpr (all_hold<float, Xs...>) {
    return float{};
  } else if constexpr ((Real<typename NumberType<Xs>::type> || ...) || !Op::template accepts<std::int64_t>) {
    return double{};
  } else if constexpr (all_hold<std::uint64_t, Xs...> && !Op::negates) {
    return std::uint64_t{};
  } else {
    return std::int64_t{};
  }
}

/// The dtype in which Op works on operands of which some are loose: that of a firm one, or else one that
/// holds them all.
template <class Op, class... Xs>
using SharedType = decltype(shared_type<Op, Xs...>());

/// Whether some operands must be `settled` to their SharedType before Op can take them.
template <class Op, class... Xs>
concept Unsettled = AnyLoose<Xs...> && (Settles<Xs, SharedType<Op, Xs...>> || ...);

}  // namespace fuseflow::detail
