// Adds up the gradients of one tensor. That of a gather or a slice is mostly zeros, so the sum is made from
// the elements that they hold, and takes no pass over the whole tensor for each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fuseflow/grad/rule_runner.hpp"
#include "fuseflow/ops/scatter.hpp"

namespace fuseflow::detail {

template <class Op>
bool is_op(const Node& node) {
  return node.type == Op::type;
}

/// A sparse gradient: zeros, with each row of `values` added at its entry of the vector `indices`.
struct Rows {
  Port values;
  Port indices;
};

/// Its nodes go to the current scope.
template <class Lazy>
class Sums {
 public:
  /// Fewer dense terms than this are simply added, which fuses with the ops that use their sum.
  static constexpr std::size_t many = 4;

  /// For the gradients of the forward tensor `whole`.
  Sums(Mirrors<Lazy>& mirrors, Port whole) : mirrors_(mirrors), whole_(whole) {}

  /// Whether `sum` takes any number of such terms in one step.
  static bool is_joinable(Port term) { return is_sparse(term) || scatter_behind(term) != nullptr; }

  /// It is sparse if all the terms are. Its node is null if there are none.
  Port sum(const std::vector<Port>& terms) const {
    if (terms.size() == 1) return terms[0];
    std::vector<Port> sparse, scattered, dense;
    for (const Port term : terms)
      (is_sparse(term) ? sparse : is_joinable(term) ? scattered : dense).push_back(term);
    if (!sparse.empty()) dense.push_back(sparse.size() == 1 ? sparse[0] : join_rows(sparse));
    if (!scattered.empty()) dense.push_back(scattered.size() == 1 ? scattered[0] : join_elements(scattered));

    if (dense.size() >= many && is_op<AddV2Op>(*dense[0].node)) dense[0] = stored(dense[0]);
    Port total;
    for (const Port term : dense) {
      total = total.node == nullptr  ? term
              : dense.size() >= many ? accumulate(total, term)
                                     : mirrors_.sum(total, term);
    }
    return total;
  }

  /// Those of a sparse gradient, or none if its node is null. The indices are int64.
  Rows rows_of(Port gradient) const {
    if (gradient.node != nullptr) return {gradient.node->inputs[0], widened(gradient.node->inputs[1])};
    const Port row = mirrors_.add(
        "StridedSlice", {forward_shape(mirrors_, whole_), list(1), list(0), list(1)}, {{"end_mask", 1}});
    const Port zero = mirrors_.constant(number_array(0, gradient_type(whole_).dtype));
    return {mirrors_.add("Fill", {concat({list(0), row}), zero}),
            mirrors_.constant(AnyArray(DType::Int64, {0}))};
  }

  Port gradient_of(Rows rows) const {
    const Port shape = forward_shape(mirrors_, whole_, DType::Int64);
    return scatter(
        rows, mirrors_.add("StridedSlice", {shape, list(0), list(1), list(1)}, {{"shrink_axis_mask", 1}}));
  }

 private:
  /// The node that adds a gradient's elements at their positions, if it comes from one.
  static const Node* scatter_behind(Port term) {
    const Node* node = is_op<ReshapeOp>(*term.node) ? term.node->inputs[0].node : term.node;
    return node->attrs.find(by_positions_attr) != nullptr ? node : nullptr;
  }

  Port list(std::int32_t only) const { return mirrors_.constant(Array<std::int32_t>(std::vector{only})); }
  Port flat(Port x) const { return mirrors_.add("Reshape", {x, list(-1)}); }

  Port widened(Port indices) const {
    if (type_of(indices).dtype == DType::Int64) return indices;
    return mirrors_.add("Cast", {indices}, {{"DstT", DType::Int64}});
  }

  Port concat(std::vector<Port> parts) const {
    parts.push_back(mirrors_.constant(scalar_array(0)));
    return mirrors_.add("ConcatV2", parts);
  }

  Port with_whole_shape(Port gradient) const {
    type_of(gradient).shape = merged(type_of(gradient).shape, gradient_type(whole_).shape);
    return gradient;
  }

  Port scatter(Rows rows, Port count) const {
    return with_whole_shape(
        mirrors_.add("UnsortedSegmentSum", {rows.values, rows.indices, count}, {{sparse_attr, true}}));
  }

