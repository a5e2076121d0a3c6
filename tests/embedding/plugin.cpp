#include "plugin.hpp"

namespace ff = fuseflow;

plugin::Vector plugin::doubled(Vector values) { return twice(values); }

void plugin::add_nodes() { square(ff::constant({1.f, 2.f, 3.f}, {.name = "c"}), {.name = "square"}); }

void plugin::look_up_nothing() { ff::get_default_graph().get_operation_by_name("nothing"); }

bool plugin::computes() { return inverse_of_two() == 0.5 && greatest_of({-2, -1}) == -1; }
