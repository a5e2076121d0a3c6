// Elementwise ops and reductions over one domain, as data: what becomes a generated kernel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "fuseflow/core/op.hpp"

namespace fuseflow::detail::gpu {

/// The widest load or store.
inline constexpr int vector_bytes = 16;

/// From this many elements on, a kernel counts in 64 bits.
inline constexpr std::int64_t long_count = std::int64_t{1} << 30;

struct Loops {
  /// Memory that the kernel reads or writes.
  struct Operand {
    DType dtype;
    Dims strides;     ///< In elements, for each axis of the domain.
    int alignment;    ///< Of its first element, in bytes, up to `vector_bytes`.
    int stored = -1;  ///< The step that is written to it, if one is.
  };

  struct Step {
    enum class Kind : std::uint8_t { Load, Literal, Passed, Map, Reduce };

    Kind kind;
    DType dtype;
    std::uint64_t number = 0;  ///< Of its operand or its word, or a Literal's bits.
    const OpDef* def = nullptr;
    std::vector<int> inputs = {};
    int alarm = -1;  ///< Which flag it sets if it fails.
  };

  int add(Step step) {
    steps.push_back(std::move(step));
    return static_cast<int>(steps.size()) - 1;
  }

  bool reduces() const {
    return std::ranges::any_of(steps, [](const Step& step) { return step.kind == Step::Kind::Reduce; });
  }

  /// Whether some operand's offsets do not fit in 32 bits.
  bool reaches_far() const {
    return std::ranges::any_of(operands, [&](const Operand& operand) {
      std::int64_t reach = 0;
      for (int axis = 0; axis < extents.rank(); ++axis)
        reach += std::abs(operand.strides[axis]) * (extents[axis] - 1);
      return reach >= 2 * long_count - 1;
    });
  }

  Dims extents;
  AxisSet reduced = 0;
  std::vector<Operand> operands;
  std::vector<Step> steps;
  int words = 0;  ///< How many scalars are passed by value.
  int alarms = 0;
  bool is_in_place = false;  ///< Whether something that it writes is also read.
};

/// Nested axes, outermost first, which one linear index runs through.
struct Space {
  std::int64_t count() const { return extents.num_elements(); }
  std::int64_t inner_extent() const { return extents.rank() > 0 ? extents[extents.rank() - 1] : 1; }
  std::int64_t inner_stride(std::size_t operand) const {
    return extents.rank() > 0 ? strides[operand][extents.rank() - 1] : 0;
  }

  bool moves(std::size_t operand) const {
    return std::ranges::any_of(strides[operand], [](std::int64_t stride) { return stride != 0; });
  }

  Dims extents;
  std::vector<Dims> strides;  ///< For each operand.
};

/// The domain as rows of elements, with as few axes as its operands allow. A reduction folds each row, and a
/// kernel without one has a single row.
struct Domain {
  explicit Domain(const Loops& loops) {
    const bool reduces = loops.reduces();
    std::vector<int> order = memory_order(loops);
    if (!reduces) tiles = bring_in_crossing_axis(loops, order);
    rows.strides.resize(loops.operands.size());
    elements.strides.resize(loops.operands.size());
    for (const int axis : order)
      append(!reduces || contains(loops.reduced, axis) ? elements : rows, loops, axis);
    rows_are_adjacent = reduces && !order.empty() && !contains(loops.reduced, order.back());
    if (elements.count() > 0) return;
    for (std::size_t operand = 0; operand < loops.operands.size(); ++operand)
      elements.strides[operand] = {elements.moves(operand) ? 1 : 0};
    elements.extents = {0};
  }

  Space rows;
  Space elements;
  bool rows_are_adjacent = false;  ///< Whether memory runs across the rows, as in a sum of columns.
  bool tiles =
      false;  ///< Whether some operand runs along the second last axis of the elements, as if transposed.

 private:
  /// The axes that matter, in the order of the operand that has most elements. In a tie, an output wins.
  static std::vector<int> memory_order(const Loops& loops) {
    const Loops::Operand* lead = nullptr;
    std::int64_t most = -1;
    for (const Loops::Operand& operand : loops.operands) {
      std::int64_t count = 1;
      for (int axis = 0; axis < loops.extents.rank(); ++axis)
        count *= operand.strides[axis] != 0 ? loops.extents[axis] : 1;
      if (count > most || (count == most && operand.stored >= 0)) lead = &operand, most = count;
    }
    std::vector<int> order, moving;
    for (int axis = 0; axis < loops.extents.rank(); ++axis) {
      if (loops.extents[axis] == 1) continue;
      order.push_back(axis);
      if (lead->strides[axis] != 0) moving.push_back(axis);
    }
    std::ranges::sort(moving, {}, [&](int axis) { return std::pair(-std::abs(lead->strides[axis]), axis); });
    for (auto next = moving.begin(); int& axis : order) axis = lead->strides[axis] != 0 ? *next++ : axis;
    return order;
  }

  static bool bring_in_crossing_axis(const Loops& loops, std::vector<int>& order) {
    if (order.size() < 2) return false;
    for (const Loops::Operand& operand : loops.operands) {
      if (std::abs(operand.strides[order.back()]) < 8) continue;
      const auto crossing = std::find_if(order.begin(), order.end() - 1,
                                         [&](int axis) { return std::abs(operand.strides[axis]) == 1; });
      if (crossing == order.end() - 1) continue;
      std::rotate(crossing, crossing + 1, order.end() - 1);
      return true;
    }
    return false;
  }

  static void append(Space& space, const Loops& loops, int axis) {
    const int last = space.extents.rank() - 1;
    bool merges = last >= 0;
    for (std::size_t operand = 0; merges && operand < loops.operands.size(); ++operand)
      merges = space.strides[operand][last] == loops.operands[operand].strides[axis] * loops.extents[axis];
    merges ? void(space.extents[last] *= loops.extents[axis]) : space.extents.push_back(loops.extents[axis]);
    for (std::size_t operand = 0; operand < loops.operands.size(); ++operand) {
      const std::int64_t stride = loops.operands[operand].strides[axis];
      merges ? void(space.strides[operand][last] = stride) : space.strides[operand].push_back(stride);
    }
  }
};

}  // namespace fuseflow::detail::gpu
