// A user's own ops, and a user's kernels for existing ones.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/graph/device_name.hpp"
#include "fuseflow/simd/math_exp.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow {

/// What a kernel works on. It reports a failure by throwing a std::exception, which the run names the node
/// in.
class KernelContext {
 public:
  explicit KernelContext(const detail::Call& call) : call_(call) {}

  int input_count() const { return static_cast<int>(call_.inputs.size()); }

  /// Dense and row-major. Throws unless it is of T's that fit S.
  template <Element T, ShapeType S = AnyShape>
  View<const T, S> input(int number) const {
    if (number < 0 || number >= input_count())
      detail::fail(Code::InvalidArgument, "there is no input ", number);
    return checked<const T, S>(call_.inputs[static_cast<std::size_t>(number)]);
  }

  /// Dense, row-major, uninitialised and apart from the inputs. If it would be empty, the kernel is not
  /// called.
  template <Element T, ShapeType S = AnyShape>
  View<T, S> output() const {
    return checked<T, S>(call_.output);
  }

  /// An op with several outputs is called once for each that a run needs.
  int output_index() const { return call_.output_number; }

  /// Null if the node has no such attribute.
  const AttrValue* attr(std::string_view name) const { return call_.remark->node->attrs.find(name); }

  /// Calls `body(i)` for each `i` below `count`, on the run's threads. If some throw, so does this.
  void parallel_for(std::int64_t count, const auto& body) const { call_.workers.parallel_for(count, body); }

 private:
  template <class T, class S>
  static View<T, S> checked(const detail::RawView& view) {
    if (view.dtype != dtype_of<T>)
      detail::fail(Code::InvalidArgument, "expected ", dtype_of<T>, ", but the tensor is ", view.dtype);
    return {view.as<T>(), view.shape};
  }

  const detail::Call& call_;
};

/// What the `gradient` of a CustomOp works on. Each function throws unless the tensor is of T's.
class GradientContext {
 public:
  explicit GradientContext(detail::Backward& backward) : backward_(backward) {}

  template <Element T>
  Tensor<T> input(std::size_t number) const {
    return tensor<T>(backward_.input(checked(number, backward_.size())));
  }

  template <Element T>
  Tensor<T> output(std::size_t number = 0) const {
    return tensor<T>(backward_.output(checked(number, backward_.node().outputs.size())));
  }

  /// Zeros if nothing uses that output.
  template <Element T>
  Tensor<T> output_gradient(std::size_t number = 0) const {
    return tensor<T>(backward_.dy(checked(number, backward_.node().outputs.size())));
  }

  /// Null if the node has no such attribute.
  const AttrValue* attr(std::string_view name) const { return backward_.node().attrs.find(name); }

  /// An input that is given none counts as a constant.
  void set_input_gradient(std::size_t number, const AnyTensor& gradient) const {
    backward_.set(checked(number, backward_.size()), backward_.value_of(detail::port_of(gradient)));
  }

 private:
  std::size_t checked(std::size_t number, std::size_t count) const {
    if (number >= count)
      detail::fail(Code::InvalidArgument, backward_.node(), " has no input or output ", number);
    return number;
  }

  template <class T>
  Tensor<T> tensor(detail::Backward::Value value) const {
    return AnyTensor(detail::Handle{detail::default_graph(), backward_.port(value)}).as<T>();
  }

  detail::Backward& backward_;
};

namespace detail {

/// A user's rule may use any op, so it works on typed tensors, which bring their kernels.
struct TypedRule {
  template <class Op, class T>
  static void apply(Backward& b) {
    GradientContext context(b);
    if constexpr (requires { Op::template gradient<T>(context); }) {
      Op::template gradient<T>(context);
    } else if constexpr (Op::kind == OpKind::Map) {
      elementwise<Op, T>(b, context,
                         std::make_index_sequence<decltype(signature_for<Op, Widened<T>>())::arity>{});
    } else {
      b.refuse();
    }
  }

  template <class Op, class T, std::size_t... Input>
  static void elementwise(Backward& b, const GradientContext& context,
                          std::index_sequence<Input...> /*inputs*/) {
    if constexpr (HasRule<Op, Backward, Tensor<T>, Tensor<T>, decltype(context.input<T>(Input))...>) {
      const auto gradients = gradients_by_rule<Op>(b, context.output_gradient<T>(), context.output<T>(),
                                                   context.input<T>(Input)...);
      (b.set_summed(Input, b.value_of(port_of(std::get<Input>(gradients)))), ...);
    } else {
      b.refuse();
    }
  }
};

struct UsersMapOp : NumberOp {
  using UsersRule = TypedRule;
  static constexpr MapTraits map_traits{.may_throw = true};
  static constexpr bool is_exact = false;
};

struct UsersCallOp : OnNumbers<DenseOp> {
  using UsersRule = TypedRule;
  static constexpr CallTraits call_traits{.dense = true, .is_custom = true};

