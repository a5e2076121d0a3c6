// The manual's snippets that train, or read and write files.
#include <fuseflow/catalog/only.hpp>
#include <fuseflow/debug.hpp>
#include <fuseflow/ops/all.hpp>
#include <fuseflow/summary.hpp>
#include <fuseflow/train.hpp>

#include <filesystem>
#include <iostream>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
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

TEST_CASE_FIXTURE(Workspace, "a SavedModel") {
  fs::copy(FUSEFLOW_TESTS_DIR "/train/saved_models/v2", "folder", fs::copy_options::recursive);
  const ff::Array<float, ff::Shape<1, 2>> images{{1, 1}};
  const ff::OpSet& ops = support::all_ops();
#include "manual/training/metagraphs_savedmodels_and_freezing.inc"
  CHECK(flat<float>(y) == Floats{4.5f, 5.5f});
}
