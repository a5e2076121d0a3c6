// What an op is. Each op is one struct, in the header of its family, with
//
//   type         TensorFlow's name for it
//   signature    the dtypes of its node's inputs and outputs, as graph/signature.hpp spells them
//   kind         which primitive runs it; a base struct such as MapOp supplies this and sane defaults
//   parameters   its integer arguments, such as axes
//   accepts<T>   the dtypes that it takes
//   shape(args)  its shape rule, which serves compile time, graph building and run time alike
//   device_code  its form on a GPU, if it has one: see core/device_form.hpp
//
// and the arithmetic that its kind asks for. OpDef is that struct as data, for code that is not a template.
//
// ops/gradient.hpp describes its gradient rule.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "fuseflow/core/device_form.hpp"
#include "fuseflow/core/dims.hpp"
#include "fuseflow/core/dtype.hpp"
#include "fuseflow/core/parameter.hpp"
#include "fuseflow/core/span.hpp"

namespace fuseflow::detail {

enum class OpKind : std::uint8_t {
  Map,        ///< Elementwise, with broadcasting: `apply(packs...)`.
  Reduce,     ///< Folds some axes away: see kernel/reduce.hpp.
  View,       ///< Only changes strides: `restride(args, layout)`.
  Call,       ///< Has loops of its own: `Fault run<Result, Operands...>(call)`.
  Composite,  ///< Is defined by other ops: see ops/compose.hpp.
  Forward,    ///< Passes its first input on.
  Constant,   ///< Yields its "value" attribute.
  Input,      ///< Must be fed.
  Variable,   ///< Yields the session's value for it.
  Assign,     ///< Writes input 1 to the variable of input 0, through the node's Map kernel if it has one.
  Control,    ///< Has only control inputs.
  Shape,      ///< Yields its input's shape, without its value.
  Expanded,   ///< Stands for hidden nodes that it adds when it is made: see graph/expansion.hpp.
  Flow,       ///< Runs between plans, not in one: see flow/.
};

/// As the only entry of a list of axes, stands for all of them.
inline constexpr std::int64_t every_axis = (std::numeric_limits<std::int64_t>::min)();

/// What a shape rule sees. Shapes may be partly known, except at run time.
struct OpArguments {
  Span<const Dims> inputs;
  Span<const Dims> parameters;
  int output = 0;
};

/// What a shape rule says: a shape, or the rule that the arguments break.
struct Inferred {
  constexpr Inferred(const Dims& result) : shape(result) {}
  constexpr Inferred(const char* broken_rule) : shape(Dims::unknown()), problem(broken_rule) {}

  constexpr bool ok() const { return problem.empty(); }

  Dims shape;
  std::string_view problem;
};

/// Where the elements of a value are stored, relative to some buffer.
struct Layout {
  std::int64_t offset = 0;
  Dims strides;
};

/// A set of axes, one bit each.
using AxisSet = std::uint32_t;

constexpr bool contains(AxisSet axes, int axis) { return ((axes >> axis) & 1U) != 0; }

template <class Lazy>
class FlowCall;
struct FlowOp;
class ScheduleBuilder;
struct VariableCode;

/// The elementwise ops on floats that a contraction can apply to its sums in registers.
enum class Finish : std::uint8_t { Other, Add, Subtract, Multiply, Relu, Relu6 };

struct MapTraits {
  bool may_throw = false;  ///< Whether its arithmetic is a user's.
};

struct ReduceTraits {
  AxisSet (*axes)(const OpArguments&) = nullptr;  ///< The axes that it folds.
};

struct ViewTraits {
  /// Turns the input's layout into the output's. False if no strides can express it.
  bool (*restride)(const OpArguments&, Layout&) = nullptr;

  /// A slice brings the pipelines that a graph's stencils run as: see Job.
  bool (*add_pipeline)(ScheduleBuilder&) = nullptr;
};

struct CallTraits {
  bool dense = false;  ///< Whether its kernel needs dense, row-major inputs.
  bool picks = false;  ///< If so: whether the first may have any strides, as it may read little of that.
  bool writes_any_strides = false;  ///< Whether its result need not be row-major.
  bool is_custom = false;           ///< Whether its kernel is a user's, which may read any attribute.
  bool contracts = false;   ///< Whether its kernel applies an Epilogue. It does if the op has a `depth`.
  bool makes_text = false;  ///< Whether it needs a `Remark::text` for its result to point into.

  /// For a dense op of up to three operands: whether its result is the first with some elements changed.
  /// The two may then be the same memory. If that is null, the kernel only checks the other operands.
  bool overwrites = false;

  bool communicates = false;  ///< Whether other ranks wait for it, even if its result is empty.
  bool starts_early = false;  ///< If it communicates: whether it should run as soon as its inputs exist.
};

struct ForwardTraits {
  /// Whether it sees every write that was made to its variable before it, as an update must.
  bool reads_latest = false;

  /// Whether it is meant to be fed, so that its input says nothing of its value or its shape.
  bool is_placeholder = false;
};

struct ExpandedTraits {
  bool calls = false;  ///< Whether its parts are the nodes of a GraphDef's functions.
};

struct OpDef {
  std::string_view type;
  OpKind kind;
  std::string_view signature = {};
  Span<const Parameter> parameters = {};
  Inferred (*shape)(const OpArguments&) = nullptr;

  bool costly = false;    ///< More expensive to compute again than to store.
  bool stateful = false;  ///< Never merged, repeated or folded.
  bool differentiable = true;
  bool may_idle = false;  ///< Whether it gives its input wherever it keeps that one's shape.
  DeviceForm device = {};
  const char* source = "";  ///< The compiler's name for `describe<Op>`, from which generated code spells Op.

