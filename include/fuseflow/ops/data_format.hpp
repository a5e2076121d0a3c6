// The layouts of an image, as the ops on images take them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "fuseflow/ops/axes.hpp"

namespace fuseflow {

/// Where an image's channels are: after its spatial axes, or before them.
enum class DataFormat : std::uint8_t { NHWC, NCHW };

namespace detail {

template <DataFormat Format>
using FormatTag = Ints<static_cast<int>(Format)>;

template <std::size_t A, class... More>
constexpr auto with_more(const std::array<Parameter, A>& first, const More&... more) {
  return std::apply([&](const auto&... each) { return std::array{each..., more...}; }, first);
}

}  // namespace detail
}  // namespace fuseflow
