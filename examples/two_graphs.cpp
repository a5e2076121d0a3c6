// Two graphs share nothing: each has its own variable "v".
#include <fuseflow/fuseflow.hpp>

#include <iostream>

namespace ff = fuseflow;

namespace {

ff::Graph graph_with_v(const ff::Initializer<float>& initializer) {
  const ff::Graph graph;
  const auto in_graph = graph.as_default();
  ff::get_variable<float, ff::Shape<1>>("v", {.initializer = initializer});
  return graph;
}

float value_of_v(const ff::Graph& graph) {
  const auto in_graph = graph.as_default();
  const auto reusing = ff::variable_scope("", {.reuse = ff::Reuse::Yes});
  ff::Session session(graph);
  session.run(ff::global_variables_initializer());
  return session.run(ff::get_variable("v")).item();
}

}  // namespace

int main() {
  const ff::Graph first = graph_with_v(ff::zeros_initializer());
  const ff::Graph second = graph_with_v(ff::ones_initializer());
  const float first_v = value_of_v(first);
  const float second_v = value_of_v(second);
  std::cout << "v is " << first_v << " in one graph and " << second_v << " in the other\n";
  return first_v == 0 && second_v == 1 ? 0 : 1;
}