  // One payload for each kind. Those of the other kinds keep their defaults.
  MapTraits map = {};
  ReduceTraits reduce = {};
  ViewTraits view = {};
  CallTraits call = {};
  ForwardTraits forward = {};
  ExpandedTraits expanded = {};
  const FlowOp* flow = nullptr;
  void (*act)(FlowCall<void>&) = nullptr;  ///< For a Flow op that does work of its own.
  const VariableCode* variable = nullptr;
};

/// The defaults for every op.
struct OpBase {
  static constexpr std::string_view signature = "T* -> T";
  static constexpr std::array<Parameter, 0> parameters{};
  static constexpr MapTraits map_traits{};
  static constexpr CallTraits call_traits{};

  /// Whether op sets offer it for 16-bit reals where they do for float, and whether float's kernel runs
  /// those.
  static constexpr bool takes_narrow = true;
  static constexpr bool widens = true;

  static constexpr bool costly = false;
  static constexpr bool is_exact = true;  ///< For a Map: whether it is right in every rounding mode.
  static constexpr bool stateful = false;
  static constexpr bool has_gradient_of_parts = false;  ///< Whether it is differentiable without a rule.
  static constexpr bool negates = false;                ///< Whether natural numbers may give a negative one.
  static constexpr bool may_idle = false;
  static constexpr bool may_fail = true;        ///< For a Call.
  static constexpr bool differentiable = true;  ///< If not, its result counts as a constant.

  static constexpr DeviceKind device_kind = DeviceKind::Code;
  static constexpr std::string_view device_code = {};
  static constexpr std::string_view device_start = {};
  static constexpr const char* fault = nullptr;

  /// The result's dtype, given the operands'.
  template <class T, class...>
  using Output = T;

  template <class T>
  static constexpr bool accepts = true;
};

/// The shape rule of elementwise ops.
constexpr Inferred broadcast_shape(const OpArguments& args) {
  Dims shape;
  for (const Dims& input : args.inputs) {
    if (!broadcast_into(shape, input)) return "the shapes do not broadcast";
  }
  return shape;
}

/// The shape rule of elementwise ops that do not broadcast.
constexpr Inferred same_shape(const OpArguments& args) {
  Dims shape = Dims::unknown();
  for (const Dims& input : args.inputs) {
    if (!shape.is_compatible_with(input)) return "the shapes must be equal";
    shape = merged(shape, input);
  }
  return shape;
}

template <class Op>
constexpr OpDef describe() {
  OpDef def{Op::type, Op::kind, Op::signature, Op::parameters};
  def.source = __PRETTY_FUNCTION__;
  if constexpr (requires { &Op::shape; }) def.shape = &Op::shape;
  def.costly = Op::costly;
  def.stateful = Op::stateful;
  def.differentiable = Op::differentiable;
  def.may_idle = Op::may_idle;
  def.device = {Op::device_kind, Op::device_code, Op::device_start, Op::fault};
  if constexpr (Op::kind == OpKind::Map) def.map = Op::map_traits;
  if constexpr (Op::kind == OpKind::Reduce) def.reduce = {&Op::axes};
  if constexpr (Op::kind == OpKind::View) def.view = {&Op::restride};
  if constexpr (requires { Op::add_pipeline; }) def.view.add_pipeline = Op::add_pipeline;
  if constexpr (Op::kind == OpKind::Call) def.call = Op::call_traits;
  if constexpr (requires { &Op::depth; }) def.call.contracts = true;
  if constexpr (requires { &Op::importer; }) def.expanded.calls = true;
  if constexpr (requires { Op::forward_traits; }) def.forward = Op::forward_traits;
  if constexpr (Op::kind == OpKind::Flow) def.flow = &Op::flow;
  if constexpr (requires { &Op::act; }) def.act = [](FlowCall<void>& call) { Op::act(call); };
  if constexpr (Op::kind == OpKind::Variable) def.variable = &Op::code;
  return def;
}

template <class Op>
inline constexpr OpDef op_def = describe<Op>();

/// An op with its dtypes chosen: all that a kernel depends on.
template <class Op, class Result, class... Operands>
struct Signature {
  using op = Op;
  using result = Result;
  static constexpr int arity = sizeof...(Operands);

  /// Whether all its dtypes are plain numbers. Only then does a graph fuse it.
  static constexpr bool packs = Scalar<Result> && (Scalar<Operands> && ...);
};

/// A broken shape rule as part of a message: "the shapes do not broadcast: got (2,) and (3,)".
struct ShapeProblem {
  friend void write_text(Sink& sink, const ShapeProblem& self) {
    sink(self.problem);
    const Span<const Dims> inputs = self.arguments.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      sink(i == 0 ? ": got " : " and ");
      sink(inputs[i]);
    }
    for (std::size_t i = 0; i < self.def->parameters.size(); ++i) {
      const Parameter& declared = self.def->parameters[i];
      const Dims& values = self.arguments.parameters[i];
      if (declared.form == Parameter::Form::RealAttr) continue;
      sink({", ", declared.name, " = "});
      if (declared.form == Parameter::Form::ChoiceAttr) {
        sink(declared.choice(values[0]));
        continue;
      }
      if (declared.form == Parameter::Form::TextAttr) {
        sink({"'", ShortText(values).view(), "'"});
        continue;
      }
      sink("[");
      for (int entry = 0; entry < values.rank(); ++entry) {
        if (entry > 0) sink(", ");
        sink(values[entry]);
      }
      sink("]");
    }
  }

  const OpDef* def;
  std::string_view problem;
  OpArguments arguments;
};

}  // namespace fuseflow::detail

namespace fuseflow {

/// Ops, and other lists of them, for `op_set`.
template <class... Ops>
struct OpList {};

}  // namespace fuseflow
