// Runs the gradient rule of ops/gradient.hpp for a node. Each op that a rule applies brings its kernel, so
// nothing lists them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/graph/backward.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

template <class Op, class... Ts>
struct EntriesOf;

struct ConcatV2Op;
struct PackOp;
struct ScatterNdOp;
struct SliceOp;
struct UnpackOp;

/// `gradients` compiles these itself, so that they cost a program without gradients nothing.
using CommonGradientOps =
    OpList<AddV2Op, SubOp, MulOp, RealDivOp, NegOp, SquareOp, RsqrtOp, ExpOp, LessOp, LessEqualOp, GreaterOp,
           GreaterEqualOp, EqualOp, SelectOp, ZerosLikeOp, OnesLikeOp, SumOp, ScatterNdOp, IdentityOp,
           StopGradientOp, ReshapeOp, TransposeOp, ExpandDimsOp, BroadcastToOp, FillOp, ConcatV2Op, PackOp,
           UnpackOp, SliceOp, StridedSliceOp, PlaceSliceOp<true>, PlaceSliceOp<false>>;

/// The same, for int32 and int64.
using CommonIndexOps = OpList<AddV2Op, SubOp, OnesLikeOp, ReshapeOp, PackOp, UnpackOp>;

template <class Op, class... Ts>
FUSEFLOW_COLD void add_entries(OpSet& set) {
  EntriesOf<Op, Ts...>::add(set);
}

}  // namespace FUSEFLOW_ISA

template <class Op, class List>
inline constexpr bool is_among = false;
template <class Op, class... Ops>
inline constexpr bool is_among<Op, OpList<Ops...>> = (std::is_same_v<Op, Ops> || ...);

/// The protocol of core/build.hpp, as far as rules use it. Kernels is void in the rule of an op that is
/// compiled once for all dtypes.
template <class Kernels>
struct DeferredBuilder {
  static constexpr bool computes_parameters = true;

  template <class Sig, class S, class... Xs>
  static Deferred<typename Sig::result, Kernels> apply_op(Naming /*naming*/, Span<const Dims> parameters,
                                                          const Xs&... operands) {
    using Op = typename Sig::op;
    Backward& b = *first_symbolic(operands...).owner;
    std::array<RuleArgument, Op::parameters.size()> arguments;
    for (std::size_t i = 0; i != arguments.size(); ++i) arguments[i].entries = parameters[i];
    return add<Op, OperandType<Xs>...>(b, arguments, {value(b, operands)...});
  }

  template <class S, class T>
  static Deferred<T, Kernels> assume(const Deferred<T, Kernels>& x) {
    return x;
  }

  template <class X>
  static Backward::Value value([[maybe_unused]] Backward& b, const X& operand) {
    if constexpr (Symbolic<X>) {
      return operand;
    } else {
      return b.number(static_cast<double>(operand));
    }
  }

  /// Ts are the types of the operands.
  template <class Op, class... Ts>
  static Backward::Value add(Backward& b, [[maybe_unused]] Span<const RuleArgument> arguments,
                             Span<const Backward::Value> operands) {
    if constexpr (!std::is_same_v<Kernels, ListedKernels>) bring<Op, Ts...>(b);
    if constexpr (Op::parameters.empty()) {
      return b.op(Op::type, operands);
    } else {
      return b.op(op_def<Op>, operands, arguments);
    }
  }

 private:
  template <class Op, class... Ts>
  static void bring([[maybe_unused]] Backward& b) {
    if constexpr ((std::is_same_v<Ts, bool> && ...)) {
      b.bring(&add_entries<Op, bool>);
    } else if constexpr (!(Real<Ts> || ...)) {
      if constexpr (!is_among<Op, CommonIndexOps>) b.bring(&add_entries<Op, std::int32_t, std::int64_t>);
    } else if constexpr (std::is_void_v<Kernels>) {
      if constexpr (!is_among<Op, CommonGradientOps>) b.bring(&add_entries<Op, float, double>);
    } else if constexpr (Narrow<Kernels>) {
      if constexpr (!is_among<Op, CommonGradientOps>) b.bring(&add_entries<Op, Half, BFloat16>);
    } else if constexpr (!is_among<Op, CommonGradientOps>) {
      b.bring(&add_entries<Op, Kernels>);
    }
  }
};

