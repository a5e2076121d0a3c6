// Where a checkpoint has each tensor.
//
// In TensorFlow's V2 format, PREFIX.index points into PREFIX.data-00000-of-00001 and its like. In V1 the file
// PREFIX is a table of slices with their values, and a sharded checkpoint is several such files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuseflow/io/messages.hpp"
#include "fuseflow/io/other_formats.hpp"
#include "fuseflow/io/table.hpp"
#include "fuseflow/train/tensor_slice.hpp"

namespace fuseflow::detail {

inline std::string shard_digits(std::int64_t number) { return text(100000 + number).substr(1); }

inline std::filesystem::path index_path(const std::filesystem::path& prefix) {
  return prefix.string() + ".index";
}

inline std::filesystem::path shard_path(const std::filesystem::path& prefix, std::int64_t shard,
                                        std::int64_t shards) {
  return text(prefix.string(), ".data-", shard_digits(shard), "-of-", shard_digits(shards));
}

/// The files of a V1 checkpoint. TensorFlow names a sharded one with question marks for the shard's number.
inline std::vector<std::filesystem::path> v1_files(const std::filesystem::path& prefix) {
  constexpr std::string_view mark = R"(?????-of-)";
  std::string name = prefix.string();
  const std::size_t at = name.rfind(mark);
  const int count =
      at == name.npos ? 0 : parse_number<std::int16_t>(name.substr(at + mark.size())).value_or(0);
  if (count <= 0) return {prefix};
  std::vector<std::filesystem::path> files(static_cast<std::size_t>(count));
  for (int shard = 0; std::filesystem::path & file : files) file = name.replace(at, 5, shard_digits(shard++));
  return files;
}

inline bool is_checkpoint(const std::filesystem::path& prefix) {
  std::error_code error;
  return exists(index_path(prefix), error) || is_regular_file(v1_files(prefix)[0], error);
}

/// How often each random op has run, by its node's name. The parts of one node share that, and keep their
/// order.
using DrawCounts = std::multimap<std::string, std::int64_t, std::less<>>;

struct CheckpointIndex {
  /// A tensor, or a slice of one, as it is stored.
  struct Piece {
    TensorSlice slice;
    std::int64_t shard = 0;
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::uint32_t checksum = 0;
    std::optional<std::string> message = {};  ///< In V1 it is here, as a SavedTensorSlices.
  };

  struct Entry {
    DType dtype = {};
    Dims shape;
    std::vector<Piece> pieces;
  };

