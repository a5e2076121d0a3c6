// Sums of products over named axes: einsum and tensordot.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <utility>

#include "fuseflow/engine/attention.hpp"
#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// In a term of an equation, stands for "...".
inline constexpr std::int64_t ellipsis_label = -1;

constexpr bool has_label(const Dims& term, std::int64_t wanted) {
  for (const std::int64_t label : term) {
    if (label == wanted) return true;
  }
  return false;
}

/// An equation such as "ij,jk->ik", with each term as a list of its letters.
struct Equation {
  constexpr Equation(const Dims& only, const Dims& result) : terms{only, {}, result} {}
  constexpr Equation(const Dims& first, const Dims& second, const Dims& result)
      : terms{first, second, result}, operands(2) {}

  /// Reads the op's parameter.
  constexpr explicit Equation(const Dims& packed) {
    const ShortText spelt(packed);
    int at = 0;
    for (std::string_view rest = spelt.view(); is_valid && !rest.empty();) {
      const char letter = rest[0];
      const std::size_t length = rest.starts_with("...") ? 3 : rest.starts_with("->") ? 2 : 1;
      if (length == 2 || letter == ',') {
        const int next = length == 2 ? 2 : 1;
        is_valid = at < next;
        operands += length == 2 ? 0 : 1;
        at = next;
      } else if (letter != ' ') {
        add(at, length == 3 ? ellipsis_label : letter);
      }
      rest.remove_prefix(length);
    }
    is_valid &= at == 2;
  }

  constexpr Dims packed() const {
    ShortText spelt;
    for (std::size_t at = 0; at < 3; ++at) {
      spelt += at == 2 ? "->" : at == 1 && operands == 2 ? "," : "";
      for (const std::int64_t label : terms[at]) {
        const auto letter = static_cast<char>(label);
        spelt += label == ellipsis_label ? "..." : std::string_view(&letter, 1);
      }
    }
    return spelt.packed();
  }

  Dims terms[3];  ///< Those of the two operands and of the result. A missing operand is a scalar.
  std::size_t operands = 1;
  bool is_valid = true;

 private:
  constexpr void add(int at, std::int64_t label) {
    const bool is_letter = (label | ' ') >= 'a' && (label | ' ') <= 'z';
    const bool is_defined = at < 2 || has_label(terms[0], label) || has_label(terms[1], label);
    is_valid = terms[at].rank() < max_rank &&
               (label == ellipsis_label ? !has_label(terms[at], label) : is_letter && is_defined);
    if (is_valid) terms[at].push_back(label);
  }
};

/// The axes of an Einstein sum. A label is a letter, or for the broadcast axes their place from the right.
struct Labels {
  static constexpr int limit = 128;

  /// The operands' ranks are known.
  constexpr Labels(Span<const Dims> operands, const Equation& equation) {
    const auto& terms = equation.terms;
    for (std::int64_t& extent : extents) extent = dyn;
    int broadcast = 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const int open = operands[i].rank() - terms[i].rank() + 1;
      if (has_label(terms[i], ellipsis_label) ? open < 0 : open != 1) {
        problem = "an operand does not have the axes that the equation names";
        return;
      }
      if (has_label(terms[i], ellipsis_label)) broadcast = greater_of(broadcast, open);
      of[i] = spelt(terms[i], open);
      for (int axis = 0; axis < of[i].rank(); ++axis) note(of[i][axis], operands[i][axis]);
    }
    if (broadcast > 0 && !has_label(terms[2], ellipsis_label)) problem = "the result needs an ellipsis too";
    if (terms[2].rank() - 1 + broadcast > max_rank) problem = "the result would have too many axes";
    if (problem == nullptr) of[2] = spelt(terms[2], broadcast);
  }

  static constexpr Dims spelt(const Dims& term, int open) {
    Dims labels;
    for (const std::int64_t label : term) {
      for (int place = open - 1; label == ellipsis_label && place >= 0; --place) labels.push_back(place);
      if (label != ellipsis_label) labels.push_back(label);
    }
    return labels;
  }

  constexpr void note(std::int64_t label, std::int64_t extent) {
    Dims known{is_seen[label] ? extents[label] : extent};
    is_seen[label] = true;
    if (label < max_rank ? !broadcast_into(known, {extent}) : !may_equal(known[0], extent))
      problem = "the extents of one label differ";
    extents[label] = label < max_rank ? known[0] : greater_of(known[0], extent);
  }

  constexpr Dims shape_of(const Dims& labels) const {
    Dims shape;
    for (const std::int64_t label : labels) shape.push_back(extents[label]);
    return shape;
  }

  /// Operand `number`, or the result, along these labels. A label that it repeats takes its diagonal.
  RawView along(const Dims& labels, std::size_t number, const RawView& view) const {
    Dims strides = Dims::filled(labels.rank(), 0);
    for (int i = 0; i < labels.rank(); ++i) {
      for (int axis = 0; axis < of[number].rank(); ++axis)
        strides[i] += of[number][axis] == labels[i] && view.shape[axis] != 1 ? view.strides[axis] : 0;
    }
    return {view.dtype, view.data, shape_of(labels), strides};
  }

  Dims of[3];
  std::int64_t extents[limit] = {};
  bool is_seen[limit] = {};
  const char* problem = nullptr;
};

