// A plan in words: its kernels, the nodes in each, and its buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "fuseflow/core/lean_vector.hpp"
#include "fuseflow/plan/binding.hpp"

#if FUSEFLOW_DEFINITIONS
#include "fuseflow/engine/partition.hpp"
#endif

namespace fuseflow::detail {

struct Explanation {
  /// A node, and the number of a kernel that computes it.
  struct Member {
    int kernel;
    std::string_view node;
  };

  std::string text;
  int kernels = 0;
  LeanVector<Member> members = {};
};

/// The memory that the kernels of a run share between them.
struct Temporaries {
  int count = 0;
  std::int64_t bytes = 0;
};

/// `stages` has one for each segment. `temporaries` is null before the first run.
FUSEFLOW_API Explanation explain_stages(const Plan& plan, const Binding& binding, Span<const Stage> stages,
                                        const Temporaries* temporaries);

/// From the shapes that are known before a run.
FUSEFLOW_API Explanation explain_statically(const Plan& plan);

#if FUSEFLOW_DEFINITIONS

class Explainer {
 public:
  Explainer(const Plan& plan, const Binding& binding)
      : plan_(plan), binding_(binding), listed_by_(make_indices(scratch_, plan.instructions.size())) {}

  FUSEFLOW_COLD void add_kernels(const Stage& stage) {
    for (const Cluster& cluster : partition(stage.job, scratch_)) {
      const Piece& last = stage.pieces[cluster.pieces.back()];
      if (cluster.kind == OpKind::View && stage.job.values[last.outputs[0]].role != Role::Output) continue;
      out_({"kernel ", ++kernels_, ": "});
      add_heading(stage, cluster);
      for (const int piece : cluster.pieces) add_nodes(stage.origins[piece], stage.pieces[piece]);
    }
  }

  FUSEFLOW_COLD Explanation finish(const Temporaries* temporaries) {
    out_({who_loops, "buffers:\n"});
    for (int index = 0; index < plan_.size(); ++index) {
      if (plan_[index].kind == OpKind::Input) add_buffer("feed", index, *plan_[index].node);
      if (plan_[index].kind == OpKind::Variable) add_buffer("read", index, *plan_[index].node);
    }
    const std::size_t fetched = plan_.results.size() - plan_.written.size();
    for (std::size_t i = 0; i < plan_.results.size(); ++i) {
      const int index = plan_.results[i];
      add_buffer(i < fetched ? "result" : "write", index,
                 i < fetched ? *plan_[index].node : *plan_.written[i - fetched]);
    }
    for (const int index : plan_.preparation.kept) add_buffer("prepared", index, *plan_[index].node);
    for (const Segment& segment : plan_.segments) {
      for (const int index : segment.kept) add_buffer("kept", index, *plan_[index].node);
    }
    out_(temporaries != nullptr
             ? text("  temporaries: ", temporaries->count, ", in ", temporaries->bytes, " bytes\n")
             : "  temporaries: known after the first call\n");
    return {std::move(text_), kernels_, std::move(members_)};
  }

 private:
  FUSEFLOW_COLD void add_heading(const Stage& stage, const Cluster& cluster) {
    int compiled = 0;
    for (const int piece : cluster.pieces) compiled += stage.pieces[piece].kernel != nullptr ? 1 : 0;
    if (cluster.kind == OpKind::Call) {
      out_("an op with its own loops");
    } else if (cluster.device != on_host && compiled > 0) {
      out_("one generated kernel");
    } else {
      out_(compiled == 0   ? "a copy"
           : compiled == 1 ? "one compiled loop"
                           : text("tiles of ", compiled, " pieces"));
    }
    if (cluster.kind == OpKind::Map) {
      out_(" over ");
      out_(cluster.domain);
      for (int axis = 0, listed = 0; axis < cluster.domain.rank(); ++axis) {
        if (!contains(cluster.reduced, axis)) continue;
        out_(listed++ == 0 ? ", reducing axis " : " and ");
        out_(axis);
      }
    }
    if (plan_.uses_gpu) out_(cluster.device != on_host ? text(", on GPU ", cluster.device) : ", on the host");
    out_("\n");
  }

  /// One line for each piece.
  FUSEFLOW_COLD void add_nodes(const int& origin, const Piece& piece) {
    const Match* match = piece.kind != OpKind::Forward ? plan_[origin].match : nullptr;
    const char* separator = "  ";
    ++line_;
    for (const int index : match != nullptr ? match->covered : Span(&origin, 1)) {
      if (std::exchange(listed_by_[index], line_) == line_) continue;
      const Instruction& instruction = plan_[index];
      out_(std::exchange(separator, ", "));
      out_(instruction.node->name);
      members_.push_back({kernels_, instruction.node->name});
      out_(" (");
      out_(instruction.node->hidden && instruction.def != nullptr ? instruction.def->type
                                                                  : instruction.node->type);
      out_(")");
    }
    out_("\n");
  }

  FUSEFLOW_COLD void add_buffer(const char* use, int index, const Node& node) {
    out_(text("  ", use, " ", node.name, ": ", plan_[index].dtype, " ", binding_.shape(index), "\n"));
  }

  const Plan& plan_;
  const Binding& binding_;
  Arena scratch_;
  Span<int> listed_by_;  ///< For each instruction, the last line that named it.
  std::string text_;
  Sink out_{text_};
  LeanVector<Explanation::Member> members_;
  int line_ = 0;
  int kernels_ = 0;
};

FUSEFLOW_API Explanation explain_stages(const Plan& plan, const Binding& binding, Span<const Stage> stages,
                                        const Temporaries* temporaries) {
  Explainer explainer(plan, binding);
  for (const Stage& stage : stages) explainer.add_kernels(stage);
  return explainer.finish(temporaries);
}

FUSEFLOW_API Explanation explain_statically(const Plan& plan) {
  Arena arena;
  Binding binding(plan, Binding::Mode::Dry, arena);
  for (int index = 0; index < plan.size(); ++index) binding.infer(index).check();

  const Span<RawView> results = arena.make<RawView>(plan.results.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i] = dense_layout(plan[plan.results[i]].dtype, binding.shape(plan.results[i]));
  }
  const Span<Stage> stages = arena.make<Stage>(plan.segments.size());
  for (std::size_t i = 0; i < stages.size(); ++i) {
    stages[i] = binding.stage(plan.segments[i], results.first(i + 1 < stages.size() ? 0 : results.size()),
                              arena, arena);
  }
  return explain_stages(plan, binding, stages, nullptr);
}

#endif

}  // namespace fuseflow::detail
