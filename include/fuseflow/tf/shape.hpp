// TensorFlow's ops on shapes, and what other graph-only ops need of shapes. The functions are templates
// so that a program which takes no gradient does not compile the ops that they add.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fuseflow/graph/placeholder.hpp"
#include "fuseflow/ops/coordinates.hpp"
#include "fuseflow/ops/shape.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <class = void>
FUSEFLOW_COLD AnyTensor shape_of(const AnyTensor& x, DType dtype = DType::Int64) {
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

  static constexpr auto gradient(auto& /*op*/, auto dy, auto /*y*/, auto /*x*/) { return dy; }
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

template <class = void>
AnyTensor size_of(const AnyTensor& x, DType dtype = DType::Int64) {
  return wire<CountOp>({shape_of(x)}, {{"out_type", dtype}});
}

/// As a node may ask for it: for any dtype, and with either dtype of result.
struct AnySizeOp : ExpandedOp {
  using Plain = SizeOp<std::int32_t>;
  static constexpr std::string_view type = "Size";
  static constexpr std::string_view signature = ShapeOp::signature;
  static void expand_any(auto& parts) { parts.yield(size_of(parts[0], parts.result())); }
};

struct AnyRankOp : ExpandedOp {
  using Plain = RankOp;
  static constexpr std::string_view type = "Rank";
  static constexpr std::string_view signature = "T -> int32";
  static void expand_any(auto& parts) { parts.yield(size_of(shape_of(parts[0]), DType::Int32)); }
};

struct ShapeNOp : ExpandedOp {
  static constexpr std::string_view type = "ShapeN";
  static constexpr std::string_view signature = "T*N -> #out_type*N=int32";

  static void expand_any(auto& parts) {
    for (const AnyTensor& input : parts.inputs()) parts.yield(shape_of(input, parts.result()));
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

  static void expand_any(auto& parts) {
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

  static void expand_any(auto& parts) {
    AnyTensor offset = parts[1];
    for (std::size_t i = 1; i < parts.size(); ++i) {
      offset =
          wire<NextOffsetOp>({offset, parts[i == 1 ? 1 : i - 1], parts[i], parts[0]}, {{"is_first", i == 1}});
      parts.yield(offset);
    }
  }
};

using ShapeOps =
    OpList<ShapeOp, AnySizeOp, AnyRankOp, ShapeNOp, BroadcastArgsOp, BroadcastGradientArgsOp, ConcatOffsetOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
