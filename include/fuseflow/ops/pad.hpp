// Ops that lay a tensor out again in a larger or shifted one: pad, tile, roll and reverse_sequence.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <tuple>

#include "fuseflow/engine/zones.hpp"
#include "fuseflow/kernel/boxes.hpp"
#include "fuseflow/kernel/stretches.hpp"
#include "fuseflow/ops/layout.hpp"
#include "fuseflow/ops/own_loops.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {

enum class PadMode : std::uint8_t {
  Reflect,    ///< Mirrors about the edge element.
  Symmetric,  ///< Mirrors about the edge, so the edge element appears twice.
  Edge,       ///< Repeats the edge element. TensorFlow cannot load a graph that has this mode or the next.
  Wrap,       ///< Goes on from the other end.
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
inline namespace FUSEFLOW_ISA {

/// The lowest integer stays as it is.
constexpr Dims negated(Dims entries) {
  for (int i = 0; i < entries.rank(); ++i)
    entries[i] = static_cast<std::int64_t>(-static_cast<std::uint64_t>(entries[i]));
  return entries;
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

  static constexpr std::string_view device_code = R"(
    for (int axis = 0; axis < at.rank; ++axis) at[axis] %= x.shape[axis];
    return x(at);)";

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

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    // Where shapes are tensors, the copies can be given axes of their own, and summed.
    if constexpr (!OnTape<decltype(x)>) {
      if (const int rank = op.dims(x).rank(); rank >= 0 && 2 * rank <= max_rank) {
        Dims copies;
        for (int axis = 0; axis < rank; ++axis) copies.push_back(2 * axis);
        const auto pairs =
            stack(std::tuple(op.tensor(std::get<0>(op.parameters())), op.tensor(op.shape(x))), axes<1>);
        return reduce_sum(emit_op<ReshapeOp>(op, std::tuple(reshape(pairs, {-1})), dy), copies);
      }
    }
    return moved_back(op, dy, x);
  }
};

struct PadOp : BoxOp {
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

  static constexpr std::string_view device_code = "return x.has(at - p0) ? x(at - p0) : T();";
  static constexpr bool pads_with_zeros = true;
  static constexpr auto add_group = &add_zones;

  static void boxes(const Call& call, const BoxSink& sink) {
    boxes_by_axis(call, sink, [&](int axis, std::int64_t position) {
      const std::int64_t inside = position - call.parameters[0][axis];
      const std::int64_t extent = call.inputs[0].shape[axis];
      return inside < 0 ? Stretch{-inside} : inside < extent ? Stretch{extent, 0} : Stretch{too_large};
    });
  }

  static Fault run_any(const Call& call) { return copy_boxes(&boxes, call); }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    const auto [before, after] = op.parameters();
    const auto first_column = [](auto& graph, auto pairs) {
      return emit_op<UnpackOp>(graph, std::tuple(Ints<1>{}, Ints<2>{}), pairs);
    };
    const auto begin = op.derived([](const Dims& known) { return known; }, first_column, before);
    const auto end = op.derived(
        [](const Dims& /*first*/, const Dims& rest) { return negated(rest); },
        [&](auto& graph, auto first, auto /*pairs*/) { return first + graph.tensor(graph.shape(x)); }, begin,
        after);
    const auto unpadded = op.derived([](const Dims& rest) { return mask_of(rest, 0); },
                                     [](auto& /*graph*/, auto /*pairs*/) { return Dims{0}; }, after);
    return emit_op<StridedSliceOp>(op, unit_slice(op, begin, end, unpadded), dy);
  }
};

struct PadV2Op : PadOp {
  static constexpr std::string_view type = "PadV2";
  static constexpr bool pads_with_zeros = false;
  static constexpr std::string_view device_code = "return x.has(at - p0) ? x(at - p0) : y[0];";
  static constexpr std::string_view signature = "T #Tpaddings T -> T";

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x, auto /*constant*/) {
    const auto inside = PadOp::gradient(op, dy, y, x);
    return std::tuple{inside, reduce_sum(dy) - reduce_sum(inside)};
  }
};

struct MirrorOp : DenseOp {
  static constexpr std::string_view signature = PadOp::signature;
  static constexpr std::array parameters{before_input("paddings", 1), after_input("paddings", 1),
                                         choice_attr("mode", "REFLECT SYMMETRIC EDGE WRAP")};

  static constexpr const char* too_wide = "a padding is too wide to mirror its axis, or that axis is empty";

  static constexpr bool can_pad(const Dims& inner, Span<const Dims> given) {
    for (int axis = 0; axis < inner.rank() && all_known(given); ++axis) {
      const std::int64_t widest = greater_of(given[0][axis], given[1][axis]);
      const bool mirrors = static_cast<PadMode>(given[2][0]) <= PadMode::Symmetric;
      if (inner[axis] != dyn && widest > 0 &&
          (mirrors ? widest >= inner[axis] + given[2][0] : inner[axis] == 0))
        return false;
    }
    return true;
  }

  /// Where the padded elements from `position` on come from, along an axis of `extent`.
  static Stretch stretch_at(const Call& call, int axis, std::int64_t extent, std::int64_t position) {
    const std::int64_t inside = position - call.parameters[0][axis];
    const auto mode = static_cast<PadMode>(call.parameters[2][0]);
    if (mode == PadMode::Wrap || (inside >= 0 && inside < extent)) {
      const std::int64_t source = (inside % extent + extent) % extent;
      return {extent - source, source};
    }
    if (mode == PadMode::Edge) return inside < 0 ? Stretch{-inside, 0, 0} : Stretch{too_large, extent - 1, 0};
    const std::int64_t repeats = mode == PadMode::Symmetric ? 1 : 0;
    return inside < 0 ? Stretch{-inside, -inside - repeats, -1}
                      : Stretch{too_large, 2 * extent - 2 + repeats - inside, -1};
  }
};

