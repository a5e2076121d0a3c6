// The old values of variables that a run with control flow still needs: for reads that must not see a write
// which ran before them, and to put back if the run fails.
//
// A write that would destroy such a value goes to another buffer instead. A scatter saves only what it
// overwrites, unless a read needs the whole value.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "fuseflow/flow/write_set.hpp"
#include "fuseflow/kernel/journal.hpp"
#include "fuseflow/session/state.hpp"

namespace fuseflow::detail {

/// What a flow program knows of its variables' values before it runs.
template <class Lazy>
struct VersionPlan {
  struct Variable {
    NodeState* state;
    std::vector<int> versions = {};  ///< The first is the one from the start of the run.
  };

  /// A variable's value as the last of `writes` to run has left it.
  struct Version {
    int variable;
    WriteSet<Lazy> writes;
    int last_reader = absent;  ///< The turn of the last step that reads it.
    int later = absent;        ///< The version that it becomes after an iteration, if that differs.
  };

  /// The last write of a block to one variable.
  struct Write {
    int variable;
    int place;  ///< As a Version counts them.
  };

  std::vector<Variable> variables;  ///< Those that are written.
  std::vector<Version> versions;
};

template <class Lazy>
class VersionKeeper {
  using Version = typename VersionPlan<Lazy>::Version;
  using Write = typename VersionPlan<Lazy>::Write;
  using Holder = Postponed<Lazy, std::shared_ptr<NodeState>>;

 public:
  explicit VersionKeeper(const VersionPlan<Lazy>& plan)
      : plan_(plan), kept_(plan.versions.size()), variables_(plan.variables.size()) {}

  /// Null if the variable itself has that value.
  NodeState* find(int version) const { return version != absent ? kept_[version].get() : nullptr; }

  /// Calls `launch`, which makes all of a block's `writes` or else throws. The step has this `turn`.
  void write(Span<const Write> writes, int turn, bool may_be_undone, const auto& launch) {
    const auto is_lost = [&](const Write& write, int number) {
      const Version& version = plan_.versions[number];
      return kept_[number] == nullptr && !version.writes.contains(write.place) && version.last_reader >= turn;
    };
    for (const Write& write : writes) {
      const auto& [state, versions] = plan_.variables[write.variable];
      Variable& own = variables_[write.variable];
      const bool is_read =
          std::any_of(versions.begin(), versions.end(), [&](int each) { return is_lost(write, each); });
      state->is_kept = is_read || (may_be_undone && kept_[versions[0]] == nullptr);
      // Once a journal is as large as its variable, a copy is cheaper.
      const bool may_journal = state->is_kept && !is_read && own.journal.bytes() < state->value.size();
      state->journal = may_journal ? &own.journal : nullptr;
      if (state->is_kept) own.prepare(*state);
    }
    launch();
    ++now_;
    for (const Write& write : writes) {
      const auto& [state, versions] = plan_.variables[write.variable];
      Variable& own = variables_[write.variable];
      own.written_at = now_;
      if (std::exchange(state->is_kept, false)) {
        std::swap(own.holders[0]->value, state->spare);
        if (kept_[versions[0]] == nullptr) kept_[versions[0]] = own.holders[0];
      }
      for (const int version : versions) {
        if (is_lost(write, version)) kept_[version] = own.holders[0];
        if (plan_.versions[version].writes.contains(write.place)) kept_[version] = nullptr;
      }
    }
  }

  /// Grows with each block that writes.
  std::int64_t now() const { return now_; }

  /// For the `versions` that are read inside a loop, whose iteration began at `start`.
  void end_iteration(Span<const int> versions, std::int64_t start) {
    for (const int number : versions) {
      const Version& version = plan_.versions[number];
      if (variables_[version.variable].written_at > start) {
        kept_[number] = nullptr;
      } else if (version.later != absent) {
        kept_[number] = kept_[version.later];
      }
    }
  }

  /// Gives each variable its value from the start of the run.
  void undo() noexcept {
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      const auto& [state, versions] = plan_.variables[i];
      if (NodeState* const start = find(versions[0])) {
        std::swap(state->value, start->value);
        state->shape = start->shape;
      }
      variables_[i].journal.undo(state->value.data());
    }
  }

  /// Forgets the old values, and leaves their buffers for the next run.
  void end_run() noexcept {
    for (Holder& kept : kept_) kept = nullptr;
    for (std::size_t i = 0; i < variables_.size(); ++i) {
      NodeState& state = *plan_.variables[i].state;
      state.is_kept = false;
      state.journal = nullptr;
      variables_[i].journal.clear();
      for (const Holder& holder : variables_[i].holders) {
        if (state.spare.data() == nullptr) std::swap(state.spare, holder->value);
      }
    }
  }

 private:
  struct Variable {
    /// Makes the first holder one that no version uses, ready for the value that `state` has now.
    void prepare(const NodeState& state) {
      auto unused = std::find_if(holders.begin(), holders.end(),
                                 [](const auto& each) { return each.use_count() == 1; });
      if (unused == holders.end()) unused = holders.insert(unused, std::make_shared<NodeState>());
      std::swap(holders[0], *unused);
      holders[0]->heap = state.heap;
      holders[0]->shape = state.shape;
    }

    std::vector<Holder> holders;
    Journal journal;  ///< Of the scatters before the first version was kept.
    std::int64_t written_at = 0;
  };

  const VersionPlan<Lazy>& plan_;
  std::vector<Holder> kept_;  ///< By version.
  std::vector<Variable> variables_;
  std::int64_t now_ = 0;
};

}  // namespace fuseflow::detail
