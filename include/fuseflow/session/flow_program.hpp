// All that a Session knows of control flow. The rest is in flow/, which it reaches only through a graph's
// ops, so a program without control flow compiles none of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "fuseflow/core/lean_vector.hpp"
#include "fuseflow/core/unique_ptr.hpp"
#include "fuseflow/kernel/deadline.hpp"
#include "fuseflow/plan/explain.hpp"

namespace fuseflow::detail {

class SessionState;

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
  virtual UniquePtr<FlowRun> new_run() const = 0;
  virtual Explanation explain() const = 0;

  LeanVector<Port> feeds_and_results;  ///< The request's feeds, and then each other fetched tensor once.
  LeanVector<Port> fetched_tensors;
  VariableUse access = VariableUse::Nothing;
};

struct FlowOp {
  enum class Role : std::uint8_t {
    Switch,
    Merge,
    Enter,
    Exit,
    NextIteration,
    Pass,     ///< Passes its input on.
    Trigger,  ///< Is live even if its control inputs are dead.
    Action,   ///< Has `act`.
  };

  Role role;
  UniquePtr<FlowProgram> (*plan)(const std::shared_ptr<SessionState>&, const Request&);
  bool keeps_reference = false;  ///< Whether TensorFlow lets the variable that it routes be written.
  VariableUse access = VariableUse::Nothing;  ///< To the session's tables, which share its variables' lock.
  bool is_table = false;
};

}  // namespace fuseflow::detail
