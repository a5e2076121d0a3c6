// What `fuse` and Session both ask of the kernel layer: pieces of compiled code, connected by values.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/core/memory.hpp"
#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

enum class Role : std::uint8_t {
  Temporary,  ///< Made by a piece. It gets memory only if it has to be stored.
  Input,      ///< In the caller's memory.
  Output,     ///< Made by a piece, in the caller's memory. Later pieces may read it.
};

/// For how long an Input keeps its elements, so that a GPU need not be sent them again.
enum class Lasts : std::uint8_t { OneRun, WhileScheduled, AllRuns };

struct Value {
  DType dtype{};
  Role role = Role::Temporary;
  Dims shape;

  // For an Input or an Output. An Output may overlap Inputs, whose old elements every piece then sees.
  std::byte* data = nullptr;
  Dims strides;  ///< In elements.
  Lasts lasts = Lasts::OneRun;
  int whole = -1;  ///< Outputs with the same number here are parts of one array, and so are apart.
};

/// One op, or several that were compiled into one kernel. Its shapes have been checked.
struct Piece {
  static constexpr int unused = -1;

  /// Map, Reduce, Call, View, or Forward, which copies its input if its output is an Output.
  OpKind kind = OpKind::Forward;
  const Kernel* kernel = nullptr;  ///< For a Map, Reduce or Call.

  /// Indices of values. A Map's outputs all have one shape, to which its inputs broadcast, and some of
  /// either may be `unused`. So may those of a Reduce, whose outputs are each a fold over the broadcast
  /// of its inputs. The rest have one output, but for a `scan`, whose kernel finds all its outputs
  /// except the last after its inputs. Some may be empty.
  Span<const int> inputs;
  Span<const int> outputs;

  const OpDef* def = nullptr;   ///< For a Reduce or a View.
  Span<const Dims> parameters;  ///< Those of `def`, or of a Call's op.
  int output = 0;               ///< Which of its op's results this is.
  std::uint64_t draw = 0;       ///< Passed on to a Call, and read anew on each run.
  Remark* remark = nullptr;
  int device = on_host;

  /// Whether its second operand is a network's weights, in an optimised plan. A Call may then take a shortcut
  /// that rounds differently.
  bool has_weights = false;
};

/// Each piece comes after those that make its inputs, and leads to some Output.
struct Job {
  Span<const Value> values;
  Span<const Piece> pieces;

  /// Whether to compute a value again where storing it would take memory from the heap.
  bool frugal = false;

  /// Whether pieces may share a loop nest. If not, every value is stored.
  bool fuses = true;

  Workers workers = {};
  std::int64_t memory_limit = max_buffer_bytes;  ///< For all the temporaries together.

  /// That of engine/sliding.hpp, or null. So only a program that may have a stencil compiles rings.
  bool (*add_pipeline)(ScheduleBuilder&) = nullptr;
};

}  // namespace fuseflow::detail
