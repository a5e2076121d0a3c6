// How a run reads a session's variables, and writes them so that a failure changes none.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/plan/variables.hpp"
#include "fuseflow/session/state.hpp"

#if FUSEFLOW_DEFINITIONS
#include "fuseflow/kernel/journal.hpp"
#endif

namespace fuseflow::detail {

FUSEFLOW_LAZY UniquePtr<VariableRun> new_variable_run(const Plan& plan, SessionState& session,
                                                      Span<RawView> targets);

#if FUSEFLOW_DEFINITIONS

template <class Lazy>
class VariableAccess final : public VariableRun {
 public:
  FUSEFLOW_COLD VariableAccess(const Plan& plan, SessionState& session, Span<RawView> targets)
      : plan_(plan),
        session_(session),
        targets_(targets),
        results_(plan.results.last(targets.size())),
        written_(arena_.make<NodeState*>(targets.size())),
        is_safe_(arena_.make<bool>(targets.size())),
        replaced_(plan.patches.empty() ? targets.size() : plan.whole_writes) {
    std::size_t count = 0;
    for (const Instruction& instruction : plan.instructions)
      count += instruction.kind == OpKind::Variable ? 1 : 0;
    reads = arena_.make<Read>(count);
    for (int index = plan.size() - 1; count > 0; --index) {
      if (plan[index].kind == OpKind::Variable)
        reads[--count] = {index, &session.state_of(*plan[index].node), {}};
    }
    for (std::size_t i = 0; i < written_.size(); ++i) written_[i] = &session.state_of(*plan.written[i]);
    if (session.ranks() == nullptr) find_safe_writes();
  }

  bool read(Span<const NodeState* const> old_values) override {
    bool has_same_shapes = true;
    for (auto& [index, own, value] : reads) {
      const NodeState* state = old_values.empty() ? nullptr : old_values[plan_[index].node->id];
      if (state == nullptr) state = own;
      if (state->value.data() == nullptr) {
        fail(Code::FailedPrecondition, *plan_[index].node, " is read before it is initialized");
      }
      if (value.dtype == DType{} || value.shape != state->shape) {
        value = dense_layout(plan_[index].dtype, state->shape);
        has_same_shapes = false;
      }
      value.data = state->value.data();
    }
    return has_same_shapes;
  }

  void aim_writes(const Binding& binding, bool has_new_shapes, bool has_deadline) override {
    for (std::size_t i = 0; i < replaced_; ++i) {
      NodeState& state = *written_[i];
      RawView& target = targets_[i];
      if (has_new_shapes) target = dense_layout(plan_[results_[i]].dtype, binding.shape(results_[i]));

      const bool in_place = is_safe_[i] && !has_deadline && state.value.data() != nullptr &&
                            state.shape == target.shape && !state.is_kept && target.dtype != DType::String;
      const auto bytes = static_cast<std::size_t>(dense_bytes(target.dtype, target.shape));
      if (!in_place && (state.spare.data() == nullptr || state.spare.size() != bytes)) {
        session_.check_size(*plan_.written[i], target.dtype, target.shape);
        state.spare = state.allocate(target.dtype, target.shape);
      }
      target.data = (in_place ? state.value : state.spare).data();
      state.is_half_written = in_place;
    }
  }

  FUSEFLOW_COLD void aim_patches(const Binding& binding, Arena& arena) override {
    for (std::size_t i = replaced_; i < targets_.size(); ++i) {
      const Instruction& operand = plan_[results_[i]];
      RawView& target = targets_[i] = dense_layout(operand.dtype, binding.shape(results_[i]));
      session_.check_size(*operand.node, target.dtype, target.shape);
      const auto bytes = static_cast<std::size_t>(dense_bytes(target.dtype, target.shape));
      target.data = static_cast<std::byte*>(arena.allocate(bytes, buffer_alignment));
    }
  }

  void check_patches() override { run_patches(/*writes=*/false); }

  void commit() override {
    for (std::size_t i = 0; i < replaced_; ++i) {
      RawView& target = targets_[i];
      if (target.dtype == DType::String)
        target.data = (written_[i]->spare = with_own_text(target.data, target.shape.num_elements())).data();
    }
    if (!plan_.patches.empty()) run_patches(/*writes=*/true);
    for (std::size_t i = 0; i < replaced_; ++i) {
      NodeState& state = *written_[i];
      state.is_half_written = false;
      if (targets_[i].data == state.value.data()) continue;
      std::swap(state.value, state.spare);
      state.shape = targets_[i].shape;
    }
  }

