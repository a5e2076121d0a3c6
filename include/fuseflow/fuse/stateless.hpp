// Random numbers without state, in the shape of a fused function's value.
#pragma once

#include <cstdint>

#include "fuseflow/ops/stateless.hpp"
#include "fuseflow/trace/tape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <bool IsNormal, class X, class Seed>
constexpr auto stateless_like(const X& x, [[maybe_unused]] const Seed& seed) {
  using Op = StatelessRandomOp<IsNormal ? Variate::Normal : Variate::Uniform>;
  using T = dtype_t<X>;
  constexpr bool is_seed = Integer<OperandType<Seed>> && shapes_fit<Op, Known<Shape<>>, Seed>;
  static_assert(OnTape<X>,
                "fuseflow: stateless random numbers work only in a fused function on arrays; in a graph, use "
                "stateless_normal or stateless_uniform");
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
/// The seed is a tensor of two integers, or one integer that stands for `[seed, 0]`.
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