  template <class Op, class T, class...>
  static Fault run_custom(const Call& call) {
    KernelContext context(call);
    Op::template compute<T>(context);
    return nullptr;
  }
};

}  // namespace detail

/// What a shape rule sees: `inputs`, their shapes, which before a run may be partly known; `parameters`, the
/// values of the op's; and `output`, which one is asked for.
using ShapeArguments = detail::OpArguments;

/// A Dims, or a string literal that says which rule the arguments break.
using ShapeResult = detail::Inferred;

/// An integer attribute, for an op's `parameters`. Without a fallback every node must have it.
using detail::int_attr;  // NOLINT(misc-unused-using-decls)

/// The base of an elementwise op, which fuses like a built-in. The op has a `type` and `static auto
/// apply(auto...)`, on one to three SIMD packs of one dtype. Those have the arithmetic and comparison
/// operators, and the functions of `simd`.
/// It may have `static constexpr auto gradient(auto dy, auto y, auto... operands)`, on tensors, and for GPUs
/// `static constexpr std::string_view device_code`: the same in CUDA C++, as an expression of `x`, `y` and
/// `z`.
struct ElementwiseOp : detail::UsersMapOp {};

/// The base of any other op. The op has a `type`, `static constexpr ShapeResult shape(const ShapeArguments&)`
/// and `template <class T> static void compute(KernelContext&)`. By default it has one input and one output,
/// of one dtype. It may have `template <class T> static void gradient(GradientContext&)`.
struct CustomOp : detail::UsersCallOp {
  static constexpr std::string_view signature = "T -> T";
};

namespace simd {

/// In each lane, `then` if the condition holds and else `otherwise`.
FUSEFLOW_INLINE auto select(auto condition, auto then, auto otherwise) {
  return choose(condition, then, otherwise);
}

/// What the op `abs` computes, in each lane.
FUSEFLOW_INLINE auto abs(auto x) { return pack_abs(x); }

/// What the op `maximum` computes, in each lane.
FUSEFLOW_INLINE auto maximum(auto x, auto y) { return pack_max(x, y); }

/// What the op `minimum` computes, in each lane.
FUSEFLOW_INLINE auto minimum(auto x, auto y) { return pack_min(x, y); }

/// What the op `sqrt` computes, in each lane.
FUSEFLOW_INLINE auto sqrt(auto x) { return pack_sqrt(x); }

/// What the op `exp` computes, in each lane.
FUSEFLOW_INLINE auto exp(auto x) { return pack_exp(x); }

/// What the op `log` computes, in each lane.
FUSEFLOW_INLINE auto log(auto x) { return pack_log(x); }

/// What the op `log1p` computes, in each lane.
FUSEFLOW_INLINE auto log1p(auto x) { return pack_log1p(x); }

/// What the op `tanh` computes, in each lane.
FUSEFLOW_INLINE auto tanh(auto x) { return pack_tanh(x); }

/// A scalar function, on each lane.
FUSEFLOW_INLINE auto each(auto function, auto... packs) { return each_lane(function, packs...); }

}  // namespace simd

/// Applies a user's elementwise op, in a graph or inside `fuse`: `custom_op<Hypot>(std::tuple{x, y})`.
template <std::derived_from<ElementwiseOp> Op, class... Xs>
constexpr auto custom_op(const std::tuple<Xs...>& operands, OpOptions options = {}) {
  return std::apply([&](const auto&... each) { return detail::map<Op>(options, each...); }, operands);
}

template <std::derived_from<ElementwiseOp> Op>
constexpr auto custom_op(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<Op>(options, x);
}

struct CustomOpOptions {
  std::string_view name = {};
  AttrMap attrs = {};
};

/// Adds any other to a graph. It gives the first output, and `op().outputs()` has the rest.
template <std::derived_from<CustomOp> Op, detail::GraphTensor First, detail::GraphTensor... Rest>
auto custom_op(const std::tuple<First, Rest...>& operands, const CustomOpOptions& options = {}) {
  using Unknown = decltype(std::apply(
      []<class... Each>(Each...) {
        return detail::Known<std::conditional_t<true, detail::NotKnown, Each>...>();
      },
      Op::parameters));
  using Output = typename Op::template Output<dtype_t<First>>;
  static_assert(detail::shapes_fit<Op, Unknown, First, Rest...>, "fuseflow: the shapes do not suit this op");
  const AnyTensor first = std::apply(
      [&](const auto&... each) {
        return detail::wire<Op, dtype_t<First>>({each...}, options.attrs, {options.name, {}});
      },
      operands);
  return detail::typed<Output, detail::ResultShape<Op, Unknown, First, Rest...>>(first.as<Output>());
}

