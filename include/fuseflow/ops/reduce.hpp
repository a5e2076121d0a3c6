// Reductions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "fuseflow/kernel/product.hpp"
#include "fuseflow/kernel/totals.hpp"
#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/axes.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/simd/math.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <class T>
inline constexpr T top_value = largest_finite<T>;
template <Real T>
inline constexpr T top_value<T> = FUSEFLOW_FAST_MATH ? largest_finite<T> : infinity<T>;
template <class T>
inline constexpr T bottom_value = Real<T> ? static_cast<T>(-top_value<T>) : std::numeric_limits<T>::lowest();

struct ReduceOp : OpBase {
  static constexpr OpKind kind = OpKind::Reduce;

  template <class T>
  static constexpr bool accepts = Number<T>;

  static constexpr bool names_every_axis(const Dims& list) {
    return list.rank() == 1 && list[0] == every_axis;
  }

  static constexpr AxisSet axes(const OpArguments& args) {
    const int rank = args.inputs[0].rank();
    if (rank < 0) return 0;
    if (names_every_axis(args.parameters[0])) return (AxisSet{1} << rank) - 1;
    return ChosenAxes(args.parameters[0], rank).set;
  }
};

/// A reduction that starts from `identity<Accumulator<T>>`, joins Packs with `combine` in any grouping,
/// and passes the total to `finish`.
struct FoldOp : ReduceOp {
  static constexpr std::string_view signature = "T #Tidx -> T";
  static constexpr bool may_idle = true;
  static constexpr std::array parameters{Parameter{"reduction_indices", Parameter::Form::ListInput},
                                         Parameter{"keep_dims", Parameter::Form::BoolAttr}};

  template <class T>
  using Accumulator = T;

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.inputs[0];
    const Dims& list = args.parameters[0];
    const bool keeps = args.parameters[1][0] != 0;
    if (!names_every_axis(list)) {
      if (!result.has_rank() || (!list.has_rank() && !keeps)) return Dims::unknown();
      if (!list.has_rank()) return common_shape(result, Dims::filled(result.rank(), 1));
      if (const char* problem = ChosenAxes(list, result.rank()).problem) return problem;
    }
    const AxisSet folded = axes(args);
    if (!keeps) return without_axes(result, folded);
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (contains(folded, axis)) result[axis] = 1;
    }
    return result;
  }
};

struct SumOp : AlsoComplex<FoldOp> {
  static constexpr std::string_view type = "Sum";
  static constexpr std::string_view device_code = "wrap(x) + wrap(y)";
  static constexpr std::string_view device_start = "0";
  static constexpr bool is_linear = true;  ///< So it can take the parts of complex numbers separately.
  template <class A>
  static constexpr A identity = 0;

  FUSEFLOW_INLINE static auto combine(auto a, auto b) { return a + b; }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) { return op.spread(op.kept(dy), x); }
};

/// In each lane, the largest magnitude. It need not be NaN where one of the values is.
FUSEFLOW_INLINE auto largest_magnitude(auto first, auto... rest) {
  auto largest = pack_abs(first);
  ((largest = choose(largest < pack_abs(rest), pack_abs(rest), largest)), ...);
  return largest;
}

struct MeanOp : SumOp {
  static constexpr std::string_view type = "Mean";
  static constexpr DeviceKind device_kind = DeviceKind::Mean;
  static constexpr std::string_view device_code = "x + y";
  static constexpr int degree = 1;

  using Reducer = WithoutOverflow;

  template <class T>
  using Accumulator = std::conditional_t<Real<T>, T, std::int64_t>;

  template <class P, class A = typename P::Element>
  FUSEFLOW_INLINE static P finish(P total, std::int64_t count) {
    return total / P(Real<A> ? count : greater_of<std::int64_t>(count, 1));
  }

  static auto finish(std::complex<double> total, std::int64_t count) {
    return total / static_cast<double>(count);
  }

  /// The mean of up to four Packs. Where their sum might overflow, they are first scaled by a power of two.
  template <class P, Real T = typename P::Element>
  FUSEFLOW_INLINE static P of_few(P first, auto... rest) {
    const auto scale = choose(largest_magnitude(first, rest...) > largest_finite<T> / 4, P(0.25), 1);
    return ((first * scale) + ... + (rest * scale)) / (scale * (1 + sizeof...(rest)));
  }

  /// The count may have a wider dtype.
  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    const auto count = op.count(x, y);
    return op.spread(op.cast_like(op.cast_like(op.kept(dy), count) / count, x), x);
  }
};

/// The root of the sum of the squares.
struct NormOp : SumOp {
  static constexpr bool is_linear = false;
  static constexpr std::string_view type = "EuclideanNorm";
  static constexpr DeviceKind device_kind = DeviceKind::Norm;
  static constexpr std::string_view device_code = "x + y";
  static constexpr bool may_idle = false;
  static constexpr int degree = 2;

