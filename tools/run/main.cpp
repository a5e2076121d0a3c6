// fuseflow-run: runs a TensorFlow graph on .npy files.
#include <fuseflow/debug.hpp>
#include <fuseflow/fuseflow.hpp>
#include <fuseflow/io/dot.hpp>
#include <fuseflow/io/graph_def.hpp>
#include <fuseflow/io/npy.hpp>
#include <fuseflow/train/saved_model.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <new>
#include <string>
#include <vector>

#include "all_ops.hpp"
#include "command.hpp"

namespace runner {
namespace {

namespace ff = fuseflow;

ff::AnyArray cast(const ff::AnyArray& array, ff::DType dtype, const ff::OpSet& ops) {
  const ff::Graph graph;
  const auto in_graph = graph.as_default();
  return ff::Session(graph).run(
      graph.create_op("Cast", {ff::constant(array)}, ops, {.attrs = {{"DstT", dtype}}}).outputs()[0]);
}

/// For float64 or complex128, each of whose parts counts.
std::ptrdiff_t count_infinities(const ff::AnyArray& array) {
  const auto* first = static_cast<const double*>(array.data());
  const std::int64_t count = array.size() * (array.dtype() == ff::DType::Complex128 ? 2 : 1);
  return std::count_if(first, first + count, [](double value) { return std::isinf(value); });
}

/// Whether narrowing has at most rounded the values.
bool survives(const ff::AnyArray& given, const ff::AnyArray& narrowed, const ff::OpSet& ops) {
  const ff::AnyArray back = cast(narrowed, given.dtype(), ops);
  if (given.dtype() != ff::DType::Int64) return count_infinities(back) == count_infinities(given);
  const auto* first = static_cast<const std::int64_t*>(given.data());
  const auto* last = first + given.size();
  const bool wraps = narrowed.dtype() == ff::DType::UInt64 &&
                     std::any_of(first, last, [](std::int64_t value) { return value < 0; });
  return !wraps && std::equal(first, last, static_cast<const std::int64_t*>(back.data()));
}

/// NumPy makes float64 and int64 by default, so those are narrowed within their kind.
ff::AnyArray read_feed(const Binding& feed, ff::DType wanted, const ff::OpSet& ops) {
  ff::AnyArray given = ff::read_npy(feed.file);
  const auto is_a = [&](std::string_view kind) {
    return ff::dtype_name(wanted).find(kind) != std::string_view::npos;
  };
  const bool is_integer = given.dtype() == ff::DType::Int64 && is_a("int");
  const bool is_inexact = (given.dtype() == ff::DType::Float64 && is_a("float")) ||
                          (given.dtype() == ff::DType::Complex128 && is_a("complex"));
  if (given.dtype() == wanted || !(is_integer || is_inexact)) return given;
  ff::AnyArray narrowed = cast(given, wanted, ops);
  if (survives(given, narrowed, ops)) return narrowed;
  throw ff::Error(ff::Code::InvalidArgument, "'" + feed.file + "' has a value that does not fit the " +
                                                 std::string(ff::dtype_name(wanted)) + " of '" + feed.tensor +
                                                 "'");
}

void list(const ff::Graph& graph) {
  const auto show = [](const ff::AnyTensor& tensor) {
    std::cout << "  " << tensor.name() << "  " << tensor.dtype() << "  " << tensor.shape() << '\n';
  };
  const std::vector<ff::Operation> ops = graph.get_operations();
  std::cout << "inputs:\n";
  for (const ff::Operation& op : ops) {
    if (op.type().starts_with("Placeholder")) show(op.outputs()[0]);
  }
  std::cout << "outputs:\n";
  for (const ff::Operation& op : ops) {
    const std::vector<ff::AnyTensor> outputs = op.outputs();
    if (std::all_of(outputs.begin(), outputs.end(),
                    [](const ff::AnyTensor& output) { return output.consumers().empty(); }))
      std::for_each(outputs.begin(), outputs.end(), show);
  }
  const std::vector<std::string> missing = ff::missing_kernels(graph);
  std::cout << "ops without a kernel:" << (missing.empty() ? " none\n" : "\n");
  for (const std::string& kernel : missing) std::cout << "  " << kernel << '\n';
}

/// Names each kind of dtype that an op has all of, and then its other dtypes.
std::string dtypes_text(std::vector<ff::DType> dtypes) {
  using enum ff::DType;
  const std::pair<const char*, std::vector<ff::DType>> kinds[] = {
      {"real", {Float32, Float64, Float16, BFloat16}},
      {"integer", {Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64}},
      {"complex", {Complex64, Complex128}}};
  std::string text;
  for (const auto& kind : kinds) {
    const auto is_member = [&](ff::DType dtype) {
      return std::count(kind.second.begin(), kind.second.end(), dtype) > 0;
    };
    if (std::count_if(dtypes.begin(), dtypes.end(), is_member) < std::ssize(kind.second)) continue;
    std::erase_if(dtypes, is_member);
    text.append(", ").append(kind.first);
  }
  std::sort(dtypes.begin(), dtypes.end());
  for (const ff::DType dtype : dtypes) text.append(", ").append(ff::dtype_name(dtype));
  return text.empty() ? "any" : text.substr(2);
}

void list_ops(const ff::OpSet& ops) {
  std::vector<ff::OpSummary> rows = (ff::basic_ops() + ops).summary();
  std::sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) { return a.type < b.type; });
  std::cout << "| Op | Dtypes | Traces | Fusion | Gradient | GPU |\n|---|---|---|---|---|---|\n";
  for (const ff::OpSummary& row : rows)
    std::cout << "| " << row.type << " | " << dtypes_text(row.dtypes) << " | " << (row.traces ? "yes" : "")
              << " | " << row.fusion << " | " << (row.has_gradient ? "yes" : "") << " | "
              << (row.runs_on_gpu            ? "yes"
                  : row.fusion == "composed" ? "by parts"
                                             : "")
              << " |\n";
}

