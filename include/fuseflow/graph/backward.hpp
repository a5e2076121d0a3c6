// One node's gradient, as grad/ lets a rule build it. The ops are named here, and found in an OpSet when a
// gradient needs them.
//
// A pure op has the rule of ops/gradient.hpp, which graph/rule.hpp runs on this. An op on state or control
// flow, which only a graph has, may instead have `backward(auto& b)`, which works on this directly. It lists
// the ops that it names as its `BackwardOps`, unless they are among the CommonGradientOps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fuseflow/graph/arguments.hpp"
#include "fuseflow/ops/compose.hpp"
#include "fuseflow/ops/gradient.hpp"

namespace fuseflow::detail {

class Backward;

template <class Kernels>
struct DeferredBuilder;

/// In place of a dtype: the ops that a rule applies bring no kernels, as it lists them.
struct ListedKernels;

// These mark an UnsortedSegmentSum as a gradient that is mostly zeros. TensorFlow ignores them.
inline constexpr const char* sparse_attr = "_sparse";              ///< Of rows, at a vector of indices.
inline constexpr const char* by_positions_attr = "_by_positions";  ///< Of the elements of a flattened tensor.

/// Whether a gradient is what TensorFlow would hold as IndexedSlices.
inline bool is_sparse(Port gradient) { return gradient.node->attrs.find(sparse_attr) != nullptr; }

/// A tensor that gets its nodes only if a gradient needs it. To the types it is double, int64 or bool; its
/// real dtype is settled by its operands'. Ops on it bring their kernels for the dtype `Kernels`.
/// S is there so that argument-dependent lookup finds the op functions.
template <class T = double, class Kernels = ListedKernels, class S = AnyShape>
struct Deferred {
  using value_type = T;
  using shape_type = S;
  using builder_type = DeferredBuilder<Kernels>;

  template <class Other, class OthersKernels>
  operator Deferred<Other, OthersKernels>() const {
    return {owner, id};
  }

  Backward* owner = nullptr;
  int id = 0;
};

/// The value of a parameter: its entries if they are known, and the tensor that holds them if there is one.
struct RuleArgument {
  Dims entries = Dims::unknown();
  Deferred<> tensor = {};
};

/// One node, the gradients of its outputs, and a place for those of its inputs. Its functions are virtual, so
/// that a program which takes no gradient has no code for them.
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

  // The inputs as the op has them: operands and parameters.
  virtual std::size_t operand_count() const = 0;
  virtual Value operand(std::size_t number) = 0;
  virtual Settings settings() = 0;
  virtual RuleArgument parameter(std::size_t number) = 0;

  /// Takes what a rule gave for an operand. It converts a gradient to the operand's dtype.
  virtual void give(std::size_t operand, Value gradient, bool was_broadcast) = 0;
  virtual void give(std::size_t operand, Refused refusal, bool was_broadcast) = 0;
  void give(std::size_t /*operand*/, NoGradient /*none*/, bool /*was_broadcast*/) {}

  /// The first output of an op, with the inputs and attributes of TensorFlow's node.
  virtual Value op(std::string_view type, Span<const Value> inputs, AttrMap attrs) = 0;
  virtual Value op(std::string_view type, Span<const Value> inputs) = 0;
  virtual Value op(const OpDef& def, Span<const Value> operands, Span<const RuleArgument> parameters) = 0;

  /// Makes more kernels available to the ops.
  virtual void bring(void (*add_ops)(OpSet&)) = 0;

  /// Another output of the same node.
  virtual Value nth(Value first, std::size_t number) = 0;

  /// A scalar of the dtype of the first operand beside it that is not bool.
  virtual Value number(double value) = 0;
  virtual Value list(const Dims& values, DType dtype = DType::Int32) = 0;
  virtual Value scalar(std::int64_t value, DType dtype = DType::Int32) = 0;
  virtual Value cast(Value value, DType to) = 0;
  virtual Value cast_like(Value value, Value like) = 0;

  /// With DType{}, it takes the dtype that the op which uses it asks for.
  virtual Value shape(Value value, DType dtype = DType::Int32) = 0;
  virtual Value extent(Value value, std::int64_t axis) = 0;

  // These add the value's nodes at once.
  virtual Dims dims(Value value) = 0;
  virtual DType dtype(Value value) = 0;
  virtual Port port(Value value) = 0;
  virtual Value value_of(Port port) = 0;

  // ops/gradient.hpp describes these.
  virtual Value spread(Value value, Value like) = 0;
  virtual Value summed_to(Value value, Value like) = 0;
  virtual Values split_like(Value value, Span<const Value> likes, Value axis) = 0;
  virtual Value kept(Value value) = 0;
  virtual Value count(Value x, Value y) = 0;
  virtual Value added_rows(Value rows, Value indices, Value x) = 0;
  virtual Value positions(Value x) = 0;
  virtual Value added_at(Value values, Value positions, Value x, bool are_few) = 0;

  /// Makes the gradients of TensorArrays differ from those of other calls.
  virtual std::string_view source() const = 0;

  template <class... Words>
  [[noreturn]] void refuse(const Words&... words) const {
    fail(Code::Unimplemented, node(), " has no gradient", words...);
  }

  std::size_t size() const { return node().inputs.size(); }
  Dims attr(const Parameter& declared) const { return parameter_attr(node(), declared); }

  /// The node's attributes that are parameters of its op.
  AttrMap attrs() const {
    AttrMap own;
    for (const Parameter& parameter : node().implementation.def->parameters) {
      if (const AttrValue* value = parameter.is_input() ? nullptr : node().attrs.find(parameter.name))
        own.set(parameter.name, *value);
    }
    return own;
  }

 protected:
  ~Backward() = default;
};

}  // namespace fuseflow::detail
