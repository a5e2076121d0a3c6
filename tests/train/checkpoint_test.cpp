// Saving and restoring, and all that can go wrong with either.
#include <fuseflow/train/saver.hpp>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <set>
#include <thread>

#include "support/catalog.hpp"

namespace ff = fuseflow;
namespace fs = std::filesystem;
using ff::Shape;
using ff::train::latest_checkpoint;
using ff::train::Saver;

namespace {

/// Two variables, which `advance` keeps equal to the number of times that it has run.
struct Counters : support::NewGraph {
  Counters() { session.run(ff::global_variables_initializer()); }

  std::string files() const {
    std::set<std::string> names;
    for (const auto& file : fs::directory_iterator(folder.path))
      names.insert(file.path().filename().string());
    std::string all;
    for (const std::string& name : names) all += name + " ";
    return all;
  }

  /// -1 if they disagree.
  int value() {
    const auto [count, many] = session.run(std::tuple{a, z});
    return std::all_of(many.begin(), many.end(), [one = count.item()](double x) { return x == one; })
               ? count.item()
               : -1;
  }

  support::Folder folder;
  fs::path prefix = folder.path / "model";
  ff::Variable<int, Shape<>> a = ff::variable(0, {.name = "a"});
  ff::Variable<double, Shape<3, 1000>> z = ff::variable(ff::zeros<double, Shape<3, 1000>>(), {.name = "z"});
  ff::Operation advance = ff::group({a.assign_add(1), z.assign(z + 1)});
  ff::Session session;
};

}  // namespace

TEST_CASE_FIXTURE(Counters, "a restore brings back what was saved, in place of initializing") {
  CHECK(!latest_checkpoint(folder.path / "absent"));
  session.run(advance);
  const std::string saved = Saver().save(session, folder.path / "new \"é\"/model", {.global_step = 7});
  CHECK(saved.ends_with("/model-7"));
  const auto warm = session.make_callable(a + 0, std::tuple{});
  session.run(advance);
  CHECK(warm().item() == 2);
  fs::rename(folder.path / "new \"é\"", folder.path / "moved");
  const std::string latest = latest_checkpoint(folder.path / "moved").value();
  Saver().restore(session, latest);
  CHECK(value() == 1);
  CHECK(warm().item() == 1);

  ff::Session other{ff::Graph()};
  ff::train::import_meta_graph(other.graph(), latest + ".meta", support::all_ops()).restore(other, latest);
  other.run(advance.name());
  CHECK(other.run("a:0").as<int>().item() == 2);
  CHECK(other.graph().get_collection("trainable_variables").size() == 2);
}

TEST_CASE_FIXTURE(support::NewGraph, "a checkpoint holds thousands of variables, empty ones included") {
  const support::Folder folder;
  for (int i = 0; i < 3000; ++i) ff::variable(i, {.name = std::string(100, 'v')});
  ff::variable(ff::zeros<float, Shape<0, 2>>(), {.name = "empty"});
  ff::variable(ff::constant({true, false}), {.name = "flags"});
  ff::Session session;
  session.run(ff::global_variables_initializer());
  const ff::train::CheckpointReader reader(Saver().save(session, folder.path / "many"));
  CHECK(reader.names().size() == 3002);
  CHECK(reader.get_tensor(std::string(100, 'v') + "_2999").as<int>().item() == 2999);
  CHECK(reader.get_tensor("empty").shape() == ff::Dims{0, 2});
  CHECK(support::flat<bool>(reader.get_tensor("flags")) == std::vector{true, false});
}

TEST_CASE_FIXTURE(Counters, "a Saver may have some variables, under other names") {
  const std::string saved = Saver({.renamed = {{"count", a}}}).save(session, prefix);
  CHECK(ff::train::CheckpointReader(saved).names() == std::vector<std::string>{"count"});
  session.run(advance);
  Saver({.renamed = {{"count", a}}}).restore(session, saved);
  CHECK(session.run(a).item() == 0);
  CHECK(session.run(z)(0, 0) == 1);
  CHECK_FAILS(InvalidArgument, "expected a variable", Saver({.var_list = {a + 1}}));
  ff::Session fresh;
  CHECK_FAILS(FailedPrecondition, "before it is initialized", Saver().save(fresh, prefix));
}

