// Compiled code with its types erased: all that the loop nests know of an op or a fused expression.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "fuseflow/core/op.hpp"
#include "fuseflow/core/view.hpp"
#include "fuseflow/kernel/workers.hpp"

namespace fuseflow::detail {

/// The most operands, results included, that one elementwise or reducing kernel takes.
inline constexpr int max_kernel_operands = 64;

/// The most bytes of one operand that a kernel reads at a time, on any instruction set.
inline constexpr int max_bundle_bytes = 256;

/// Results this large would not stay in the cache, so they should not be read into it just to be overwritten.
inline constexpr std::int64_t streaming_bytes = std::int64_t{6} << 20;

/// The tile of a kernel that runs alone, in elements. It is a leaf of the tree that a long reduction forms.
inline constexpr std::int64_t lone_tile = 16384;

/// How many elements a register holds, for estimates of time.
inline constexpr double typical_lanes = 8;

/// For `explain`.
inline constexpr const char* who_loops =
    "loops: Eigen::Tensor assigns the bulk of each elementwise row; row ends, reductions and products "
    "are fuseflow's\n";

/// One operand of a tile: rows of adjacent elements.
struct Strip {
  std::byte* data;
  std::int64_t row_bytes;

  /// 1, or 0 where a row stands for one value: it then holds that value `max_bundle_bytes` over, or
  /// once for each column if that is less. For all the parts of records that are interleaved, their number.
  /// For an argument that the kernel can load with a step, that step.
  std::int64_t advances;
};

/// A rectangle of elements in memory.
struct Grid {
  std::byte* at(std::int64_t row, std::int64_t column) const {
    return data + row * row_bytes + column * column_bytes;
  }

  Grid transposed() const { return {data, column_bytes, row_bytes}; }

  std::byte* data;
  std::int64_t row_bytes;
  std::int64_t column_bytes;
};

/// Asks for a line of memory in a level of the cache. It need not be within any array.
/// It stands outside the dispatched code to be forced inline, as g++ drops a call that only prefetches.
template <int Level = 2>
FUSEFLOW_INLINE void prefetch(const void* base, std::int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(base) +
                                                   static_cast<std::uintptr_t>(bytes)),
                     0, 4 - Level);
}

/// A rectangle of work. A result may be stored exactly where an argument is.
struct Tile {
  const Strip* operands;  ///< The arguments, then the results.
  std::int64_t rows;
  std::int64_t columns;
  bool streams = false;       ///< Whether results should bypass the cache.
  std::int64_t position = 0;  ///< Where the tile starts on the axis that is reduced.
  std::int64_t missing = 0;   ///< For a Map: how many columns short the last row is.
  Grid ahead = {};  ///< Dense rows for the kernel to prefetch as it goes, unless `column_bytes` is 0.
  std::int64_t states_gap =
      0;  ///< For a kernel with several folds: the bytes from one's states to the next's.
};

/// Null, or why some element has no result.
using Fault = const char*;

inline constexpr Fault out_of_memory = "out of memory";

inline Code code_of(Fault fault) {
  return std::string_view(fault) == out_of_memory ? Code::ResourceExhausted : Code::InvalidArgument;
}

/// A reduction, in steps that the loop nest arranges in a fixed tree.
struct Reduction {
  Fault (*along)(const Tile&, std::byte* states);   ///< Folds each row into a state.
  Fault (*across)(const Tile&, std::byte* states);  ///< Folds each column into a state.

  /// Folds each of `later` into the same place of `earlier`.
  void (*merge)(std::byte* earlier, const std::byte* later, std::int64_t count);

  /// Folds several states into one. A search, which has a single axis, has none.
  void (*collapse)(std::byte* states, std::int64_t count);

  /// Turns states that each folded `folded` elements into results.
  void (*finish)(const std::byte* states, std::byte* results, std::int64_t count, std::int64_t folded);

  int state_bytes;
  bool states_are_results = false;  ///< Whether `finish` only copies them.
};

inline std::int64_t bytes_of(Span<const RawView> views) {
  std::int64_t bytes = 0;
  for (const RawView& view : views) bytes += view.shape.num_elements() * dtype_size(view.dtype);
  return bytes;
}

struct AxisLabels;
struct Banding;
class BoxSink;
struct Epilogue;
struct Node;
class Journal;
class Ranks;
class ScheduleBuilder;

/// Room for the text of a Call's Fault, and in a Session its node.
struct Remark {
  /// Cuts a long message short.
  FUSEFLOW_COLD Fault say(std::initializer_list<Part> parts) {
    length = 0;
    Sink(this, [](void* target, std::string_view more) {
      Remark& self = *static_cast<Remark*>(target);
      self.length += more.copy(self.letters + self.length, sizeof self.letters - 1 - self.length);
    })(parts);
    letters[length] = 0;
    return letters;
  }

  const Node* node;
  std::size_t length;
  char letters[304];
  std::string* text = nullptr;  ///< Lasts until the next run, if the op `makes_text`.
  Ranks* ranks = nullptr;       ///< The session's, if it has any.
  Journal* journal = nullptr;   ///< Takes what an op that `overwrites` would change, when it only checks.

