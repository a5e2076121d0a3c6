// Losses.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/activation.hpp"
#include "fuseflow/ops/cast.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/record.hpp"
#include "fuseflow/ops/several_results.hpp"
#include "fuseflow/ops/softmax.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// What is known of the shape of `x` while it is recorded. A graph may know more than the type does.
template <Symbolic X>
constexpr Dims known_shape(const X& x) {
  if constexpr (requires { x.shape(); }) {
    return x.shape();
  } else {
    return shape_t<X>::dims;
  }
}

/// Halving first lets the sum of the squares itself pass the largest real.
struct HalfSquareOp : RealOp {
  static constexpr std::string_view type = "HalfSquare";
  static constexpr std::string_view device_code = "x * T(0.5) * x";
  FUSEFLOW_INLINE static auto apply(auto x) { return x * 0.5 * x; }
  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * x; }
};

struct L2LossOp : OnReals<ComposedOp> {
  static constexpr std::string_view type = "L2Loss";
  static constexpr std::string_view signature = "T -> T";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static constexpr auto compose(const Settings& /*op*/, const auto& x) {
    return fuseflow::reduce_sum(map<HalfSquareOp>(OpOptions{}, x));
  }

  static constexpr auto gradient(auto& /*op*/, auto dy, auto /*y*/, auto x) { return x * dy; }
};

/// Marks each row's class, in a matrix with the shape of its second operand.
struct MarkClassesOp : Predicate<DenseOp> {
  static constexpr std::string_view type = "MarkClasses";
  static constexpr std::string_view signature = "#Tlabels T -> bool";

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims logits = ranked(args.inputs[1], 2);
    if (logits.rank() != 2 || !args.inputs[0].is_compatible_with({logits[0]}))
      return "each row of logits needs one label";
    return logits[1] == 0 && logits[0] > 0 ? "there must be at least one class" : Inferred(logits);
  }

  static constexpr const char* fault = "a label is out of range";
  static constexpr std::string_view device_code =
      "return u64(x[at[0]]) < out.shape[1] ? x[at[0]] == at[1] : fail();";

  static Fault run_any(const Call& call) {
    const std::int64_t classes = call.output.shape[1];
    clear(call.output);
    for (std::int64_t row = 0; row < call.output.shape[0]; ++row) {
      const std::int64_t label = integer_at(call.inputs[0], row);
      if (label < 0 || label >= classes)
        return call.fault(fault, ": ", label, " is not in [0, ", classes, ")");
      call.output.as<bool>()[row * classes + label] = true;
    }
    return nullptr;
  }
};

/// It gives each row's loss, and then that loss's gradient.
template <bool Sparse>
struct CrossEntropyOp : OnReals<ComposedOp> {
  static constexpr std::string_view type =
      Sparse ? "SparseSoftmaxCrossEntropyWithLogits" : "SoftmaxCrossEntropyWithLogits";
  static constexpr std::string_view signature =
      Sparse ? "T #Tlabels -> loss:T backprop:T" : "T T -> loss:T backprop:T";
  static constexpr int outputs = 2;

