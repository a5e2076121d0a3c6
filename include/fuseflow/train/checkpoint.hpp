// Reads the tensors of TensorFlow's checkpoints.
#pragma once

#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/train/checkpoint_index.hpp"
#include "fuseflow/train/folder_lock.hpp"

namespace fuseflow::train {

class Saver;

/// The tensors of a checkpoint. It reads the index at once, and each tensor when asked. A Saver may meanwhile
/// replace or delete the checkpoint: the reader keeps the one that it opened.
class CheckpointReader {
 public:
  /// `prefix` is what `Saver::save` returns: the path without ".index", or that of a file in the V1 format.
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

  /// Throws unless its checksum is right. A partitioned variable comes whole.
  AnyArray get_tensor(std::string_view name) const {
    return get_slice(name, TensorSlice::all_of(shape(name)));
  }

 private:
  friend Saver;

  using Entry = detail::CheckpointIndex::Entry;
  using Piece = detail::CheckpointIndex::Piece;
  using TensorSlice = detail::TensorSlice;
  using Shard = std::shared_ptr<const detail::Descriptor>;

  /// Shards past these are opened for each tensor, as a process may have only so many open files.
  static constexpr std::int64_t most_open_shards = 16;

  CheckpointReader(const std::filesystem::path& prefix, const detail::FolderLock& /*held*/)
      : prefix_(prefix), index_(prefix) {
    for (std::int64_t shard = 0; shard < detail::lesser(index_.shards, most_open_shards); ++shard)
      shards_.push_back(open_shard(shard));
  }

  std::filesystem::path path_of(std::int64_t shard) const {
    return index_.shards == 0 ? prefix_ : detail::shard_path(prefix_, shard, index_.shards);
  }

  Shard open_shard(std::int64_t shard) const {
    return std::make_shared<detail::Descriptor>(path_of(shard), O_RDONLY | O_NONBLOCK);
  }

  /// A shard that is open, and its size.
  std::pair<Shard, std::int64_t> shard_of(const Piece& piece) const {
    Shard shard =
        piece.shard < std::ssize(shards_) ? shards_[static_cast<std::size_t>(piece.shard)] : nullptr;
    if (shard == nullptr || !shard->is_open()) shard = open_shard(piece.shard);
    struct stat status = {};
    if (!shard->is_open() || fstat(shard->number(), &status) != 0) {
      const std::string reason = detail::last_error().message();
      detail::fail(Code::NotFound, "cannot read '", path_of(piece.shard).string(), "': ", reason);
    }
    return {shard, status.st_size};
  }

  const Entry& find(std::string_view name) const {
    const auto found = index_.entries.find(name);
    if (found == index_.entries.end())
      detail::fail(Code::NotFound, "the checkpoint '", prefix_.string(), "' has no tensor '", name, "'");
    return found->second;
  }

  void check(bool holds, std::string_view name, std::int64_t shard, const char* problem) const {
    if (!holds)
      detail::fail(Code::DataLoss, "'", name, "' in '", path_of(shard).string(), "' is corrupt: ", problem);
  }

  /// Throws unless the files have room for all the pieces, so that a corrupt shape takes no memory.
  void check_sizes(std::string_view name, const Entry& entry) const {
    if (dtype_size(entry.dtype) == 0 || entry.dtype == DType::Resource)
      detail::fail(Code::Unimplemented, "'", name, "' in '", prefix_.string(), "' is ", entry.dtype,
                   ", which no array holds");
    std::map<std::int64_t, std::int64_t> used;
    for (const Piece& piece : entry.pieces) {
      const std::int64_t bytes = detail::dense_bytes(entry.dtype, piece.slice.shape());
      const std::int64_t count = bytes < 0 ? -1 : piece.slice.shape().num_elements();
      if (!piece.message) {
        const std::int64_t room = shard_of(piece).second;
        check(piece.offset >= 0 && piece.size >= 0 && piece.size <= room - piece.offset &&
                  (used[piece.shard] += piece.size) <= room,
              name, piece.shard, "the file is too short");
      }
      const bool fits = piece.message                  ? count <= std::ssize(*piece.message)
                        : entry.dtype == DType::String ? count + 4 <= piece.size
                                                       : bytes == piece.size;
      check(count >= 0 && fits, name, piece.shard, "its size does not fit its shape");
    }
  }

