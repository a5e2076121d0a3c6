// Savers that share a folder, follow one another, or resume a run.
#include <fuseflow/catalog/random.hpp>
#include <fuseflow/flow/cond.hpp>
#include <fuseflow/summary/events.hpp>
#include <fuseflow/train/saver.hpp>

#include <filesystem>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "support/allocations.hpp"
#include "support/children.hpp"
#include "support/files.hpp"
#include "support/graphs.hpp"

namespace ff = fuseflow;
namespace fs = std::filesystem;
using ff::train::all_checkpoints;
using ff::train::latest_checkpoint;
using ff::train::Saver;

namespace {

struct Saving : support::NewGraph {
  Saving() { session.run(w.initializer()); }

  void save(const Saver& saver, const std::vector<int>& steps) {
    for (const int step : steps)
      saver.save(session, prefix, {.global_step = step, .write_meta_graph = false});
  }

  /// The names of the listed checkpoints, which must be all that have files.
  std::string listed() const {
    std::string names;
    const std::vector<std::string> prefixes = all_checkpoints(folder.path);
    for (const fs::path each : prefixes) names += each.filename().string() + " ";
    CHECK(std::distance(fs::directory_iterator(folder.path), {}) == 1 + 2 * std::ssize(prefixes));
    CHECK(support::occurrences(support::contents(folder.path / "checkpoint"), "all_model") ==
          prefixes.size());
    return names;
  }

  support::Folder folder;
  fs::path prefix = folder.path / "model";
  ff::Variable<float, ff::Shape<>> w = ff::variable(1.f, {.name = "w"});
  ff::Session session;
};

}  // namespace

TEST_CASE_FIXTURE(Saving, "a Saver deletes only what it wrote or adopted") {
  save(Saver({.max_to_keep = 0}), {1, 2, 3});
  Saver saver({.max_to_keep = 2});
  save(saver, {4, 5, 6});
  CHECK(listed() == "model-1 model-2 model-3 model-5 model-6 ");

  SUBCASE("what another writes over is no longer its own") {
    save(Saver({.max_to_keep = 0}), {5});
    save(saver, {7, 8});
    CHECK(listed() == "model-1 model-2 model-3 model-5 model-7 model-8 ");
  }
  SUBCASE("what it adopts is older than its own") {
    saver.recover_last_checkpoints({prefix.string() + "-2", prefix.string() + "-6", "absent"});
    save(saver, {7});
    CHECK(listed() == "model-1 model-3 model-6 model-7 ");
  }
  SUBCASE("after a restart it adopts a folder, but keeps other prefixes") {
    saver.save(session, folder.path / "model-best", {.write_meta_graph = false});
    Saver restarted({.max_to_keep = 2});
    restarted.recover_last_checkpoints(all_checkpoints(folder.path / "."));
    save(restarted, {7});
    CHECK(listed() == "model-6 model-best model-7 ");
  }
}

TEST_CASE_FIXTURE(Saving, "the latest checkpoint is the one that the list names") {
  const support::Folder elsewhere;
  const fs::path best = folder.path / "best/model";
  for (const fs::path& each : {best, prefix, elsewhere.path / "model"}) Saver().save(session, each);
  const auto latest_if_named = [&](const std::string& entry) {
    folder.file("checkpoint", "model_checkpoint_path: '" + entry + "'");
    return fs::path(latest_checkpoint(folder.path).value());
  };
  for (const char* entry :
       {"best/model", R"(best\\model)", "/moved/log/best/model", R"(C:\\log\\best\\model)"})
    CHECK(latest_if_named(entry) == best);
  for (const char* entry : {"model", "/moved/log/model", R"(C:\\me\\log\\model)", "gs://bucket/log/model"})
    CHECK(latest_if_named(entry) == prefix);
  CHECK(latest_if_named(best) == best);
  CHECK(latest_if_named(elsewhere.path / "model") == elsewhere.path / "model");
  CHECK_FAILS(NotFound, "which is not there", latest_if_named("gone/model"));
  CHECK_FAILS(NotFound, "which is not there", latest_if_named(folder.path / "gone/model"));

  latest_if_named("best/model");
  Saver().save(session, prefix);
  CHECK(all_checkpoints(folder.path) == std::vector<std::string>{best, prefix});
}

TEST_CASE_FIXTURE(Saving, "a save removes what killed saves left, and no other file") {
  save(Saver(), {1});
  const std::vector<std::string> litter{"model-1.index.7.part",      "model-1.data-00001-of-00002",
                                        "model-2.index.8.part",      "model-2.data-00000-of-00001",
                                        "other.meta.123.part",       "other.data-00000-of-00001.45.part",
                                        "checkpoint.4294967295.part"};
  const std::vector<std::string> users{
      "notes.1.part", "model-3.index.part",        "model-3.data-mine.part",
      "model-2.meta", "model-2.data-00000-of-ten", "lone.data-00000-of-00001"};
  for (const auto& names : {litter, users}) {
    for (const std::string& name : names) folder.file(name, "bytes");
  }
  save(Saver(), {3});
  for (const std::string& name : users) CHECK_MESSAGE(fs::remove(folder.path / name), name);
  CHECK(listed() == "model-1 model-3 ");
  Saver().restore(session, prefix.string() + "-1");
}

