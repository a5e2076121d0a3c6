// LevelDB's sorted table, which is the format of a checkpoint's index.
//
// Blocks of entries are followed by a block of metadata, a block with the last key and the place of each of
// the first, and a footer with the places of those two. An entry stores only the part of its key that differs
// from the previous key.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "fuseflow/io/checksum.hpp"
#include "fuseflow/io/snappy.hpp"

namespace fuseflow::detail::table {

using proto::append_varint;
using proto::take_varint;

using Entries = std::map<std::string, std::string, std::less<>>;

inline constexpr std::uint64_t magic = 0xdb4775248b80fb57;
inline constexpr std::size_t footer_bytes = 48;
inline constexpr std::size_t trailer_bytes = 5;  ///< After each block: its compression and its checksum.
inline constexpr std::size_t longest_key = 1 << 12;

inline void check(bool holds, const char* problem) {
  if (!holds) fail(Code::DataLoss, "the index is corrupt: ", problem);
}

/// Takes a block's place from `handle`, adds its entries, and returns where it ends. It must not start before
/// `least`.
inline std::size_t read_block(std::string_view file, std::string_view& handle, std::size_t least,
                              Entries& entries) {
  const std::uint64_t offset = take_varint(handle);
  const std::uint64_t size = take_varint(handle);
  check(offset >= least && offset <= file.size() && size >= 4 && size <= file.size() &&
            offset + size + trailer_bytes <= file.size(),
        "a block is out of place");
  check(masked(crc32c(file.substr(offset, size + 1))) == fixed_at<std::uint32_t>(file, offset + size + 1),
        "a block has the wrong checksum");
  const char compression = file[offset + size];
  const std::optional<std::string> expanded =
      compression == 1 ? expand_snappy(file.substr(offset, size)) : std::nullopt;
  check(compression == 0 || (expanded && expanded->size() >= 4), "a block cannot be expanded");
  const std::string_view block = expanded ? *expanded : file.substr(offset, size);
  const std::uint64_t restarts = fixed_at<std::uint32_t>(block, block.size() - 4);
  check(4 * (restarts + 1) <= block.size(), "a block is too short");
  std::string key;
  for (std::string_view rest = block.substr(0, block.size() - 4 * (restarts + 1)); !rest.empty();) {
    const std::uint64_t shared = take_varint(rest);
    const std::uint64_t added = take_varint(rest);
    const std::uint64_t length = take_varint(rest);
    check(shared <= key.size() && added <= rest.size() && length <= rest.size() - added,
          "an entry runs past its block");
    if (shared + added > longest_key)
      fail(Code::ResourceExhausted, "a name is longer than the limit of ", longest_key, " bytes");
    key.resize(shared);
    entries[key += rest.substr(0, added)] = rest.substr(added, length);
    rest.remove_prefix(added + length);
  }
  return offset + size;
}

inline bool has_footer(std::string_view file) {
  return file.size() >= footer_bytes && fixed_at<std::uint64_t>(file, file.size() - 8) == magic;
}

inline Entries read(std::string_view file) {
  check(has_footer(file), "it is truncated, or not that of a checkpoint");
  std::string_view footer = file.substr(file.size() - footer_bytes);
  Entries metadata, blocks, entries;
  read_block(file, footer, 0, metadata);
  read_block(file, footer, 0, blocks);
  for (std::size_t end = 0; const auto& [last_key, place] : blocks) {
    std::string_view handle = place;
    end = read_block(file, handle, end, entries);
  }
  return entries;
}

/// Appends a block without prefix compression of its keys, and returns its place.
inline std::string write_block(std::string& file, const Entries& entries) {
  std::string block, restarts, handle;
  for (const auto& [key, value] : entries) {
    if (key.size() > longest_key)
      fail(Code::ResourceExhausted, "a name is longer than the limit of ", longest_key, " bytes");
    append_fixed(restarts, static_cast<std::uint32_t>(block.size()));
    for (const std::size_t number : {std::size_t{0}, key.size(), value.size()}) append_varint(block, number);
    block.append(key).append(value);
  }
  if (entries.empty()) append_fixed(restarts, std::uint32_t{0});
  append_fixed(block += restarts, static_cast<std::uint32_t>(restarts.size() / 4));
  append_varint(handle, file.size());
  append_varint(handle, block.size());
  file += block += '\0';
  append_fixed(file, masked(crc32c(block)));
  return handle;
}

/// `entries` is not empty.
inline std::string write(const Entries& entries) {
  std::string file;
  const Entries blocks{{entries.rbegin()->first, write_block(file, entries)}};
  std::string footer = write_block(file, {});
  footer += write_block(file, blocks);
  footer.resize(footer_bytes - 8);
  append_fixed(footer, magic);
  return file + footer;
}

}  // namespace fuseflow::detail::table
