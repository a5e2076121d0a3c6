// A folder's file `checkpoint`, which lists its checkpoints.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fuseflow/graph/proto_writer.hpp"
#include "fuseflow/io/text_format.hpp"
#include "fuseflow/train/checkpoint.hpp"

namespace fuseflow {
namespace detail {

/// Its entries are paths as some program wrote them, on any system. The caller holds the folder's lock.
struct CheckpointList {
  explicit CheckpointList(const std::filesystem::path& place) : folder(place), file(place / "checkpoint") {
    std::error_code error;
    if (!exists(file, error)) return;
    const std::string source = read_file(file, 1 << 24);
    const std::string bytes =
        naming_file(file, [&] { return proto::TextParser(source).message(proto::Type::CheckpointState); });
    for (proto::Reader reader(proto::Type::CheckpointState, bytes); reader.next();) {
      if (reader.is("model_checkpoint_path")) latest = reader.bytes();
      if (reader.is("all_model_checkpoint_paths")) all.emplace_back(reader.bytes());
    }
    if (!latest.empty() && std::ranges::find(all, latest) == all.end()) all.push_back(latest);
  }

  /// The prefix that an entry stands for, if that checkpoint is there. An absolute path that leads nowhere is
  /// from before the folder was moved, so the longest end of it that is within the folder stands for it.
  std::optional<std::filesystem::path> locate(std::string entry) const {
    if (is_checkpoint(folder / entry)) return folder / entry;
    std::ranges::replace(entry, '\\', '/');
    const bool is_absolute = entry.starts_with('/') || entry.find(":/") != entry.npos;
    if (!is_absolute) return is_checkpoint(folder / entry) ? std::optional(folder / entry) : std::nullopt;
    for (std::size_t slash = entry.find('/'); slash != entry.npos; slash = entry.find('/', slash + 1)) {
      const std::filesystem::path end = entry.substr(slash + 1);
      if (end.is_relative() && is_checkpoint(folder / end)) return folder / end;
      if (is_this_folder(entry.substr(0, slash))) break;  // It has not moved, so the checkpoint is gone.
    }
    return std::nullopt;
  }

  /// Puts a checkpoint of this folder last, and forgets those beside it that are no longer there.
  void add(const std::string& name) {
    std::erase_if(all, [&](const std::string& entry) {
      return entry.find_first_of("/\\") == entry.npos && !is_checkpoint(folder / entry);
    });
    forget(name);
    all.push_back(latest = name);
  }

  /// For a checkpoint of this folder that is still there.
  void forget(const std::string& name) {
    std::erase_if(all, [&](const std::string& entry) {
      const auto prefix = entry.ends_with(name) ? locate(entry) : std::nullopt;
      return prefix && prefix->filename() == name && is_this_folder(folder_of(*prefix));
    });
  }

  /// It is on the disk when this returns, but for its name.
  void write() const {
    ProtoWriter writer;
    writer.string_field("model_checkpoint_path", latest);
    for (const std::string& entry : all) writer.string_field("all_model_checkpoint_paths", entry);
    NewFile written(file);
    written.append(writer.result);
    written.sync();
    written.commit();
  }

  bool is_this_folder(const std::filesystem::path& path) const {
    std::error_code error;
    return equivalent(path, folder_of(file), error);
  }

  std::filesystem::path folder;
  std::filesystem::path file;
  std::string latest;
  std::vector<std::string> all;  ///< The oldest is first.
};

}  // namespace detail

namespace train {

/// The prefix of the checkpoint that was last saved in a folder, or nothing if none was.
inline std::optional<std::string> latest_checkpoint(const std::filesystem::path& folder) {
  const detail::FolderLock lock(folder, detail::FolderLock::ToRead);
  const detail::CheckpointList list(folder);
  if (list.latest.empty()) return std::nullopt;
  if (const auto prefix = list.locate(list.latest)) return prefix->string();
  detail::fail(Code::NotFound, "'", list.file.string(), "' names the checkpoint '", list.latest,
               "', which is not there");
}

/// The prefixes of the checkpoints that were saved in a folder and are still there, from the oldest.
inline std::vector<std::string> all_checkpoints(const std::filesystem::path& folder) {
  const detail::FolderLock lock(folder, detail::FolderLock::ToRead);
  const detail::CheckpointList list(folder);
  std::vector<std::string> prefixes;
  for (const std::string& entry : list.all) {
    if (const auto prefix = list.locate(entry)) prefixes.push_back(prefix->string());
  }
  return prefixes;
}

}  // namespace train
}  // namespace fuseflow
