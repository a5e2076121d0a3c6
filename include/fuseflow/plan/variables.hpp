// Turns variables into versioned values, after which data edges alone give the order.
//
// - Each write applies to the one created before it, and yields a new version.
// - A read sees the newest write that edges order it after, or else the value at the start of the run.
//   An op reads a variable where it takes the variable or its snapshot, under its own control inputs.
// - A read that leads to an initial value comes after that variable's own initializer, if it runs.
#pragma once

#include <cstddef>

#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

/// Leaves no Assign, and adds the last version of each written variable to the results.
FUSEFLOW_API void version_variables(Plan& plan, Arena& scratch);

#if FUSEFLOW_DEFINITIONS

/// What is left of a write that has a kernel: an elementwise op on the last version and a value.
inline constexpr OpDef combining_write{.type = "Assign", .kind = OpKind::Map, .shape = &same_shape};

/// A version is the index of the instruction that yields it, so the newer of two is the greater.
class Versioning {
 public:
  Versioning(Plan& plan, Arena& scratch)
      : plan_(plan),
        scratch_(scratch),
        states_(scratch.make<State>(plan.instructions.size())),
        joined_(make_indices(scratch, plan.instructions.size())) {}

  void run() {
    find_initial_values();
    for (int index = 0; index < plan_.size(); ++index) visit(index);
    add_writes_to_results();
  }

 private:
  /// The writes that an instruction comes after: the newest of each variable. Clocks are shared.
  using Clock = Span<const int>;

  struct State {
    Clock clock;
    int variable = absent;  ///< For a Variable, its snapshot, or a write to it: the Variable.
    int read = absent;      ///< For a Variable or its snapshot: the oldest version that users see.
    bool initial = false;   ///< Whether it leads to some initial value.

    // For a Variable.
    int latest = absent;
    int initializer = absent;
    int joined = absent;  ///< During `join`, its newest write so far.
  };

  void find_initial_values() {
    for (int index = plan_.size() - 1; index >= 0; --index) {
      const Instruction& instruction = plan_[index];
      // By name, as the write may be a part of the initializer.
      const Node* initializer =
          instruction.kind == OpKind::Assign ? plan_[instruction.inputs[0]].node->initializer : nullptr;
      if (initializer != nullptr && initializer->name == instruction.node->name) {
        states_[instruction.inputs[0]].initializer = index;
        states_[index].initial = true;
      }
      if (!states_[index].initial) continue;
      // A snapshot also serves users that lead to no initial value.
      for (const int input : instruction.inputs) states_[input].initial |= !is_snapshot(plan_[input]);
    }
  }

  bool is_snapshot(const Instruction& instruction) const {
    if (instruction.inputs.empty()) return false;
    const Instruction& input = plan_[instruction.inputs[0]];
    return input.kind == OpKind::Variable && input.node->snapshot == instruction.node;
  }

  void visit(int index) {
    Instruction& instruction = plan_[index];
    State& state = states_[index];
    if (instruction.kind == OpKind::Variable) state.variable = state.read = state.latest = index;

    const bool writes = instruction.kind == OpKind::Assign;
    const bool snapshot = is_snapshot(instruction);
    const int first = instruction.inputs.empty() ? absent : instruction.inputs[0];
    const Span<int> reads = instruction.inputs.subspan(writes ? 1 : 0);
    const Clock controls = join({}, instruction.after);
    state.clock = join(controls, reads);
    for (int& input : reads) {
      if (states_[input].read != absent) input = version_read(states_[input], controls, index);
    }

    if (instruction.def != nullptr && instruction.def->reads_latest) {
      if (states_[first].latest != absent) instruction.inputs[0] = states_[first].latest;
    } else if (writes) {
      state.variable = first;
      instruction.inputs[0] = std::exchange(states_[first].latest, index);
      instruction.kind =
          instruction.kernel != nullptr ? kind_with(OpKind::Map, instruction.kernel) : OpKind::Forward;
      instruction.def = &combining_write;
      if (instruction.kernel == nullptr) instruction.inputs = reads;
      state.clock = with_write(state.clock, index);
    } else if (snapshot) {
      state.variable = first;
      state.read = instruction.inputs[0];
    }
  }

  int version_read(const State& source, Clock controls, int reader) const {
    int version = source.read;
    for (const int write : controls) {
      if (states_[write].variable == source.variable) version = greater_of(version, write);
    }
    const int initializer = states_[source.variable].initializer;
    return states_[reader].initial && initializer < reader ? greater_of(version, initializer) : version;
  }

  /// The clock of what comes after both `clock` and `inputs`.
  FUSEFLOW_NOINLINE Clock join(Clock clock, Span<const int> inputs) {
    std::size_t count = 0;
    for (const int input : inputs) {
      const Clock other = states_[input].clock;
      if (other.empty() || other.data() == clock.data()) continue;
      if (clock.empty()) {
        clock = other;
      } else {
        if (count == 0) gather(clock, count);
        gather(other, count);
      }
    }
    return count == 0 ? clock : gathered(count);
  }

  Clock with_write(Clock clock, int write) {
    std::size_t count = 0;
    gather(clock, count);
    gather({&write, 1}, count);
    return gathered(count);
  }

  FUSEFLOW_NOINLINE void gather(Clock clock, std::size_t& count) {
    for (const int write : clock) {
      int& newest = states_[states_[write].variable].joined;
      if (newest == absent) joined_[count++] = states_[write].variable;
      newest = greater_of(newest, write);
    }
  }

  FUSEFLOW_NOINLINE Clock gathered(std::size_t count) {
    const Span<int> clock = make_indices(scratch_, count);
    for (std::size_t i = 0; i < count; ++i) clock[i] = std::exchange(states_[joined_[i]].joined, absent);
    return clock;
  }

  void add_writes_to_results() {
    std::size_t count = 0;
    for (int index = 0; index < plan_.size(); ++index) {
      if (states_[index].latest > index) joined_[count++] = index;
    }
    const std::size_t fetched = plan_.results.size();
    const Span<int> results = make_indices(plan_.arena, fetched + count);
    plan_.written = plan_.arena.make<const Node*>(count);
    for (std::size_t i = 0; i < fetched; ++i) results[i] = plan_.results[i];
    for (std::size_t i = 0; i < count; ++i) {
      results[fetched + i] = states_[joined_[i]].latest;
      plan_.written[i] = plan_[joined_[i]].node;
    }
    plan_.results = results;
  }

  Plan& plan_;
  Arena& scratch_;
  Span<State> states_;
  Span<int> joined_;  ///< The variables that `gather` has met.
};

FUSEFLOW_API void version_variables(Plan& plan, Arena& scratch) {
  for (const Instruction& instruction : plan.instructions) {
    if (instruction.kind == OpKind::Variable) return Versioning(plan, scratch).run();
  }
}

#endif

}  // namespace fuseflow::detail
