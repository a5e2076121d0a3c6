// The time limit of a run, and the timing of its kernels.
#pragma once

#include <chrono>

namespace fuseflow::detail {

struct Node;

/// Is told how long each launch took, on the thread that ran it. A copy has no piece.
class Stopwatch {
 public:
  using Time = std::chrono::steady_clock::time_point;
  virtual void timed(int piece, Time start, Time end) = 0;

  /// The same for an op that runs between plans.
  virtual void acted(const Node& /*node*/, Time /*start*/, Time /*end*/) {}

 protected:
  ~Stopwatch() = default;
};

/// When a run must stop, which by default is never, and who times it.
struct Deadline {
  static constexpr const char* fault = "the run reached its time limit";

  /// A timeout of 0 is none.
  static Deadline after(std::chrono::nanoseconds timeout) {
    constexpr std::chrono::nanoseconds longest = std::chrono::years(100);
    if (timeout.count() == 0) return {};
    return {Clock::now() + (timeout < longest ? timeout : longest)};
  }

  bool is_set() const { return time != Clock::time_point(); }
  bool has_passed() const { return is_set() && Clock::now() >= time; }

  using Clock = std::chrono::steady_clock;
  Clock::time_point time;
  Stopwatch* stopwatch = nullptr;
};

}  // namespace fuseflow::detail
