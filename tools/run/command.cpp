#include "command.hpp"

// Regular expressions would take most of this file's time to compile.
#define CXXOPTS_NO_REGEX  // NOLINT(readability-identifier-naming)
#include <cxxopts.hpp>

#include <charconv>
#include <cstddef>

namespace runner {

namespace {

constexpr const char* introduction =
    R"(Runs a TensorFlow model: a GraphDef, binary or text, a MetaGraph named *.meta, or a SavedModel's folder.
Each --run is a step of its own, in order. All the fetches are one more, and all the gradients another.
Every step gets all the feeds. If nothing else is asked of a SavedModel, its signature's outputs are fetched.
)";

constexpr const char* conclusion = R"(
A TENSOR is a key of the signature, or a node's name, with :N for any output but the first. For a node in a
function the end of its name is enough, such as dense/Relu. The exit status is 0 on success, 1 if the graph, a
file or a run is at fault, and 2 if the command line is.
)";

cxxopts::Options all_options() {
  const auto word = [] { return cxxopts::value<std::string>(); };
  cxxopts::Options options("fuseflow-run", introduction);
  options.custom_help("GRAPH [option...]").set_width(110);
  options.add_options(
      "Running",
      {
          {"feed", "feed any tensor; float64 and int64 files are narrowed to fit it", word(),
           "TENSOR=IN.npy"},
          {"run", "run an operation, such as an initializer; it may repeat", word(), "OP"},
          {"fetch", "compute a tensor, and write it or else print it", word(), "TENSOR[=OUT.npy]"},
          {"gradient", "the same for the derivative of the sum of Y by X", word(), "Y,X[=OUT.npy]"},
          {"restore", "first load the variables (default for NAME.meta: NAME)", word(), "CHECKPOINT"},
          {"tag", "choose a SavedModel's graph; it may repeat (default: its only one, or serve)", word(),
           "TAG"},
          {"signature", "choose its signature (default: its only one, or serving_default)", word(), "NAME"},
          {"freeze", "write what the fetches need as a GraphDef, with constants for variables", word(),
           "FILE"},
          {"threads", "share large kernels among N threads (default 1)", word(), "N"},
          {"device", "for nodes that name none: cpu:0 (default), or gpu:0 in a CUDA build", word(), "DEVICE"},
          {"allow-tf32", "let a GPU round the factors of float32 products and convolutions"},
          {"no-optimize", "run each op alone, as written"},
          {"timeout", "fail a step that takes longer", word(), "SECONDS"},
          {"memory-limit", "for any one tensor, and a step's temporaries (default 64 GiB)", word(), "BYTES"},
      });
  options.add_options(
      "Compiling",
      {
          {"compile", "write a C++ header that computes the fetches; a --feed then needs no file", word(),
           "FILE"},
          {"namespace", "that of the header's class Model (default: the file's name)", word(), "NAME"},
          {"shape", "fix an input's extents; -1 leaves one free", word(), "TENSOR=1,49,10"},
          {"depfile", "list the model's files as a rule of Make, for a build system", word(), "FILE"},
      });
  options.add_options(
      "Viewing",
      {
          {"list", "show the signatures, or else the inputs and outputs, and the ops that they lack"},
          {"list-all", "show the whole graph's too, and every tensor"},
          {"explain", "show the kernels of the fetches, the nodes in each, and the buffers"},
          {"log-placement", "in a CUDA build, show on standard error where each node runs"},
          {"bench", "time the fetches"},
          {"profile", "show the time of each kernel of the fetches, and the totals by op type"},
          {"trace", "write those times as a Chrome trace", word(), "FILE"},
          {"check-numerics", "stop at the first op that makes a NaN or an infinity"},
          {"dot", "write the graph for Graphviz; with fetches, fused nodes share a colour", word(), "FILE"},
          {"ops", "show the ops that this program has, as a Markdown table"},
          {"h,help", "show this"},
      });
  return options;
}

cxxopts::ParseResult parsed(cxxopts::Options& options, int count, const char* const* words) {
  try {
    return options.parse(count, words);
  } catch (const std::exception& error) {
    throw UsageError(error.what());
  }
}

template <class T>
T positive(const std::string& flag, const std::string& word, T most) {
  T value = 0;
  const char* const last = word.data() + word.size();
  if (std::from_chars(word.data(), last, value).ptr != last || !(value > 0 && value <= most)) {
    throw UsageError(flag + " takes a positive number up to " +
                     std::to_string(static_cast<std::int64_t>(most)) + ", not '" + word + "'");
  }
  return value;
}

