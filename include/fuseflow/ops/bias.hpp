// Adding a bias along the channels of images, and what the other ops on channels share.
#pragma once

#include <array>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/data_format.hpp"
#include "fuseflow/ops/move_axis.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Along the last axis.
struct BiasAddOp : AddV2Op {
  static constexpr std::string_view type = "BiasAdd";
  static constexpr std::array parameters{choice_attr("data_format", "NHWC", 0)};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims value = args.inputs[0];
    const Dims bias = ranked(args.inputs[1], 1);
    if (bias.rank() != 1 || value.rank() == 0)
      return "the bias must be a vector, and the value must have an axis";
    if (!value.has_rank()) return value;
    if (!may_equal(last_of(value), bias[0])) return "the bias needs an entry for each channel";
    value[value.rank() - 1] = greater_of(last_of(value), bias[0]);
    return value;
  }
};

/// An op on images whose parts work with the channels last. Its first parameter is the format.
struct ChannelsOp : ComposedOp {
  static constexpr Parameter format = choice_attr("data_format", "NHWC NCHW NDHWC NCDHW", 0);
  static constexpr std::array parameters{format};

  static constexpr bool is_last(const Dims& chosen) { return chosen[0] % 2 == 0; }

  static constexpr int channel_axis(const Dims& chosen, int rank) {
    return is_last(chosen) || rank < 2 ? rank - 1 : 1;
  }

  static constexpr Dims all_but(int channel, int rank) {
    Dims others;
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != channel) others.push_back(axis);
    }
    return others;
  }

  /// `x`, with the channels last.
  static constexpr auto to_last(const Settings& op, const auto& x) {
    if (is_last(op.list(format.name))) return assume(x);
    return assume(record<MoveAxisOp>({}, std::tuple(axes<1>, axes<-1>), x));
  }

  static constexpr auto from_last(const Settings& op, const auto& x) {
    if (is_last(op.list(format.name))) return assume(x);
    return assume(record<MoveAxisOp>({}, std::tuple(axes<-1>, axes<1>), x));
  }

  static constexpr auto biased(const auto& x, const auto& bias) {
    return assume(record<BiasAddOp>({}, std::tuple(Ints<0>{}), x, bias));
  }
};

struct BiasAddGradOp;

struct AnyBiasAddOp : AlsoComplex<OnNumbers<ChannelsOp>> {
  static constexpr std::string_view type = BiasAddOp::type;
  static constexpr std::string_view signature = "T T -> T";
  static constexpr bool parts_check_shapes = true;

  static constexpr Inferred shape(const OpArguments& args) {
    Dims value = args.inputs[0];
    if (value.rank() < 1) return BiasAddOp::shape(args);
    const int axis = channel_axis(args.parameters[0], value.rank());
    const Dims vectors[] = {{value[axis]}, args.inputs[1]};
    const Inferred channels = BiasAddOp::shape({vectors, {}});
    if (!channels.ok()) return channels;
    value[axis] = channels.shape[0];
    return value;
  }

  static constexpr auto compose(const Settings& op, const auto& x, const auto& bias) {
    return from_last(op, biased(to_last(op, x), bias));
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x, auto /*bias*/) {
    const Dims& chosen = op.list(format.name);
    const int rank = op.dims(x).rank();
    if (rank < 0) return std::tuple{dy, emit_op<BiasAddGradOp>(op, std::tuple(Dims{chosen[0] % 2}), dy)};
    return std::tuple{dy, reduce_sum(dy, all_but(channel_axis(chosen, rank), rank))};
  }
};

/// A matrix with a column for each entry of the last axis.
struct AsRowsOp : ViewOp {
  static constexpr std::string_view type = "AsRows";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    if (input.rank() == 0) return "the input needs at least one axis";
    return input.has_rank() ? Dims{count_of(input, 0, input.rank() - 1), last_of(input)} : Dims{dyn, dyn};
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    const Dims matrix = shape(args).shape;
    return ReshapeOp::restride({args.inputs, {&matrix, 1}}, layout);
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return with_shape_of<ReshapeOp>(op, x, dy);
  }
};

struct BiasAddGradOp : AlsoComplex<OnNumbers<ChannelsOp>> {
  static constexpr std::string_view type = "BiasAddGrad";
  static constexpr std::string_view signature = "T -> T";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& value = args.inputs[0];
    if (value.rank() == 0) return "the input needs at least one axis";
    return Dims{value.has_rank() ? value[channel_axis(args.parameters[0], value.rank())] : dyn};
  }

  static constexpr auto compose(const Settings& op, const auto& dy) {
    return fuseflow::reduce_sum(record<AsRowsOp>({}, to_last(op, dy)), axes<0>);
  }

  static constexpr bool has_gradient_of_parts = true;
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Adds a vector along the channels.
template <DataFormat Format = DataFormat::NHWC, Symbolic X, Symbolic Bias>
constexpr auto bias_add(const X& x, const Bias& bias, OpOptions options = {}) {
  detail::check_same_dtype<X, Bias>();
  using Op = std::conditional_t<Format == DataFormat::NHWC, detail::BiasAddOp, detail::AnyBiasAddOp>;
  return detail::record<Op>({options.name, {}}, std::tuple(detail::FormatTag<Format>{}), x, bias);
}

}  // namespace FUSEFLOW_ISA

namespace nn {

using fuseflow::bias_add;  // NOLINT(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
