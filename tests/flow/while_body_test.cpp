// What an imported While need not carry from step to step.
#include <cstdint>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;

namespace {

/// A loop over `steps`, `time`, `limit` and `total`, as TensorFlow writes one. It adds up `time` until
/// `steps` reaches `limit`.
struct CountingLoop {
  static std::string integer(const std::string& name, int value) {
    return "{ name: '" + name +
           "' op: 'Const' attr { key: 'dtype' value { type: DT_INT32 } } attr { key: 'value' " +
           "value { tensor { dtype: DT_INT32 tensor_shape {} int_val: " + std::to_string(value) + " } } } }";
  }

  static std::string node(const std::string& name, const std::string& op,
                          const std::vector<std::string>& inputs) {
    std::string text = " node_def { name: '" + name + "' op: '" + op + "'";
    for (const std::string& input : inputs) text += " input: '" + input + "'";
    return text + " }";
  }

  std::string text() const {
    std::string arguments, outputs, results;
    for (const char* name : {"steps", "time", "limit", "total"}) {
      arguments += std::string(" input_arg { name: '") + name + "' type: DT_INT32 }";
      outputs += std::string(" output_arg { name: '") + name + "_out' type: DT_INT32 }";
      results += std::string(" ret { key: '") + name + "_out' value: 'next_" + name + ":output:0' }";
    }
    return "node " + integer("zero", 0) + " node " + integer("start", 0) + " node " + integer("five", 5) +
           " node { name: 'loop' op: 'While' input: ['zero', 'start', 'five', 'zero']"
           " attr { key: 'T' value { list { type: [DT_INT32, DT_INT32, DT_INT32, DT_INT32] } } }"
           " attr { key: 'cond' value { func { name: 'goes_on' } } }"
           " attr { key: 'body' value { func { name: 'step' } } } }"
           " library { function { signature { name: 'goes_on'" +
           arguments + " output_arg { name: 'answer' type: DT_BOOL } }" +
           node("less", "Less", {"steps", "limit"}) +
           " ret { key: 'answer' value: 'less:z:0' } } function { signature { name: 'step'" + arguments +
           outputs + " } node_def " + integer("one", 1) + " node_def " + integer("stride", 2) +
           node("more", "AddV2", {"steps", "one:output:0"}) +
           node("later", "AddV2", {"time", "stride:output:0"}) + node("sum", "AddV2", {"total", "time"}) +
           node("check", "FloorDiv", {"total", "time"}) + node("idle", "NoOp", {}) +
           node("next_steps", "Identity", {"more:z:0", "^idle"}) +
           node("next_time", "Identity", {"later:z:0", "^idle"}) +
           node("next_limit", "Identity", {"limit", limit_awaits}) +
           node("next_total", "Identity", {"sum:z:0", "^idle"}) + results + " } }";
  }

  ff::Graph imported() const {
    const ff::Graph graph;
    ff::import_graph_def(graph, ff::parse_graph_def(text()), support::all_ops());
    return graph;
  }

  int carried() const {
    int merges = 0;
    const ff::Graph graph = imported();
    for (const ff::detail::Node* each : ff::detail::state_of(graph)->nodes)
      merges += has_role(*each, ff::detail::FlowRole::Merge) ? 1 : 0;
    return merges;
  }

  std::vector<std::int32_t> run(const ff::Feeds& feeds = {}) const {
    std::vector<std::int32_t> last;
    for (const ff::AnyArray& value :
         ff::Session(imported()).run(std::vector<std::string>{"loop:0", "loop:1", "loop:2", "loop:3"}, feeds))
      last.push_back(*value.as<std::int32_t>().data());
    return last;
  }

  std::string limit_awaits = "^idle";
};

}  // namespace

TEST_CASE("an imported loop does not carry a value that only passes through") {
  const CountingLoop loop;
  CHECK(loop.carried() == 3);
  CHECK(loop.run() == std::vector{5, 10, 5, 20});
  CHECK(loop.run({{"start:0", 3}, {"five:0", 4}}) == std::vector{4, 11, 4, 24});
}

TEST_CASE("a condition on counters is known to be a scalar") {
  ff::Session session(CountingLoop().imported());
  const std::string plan = session.make_callable(std::vector<std::string>{"loop:3"}).explain();
  CHECK(support::occurrences(plan, "(Less)") == 1);
  CHECK(support::occurrences(plan, "(ToBool)") == 0);
}

TEST_CASE("a value that passes through an imported loop is carried if it alone waits for some op") {
  const CountingLoop loop{.limit_awaits = "^check"};
  CHECK(loop.carried() == 4);
  CHECK_THROWS_WITH(loop.run(), doctest::Contains("by zero"));
}
