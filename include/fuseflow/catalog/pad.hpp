// Ops that lay a tensor out again in a larger or shifted one: pad, tile, roll, and those between space and
// batch or depth.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <tuple>

#include "fuseflow/catalog/parts.hpp"

namespace fuseflow {

/// Where an image's channels lie: after its spatial axes, or before them.
enum class DataFormat : std::uint8_t { NHWC, NCHW };

enum class PadMode : std::uint8_t {
  Reflect,    ///< Mirrors about the edge element.
  Symmetric,  ///< Mirrors about the edge, so the edge element appears twice.
};

/// How much to add or take before and after each axis: `{{1, 1}, {0, 2}}`.
struct Paddings {
  constexpr Paddings() = default;

  constexpr Paddings(std::initializer_list<std::array<std::int64_t, 2>> pairs) {
    for (const auto& [first, second] : pairs) {
      before.push_back(first);
      after.push_back(second);
    }
  }

  Dims before;
  Dims after;
};

namespace detail {

/// Sets each element of the output to the input's at `source(axis, index)` on each axis. Axes from `depth` on
/// are the same in both.
template <class Source>
void remap(const Call& call, int depth, const Source& source) {
  const RawView& input = call.inputs[0];
  const std::int64_t size = dtype_size(input.dtype);
  const Dims from_strides = row_major_strides(input.shape);
  const auto along = [&](const auto& self, int axis, const std::byte* from, std::byte* to) -> void {
    const std::int64_t step = bytes_from(call.output, axis + 1);
    for (std::int64_t index = 0, end = 0; index < call.output.shape[axis]; index = end) {
      const std::int64_t first = source(axis, index);
      end = index + 1;
      if (axis + 1 < depth) {
        self(self, axis + 1, from + first * from_strides[axis] * size, to + index * step);
      } else {
        while (end < call.output.shape[axis] && source(axis, end) == first + end - index) ++end;
        move_bytes(to + index * step, from + first * step, (end - index) * step);
      }
    }
  };
  depth == 0 ? move_bytes(call.output.data, input.data, bytes_from(input, 0))
             : along(along, 0, input.data, call.output.data);
}

/// One more than the last axis on which two shapes differ.
inline int changed_depth(const Dims& a, const Dims& b) {
  int depth = a.rank();
  while (depth > 0 && a[depth - 1] == b[depth - 1]) --depth;
  return depth;
}

struct TileOp : DenseOp {
  static constexpr std::string_view type = "Tile";
  static constexpr std::string_view signature = "T #Tmultiples -> T";
  static constexpr std::array parameters{list_input("multiples")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& multiples = args.parameters[0];
    if (!multiples.has_rank()) return same_rank(args.inputs[0]);
    Dims result = ranked(args.inputs[0], multiples.rank());
    if (result.rank() != multiples.rank() || !multiples.is_fully_defined())
      return "each axis needs a multiple of at least 0";
    for (int axis = 0; axis < result.rank(); ++axis)
      result[axis] = extent_product(result[axis], multiples[axis]);
    return result;
  }

  /// Copies the input to a corner, and then doubles what there is along each axis in turn.
  static Fault run_any(const Call& call) {
    RawView done = call.output;
    done.shape = call.inputs[0].shape;
    copy_elements(call.inputs[0], done);
    for (int axis = done.shape.rank() - 1; axis >= 0; --axis) {
      while (done.shape[axis] < call.output.shape[axis]) {
        RawView from = done;
        from.shape[axis] = lesser(done.shape[axis], call.output.shape[axis] - done.shape[axis]);
        RawView to = from;
        to.data += done.shape[axis] * done.strides[axis] * dtype_size(done.dtype);
        copy_elements(from, to);
        done.shape[axis] += from.shape[axis];
      }
    }
    return nullptr;
  }