  template <class T>
  static constexpr bool accepts = Real<T>;

  using Reducer = WithoutOverflow;

  FUSEFLOW_INLINE static auto finish(auto total, std::int64_t /*count*/) { return pack_sqrt(total); }

  /// The norm of up to four Packs, which are scaled by a power of two where their squares might not fit.
  template <class P, Real T = typename P::Element>
  FUSEFLOW_INLINE static P of_few(P first, auto... rest) {
    constexpr auto limit = static_cast<T>(sizeof(T) == 4 ? 0x1p50 : 0x1p450);
    constexpr auto factor = static_cast<T>(sizeof(T) == 4 ? 0x1p90 : 0x1p600);
    const auto largest = largest_magnitude(first, rest...);
    const auto scale = [&](T for_large) __attribute__((always_inline)) {
      return choose(largest > limit, P(for_large), choose(largest < 1 / limit, P(1 / for_large), 1));
    };
    const auto square = [&](auto x) __attribute__((always_inline)) {
      return (x * scale(1 / factor)) * (x * scale(1 / factor));
    };
    return pack_sqrt((square(first) + ... + square(rest))) * scale(factor);
  }

  /// `x / y` is at most 1, where `dy / y` might overflow. A norm that has no effect passes on no NaN.
  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) {
    return op.kept(dy) * (x / op.kept(where(equal(y, 0), where(equal(dy, 0), 1, y), y)));
  }
};

/// In a reduction's rule: Op over the same axes, which it keeps.
template <class Op>
constexpr auto folded_like(auto& op, auto x) {
  return emit_op<Op>(op, std::tuple(std::get<0>(op.parameters()), keepdims), x);
}

/// For each element, the product of the others in its group. `sum` and `multiply` give each element its
/// group's total. Zeros are set apart, but still count in second derivatives.
constexpr auto product_of_others(auto x, auto sum, auto multiply) {
  const auto is_zero = equal(x, 0);
  const auto factors = where(is_zero, 1, x);
  const auto ones = where(is_zero, ones_like(x), 0);
  const auto zeros = where(is_zero, x, 0);
  const auto others = sum(ones) - ones;
  return multiply(factors) / factors *
         where(equal(others, 0), 1, where(equal(others, 1), sum(zeros) - zeros, 0));
}

/// The gradient of a maximum or a minimum.
constexpr auto share_among_ties(auto& op, auto dy, auto y, auto x) {
  const auto ties = where(equal(x, op.kept(y)), ones_like(x), 0);
  return ties * (op.kept(dy) / folded_like<SumOp>(op, ties));
}

struct ProdOp : AlsoComplex<FoldOp> {
  static constexpr std::string_view type = "Prod";
  static constexpr DeviceKind device_kind = DeviceKind::Prod;
  static constexpr std::string_view device_code = "x * y";
  static constexpr std::string_view device_start = "1";
  template <class A>
  static constexpr A identity = 1;

  using Reducer = WithExponent;

  FUSEFLOW_INLINE static auto combine(auto a, auto b) { return a * b; }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return op.kept(dy) * product_of_others(
                             x, [&](auto v) { return folded_like<SumOp>(op, v); },
                             [&](auto v) { return folded_like<ProdOp>(op, v); });
  }
};

struct MaxOp : FoldOp {
  static constexpr std::string_view type = "Max";
  static constexpr std::string_view device_code = "maximum(x, y)";
  static constexpr std::string_view device_start = "bottom<T>()";
  template <class A>
  static constexpr A identity = bottom_value<A>;

  FUSEFLOW_INLINE static auto combine(auto a, auto b) { return pack_max(a, b); }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) { return share_among_ties(op, dy, y, x); }
};

struct MinOp : FoldOp {
  static constexpr std::string_view type = "Min";
  static constexpr std::string_view device_code = "minimum(x, y)";
  static constexpr std::string_view device_start = "top<T>()";
  template <class A>
  static constexpr A identity = top_value<A>;

  FUSEFLOW_INLINE static auto combine(auto a, auto b) { return pack_min(a, b); }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto x) { return share_among_ties(op, dy, y, x); }
};

struct LogicalFoldOp : FoldOp {
  static constexpr std::string_view signature = "bool #Tidx -> bool";

  template <class T>
  static constexpr bool accepts = std::is_same_v<T, bool>;
};

struct AllOp : LogicalFoldOp {
  static constexpr std::string_view type = "All";
  static constexpr std::string_view device_code = "x && y";
  static constexpr std::string_view device_start = "true";
  template <class A>
  static constexpr A identity = true;

  FUSEFLOW_INLINE static auto combine(auto a, auto b) { return a & b; }
};

