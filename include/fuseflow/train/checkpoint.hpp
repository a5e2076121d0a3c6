// TensorFlow's V2 checkpoints: PREFIX.index says where each tensor is in PREFIX.data-00000-of-00001 and its
// like.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/io/messages.hpp"
#include "fuseflow/io/table.hpp"
#include "fuseflow/train/folder_lock.hpp"

namespace fuseflow {
namespace detail {

inline std::filesystem::path index_path(const std::filesystem::path& prefix) {
  return prefix.string() + ".index";
}

inline std::filesystem::path shard_path(const std::filesystem::path& prefix, std::int64_t shard,
                                        std::int64_t shards) {
  const auto padded = [](std::int64_t number) { return text(100000 + number).substr(1); };
  return text(prefix.string(), ".data-", padded(shard), "-of-", padded(shards));
}

/// How often each random op has run, by its node's name. The parts of one node share that, and keep their
/// order.
using DrawCounts = std::multimap<std::string, std::int64_t, std::less<>>;

/// What PREFIX.index says.
struct CheckpointIndex {
  struct Entry {
    DType dtype = {};
    Dims shape;
    std::int64_t shard = 0;
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::uint32_t checksum = 0;
    bool is_sliced = false;
  };

  explicit CheckpointIndex(const std::filesystem::path& prefix) {
    std::error_code error;
    if (!exists(index_path(prefix), error) && exists(prefix, error)) {
      fail(Code::NotFound, "'", prefix.string(),
           "' is not a checkpoint's prefix, which is the path of its index without \".index\"");
    }
    const std::string bytes = read_file(index_path(prefix), GraphDefLimits().max_file_bytes);
    naming_file(index_path(prefix), [&] {
      proto::guarded([&] {
        for (const auto& [name, value] : table::read(bytes))
          name.empty() ? read_header(value) : read_entry(name, value);
      });
      table::check(shards > 0 && shards < 100000, "it has no valid header");
    });
  }

  /// 0 if there is no index, and nothing if it cannot be read.
  static std::optional<int> shards_at(const std::filesystem::path& prefix) {
    if (std::error_code error; !exists(index_path(prefix), error) && !error) return 0;
    try {
      return static_cast<int>(CheckpointIndex(prefix).shards);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  std::int64_t shards = 0;
  std::map<std::string, Entry, std::less<>> entries;
  DrawCounts draws;

 private:
  void read_header(std::string_view bytes) {
    constexpr int own_version = 1;
    for (proto::Reader reader(proto::Type::BundleHeader, bytes); reader.next();) {
      if (reader.is("num_shards")) shards = reader.integer();
      if (reader.is("version")) proto::check_versions(reader.message(), own_version, "the checkpoint");
      if (reader.is("draws")) read_draws(reader.message());
      if (reader.is("endianness") && reader.integer() != 0)
        fail(Code::Unimplemented, "the checkpoint is big-endian");
    }
  }

  void read_draws(proto::Reader reader) {
    std::string_view node;
    std::int64_t count = 0;
    while (reader.next()) {
      if (reader.is("node")) node = reader.bytes();
      if (reader.is("count")) count = reader.integer();
    }
    draws.emplace(node, count);
  }

  void read_entry(const std::string& name, std::string_view bytes) {
    Entry& entry = entries[name];
    for (proto::Reader reader(proto::Type::BundleEntry, bytes); reader.next();) {
      if (reader.is("dtype")) entry.dtype = proto::Decoder::dtype(reader.integer());
      if (reader.is("shape")) entry.shape = proto::Decoder::shape(reader.message());
      if (reader.is("shard_id")) entry.shard = reader.integer();
      if (reader.is("offset")) entry.offset = reader.integer();
      if (reader.is("size")) entry.size = reader.integer();
      if (reader.is("crc32c")) entry.checksum = reader.fixed32();
      entry.is_sliced |= reader.is("slices");
    }
    table::check(entry.shard >= 0 && entry.shard < shards, "a tensor is in no shard");
  }
};

}  // namespace detail

namespace train {

class Saver;

/// The tensors of a checkpoint. It reads the index at once, and each tensor when asked. A Saver may meanwhile
/// replace or delete the checkpoint: the reader keeps the one that it opened.
class CheckpointReader {
 public:
  /// `prefix` is what `Saver::save` returns: the path without ".index".
  explicit CheckpointReader(const std::filesystem::path& prefix)
      : CheckpointReader(prefix, detail::FolderLock(prefix.parent_path(), detail::FolderLock::ToRead)) {}

  /// Sorted.
  std::vector<std::string> names() const {
    std::vector<std::string> sorted;
    sorted.reserve(index_.entries.size());
    for (const auto& [name, entry] : index_.entries) sorted.push_back(name);
    return sorted;
  }

  bool has_tensor(std::string_view name) const { return index_.entries.contains(name); }
  DType dtype(std::string_view name) const { return find(name).dtype; }
  Dims shape(std::string_view name) const { return find(name).shape; }
  int shard_count() const { return static_cast<int>(index_.shards); }

