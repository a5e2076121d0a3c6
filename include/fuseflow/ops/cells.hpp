// One step of an LSTM or a GRU, with the weights of all the gates in one matrix, as TensorFlow 1's fused
// cells have them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/record.hpp"
#include "fuseflow/ops/several_results.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// Its first two operands are the input and a state, each with a row for each example.
struct CellOp : OnReals<ComposedOp> {
  static constexpr bool has_gradient_of_parts = true;

  struct Sizes {
    constexpr explicit Sizes(const OpArguments& args)
        : input(ranked(args.inputs[0], 2)), state(ranked(args.inputs[1], 2)) {}

    constexpr bool are_matrices() const {
      return input.rank() == 2 && state.rank() == 2 && may_equal(input[0], state[0]);
    }
    constexpr Dims biases(int gates) const { return {extent_product(state[1], gates)}; }
    constexpr Dims weights(int gates) const { return {extent_sum(input[1], state[1]), biases(gates)[0]}; }

    Dims input;
    Dims state;
  };

  static constexpr auto gates(const auto& x, const auto& state, const auto& weights, const auto& biases) {
    using Matrix = Shape<dyn, dyn>;
    return assume(
        fuseflow::matmul(assume<Matrix>(fuseflow::concat(std::tuple{assume(x), assume(state)}, axes<1>)),
                         assume<Matrix>(weights)) +
        biases);
  }
};

/// Its operands are x, the cell state, the output, the weights, three peepholes and the biases. The columns
/// of the weights are those of the input gate, the candidate, the forget gate and the output gate, or with
/// `ForgetsFirst` the middle two exchanged.
template <bool ForgetsFirst = false>
struct LstmCellOp : CellOp {
  static constexpr std::string_view type = "LSTMBlockCell";
  static constexpr std::string_view signature = "T T T T T T T T -> i:T cs:T f:T o:T ci:T co:T h:T";
  static constexpr std::array parameters{real_attr("forget_bias", ForgetsFirst ? 0 : 1),
                                         real_attr("cell_clip", ForgetsFirst ? 0 : 3),
                                         bool_attr("use_peephole")};
  static constexpr int outputs = 7;

  static constexpr Inferred shape(const OpArguments& args) {
    const Sizes sizes(args);
    if (!sizes.are_matrices() || !args.inputs[2].is_compatible_with(sizes.state))
      return "the input and the states must be matrices with as many rows";
    bool fits = args.inputs[3].is_compatible_with(sizes.weights(4)) &&
                args.inputs[7].is_compatible_with(sizes.biases(4));
    for (const Dims& peephole : args.inputs.subspan(4, 3))
      fits &= peephole.is_compatible_with(sizes.biases(1));
    return fits ? Inferred(sizes.state)
                : "the weights, the peepholes or the biases do not suit the input and the states";
  }

  static constexpr auto compose(const Settings& op, const auto& x, const auto& cell, const auto& output,
                                const auto& weights, const auto& into_input, const auto& into_forget,
                                const auto& into_output, const auto& biases) {
    const auto parts = fuseflow::split<4>(gates(x, output, weights, biases), axes<1>);
    const auto gate = [&](const auto& sum, const auto& state, const auto& peephole) {
      return assume(
          fuseflow::sigmoid(op.flag("use_peephole") ? assume(sum + state * peephole) : assume(sum)));
    };
    const auto admits = gate(parts[0], cell, into_input);
    const auto keeps = gate(parts[ForgetsFirst ? 1 : 2] + op.real("forget_bias"), cell, into_forget);
    const auto candidate = assume(fuseflow::tanh(parts[ForgetsFirst ? 2 : 1]));
    const float limit = op.real("cell_clip");
    const auto sum = assume(candidate * admits + cell * keeps);
    const auto next = limit > 0 ? assume(fuseflow::maximum(fuseflow::minimum(sum, limit), -limit)) : sum;
    const auto shows = gate(parts[3], next, into_output);
    const auto squashed = assume(fuseflow::tanh(next));
    return std::tuple{admits, next, keeps, shows, candidate, squashed, assume(squashed * shows)};
  }
};

/// Its operands are x, the state, the weights of the reset and update gates and of the candidate, and their
/// biases.
struct GruCellOp : CellOp {
  static constexpr std::string_view type = "GRUBlockCell";
  static constexpr std::string_view signature = "T T T T T T -> r:T u:T c:T h:T";
  static constexpr int outputs = 4;

  static constexpr Inferred shape(const OpArguments& args) {
    const Sizes sizes(args);
    if (!sizes.are_matrices()) return "the input and the state must be matrices with as many rows";
    const bool fits = args.inputs[2].is_compatible_with(sizes.weights(2)) &&
                      args.inputs[3].is_compatible_with(sizes.weights(1)) &&
                      args.inputs[4].is_compatible_with(sizes.biases(2)) &&
                      args.inputs[5].is_compatible_with(sizes.biases(1));
    return fits ? Inferred(sizes.state) : "the weights or the biases do not suit the input and the state";
  }

  static constexpr auto compose(const Settings& /*op*/, const auto& x, const auto& state,
                                const auto& gate_weights, const auto& weights, const auto& gate_biases,
                                const auto& biases) {
    const auto parts =
        fuseflow::split<2>(assume(fuseflow::sigmoid(gates(x, state, gate_weights, gate_biases))), axes<1>);
    const auto candidate = assume(fuseflow::tanh(gates(x, state * parts[0], weights, biases)));
    return std::tuple{assume(parts[0]), assume(parts[1]), candidate,
                      assume(parts[1] * (state - candidate) + candidate)};
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct LstmOptions {
  std::string_view name = {};
  float forget_bias = 1;  ///< Is added to the forget gate.
  float cell_clip = 0;    ///< If it is positive, the most that the cell state may be in magnitude.
};

inline namespace FUSEFLOW_ISA {

/// One step of an LSTM: a tuple of the next cell state and the next output. `weights` has a row for each
/// column of `x` and then of `output`. Its columns, like `biases`, are for the input gate, the candidate, the
/// forget gate and the output gate.
template <Symbolic X>
constexpr auto lstm_block_cell(const X& x, const Symbolic auto& cell, const Symbolic auto& output,
                               const Symbolic auto& weights, const Symbolic auto& biases,
                               LstmOptions options = {}) {
  using namespace detail;
  const auto unused = assume<Shape<dyn>>(fuseflow::split<4>(biases)[0]);  // In place of the peepholes.
  const auto all = record_all<LstmCellOp<>>(
      {options.name, {}},
      std::tuple(Dims{real_bits(options.forget_bias)}, Dims{real_bits(options.cell_clip)}, Ints<0>{}), x,
      cell, output, weights, unused, unused, unused, biases);
  return std::tuple{std::get<1>(all), std::get<6>(all)};
}

/// The next state of a GRU. Both weights have a row for each column of `x` and then of `state`. The columns
/// of `gate_weights` are for the reset gate and then the update gate.
constexpr auto gru_block_cell(const Symbolic auto& x, const Symbolic auto& state,
                              const Symbolic auto& gate_weights, const Symbolic auto& weights,
                              const Symbolic auto& gate_biases, const Symbolic auto& biases,
                              OpOptions options = {}) {
  return std::get<3>(detail::record_all<detail::GruCellOp>({options.name, {}}, std::tuple(), x, state,
                                                           gate_weights, weights, gate_biases, biases));
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
