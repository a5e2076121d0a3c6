// The plugin is built for another instruction set than its host, with hidden visibility.
#pragma once

#include "everything.hpp"

namespace plugin {

using Vector = fuseflow::Array<float, fuseflow::Shape<fuseflow::dyn>>;

inline constexpr auto twice = fuseflow::fuse([](auto x) { return x + x; });

/// Frees its argument, and allocates its result.
FUSEFLOW_SHARED Vector doubled(Vector values);

/// Adds "c", which is [1, 2, 3], and "square" to the default graph.
FUSEFLOW_SHARED void add_nodes();

/// Throws Error.
FUSEFLOW_SHARED void look_up_nothing();

}  // namespace plugin
