// Evenly spaced numbers, and running sums and products.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/shape.hpp"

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
    std::uint64_t length = too_large;
    if constexpr (Real<T>) {
      const T divisor = span_divisor(start, limit);
      const T steps = std::ceil(std::abs((limit / divisor - start / divisor) / delta * divisor));
      if (steps < T(0x1p62)) length = static_cast<std::uint64_t>(steps);
    } else {
      const auto wide = [](T value) {
        return static_cast<std::uint64_t>(value);
      };  // NOLINT(bugprone-signed-char-misuse)
      const std::uint64_t span = delta > 0 ? wide(limit) - wide(start) : wide(start) - wide(limit);
      length = span == 0 ? 0 : (span - 1) / (delta > 0 ? wide(delta) : -wide(delta)) + 1;
    }
    *call.output.as<std::int64_t>() = static_cast<std::int64_t>(length);
    return length >> 62 == 0 ? nullptr : "the range is too long, or not finite";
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

struct RangeOp : OnNumbers<ExpandedOp> {
  static constexpr std::string_view type = "Range";
  static constexpr std::string_view signature = "Tidx Tidx Tidx -> Tidx";

  template <class T>
  static void expand(Parts<T>& parts) {
    parts.yield(wire<ProgressionOp, T>({parts[0], parts[2], wire<RangeLengthOp, T>(parts.inputs())}));
  }

  static constexpr bool differentiable = false;
};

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

/// Long runs of floats are joined in double, so that they do not drift.
template <class T>
using Running = std::conditional_t<Real<Widened<T>>, double,
                                   std::conditional_t<ComplexNumber<T>, std::complex<double>, T>>;

template <bool Multiplies>
struct ScanOp : DenseOp {
  static constexpr std::string_view type = Multiplies ? "Cumprod" : "Cumsum";
  static constexpr std::string_view signature = "T #Tidx -> T";
  static constexpr std::array parameters{scalar_input("axis"), bool_attr("exclusive"), bool_attr("reverse")};

  template <class T>
  static constexpr bool accepts = Number<T> || ComplexNumber<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    const bool fits = !args.inputs[0].has_rank() || !args.parameters[0].has_rank() ||
                      normalized_axis(args.parameters[0][0], args.inputs[0].rank()) >= 0;
    return fits ? Inferred(args.inputs[0]) : "the axis is out of range";
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const Dims& extents = call.output.shape;
    const int axis = normalized_axis(call.parameters[0][0], extents.rank());
    const std::int64_t inner = count_of(extents, axis + 1);
    const bool exclusive = call.parameters[1][0] != 0;
    std::vector<Running<T>> totals;
    for (std::int64_t outer = 0, end = count_of(extents, 0, axis); outer < end; ++outer) {
      totals.assign(static_cast<std::size_t>(inner), Running<T>(Multiplies ? 1 : 0));
      for (std::int64_t step = 0; step < extents[axis]; ++step) {
        std::int64_t at =
            (outer * extents[axis] + (call.parameters[2][0] != 0 ? extents[axis] - 1 - step : step)) * inner;
        for (Running<T>& total : totals) {
          const Running<T> before = total;
          const auto term = static_cast<Running<T>>(call.inputs[0].as<T>()[at]);
          total = Multiplies ? wrapping_product(total, term) : wrapping_sum(total, term);
          call.output.as<T>()[at++] = static_cast<T>(exclusive ? before : total);
        }
      }
    }
    return nullptr;
  }

  using BackwardOps = OpList<ScanOp<false>, ScanOp>;

  static void backward(auto& b) {
    auto flipped = b.attrs();
    flipped.set("reverse", !b.flag("reverse"));
    const auto sum_back = [&](auto terms) { return b.op("Cumsum", {terms, b.input(1)}, flipped); };
    if constexpr (Multiplies) {
      // Past the first zero every product is 0, so only that zero has a gradient.
      const auto x = b.input();
      const auto is_zero = equal(x, 0);
      const auto zeros_so_far =
          b.op("Cumsum", {where(is_zero, ones_like(x), 0), b.input(1)}, {{"reverse", b.flag("reverse")}});
      const auto is_first = equal(where(is_zero, zeros_so_far, 0), 1);
      b.set(0, where(is_first, sum_back(b.dy() * b.again(where(is_first, 1, x))),
                     sum_back(b.dy() * b.output()) / where(is_zero, 1, x)));
    } else {
      b.set(0, sum_back(b.dy()));
    }
  }
};

/// The dtype of the first tensor, or else the common type of the numbers.
template <class... Xs>
auto range_type() {
  if constexpr ((Symbolic<Xs> || ...)) {
    return dtype_t<FirstSymbolic<Xs...>>{};
  } else {
    return std::common_type_t<Xs...>{};
  }
}

/// Numbers become constants in the graph of any tensor among the operands.
template <class T, class... Xs>
std::vector<AnyTensor> as_tensors(const Xs&... operands) {
  static_assert(((Symbolic<Xs> ? std::is_same_v<OperandType<Xs>, T> : Adopts<Xs, T>) && ...),
                "fuseflow: the operands have different dtypes; convert one with cast<T>()");
  if constexpr ((Symbolic<Xs> || ...)) {
    return {tensor_in<T>(first_symbolic(operands...), operands)...};
  } else {
    return {fuseflow::constant<T>(operands)...};
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct ScanOptions {
  std::string_view name = {};
  bool exclusive = false;  ///< Whether each result leaves its own element out.
  bool reverse = false;
};

inline namespace FUSEFLOW_ISA {

/// From `start` to before `limit`. Each argument is a number or a scalar tensor.
template <detail::Operand Start, detail::Operand Limit, detail::Operand Delta = int>
auto range(const Start& start, const Limit& limit, const Delta& delta = 1, OpOptions options = {}) {
  using T = decltype(detail::range_type<Start, Limit, Delta>());
  return detail::typed<T, Shape<dyn>>(detail::wire<detail::RangeOp, T>(
      detail::as_tensors<T>(start, limit, delta), {}, {options.name, "range"}));
}

auto range(const detail::Operand auto& limit, OpOptions options = {}) {
  return fuseflow::range(0, limit, 1, options);
}

/// `num` reals from `start` to `stop`, both included.
template <detail::Operand Start, detail::Operand Stop, detail::Integers Count>
auto linspace(const Start& start, const Stop& stop, const Count& num, OpOptions options = {}) {
  using T = decltype(detail::range_type<Start, Stop>());
  const std::vector<AnyTensor> ends = detail::as_tensors<T>(start, stop);
  return detail::record<detail::LinSpaceOp>({options.name, {}}, std::tuple(detail::amount(num)),
                                            detail::typed<T>(ends[0]), detail::typed<T>(ends[1]));
}

/// Running sums along an axis, by default the first.
template <Symbolic X, detail::Integers Axis = detail::Ints<0>>
constexpr auto cumsum(const X& x, const Axis& axis = {}, ScanOptions options = {}) {
  return detail::record<detail::ScanOp<false>>({options.name, {}},
                                               std::tie(axis, options.exclusive, options.reverse), x);
}

template <Symbolic X, detail::Integers Axis = detail::Ints<0>>
constexpr auto cumprod(const X& x, const Axis& axis = {}, ScanOptions options = {}) {
  return detail::record<detail::ScanOp<true>>({options.name, {}},
                                              std::tie(axis, options.exclusive, options.reverse), x);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
