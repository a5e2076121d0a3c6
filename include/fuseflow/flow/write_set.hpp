// A set of writes, by their numbers.
#pragma once

#include <algorithm>
#include <compare>
#include <vector>

namespace fuseflow::detail {

/// Writes mostly follow one another, so it keeps runs of numbers.
template <class Lazy>
class WriteSet {
 public:
  struct Run {
    friend auto operator<=>(const Run&, const Run&) = default;

    int first;
    int end;
  };

  WriteSet() = default;

  /// The runs may be empty, overlap, and come in any order.
  explicit WriteSet(std::vector<Run> runs) {
    std::sort(runs.begin(), runs.end());
    for (const Run run : runs) {
      if (run.first >= run.end) continue;
      if (runs_.empty() || runs_.back().end < run.first) runs_.push_back(run);
      runs_.back().end = std::max(runs_.back().end, run.end);
    }
  }

  friend auto operator<=>(const WriteSet&, const WriteSet&) = default;

  /// In order, with gaps between them.
  const std::vector<Run>& runs() const { return runs_; }

  bool contains(int number) const {
    const auto run =
        std::partition_point(runs_.begin(), runs_.end(), [&](Run each) { return each.end <= number; });
    return run != runs_.end() && run->first <= number;
  }

  /// The least number that it lacks.
  int first_gap() const { return contains(0) ? runs_[0].end : 0; }

 private:
  std::vector<Run> runs_;
};

}  // namespace fuseflow::detail
