// Stores through views. In `concat(a + b, a - b)`, `u(inner) = f(v)` or `transpose(exp(x))`, the last op
// would only copy a value into an output. The nest that makes the value writes it there, and the op then
// skips it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/engine/lifetimes.hpp"
#include "fuseflow/kernel/boxes.hpp"

namespace fuseflow::detail {

#if FUSEFLOW_DEFINITIONS

/// Whether a call that overwrites its first operand can first set aside any other that is a view of it, as in
/// `u(0) = u(1)`. That is worth it only for a small one.
inline bool can_update_from(const Job& job, const Lifetimes& lives, const Piece& call, int operand) {
  const int whole = call.inputs[0];
  return lives.root(operand) != lives.root(whole) ||
         (call.kernel->boxes != nullptr &&
          job.values[operand].shape.num_elements() <= job.values[whole].shape.num_elements() / 2);
}

/// The part of an output in which all of a temporary's elements would end up, by way of its last reader and
/// of any slice assignments to that one's result.
class Destination {
 public:
  FUSEFLOW_NOINLINE Destination(const Job& job, Span<const Cluster> clusters, const Lifetimes& lives,
                                int value)
      : job_(job), clusters_(clusters), lives_(lives) {
    constexpr std::int64_t few_bytes = 1024;  // Finding a place for those takes longer than copying them.
    const Piece& reader = last_reader(value);
    if (!has_boxes(reader) && reader.kind != OpKind::View) return;
    part = job.values[value];
    if (dense_bytes(part.dtype, part.shape) < few_bytes || reader.inputs.size() > max_operands) return;
    int last = reader.outputs[0];
    for (int updates = 0; job.values[last].role != Role::Output; ++updates) {
      if (updates == max_updates || !has_boxes(reader) || !is_updated(last)) return;
      last = last_reader(last).outputs[0];
    }
    const Value& result = job.values[last];
    part.strides = row_major_strides(part.shape);
    const bool found = is_updated(value)   ? invert({0, part.shape, {0, part.strides}, {0, result.strides}})
                       : has_boxes(reader) ? find_box(reader, value, result)
                                           : find_view(reader, value, result);
    if (!found) return;
    output = last;
    part.data = result.data + offset;
  }

  int output = -1;          ///< If there is none.
  std::int64_t offset = 0;  ///< In bytes.
  Value part;

 private:
  // These keep planning linear.
  static constexpr std::size_t max_operands = 8;
  static constexpr int max_updates = 32;

  static bool has_boxes(const Piece& piece) {
    return piece.kind == OpKind::Call && piece.kernel->boxes != nullptr;
  }

  const Piece& last_reader(int value) const {
    return job_.pieces[clusters_[lives_.last_use(value)].pieces[0]];
  }

  /// Whether the last thing that happens to a value is an assignment to a slice of it.
  bool is_updated(int value) const {
    const Piece& reader = last_reader(value);
    return has_boxes(reader) && reader.def->call.overwrites && reader.inputs[0] == value &&
           can_update_from(job_, lives_, reader, reader.inputs[1]);
  }

  bool find_view(const Piece& view, int value, const Value& result) {
    Layout from{0, part.strides};
    return view.inputs[0] == value &&
           view.def->view.restride({{&part.shape, 1}, view.parameters, view.output}, from) &&
           invert({0, result.shape, from, {0, result.strides}});
  }

  /// The boxes must be apart, or a later one would replace some of the elements. An array that is being
  /// updated must be an input, as any other may be in the output itself.
  bool find_box(const Piece& call, int value, const Value& result) {
    if (call.def->call.overwrites && job_.values[lives_.root(call.inputs[0])].role != Role::Input)
      return false;
    RawView inputs[max_operands];
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      const Value& input = job_.values[call.inputs[i]];
      if (call.inputs[i] != value && lives_.root(call.inputs[i]) == value) return false;
      inputs[i] = {input.dtype, nullptr, input.shape, row_major_strides(input.shape)};
    }
    bool found = false;
    std::int64_t covered = 0;
    const auto take = [&](const Box& box) {
      covered += box.shape.num_elements();
      found = found || (box.operand != Box::zeros && call.inputs[box.operand] == value && invert(box));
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
        while (axis >= 0 &&
               (box.shape[axis] != part.shape[own] || box.from.strides[axis] != part.strides[own]))
          --axis;
        if (axis < 0) return false;
        strides[own] = box.to.strides[axis];
      }
    }
    part.strides = strides;
    offset = box.to.offset * dtype_size(part.dtype);
    return true;
  }

  const Job& job_;
  Span<const Cluster> clusters_;
  const Lifetimes& lives_;
};

#endif

}  // namespace fuseflow::detail
