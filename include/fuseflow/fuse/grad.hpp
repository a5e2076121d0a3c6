// `grad`: differentiates a fused function while it is traced, so that its gradient fuses like any other
// function.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/fuse/fused.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/trace/extents.hpp"

namespace fuseflow {
namespace detail {

/// Its first operand, repeated to the shape of both.
struct SpreadOp : MapOp {
  static constexpr std::string_view type = "Spread";
  static constexpr std::string_view device_code = "x";
  FUSEFLOW_INLINE static auto apply(auto value, auto /*like*/) { return value; }
  static constexpr auto gradient(auto dz, auto /*z*/, auto /*x*/, auto /*y*/) {
    return std::tuple{dz, NoGradient{}};
  }
};

/// Sums to a shape that broadcasts to its operand's: over the axes that the shape lacks or has with extent 1.
struct SumToOp : SumOp {
  static constexpr std::string_view type = "SumTo";
  static constexpr std::array parameters{list_input("shape")};

  static constexpr AxisSet axes(const OpArguments& args) {
    AxisSet folded = 0;
    for (int axis = 0, missing = args.inputs[0].rank() - args.parameters[0].rank();
         axis < args.inputs[0].rank(); ++axis) {
      if (axis < missing || args.parameters[0][axis - missing] != args.inputs[0][axis])
        folded |= AxisSet{1} << axis;
    }
    return folded;
  }

  static constexpr Inferred shape(const OpArguments& args) { return args.parameters[0]; }

  static constexpr auto gradient_with(auto& op, auto dy, auto /*y*/, auto x) { return op.spread(dy, x); }
};

/// A step that is never computed, and only has its shape checked.
struct GradientOfOp : SpreadOp {
  static constexpr std::string_view type = "grad";

  static constexpr Inferred shape(const OpArguments& args) {
    return same_shape(args).ok() ? Inferred(args.inputs[0]) : "a gradient must have the shape of its result";
  }
};

/// Records an op whose parameter is the shape that `like` has when it runs.
template <class Op, class Result, class X, class Like>
constexpr Traced<dtype_t<X>, Result> shaped_by(const X& x, const Like& like) {
  using Sig = Signature<Op, dtype_t<X>, dtype_t<X>>;
  return {x.tape, x.tape->record({Op::kind, dtype_of<dtype_t<X>>, key_of<Sig>, &Result::dims, &op_def<Op>,
                                  false, 0, like.step},
                                 {&x.step, 1})};
}

template <class S>
concept StaticShape = S::dims.is_fully_defined();

template <class X, class Like>
constexpr auto reshaped_like(const X& x, const Like& like) {
  if constexpr (StaticShape<shape_t<Like>>) {
    return fuseflow::reshape<shape_t<Like>>(x);
  } else {
    return shaped_by<ReshapeOp, shape_t<Like>>(x, like);
  }
}

/// The leading axes that S lacks, or if not `Leading` those where it is 1 and From is not known to be.
template <class From, class S, bool Leading>
struct RepeatedAxes {
  static constexpr Dims dims = [] {
    Dims found;
    for (int axis = 0; axis < (Leading ? From::rank - S::rank : S::rank); ++axis) {
      if (Leading || (S::dims[axis] == 1 && From::dims[axis] != 1)) found.push_back(axis);
    }
    return found;
  }();
};

/// `x`, summed over the axes along which `like` was repeated. Unless `may_differ`, none of those is `dyn` in
/// its type.
template <class X, class Like>
constexpr Like summed_like(const X& x, const Like& like, bool may_differ) {
  using From = shape_t<X>;
  using S = shape_t<Like>;
  if constexpr (S::rank == 0) {
    return {x.tape, From::rank == 0 ? x.step : fuseflow::reduce_sum(x).step};
  } else if constexpr (S::rank < 0 || From::rank < S::rank) {
    return shaped_by<SumToOp, S>(x, like);
  } else if (may_differ) {
    return shaped_by<SumToOp, S>(x, like);
  } else if constexpr (From::rank > S::rank) {
    return summed_like(fuseflow::reduce_sum(x, RepeatedAxes<From, S, true>{}), like, false);
  } else if constexpr (RepeatedAxes<From, S, false>::dims.rank() > 0) {
    return {x.tape, fuseflow::reduce_sum(x, RepeatedAxes<From, S, false>{}, keepdims).step};
  } else {
    return {x.tape, x.step};
  }
}

/// What `gradient_with` rules ask for, as graph/backward.hpp has it.
template <class Source, int Step>
class StepHelper {
  static constexpr const auto& tape = Source::recording;
  using Op = typename SignatureFor<tape.steps[Step].key>::op;

