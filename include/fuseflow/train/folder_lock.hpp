// Makes the threads and processes that use one folder of checkpoints take turns.
#pragma once

#include <sys/file.h>

#include <cerrno>
#include <filesystem>

#include "fuseflow/core/fork_hook.hpp"
#include "fuseflow/io/new_file.hpp"

namespace fuseflow::detail {

/// The system holds the lock on the folder itself, so it needs no file, and ends with a process that is
/// killed. A folder that is not there, or whose file system has no locks, is left unlocked.
class FolderLock {
 public:
  enum Purpose : int { ToRead = LOCK_SH, ToWrite = LOCK_EX };

  FolderLock(const std::filesystem::path& folder, Purpose purpose)
      : folder_(folder.empty() ? "." : folder, O_RDONLY | O_DIRECTORY) {
    while (::flock(folder_.number(), purpose) != 0 && errno == EINTR) continue;
  }

  ~FolderLock() { ::flock(folder_.number(), LOCK_UN); }

  /// Makes the renames so far survive a power failure, on the file systems that can.
  void sync() const { folder_.sync(); }

 private:
  friend ForkHook;

  /// A child would otherwise keep the lock if its parent were killed.
  void at_fork(ForkStage stage) {
    if (stage == ForkStage::InChild) folder_ = {};
  }

  Descriptor folder_;
  ForkHook hook_{*this};
};

}  // namespace fuseflow::detail