 private:
  /// A Call that a write needs has ended before that begins, unless a GPU runs on past its fault. Patches are
  /// checked after all else.
  FUSEFLOW_COLD void find_safe_writes() {
    if (plan_.written.empty() || !plan_.patches.empty()) return;
    Arena scratch;
    const Span<std::uint64_t> needs =
        scratch.make<std::uint64_t>(plan_.instructions.size());  // A bit for each Call that may fail.
    std::uint64_t all = 0;
    for (int index = 0; index < plan_.size(); ++index) {
      const Instruction& instruction = plan_[index];
      if (instruction.kind == OpKind::Shape) continue;
      if (instruction.def != nullptr && instruction.def->map.may_throw) return;
      for (const int input : instruction.inputs) needs[index] |= needs[input];
      if (instruction.kernel == nullptr || !instruction.kernel->fallible || instruction.settled) continue;
      if (instruction.device != on_host && instruction.def->device.fault == nullptr) continue;
      if (instruction.kind != OpKind::Call || instruction.device != on_host || all + 1 == 0) return;
      needs[index] |= all + 1;
      all |= all + 1;
    }
    for (std::size_t i = 0; const int result : plan_.results.last(plan_.written.size()))
      is_safe_[i++] = needs[result] == all;
  }

  void run_patches(bool writes) const {
    const Span<const RawView> operands = targets_.subspan(replaced_);
    const Span<NodeState* const> states = written_.subspan(replaced_);
    constexpr std::size_t most_inputs = 3;
    for (std::size_t next = 0; const auto& [variable, scatter] : plan_.patches) {
      NodeState& state = *states[next];
      if (state.value.data() == nullptr)
        fail(Code::FailedPrecondition, *variable, " is read before it is initialized");
      if (state.journal != nullptr) {
        state.journal->follow(state.value.data());
        state.is_kept = false;
      }
      if (state.is_kept && (next == 0 || states[next - 1] != &state)) {
        if (state.spare.data() == nullptr || state.spare.size() != state.value.size())
          state.spare = state.allocate(scatter->dtype, state.shape);
        if (writes) state.copy(state.spare.data(), state.value.data(), state.value.size());
      }
      const std::size_t count = scatter->inputs.size();
      RawView inputs[most_inputs] = {dense_layout(scatter->dtype, state.shape)};
      Dims shapes[most_inputs] = {state.shape};
      for (std::size_t i = 1; i < count; ++i) shapes[i] = (inputs[i] = operands[next++]).shape;

      const OpArguments arguments{{shapes, count}, {scatter->parameters, scatter->parameter_count()}};
      if (const Inferred inferred = scatter->def->shape(arguments); !inferred.ok())
        fail(Code::InvalidArgument, *scatter->node, ": ",
             ShapeProblem{scatter->def, inferred.problem, arguments});
      if (state.shape.num_elements() == 0) continue;

      inputs[0].data = writes ? state.value.data() : nullptr;
      Remark remark{scatter->node, 0, {}};
      remark.journal = state.journal;
      remark.save = [](Journal& journal, std::int64_t offset, std::int64_t bytes) {
        journal.save(offset, bytes);
      };
      const Call call{{inputs, count}, inputs[0], arguments.parameters, 0, {}, nullptr, &remark};
      if (const Fault fault = scatter->kernel->call(call)) fail(code_of(fault), *scatter->node, ": ", fault);
    }
  }

  const Plan& plan_;
  SessionState& session_;
  Arena arena_;

  // One of each for every entry of the plan's `written`.
  Span<RawView> targets_;
  Span<const int> results_;
  Span<NodeState*> written_;
  Span<bool> is_safe_;  ///< Whether no kernel or rank can fail after the write has begun.

  std::size_t replaced_;  ///< How many variables get a whole new value.
};

FUSEFLOW_LAZY UniquePtr<VariableRun> new_variable_run(const Plan& plan, SessionState& session,
                                                      Span<RawView> targets) {
  return UniquePtr<VariableRun>(new VariableAccess<void>(plan, session, targets));
}

#endif

}  // namespace fuseflow::detail