  template <int Number>
  struct Setting {
    static constexpr Dims dims = tape.parameters_of(Step)[Number];
  };

  template <class Order>
  struct Inverse {
    static constexpr Dims dims = TransposeOp::inverse(Order::dims);
  };

 public:
  constexpr StepHelper(const TracedStep<Source, tape.operands_of(Step)[0]>& x) : x_(x) {}

  static constexpr bool flag_at(std::size_t parameter) { return tape.parameters_of(Step)[parameter][0] != 0; }
  static constexpr auto reshaped(auto value, auto like) { return reshaped_like(value, like); }
  static constexpr auto spread(auto value, auto like) { return build<SpreadOp>({}, value, like); }
  static constexpr auto summed(auto value) { return fuseflow::reduce_sum(value, Setting<0>{}, keepdims); }
  static constexpr auto multiplied(auto value) {
    return fuseflow::reduce_prod(value, Setting<0>{}, keepdims);
  }
  static constexpr auto unpermuted(auto value) { return fuseflow::transpose(value, Inverse<Setting<0>>{}); }

  template <class Like>
  static constexpr auto summed_to(auto value, Like like) {
    return summed_like(value, like, !StaticShape<shape_t<Like>>);
  }

  constexpr auto kept(auto value) const {
    if constexpr (flag_at(1) || tape.steps[Step].shape->rank() == 0) {
      return value;
    } else {
      return reshaped_like(value, summed(x_));
    }
  }

  template <class X>
  static constexpr auto count(X x) {
    constexpr std::int64_t known = [] {
      std::int64_t product = shape_t<X>::rank < 0 ? dyn : 1;
      for (int axis = 0; axis < shape_t<X>::rank && product != dyn; ++axis) {
        if (contains(Op::axes({{&shape_t<X>::dims, 1}, tape.parameters_of(Step)}), axis))
          product = shape_t<X>::dims[axis] == dyn ? dyn : product * shape_t<X>::dims[axis];
      }
      return product;
    }();
    if constexpr (known != dyn) {
      return static_cast<dtype_t<X>>(known);
    } else {
      return summed(fuseflow::ones_like(x));
    }
  }

  /// Whichever the flags, the result has one type.
  template <class A>
  static constexpr auto product(A a, auto b, bool flips_a, bool flips_b) {
    const auto loose = [](auto x) {
      using S = std::conditional_t<std::is_same_v<Op, MatMulOp>, Shape<dyn, dyn>, AnyShape>;
      return Traced<dtype_t<A>, S>{x.tape, x.step};
    };
    return loose(fuseflow::matmul(loose(a), loose(b), flips_a, flips_b));
  }

 private:
  TracedStep<Source, tape.operands_of(Step)[0]> x_;
};

/// Copies a recording to a tape, and then adds its steps' gradients from the last to the first.
///
/// Where only a run can tell whether an operand was broadcast, summing its gradient is put off: that keeps
/// the shape of the later step through all the elementwise steps before it. So an elementwise function's
/// gradient is one kernel.
template <class Source, std::size_t... Wanted>
class Backpropagation {
  static constexpr const auto& recording = Source::recording;
  static constexpr int size = Source::size;
  static constexpr int none = -1;

