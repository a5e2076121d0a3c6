// Names, tags and strings stay plain text in all that the library writes.
#include <fuseflow/debug.hpp>
#include <fuseflow/io/dot.hpp>
#include <fuseflow/summary.hpp>

#include <filesystem>
#include <string>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::NewGraph;

namespace {

/// All that a name may hold of what means something to a path, to Graphviz or to JSON.
const std::string sly_name = R"(../../a\N->\)";
const std::string sly_text = "\"}\n] -> <b>&amp; \\G \r\t\1\x7f caf\xc3\xa9 \xff";

}  // namespace

TEST_CASE_FIXTURE(NewGraph, "a name cannot lead a dump out of its folder, or break a trace") {
  const auto x = ff::placeholder<float, ff::Shape<>>();
  const auto y = exp(x, {.name = sly_name});
  const auto z = log(x, {.name = std::string(400, 'z')});
  const support::Folder folder;
  ff::debug::Dump dump("*", folder.path / "a/b/c");
  ff::Session session;
  session.run({y, z}, {{x, 1}}, {.observer = &dump});
  std::vector<std::filesystem::path> files;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder.path)) {
    if (file.is_regular_file()) files.push_back(file.path());
  }
  CHECK(files.size() == 3);
  for (const std::filesystem::path& file : files) CHECK(file.parent_path() == folder.path / "a/b/c");
  CHECK(exists(folder.path / "a/b/c/000002-......a.N-...0.npy"));

  ff::debug::Profile profile;
  session.run(y, {{x, 1}}, {.observer = &profile});
  support::check_mentions(profile.chrome_trace(), {R"("name": "../../a\\N->\\"})"});
}

TEST_CASE("any text in a graph survives the text format, and is only a label to Graphviz") {
  const ff::GraphDef def{
      {{.name = sly_name, .op = sly_text, .device = sly_text, .attr = {{sly_text, sly_text}}}}};
  const std::string text = ff::serialize_graph_def(def, ff::GraphDefFormat::Text);
  CHECK(std::ranges::all_of(text,
                            [](char letter) { return letter == '\n' || (letter >= ' ' && letter <= '~'); }));
  CHECK(ff::serialize_graph_def(ff::parse_graph_def(text)) == ff::serialize_graph_def(def));

  const ff::Graph graph;
  CHECK_FAILS(InvalidArgument, "not a valid name", ff::import_graph_def(graph, def, {}));
  CHECK_FAILS(InvalidArgument, "not a valid name", graph.create_op("Mine", {}, {}, {.name = sly_text}));
  graph.create_op("Mine", {}, {}, {.name = sly_name});
  support::check_mentions(ff::to_dot(graph), {R"([label="a\\N->\\\nMine"];)", R"(label="..";)"});
}

TEST_CASE("a tag is kept as it is, and is no part of a file's name") {
  const support::Folder folder;
  ff::summary::FileWriter writer(folder.path);
  writer.add_scalar(sly_name + sly_text, 1);
  CHECK(writer.path().parent_path() == folder.path);
  CHECK(std::ranges::distance(std::filesystem::directory_iterator(folder.path)) == 1);
  CHECK(ff::summary::read_events(writer.path()).back().values.at(0).tag == sly_name + sly_text);
}
