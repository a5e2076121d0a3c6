// Runs one segment of a plan at a time, on the host or on GPUs.
#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "fuseflow/engine/schedule.hpp"
#include "fuseflow/plan/explain.hpp"
#include "fuseflow/session/state.hpp"

namespace fuseflow::detail {

/// Keeps the schedule of the stage that it prepared last.
class StageRunner {
 public:
  FUSEFLOW_API StageRunner(const Plan& plan, SessionState& session);

  /// Schedules a stage, with memory from `arena`.
  FUSEFLOW_API void prepare(const Segment& segment, Stage& stage, Arena& arena);

  /// Points the stage at the memory of this run, and returns whether its schedule still holds.
  bool relink(const Stage& stage) {
    for (const Stage::Link& link : stage.links) link.value->data = link.memory->data;
    if (on_devices_) return devices_->is_current();
    // A loop gives each result of a block memory of its own.
    return (plan_.is_in_loop && plan_.written.empty()) || schedule_.is_current();
  }

  /// Throws if a kernel fails, or the deadline passes.
  FUSEFLOW_API void run(const Stage& stage, Deadline deadline);

  Temporaries temporaries() const {
    if (on_devices_) return {devices_->temporary_count(), devices_->temporary_bytes()};
    return {schedule_.temporary_count(), schedule_.temporary_bytes()};
  }

 private:
  /// A stateful op, and where the session counts its runs.
  struct Draw {
    Piece* piece = nullptr;
    NodeState* state = nullptr;
  };

  const Plan& plan_;
  SessionState& session_;
  Schedule schedule_;
  UniquePtr<DeviceSchedule> devices_;  ///< If the plan uses a GPU.
  bool on_devices_ = false;            ///< Whether `devices_` stands for `schedule_`.
  Span<Draw> draws_;
  LeanVector<std::string> texts_;  ///< By instruction, if any makes text.
};

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API StageRunner::StageRunner(const Plan& plan, SessionState& session)
    : plan_(plan), session_(session) {
  if (plan.uses_gpu) devices_ = installed_devices()->new_schedule(session.options().allow_tf32);
}

[[gnu::cold]] FUSEFLOW_API void StageRunner::prepare(const Segment& segment, Stage& stage, Arena& arena) {
  stage.job.workers = plan_.is_in_loop ? session_.workers().kept_awake() : session_.workers();
  for (const Piece& piece : stage.job.pieces) {
    if (piece.kind == OpKind::View && piece.def->view.add_pipeline != nullptr)
      stage.job.add_pipeline = piece.def->view.add_pipeline;
  }
  stage.job.memory_limit = session_.options().memory_limit;
  on_devices_ = devices_ != nullptr && !(segment.steps.size() == 1 && plan_[segment.steps[0]].settled);
  on_devices_ ? devices_->prepare(stage.job) : schedule_.prepare(stage.job, arena).check();

  std::size_t count = 0;
  for (const Piece& piece : stage.pieces) count += piece.kind == OpKind::Call && piece.def->stateful ? 1 : 0;
  draws_ = arena.make<Draw>(count);
  for (std::size_t number = stage.pieces.size(); number-- > 0;) {
    Piece& piece = stage.pieces[number];
    if (piece.kind != OpKind::Call) continue;
    const int origin = stage.origins[number];
    piece.remark->ranks = session_.ranks();
    if (piece.def->stateful) draws_[--count] = {&piece, &session_.state_of(*plan_[origin].node)};
    if (!piece.def->call.makes_text) continue;
    texts_.grow(plan_.instructions.size());
    piece.remark->text = &texts_[static_cast<std::size_t>(origin)];
  }
}

FUSEFLOW_API void StageRunner::run(const Stage& stage, Deadline deadline) {
  for (const Draw& draw : draws_)
    draw.piece->draw = draw.state->draws.fetch_add(1, std::memory_order_relaxed);
  const Outcome outcome = on_devices_ ? devices_->run(deadline) : schedule_.run(deadline);
  if (deadline.stopwatch != nullptr) static_cast<Observer*>(deadline.stopwatch)->ran(plan_, stage);
  if (outcome.fault != nullptr) {
    if (outcome.piece == Piece::unused) fail(Code::DeadlineExceeded, outcome.fault);
    fail(code_of(outcome.fault), *plan_[stage.origins[outcome.piece]].node, ": ", outcome.fault);
  }
}

#endif

}  // namespace fuseflow::detail