template <class Op, class... Xs>
struct OutputOf {
  using type = typename SignatureOf<Op, Xs...>::result;
};

/// The `op` of a rule in a graph. ops/gradient.hpp describes it.
template <class Own, class Kernels>
class NodeHelper : public Settings {
  using Builder = DeferredBuilder<Kernels>;

 public:
  using Op = Own;
  using Value = Deferred<double, Kernels>;
  using Index = Deferred<std::int64_t, Kernels>;
  using List = std::vector<Value>;

  explicit NodeHelper(Backward& b) : Settings(b.settings()), b_(b) {}

  auto parameters() const {
    std::array<RuleArgument, Op::parameters.size()> all;
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = b_.parameter(i);
    return all;
  }

  /// Other with these arguments, as a function of its operands.
  template <class Other, class... Arguments>
  auto with(const Arguments&... arguments) const {
    static_assert(sizeof...(Arguments) == Other::parameters.size(),
                  "fuseflow: each parameter needs an argument");
    return Applier<Other>{b_, {argument(arguments)...}};
  }

  RuleArgument shape(Backward::Value x) const { return {.tensor = b_.shape(x, DType{})}; }

  /// A constant would be a vector, so a list that the node has as a scalar is computed.
  template <class... Arguments>
  RuleArgument derived(const auto& known, const auto& computed, const Arguments&... arguments) const {
    const auto is_known_list = [&](const RuleArgument& each) {
      return each.entries.has_rank() && (each.tensor.owner == nullptr || dims(each.tensor).rank() != 0);
    };
    if ((is_known_list(arguments) && ...)) return {known(arguments.entries...)};
    return argument(computed(*this, tensor(arguments)...));
  }

  Dims dims(Backward::Value x) const { return b_.dims(x); }
  bool has_gradient(std::size_t number) const { return b_.has_dy(number); }
  [[noreturn]] void refuse(const char* reason) const { b_.refuse(reason); }

  template <class T>
  Deferred<T, Kernels> output(Deferred<T, Kernels> first, std::size_t number) const {
    return b_.nth(first, number);
  }

  Value spread(Value value, Value like) const { return b_.spread(value, like); }
  Value summed_to(Value value, Value like) const { return b_.summed_to(value, like); }
  Value cast_like(Value value, Value like) const { return b_.cast_like(value, like); }
  Value kept(Value value) const { return b_.kept(value); }
  Value count(Value x, Value y) const { return b_.count(x, y); }
  Value added_rows(Value rows, Index indices, Value x) const { return b_.added_rows(rows, indices, x); }
  Index positions(Value x) const { return b_.positions(x); }

  /// If the values `are_few`, gradients like this one are summed without a pass over `x` for each.
  Value added_at(Value values, Index positions, Value x, bool are_few = false) const {
    return b_.added_at(values, positions, x, are_few);
  }

  List split_like(Value value, const List& likes, const RuleArgument& axis) const {
    const Backward::Values parts =
        b_.split_like(value, Backward::Values(likes.begin(), likes.end()), axis.tensor);
    return List(parts.begin(), parts.end());
  }

  // Only a graph has these, as only there is a shape a tensor.

  Index tensor(const RuleArgument& input) const { return input.tensor; }
  Index extent(Backward::Value x, std::int64_t axis) const { return b_.extent(x, axis); }
  Index inverse_permutation(Backward::Value order) const { return b_.op("InvertPermutation", {order}); }
  const Node& node() const { return b_.node(); }

 private:
  template <class Other>
  struct Applier {
    template <class... Xs>
    Deferred<typename OutputOf<Other, Xs...>::type, Kernels> operator()(const Xs&... operands) const {
      return Builder::template add<Other, OperandType<Xs>...>(b, arguments, {Builder::value(b, operands)...});
    }

    Value operator()(const List& operands) const {
      return Builder::template add<Other, double>(b, arguments,
                                                  Backward::Values(operands.begin(), operands.end()));
    }

    Backward& b;
    std::array<RuleArgument, Other::parameters.size()> arguments;
  };

