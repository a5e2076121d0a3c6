// Makes a plan's Patches, which plan/patches.hpp describes.
#pragma once

#include <cstddef>

#include "fuseflow/kernel/journal.hpp"
#include "fuseflow/plan/binding.hpp"
#include "fuseflow/session/state.hpp"

namespace fuseflow::detail {

/// For one run, which has computed the `operands` of all the patches. `states` has the variable of each
/// operand.
class Patcher {
 public:
  Patcher(Span<const Patch> patches, Span<const RawView> operands, Span<NodeState* const> states)
      : patches_(patches), operands_(operands), states_(states) {}

  /// Throws if a patch would fail, and changes nothing.
  void check() const { run(/*writes=*/false); }

  /// Cannot fail after `check`.
  void apply() const { run(/*writes=*/true); }

 private:
  FUSEFLOW_API void run(bool writes) const;

  Span<const Patch> patches_;
  Span<const RawView> operands_;
  Span<NodeState* const> states_;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API void Patcher::run(bool writes) const {
  constexpr std::size_t most_inputs = 3;
  for (std::size_t next = 0; const auto& [variable, scatter] : patches_) {
    NodeState& state = *states_[next];
    if (state.value.data() == nullptr)
      fail(Code::FailedPrecondition, *variable, " is read before it is initialized");
    if (state.journal != nullptr) {
      state.journal->follow(state.value.data());
      state.is_kept = false;
    }
    if (state.is_kept && (next == 0 || states_[next - 1] != &state)) {
      if (state.spare.data() == nullptr || state.spare.size() != state.value.size())
        state.spare = state.allocate(scatter->dtype, state.shape);
      if (writes) state.copy(state.spare.data(), state.value.data(), state.value.size());
    }
    const std::size_t count = scatter->inputs.size();
    RawView inputs[most_inputs] = {dense_layout(scatter->dtype, state.shape)};
    Dims shapes[most_inputs] = {state.shape};
    for (std::size_t i = 1; i < count; ++i) shapes[i] = (inputs[i] = operands_[next++]).shape;

    const OpArguments arguments{{shapes, count}, {scatter->parameters, scatter->parameter_count()}};
    if (const Inferred inferred = scatter->def->shape(arguments); !inferred.ok())
      fail(Code::InvalidArgument, *scatter->node, ": ",
           ShapeProblem{scatter->def, inferred.problem, arguments});
    if (state.shape.num_elements() == 0) continue;

    inputs[0].data = writes ? state.value.data() : nullptr;
    Remark remark{scatter->node, 0, {}};
    remark.journal = state.journal;
    const Call call{{inputs, count}, inputs[0], arguments.parameters, 0, {}, nullptr, &remark};
    if (const Fault fault = scatter->kernel->call(call)) fail(code_of(fault), *scatter->node, ": ", fault);
  }
}

#endif

}  // namespace fuseflow::detail
