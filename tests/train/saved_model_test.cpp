// SavedModels that TensorFlow wrote: see tools/tf_check/saved_models.py.
#include <fuseflow/io/npy.hpp>
#include <fuseflow/train/freeze.hpp>
#include <fuseflow/train/saved_model.hpp>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
namespace fs = std::filesystem;
using support::all_ops;
using support::difference;
using namespace std::string_literals;

namespace {

using Values = std::map<std::string, ff::AnyArray>;
using Words = ff::Array<std::string_view, ff::Shape<ff::dyn>>;

fs::path saved_model(const char* name) { return fs::path(FUSEFLOW_TESTS_DIR) / "train/saved_models" / name; }

/// Checks the default signature, and its frozen graph.
void check_model(const char* name, const Values& inputs, const Values& wanted) {
  INFO(std::string(name));
  ff::SavedModel model(saved_model(name), all_ops());
  const Values got = model.run(inputs);
  ff::Feeds feeds;
  for (const auto& [key, value] : inputs) feeds.emplace_back(model.signature().inputs.at(key), value);
  for (const auto& [key, value] : wanted) {
    CHECK(difference(got.at(key), value) == "");
    const std::string& output = model.signature().outputs.at(key);
    ff::Session frozen{ff::Graph()};
    ff::import_graph_def(frozen.graph(), ff::freeze(model.session(), {output}), all_ops());
    for (int run = 0; run < 2; ++run) CHECK(difference(frozen.run(output, feeds), value) == "");
  }
}

/// An Example whose feature "pet" has three letters.
std::string example_of(const std::string& pet) {
  return "\x0a\x10\x0a\x0e\x0a\x03pet\x12\x07\x0a\x05\x0a\x03" + pet;
}

}  // namespace

TEST_CASE("SavedModels of TensorFlow 1 and 2 run through their signatures, and freeze") {
  const ff::Array<float, ff::Shape<2, 2>> x{{1, 1}, {0, -1}}, y{{4.5, 5.5}, {0, 0}};
  for (const char* name : {"v1", "v2"}) {
    check_model(name, {{"x", x}}, {{"y", y}});
    ff::SavedModel model(saved_model(name), all_ops());
    CHECK(model.tags() == std::vector<std::string>{"serve"});
    CHECK_FAILS(NotFound, "no input 'image'; it has 'x'", model.run({{"image", x}}));
    CHECK_FAILS(NotFound, "'serving_default'", model.run({{"x", x}}, "other"));
    CHECK_FAILS(NotFound, "theirs are serve",
                ff::SavedModel(saved_model(name), all_ops(), {.tags = {"train"}}));
  }
}

TEST_CASE("Keras's masked recurrent layers give its results") {
  check_model("recurrent", {{"ids", ff::read_npy(saved_model("recurrent/ids.npy"))}},
              {{"state", ff::read_npy(saved_model("recurrent/state.npy"))}});
}

TEST_CASE("a SavedModel in text, with a vocabulary and no checkpoint, runs its initializer") {
  check_model("text", {{"words", Words{"naïve", "bird", "cat"}}},
              {{"ids", ff::Array<std::int64_t, ff::Shape<3>>{102, 99, 100}}});
}

TEST_CASE("tables, strings and a variable that spans shards are restored") {
  const std::string cat = example_of("cat"), cow = example_of("cow");
  check_model("tables", {{"examples", Words{cat, cow}}},
              {{"label", Words{"1.5 each", "0.0 each"}}, {"sum", ff::Array<float, ff::Shape<2>>{45, 345}}});
}

TEST_CASE("a tensor inside a function is found by the end of its name, and is fetched or fed") {
  ff::SavedModel model(saved_model("v2"), all_ops());
  const ff::AnyTensor y = model.graph().get_tensor_by_name(model.signature().outputs.at("y"));
  const ff::AnyTensor product = ff::find_tensor(model.graph(), "matmul", {y});
  const ff::Array<float, ff::Shape<1, 2>> ones{{1, 1}};
  CHECK(support::flat<float>(model.session().run(product, {{model.signature().inputs.at("x"), ones}})) ==
        std::vector{4.F, 6.F});
  CHECK(support::flat<float>(model.session().run(y, {{product, ones}})) == std::vector{1.5F, 0.5F});
  CHECK_FAILS(InvalidArgument, "operations end in 'Identity'",
              ff::find_tensor(model.graph(), "Identity", {y}));
  CHECK_FAILS(NotFound, "'atmul'", ff::find_tensor(model.graph(), "atmul", {y}));
  CHECK_FAILS(NotFound, "has 1 outputs", ff::find_tensor(model.graph(), "matmul:1", {y}));
}

TEST_CASE("one error lists every op that a signature lacks, and no other") {
  ff::SavedModel model(saved_model("text"), {});
  const ff::GraphElement ids = model.graph().as_graph_element(model.signature().outputs.at("ids"));
  const std::vector<std::string> missing = ff::missing_kernels(model.graph(), {ids});
  CHECK(missing.size() == 3);
  CHECK(ff::missing_kernels(model.graph()).size() > 3);
  for (const std::string& op : missing) CHECK_FAILS(Unimplemented, op, model.run({{"words", Words{"cat"}}}));
}

TEST_CASE("a SavedModel with parts missing is an error that names them") {
  const support::Folder folder;
  CHECK_FAILS(NotFound, "saved_model.pb", ff::SavedModel(folder.path, all_ops()));
  folder.file("saved_model.pbtxt", support::contents(saved_model("text/saved_model.pbtxt")));
  CHECK_FAILS(NotFound, "assets/vocabulary.txt", ff::SavedModel(folder.path, all_ops()));
  const std::string bytes = support::contents(saved_model("v2") / "saved_model.pb");
  folder.file("saved_model.pb", bytes);
  CHECK_FAILS(NotFound, "variables.index", ff::SavedModel(folder.path, all_ops()));
  folder.file("saved_model.pb", bytes.substr(0, bytes.size() / 2));
  CHECK_FAILS(InvalidArgument, "truncated", ff::SavedModel(folder.path, all_ops()));
}

TEST_CASE("a file of another format is told what it is, by every reader") {
  const support::Folder folder;
  const std::pair<std::string, const char*> files[] = {{"PK\3\4 model.weights.h5", "load_model(PATH).export"},
                                                       {"PK\3\4", "an archive"},
                                                       {"\x89HDF\r\n\x1a\n", "load_model(PATH).export"},
                                                       {"\x1c\0\0\0TFL3"s, "TensorFlow Lite"},
                                                       {"\x08\x08\x12\x07tf2onnx", "ONNX"},
                                                       {"version https://git-lfs", "git lfs pull"}};
  CHECK_FAILS(InvalidArgument, "part of a SavedModel", ff::read_graph_def(saved_model("v2/saved_model.pb")));
  CHECK_FAILS(InvalidArgument, "has no graph",
              ff::read_graph_def(saved_model("v2/variables/variables.index")));
  for (const auto& [start, advice] : files) {
    const fs::path file = folder.file("model", start);
    CHECK_FAILS(InvalidArgument, advice, ff::read_graph_def(file));
    CHECK_FAILS(InvalidArgument, advice, ff::SavedModel(file, {}));
    CHECK_FAILS(InvalidArgument, advice, ff::train::import_meta_graph(ff::Graph(), file, {}));
    CHECK_FAILS(InvalidArgument, advice, ff::train::CheckpointReader(file));
  }
}
