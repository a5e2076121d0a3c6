// The update rules of TensorFlow's optimizers, and the family of ops on variables.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "fuseflow/ops/gather_rows.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/tf/check_shape.hpp"
#include "fuseflow/tf/variables.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct FlushOp : RealOp {
  static constexpr std::string_view type = "Flush";
  static constexpr std::string_view device_code = "fabs(x) < least_normal(x) ? T(0) : x";

  template <class P, class T = typename P::Element>
  FUSEFLOW_INLINE static auto apply(P x) {
    return choose(pack_abs(x) < P(std::numeric_limits<T>::min()), P(0), x);
  }
};

/// With zeros for denormals. A moving average whose gradient stays 0 would otherwise decay to one and stop
/// there, and some processors would take a hundred times as long over it in every later step.
template <class X>
X flushed(const std::type_identity_t<X>& average) {
  if constexpr (Symbolic<X>) {
    return build<FlushOp>({}, average);
  } else {
    return std::abs(average) < std::numeric_limits<X>::min() ? 0 : average;
  }
}

// A rule has the `variables` that it updates, then `operands`, of which number `gradient` is not a scalar,
// and a `flag`. Its `step` takes them all in that order, as tensors; a sparse update passes it single
// elements.

struct GradientDescentRule {
  static constexpr std::string_view name = "GradientDescent";
  static constexpr std::size_t variables = 1, operands = 2, gradient = 1;
  static constexpr Parameter flag = bool_attr("use_locking");

  static void step(bool /*flag*/, auto& w, const auto& rate, const auto& g) { w = w - g * rate; }
};

struct MomentumRule {
  static constexpr std::string_view name = "Momentum";
  static constexpr std::size_t variables = 2, operands = 3, gradient = 1;
  static constexpr Parameter flag = bool_attr("use_nesterov");

  template <class X>
  static void step(bool nesterov, X& w, X& velocity, const X& rate, const X& g, const X& momentum) {
    velocity = flushed<X>(velocity * momentum + g);
    w = w - (nesterov ? X(g + velocity * momentum) : velocity) * rate;
  }
};

struct AdagradRule {
  static constexpr std::string_view name = "Adagrad";
  static constexpr std::size_t variables = 2, operands = 2, gradient = 1;
  static constexpr Parameter flag = bool_attr("update_slots", true);

  static void step(bool accumulates, auto& w, auto& squares, const auto& rate, const auto& g) {
    using std::sqrt;
    if (accumulates) squares = squares + g * g;
    w = w - g * rate / sqrt(squares);
  }
};

struct AdadeltaRule {
  static constexpr std::string_view name = "Adadelta";
  static constexpr std::size_t variables = 3, operands = 4, gradient = 3;
  static constexpr Parameter flag = GradientDescentRule::flag;

  template <class X>
  static void step(bool /*flag*/, X& w, X& squares, X& squared_steps, const X& rate, const X& rho,
                   const X& epsilon, const X& g) {
    squares = flushed<X>(squares * rho + g * g * (1 - rho));
    const X change = sqrt(squared_steps + epsilon) / sqrt(squares + epsilon) * g;
    w = w - change * rate;
    squared_steps = flushed<X>(squared_steps * rho + change * change * (1 - rho));
  }
};

struct RmsPropRule {
  static constexpr std::string_view name = "RMSProp";
  static constexpr std::size_t variables = 3, operands = 5, gradient = 4;
  static constexpr Parameter flag = GradientDescentRule::flag;

  template <class X>
  static void step(bool /*flag*/, X& w, X& squares, X& velocity, const X& rate, const X& rho,
                   const X& momentum, const X& epsilon, const X& g) {
    using std::sqrt;
    squares = flushed<X>(squares + (g * g - squares) * (1 - rho));
    velocity = flushed<X>(velocity * momentum + g * rate / sqrt(squares + epsilon));
    w = w - velocity;
  }
};