  static AnyArray array_in(detail::Buffer memory, DType dtype, const Dims& shape) {
    return memory.data() != nullptr ? AnyArray(std::move(memory), dtype, shape)
                                    : AnyArray(detail::Uninitialized{}, dtype, shape);
  }

  /// `wanted` is a slice of the tensor's shape. It goes in `memory`, if there is any.
  AnyArray get_slice(std::string_view name, const TensorSlice& wanted, detail::Buffer memory = {}) const {
    using namespace detail;
    const Entry& entry = find(name);
    check_sizes(name, entry);
    std::vector<const Piece*> sources;
    std::int64_t covered = 0;
    for (const Piece& piece : entry.pieces) {
      if (piece.slice.starts == wanted.starts && piece.slice.shape() == wanted.shape())
        return read(name, piece, array_in(std::move(memory), entry.dtype, wanted.shape()));
      const std::int64_t shared = piece.slice.overlap(wanted).shape().num_elements();
      if (shared > 0) sources.push_back(&piece);
      covered += shared;
    }
    check(covered == wanted.shape().num_elements(), name, 0, "its slices do not cover it");

    AnyArray joined = array_in(std::move(memory), entry.dtype, wanted.shape());
    AnyArray is_set(DType::Boolean, wanted.shape());
    std::vector<AnyArray> texts;
    for (const Piece* piece : sources) {
      AnyArray values = read(name, *piece, array_in({}, entry.dtype, piece->slice.shape()));
      const TensorSlice part = piece->slice.overlap(wanted);
      copy_elements(piece->slice.select(raw_view(values), part), wanted.select(raw_view(joined), part));
      const RawView marks = wanted.select(raw_view(is_set), part);
      for_each_offset(marks.shape, marks.strides, [&](std::int64_t at) {
        check(!std::exchange(marks.as<bool>()[at], true), name, piece->shard, "its slices overlap");
      });
      if (entry.dtype == DType::String) texts.push_back(std::move(values));
    }
    joined.own_text();
    return joined;
  }

  /// Fills an array of the piece's shape.
  AnyArray read(std::string_view name, const Piece& piece, AnyArray array) const {
    using namespace detail;
    if (piece.message) {
      naming_file(prefix_, [&] { proto::guarded([&] { read_v1(name, piece, array); }); });
      return array;
    }
    const DType dtype = array.dtype();
    const auto size = static_cast<std::size_t>(piece.size);
    std::string letters(dtype == DType::String ? size : 0, '\0');
    char* const bytes = dtype == DType::String ? letters.data() : static_cast<char*>(array.data());
    check(shard_of(piece).first->read(bytes, size, piece.offset), name, piece.shard, "it cannot be read");
    const std::uint32_t sum = dtype == DType::String
                                  ? proto::guarded([&] { return split_text(letters, array); })
                                  : crc32c({bytes, size});
    check(masked(sum) == piece.checksum, name, piece.shard, "its checksum is wrong");
    for (std::size_t i = 0; dtype == DType::Boolean && i < size; ++i) bytes[i] = bytes[i] != 0 ? 1 : 0;
    return array;
  }

  void read_v1(std::string_view name, const Piece& piece, AnyArray& array) const {
    using namespace detail;
    const DType dtype = array.dtype();
    const std::string_view slice = proto::field_in({proto::Type::SavedSlices, *piece.message}, "data");
    const std::string values =
        proto::Decoder::listed_values(proto::field_in({proto::Type::SavedSlice, slice}, "data"), dtype);
    check(std::ssize(values) == dense_bytes(dtype, array.shape()), name, 0,
          "its size does not fit its shape");
    values.copy(static_cast<char*>(array.data()), values.size());
    array.own_text();
  }

  /// Strings are stored as their lengths, a checksum of those, and their text. Returns the checksum of it
  /// all, in which each length counts as four bytes.
  static std::uint32_t split_text(std::string_view bytes, AnyArray& array) {
    using namespace detail;
    std::string lengths;
    for (std::int64_t i = 0; i < array.size(); ++i)
      append_fixed(lengths, static_cast<std::uint32_t>(proto::take_varint(bytes)));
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

}  // namespace fuseflow::train