  explicit CheckpointIndex(const std::filesystem::path& prefix) {
    std::error_code error;
    const bool is_v1 = !exists(index_path(prefix), error) && is_checkpoint(prefix);
    if (is_v1 ? prefix.extension() == ".index" || prefix.extension() == ".meta" ||
                    prefix.extension().string().starts_with(".data-")
              : !exists(index_path(prefix), error) && exists(prefix, error)) {
      fail(Code::NotFound, "'", prefix.string(),
           "' is not a checkpoint's prefix, which is the path of its index without \".index\"");
    }
    for (const std::filesystem::path& file : is_v1 ? v1_files(prefix) : std::vector{index_path(prefix)}) {
      std::string bytes = read_file(file, GraphDefLimits().max_file_bytes);
      naming_file(file, [&] {
        if (!table::has_footer(bytes)) refuse_other_formats(bytes);
        proto::guarded([&] {
          table::Entries stored = table::read(std::exchange(bytes, {}));
          is_v1 ? read_v1(stored) : read_v2(stored);
        });
      });
    }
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

  std::int64_t shards = 0;  ///< How many files of data there are, which is none in V1.
  std::map<std::string, Entry, std::less<>> entries;
  DrawCounts draws;

 private:
  static constexpr int own_version = 1;

  /// Takes it out of the table, so that no two pieces share their values.
  static std::string take_slice(table::Entries& stored, std::string_view name, const TensorSlice& slice) {
    auto found = stored.extract(slice.key_in(name));
    table::check(!found.empty(), "a slice of a tensor is missing");
    return std::move(found.mapped());
  }

  void read_v2(table::Entries& stored) {
    read_header(stored[""]);
    table::check(shards > 0 && shards < 100000, "it has no valid header");
    for (const auto& [name, bytes] : stored) {
      if (name.empty() || name[0] == '\0') continue;  // The header, or a slice.
      Entry& entry = entries[name];
      std::vector<std::string_view> slices;
      for (proto::Reader reader(proto::Type::BundleEntry, bytes); reader.next();) {
        if (reader.is("dtype")) entry.dtype = proto::Decoder::dtype(reader.integer());
        if (reader.is("shape")) entry.shape = proto::Decoder::shape(reader.message());
        if (reader.is("slices")) slices.push_back(reader.bytes());
      }
      if (slices.empty()) entry.pieces.push_back(read_piece(TensorSlice::all_of(entry.shape), bytes));
      for (const std::string_view message : slices) {
        const TensorSlice slice = TensorSlice::decode({proto::Type::Slice, message}, entry.shape);
        entry.pieces.push_back(read_piece(slice, take_slice(stored, name, slice)));
      }
    }
  }

  void read_header(std::string_view bytes) {
    for (proto::Reader reader(proto::Type::BundleHeader, bytes); reader.next();) {
      if (reader.is("num_shards")) shards = reader.integer();
      if (reader.is("version")) proto::check_versions(reader.message(), own_version, "the checkpoint");
      if (reader.is("draws")) read_draws(reader.message());
      if (reader.is("endianness") && reader.integer() != 0)
        fail(Code::Unimplemented, "the checkpoint is big-endian; save it again on a little-endian machine");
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

  Piece read_piece(const TensorSlice& slice, std::string_view bytes) const {
    Piece piece{slice};
    for (proto::Reader reader(proto::Type::BundleEntry, bytes); reader.next();) {
      if (reader.is("shard_id")) piece.shard = reader.integer();
      if (reader.is("offset")) piece.offset = reader.integer();
      if (reader.is("size")) piece.size = reader.integer();
      if (reader.is("crc32c")) piece.checksum = reader.fixed32();
    }
    table::check(piece.shard >= 0 && piece.shard < shards, "a tensor is in no shard");
    return piece;
  }

  void read_v1(table::Entries& stored) {
    const std::string_view header = proto::field_in({proto::Type::SavedSlices, stored[""]}, "meta");
    table::check(!header.empty(), "it has no valid header");
    for (proto::Reader reader(proto::Type::SavedTensors, header); reader.next();) {
      if (reader.is("versions")) proto::check_versions(reader.message(), own_version, "the checkpoint");
      if (reader.is("tensor")) read_v1_tensor(reader.message(), stored);
    }
  }

  /// Several files may have slices of one tensor.
  void read_v1_tensor(proto::Reader reader, table::Entries& stored) {
    std::string name;
    Entry described;
    std::vector<std::string_view> slices;
    while (reader.next()) {
      if (reader.is("name")) name = reader.bytes();
      if (reader.is("type")) described.dtype = proto::Decoder::dtype(reader.integer());
      if (reader.is("shape")) described.shape = proto::Decoder::shape(reader.message());
      if (reader.is("slice")) slices.push_back(reader.bytes());
    }
    table::check(name.size() <= table::longest_key, "a name is too long");
    Entry& entry = entries.try_emplace(name, described).first->second;
    table::check(entry.dtype == described.dtype && entry.shape == described.shape,
                 "the slices of a tensor disagree");
    for (const std::string_view message : slices) {
      const TensorSlice slice = TensorSlice::decode({proto::Type::Slice, message}, entry.shape);
      entry.pieces.push_back({.slice = slice, .message = take_slice(stored, name, slice)});
    }
  }
};

}  // namespace fuseflow::detail