  using BackwardOps = OpList<TileOp>;
  static void backward(auto& b) {
    const int rank = b.dims(b.input()).rank();
    if (rank < 0 || 2 * rank > max_rank)
      return b.set_by_positions([&](auto positions) { return b.again(positions); });
    Dims copies;
    for (int axis = 0; axis < rank; ++axis) copies.push_back(2 * axis);
    const auto pairs = b.op("Pack", {b.input(1), b.shape(b.input(), b.dtype(b.input(1)))}, {{"axis", 1}});
    b.set(0,
          b.op("Sum", {b.op("Reshape", {b.dy(), b.op("Reshape", {pairs, b.list({-1})})}), b.list(copies)}));
  }
};

struct PadOp : DenseOp {
  static constexpr std::string_view type = "Pad";
  static constexpr std::string_view signature = "T #Tpaddings -> T";
  static constexpr std::array parameters{before_input("paddings", 1), after_input("paddings", 1)};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& before = args.parameters[0];
    if (args.inputs.size() > 1 && args.inputs[1].rank() > 0) return "the constant must be a scalar";
    if (!before.has_rank()) return same_rank(args.inputs[0]);
    Dims result = ranked(args.inputs[0], before.rank());
    if (result.rank() != before.rank()) return "each axis needs a pair of paddings";
    if (!before.is_fully_defined() || !args.parameters[1].is_fully_defined()) return "a padding is negative";
    for (int axis = 0; axis < result.rank(); ++axis)
      result[axis] = extent_sum(result[axis], extent_sum(before[axis], args.parameters[1][axis]));
    return result;
  }

  static Fault run_any(const Call& call) {
    call.inputs.size() > 1 ? fill_elements(call.output, call.inputs[1].data) : clear(call.output);
    RawView inside = call.output;
    inside.shape = call.inputs[0].shape;
    for (int axis = 0; axis < inside.shape.rank(); ++axis)
      inside.data += call.parameters[0][axis] * inside.strides[axis] * dtype_size(inside.dtype);
    if (inside.shape.num_elements() > 0) copy_elements(call.inputs[0], inside);
    return nullptr;
  }

  static void backward(auto& b) {
    const auto before = b.op("Unpack", {b.input(1)}, {{"axis", 1}, {"num", 2}});
    const auto inside = b.op("Slice", {b.dy(), before, b.shape(b.input(), b.dtype(b.input(1)))});
    b.set(0, inside);
    if (b.size() == 3) b.set(2, reduce_sum(b.dy()) - reduce_sum(inside));
  }
};

struct PadV2Op : PadOp {
  static constexpr std::string_view type = "PadV2";
  static constexpr std::string_view signature = "T #Tpaddings T -> T";
};

struct MirrorOp : DenseOp {
  static constexpr std::string_view signature = PadOp::signature;
  static constexpr std::array parameters{before_input("paddings", 1), after_input("paddings", 1),
                                         choice_attr("mode", "REFLECT SYMMETRIC")};

  static constexpr bool can_mirror(const Dims& inner, Span<const Dims> given) {
    for (int axis = 0; axis < inner.rank() && all_known(given); ++axis) {
      const std::int64_t widest = greater_of(given[0][axis], given[1][axis]);
      if (inner[axis] != dyn && widest > 0 && widest >= inner[axis] + given[2][0]) return false;
    }
    return true;
  }

  static std::int64_t source(const Call& call, const Dims& inner, int axis, std::int64_t index) {
    const std::int64_t inside = index - call.parameters[0][axis];
    const std::int64_t repeats = call.parameters[2][0];
    return inside < 0             ? -inside - repeats
           : inside < inner[axis] ? inside
                                  : 2 * inner[axis] - 2 + repeats - inside;
  }
};

struct MirrorPadGradOp;

struct MirrorPadOp : MirrorOp {
  static constexpr std::string_view type = "MirrorPad";

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred padded = PadOp::shape(args);
    return !padded.ok() || can_mirror(args.inputs[0], args.parameters)
               ? padded
               : "a padding is too wide to mirror its axis";
  }

  static Fault run_any(const Call& call) {
    const Dims& inner = call.inputs[0].shape;
    remap(call, changed_depth(inner, call.output.shape),
          [&](int axis, std::int64_t index) { return source(call, inner, axis, index); });
    return nullptr;
  }

