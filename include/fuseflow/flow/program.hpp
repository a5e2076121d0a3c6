// Runs a graph with control flow, step by step. Deadness passes between steps, never inside a kernel.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "fuseflow/flow/step_maker.hpp"

namespace fuseflow::detail {

template <class Lazy>
class SteppedRun final : public FlowRun {
  using Frame = FlowFrame<Lazy>;
  using Step = FlowStep<Lazy>;

 public:
  SteppedRun(const FlowSteps<Lazy>& steps, SessionState& session, Span<const Port> feeds)
      : steps_(steps),
        feeds_(feeds),
        memory_{session, VersionKeeper<Lazy>(steps.variables), steps.slot_values},
        flags_(static_cast<std::size_t>(steps.flags)),
        spares_(steps.slot_values.size()),
        held_(steps.results.size()),
        results_(steps.results.size()) {
    flags_[0] = true;
  }

  void feed(std::size_t number, const RawView& value) override {
    const auto& [dtype, shape] = type_of(feeds_[number]);
    if (value.dtype != dtype || !value.shape.is_compatible_with(shape) || value.shape.num_elements() < 0) {
      fail(Code::InvalidArgument, *feeds_[number].node, " cannot take this feed: expected ", dtype,
           " of shape ", shape, ", but got ", value.dtype, " of shape ", value.shape);
    }
    memory_.slot_values[number].view = value;
  }

  Span<const RawView> run(Deadline deadline) override {
    memory_.deadline = deadline;
    memory_.lists.clear();
    is_committed_ = false;
    run_steps(steps_.frames[0]);
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const auto& [port, flag, input] = steps_.results[i];
      if (!flags_[flag])
        fail(Code::InvalidArgument, "'", port, "' has no value: it is on a branch that was not taken");
      results_[i] = (held_[i] = memory_.read(input)).view;
    }
    memory_.lists.clear();
    return results_;
  }

  void complete() override {
    if (last_block_) launch(steps_.frames[0].steps.back(), **last_block_, /*may_be_undone=*/false);
  }

  void commit() noexcept override { is_committed_ = true; }

  void end() noexcept override {
    last_block_.reset();
    for (FlowValue& value : memory_.slot_values) {
      if (value.view.dtype == DType::Variant) value.memory = nullptr;
    }
    if (!is_committed_) memory_.versions.undo();
    memory_.versions.end_run();
  }

 private:
  /// A loop's values change hands twice an iteration, so this many buffers spare it all allocation.
  using Spares = Postponed<Lazy, std::array<std::shared_ptr<Buffer>, 3>>;

  void run_steps(const Frame& frame) {
    for (const Step& step : frame.steps) {
      if (step.loop != absent) {
        run_loop(steps_.frames[step.loop]);
      } else if (step.node != nullptr) {
        run_node(step);
      } else {
        flags_[step.flag] = is_live(step);
        if (flags_[step.flag] && step.plan != nullptr) run_block(step);
      }
    }
  }

  void run_loop(const Frame& loop) {
    for (const int flag : loop.nexts) flags_[flag] = false;
    for (const int flag : loop.exits) flags_[flag] = false;
    for (bool goes_on = true; goes_on;) {
      if (memory_.deadline.has_passed())
        fail(Code::DeadlineExceeded, Deadline::fault, " in the loop '", loop.name, "'");
      const std::int64_t start = memory_.versions.now();
      run_steps(loop);
      memory_.versions.end_iteration(loop.versions, start);
      for (const int flag : loop.entries) flags_[flag] = false;
      goes_on = false;
      for (const int flag : loop.nexts) goes_on |= flags_[flag] != 0;
    }
  }

  bool is_live(const Step& step) const {
    for (const int flag : step.needs) {
      if (!flags_[flag]) return false;
    }
    return true;
  }

  void run_node(const Step& step) {
    FlowCall<Lazy> call(*step.node, memory_, step.inputs, step.first_output);
    if (step.role == FlowRole::Merge) return run_merge(step, call);
    const bool live = is_live(step);
    if (live || step.role != FlowRole::Exit) flags_[step.flag] = live;
    if (step.role == FlowRole::Switch) {
      const bool taken = live && predicate(call);
      flags_[step.flag + 1] = live && !taken;
      flags_[step.flag + 2] = taken;
    } else if (live && (step.role == FlowRole::Exit || step.role == FlowRole::NextIteration)) {
      call.pass_on(0);
    } else if (live && step.role == FlowRole::Action) {
      act(call);
    }
  }

  void act(FlowCall<Lazy>& call) const {
    Stopwatch* const stopwatch = memory_.deadline.stopwatch;
    const Stopwatch::Time start = stopwatch != nullptr ? Deadline::Clock::now() : Stopwatch::Time();
    call.node.implementation.def->act(call);
    if (stopwatch != nullptr) stopwatch->acted(call.node, start, Deadline::Clock::now());
  }

  static bool predicate(const FlowCall<Lazy>& call) {
    const RawView& view = call.input(0).view;
    if (view.shape.rank() != 0) call.refuse("the predicate must be a scalar, but has shape ", view.shape);
    return *view.as<bool>();
  }

  void run_merge(const Step& step, const FlowCall<Lazy>& call) {
    std::size_t side = 0;
    while (side < step.needs.size() && !flags_[step.needs[side]]) ++side;
    flags_[step.flag] = side < step.needs.size();
    if (!flags_[step.flag]) return;
    const Dims& shape = call.pass_on(side).view.shape;
    if (const Dims& declared = step.node->outputs[0].shape; !shape.is_compatible_with(declared)) {
      call.refuse("expected shape ", declared, ", but got ", shape);
    }
    if (!step.tells_side) return;
    *renew(step.first_output + 1, *step.node, DType::Int32, {}).template as<std::int32_t>() =
        static_cast<std::int32_t>(side);
  }

