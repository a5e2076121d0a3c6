// What the shape rules and kernels of ops share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "fuseflow/kernel/copy.hpp"
#include "fuseflow/kernel/journal.hpp"
#include "fuseflow/ops/gradient.hpp"

namespace fuseflow::detail {

/// A tensor of a fused function, whose shapes and parameters cannot depend on values.
template <class X>
concept OnTape = Symbolic<X> && !requires { X::builder_type::computes_parameters; };

/// An op with loops of its own over dense, row-major inputs.
struct DenseOp : OpBase {
  static constexpr OpKind kind = OpKind::Call;
  static constexpr CallTraits call_traits{.dense = true};
};

/// An op of kernel/boxes.hpp, whose operands may have any strides.
struct BoxOp : OpBase {
  static constexpr OpKind kind = OpKind::Call;
  static constexpr CallTraits call_traits{.writes_any_strides = true};
};

template <class Base>
struct OnReals : Base {
  template <class T>
  static constexpr bool accepts = Real<T>;
};

template <class Base>
struct OnNumbers : Base {
  template <class T>
  static constexpr bool accepts = Number<T>;
};

template <class... Ts>
using Last = typename decltype((..., (void(), std::type_identity<Ts>{})))::type;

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
constexpr bool may_equal(std::int64_t a, std::int64_t b) { return a == b || a == dyn || b == dyn; }

/// The one entry of a parameter, or `dyn` if it is not known.
constexpr std::int64_t value_or_dyn(const Dims& parameter) {
  return parameter.has_rank() ? parameter[0] : dyn;
}

/// An extent that no array has, in place of one that overflows.
inline constexpr std::int64_t too_large = (std::numeric_limits<std::int64_t>::max)();

constexpr std::int64_t extent_sum(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  return a == dyn || b == dyn ? dyn : sum_overflows(a, b, &sum) ? too_large : sum;
}

constexpr std::int64_t extent_product(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return a == dyn || b == dyn ? dyn : product_overflows(a, b, &product) ? too_large : product;
}

/// Entries `first` to before `last`, or to the end.
constexpr Dims part_of(const Dims& dims, int first, int last = max_rank) {
  Dims part;
  for (int axis = first; axis < lesser(last, dims.rank()); ++axis) part.push_back(dims[axis]);
  return part;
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

constexpr std::int64_t count_of(const Dims& shape, int first = 0, int last = max_rank) {
  return part_of(shape, first, last).num_elements();
}
constexpr std::int64_t last_of(const Dims& shape, int back = 1) { return shape[shape.rank() - back]; }

/// The bytes of the axes from `first` on.
inline std::int64_t bytes_from(const RawView& view, int first) {
  return count_of(view.shape, first) * dtype_size(view.dtype);
}

inline void move_bytes(std::byte* to, const std::byte* from, std::int64_t bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else if (bytes > 0) {
    std::memcpy(to, from, static_cast<std::size_t>(bytes));
  }
}

/// Zero bits are zero, false and the empty string.
inline void clear(const RawView& dense) {
  std::memset(dense.data, 0, static_cast<std::size_t>(bytes_from(dense, 0)));
}

/// Starts the result of an op that `overwrites`.
inline void copy_first_operand(const Call& call) {
  if (call.output.data != call.inputs[0].data)
    move_bytes(call.output.data, call.inputs[0].data, bytes_from(call.output, 0));
}

/// For an op that only checks: notes elements of its result that it would change.
inline void would_change(const Call& call, std::int64_t first, std::int64_t count) {
  const std::int64_t size = dtype_size(call.output.dtype);
  if (call.remark->journal != nullptr) call.remark->journal->save(first * size, count * size);
}

/// Writes an element of int32 or int64.
inline void set_integer(const RawView& view, std::int64_t offset, std::int64_t value) {
  if (view.dtype == DType::Int64) {
    view.as<std::int64_t>()[offset] = value;
  } else {
    view.as<std::int32_t>()[offset] = static_cast<std::int32_t>(value);
  }
}

/// Integers wrap, as they do in Packs.
template <class T>
T wrapping_sum(T a, T b) {
  if constexpr (Integer<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) +
                          static_cast<std::uint64_t>(b));  // NOLINT(bugprone-signed-char-misuse)
  } else {
    return static_cast<T>(a + b);
  }
}

template <class T>
T wrapping_product(T a, T b) {
  if constexpr (Integer<T>) {
    return static_cast<T>(static_cast<std::uint64_t>(a) *
                          static_cast<std::uint64_t>(b));  // NOLINT(bugprone-signed-char-misuse)
  } else {
    return static_cast<T>(a * b);
  }
}

inline constexpr const char* index_fault = "an index is out of range";

inline Fault out_of_range(const Call& call, std::int64_t index, std::int64_t extent) {
  return call.fault(index_fault, ": ", index, " is not in [0, ", extent, ")");
}

/// Calls `body(first, last)` on ranges that together cover `count` items of about `cycles` each.
inline void share_work(const Call& call, std::int64_t count, double cycles, const auto& body) {
  const std::int64_t tasks = lesser(call.workers.tasks_for(cycles * static_cast<double>(count)), count);
  constexpr double cycles_between_checks = 1e7;
  const auto stretch = static_cast<std::int64_t>(cycles_between_checks / (cycles + 1)) + 1;
  call.workers.parallel_for(tasks, [&](std::int64_t task) {
    const std::int64_t last = count * (task + 1) / tasks;
    for (std::int64_t first = count * task / tasks; first < last && !call.workers.is_overdue();
         first += stretch)
      body(first, lesser(first + stretch, last));
  });
}

}  // namespace fuseflow::detail