  template <int Step>
  using At = TracedStep<Source, Step>;

  static constexpr Extents<size> extents{recording};

  /// Whether each step depends on a wanted argument and leads to a result, by differentiable steps.
  static constexpr std::array<bool, size> is_active = [] {
    std::array<bool, size> depends{};
    std::array<bool, size> leads{};
    ((depends[Wanted] = true), ...);
    for (int step = 0; step < size; ++step) {
      const TapeStep& op = recording.steps[step];
      for (const int operand : recording.operands_of(step))
        depends[step] |= depends[operand] && op.def->differentiable;
      depends[step] &= op.dtype == DType::Float32 || op.dtype == DType::Float64;
    }
    for (const int result : recording.results) leads[result] = depends[result];
    for (int step = size - 1; step >= 0; --step) {
      for (const int operand : recording.operands_of(step)) leads[operand] |= leads[step] && depends[operand];
    }
    return leads;
  }();

 public:
  constexpr Backpropagation(Tape& tape, Span<const int> arguments) : tape_(tape) {
    for (int step = 0; step < size; ++step) {
      const OpKind kind = recording.steps[step].kind;
      copies_[step] = kind == OpKind::Input                          ? arguments[step]
                      : kind == OpKind::Forward && !tape.keeps_stops ? copies_[recording.operands_of(step)[0]]
                                                                     : recording.replay(step, tape, copies_);
    }
    for (const int check : recording.checks) tape.checks.push_back(copies_[check]);
  }

  template <std::size_t Number>
  constexpr auto result() const {
    return loosened<std::tuple_element_t<Number, typename Source::Results>>(
        value<recording.results[Number]>());
  }

  /// A scalar stands for that value everywhere.
  template <std::size_t Number, class Dy>
  constexpr void seed(const Dy& dy) {
    constexpr int step = recording.results[Number];
    static_assert(std::is_same_v<dtype_t<Dy>, dtype_t<At<step>>> || !is_active[step],
                  "fuseflow: a gradient must have the dtype of its result");
    if constexpr (is_active[step] && shape_t<Dy>::rank == 0 && shape_t<At<step>>::rank != 0) {
      add<step, step>(build<SpreadOp>({}, dy, value<step>()));
    } else if constexpr (is_active[step]) {
      static_assert(CompatibleShapes<shape_t<Dy>, shape_t<At<step>>>,
                    "fuseflow: a gradient must have the shape of its result");
      if (!StaticShape<shape_t<Dy>> || !StaticShape<shape_t<At<step>>>)
        tape_.checks.push_back(build<GradientOfOp>({}, dy, value<step>()).step);
      add<step, step>(dy);
    }
  }

  /// The gradient of a loose argument is loose.
  template <class... WantedArguments>
  constexpr auto gradients() {
    [&]<int... Step>(std::integer_sequence<int, Step...>) {
      (visit<size - 1 - Step>(), ...);
    }(std::make_integer_sequence<int, size>{});
    return std::tuple{loosened<WantedArguments>(total<static_cast<int>(Wanted)>())...};
  }

 private:
  /// A step's gradient so far: a part of its own shape, and one that still has the shape of step `domain`.
  struct Sum {
    int own = none;
    int wide = none;
    int domain = none;
  };

  template <int Step>
  constexpr At<Step> value() const {
    return {&tape_, copies_[Step]};
  }

  template <int Step>
  constexpr void accumulate(int& sum, int part) {
    sum = sum == none ? part : (At<Step>{&tape_, sum} + At<Step>{&tape_, part}).step;
  }

  template <int Step>
  constexpr void narrow() {
    Sum& sum = sums_[Step];
    if (sum.wide != none)
      accumulate<Step>(
          sum.own, summed_like(At<Step>{&tape_, std::exchange(sum.wide, none)}, value<Step>(), true).step);
  }

