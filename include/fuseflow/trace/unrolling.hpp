// Decides which steps of a recording to compute part by part. Indexing, stacking, reducing and multiplying
// along a short axis then become elementwise steps, whose lanes run along the long axes.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/trace/parts.hpp"

namespace fuseflow::detail {

/// The reduction Op, on operands in place of an axis.
template <class Op>
struct UnrolledOp : MapOp {
  static constexpr std::string_view type = Op::type;
  static constexpr std::string_view signature = "T*N -> T";
  static constexpr DeviceKind device_kind = Op::device_kind;
  static constexpr std::string_view device_code = Op::device_code;
};

/// One step of it.
template <class Op>
struct CombineOp : UnrolledOp<Op> {
  FUSEFLOW_INLINE static auto apply(auto a, auto b) { return Op::combine(a, b); }
};

/// The whole of it, on a few operands.
template <class Op>
struct FoldFewOp : UnrolledOp<Op> {
  static constexpr bool costly = true;
  FUSEFLOW_INLINE static auto apply(auto... terms) { return Op::of_few(terms...); }
};

template <class Op, class T>
concept FoldsFew = Real<T> && requires(Register<T> x) { Op::of_few(x, x); };

/// A reduction that is no more than its `combine` over and over.
template <class Op, class T>
concept PlainFold =
    std::is_base_of_v<FoldOp, Op> && std::is_same_v<typename Op::template Accumulator<T>, T> &&
    !requires { typename Op::Reducer; };

/// What unrolling needs from the type of a step's op.
struct PartRule {
  enum class Kind : std::uint8_t { Other, PlainFold, FoldsFew, Fold, Stack, Concat, Product, Transpose };

  Kind kind = Kind::Other;
  TapeStep combine = {};  ///< For a Transpose, the Stack that joins its planes.
  TapeStep multiply = {};
  std::array<TapeStep, max_short_extent - 1> of_few = {};  ///< For two operands and more.
};

template <class Op, class T, class... Operands>
constexpr TapeStep map_step(int output = 0) {
  return {OpKind::Map, dtype_of<T>, key_of<Signature<Op, T, Operands...>>, nullptr, &op_def<Op>,
          false,       output};
}

template <class Source, int Step>
constexpr PartRule part_rule() {
  constexpr TapeStep step = Source::recording.steps[Step];
  if constexpr (step.kind == OpKind::Reduce || step.kind == OpKind::Call || step.kind == OpKind::View) {
    using Op = typename SignatureFor<step.key>::op;
    using T = TypeOf<step.dtype>;
    if constexpr (std::is_same_v<Op, TransposeOp>)
      return {PartRule::Kind::Transpose,
              {OpKind::Call, step.dtype, key_of<Signature<PackOp, T, T>>, nullptr, &op_def<PackOp>}};
    if constexpr (PlainFold<Op, T>) return {PartRule::Kind::PlainFold, map_step<CombineOp<Op>, T, T, T>()};
    if constexpr (FoldsFew<Op, T>) {
      using Few = FoldFewOp<Op>;
      return {PartRule::Kind::FoldsFew,
              {},
              {},
              {map_step<Few, T, T, T>(), map_step<Few, T, T, T, T>(), map_step<Few, T, T, T, T, T>()}};
    }
    if constexpr (std::is_base_of_v<FoldOp, Op>) return {PartRule::Kind::Fold};
    if constexpr (std::is_same_v<Op, PackOp>) return {PartRule::Kind::Stack};
    if constexpr (std::is_same_v<Op, ConcatV2Op>) return {PartRule::Kind::Concat};
    if constexpr (std::is_base_of_v<BatchMatMulV2Op, Op>)
      return {PartRule::Kind::Product, map_step<AddV2Op, T, T, T>(), map_step<MulOp, T, T, T>()};
  }
  return {};
}

/// Says in which forms each step is needed, and how to get those. Form 0 is the whole value, and form `r` is
/// its parts along the last `r` axes.
template <int Size>
class Unrolling {
 public:
  static constexpr int forms = max_short_rank + 1;
  static constexpr int no_rule = -1;