TEST_CASE_FIXTURE(Counters, "only the last few of a prefix are kept") {
  const Saver saver({.max_to_keep = 2});
  saver.save(session, folder.path / "best", {.write_meta_graph = false});
  for (const int step : {1, 2, 10, 2, 11}) saver.save(session, prefix, {.global_step = step});
  CHECK(files() ==
        "best.data-00000-of-00001 best.index checkpoint model-11.data-00000-of-00001 model-11.index "
        "model-11.meta "
        "model-2.data-00000-of-00001 model-2.index model-2.meta ");
  CHECK(latest_checkpoint(folder.path) == prefix.string() + "-11");
}

TEST_CASE_FIXTURE(Counters, "a restore that fails changes nothing") {
  const Saver saver;
  saver.save(session, prefix);
  session.run(advance);
  CHECK_FAILS(NotFound, "absent.index", saver.restore(session, folder.path / "absent"));
  CHECK_FAILS(NotFound, "without \".index\"", saver.restore(session, folder.path / "model.index"));
  CHECK_FAILS(NotFound, "no tensor 'zz'",
              Saver({.var_list = {a}, .renamed = {{"zz", z}}}).restore(session, prefix));
  CHECK_FAILS(InvalidArgument, "float64",
              Saver({.var_list = {a}, .renamed = {{"z", ff::variable(ff::zeros<float, Shape<3, 1000>>())}}})
                  .restore(session, prefix));
  CHECK_FAILS(InvalidArgument, "(3, 1000)",
              Saver({.var_list = {a}, .renamed = {{"z", ff::variable(ff::zeros<double, Shape<1000, 3>>())}}})
                  .restore(session, prefix));

  // Of the index, only the padding of its footer may change unnoticed.
  for (const char* name : {"model.data-00000-of-00001", "model.index"}) {
    const std::string whole = support::contents(folder.path / name);
    const bool is_index = whole.size() < 1000;
    for (std::size_t at = 0; at < whole.size() - (is_index ? 48 : 0); at += is_index ? 1 : 997) {
      INFO(name, " at ", at);
      std::string damaged = whole;
      damaged[at] ^= 4;
      for (const std::string& bytes : {damaged, whole.substr(0, at)}) {
        folder.file(name, bytes);
        CHECK_FAILS(DataLoss, name, saver.restore(session, prefix));
      }
    }
    folder.file(name, whole);
  }
  CHECK(value() == 1);
}

TEST_CASE_FIXTURE(Counters, "a save that runs out of room leaves the last checkpoint, and no other file") {
  const Saver saver;
  saver.save(session, prefix);
  const std::string before = files();
  session.run(advance);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{10000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  int refusals = 0;
  setrlimit(RLIMIT_FSIZE, &small);
  for (const ff::train::SaveOptions options : {ff::train::SaveOptions{}, {.global_step = 1}}) {
    try {
      saver.save(session, prefix, options);
    } catch (const ff::Error& error) {
      refusals += support::occurrences(error.what(), "cannot write");
    }
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  CHECK(refusals == 2);
  CHECK(files() == before);
  saver.restore(session, latest_checkpoint(folder.path).value());
  CHECK(value() == 0);
}

TEST_CASE_FIXTURE(
    Counters,
    "a save that is killed at any moment leaves a whole checkpoint, and litter only until the next") {
  const Saver saver({.max_to_keep = 1});
  saver.save(session, prefix);
  const auto save_until_killed = [&](bool numbered) {
    while (true) {
      session.run(advance);
      saver.save(session, prefix,
                 {.global_step = numbered ? std::optional<std::int64_t>(value()) : std::nullopt});
    }
  };
  for (int trial = 0; trial < 100; ++trial) {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) save_until_killed(trial % 2 == 0);
    std::this_thread::sleep_for(std::chrono::microseconds(300 * trial));
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    const int before = value();
    saver.restore(session, latest_checkpoint(folder.path).value());
    CHECK(value() >= before);
  }
  saver.save(session, folder.path / "next");
  const std::string left = files();
  CHECK(support::occurrences(left, ".part") == 0);
  CHECK(support::occurrences(left, ".data-00000") == support::occurrences(left, ".index"));
}
