// Shapes as values: the one representation that shape rules use at compile time and at run time.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <iterator>

#include "fuseflow/core/error.hpp"

namespace fuseflow {

/// An extent that is not known until run time.
inline constexpr std::int64_t dyn = -1;

inline constexpr int max_rank = 12;

namespace detail {

template <class List>
concept IntegerList = requires(const List& list) {
  std::end(list);
  requires std::integral<std::remove_cvref_t<decltype(*std::begin(list))>>;
};

}  // namespace detail

/// Up to `max_rank` integers, held inline: a shape, strides or axes. As a shape it may have `dyn`
/// extents or an unknown rank. `Dims{}` is the shape of a scalar.
class Dims {
 public:
  constexpr Dims() = default;

  constexpr Dims(std::initializer_list<std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  template <detail::IntegerList List>
  constexpr Dims(const List& values) {
    for (const auto value : values) push_back(static_cast<std::int64_t>(value));
  }

  // A temporary cannot be assigned to, so that `x.shape() = ...` does not compile.
  Dims(const Dims&) = default;
  Dims& operator=(const Dims&) & = default;

  static constexpr Dims unknown() {
    Dims dims;
    dims.rank_ = -1;
    return dims;
  }

  static constexpr Dims filled(int rank, std::int64_t value) {
    Dims dims;
    for (int axis = 0; axis < rank; ++axis) dims.push_back(value);
    return dims;
  }

  /// -1 if unknown.
  constexpr int rank() const { return rank_; }
  constexpr bool has_rank() const { return rank_ >= 0; }

  constexpr bool is_fully_defined() const {
    for (const std::int64_t extent : *this) {
      if (extent < 0) return false;
    }
    return has_rank();
  }

  /// The product of the extents: `dyn` if one is unknown or the product passes 2^63, or beside a zero
  /// that of the others 2^56.
  constexpr std::int64_t num_elements() const {
    std::int64_t count = 1;
    bool overflow = false;
    bool empty = false;
    for (const std::int64_t extent : *this) {
      if (extent < 0) return dyn;
      empty |= extent == 0;
      overflow |= detail::product_overflows(count, extent == 0 ? 1 : extent, &count);
    }
    // Even beside a zero, the other extents make strides, which must fit when they count bytes.
    if (overflow || !has_rank() || (empty && count > std::int64_t{1} << 56)) return dyn;
    return empty ? 0 : count;
  }

  /// Whether some fully defined shape fits both.
  constexpr bool is_compatible_with(const Dims& other) const {
    if (!has_rank() || !other.has_rank()) return true;
    if (rank_ != other.rank_) return false;
    for (int axis = 0; axis < rank_; ++axis) {
      if (values_[axis] != other[axis] && values_[axis] != dyn && other[axis] != dyn) return false;
    }
    return true;
  }

  constexpr std::int64_t operator[](int axis) const& { return values_[axis]; }
  constexpr std::int64_t& operator[](int axis) & { return values_[axis]; }
  constexpr const std::int64_t* begin() const { return values_; }
  constexpr const std::int64_t* end() const { return values_ + (rank_ < 0 ? 0 : rank_); }

  constexpr void push_back(std::int64_t value) {
    if (rank_ < 0 || rank_ >= max_rank) too_long();
    values_[rank_++] = value;
  }

  friend constexpr bool operator==(const Dims& a, const Dims& b) {
    if (a.rank_ != b.rank_) return false;
    for (int axis = 0; axis < a.rank_; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

  /// `(2, ?)`, `(3,)`, `()` or `<unknown>`.
  friend void write_text(detail::Sink& sink, const Dims& dims);

  template <class Traits>
  friend std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                                      const Dims& dims) {
    return out << detail::text(dims);
  }

 private:
  [[noreturn]] static void too_long() {
    detail::fail(Code::InvalidArgument, "a shape or list of axes may have at most ", max_rank, " entries");
  }

  int rank_ = 0;
  std::int64_t values_[max_rank] = {};
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_COLD FUSEFLOW_API void write_text(detail::Sink& sink, const Dims& dims) {
  if (!dims.has_rank()) return sink("<unknown>");
  sink("(");
  for (int axis = 0; axis < dims.rank_; ++axis) {
    if (axis > 0) sink(", ");
    dims[axis] == dyn ? sink("?") : sink(dims[axis]);
  }
  sink(dims.rank_ == 1 ? ",)" : ")");
}

#endif

namespace detail {

/// All that two compatible shapes know.
constexpr Dims merged(const Dims& a, const Dims& b) {
  if (!a.has_rank()) return b;
  Dims both = a;
  for (int axis = 0; axis < b.rank(); ++axis) {
    if (both[axis] == dyn) both[axis] = b[axis];
  }
  return both;
}

/// Whether every shape that fits `specific` fits `general`.
constexpr bool refines(const Dims& specific, const Dims& general) {
  return specific.is_compatible_with(general) && merged(specific, general) == specific;
}

/// Widens `shape` to its NumPy broadcast with `other`. False, with `shape` spoilt, if there is none.
constexpr bool broadcast_into(Dims& shape, const Dims& other) {
  if (!shape.has_rank() || !other.has_rank()) {
    shape = Dims::unknown();
    return true;
  }
  if (const int missing = other.rank() - shape.rank(); missing > 0) {
    for (int added = 0; added < missing; ++added) shape.push_back(1);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      shape[axis] = axis >= missing ? shape[axis - missing] : 1;
    }
  }
  for (int axis = 0; axis < other.rank(); ++axis) {
    std::int64_t& extent = shape[axis + shape.rank() - other.rank()];
    if (other[axis] == 1 || other[axis] == extent) continue;
    if (extent == 1 || extent == dyn) {
      extent = other[axis];
    } else if (other[axis] != dyn) {
      return false;
    }
  }
  return true;
}

/// The strides, in elements, of a dense array whose last axis is contiguous.
constexpr Dims row_major_strides(const Dims& shape) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

constexpr bool is_row_major(const Dims& shape, const Dims& strides) {
  std::int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return shape.num_elements() == 0;
    stride *= shape[axis];
  }
  return true;
}

/// `axis` counted from the front, or -1 if `rank` has no such axis.
constexpr int normalized_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) return -1;
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace detail
}  // namespace fuseflow
