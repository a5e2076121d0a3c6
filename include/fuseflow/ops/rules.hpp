// What the shape rules and kernels of ops share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "fuseflow/kernel/copy.hpp"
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

template <class... Ts>
using Last = typename decltype((..., (void(), std::type_identity<Ts>{})))::type;

constexpr bool may_equal(std::int64_t a, std::int64_t b) { return a == b || a == dyn || b == dyn; }

/// The one entry of a parameter, or `dyn` if it is not known.
constexpr std::int64_t value_or_dyn(const Dims& parameter) {
  return parameter.has_rank() ? parameter[0] : dyn;
}

/// An extent that no array has, in place of one that overflows.
inline constexpr std::int64_t too_large = (std::numeric_limits<std::int64_t>::max)();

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

constexpr std::int64_t count_of(const Dims& shape, int first = 0, int last = max_rank) {
  return part_of(shape, first, last).num_elements();
}

/// The bytes of the axes from `first` on.
inline std::int64_t bytes_from(const RawView& view, int first) {
  return count_of(view.shape, first) * dtype_size(view.dtype);
}

/// Zero bits are zero, false and the empty string.
inline void clear(const RawView& dense) {
  std::memset(dense.data, 0, static_cast<std::size_t>(bytes_from(dense, 0)));
}

/// For an op that only checks: notes elements of its result that it would change.
inline void would_change(const Call& call, std::int64_t first, std::int64_t count) {
  const std::int64_t size = dtype_size(call.output.dtype);
  if (call.remark->journal != nullptr) call.remark->save(*call.remark->journal, first * size, count * size);
}

inline constexpr const char* index_fault = "an index is out of range";

inline Fault out_of_range(const Call& call, std::int64_t index, std::int64_t extent) {
  return call.fault(index_fault, ": ", index, " is not in [0, ", extent, ")");
}

}  // namespace fuseflow::detail
