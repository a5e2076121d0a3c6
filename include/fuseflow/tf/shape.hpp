// TensorFlow's ops on shapes, and what other graph-only ops need of shapes. The functions are templates
// so that a program which takes no gradient does not compile the ops that they add.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fuseflow/graph/placeholder.hpp"
#include "fuseflow/ops/finding.hpp"
#include "fuseflow/ops/shape.hpp"
#include "fuseflow/tf/parts.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <class = void>
FUSEFLOW_COLD AnyTensor shape_of(const AnyTensor& x, DType dtype = DType::Int64) {
  return wire<ShapeOp>({x}, {{"out_type", dtype}});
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

template <class Finder, class T>
AnyTensor found_by(std::vector<AnyTensor> inputs, DType dtype, AttrMap attrs = {}) {
  inputs.push_back(wire<CountingOp<Finder>, T>(inputs, attrs));
  attrs.set("out_idx", dtype);
  return wire<ListingOp<Finder>, T>(inputs, attrs);
}

struct BroadcastGradientArgsOp : ExpandedOp {
  static constexpr std::string_view type = "BroadcastGradientArgs";
  static constexpr std::string_view signature = "#T #T -> r0:#T r1:#T";

  static void expand_any(auto& parts) {
    parts.yield(found_by<RepeatedAxesFinder, bool>({parts[0], parts[1]}, parts.result()));
    parts.yield(found_by<RepeatedAxesFinder, bool>({parts[1], parts[0]}, parts.result()));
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

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
