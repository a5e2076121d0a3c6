// A fused call in words: its loops, what they store and why, and the memory that this takes.
#pragma once

#include <cstddef>
#include <string>

#include "fuseflow/engine/pipeline.hpp"
#include "fuseflow/fuse/invocation.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

/// `routine` has all its terms, and `job` and `schedule` are those of a call of it.
FUSEFLOW_API std::string explain_call(const Routine& routine, const Job& job, const Schedule& schedule);

#if FUSEFLOW_DEFINITIONS

class CallExplainer {
 public:
  CallExplainer(const Routine& routine, const Job& job, const Schedule& schedule)
      : terms_(routine.terms), job_(job), schedule_(schedule), clusters_(schedule.clusters()) {}

  FUSEFLOW_COLD std::string run() {
    for (std::size_t number = 0; number < clusters_.size(); ++number) {
      const Cluster& cluster = clusters_[number];
      if (cluster.kind == OpKind::View && !copies(job_.pieces[cluster.pieces[0]])) continue;
      add_heading(cluster);
      for (const int piece : cluster.pieces) add_ops(job_.pieces[piece]);
      for (const int piece : cluster.pieces) {
        for (const int output : job_.pieces[piece].outputs) {
          if (output != Piece::unused) add_storage(output, number);
        }
      }
    }
    out_({who_loops, "workspace: ", schedule_.temporary_bytes(), " bytes\n"});
    return text_;
  }

 private:
  /// A view does only if it is an output, and its operand was not written there.
  bool copies(const Piece& view) const {
    const Value& result = job_.values[view.outputs[0]];
    return result.role == Role::Output && schedule_.places()[view.inputs[0]].base != &result.data;
  }

  void add_heading(const Cluster& cluster) {
    out_({"step ", ++steps_, ": "});
    if (cluster.kind != OpKind::Map)
      return out_(cluster.kind == OpKind::Call ? "an op with its own loops\n" : "a copy\n");
    out_({"a loop over ", cluster.domain});
    for (int axis = 0, listed = 0; axis < cluster.domain.rank(); ++axis) {
      if (contains(cluster.reduced, axis)) out_({listed++ == 0 ? ", reducing axis " : " and ", axis});
    }
    out_("\n");
  }

  /// One line for a kernel, with each type of op once.
  void add_ops(const Piece& piece) {
    if (piece.def == nullptr) return;
    Arena arena;
    const Span<bool> is_inside = arena.make<bool>(terms_.size());
    for (const int output : piece.outputs) {
      if (output != Piece::unused) is_inside[output] = true;
    }
    for (std::size_t term = terms_.size(); term-- > 0;) {
      for (const int input : piece.inputs) is_inside[term] &= input != static_cast<int>(term);
      for (const int operand : terms_[term].operands) is_inside[operand] |= is_inside[term];
    }
    std::string line = " ";
    for (std::size_t term = 0; term < terms_.size(); ++term) {
      if (!is_inside[term] || terms_[term].def == nullptr) continue;
      const std::string word = text(" ", terms_[term].def->type, ",");
      if (line.find(word) == std::string::npos) line += word;
    }
    line.back() = '\n';
    out_(line);
  }

  void add_storage(int index, std::size_t made_by) {
    const Place& place = schedule_.places()[index];
    const Value& value = job_.values[index];
    if (place.base == nullptr && clusters_[made_by].kind == OpKind::Call)
      return out_("  stores nothing whole\n");
    if (place.base == nullptr || place.base == &value.data) return;
    out_({"  stores ", value.dtype, " ", value.shape});
    if (place.is_ring)
      return out_({" in a ring of ", reinterpret_cast<const Ring*>(place.base)->lines, " lines\n"});
    for (const Value& output : job_.values) {
      if (place.base == &output.data) return out_(" in its part of an output\n");
    }
    if (value.role == Role::Output) return out_(" whole, as it cannot yet be written to its output\n");
    const Piece* reader = first_reader(index, made_by);
    out_({" whole, for ", reader != nullptr ? reader->def->type : "a result", "\n"});
  }

  /// The first kernel of a later step that takes a value or a view of it.
  const Piece* first_reader(int value, std::size_t made_by) const {
    for (const Cluster& cluster : clusters_.subspan(made_by + 1)) {
      for (const int piece : cluster.pieces.first(cluster.kind == OpKind::View ? 0 : cluster.pieces.size())) {
        for (const int input : job_.pieces[piece].inputs) {
          if (input != Piece::unused && schedule_.places()[input].base == schedule_.places()[value].base)
            return &job_.pieces[piece];
        }
      }
    }
    return nullptr;
  }

  Span<const Term> terms_;
  const Job& job_;
  const Schedule& schedule_;
  Span<const Cluster> clusters_;
  std::string text_;
  Sink out_{text_};
  int steps_ = 0;
};

FUSEFLOW_API std::string explain_call(const Routine& routine, const Job& job, const Schedule& schedule) {
  return CallExplainer(routine, job, schedule).run();
}

#endif

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
