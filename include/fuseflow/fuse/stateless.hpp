// Random numbers without state, for fused functions.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "fuseflow/kernel/stateless.hpp"
#include "fuseflow/ops/record.hpp"
#include "fuseflow/trace/tape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <bool IsNormal>
struct StatelessRandomOp : DenseOp {
  static constexpr std::string_view type = IsNormal ? "StatelessRandomNormal" : "StatelessRandomUniform";
  static constexpr std::array parameters{list_input("shape")};
  static constexpr bool differentiable = false;
  static constexpr bool may_fail = false;

  static constexpr Inferred shape(const OpArguments& args) {
    const bool fits = args.inputs[0].rank() == 0 || args.inputs[0].is_compatible_with({2});
    return fits ? Inferred(args.parameters[0]) : "the seed must be one integer or two";
  }

  static Linewise linewise(const Call& /*call*/) { return {.applies = true}; }

  template <class T, class...>
  static Fault run(const Call& call) {
    const RawView& seeds = call.inputs[0];
    const auto seed = static_cast<std::uint64_t>(integer_at(seeds, 0));
    const auto seed2 = static_cast<std::uint64_t>(seeds.shape.rank() > 0 ? integer_at(seeds, 1) : 0);
    const std::int64_t count = call.output.shape.num_elements();
    const std::int64_t first = call.first_line * count_of(call.output.shape, 1);
    constexpr double cycles_per_element = IsNormal ? 6 : 2;
    const std::int64_t tasks = call.workers.tasks_for(cycles_per_element * static_cast<double>(count));
    const std::int64_t share = round_up<std::int64_t>(ceil_div(count, tasks), max_bundle_bytes);
    call.workers.parallel_for(ceil_div(count, share), [&](std::int64_t task) {
      FUSEFLOW_WIDEST(StatelessSequence<T, IsNormal>(seed, seed2)
                          .fill(call.output.as<T>() + task * share, first + task * share,
                                first + lesser((task + 1) * share, count)));
    });
    return nullptr;
  }
};

template <bool IsNormal, class X, class Seed>
constexpr auto stateless_like(const X& x, [[maybe_unused]] const Seed& seed) {
  using Op = StatelessRandomOp<IsNormal>;
  using T = dtype_t<X>;
  constexpr bool is_seed = Integer<OperandType<Seed>> && shapes_fit<Op, Known<Shape<>>, Seed>;
  static_assert(OnTape<X>,
                "fuseflow: stateless random numbers work only in a fused function on arrays; in a graph, use "
                "random_normal or random_uniform");
  static_assert(Real<T>,
                "fuseflow: stateless random numbers are float or double; convert the tensor with cast<T>()");
  static_assert(is_seed, "fuseflow: the seed must be one integer, or a tensor of two");
  if constexpr (OnTape<X> && Real<T> && is_seed) {
    TapeStep step{Op::kind, dtype_of<T>, key_of<Signature<Op, T, std::int64_t>>, &shape_t<X>::dims,
                  &op_def<Op>};
    step.like = x.step;
    const int operand = TapeBuilder::symbolic(seed, x).step;
    return Traced<T, shape_t<X>>(x.tape, x.tape->record(step, {&operand, 1}, {Dims::unknown()}));
  } else {
    return x;
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// In a fused function, reals in [0, 1) with the dtype and the shape of `x`. Each depends only on the seed
/// and on its row-major position, and has the bits that TensorFlow's `stateless_uniform` gives with Philox.
/// The seed is a tensor of two integers, or one integer that stands for `[seed, 0]`. It runs only on the CPU.
template <Symbolic X, detail::Operand Seed>
constexpr auto stateless_uniform_like(const X& x, const Seed& seed) {
  return detail::stateless_like<false>(x, seed);
}

/// The same from the standard normal distribution. These are TensorFlow's `stateless_normal`, but for
/// rounding.
template <Symbolic X, detail::Operand Seed>
constexpr auto stateless_normal_like(const X& x, const Seed& seed) {
  return detail::stateless_like<true>(x, seed);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
