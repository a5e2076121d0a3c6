// Shapes as tensors. What follows from shapes alone is worked out once for each set of shapes, not on every
// run.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/graph/placeholder.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct ShapeOp : OpBase {
  static constexpr std::string_view type = "Shape";
  static constexpr OpKind kind = OpKind::Shape;
  static constexpr std::string_view signature = "T -> #out_type=int32";
  static constexpr Inferred shape(const OpArguments& args) { return Dims{args.inputs[0].rank()}; }
};

FUSEFLOW_COLD inline AnyTensor shape_of(const AnyTensor& x, DType dtype = DType::Int64) {
  return wire<ShapeOp>({x}, {{"out_type", dtype}});
}

/// Passes on a tensor that must have a shape which is computed.
struct CheckShapeOp : ViewOp {
  static constexpr std::string_view type = "CheckShape";
  static constexpr std::string_view signature = "T #Tidx -> T";
  static constexpr std::array parameters{list_input("shape")};

  static constexpr Inferred shape(const OpArguments& args) {
    if (!args.inputs[0].is_compatible_with(args.parameters[0])) return "the shapes must be equal";
    return merged(args.inputs[0], args.parameters[0]);
  }

  static constexpr bool restride(const OpArguments& /*args*/, Layout& /*layout*/) { return true; }

  static void backward(auto& b) { b.set(0, b.dy()); }
};

/// `x`, which must have the shape of `like`.
template <class T>
FUSEFLOW_COLD Tensor<T> shaped_like(const Tensor<T>& x, const AnyTensor& like) {
  const bool is_sure = x.shape().is_fully_defined() && x.shape() == like.shape();
  return is_sure ? x : typed<T>(wire<CheckShapeOp>({x, shape_of(like)}));
}

/// `x`, which must fit `shape`.
template <class T>
FUSEFLOW_COLD Tensor<T> shaped(const Tensor<T>& x, const Dims& shape) {
  return refines(x.shape(), shape) ? x : ensure_shape(x, shape);
}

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

inline AnyTensor size_of(const AnyTensor& x, DType dtype = DType::Int64) {
  return wire<CountOp>({shape_of(x)}, {{"out_type", dtype}});
}

struct SizeOp : ExpandedOp {
  static constexpr std::string_view type = "Size";
  static constexpr std::string_view signature = ShapeOp::signature;
  static void expand_any(Parts<void>& parts) { parts.yield(size_of(parts[0], parts.result())); }
};

struct RankOp : ExpandedOp {
  static constexpr std::string_view type = "Rank";
  static constexpr std::string_view signature = "T -> int32";
  static void expand_any(Parts<void>& parts) { parts.yield(size_of(shape_of(parts[0]), DType::Int32)); }
};

struct ShapeNOp : ExpandedOp {
  static constexpr std::string_view type = "ShapeN";
  static constexpr std::string_view signature = "T*N -> #out_type*N=int32";

  static void expand_any(Parts<void>& parts) {
    for (const AnyTensor& input : parts.inputs()) parts.yield(shape_of(input, parts.result()));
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

/// How many integers a Finder emits. A Finder is an op with `find<T>(call, give)`, whose result's shape
/// depends on its operands' values; so it is run once to count and once to write.
template <class Finder>
struct CountingOp : Finder {
  static constexpr std::string_view signature = "T[] -> int64";

  template <class...>
  using Output = std::int64_t;

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred checked = Finder::check(args);
    return checked.ok() ? Dims{} : checked;
  }

  template <class, class T>
  static Fault run(const Call& call) {
    std::int64_t& count = *call.output.as<std::int64_t>() = 0;
    return Finder::template find<T>(call, [&](std::int64_t /*found*/) { ++count; });
  }
};

/// The integers themselves, given the count as one more input.
template <class Finder>
struct ListingOp : Finder {
  static constexpr std::string_view signature = "T[] -> #out_idx";

  static constexpr auto parameters = [] {
    std::array<Parameter, Finder::parameters.size() + 1> all{};
    for (std::size_t i = 0; i + 1 < all.size(); ++i) all[i] = Finder::parameters[i];
    all.back() = scalar_input("count");
    return all;
  }();

  static constexpr Inferred shape(const OpArguments& args) {
    return Dims{value_or_dyn(args.parameters.back())};
  }

  template <class, class T>
  static Fault run(const Call& call) {
    std::int64_t next = 0;
    return Finder::template find<T>(call,
                                    [&](std::int64_t found) { set_integer(call.output, next++, found); });
  }
};

template <class Finder, class T>
AnyTensor found_by(std::vector<AnyTensor> inputs, DType dtype, AttrMap attrs = {}) {
  inputs.push_back(wire<CountingOp<Finder>, T>(inputs, attrs));
  attrs.set("out_idx", dtype);
  return wire<ListingOp<Finder>, T>(inputs, attrs);
}

/// The axes along which the first of two shapes is repeated.
struct RepeatedAxesFinder : OnShapesOp {
  static constexpr std::string_view type = "RepeatedAxes";
  static constexpr Inferred check(const OpArguments& args) { return check_vectors(args); }

