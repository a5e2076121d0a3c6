// Records a function again with its short axes unrolled, as trace/unrolling.hpp decides.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/trace/unrolling.hpp"

namespace fuseflow::detail {

/// Whether kernels can load and store records of such parts in one go.
constexpr bool is_record(DType dtype, int parts) {
  return parts <= max_record_parts && dtype != DType::Boolean && dtype != DType::Float16 &&
         dtype != DType::BFloat16;
}

/// Adds each form that a plan needs to a tape which has the recording's own steps.
template <int Size>
class PartRecorder {
  using Plan = Unrolling<Size>;

 public:
  constexpr PartRecorder(const Recording& source, const Plan& plan, Tape& tape)
      : source_(source), plan_(plan), tape_(tape) {
    int wholes[Size]{};
    for (int step = 0; step < Size; ++step) {
      for (int form = 0; form < Plan::forms; ++form) {
        if (!plan.is_needed[step][form]) continue;
        if (plan.source_form(step, form) != Plan::no_rule) {
          for (int part = 0; part < plan.parts(step, form); ++part)
            steps_[step][form][part] = compute(step, form, part);
        } else if (form > 0) {
          take_apart(step, form);
        } else {
          steps_[step][0][0] = source.steps[step].operands.count == 0 ? step : replay(step, wholes);
        }
      }
      wholes[step] = plan.is_needed[step][0] ? steps_[step][0][0] : step;
    }
  }

  constexpr int at(int step, int form, std::int64_t part) const { return steps_[step][form][part]; }

 private:
  /// Records `op` with the shape of a part of `step`.
  constexpr int record(TapeStep op, int step, int form, Span<const int> operands,
                       Span<const Dims> parameters = {}) {
    op.shape = &plan_.shapes[step][form];
    return tape_.record(op, operands, parameters);
  }

  constexpr int record(const TapeStep& op, int step, int form, int a, int b) {
    const int operands[] = {a, b};
    return record(op, step, form, operands);
  }

  constexpr int replay(int step, const int* wholes) {
    const int copy = source_.replay(step, tape_, wholes);
    tape_.steps[copy].shape = &plan_.shapes[step][0];
    return copy;
  }

  /// A view with a new axis is about to be broadcast, and so is a small table. A nest then sorts its parts
  /// once for many rows.
  constexpr void take_apart(int step, int form) {
    const TapeStep& whole = source_.steps[step];
    const int parts = plan_.parts(step, form);
    bool together = is_record(whole.dtype, parts) && plan_.shapes[step][form].rank() > 0;
    for (const std::int64_t extent : plan_.shapes[step][form])
      together &= extent != 1 || whole.kind != OpKind::View;
    together &= !is_table(step, form);
    const Dims parameters[] = {plan_.short_shape(step, form), {together ? parts : 1}};
    for (int part = 0; part < parts; ++part) {
      const TapeStep view{OpKind::View, whole.dtype, key_of<PartSignature>, nullptr, &op_def<PartOp>,
                          false,        part};
      steps_[step][form][part] = record(view, step, form, {&steps_[step][0][0], 1}, parameters);
      if (together) tape_.checks.push_back(at(step, form, part));
    }
  }

  /// Whether a value has static extents, and fewer long axes than some elementwise step that takes it.
  constexpr bool is_table(int step, int form) const {
    bool found = false;
    for (int user = step + 1; user < Size && plan_.shapes[step][form].is_fully_defined(); ++user) {
      for (const int operand : source_.operands_of(user))
        found |= operand == step && source_.steps[user].kind == OpKind::Map &&
                 plan_.shape(user).rank() > plan_.shape(step).rank();
    }
    return found;
  }

  /// The part of an operand that broadcasts to a part of `step`.
  constexpr int broadcast_part(int operand, int step, int form, int part) const {
    const int own_form = plan_.form_of(operand, step, form);
    const Dims own = plan_.short_shape(operand, own_form);
    Dims strides = Dims::filled(form - own_form, 0);
    for (int axis = 0; axis < own_form; ++axis)
      strides.push_back(own[axis] == 1 ? 0 : row_major_strides(own)[axis]);
    return at(operand, own_form, part_offset(plan_.short_shape(step, form), strides, part));
  }

