// Whole models: freezing, and the files that each release wrote.
#include <fuseflow/io/npy.hpp>
#include <fuseflow/summary.hpp>
#include <fuseflow/train.hpp>

#include <cstdlib>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
namespace fs = std::filesystem;
using ff::dyn;
using ff::Shape;
using support::all_ops;
using support::NewGraph;

namespace {

/// Trains for three steps, and writes every kind of file. tools/tf_check reads the same in TensorFlow.
void write_files(const fs::path& folder) {
  const NewGraph graph;
  const auto x = ff::placeholder<float, Shape<dyn, 2>>({.name = "x"});
  const auto w = ff::variable({{1.f, 2.f}, {3.f, 4.f}}, {.name = "w"});
  const auto y = ff::matmul(x, w, {.name = "y"});
  const auto loss = reduce_sum(y, {.name = "loss"});
  const auto train = ff::train::AdamOptimizer({.learning_rate = 0.25})
                         .minimize(loss, {.global_step = ff::train::get_or_create_global_step()});
  ff::summary::scalar("scalar", loss);
  ff::summary::histogram("histogram", w);
  ff::summary::image("image", ff::reshape<Shape<1, 1, 2, 1>>(ff::constant({0.2f, 1.f})));
  ff::summary::text("text", ff::constant("é"));
  const auto summaries = ff::summary::merge_all();

  ff::Session session;
  ff::summary::FileWriter writer(folder, graph.graph);
  session.run(ff::global_variables_initializer());
  for (int step = 1; step <= 3; ++step)
    writer.add_summary(std::get<1>(session.run(std::tuple{train, summaries}, {{x, {{1, 1}}}})), step);
  ff::train::Saver().save(session, folder / "model", {.global_step = 3});
  for (const char* name : {"frozen.pb", "frozen.pbtxt"})
    ff::write_graph_def(ff::freeze(session, {"y"}), folder / name);
  ff::write_npy(session.run(w), folder / "w.npy");
  fs::rename(writer.path(), folder / "events.out.tfevents.0");
}

/// With a constant gradient, each of Adam's steps is the learning rate.
void check_files(const fs::path& folder) {
  INFO(folder.string());
  const ff::Array<float, Shape<2, 2>> x{{1, 0}, {0, 1}};
  const auto check_weights = [](const ff::AnyArray& w, float steps) {
    const float less = 0.25f * steps;
    CHECK(support::difference(w, ff::Array<float, Shape<2, 2>>{{1 - less, 2 - less}, {3 - less, 4 - less}}) ==
          "");
  };
  check_weights(ff::read_npy(folder / "w.npy"), 3);
  for (const char* name : {"frozen.pb", "frozen.pbtxt"}) {
    const ff::Graph frozen;
    ff::import_graph_def(frozen, ff::read_graph_def(folder / name), all_ops());
    check_weights(ff::Session(frozen).run("y:0", {{"x:0", x}}), 3);
  }

  const std::string latest = ff::train::latest_checkpoint(folder).value();
  ff::Session session{ff::Graph()};
  ff::train::import_meta_graph(session.graph(), latest + ".meta", all_ops()).restore(session, latest);
  session.run("Adam", {{"x:0", x}});
  check_weights(session.run("w:0"), 4);
  CHECK(session.run("global_step:0").as<std::int64_t>().item() == 4);

  const auto events = ff::summary::read_events(folder / "events.out.tfevents.0");
  REQUIRE(events.size() == 6);
  const auto& values = events[5].values;
  REQUIRE(values.size() == 4);
  CHECK(values[0].scalar.value() == doctest::Approx(8));
  CHECK(values[1].histogram.value().max == doctest::Approx(3.5));
  CHECK(values[2].png.starts_with("\x89PNG"));
  CHECK(values[3].tensor.as<std::string_view>().item() == "é");
}

}  // namespace

TEST_CASE("the files of this version and of every release open whole") {
  const support::Folder temporary;
  const char* const exported = std::getenv("FUSEFLOW_EXPORT_DIR");
  const fs::path folder = exported != nullptr ? fs::path(exported) / "files" : temporary.path;
  write_files(folder);
  check_files(folder);
  for (const auto& release : fs::directory_iterator(FUSEFLOW_TESTS_DIR "/train/releases"))
    check_files(release.path());
}

TEST_CASE("freezing inlines imported functions, branches and loops") {
  const auto cases = support::read_cases();
  for (const char* name : {"control nested.2", "control powers.2", "control pure_call.1"}) {
    INFO(std::string(name));
    const std::vector<ff::NodeDef>& nodes = cases.at(name).node;
    ff::Session session{ff::Graph()};
    ff::import_graph_def(session.graph(), cases.at(name), all_ops());
    for (const ff::NodeDef& node : nodes) {
      if (node.op == "AssignVariableOp") session.run(node.name);
    }
    const ff::NodeDef& mark = nodes.back();
    const std::string output(mark.attr.find("_of")->as_string());
    ff::GraphDef frozen = ff::freeze(session, {output});
    frozen.library.clear();
    ff::Session other{ff::Graph()};
    ff::import_graph_def(other.graph(), frozen, all_ops());
    CHECK(support::difference(other.run(output), mark.attr.find("value")->as_tensor()) == "");
  }
}

TEST_CASE_FIXTURE(NewGraph, "freezing keeps only what the outputs need, and refuses a write") {
  const auto w = ff::variable(2.f, {.name = "w"});
  const auto y = ff::multiply(w, w, {.name = "y"});
  const auto [count, power] = ff::while_loop([](auto i, auto) { return i < 2; },
                                             [&](auto i, auto p) { return std::tuple{i + 1, p * w}; },
                                             std::tuple{ff::constant(0), ff::constant(1.f)});
  const auto more = w.assign_add(1, {.name = "more"});
  ff::Session session;
  CHECK_FAILS(FailedPrecondition, "before it is initialized", ff::freeze(session, {"y"}));
  session.run(w.initializer());
  session.run(more);
  CHECK_FAILS(InvalidArgument, "cannot freeze", ff::freeze(session, {"more"}));
  CHECK_FAILS(NotFound, "absent", ff::freeze(session, {"absent"}));
  CHECK(ff::freeze(session, {y.name()}).node.size() == 3);
  const ff::Graph frozen;
  ff::import_graph_def(frozen, ff::freeze(session, {power.name()}), all_ops());
  support::check_tensor(frozen.get_tensor_by_name(power.name()), {}, {9});
}