  /// Comes with a `journal`, so that ops need not know its class.
  void (*save)(Journal&, std::int64_t offset, std::int64_t bytes) = nullptr;
};

/// Rows of a matrix, such as the pixels of a batch of images.
struct RowRange {
  std::int64_t first = 0;
  std::int64_t last = 0;  ///< The one after them.
};

/// The arguments of an op that has loops of its own. Its shape rule has accepted them.
struct Call {
  /// A Fault with a message of several parts. Without a `remark` to hold them, it is only the first.
  template <class... Parts>
  Fault fault(const char* summary, const Parts&... details) const {
    return remark != nullptr ? remark->say({summary, details...}) : summary;
  }

  Span<const RawView> inputs;  ///< With any strides, unless the op is `dense`.

  /// Not empty, and row-major unless the op `writes_any_strides`. It is apart from every input that it does
  /// not overwrite, except one that is already where its box goes.
  RawView output;
  Span<const Dims> parameters;
  std::uint64_t draw = 0;  ///< How often a stateful op has run before.
  Workers workers;
  const Epilogue* epilogue = nullptr;  ///< To apply once to each element of a matrix, for a contraction.
  Remark* remark = nullptr;
  int output_number = 0;     ///< An op that has several results is called once for each.
  bool has_weights = false;  ///< See Piece.

  // For a Linewise op.
  std::byte* carried = nullptr;  ///< The memory that it asked for, as the earlier lines left it.
  std::int64_t first_line = 0;   ///< How many lines come before these.
  bool is_last = true;           ///< Whether none come after them.

  RowRange rows = {};  ///< For an op that has a Banding: unless empty, the only pixels to compute.
};

/// How a Call can run on a few lines at a time: those of the first axis of its result and of some operands.
struct Linewise {
  bool applies = false;
  AxisSet operands = 0;      ///< A bit for each that has such lines. It takes the others whole.
  bool accumulates = false;  ///< Whether it takes its result whole too, and adds to it after the first line.
  std::int64_t carried_bytes = 0;  ///< For running totals. It gets them even if it takes all lines at once.

  bool is_sequential() const { return accumulates || carried_bytes > 0; }
};

/// One of `map`, `reduction` and `call` is set. Those of kernel/one_by_one.hpp have `call`.
struct Kernel {
  Fault (*map)(const Tile&) = nullptr;
  const Reduction* reduction = nullptr;
  Fault (*call)(const Call&) = nullptr;

  /// With `call`, that of engine/calls.hpp. So only a program that has such a kernel compiles it.
  void (*add_call)(ScheduleBuilder&) = nullptr;

  /// Adds a call together with the clusters after it, or returns false: as bands, attention or zones.
  bool (*add_group)(ScheduleBuilder&) = nullptr;

  std::uint64_t uniform = 0;  ///< A bit for each argument that is one element, which is read only once.
  int cost = 1;               ///< Roughly, cycles for each register of elements.
  bool fallible = false;      ///< Whether it can return a Fault.

  /// Whether it is slow with a row that stands for one value.
  bool wants_whole_rows = false;

  /// For a contraction: how many products it sums for each element of its result.
  std::int64_t (*depth)(const Call&) = nullptr;

  Span<const DType> dtypes = {};  ///< For a Call's `run`, its template arguments.

  Finish finish = Finish::Other;  ///< If that is all that it does.

  /// Whether it puts zeros around its operand: as many before and after each axis as its two parameters say.
  bool pads_with_zeros = false;

  /// Changes its parameters so that it pads its first operand so, if it can.
  bool (*take_padding)(Span<Dims> parameters, const Dims& before, const Dims& after) = nullptr;

  // A Call that has one of these can be a stage of a pipeline.
  void (*boxes)(const Call&, const BoxSink&) = nullptr;  ///< See kernel/boxes.hpp.
  Linewise (*linewise)(const Call&) = nullptr;

  Banding (*banding)(const Call&) = nullptr;  ///< See engine/bands.hpp.

  /// For a product that may be part of attention: see engine/attention.hpp.
  AxisLabels (*axis_labels)(Span<const Dims> operands, Span<const Dims> parameters) = nullptr;

  /// A bit for each operand that is the next part of the same records as the one before it.
  std::uint64_t later_parts = 0;

  // A bit for each argument that it can also load with a step of 2, or of -1.
  std::uint64_t alternating = 0;
  std::uint64_t reversed = 0;

  /// Faster copies for the tiles that a fused function's types suggest, or null: one whose lanes run along
  /// the domain's last axis, and one that folds across rows.
  const Kernel* tailored[2] = {};

  // Such a copy needs the `per_row` arguments to be one element for each row, and the others dense rows.
  std::uint64_t per_row = 0;
  std::int64_t width = 0;  ///< If not 0, the only length of row that it takes.

  std::int64_t carried_bytes(const Call& whole) const {
    return linewise != nullptr ? linewise(whole).carried_bytes : 0;
  }

  int step_of(std::size_t argument) const {
    return (alternating >> argument & 1) != 0 ? 2 : (reversed >> argument & 1) != 0 ? -1 : 1;
  }
};

}  // namespace fuseflow::detail