  constexpr int compute(int step, int form, int part) {
    const TapeStep& op = source_.steps[step];
    const Span<const int> operands = source_.operands_of(step);
    const int from = plan_.source_form(step, form);
    if (op.kind == OpKind::Map) {
      TapeList<int> inputs;
      for (const int operand : operands) inputs.push_back(broadcast_part(operand, step, form, part));
      return record(op, step, form, {&inputs[0], operands.size()}, source_.parameters_of(step));
    }
    if (const Dims axis{plan_.axis_of_planes(step)}; form == 0 && axis[0] >= 0) {
      const Span<const int> planes(steps_[operands[0]][1], plan_.parts(operands[0], 1));
      return record(plan_.rule(step).combine, step, form, planes, {&axis, 1});
    }
    if (op.kind == OpKind::View) {
      const Layout layout = plan_.within_record(step, form, from);
      return at(operands[0], from,
                layout.offset + part_offset(plan_.short_shape(step, form), layout.strides, part));
    }
    if (op.kind == OpKind::Reduce)
      return plan_.folds_each_part(step, form) ? fold_part(step, form, part) : fold_parts(step, form, part);
    return plan_.rule(step).kind == PartRule::Kind::Product ? multiply(step, form, part)
                                                            : pick_joined(step, form, part);
  }

  constexpr int fold_part(int step, int form, int part) {
    Dims parameters[] = {{}, source_.parameters_of(step)[1]};
    for (int axis = 0; axis < max_rank; ++axis) {
      if (contains(plan_.folded_axes(step), axis)) parameters[0].push_back(axis);
    }
    const int operand = at(source_.operands_of(step)[0], form, part);
    return record(source_.steps[step], step, form, {&operand, 1}, parameters);
  }

  constexpr int fold_parts(int step, int form, int part) {
    const int operand = source_.operands_of(step)[0];
    const int from = plan_.source_form(step, form);
    const Dims all = plan_.short_shape(operand, from);
    Dims strides = all;  // Of the result's parts, along the operand's short axes.
    std::int64_t stride = 1;
    for (int axis = from - 1; axis >= 0; --axis) {
      const bool is_folded = contains(plan_.folded_axes(step), plan_.shape(operand).rank() - from + axis);
      strides[axis] = is_folded ? 0 : std::exchange(stride, stride * all[axis]);
    }
    int terms[max_parts]{};
    std::size_t count = 0;
    for (int term = 0; term < plan_.parts(operand, from); ++term) {
      if (part_offset(all, strides, term) == part) terms[count++] = at(operand, from, term);
    }
    const PartRule& rule = plan_.rule(step);
    if (rule.kind == PartRule::Kind::FoldsFew)
      return record(rule.of_few[count - 2], step, form, {terms, count});
    for (const int term : Span(terms, count).subspan(1))
      terms[0] = record(rule.combine, step, form, terms[0], term);
    return terms[0];
  }

  /// In form 1, the left operand and the result have one row for each record.
  constexpr int multiply(int step, int form, int part) {
    const Span<const int> operands = source_.operands_of(step);
    const bool flips_left = source_.parameters_of(step)[0][0] != 0;
    const bool flips_right = source_.parameters_of(step)[1][0] != 0;
    const int columns = plan_.parts(step, 1), rows = plan_.parts(step, form) / columns;
    const int depth = plan_.parts(operands[0], form) / rows;
    const int row = part / columns, column = part % columns;
    int total = -1;
    for (int k = 0; k < depth; ++k) {
      const int left = at(operands[0], form, flips_left ? k * rows + row : row * depth + k);
      const int right = at(operands[1], 2, flips_right ? column * depth + k : k * columns + column);
      const int term = record(plan_.rule(step).multiply, step, form, left, right);
      total = total < 0 ? term : record(plan_.rule(step).combine, step, form, total, term);
    }
    return total;
  }

  /// A Stack is a Concat of operands that have extent 1 along its axis.
  constexpr int pick_joined(int step, int form, int part) const {
    const Dims all = plan_.short_shape(step, form);
    const int axis = form - 1 - plan_.joined_axis(step);
    const std::int64_t inner = row_major_strides(all)[axis];
    const std::int64_t outer = part / inner / all[axis];
    const int from = plan_.source_form(step, form);
    std::int64_t position = part / inner % all[axis];
    for (const int operand : source_.operands_of(step)) {
      const std::int64_t extent = from < form ? 1 : plan_.short_shape(operand, form)[axis];
      if (position < extent) return at(operand, from, (outer * extent + position) * inner + part % inner);
      position -= extent;
    }
    return -1;
  }