  /// If nothing can fail after a block, it may write in place. But the results must have their places before.
  bool can_wait_for_checks(const Step& step) const {
    if (&step != &steps_.frames[0].steps.back() || step.writes.empty()) return false;
    const auto is_text = [](Port output) { return type_of(output).dtype == DType::String; };
    const auto is_old_value = [](const auto& result) { return result.input.version != absent; };
    return !memory_.deadline.is_set() && memory_.session.ranks() == nullptr &&
           std::none_of(steps_.results.begin(), steps_.results.end(), is_old_value) &&
           std::none_of(step.outputs.begin(), step.outputs.end(), is_text);
  }

  void run_block(const Step& step) {
    if (can_wait_for_checks(step)) return prepare(step, *last_block_.emplace(*step.plan));
    const Execution::Lease execution(*step.plan);
    prepare(step, *execution);
    launch(step, *execution, /*may_be_undone=*/true);
    if (step.ranks_meet)
      memory_.session.ranks()->meet(~static_cast<std::uint64_t>(step.turn), {"the end of block ", step.turn});
  }

  void prepare(const Step& step, Execution& execution) {
    execution.limit_time(memory_.deadline);
    old_values_.clear();
    for (const int version : step.versions) old_values_.push_back(memory_.versions.find(version));
    execution.read_from(old_values_);
    for (const FlowInput& input : step.inputs) execution.feed(memory_.slot_values[input.slot].view);
    execution.measure();
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      const Port output = step.outputs[i];
      execution.deliver(renew(step.first_output + static_cast<int>(i), *output.node, type_of(output).dtype,
                              execution.result_shape(i)));
    }
  }

  void launch(const Step& step, Execution& execution, bool may_be_undone) {
    memory_.versions.write(step.writes, step.turn, may_be_undone, [&] { execution.launch(); });
    // Text may be stored in the execution, which another run may take next.
    for (std::size_t i = 0; i < step.outputs.size(); ++i)
      keep_text(memory_.slot_values[static_cast<std::size_t>(step.first_output) + i]);
  }

  /// Gives a slot dense memory that nothing else uses.
  const RawView& renew(int slot, const Node& node, DType dtype, const Dims& shape) {
    FlowValue& value = memory_.slot_values[slot];
    value.memory = nullptr;
    if (value.view.dtype != dtype || value.view.shape != shape) {
      memory_.session.check_size(node, dtype, shape);
      value.view = dense_layout(dtype, shape);
      spares_[slot] = {};
    }
    std::shared_ptr<Buffer>* spare = spares_[slot].data();
    while (spare != &spares_[slot].back() && spare->use_count() > 1) ++spare;
    if (spare->use_count() != 1) *spare = std::make_shared<Buffer>(dtype, shape);
    value.memory = *spare;
    value.view.data = (*spare)->data();
    return value.view;
  }

  const FlowSteps<Lazy>& steps_;
  Span<const Port> feeds_;
  FlowMemory<Lazy> memory_;
  std::vector<std::uint8_t> flags_;
  std::vector<Spares> spares_;  ///< By slot.
  std::vector<FlowValue> held_;
  std::vector<RawView> results_;
  std::vector<const NodeState*> old_values_;  ///< For the block that is running.
  Postponed<Lazy, std::optional<Execution::Lease>>
      last_block_;  ///< If it is ready, but waits for `complete`.
  bool is_committed_ = false;
};

template <class Lazy>
class SteppedProgram final : public FlowProgram {
  using Frame = FlowFrame<Lazy>;
  using Step = FlowStep<Lazy>;

 public:
  SteppedProgram(const std::shared_ptr<SessionState>& session, const Request& request)
      : session_(*session), steps_(make_steps(session, request)) {
    access = steps_.access;
    for (const Port feed : request.feeds) feeds_and_results.push_back(feed);
    for (const auto& result : steps_.results) feeds_and_results.push_back(result.port);
    for (const Port fetch : request.fetches) {
      if (fetch.index != Port::no_output) fetched_tensors.push_back(fetch);
    }
  }

  UniquePtr<FlowRun> new_run() const override {
    return UniquePtr<FlowRun>(new SteppedRun<Lazy>(steps_, session_, feeds_and_results));
  }

  Explanation explain() const override {
    Explanation all;
    for (const Frame& frame : steps_.frames) {
      for (const Step& step : frame.steps) {
        if (step.plan == nullptr) continue;
        const Explanation block = step.plan->explain();
        all.text += text(frame.name.empty() ? "block:\n" : text("block in the loop '", frame.name, "':\n"),
                         block.text);
        for (const auto& [kernel, node] : block.members) all.members.push_back({all.kernels + kernel, node});
        all.kernels += block.kernels;
      }
    }
    return all;
  }

 private:
  static FlowSteps<Lazy> make_steps(const std::shared_ptr<SessionState>& session, const Request& request) {
    const Lock lock(session->graph()->mutex);
    return StepMaker<Lazy>(session, request).run();
  }

  SessionState& session_;
  FlowSteps<Lazy> steps_;
};

template <class Lazy>
UniquePtr<FlowProgram> new_stepped_program(const std::shared_ptr<SessionState>& session,
                                           const Request& request) {
  return UniquePtr<FlowProgram>(new SteppedProgram<Lazy>(session, request));
}

}  // namespace fuseflow::detail
