// The parts of a value along its short axes, such as the red, green and blue of an image.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "fuseflow/ops/rules.hpp"
#include "fuseflow/trace/trace.hpp"

namespace fuseflow::detail {

/// The last axes of a shape, up to this many, are short if each has at most `max_short_extent` elements, or 6
/// or 8, which shuffles can sort too, and they have at most `max_parts` together.
inline constexpr int max_short_rank = 2;
inline constexpr int max_short_extent = 4;
inline constexpr int max_parts = max_short_extent * max_short_extent;

/// A kernel shuffles records of more parts too slowly, and has too few registers for them.
inline constexpr int max_record_parts = 9;

constexpr int short_rank(const Dims& shape) {
  int count = 0;
  for (std::int64_t parts = 1; count < lesser(shape.rank(), max_short_rank); ++count) {
    const std::int64_t extent = shape[shape.rank() - 1 - count];
    const bool is_short = extent >= 1 && (extent <= max_short_extent || extent == 6 || extent == 8);
    if (!is_short || parts * extent > max_parts) break;
    parts *= extent;
  }
  return count;
}

/// All but the last `count` entries.
constexpr Dims leading(const Dims& dims, int count) { return part_of(dims, 0, dims.rank() - count); }
constexpr Dims trailing(const Dims& dims, int count) { return part_of(dims, dims.rank() - count); }

/// Where part number `part` is, given strides whose last entries are those of the short axes.
constexpr std::int64_t part_offset(const Dims& short_shape, const Dims& strides, std::int64_t part) {
  std::int64_t offset = 0;
  for (int back = 1; back <= short_shape.rank(); ++back) {
    const std::int64_t extent = short_shape[short_shape.rank() - back];
    offset += part % extent * strides[strides.rank() - back];
    part /= extent;
  }
  return offset;
}

/// Its outputs are the parts of its operand, in row-major order of the short axes.
struct PartOp : OpBase {
  static constexpr std::string_view type = "Part";
  static constexpr OpKind kind = OpKind::View;

  /// The second is how many parts a kernel should load together: all, or 1.
  static constexpr std::array parameters{list_attr("short_shape"), int_attr("together")};

  static constexpr Inferred shape(const OpArguments& args) {
    return leading(args.inputs[0], args.parameters[0].rank());
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    layout.offset += part_offset(args.parameters[0], layout.strides, args.output);
    layout.strides = leading(layout.strides, args.parameters[0].rank());
    return true;
  }
};

template <int Count, int Number>
struct StorePartOp : MapOp {
  static constexpr std::string_view type = "Part";
  static constexpr std::string_view device_code = "x";

  FUSEFLOW_INLINE static auto apply(auto x) { return x; }
};

using PartSignature = Signature<PartOp, void>;

constexpr bool is_part(const TapeStep& step) {
  return step.kind == OpKind::View && step.key == key_of<PartSignature>;
}

/// The steps that a kernel loads together with this one, which are adjacent. For most steps, only itself.
constexpr Run loaded_with(const Recording& tape, int step) {
  const TapeStep& op = tape.steps[step];
  const int count = is_part(op) ? static_cast<int>(tape.parameters_of(step)[1][0]) : 1;
  return {count > 1 ? step - op.output : step, count};
}

/// Whether a kernel stores a step together with the next. No other Map has an `output`.
constexpr bool is_stored_with_next(const Recording& tape, int step) {
  return step + 1 < tape.size() && tape.steps[step + 1].kind == OpKind::Map &&
         tape.steps[step + 1].output > 0;
}

}  // namespace fuseflow::detail
