// Positions along an axis, and its extent.
#pragma once

#include <array>
#include <cstdint>

#include "fuseflow/ops/positions.hpp"
#include "fuseflow/ops/sequence.hpp"
#include "fuseflow/ops/shape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <class S, class Axis>
struct PositionsShape {
  static constexpr std::array parameters{Axis::dims, S::dims};
  static constexpr Dims dims = PositionsOp::shape({{}, parameters}).shape;
};

template <class X, std::int64_t Axis>
constexpr int checked_axis() {
  constexpr int axis = normalized_axis(Axis, shape_t<X>::rank);
  static_assert(axis >= 0, "fuseflow: the axis is out of range, or the tensor's type does not know its rank");
  return greater_of(axis, 0);
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The extent of one axis of `x`, as an int32 scalar.
template <Symbolic X, std::int64_t Axis>
constexpr auto extent(const X& x, detail::Ints<Axis> /*axis*/) {
  constexpr int axis = detail::checked_axis<X, Axis>();
  if constexpr (constexpr std::int64_t known = shape_t<X>::dims[axis]; known != dyn) {
    return X::builder_type::symbolic(detail::adopted<std::int32_t>(known), x);
  } else {
    return fuseflow::shape(x)(axis);
  }
}

/// The int32 positions 0, 1, 2 and so on along one axis of `x`, in a shape that broadcasts against `x`.
template <Symbolic X, std::int64_t Axis>
constexpr auto index(const X& x, detail::Ints<Axis> axis) {
  using S =
      detail::ShapeFrom<detail::PositionsShape<shape_t<X>, detail::Ints<detail::checked_axis<X, Axis>()>>>;
  if constexpr (detail::OnTape<X>) {
    const Dims parameters[] = {axis.dims, Dims::unknown()};
    return X::builder_type::template for_shape_of<detail::PositionsOp, std::int32_t, S>(x, parameters);
  } else {
    // A graph gets ops that TensorFlow has.
    const auto one = X::builder_type::symbolic(std::int32_t{1}, x);
    const auto ones = fuseflow::fill(fuseflow::reshape<Shape<1>>(fuseflow::extent(x, axis)), one);
    return fuseflow::reshape<S>(fuseflow::cumsum(ones) - 1);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
