// Cuts a recording into pieces, at compile time. Each piece becomes one kernel.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/trace/trace.hpp"

namespace fuseflow::detail {

/// Says which steps are the outputs of pieces. The other elementwise steps are part of each piece that uses
/// them.
template <int Size>
class Cut {
 public:
  /// With `groups`, results that have much in common come from one piece.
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
      if (op.kind != OpKind::Map || op.fallible || self.is_result || self.stands_alone ||
          !can_join(self, op, budgets)) {
        const bool may_group =
            groups && self.is_result && op.kind == OpKind::Map && !op.fallible && !self.stands_alone;
        piece = head[step] = may_group ? group_for(tape, step, facts, budgets) : step;
        budgets[piece].operands += 1;
        if (piece == step) ++pieces;
      }
      if (piece >= 0) budgets[piece].steps += 1;
      for (const int operand : tape.operands_of(step)) {
        Facts& used = facts[operand];
        if (piece >= 0 && used.user != piece) budgets[piece].add(tape.steps[operand].kind, used);
        used.user = used.user == nobody || used.user == piece ? piece : several;
        used.stands_alone |= op.kind == OpKind::Call || op.kind == OpKind::View ||
                             (used.is_dear && is_smaller(tape, operand, step, facts));
      }
    }
  }

  static constexpr int inlined = -1;

  /// For the output of a piece, that piece's last step.
  int head[Size]{};
  int pieces = 0;

 private:
  static constexpr int nobody = -1;
  static constexpr int several = -2;

  /// Up to this many cheap ops cost less to repeat in each piece than to store.
  static constexpr int repeatable_ops = 2;

  struct Facts {
    int ops = 0;                ///< How many cheap elementwise ops it takes, up to a limit.
    bool is_dear = false;       ///< Whether a costly elementwise op goes into it.
    bool is_reduced = false;    ///< Whether it comes from nothing but reductions and scalars.
    std::uint64_t sources = 0;  ///< A hash of the arrays that it comes from elementwise.
    bool is_result = false;
    bool stands_alone = false;
    int user = nobody;  ///< The piece that uses it.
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
  };

  static constexpr Facts learn(const Recording& tape, int step, const Facts* facts) {
    const TapeStep& op = tape.steps[step];
    const bool is_scalar = op.shape->rank() == 0;
    Facts self{.is_reduced = op.kind == OpKind::Reduce || is_scalar};
    if (op.kind != OpKind::Map) {
      self.sources = is_scalar ? 0 : std::uint64_t{1} << step % 64;
      return self;
    }
    self = {.ops = 1, .is_dear = op.def->costly, .is_reduced = true};
    for (const int operand : tape.operands_of(step)) {
      self.ops = lesser(self.ops + facts[operand].ops, repeatable_ops + 1);
      self.is_dear |= facts[operand].is_dear;
      self.is_reduced &= facts[operand].is_reduced;
      self.sources |= facts[operand].sources;
    }
    return self;
  }

  /// Whether `user` probably broadcasts `step`. Scalars do not count, as kernels compute them only once.
  static constexpr bool is_smaller(const Recording& tape, int step, int user, const Facts* facts) {
    const Dims& shape = *tape.steps[step].shape;
    if (shape.rank() == 0 || tape.steps[user].kind != OpKind::Map) return false;
    return shape != *tape.steps[user].shape || (facts[step].is_reduced && !facts[user].is_reduced);
  }

  static constexpr bool can_join(const Facts& self, const TapeStep& op, Budget* budgets) {
    if (self.user == several) return !op.def->costly && self.ops <= repeatable_ops;
    if (!budgets[self.user].has_room()) return false;
    budgets[self.user].operands -= self.ops <= repeatable_ops ? 3 * self.ops + 1 : 1;
    return true;
  }

  /// The piece of another result that this one can come from too, or else itself.
  constexpr int group_for(const Recording& tape, int step, const Facts* facts, const Budget* budgets) const {
    const Facts& self = facts[step];
    for (const int other : tape.results) {
      if (other <= step || head[other] != other || (self.user != nobody && self.user != other)) continue;
      const TapeStep& op = tape.steps[other];
      if (op.kind == OpKind::Map && !op.fallible && facts[other].user == nobody &&
          *op.shape == *tape.steps[step].shape && (self.sources & facts[other].sources) != 0 &&
          self.is_reduced == facts[other].is_reduced && budgets[other].has_room()) {
        return other;
      }
    }
    return step;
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
};

}  // namespace fuseflow::detail