Binding binding(const std::string& flag, const std::string& word, bool needs_file) {
  const std::size_t equals = word.find('=');
  Binding split{word.substr(0, equals), equals == std::string::npos ? "" : word.substr(equals + 1)};
  if (split.tensor.empty() || (split.file.empty() && (needs_file || equals != std::string::npos))) {
    throw UsageError(flag + " takes TENSOR=FILE, not '" + word + "'");
  }
  return split;
}

Derivative derivative(const std::string& word) {
  const std::size_t comma = word.find(',');
  if (comma >= word.find('=')) throw UsageError("--gradient takes Y,X=FILE, not '" + word + "'");
  return {binding("--gradient", word.substr(0, comma), false).tensor,
          binding("--gradient", word.substr(comma + 1), false)};
}

FixedShape fixed_shape(const std::string& word) {
  const std::size_t equals = word.rfind('=');
  FixedShape shape{word.substr(0, equals), {}};
  bool is_valid = equals != 0 && equals != std::string::npos;
  for (const char *next = word.data() + equals + 1, *last = word.data() + word.size();
       is_valid && next < last; ++next) {
    const auto [end, error] = std::from_chars(next, last, shape.extents.emplace_back());
    is_valid = error == std::errc() && shape.extents.back() >= -1 && (end == last || *end == ',');
    next = end;
  }
  if (!is_valid) throw UsageError("--shape takes TENSOR=EXTENT,EXTENT..., not '" + word + "'");
  return shape;
}

void set_option(Command& command, const std::string& flag, const std::string& value) {
  if (flag == "--feed") command.feeds.push_back(binding(flag, value, !command.compile));
  if (flag == "--fetch") command.fetches.push_back(binding(flag, value, false));
  if (flag == "--gradient") command.gradients.push_back(derivative(value));
  if (flag == "--run") command.steps.push_back(value);
  if (flag == "--tag") command.tags.push_back(value);
  if (flag == "--signature") command.signature = value;
  if (flag == "--freeze") command.freeze = value;
  if (flag == "--namespace") command.name_space = value;
  if (flag == "--shape") command.shapes.push_back(fixed_shape(value));
  if (flag == "--depfile") command.depfile = value;
  if (flag == "--restore") command.checkpoint = value;
  if (flag == "--trace") command.trace = value;
  if (flag == "--dot") command.dot = value;
  if (flag == "--device") command.device = value;
  if (flag == "--threads") command.threads = positive(flag, value, 1024);
  if (flag == "--timeout") command.timeout = std::chrono::duration<double>(positive(flag, value, 1e9));
  if (flag == "--memory-limit") command.memory_limit = positive(flag, value, std::int64_t{1} << 48);
}

}  // namespace

std::string usage() { return all_options().help() + conclusion; }

Command parse_command(int count, const char* const* words) {
  cxxopts::Options options = all_options();
  const cxxopts::ParseResult given = parsed(options, count, words);
  const auto is_on = [&](const char* flag) { return given[flag].as<bool>(); };
  Command command{.optimize = !is_on("no-optimize"),
                  .allow_tf32 = is_on("allow-tf32"),
                  .log_placement = is_on("log-placement"),
                  .list = is_on("list") || is_on("list-all"),
                  .list_all = is_on("list-all"),
                  .list_ops = is_on("ops"),
                  .explain = is_on("explain"),
                  .bench = is_on("bench"),
                  .profile = is_on("profile"),
                  .check_numerics = is_on("check-numerics"),
                  .help = is_on("help")};
  if (given.count("compile") > 0) command.compile = given["compile"].as<std::string>();
  // Each value is read as it was given, since the library's lists would split it at commas.
  for (const cxxopts::KeyValue& option : given.arguments())
    set_option(command, "--" + option.key(), option.value());

  const std::vector<std::string>& graphs = given.unmatched();
  if (graphs.size() > 1)
    throw UsageError("expected one graph, but got '" + graphs[0] + "' and '" + graphs[1] + "'");
  if (!graphs.empty()) command.graph = graphs[0];
  if (command.help || command.list_ops) return command;
  if (command.graph.empty()) throw UsageError("expected a graph");
  if (!command.compile && (!command.name_space.empty() || !command.shapes.empty() || command.depfile))
    throw UsageError("--namespace, --shape and --depfile need --compile");
  if (command.compile && (command.measures() || command.freeze || command.dot || !command.gradients.empty() ||
                          !command.device.empty()))
    throw UsageError("--compile goes only with the options that choose a model and its feeds and fetches");
  return command;
}

}  // namespace runner