void bench(std::string_view device, const auto& call) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::seconds(1); times.size() < 3 || Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::cout << "median " << times[times.size() / 2] << " us, best " << times[0] << " us, of " << times.size()
            << " calls with " << (device.empty() ? ff::instruction_set() : device) << '\n';
}

void write_text(const std::string& file, const std::string& source) {
  if (!(std::ofstream(file) << source << std::flush))
    throw ff::Error(ff::Code::FailedPrecondition, "cannot write '" + file + "': " + std::strerror(errno));
}

void deliver(const Binding& target, const std::string& title, const ff::AnyArray& value, bool prints) {
  if (!target.file.empty()) return ff::write_npy(value, target.file);
  if (prints) std::cout << title << " =\n" << value << '\n';
}

void fetch(const Command& command, ff::Session& session, const ff::Feeds& feeds,
           const std::vector<ff::AnyArray>& values, ff::RunOptions options) {
  std::vector<std::string> fed(command.feeds.size());
  std::vector<std::string> fetched(command.fetches.size());
  std::ranges::transform(command.feeds, fed.begin(), &Binding::tensor);
  std::ranges::transform(command.fetches, fetched.begin(), &Binding::tensor);
  const auto callable = session.make_callable(fetched, fed);
  const std::vector<ff::AnyArray> results =
      command.check_numerics ? session.run(fetched, feeds, options) : callable(values);
  const bool prints = !(command.bench || command.explain || command.dot || command.profile || command.trace);
  for (std::size_t i = 0; i < results.size(); ++i)
    deliver(command.fetches[i], fetched[i], results[i], prints);
  if (command.explain) std::cout << callable.explain();
  if (command.dot) write_text(*command.dot, ff::to_dot(session.graph(), callable.kernels()));
  if (command.bench) bench(command.device, [&] { callable(values); });
  if (!command.profile && !command.trace) return;
  ff::debug::Profile profile;
  session.run(fetched, feeds);
  session.run(fetched, feeds, {.observer = &profile});
  if (command.profile) std::cout << profile.table();
  if (command.trace) write_text(*command.trace, profile.chrome_trace());
}

