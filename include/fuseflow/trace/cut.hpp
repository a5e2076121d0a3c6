// Cuts a recording into pieces, at compile time. Each piece becomes one kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/trace/parts.hpp"

namespace fuseflow::detail {

constexpr bool have_same_entries(auto first, auto second) {
  bool same = first.size() == second.size();
  for (std::size_t i = 0; same && i < first.size(); ++i) same = first[i] == second[i];
  return same;
}

/// Whether two steps are the same op, with the same known parameters.
constexpr bool are_alike(const Recording& tape, int a, int b) {
  return tape.steps[a].key == tape.steps[b].key && tape.steps[a].like < 0 && tape.steps[b].like < 0 &&
         have_same_entries(tape.parameters_of(a), tape.parameters_of(b));
}

/// Whether two steps are results of one loop.
constexpr bool share_a_loop(const Recording& tape, int a, int b) {
  return tape.steps[b].loop_result >= 0 && are_alike(tape, a, b) &&
         have_same_entries(tape.operands_of(a), tape.operands_of(b));
}

/// A bit for each result of a loop that is among these steps.
constexpr std::uint64_t loop_results(const Recording& tape, Span<const int> steps) {
  std::uint64_t bits = 0;
  for (const int step : steps) bits |= std::uint64_t{1} << tape.steps[step].loop_result;
  return bits;
}

/// Says which steps are the outputs of pieces. The other elementwise steps are part of each piece that uses
/// them.
template <int Size>
class Cut {
 public:
  /// With `groups`, stored values that have much in common come from one piece, and so do such reductions.
  constexpr Cut(const Recording& tape, bool groups) {
    Facts facts[Size]{};
    Budget budgets[Size]{};
    for (int step = 0; step < Size; ++step) facts[step] = learn(tape, step, facts);
    for (const int result : tape.results) facts[result].is_result = true;

    for (int step = Size - 1; step >= 0; --step) {
      const TapeStep& op = tape.steps[step];
      head[step] = inlined;
      if (op.kind == OpKind::Input || op.kind == OpKind::Constant) continue;
      const Facts& self = facts[step];
      if (self.user == nobody && !self.is_result) continue;  // Only its shape is needed.
      int piece = self.user;
      const int loop = op.loop_result >= 0 ? piece_of_loop(tape, step, self) : nobody;
      if (op.kind != OpKind::Map || op.fallible || loop != nobody || self.is_result || self.is_stored ||
          self.is_broadcast || gains_lanes(tape, self) || !can_join(self, op, budgets)) {
        piece = head[step] = loop != nobody                    ? loop
                             : is_stored_with_next(tape, step) ? head[step + 1]
                             : !groups                         ? step
                             : op.kind == OpKind::Reduce       ? folds_for(tape, step, facts, budgets)
                                                               : group_for(tape, step, facts, budgets);
        budgets[piece].operands += 1;
        budgets[piece].outputs += 1;
        budgets[piece].spanning |= facts[tape.operands_of(step)[0]].spanning;
        if (piece == step) ++pieces;
      }
      if (piece >= 0) budgets[piece].steps += 1;
      const int due = op.kind == OpKind::View ? (self.due - 1) | 1
                      : head[step] == inlined ? self.due
                                              : 2 * piece;
      for (const int operand : tape.operands_of(step)) {
        if (piece >= 0 && facts[operand].user != piece)
          budgets[piece].add(tape.steps[operand].kind, facts[operand]);
        facts[operand].is_stored |= op.kind == OpKind::Call || op.kind == OpKind::View;
        facts[operand].is_widened |= op.kind == OpKind::Map && op.operands.count == 1 &&
                                     dtype_size(op.dtype) >= 4 * facts[operand].widest;
        facts[operand].is_broadcast |= facts[operand].is_expensive && is_smaller(tape, operand, step, facts);
        const Run together = loaded_with(tape, operand);
        for (Facts& used : Span(facts + together.first, together.count)) {
          used.user = used.user == nobody || used.user == piece ? piece : several;
          used.due = lesser(used.due, due);
        }
      }
    }
    put_in_order(tape, facts);
  }

  static constexpr int inlined = -1;

  /// For the output of a piece, that piece's last step.
  int head[Size]{};
  int pieces = 0;
  int order[Size]{};  ///< The last step of each piece, in the order to run them.

 private:
  static constexpr int nobody = -1;
  static constexpr int several = -2;

  /// Up to this many cheap ops cost less to repeat in each piece than to store.
  static constexpr int repeatable_ops = 2;

