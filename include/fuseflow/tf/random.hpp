// Random choices, and the family of random ops. Only the stateless ones draw the numbers that TensorFlow
// does.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/graph/random.hpp"
#include "fuseflow/tf/shape.hpp"
#include "fuseflow/tf/stateless.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct ChoosingOp : DenseOp {
  static constexpr bool stateful = true;
  static constexpr std::array parameters{graph_seed_attr, op_seed_attr};

  /// Number `position` of this run's draws from [0, 1).
  static double uniform(const Call& call, std::int64_t position) {
    const RandomStream stream(static_cast<std::uint64_t>(call.parameters[0][0]),
                              static_cast<std::uint64_t>(call.parameters[1][0]), call.draw);
    return UniformReal<double>::value(stream.block(static_cast<std::uint64_t>(position), 0), 0);
  }
};

struct RandomShuffleOp : ChoosingOp {
  static constexpr std::string_view type = "RandomShuffle";
  static constexpr std::string_view signature = "T -> T";
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }

  static Fault run_any(const Call& call) {
    const std::int64_t row = bytes_from(call.output, 1);
    for (std::int64_t i = 0; i < count_of(call.output.shape, 0, 1); ++i) {
      const auto place = static_cast<std::int64_t>(uniform(call, i) * static_cast<double>(i + 1));
      if (place != i) move_bytes(call.output.data + i * row, call.output.data + place * row, row);
      move_bytes(call.output.data + place * row, call.inputs[0].data + i * row, row);
    }
    return nullptr;
  }

  static constexpr bool differentiable = false;
};

struct MultinomialOp : OnReals<ChoosingOp> {
  static constexpr std::string_view type = "Multinomial";
  static constexpr std::string_view signature = "T int32 -> #output_dtype=int64";
  static constexpr std::array parameters{ChoosingOp::parameters[0], ChoosingOp::parameters[1],
                                         scalar_input("num_samples")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims logits = ranked(args.inputs[0], 2);
    if (logits.rank() != 2 || logits[1] == 0) return "the logits must be a matrix with at least one class";
    if (args.parameters[2].has_rank() && args.parameters[2][0] < 0)
      return "the number of samples is negative";
    return Dims{logits[0], value_or_dyn(args.parameters[2])};
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    return choose_classes<T>(call, [&](std::int64_t position) { return uniform(call, position); });
  }

  /// `draw(position)` gives the numbers from [0, 1) in turn. A class whose logit is not finite is never
  /// drawn.
  template <class T>
  static Fault choose_classes(const Call& call, const auto& draw) {
    std::vector<double> totals(static_cast<std::size_t>(call.inputs[0].shape[1]));
    for (std::int64_t row = 0, next = 0; row < call.output.shape[0]; ++row) {
      const Span<const T> logits(call.inputs[0].as<T>() + row * std::ssize(totals), totals.size());
      double largest = -HUGE_VAL;
      for (const T logit : logits)
        largest = is_finite_number(logit) ? greater_of(largest, static_cast<double>(logit)) : largest;
      double total = 0;
      for (std::size_t i = 0; i < totals.size(); ++i)
        totals[i] = total +=
            is_finite_number(logits[i]) ? std::exp(static_cast<double>(logits[i]) - largest) : 0;
      if (total == 0) return "a row has no finite logit";
      for (std::int64_t i = 0; i < call.output.shape[1]; ++i, ++next) {
        set_integer(call.output, next,
                    std::upper_bound(totals.begin(), totals.end() - 1, draw(next) * total) - totals.begin());
      }
    }
    return nullptr;
  }
};

struct StatelessMultinomialOp : OnReals<PlacedOp<false>> {
  static constexpr std::string_view type = "StatelessMultinomial";
  static constexpr std::string_view signature = "T int32 #Tseed -> #output_dtype=int64";
  static constexpr std::array parameters{scalar_input("num_samples", 1)};
  static constexpr bool widens = true;

  static constexpr Inferred shape(const OpArguments& args) {
    if (const char* problem = check_place(args.inputs.last(1))) return problem;
    const Dims seeded[] = {{}, {}, args.parameters[0]};
    return MultinomialOp::shape({args.inputs, seeded});
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    PhiloxPlace place{};
    find_place(call.inputs.last(1), place);
    PhiloxWords words(place);
    return MultinomialOp::choose_classes<T>(
        call, [&](std::int64_t /*position*/) { return words.uniform<double>(); });
  }
};

inline AttrMap seed_attrs(const AnyTensor& like, std::optional<std::int64_t> seed) {
  const GraphGuard in_graph(state_of(like));
  const Seeds seeds(seed);
  return {{"seed", seeds.graph}, {"seed2", seeds.op}};
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct DropoutOptions {
  std::string_view name = {};
  std::optional<std::int64_t> seed = {};
};

inline namespace FUSEFLOW_ISA {

using RandomOps = OpList<detail::DrawingOps, detail::RandomShuffleOp, detail::MultinomialOp,
                         detail::StatelessOps, detail::StatelessMultinomialOp>;

/// Sets each element to 0 with probability `rate`, and scales the rest to keep the mean. `rate` is a number
/// or a scalar tensor, from 0 to below 1.
template <class T, class S, detail::Operand Rate>
Tensor<T, S> dropout(const Tensor<T, S>& x, const Rate& rate, DropoutOptions options = {}) {
  using namespace detail;
  static_assert(OperandShape<Rate>::rank <= 0, "fuseflow: the rate must be a scalar");
  if constexpr (Scalar<Rate>) {
    if (!(rate >= 0 && rate < 1))
      fail(Code::InvalidArgument, "the rate of dropout must be at least 0, and below 1");
  }
  const GraphGuard in_graph = x.graph().as_default();
  const auto scope = GraphBuilder::scope({options.name, "dropout"}, x);
  const Seeds seeds(options.seed);
  const auto draws = typed<T, S>(wire<RandomUniformOp, T>(
      {shape_of(x)}, {{"dtype", dtype_of<T>}, {"seed", seeds.graph}, {"seed2", seeds.op}}));
  return typed<T, S>(build<SelectOp>(scope.naming(), draws >= rate, x * (1.0 / (1 - rate)), T(0)));
}

}  // namespace FUSEFLOW_ISA

namespace nn {

using fuseflow::dropout;  // NOLINT(misc-unused-using-decls)

}  // namespace nn

struct SeedOptions {
  std::string_view name = {};
  std::optional<std::int64_t> seed = {};
};

inline namespace FUSEFLOW_ISA {

/// The rows of `x` in a random order.
template <detail::GraphTensor X>
auto random_shuffle(const X& x, SeedOptions options = {}) {
  return detail::typed<dtype_t<X>, shape_t<X>>(
      detail::wire<detail::RandomShuffleOp>({x}, detail::seed_attrs(x, options.seed), {options.name, {}}));
}

/// For each row of `logits`, the int64 numbers of `count` classes drawn by its softmax.
template <detail::GraphTensor X, detail::Integers Count>
auto multinomial(const X& logits, const Count& count, SeedOptions options = {}) {
  return detail::typed<std::int64_t, Shape<detail::ranked(shape_t<X>::dims, 2)[0], dyn>>(
      detail::wire<detail::MultinomialOp, dtype_t<X>>(
          {logits, detail::scalar_in<std::int32_t>(logits, count)}, detail::seed_attrs(logits, options.seed),
          {options.name, {}}));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