struct AdamRule {
  static constexpr std::string_view name = "Adam";
  static constexpr std::size_t variables = 3, operands = 7, gradient = 6;
  static constexpr Parameter flag = bool_attr("use_nesterov");

  template <class X>
  static void step(bool nesterov, X& w, X& m, X& v, const X& beta1_power, const X& beta2_power, const X& rate,
                   const X& beta1, const X& beta2, const X& epsilon, const X& g) {
    const X corrected_rate = rate * sqrt(1 - beta2_power) / (1 - beta1_power);
    m = flushed<X>(m + (g - m) * (1 - beta1));
    v = flushed<X>(v + (g * g - v) * (1 - beta2));
    w = w - (nesterov ? X(g * (1 - beta1) + m * beta1) : m) * corrected_rate / (sqrt(v) + epsilon);
  }
};

struct FtrlRule {
  static constexpr std::string_view name = "Ftrl";
  static constexpr std::size_t variables = 3, operands = 5, gradient = 0;
  static constexpr Parameter flag = bool_attr("multiply_linear_by_lr");

  template <class X>
  static void step(bool scaled, X& w, X& squares, X& linear, const X& g, const X& rate, const X& l1,
                   const X& l2, const X& rate_power) {
    const auto times_rate = [&](const X& x) { return scaled ? X(x * rate) : x; };
    const auto over_rate = [&](const X& x) { return scaled ? x : X(x / rate); };
    const X before = pow(squares, -rate_power);
    squares = squares + g * g;
    const X after = pow(squares, -rate_power);
    linear = linear + (times_rate(g) - over_rate(after - before) * w);
    const X threshold = times_rate(l1);
    w = where(abs(linear) > threshold,
              (threshold * sign(linear) - linear) / (over_rate(after) + times_rate(l2 * 2)), 0);
  }
};

/// A rule on the rows at some indices, in their order. Its operands are the rule's, with the variables
/// gathered at those indices, and then the indices. It gives each variable's last value at each index.
template <class Rule>
struct UpdateRowsOp : OnReals<DenseOp> {
  static constexpr std::size_t count = Rule::variables + Rule::operands;
  static constexpr std::string_view type = "UpdateRows";
  static constexpr std::string_view signature = "T* #Tindices -> T*count";
  static constexpr std::array parameters{Rule::flag};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& rows = args.inputs[0];
    const bool fits = may_have_rank(args.inputs[count], 1) &&
                      rows.is_compatible_with(args.inputs[Rule::variables + Rule::gradient]);
    return fits ? same_shape({args.inputs.first(Rule::variables), {}})
                : "the gradient must have a row for each index";
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const std::int64_t picks = call.output.shape[0];
    const std::int64_t width = count_of(call.output.shape, 1);
    std::vector<T> values[Rule::variables];
    for (std::size_t i = 0; i < Rule::variables; ++i)
      values[i].assign(call.inputs[i].as<T>(), call.inputs[i].as<T>() + picks * width);
    std::unordered_map<std::int64_t, std::int64_t> firsts;
    const auto row_of = [&](std::int64_t pick) {
      return firsts.try_emplace(integer_at(call.inputs[count], pick), pick).first->second;
    };
    std::array<T, count> element{};
    for (std::int64_t pick = 0; pick < picks; ++pick) {
      const std::int64_t row = row_of(pick);
      for (std::int64_t column = 0; column < width; ++column) {
        const auto at = static_cast<std::size_t>(row * width + column);
        for (std::size_t i = 0; i < count; ++i) {
          element[i] =
              i < Rule::variables
                  ? values[i][at]
                  : call.inputs[i].as<T>()[i == Rule::variables + Rule::gradient ? pick * width + column : 0];
        }
        std::apply([&](auto&... each) { Rule::step(call.parameters[0][0] != 0, each...); }, element);
        for (std::size_t i = 0; i < Rule::variables; ++i) values[i][at] = element[i];
      }
    }
    for (std::int64_t pick = 0; pick < picks; ++pick)
      std::copy_n(values[call.output_number].data() + row_of(pick) * width, width,
                  call.output.as<T>() + pick * width);
    return nullptr;
  }
};

