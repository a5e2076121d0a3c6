// Elementwise and reducing kernels for a graph's complex numbers and strings. They are Calls, and do not
// fuse.
#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

/// Calls `visit(offsets)` for each element of `shape` in row-major order, with its offset under each of
/// `strides`.
template <std::size_t Count>
void for_each_offsets(const Dims& shape, const Dims (&strides)[Count], const auto& visit) {
  Dims index = Dims::filled(shape.rank(), 0);
  std::int64_t offsets[Count] = {};
  for (std::int64_t left = shape.num_elements(); left > 0; --left) {
    visit(offsets);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      const bool wraps = ++index[axis] == shape[axis];
      for (std::size_t i = 0; i < Count; ++i) offsets[i] += strides[i][axis] * (wraps ? 1 - shape[axis] : 1);
      if (!wraps) break;
      index[axis] = 0;
    }
  }
}

/// The strides that repeat a view to a shape of this rank.
inline Dims broadcast_strides(const RawView& view, int rank) {
  Dims strides = Dims::filled(rank - view.shape.rank(), 0);
  for (int axis = 0; axis < view.shape.rank(); ++axis)
    strides.push_back(view.shape[axis] == 1 ? 0 : view.strides[axis]);
  return strides;
}

template <class Op, class Result>
Result apply_to_one(auto... operands) {
  if constexpr (requires { Op::template apply_one_as<Result>(operands...); }) {
    return Op::template apply_one_as<Result>(operands...);
  } else if constexpr (requires { Op::apply_one(operands...); }) {
    return static_cast<Result>(Op::apply_one(operands...));
  } else {
    return static_cast<Result>(Op::apply(operands...));
  }
}

template <class Op, class Total>
concept Finishes = requires(Total total) { Op::finish(total, std::int64_t{}); };

/// The result of a fold of `count` elements.
template <class Op, class Total>
FUSEFLOW_INLINE Total finished(Total total, [[maybe_unused]] std::int64_t count) {
  if constexpr (Finishes<Op, Total>) total = Op::finish(total, count);
  return total;
}

template <class Op, class Result, class... Operands>
Fault map_one_by_one(const Call& call) {
  [&]<std::size_t... Number>(std::index_sequence<Number...>) {
    const Dims strides[] = {broadcast_strides(call.inputs[Number], call.output.shape.rank())...};
    auto* next = call.output.as<Result>();
    for_each_offsets(call.output.shape, strides, [&](const std::int64_t* offsets) {
      *next++ = apply_to_one<Op, Result>(call.inputs[Number].template as<Operands>()[offsets[Number]]...);
    });
  }(std::index_sequence_for<Operands...>{});
  return nullptr;
}

/// For complex numbers, which it folds in double precision.
template <class Op, class T>
Fault reduce_one_by_one(const Call& call) {
  using Wide = std::complex<double>;
  const RawView& input = call.inputs[0];
  const AxisSet folded = Op::axes({{&input.shape, 1}, call.parameters});
  Dims kept = input.shape;
  Dims group = input.shape;
  for (int axis = 0; axis < kept.rank(); ++axis) (contains(folded, axis) ? kept : group)[axis] = 1;
  T* next = call.output.as<T>();
  for_each_offset(kept, input.strides, [&](std::int64_t first) {
    const auto folded_at = [&](double scale) {
      Wide total = Op::template identity<double>;
      for_each_offset(group, input.strides, [&](std::int64_t at) {
        total = Op::combine(total, Wide(input.as<T>()[first + at]) * scale);
      });
      return finished<Op>(total, group.num_elements()) / scale;
    };
    Wide result = folded_at(1);
    // A mean may fit where its sum does not.
    if constexpr (requires { Op::degree; }) {
      if (!is_finite_number(result.real())) result.real(folded_at(0x1p-64).real());
      if (!is_finite_number(result.imag())) result.imag(folded_at(0x1p-64).imag());
    }
    *next++ = T(result);
  });
  return nullptr;
}

}  // namespace fuseflow::detail
