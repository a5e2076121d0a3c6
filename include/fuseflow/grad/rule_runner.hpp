// Runs one node's gradient rule. It notes each op that the rule names, and adds only those that a gradient
// needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/grad/mirrors.hpp"
#include "fuseflow/graph/backward.hpp"

namespace fuseflow::detail {

/// The dtype and shape of a tensor's gradient. That of a variable's handle is the variable's.
inline const OutputType& gradient_type(Port port) {
  const Node* variable = type_of(port).dtype == DType::Resource ? variable_behind(port) : nullptr;
  return variable != nullptr ? variable->outputs[0] : type_of(port);
}

inline AnyArray number_array(double value, DType dtype) {
  AnyArray array(dtype, {});
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (Number<Widened<T>>) *static_cast<T*>(array.data()) = static_cast<T>(value);
  });
  return array;
}

/// The shape of a forward tensor, in the current scope.
inline Port forward_shape(Mirrors& mirrors, Port like, DType dtype = DType::Int32) {
  const auto& [element, shape] = gradient_type(like);
  if (shape.is_fully_defined()) {
    AnyArray extents(dtype, {shape.rank()});
    if (write_integers(shape, dtype, extents.data())) return mirrors.constant(std::move(extents));
  }
  Port value = mirrors.saved(like);
  if (type_of(like).dtype == DType::Resource)
    value = mirrors.add("ReadVariableOp", {value}, {{"dtype", element}});
  return mirrors.add("Shape", {value}, {{"out_type", dtype}});
}

/// A gradient of `like` that is `value` everywhere.
inline Port filled_like(Mirrors& mirrors, Port like, double value) {
  const OutputType type = gradient_type(like);
  const Port number = mirrors.constant(number_array(value, type.dtype));
  if (type.shape.rank() == 0) return number;
  const Port filled = mirrors.add("Fill", {forward_shape(mirrors, like), number});
  type_of(filled).shape = type.shape;
  return filled;
}

class RuleRunner final : public Backward {
 public:
  /// An output that has no gradient has a null node in `dys`.
  RuleRunner(Mirrors& mirrors, Node& node, Span<const Port> dys, const std::vector<bool>& needed,
             std::string_view source)
      : mirrors_(mirrors), node_(node), dys_(dys), needed_(needed), source_(source) {}

  std::vector<std::pair<std::size_t, Port>> results;  ///< An input's number, and a part of its gradient.

  const Node& node() const override { return node_; }
  Value input(std::size_t number) override { return note({.forward = node_.inputs[number]}); }
  Value output(std::size_t number) override { return note({.forward = {&node_, static_cast<int>(number)}}); }
  bool has_dy(std::size_t number) const override { return dys_[number].node != nullptr; }
  bool needs(std::size_t input) const override { return needed_[input]; }
  std::string_view source() const override { return source_; }

  Value dy(std::size_t number) override {
    return has_dy(number) ? value_of(dys_[number])
                          : note({.number = 0, .forward = {&node_, static_cast<int>(number)}});
  }

  void set(std::size_t input, Value gradient) override {
    if (!needs(input)) return;
    const OutputType wanted = gradient_type(node_.inputs[input]);
    OutputType& given = type_of(results.emplace_back(input, port(gradient)).second);
    if (given.dtype != wanted.dtype || !given.shape.is_compatible_with(wanted.shape)) {
      fail(Code::InvalidArgument, node_, ": expected the gradient of input ", input, " to be ", wanted.dtype,
           " of shape ", wanted.shape, ", but got ", given.dtype, " of shape ", given.shape);
    }
    given.shape = merged(given.shape, wanted.shape);
  }

  void set_summed(std::size_t number, Value gradient) override {
    if (!needs(number)) return;
    Dims others;
    for (const Port other : node_.inputs) {
      if (other != node_.inputs[number]) broadcast_into(others, type_of(other).shape);
    }
    set(number, sum_back(gradient, input(number), others));
  }

  Value op(std::string_view type, Span<const Value> inputs) override { return op(type, inputs, {}); }
  Value op(std::string_view type, Span<const Value> inputs, AttrMap attrs) override {
    return note({.type = type, .inputs = {inputs.begin(), inputs.end()}, .attrs = std::move(attrs)});
  }

