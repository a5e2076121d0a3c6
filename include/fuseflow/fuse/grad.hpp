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
#include "fuseflow/fuse/step_helper.hpp"
#include "fuseflow/trace/extents.hpp"

namespace fuseflow {
namespace detail {

/// A step that is never computed, and only has its shape checked.
struct GradientOfOp : SpreadOp {
  static constexpr std::string_view type = "grad";

  static constexpr Inferred shape(const OpArguments& args) {
    return same_shape(args).ok() ? Inferred(args.inputs[0]) : "a gradient must have the shape of its result";
  }
};

/// Compilers print a failed condition with its arguments, so this names the op.
template <class Op, bool Has>
inline constexpr bool op_has_gradient = Has;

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

  template <int Step>
  using OpAt = typename SignatureFor<recording.steps[Step].key>::op;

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
      depends[step] &= !is_integer(op.dtype) && op.dtype != DType::Boolean;
    }
    for (const int result : recording.results) leads[result] = depends[result];
    for (int step = size - 1; step >= 0; --step) {
      for (const int operand : recording.operands_of(step)) leads[operand] |= leads[step] && depends[operand];
    }
    return leads;
  }();

  static constexpr bool passes_through_complex = [] {
    bool found = false;
    for (int step = 0; step < size; ++step)
      found |= is_active[step] && is_complex(recording.steps[step].dtype);
    return found;
  }();

  static_assert(
      !passes_through_complex,
      "fuseflow: complex numbers have no gradient; write the formula on their real and imaginary parts");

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
    using Op = OpAt<Step>;
    Sum& sum = sums_[Step];
    if (sum.own != none || Op::kind != OpKind::Map) narrow<Step>();
    const auto run = [&](const auto& dy, const auto& y, Span<const bool> used) {
      const StepHelper<Source, Step> op(tape_, copies_, used);
      if constexpr (takes_list<Op>) {
        using Any = Traced<dtype_t<At<recording.operands_of(Step)[0]>>, AnyShape>;
        apply_rule<Step, Number...>(op, dy, y,
                                    std::array{Any{&tape_, copies_[recording.operands_of(Step)[Number]]}...});
      } else {
        apply_rule<Step, Number...>(op, dy, y, value<recording.operands_of(Step)[Number]>()...);
      }
    };
    if constexpr (!gives_list<Op>) {
      if (sum.own != none || sum.wide != none)
        run(At<Step>{&tape_, sum.own != none ? sum.own : sum.wide}, value<Step>(), {});
    } else if constexpr (sibling(Step, 0, none) == Step) {
      // Each result is a step. The first is visited last, when the gradients of all are complete.
      constexpr std::size_t count = result_count<Op>(recording.parameters_of(Step));
      std::array<Traced<dtype_t<At<Step>>, AnyShape>, count> dy, y;
      std::array<bool, count> used{};
      for (std::size_t i = 0; i < count; ++i) {
        const int step = sibling(Step, Step, static_cast<int>(i));
        used[i] = step != none && sums_[step].own != none;
        y[i] = StepHelper<Source, Step>::output(value<Step>(), i);
        dy[i] = {&tape_, used[i] ? sums_[step].own : fuseflow::zeros_like(y[i]).step};
      }
      run(dy, y, used);
    }
  }

  /// The first active step from `first` on that gives this output, or any, of the same op on the same
  /// operands.
  static constexpr int sibling(int step, int first, int output) {
    const auto equal = [](auto a, auto b) {
      bool same = a.size() == b.size();
      for (std::size_t i = 0; same && i < a.size(); ++i) same = a[i] == b[i];
      return same;
    };
    for (int other = first; other < size; ++other) {
      const TapeStep& op = recording.steps[other];
      if (is_active[other] && op.key == recording.steps[step].key &&
          (output == none || op.output == output) &&
          equal(recording.operands_of(other), recording.operands_of(step)) &&
          equal(recording.parameters_of(other), recording.parameters_of(step)))
        return other;
    }
    return none;
  }

  template <int Step, std::size_t... Number, class Helper, class... Values>
  constexpr void apply_rule(const Helper& op, const Values&... values) {
    using Op = OpAt<Step>;
    constexpr bool has_rule = HasRule<Op, const Helper, Values...>;
    static_assert(
        op_has_gradient < Op, has_rule || passes_through_complex >,
        "fuseflow: this op has no gradient; put stop_gradient around its result to treat that as a constant");
    if constexpr (has_rule && !passes_through_complex) {
      const auto parts = gradients_by_rule<Op>(op, values...);
      (pass_on<Step, recording.operands_of(Step)[Number]>(std::get<Number>(parts)), ...);
    }
  }

  /// Takes what the rule of `Step` gave for one of its operands.
  template <int Step, int Operand, class Part>
  constexpr void pass_on([[maybe_unused]] const Part& part) {
    if constexpr (std::is_same_v<Part, Refused>) {
      static_assert(
          op_has_gradient<OpAt<Step>, !is_active[Operand]>,
          "fuseflow: this op has no gradient for this operand; put stop_gradient around the operand");
    } else if constexpr (OpAt<Step>::kind == OpKind::Map) {
      add<Operand, Step>(part, sums_[Step].own != none ? Step : sums_[Step].domain);
    } else {
      add<Operand, Operand>(part);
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
