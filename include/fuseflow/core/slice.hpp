// NumPy's indices, and the one rule by which they slice tensors, views and arrays.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <type_traits>

#include "fuseflow/core/op.hpp"

namespace fuseflow {

/// Python's `start:stop:step`. Negative bounds count from the end, and those out of range are clamped.
struct Slice {
  std::optional<std::int64_t> start = {};
  std::optional<std::int64_t> stop = {};
  std::int64_t step = 1;
};

namespace detail {

struct WholeAxis {};
struct NewAxis {};
struct Ellipsis {};

}  // namespace detail

inline constexpr detail::WholeAxis all{};      ///< Python's `:`.
inline constexpr detail::NewAxis newaxis{};    ///< A new axis of extent 1.
inline constexpr detail::Ellipsis ellipsis{};  ///< As many `all`s as are needed.

namespace detail {

/// The indices that a slice takes from one axis.
struct IndexRange {
  /// A bound that every axis clamps to its far end, or with a minus sign to its near end.
  static constexpr std::int64_t beyond = (std::numeric_limits<std::int64_t>::max)();

  constexpr IndexRange(std::int64_t begin, std::int64_t end, std::int64_t stride, std::int64_t extent) {
    const bool forward = stride > 0;
    const std::int64_t lowest = forward ? 0 : -1;
    const std::int64_t highest = lowest + extent;
    const auto clamped = [&](std::int64_t bound) {
      return lesser(greater_of(bound < 0 ? bound + extent : bound, lowest), highest);
    };
    const std::int64_t start = clamped(begin);
    const std::int64_t stop = clamped(end);
    if (forward ? stop <= start : stop >= start) return;
    first = start;
    count = stride == 1 ? stop - start : (stop - start + (forward ? -1 : 1)) / stride + 1;
    if (count > 1) step = stride;
  }

  std::int64_t first = 0;
  std::int64_t count = 0;
  std::int64_t step = 1;
};

/// The shape and layout of a slice, from the parameters of TensorFlow's StridedSlice.
/// Entry `i` of begin, end and strides, with bit `i` of each mask, describes index `i`.
struct SliceRule {
  enum Place : std::uint8_t { Begin, End, Steps, BeginMask, EndMask, EllipsisMask, NewAxisMask, ShrinkMask };

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    const Dims& steps = args.parameters[Steps];
    for (const std::int64_t step : steps) {
      if (step == 0) return "a slice's step must not be 0";
    }
    if (!input.has_rank() || !steps.has_rank() || !args.parameters[ShrinkMask].has_rank())
      return Dims::unknown();
    for (const Dims& bounds : args.parameters.first(2)) {
      if (bounds.has_rank() && bounds.rank() != steps.rank())
        return "begin, end and strides differ in length";
    }
    Layout unused{.strides = Dims::filled(input.rank(), 0)};
    return select(args, unused);
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    return select(args, layout).ok();
  }

  /// The step along the result's last axis, if that is the operand's last axis, and otherwise 0.
  static constexpr std::int64_t last_step(const OpArguments& args) {
    const Dims& steps = args.parameters[Steps];
    const int last = steps.rank() - 1;
    if (last < 0 || marks(args, EllipsisMask, last)) return 1;
    const int indexed = steps.rank() - __builtin_popcountll(args.parameters[NewAxisMask][0]);
    if (args.parameters[EllipsisMask][0] == 0 && indexed < args.inputs[0].rank()) return 1;
    return marks(args, NewAxisMask, last) || marks(args, ShrinkMask, last) ? 0 : steps[last];
  }

 private:
  static constexpr bool marks(const OpArguments& args, Place mask, int entry) {
    return ((args.parameters[mask][0] >> entry) & 1) != 0;
  }

