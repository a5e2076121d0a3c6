// Random tensors. Each is drawn once in a run, and anew in the next.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <type_traits>

#include "fuseflow/graph/constant.hpp"
#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/random.hpp"

namespace fuseflow {

/// With a seed here or from `set_random_seed`, every Session draws the same sequence.
struct NormalOptions {
  std::string_view name = {};
  double mean = 0;
  double stddev = 1;
  std::optional<std::int64_t> seed = {};
};

template <class T>
struct UniformOptions {
  std::string_view name = {};
  T minval = 0;
  std::optional<T> maxval = {};  ///< 1 for reals; integers need it.
  std::optional<std::int64_t> seed = {};
};

inline namespace FUSEFLOW_ISA {

/// Seeds the random ops that are added to the default graph from now on.
inline void set_random_seed(std::int64_t seed) {
  detail::GraphState& graph = *detail::default_graph();
  const detail::Lock lock(graph.mutex);
  graph.seed = seed;
}

}  // namespace FUSEFLOW_ISA

namespace detail {
inline namespace FUSEFLOW_ISA {

/// An op's "seed" and "seed2", chosen as TensorFlow does. Both are 0 only if there is no seed at all.
struct Seeds {
  FUSEFLOW_API explicit Seeds(std::optional<std::int64_t> of_op);

  std::int64_t graph = 0;
  std::int64_t op = 0;
};

/// `draw * scale + offset`.
struct ScaledDraw {
  const TypedOp& draw;
  const TypedOp& multiply;
  const TypedOp& add;
  OpInput offset;
  OpInput scale;
};

FUSEFLOW_API Handle add_scaled_draw(const ScaledDraw& parts, const Dims& shape, Naming naming,
                                    std::optional<std::int64_t> seed);

template <class Op, class T, class S>
Tensor<T, S> scaled_draw(const Dims& shape, Naming naming, std::optional<std::int64_t> seed,
                         const OpInput& offset, const OpInput& scale) {
  check_full_shape(naming.chosen(), shape, S::dims);
  const ScaledDraw parts{typed_op<Signature<Op, T>>, typed_op<Signature<MulOp, T, T, T>>,
                         typed_op<Signature<AddV2Op, T, T, T>>, offset, scale};
  return {Unchecked{}, add_scaled_draw(parts, shape, naming, seed)};
}

template <class Op, class T, class S>
Tensor<T, S> normal_draw(const Dims& shape, const NormalOptions& options, std::string_view fallback) {
  static_assert(Real<T>, "fuseflow: a normal distribution needs float or double");
  if constexpr (Real<T>) {
    return scaled_draw<Op, T, S>(shape, {options.name, fallback}, options.seed,
                                 op_input(static_cast<T>(options.mean), "mean"),
                                 op_input(static_cast<T>(options.stddev), "stddev"));
  } else {
    return {};
  }
}

template <class T, class S>
Tensor<T, S> integer_draw(const Dims& shape, Naming naming, const UniformOptions<T>& options) {
  check_full_shape(naming.chosen(), shape, S::dims);
  if (!options.maxval || *options.maxval <= options.minval) {
    fail(Code::InvalidArgument, "'", naming.chosen(), "' needs a maxval above its minval, ", options.minval);
  }
  const Seeds seeds(options.seed);
  const OpInput bounds[] = {op_input(options.minval, "min"), op_input(*options.maxval, "max")};
  const Dims parameters[] = {shape, {seeds.graph}, {seeds.op}};
  return {Unchecked{},
          add_op({typed_op<Signature<RandomUniformIntOp, T, T, T>>, naming, bounds, parameters})};
}

template <class T, class S>
Tensor<T, S> uniform_draw(const Dims& shape, const UniformOptions<T>& options) {
  static_assert(Number<T>, "fuseflow: this op is not defined for this dtype");
  const Naming naming{options.name, "random_uniform"};
  if constexpr (Real<T>) {
    const T maxval = options.maxval.value_or(1);
    if (maxval / 2 - options.minval / 2 > (std::numeric_limits<T>::max)() / 2) {
      // The width of the range would overflow.
      const Tensor<T, S> halves = scaled_draw<RandomUniformOp, T, S>(
          shape, {{}, "halves"}, options.seed, op_input(options.minval / 2, "min"),
          op_input(maxval / 2 - options.minval / 2, "range"));
      return map<AddV2Op>(naming, halves, halves);
    }
    const T range = maxval - options.minval;
    return scaled_draw<RandomUniformOp, T, S>(shape, naming, options.seed, op_input(options.minval, "min"),
                                              op_input(range, "range"));
  } else {
    return integer_draw<T, S>(shape, naming, options);
  }
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Seeds::Seeds(std::optional<std::int64_t> of_op) {
  constexpr std::int64_t default_graph_seed = 87654321;
  const GraphState& state = *default_graph();
  const Lock lock(state.mutex);
  if (!state.seed && !of_op) return;
  graph = state.seed.value_or(default_graph_seed);
  op = of_op.value_or(static_cast<std::int64_t>(state.nodes.size()));
  if (graph == 0 && op == 0) op = (std::numeric_limits<std::int32_t>::max)();
}

FUSEFLOW_API Handle add_scaled_draw(const ScaledDraw& parts, const Dims& shape, Naming naming,
                                    std::optional<std::int64_t> seed) {
  const PartScope scope(default_graph(), naming);
  const auto constant_of = [](const OpInput& input) {
    return add_copy({input.literal_dtype, input.literal, {}, {}}, input.literal_name);
  };
  const Handle extents =
      add_constant(default_graph(), {{}, "shape"},
                   parameter_array(Parameter::Form::ListInput, &shape, shape.num_elements() >> 31 != 0));
  const Handle offset = constant_of(parts.offset);
  const Handle scale = constant_of(parts.scale);

  const Seeds seeds(seed);
  const std::string_view type = parts.draw.implementation.def->type;
  Node* node =
      add_wired(extents.graph, {{{}, type},
                                type,
                                {&extents.port, 1},
                                {{"dtype", parts.draw.result}, {"seed", seeds.graph}, {"seed2", seeds.op}},
                                parts.draw.implementation});
  const Handle drawn{extents.graph, {node, 0}};
  const OpInput factors[] = {{&drawn}, {&scale}};
  const Handle scaled = add_op({parts.multiply, {{}, "mul"}, factors});
  const OpInput terms[] = {{&scaled}, {&offset}};
  return add_op({parts.add, scope.naming(), terms});
}

#endif

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

// Each distribution takes its shape as a type, or at run time, when it must fit S.

/// Draws from a normal distribution, anew in each run.
template <Element T, detail::OpenShape S = AnyShape>
Tensor<T, S> random_normal(const Dims& shape, const NormalOptions& options = {}) {
  return detail::normal_draw<detail::RandomStandardNormalOp, T, S>(shape, options, "random_normal");
}

template <Element T, detail::FullShape S>
Tensor<T, S> random_normal(const NormalOptions& options = {}) {
  return detail::normal_draw<detail::RandomStandardNormalOp, T, S>(S::dims, options, "random_normal");
}

/// A normal distribution without the values that are over two standard deviations from the mean.
template <Element T, detail::OpenShape S = AnyShape>
Tensor<T, S> truncated_normal(const Dims& shape, const NormalOptions& options = {}) {
  return detail::normal_draw<detail::TruncatedNormalOp, T, S>(shape, options, "truncated_normal");
}

template <Element T, detail::FullShape S>
Tensor<T, S> truncated_normal(const NormalOptions& options = {}) {
  return detail::normal_draw<detail::TruncatedNormalOp, T, S>(S::dims, options, "truncated_normal");
}

/// From `minval` up to `maxval`, which reals can reach only by rounding and integers never do.
template <Element T, detail::OpenShape S = AnyShape>
Tensor<T, S> random_uniform(const Dims& shape, const UniformOptions<T>& options = {}) {
  return detail::uniform_draw<T, S>(shape, options);
}

template <Element T, detail::FullShape S>
Tensor<T, S> random_uniform(const UniformOptions<T>& options = {}) {
  return detail::uniform_draw<T, S>(S::dims, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