  Port join_rows(const std::vector<Port>& terms) const {
    std::vector<Port> values, indices;
    for (const Port term : terms) {
      const Rows rows = rows_of(term);
      values.push_back(rows.values);
      indices.push_back(rows.indices);
    }
    return scatter({concat(values), concat(indices)}, terms[0].node->inputs[2]);
  }

  Port join_elements(const std::vector<Port>& terms) const {
    std::vector<Port> values, positions;
    for (const Port term : terms) {
      values.push_back(flat(scatter_behind(term)->inputs[0]));
      positions.push_back(flat(scatter_behind(term)->inputs[1]));
    }
    const Port count = scatter_behind(terms[0])->inputs[2];
    const Port sum = mirrors_.add("UnsortedSegmentSum", {concat(values), concat(positions), count});
    return with_whole_shape(mirrors_.add("Reshape", {sum, forward_shape(mirrors_, whole_)}));
  }

  /// One fused kernel needs all its terms at once. A view of a large running sum ends the kernel there.
  Port stored(Port sum) const {
    constexpr std::int64_t large = 1 << 14;
    if (const std::int64_t count = type_of(sum).shape.num_elements(); count >= 0 && count < large) return sum;
    return mirrors_.add("StridedSlice", {sum, list(0), list(0), list(1)}, {{"ellipsis_mask", 1}});
  }

  /// Where it can, by an op that overwrites only a part of `total`.
  Port accumulate(Port total, Port term) const {
    const Node& node = *term.node;
    const Span<const Port> in = node.inputs;
    if (is_op<ScatterNdOp>(node)) return mirrors_.add("TensorScatterAdd", {total, in[0], in[1]}, node.attrs);
    if (!is_op<PlaceSliceOp<true>>(node)) return mirrors_.sum(total, term);
    const Port part = mirrors_.add("StridedSlice", {total, in[1], in[2], in[3]}, node.attrs);
    const Port sum = mirrors_.add("AddV2", {part, in[4]});
    return mirrors_.add("TensorStridedSliceUpdate", {total, in[1], in[2], in[3], sum}, node.attrs);
  }

  Mirrors<Lazy>& mirrors_;
  Port whole_;
};

/// Collects a sparse gradient from each iteration of a loop, in a TensorArray of values and one of indices.
template <class Lazy>
class RowLog {
 public:
  /// Before the loop. Entry 0 has no rows, so that there is something to join if the loop never runs.
  RowLog(Mirrors<Lazy>& mirrors, Port whole, Port iterations) : mirrors_(mirrors), sums_(mirrors, whole) {
    const Rows none = sums_.rows_of({});
    const Port size = mirrors.add("AddV2", {iterations, mirrors.constant(scalar_array(1))});
    dtype_ = type_of(none.values).dtype;
    arrays_ = {mirrors.add("TensorArrayV3", {size}, {{"dtype", dtype_}}),
               mirrors.add("TensorArrayV3", {size}, {{"dtype", DType::Int64}})};
    started_ = write(mirrors.constant(scalar_array(0)), none, {arrays_.values.node, 1});
  }

  /// In an iteration, whose `number` counts from 1. Returns the flow that follows `flow`.
  Port add(Port number, Port gradient, Port flow) const {
    return write(number, sums_.rows_of(gradient), flow);
  }

  /// After the loop, given its last flow.
  Port sum(Port flow) const {
    const Port done = mirrors_.add("AddV2", {started_, flow});
    return sums_.gradient_of(
        {mirrors_.add("TensorArrayConcatV3", {arrays_.values, done}, {{"dtype", dtype_}}),
         mirrors_.add("TensorArrayConcatV3", {arrays_.indices, done}, {{"dtype", DType::Int64}})});
  }

 private:
  Port write(Port number, Rows rows, Port flow) const {
    flow = mirrors_.add("TensorArrayWriteV3", {arrays_.values, number, rows.values, flow});
    return mirrors_.add("TensorArrayWriteV3", {arrays_.indices, number, rows.indices, flow});
  }

  Mirrors<Lazy>& mirrors_;
  Sums<Lazy> sums_;
  DType dtype_{};
  Rows arrays_;
  Port started_;
};

}  // namespace fuseflow::detail
