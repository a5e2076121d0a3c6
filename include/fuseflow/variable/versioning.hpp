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

/// The writes that an instruction comes after: the newest of each variable. It is a trie on the bits of the
/// variable's index, from the lowest, and null if it is empty. Clocks share their branches, so adding a write
/// does not copy the others.
struct WriteClock {
  /// `absent` if it has no write of the variable.
  static int newest(const WriteClock* clock, int variable) {
    for (int bit = 0; clock != nullptr && clock->write == absent; ++bit)
      clock = clock->halves[variable >> bit & 1];
    return clock != nullptr && clock->variable == variable ? clock->write : absent;
  }

  /// The clock of what comes after both, whose variables agree below `bit`.
  static const WriteClock* join(const WriteClock* a, const WriteClock* b, Arena& arena, int bit = 0) {
    if (a == nullptr || b == nullptr || a == b) return a != nullptr ? a : b;
    if (a->write != absent && a->variable == b->variable) return a->write > b->write ? a : b;
    const WriteClock* const even = join(a->half(0, bit), b->half(0, bit), arena, bit + 1);
    const WriteClock* const odd = join(a->half(1, bit), b->half(1, bit), arena, bit + 1);
    for (const WriteClock* known : {a, b}) {
      if (known->halves[0] == even && known->halves[1] == odd) return known;
    }
    return &(arena.make<WriteClock>(1)[0] = {.halves = {even, odd}});
  }

  const WriteClock* half(int side, int bit) const {
    return write == absent ? halves[side] : (variable >> bit & 1) == side ? this : nullptr;
  }

  // A leaf has these two, and a branch has halves.
  int variable = absent;
  int write = absent;
  const WriteClock* halves[2] = {};
};

/// A version is the index of the instruction that yields it, so the newer of two is the greater.
class Versioning {
 public:
  Versioning(Plan& plan, Arena& scratch)
      : plan_(plan), scratch_(scratch), states_(scratch.make<State>(plan.instructions.size())) {}

  void run() {
    find_initial_values();
    for (int index = 0; index < plan_.size(); ++index) visit(index);
    add_writes_to_results();
  }

 private:
  using Clock = const WriteClock*;

  struct State {
    Clock clock = nullptr;
    int variable = absent;  ///< For a Variable, its snapshot, or a write to it: the Variable.
    int read = absent;      ///< For a Variable or its snapshot: the oldest version that users see.
    bool initial = false;   ///< Whether it leads to some initial value.

    // For a Variable.
    int latest = absent;
    int initializer = absent;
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
    const Clock controls = after_all(instruction.after);
    state.clock = WriteClock::join(controls, after_all(reads), scratch_);
    for (int& input : reads) {
      if (states_[input].read != absent) input = version_read(states_[input], controls, index);
    }

    if (instruction.def != nullptr && instruction.def->forward.reads_latest) {
      if (states_[first].latest != absent) instruction.inputs[0] = states_[first].latest;
    } else if (writes) {
      state.variable = first;
      instruction.inputs[0] = std::exchange(states_[first].latest, index);
      instruction.kind =
          instruction.kernel != nullptr ? kind_with(OpKind::Map, instruction.kernel) : OpKind::Forward;
      instruction.def = &combining_write;
      if (instruction.kernel == nullptr) instruction.inputs = reads;
      const Clock own = &(scratch_.make<WriteClock>(1)[0] = {first, index});
      state.clock = WriteClock::join(state.clock, own, scratch_);
    } else if (snapshot) {
      state.variable = first;
      state.read = instruction.inputs[0];
    }
  }

  int version_read(const State& source, Clock controls, int reader) const {
    const int version = greater_of(source.read, WriteClock::newest(controls, source.variable));
    const int initializer = states_[source.variable].initializer;
    return states_[reader].initial && initializer < reader ? greater_of(version, initializer) : version;
  }

  /// It joins halves, since joining each in turn to the sum of the others would take quadratic time.
  Clock after_all(Span<const int> inputs) {
    if (inputs.size() <= 1) return inputs.empty() ? nullptr : states_[inputs[0]].clock;
    const std::size_t half = inputs.size() / 2;
    return WriteClock::join(after_all(inputs.first(half)), after_all(inputs.subspan(half)), scratch_);
  }

  void add_writes_to_results() {
    std::size_t count = 0;
    for (int index = 0; index < plan_.size(); ++index) count += states_[index].latest > index ? 1 : 0;
    const std::size_t fetched = plan_.results.size();
    const Span<int> results = make_indices(plan_.arena, fetched + count);
    plan_.written = plan_.arena.make<const Node*>(count);
    for (std::size_t i = 0; i < fetched; ++i) results[i] = plan_.results[i];
    count = 0;
    for (int index = 0; index < plan_.size(); ++index) {
      if (states_[index].latest <= index) continue;
      results[fetched + count] = states_[index].latest;
      plan_.written[count++] = plan_[index].node;
    }
    plan_.results = results;
  }

  Plan& plan_;
  Arena& scratch_;
  Span<State> states_;
};

FUSEFLOW_API void version_variables(Plan& plan, Arena& scratch) { Versioning(plan, scratch).run(); }

#endif

}  // namespace fuseflow::detail
