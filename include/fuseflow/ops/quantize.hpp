// Fake quantization: floats are rounded to the levels that so many bits would give them, and stay floats.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/bias.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Its first operand, with the gradient of its second.
struct StraightThroughOp : RealOp {
  static constexpr std::string_view type = "StraightThrough";
  static constexpr std::string_view device_code = "x";
  FUSEFLOW_INLINE static auto apply(auto value, auto /*stand_in*/) { return value; }
  static constexpr auto gradient(auto dy, auto /*y*/, auto /*value*/, auto /*stand_in*/) {
    return std::tuple{NoGradient{}, dy};
  }
};

/// Where the ends of the range are: in attributes, in two scalars, or in two vectors along the last axis.
enum class QuantRange : std::uint8_t { Args, Vars, PerChannel };

template <QuantRange Range>
struct QuantizingOp : ComposedOp {
  static constexpr bool takes_narrow = false;

  template <class T>
  static constexpr bool accepts = std::same_as<T, float>;

  static constexpr auto parameters = [] {
    constexpr std::array shared{int_attr("num_bits", 8), bool_attr("narrow_range")};
    if constexpr (Range == QuantRange::Args) {
      return with_more(shared, real_attr("min", -6), real_attr("max", 6));
    } else {
      return shared;
    }
  }();

  /// The tensors of one shape come first, and then any ends of the range.
  static constexpr Inferred shape(const OpArguments& args) {
    const std::size_t ends = Range == QuantRange::Args ? 0 : 2;
    const Inferred values = same_shape({args.inputs.first(args.inputs.size() - ends), {}});
    if (!values.ok()) return values;
    if (all_known(args.parameters)) {
      if (args.parameters[0][0] < 2 || args.parameters[0][0] > 16) return "num_bits must be from 2 to 16";
      if (ends == 0 && !(real_value(args.parameters[2][0]) < real_value(args.parameters[3][0])))
        return "min must be below max";
    }
    if (Range == QuantRange::PerChannel && values.shape.rank() == 0) return "a scalar has no channels";
    const Dims bound = Range == QuantRange::PerChannel
                           ? Dims{values.shape.has_rank() ? last_of(values.shape) : dyn}
                           : Dims{};
    for (const Dims& given : args.inputs.last(ends)) {
      if (!given.is_compatible_with(bound))
        return Range == QuantRange::Vars ? "min and max must be scalars"
                                         : "min and max need an entry for each channel";
    }
    return args.output == 0 ? values : bound;
  }

  /// A tuple of the ends, moved so that 0 is a level, and the distance between levels. They are NaN for a
  /// range from 0 to 0.
  static constexpr auto nudged(const Settings& op, const auto& low, const auto& high) {
    const float first = op.flag("narrow_range") ? 1 : 0;
    const auto last = static_cast<float>((1 << op.integer("num_bits")) - 1);
    const auto step = assume((high - low) / (last - first));
    const auto zero =
        assume(fuseflow::floor(fuseflow::minimum(fuseflow::maximum(first - low / step, first), last) + 0.5F));
    return std::tuple{assume((first - zero) * step), assume((last - zero) * step), step};
  }

  template <class X>
  static constexpr auto end_named(const Settings& op, std::string_view name, const X& like) {
    return assume(X::builder_type::symbolic(op.real(name), like));
  }
};

/// The gradient passes the rounding unchanged. Outside the range it goes to the nearer end.
template <QuantRange Range>
struct FakeQuantOp : QuantizingOp<Range> {
  static constexpr std::string_view type = Range == QuantRange::Args   ? "FakeQuantWithMinMaxArgs"
                                           : Range == QuantRange::Vars ? "FakeQuantWithMinMaxVars"
                                                                       : "FakeQuantWithMinMaxVarsPerChannel";
  static constexpr std::string_view signature =
      Range == QuantRange::Args ? "float32 -> float32" : "float32 float32 float32 -> float32";
  static constexpr bool has_gradient_of_parts = true;

  static constexpr auto compose(const Settings& op, const auto& x) {
    return compose(op, x, FakeQuantOp::end_named(op, "min", x), FakeQuantOp::end_named(op, "max", x));
  }

