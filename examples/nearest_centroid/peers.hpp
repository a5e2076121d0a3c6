// The demo's labelling step in other libraries: argmin(sum(square(pixels / 255 - centroids))), broadcast.
// Neither stores the [images, classes, pixels] array.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace peers {

// `pixels` is [images, 784] and `centroids` is [10, 784], row-major. Returns each image's nearest centroid.
std::vector<std::int64_t> label_with_eigen(std::span<const std::uint8_t> pixels,
                                           std::span<const float> centroids);
std::vector<std::int64_t> label_with_xtensor(std::span<const std::uint8_t> pixels,
                                             std::span<const float> centroids);

}  // namespace peers