  using BackwardOps = OpList<MirrorPadGradOp>;
  static void backward(auto& b) { b.set(0, b.op("MirrorPadGrad", {b.dy(), b.input(1)}, b.attrs())); }
};

struct MirrorPadGradOp : OnNumbers<MirrorOp> {
  static constexpr std::string_view type = "MirrorPadGrad";

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred padded = PadOp::shape(args);
    if (!padded.ok() || !args.inputs[0].has_rank() || !all_known(args.parameters))
      return padded.ok() ? same_rank(padded.shape) : padded;
    Dims inner = args.inputs[0];
    for (int axis = 0; axis < inner.rank(); ++axis) {
      if (inner[axis] == dyn) continue;
      inner[axis] -= padded.shape[axis] - inner[axis];
      if (inner[axis] < 0) return "the paddings are wider than their axis";
    }
    return can_mirror(inner, args.parameters) ? Inferred(inner) : "a padding is too wide to mirror its axis";
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const Dims& outer = call.inputs[0].shape;
    clear(call.output);
    for (std::int64_t i = 0; i < outer.num_elements(); ++i) {
      std::int64_t target = 0;
      std::int64_t rest = i;
      for (int axis = outer.rank() - 1; axis >= 0; rest /= outer[axis--]) {
        target += source(call, call.output.shape, axis, rest % outer[axis]) * call.output.strides[axis];
      }
      call.output.as<T>()[target] = wrapping_sum(call.output.as<T>()[target], call.inputs[0].as<T>()[i]);
    }
    return nullptr;
  }

  using BackwardOps = OpList<MirrorPadOp>;
  static void backward(auto& b) { b.set(0, b.op("MirrorPad", {b.dy(), b.input(1)}, b.attrs())); }
};

struct RollOp : DenseOp {
  static constexpr std::string_view type = "Roll";
  static constexpr std::string_view signature = "T #Tshift #Taxis -> T";
  static constexpr std::array parameters{list_input("shift"), list_input("axis")};

  static constexpr Inferred shape(const OpArguments& args) {
    if (all_known(args.parameters) && args.parameters[0].rank() != args.parameters[1].rank())
      return "each axis needs one shift";
    for (const std::int64_t axis : args.parameters[1]) {
      if (args.inputs[0].has_rank() && normalized_axis(axis, args.inputs[0].rank()) < 0)
        return "an axis is out of range";
    }
    return args.inputs[0];
  }

  static Fault run_any(const Call& call) {
    const Dims& extents = call.output.shape;
    Dims starts = Dims::filled(extents.rank(), 0);
    for (int i = 0; i < call.parameters[0].rank(); ++i) {
      const int axis = normalized_axis(call.parameters[1][i], extents.rank());
      starts[axis] = (starts[axis] + extents[axis] - call.parameters[0][i] % extents[axis]) % extents[axis];
    }
    remap(call, changed_depth(starts, Dims::filled(extents.rank(), 0)), [&](int axis, std::int64_t index) {
      return index + starts[axis] - (index + starts[axis] < extents[axis] ? 0 : extents[axis]);
    });
    return nullptr;
  }

  using BackwardOps = OpList<RollOp>;
  static void backward(auto& b) { b.set(0, b.op(type, {b.dy(), 0 - b.input(1), b.input(2)})); }
};

