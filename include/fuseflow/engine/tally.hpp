// Pairwise summation of partial results that arrive one at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

/// The state of a reduction that has one result.
struct alignas(buffer_alignment) LoneState {
  std::byte bytes[buffer_alignment];
};

/// Merges states as the bits of a binary counter carry, which is the tree that a loop nest uses.
class Tally {
 public:
  /// Where to write the next state, before calling `add`.
  LoneState& next() { return states_[top_]; }

  void add(const Reduction& reduction) {
    ++top_;
    for (std::int64_t bits = count_++; (bits & 1) != 0; bits >>= 1) merge_top(reduction);
  }

  /// There must have been at least one.
  const LoneState& total(const Reduction& reduction) {
    while (top_ > 1) merge_top(reduction);
    return states_[0];
  }

 private:
  void merge_top(const Reduction& reduction) {
    --top_;
    reduction.merge(states_[top_ - 1].bytes, states_[top_].bytes, 1);
  }

  LoneState states_[63];
  std::int64_t count_ = 0;
  int top_ = 0;
};

}  // namespace fuseflow::detail
