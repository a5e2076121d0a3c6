// All that a Session knows of control flow. The rest is in flow/, which it reaches only through a graph's
// ops, so a program without control flow compiles none of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "fuseflow/engine/launch.hpp"
#include "fuseflow/plan/explain.hpp"
#include "fuseflow/session/state.hpp"

namespace fuseflow::detail {

/// What a run does with the session's variables.
enum class VariableUse : std::uint8_t { Nothing, Reads, Writes };

/// All that one run of a FlowProgram writes to, kept for the next.
class FlowRun {
 public:
  virtual ~FlowRun() = default;
  virtual void feed(std::size_t number, const RawView& value) = 0;

  /// Where the results are, until the run ends. They have their values only after `complete`.
  virtual Span<const RawView> run(Deadline deadline) = 0;

  /// Makes the last writes. Without a deadline or ranks they cannot be undone, so call it once the outputs
  /// have been checked.
  virtual void complete() = 0;

  /// The run has succeeded.
  virtual void commit() noexcept = 0;

  /// Undoes the writes of a run that was not committed.
  virtual void end() noexcept = 0;
};

class FlowProgram {
 public:
  virtual ~FlowProgram() = default;
  virtual std::unique_ptr<FlowRun> new_run() const = 0;
  virtual Explanation explain() const = 0;

  std::vector<Port> feeds_and_results;  ///< The request's feeds, and then each other fetched tensor once.
  std::vector<Port> fetched_tensors;
  VariableUse access = VariableUse::Nothing;
};

class FlowCall;

struct FlowOp {
  enum class Role : std::uint8_t {
    Switch,
    Merge,
    Enter,
    Exit,
    NextIteration,
    Pass,     ///< Passes its input on.
    Trigger,  ///< Is live even if its control inputs are dead.
    Action,   ///< Has `run`.
  };

  Role role;
  std::unique_ptr<FlowProgram> (*plan)(const std::shared_ptr<SessionState>&, const Request&);
  void (*run)(FlowCall&) = nullptr;
};

}  // namespace fuseflow::detail