struct ReverseSequenceOp : DenseOp {
  static constexpr std::string_view type = "ReverseSequence";
  static constexpr std::string_view signature = "T #Tlen -> T";
  static constexpr std::array parameters{int_attr("seq_dim"), int_attr("batch_dim", 0)};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    if (!input.has_rank() || !all_known(args.parameters)) return input;
    const Dims both{args.parameters[0][0], args.parameters[1][0]};
    if (const char* problem = ChosenAxes(both, input.rank()).problem) return problem;
    return args.inputs[1].is_compatible_with({input[normalized_axis(both[1], input.rank())]})
               ? Inferred(input)
               : "each sequence needs one length";
  }

  static Fault run_any(const Call& call) {
    const int rank = call.output.shape.rank();
    const int along = normalized_axis(call.parameters[0][0], rank);
    const int batch = normalized_axis(call.parameters[1][0], rank);
    const std::int64_t size = dtype_size(call.output.dtype);
    move_bytes(call.output.data, call.inputs[0].data, bytes_from(call.output, 0));
    for (std::int64_t sequence = 0; sequence < call.output.shape[batch]; ++sequence) {
      const std::int64_t length = integer_at(call.inputs[1], sequence);
      if (length < 0 || length > call.output.shape[along])
        return call.fault("a length is out of range", ": got ", length);
      if (length < 2) continue;
      RawView to = call.output;
      to.shape[batch] = 1;
      to.shape[along] = length;
      RawView from = to;
      to.data += sequence * to.strides[batch] * size;
      from.data =
          call.inputs[0].data + (sequence * to.strides[batch] + (length - 1) * to.strides[along]) * size;
      from.strides[along] = -to.strides[along];
      copy_elements(from, to);
    }
    return nullptr;
  }

  using BackwardOps = OpList<ReverseSequenceOp>;
  static void backward(auto& b) { b.set(0, b.again(b.dy())); }
};

/// Between an image and blocks of it that lie along the channels.
template <bool ToDepth>
struct DepthOp : DenseOp {
  static constexpr std::string_view type = ToDepth ? "SpaceToDepth" : "DepthToSpace";
  static constexpr std::string_view signature = "T -> T";
  static constexpr std::array parameters{int_attr("block_size"), choice_attr("data_format", "NHWC NCHW", 0)};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = ranked(args.inputs[0], 4);
    if (result.rank() != 4) return "the input must have four axes";
    if (!all_known(args.parameters)) return Dims{result[0], dyn, dyn, dyn};
    const std::int64_t block = args.parameters[0][0];
    if (block < 2) return "the block size must be at least 2";
    for (int axis = 1; axis < 4; ++axis) {
      const bool is_depth = axis == (args.parameters[1][0] == 0 ? 3 : 1);
      const std::int64_t factor = is_depth ? extent_product(block, block) : block;
      if (is_depth != ToDepth && result[axis] != dyn && result[axis] % factor != 0)
        return "an axis does not divide into blocks";
      result[axis] = is_depth == ToDepth   ? extent_product(result[axis], factor)
                     : result[axis] == dyn ? dyn
                                           : result[axis] / factor;
    }
    return result;
  }

  static Fault run_any(const Call& call) {
    RawView space = ToDepth ? call.inputs[0] : call.output;
    RawView depth = ToDepth ? call.output : call.inputs[0];
    const std::int64_t block = call.parameters[0][0];
    const int c = call.parameters[1][0] == 0 ? 3 : 1;
    const int h = c == 3 ? 1 : 2;
    const Dims s = row_major_strides(space.shape);
    const Dims d = row_major_strides(depth.shape);
    const std::int64_t channels = space.shape[c];
    space.shape = depth.shape = {depth.shape[0], depth.shape[h], block, depth.shape[h + 1], block, channels};
    space.strides = {s[0], s[h] * block, s[h], s[h + 1] * block, s[h + 1], s[c]};
    depth.strides = {d[0], d[h], d[c] * block * channels, d[h + 1], d[c] * channels, d[c]};
    ToDepth ? copy_elements(space, depth) : copy_elements(depth, space);
    return nullptr;
  }

  using BackwardOps = OpList<DepthOp<!ToDepth>>;
  static void backward(auto& b) { b.set(0, b.op(DepthOp<!ToDepth>::type, {b.dy()}, b.attrs())); }
};

