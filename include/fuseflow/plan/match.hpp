// Finds where compiled Patterns can stand for several instructions.
#pragma once

#include <cstddef>
#include <cstring>

#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

/// Gives each instruction whose value is needed the largest Pattern that computes it, if any. The
/// instructions that a match covers stay in the plan, where they check shapes and serve other users.
FUSEFLOW_API void match_patterns(Plan& plan, Hints patterns, Arena& scratch);

#if FUSEFLOW_DEFINITIONS

class Matcher {
 public:
  Matcher(Plan& plan, Hints patterns, Arena& scratch)
      : plan_(plan),
        uses_(count_uses(plan, scratch)),
        visits_(scratch.make<Visit>(plan.instructions.size())) {
    std::size_t most_terms = 0;
    for (const Pattern* pattern : patterns) {
      most_terms = greater_of(most_terms, pattern->terms.size());
      // A fault in a fused kernel could not name its node.
      if (pattern->rewrite == nullptr && !pattern->kernel->fallible) add_candidate(*pattern, scratch);
    }
    bound_ = make_indices(scratch, most_terms);
  }

  void run() {
    for (const int result : plan_.results) visits_[result].stored = true;
    for (const int result : plan_.results) ++visits_[result].result_uses;
    for (int index = plan_.size() - 1; index >= 0; --index) {
      Instruction& instruction = plan_[index];
      if (instruction.is_prepared || (!visits_[index].stored && uses_[index] > 0)) continue;
      for (const Candidate* next = *candidates_for(instruction.def); next != nullptr; next = next->smaller) {
        const bool may_carry = instruction.carrier == absent || next->pattern->by_products.empty();
        if (may_carry && bind(next->pattern->terms, index) && repays(*next->pattern)) {
          instruction.match = record(*next->pattern);
          for (const int by_product : instruction.match->by_products) plan_[by_product].carrier = index;
          break;
        }
      }
      for (const int argument : instruction.arguments()) {
        visits_[argument].stored = true;
        plan_[argument].carrier = absent;  // It is needed before its carrier runs.
      }
      for (const int parameter : instruction.late_inputs()) visits_[parameter].stored = true;
    }
  }

 private:
  struct Candidate {
    const Pattern* pattern = nullptr;
    int size = 0;
    Candidate* smaller = nullptr;
  };

  /// The patterns that end in one op, largest first.
  struct Root {
    const OpDef* def = nullptr;
    Candidate* candidates = nullptr;
    Root* next = nullptr;
  };

  struct Visit {
    bool stored = false;  ///< Whether a kernel takes it as an argument, or it is a result.
    int result_uses = 0;

    // Only while one match is weighed.
    bool escapes = false;  ///< Whether it will also be computed outside the match.
    int terms = 0;         ///< How many of the pattern's ops it is.
    int inner_uses = 0;
  };

  Candidate** candidates_for(const OpDef* def) {
    Root* root = roots_;
    while (root != &no_root_ && root->def != def) root = root->next;
    return &root->candidates;
  }

  /// A shared term counts for each use, so that a pattern which shares one is as large as one that repeats
  /// it.
  static int tree_size(Span<const Term> terms, Arena& scratch) {
    constexpr int large_enough = 1 << 20;
    const Span<int> sizes = make_indices(scratch, terms.size(), 1);
    for (std::size_t at = 0; at < terms.size(); ++at) {
      for (const int operand : terms[at].operands)
        sizes[at] = lesser(sizes[at] + sizes[operand], large_enough);
    }
    return sizes.back();
  }

  FUSEFLOW_COLD void add_candidate(const Pattern& pattern, Arena& scratch) {
    const OpDef* def = pattern.terms.back().def;
    if (candidates_for(def) == &no_root_.candidates)
      roots_ = &(scratch.make<Root>(1)[0] = {def, nullptr, roots_});
    Candidate** place = candidates_for(def);
    const int size = tree_size(pattern.terms, scratch);
    while (*place != nullptr && (*place)->size >= size) {
      if ((*place)->pattern == &pattern) return;
      place = &(*place)->smaller;
    }
    *place = &(scratch.make<Candidate>(1)[0] = {&pattern, size, *place});
  }

