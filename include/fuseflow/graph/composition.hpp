// Runs an op's `compose` in a graph, where the ops that it applies become the hidden parts of the op's node.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/graph/expansion.hpp"
#include "fuseflow/graph/tensor.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/trace/kernels.hpp"

namespace fuseflow::detail {

/// Lets the graph's Sessions use these kernels wherever they find their ops.
FUSEFLOW_API void offer_patterns(GraphState& graph, Span<const Pattern> patterns);

class Composition : public Expansion {
 public:
  FUSEFLOW_API explicit Composition(Draft& draft);

  /// Adds the `shape_check` of the node's op as a part, unless the graph knows the shapes of all its inputs.
  FUSEFLOW_API void check_shapes(const OpDef& check);

  Settings settings() const { return {node().implementation.def->parameters, parameters_}; }

  /// Throws unless the input is of `dtype`. DType{} stands for any.
  FUSEFLOW_API Handle operand(std::size_t number, DType dtype) const;

 private:
  std::vector<Dims> parameters_;
};

/// A part that applies Op's shape rule to the operands whenever their shapes change, and reads no values.
template <class Op>
inline constexpr OpDef shape_check{Op::type, OpKind::Shape, {}, Op::parameters, [](const OpArguments& args) {
                                     const Inferred whole = Op::shape(args);
                                     return whole.ok() ? Inferred(Dims{args.inputs[0].rank()}) : whole;
                                   }};

/// The inputs of Op's signature.
template <class Op>
struct InputSlots {
  static constexpr std::size_t count = [] {
    std::size_t words = 0;
    for (std::string_view rest = input_words(Op::signature); !rest.empty(); take_word(rest)) ++words;
    return words;
  }();

  static constexpr DTypeSlot at(std::size_t number) {
    std::string_view rest = Op::signature;
    for (; number > 0; --number) take_word(rest);
    return DTypeSlot(take_word(rest));
  }

  /// The one whose dtype chooses the kernel.
  static constexpr std::size_t key = [] {
    std::size_t number = 0;
    while (number + 1 < count && (at(number).is_index || at(number).fixed != DType{})) ++number;
    return number;
  }();

  /// The dtype that `compose` sees, where the kernel's is T.
  template <std::size_t Number, class T>
  using Type = std::conditional_t<at(Number).fixed != DType{} || at(Number).is_index,
                                  TypeOf<at(Number).fixed != DType{} ? at(Number).fixed : DType::Int64>, T>;
};

inline namespace FUSEFLOW_ISA {

template <class Op, class T, class = std::make_index_sequence<InputSlots<Op>::count>>
class Composer;

template <class Op, class T, std::size_t... Number>
class Composer<Op, T, std::index_sequence<Number...>> {
  using Slots = InputSlots<Op>;

  template <std::size_t Input>
  using Type = typename Slots::template Type<Input, T>;

  template <std::size_t Input>
  static auto operand(const Composition& parts) {
    using X = Tensor<Type<Input>>;
    constexpr DType dtype = Slots::at(Input).is_index ? DType{} : dtype_of<Type<Input>>;
    if constexpr (Slots::at(Input).is_list) {
      std::vector<X> list;
      for (std::size_t i = Input; i < parts.node().inputs.size(); ++i)
        list.emplace_back(Unchecked{}, parts.operand(i, dtype));
      return list;
    } else {
      return X(Unchecked{}, parts.operand(Input, dtype));
    }
  }

 public:
  constexpr auto operator()(auto... operands) const { return Op::compose(Settings(), operands...); }

  FUSEFLOW_COLD static void add_parts(Draft& draft) {
    Composition parts(draft);
    if constexpr (sizeof...(Number) > 1 && !Op::parts_check_shapes) parts.check_shapes(shape_check<Op>);
    const auto results = Op::compose(parts.settings(), operand<Number>(parts)...);
    if constexpr (TupleLike<std::remove_const_t<decltype(results)>>) {
      std::apply([&](const auto&... each) { (parts.yield_port(port_of(each)), ...); }, results);
    } else {
      parts.yield_port(port_of(results));
    }
    parts.finish();
    if constexpr (Op::offers_kernels)
      offer_patterns(*draft.graph(),
                     PatternsOf<Trace<Composer, Traced<Type<Number>, AnyShape>...>>::patterns);
  }
};

}  // namespace FUSEFLOW_ISA

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API void offer_patterns(GraphState& graph, Span<const Pattern> patterns) {
  const Lock lock(graph.mutex);
  for (const Pattern& pattern : patterns) {
    bool known = false;
    for (const Pattern* other : graph.patterns) known |= other->kernel == pattern.kernel;
    if (!known) graph.patterns.push_back(&pattern);
  }
}

FUSEFLOW_API Composition::Composition(Draft& draft) : Expansion(draft) {
  for (const Parameter& declared : node().implementation.def->parameters)
    parameters_.push_back(parameter_attr(node(), declared));
}

FUSEFLOW_API void Composition::check_shapes(const OpDef& check) {
  const Node& whole = node();
  bool is_checked = true;
  for (const Port input : whole.inputs) is_checked &= type_of(input).shape.is_fully_defined();
  if (is_checked) return;
  Draft part(graph(), {}, check.type);
  part.node.implementation = {&check};
  part.node.inputs = whole.inputs;
  part.node.attrs = whole.attrs;
  part.node.outputs = graph()->arena.make<OutputType>(1);
  part.node.outputs[0] = {DType::Int64, {dyn}};
  require_node(part.finish());
}

FUSEFLOW_API Handle Composition::operand(std::size_t number, DType dtype) const {
  const Port input = node().inputs[number];
  if (dtype != DType{} && type_of(input).dtype != dtype) {
    fail(Code::InvalidArgument, node(), ": expected input ", number, " to be ", dtype, ", but got ",
         type_of(input).dtype);
  }
  return {graph(), input};
}

#endif

}  // namespace fuseflow::detail