  constexpr Unrolling(const Recording& tape, const std::array<PartRule, Size>& rules)
      : tape_(tape), rules_(rules) {
    bool mixes[Size][forms]{};  // Whether some step on the way works across the parts of a large value.
    for (int step = 0; step < Size; ++step) {
      if (!infer(step)) return;
      for (int form = 0; form < forms; ++form) {
        const int from = source_forms_[step][form] =
            form <= short_rank(shape(step)) ? find_rule(step, form) : no_rule;
        if (from == no_rule) {  // A Transpose makes records of planes.
          mixes[step][form] =
              form == 1 && rules[step].kind == PartRule::Kind::Transpose && is_narrow(shape(step));
          continue;
        }
        for (const int operand : tape.operands_of(step)) {
          const int own = form_of(operand, step, form);
          mixes[step][form] |=
              mixes[operand][own] || (shape(operand).rank() > own && crosses(step, form, operand));
        }
        if (!mixes[step][form] && tape.steps[step].kind == OpKind::Reduce)
          source_forms_[step][form] = no_rule;
      }
    }
    for (const int result : tape.results) {
      for (int form = 0; form < forms; ++form)
        result_forms[result] = mixes[result][form] ? form : result_forms[result];
      is_needed[result][result_forms[result]] = true;
    }
    for (int step = Size - 1; step >= 0; --step) {
      for (int form = forms - 1; form >= 0; --form) {
        if (!is_needed[step][form]) continue;
        // Reading the parts of what is stored whole costs less than computing them again.
        if (is_needed[step][0] && parts(step, form) > 1) source_forms_[step][form] = no_rule;
        const bool has_rule = source_forms_[step][form] != no_rule;
        applies |= has_rule && mixes[step][form];
        if (!has_rule && form > 0) is_needed[step][0] = true;
        for (const int operand : tape.operands_of(step)) {
          if (has_rule || form == 0) is_needed[operand][has_rule ? form_of(operand, step, form) : 0] = true;
        }
      }
    }
  }

  constexpr const Dims& shape(int step) const { return shapes[step][0]; }
  constexpr Dims short_shape(int step, int form) const { return trailing(shape(step), form); }
  constexpr int parts(int step, int form) const {
    return static_cast<int>(short_shape(step, form).num_elements());
  }
  constexpr const PartRule& rule(int step) const { return rules_[step]; }
  constexpr int source_form(int step, int form) const { return source_forms_[step][form]; }

  /// The form in which the rule for a step takes an operand.
  constexpr int form_of(int operand, int step, int form) const {
    const bool is_matrix = rules_[step].kind == PartRule::Kind::Product && shape(operand).rank() == 2 &&
                           operand == tape_.operands_of(step)[1];
    return is_matrix ? 2 : lesser(source_forms_[step][form], greater_of(shape(operand).rank(), 0));
  }

  /// A view's layout within one record of its operand, or unknown strides if it does anything to the other
  /// axes. Extents that are not known are tried with large ones, which no small bound of a slice can reach.
  constexpr Layout within_record(int step, int form, int from) const {
    const TapeStep& op = tape_.steps[step];
    Dims input = shape(tape_.operands_of(step)[0]);
    const int rank = input.rank() - from;
    const bool is_static = input.is_fully_defined();
    bool fits = true;
    for (int axis = 0; axis < rank; ++axis) input[axis] = input[axis] == dyn ? 1009 + 2 * axis : input[axis];
    for (const Dims& parameter : tape_.parameters_of(step)) {
      for (const std::int64_t value : parameter) fits &= (-500 < value && value < 500) || is_static;
    }
    if (!fits || input.num_elements() <= 0) return {0, Dims::unknown()};
    const OpArguments arguments{{&input, 1}, tape_.parameters_of(step), op.output};
    const Inferred output = op.def->shape(arguments);
    const Dims strides = row_major_strides(input);
    Layout layout{0, strides};
    fits = output.ok() && leading(output.shape, form) == leading(input, from) &&
           op.def->view.restride(arguments, layout);
    for (int axis = 0; fits && axis < rank; ++axis)
      fits = input[axis] == 1 || layout.strides[axis] == strides[axis];
    return fits ? layout : Layout{0, Dims::unknown()};
  }

  constexpr AxisSet folded_axes(int step) const {
    return tape_.steps[step].def->reduce.axes(
        {{&shape(tape_.operands_of(step)[0]), 1}, tape_.parameters_of(step)});
  }

  /// Whether a step is a reduction of long axes alone.
  constexpr bool folds_each_part(int step, int form) const {
    if (tape_.steps[step].kind != OpKind::Reduce || rules_[step].kind == PartRule::Kind::Other) return false;
    const int long_axes = shape(tape_.operands_of(step)[0]).rank() - form;
    return form > 0 && long_axes > 0 && folded_axes(step) >> long_axes == 0;
  }

  /// The axis of a Stack or a Concat, counted from 0 for the last.
  constexpr int joined_axis(int step) const {
    return shape(step).rank() - 1 - normalized_axis(tape_.parameters_of(step)[0][0], shape(step).rank());
  }

  /// For a result that is computed records, transposed to planes: the axis of those. Otherwise -1.
  constexpr int axis_of_planes(int step) const {
    bool is_result = false;
    for (const int result : tape_.results) is_result |= result == step;
    if (!is_result || rules_[step].kind != PartRule::Kind::Transpose) return -1;
    const int records = tape_.operands_of(step)[0];
    const Dims& order = tape_.parameters_of(step)[0];
    int axis = 0;
    while (axis < order.rank() && order[axis] == axis) ++axis;
    bool fits =
        tape_.steps[records].kind != OpKind::Input && is_narrow(shape(records)) && axis < order.rank();
    for (int later = axis + 1; later < order.rank(); ++later) fits &= order[later] == later - 1;
    return fits ? axis : -1;
  }