  /// The result's shape, with `layout` moved to match it. Begin, end and extents may be unknown.
  static constexpr Inferred select(const OpArguments& args, Layout& layout) {
    const Dims& input = args.inputs[0];
    const Dims& begin = args.parameters[Begin];
    const Dims& end = args.parameters[End];
    const Dims& steps = args.parameters[Steps];

    int unindexed = input.rank();
    int rank = input.rank();
    int ellipses = 0;
    for (int entry = 0; entry < steps.rank(); ++entry) {
      if (marks(args, EllipsisMask, entry)) {
        ++ellipses;
      } else if (marks(args, NewAxisMask, entry)) {
        ++rank;
      } else {
        --unindexed;
        if (marks(args, ShrinkMask, entry)) --rank;
      }
    }
    if (ellipses > 1) return "there may be only one ellipsis";
    if (unindexed < 0) return "there are more indices than axes";
    if (rank > max_rank) return "the result would have too many axes";

    Dims extents;
    Dims strides;
    int axis = 0;
    const auto add_axis = [&](std::int64_t extent, std::int64_t stride) {
      extents.push_back(extent);
      strides.push_back(stride);
    };
    const auto keep_unindexed = [&] {
      for (; unindexed > 0; --unindexed, ++axis) add_axis(input[axis], layout.strides[axis]);
    };
    for (int entry = 0; entry < steps.rank(); ++entry) {
      if (marks(args, EllipsisMask, entry)) {
        keep_unindexed();
        continue;
      }
      if (marks(args, NewAxisMask, entry)) {
        add_axis(1, 0);
        continue;
      }
      const std::int64_t extent = input[axis];
      const std::int64_t stride = layout.strides[axis++];
      if (marks(args, ShrinkMask, entry)) {
        if (steps[entry] < 0) return "an index takes no negative step";
        if (extent == dyn || !begin.has_rank()) continue;
        if (begin[entry] < -extent || begin[entry] >= extent) return "an index is out of range";
        layout.offset += (begin[entry] < 0 ? begin[entry] + extent : begin[entry]) * stride;
        continue;
      }
      const bool has_begin = !marks(args, BeginMask, entry);
      const bool has_end = !marks(args, EndMask, entry);
      if (extent == dyn || (has_begin && !begin.has_rank()) || (has_end && !end.has_rank())) {
        add_axis(extent == 0 ? 0 : dyn, 0);
        continue;
      }
      const std::int64_t last = steps[entry] > 0 ? IndexRange::beyond : -IndexRange::beyond;
      const IndexRange range(has_begin ? begin[entry] : -last, has_end ? end[entry] : last, steps[entry],
                             extent);
      layout.offset += range.first * stride;
      add_axis(range.count, range.step * stride);
    }
    keep_unindexed();
    layout.strides = strides;
    return extents;
  }
};

/// Indices, encoded as SliceRule's parameters.
struct SliceParameters {
  constexpr SliceParameters() {
    for (int mask = SliceRule::BeginMask; mask <= SliceRule::ShrinkMask; ++mask)
      values[SliceRule::Place(mask)] = {0};
  }

  constexpr void add(const Slice& slice) {
    if (!slice.start) mark(SliceRule::BeginMask);
    if (!slice.stop) mark(SliceRule::EndMask);
    append(slice.start.value_or(0), slice.stop.value_or(0), slice.step);
  }

  constexpr void add(std::int64_t position) {
    mark(SliceRule::ShrinkMask);
    append(position, static_cast<std::int64_t>(static_cast<std::uint64_t>(position) + 1), 1);
  }

  constexpr void add(WholeAxis /*all*/) { add(Slice{}); }

  constexpr void add(NewAxis /*newaxis*/) {
    mark(SliceRule::NewAxisMask);
    append(0, 0, 1);
  }

  constexpr void add(Ellipsis /*ellipsis*/) {
    mark(SliceRule::EllipsisMask);
    append(0, 0, 1);
  }

  std::array<Dims, SliceRule::ShrinkMask + 1> values;

 private:
  constexpr void mark(SliceRule::Place mask) {
    values[mask][0] |= std::int64_t{1} << values[SliceRule::Steps].rank();
  }

  constexpr void append(std::int64_t begin, std::int64_t end, std::int64_t step) {
    values[SliceRule::Begin].push_back(begin);
    values[SliceRule::End].push_back(end);
    values[SliceRule::Steps].push_back(step);
  }
};

template <class I>
concept SliceIndex = Integer<I> || std::is_same_v<I, Slice> || std::is_same_v<I, WholeAxis> ||
                     std::is_same_v<I, NewAxis> || std::is_same_v<I, Ellipsis>;

/// What the types know of some indices: their kinds, with each Slice as one whose bounds are unknown.
template <class... Indices>
struct KnownIndices {
  template <class I>
  static constexpr I example() {
    if constexpr (std::is_same_v<I, Slice>) return Slice{.start = 0, .stop = 0};
    return I{};
  }

  static constexpr auto values = [] {
    SliceParameters known;
    (known.add(example<Indices>()), ...);
    known.values[SliceRule::Begin] = known.values[SliceRule::End] = Dims::unknown();
    return known.values;
  }();
};

/// What the types know of a slice of shape S.
template <class S, class... Indices>
struct SlicedShape {
  static constexpr Inferred inferred = SliceRule::shape({{&S::dims, 1}, KnownIndices<Indices...>::values});
  static constexpr Dims dims = inferred.shape;
};

/// Indices that select a slice, as opposed to one element.
template <class... Indices>
concept Slicing = (SliceIndex<Indices> && ...) && !(Integer<Indices> && ...);

}  // namespace detail
}  // namespace fuseflow
