// Files that tests read and write.
#pragma once

#include <fuseflow/io/graph_def.hpp>

#include <filesystem>
#include <map>
#include <string>

namespace support {

/// What tools/tf_check recorded from TensorFlow, case by case. FUSEFLOW_CASES_DIR names other recordings.
std::map<std::string, fuseflow::GraphDef> read_cases();

/// A new, empty folder that lasts as long as this does.
struct Folder {
  Folder();
  Folder(const Folder&) = delete;
  ~Folder();

  /// Writes a file in it.
  std::filesystem::path file(const std::string& name, const std::string& bytes) const;

  std::filesystem::path path;
};

std::string contents(const std::filesystem::path& file);

}  // namespace support
