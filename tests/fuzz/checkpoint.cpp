// The files of a training run. An input's first byte says which, and the target supplies the checksums that
// chance would never find.
#include <fuseflow/summary/events.hpp>
#include <fuseflow/train/saver.hpp>

#include "fuzz/target.hpp"
#include "support/files.hpp"

namespace {

namespace ff = fuseflow;
namespace table = ff::detail::table;

enum class Kind : char { Index, Entries, Block, List, MetaGraph, Event, Snappy, Table, Slice, Count };

constexpr std::string_view separator = "<data>";

/// A table whose only block of entries is `block`.
std::string table_around(std::string_view block) {
  std::string file = std::string(block) + '\0', place;
  ff::detail::append_fixed(file, ff::detail::masked(ff::detail::crc32c(file)));
  table::append_varint(place, 0);
  table::append_varint(place, block.size());
  std::string footer = table::write_block(file, {});
  footer += table::write_block(file, {{"~", place}});
  footer.resize(table::footer_bytes - 8);
  ff::detail::append_fixed(footer, table::magic);
  return file + footer;
}

/// A table with a sound header, and one tensor.
std::string table_of(std::string_view entry) {
  return table::write({{"", "\x08\x01"}, {"v", std::string(entry)}});
}

std::string record_of(std::string_view event) {
  std::string record;
  ff::detail::append_fixed(record, std::uint64_t{event.size()});
  ff::detail::append_fixed(record, ff::detail::masked(ff::detail::crc32c(record)));
  ff::detail::append_fixed(record += event, ff::detail::masked(ff::detail::crc32c(event)));
  return record;
}

void read_tensors(const ff::train::CheckpointReader& reader) {
  for (const std::string& name : reader.names()) {
    fuzz::succeeds([&] {
      const ff::AnyArray value = reader.get_tensor(name);
      fuzz::expect(value.dtype() == reader.dtype(name) && value.shape() == reader.shape(name),
                   "a tensor is what the index says");
    });
  }
}

void read_checkpoint(const support::Folder& folder, const std::string& index, std::string_view data) {
  folder.file("model.index", index);
  for (const char* shard : {"00000-of-00001", "00000-of-00002", "00001-of-00002"})
    folder.file(std::string("model.data-") + shard, std::string(data));
  read_tensors(ff::train::CheckpointReader(folder.path / "model"));
}

std::string block_of(const std::string& table_file) {
  std::string block;
  table::write_block(block, table::read(support::contents(table_file)));
  return block.substr(0, block.size() - table::trailer_bytes);
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  const std::string release = FUSEFLOW_TESTS_DIR "/train/releases/0.1/";
  const std::string models = FUSEFLOW_TESTS_DIR "/train/saved_models/";
  std::vector<std::string> inputs;
  const auto add = [&](Kind kind, const std::string& bytes) {
    inputs.push_back(static_cast<char>(kind) + bytes);
  };
  for (const std::string& prefix :
       {release + "model-3", models + "v2/variables/variables", models + "checkpoint_v2/model"}) {
    const std::string index = support::contents(prefix + ".index");
    const std::string data =
        std::string(separator) + support::contents(ff::detail::shard_path(
                                     prefix, 0, ff::train::CheckpointReader(prefix).shard_count()));
    add(Kind::Index, index + data);
    add(Kind::Block, block_of(prefix + ".index").append(data));
    for (const auto& [name, entry] : table::read(index)) add(Kind::Entries, entry + data);
  }
  for (const char* shard : {"00000", "00001"})
    add(Kind::Table, block_of(models + "checkpoint_v1/model-" + shard + "-of-00002"));
  add(Kind::Snappy,
      "\x0b\x08"
      "abc\x05\x03\x0a\x02\x01");
  add(Kind::Slice, "7 300 -:64,200");
  const std::string as_text = support::contents(models + "text/saved_model.pbtxt");
  const std::size_t meta_graph = as_text.find('{') + 1;
  add(Kind::MetaGraph, as_text.substr(meta_graph, as_text.rfind('}') - meta_graph));
  add(Kind::List, support::contents(release + "checkpoint"));
  add(Kind::MetaGraph, support::contents(release + "model-3.meta"));
  const std::string events = support::contents(release + "events.out.tfevents.0");
  for (std::size_t at = 0, size = 0; at < events.size(); at += size + 16) {
    size = ff::detail::fixed_at<std::uint64_t>(events, at);
    add(Kind::Event, events.substr(at + 12, size));
  }
  return inputs;
}

void fuzz::consume(std::string_view input) {
  static const support::Folder folder;
  constexpr ff::GraphDefLimits limits{.max_constant_bytes = 1 << 20, .max_nodes = 1 << 14};
  if (input.empty()) return;
  const std::string rest(input.substr(1));
  const std::string head = rest.substr(0, rest.find(separator));
  const std::string data = rest.substr(std::min(head.size() + separator.size(), rest.size()));
  switch (static_cast<Kind>(static_cast<unsigned char>(input[0]) % static_cast<int>(Kind::Count))) {
    case Kind::Index:
      return read_checkpoint(folder, head, data);
    case Kind::Entries:
      return read_checkpoint(folder, table_of(head), data);
    case Kind::Block:
      return read_checkpoint(folder, table_around(head), data);
    case Kind::Table:
      return read_tensors(ff::train::CheckpointReader(folder.file("v1", table_around(rest))));
    case Kind::Snappy:
      return void(ff::detail::proto::guarded([&] { return ff::detail::expand_snappy(rest); }));
    case Kind::Slice:
      return void(ff::detail::TensorSlice::parse(rest).key_in(rest));
    case Kind::List:
      folder.file("checkpoint", rest);
      return void(ff::detail::CheckpointList(folder.path));
    case Kind::MetaGraph:
      return void(ff::train::import_meta_graph(ff::Graph(), folder.file("model.meta", rest), {}, limits));
    default:
      ff::summary::read_events(folder.file("events", record_of(rest) + data), limits);
  }
}

bool fuzz::mutate(std::string& /*input*/, std::mt19937& /*random*/) { return false; }
