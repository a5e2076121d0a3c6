// Shapes as tensors. What follows from shapes alone is worked out without the values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct ShapeOp : OpBase {
  static constexpr std::string_view type = "Shape";
  static constexpr OpKind kind = OpKind::Shape;
  static constexpr std::string_view signature = "T -> #out_type=int32";
  static constexpr Inferred shape(const OpArguments& args) { return Dims{args.inputs[0].rank()}; }
};

/// The product of a vector of int64's.
struct CountOp : DenseOp {
  static constexpr std::string_view type = "Count";
  static constexpr std::string_view signature = "int64 -> #out_type";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static Fault run_any(const Call& call) {
    std::int64_t count = 1;
    for (std::int64_t axis = 0; axis < call.inputs[0].shape[0]; ++axis)
      count *= call.inputs[0].as<std::int64_t>()[axis];
    return write_integers({count}, call.output.dtype, call.output.data) ? nullptr
                                                                        : "the size does not fit int32";
  }
};

/// The extents of `x`, whose type then says nothing of an expression.
template <class Index, class X>
constexpr auto extents_of(const X& x, Naming naming = {}) {
  return assume<Shape<shape_t<X>::rank>>(record<Giving<ShapeOp, Index>>(naming, x));
}

template <class Index>
struct SizeOp : ComposedOp {
  static constexpr std::string_view type = "Size";
  static constexpr std::string_view signature = ShapeOp::signature;
  static constexpr bool widens = false;
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  template <class...>
  using Output = Index;

  static constexpr auto compose(const Settings& /*op*/, const auto& x) {
    return record<Giving<CountOp, Index>>({}, extents_of<std::int64_t>(x));
  }
};

struct RankOp : SizeOp<std::int32_t> {
  static constexpr std::string_view type = "Rank";
  static constexpr std::string_view signature = "T -> int32";

  static constexpr auto compose(const Settings& op, const auto& x) {
    return SizeOp::compose(op, extents_of<std::int64_t>(x));
  }
};

/// An op whose operands are shapes.
struct OnShapesOp : DenseOp {
  static constexpr Inferred check_vectors(const OpArguments& args) {
    for (const Dims& input : args.inputs) {
      if (!may_have_rank(input, 1) || ranked(input, 1)[0] > max_rank)
        return "a shape must be a vector of at most 12 entries";
    }
    return Dims{};
  }

  static Dims operand(const Call& call, std::size_t number) {
    Dims extents;
    for (std::int64_t i = 0; i < call.inputs[number].shape[0]; ++i)
      extents.push_back(integer_at(call.inputs[number], i));
    return extents;
  }

  static Fault broadcast_operands(const Call& call, Dims& both) {
    both = operand(call, 0);
    if (both.is_fully_defined() && operand(call, 1).is_fully_defined() &&
        broadcast_into(both, operand(call, 1)))
      return nullptr;
    return call.fault("the shapes do not broadcast", ": got ", operand(call, 0), " and ", operand(call, 1));
  }
};

struct BroadcastArgsOp : OnShapesOp {
  static constexpr std::string_view type = "BroadcastArgs";
  static constexpr std::string_view signature = "#T #T -> #T";

  static constexpr Inferred shape(const OpArguments& args) {
    if (const Inferred checked = check_vectors(args); !checked.ok()) return checked;
    const std::int64_t a = ranked(args.inputs[0], 1)[0];
    const std::int64_t b = ranked(args.inputs[1], 1)[0];
    return Dims{a == dyn || b == dyn ? dyn : greater_of(a, b)};
  }

  static Fault run_any(const Call& call) {
    Dims both;
    if (const Fault fault = broadcast_operands(call, both)) return fault;
    write_integers(both, call.output.dtype, call.output.data);
    return nullptr;
  }
};

template <class X>
inline constexpr int length_of = shape_t<X>::rank == 1 ? static_cast<int>(shape_t<X>::dims[0]) : -1;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The extents of `x` in each run, as int32 or int64.
template <class Index = std::int32_t, Symbolic X>
constexpr auto shape(const X& x, OpOptions options = {}) {
  return detail::extents_of<Index>(x, {options.name, {}});
}

/// The number of elements of `x` in each run, as int32 or int64.
template <class Index = std::int32_t, Symbolic X>
constexpr auto size(const X& x, OpOptions options = {}) {
  return detail::assume<Shape<>>(detail::record<detail::SizeOp<Index>>({options.name, {}}, x));
}

/// The number of axes of `x` in each run, as int32.
constexpr auto rank(const Symbolic auto& x, OpOptions options = {}) {
  return detail::assume<Shape<>>(detail::record<detail::RankOp>({options.name, {}}, x));
}

/// The shape that two shapes broadcast to.
template <detail::IndexTensor A, detail::IndexTensor B>
constexpr auto broadcast_dynamic_shape(const A& a, const B& b, OpOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::record<detail::BroadcastArgsOp>({options.name, {}}, a, b);
}

// In a graph, these take the shape as a tensor. The result's type knows its rank if that of `shape` knows its
// length.
template <Symbolic X, detail::IndexTensor Extents>
constexpr auto reshape(const X& x, const Extents& shape, OpOptions options = {}) {
  return detail::record<detail::ReshapeOp, detail::length_of<Extents>>({options.name, {}}, std::tie(shape),
                                                                       x);
}

template <Symbolic X, detail::IndexTensor Extents>
constexpr auto broadcast_to(const X& x, const Extents& shape, OpOptions options = {}) {
  return detail::record<detail::BroadcastToOp, detail::length_of<Extents>>({options.name, {}},
                                                                           std::tie(shape), x);
}

template <detail::IndexTensor Extents, Symbolic X>
constexpr auto fill(const Extents& shape, const X& value, OpOptions options = {}) {
  return detail::record<detail::FillOp, detail::length_of<Extents>>({options.name, {}}, std::tie(shape),
                                                                    value);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
