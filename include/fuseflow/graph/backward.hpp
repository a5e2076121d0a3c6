// What an op's gradient rule works with in a graph. A rule names the ops that it adds and compiles none of
// them: `gradients` compiles the common ones, and an op lists any others as its `BackwardOps`. core/op.hpp
// has the forms that a rule may take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/graph/arguments.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow::detail {

class Backward;
struct DeferredBuilder;

// These mark an UnsortedSegmentSum as a gradient that is mostly zeros. TensorFlow ignores them.
inline constexpr const char* sparse_attr = "_sparse";              ///< Of rows, at a vector of indices.
inline constexpr const char* by_positions_attr = "_by_positions";  ///< Of the elements of a flattened tensor.

/// Whether a gradient is what TensorFlow would hold as IndexedSlices.
inline bool is_sparse(Port gradient) { return gradient.node->attrs.find(sparse_attr) != nullptr; }

/// A tensor that gets its nodes only if a gradient needs it. To the types it is double or bool; its real
/// dtype is settled by its operands'.
template <class T = double, class S = AnyShape>
struct Deferred {
  using value_type = T;
  using shape_type = S;
  using builder_type = DeferredBuilder;

  template <class Other>
  operator Deferred<Other>() const {
    return {owner, id};
  }

  Backward* owner = nullptr;
  int id = 0;
};

/// One node, the gradients of its outputs, and a place for those of its inputs.
class Backward {
 public:
  using Value = Deferred<>;
  using Values = std::vector<Value>;

  virtual const Node& node() const = 0;
  virtual Value input(std::size_t number = 0) = 0;
  virtual Value output(std::size_t number = 0) = 0;

  /// The gradient of an output, which is zeros unless it `has_dy`.
  virtual Value dy(std::size_t number = 0) = 0;
  virtual bool has_dy(std::size_t number) const = 0;

  virtual bool needs(std::size_t input) const = 0;
  virtual void set(std::size_t input, Value gradient) = 0;

  /// The same, for an input that was broadcast against the others.
  virtual void set_summed(std::size_t input, Value gradient) = 0;

  /// The first output of an op, with the inputs and attributes of TensorFlow's node.
  virtual Value op(std::string_view type, Span<const Value> inputs, AttrMap attrs) = 0;
  virtual Value op(std::string_view type, Span<const Value> inputs) = 0;
  virtual Value op(const OpDef& def, Span<const Value> operands, Span<const Dims> parameters) = 0;

  /// Another output of the same node.
  virtual Value nth(Value first, std::size_t number) = 0;

  /// A scalar of the dtype of the first operand beside it that is not bool.
  virtual Value number(double value) = 0;
  virtual Value constant(AnyArray value) = 0;

  // These add the value's nodes at once.
  virtual Dims dims(Value value) = 0;
  virtual DType dtype(Value value) = 0;
  virtual Port port(Value value) = 0;
  virtual Value value_of(Port port) = 0;

  /// An input of integers. Its rank is unknown unless the graph knows them.
  virtual Dims integers(std::size_t input) = 0;

  /// `gradient`, summed over the axes along which `x` was repeated.
  virtual Value summed_to(Value gradient, Value x) = 0;

  /// Makes the gradients of TensorArrays differ from those of other calls.
  virtual std::string_view source() const = 0;

  template <class... Words>
  [[noreturn]] void refuse(const Words&... words) const {
    fail(Code::Unimplemented, node(), " has no gradient", words...);
  }

  std::size_t size() const { return node().inputs.size(); }

  Values dys() {
    Values all(node().outputs.size());
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = dy(i);
    return all;
  }

  Dims attr(const Parameter& declared) const { return parameter_attr(node(), declared); }
  bool flag(std::string_view name, bool fallback = false) const {
    return attr(bool_attr(name, fallback))[0] != 0;
  }
  double real(std::string_view name, float fallback) const {
    return static_cast<double>(real_value(attr(real_attr(name, fallback))[0]));
  }