  struct Facts {
    int ops = 0;                 ///< How many cheap elementwise ops it takes, up to a limit.
    bool is_expensive = false;   ///< Whether a costly elementwise op goes into it.
    bool has_loop = false;       ///< Whether a loop does. Its kernel must never run on unused operands.
    bool is_reduced = false;     ///< Whether it comes from nothing but reductions and scalars.
    std::uint64_t sources = 0;   ///< A hash of the arrays that it comes from elementwise.
    std::uint64_t spanning = 0;  ///< Of those that have its shape.
    int widest = 0;              ///< The size of the widest dtype on the way from its sources.
    bool is_result = false;
    bool is_widened = false;    ///< Whether it is cast to a dtype at least four times as wide as that.
    bool is_stored = false;     ///< Whether a View or a Call takes it.
    bool is_broadcast = false;  ///< Whether it is expensive, and a larger value repeats it.
    int user = nobody;          ///< The piece that uses it.

    /// Twice the last step of the first kernel that needs it, less one if that takes a view of it.
    int due = 2 * Size;
  };

  /// Upper bounds on a piece's size, which must suit a kernel and the compilers' limits on folds.
  struct Budget {
    constexpr void add(OpKind kind, const Facts& used) {
      if (kind == OpKind::Constant || kind == OpKind::Input) steps += 1;
      if (kind == OpKind::Map && used.ops <= repeatable_ops) steps += 2 * used.ops;
      if (kind != OpKind::Constant)
        operands += kind == OpKind::Map && used.ops <= repeatable_ops ? 3 * used.ops + 1 : 1;
    }

    constexpr bool has_room() const { return operands + 24 <= max_kernel_operands && steps + operands < 200; }

    int operands = 0;
    int steps = 0;
    int outputs = 0;
    std::uint64_t spanning = 0;  ///< That of all that it folds.
  };

  static constexpr Facts learn(const Recording& tape, int step, const Facts* facts) {
    const TapeStep& op = tape.steps[step];
    const bool is_scalar = op.shape->rank() == 0;
    Facts self{.is_reduced = op.kind == OpKind::Reduce || is_scalar, .widest = dtype_size(op.dtype)};
    if (op.kind != OpKind::Map) {
      self.spanning = self.sources = is_scalar ? 0 : std::uint64_t{1} << loaded_with(tape, step).first % 64;
      return self;
    }
    self = {.ops = 1,
            .is_expensive = op.def->costly,
            .has_loop = op.loop_result >= 0,
            .is_reduced = true,
            .widest = self.widest};
    for (const int operand : tape.operands_of(step)) {
      self.ops = lesser(self.ops + facts[operand].ops, repeatable_ops + 1);
      self.is_expensive |= facts[operand].is_expensive;
      self.has_loop |= facts[operand].has_loop;
      self.is_reduced &= facts[operand].is_reduced;
      self.sources |= facts[operand].sources;
      self.spanning |= *tape.steps[operand].shape == *op.shape ? facts[operand].spanning : 0;
      self.widest = greater_of(self.widest, facts[operand].widest);
    }
    return self;
  }

  /// Whether `user` probably broadcasts `step`. Scalars do not count, as kernels compute them only once.
  static constexpr bool is_smaller(const Recording& tape, int step, int user, const Facts* facts) {
    const Dims& shape = *tape.steps[step].shape;
    if (shape.rank() == 0 || tape.steps[user].kind != OpKind::Map) return false;
    return shape != *tape.steps[user].shape || (facts[step].is_reduced && !facts[user].is_reduced);
  }

  /// A kernel has as many lanes as suit its widest step, so work on bytes before a wide total goes apart.
  static constexpr bool gains_lanes(const Recording& tape, const Facts& self) {
    return self.is_widened && self.ops > 1 && self.user >= 0 && tape.steps[self.user].kind == OpKind::Reduce;
  }

  static constexpr bool can_join(const Facts& self, const TapeStep& op, Budget* budgets) {
    if (self.user == several) return !op.def->costly && self.ops <= repeatable_ops;
    const bool has_its_room = self.ops <= repeatable_ops;  // The budget has counted its operands already.
    if (!has_its_room && !budgets[self.user].has_room()) return false;
    budgets[self.user].operands -= has_its_room ? 3 * self.ops + 1 : 1;
    return true;
  }

  /// The results of a loop come from one piece, in order, so that it runs once. A lone one needs none.
  constexpr int piece_of_loop(const Recording& tape, int step, const Facts& self) const {
    for (int other = step + 1; other < Size; ++other) {
      if (head[other] == inlined || !share_a_loop(tape, step, other)) continue;
      const bool follows = tape.steps[other].loop_result > tape.steps[step].loop_result;
      return follows && 2 * head[other] <= self.due ? head[other] : step;
    }
    for (int other = 0; other < step; ++other) {
      if (share_a_loop(tape, step, other)) return step;
    }
    return nobody;
  }

