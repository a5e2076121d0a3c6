// A plan with the variables and draws that it uses in one session. executor.hpp runs it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "fuseflow/plan/explain.hpp"
#include "fuseflow/plan/plan.hpp"
#include "fuseflow/session/flow_program.hpp"

namespace fuseflow::detail {

/// A plan, tied to one session's state. Any number of threads may run it at once. If it is of a `block` of a
/// FlowProgram, and not of the session's graph, that program locks the variables for it.
class Executable {
 public:
  FUSEFLOW_API Executable(std::shared_ptr<SessionState> session, Span<const Port> feeds,
                          Span<const Port> fetches, Hints hints, Planning planning, Deadline deadline = {},
                          const GraphState* block = nullptr);

  // These two are defined with Execution.
  FUSEFLOW_API ~Executable();
  FUSEFLOW_API Explanation explain();

  /// About how much memory it keeps between runs, or -1 during one. It is defined with PlanCache.
  FUSEFLOW_API std::int64_t bytes_held();

  Ranks* ranks() const noexcept { return session_->ranks(); }

  /// The same feeds and fetches, with each op run alone.
  std::shared_ptr<Executable> unoptimized() const {
    return std::make_shared<Executable>(session_, Span<const Port>(feeds_), Span<const Port>(fetches_),
                                        Hints(), Planning::AsWritten);
  }

 private:
  friend Execution;

  /// An instruction that reads a variable or counts its draws.
  struct StateUse {
    int index = 0;
    NodeState* state = nullptr;
  };

  FUSEFLOW_API Span<const StateUse> find_state_uses(bool variables);

  std::shared_ptr<SessionState> session_;
  Plan plan_;
  std::unique_ptr<FlowProgram> flow_;  ///< If there is one, its results are further feeds of the plan.
  VariableUse access_ = VariableUse::Nothing;
  Span<Port> feeds_;
  Span<Port> fetches_;
  Span<const StateUse> reads_;
  Span<const StateUse> draws_;
  Span<NodeState*> writes_;
  Span<bool> is_safe_;   ///< For each write, whether no kernel or rank can fail after it has begun.
  bool varies_ = false;  ///< Whether shapes depend on values, so that each run must infer them.

  bool is_block_ = false;
  Agenda agenda_;  ///< If ranks meet before each run.

  /// A list that grows to the greatest number of runs that there have been at once.
  std::atomic<Execution*> executions_ = nullptr;
};

#if FUSEFLOW_DEFINITIONS

/// A Call that a write needs has ended before that begins, unless a GPU runs on past its fault. Patches are
/// checked after all else.
FUSEFLOW_COLD inline void find_safe_writes(const Plan& plan, Span<bool> is_safe) {
  if (plan.written.empty() || !plan.patches.empty()) return;
  std::vector<std::uint64_t> needs(plan.instructions.size());  // A bit for each Call that may fail.
  std::uint64_t all = 0;
  for (int index = 0; index < plan.size(); ++index) {
    const Instruction& instruction = plan[index];
    if (instruction.kind == OpKind::Shape) continue;
    if (instruction.def != nullptr && instruction.def->map.may_throw) return;
    for (const int input : instruction.inputs) needs[index] |= needs[input];
    if (instruction.kernel == nullptr || !instruction.kernel->fallible || instruction.settled) continue;
    if (instruction.device != on_host && instruction.def->device.fault == nullptr) continue;
    if (instruction.kind != OpKind::Call || instruction.device != on_host || all + 1 == 0) return;
    needs[index] |= all + 1;
    all |= all + 1;
  }
  for (std::size_t i = 0; const int result : plan.results.last(plan.written.size()))
    is_safe[i++] = needs[result] == all;
}

[[gnu::cold]] FUSEFLOW_API Executable::Executable(std::shared_ptr<SessionState> session,
                                                  Span<const Port> feeds, Span<const Port> fetches,
                                                  Hints hints, Planning planning, Deadline deadline,
                                                  const GraphState* block)
    : session_(std::move(session)), is_block_(block != nullptr) {
  const GraphState& graph = block != nullptr ? *block : *session_->graph();
  Request request{feeds, fetches, hints, planning, session_->seed(), session_->placement(), deadline};
  const Request whole = request;
  if (const FlowOp* op = make_plan(graph, request, plan_)) {
    flow_ = op->plan(session_, request);
    request.feeds = flow_->feeds_and_results;
    request.fetches = flow_->fetched_tensors;
    make_plan(graph, request, plan_);
  }
  feeds_ = plan_.arena.copy(feeds);
  fetches_ = plan_.arena.copy(fetches);
  reads_ = find_state_uses(/*variables=*/true);
  draws_ = find_state_uses(/*variables=*/false);
  writes_ = plan_.arena.make<NodeState*>(plan_.written.size());
  for (std::size_t i = 0; i < writes_.size(); ++i) writes_[i] = &session_->state_of(*plan_.written[i]);
  if (block == nullptr)
    access_ = flow_ != nullptr   ? flow_->access
              : !writes_.empty() ? VariableUse::Writes
              : !reads_.empty()  ? VariableUse::Reads
                                 : VariableUse::Nothing;

  if (ranks() != nullptr && (!is_block_ || plan_.spans_ranks)) {
    const Lock lock(graph.mutex);
    agenda_ = ranks()->agenda_of(whole);
  }
  is_safe_ = plan_.arena.make<bool>(writes_.size());
  if (ranks() == nullptr) find_safe_writes(plan_, is_safe_);
  for (const Instruction& instruction : plan_.instructions) {
    for (const int input : instruction.late_inputs())
      varies_ |= plan_[input].kind != OpKind::Constant && !plan_[input].settled;
  }
}

[[gnu::cold]] FUSEFLOW_API Span<const Executable::StateUse> Executable::find_state_uses(bool variables) {
  const auto uses_state = [&](const Instruction& instruction) {
    return variables ? instruction.kind == OpKind::Variable
                     : instruction.kind == OpKind::Call && instruction.def->stateful;
  };
  std::size_t count = 0;
  for (const Instruction& instruction : plan_.instructions) count += uses_state(instruction) ? 1 : 0;
  const Span<StateUse> uses = plan_.arena.make<StateUse>(count);
  for (int index = plan_.size() - 1; count > 0; --index) {
    if (uses_state(plan_[index])) uses[--count] = {index, &session_->state_of(*plan_[index].node)};
  }
  return uses;
}

#endif

}  // namespace fuseflow::detail