template <std::derived_from<CustomOp> Op>
auto custom_op(const detail::GraphTensor auto& x, const CustomOpOptions& options = {}) {
  return custom_op<Op>(std::tuple{x}, options);
}

namespace detail {

using UserKernel = std::function<void(KernelContext&)>;

/// Calls a registered kernel on a node's inputs. The shape of its output is one more input.
struct UserKernelOp : DenseOp {
  static constexpr std::string_view type = "UserKernel";
  static constexpr std::string_view signature = "_inputs[] int64 -> _dtype";
  static constexpr CallTraits call_traits{.dense = true, .is_custom = true};
  static constexpr std::array parameters{list_input("shape"), int_attr("_kernel"), int_attr("_output")};
  static constexpr Inferred shape(const OpArguments& args) { return args.parameters[0]; }

  static Fault run_any(const Call& call) {
    Call numbered = call;
    numbered.output_number = static_cast<int>(call.parameters[2][0]);
    KernelContext context(numbered);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    (*reinterpret_cast<const UserKernel*>(call.parameters[1][0]))(context);
    return nullptr;
  }
};

class UserKernels final : public KernelOverrides {
 public:
  struct Entry {
    bool is_for(const Node& node) const {
      const OpDef* def = node.implementation.def;
      if (def == nullptr || node.inputs.empty() || (def->type != type && (node.hidden || node.type != type)))
        return false;
      return (node.kernel_dtype != DType{} ? node.kernel_dtype : type_of(node.inputs[0]).dtype) == dtype;
    }

    std::string type;
    DType dtype;
    UserKernel kernel;
  };

  /// The built-in op stays as a part that only gives the shapes, and so never runs.
  void apply(Draft& draft) override {
    Node& node = draft.node;
    node.hidden = current_scope(*draft.graph()).whole != nullptr;
    auto entry = entries.rbegin();
    while (entry != entries.rend() && !entry->is_for(node)) ++entry;
    if (entry == entries.rend()) return;
    const OpDef& def = *node.implementation.def;
    if (def.stateful || def.kind == OpKind::Flow || def.signature.starts_with('&') ||
        def.signature.starts_with("resource") || node.outputs.empty()) {
      fail(Code::Unimplemented, node, ": the kernels of state and of control flow cannot be replaced");
    }
    Parts<void> parts(draft);
    const AnyTensor built_in = without_overrides(*draft.graph(), [&] {
      return AnyTensor(wire_op(node.implementation, {}, parts.inputs(), node.attrs));
    });
    for (int output = 0; output < static_cast<int>(node.outputs.size()); ++output) {
      const AnyTensor like = sibling(built_in, output);
      std::vector<AnyTensor> inputs = parts.inputs();
      inputs.push_back(shape_of(like));
      AttrMap attrs = node.attrs;
      attrs.set("_dtype", like.dtype());
      attrs.set("_kernel", reinterpret_cast<std::intptr_t>(&entry->kernel));
      attrs.set("_output", output);
      const AnyTensor result = wire<UserKernelOp>(inputs, std::move(attrs));
      type_of(port_of(result)).shape = like.shape();
      parts.yield(result);
    }
    parts.finish();
  }

  std::deque<Entry> entries;

 private:
  static AnyTensor without_overrides(GraphState& graph, const auto& build) {
    UniquePtr<KernelOverrides> aside = std::move(graph.overrides);
    const auto restore = [&](GraphState* state) { state->overrides = std::move(aside); };
    const std::unique_ptr<GraphState, decltype(restore)> guard(&graph, restore);
    return build();
  }
};

}  // namespace detail

struct KernelOptions {
  std::string_view device = "CPU";
};

/// Makes the graph's nodes of this op type and dtype call `kernel(KernelContext&)`, from any thread. Its
/// inputs are those of TensorFlow's node, and the op's own rule gives the output's shape. Throws if there are
/// such nodes already.
template <Element T>
void register_kernel(const Graph& graph, std::string_view type, std::function<void(KernelContext&)> kernel,
                     KernelOptions options = {}) {
  if (!detail::names_cpu(options.device))
    detail::fail(Code::Unimplemented, "cannot register a kernel for '", options.device,
                 "': registered kernels run only on the CPU");
  detail::GraphState& state = *detail::state_of(graph);
  const detail::Lock lock(state.mutex);
  detail::UserKernels::Entry entry{std::string(type), dtype_of<T>, std::move(kernel)};
  for (const detail::Node* node : state.nodes) {
    if (entry.is_for(*node))
      detail::fail(Code::FailedPrecondition,
                   "register kernels before adding their ops: the graph already has ", *node);
  }
  if (state.overrides == nullptr)
    state.overrides = detail::UniquePtr<detail::KernelOverrides>(new detail::UserKernels);
  static_cast<detail::UserKernels&>(*state.overrides).entries.push_back(std::move(entry));
}

}  // namespace fuseflow