struct AnyOp : LogicalFoldOp {
  static constexpr std::string_view type = "Any";
  static constexpr std::string_view device_code = "x || y";
  static constexpr std::string_view device_start = "false";
  template <class A>
  static constexpr A identity = false;

  FUSEFLOW_INLINE static auto combine(auto a, auto b) { return a | b; }
};

/// A reduction that finds the first position along one axis whose value no other `beats`.
struct SearchOp : ReduceOp {
  static constexpr std::string_view signature = "T #Tidx -> #output_type=int64";
  static constexpr DeviceKind device_kind = DeviceKind::Search;
  static constexpr std::array parameters{Parameter{"dimension", Parameter::Form::ScalarInput}};

  template <class T>
  using Output = std::int64_t;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    const Dims& position = args.parameters[0];
    if (!input.has_rank()) return input;
    if (input.rank() == 0) return "a scalar has no axis to search";
    if (!position.has_rank()) return Dims::filled(input.rank() - 1, dyn);
    if (position.rank() != 1) return "the axis must be one integer";
    const int axis = normalized_axis(position[0], input.rank());
    if (axis < 0) return "the axis is out of range";
    if (input[axis] == 0) return "the axis to search is empty";
    return without_axes(input, AxisSet{1} << axis);
  }
};

struct ArgMaxOp : SearchOp {
  static constexpr std::string_view type = "ArgMax";
  static constexpr std::string_view device_code = "x > y";
  static constexpr std::string_view device_start = "bottom<T>()";
  template <class T>
  static constexpr T worst = bottom_value<T>;

  FUSEFLOW_INLINE static auto beats(auto a, auto b) { return a > b; }
};

struct ArgMinOp : SearchOp {
  static constexpr std::string_view type = "ArgMin";
  static constexpr std::string_view device_code = "x < y";
  static constexpr std::string_view device_start = "top<T>()";
  template <class T>
  static constexpr T worst = top_value<T>;

  FUSEFLOW_INLINE static auto beats(auto a, auto b) { return a < b; }
};

using FoldingOps = OpList<SumOp, MeanOp, ProdOp, MaxOp, MinOp, AllOp, AnyOp>;

using EveryAxis = Ints<every_axis>;
using DropDims = Ints<0>;

template <class Op, class X, class Axes, class Keep>
constexpr auto build_fold(const X& x, const Axes& folded, Keep keep, OpOptions options) {
  if constexpr (!check_dtypes<Op, X>()) {
    return x;
  } else {
    static_assert(may_fit<Op, Given<Axes, Keep>, X>, "fuseflow: an axis is out of range or given twice");
    constexpr bool knows_rank = std::is_same_v<Keep, DropDims> && entry_count<Axes> >= 0;
    constexpr int rank = knows_rank ? shape_t<X>::rank - entry_count<Axes> : -1;
    return build_given<Op, rank>({options.name, Op::type}, Given<Axes, Keep>(folded, keep), x);
  }
}

template <class X, class Axes, class Keep>
constexpr auto build_logsumexp(const X& x, const Axes& folded, Keep keep, OpOptions options) {
  if constexpr (!check_dtypes<RealOp, X>()) {
    return x;
  } else if constexpr (!may_fit<SumOp, Given<Axes, Keep>, X>) {
    return build_fold<SumOp>(x, folded, keep, options);
  } else {
    const auto scope = X::builder_type::scope({options.name, "ReduceLogSumExp"}, x);
    const auto largest = build_fold<MaxOp>(x, folded, keepdims, {});
    const auto shift = fuseflow::stop_gradient(fuseflow::where(fuseflow::is_finite(largest), largest, 0));
    const auto logarithm = fuseflow::log(build_fold<SumOp>(fuseflow::exp(x - shift), folded, keep, {}));
    if constexpr (std::is_same_v<Keep, KeepDims>) {
      return map<AddV2Op>(scope.naming(), logarithm, shift);
    } else {
      return map<AddV2Op>(scope.naming(), logarithm, build_fold<SumOp>(shift, folded, keep, {}));
    }
  }
}

/// That of complex numbers is that of their magnitudes.
template <class X, class Axes, class Keep>
constexpr auto build_norm(const X& x, const Axes& folded, Keep keep, OpOptions options) {
  if constexpr (ComplexNumber<dtype_t<X>>) {
    return cast<dtype_t<X>>(build_fold<NormOp>(abs(x), folded, keep, {}), options);
  } else {
    return build_fold<NormOp>(x, folded, keep, options);
  }
}

