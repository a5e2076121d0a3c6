// Every op against results that tools/tf_check recorded from TensorFlow.
#include <fuseflow/io/graph_def.hpp>
#include <fuseflow/summary/ops.hpp>

#include <set>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::check_case;
using support::read_cases;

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
  // These read a file, which tables_test.cpp writes.
  covered.insert({"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"});
  // TensorFlow no longer runs these: see nn_test.cpp.
  covered.insert({"TopK", "BatchNormWithGlobalNormalization"});
  // The messages that these make are compared field by field, in the tests of summaries.
  for (const ff::OpSummary& op : ff::op_set<ff::SummaryOps, float>().summary()) covered.emplace(op.type);
  for (const auto& [name, def] : read_cases()) {
    for (const ff::NodeDef& node : def.node) covered.insert(node.op);
  }
  for (const ff::OpSummary& op : (ff::basic_ops() + support::all_ops()).summary()) {
    CHECK_MESSAGE(covered.contains(std::string(op.type)), "no case has ", std::string(op.type));
  }
}