TEST_CASE_FIXTURE(Saving, "processes and threads save to one prefix, while it is restored") {
  Saver().save(session, prefix);
  const ff::train::CheckpointReader first(prefix);
  const Saver saver({.max_to_keep = 0});
  const auto save_often = [&](float value) {
    ff::Session own(graph);
    own.run(w.initializer(), {{w.initializer().inputs()[1], value}});
    for (int round = 0; round < 4; ++round) saver.save(own, prefix);
    saver.save(own, prefix, {.global_step = static_cast<int>(value)});
    return true;
  };
  const pid_t children[] = {support::start_child([&] { return save_often(2); }),
                            support::start_child([&] { return save_often(3); })};
  std::thread threads[] = {std::thread(save_often, 4.f), std::thread(save_often, 5.f)};
  for (int round = 0; round < 50; ++round) saver.restore(session, latest_checkpoint(folder.path).value());
  for (std::thread& thread : threads) thread.join();
  for (const pid_t child : children) CHECK(support::has_passed(child));
  saver.restore(session, prefix);
  CHECK(session.run(w).item() > 1);
  CHECK(all_checkpoints(folder.path).size() == 5);
  CHECK(first.get_tensor("w").as<float>().item() == 1);
}

TEST_CASE_FIXTURE(Saving, "a restored session goes on with the draws of the one that was saved") {
  const auto unseeded = ff::random_uniform<float, ff::Shape<8>>();
  ff::set_random_seed(7);
  using Draws = ff::Tensor<float, ff::Shape<8>>;
  const Draws plain = ff::random_normal<float, ff::Shape<8>>();
  const auto [count, looped] = ff::while_loop(
      [](auto i, auto) { return i < 3; },
      [](auto i, auto sum) { return std::tuple{i + 1, sum + ff::random_uniform<float, ff::Shape<8>>()}; },
      std::tuple{ff::constant(0), plain});
  const Draws not_yet_run = ff::random_shuffle(plain);
  const auto draw = [](ff::Session& in, const Draws& op) { return support::flat(in.run(op)); };
  const auto draw_all = [&, &in_loop = looped](ff::Session& in) {
    return std::vector{draw(in, plain), draw(in, in_loop), draw(in, not_yet_run)};
  };

  draw(session, looped);
  const auto first_unseeded = draw(session, unseeded);
  const Saver saver;
  saver.save(session, prefix);
  CHECK(ff::train::CheckpointReader(prefix).names() == std::vector<std::string>{"w"});
  const auto next = draw_all(session);
  const auto next_unseeded = draw(session, unseeded);

  ff::Session resumed;
  for (ff::Session* each : {&resumed, &session}) {
    saver.restore(*each, prefix);
    CHECK(draw_all(*each) == next);
    const auto fresh = draw(*each, unseeded);
    CHECK((fresh != first_unseeded && fresh != next_unseeded));
  }
}

TEST_CASE_FIXTURE(Saving, "a restore of some variables moves the draws on, but never back") {
  ff::variable(0);
  const auto draw = ff::random_uniform<double, ff::Shape<>>({.seed = 1});
  const Saver some({.var_list = {w}});
  session.run(draw);
  some.save(session, prefix);
  const double second = session.run(draw).item();
  ff::Session resumed;
  some.restore(resumed, prefix);
  CHECK(resumed.run(draw).item() == second);
  some.restore(resumed, prefix);
  CHECK(resumed.run(draw).item() == session.run(draw).item());
}

TEST_CASE_FIXTURE(Saving,
                  "a save copies neither variables nor constants, and a restore copies variables once") {
  constexpr std::int64_t bytes = 8 << 20;
  const auto large = ff::variable(ff::Array<float>(ff::Dims{bytes / 4}));
  session.run(large.initializer());
  const std::int64_t before = support::bytes_allocated();
  Saver().save(session, prefix);
  CHECK(support::bytes_allocated() - before < bytes / 8);
  CHECK(fs::file_size(prefix.string() + ".meta") > bytes);
  Saver().restore(session, prefix);
  CHECK(support::bytes_allocated() - before < bytes + bytes / 4);
}

TEST_CASE_FIXTURE(Saving, "two variables cannot have one name in a checkpoint") {
  CHECK_FAILS(InvalidArgument, "both be saved as 'w'",
              Saver({.var_list = {w}, .renamed = {{"w", ff::variable(0)}}}));
}

TEST_CASE_FIXTURE(Saving, "a child writes events while a thread of its parent does") {
  ff::summary::FileWriter writer(folder.path);
  const std::string tag(10000, 't');
  std::thread other([&] {
    for (int step = 0; step < 300; ++step) writer.add_scalar(tag, 1, step);
  });
  for (int trial = 0; trial < 10; ++trial) {
    CHECK(support::has_passed(support::start_child([&] {
      writer.add_scalar(tag, 2, trial);
      writer.close();
      return true;
    })));
  }
  other.join();
  CHECK(ff::summary::read_events(writer.path()).size() == 311);
}

TEST_CASE_FIXTURE(Saving,
                  "a first restore takes one block for all the variables, and frees it with the last") {
  constexpr std::int64_t count = 50'000, bytes = count * sizeof(float);
  ff::Array<float> twos(ff::Dims{count});
  for (float& two : twos) two = 2;
  const auto first = ff::variable(twos), second = ff::variable(twos);
  session.run(ff::global_variables_initializer());
  const Saver saver;
  const std::string path = saver.save(session, prefix, {.write_meta_graph = false});
  ff::Session restored;
  const auto total = restored.make_callable(reduce_sum(first + second) + w);
  const std::int64_t before = support::live_bytes();
  for (int round = 0; round < 2; ++round) {
    saver.restore(restored, path);
    CHECK(total().item() == 4 * count + 1);
    CHECK(support::live_bytes() - before > 2 * bytes);
    CHECK(support::live_bytes() - before < 3 * bytes);
  }
}