  const Recording& source_;
  const Plan& plan_;
  Tape& tape_;
  int steps_[Size][Plan::forms][max_parts]{};
};

template <class Source>
struct Unroller;

/// As a function, it gives each result of Source whole or in parts. The first checks are Source's own
/// results, which then serve only for their shapes and for the errors of those.
template <class Function, class... Arguments>
struct Unroller<Trace<Function, Arguments...>> {
  using Source = Trace<Function, Arguments...>;
  using Unrolled = Trace<Unroller, Arguments...>;
  static constexpr const auto& source = Source::recording;

  static constexpr auto rules = []<int... Step>(std::integer_sequence<int, Step...>) {
    return std::array{part_rule<Source, Step>()...};
  }(std::make_integer_sequence<int, Source::size>{});

  static constexpr Unrolling<Source::size> plan{source, rules};

  static constexpr int form_of(std::size_t result) { return plan.result_forms[source.results[result]]; }
  static constexpr int parts_of(std::size_t result) {
    return plan.parts(source.results[result], form_of(result));
  }

  /// Where the steps of a result start among those of all.
  static constexpr std::size_t first_of(std::size_t result) {
    return result == 0 ? 0 : first_of(result - 1) + parts_of(result - 1);
  }

  constexpr auto operator()(const auto&... arguments) const {
    Tape& tape = *first_symbolic(arguments...).tape;
    int same[Source::size]{};
    for (int step = 0; step < Source::size; ++step)
      same[step] = step < int{sizeof...(Arguments)} ? step : copy(step, tape);
    for (const int step : source.results) tape.checks.push_back(same[step]);
    for (const int step : source.checks) tape.checks.push_back(same[step]);
    const PartRecorder<Source::size> recorded(source, plan, tape);
    std::array<Traced<float, AnyShape>, first_of(Source::result_count)> results{};
    [&]<std::size_t... Number>(std::index_sequence<Number...>) {
      (give<Number>(recorded, tape, results.data() + first_of(Number),
                    std::make_integer_sequence<int, parts_of(Number)>{}),
       ...);
    }(std::make_index_sequence<Source::result_count>{});
    return results;
  }

 private:
  /// Adds a step even if the tape has an equal one.
  static constexpr int append(TapeStep op, Tape& tape, Span<const int> operands,
                              Span<const Dims> parameters) {
    op.operands = tape.operands.append(operands);
    op.parameters = tape.parameters.append(parameters);
    tape.steps.push_back(op);
    return tape.steps.size() - 1;
  }

  static constexpr int copy(int step, Tape& tape) {
    TapeStep op = source.steps[step];
    op.shape = &plan.shapes[step][0];
    return append(op, tape, source.operands_of(step), source.parameters_of(step));
  }

  template <std::size_t Number, int... Part>
  static constexpr void give(const PartRecorder<Source::size>& recorded, Tape& tape, auto* results,
                             std::integer_sequence<int, Part...> /*parts*/) {
    constexpr int step = source.results[Number];
    constexpr int form = form_of(Number);
    if constexpr (form == 0) {
      *results = {&tape, recorded.at(step, 0, 0)};
    } else {
      using T = TypeOf<source.steps[step].dtype>;
      constexpr int count = is_record(dtype_of<T>, sizeof...(Part)) ? sizeof...(Part) : 1;
      TapeStep stores[] = {map_step<StorePartOp<count, Part % count>, T, T>(Part % count)...};
      for (int part = 0; TapeStep & store : stores) {
        const int value = recorded.at(step, form, part);
        store.shape = &plan.shapes[step][form];
        results[part++] = {&tape, append(store, tape, {&value, 1}, {})};
      }
    }
  }
};

/// A quick test, which spares most functions the rest.
constexpr bool may_have_short_axes(const Recording& tape) {
  for (const TapeStep& step : tape.steps) {
    // The type of these may know less of the shape than their parameters do.
    const bool is_shaped =
        step.def != nullptr && (step.def->type == PackOp::type || step.def->type == ReshapeOp::type);
    if (step.shape->rank() > 1 && (is_shaped || short_rank(*step.shape) > 0)) return true;
  }
  return false;
}

template <class Source>
concept Unrolls = !Source::recording.has_complex() && may_have_short_axes(Source::recording) &&
                  Unroller<Source>::plan.applies;

}  // namespace fuseflow::detail
