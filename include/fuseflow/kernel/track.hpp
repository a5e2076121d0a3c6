// The layouts of the operands of a `scan`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/core/view.hpp"

namespace fuseflow::detail {

/// How a scan walks through an operand or a result. The strides count bytes.
struct Track {
  Track() = default;

  /// `axis` is the one that is scanned, or -1 if the view lacks it. The others broadcast to `rank` axes.
  Track(RawView view, int axis, int rank) : data(view.data), element_bytes(dtype_size(view.dtype)) {
    if (view.shape.num_elements() == 0) view.strides = Dims::filled(view.shape.rank(), 0);
    if (axis >= 0) step_bytes = view.strides[axis] * element_bytes;
    strides = Dims::filled(rank - view.shape.rank() + (axis >= 0 ? 1 : 0), 0);
    for (int own = 0; own < view.shape.rank(); ++own) {
      if (own != axis) strides.push_back(view.shape[own] == 1 ? 0 : view.strides[own] * element_bytes);
    }
  }

  void reverse(std::int64_t length) {
    data += (length - 1) * step_bytes;
    step_bytes = -step_bytes;
  }

  std::byte* data = nullptr;
  std::int64_t element_bytes = 0;
  std::int64_t step_bytes = 0;
  Dims strides;
};

/// Joins the axes that every track walks as one, and gives the extents of those that are left: at least one.
inline Dims join_axes(const Dims& extents, Span<Track> tracks) {
  Dims joined;
  for (int axis = 0; axis < extents.rank(); ++axis) {
    if (extents[axis] == 1) continue;
    bool joins = joined.rank() > 0;
    for (const Track& track : tracks)
      joins = joins && track.strides[joined.rank() - 1] == track.strides[axis] * extents[axis];
    if (!joins) joined.push_back(1);
    joined[joined.rank() - 1] *= extents[axis];
    for (Track& track : tracks) track.strides[joined.rank() - 1] = track.strides[axis];
  }
  if (joined.rank() > 0) return joined;
  for (Track& track : tracks) track.strides = {0};
  return {1};
}

}  // namespace fuseflow::detail
