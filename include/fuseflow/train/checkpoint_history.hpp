// The checkpoints that a Saver may delete: those that it wrote, and those that it was told to adopt.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/core/fork_hook.hpp"
#include "fuseflow/core/fork_safe_mutex.hpp"
#include "fuseflow/train/checkpoint.hpp"

namespace fuseflow::detail {

/// It identifies a checkpoint by its path and its index file's modification time, so one that another Saver
/// writes over is no longer its own. Any number of threads may use it at once.
class CheckpointHistory {
 public:
  /// Adds a checkpoint that has just been written, in a folder that is still locked.
  void add_newest(const std::filesystem::path& prefix) {
    // The system's own stamps are too coarse to tell two quick saves apart.
    std::error_code error;
    last_write_time(index_path(prefix), Time::clock::now(), error);
    const std::lock_guard lock(mutex_);
    owned_.push_back(identify(prefix));
  }

  /// Adopted checkpoints count as older than the rest.
  void adopt(const std::vector<std::string>& prefixes) {
    const std::lock_guard lock(mutex_);
    for (auto prefix = prefixes.rbegin(); prefix != prefixes.rend(); ++prefix) {
      const Owned checkpoint = identify(*prefix);
      if (std::ranges::find(owned_, checkpoint) == owned_.end()) owned_.insert(owned_.begin(), checkpoint);
    }
  }

  /// Gives up all but the last `kept` of those that are `prefix` with or without a step, and returns their
  /// names.
  std::vector<std::string> take_surplus(const std::filesystem::path& prefix, std::size_t kept) {
    const std::filesystem::path series = identify(prefix).prefix;
    std::vector<std::string> surplus;
    const std::lock_guard lock(mutex_);
    std::erase_if(owned_, [&](const Owned& each) {
      return each.is_of(series) && (!each.exists || each != identify(each.prefix));
    });
    auto left = static_cast<std::size_t>(
        std::ranges::count_if(owned_, [&](const Owned& each) { return each.is_of(series); }));
    std::erase_if(owned_, [&](const Owned& each) {
      if (left <= kept || !each.is_of(series)) return false;
      surplus.push_back(each.prefix.filename().string());
      --left;
      return true;
    });
    return surplus;
  }

 private:
  using Time = std::filesystem::file_time_type;

  struct Owned {
    friend bool operator==(const Owned&, const Owned&) = default;

    bool is_of(const std::filesystem::path& series) const {
      std::string_view step = prefix.native();
      if (!step.starts_with(series.native())) return false;
      step.remove_prefix(series.native().size());
      const std::size_t digits = step.starts_with("--") ? 2 : 1;
      return step.empty() || (step[0] == '-' && step.size() > digits &&
                              step.find_first_not_of("0123456789", digits) == step.npos);
    }

    std::filesystem::path prefix;  ///< With the one spelling of its folder.
    Time written;
    bool exists;
  };

  static Owned identify(const std::filesystem::path& prefix) {
    std::error_code error;
    const std::filesystem::path folder = canonical(folder_of(prefix), error);
    const Time written = last_write_time(index_path(prefix), error);
    return {folder / prefix.filename(), written, !error};
  }

  std::vector<Owned> owned_;  ///< The oldest is first.
  ForkSafeMutex mutex_;
};

}  // namespace fuseflow::detail