  /// The piece of a later step that this one can come from too, or else itself. Values of the same sources
  /// have one shape. Those that are stored anyway need only be likely to.
  constexpr int group_for(const Recording& tape, int step, const Facts* facts, const Budget* budgets) const {
    const auto may_group = [&](int member) {
      return tape.steps[member].kind == OpKind::Map && !tape.steps[member].fallible &&
             !facts[member].is_broadcast && !facts[member].has_loop;
    };
    const Facts& self = facts[step];
    const bool is_record = tape.steps[step].output > 0;
    for (int other = step + 1; other < Size && 2 * other <= self.due && may_group(step); ++other) {
      const Facts& with = facts[other];
      const bool are_stored = (self.is_result || self.is_stored) && (with.is_result || with.is_stored);
      if (head[other] == other && may_group(other) && budgets[other].has_room() &&
          (are_stored ? (self.sources & with.sources) != 0 : self.sources == with.sources) &&
          self.is_reduced == with.is_reduced && *tape.steps[other].shape == *tape.steps[step].shape &&
          (!is_record || tape.steps[step].output < max_short_extent))
        return other;
    }
    return step;
  }

  /// The piece of a later reduction of the same kind that reads the same elements, or else this one itself.
  constexpr int folds_for(const Recording& tape, int step, const Facts* facts, const Budget* budgets) const {
    const int own = tape.operands_of(step)[0];
    for (int other = step + 1; other < Size && 2 * other < facts[step].due; ++other) {
      if (head[other] != other || !are_alike(tape, step, other)) continue;
      const int with = tape.operands_of(other)[0];
      if (budgets[other].outputs < max_record_parts && budgets[other].has_room() &&
          *tape.steps[own].shape == *tape.steps[with].shape && !facts[own].has_loop &&
          !facts[with].has_loop &&
          (facts[own].sources == facts[with].sources || (facts[own].spanning & budgets[other].spanning) != 0))
        return other;
    }
    return step;
  }

  /// A view comes just before the first piece that reads it, which is after any group that makes its operand.
  constexpr void put_in_order(const Recording& tape, const Facts* facts) {
    int views[Size]{};
    int view_count = 0;
    int next = 0;
    for (int step = 0; step <= Size; ++step) {
      if (step < Size && head[step] != step) continue;
      if (step < Size && tape.steps[step].kind == OpKind::View) {
        views[view_count++] = step;
        continue;
      }
      int kept = 0;
      for (const int view : Span(views, view_count))
        (facts[view].due <= 2 * step ? order[next++] : views[kept++]) = view;
      view_count = kept;
      if (step < Size) order[next++] = step;
    }
  }
};

/// The steps of one piece, in order.
template <int Size>
struct Body {
  constexpr Body(const Recording& tape, const Cut<Size>& cut, int head) {
    bool needed[Size]{};
    const bool computes_inline =
        tape.steps[head].kind == OpKind::Map || tape.steps[head].kind == OpKind::Reduce;
    for (int step = head; step >= 0; --step) {
      const bool is_output = cut.head[step] == head;
      needed[step] |= is_output;
      is_input[step] = !is_output && (!computes_inline || cut.head[step] != cut.inlined ||
                                      tape.steps[step].kind == OpKind::Input);
      if (!needed[step] || is_input[step]) continue;
      for (const int operand : tape.operands_of(step)) needed[operand] = true;
    }
    if (computes_inline) add_whole_records(tape, cut, head, needed);
    for (int step = 0; step <= head; ++step) {
      if (!needed[step]) continue;
      position[step] = size;
      steps[size++] = step;
      if (is_input[step]) argument[step] = input_count, inputs[input_count++] = step;
      if (cut.head[step] == head) outputs[output_count++] = step;
    }
  }

  int steps[Size]{};
  int size = 0;
  int inputs[Size]{};
  int input_count = 0;
  int outputs[Size]{};
  int output_count = 0;

  // For each step of the recording.
  bool is_input[Size]{};
  int position[Size]{};
  int argument[Size]{};
  bool is_in_record[Size]{};  ///< Whether it is an input that is loaded with the other parts of its record.

 private:
  /// Adds the parts that are not used, as long as the kernel has room for them.
  constexpr void add_whole_records(const Recording& tape, const Cut<Size>& cut, int head, bool* needed) {
    int operands = 0;
    for (int step = 0; step <= head; ++step)
      operands += needed[step] && (is_input[step] || cut.head[step] == head) ? 1 : 0;
    for (int step = 0; step < head; ++step) {
      const Run record = loaded_with(tape, step);
      if (!needed[step] || record.count == 1 || is_in_record[step]) continue;
      int missing = 0;
      for (const bool is_needed : Span(needed + record.first, record.count)) missing += is_needed ? 0 : 1;
      if (operands + missing > max_kernel_operands) continue;
      operands += missing;
      for (int part = record.first; part < record.first + record.count; ++part)
        needed[part] = is_in_record[part] = true;
    }
  }
};

}  // namespace fuseflow::detail
