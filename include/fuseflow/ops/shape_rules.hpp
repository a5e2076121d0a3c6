// What the shape rules of the catalogue's ops share, beyond those that every program compiles.
#pragma once

#include <cstdint>

#include "fuseflow/ops/rules.hpp"

namespace fuseflow::detail {

template <class Base>
struct OnNumbers : Base {
  template <class T>
  static constexpr bool accepts = Number<T>;
};

constexpr bool all_known(Span<const Dims> list) {
  for (const Dims& dims : list) {
    if (!dims.has_rank()) return false;
  }
  return true;
}

/// The rank of `shape`, and nothing of its extents.
constexpr Dims same_rank(const Dims& shape) {
  return shape.has_rank() ? Dims::filled(shape.rank(), dyn) : shape;
}

/// `shape`, taken to have this rank if it has none yet.
constexpr Dims ranked(const Dims& shape, int rank) {
  return shape.has_rank() ? shape : Dims::filled(rank, dyn);
}

constexpr bool may_have_rank(const Dims& shape, int rank) {
  return !shape.has_rank() || shape.rank() == rank;
}

constexpr std::int64_t extent_sum(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  return a == dyn || b == dyn ? dyn : sum_overflows(a, b, &sum) ? too_large : sum;
}

constexpr Inferred joined_shape(const Dims& front, const Dims& back) {
  if (!front.has_rank() || !back.has_rank()) return Dims::unknown();
  if (front.rank() + back.rank() > max_rank) return "the result would have too many axes";
  Dims all = front;
  for (const std::int64_t extent : back) all.push_back(extent);
  return all;
}

/// The shape rule of a gradient's op: `result`, if `gradient` has the shape of the forward op's output.
constexpr Inferred shape_of_gradient(const Inferred& forward, const Dims& gradient, const Inferred& result) {
  if (!forward.ok() || !result.ok()) return result.ok() ? forward : result;
  return forward.shape.is_compatible_with(gradient) ? result
                                                    : "the gradient does not have the output's shape";
}

constexpr std::int64_t last_of(const Dims& shape, int back = 1) { return shape[shape.rank() - back]; }

}  // namespace fuseflow::detail
