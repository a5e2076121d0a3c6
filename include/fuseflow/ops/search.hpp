// Ops that look for elements in sorted rows, or for the greatest ones.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/ops/join.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Where each value would go in the sorted row of the same number.
template <bool Upper>
struct BoundOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = Upper ? "UpperBound" : "LowerBound";
  static constexpr std::string_view signature = "T T -> #out_type=int32";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims sorted = ranked(args.inputs[0], 2);
    const Dims values = ranked(args.inputs[1], 2);
    return sorted.rank() == 2 && values.rank() == 2 && may_equal(sorted[0], values[0])
               ? Inferred(values)
               : "the operands must be matrices with as many rows";
  }

  template <class, class T, class...>
  static Fault run(const Call& call) {
    const std::int64_t length = call.inputs[0].shape[1];
    for (std::int64_t i = 0, end = call.output.shape.num_elements(); i < end; ++i) {
      const T* row = call.inputs[0].as<T>() + i / call.output.shape[1] * length;
      const T value = call.inputs[1].as<T>()[i];
      set_integer(
          call.output, i,
          (Upper ? std::upper_bound(row, row + length, value) : std::lower_bound(row, row + length, value)) -
              row);
    }
    return nullptr;
  }
};

struct BucketsOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "Buckets";
  static constexpr std::string_view signature = "T float32 -> int32";
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }

  template <class, class T, class...>
  static Fault run(const Call& call) {
    const float* const first = call.inputs[1].as<float>();
    const float* const last = first + call.inputs[1].shape[0];
    const auto is_below = [](T value, float boundary) {
      return static_cast<decltype(value + boundary)>(value) < boundary;
    };
    if (!std::is_sorted(first, last)) return "the boundaries are not sorted";
    for (std::int64_t i = 0, end = call.output.shape.num_elements(); i < end; ++i) {
      set_integer(call.output, i, std::upper_bound(first, last, call.inputs[0].as<T>()[i], is_below) - first);
    }
    return nullptr;
  }
};

/// The places of the `k` greatest entries of each row, greatest first. NaN is greatest, and ties keep their
/// order.
struct TopPlacesOp : OnNumbers<DenseOp> {
  static constexpr std::string_view type = "TopPlaces";
  static constexpr std::string_view signature = "T #Tk -> #index_type";
  static constexpr std::array parameters{scalar_input("k")};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.inputs[0];
    const std::int64_t k = value_or_dyn(args.parameters[0]);
    if (result.rank() == 0) return "the input needs at least one axis";
    if (!result.has_rank()) return result;
    if (args.parameters[0].has_rank() && (k < 0 || (last_of(result) != dyn && k > last_of(result))))
      return "k must be from 0 to the length of a row";
    result[result.rank() - 1] = k;
    return result;
  }

  template <class, class T, class...>
  static Fault run(const Call& call) {
    const std::int64_t k = last_of(call.output.shape);
    ScratchVector<std::int64_t> places(static_cast<std::size_t>(last_of(call.inputs[0].shape)));
    for (std::int64_t row = 0, end = call.output.shape.num_elements() / k; row < end; ++row) {
      const T* values = call.inputs[0].as<T>() + row * std::ssize(places);
      std::iota(places.begin(), places.end(), 0);
      std::partial_sort(places.begin(), places.begin() + k, places.end(),
                        [&](std::int64_t a, std::int64_t b) {
                          const auto beats = [](T x, T y) { return x > y || (x != x && y == y); };
                          return beats(values[a], values[b]) || (!beats(values[b], values[a]) && a < b);
                        });
      for (std::int64_t i = 0; i < k; ++i)
        set_integer(call.output, row * k + i, places[static_cast<std::size_t>(i)]);
    }
    return nullptr;
  }
};

/// The entries of each row at the places in the same row of the second operand.
struct TakeAlongRowsOp : DenseOp {
  static constexpr std::string_view type = "TakeAlongRows";
  static constexpr std::string_view signature = GatherOp::signature;
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[1]; }

  static Fault run_any(const Call& call) {
    return GatherV2Op::gather(call, call.output.shape.rank() - 1, call.output.shape.rank() - 1);
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x, auto places) {
    return std::tuple{moved_back(op, dy, x, places), NoGradient{}};
  }
};