/// If it is sparse, the indices follow the gradient.
template <class Rule, bool Sparse>
struct UpdatingOp : OnReals<ExpandedOp> {
  static constexpr bool takes_narrow = false;

  template <class T>
  FUSEFLOW_COLD static void expand(Parts<T>& parts) {
    constexpr std::size_t gradient = Rule::variables + Rule::gradient;
    std::array<Tensor<T>, Rule::variables + Rule::operands> all;
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = i < Rule::variables ? typed<T>(latest_value(parts.variable(i, dtype_of<T>)))
                                   : parts[Sparse && i > gradient ? i + 1 : i];
      if (i >= Rule::variables && i != gradient) {
        all[i] = shaped(all[i], {});
      } else if (i > 0 && !Sparse) {
        all[i] = shaped_like(all[i], all[0]);
      }
    }
    if constexpr (Sparse) {
      std::vector<AnyTensor> inputs(all.begin(), all.end());
      const AnyTensor indices = inputs.emplace_back(parts.any(gradient + 1));
      for (std::size_t i = 0; i < Rule::variables; ++i) inputs[i] = wire<GatherOp>({all[i], indices});
      const AnyTensor first = wire<UpdateRowsOp<Rule>, T>(
          inputs,
          {{"count", Rule::variables}, {std::string(Rule::flag.name), parts.parameter(Rule::flag) != 0}});
      for (std::size_t i = 0; i < Rule::variables; ++i)
        all[i] = typed<T>(
            wire<ScatterRowsOp<Combine::Update>, T>({all[i], indices, sibling(first, static_cast<int>(i))}));
    } else {
      std::apply([&](auto&... each) { Rule::step(parts.parameter(Rule::flag) != 0, each...); }, all);
    }
    for (std::size_t i = 0; i < Rule::variables; ++i) commit(parts, i, all[i]);
  }
};

template <VariableKind Kind, class Rule, bool Sparse = false>
struct ApplyOp : UpdatingOp<Rule, Sparse> {
  static constexpr bool on_resources = Kind == VariableKind::Resource;
  static constexpr std::string_view operand_words = "T T T T T T T ";
  static constexpr Spelling name{on_resources ? "Resource" : "", Sparse ? "SparseApply" : "Apply",
                                 Rule::name};
  static constexpr Spelling words{
      on_resources ? std::string_view("resource resource resource ", 9 * Rule::variables)
                   : std::string_view("&T &T &T ", 3 * Rule::variables),
      operand_words.substr(0, 2 * (Rule::gradient + 1)), Sparse ? "#Tindices " : "",
      operand_words.substr(0, 2 * (Rule::operands - Rule::gradient - 1)), on_resources ? "->" : "-> T"};
  static constexpr std::string_view type = name;
  static constexpr std::string_view signature = words;
};

template <VariableKind Kind>
using UpdatesOf = OpList<ApplyOp<Kind, GradientDescentRule>, ApplyOp<Kind, MomentumRule>,
                         ApplyOp<Kind, AdagradRule>, ApplyOp<Kind, AdadeltaRule>, ApplyOp<Kind, RmsPropRule>,
                         ApplyOp<Kind, AdamRule>, ApplyOp<Kind, FtrlRule>, ApplyOp<Kind, MomentumRule, true>,
                         ApplyOp<Kind, AdagradRule, true>, ApplyOp<Kind, RmsPropRule, true>>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

using StateOps = OpList<detail::VariableOps, detail::UpdatesOf<detail::VariableKind::Reference>,
                        detail::UpdatesOf<detail::VariableKind::Resource>>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
