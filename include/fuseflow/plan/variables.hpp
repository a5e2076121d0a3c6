// All that planning and sessions know of variables. The rest is in variable/, which they reach only through a
// graph's Variable nodes, so a program without variables compiles none of it.
#pragma once

#include "fuseflow/core/unique_ptr.hpp"
#include "fuseflow/plan/binding.hpp"

namespace fuseflow::detail {

struct NodeState;
class SessionState;

/// The reads and writes of one plan, with all that a run keeps of them for the next.
class VariableRun {
 public:
  struct Read {
    int index = 0;  ///< Of the Variable instruction.
    NodeState* state = nullptr;
    RawView value;
  };

  virtual ~VariableRun() = default;

  /// Fills in the values of `reads`, and returns whether their shapes are those of the last run. `old_values`
  /// is empty, or has by the id of each Variable node null or a value to read in place of its own.
  virtual bool read(Span<const NodeState* const> old_values) = 0;

  /// Gives memory to the new value of each variable that is replaced whole.
  virtual void aim_writes(const Binding& binding, bool has_new_shapes, bool has_deadline) = 0;

  /// Gives the patches' operands memory from `arena`.
  virtual void aim_patches(const Binding& binding, Arena& arena) = 0;

  /// Once the plan has run: throws if a patch would fail, and changes nothing.
  virtual void check_patches() = 0;

  /// Makes the writes final. It cannot fail after `check_patches`.
  virtual void commit() = 0;

  Span<Read> reads;
};

struct VariableCode {
  void (*version)(Plan& plan, Arena& scratch);
  void (*defer_patches)(Plan& plan, const Placement& placement, Arena& scratch);
  void (*prepare_weights)(Plan& plan, Arena& scratch);

  /// `targets` says where the plan puts its result for each of `plan.written`.
  UniquePtr<VariableRun> (*new_run)(const Plan& plan, SessionState& session, Span<RawView> targets);
};

}  // namespace fuseflow::detail
