// The boxes of ops that treat each axis alone, as pads, tiles and rolls do.
#pragma once

#include <cstdint>

#include "fuseflow/kernel/boxes.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ENGINE {

/// Adjacent positions along an axis of a result, and where they come from on that axis of the first operand.
struct Stretch {
  static constexpr std::int64_t padding = -1;

  std::int64_t count;
  std::int64_t source = padding;  ///< That of the first, or `padding` for the last operand's scalar or zeros.
  std::int64_t step = 1;
};

/// The boxes of an op that treats each axis alone. `stretch_at(axis, position)` gives the Stretch from there
/// on.
inline void boxes_by_axis(const Call& call, const BoxSink& sink, const auto& stretch_at) {
  const Dims& extents = call.output.shape;
  const auto along = [&](const auto& self, int axis, const Box& outer) -> void {
    if (axis == extents.rank()) return sink(outer);
    for (std::int64_t position = 0; position < extents[axis];) {
      const Stretch stretch = stretch_at(axis, position);
      Box box = outer;
      box.shape[axis] = lesser(stretch.count, extents[axis] - position);
      box.to.offset += position * box.to.strides[axis];
      position += box.shape[axis];
      if (stretch.source == Stretch::padding) {
        sink({call.inputs.size() > 1 ? 1 : Box::zeros,
              box.shape,
              {0, Dims::filled(extents.rank(), 0)},
              box.to});
        continue;
      }
      box.from.offset += stretch.source * box.from.strides[axis];
      box.from.strides[axis] *= stretch.step;
      self(self, axis + 1, box);
    }
  };
  along(along, 0, Box{0, extents, {0, call.inputs[0].strides}, {0, call.output.strides}});
}

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
