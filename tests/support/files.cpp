#include "support/files.hpp"

#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

namespace support {

namespace ff = fuseflow;

std::map<std::string, ff::GraphDef> read_cases() {
  const char* other = std::getenv("FUSEFLOW_CASES_DIR");
  std::map<std::string, ff::GraphDef> cases;
  for (const auto& file :
       std::filesystem::directory_iterator(other != nullptr ? other : FUSEFLOW_TESTS_DIR "/catalog/cases")) {
    const ff::GraphDef family = ff::read_graph_def(file.path());
    for (const ff::NodeDef& node : family.node) {
      const std::string name = file.path().stem().string() + " " + node.name.substr(0, node.name.find('/'));
      cases.try_emplace(name, ff::GraphDef{{}, family.library, family.producer})
          .first->second.node.push_back(node);
    }
  }
  return cases;
}

Folder::Folder()
    : path(std::filesystem::temp_directory_path() / ("fuseflow-" + std::to_string(std::random_device()()))) {
  std::filesystem::create_directory(path);
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

std::filesystem::path Folder::file(const std::string& name, const std::string& bytes) const {
  std::ofstream(path / name, std::ios::binary) << bytes;
  return path / name;
}

std::string contents(const std::filesystem::path& file) {
  return (std::ostringstream() << std::ifstream(file, std::ios::binary).rdbuf()).str();
}

}  // namespace support
