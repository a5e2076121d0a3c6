// The passes, in order. Each takes time in proportion to the plan, and none recurses along its edges.
#pragma once

#include <cstddef>

#include "fuseflow/graph/state.hpp"
#include "fuseflow/plan/instruction.hpp"

#if FUSEFLOW_DEFINITIONS
#include "fuseflow/plan/fold.hpp"
#include "fuseflow/plan/lower.hpp"
#include "fuseflow/plan/match.hpp"
#include "fuseflow/plan/merge.hpp"
#include "fuseflow/plan/prune.hpp"
#include "fuseflow/plan/segment.hpp"
#include "fuseflow/plan/sweep.hpp"
#include "fuseflow/plan/variables.hpp"
#include "fuseflow/plan/weights.hpp"
#endif

namespace fuseflow::detail {

/// Fills an empty plan, which `graph` must outlive. If the request needs control flow, it leaves the plan
/// empty and returns one of those ops.
FUSEFLOW_API const FlowOp* make_plan(const GraphState& graph, const Request& request, Plan& plan);

#if FUSEFLOW_DEFINITIONS

/// The request's hints, and the graph's.
inline Hints gather_patterns(const GraphState& graph, const Request& request, Arena& scratch) {
  const auto patterns = scratch.make<const Pattern*>(request.hints.size() + graph.patterns.size());
  auto next = patterns.begin();
  for (const Pattern* pattern : request.hints) *next++ = pattern;
  for (const Pattern* pattern : graph.patterns) *next++ = pattern;
  return patterns;
}

FUSEFLOW_API const FlowOp* make_plan(const GraphState& graph, const Request& request, Plan& plan) {
  Arena scratch;
  Hints patterns;
  {
    const Lock lock(graph.mutex);
    const Subgraph subgraph = prune(request, scratch);
    if (subgraph.flow != nullptr) return subgraph.flow;
    lower(request, subgraph, plan, scratch);
    patterns = gather_patterns(graph, request, scratch);
    if (plan.variables != nullptr) plan.variables->version(plan, scratch);
  }
  sweep(plan, scratch, request.planning == Planning::Observed);
  if (const Ranks* ranks = request.placement.ranks) ranks->cut(plan, request.placement.is_soft, scratch);
  plan.fuses = request.planning == Planning::Optimized;
  if (plan.fuses) {
    fold_constants(plan, request.deadline, scratch);
    merge_common(plan, scratch);
    sweep(plan, scratch);
    if (!plan.written.empty()) plan.variables->defer_patches(plan, request.placement, scratch);
  }
  if (Devices* devices = installed_devices()) devices->place(plan, request.placement);
  if (plan.fuses && !plan.uses_gpu) {
    for (const Pattern* pattern : patterns)
      if (pattern->rewrite != nullptr && pattern->rewrite(plan, scratch)) sweep(plan, scratch);
    if (absorb_pads(plan)) sweep(plan, scratch);
    if (plan.variables != nullptr && plan.written.empty() && !plan.spans_ranks) {
      settle(plan, scratch);
      plan.variables->prepare_weights(plan, scratch);
    }
    match_patterns(plan, patterns, scratch);
  }
  split_into_segments(plan, scratch);
  return nullptr;
}

#endif

}  // namespace fuseflow::detail