  /// The node's attributes that are parameters of its op.
  AttrMap attrs() const {
    AttrMap own;
    for (const Parameter& parameter : node().implementation.def->parameters) {
      if (const AttrValue* value = parameter.is_input() ? nullptr : node().attrs.find(parameter.name))
        own.set(parameter.name, *value);
    }
    return own;
  }

  Value list(const Dims& values, DType dtype = DType::Int32) {
    return integer_array(values, {values.rank()}, dtype);
  }
  Value scalar(std::int64_t value, DType dtype = DType::Int32) { return integer_array({value}, {}, dtype); }
  Value cast(Value value, DType to) { return op("Cast", {value}, {{"DstT", to}}); }
  Value shape(Value value, DType dtype = DType::Int32) { return op("Shape", {value}, {{"out_type", dtype}}); }

  Value extent(Value value, std::int64_t axis) {
    return op("StridedSlice", {shape(value), list({axis}), list({axis + 1}), list({1})},
              {{"shrink_axis_mask", 1}});
  }

  int rank(Value value) {
    if (!dims(value).has_rank()) refuse(" unless the graph knows its rank; use set_shape");
    return dims(value).rank();
  }

  /// For an op that picks the rows of `whole` at the indices in its second input. `whole` is its first input,
  /// or the value of that variable.
  void set_rows(Value whole, Value rows) {
    Value indices = input(1);
    if (dims(indices).rank() != 1) {
      indices = op("Reshape", {indices, list({-1})});
      const Value row =
          op("StridedSlice", {shape(whole), list({1}), list({0}), list({1})}, {{"end_mask", 1}});
      rows = op("Reshape", {rows, op("ConcatV2", {shape(indices), row, scalar(0)})});
    }
    set(0, op("UnsortedSegmentSum", {rows, indices, extent(whole, 0)}, {{sparse_attr, true}}));
  }

  /// For an op that only moves the elements of its first input. `move(positions)` applies it to their
  /// numbers, and may pad with zeros.
  void set_by_positions(const auto& move, const AttrMap& marks = {}) {
    const Value one = scalar(1, DType::Int64);
    const Value count = op("Size", {input()}, {{"out_type", DType::Int64}});
    const Value moved = move(reshaped(op("Range", {one, op("AddV2", {count, one}), one}), input()));
    for (std::size_t i = 0; i < node().outputs.size(); ++i) {
      if (!has_dy(i)) continue;
      set(0, reshaped(op("UnsortedSegmentSum", {dy(i), op("Sub", {nth(moved, i), one}), count}, marks),
                      input()));
    }
  }

  /// The node's own op, with another first input.
  Value again(Value first) {
    Values inputs(size(), first);
    for (std::size_t i = 1; i < inputs.size(); ++i) inputs[i] = input(i);
    return op(node().implementation.def->type, inputs, attrs());
  }

  // What `gradient_with` rules ask for. fuse/grad.hpp has the same.

  Value reshaped(Value value, Value like) { return op("Reshape", {value, shape(like)}); }
  Value spread(Value value, Value like) { return op("BroadcastTo", {value, shape(like)}); }
  Value summed(Value value) { return op("Sum", {value, input(1)}, {{"keep_dims", true}}); }
  Value multiplied(Value value) { return op("Prod", {value, input(1)}, {{"keep_dims", true}}); }
  bool flag_at(std::size_t parameter) const {
    return attr(node().implementation.def->parameters[parameter])[0] != 0;
  }

  /// A reduction's result, with the axes that it folded in place.
  Value kept(Value value) {
    if (flag("keep_dims") || dims(output()).rank() == 0) return value;
    const Dims folded = integers(1);
    const int rank = dims(input()).rank();
    if (!folded.has_rank() || rank < 0) return reshaped(value, summed(input()));
    for (int axis = 0; axis < rank; ++axis) {
      if (contains(ChosenAxes(folded, rank).set, axis)) value = op("ExpandDims", {value, scalar(axis)});
    }
    return value;
  }