/// An Einstein sum of two operands as products of matrices. Each group has the labels of one axis of those.
struct Contraction : Labels {
  Contraction(Span<const Dims> operands, const Dims& equation) : Labels(operands, Equation(equation)) {
    for (std::int64_t label = 0; label < limit; ++label) {
      const bool in_first = has_label(of[0], label);
      const bool in_second = has_label(of[1], label);
      if (in_first || in_second)
        (!has_label(of[2], label) ? summed
         : !in_second             ? rows
         : !in_first              ? columns
                                  : batch)
            .push_back(label);
    }
  }

  /// Operand `number`, or the result, with the axes of its batch, its rows and its columns in turn.
  RawView stacked(std::size_t number, const RawView& view) const {
    return along(joined_shape(joined_shape(batch, outer(number)).shape, inner(number)).shape, number, view);
  }

  /// Its shape with one axis for each of those.
  Dims stack_shape(std::size_t number) const {
    return {shape_of(batch).num_elements(), shape_of(outer(number)).num_elements(),
            shape_of(inner(number)).num_elements()};
  }

  /// The same in place, if a product can take it so. Otherwise it is row-major, and has no `data`.
  RawView matrices(std::size_t number, const RawView& view) const {
    const Dims shape = stack_shape(number);
    const RawView whole = stacked(number, view);
    if (is_row_major(whole.shape, whole.strides))
      return {view.dtype, view.data, shape, row_major_strides(shape)};
    const Dims strides{merged_stride(along(batch, number, view)),
                       merged_stride(along(outer(number), number, view)),
                       merged_stride(along(inner(number), number, view))};
    const bool fits = number < 2 && strides[0] >= 0 && lesser(strides[1], strides[2]) == 1;
    return {view.dtype, fits ? view.data : nullptr, shape, fits ? strides : row_major_strides(shape)};
  }

  /// Swaps the operands if the product would otherwise have to be transposed. Returns whether it did.
  bool put_last_axis_in_columns() {
    if (of[2].rank() == 0 || !has_label(rows, of[2][of[2].rank() - 1]) || columns.rank() == 0) return false;
    std::swap(of[0], of[1]);
    std::swap(rows, columns);
    return true;
  }

  Dims batch, rows, columns, summed;

 private:
  /// The stride of all of a view's axes as one, or -1 if they have none.
  static std::int64_t merged_stride(const RawView& view) {
    std::int64_t stride = 0, count = 1;
    for (int axis = view.shape.rank() - 1; axis >= 0; count *= view.shape[axis--]) {
      if (view.shape[axis] == 1) continue;
      if (count == 1) stride = view.strides[axis];
      if (view.strides[axis] != stride * count) return -1;
    }
    return stride;
  }

  const Dims& outer(std::size_t number) const { return number == 1 ? summed : rows; }
  const Dims& inner(std::size_t number) const { return number == 0 ? summed : columns; }
};

/// Lays both operands out as stacks of matrices, and multiplies those.
struct EinsumOp : DenseOp {
  static constexpr std::string_view type = "Einsum";
  static constexpr std::string_view signature = "T*N -> T";
  static constexpr std::array parameters{text_attr("equation")};
  static constexpr DeviceKind device_kind = DeviceKind::Einsum;