  static bool fits_term(const Instruction& instruction, const Term& term) {
    if (instruction.dtype != term.dtype) return false;
    const bool scalar = instruction.shape->rank() == 0;
    if (term.kind == OpKind::Input) return scalar || !term.uniform;
    if (instruction.kind != term.kind || instruction.is_prepared) return false;
    if (term.kind == OpKind::Constant) {
      return scalar && std::memcmp(instruction.elements, &term.bits,
                                   static_cast<std::size_t>(dtype_size(term.dtype))) == 0;
    }
    return instruction.def == term.def && instruction.operands().size() == term.operands.size();
  }

  /// Finds the instruction of each term, from the last back.
  bool bind(Span<const Term> terms, int root) {
    for (std::size_t at = 0; at < terms.size(); ++at) bound_[at] = absent;
    bound_[terms.size() - 1] = root;
    for (std::size_t at = terms.size(); at-- > 0;) {
      if (bound_[at] == absent || !fits_term(plan_[bound_[at]], terms[at])) return false;
      for (std::size_t i = 0; i < terms[at].operands.size(); ++i) {
        const int operand = plan_[bound_[at]].inputs[i];
        const int before = std::exchange(bound_[terms[at].operands[i]], operand);
        if (before != absent && before != operand) return false;
      }
    }
    return true;
  }

  /// Whether the bound pattern repeats no costly work, and its by-products are wanted.
  bool repays(const Pattern& pattern) {
    const Span<const Term> terms = pattern.terms;
    for (std::size_t at = 0; at < terms.size(); ++at) {
      Visit& visit = visits_[bound_[at]];
      if (terms[at].def == nullptr) {
        visit.escapes = true;
      } else if (visit.terms++ == 0) {
        for (const int term : terms[at].operands) ++visits_[bound_[term]].inner_uses;
      }
    }
    bool wanted = true;
    for (const int term : pattern.by_products) {
      Visit& visit = visits_[bound_[term]];
      wanted &= visit.result_uses > 0 && visit.terms == 1 && plan_[bound_[term]].carrier == absent &&
                (visit.inner_uses += visit.result_uses) == uses_[bound_[term]];
    }
    bool repeats = false;
    for (std::size_t at = terms.size() - 1; at-- > 0;) {
      if (terms[at].def == nullptr) continue;
      Visit& visit = visits_[bound_[at]];
      visit.escapes |= visit.inner_uses < uses_[bound_[at]];
      repeats |= terms[at].def->costly && (visit.escapes || visit.terms > 1);
      for (const int term : terms[at].operands) visits_[bound_[term]].escapes |= visit.escapes;
    }
    for (const int term : pattern.by_products) wanted &= !visits_[bound_[term]].escapes;
    for (std::size_t at = 0; at < terms.size(); ++at) {
      Visit& visit = visits_[bound_[at]];
      visit = {visit.stored, visit.result_uses};
    }
    return wanted && !repeats;
  }

  const Match* record(const Pattern& pattern) {
    const Span<const Term> terms = pattern.terms;
    const Span<int> arguments = make_indices(plan_.arena, terms.size());
    std::size_t argument_count = 0;
    std::size_t first_op = terms.size();
    for (std::size_t at = terms.size(); at-- > 0;) {
      if (terms[at].kind == OpKind::Input) {
        arguments[terms[at].argument] = bound_[at];
        ++argument_count;
      } else if (terms[at].def != nullptr) {
        arguments[--first_op] = bound_[at];
      }
    }
    const Span<int> by_products = make_indices(plan_.arena, pattern.by_products.size());
    for (std::size_t i = 0; i < by_products.size(); ++i) by_products[i] = bound_[pattern.by_products[i]];
    return &(plan_.arena.make<Match>(1)[0] = {pattern.kernel, arguments.first(argument_count),
                                              arguments.subspan(first_op), by_products});
  }

  Plan& plan_;
  Span<const int> uses_;
  Span<Visit> visits_;
  Span<int> bound_;  ///< The instruction of each term.
  Root no_root_;
  Root* roots_ = &no_root_;
};

FUSEFLOW_API void match_patterns(Plan& plan, Hints patterns, Arena& scratch) {
  if (!patterns.empty()) Matcher(plan, patterns, scratch).run();
}

#endif

}  // namespace fuseflow::detail
