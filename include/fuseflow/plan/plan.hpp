// The passes, in order. Each takes time in proportion to the plan, and none recurses along its edges.
#pragma once

#include <cstddef>

#include "fuseflow/graph/state.hpp"
#include "fuseflow/plan/expand.hpp"
#include "fuseflow/plan/fold.hpp"
#include "fuseflow/plan/lower.hpp"
#include "fuseflow/plan/match.hpp"
#include "fuseflow/plan/merge.hpp"
#include "fuseflow/plan/patches.hpp"
#include "fuseflow/plan/prune.hpp"
#include "fuseflow/plan/segment.hpp"
#include "fuseflow/plan/sweep.hpp"
#include "fuseflow/plan/variables.hpp"

namespace fuseflow::detail {

/// Fills an empty plan, which `graph` must outlive. If the request needs control flow, it leaves the plan
/// empty and returns one of those ops.
FUSEFLOW_API const FlowOp* make_plan(const GraphState& graph, const Request& request, Plan& plan);

#if FUSEFLOW_DEFINITIONS

/// The request's hints, the graph's, and those of the plan's Composites.
inline Hints gather_patterns(const GraphState& graph, const Request& request, const Plan& plan,
                             Arena& scratch) {
  const auto recipe_patterns = [](const Instruction& instruction) {
    return instruction.kind == OpKind::Composite ? instruction.node->implementation.recipe->patterns
                                                 : Span<const Pattern>();
  };
  std::size_t count = request.hints.size() + graph.patterns.size();
  for (const Instruction& instruction : plan.instructions) count += recipe_patterns(instruction).size();

  const Span<const Pattern*> patterns = scratch.make<const Pattern*>(count);
  auto next = patterns.begin();
  for (const Pattern* pattern : request.hints) *next++ = pattern;
  for (const Pattern* pattern : graph.patterns) *next++ = pattern;
  for (const Instruction& instruction : plan.instructions) {
    for (const Pattern& pattern : recipe_patterns(instruction)) *next++ = &pattern;
  }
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
    patterns = gather_patterns(graph, request, plan, scratch);
    version_variables(plan, scratch);
  }
  expand_composites(plan, scratch);
  sweep(plan, scratch, request.planning == Planning::Observed);
  if (const Ranks* ranks = request.placement.ranks) ranks->cut(plan, request.placement.is_soft, scratch);
  plan.fuses = request.planning == Planning::Optimized;
  if (plan.fuses) {
    fold_constants(plan, request.deadline, scratch);
    merge_common(plan, scratch);
    sweep(plan, scratch);
    defer_patches(plan, request.placement, scratch);
  }
  if (Devices* devices = installed_devices()) devices->place(plan, request.placement);
  if (plan.fuses && !plan.uses_gpu) match_patterns(plan, patterns, scratch);
  split_into_segments(plan, scratch);
  return nullptr;
}

#endif

}  // namespace fuseflow::detail
