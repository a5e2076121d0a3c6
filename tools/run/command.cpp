#include "command.hpp"

#include <charconv>
#include <cstddef>

namespace runner {

const std::string_view usage = R"(Usage: fuseflow-run GRAPH [option...]

Runs a TensorFlow model: a GraphDef, binary or text, a MetaGraph named *.meta, or a SavedModel's folder.
Each --run is a step of its own, in order. All the fetches are one more, and all the gradients another.
Every step gets all the feeds.

  --feed TENSOR=IN.npy      feed any tensor; float64 and int64 files are narrowed to fit it
  --run OP                  run an operation, such as an initializer; it may repeat
  --fetch TENSOR[=OUT.npy]  compute a tensor, and write it or else print it
  --gradient Y,X[=OUT.npy]  the same for the derivative of the sum of tensor Y by tensor X
  --restore CHECKPOINT      first load the variables (default for NAME.meta: NAME, if it exists)
  --tag TAG                 choose a SavedModel's graph; it may repeat (default: its only one, or serve)
  --threads N               share large kernels among N threads (default 1)
  --device DEVICE           for the nodes that name none: cpu:0 (default), or in a CUDA build gpu:0 and so on
  --allow-tf32              let a GPU round the factors of float32 products and convolutions
  --no-optimize             run each op alone, as written
  --timeout SECONDS         fail a step that takes longer
  --memory-limit BYTES      for any one tensor, and for a step's temporaries (default 64 GiB)

  --list                    show the signatures, inputs and outputs, and the ops that have no kernel
  --explain                 show the kernels of the fetches, the nodes in each, and the buffers
  --log-placement           in a CUDA build, show on standard error where each node runs
  --bench                   time the fetches
  --profile                 show the time of each kernel of the fetches
  --trace FILE              write those times as a Chrome trace
  --check-numerics          stop at the first op that makes a NaN or an infinity
  --dot FILE                write the graph for Graphviz; with fetches, fused nodes share a colour
  --ops                     show the ops that this program has, as a Markdown table
  --help

A TENSOR is a node's name, with :N for any output but the first. The exit status is 0 on success, 1 if the
graph, a file or a run is at fault, and 2 if the command line is.
)";

namespace {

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
  if (split.tensor.find(':') == std::string::npos) split.tensor += ":0";
  return split;
}

Derivative derivative(const std::string& word) {
  const std::size_t comma = word.find(',');
  if (comma >= word.find('=')) throw UsageError("--gradient takes Y,X=FILE, not '" + word + "'");
  return {binding("--gradient", word.substr(0, comma), false).tensor,
          binding("--gradient", word.substr(comma + 1), false)};
}

/// False unless it is one of the flags that take no value.
bool set_switch(Command& command, const std::string& flag) {
  bool* const on = flag == "--list"                   ? &command.list
                   : flag == "--ops"                  ? &command.list_ops
                   : flag == "--explain"              ? &command.explain
                   : flag == "--allow-tf32"           ? &command.allow_tf32
                   : flag == "--log-placement"        ? &command.log_placement
                   : flag == "--bench"                ? &command.bench
                   : flag == "--profile"              ? &command.profile
                   : flag == "--check-numerics"       ? &command.check_numerics
                   : flag == "--help" || flag == "-h" ? &command.help
                                                      : nullptr;
  if (on != nullptr) *on = true;
  if (flag == "--no-optimize") command.optimize = false;
  return on != nullptr || flag == "--no-optimize";
}

void set_option(Command& command, const std::string& flag, const auto& value) {
  if (flag == "--feed") {
    command.feeds.push_back(binding(flag, value(), true));
  } else if (flag == "--fetch") {
    command.fetches.push_back(binding(flag, value(), false));
  } else if (flag == "--gradient") {
    command.gradients.push_back(derivative(value()));
  } else if (flag == "--restore") {
    command.checkpoint = value();
  } else if (flag == "--tag") {
    command.tags.push_back(value());
  } else if (flag == "--trace") {
    command.trace = value();
  } else if (flag == "--run") {
    command.steps.push_back(value());
  } else if (flag == "--device") {
    command.device = value();
  } else if (flag == "--threads") {
    command.threads = positive(flag, value(), 1024);
  } else if (flag == "--timeout") {
    command.timeout = std::chrono::duration<double>(positive(flag, value(), 1e9));
  } else if (flag == "--memory-limit") {
    command.memory_limit = positive(flag, value(), std::int64_t{1} << 48);
  } else if (flag == "--dot") {
    command.dot = value();
  } else {
    throw UsageError("there is no option " + flag);
  }
}

}  // namespace

Command parse_command(const std::vector<std::string>& words) {
  Command command;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with('-')) {
      if (!command.graph.empty())
        throw UsageError("expected one graph, but got '" + command.graph + "' and '" + *word + "'");
      command.graph = *word;
    } else if (!set_switch(command, *word)) {
      const std::size_t equals = word->find('=');
      const std::string flag = word->substr(0, equals);
      set_option(command, flag, [&] {
        if (equals == std::string::npos && ++word == words.end()) throw UsageError(flag + " needs a value");
        return word->substr(equals + 1);
      });
    }
  }
  if (command.help || command.list_ops) return command;
  if (command.graph.empty()) throw UsageError("expected a graph");
  if (command.fetches.empty() && (command.explain || command.bench || command.profile || command.trace))
    throw UsageError("--explain, --bench, --profile and --trace need a --fetch");
  if (command.fetches.empty() && command.steps.empty() && command.gradients.empty() && !command.list &&
      !command.dot)
    throw UsageError("expected --fetch, --gradient, --run, --list or --dot");
  return command;
}

}  // namespace runner
