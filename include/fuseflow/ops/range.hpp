// Evenly spaced numbers: `linspace`, and the two parts of `range`.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/record.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

constexpr Inferred scalars_give(const OpArguments& args, const Dims& result) {
  for (const Dims& input : args.inputs) {
    if (input.rank() > 0) return "the operands must be scalars";
  }
  return result;
}

/// 2 if the distance between reals of this size might overflow, and else 1. Halving those is exact.
template <Real T>
T span_divisor(T a, T b) {
  return greater_of(std::abs(a), std::abs(b)) > (std::numeric_limits<T>::max)() / 2 ? 2 : 1;
}

struct LinSpaceOp : OnReals<DenseOp> {
  static constexpr std::string_view type = "LinSpace";
  static constexpr std::string_view signature = "T T #Tidx -> T";
  static constexpr std::array parameters{scalar_input("num")};

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.parameters[0].has_rank() && args.parameters[0][0] < 1) return "num must be at least 1";
    return scalars_give(args, {value_or_dyn(args.parameters[0])});
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const T start = *call.inputs[0].as<T>();
    const T stop = *call.inputs[1].as<T>();
    const std::int64_t last = call.output.shape[0] - 1;
    T* const out = call.output.as<T>();
    const T divisor = span_divisor(start, stop);
    const T first = start / divisor;
    const T step = (stop / divisor - first) / static_cast<T>(greater_of<std::int64_t>(last, 1));
    for (std::int64_t i = 1; i < last; ++i) out[i] = (first + step * static_cast<T>(i)) * divisor;
    out[last] = stop;
    out[0] = start;
    return nullptr;
  }

  static constexpr bool differentiable = false;
};

struct RangeLengthOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "RangeLength";
  static constexpr std::string_view signature = "T T T -> int64";
  static constexpr Inferred shape(const OpArguments& args) { return scalars_give(args, {}); }

  template <class T, class...>
  static Fault run(const Call& call) {
    const T start = *call.inputs[0].as<T>();
    const T limit = *call.inputs[1].as<T>();
    const T delta = *call.inputs[2].as<T>();
    if (delta == 0) return "delta must not be 0";
    if (delta > 0 ? start > limit : start < limit) return "delta leads away from the limit";
    *call.output.as<std::int64_t>() = length(start, limit, delta);
    return *call.output.as<std::int64_t>() < too_large ? nullptr : "the range is too long, or not finite";
  }

  /// For a delta that leads toward the limit. It is `too_large` if it passes 2^62, or there is none.
  template <class T>
  static std::int64_t length(T start, T limit, T delta) {
    if constexpr (Real<T>) {
      const T divisor = span_divisor(start, limit);
      const T steps = std::ceil(std::abs((limit / divisor - start / divisor) / delta * divisor));
      return steps < T(0x1p62) ? static_cast<std::int64_t>(steps) : too_large;
    } else {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse)
      const auto wide = [](T value) { return static_cast<std::uint64_t>(value); };
      const std::uint64_t span = delta > 0 ? wide(limit) - wide(start) : wide(start) - wide(limit);
      const std::uint64_t steps = span == 0 ? 0 : (span - 1) / (delta > 0 ? wide(delta) : -wide(delta)) + 1;
      return steps >> 62 == 0 ? static_cast<std::int64_t>(steps) : too_large;
    }
  }
};

struct ProgressionOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "Progression";
  static constexpr std::string_view device_code = R"(
    const T plain = wrap(x[0]) + wrap(T(i)) * wrap(y[0]);
    return is_real<T> && !(magnitude(plain) < top<T>()) ? T((x[0] / 2 + T(i) * (y[0] / 2)) * 2) : plain;)";
  static constexpr std::string_view signature = "T T int64 -> T";
  static constexpr std::array parameters{scalar_input("length")};
  static constexpr Inferred shape(const OpArguments& args) { return Dims{value_or_dyn(args.parameters[0])}; }

  template <class T, class...>
  static Fault run(const Call& call) {
    const T start = *call.inputs[0].as<T>();
    const T delta = *call.inputs[1].as<T>();
    // A range may be wider than the largest real. Halving reals above 1 is exact.
    T divisor = 1;
    if constexpr (Real<T>) divisor = std::abs(start) > 1 && std::abs(delta) > 1 ? 2 : 1;
    const auto first = static_cast<T>(start / divisor);
    const auto step = static_cast<T>(delta / divisor);
    for (std::int64_t i = 0; i < call.output.shape[0]; ++i)
      call.output.as<T>()[i] =
          wrapping_product(wrapping_sum(first, wrapping_product(static_cast<T>(i), step)), divisor);
    return nullptr;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `num` reals from `start` to `stop`, both included. Each end is a scalar tensor or a number.
template <class Start, class Stop, detail::Integers Count>
  requires detail::Operands<Start, Stop>
constexpr auto linspace(const Start& start, const Stop& stop, const Count& num, OpOptions options = {}) {
  using Op = detail::LinSpaceOp;
  if constexpr (detail::Unsettled<Op, Start, Stop>) {
    using T = detail::SharedType<Op, Start, Stop>;
    return fuseflow::linspace(detail::settled<T>(start), detail::settled<T>(stop), num, options);
  } else {
    using T = dtype_t<detail::FirstSymbolic<Start, Stop>>;
    detail::check_dtypes<Op, Start, Stop>();
    return detail::record<Op>({options.name, {}}, std::tuple(detail::amount(num)), detail::adopted<T>(start),
                              detail::adopted<T>(stop));
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
