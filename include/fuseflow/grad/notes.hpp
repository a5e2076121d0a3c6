// Notes each op that a gradient rule names, and adds only those that a gradient needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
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

FUSEFLOW_LAZY AnyArray number_array(double value, DType dtype) {
  AnyArray array(dtype, {});
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (Number<Widened<T>>) *static_cast<T*>(array.data()) = static_cast<T>(value);
  });
  return array;
}

/// The shape of a forward tensor, in the current scope.
Port forward_shape(auto& mirrors, Port like, DType dtype = DType::Int32) {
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
Port filled_like(auto& mirrors, Port like, double value) {
  const OutputType type = gradient_type(like);
  if (type.dtype == DType::Variant && value == 0) return mirrors.add("ZerosLike", {mirrors.saved(like)});
  const Port number = mirrors.constant(number_array(value, type.dtype));
  if (type.shape.rank() == 0) return number;
  const Port filled = mirrors.add("Fill", {forward_shape(mirrors, like), number});
  type_of(filled).shape = type.shape;
  return filled;
}

/// The half of a Backward that makes values.
template <class Lazy>
class Notes : public Backward {
 public:
  Value op(std::string_view type, Span<const Value> inputs) override { return op(type, inputs, {}); }
  Value op(std::string_view type, Span<const Value> inputs, AttrMap attrs) override {
    return note({.kind = Kind::Node,
                 .inputs = {inputs.begin(), inputs.end()},
                 .type = type,
                 .attrs = std::move(attrs)});
  }

  Value op(const OpDef& def, Span<const Value> operands, Span<const RuleArgument> parameters) override {
    return note({.kind = Kind::Op,
                 .inputs = {operands.begin(), operands.end()},
                 .def = &def,
                 .parameters = {parameters.begin(), parameters.end()}});
  }

  void bring(void (*add_ops)(OpSet&)) override { mirrors_.bring(add_ops); }

  Value nth(Value first, std::size_t number) override {
    return note({.kind = Kind::Output, .inputs = {first}, .output = static_cast<int>(number)});
  }
  Value number(double value) override { return note({.kind = Kind::Number, .number = value}); }
  Value list(const Dims& values, DType dtype = DType::Int32) override {
    return integer_array(values, {values.rank()}, dtype);
  }
  Value scalar(std::int64_t value, DType dtype = DType::Int32) override {
    return integer_array({value}, {}, dtype);
  }
  Value cast(Value value, DType to) override {
    return note({.kind = Kind::Cast, .inputs = {value}, .dtype = to});
  }
  Value cast_like(Value value, Value like) override {
    return note({.kind = Kind::Cast, .inputs = {value, like}});
  }
  Value shape(Value value, DType dtype = DType::Int32) override {
    return note({.kind = Kind::Shape, .inputs = {value}, .dtype = dtype});
  }
  Value summed_to(Value value, Value like) override {
    return note({.kind = Kind::SumTo, .inputs = {value, like}});
  }
  Value spread(Value value, Value like) override { return shaped<BroadcastToOp>(value, like); }

  Value value_of(Port made) override { return note({.kind = Kind::Node, .made = made}); }
  Dims dims(Value value) override { return known(value).shape; }
  DType dtype(Value value) override { return known(value).dtype; }

  /// Inputs come first, from a list of its own, so that a long formula takes no deep stack.
  Port port(Value value) override {
    for (Values waiting = {value}; !waiting.empty();) {
      Note& noted = notes_[static_cast<std::size_t>(waiting.back().id)];
      if (const Value* input = unmade_input(noted)) {
        waiting.push_back(*input);
        continue;
      }
      if (noted.made.node == nullptr) noted.made = make(noted);
      waiting.pop_back();
    }
    return note_of(value).made;
  }

 protected:
  explicit Notes(Mirrors<Lazy>& mirrors) : mirrors_(mirrors) {}
  ~Notes() = default;

  Value forward(Port port) { return note({.kind = Kind::Forward, .forward = port}); }
  Value zeros(Port like) { return note({.kind = Kind::Zeros, .forward = like}); }
  Value size_of(Value value) { return note({.kind = Kind::Size, .inputs = {value}, .dtype = DType::Int64}); }
  Value reshaped(Value value, Value like) { return shaped<ReshapeOp>(value, like); }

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

 private:
  enum class Kind : std::uint8_t {
    Forward,  ///< A tensor of the forward graph.
    Zeros,    ///< Zeros like one.
    Number,
    Array,
    Node,    ///< By its type, inputs and attributes.
    Op,      ///< By its OpDef, operands and parameters.
    Output,  ///< Another one of a node.

    // What the graph knows of dtypes and shapes may leave nothing to do for these.
    Cast,
    Shape,
    Size,
    SumTo,
  };

  struct Note {
    Kind kind;
    Port forward = {};
    double number = 0;
    AnyArray array = {};
    Values inputs = {};
    DType dtype = {};
    std::string_view type = {};
    AttrMap attrs = {};
    const OpDef* def = nullptr;
    std::vector<RuleArgument> parameters = {};
    int output = 0;
    Port made = {};
  };

  Value note(Note noted) {
    notes_.push_back(std::move(noted));
    return {this, static_cast<int>(notes_.size()) - 1};
  }

  const Note& note_of(Value value) const { return notes_[static_cast<std::size_t>(value.id)]; }

  template <class Op>
  Value shaped(Value value, Value like) {
    return op(op_def<Op>, {value}, {RuleArgument{.tensor = shape(like, DType{})}});
  }

  Value integer_array(const Dims& values, const Dims& shape, DType dtype) {
    AnyArray array(dtype, shape);
    if (!write_integers(values, dtype, array.data()))
      fail(Code::InvalidArgument, node(), ": its gradient needs ", values, ", which does not fit ", dtype);
    return note({.kind = Kind::Array, .array = std::move(array)});
  }

  bool is_open_shape(Value value) const {
    return value.owner != nullptr && note_of(value).kind == Kind::Shape && note_of(value).dtype == DType{};
  }

  /// Whether it is a tensor that does not take its dtype from the inputs beside it.
  bool is_firm(Value value) const {
    return value.owner != nullptr && note_of(value).kind != Kind::Number && !is_open_shape(value);
  }

  /// An input that has yet to be computed, or null. A forward one may be asked only for its type.
  const Value* unmade_input(const Note& noted) const {
    for (const Value& input : noted.inputs) {
      if (!is_firm(input)) continue;
      if (note_of(input).forward.node == nullptr && note_of(input).made.node == nullptr) return &input;
    }
    return nullptr;
  }

  /// It saves no forward value.
  const OutputType& known(Value value) {
    return type_of(note_of(value).forward.node != nullptr ? note_of(value).forward : port(value));
  }

  Port make(const Note& noted) {
    const Values& in = noted.inputs;
    switch (noted.kind) {
      case Kind::Forward:
        return mirrors_.saved(noted.forward);
      case Kind::Zeros:
        return filled_like(mirrors_, noted.forward, 0);
      case Kind::Array:
        return mirrors_.constant(noted.array);
      case Kind::Output:
        return {port(in[0]).node, noted.output};
      case Kind::Op:
        return make_op(*noted.def, in, noted.parameters);
      case Kind::Cast:
        return make_cast(in[0], in.size() > 1 ? dtype(in[1]) : noted.dtype);
      case Kind::Shape:
      case Kind::Size:
        return make_measure(noted);
      case Kind::SumTo:
        return port(sum_back(in[0], in[1], dims(in[0])));
      default:
        return make_node(noted.type, in, noted.attrs);
    }
  }

  Port make_cast(Value value, DType to) {
    if (dtype(value) == to) return port(value);
    return make_node("Cast", {value}, {{"DstT", to}});
  }

  Port make_measure(const Note& noted) {
    const bool is_shape = noted.kind == Kind::Shape;
    const Dims extents = dims(noted.inputs[0]);
    const DType result = noted.dtype == DType{} ? DType::Int32 : noted.dtype;
    if (extents.is_fully_defined() && fits<std::int32_t>(extents.num_elements()))
      return port(is_shape ? list(extents, result) : scalar(extents.num_elements(), result));
    return make_node(is_shape ? "Shape" : "Size", noted.inputs, {{"out_type", result}});
  }

  Port make_node(std::string_view type, Span<const Value> inputs, AttrMap attrs) {
    DType beside = DType::Boolean;
    for (const Value input : inputs)
      beside = beside == DType::Boolean && is_firm(input) ? dtype(input) : beside;
    std::vector<Port> ports;
    ports.reserve(inputs.size());
    for (const Value input : inputs) {
      const Note& noted = note_of(input);
      if (is_open_shape(input)) {
        ports.push_back(port(shape(noted.inputs[0], is_integer(beside) ? beside : DType::Int32)));
      } else {
        ports.push_back(is_firm(input) ? port(input) : mirrors_.constant(number_array(noted.number, beside)));
      }
    }
    return mirrors_.add(type, ports, std::move(attrs));
  }

  /// An op that is given the shape of some tensor has a result of that shape.
  Port make_op(const OpDef& def, const Values& operands, const std::vector<RuleArgument>& parameters) {
    Dims promised = Dims::unknown();
    AttrMap attrs;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const auto& [entries, tensor] = parameters[i];
      const Parameter& declared = def.parameters[i];
      if (is_open_shape(tensor)) promised = dims(note_of(tensor).inputs[0]);
      if (declared.is_input()) continue;
      if (!entries.has_rank()) refuse(" unless its ", declared.name, " is a constant");
      if (entries.rank() > 0) attrs.set(declared.name, to_attr(declared, entries));
    }
    if (def.may_idle && promised.is_fully_defined() && promised == dims(operands[0]))
      return port(operands[0]);
    const Port made = make_node(def.type, inputs_of(def, operands, parameters), std::move(attrs));
    type_of(made).shape = merged(type_of(made).shape, promised);
    return made;
  }

  /// The inputs of an op's node.
  Values inputs_of(const OpDef& def, const Values& operands, const std::vector<RuleArgument>& parameters) {
    Values inputs(operands.size() + count_parameter_inputs(def));
    for (std::size_t i = 0, operand = 0; i < inputs.size(); ++i) {
      const int at = parameter_at(def, i, inputs.size());
      inputs[i] = at < 0 ? operands[operand++] : parameters[at].tensor;
    }
    bool is_wide = false;
    for (const RuleArgument& parameter : parameters) {
      for (const std::int64_t entry : parameter.entries) is_wide |= !fits<std::int32_t>(entry);
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].owner != nullptr && !is_open_shape(inputs[i])) continue;
      const DType dtype = index_dtype(def, inputs, i, is_wide ? DType::Int64 : DType::Int32);
      if (is_open_shape(inputs[i])) {
        inputs[i] = shape(note_of(inputs[i]).inputs[0], dtype);
        continue;
      }
      const auto at = static_cast<std::size_t>(parameter_at(def, i, inputs.size()));
      const Dims halves[] = {parameters[at].entries,
                             parameters[lesser(at + 1, parameters.size() - 1)].entries};
      inputs[i] = note({.kind = Kind::Array,
                        .array = parameter_array(def.parameters[at].form, halves, dtype == DType::Int64)});
    }
    return inputs;
  }

  /// The dtype that the signature, or a tensor which must have the same one, asks of an input of integers.
  DType index_dtype(const OpDef& def, const Values& inputs, std::size_t input, DType otherwise) {
    const auto word = [&](std::size_t number) {
      std::string_view words = input_words(def.signature);
      if (words.find('*') != std::string_view::npos)
        return parameter_at(def, number, inputs.size()) < 0 ? std::string_view("operand") : "parameter";
      for (; number > 0; --number) take_word(words);
      return take_word(words);
    };
    if (const DType fixed = dtype_named(word(input)); fixed != DType{}) return fixed;
    for (std::size_t other = 0; other < inputs.size(); ++other) {
      if (word(other) == word(input) && is_firm(inputs[other])) return dtype(inputs[other]);
    }
    return otherwise;
  }

  Mirrors<Lazy>& mirrors_;
  std::deque<Note> notes_;
};

}  // namespace fuseflow::detail