  template <class T>
  static constexpr bool accepts = BatchMatMulV2Op::accepts<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    if (!args.parameters[0].has_rank()) return Dims::unknown();
    const Equation equation(args.parameters[0]);
    if (!equation.is_valid || equation.operands != args.inputs.size())
      return "expected an equation such as 'ij,jk->ik', with a term for each of one or two operands";
    const Dims& result = equation.terms[2];
    if (!all_known(args.inputs))
      return has_label(result, ellipsis_label) ? Dims::unknown() : same_rank(result);
    const Labels labels(args.inputs, equation);
    int count = 0;
    for (const bool is_seen : labels.is_seen) count += is_seen ? 1 : 0;
    if (count > max_rank) return "the equation has more than 12 distinct axes";
    return labels.problem != nullptr ? labels.problem : Inferred(labels.shape_of(labels.of[2]));
  }

  static constexpr auto add_group = &add_attention;

  static AxisLabels axis_labels(Span<const Dims> operands, Span<const Dims> equation) {
    const Labels labels(operands, Equation(equation[0]));
    return {{labels.of[0], labels.of[1], labels.of[2]}};
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    const T one(1);
    contract<T>(call, call.inputs[0],
                call.inputs.size() == 2 ? call.inputs[1] : RawView(dtype_of<T>, &one, {}, {}));
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto operands) {
    Equation equation(op.list("equation"));
    auto& [first, second, result] = equation.terms;
    // Unless the result has an ellipsis, any other stands for no axes.
    for (Dims* term : {&first, &second}) {
      for (int at = 0; at < term->rank() && !has_label(result, ellipsis_label); ++at) {
        if ((*term)[at] == ellipsis_label) *term = without_axes(*term, AxisSet{1} << at);
      }
    }
    const auto a = operands.front();
    const auto b = operands.back();
    if (operands.size() == 1) {
      operands.front() = differentiate(op, dy, result, a, first, second);
    } else {
      operands.front() = differentiate(op, dy, result, a, first, second, b);
      operands.back() = differentiate(op, dy, result, b, second, first, a);
    }
    return operands;
  }

 private:
  template <class T>
  static void contract(const Call& call, const RawView& first, const RawView& second) {
    const Dims shapes[] = {first.shape, second.shape};
    Contraction groups(shapes, call.parameters[0]);
    const bool swaps = groups.put_last_axis_in_columns();
    const RawView tensors[] = {swaps ? second : first, swaps ? first : second, call.output};
    RawView stacks[] = {groups.matrices(0, tensors[0]), groups.matrices(1, tensors[1]),
                        groups.matrices(2, tensors[2])};
    const auto copy_for = [](const RawView& stack) {
      return Scratch(stack.data != nullptr ? 0 : bytes_of({&stack, 1}));
    };
    const Scratch copies[] = {copy_for(stacks[0]), copy_for(stacks[1]), copy_for(stacks[2])};
    const auto copy_of = [&](std::size_t i) {
      const Dims shape = groups.stacked(i, tensors[i]).shape;
      return RawView(dtype_of<T>, copies[i].data(), shape, row_major_strides(shape));
    };
    for (std::size_t i = 0; i < 3; ++i) {
      if (copies[i].data() == nullptr) continue;
      stacks[i].data = copies[i].data();
      if (i < 2) copy_elements(groups.stacked(i, tensors[i]), copy_of(i));
    }
    if (groups.batch.rank() + groups.rows.rank() + groups.columns.rank() != call.output.shape.rank())
      clear(call.output);  // It gets only a diagonal.
    const Dims flags[] = {{0}, {0}};
    BatchMatMulV2Op::run<T>({{stacks, 2}, stacks[2], flags, 0, call.workers});
    if (copies[2].data() != nullptr) copy_elements(copy_of(2), groups.stacked(2, call.output));
  }

  /// The gradient of `x`, whose term is `own`. It works on the distinct axes of `x`, with those that
  /// broadcast in front. `partners` is the other operand if there is one, and `other` its term.
  static constexpr auto differentiate(const auto& op, const auto& dy, const Dims& result, const auto& x,
                                      const Dims& own, const Dims& other, const auto&... partners) {
    const auto sum = [&](const Equation& equation, const auto& first, const auto&... second) {
      if (equation.operands == 1 && equation.terms[0] == equation.terms[2]) return assume(first);
      return assume(emit_op<EinsumOp>(op, std::tuple(equation.packed()), first, second...));
    };
    const Dims lead = has_label(result, ellipsis_label) ? Dims{ellipsis_label} : Dims{};
    Dims plain = has_label(own, ellipsis_label) ? lead : Dims{};
    Dims whole = lead;
    Dims shared = lead;
    for (const std::int64_t label : own) {
      if (label == ellipsis_label || has_label(whole, label)) continue;
      plain.push_back(label);
      whole.push_back(label);
      if (has_label(result, label) || has_label(other, label)) shared.push_back(label);
    }
    const auto like = sum({own, plain}, x);
    auto part = sum(sizeof...(partners) > 0 ? Equation(result, other, shared) : Equation(result, shared), dy,
                    partners...);
    if (shared != whole) part = sum({shared, plain, whole}, part, ones_like(like));
    if (lead.rank() > 0) part = assume(op.summed_to(part, like));
    return sum({plain, own}, part);
  }
};

/// A string literal as a template argument.
template <std::size_t Size>
struct Spelt {
  constexpr Spelt(const char (&literal)[Size]) {
    for (std::size_t i = 0; i < Size; ++i) letters[i] = literal[i];
  }