  template <class A>
  static RuleArgument argument(const A& given) {
    if constexpr (std::is_same_v<A, RuleArgument>) {
      return given;
    } else if constexpr (Symbolic<A>) {
      return {.tensor = given};
    } else {
      return {entries_of(given)};
    }
  }

  Backward& b_;
};

/// The word of a signature for an operand. It is empty if there is no such operand.
constexpr std::string_view operand_word(const OpDef& def, std::size_t operand) {
  std::size_t count = 0;
  for (std::string_view rest = input_words(def.signature); !rest.empty(); take_word(rest)) ++count;
  std::string_view words = input_words(def.signature);
  for (std::size_t input = 0; input < count; ++input) {
    const std::string_view word = take_word(words);
    if (word == "T*" || (parameter_at(def, input, count) < 0 && operand-- == 0)) return word;
  }
  return {};
}

/// Op's rule on a node.
template <class Op, class Kernels>
class NodeRule {
  using Helper = const NodeHelper<Op, Kernels>;
  using Value = typename Helper::Value;
  using List = typename Helper::List;
  using Result = std::conditional_t<gives_list<Op>, List, Value>;

  template <std::size_t Number>
  static constexpr std::string_view word = operand_word(op_def<Op>, Number);

  template <std::size_t Number>
  using OperandAt = Deferred<
      std::conditional_t<word<Number> == "bool", bool,
                         std::conditional_t<word<Number>.starts_with('#') || word<Number>.starts_with("int"),
                                            std::int64_t, double>>,
      Kernels>;

  /// How many operands the rule takes, or 0 if there is none. The signature may leave the number open.
  template <std::size_t... Number>
  static constexpr std::size_t arity() {
    constexpr std::size_t count = sizeof...(Number);
    if constexpr (count > 0 && HasRule<Op, Helper, Result, Result, OperandAt<Number>...>) {
      return count;
    } else if constexpr (!word<count>.empty() && count < 5) {
      return arity<Number..., count>();
    } else {
      return 0;
    }
  }

  static Result results(Backward& b, bool gradients) {
    const auto one = [&](std::size_t number) { return gradients ? b.dy(number) : b.output(number); };
    if constexpr (gives_list<Op>) {
      List all(b.node().outputs.size());
      for (std::size_t i = 0; i < all.size(); ++i) all[i] = one(i);
      return all;
    } else {
      return one(0);
    }
  }

  template <std::size_t... Number>
  static void apply_to(Backward& b, std::index_sequence<Number...> /*operands*/) {
    Helper op(b);
    const auto gradients = gradients_by_rule<Op>(op, results(b, true), results(b, false),
                                                 OperandAt<Number>(b.operand(Number))...);
    (b.give(Number, std::get<Number>(gradients), Op::kind == OpKind::Map), ...);
  }

 public:
  static constexpr bool exists() {
    if constexpr (takes_list<Op>) {
      return HasRule<Op, Helper, Result, Result, List>;
    } else {
      return arity<>() > 0;
    }
  }

  static void apply(Backward& b) {
    if constexpr (takes_list<Op>) {
      Helper op(b);
      List operands(b.operand_count());
      for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = b.operand(i);
      const List gradients = gradients_by_rule<Op>(op, results(b, true), results(b, false), operands);
      for (std::size_t i = 0; i < gradients.size(); ++i) b.give(i, gradients[i], false);
    } else {
      apply_to(b, std::make_index_sequence<arity<>()>{});
    }
  }
};

/// The 16-bit reals have no kernels of their own, so they share one copy of a rule.
template <class Op, class T>
using RuleFor = NodeRule<Op, std::conditional_t<Narrow<T>, Half, T>>;

template <class Op>
concept HasBackward = requires { &Op::template backward<Backward>; };

/// T is the dtype of Op's kernel, or void if one serves all.
template <class Op, class T>
concept HasGraphRule = HasBackward<Op> || RuleFor<Op, T>::exists();

template <class Op, class T>
FUSEFLOW_COLD void apply_rule(Backward& b) {
  if constexpr (HasBackward<Op>) {
    Op::backward(b);
  } else if constexpr (RuleFor<Op, T>::exists()) {
    RuleFor<Op, T>::apply(b);
  } else {
    b.refuse();
  }
}

}  // namespace fuseflow::detail
