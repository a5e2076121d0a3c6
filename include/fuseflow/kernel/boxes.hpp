// Ops whose result is put together from boxes of their operands' elements, as those of concat and pad are.
// Each has `boxes(call, sink)`, which reads only shapes and strides. A pipeline copies the boxes line by
// line.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fuseflow/kernel/copy.hpp"

namespace fuseflow::detail {

/// A later box replaces the elements of an earlier one.
struct Box {
  static constexpr int zeros = -1;

  int operand;  ///< Or `zeros`.
  Dims shape;
  Layout from;
  Layout to;
};

/// Zero bits are zero, false and the empty string.
alignas(16) inline constexpr std::byte zero_element[16] = {};

/// Takes the boxes that are not empty.
class BoxSink {
 public:
  template <class Take>
  explicit BoxSink(const Take* take)
      : take_(take),
        call_([](const void* self, const Box& box) { (*static_cast<const Take*>(self))(box); }) {}

  void operator()(const Box& box) const {
    if (box.shape.num_elements() > 0) call_(take_, box);
  }

 private:
  const void* take_;
  void (*call_)(const void*, const Box&);
};

inline namespace FUSEFLOW_ENGINE {

inline Fault copy_boxes(decltype(Kernel::boxes) boxes, const Call& call) {
  const RawView& output = call.output;
  const int size = dtype_size(output.dtype);
  const auto copy = [&](const Box& box) {
    const std::byte* source = box.operand == Box::zeros ? zero_element : call.inputs[box.operand].data;
    const RawView from{output.dtype, source + box.from.offset * size, box.shape, box.from.strides};
    const RawView to{output.dtype, output.data + box.to.offset * size, box.shape, box.to.strides};
    if (from.data != to.data) copy_elements(from, to);  // An operand may be in its place already.
  };
  boxes(call, BoxSink(&copy));
  return nullptr;
}

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
