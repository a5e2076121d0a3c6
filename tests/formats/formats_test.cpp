// The files that TensorFlow wrote in $FUSEFLOW_CONFORMANCE_DIR/formats, against each folder's expected.json.
#include <fuseflow/summary.hpp>
#include <fuseflow/train/saved_model.hpp>

#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdlib>
#include <list>
#include <map>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using Json = nlohmann::json;
using Words = std::vector<std::string>;

namespace {

std::filesystem::path folder_of(const char* name) {
  const char* corpus = std::getenv("FUSEFLOW_CONFORMANCE_DIR");
  return std::filesystem::path(corpus != nullptr ? corpus : "") / "formats" / name;
}

Json expected_in(const std::filesystem::path& folder) {
  return Json::parse(support::contents(folder / "expected.json"));
}

ff::AnyArray array_of(const Json& tensor) {
  ff::Dims shape;
  for (const std::int64_t extent : tensor["shape"]) shape.push_back(extent);
  const auto filled = [&]<class T>(T) {
    ff::AnyArray array(ff::dtype_of<T>, shape);
    for (std::int64_t i = 0; i < array.size(); ++i) array.as<T>().data()[i] = tensor["values"].at(i).get<T>();
    return array;
  };
  const std::map<std::string, std::function<ff::AnyArray()>> makers{
      {"float32", [&] { return filled(0.f); }},
      {"float64", [&] { return filled(0.); }},
      {"int32", [&] { return filled(0); }},
      {"int64", [&] { return filled(std::int64_t{}); }},
      {"bool", [&] { return filled(false); }}};
  return makers.at(tensor["dtype"])();
}

void check_run(ff::Session& session, const Json& expected) {
  std::list<ff::AnyArray> values;
  ff::Feeds feeds;
  for (const auto& feed : expected["feeds"].items())
    feeds.emplace_back(feed.key(), values.emplace_back(array_of(feed.value())));
  for (const auto& fetch : expected["fetches"].items())
    CHECK(support::difference(session.run(fetch.key(), feeds), array_of(fetch.value())) == "");
}

void check_checkpoint(const std::filesystem::path& prefix, const Json& variables) {
  const ff::train::CheckpointReader reader(prefix);
  CHECK(reader.names().size() == variables.size());
  for (const auto& variable : variables.items())
    CHECK(support::difference(reader.get_tensor(variable.key()), array_of(variable.value())) == "");
}

void check_histogram(const ff::summary::Histogram& got, const Json& wanted) {
  CHECK(got.min == wanted["min"].get<double>());
  CHECK(got.max == wanted["max"].get<double>());
  CHECK(got.num == wanted["num"].get<double>());
  CHECK(got.sum == doctest::Approx(wanted["sum"].get<double>()).epsilon(1e-12));
  CHECK(got.sum_squares == doctest::Approx(wanted["sum_squares"].get<double>()).epsilon(1e-12));
  CHECK(got.bucket_limit == wanted["bucket_limit"].get<std::vector<double>>());
  CHECK(got.bucket == wanted["bucket"].get<std::vector<double>>());
}

ff::summary::Histogram own_histogram(const ff::AnyArray& values) {
  const support::NewGraph graph;
  const support::Folder folder;
  ff::summary::FileWriter writer(folder.path);
  const auto summary = ff::summary::histogram("h", ff::constant(values).as<float>());
  writer.add_summary(ff::Session().run(summary));
  return ff::summary::read_events(writer.path()).back().values.at(0).histogram.value();
}

}  // namespace

TEST_CASE("a graph, in both forms") {
  const Json expected = expected_in(folder_of("graph"));
  for (const char* file : {"graph.pb", "graph.pbtxt"}) {
    const ff::GraphDef def = ff::read_graph_def(folder_of("graph") / file);
    CHECK(def.producer == expected["producer"].get<int>());
    Json nodes;
    for (const ff::NodeDef& node : def.node)
      nodes.push_back({{"name", node.name}, {"op", node.op}, {"inputs", node.input}});
    CHECK(nodes == expected["nodes"]);
    ff::Session session{ff::Graph()};
    ff::import_graph_def(session.graph(), def, support::all_ops());
    for (const std::string& step : expected["setup"].get<Words>()) session.run(step);
    check_run(session, expected);
  }
}

TEST_CASE("checkpoints and their MetaGraph") {
  const auto folder = folder_of("checkpoint");
  const Json expected = expected_in(folder);
  for (const auto& checkpoint : expected["checkpoints"].items())
    check_checkpoint(folder / checkpoint.key(), checkpoint.value());
  const std::string latest = ff::train::latest_checkpoint(folder).value();
  CHECK(latest == (folder / expected["latest"].get<std::string>()).string());
  const support::NewGraph graph;
  ff::Session session;
  ff::train::import_meta_graph(graph.graph, latest + ".meta", support::all_ops()).restore(session, latest);
  Words trainable;
  for (const ff::AnyTensor& variable : ff::trainable_variables()) trainable.push_back(variable.op().name());
  CHECK(trainable == expected["trainable_variables"].get<Words>());
  check_run(session, expected);
}

TEST_CASE("a SavedModel") {
  const auto folder = folder_of("saved_model");
  const Json expected = expected_in(folder);
  ff::SavedModel model(folder / "model", support::all_ops());
  CHECK(model.tags() == expected["tags"].get<Words>());
  Json signatures;
  for (const auto& [name, signature] : model.signatures())
    signatures[name] = {
        {"method_name", signature.method_name}, {"inputs", signature.inputs}, {"outputs", signature.outputs}};
  CHECK(signatures == expected["signatures"]);
  check_checkpoint(folder / "model/variables/variables", expected["variables"]);
  check_run(model.session(), expected);
}

TEST_CASE("an event file, whose histograms fuseflow makes alike") {
  const Json expected = expected_in(folder_of("events"));
  const auto events = ff::summary::read_events(folder_of("events") / expected["file"].get<std::string>());
  REQUIRE(events.size() == expected["events"].size());
  for (std::size_t i = 0; i < events.size(); ++i) {
    const ff::summary::Event& event = events[i];
    const Json& wanted = expected["events"][i];
    CHECK(event.wall_time == wanted["wall_time"].get<double>());
    CHECK(event.step == wanted["step"].get<std::int64_t>());
    CHECK(event.file_version == wanted.value("file_version", ""));
    CHECK(event.meta_graph_def.empty() == (wanted["what"] != "meta_graph_def"));
    Words nodes;
    for (const ff::NodeDef& node :
         (event.graph_def.empty() ? ff::GraphDef() : ff::parse_graph_def(event.graph_def)).node)
      nodes.push_back(node.name);
    CHECK(nodes == wanted.value("nodes", Words()));
    CHECK(event.values.size() ==
          wanted.value("scalars", Json()).size() + wanted.value("histograms", Json()).size());
    for (const ff::summary::Value& value : event.values) {
      if (value.scalar) CHECK(*value.scalar == wanted["scalars"].at(value.tag).get<float>());
      if (value.scalar) continue;
      check_histogram(value.histogram.value(), wanted["histograms"].at(value.tag));
      check_histogram(
          own_histogram(array_of(expected["histogram_inputs_by_step"].at(std::to_string(event.step)))),
          wanted["histograms"][value.tag]);
    }
  }
}