  char letters[Size] = {};
};

constexpr Dims packed_equation(std::string_view equation) {
  if (equation.size() > ShortText::capacity)
    fail(Code::InvalidArgument, "einsum: an equation may have at most 96 characters");
  return (ShortText() += equation).packed();
}

template <Spelt Text>
struct EquationTag {
  static constexpr Dims dims = packed_equation(Text.letters);
};

template <class Packed, class A, class... B>
constexpr auto einstein_sum(Naming naming, const Packed& equation, const A& a, const B&... b) {
  static_assert(sizeof...(B) <= 1, "fuseflow: einsum takes one or two tensors");
  (check_same_dtype<A, B>(), ...);
  return record<EinsumOp>(naming, std::tuple(equation), a, b...);
}

/// The equation of a `tensordot`. An axis that is out of range gives one that the op refuses.
template <class A, class B, class AxesA, class AxesB>
struct DotEquation {
  static constexpr Dims dims = [] {
    Dims first, second, result;
    const ChosenAxes own(AxesA::dims, A::rank), other(AxesB::dims, B::rank);
    if (own.problem != nullptr || other.problem != nullptr || AxesA::dims.rank() != AxesB::dims.rank() ||
        A::rank + B::rank - AxesA::dims.rank() > max_rank)
      return Dims{};
    for (int axis = 0; axis < A::rank; ++axis) first.push_back('a' + axis);
    for (int axis = 0; axis < B::rank; ++axis) second.push_back('A' + axis);
    for (int pair = 0; pair < AxesA::dims.rank(); ++pair)
      second[normalized_axis(AxesB::dims[pair], B::rank)] =
          first[normalized_axis(AxesA::dims[pair], A::rank)];
    result = joined_shape(without_axes(first, own.set), without_axes(second, other.set)).shape;
    return Equation(first, second, result).packed();
  }();
};

/// `Count` axes in a row, from `First` on.
template <int First, int Count>
struct AxisRun {
  static constexpr Dims dims = [] {
    Dims run;
    for (int axis = First; axis < First + Count; ++axis) run.push_back(axis);
    return run;
  }();
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// The sum that an equation such as "bij,bjk->bik" spells. "..." stands for axes that broadcast.
template <Symbolic A, Symbolic B>
constexpr auto einsum(std::string_view equation, const A& a, const B& b, OpOptions options = {}) {
  return detail::einstein_sum({options.name, "einsum"}, detail::packed_equation(equation), a, b);
}

/// The same for one operand: "ii->" is a trace.
template <Symbolic A>
constexpr auto einsum(std::string_view equation, const A& a, OpOptions options = {}) {
  return detail::einstein_sum({options.name, "einsum"}, detail::packed_equation(equation), a);
}

/// With the equation as a template argument, the result's type knows its shape: `einsum<"ij,j->i">(a, b)`.
template <detail::Spelt Equation, Symbolic A, Symbolic B>
constexpr auto einsum(const A& a, const B& b, OpOptions options = {}) {
  return detail::einstein_sum({options.name, "einsum"}, detail::EquationTag<Equation>{}, a, b);
}

template <detail::Spelt Equation, Symbolic A>
constexpr auto einsum(const A& a, OpOptions options = {}) {
  return detail::einstein_sum({options.name, "einsum"}, detail::EquationTag<Equation>{}, a);
}

/// The sum of products over pairs of axes: `tensordot(a, b, axes<1>, axes<0>)` is a matrix product. The
/// result has the other axes of `a`, and then those of `b`. The types must know the ranks.
template <Symbolic A, Symbolic B, detail::Tag AxesA, detail::Tag AxesB>
constexpr auto tensordot(const A& a, const B& b, AxesA /*of_a*/, AxesB /*of_b*/, OpOptions options = {}) {
  using Equation = detail::DotEquation<shape_t<A>, shape_t<B>, AxesA, AxesB>;
  static_assert(shape_t<A>::rank >= 0 && shape_t<B>::rank >= 0 && Equation::dims.rank() > 0,
                "fuseflow: tensordot needs tensors of known ranks, as many distinct axes of one as of the "
                "other, and at most 12 axes in all");
  return detail::einstein_sum({options.name, "tensordot"}, Equation{}, a, b);
}

/// Over the last `Count` axes of `a` and the first of `b`.
template <int Count, Symbolic A, Symbolic B>
constexpr auto tensordot(const A& a, const B& b, OpOptions options = {}) {
  return fuseflow::tensordot(a, b, detail::AxisRun<-Count, Count>{}, detail::AxisRun<0, Count>{}, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
