// What a fused function makes of the arguments of a call: views, and scalars that have no dtype yet.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/core/build.hpp"
#include "fuseflow/core/view.hpp"
#include "fuseflow/fuse/prologue.hpp"

namespace fuseflow::detail {

template <class X>
concept Data = Viewable<const X> || Scalar<X> || ComplexNumber<X>;

/// The headers of interop/ specialise it for other libraries' expressions: see interop/expression.hpp.
template <class X>
struct ExpressionAdapter;

template <class X>
concept Unevaluated = !Data<X> && requires { typename ExpressionAdapter<X>::Element; };

/// What has the dtype and shape of an argument that is not a scalar.
template <class X>
struct Described {
  using type = X;
};

template <Viewable X>
struct Described<X> {
  using type = ViewOf<const X>;
};

template <ComplexNumber X>
struct Described<X> {
  using type = View<const X, Shape<>>;
};

template <class X>
struct ElementOf {
  using type = dtype_t<typename Described<X>::type>;
};

template <Scalar X>
struct ElementOf<X> {
  using type = X;
};

/// The dtype in which a scalar argument waits. It holds the scalar, and makes arithmetic on it as exact as
/// the call's other arguments could need.
template <class X, class... Arguments>
auto held_type() {
  if constexpr (Real<X>) {
    constexpr bool is_double =
        sizeof(X) > 4 || (std::is_same_v<typename ElementOf<Arguments>::type, double> || ...);
    return std::conditional_t<is_double, double, float>{};
  } else if constexpr (Integer<X>) {
    return std::conditional_t<std::is_unsigned_v<X> && sizeof(X) == 8, std::uint64_t, std::int64_t>{};
  } else {
    return bool{};
  }
}

/// An argument for the length of a call.
template <class X, class... Arguments>
class Held {
  using Elements = typename Described<X>::type;
  using Plain = Traced<dtype_t<Elements>, shape_t<Elements>>;

 public:
  using Stand = std::conditional_t<is_loose<X>, Loose<Plain>, Plain>;

  explicit Held(const X& container) : container_(container) {}

  auto view() const {
    if constexpr (ComplexNumber<X>) {
      return fuseflow::view<>(&container_);
    } else {
      return fuseflow::view(container_);
    }
  }

 private:
  const X& container_;
};

template <Scalar X, class... Arguments>
class Held<X, Arguments...> {
  using T = decltype(held_type<X, Arguments...>());

 public:
  using Stand = std::conditional_t<Number<T>, Loose<Traced<T, Shape<>>>, Traced<T, Shape<>>>;

  constexpr explicit Held(X scalar)
      : value_(static_cast<T>(scalar)) {}  // NOLINT(bugprone-signed-char-misuse)

  constexpr T value() const { return value_; }
  View<const T, Shape<>> view() const { return fuseflow::view<>(&value_); }

 private:
  T value_;
};

/// Function, with its loose results in the dtypes of their outputs.
template <class Function, class... Ts>
struct Delivering {
  constexpr auto operator()(auto... arguments) const {
    return std::apply([](const auto&... results) { return std::tuple{settled<Ts>(results)...}; },
                      as_tuple(Function{}(arguments...)));
  }
};

template <class Results, class Views>
inline constexpr bool outputs_settle = false;

template <class... Results, class... Views>
  requires(sizeof...(Results) == sizeof...(Views))
inline constexpr bool outputs_settle<std::tuple<Results...>, std::tuple<Views...>> =
    (Settles<Results, dtype_t<Views>> || ...);

template <class Function, class... Arguments>
using TraceOn = Trace<Function, typename Held<Arguments, Arguments...>::Stand...>;

template <class Function, class... Arguments, class... Views>
auto trace_for(std::tuple<Views...>* /*outputs*/) {
  using Source = TraceOn<Function, Arguments...>;
  if constexpr (outputs_settle<typename Source::Results, std::tuple<Views...>>) {
    return Hoisted<TraceOn<Delivering<Function, dtype_t<Views>...>, Arguments...>>{};
  } else {
    return Hoisted<Source>{};
  }
}

/// What a call runs. `Views` is a tuple of its outputs, which is empty if it allocates them.
template <class Function, class Views, class... Arguments>
using TraceFor = decltype(trace_for<Function, Arguments...>(static_cast<Views*>(nullptr)));

/// An output: a container, a view, or a variable for a scalar.
template <class X>
auto output_view(X& output) {
  if constexpr (Scalar<X> || ComplexNumber<X>) {
    return fuseflow::view<>(&output);
  } else {
    return fuseflow::view(output);
  }
}

/// `std::tie(a, b)` or a tuple of views, as opposed to one output that happens to be a std::array.
template <class X>
concept OutputList = TupleLike<X> && !Viewable<X>;

template <class Outputs>
auto output_views(Outputs& outputs) {
  if constexpr (OutputList<std::remove_const_t<Outputs>>) {
    return std::apply([](auto&... each) { return std::tuple{output_view(each)...}; }, outputs);
  } else {
    return std::tuple{output_view(outputs)};
  }
}

}  // namespace fuseflow::detail
