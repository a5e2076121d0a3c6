// Stores through views. In `concat(a + b, a - b)`, `u(inner) = f(v)` or `transpose(exp(x))`, the last op would only
// copy a value into an output. The nest that makes the value writes it there, and the op then skips it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/lifetimes.hpp"
#include "fuseflow/kernel/boxes.hpp"

namespace fuseflow::detail {

#if FUSEFLOW_DEFINITIONS

/// The part of an output to which a temporary's last reader would copy all its elements.
class Destination {
 public:
  FUSEFLOW_NOINLINE Destination(const Job& job, Span<const Cluster> clusters, const Lifetimes& lives, int value) {
    constexpr std::int64_t few_bytes = 1024;  // Finding a place for those takes longer than copying them.
    const Piece& reader = job.pieces[clusters[lives.last_use(value)].pieces[0]];
    const bool has_boxes = reader.kind == OpKind::Call && reader.kernel->boxes != nullptr;
    if (!(has_boxes || reader.kind == OpKind::View) || reader.inputs.size() > max_operands) return;
    const Value& result = job.values[reader.outputs[0]];
    part = job.values[value];
    if (result.role != Role::Output || dense_bytes(part.dtype, part.shape) < few_bytes) return;
    int operand = -1;
    for (int i = 0; i < std::ssize(reader.inputs); ++i) {
      if (lives.root(reader.inputs[i]) != value) continue;
      if (reader.inputs[i] != value || operand >= 0) return;
      operand = i;
    }
    part.strides = row_major_strides(part.shape);
    if (!(has_boxes ? find_box(job, reader, operand) : find_view(reader, result))) return;
    output = reader.outputs[0];
    part.data = result.data + offset;
  }

  int output = -1;          ///< If there is none.
  std::int64_t offset = 0;  ///< In bytes.
  Value part;

 private:
  static constexpr std::size_t max_operands = 8;

  bool find_view(const Piece& view, const Value& result) {
    Layout from{0, part.strides};
    return view.def->view.restride({{&part.shape, 1}, view.parameters, view.output}, from) &&
           invert({0, result.shape, from, {0, result.strides}});
  }

  /// The boxes must be apart, or a later one would replace some of the elements.
  bool find_box(const Job& job, const Piece& call, int operand) {
    const Value& result = job.values[call.outputs[0]];
    if (call.def->call.overwrites && operand == 0)
      return invert({0, result.shape, {0, part.strides}, {0, result.strides}});
    RawView inputs[max_operands];
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const Value& input = job.values[call.inputs[i]];
      inputs[i] = {input.dtype, nullptr, input.shape, row_major_strides(input.shape)};
    }
    bool found = false;
    std::int64_t covered = 0;
    const auto take = [&](const Box& box) {
      covered += box.shape.num_elements();
      found = found || (box.operand == operand && invert(box));
    };
    const RawView whole{result.dtype, nullptr, result.shape, result.strides};
    call.kernel->boxes({{inputs, call.inputs.size()}, whole, call.parameters, 0, {}}, BoxSink(&take));
    return found && covered == result.shape.num_elements();
  }

  /// Gives `part`, which is row-major, the strides that put each element where the box would, if any do.
  bool invert(const Box& box) {
    if (box.shape.num_elements() != part.shape.num_elements() || box.from.offset != 0) return false;
    Dims strides = part.strides;
    if (!is_row_major(box.shape, box.from.strides) || !is_row_major(box.shape, box.to.strides)) {
      for (int own = 0; own < part.shape.rank(); ++own) {
        if (part.shape[own] == 1) continue;
        int axis = box.shape.rank() - 1;
        while (axis >= 0 && (box.shape[axis] != part.shape[own] || box.from.strides[axis] != part.strides[own]))
          --axis;
        if (axis < 0) return false;
        strides[own] = box.to.strides[axis];
      }
    }
    part.strides = strides;
    offset = box.to.offset * dtype_size(part.dtype);
    return true;
  }
};

#endif

}  // namespace fuseflow::detail
