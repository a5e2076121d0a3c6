// A graph can be explored and run through names alone, with no handle kept from building it.
#include <fuseflow/fuseflow.hpp>

#include <iostream>

namespace ff = fuseflow;

namespace {

void build_model() {
  const auto x = ff::placeholder<float, ff::Shape<ff::dyn, 2>>({.name = "x"});
  const auto scope = ff::name_scope("layer");
  ff::matmul(x, ff::constant<float>({{1}, {3}}, {.name = "weights"}), {.name = "product"});
}

}  // namespace

int main() {
  build_model();
  const ff::Graph graph = ff::get_default_graph();
  for (const ff::Operation& op : graph.get_operations()) std::cout << op.repr() << '\n';

  // "layer/product" names an operation, and "layer/product:0" its first output.
  const ff::Operation op = graph.get_operation_by_name("layer/product");
  const auto product = graph.get_tensor_by_name("layer/product:0").as<float>();
  std::cout << op << product << '\n';

  ff::Session session;
  const float result = session.run(product, {{"x:0", {{1, 2}}}}).item();
  std::cout << "[[1 2]] gives " << result << '\n';
  return result == 7 && op.inputs()[1].name() == "layer/weights:0" ? 0 : 1;
}