  Dims shapes[Size][forms];  ///< Of a part in each form. The recording knows more of them than the types do.
  bool is_needed[Size][forms]{};
  int result_forms[Size]{};
  bool applies = false;

 private:
  /// Whether there are many records of a few parts.
  static constexpr bool is_narrow(const Dims& shape) {
    const int last = shape.rank() - 1;
    return last > 0 && short_rank(shape) == 1 && 1 < shape[last] && shape[last] <= max_short_extent;
  }

  /// False if the step is sure to fail.
  constexpr bool infer(int step) {
    const TapeStep& op = tape_.steps[step];
    Dims known = *op.shape;
    if (op.operands.count > 0 && op.like < 0) {
      TapeList<Dims> inputs;
      for (const int operand : tape_.operands_of(step)) inputs.push_back(shape(operand));
      const Inferred inferred =
          op.def->shape({Span<const Dims>(&inputs[0], inputs.size()), tape_.parameters_of(step), op.output});
      if (!inferred.ok()) return false;
      known = merged(inferred.shape, known);
    }
    for (int form = 0; form <= short_rank(known); ++form)
      shapes[step][form] = form == 0 ? known : leading(known, form);
    return true;
  }

  /// Whether each part of a step comes from other parts of an operand than the one of its own number. It is
  /// not worth unrolling a wide axis only to broadcast or reduce along it.
  constexpr bool crosses(int step, int form, int operand) const {
    const int own = parts(operand, form_of(operand, step, form));
    const OpKind kind = tape_.steps[step].kind;
    if (kind == OpKind::Map || kind == OpKind::Reduce) {
      bool are_few = true;
      for (const std::int64_t extent :
           kind == OpKind::Map ? short_shape(step, form) : short_shape(operand, form_of(operand, step, form)))
        are_few &= extent <= max_short_extent;
      return are_few && own != parts(step, form);
    }
    return own > 1 || parts(step, form) > 1;
  }

  /// The form of the operands from which a form of a step can be computed part by part, if any.
  constexpr int find_rule(int step, int form) const {
    const TapeStep& op = tape_.steps[step];
    const Span<const int> operands = tape_.operands_of(step);
    if (operands.empty() || op.like >= 0 || !shape(step).has_rank()) return no_rule;
    if (form == 0 && axis_of_planes(step) >= 0) return 1;
    const Dims& first = shape(operands[0]);
    const int from = op.kind == OpKind::Map || folds_each_part(step, form)
                         ? form
                         : first.rank() - shape(step).rank() + form;
    for (const int operand : operands) {
      const Dims& own = shape(operand);
      if (!own.has_rank() || from < 0 || short_rank(own) < lesser(from, own.rank())) return no_rule;
    }
    return from + form > 0 && suits(step, form, from) ? from : no_rule;
  }

  constexpr bool suits(int step, int form, int from) const {
    const Span<const int> operands = tape_.operands_of(step);
    const int rank = shape(operands[0]).rank() - from;
    if (tape_.steps[step].kind == OpKind::Map) return true;
    if (tape_.steps[step].kind == OpKind::View) return within_record(step, form, from).strides.has_rank();
    switch (rules_[step].kind) {
      case PartRule::Kind::Fold:
        return folds_each_part(step, form);
      case PartRule::Kind::FoldsFew:
      case PartRule::Kind::PlainFold: {
        if (folds_each_part(step, form)) return true;
        const int terms = parts(operands[0], from) / parts(step, form);
        return (folded_axes(step) & ((AxisSet{1} << rank) - 1)) == 0 &&
               (rules_[step].kind == PartRule::Kind::PlainFold || (terms > 1 && terms <= max_short_extent));
      }
      case PartRule::Kind::Stack:
      case PartRule::Kind::Concat:
        return joined_axis(step) < form;
      case PartRule::Kind::Product:  // Of many pairs of records, or of many vectors by one small matrix.
        if (form == 2)
          return from == 2 && parts(step, 2) <= max_record_parts &&
                 parts(operands[0], 2) <= max_record_parts && parts(operands[1], 2) <= max_record_parts;
        return form == 1 && from == 1 && operands[0] != operands[1] && tape_.parameters_of(step)[0][0] == 0 &&
               shape(operands[1]).rank() == 2 && short_rank(shape(operands[1])) == 2;
      default:
        return false;
    }
  }

  const Recording& tape_;
  const std::array<PartRule, Size>& rules_;
  int source_forms_[Size][forms]{};
};

}  // namespace fuseflow::detail