  template <class>
  static Fault find(const Call& call, const auto& give) {
    Dims both;
    if (const Fault fault = broadcast_operands(call, both)) return fault;
    const Dims own = operand(call, 0);
    const int missing = both.rank() - own.rank();
    for (int axis = 0; axis < both.rank() && own != operand(call, 1); ++axis) {
      if (axis < missing || own[axis - missing] == 1) give(axis);
    }
    return nullptr;
  }
};

struct BroadcastGradientArgsOp : ExpandedOp {
  static constexpr std::string_view type = "BroadcastGradientArgs";
  static constexpr std::string_view signature = "#T #T -> r0:#T r1:#T";

  static void expand_any(Parts<void>& parts) {
    parts.yield(found_by<RepeatedAxesFinder, bool>({parts[0], parts[1]}, parts.result()));
    parts.yield(found_by<RepeatedAxesFinder, bool>({parts[1], parts[0]}, parts.result()));
  }
};

/// Where a tensor starts in a concatenation, given where the one before it starts, that one's shape and its
/// own.
struct NextOffsetOp : OnShapesOp {
  static constexpr std::string_view type = "NextOffset";
  static constexpr std::string_view signature = "#T #T #T int32 -> #T";
  static constexpr std::array parameters{scalar_input("concat_dim"), bool_attr("is_first")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred checked = check_vectors(args);
    return checked.ok() ? same_shape(args) : checked;
  }

  static Fault run_any(const Call& call) {
    const Dims before = operand(call, 1);
    const int axis = normalized_axis(call.parameters[0][0], before.rank());
    if (axis < 0) return "the axis is out of range";
    if (without_axes(before, 1U << axis) != without_axes(operand(call, 2), 1U << axis))
      return "the extents differ on another axis";
    Dims offset = Dims::filled(before.rank(), 0);
    if (call.parameters[1][0] == 0) offset[axis] = extent_sum(operand(call, 0)[axis], before[axis]);
    return write_integers(offset, call.output.dtype, call.output.data) ? nullptr
                                                                       : "an offset does not fit int32";
  }
};

struct ConcatOffsetOp : ExpandedOp {
  static constexpr std::string_view type = "ConcatOffset";
  static constexpr std::string_view signature = "int32 #shape_type*N -> #shape_type*N";

  static void expand_any(Parts<void>& parts) {
    AnyTensor offset = parts[1];
    for (std::size_t i = 1; i < parts.size(); ++i) {
      offset =
          wire<NextOffsetOp>({offset, parts[i == 1 ? 1 : i - 1], parts[i], parts[0]}, {{"is_first", i == 1}});
      parts.yield(offset);
    }
  }
};

using ShapeOps =
    OpList<ShapeOp, SizeOp, RankOp, ShapeNOp, BroadcastArgsOp, BroadcastGradientArgsOp, ConcatOffsetOp>;

template <class X>
inline constexpr int length_of = shape_t<X>::rank == 1 ? static_cast<int>(shape_t<X>::dims[0]) : -1;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The extents of `x` in each run, as int32 or int64.
template <class Index = std::int32_t, detail::GraphTensor X>
auto shape(const X& x, OpOptions options = {}) {
  return detail::typed<Index, Shape<shape_t<X>::rank>>(
      detail::wire<detail::ShapeOp>({x}, {{"out_type", dtype_of<Index>}}, {options.name, {}}));
}

template <class Index = std::int32_t, detail::GraphTensor X>
auto size(const X& x, OpOptions options = {}) {
  return detail::typed<Index, Shape<>>(
      detail::wire<detail::SizeOp>({x}, {{"out_type", dtype_of<Index>}}, {options.name, {}}));
}

auto rank(const detail::GraphTensor auto& x, OpOptions options = {}) {
  return detail::typed<std::int32_t, Shape<>>(detail::wire<detail::RankOp>({x}, {}, {options.name, {}}));
}

/// The shape that two shapes broadcast to.
template <detail::IndexTensor A, detail::IndexTensor B>
auto broadcast_dynamic_shape(const A& a, const B& b, OpOptions options = {}) {
  detail::check_same_dtype<A, B>();
  return detail::record<detail::BroadcastArgsOp>({options.name, {}}, a, b);
}

// These take the shape as a tensor. The result's type knows its rank if that of `shape` knows its length.
template <detail::GraphTensor X, detail::IndexTensor Extents>
auto reshape(const X& x, const Extents& shape, OpOptions options = {}) {
  return detail::record<detail::ReshapeOp, detail::length_of<Extents>>({options.name, {}}, std::tie(shape),
                                                                       x);
}

template <detail::GraphTensor X, detail::IndexTensor Extents>
auto broadcast_to(const X& x, const Extents& shape, OpOptions options = {}) {
  return detail::record<detail::BroadcastToOp, detail::length_of<Extents>>({options.name, {}},
                                                                           std::tie(shape), x);
}

template <detail::IndexTensor Extents, detail::GraphTensor X>
auto fill(const Extents& shape, const X& value, OpOptions options = {}) {
  return detail::record<detail::FillOp, detail::length_of<Extents>>({options.name, {}}, std::tie(shape),
                                                                    value);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
