// Every op against results that tools/tf_check recorded from TensorFlow.
#include <fuseflow/io/graph_def.hpp>
#include <fuseflow/summary/ops.hpp>

#include <regex>
#include <set>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::read_cases;

namespace {

void check_case(const ff::GraphDef& def, const ff::SessionOptions& options) {
  const ff::Graph graph;
  const auto run = [&](const std::vector<const ff::NodeDef*>& marks) {
    ff::import_graph_def(graph, def, support::all_ops());
    ff::Session session(graph, options);
    if (const ff::AttrValue* steps = marks[0]->attr.find("_steps")) {
      for (const ff::AttrValue& step : steps->as_list()) session.run(step.as_string());
    }
    std::vector<std::string> names(marks.size());
    for (std::size_t i = 0; i < marks.size(); ++i) names[i] = marks[i]->attr.find("_of")->as_string();
    return session.run(names);
  };
  std::vector<const ff::NodeDef*> marks;
  for (const ff::NodeDef& node : def.node) {
    if (node.attr.find("_of") != nullptr) marks.push_back(&node);
  }
  REQUIRE(!marks.empty());
  if (marks[0]->op == "NoOp") return CHECK_FAILS(InvalidArgument, "node '", run(marks));
  try {
    const std::vector<ff::AnyArray> results = run(marks);
    for (std::size_t i = 0; i < marks.size(); ++i)
      CHECK(support::difference(results[i], marks[i]->attr.find("value")->as_tensor()) == "");
  } catch (const ff::Error& error) {
    // In a sweep of the dtypes, an op needs a kernel only for the main four.
    static const std::regex other_dtype(R"(\.(?!(float|int)(32|64)\.)\w+\.\d+/)");
    const bool may_lack =
        error.code() == ff::Code::Unimplemented && std::regex_search(marks[0]->name, other_dtype);
    CHECK_MESSAGE(may_lack, std::string(error.what()));
  }
}

}  // namespace

TEST_CASE("ops give TensorFlow's results when shapes are known only at run time") {
  for (const auto& [name, def] : read_cases()) {
    INFO(std::string(name));
    check_case(def, {});
    check_case(def, {.threads = 2, .optimize = false});
  }
}

TEST_CASE("ops give TensorFlow's results when their inputs are constants") {
  for (auto& [name, def] : read_cases()) {
    INFO(std::string(name));
    for (ff::NodeDef& node : def.node) {
      if (node.op == "PlaceholderWithDefault") node = {node.name, "Identity", node.input};
    }
    check_case(def, {});
  }
}

TEST_CASE("the recorded cases have every op whose results are not random") {
  std::set<std::string> covered{"Placeholder",          "RandomUniform",   "RandomUniformInt",
                                "RandomStandardNormal", "TruncatedNormal", "RandomShuffle",
                                "Multinomial"};
  // The messages that these make are compared field by field, in the tests of summaries.
  for (const ff::OpSummary& op : ff::op_set<ff::SummaryOps, float>().summary()) covered.emplace(op.type);
  for (const auto& [name, def] : read_cases()) {
    for (const ff::NodeDef& node : def.node) covered.insert(node.op);
  }
  for (const ff::OpSummary& op : (ff::basic_ops() + support::all_ops()).summary()) {
    CHECK_MESSAGE(covered.contains(std::string(op.type)), "no case has ", std::string(op.type));
  }
}
