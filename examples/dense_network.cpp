// Runs a dense network that TensorFlow saved, with only the ops that such networks use compiled in.
#include <fuseflow/io/graph_def.hpp>
#include <fuseflow/ops/all.hpp>

#include <iostream>

namespace ff = fuseflow;

using DenseOps = ff::Only<ff::AllOps, "MatMul", "BiasAdd", "Add", "AddV2", "Relu", "Sigmoid", "Tanh",
                          "Softmax", "Reshape">;

int main(int count, char** words) try {
  const ff::Graph graph;
  ff::import_graph_def(graph, ff::read_graph_def(count > 1 ? words[1] : "dense_network.pbtxt"),
                       ff::op_set<DenseOps, float>());

  const auto x = graph.get_tensor_by_name("x:0").as<float, ff::Shape<ff::dyn, 2>>();
  const auto y = graph.get_tensor_by_name("y:0").as<float, ff::Shape<ff::dyn, 2>>();
  const auto predict = ff::Session(graph).make_callable(y, std::tuple{x});

  const auto chances = predict(ff::Array<float, ff::Shape<2, 2>>{{1, 3}, {-1, -1}});
  std::cout << chances << '\n';
  return chances(0, 1) > 0.88f && chances(0, 1) < 0.89f && chances(1, 1) == 0.5f ? 0 : 1;
} catch (const ff::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
