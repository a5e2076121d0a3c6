// An LSTM over a whole sequence, and the family RecurrentOps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/flow/branches.hpp"
#include "fuseflow/ops/cells.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/tf/lists.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// A loop over the cell. Its first input is the number of steps to take, after which every result is zeros.
template <bool V2>
struct BlockLstmOp : OnReals<ExpandedOp> {
  using Cell = LstmCellOp<V2>;
  static constexpr std::string_view type = V2 ? "BlockLSTMV2" : "BlockLSTM";
  static constexpr std::string_view signature = "int64 T T T T T T T T -> i:T cs:T f:T o:T ci:T co:T h:T";
  static constexpr bool has_gradient_of_parts = true;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims steps = ranked(args.inputs[1], 3), state = ranked(args.inputs[2], 2);
    return steps.rank() == 3 && state.rank() == 2 ? Inferred(Dims{steps[0], state[0], state[1]})
                                                  : "the input must have three axes, and the state two";
  }

  template <class T>
  static void expand(Parts<T>& parts) {
    add_loop(parts, catalogued<Cell, T>);
  }

  FUSEFLOW_COLD static void add_loop(AnyParts& parts, const Implementation& cell) {
    const AttrMap of_items{{"element_dtype", parts.result()}};
    const AnyTensor any_shape = constant(-1);
    const AnyTensor inputs = wire<TensorListFromTensorOp>({parts.any(1), any_shape}, of_items);
    const AnyTensor blank =
        wire<TensorListReserveOp>({any_shape, wire<TensorListLengthOp>({inputs})}, of_items);
    const AnyTensor first_step = constant(0);

    WhileLoop loop(parts.graph(), {type, {}});
    const auto counter = typed<std::int32_t>(AnyTensor(loop.carry(port_of(first_step), {})));
    for (const std::size_t state : {2, 3}) loop.carry(port_of(parts.any(state)), {dyn, dyn});
    for (int result = 0; result < Cell::outputs; ++result) loop.carry(port_of(blank), {});
    // A count that is out of range ends in an error at the end of the list.
    const std::vector<Handle> now =
        loop.begin_body(port_of(not_equal(cast<std::int64_t>(counter), typed<std::int64_t>(parts.any(0)))));

    const auto step = typed<std::int32_t>(AnyTensor(now[0]));
    std::vector<AnyTensor> operands = parts.inputs(4);
    operands.insert(operands.begin(), {wire<TensorListGetItemOp>({inputs, step, any_shape}, of_items),
                                       AnyTensor(now[1]), AnyTensor(now[2])});
    const AnyTensor results(wire_op(cell, {}, operands, parts.attrs()));
    std::vector<Port> next{port_of(step + 1), port_of(sibling(results, 1)), port_of(sibling(results, 6))};
    for (int result = 0; result < Cell::outputs; ++result)
      next.push_back(port_of(wire<TensorListSetItemOp>(
          {AnyTensor(now[next.size()]), step, sibling(results, result)}, of_items)));
    const std::vector<Handle> last = loop.end(next);

    const AnyTensor state_shape = shape_of(parts.any(2), DType::Int32);
    for (std::size_t list = 3; list < last.size(); ++list)
      parts.yield(wire<TensorListStackOp>({AnyTensor(last[list]), state_shape}, of_items));
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// TensorFlow 1's fused LSTM and GRU. Keras's recurrent layers are loops of ordinary ops, and need
/// ControlOps.
using RecurrentOps =
    OpList<detail::LstmCellOp<>, detail::GruCellOp, detail::BlockLstmOp<false>, detail::BlockLstmOp<true>>;

/// `lstm_block_cell` on each row of `x` in turn, whose axes are the steps, the examples and the features. It
/// gives a tuple of the cell state and the output after each step.
template <class T, class X, class State, class Weights, class Biases>
auto block_lstm(const Tensor<T, X>& x, const Tensor<T, State>& cell, const Tensor<T, State>& output,
                const Tensor<T, Weights>& weights, const Tensor<T, Biases>& biases,
                LstmOptions options = {}) {
  using namespace detail;
  const AnyTensor unused = fuseflow::split<4>(biases)[0];  // In place of the peepholes.
  const AnyTensor all = wire<BlockLstmOp<false>, T>(
      {sliced(fuseflow::shape<std::int64_t>(x), 0), x, cell, output, weights, unused, unused, unused, biases},
      {{"forget_bias", options.forget_bias}, {"cell_clip", options.cell_clip}}, {options.name, {}});
  return std::tuple{typed<T, Shape<dyn, dyn, dyn>>(sibling(all, 1)),
                    typed<T, Shape<dyn, dyn, dyn>>(sibling(all, 6))};
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
