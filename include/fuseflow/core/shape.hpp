// Shapes as types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "fuseflow/core/dims.hpp"

namespace fuseflow {

/// A shape of known rank. Each extent is a number or `dyn`.
template <std::int64_t... Extents>
struct Shape {
  static_assert(((Extents >= dyn) && ...), "fuseflow: an extent must be dyn or at least 0");
  static_assert(sizeof...(Extents) <= max_rank, "fuseflow: a shape may have at most 12 axes");

  static constexpr int rank = sizeof...(Extents);
  static constexpr Dims dims = std::initializer_list<std::int64_t>{Extents...};
};

/// A shape whose rank is not known until run time.
struct AnyShape {
  static constexpr int rank = -1;
  static constexpr Dims dims = Dims::unknown();
};

namespace detail {

template <class S>
inline constexpr bool is_shape = std::is_same_v<S, AnyShape>;
template <std::int64_t... Extents>
inline constexpr bool is_shape<Shape<Extents...>> = true;

}  // namespace detail

template <class S>
concept ShapeType = detail::is_shape<S>;

/// The Shape or AnyShape of a tensor, array or view.
template <class X>
using shape_t = typename std::remove_cvref_t<X>::shape_type;

namespace detail {

template <class Holder, std::size_t... Axis>
auto lift_extents(std::index_sequence<Axis...>) -> Shape<Holder::dims[Axis]...>;

template <class Holder>
auto lift_dims() {
  if constexpr (Holder::dims.has_rank()) {
    return decltype(lift_extents<Holder>(std::make_index_sequence<Holder::dims.rank()>{})){};
  } else {
    return AnyShape{};
  }
}

/// The shape type of `Holder::dims`. The value comes wrapped in a type because g++ 12 crashes on
/// dependent template arguments of class type.
template <class Holder>
using ShapeFrom = decltype(lift_dims<Holder>());

template <int Rank>
struct AllDynamic {
  static constexpr Dims dims = Rank < 0 ? Dims::unknown() : Dims::filled(Rank, dyn);
};

/// `Rank` dynamic extents, or AnyShape for a negative rank.
template <int Rank>
using DynamicShape = ShapeFrom<AllDynamic<Rank>>;

template <class Specific, class General>
concept Refines = refines(Specific::dims, General::dims);

template <class A, class B>
concept CompatibleShapes = A::dims.is_compatible_with(B::dims);

}  // namespace detail
}  // namespace fuseflow