struct InTopKV2Op : DenseOp {
  static constexpr std::string_view type = "InTopKV2";
  static constexpr std::string_view signature = "float32 #T #T -> bool";
  static constexpr std::array parameters{scalar_input("k")};

  template <class...>
  using Output = bool;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims rows{ranked(args.inputs[0], 2)[0]};
    return may_have_rank(args.inputs[0], 2) && rows.is_compatible_with(args.inputs[1])
               ? Inferred(merged(args.inputs[1], rows))
               : "each row of predictions needs one target";
  }

  /// A target out of range, or a row that is not all finite, is never in the top.
  static Fault run_any(const Call& call) {
    const std::int64_t classes = call.inputs[0].shape[1];
    for (std::int64_t row = 0; row < call.output.shape[0]; ++row) {
      const float* scores = call.inputs[0].as<float>() + row * classes;
      const std::int64_t target = integer_at(call.inputs[1], row);
      bool is_valid = target >= 0 && target < classes;
      std::int64_t better = 0;
      for (std::int64_t i = 0; i < classes && is_valid; ++i) {
        is_valid = scores[i] - scores[i] == 0;
        better += scores[i] > scores[target] ? 1 : 0;
      }
      call.output.as<bool>()[row] = is_valid && better < call.parameters[0][0];
    }
    return nullptr;
  }
};

/// The shape of both results of `top_k`.
template <class X, class K>
struct TopShape {
  using Parameters = Given<std::conditional_t<Tag<K>, K, Dims>>;
  static_assert(may_fit<TopPlacesOp, Parameters, X>, "fuseflow: k must be from 0 to the length of a row");
  using type = CertainShape<TopPlacesOp, Parameters, X>;
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

enum class Side : std::uint8_t { Left, Right };

inline namespace FUSEFLOW_ISA {

/// Where each of `values` would go in the same row of `sorted`. Both are matrices.
template <class Index = std::int32_t, Symbolic X, Symbolic Y>
constexpr auto searchsorted(const X& sorted, const Y& values, Side side = Side::Left,
                            OpOptions options = {}) {
  detail::check_same_dtype<X, Y>();
  const auto search = [&]<class Op>(Op /*op*/) {
    return detail::assume<shape_t<Y>>(
        detail::record<detail::Giving<Op, Index>>({options.name, {}}, sorted, values));
  };
  return side == Side::Left ? search(detail::BoundOp<false>{}) : search(detail::BoundOp<true>{});
}

/// In a fused function: for each element, how many of the sorted `boundaries` are at most it.
template <detail::OnTape X>
constexpr auto bucketize(const X& x, const std::vector<float>& boundaries, OpOptions /*options*/ = {}) {
  std::vector<decltype(X::builder_type::symbolic(0.F, x))> each;
  each.reserve(boundaries.size());
  for (const float boundary : boundaries) each.push_back(X::builder_type::symbolic(boundary, x));
  return detail::record<detail::Giving<detail::BucketsOp, std::int32_t>>({}, x, fuseflow::stack(each));
}

/// In a fused function: a tuple of the `k` greatest entries along the last axis, greatest first, and their
/// int32 places.
template <detail::OnTape X, detail::Integers K>
constexpr auto top_k(const X& x, const K& k, OpOptions /*options*/ = {}) {
  const auto places = detail::assume<typename detail::TopShape<X, K>::type>(
      detail::record<detail::Giving<detail::TopPlacesOp, std::int32_t>>({}, std::tuple(detail::amount(k)),
                                                                        x));
  return std::tuple{detail::record<detail::TakeAlongRowsOp>({}, x, places), places};
}

/// Whether each target's prediction is among the `k` greatest of its row of floats. Ties all are.
template <Symbolic X, detail::IndexTensor Targets, detail::Integers K>
  requires std::same_as<dtype_t<X>, float>
constexpr auto in_top_k(const X& predictions, const Targets& targets, const K& k, OpOptions options = {}) {
  const auto count = detail::in_dtype_of(targets, detail::amount(k), detail::Parameter::Form::ScalarInput);
  return detail::assume<shape_t<Targets>>(
      detail::record<detail::InTopKV2Op>({options.name, "in_top_k"}, std::tie(count), predictions, targets));
}

}  // namespace FUSEFLOW_ISA

namespace nn {

using fuseflow::in_top_k;  // NOLINT(misc-unused-using-decls)
using fuseflow::top_k;     // NOLINT(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
