// The base of the ops that run between plans. Each brings the code that plans and runs control flow, which a
// program without such ops never instantiates.
#pragma once

#include <memory>
#include <string_view>

#include "fuseflow/flow/roles.hpp"

#if FUSEFLOW_DEFINITIONS
#include "fuseflow/flow/actions.hpp"
#include "fuseflow/flow/program.hpp"
#endif

namespace fuseflow::detail {

FUSEFLOW_LAZY UniquePtr<FlowProgram> plan_flow(const std::shared_ptr<SessionState>& session,
                                               const Request& request);

FUSEFLOW_LAZY void run_action(FlowAction action, FlowCall<void>& call);

/// An op that routes values, or says which are live.
template <FlowRole Role>
struct FlowOpBase : OpBase {
  static constexpr OpKind kind = OpKind::Flow;
  static constexpr std::string_view signature = "T -> T";
  static constexpr FlowOp flow{Role, &plan_flow};
};

/// An op that does some work of its own.
template <FlowAction Action>
struct ActionOp : FlowOpBase<FlowRole::Action> {
  static void act(FlowCall<void>& call) { run_action(Action, call); }
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY UniquePtr<FlowProgram> plan_flow(const std::shared_ptr<SessionState>& session,
                                               const Request& request) {
  return new_stepped_program<void>(session, request);
}

FUSEFLOW_LAZY void run_action(FlowAction action, FlowCall<void>& call) { Actions<void>::run(action, call); }

#endif

}  // namespace fuseflow::detail