  /// Throws unless its checksum is right.
  AnyArray get_tensor(std::string_view name) const {
    using namespace detail;
    const Stored stored = open(name);
    AnyArray array(Uninitialized{}, stored.entry.dtype, stored.entry.shape);
    if (array.dtype() != DType::String) {
      stored.read_numbers(array.data());
      return array;
    }
    std::string letters(static_cast<std::size_t>(stored.entry.size), '\0');
    stored.read(letters.data());
    stored.check_sum(proto::guarded([&] { return split_text(letters, array); }));
    return array;
  }

 private:
  friend Saver;

  using Entry = detail::CheckpointIndex::Entry;
  using Shard = std::shared_ptr<const detail::Descriptor>;

  /// Shards past these are opened for each tensor, as a process may have only so many open files.
  static constexpr std::int64_t most_open_shards = 16;

  /// A tensor in an open shard.
  struct Stored {
    void check(bool holds, const char* problem) const {
      if (!holds) detail::fail(Code::DataLoss, "'", name, "' in '", path.string(), "' is corrupt: ", problem);
    }

    void check_sum(std::uint32_t sum) const {
      check(detail::masked(sum) == entry.checksum, "its checksum is wrong");
    }

    void read(char* to) const {
      check(shard->read(to, static_cast<std::size_t>(entry.size), entry.offset), "it cannot be read");
    }

    void read_numbers(void* to) const {
      char* const bytes = static_cast<char*>(to);
      read(bytes);
      check_sum(detail::crc32c({bytes, static_cast<std::size_t>(entry.size)}));
      for (std::int64_t i = 0; entry.dtype == DType::Boolean && i < entry.size; ++i)
        bytes[i] = bytes[i] != 0 ? 1 : 0;
    }

    std::string_view name;
    const Entry& entry;
    std::filesystem::path path;
    Shard shard;
  };

  CheckpointReader(const std::filesystem::path& prefix, const detail::FolderLock& /*held*/)
      : prefix_(prefix), index_(prefix) {
    for (std::int64_t shard = 0; shard < detail::lesser(index_.shards, most_open_shards); ++shard)
      shards_.push_back(open_shard(detail::shard_path(prefix, shard, index_.shards)));
  }

  static Shard open_shard(const std::filesystem::path& path) {
    return std::make_shared<detail::Descriptor>(path, O_RDONLY | O_NONBLOCK);
  }

  const Entry& find(std::string_view name) const {
    const auto found = index_.entries.find(name);
    if (found == index_.entries.end())
      detail::fail(Code::NotFound, "the checkpoint '", prefix_.string(), "' has no tensor '", name, "'");
    return found->second;
  }

  /// Throws unless the shard has room for the tensor, so that a corrupt shape takes no memory.
  Stored open(std::string_view name) const {
    using namespace detail;
    const Entry& entry = find(name);
    if (entry.is_sliced)
      fail(Code::Unimplemented, "'", name, "' in '", prefix_.string(), "' is a partitioned variable");
    if (dtype_size(entry.dtype) == 0 || entry.dtype == DType::Resource)
      fail(Code::Unimplemented, "'", name, "' in '", prefix_.string(), "' is ", entry.dtype,
           ", which no array holds");
    Stored stored{name, entry, shard_path(prefix_, entry.shard, index_.shards), nullptr};
    if (entry.shard < std::ssize(shards_)) stored.shard = shards_[static_cast<std::size_t>(entry.shard)];
    if (stored.shard == nullptr || !stored.shard->is_open()) stored.shard = open_shard(stored.path);
    struct stat status = {};
    if (!stored.shard->is_open() || fstat(stored.shard->number(), &status) != 0) {
      const std::string reason = last_error().message();
      fail(Code::NotFound, "cannot read '", stored.path.string(), "': ", reason);
    }
    stored.check(entry.offset >= 0 && entry.size >= 0 && entry.size <= status.st_size - entry.offset,
                 "the file is too short");
    const std::int64_t count = entry.shape.num_elements();
    stored.check(
        count >= 0 && (entry.dtype == DType::String ? count <= entry.size - 4
                                                    : dense_bytes(entry.dtype, entry.shape) == entry.size),
        "its size does not fit its shape");
    return stored;
  }

  /// Strings are stored as their lengths, a checksum of those, and their text. Returns the checksum of it
  /// all, in which each length counts as four bytes.
  static std::uint32_t split_text(std::string_view bytes, AnyArray& array) {
    using namespace detail;
    std::string lengths;
    for (std::int64_t i = 0; i < array.size(); ++i)
      append_fixed(lengths, static_cast<std::uint32_t>(table::take_varint(bytes)));
    std::size_t next = lesser<std::size_t>(4, bytes.size());
    for (std::size_t i = 0; i < lengths.size() / 4; ++i) {
      const std::string_view word = bytes.substr(next, fixed_at<std::uint32_t>(lengths, 4 * i));
      static_cast<std::string_view*>(array.data())[i] = word;
      next += word.size();
    }
    array.own_text();
    return crc32c(bytes, crc32c(lengths));
  }

  std::filesystem::path prefix_;
  detail::CheckpointIndex index_;
  std::vector<Shard> shards_;
};

}  // namespace train
}  // namespace fuseflow
