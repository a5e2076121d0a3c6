// The plans that `Session::run` keeps for the next time. Callables keep their own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "fuseflow/core/lean_vector.hpp"
#include "fuseflow/session/execution.hpp"

namespace fuseflow::detail {

/// Keeps the most recently used plans that fit a budget of bytes, and a few large ones besides. Only adding a
/// plan drops others, so a loop that finds all of its own loses none. One thread at a time may use it.
class PlanCache {
 public:
  using Key = LeanVector<std::uint64_t>;

  PlanCache() = default;
  PlanCache(const PlanCache&) = delete;
  PlanCache& operator=(const PlanCache&) = delete;
  ~PlanCache() { clear(); }

  /// Null if there is none.
  FUSEFLOW_API const std::shared_ptr<Executable>* find(const Key& key);

  /// The key must be new.
  FUSEFLOW_API void add(const Key& key, const std::shared_ptr<Executable>& plan);

  FUSEFLOW_API void clear() noexcept;

 private:
  static constexpr std::size_t most_plans = 1024;
  static constexpr std::size_t bucket_count = 128;
  static constexpr std::int64_t budget = 32 << 20;
  static constexpr int most_large_plans = 64;
  static constexpr std::int64_t unknown = -1;

  /// Each is in two lists: its bucket's, and that of all entries by their last use.
  struct Entry {
    Key key;
    std::shared_ptr<Executable> plan;
    std::uint64_t hash;
    std::int64_t bytes = unknown;  ///< A run may change them.
    Entry* next_in_bucket = nullptr;
    Entry* older = nullptr;
    Entry** link = nullptr;  ///< What points to this one: `newest_`, or the `older` of another.
  };

  static std::uint64_t hash_of(const Key& key) {
    std::uint64_t hash = 0;
    for (const std::uint64_t word : key) hash = (hash ^ (hash >> 32) ^ word) * 0x9e3779b97f4a7c15;
    return hash;
  }

  Entry*& bucket_of(std::uint64_t hash) { return buckets_[(hash >> 32) % bucket_count]; }

  void make_newest(Entry& entry) {
    entry.link = &newest_;
    entry.older = newest_;
    if (newest_ != nullptr) newest_->link = &entry.older;
    newest_ = &entry;
  }

  static void unlink(const Entry& entry) {
    *entry.link = entry.older;
    if (entry.older != nullptr) entry.older->link = entry.link;
  }

  FUSEFLOW_API void drop(Entry* entry) noexcept;

  /// Makes room for one more.
  FUSEFLOW_API void trim();

  Entry* newest_ = nullptr;
  Entry* buckets_[bucket_count] = {};

  /// How many may be outside the budget. It grows when one that was just dropped is needed again.
  int large_plans_ = 8;
  std::uint64_t dropped_[most_large_plans] = {};  ///< A ring, with the hashes of the last keys to go.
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

FUSEFLOW_API const std::shared_ptr<Executable>* PlanCache::find(const Key& key) {
  const std::uint64_t hash = hash_of(key);
  for (Entry* entry = bucket_of(hash); entry != nullptr; entry = entry->next_in_bucket) {
    if (entry->hash != hash || entry->key.size() != key.size() ||
        std::memcmp(entry->key.data(), key.data(), key.size() * sizeof(std::uint64_t)) != 0)
      continue;
    unlink(*entry);
    make_newest(*entry);
    entry->bytes = unknown;
    return &entry->plan;
  }
  return nullptr;
}

[[gnu::cold]] FUSEFLOW_API void PlanCache::add(const Key& key, const std::shared_ptr<Executable>& plan) {
  const std::uint64_t hash = hash_of(key);
  for (std::uint64_t& dropped : dropped_) {
    if (dropped != hash) continue;
    dropped = 0;
    large_plans_ = lesser(large_plans_ + 1, most_large_plans);
  }
  trim();
  make_newest(*(bucket_of(hash) = new Entry{key, plan, hash, unknown, bucket_of(hash)}));
}

[[gnu::cold]] FUSEFLOW_API void PlanCache::clear() noexcept {
  while (newest_ != nullptr) drop(newest_);
}

[[gnu::cold]] FUSEFLOW_API void PlanCache::drop(Entry* entry) noexcept {
  unlink(*entry);
  Entry** link = &bucket_of(entry->hash);
  while (*link != entry) link = &(*link)->next_in_bucket;
  *link = entry->next_in_bucket;
  delete entry;
}

[[gnu::cold]] FUSEFLOW_API void PlanCache::trim() {
  std::size_t count = 1;
  int large = 1;  // The new plan may be.
  std::int64_t room = budget;
  for (Entry** link = &newest_; *link != nullptr;) {
    Entry* const entry = *link;
    if (entry->bytes == unknown) entry->bytes = entry->plan->bytes_held();
    const bool fits = entry->bytes <= room;
    if (count < most_plans && (fits || ++large <= large_plans_)) {
      if (fits) room -= entry->bytes;
      ++count;
      link = &entry->older;
    } else {
      dropped_[drops_++ % most_large_plans] = entry->hash;
      drop(entry);
    }
  }
}

#endif

}  // namespace fuseflow::detail
