// What a fused function makes of the arguments of a call: views, and scalars of the tensors' dtype.
#pragma once

#include <type_traits>

#include "fuseflow/core/build.hpp"
#include "fuseflow/core/view.hpp"
#include "fuseflow/fuse/tape.hpp"

namespace fuseflow::detail {

/// What has the dtype and shape of an argument that is not a scalar.
template <class X>
struct Described {
  using type = X;
};

template <Viewable X>
struct Described<X> {
  using type = ViewOf<const X>;
};

template <class X>
struct TensorElement {
  using type = dtype_t<typename Described<X>::type>;
};

template <Scalar X>
struct TensorElement<X> {
  using type = void;
};

template <class Literal, class... Candidates>
struct FirstAdopted {
  using type =
      std::conditional_t<Element<Literal>, Literal, std::conditional_t<Real<Literal>, double, std::int64_t>>;
};

template <class Literal, class First, class... Rest>
struct FirstAdopted<Literal, First, Rest...>
    : std::conditional_t<Element<First> && Adopts<Literal, First>, std::type_identity<First>,
                         FirstAdopted<Literal, Rest...>> {};

/// A scalar takes the dtype of the first tensor that keeps its kind, or failing that of the first real
/// scalar.
template <class Literal, class... Arguments>
using AdoptedType = typename FirstAdopted<Literal, typename TensorElement<Arguments>::type...,
                                          std::conditional_t<Real<Arguments>, Arguments, void>...>::type;

/// An argument for the length of a call.
template <class X, class... Arguments>
class Held {
  using Elements = typename Described<X>::type;

 public:
  using Stand = Traced<dtype_t<Elements>, shape_t<Elements>>;

  explicit Held(const X& container) : container_(container) {}

  static constexpr bool fits() { return true; }
  auto view() const { return fuseflow::view(container_); }

 private:
  const X& container_;
};

template <Scalar X, class... Arguments>
class Held<X, Arguments...> {
  using T = AdoptedType<X, Arguments...>;

 public:
  using Stand = Traced<T, Shape<>>;

  explicit Held(X literal) : value_(static_cast<T>(literal)), fits_(detail::fits<T>(literal)) {}

  bool fits() const { return fits_; }
  View<const T, Shape<>> view() const { return fuseflow::view<>(&value_); }

 private:
  T value_;
  bool fits_;
};

/// An output: a container, a view, or a variable for a scalar.
template <class X>
auto output_view(X& output) {
  if constexpr (Scalar<X>) {
    return fuseflow::view<>(&output);
  } else {
    return fuseflow::view(output);
  }
}

}  // namespace fuseflow::detail
