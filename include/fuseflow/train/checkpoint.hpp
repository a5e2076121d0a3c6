// TensorFlow's V2 checkpoints: PREFIX.index says where each tensor lies in PREFIX.data-00000-of-00001 and its
// like.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/io/messages.hpp"
#include "fuseflow/io/table.hpp"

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

}  // namespace detail

namespace train {

/// The tensors of a checkpoint. It reads the index at once, and each tensor when asked.
class CheckpointReader {
 public:
  /// `prefix` is what `Saver::save` returns: the path without ".index".
  explicit CheckpointReader(const std::filesystem::path& prefix) : prefix_(prefix) {
    using namespace detail;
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
      table::check(shards_ > 0 && shards_ < 100000, "it has no valid header");
    });
  }

  /// Sorted.
  std::vector<std::string> names() const {
    std::vector<std::string> sorted;
    sorted.reserve(entries_.size());
    for (const auto& [name, entry] : entries_) sorted.push_back(name);
    return sorted;
  }

  bool has_tensor(std::string_view name) const { return entries_.contains(name); }
  DType dtype(std::string_view name) const { return find(name).dtype; }
  Dims shape(std::string_view name) const { return find(name).shape; }
  int shard_count() const { return static_cast<int>(shards_); }

  /// Throws unless its checksum is right.
  AnyArray get_tensor(std::string_view name) const {
    using namespace detail;
    const Entry& entry = find(name);
    if (entry.is_sliced)
      fail(Code::Unimplemented, "'", name, "' in '", prefix_.string(), "' is a partitioned variable");
    if (dtype_size(entry.dtype) == 0 || entry.dtype == DType::Resource)
      fail(Code::Unimplemented, "'", name, "' in '", prefix_.string(), "' is ", entry.dtype,
           ", which no array holds");
    const std::filesystem::path path = shard_path(prefix_, entry.shard, shards_);
    std::error_code error;
    const auto length = static_cast<std::int64_t>(file_size(path, error));
    if (error) fail(Code::NotFound, "cannot read '", path.string(), "': ", error.message());
    const auto check = [&](bool holds, const char* problem) {
      if (!holds) fail(Code::DataLoss, "'", name, "' in '", path.string(), "' is corrupt: ", problem);
    };
    check(entry.offset >= 0 && entry.size >= 0 && entry.size <= length - entry.offset,
          "the file is too short");
    const std::int64_t count = entry.shape.num_elements();
    const bool is_text = entry.dtype == DType::String;
    check(count >= 0 &&
              (is_text ? count <= entry.size - 4 : dense_bytes(entry.dtype, entry.shape) == entry.size),
          "its size does not fit its shape");

    AnyArray array(Uninitialized{}, entry.dtype, entry.shape);
    std::string letters(is_text ? static_cast<std::size_t>(entry.size) : 0, '\0');
    char* const data = is_text ? letters.data() : static_cast<char*>(array.data());
    check(!!std::ifstream(path, std::ios::binary).seekg(entry.offset).read(data, entry.size),
          "it cannot be read");
    const std::uint32_t sum = is_text ? proto::guarded([&] { return split_text(letters, array); })
                                      : crc32c({data, static_cast<std::size_t>(entry.size)});
    check(masked(sum) == entry.checksum, "its checksum is wrong");
    for (std::int64_t i = 0; entry.dtype == DType::Boolean && i < count; ++i) data[i] = data[i] != 0 ? 1 : 0;
    return array;
  }

 private:
  struct Entry {
    DType dtype = {};
    Dims shape;
    std::int64_t shard = 0;
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::uint32_t checksum = 0;
    bool is_sliced = false;
  };

  const Entry& find(std::string_view name) const {
    const auto found = entries_.find(name);
    if (found == entries_.end())
      detail::fail(Code::NotFound, "the checkpoint '", prefix_.string(), "' has no tensor '", name, "'");
    return found->second;
  }

  void read_header(std::string_view bytes) {
    for (detail::proto::Reader reader(detail::proto::Type::BundleHeader, bytes); reader.next();) {
      if (reader.is("num_shards")) shards_ = reader.integer();
      if (reader.is("endianness") && reader.integer() != 0)
        detail::fail(Code::Unimplemented, "the checkpoint is big-endian");
    }
  }

  void read_entry(const std::string& name, std::string_view bytes) {
    using namespace detail::proto;
    Entry& entry = entries_[name];
    for (Reader reader(Type::BundleEntry, bytes); reader.next();) {
      if (reader.is("dtype")) entry.dtype = Decoder::dtype(reader.integer());
      if (reader.is("shape")) entry.shape = Decoder::shape(reader.message());
      if (reader.is("shard_id")) entry.shard = reader.integer();
      if (reader.is("offset")) entry.offset = reader.integer();
      if (reader.is("size")) entry.size = reader.integer();
      if (reader.is("crc32c")) entry.checksum = reader.fixed32();
      entry.is_sliced |= reader.is("slices");
    }
    detail::table::check(entry.shard >= 0 && entry.shard < shards_, "a tensor is in no shard");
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
  std::int64_t shards_ = 0;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace train

namespace detail {

class CheckpointWriter {
 public:
  /// Copies a dense tensor of numbers.
  void add(const std::string& name, const RawView& tensor) {
    const std::string_view bytes(tensor.as<char>(),
                                 static_cast<std::size_t>(dense_bytes(tensor.dtype, tensor.shape)));
    proto::Writer entry(proto::Type::BundleEntry);
    entry.integer("dtype", static_cast<int>(tensor.dtype)).bytes("shape", proto::encode(tensor.shape));
    entries_[name] = entry.integer("offset", std::ssize(data_))
                         .integer("size", std::ssize(bytes))
                         .fixed32("crc32c", masked(crc32c(bytes)))
                         .data;
    data_ += bytes;
  }

  /// Whenever this stops, the prefix has a whole checkpoint if it had one: the index is replaced last, and
  /// the data that the old one names is never touched. As those names follow from the number of shards,
  /// replacing a checkpoint of one shard goes by way of one with two.
  void write(const std::filesystem::path& prefix) {
    const int before = shards_at(prefix);
    if (before == 1) commit(prefix, 2);
    commit(prefix, 1);
    remove_shards(prefix, before == 1 ? 2 : before);
  }

  /// 0 unless there is a sound index.
  static int shards_at(const std::filesystem::path& prefix) {
    try {
      return train::CheckpointReader(prefix).shard_count();
    } catch (const Error&) {
      return 0;
    }
  }

  static void remove_shards(const std::filesystem::path& prefix, int shards) {
    std::error_code ignored;
    for (int shard = 0; shard < shards; ++shard) remove(shard_path(prefix, shard, shards), ignored);
  }

 private:
  void commit(const std::filesystem::path& prefix, int shards) {
    const std::string version = proto::Writer(proto::Type::Versions).integer("producer", 1).data;
    entries_[""] =
        proto::Writer(proto::Type::BundleHeader).integer("num_shards", shards).bytes("version", version).data;
    const std::string index = table::write(entries_);
    for (int shard = 0; shard < shards; ++shard)
      write_file(shard_path(prefix, shard, shards), shard == 0 ? data_ : std::string_view(), true);
    write_file(index_path(prefix), index, true);
  }

  table::Entries entries_;
  std::string data_;
};

}  // namespace detail
}  // namespace fuseflow