  /// The dense form's operands broadcast.
  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred given = Sparse ? Inferred(args.inputs[0]) : broadcast_shape(args);
    if (!given.ok()) return given;
    const Dims logits = ranked(given.shape, 2);
    if (logits.rank() != 2) return "the logits must be a matrix, with a row for each example";
    if (Sparse && !args.inputs[1].is_compatible_with({logits[0]}))
      return "each row of logits needs one label";
    return args.output == 0 ? Dims{logits[0]} : logits;
  }

  template <class X>
  static constexpr auto compose(const Settings& /*op*/, const X& given, const auto& labels) {
    auto logits = assume<Shape<dyn, dyn>>(given);
    if constexpr (Sparse) {
      // The marks come first, so that the rest is one loop nest.
      const auto marked = build<MarkClassesOp>({}, labels, logits);
      const auto [surprise, softmax] = surprise_and_softmax(logits);
      return std::tuple{fuseflow::reduce_sum(fuseflow::where(marked, surprise, 0), axes<1>),
                        softmax - fuseflow::cast<dtype_t<X>>(marked)};
    } else {
      if (!known_shape(given).is_fully_defined() || known_shape(given) != known_shape(labels))
        logits = assume<Shape<dyn, dyn>>(given + fuseflow::zeros_like(labels));
      const auto [surprise, softmax] = surprise_and_softmax(logits);
      return std::tuple{fuseflow::reduce_sum(labels * surprise, axes<1>), softmax - labels};
    }
  }

  /// The surprise is `-log_softmax(logits)`.
  static constexpr auto surprise_and_softmax(const auto& logits) {
    const auto shifted = NormalizingOp::below_maximum(logits, axes<1>);
    const auto weights = fuseflow::exp(shifted);
    const auto total = fuseflow::reduce_sum(weights, axes<1>, keepdims);
    return std::tuple{fuseflow::log(total) - shifted, weights / total};
  }

  static constexpr auto gradient(auto& op, auto dy, auto y, auto given, [[maybe_unused]] auto labels) {
    const auto weight = expand_dims(dy[0], axes<1>);
    const auto [surprise, softmax] = surprise_and_softmax(op.spread(given, y[1]));
    auto logits = weight * y[1];
    if (op.has_gradient(1)) logits += (dy[1] - reduce_sum(dy[1] * softmax, axes<1>, keepdims)) * softmax;
    if constexpr (Sparse) {
      return std::tuple{logits, NoGradient{}};
    } else {
      return std::tuple{op.summed_to(logits, given), op.summed_to(weight * surprise - dy[1], labels)};
    }
  }
};

template <bool Sparse, class Labels, class Logits>
constexpr auto cross_entropy(const Labels& labels, const Logits& logits, OpOptions options) {
  static_assert(may_have_rank(shape_t<Logits>::dims, 2),
                "fuseflow: the logits must be a matrix, with a row for each example");
  using Rows = Shape<ranked(shape_t<Logits>::dims, 2)[0]>;
  return assume<Rows>(
      std::get<0>(record_all<CrossEntropyOp<Sparse>>({options.name, {}}, std::tuple(), logits, labels)));
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Half the sum of the squares.
constexpr auto l2_loss(const Symbolic auto& x, OpOptions options = {}) {
  return detail::record<detail::L2LossOp>({options.name, {}}, x);
}

/// For each row, `-sum(labels * log_softmax(logits))`.
template <Symbolic Labels, Symbolic Logits>
constexpr auto softmax_cross_entropy_with_logits(const Labels& labels, const Logits& logits,
                                                 OpOptions options = {}) {
  detail::check_same_dtype<Labels, Logits>();
  static_assert(detail::CompatibleShapes<shape_t<Labels>, shape_t<Logits>>,
                "fuseflow: the labels must have the logits' shape");
  return detail::cross_entropy<false>(labels, logits, options);
}

/// As `softmax_cross_entropy_with_logits`, with the number of each row's class. One that is out of range is
/// an error when the op runs.
constexpr auto sparse_softmax_cross_entropy_with_logits(const detail::IndexTensor auto& labels,
                                                        const Symbolic auto& logits, OpOptions options = {}) {
  return detail::cross_entropy<true>(labels, logits, options);
}

/// `-labels * log(sigmoid(logits)) - (1 - labels) * log(1 - sigmoid(logits))`, without overflow.
template <Symbolic Labels, Symbolic Logits>
constexpr auto sigmoid_cross_entropy_with_logits(const Labels& labels, const Logits& logits,
                                                 OpOptions options = {}) {
  const auto scope = Logits::builder_type::scope(detail::Naming{options.name, "logistic_loss"}, logits);
  const auto linear = relu(logits) - logits * labels;
  return detail::map<detail::AddV2Op>(scope.naming(), linear, log1p(exp(-abs(logits))));
}

}  // namespace FUSEFLOW_ISA

namespace nn {

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::l2_loss;
using fuseflow::sigmoid_cross_entropy_with_logits;
using fuseflow::softmax_cross_entropy_with_logits;
using fuseflow::sparse_softmax_cross_entropy_with_logits;
// NOLINTEND(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
