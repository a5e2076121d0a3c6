// A plan that belongs to one session. execution.hpp runs it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "fuseflow/plan/explain.hpp"
#include "fuseflow/plan/plan.hpp"
#include "fuseflow/session/flow_program.hpp"
#include "fuseflow/session/state.hpp"

namespace fuseflow::detail {

/// A plan, tied to one session's state. Any number of threads may run it at once. If it is of a `block` of a
/// FlowProgram, and not of the session's graph, that program locks the variables for it.
class Executable {
 public:
  FUSEFLOW_API Executable(const std::shared_ptr<SessionState>& session, Span<const Port> feeds,
                          Span<const Port> fetches, Hints hints, Planning planning, Deadline deadline = {},
                          const GraphState* block = nullptr);

  // These two are defined with Execution.
  FUSEFLOW_API ~Executable();
  FUSEFLOW_API Explanation explain();

  /// About how much memory it keeps between runs, or -1 during one. It is defined with PlanCache.
  FUSEFLOW_API std::int64_t bytes_held();

  Ranks* ranks() const noexcept { return session_->ranks(); }

  const Plan& plan() const noexcept { return plan_; }

  /// Says, before its first run, that it is a block of a loop.
  void place_in_loop() noexcept { plan_.is_in_loop = true; }

  /// The same feeds and fetches, with each op run alone.
  FUSEFLOW_API std::shared_ptr<Executable> unoptimized() const;

 private:
  friend Execution;

  std::shared_ptr<SessionState> session_;
  Plan plan_;
  UniquePtr<FlowProgram> flow_;  ///< If there is one, its results are further feeds of the plan.
  VariableUse access_ = VariableUse::Nothing;
  Span<Port> feeds_;
  Span<Port> fetches_;
  bool varies_ = false;  ///< Whether shapes depend on values, so that each run must infer them.

  bool is_block_ = false;
  Agenda agenda_;  ///< If ranks meet before each run.

  /// A list that grows to the greatest number of runs that there have been at once.
  std::atomic<Execution*> executions_ = nullptr;
};

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API Executable::Executable(const std::shared_ptr<SessionState>& session,
                                                  Span<const Port> feeds, Span<const Port> fetches,
                                                  Hints hints, Planning planning, Deadline deadline,
                                                  const GraphState* block)
    : session_(session), is_block_(block != nullptr) {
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
  if (ranks() != nullptr && (!is_block_ || plan_.spans_ranks)) {
    const Lock lock(graph.mutex);
    agenda_ = ranks()->agenda_of(whole);
  }
  for (const Instruction& instruction : plan_.instructions) {
    for (const int input : instruction.late_inputs())
      varies_ |= plan_[input].kind != OpKind::Constant && !plan_[input].settled;
    if (instruction.kind == OpKind::Variable) access_ = VariableUse::Reads;
  }
  if (!plan_.written.empty()) access_ = VariableUse::Writes;
  if (flow_ != nullptr) access_ = flow_->access;
  if (is_block_) access_ = VariableUse::Nothing;
}

FUSEFLOW_API std::shared_ptr<Executable> Executable::unoptimized() const {
  return std::shared_ptr<Executable>(new Executable(session_, feeds_, fetches_, {}, Planning::AsWritten));
}

#endif

}  // namespace fuseflow::detail
