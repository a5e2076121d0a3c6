// The manual's snippets that train, or read and write files.
#include <fuseflow/catalog/only.hpp>
#include <fuseflow/debug.hpp>
#include <fuseflow/ops/all.hpp>
#include <fuseflow/summary.hpp>
#include <fuseflow/train.hpp>

#include <cmath>
#include <filesystem>
#include <iostream>
#include <vector>

#include "support/catalog.hpp"

#include "manual/tutorial/setting_up.inc"

namespace fs = std::filesystem;
using doctest::Approx;
using support::flat;
using Floats = std::vector<float>;

namespace {

/// A new graph, in a new working folder.
struct Workspace : support::NewGraph {
  Workspace() { fs::current_path(folder.path); }
  ~Workspace() { fs::current_path(before); }

  fs::path before = fs::current_path();
  support::Folder folder;
};

/// A loss whose gradient is -20 at first, if it is fed.
struct Line : Workspace {
  ff::Tensor<float> x = ff::placeholder<float>({.name = "x"});
  ff::Tensor<float> labels = ff::placeholder<float>();
  ff::Variable<float, ff::Shape<>> w = ff::variable(0.f);
  ff::Tensor<float, ff::Shape<>> loss = reduce_sum(square(w * x - labels));
  Floats images{1}, classes{10};
  ff::Feeds feeds{{x, images}, {labels, classes}};
};

}  // namespace

TEST_CASE_FIXTURE(Workspace, "the tutorial") {
#include "manual/tutorial/a_plain_loop.inc"
#include "manual/tutorial/the_same_with_fuse.inc"
  CHECK((total == 30 && misfit.item() == 7.5f));
#include "manual/tutorial/shapes_and_your_own_memory.inc"
  CHECK(storage == Floats{-1, -10, 0, 0, 1, 10});
#include "manual/tutorial/a_gradient.inc"
  CHECK((slope == Approx(2) && offset == Approx(1)));
#include "manual/tutorial/a_graph.inc"
#include "manual/tutorial/a_graph_2.inc"
  CHECK((predicted(0) == Approx(21) && predicted(1) == Approx(41)));

#include "manual/tutorial/a_tensorflow_model.inc"
  const ff::Graph line;
  ff::import_graph_def(line, ff::read_graph_def("line.pb"), ff::op_set<decltype(prediction)>());
  CHECK(flat<float>(ff::Session(line).run("prediction:0", {{"x:0", Floats{10}}}))[0] == Approx(21));

  fs::create_directory("examples");
  fs::copy(FUSEFLOW_TESTS_DIR "/../examples/dense_network.pbtxt", "examples");
#include "manual/tutorial/a_tensorflow_model_2.inc"
  CHECK(probabilities.as<float>()(0, 1) == Approx(1 / (1 + std::exp(-2))));
  CHECK(probabilities.as<float>()(1, 1) == 0.5f);
}

TEST_CASE_FIXTURE(Workspace, "TensorFlow 1, side by side") {
#include "manual/tensorflow1/one_program.inc"
  CHECK(flat(session.run(w)) == Floats{2, -3});
}

TEST_CASE_FIXTURE(Line, "training") {
#include "manual/training/training.inc"
  CHECK(ff::train::latest_checkpoint("log") == "log/model-1");
  CHECK(session.run(w).item() == Approx(1e-3));
}

TEST_CASE_FIXTURE(Line, "clipping, summaries and checks") {
  ff::train::GradientDescentOptimizer optimizer({.learning_rate = 1});
  const auto step = ff::train::get_or_create_global_step();
#include "manual/training/optimizers.inc"
  ff::Session session;
  session.run(ff::global_variables_initializer());
#include "manual/debugging/debugging.inc"
  CHECK(session.run(w).item() == 5);
  const std::int64_t steps_done = 1;
#include "manual/tensorboard/tensorboard.inc"
  CHECK(ff::summary::read_events(writer.path()).back().values.at(0).scalar == 25);
}

TEST_CASE_FIXTURE(Workspace, "a GraphDef and op sets") {
  relu(ff::placeholder<float>({.name = "x"}), {.name = "y"});
  ff::write_graph_def(ff::as_graph_def(graph), "model.pb");
  const Floats images{-1, 2};
  {
#include "manual/tensorflow/from_c.inc"
    CHECK(flat<float>(y) == Floats{0, 2});
  }
#include "manual/tensorflow/choosing_ops.inc"
  CHECK(few.summary().size() == 3);
  CHECK(std::ranges::count(some.summary(), "BatchMatMulV2", &ff::OpSummary::type) == 1);
}

TEST_CASE_FIXTURE(Workspace, "a table") {
  folder.file("words.txt", "cat\ndog\n");
  const auto words = ff::constant(ff::Array<std::string_view, ff::Shape<2>>{"Dog", "bird"});
  ff::Session session;
#include "manual/catalogue/tables.inc"
  CHECK(flat<std::int64_t>(session.run(ids)) == std::vector<std::int64_t>{1, -1});
}

TEST_CASE_FIXTURE(Workspace, "a SavedModel") {
  fs::copy(FUSEFLOW_TESTS_DIR "/train/saved_models/v2", "folder", fs::copy_options::recursive);
  const ff::Array<float, ff::Shape<1, 2>> images{{1, 1}};
  const ff::OpSet& ops = support::all_ops();
#include "manual/saved-models/from_c.inc"
  CHECK(flat<float>(y) == Floats{4.5f, 5.5f});
}
