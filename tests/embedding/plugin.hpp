// The plugin is built for another instruction set than its host, with -ffast-math and hidden visibility.
#pragma once

#include <cmath>
#include <vector>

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

/// Whether the two functions below give the plugin the right values.
FUSEFLOW_SHARED bool computes();

// Each file has its own copy of these, and of the library's code that they use.

static double inverse_of_two() {
  fuseflow::Array<double> a(fuseflow::Dims{40, 40});
  for (int i = 0; i < 40; ++i) a(i, i) = 2;
  const auto x = fuseflow::placeholder<double>();
  return fuseflow::Session().run(fuseflow::matrix_inverse(x), {{x, a}})(39, 39);
}

static float greatest_of(const std::vector<float>& values) {
  const auto x = fuseflow::placeholder<float>();
  return fuseflow::Session().run(reduce_max(maximum(x, x)), {{x, values}}).item();
}

}  // namespace plugin