struct MirrorPadGradOp;

struct MirrorPadOp : MirrorOp {
  static constexpr CallTraits call_traits = BoxOp::call_traits;
  static constexpr std::string_view type = "MirrorPad";
  static constexpr auto add_group = &add_zones;

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred padded = PadOp::shape(args);
    return !padded.ok() || can_pad(args.inputs[0], args.parameters) ? padded : too_wide;
  }

  static constexpr std::string_view device_code = "return x(x.folded(at - p0, p2[0]));";

  static void boxes(const Call& call, const BoxSink& sink) {
    boxes_by_axis(call, sink, [&](int axis, std::int64_t position) {
      return stretch_at(call, axis, call.inputs[0].shape[axis], position);
    });
  }

  static Fault run_any(const Call& call) { return copy_boxes(&boxes, call); }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<MirrorPadGradOp>(op, dy);
  }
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
    return can_pad(inner, args.parameters) ? Inferred(inner) : too_wide;
  }

  static constexpr DeviceKind device_kind = DeviceKind::Scatter;
  static constexpr std::string_view device_code =
      "add_atomically(&out(out.folded(x.coordinates(i) - p0, p2[0])), x[i]);";

  template <class T, class...>
  static Fault run(const Call& call) {
    const Dims& outer = call.inputs[0].shape;
    clear(call.output);
    for (std::int64_t i = 0; i < outer.num_elements(); ++i) {
      std::int64_t target = 0;
      std::int64_t rest = i;
      for (int axis = outer.rank() - 1; axis >= 0; rest /= outer[axis--]) {
        target += stretch_at(call, axis, call.output.shape[axis], rest % outer[axis]).source *
                  call.output.strides[axis];
      }
      call.output.as<T>()[target] = wrapping_sum(call.output.as<T>()[target], call.inputs[0].as<T>()[i]);
    }
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<MirrorPadOp>(op, dy);
  }
};

struct RollOp : BoxOp {
  static constexpr std::string_view type = "Roll";
  static constexpr std::string_view signature = "T #Tshift #Taxis -> T";
  static constexpr std::array parameters{list_input("shift"), list_input("axis")};
  static constexpr auto add_group = &add_zones;

  static constexpr Inferred shape(const OpArguments& args) {
    if (all_known(args.parameters) && args.parameters[0].rank() != args.parameters[1].rank())
      return "each axis needs one shift";
    for (const std::int64_t axis : args.parameters[1]) {
      if (args.inputs[0].has_rank() && normalized_axis(axis, args.inputs[0].rank()) < 0)
        return "an axis is out of range";
    }
    return args.inputs[0];
  }

  static constexpr std::string_view device_code = R"(
    for (int k = 0; k < p0.rank; ++k) {
      const i64 extent = x.shape[x.axis(p1[k])];
      at[x.axis(p1[k])] = (at[x.axis(p1[k])] + extent - p0[k] % extent) % extent;
    }
    return x(at);)";

  static void boxes(const Call& call, const BoxSink& sink) {
    const Dims& extents = call.output.shape;
    Dims starts = Dims::filled(extents.rank(), 0);
    for (int i = 0; i < call.parameters[0].rank(); ++i) {
      const int axis = normalized_axis(call.parameters[1][i], extents.rank());
      starts[axis] = (starts[axis] + extents[axis] - call.parameters[0][i] % extents[axis]) % extents[axis];
    }
    boxes_by_axis(call, sink, [&](int axis, std::int64_t position) {
      const std::int64_t source = (position + starts[axis]) % extents[axis];
      return Stretch{extents[axis] - source, source};
    });
  }

  static Fault run_any(const Call& call) { return copy_boxes(&boxes, call); }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    const auto [shift, axis] = op.parameters();
    const auto back = op.derived([](const Dims& known) { return negated(known); },
                                 [](auto& /*graph*/, auto tensor) { return 0 - tensor; }, shift);
    return emit_op<RollOp>(op, std::tuple(back, axis), dy);
  }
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

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/, auto lengths) {
    return std::tuple{with_parameters<ReverseSequenceOp>(op, dy, lengths), NoGradient{}};
  }
};

using PaddingOps = OpList<TileOp, PadOp, PadV2Op, MirrorPadOp, MirrorPadGradOp, RollOp, ReverseSequenceOp>;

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

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Repeats each axis `multiples[axis]` times.
template <Symbolic X, detail::Integers Multiples = Dims>
constexpr auto tile(const X& x, const Multiples& multiples, OpOptions options = {}) {
  return detail::record<detail::TileOp>({options.name, {}}, std::tie(multiples), x);
}

/// `x`, with zeros before and after each axis. In a graph `paddings` may also be a tensor of pairs.
template <Symbolic X, detail::PaddingsArgument P = Paddings>
constexpr auto pad(const X& x, const P& paddings, OpOptions options = {}) {
  return detail::record<detail::PadOp>({options.name, {}}, detail::columns_of(paddings), x);
}

template <Symbolic X, detail::PaddingsArgument P = Paddings, detail::Operand Value>
constexpr auto pad(const X& x, const P& paddings, const Value& constant_value, OpOptions options = {}) {
  const auto value = detail::settled<dtype_t<X>>(constant_value);
  detail::check_dtypes<detail::PadV2Op, X, std::remove_const_t<decltype(value)>>();
  return detail::record<detail::PadV2Op>({options.name, {}}, detail::columns_of(paddings), x,
                                         detail::adopted<dtype_t<X>>(value));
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

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
