// The ways in which TensorFlow lays out a checkpoint, and what else than numbers one may hold.
#include <fuseflow/catalog/tables.hpp>
#include <fuseflow/train/saver.hpp>

#include <cstdlib>
#include <numeric>
#include <string>
#include <string_view>

#include "support/catalog.hpp"

namespace ff = fuseflow;
namespace fs = std::filesystem;
namespace table = ff::detail::table;
using ff::train::CheckpointReader;
using ff::train::Saver;
using support::difference;
using namespace std::string_literals;

namespace {

using Pair = ff::Array<std::string_view, ff::Shape<2>>;

fs::path recorded(const char* name) { return fs::path(FUSEFLOW_TESTS_DIR) / "train/saved_models" / name; }

ff::AnyArray counted() {
  ff::Array<float, ff::Shape<2, 100>> values;
  std::iota(values.begin(), values.end(), 0.F);
  return values;
}

void check_contents(const fs::path& prefix) {
  INFO(prefix.string());
  const CheckpointReader reader(prefix);
  CHECK(reader.names() == std::vector<std::string>{"flags", "half", "small", "w", "words"});
  CHECK(difference(reader.get_tensor("w"), counted()) == "");
  CHECK(difference(reader.get_tensor("words"), Pair{"a", ""}) == "");
  CHECK(support::flat<bool>(reader.get_tensor("flags")) == std::vector{true, false});
  CHECK(reader.get_tensor("small").as<std::int8_t>().item() == -3);
  CHECK(static_cast<float>(reader.get_tensor("half").as<ff::Half>().item()) == 1.5F);
}

}  // namespace

TEST_CASE("partitioned and sharded checkpoints of both versions restore, and save again") {
  const support::Folder temporary;
  const char* const exported = std::getenv("FUSEFLOW_EXPORT_DIR");
  for (const char* name : {"checkpoint_v1", "checkpoint_v2"}) {
    const std::string prefix = ff::train::latest_checkpoint(recorded(name)).value();
    check_contents(prefix);
    ff::Session session{ff::Graph()};
    const Saver saver = ff::train::import_meta_graph(session.graph(), recorded("checkpoint_v2/model.meta"),
                                                     support::all_ops());
    saver.restore(session, prefix);
    CHECK(difference(session.run("whole:0"), counted()) == "");
    check_contents(saver.save(session, (exported != nullptr ? exported : temporary.path) / "resaved/model"));
  }
}

TEST_CASE_FIXTURE(support::NewGraph, "a variable need not be partitioned as it was saved") {
  const auto w = ff::variable(ff::zeros<float, ff::Shape<2, 100>>(), {.name = "w"});
  ff::Session session;
  Saver().restore(session, recorded("checkpoint_v2/model"));
  CHECK(difference(session.run(w), counted()) == "");

  const support::Folder folder;
  ff::Session parts{ff::Graph()};
  ff::train::import_meta_graph(parts.graph(), recorded("checkpoint_v2/model.meta"), support::all_ops());
  ff::detail::Saveables only_w = ff::detail::saveables_of(parts.graph());
  std::erase_if(only_w, [](const auto& item) { return item.first != "w"; });
  Saver(only_w).restore(parts, Saver().save(session, folder.path / "model"));
  CHECK(difference(parts.run("whole:0"), counted()) == "");
}

TEST_CASE("slices that leave a gap, overlap or are absent are errors") {
  using ff::detail::TensorSlice;
  const support::Folder folder;
  const ff::Array<float, ff::Shape<2>> pair{1, 2};
  const auto read = [&](std::initializer_list<const char*> slices) {
    {
      const ff::detail::CheckpointFolder locked(folder.path);
      ff::detail::CheckpointWriter writer(locked, folder.path / "model");
      for (const char* slice : slices) writer.add("v", pair.view(), TensorSlice::parse(slice));
      writer.commit();
    }
    return CheckpointReader(folder.path / "model").get_tensor("v");
  };
  CHECK(support::flat<float>(read({"4 2,2", "4 0,2"})) == std::vector{1.F, 2.F, 1.F, 2.F});
  CHECK_FAILS(DataLoss, "do not cover", read({"4000000000000 0,2"}));
  CHECK_FAILS(DataLoss, "overlap", read({"4 0,2", "4 1,2"}));
  CHECK_FAILS(DataLoss, "missing", read({"4 0,2", "4 0,2"}));
  CHECK_FAILS(InvalidArgument, "not a shape and a slice", read({"4 3,2"}));
}

TEST_CASE("Snappy's literals and its three kinds of copy expand, and damage is noticed") {
  using ff::detail::expand_snappy;
  CHECK(expand_snappy("\x0e\x08"
                      "abc"
                      "\x05\x03"
                      "\x0e\x02\x00"
                      "\x07\x0c\0\0\0"s) == "abcabcabababab");
  CHECK(expand_snappy("\x3d\xf0\x3c" + std::string(61, 'x')) == std::string(61, 'x'));
  for (const std::string& damaged : {"\x04\x08"
                                     "abc"s,
                                     "\x03\x08"
                                     "ab"s,
                                     "\x05\0a\x01\x02"s, "\xff\xff\xff\x7f\0a"s})
    CHECK(!expand_snappy(damaged));
}

TEST_CASE("an index whose blocks are compressed reads as a plain one") {
  const std::string index = support::contents(recorded("v1/variables/variables.index"));
  std::string block, file, place;
  table::write_block(block, table::read(index));
  block.resize(block.size() - table::trailer_bytes);
  table::append_varint(file, block.size());
  for (const char letter : block) file += {'\0', letter};
  table::append_varint(place, 0);
  table::append_varint(place, file.size());
  file += '\1';
  ff::detail::append_fixed(file, ff::detail::masked(ff::detail::crc32c(file)));
  std::string footer = table::write_block(file, {});
  footer += table::write_block(file, {{"~", place}});
  footer.resize(table::footer_bytes - 8);
  ff::detail::append_fixed(footer, table::magic);
  CHECK(table::read(file + footer) == table::read(index));
}

TEST_CASE_FIXTURE(support::NewGraph, "strings and mutable tables are saved with the variables") {
  const support::Folder folder;
  const auto names = ff::variable(ff::constant(Pair{"one", "two"}));
  const ff::MutableHashTable<std::string_view, int> ages(-1);
  const ff::Operation learn = ages.insert(ff::identity(names), ff::constant({1, 2}));
  ff::Session first;
  first.run(names.initializer());
  first.run(learn);
  const std::string prefix = Saver().save(first, folder.path / "model");

  ff::Session second;
  second.run(ages.insert(ff::constant(Pair{"six", "one"}), ff::constant({6, 7})));
  Saver().restore(second, prefix);
  CHECK(second.run(names) == Pair{"one", "two"});
  CHECK(support::flat<int>(second.run(ages.lookup(ff::constant(Pair{"one", "six"})))) == std::vector{1, -1});
}
