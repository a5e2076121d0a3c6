// Whether arrays in the caller's memory share any of it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/job.hpp"

namespace fuseflow::detail {

/// The bytes from a value's lowest element to the end of its highest, relative to its `data`.
struct ByteRange {
  ByteRange() = default;

  /// With `below`, only the axes whose strides are smaller than that count.
  FUSEFLOW_NOINLINE explicit ByteRange(const Value& value, std::int64_t below = 0)
      : high(dtype_size(value.dtype)) {
    const std::int64_t size = high;
    for (int axis = 0; axis < value.shape.rank(); ++axis) {
      if (value.shape[axis] == 0) {
        *this = {};
        return;
      }
      const std::int64_t stride = value.strides[axis] * size;
      if (below == 0 || __builtin_llabs(stride) < below)
        (stride < 0 ? low : high) += stride * (value.shape[axis] - 1);
    }
  }

  std::int64_t low = 0;
  std::int64_t high = 0;
};

inline std::int64_t distance(const std::byte* from, const std::byte* to) {
  return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(to) -
                                   reinterpret_cast<std::uintptr_t>(from));
}

/// A dense view of `count` elements, or a scalar, as a line of bytes.
struct Dense {
  template <class T, class S>
  FUSEFLOW_INLINE Dense(const View<T, S>& view, std::int64_t count)
      : data(reinterpret_cast<std::byte*>(const_cast<std::remove_const_t<T>*>(view.data()))),
        bytes((S::rank == 0 ? 1 : count) * static_cast<std::int64_t>(sizeof(T))) {}

  FUSEFLOW_INLINE bool is_apart_from(Dense other) const {
    return static_cast<std::uint64_t>(distance(data, other.data) + other.bytes - 1) >=
           static_cast<std::uint64_t>(bytes + other.bytes - 1);
  }

  std::byte* data;
  std::int64_t bytes;
};

/// For a `b` that starts `gap` bytes after `a`.
constexpr bool intersect(ByteRange a, ByteRange b, std::int64_t gap) {
  return greater_of(a.low, gap + b.low) < lesser(a.high, gap + b.high);
}

/// Whether two values keep to different parts of each period of `period` bytes.
inline bool interleave(const Value& a, const Value& b, std::int64_t period) {
  for (const Value* value : {&a, &b}) {
    for (int axis = 0; axis < value->shape.rank(); ++axis) {
      const std::int64_t stride = __builtin_llabs(value->strides[axis]) * dtype_size(value->dtype);
      if (value->shape[axis] > 1 && stride >= period && stride % period != 0) return false;
    }
  }
  const ByteRange first(a, period);
  const ByteRange second(b, period);
  const std::int64_t start = ((distance(a.data, b.data) + second.low - first.low) % period + period) % period;
  return start >= first.high - first.low && start + second.high - second.low <= period;
}

/// False only if they surely do not, as for separate arrays or for two columns of one matrix.
FUSEFLOW_NOINLINE inline bool shares_elements(const Value& a, const Value& b) {
  if (!intersect(ByteRange(a), ByteRange(b), distance(a.data, b.data))) return false;
  for (const std::int64_t stride : a.strides) {
    if (stride != 0 && interleave(a, b, __builtin_llabs(stride) * dtype_size(a.dtype))) return false;
  }
  return true;
}

/// Whether two values have each element at the same address.
inline bool coincide(const Value& a, const Value& b) {
  bool same = a.shape == b.shape && dtype_size(a.dtype) == dtype_size(b.dtype) && a.data == b.data;
  for (int axis = 0; same && axis < a.shape.rank(); ++axis)
    same = a.shape[axis] == 1 || a.strides[axis] == b.strides[axis];
  return same;
}

/// Whether a value's elements may not all be distinct: some axis steps within the span of the finer ones.
inline bool may_overlap_itself(const Value& value) {
  for (int axis = 0; axis < value.shape.rank(); ++axis) {
    const std::int64_t stride = __builtin_llabs(value.strides[axis]);
    std::int64_t span = 0;
    for (int other = 0; other < value.shape.rank(); ++other) {
      if (value.shape[other] == 0) return false;
      const std::int64_t finer = __builtin_llabs(value.strides[other]);
      if (other != axis && finer <= stride) span += finer * (value.shape[other] - 1);
    }
    if (value.shape[axis] > 1 && span >= stride) return true;
  }
  return false;
}

FUSEFLOW_COLD inline Result overlapping_outputs() {
  return Result(Code::InvalidArgument, "an output overlaps itself or another output");
}

}  // namespace fuseflow::detail