  Value op(const OpDef& def, Span<const Value> operands, Span<const Dims> parameters) override {
    Values inputs(operands.size() + count_parameter_inputs(def));
    for (std::size_t i = 0, operand = 0; i < inputs.size(); ++i) {
      const int at = parameter_at(def, i, inputs.size());
      inputs[i] = at < 0 ? operands[operand++]
                         : constant(parameter_array(def.parameters[at].form, &parameters[at],
                                                    parameters[at] == Dims{every_axis}));
    }
    AttrMap attrs;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (!def.parameters[i].is_input())
        attrs.set(def.parameters[i].name, to_attr(def.parameters[i], parameters[i]));
    }
    return op(def.type, inputs, std::move(attrs));
  }

  Value nth(Value first, std::size_t number) override {
    return note({.inputs = {first}, .output = static_cast<int>(number)});
  }
  Value number(double value) override { return note({.number = value}); }
  Value constant(AnyArray value) override { return note({.array = std::move(value)}); }
  Value value_of(Port made) override { return note({.made = made}); }
  Dims dims(Value value) override { return known(value).shape; }
  DType dtype(Value value) override { return known(value).dtype; }

  Port port(Value value) override {
    Note& noted = notes_[static_cast<std::size_t>(value.id)];
    if (noted.made.node == nullptr) noted.made = make(noted);
    return noted.made;
  }

  Dims integers(std::size_t input) override {
    const AnyArray value = static_value(node_.inputs[input]);
    Dims values = Dims::unknown();
    if (value.has_value()) read_parameter(node_, list_input("a list"), raw_view(value), values).check();
    return values;
  }

  Value summed_to(Value gradient, Value x) override {
    return note({.type = "SumTo", .inputs = {gradient, x}});
  }

 private:
  /// A forward tensor, zeros like one, a number, an array, an op, or another output of an op.
  struct Note {
    std::optional<double> number = {};
    Port forward = {};
    AnyArray array = {};
    std::string_view type = {};
    Values inputs = {};
    AttrMap attrs = {};
    int output = 0;
    Port made = {};
  };

  Value note(Note noted) {
    notes_.push_back(std::move(noted));
    return {this, static_cast<int>(notes_.size()) - 1};
  }

  const Note& note_of(Value value) const { return notes_[static_cast<std::size_t>(value.id)]; }
  bool is_number(Value value) const {
    return note_of(value).number && note_of(value).forward.node == nullptr;
  }

  /// It saves no forward value.
  const OutputType& known(Value value) {
    return type_of(note_of(value).forward.node != nullptr ? note_of(value).forward : port(value));
  }

  Port make(const Note& noted) {
    if (noted.forward.node != nullptr)
      return noted.number ? filled_like(mirrors_, noted.forward, *noted.number)
                          : mirrors_.saved(noted.forward);
    if (noted.array.has_value()) return mirrors_.constant(noted.array);
    if (noted.type.empty()) return {port(noted.inputs.at(0)).node, noted.output};
    if (const Port shorter = shortcut(noted); shorter.node != nullptr) return shorter;

    DType beside = DType::Boolean;
    for (const Value input : noted.inputs)
      beside = beside == DType::Boolean && !is_number(input) ? dtype(input) : beside;
    std::vector<Port> inputs;
    inputs.reserve(noted.inputs.size());
    for (const Value input : noted.inputs)
      inputs.push_back(is_number(input) ? mirrors_.constant(number_array(*note_of(input).number, beside))
                                        : port(input));
    const Port made = mirrors_.add(noted.type, inputs, noted.attrs);
    if (const std::optional<Value> like = shape_source(noted))
      type_of(made).shape = merged(type_of(made).shape, dims(*like));
    return made;
  }

  /// The value whose shape a Reshape or a BroadcastTo takes, if it does.
  std::optional<Value> shape_source(const Note& noted) const {
    if ((noted.type != "Reshape" && noted.type != "BroadcastTo") || note_of(noted.inputs[1]).type != "Shape")
      return {};
    return note_of(noted.inputs[1]).inputs[0];
  }

  /// What the graph's knowledge of dtypes and shapes makes of an op. Its node is null if that is nothing.
  Port shortcut(const Note& noted) {
    if (noted.type == "SumTo") return port(sum_back(noted.inputs[0], noted.inputs[1], dims(noted.inputs[0])));
    if (noted.type == "Cast" && dtype(noted.inputs[0]) == noted.attrs.find("DstT")->as_dtype())
      return port(noted.inputs[0]);
    if (const std::optional<Value> like = shape_source(noted);
        like && dims(*like).is_fully_defined() && dims(*like) == dims(noted.inputs[0]))
      return port(noted.inputs[0]);
    if (noted.type != "Shape" && noted.type != "Size") return {};
    const Dims extents = dims(noted.inputs[0]);
    const DType result = noted.attrs.find("out_type")->as_dtype();
    if (!extents.is_fully_defined() || !fits<std::int32_t>(extents.num_elements())) return {};
    return port(noted.type == "Shape" ? list(extents, result) : scalar(extents.num_elements(), result));
  }

  /// `gradient` has the shape that `x` and `others` broadcast to.
  Value sum_back(Value gradient, Value x, const Dims& others) {
    const Dims own = dims(x);
    if (others.rank() == 0) return gradient;
    bool is_sure = own.has_rank() && others.has_rank();
    const int missing = greater_of(others.rank() - own.rank(), 0);
    Dims repeated;
    for (int axis = 0; is_sure && axis < missing + own.rank(); ++axis) {
      const int other_axis = axis - (missing + own.rank() - others.rank());
      const bool may_repeat = other_axis >= 0 && others[other_axis] != 1;
      if (axis < missing || (may_repeat && own[axis - missing] == 1)) repeated.push_back(axis);
      is_sure = axis < missing || !may_repeat || own[axis - missing] != dyn;
    }
    if (!is_sure)
      return reshaped(op("Sum", {gradient, op("BroadcastGradientArgs", {shape(x), shape(gradient)})}), x);
    if (repeated.rank() == 0) return gradient;
    const Value sum = op("Sum", {gradient, list(repeated)}, {{"keep_dims", missing == 0}});
    return missing == 0 || repeated.rank() == missing ? sum : reshaped(sum, x);
  }

  Mirrors& mirrors_;
  Node& node_;
  Span<const Port> dys_;
  const std::vector<bool>& needed_;
  std::string_view source_;
  std::deque<Note> notes_;
};

}  // namespace fuseflow::detail
