// The plans that `Session::run` keeps for the next time. Callables keep their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "fuseflow/session/executor.hpp"

namespace fuseflow::detail {

/// Keeps the most recently used plans that fit a budget of bytes, and a few large ones besides. Only adding a
/// plan drops others, so a loop that finds all of its own loses none. One thread at a time may use it.
class PlanCache {
 public:
  /// Null if there is none.
  std::shared_ptr<Executable> find(std::string_view key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    found->second->bytes = unknown;
    return found->second->plan;
  }

  /// The key must be new.
  FUSEFLOW_API void add(std::string_view key, std::shared_ptr<Executable> plan);

  void clear() {
    places_.clear();
    entries_.clear();
  }

 private:
  static constexpr std::size_t most_plans = 1024;
  static constexpr std::int64_t budget = 32 << 20;
  static constexpr int most_large_plans = 64;
  static constexpr std::int64_t unknown = -1;

  struct Entry {
    std::string key;
    std::shared_ptr<Executable> plan;
    std::int64_t bytes = unknown;  ///< A run may change them.
  };

  /// Makes room for one more.
  FUSEFLOW_API void trim();

  std::list<Entry> entries_;  ///< The most recently used is first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> places_;

  /// How many may lie outside the budget. It grows when one that was just dropped is needed again.
  int large_plans_ = 8;
  std::size_t dropped_[most_large_plans] = {};  ///< A ring, with the hashes of the last keys to go.
  std::size_t drops_ = 0;
};

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API std::int64_t Executable::bytes_held() {
  // Bookkeeping is only estimated. So are the blocks of control flow, from the size of its feeds and results.
  constexpr std::int64_t for_a_plan = 16 << 10;
  constexpr std::int64_t for_an_instruction = 1 << 10;
  constexpr std::int64_t typical_blocks = 8;

  std::int64_t bytes = for_a_plan * (flow_ != nullptr ? typical_blocks : 1);
  for (const Instruction& instruction : plan_.instructions) {
    const bool is_folded = instruction.kind == OpKind::Constant && !instruction.node->is(OpKind::Constant);
    bytes += for_an_instruction + (is_folded ? dense_bytes(instruction.dtype, *instruction.shape) : 0);
  }
  for (Execution* execution = executions_; execution != nullptr; execution = execution->next_) {
    if (execution->busy_.exchange(true, std::memory_order_acquire)) return -1;
    bytes += execution->temporaries().bytes;
    if (flow_ != nullptr && execution->measured_) bytes += typical_blocks * execution->bytes_touched();
    execution->busy_.store(false, std::memory_order_release);
  }
  return bytes;
}

[[gnu::cold]] FUSEFLOW_API void PlanCache::add(std::string_view key, std::shared_ptr<Executable> plan) {
  const std::size_t hash = places_.hash_function()(key);
  for (std::size_t& dropped : dropped_) {
    if (dropped != hash) continue;
    dropped = 0;
    large_plans_ = lesser(large_plans_ + 1, most_large_plans);
  }
  trim();
  std::list<Entry> added;  // Apart until it has a place, as either step may lack memory.
  added.push_back({std::string(key), std::move(plan)});
  places_.emplace(added.front().key, added.begin());
  entries_.splice(entries_.begin(), added);
}

[[gnu::cold]] FUSEFLOW_API void PlanCache::trim() {
  std::size_t count = 1;
  int large = 1;  // The new plan may be.
  std::int64_t room = budget;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (entry->bytes == unknown) entry->bytes = entry->plan->bytes_held();
    const bool fits = entry->bytes <= room;
    if (count < most_plans && (fits || ++large <= large_plans_)) {
      if (fits) room -= entry->bytes;
      ++count;
      ++entry;
    } else {
      dropped_[drops_++ % most_large_plans] = places_.hash_function()(entry->key);
      places_.erase(entry->key);
      entry = entries_.erase(entry);
    }
  }
}

#endif

}  // namespace fuseflow::detail