/// Between a padded image and its interleaved grids, which lie along the batch.
template <bool ToBatch>
struct BatchOp : DenseOp {
  static constexpr std::string_view type = ToBatch ? "SpaceToBatchND" : "BatchToSpaceND";
  static constexpr std::string_view signature =
      ToBatch ? "T #Tblock_shape #Tpaddings -> T" : "T #Tblock_shape #Tcrops -> T";
  static constexpr std::string_view margins = ToBatch ? "paddings" : "crops";
  static constexpr std::array parameters{list_input("block_shape", 1), before_input(margins, 2),
                                         after_input(margins, 2)};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.inputs[0];
    if (!result.has_rank() || !all_known(args.parameters)) return same_rank(result);
    const Dims& block = args.parameters[0];
    if (block.rank() >= result.rank() || block.rank() != args.parameters[1].rank())
      return "each spatial axis needs a block size and a pair of margins";
    const std::int64_t grids = block.num_elements();
    if (grids < 1 || !args.parameters[1].is_fully_defined() || !args.parameters[2].is_fully_defined())
      return "a block size or a margin is too small";
    if (!ToBatch && result[0] != dyn && result[0] % grids != 0)
      return "the batch does not divide into blocks";
    result[0] = ToBatch ? extent_product(result[0], grids) : result[0] == dyn ? dyn : result[0] / grids;
    for (int i = 0; i < block.rank(); ++i) {
      std::int64_t& extent = result[i + 1];
      if (extent == dyn) continue;
      const std::int64_t margin = extent_sum(args.parameters[1][i], args.parameters[2][i]);
      const std::int64_t padded = ToBatch ? extent_sum(extent, margin) : extent_product(extent, block[i]);
      if (padded == too_large || (ToBatch ? padded % block[i] != 0 : padded < margin))
        return "an axis does not suit its block size and margins";
      extent = ToBatch ? padded / block[i] : padded - margin;
    }
    return result;
  }

  static Fault run_any(const Call& call) {
    const Dims& block = call.parameters[0];
    const std::int64_t size = dtype_size(call.output.dtype);
    if (ToBatch) clear(call.output);
    for (std::int64_t grid = 0; grid < block.num_elements(); ++grid) {
      RawView space = ToBatch ? call.inputs[0] : call.output;
      RawView batch = ToBatch ? call.output : call.inputs[0];
      batch.data += grid * space.shape[0] * batch.strides[0] * size;
      std::int64_t rest = grid;
      for (int axis = block.rank(); axis > 0; rest /= block[--axis]) {
        const std::int64_t step = block[axis - 1];
        const std::int64_t start = rest % step - call.parameters[1][axis - 1];
        const std::int64_t skipped = start < 0 ? ceil_div(-start, step) : 0;
        const std::int64_t first = start + skipped * step;
        space.shape[axis] = first < space.shape[axis] ? (space.shape[axis] - first - 1) / step + 1 : 0;
        space.data += first * space.strides[axis] * size;
        batch.data += skipped * batch.strides[axis] * size;
        space.strides[axis] *= step;
      }
      batch.shape = space.shape;
      if (space.shape.num_elements() > 0) ToBatch ? copy_elements(space, batch) : copy_elements(batch, space);
    }
    return nullptr;
  }

  using BackwardOps = OpList<BatchOp<!ToBatch>>;
  static void backward(auto& b) { b.set(0, b.op(BatchOp<!ToBatch>::type, {b.dy(), b.input(1), b.input(2)})); }
};

using PaddingOps = OpList<TileOp, PadOp, PadV2Op, MirrorPadOp, MirrorPadGradOp, RollOp, ReverseSequenceOp,
                          DepthOp<true>, DepthOp<false>, BatchOp<true>, BatchOp<false>>;

template <class P>
concept PaddingsArgument = std::is_same_v<P, Paddings> || IndexTensor<P>;

/// The two parameters that hold pairs.
template <PaddingsArgument P>
constexpr auto columns_of(const P& pairs) {
  if constexpr (Symbolic<P>) {
    return std::tie(pairs, pairs);
  } else {
    return std::tie(pairs.before, pairs.after);
  }
}

template <DataFormat Format>
using FormatTag = Ints<static_cast<int>(Format)>;

}  // namespace detail

