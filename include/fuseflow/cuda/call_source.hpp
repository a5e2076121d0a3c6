// Writes the kernel of a Call that has `device_code`: one thread for each element.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "fuseflow/cuda/kernels.hpp"
#include "fuseflow/cuda/loops.hpp"
#include "fuseflow/ops/window.hpp"

namespace fuseflow::detail::gpu {

inline constexpr int call_threads = 256;

/// `{{1, 2}}`, with `first` in place of the first if it is given.
inline std::string braced(const Dims& values, std::string_view first = {}) {
  std::string list;
  for (int i = 0; i < values.rank(); ++i) {
    const bool is_lowest = values[i] == std::numeric_limits<std::int64_t>::lowest();
    list += text(i > 0 ? ", " : "", i == 0 && !first.empty() ? text(first)
                                    : is_lowest              ? "bottom<i64>()"
                                                             : text(values[i]));
  }
  return text("{{", list, "}}");
}

inline std::string window_source(const Piece& piece, const Dims& image) {
  const int spatial = image.rank() - 2;
  const WindowRule rule(spatial, piece.def->parameters, piece.parameters, image);
  std::string fields;
  for (const auto field : {&Window::Axis::input, &Window::Axis::output, &Window::Axis::size,
                           &Window::Axis::stride, &Window::Axis::before}) {
    Dims values = Dims::filled(image.rank(), -1);
    for (int i = 0; i < spatial; ++i)
      values[i + (rule.channels_first ? 2 : 1)] = rule.axes[3 - spatial + i].*field;
    fields += text(braced(values), ", ");
  }
  return text("const Window<I, ", image.rank(), "> window{", fields, "};\n");
}

/// `tensors` are the operands and then the result. The kernel takes the address and the first extent of each,
/// then the key of a Draw, and then the alarm of an op that has a fault.
inline std::string call_source(const Piece& piece, Span<const RawView> tensors) {
  const DeviceForm& form = piece.def->device;
  const RawView& result = tensors.back();
  bool is_wide = false;
  std::string parameters, body;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const bool is_result = i + 1 == tensors.size();
    const std::string type = text(is_result ? "" : "const ", type_name(tensors[i].dtype));
    parameters += text(i > 0 ? ", " : "", type, "* __restrict__ m", i, ", u64 extent", i);
    body += text("const Tensor<", type, ", I, ", tensors[i].shape.rank(), "> ",
                 is_result ? "out" : std::string_view("xyz").substr(i, 1), "{m", i, ", ",
                 braced(tensors[i].shape, text("I(extent", i, ")")), "};\n");
    is_wide |= tensors[i].shape.num_elements() >= long_count;
    for (const std::int64_t extent : tensors[i].shape) is_wide |= extent >= long_count;
  }
  for (std::size_t i = 0; i < 4; ++i) {
    if (form.code.find(text("p", i)) == std::string_view::npos) continue;
    const Dims values = i < piece.parameters.size() ? piece.parameters[i] : Dims{0};
    body += text("const Index<i64, ", values.rank(), "> p", i, braced(values), ";\n");
  }
  if (form.kind == DeviceKind::Window || form.kind == DeviceKind::BackwardWindow) {
    body += window_source(piece, form.kind == DeviceKind::Window ? tensors[0].shape : result.shape);
    for (const Dims& parameter : piece.parameters) {
      for (const std::int64_t value : parameter) is_wide |= value >= long_count / 2;
    }
  }
  if (form.kind == DeviceKind::Draw) parameters += ", const uint32* key";
  if (form.fault != nullptr) parameters += ", int* alarm";

  const bool scatters = form.kind == DeviceKind::Scatter;
  return text(kernel_heading(call_threads), parameters, ") {\nusing I = ", is_wide ? "int64" : "int32",
              ";\nusing T = ", type_name(result.dtype), ";\n", body,
              form.fault != nullptr ? "const Alarm fail{alarm};\n" : "", "const I i = I(blockIdx.x) * ",
              call_threads, " + I(threadIdx.x);\nif (i >= ", scatters ? "x" : "out", ".count(0)) return;\n",
              scatters ? text(form.code)
                       : text("auto at = out.coordinates(i);\nout[i] = [&]() -> T {", form.code, "}();"),
              "\n}\n");
}

}  // namespace fuseflow::detail::gpu
