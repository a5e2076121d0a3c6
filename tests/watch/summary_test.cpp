// Summary ops, and the event files that hold their values.
#include <fuseflow/summary.hpp>

#include <cmath>
#include <cstdint>
#include <set>
#include <thread>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::Shape;
using ff::summary::FileWriter;
using ff::summary::read_events;

namespace {

struct Log : support::NewGraph {
  std::vector<ff::summary::Value> values_of(const ff::summary::Summary& summary) {
    writer.add_summary(ff::Session().run(summary));
    return read_events(writer.path()).back().values;
  }

  std::string tags_of(const ff::summary::Summary& summary) {
    std::string tags;
    for (const ff::summary::Value& value : values_of(summary)) tags += value.tag + " ";
    return tags;
  }

  support::Folder folder;
  FileWriter writer{folder.path};
};

}  // namespace

TEST_CASE_FIXTURE(Log, "a tag is its node's name, made unique and legal") {
  CHECK(tags_of(ff::summary::merge_all()) == "");
  const auto x = ff::constant(1.f);
  for (const char* name : {"loss", "loss", "my loss", "/a"}) ff::summary::scalar(name, x);
  const auto scope = ff::name_scope("test");
  const auto apart = ff::summary::scalar("_odd", x, {.collections = {"rare"}});
  CHECK(tags_of(ff::summary::merge_all()) == "loss loss_1 my_loss a ");
  CHECK(tags_of(ff::summary::merge_all("rare")) == "test/_odd ");
  CHECK(tags_of(ff::summary::scalar("a_tag_that_is_too_long_for_a_small_string", x)) ==
        "test/a_tag_that_is_too_long_for_a_small_string ");
  CHECK_FAILS(InvalidArgument, "'test/_odd'", values_of(ff::summary::merge({apart, apart})));
}

TEST_CASE_FIXTURE(Log, "a scalar is any one number") {
  CHECK(values_of(ff::summary::scalar("count", ff::constant(std::int64_t{7})))[0].scalar == 7);
  CHECK(std::isnan(values_of(ff::summary::scalar("lost", ff::constant(NAN)))[0].scalar.value()));
  CHECK_FAILS(InvalidArgument, "each tag needs one value",
              values_of(ff::summary::scalar("v", ff::constant({1.f, 2.f}))));
}

TEST_CASE_FIXTURE(Log, "a histogram counts finite values") {
  const auto got =
      values_of(ff::summary::histogram("h", ff::constant({-2., 0., 3., 3.})))[0].histogram.value();
  CHECK(std::vector{got.min, got.max, got.num, got.sum, got.sum_squares} ==
        std::vector<double>{-2, 3, 4, 4, 22});
  CHECK(got.bucket == std::vector<double>{0, 1, 0, 1, 0, 2, 0});
  CHECK((got.bucket_limit[4] <= 3 && 3 < got.bucket_limit[5]));
  CHECK_FAILS(InvalidArgument, "element 1 is NaN",
              values_of(ff::summary::histogram("h", ff::constant({1.f, NAN}))));
}

TEST_CASE_FIXTURE(Log, "images are PNGs of scaled pixels, and text is kept as it is") {
  const auto images = ff::reshape<Shape<2, 1, 3, 1>>(ff::constant({0.f, 0.2f, 1.f, -1.f, 0.f, 1.f}));
  const auto values = values_of(ff::summary::image("i", images));
  REQUIRE(values.size() == 2);
  CHECK(values[1].tag == "i/image/1");
  CHECK(values[0].png.starts_with("\x89PNG"));
  CHECK(support::occurrences(values[0].png, {"\0\0\x33\xff", 4}) == 1);
  CHECK(support::occurrences(values[1].png, "\x01\x80\xff") == 1);
  CHECK(tags_of(ff::summary::image("one", images, {.max_outputs = 1})) == "one/image ");
  CHECK_FAILS(InvalidArgument, "1, 3 or 4 channels",
              ff::summary::image("i", ff::zeros<float, Shape<1, 2, 2, 2>>()));
  CHECK(
      values_of(ff::summary::text("note", ff::constant("<b>é\n")))[0].tensor.as<std::string_view>().item() ==
      "<b>é\n");
}

TEST_CASE_FIXTURE(Log, "a file starts with its version and the graph, and has each event at once") {
  const auto summary = ff::summary::scalar("x", ff::constant(2.f));
  FileWriter other(folder.path / "made", graph);
  CHECK(other.path().filename().string().starts_with("events.out.tfevents."));
  other.add_summary(ff::Session().run(summary), 5);
  const auto events = read_events(other.path());
  REQUIRE(events.size() == 4);
  CHECK(events[0].file_version == "brain.Event:2");
  CHECK(ff::parse_graph_def(events[1].graph_def).node.size() == 3);
  CHECK(!events[2].meta_graph_def.empty());
  CHECK(events[3].step == 5);
  CHECK_FAILS(InvalidArgument, "float32", other.add_summary(ff::Session().run(ff::constant(1.f))));
  other.close();
  CHECK_FAILS(FailedPrecondition, "closed", other.add_scalar("x", 1));
  CHECK_FAILS(FailedPrecondition, "cannot make the folder", FileWriter(other.path()));
}

TEST_CASE_FIXTURE(Log, "writers never share a file, but threads may share a writer") {
  std::set<std::filesystem::path> paths;
  for (int i = 0; i < 20; ++i) paths.insert(FileWriter(folder.path).path());
  CHECK(paths.size() == 20);
  const auto add = [&] {
    for (int step = 0; step < 500; ++step) writer.add_scalar("x", step, step);
  };
  std::thread other(add);
  add();
  other.join();
  CHECK(read_events(writer.path()).size() == 1001);
}

TEST_CASE_FIXTURE(Log, "a file cut short keeps its whole events, and other damage is an error") {
  writer.add_scalar("x", 1);
  const std::size_t two = support::contents(writer.path()).size();
  writer.add_scalar("x", 2);
  std::string bytes = support::contents(writer.path());
  for (std::size_t size = two; size < bytes.size(); ++size)
    CHECK(read_events(folder.file("cut", bytes.substr(0, size))).size() == 2);
  bytes[two - 6] ^= 1;
  CHECK_FAILS(DataLoss, "record 1", read_events(folder.file("damaged", bytes)));
}