  /// `part` has the shape of step `domain`, of which the types know as much as of that of `User`.
  template <int Step, int User, class Part>
  constexpr void add(const Part& part, int domain = User) {
    if constexpr (Symbolic<Part> && is_active[Step]) {
      Sum& sum = sums_[Step];
      if (extents.are_equal(Step, domain)) {
        accumulate<Step>(sum.own, part.step);
      } else if constexpr (std::is_same_v<shape_t<At<Step>>, shape_t<At<User>>>) {
        if (sum.wide != none && !extents.are_equal(sum.domain, domain)) narrow<Step>();
        accumulate<Step>(sum.wide, part.step);
        sum.domain = domain;
      } else {
        const Traced<dtype_t<Part>, shape_t<At<User>>> wide{&tape_, part.step};
        accumulate<Step>(sum.own, summed_like(wide, value<Step>(), extents.may_repeat(Step, domain)).step);
      }
    }
  }

  template <int Step>
  constexpr At<Step> total() {
    static_assert(Real<dtype_t<At<Step>>>, "fuseflow: only an argument of reals has a gradient");
    narrow<Step>();
    return {&tape_, sums_[Step].own != none ? sums_[Step].own : fuseflow::zeros_like(value<Step>()).step};
  }

  template <int Step>
  constexpr void visit() {
    constexpr Span<const int> operands = recording.operands_of(Step);
    if constexpr (is_active[Step] && !operands.empty())
      apply<Step>(std::make_index_sequence<operands.size()>{});
  }

  template <int Step, std::size_t... Number>
  constexpr void apply(std::index_sequence<Number...> /*numbers*/) {
    using Op = typename SignatureFor<recording.steps[Step].key>::op;
    using Helper = const StepHelper<Source, Step>;
    constexpr bool has_rule =
        HasSharedRule<Op, Helper, At<Step>, At<Step>, At<recording.operands_of(Step)[Number]>...>;
    static_assert(has_rule,
                  "fuseflow: grad has no rule for an op of this function; use gradients on a graph");
    if constexpr (has_rule) {
      Sum& sum = sums_[Step];
      if (sum.own != none || Op::kind != OpKind::Map) narrow<Step>();
      if (sum.own == none && sum.wide == none) return;
      Helper helper(value<recording.operands_of(Step)[0]>());
      const auto parts = shared_gradients<Op>(helper, At<Step>{&tape_, sum.own != none ? sum.own : sum.wide},
                                              value<Step>(), value<recording.operands_of(Step)[Number]>()...);
      if constexpr (Op::kind == OpKind::Map) {
        (add<recording.operands_of(Step)[Number], Step>(std::get<Number>(parts),
                                                        sum.own != none ? Step : sum.domain),
         ...);
      } else {
        (add<recording.operands_of(Step)[Number], recording.operands_of(Step)[Number]>(
             std::get<Number>(parts)),
         ...);
      }
    }
  }

  Tape& tape_;
  int copies_[size] = {};
  Sum sums_[size];  // With `= {}`, g++ 13 and later carry values over from one trace to the next.
};

/// Function, traced with its `stop_gradient`s.
template <class Function>
struct KeepingStops {
  constexpr auto operator()(auto... arguments) const {
    first_symbolic(arguments...).tape->keeps_stops = true;
    return Function{}(arguments...);
  }
};

/// Takes Function's arguments, and then a gradient for each of its results unless it `gives_values`.
template <class Function, bool GivesValues, std::size_t... Wanted>
struct Differentiated {
  template <class... Arguments>
  constexpr auto operator()(const Arguments&... arguments) const {
    const auto all = [&]<std::size_t... Number>(std::index_sequence<Number...>) {
      return std::tuple{differentiable<Number>(arguments)...};
    }(std::index_sequence_for<Arguments...>{});
    if constexpr (GivesValues) {
      return run(all, std::index_sequence_for<Arguments...>{});
    } else {
      return run(all, std::make_index_sequence<arity<Arguments...>(
                          std::make_index_sequence<sizeof...(Arguments) - 1>{})>{});
    }
  }

