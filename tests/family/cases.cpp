// A quick check of one family of ops, for float32, float64, int32, int64 and bool. The catalog and grad
// layers check every op and dtype, and second derivatives too.
#include <algorithm>
#include <set>
#include <string>

#include "support/differences.hpp"

namespace {

/// Whether a case has an op of the family, and needs no kernel from outside it.
bool is_of_family(const fuseflow::GraphDef& def) {
  const auto is_member = [](const fuseflow::NodeDef& node) {
    return node.op != "Identity" && support::all_ops().find(node.op) != nullptr;
  };
  if (std::ranges::none_of(def.node, is_member)) return false;
  try {
    const fuseflow::Graph graph;
    fuseflow::import_graph_def(graph, def, support::all_ops());
    return fuseflow::missing_kernels(graph).empty();
  } catch (const fuseflow::Error& error) {
    return error.code() != fuseflow::Code::Unimplemented;
  }
}

}  // namespace

TEST_CASE("the family's ops give TensorFlow's results, and their gradients are finite differences") {
  std::set<std::string> subjects;
  for (const auto& [name, def] : support::read_cases()) {
    if (!is_of_family(def)) continue;
    INFO(std::string(name));
    support::check_case(def, {});
    support::check_derivatives(name, def, 1);
    subjects.insert(support::subject_of(name));
  }
  CHECK_MESSAGE(!subjects.empty(), "no recorded case uses only this family");
  MESSAGE("checked ", support::in_one_line(subjects));
}
