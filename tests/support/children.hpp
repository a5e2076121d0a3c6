// Runs part of a test in a child process.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

namespace support {

/// Forks, and has the child call `check` and end. A child that hangs is ended after a minute.
inline pid_t start_child(const auto& check) {
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(60);
  try {
    std::_Exit(check() ? 0 : 1);
  } catch (...) {
    std::_Exit(2);
  }
}

/// Waits for a child, and says whether its check returned true.
inline bool has_passed(pid_t child) {
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace support