 private:
  /// A scalar argument whose gradient is wanted counts as a real.
  template <std::size_t Number, class X>
  static constexpr auto differentiable(const X& argument) {
    constexpr bool is_wanted = ((Wanted == Number) || ...);
    return settled<std::conditional_t<is_wanted && Integer<dtype_t<X>>, double, dtype_t<X>>>(argument);
  }

  /// How many of the arguments, at most `Number`s, Function takes.
  template <class... Arguments, std::size_t... Number>
  static constexpr std::size_t arity(std::index_sequence<Number...> /*numbers*/) {
    static_assert(sizeof...(Number) > 0,
                  "fuseflow: grad takes the function's arguments, and then a gradient for each result");
    if constexpr (sizeof...(Number) == 0 ||
                  std::is_invocable_v<const Function&,
                                      std::tuple_element_t<Number, std::tuple<Arguments...>>...>) {
      return sizeof...(Number);
    } else {
      return arity<Arguments...>(std::make_index_sequence<sizeof...(Number) - 1>{});
    }
  }

  template <class... Arguments, std::size_t... Number>
  static constexpr auto run(const std::tuple<Arguments...>& all, std::index_sequence<Number...> /*numbers*/) {
    using First = std::tuple_element_t<0, std::tuple<Arguments...>>;
    static_assert(std::is_same_v<typename First::builder_type, TapeBuilder>,
                  "fuseflow: on a graph's tensors, use gradients and not grad");
    static_assert(((Wanted < sizeof...(Number)) && ...),
                  "fuseflow: the function has no argument of this number");
    using Source = Trace<KeepingStops<Function>, std::tuple_element_t<Number, std::tuple<Arguments...>>...>;
    static_assert(GivesValues || sizeof...(Number) + Source::result_count == sizeof...(Arguments),
                  "fuseflow: grad takes the function's arguments, and then a gradient for each result");
    const int steps[] = {std::get<Number>(all).step...};
    Backpropagation<Source, Wanted...> backward(*std::get<0>(all).tape, steps);
    const auto gradients = [&] {
      return backward.template gradients<std::tuple_element_t<Wanted, std::tuple<Arguments...>>...>();
    };
    return [&]<std::size_t... Result>(std::index_sequence<Result...>) {
      if constexpr (GivesValues) {
        const std::tuple values{backward.template result<Result>()...};
        (backward.template seed<Result>(TapeBuilder::symbolic(
             dtype_t<decltype(backward.template result<Result>())>(1), std::get<0>(all))),
         ...);
        return std::tuple_cat(values, gradients());
      } else {
        (backward.template seed<Result>(settled<dtype_t<decltype(backward.template result<Result>())>>(
             std::get<sizeof...(Number) + Result>(all))),
         ...);
        if constexpr (sizeof...(Wanted) == 1) {
          return std::get<0>(gradients());
        } else {
          return gradients();
        }
      }
    }(std::make_index_sequence<Source::result_count>{});
  }
};

}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// A fused function of `function`'s arguments and then of a gradient for each of its results: `(x, w, dy)`.
/// It gives the gradient of argument `First`, or a tuple of those of several. A scalar `dy` stands for that
/// value everywhere.
template <std::size_t First = 0, std::size_t... Others, class Function>
constexpr auto grad(const Fused<Function>& /*function*/) {
  return Fused<detail::Differentiated<Function, false, First, Others...>>();
}

/// A fused function of the same arguments. It gives a tuple of the results, and then the gradients of their
/// sum.
template <std::size_t First = 0, std::size_t... Others, class Function>
constexpr auto value_and_grad(const Fused<Function>& /*function*/) {
  return Fused<detail::Differentiated<Function, true, First, Others...>>();
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
