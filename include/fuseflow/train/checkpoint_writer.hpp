// Writes and removes checkpoints, so that wherever it is killed, none is damaged and the next save can tidy
// up.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/train/checkpoint.hpp"

namespace fuseflow::detail {

/// A folder of checkpoints, which nothing else reads or writes while this lives.
///
/// A checkpoint exists while its index does. For as long as one is being changed, a part of an index is
/// beside it as a mark, and only then may shards that its index does not name be taken for litter.
class CheckpointFolder {
 public:
  /// Makes it if need be, waits for its lock, and removes what a killed save has left.
  explicit CheckpointFolder(const std::filesystem::path& path)
      : path_(made(path)), lock_(path, FolderLock::ToWrite) {
    for (const std::string& name : file_names()) {
      const std::filesystem::path intended = NewFile::intended_name(name);
      const bool is_mark = intended.extension() == ".index";
      if (is_mark) remove_stray_shards(intended.stem().string());
      if (is_mark || intended.extension() == ".meta" || intended == "checkpoint" ||
          shard_count_in(intended) > 0)
        remove_file(name);
    }
  }

  void sync() const { lock_.sync(); }

  /// Calls `action`, which adds, replaces or removes the index of the checkpoint with this name.
  void change(const std::string& name, const auto& action) const {
    const NewFile mark(index_path(path_ / name));
    try {
      action();
    } catch (...) {
      remove_stray_shards(name);
      throw;
    }
    remove_stray_shards(name);
  }

  void remove_checkpoint(const std::string& name) const {
    change(name, [&] {
      remove_file(name + ".meta");
      remove_file(name + ".index");
    });
  }

 private:
  static std::filesystem::path made(const std::filesystem::path& path) {
    make_folder(path);
    return path;
  }

  /// The last number of `NAME.data-00000-of-00001`, or 0 for any other file.
  static int shard_count_in(const std::filesystem::path& file) {
    constexpr std::string_view form = ".data-#####-of-#####";
    const std::string ending = file.extension().string();
    const auto fits = [](char given, char wanted) {
      return wanted == '#' ? given >= '0' && given <= '9' : given == wanted;
    };
    return std::ranges::equal(ending, form, fits) ? std::stoi(ending.substr(form.rfind('-') + 1)) : 0;
  }

  std::vector<std::string> file_names() const {
    std::vector<std::string> names;
    std::error_code error;
    for (const auto& file : std::filesystem::directory_iterator(path_, error))
      names.push_back(file.path().filename().string());
    return names;
  }

  void remove_file(const std::string& name) const { ::unlink((path_ / name).c_str()); }

  void remove_stray_shards(const std::string& checkpoint) const {
    const std::optional<int> shards = CheckpointIndex::shards_at(path_ / checkpoint);
    if (!shards) return;
    for (const std::string& name : file_names()) {
      const int count = name.starts_with(checkpoint) ? shard_count_in(name) : 0;
      if (count > 0 && count != shards && std::filesystem::path(name).stem() == checkpoint) remove_file(name);
    }
  }

  std::filesystem::path path_;
  FolderLock lock_;
};

/// Writes each tensor straight to the disk, under a name that no reader looks for until `commit`.
class CheckpointWriter {
 public:
  CheckpointWriter(const CheckpointFolder& folder, const std::filesystem::path& prefix)
      : folder_(folder), prefix_(prefix), data_(shard_path(prefix, 0, 1)) {}

  /// For a dense tensor, which may be only a slice of the one with this name.
  void add(const std::string& name, const RawView& tensor, const std::optional<TensorSlice>& slice = {}) {
    const auto described = [&](const Dims& shape) {
      proto::Writer entry(proto::Type::BundleEntry);
      return entry.integer("dtype", static_cast<int>(tensor.dtype)).bytes("shape", proto::encode(shape));
    };
    if (slice) {
      entries_.try_emplace(name, described(slice->whole).data).first->second +=
          proto::Writer(proto::Type::BundleEntry).bytes("slices", slice->encode()).data;
    }
    const std::int64_t offset = size_;
    const std::uint32_t sum =
        tensor.dtype == DType::String
            ? append_text({tensor.as<const std::string_view>(),
                           static_cast<std::size_t>(tensor.shape.num_elements())})
            : append({tensor.as<char>(), static_cast<std::size_t>(dense_bytes(tensor.dtype, tensor.shape))},
                     0);
    entries_[slice ? slice->key_in(name) : name] = described(tensor.shape)
                                                       .integer("offset", offset)
                                                       .integer("size", size_ - offset)
                                                       .fixed32("crc32c", masked(sum))
                                                       .data;
  }

  void add_draws(const DrawCounts& counts) { draws_ = counts; }

  void add_meta_graph(const proto::Writer& message) {
    meta_.emplace(prefix_.string() + ".meta");
    message.for_each_piece([&](std::string_view piece) { meta_->append(piece); });
  }

  /// Whenever this stops, the prefix has a whole checkpoint if it had one: the data that an index names is
  /// never touched. As those names follow from the number of shards, replacing a checkpoint of one shard goes
  /// by way of one with two.
  void commit() {
    data_.sync();
    if (meta_) meta_->sync();
    folder_.change(prefix_.filename().string(), [&] {
      NewFile index(index_path(prefix_));
      write_index(index, 1);
      if (CheckpointIndex::shards_at(prefix_).value_or(1) == 1) commit_as_two_shards();
      data_.commit();
      folder_.sync();
      index.commit();
      if (meta_) meta_->commit();
      folder_.sync();
    });
  }

 private:
  /// Returns the checksum that continues `sum`.
  std::uint32_t append(std::string_view bytes, std::uint32_t sum) {
    data_.append(bytes);
    size_ += std::ssize(bytes);
    return crc32c(bytes, sum);
  }

  /// In the form that `CheckpointReader::split_text` describes.
  std::uint32_t append_text(Span<const std::string_view> strings) {
    std::string lengths, fixed_lengths, rest;
    for (const std::string_view string : strings) {
      if (string.size() >> 32U != 0)
        fail(Code::ResourceExhausted, "a string in a checkpoint may have at most 4 GiB");
      proto::append_varint(lengths, string.size());
      append_fixed(fixed_lengths, static_cast<std::uint32_t>(string.size()));
    }
    append(lengths, 0);
    append_fixed(rest, masked(crc32c(fixed_lengths)));
    for (const std::string_view string : strings) rest += string;
    return append(rest, crc32c(fixed_lengths));
  }

  void write_index(NewFile& file, int shards) {
    using proto::Type;
    using proto::Writer;
    Writer header(Type::BundleHeader);
    header.integer("num_shards", shards).bytes("version", Writer(Type::Versions).integer("producer", 1).data);
    for (const auto& [node, count] : draws_)
      header.bytes("draws", Writer(Type::Draws).bytes("node", node).integer("count", count).data);
    entries_[""] = header.data;
    file.append(table::write(entries_));
    file.sync();
  }

  void commit_as_two_shards() {
    NewFile full(shard_path(prefix_, 0, 2));
    NewFile empty(shard_path(prefix_, 1, 2));
    NewFile index(index_path(prefix_));
    full.duplicate(data_);
    full.sync();
    write_index(index, 2);
    full.commit();
    empty.commit();
    folder_.sync();
    index.commit();
    folder_.sync();
  }

  const CheckpointFolder& folder_;
  std::filesystem::path prefix_;
  NewFile data_;
  std::optional<NewFile> meta_;
  table::Entries entries_;
  DrawCounts draws_;
  std::int64_t size_ = 0;
};

}  // namespace fuseflow::detail
