// How long a job's values are needed, and which inputs its outputs overwrite. The CPU's schedules and the
// GPU's both decide from this what they may write in place.
#pragma once

#include "fuseflow/engine/partition.hpp"
#include "fuseflow/engine/regions.hpp"

namespace fuseflow::detail {

class Lifetimes {
 public:
  FUSEFLOW_API Lifetimes(const Job& job, Span<const Cluster> clusters, const Regions& regions, Arena& arena);

  /// An error if two outputs, or two elements of one, share memory. Nothing else here then has a meaning.
  Result validity() const { return outputs_overlap_ ? overlapping_outputs() : Result(); }

  /// The value whose memory this one may be a view of, or else itself.
  int root(int value) const { return lives_[value].root; }

  /// For a root: the last cluster that reads it or a view of it, or -1.
  int last_use(int value) const { return lives_[value].last_use; }

  /// For an Output: the Inputs that it shares elements with.
  Span<const int> overwritten_by(int output) const { return lives_[output].overwrites; }

  bool overwrites_inputs() const { return overwrites_inputs_; }

  /// Whether cluster `now` may write an output to its own place. It may if no later cluster reads what that
  /// overwrites, and `is_safe(value, member)` holds for each value that a member of its own reads from there.
  /// The clusters after it up to `harmless` do not count.
  bool may_write_in_place(int output, int now, const auto& is_safe, int harmless = 0) const {
    const Cluster& cluster = clusters_[now];
    for (const int input : overwritten_by(output)) {
      if (last_use(input) < now) continue;
      if (last_use(input) > greater_of(now, harmless) || cluster.kind != OpKind::Map) return false;
      for (std::size_t member = 0; member < cluster.pieces.size(); ++member) {
        for (const int read : pieces_[cluster.pieces[member]].inputs) {
          if (read != Piece::unused && root(read) == input && !is_safe(read, member)) return false;
        }
      }
    }
    return true;
  }

 private:
  struct Life {
    int root = 0;
    int last_use = -1;
    Span<const int> overwrites = {};
  };

  FUSEFLOW_API void find_overwritten(const Job& job, const Value& output, const Region& region, Arena& arena);

  Span<const Piece> pieces_;
  Span<const Cluster> clusters_;
  Span<Life> lives_;
  bool outputs_overlap_ = false;
  bool overwrites_inputs_ = false;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Lifetimes::Lifetimes(const Job& job, Span<const Cluster> clusters, const Regions& regions,
                                  Arena& arena)
    : pieces_(job.pieces), clusters_(clusters), lives_(arena.make<Life>(job.values.size())) {
  for (std::size_t value = 0; value < lives_.size(); ++value) lives_[value].root = static_cast<int>(value);
  for (int number = 0; number < static_cast<int>(clusters.size()); ++number) {
    for (const int index : clusters[number].pieces) {
      const Piece& piece = job.pieces[index];
      for (const int input : piece.inputs) {
        if (input != Piece::unused) lives_[root(input)].last_use = number;
      }
      if (clusters[number].kind == OpKind::View && job.values[piece.outputs[0]].role != Role::Output)
        lives_[piece.outputs[0]].root = root(piece.inputs[0]);
    }
  }
  for (const Region& region : regions.all()) {
    for (const Region::Member& member : region.members) {
      if (member.value->role == Role::Output) find_overwritten(job, *member.value, region, arena);
    }
  }
}

FUSEFLOW_API void Lifetimes::find_overwritten(const Job& job, const Value& output, const Region& region,
                                              Arena& arena) {
  outputs_overlap_ |= may_overlap_itself(output);
  Span<int> found;
  for (const Region::Member& other : region.members) {
    const bool is_sibling = output.whole >= 0 && other.value->whole == output.whole;
    if (other.value == &output || is_sibling || !shares_elements(output, *other.value)) continue;
    outputs_overlap_ |= other.value->role == Role::Output;
    if (found.empty()) found = arena.make<int>(region.members.size()).first(0);
    found = {found.data(), found.size() + 1};
    found.back() = static_cast<int>(other.value - job.values.data());
  }
  lives_[&output - job.values.data()].overwrites = found;
  overwrites_inputs_ |= !found.empty();
}

#endif

}  // namespace fuseflow::detail
