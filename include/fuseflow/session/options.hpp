// The settings of a Session and of one run.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string_view>

#include "fuseflow/kernel/deadline.hpp"
#include "fuseflow/plan/binding.hpp"

namespace fuseflow {
namespace detail {
class Execution;
class StageRunner;

/// Any Pool converts to it.
struct BorrowedPool {
  BorrowedPool() = default;
  BorrowedPool(Pool auto& pool) : workers(pool) {}  // NOLINT(google-explicit-constructor)

  Workers workers;
};

}  // namespace detail

struct SessionOptions {
  /// Appears in errors about the session.
  std::string_view name = {};

  /// How many threads may share a large kernel, the calling one included.
  int threads = 1;

  /// If false, each op runs alone and as written: nothing is folded, merged or fused.
  bool optimize = true;

  /// Whether a node runs on the CPU if the device that it asks for is not there, or has no kernel for it.
  bool allow_soft_placement = false;

  /// The time limit of each run and each call, or 0 for none.
  std::chrono::nanoseconds timeout = {};

  /// The most bytes for any one result, variable or TensorArray, and for the temporaries of a run together.
  std::int64_t memory_limit = std::int64_t{1} << 36;

  /// For the nodes that name no device, such as "/gpu:0". Those that it has no kernel for run on the CPU.
  std::string_view device = {};

  /// Whether each new plan writes to standard error where its nodes run. It needs cuda.hpp.
  bool log_device_placement = false;

  /// Whether a GPU may round the factors of float32 products and convolutions to 10 bits of fraction.
  bool allow_tf32 = false;

  /// A dist::Communicator, whose ranks then make every run together. Without one, this process runs every
  /// task.
  std::shared_ptr<detail::Ranks> communicator = {};

  /// A Pool that outlives the session, in place of `threads` of its own.
  detail::BorrowedPool pool = {};
};

/// Looks on while a session runs. debug.hpp has them.
class Observer : protected detail::Stopwatch {
 public:
  virtual ~Observer() = default;

 private:
  friend class Session;
  friend detail::Execution;
  friend detail::StageRunner;

  /// If so, each op runs alone, and is followed by `saw`. If not, each launch is `timed`, and each stage
  /// followed by `ran`.
  virtual bool sees_values() const = 0;
  virtual void saw(const detail::Plan& /*plan*/, const detail::Binding& /*binding*/, int /*index*/) {}
  virtual void ran(const detail::Plan& /*plan*/, const detail::Stage& /*stage*/) {}
  void timed(int /*piece*/, Time /*start*/, Time /*end*/) override {}
};

struct RunOptions {
  /// In place of the session's, unless it is 0.
  std::chrono::nanoseconds timeout = {};
  Observer* observer = nullptr;
};

}  // namespace fuseflow