/// Repeats each axis `multiples[axis]` times.
template <Symbolic X, detail::Integers Multiples = Dims>
constexpr auto tile(const X& x, const Multiples& multiples, OpOptions options = {}) {
  return detail::record<detail::TileOp>({options.name, {}}, std::tie(multiples), x);
}

/// With zeros. `paddings` may also be a tensor of pairs.
template <Symbolic X, detail::PaddingsArgument P = Paddings>
constexpr auto pad(const X& x, const P& paddings, OpOptions options = {}) {
  return detail::record<detail::PadOp>({options.name, {}}, detail::columns_of(paddings), x);
}

template <Symbolic X, detail::PaddingsArgument P = Paddings, detail::Operand Value>
constexpr auto pad(const X& x, const P& paddings, const Value& constant_value, OpOptions options = {}) {
  detail::check_dtypes<detail::PadV2Op, X, Value>();
  return detail::record<detail::PadV2Op>({options.name, {}}, detail::columns_of(paddings), x,
                                         detail::adopted<dtype_t<X>>(constant_value));
}

template <Symbolic X, detail::PaddingsArgument P = Paddings, std::same_as<PadMode> Mode>
constexpr auto pad(const X& x, const P& paddings, Mode mode, OpOptions options = {}) {
  return detail::record<detail::MirrorPadOp>(
      {options.name, {}},
      std::tuple_cat(detail::columns_of(paddings), std::tuple(Dims{static_cast<int>(mode)})), x);
}

/// Moves the entries of each of `axis` by its `shift`, and those that fall off one end to the other.
template <Symbolic X, detail::Integers Shift = Dims, detail::Integers Axes = Dims>
constexpr auto roll(const X& x, const Shift& shift, const Axes& axis, OpOptions options = {}) {
  return detail::record<detail::RollOp>({options.name, {}},
                                        std::forward_as_tuple(detail::amount(shift), axis), x);
}

/// Reverses the first `lengths[i]` entries along `seq_axis` of slice `i` along `batch_axis`.
template <Symbolic X, Symbolic Lengths>
constexpr auto reverse_sequence(const X& x, const Lengths& lengths, int seq_axis, int batch_axis = 0,
                                OpOptions options = {}) {
  static_assert(detail::Integer<dtype_t<Lengths>>, "fuseflow: indices must be integers");
  return detail::record<detail::ReverseSequenceOp>({options.name, {}},
                                                   std::tuple(Dims{seq_axis}, Dims{batch_axis}), x, lengths);
}

template <DataFormat Format = DataFormat::NHWC, Symbolic X, detail::AxisArgument Block>
constexpr auto space_to_depth(const X& x, const Block& block_size, OpOptions options = {}) {
  return detail::record<detail::DepthOp<true>>(
      {options.name, {}}, std::tuple(detail::amount(block_size), detail::FormatTag<Format>{}), x);
}

template <DataFormat Format = DataFormat::NHWC, Symbolic X, detail::AxisArgument Block>
constexpr auto depth_to_space(const X& x, const Block& block_size, OpOptions options = {}) {
  return detail::record<detail::DepthOp<false>>(
      {options.name, {}}, std::tuple(detail::amount(block_size), detail::FormatTag<Format>{}), x);
}

template <Symbolic X, detail::Integers Block = Dims, detail::PaddingsArgument P = Paddings>
constexpr auto space_to_batch_nd(const X& x, const Block& block_shape, const P& paddings,
                                 OpOptions options = {}) {
  return detail::record<detail::BatchOp<true>>(
      {options.name, {}}, std::tuple_cat(std::tie(block_shape), detail::columns_of(paddings)), x);
}

template <Symbolic X, detail::Integers Block = Dims, detail::PaddingsArgument P = Paddings>
constexpr auto batch_to_space_nd(const X& x, const Block& block_shape, const P& crops,
                                 OpOptions options = {}) {
  return detail::record<detail::BatchOp<false>>(
      {options.name, {}}, std::tuple_cat(std::tie(block_shape), detail::columns_of(crops)), x);
}

}  // namespace fuseflow
