// Which of a job's inputs and outputs are together in memory, found without comparing every pair.
#pragma once

#include <cstdint>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/engine/overlap.hpp"

namespace fuseflow::detail {

/// Memory that no value outside it can collide with: one value, or several of which some are written.
struct Region {
  struct Member {
    const Value* value;
    std::int64_t gap;  ///< How far its `data` is after the first member's.
  };

  std::int64_t start() const { return distance(nullptr, members[0].value->data) + range.low; }
  std::int64_t end() const { return start() + range.high - range.low; }

  Span<Member> members;
  ByteRange range;  ///< Relative to the first member's `data`.
  bool written;
};

class Regions {
 public:
  Regions() = default;

  /// Leaves out temporaries and empty values.
  FUSEFLOW_API Regions(Span<const Value> values, Arena& arena);

  /// Once only the values' `data` have changed: whether they still overlap as they did.
  bool are_current() {
    for (const Region& region : regions_) {
      for (const Region::Member& member : region.members.subspan(1)) {
        if (distance(region.members[0].value->data, member.value->data) != member.gap) return false;
      }
    }
    if (are_apart_and_in_order()) return true;
    sort();
    return are_apart_and_in_order();
  }

  Span<const Region> all() const { return regions_; }

 private:
  void sort();

  bool are_apart_and_in_order() const {
    std::int64_t end_of_any = 0;
    std::int64_t end_of_written = 0;
    for (const Region& region : regions_) {
      if (region.start() < (region.written ? end_of_any : end_of_written)) return false;
      end_of_any = greater_of(end_of_any, region.end());
      if (region.written) end_of_written = region.end();
    }
    return true;
  }

  Span<Region> regions_;
};

#if FUSEFLOW_DEFINITIONS

/// Shell's sort, which is a tenth of the code of std::sort, and an insertion sort for the usual few regions.
FUSEFLOW_NOINLINE FUSEFLOW_API void Regions::sort() {
  std::size_t gap = 1;
  while (gap < regions_.size() / 3) gap = 3 * gap + 1;
  for (; gap > 0; gap /= 3) {
    for (std::size_t next = gap; next < regions_.size(); ++next) {
      const Region moved = regions_[next];
      std::size_t place = next;
      for (; place >= gap && moved.start() < regions_[place - gap].start(); place -= gap)
        regions_[place] = regions_[place - gap];
      regions_[place] = moved;
    }
  }
}

FUSEFLOW_API Regions::Regions(Span<const Value> values, Arena& arena) {
  std::size_t count = 0;
  for (const Value& value : values) count += value.role != Role::Temporary ? 1 : 0;
  const Span<Region> alone = arena.make<Region>(count);
  const Span<Region::Member> singles = arena.make<Region::Member>(count);
  count = 0;
  for (const Value& value : values) {
    if (value.role == Role::Temporary || value.shape.num_elements() == 0) continue;
    singles[count].value = &value;
    alone[count] = {singles.subspan(count, 1), ByteRange(value), value.role == Role::Output};
    ++count;
  }
  regions_ = alone.first(count);
  sort();

  // Each run of values whose ranges touch becomes one region, unless none of them is written.
  count = 0;
  for (std::size_t first = 0, last = 0; first < regions_.size(); first = last) {
    Region joined = regions_[first];
    for (last = first + 1; last < regions_.size() && regions_[last].start() < joined.end(); ++last) {
      joined.range.high += greater_of<std::int64_t>(regions_[last].end() - joined.end(), 0);
      joined.written |= regions_[last].written;
    }
    if (!joined.written || last == first + 1) {
      while (first < last) regions_[count++] = regions_[first++];
      continue;
    }
    joined.members = arena.make<Region::Member>(last - first);
    for (std::size_t i = first; i < last; ++i) {
      const Value* value = regions_[i].members[0].value;
      joined.members[i - first] = {value, distance(regions_[first].members[0].value->data, value->data)};
    }
    regions_[count++] = joined;
  }
  regions_ = regions_.first(count);
}

#endif

}  // namespace fuseflow::detail
