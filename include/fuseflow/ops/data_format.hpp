// The layouts of an image, as the ops on images take them.
#pragma once

#include <cstdint>

#include "fuseflow/ops/axes.hpp"

namespace fuseflow {

/// Where an image's channels are: after its spatial axes, or before them.
enum class DataFormat : std::uint8_t { NHWC, NCHW };

namespace detail {

template <DataFormat Format>
using FormatTag = Ints<static_cast<int>(Format)>;

}  // namespace detail
}  // namespace fuseflow
