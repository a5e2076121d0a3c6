// Every op on a GPU, against the results that were recorded from TensorFlow.
#include <cstdlib>
#include <regex>
#include <set>
#include <sstream>
#include <string>

#include "support/catalog.hpp"
#include "support/standard_error.hpp"

namespace {

/// Whether the table of ops and the manual promise this op on a GPU.
bool is_promised(const std::string& op, const std::string& dtype) {
  static const std::set<std::string> listed = [] {
    std::set<std::string> types;
    for (const fuseflow::OpSummary& row : (fuseflow::basic_ops() + support::all_ops()).summary()) {
      if (row.runs_on_gpu) types.emplace(row.type);
    }
    return types;
  }();
  if (dtype == "string") return false;
  if (op.starts_with("Conv") || op.starts_with("DepthwiseConv")) {
    if (dtype.find("int") != std::string::npos) return false;
  }
  return listed.contains(op);
}

/// Checks the log of a case's placement, and counts the ops that ran on the GPU.
int check_placement(const std::string& case_name, const std::string& log) {
  static const std::regex entry(R"(\((\w+), (\w+)\): (GPU|CPU):0(, once)?(?:, for lack .* (\w+)$)?)");
  // SegmentSum adds in order, on the CPU, in a part that is logged as UnsortedSegmentSum.
  const bool adds_in_order =
      case_name.find("SegmentSum") != std::string::npos && case_name.find("Unsorted") == std::string::npos;
  int on_gpu = 0;
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    std::smatch parts;
    if (!std::regex_search(line, parts, entry)) continue;
    const bool is_shape = parts[4].matched;
    const bool is_excused = is_shape || (adds_in_order && parts[1] == "UnsortedSegmentSum");
    if (parts[3] == "GPU") {
      ++on_gpu;
    } else if (!is_excused) {
      CHECK_MESSAGE(!is_promised(parts[1], parts[parts[5].matched ? 5 : 2]), line);
    }
  }
  return on_gpu;
}

}  // namespace

TEST_CASE("ops that are listed for GPUs run on one, and all give TensorFlow's results") {
  // FUSEFLOW_SHARD=2/8 runs the third eighth of them.
  const char* const shard = std::getenv("FUSEFLOW_SHARD");
  const std::string words = shard != nullptr ? shard : "0/1";
  const int shards = std::stoi(words.substr(words.find('/') + 1));
  // The inputs are constants, so an optimized plan would compute everything on the CPU beforehand.
  const fuseflow::SessionOptions options{.optimize = false, .device = "/gpu:0", .log_device_placement = true};
  int on_gpu = 0;
  for (int number = 0; const auto& named : support::read_cases()) {
    if (number++ % shards != std::stoi(words)) continue;
    INFO(named.first);
    on_gpu += check_placement(
        named.first, support::standard_error_of([&] { support::check_case(named.second, options); }));
  }
  CHECK(on_gpu > 0);
}
