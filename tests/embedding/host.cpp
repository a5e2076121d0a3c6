// Shares arrays, errors and the default graph with the plugin. Exits with the number of the step that fails.
#include "plugin.hpp"

namespace ff = fuseflow;

int main() {
  const plugin::Vector values{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  if (plugin::doubled(values) != plugin::twice(values) || plugin::doubled(values)(10) != 22) return 1;

  plugin::add_nodes();
  const auto c = ff::get_default_graph().get_tensor_by_name("c:0").as<float>();
  const auto squares = ff::get_default_graph().get_tensor_by_name("square:0").as<float>();
  if (ff::Session().run(squares + c, {{c, {2, 3, 4}}}) != ff::Array<float>{6, 12, 20}) return 2;

  // Under the plugin's flags, these would lose the NaN and the infinity.
  if (!__builtin_isnan(plugin::greatest_of({1, NAN, 3})) || plugin::greatest_of({-INFINITY}) != -INFINITY)
    return 3;
  if (plugin::inverse_of_two() != 0.5 || !plugin::computes()) return 4;

  try {
    plugin::look_up_nothing();
  } catch (const ff::Error& error) {
    return error.code() == ff::Code::NotFound ? 0 : 5;
  }
  return 6;
}