void differentiate(const Command& command, ff::Session& session, const ff::OpSet& ops, const ff::Feeds& feeds,
                   ff::RunOptions options) {
  const ff::Graph graph = session.graph();
  std::vector<ff::AnyTensor> gradients;
  for (const auto& [of, by] : command.gradients) {
    const std::vector x{graph.get_tensor_by_name(by.tensor)};
    gradients.push_back(*ff::gradients<float>(graph.get_tensor_by_name(of), x,
                                              {.zeros_if_unconnected = true, .ops = &ops})[0]);
  }
  const std::vector<ff::AnyArray> results = session.run(gradients, feeds, options);
  for (std::size_t i = 0; const auto& [of, by] : command.gradients)
    deliver(by, "d " + of + " / d " + by.tensor, results[i++], true);
}

void run(const Command& command, ff::Session& session, const ff::OpSet& ops) {
  if (command.list) list(session.graph());
  if (command.dot && command.fetches.empty()) write_text(*command.dot, ff::to_dot(session.graph()));
  std::vector<ff::AnyArray> values;
  values.reserve(command.feeds.size());
  ff::Feeds feeds;
  for (const Binding& feed : command.feeds) {
    values.push_back(read_feed(feed, session.graph().get_tensor_by_name(feed.tensor).dtype(), ops));
    feeds.emplace_back(feed.tensor, values.back());
  }
  ff::debug::NumericsCheck check;
  const ff::RunOptions options{.observer = command.check_numerics ? &check : nullptr};
  for (const std::string& step : command.steps) session.run(step, feeds, options);
  if (!command.fetches.empty()) fetch(command, session, feeds, values, options);
  if (!command.gradients.empty()) differentiate(command, session, ops, feeds, options);
}

void list_signatures(const ff::SavedModel& model) {
  for (const auto& [name, signature] : model.signatures()) {
    std::cout << "signature " << name << ":\n";
    for (const auto& [key, tensor] : signature.inputs)
      std::cout << "  input " << key << "  " << tensor << '\n';
    for (const auto& [key, tensor] : signature.outputs)
      std::cout << "  output " << key << "  " << tensor << '\n';
  }
}

void execute(const Command& command) {
  if (command.help) return void(std::cout << usage());
  const ff::OpSet ops = all_ops();
  if (command.list_ops) return list_ops(ops);
  ff::SessionOptions options{.threads = command.threads,
                             .optimize = command.optimize,
                             .allow_soft_placement = true,
                             .timeout = std::chrono::ceil<std::chrono::nanoseconds>(command.timeout),
                             .device = command.device,
                             .log_device_placement = command.log_placement,
                             .allow_tf32 = command.allow_tf32};
  options.memory_limit = command.memory_limit.value_or(options.memory_limit);

  const std::filesystem::path path = command.graph;
  std::error_code unreadable;
  if (is_directory(path, unreadable) || path.filename() == "saved_model.pb") {
    if (command.checkpoint) throw UsageError("a SavedModel has its own variables, and takes no --restore");
    ff::SavedModel model(is_directory(path, unreadable) ? path : path.parent_path(), ops,
                         {.tags = command.tags, .session = options});
    if (command.list) list_signatures(model);
    return run(command, model.session(), ops);
  }
  const ff::Graph graph;
  ff::Session session(graph, options);
  if (path.extension() == ".meta") {
    const ff::train::Saver saver = ff::train::import_meta_graph(graph, path, ops);
    const std::string beside = std::filesystem::path(path).replace_extension().string();
    if (command.checkpoint || std::filesystem::exists(beside + ".index", unreadable))
      saver.restore(session, command.checkpoint.value_or(beside));
  } else {
    ff::import_graph_def(graph, ff::read_graph_def(path), ops);
    if (command.checkpoint) ff::train::Saver(graph).restore(session, *command.checkpoint);
  }
  run(command, session, ops);
}

}  // namespace
}  // namespace runner

int main(int count, char** words) {
  try {
    runner::execute(runner::parse_command(count, words));
    return std::cout.flush() ? 0 : 1;
  } catch (const runner::UsageError& error) {
    std::cerr << "fuseflow-run: " << error.what() << "; see --help\n";
    return 2;
  } catch (const fuseflow::Error& error) {
    std::cerr << "fuseflow-run: " << fuseflow::code_name(error.code()) << ": " << error.what() << '\n';
  } catch (const std::bad_alloc&) {
    std::cerr << "fuseflow-run: ResourceExhausted: out of memory\n";
  }
  return 1;
}