  /// How many elements each of a reduction's results folds.
  Value count(Value x) {
    const DType exact = dtype_size(dtype(x)) < 4 ? DType::Float32 : dtype(x);
    const auto size_of = [&](Value value) {
      return cast(op("Size", {value}, {{"out_type", DType::Int64}}), exact);
    };
    return cast(op("RealDiv", {size_of(x), size_of(output())}), dtype(x));
  }

  Value unpermuted(Value value) {
    const Dims order = integers(1);
    return op("Transpose", {value, order.has_rank() ? list(TransposeOp::inverse(order))
                                                    : op("InvertPermutation", {input(1)})});
  }

  Value product(Value a, Value b, bool flips_a = false, bool flips_b = false) {
    if (node().implementation.def->type == "MatMul")
      return op("MatMul", {a, b}, {{"transpose_a", flips_a}, {"transpose_b", flips_b}});
    return op("BatchMatMulV2", {a, b}, {{"adj_x", flips_a}, {"adj_y", flips_b}});
  }

 protected:
  ~Backward() = default;

 private:
  Value integer_array(const Dims& values, const Dims& shape, DType dtype) {
    AnyArray array(dtype, shape);
    if (!write_integers(values, dtype, array.data()))
      fail(Code::InvalidArgument, node(), ": its gradient needs ", values, ", which does not fit ", dtype);
    return constant(std::move(array));
  }
};

/// The protocol of core/build.hpp, as far as rules use it.
struct DeferredBuilder {
  template <class Sig, class S, class... Xs>
  static Deferred<typename Sig::result> apply_op(Naming /*naming*/, Span<const Dims> parameters,
                                                 const Xs&... operands) {
    Backward& b = *first_symbolic(operands...).owner;
    const auto value = [&]<class X>(const X& operand) -> Backward::Value {
      if constexpr (Symbolic<X>) {
        return operand;
      } else {
        return b.number(operand);
      }
    };
    if constexpr (Sig::op::parameters.empty()) {
      return b.op(Sig::op::type, {value(operands)...});
    } else {
      return b.op(op_def<typename Sig::op>, {value(operands)...}, parameters);
    }
  }
};

template <class Op>
using FirstOperand = Deferred<std::conditional_t<Op::signature.starts_with("bool"), bool, double>>;

template <class Op, std::size_t... Input>
void apply_shared_rule(Backward& b, std::index_sequence<Input...> /*inputs*/) {
  const std::tuple operands{std::conditional_t < Input == 0, FirstOperand<Op>,
                            Backward::Value > (b.input(Input))...};
  const auto set = [&]<class G>(std::size_t input, const G& gradient) {
    if constexpr (Symbolic<G>)
      Op::kind == OpKind::Map ? b.set_summed(input, gradient) : b.set(input, gradient);
  };
  const auto gradients = shared_gradients<Op>(b, b.dy(), b.output(), std::get<Input>(operands)...);
  (set(Input, std::get<Input>(gradients)), ...);
}

template <class Op>
concept HasGraphRule = requires { &Op::template backward<Backward>; };

/// How many operands its `gradient` or `gradient_with` takes, or 0 if it has neither.
template <class Op, class V = Backward::Value>
inline constexpr std::size_t shared_rule_arity =
    HasSharedRule<Op, Backward, V, V, V>                        ? 1
    : HasSharedRule<Op, Backward, V, V, V, V>                   ? 2
    : HasSharedRule<Op, Backward, V, V, FirstOperand<Op>, V, V> ? 3
                                                                : 0;

template <class Op>
FUSEFLOW_COLD void apply_rule(Backward& b) {
  if constexpr (HasGraphRule<Op>) {
    Op::backward(b);
  } else if constexpr (shared_rule_arity<Op> > 0) {
    apply_shared_rule<Op>(b, std::make_index_sequence<shared_rule_arity<Op>>{});
  } else {
    b.refuse();
  }
}

}  // namespace fuseflow::detail
