// The command line of fuseflow-run.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace runner {

/// A tensor, and the file that it comes from or goes to.
struct Binding {
  std::string tensor;
  std::string file;
};

/// An input of a compiled model, and extents for it, of which -1 stays free.
struct FixedShape {
  std::string input;
  std::vector<std::int64_t> extents;
};

/// The derivative of one tensor by another, and the file that it goes to.
struct Derivative {
  std::string of;
  Binding by;
};

struct Command {
  /// Whether it is about how the fetches are computed, and not their values.
  bool measures() const { return explain || bench || profile || trace; }

  std::string graph = {};
  std::vector<Binding> feeds = {};
  std::vector<std::string> steps = {};
  std::vector<Binding> fetches = {};
  std::vector<Derivative> gradients = {};
  std::vector<std::string> tags = {};
  std::string signature = {};
  std::optional<std::string> freeze = {};
  std::optional<std::string> compile = {};
  std::string name_space = {};
  std::vector<FixedShape> shapes = {};
  std::optional<std::string> depfile = {};
  std::optional<std::string> checkpoint = {};
  std::optional<std::string> trace = {};
  std::string device = {};
  int threads = 1;
  std::chrono::duration<double> timeout = {};
  std::optional<std::int64_t> memory_limit = {};
  std::optional<std::string> dot = {};
  bool optimize = true;
  bool allow_tf32 = false;
  bool log_placement = false;
  bool list = false;
  bool list_all = false;
  bool list_ops = false;
  bool explain = false;
  bool bench = false;
  bool profile = false;
  bool check_numerics = false;
  bool help = false;
};

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::string usage();

/// Throws UsageError.
Command parse_command(int count, const char* const* words);

}  // namespace runner
