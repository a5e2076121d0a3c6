// Where Winograd's method repays turning the operands. It depends only on shapes.
#pragma once

#include <cstdint>

#include "fuseflow/kernel/window.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// With fewer channels or outputs, the turns take longer than the products.
inline constexpr std::int64_t winograd_channels = 8;

/// A tile has four outputs along an axis, which are as far apart as the taps.
inline std::int64_t winograd_tiles(const Window::Axis& axis) {
  const std::int64_t span = 4 * axis.dilation;
  return axis.output / span * axis.dilation + lesser(axis.output % span, axis.dilation);
}

/// Along how many axes of the images to use it: 2, only the width, or none.
inline int winograd_axes(const Window& window, std::int64_t outputs) {
  const auto& [depth, height, width] = window.axes;
  if (depth.size > 1 || depth.input != 1 || depth.output != 1 || depth.before != 0 ||
      lesser(window.channels, outputs) < winograd_channels)
    return 0;
  // In multiplications for each pair of channels.
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  double tiles = real(window.batch * window.pixels_out()), products = real(window.taps());
  double least = 0.9 * tiles * products;  // A smaller gain is not worth rounding worse.
  const double narrow_share = lesser(16 / real(lesser(outputs, 2 * window.channels)), 1.0);
  int best = 0;
  for (int axes = 1; axes <= 2; ++axes) {
    const Window::Axis& axis = axes == 1 ? width : height;
    if (axis.stride != 1 || (axes == 2 && axis.dilation != 1)) break;
    tiles *= real(winograd_tiles(axis)) / real(axis.output);
    products *= real(6 * ceil_div<std::int64_t>(axis.size, 3)) / real(axis.size);
    // Turning the images adds a share of the products' time, and turning the filter that of 5 tiles.
    const double share = greater_of(0.25 * axes, narrow_share);
    const double cost = (tiles * (1 + share) + 5) * products;
    if (cost >= least) continue;
    least = cost;
    best = axes;
  }
  return best;
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