  /// TensorFlow multiplies by the inverse of the step in one form and divides in the others, which decides
  /// ties.
  static constexpr auto compose(const Settings& op, const auto& x, const auto& min, const auto& max) {
    const auto [low, high, step] = FakeQuantOp::nudged(op, min, max);
    const auto density = assume(
        static_cast<float>((1 << op.integer("num_bits")) - (op.flag("narrow_range") ? 2 : 1)) / (max - min));
    const auto raised = assume(fuseflow::maximum(fuseflow::minimum(x, high), low) - low);
    const auto level = Range == QuantRange::Args ? assume(raised * density) : assume(raised / step);
    const auto rounded = assume(fuseflow::floor(level - fuseflow::floor(0.5F - low * density) + 0.5F) * step);
    const auto value =
        fuseflow::where(fuseflow::equal(fuseflow::abs(min) + fuseflow::abs(max), 0), 0, rounded);
    return build<StraightThroughOp>({}, assume(fuseflow::stop_gradient(value)),
                                    assume(fuseflow::where(x < low, min, fuseflow::where(x > high, max, x))));
  }
};

/// TensorFlow's node for that gradient. Its first operand is the gradient of the result.
template <QuantRange Range>
struct FakeQuantGradientOp : QuantizingOp<Range> {
  using Plain = void;
  static constexpr std::string_view type = Range == QuantRange::Args ? "FakeQuantWithMinMaxArgsGradient"
                                           : Range == QuantRange::Vars
                                               ? "FakeQuantWithMinMaxVarsGradient"
                                               : "FakeQuantWithMinMaxVarsPerChannelGradient";
  static constexpr std::string_view signature =
      Range == QuantRange::Args ? "float32 float32 -> float32"
                                : "float32 float32 float32 float32 -> backprops_wrt_input:float32 "
                                  "backprop_wrt_min:float32 backprop_wrt_max:float32";
  static constexpr bool differentiable = false;

  static auto compose(const Settings& op, const auto& dy, const auto& x) {
    return std::get<0>(compose(op, dy, x, FakeQuantGradientOp::end_named(op, "min", x),
                               FakeQuantGradientOp::end_named(op, "max", x)));
  }

  static auto compose(const Settings& op, const auto& dy, const auto& x, const auto& min, const auto& max) {
    const auto [low, high, step] = FakeQuantGradientOp::nudged(op, min, max);
    const auto total = [&](const auto& is_outside) {
      const auto shares = assume(fuseflow::where(is_outside, dy, 0));
      return Range == QuantRange::PerChannel
                 ? assume(fuseflow::reduce_sum(record<AsRowsOp>({}, shares), axes<0>))
                 : assume(fuseflow::reduce_sum(shares));
    };
    return std::tuple{fuseflow::where(x < low, 0, fuseflow::where(x > high, 0, dy)), total(x < low),
                      total(x > high)};
  }
};

template <QuantRange Range>
using QuantizingOpsOf = OpList<FakeQuantOp<Range>, FakeQuantGradientOp<Range>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct FakeQuantOptions {
  std::string_view name = {};
  int num_bits = 8;
  bool narrow_range = false;  ///< Whether to leave out the lowest level.
};

inline namespace FUSEFLOW_ISA {

/// The FakeQuant ops of quantization-aware training.
using QuantizeOps = OpList<detail::QuantizingOpsOf<detail::QuantRange::Args>,
                           detail::QuantizingOpsOf<detail::QuantRange::Vars>,
                           detail::QuantizingOpsOf<detail::QuantRange::PerChannel>>;

/// Rounds floats to evenly spaced levels from about `min` to `max`, of which one is 0. The ends are two
/// numbers, two scalars, or two vectors along the last axis. The gradient passes the rounding, and outside
/// the range goes to its nearer end.
template <Symbolic X, detail::Operand Min, detail::Operand Max>
constexpr auto fake_quant(const X& x, const Min& min, const Max& max, FakeQuantOptions options = {}) {
  using namespace detail;
  const Dims bits{options.num_bits};
  if constexpr (Symbolic<Min> || Symbolic<Max>) {
    static_assert(std::same_as<OperandType<Min>, float> && std::same_as<OperandType<Max>, float> &&
                      Symbolic<Min> == Symbolic<Max>,
                  "fuseflow: the ends of the range must be two numbers or two float32 tensors");
    using Op = FakeQuantOp<OperandShape<Min>::rank == 1 ? QuantRange::PerChannel : QuantRange::Vars>;
    return record<Op>({options.name, {}}, std::tuple(bits, options.narrow_range), x, min, max);
  } else {
    return record<FakeQuantOp<QuantRange::Args>>(
        {options.name, {}},
        std::tuple(bits, options.narrow_range, Dims{real_bits(static_cast<float>(min))},
                   Dims{real_bits(static_cast<float>(max))}),
        x);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