template <class Op, class X, class Axis>
constexpr auto build_search(const X& x, const Axis& axis, OpOptions options) {
  if constexpr (!check_dtypes<Op, X>()) {
    return x;
  } else {
    static_assert(may_fit<Op, Given<Axis>, X>, "fuseflow: the axis to search is out of range or empty");
    return build_given<Op>({options.name, Op::type}, Given<Axis>(axis), x);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

// Every reduction is called as `name(x [, axes] [, keepdims] [, options])`. The axes are `axes<...>`, an
// integer or a list, and by default all of them. A bool may stand for `keepdims` after axes. These must
// be functions, for argument-dependent lookup, and a braced list needs overloads of its own.
#define FUSEFLOW_REDUCTION(name, build)                                                                \
  template <Symbolic X>                                                                                \
  constexpr auto name(const X& x, OpOptions options = {}) {                                            \
    return detail::build(x, detail::EveryAxis{}, detail::DropDims{}, options);                         \
  }                                                                                                    \
  template <Symbolic X>                                                                                \
  constexpr auto name(const X& x, detail::KeepDims keep, OpOptions options = {}) {                     \
    return detail::build(x, detail::EveryAxis{}, keep, options);                                       \
  }                                                                                                    \
  template <Symbolic X, detail::AxesArgument Axes>                                                     \
  constexpr auto name(const X& x, const Axes& folded, OpOptions options = {}) {                        \
    return detail::build(x, folded, detail::DropDims{}, options);                                      \
  }                                                                                                    \
  template <Symbolic X, detail::AxesArgument Axes, detail::FlagArgument<detail::KeepDims> Keep>        \
  constexpr auto name(const X& x, const Axes& folded, Keep keep, OpOptions options = {}) {             \
    return detail::build(x, folded, keep, options);                                                    \
  }                                                                                                    \
  template <Symbolic X, std::size_t N>                                                                 \
  constexpr auto name(const X& x, const std::int64_t(&folded)[N], OpOptions options = {}) {            \
    return detail::build(x, std::to_array(folded), detail::DropDims{}, options);                       \
  }                                                                                                    \
  template <Symbolic X, std::size_t N, detail::FlagArgument<detail::KeepDims> Keep>                    \
  constexpr auto name(const X& x, const std::int64_t(&folded)[N], Keep keep, OpOptions options = {}) { \
    return detail::build(x, std::to_array(folded), keep, options);                                     \
  }

/// The sum of the elements. Integers wrap.
FUSEFLOW_REDUCTION(reduce_sum, build_fold<detail::SumOp>)

/// The mean of the elements. The sum behind it does not overflow, and a mean of integers is truncated. Of
/// nothing it is NaN, or 0 for integers.
FUSEFLOW_REDUCTION(reduce_mean, build_fold<detail::MeanOp>)

/// The product of the elements. Integers wrap.
FUSEFLOW_REDUCTION(reduce_prod, build_fold<detail::ProdOp>)

/// The greatest element, or NaN if any is. Of nothing it is -infinity, or the lowest integer.
FUSEFLOW_REDUCTION(reduce_max, build_fold<detail::MaxOp>)

/// The least element, or NaN if any is. Of nothing it is infinity, or the highest integer.
FUSEFLOW_REDUCTION(reduce_min, build_fold<detail::MinOp>)

/// Whether every element is true.
FUSEFLOW_REDUCTION(reduce_all, build_fold<detail::AllOp>)

/// Whether some element is true.
FUSEFLOW_REDUCTION(reduce_any, build_fold<detail::AnyOp>)

/// `log(reduce_sum(exp(x)))`, without overflow.
FUSEFLOW_REDUCTION(reduce_logsumexp, build_logsumexp)

/// The square root of the sum of squared magnitudes, which neither overflow nor vanish on the way.
FUSEFLOW_REDUCTION(reduce_euclidean_norm, build_norm)

#undef FUSEFLOW_REDUCTION

// The searches are called as `name(x [, axis [, keepdims]] [, options])`, with axis 0 by default.
#define FUSEFLOW_SEARCH(name, Op)                                                               \
  template <Symbolic X>                                                                         \
  constexpr auto name(const X& x, OpOptions options = {}) {                                     \
    return detail::build_search<detail::Op>(x, axes<0>, options);                               \
  }                                                                                             \
  template <Symbolic X, detail::AxisArgument Axis = std::int64_t>                               \
  constexpr auto name(const X& x, const Axis& axis, OpOptions options = {}) {                   \
    return detail::build_search<detail::Op>(x, axis, options);                                  \
  }                                                                                             \
  template <Symbolic X, detail::AxisArgument Axis = std::int64_t>                               \
  constexpr auto name(const X& x, const Axis& axis, detail::KeepDims, OpOptions options = {}) { \
    return fuseflow::expand_dims(detail::build_search<detail::Op>(x, axis, {}), axis, options); \
  }

/// The int64 position of the first greatest element. NaN is passed over, and an empty axis is an error.
FUSEFLOW_SEARCH(argmax, ArgMaxOp)

/// The int64 position of the first least element. NaN is passed over, and an empty axis is an error.
FUSEFLOW_SEARCH(argmin, ArgMinOp)

#undef FUSEFLOW_SEARCH

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
