// One kernel on values of one axis: the commonest job, without a schedule's cost to run or to
// compile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "fuseflow/engine/nest.hpp"
#include "fuseflow/engine/overlap.hpp"
#include "fuseflow/engine/tally.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

/// Runs a Map piece whose values are all Inputs and Outputs of rank 0 or 1, and may overlap as in a Job.
FUSEFLOW_API Result map_lines(const Piece& piece, Span<const Value> values, Arena& arena, Workers workers);

/// Reduces `count` elements, at least one, to `result`, in the tree that a loop nest would use.
/// Each strip's `row_bytes` is the size of its elements.
FUSEFLOW_API void fold_line(const Kernel& kernel, Span<Strip> strips, std::int64_t count, std::byte* result);

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API void fold_line(const Kernel& kernel, Span<Strip> strips, std::int64_t count, std::byte* result) {
  const Reduction& reduction = *kernel.reduction;
  Tally tally;
  for (std::int64_t first = 0; first < count; first += lone_tile) {
    reduction.along({strips.data(), 1, lesser(lone_tile, count - first), false, first},
                    (tally.next() = {}).bytes);
    tally.add(reduction);
    for (Strip& strip : strips) strip.data += lone_tile * strip.row_bytes;
  }
  reduction.finish(tally.total(reduction).bytes, result, 1, count);
}

class LineMapper {
 public:
  LineMapper(const Piece& piece, Span<const Value> values)
      : kernel_(*piece.kernel), arguments_(static_cast<int>(piece.inputs.size())) {
    for (const Span<const int>& indices : {piece.inputs, piece.outputs}) {
      for (const int index : indices) {
        const Value& value = values[index];
        const int size = dtype_size(value.dtype);
        const std::int64_t length = value.shape.num_elements();
        lines_[count_++] = {&value, value.data, length, length > 1 ? value.strides[0] * size : size, size};
      }
    }
  }

  /// Moves the inputs that would be overwritten too soon out of the way.
  Result protect_inputs(Arena& arena) {
    bool one_sweep = true;
    for (int i = arguments_; i < count_; ++i) one_sweep &= lines_[i].length == lines_[arguments_].length;
    for (int i = arguments_; i < count_; ++i) {
      const Line& output = lines_[i];
      if (may_overlap_itself(*output.value)) return overlapping_outputs();
      for (int j = 0; j < i; ++j) {
        Line& other = lines_[j];
        if (other.data != other.value->data || !shares_elements(*output.value, *other.value)) continue;
        if (j >= arguments_) return overlapping_outputs();
        streams_ = false;
        if (one_sweep && other.data == output.data && other.length == output.length &&
            other.stride == output.stride && other.size == output.size)
          continue;
        std::byte* copy = arena.try_allocate(other.length * other.size);
        if (copy == nullptr)
          return Result(Code::ResourceExhausted,
                        "out of memory for a copy of an input that an output overlaps");
        move(other.data, other.stride, copy, other.size, other.size, other.length);
        other.data = copy;
        other.stride = other.size;
      }
    }
    return {};
  }

  /// The kernel goes once through each length that outputs have.
  Fault run(Workers workers) const {
    SharedOutcome outcome;
    for (int i = arguments_; i < count_; ++i) {
      const std::int64_t length = lines_[i].length;
      int first = arguments_;
      while (lines_[first].length != length) ++first;
      if (first < i || length == 0) continue;

      const std::int64_t tasks =
          workers.tasks_for(static_cast<double>(length) * kernel_.cost / typical_lanes);
      const std::int64_t share = round_up<std::int64_t>(ceil_div(length, tasks), max_bundle_bytes);
      workers.parallel_for(ceil_div(length, share), [&](std::int64_t task) {
        outcome.report({sweep(length, task * share, lesser(length, (task + 1) * share))});
      });
    }
    return outcome.get().fault;
  }

 private:
  struct Line {
    const Value* value;
    std::byte* data;
    std::int64_t length;
    std::int64_t stride;  ///< In bytes.
    int size;
  };

  FUSEFLOW_NOINLINE static void move(const std::byte* from, std::int64_t from_stride, std::byte* to,
                                     std::int64_t to_stride, int size, std::int64_t count) {
    for (; count > 0; --count, from += from_stride, to += to_stride) {
      size == 4   ? std::memcpy(to, from, 4)
      : size == 8 ? std::memcpy(to, from, 8)
      : size == 1 ? std::memcpy(to, from, 1)
                  : std::memcpy(to, from, size == 2 ? 2 : 16);
    }
  }

  /// Dense lines are used where they lie, and the others through scratch space, a chunk at a time.
  FUSEFLOW_NOINLINE Fault sweep(std::int64_t length, std::int64_t first, std::int64_t last) const {
    const Workspace memory(max_kernel_operands * max_bundle_bytes);
    std::byte* const scratch = memory.data();
    const std::int64_t slot_bytes = max_kernel_operands / count_ * max_bundle_bytes;
    const auto is_direct = [&](const Line& line) {
      return line.length == length && line.stride == line.size;
    };

    Strip strips[max_kernel_operands];
    std::int64_t chunk = last - first;
    std::int64_t written = 0;
    for (int i = 0; i < count_; ++i) {
      const Line& line = lines_[i];
      const bool repeats = i < arguments_ && line.length != length;
      strips[i] = {scratch + i * slot_bytes, 0, repeats ? 0 : 1};
      if (repeats && line.length > 0)
        move(line.data, 0, strips[i].data, line.size, line.size,
             lesser<std::int64_t>(chunk, max_bundle_bytes / line.size));
      if (!repeats && !is_direct(line)) chunk = lesser(chunk, slot_bytes / line.size);
      if (i >= arguments_) written += line.length * line.size;
    }

    const bool streams = streams_ && chunk == last - first && written >= streaming_bytes;
    for (; first < last; first += chunk) {
      const std::int64_t columns = lesser(chunk, last - first);
      for (int i = 0; i < count_; ++i) {
        const Line& line = lines_[i];
        if (is_direct(line)) {
          strips[i].data = line.data + first * line.size;
        } else if (i < arguments_ && line.length == length) {
          move(line.data + first * line.stride, line.stride, strips[i].data, line.size, line.size, columns);
        }
      }
      if (const Fault fault = kernel_.map({strips, 1, columns, streams})) return fault;
      for (int i = arguments_; i < count_; ++i) {
        const Line& line = lines_[i];
        if (line.length == length && !is_direct(line))
          move(strips[i].data, line.size, line.data + first * line.stride, line.stride, line.size, columns);
      }
    }
    if (streams) finish_streaming();
    return nullptr;
  }

  const Kernel& kernel_;
  int arguments_;
  int count_ = 0;
  bool streams_ = true;
  Line lines_[max_kernel_operands];
};

FUSEFLOW_API Result map_lines(const Piece& piece, Span<const Value> values, Arena& arena, Workers workers) {
  LineMapper mapper(piece, values);
  if (Result safe = mapper.protect_inputs(arena); !safe) return safe;
  const Fault fault = mapper.run(workers);
  return fault == nullptr ? Result() : Result(Code::InvalidArgument, piece.def->type, ": ", fault);
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
