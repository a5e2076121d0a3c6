// The scatters that only a graph has: into the rows of a variable, and `dynamic_stitch`, whose shape depends
// on its indices.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/rows.hpp"
#include "fuseflow/ops/scatter.hpp"
#include "fuseflow/ops/slice.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct DynamicStitchOp : ExpandedOp {
  static constexpr std::string_view type = "DynamicStitch";
  static constexpr std::string_view signature = "int32*N T*N -> T";

  static void expand_any(Parts<void>& parts) {
    std::vector<AnyTensor> inputs = parts.inputs();
    inputs.push_back(wire<IndexBoundOp>({inputs.begin(), inputs.begin() + std::ssize(inputs) / 2}));
    parts.yield(wire<StitchOp>(inputs));
  }

  static auto gradient(auto& op, auto dy, auto /*y*/, auto inputs) {
    const std::size_t count = inputs.size() / 2;
    for (std::size_t i = 0; i < count; ++i) inputs[count + i] = with_parameters<GatherOp>(op, dy, inputs[i]);
    return inputs;
  }
};

struct ParallelDynamicStitchOp : DynamicStitchOp {
  static constexpr std::string_view type = "ParallelDynamicStitch";
};

using ScatteringOps =
    OpList<TensorScatterOp<Combine::Update>, TensorScatterOp<Combine::Add>, TensorScatterOp<Combine::Sub>,
           TensorScatterOp<Combine::Min>, TensorScatterOp<Combine::Max>, ScatterNdOp, SparseToDenseOp,
           PlaceSliceOp<true>, PlaceSliceOp<false>, DynamicStitchOp, ParallelDynamicStitchOp,
           DynamicUpdateSliceOp>;

using GatheringOps = OpList<GatherV2Op, GatherOp, GatherNdOp, InvertPermutationOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Puts each row of `data[i]` at its entry of `indices[i]`. Both are lists, and the indices are int32.
template <detail::TensorList Indices, detail::TensorList Data>
auto dynamic_stitch(const Indices& indices, const Data& data, OpOptions options = {}) {
  if (std::size(indices) != std::size(data))
    detail::fail(Code::InvalidArgument, "dynamic_stitch needs indices for each part of the data");
  std::vector<AnyTensor> inputs(std::begin(indices), std::end(indices));
  inputs.insert(inputs.end(), std::begin(data), std::end(data));
  return detail::typed<dtype_t<typename Data::value_type>>(
      detail::wire<detail::DynamicStitchOp>(inputs, {}, {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
