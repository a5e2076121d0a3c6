// fuseflow-run: runs a TensorFlow model on .npy files.
#include <fuseflow/debug.hpp>
#include <fuseflow/io/dot.hpp>
#include <fuseflow/train/freeze.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <fstream>
#include <iostream>
#include <new>
#include <string>
#include <vector>

#include "all_ops.hpp"
#include "compile/compile.hpp"
#include "feeds.hpp"
#include "listing.hpp"

namespace runner {
namespace {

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

/// What every step is fed.
struct Inputs {
  ff::Feeds feeds() const {
    ff::Feeds all;
    for (std::size_t i = 0; i < tensors.size(); ++i) all.emplace_back(tensors[i], values[i]);
    return all;
  }

  std::vector<ff::AnyTensor> tensors;
  std::vector<ff::AnyArray> values;
};

/// A command that feeds nothing and shows no value gives zeros to the signature, with 1 for unknown extents.
Inputs read_inputs(const Command& command, const Model& model, const ff::OpSet& ops) {
  Inputs inputs;
  for (const Binding& feed : command.feeds) {
    if (feed.file.empty()) continue;
    inputs.tensors.push_back(model.tensor(feed.tensor, /*is_fed=*/true));
    inputs.values.push_back(read_feed(feed, inputs.tensors.back().dtype(), ops));
  }
  if (!command.feeds.empty() || !command.fetches.empty() || !command.measures() || !model.has_signature())
    return inputs;
  for (const auto& [key, name] : model.signature().inputs) {
    const ff::AnyTensor tensor = model.graph().get_tensor_by_name(name);
    ff::Dims shape;
    for (const std::int64_t extent : tensor.shape()) shape.push_back(extent == ff::dyn ? 1 : extent);
    std::cerr << "fuseflow-run: feeding '" << key << "' zeros of shape " << shape << '\n';
    inputs.tensors.push_back(tensor);
    inputs.values.emplace_back(tensor.dtype(), shape);
  }
  return inputs;
}

/// Those of the command, or if it asks for nothing else the signature's outputs.
std::vector<Binding> fetches_of(const Command& command, const Model& model) {
  const bool has_other_work =
      command.list || command.dot || !command.steps.empty() || !command.gradients.empty();
  if (!command.fetches.empty() || (has_other_work && !command.measures() && !command.freeze))
    return command.fetches;
  if (!model.saved() && command.measures())
    throw UsageError("--explain, --bench, --profile and --trace need a --fetch");
  if (!model.saved() && command.freeze) throw UsageError("--freeze needs a --fetch");
  std::vector<Binding> outputs;
  for (const auto& [key, name] : model.signature().outputs) outputs.push_back({key, {}});
  return outputs;
}

void fetch(const Command& command, Model& model, const std::vector<Binding>& targets, const Inputs& inputs,
           ff::RunOptions options) {
  ff::Session& session = model.session();
  std::vector<ff::AnyTensor> fetched;
  fetched.reserve(targets.size());
  for (const Binding& target : targets) fetched.push_back(model.tensor(target.tensor));
  const ff::Feeds feeds = inputs.feeds();
  const auto callable = session.make_callable(fetched, inputs.tensors);
  const std::vector<ff::AnyArray> results =
      command.check_numerics ? session.run(fetched, feeds, options) : callable(inputs.values);
  for (std::size_t i = 0; i < results.size(); ++i)
    deliver(targets[i], model.title(targets[i].tensor), results[i], !command.measures() && !command.dot);
  if (command.explain) std::cout << callable.explain();
  if (command.dot) write_text(*command.dot, ff::to_dot(session.graph(), callable.kernels()));
  if (command.bench) bench(command.device, [&] { callable(inputs.values); });
  if (!command.profile && !command.trace) return;
  ff::debug::Profile profile;
  session.run(fetched, feeds);
  session.run(fetched, feeds, {.observer = &profile});
  if (command.profile) std::cout << profile.table() << '\n' << profile.table_by_type();
  if (command.trace) write_text(*command.trace, profile.chrome_trace());
}

void differentiate(const Command& command, Model& model, const ff::OpSet& ops, const ff::Feeds& feeds,
                   ff::RunOptions options) {
  std::vector<ff::AnyTensor> gradients;
  for (const auto& [of, by] : command.gradients) {
    const std::vector x{model.tensor(by.tensor, /*is_fed=*/true)};
    gradients.push_back(
        *ff::gradients<float>(model.tensor(of), x, {.zeros_if_unconnected = true, .ops = &ops})[0]);
  }
  const std::vector<ff::AnyArray> results = model.session().run(gradients, feeds, options);
  for (std::size_t i = 0; const auto& [of, by] : command.gradients)
    deliver(by, "d " + model.title(of) + " / d " + model.title(by.tensor), results[i++], true);
}

/// Says which tensor of the frozen graph each output is.
void freeze(const std::string& file, Model& model, const std::vector<Binding>& targets) {
  std::vector<ff::GraphElement> outputs;
  outputs.reserve(targets.size());
  for (const Binding& target : targets) outputs.emplace_back(model.tensor(target.tensor));
  ff::detail::Freezer freezer(ff::detail::session_state(model.session()));
  ff::write_graph_def(freezer.run(outputs), file);
  for (std::size_t i = 0; i < targets.size(); ++i)
    std::cout << "output " << targets[i].tensor << "  " << freezer.name_of(outputs[i].tensor()) << '\n';
}

void run(const Command& command, Model& model, const ff::OpSet& ops) {
  std::vector<Binding> targets = fetches_of(command, model);
  if (command.list) list(model, command.list_all);
  if (command.dot && targets.empty()) write_text(*command.dot, ff::to_dot(model.graph()));
  const Inputs inputs = read_inputs(command, model, ops);
  ff::debug::NumericsCheck check;
  const ff::RunOptions options{.observer = command.check_numerics ? &check : nullptr};
  for (const std::string& step : command.steps) model.session().run(step, inputs.feeds(), options);
  if (command.freeze) freeze(*command.freeze, model, targets);
  if (command.freeze && !command.measures())
    std::erase_if(targets, [](const Binding& target) { return target.file.empty(); });
  if (!targets.empty()) fetch(command, model, targets, inputs, options);
  if (!command.gradients.empty()) differentiate(command, model, ops, inputs.feeds(), options);
}

void execute(const Command& command) {
  if (command.help) return void(std::cout << usage());
#if defined(FUSEFLOW_DISPATCH)
  // So that a header is the same whichever CPU wrote it.
  if (command.compile) ff::limit_instruction_set("baseline").check();
#endif
  const ff::OpSet ops = all_ops();
  if (command.list_ops) return list_ops(ops);
  Model model(command, ops);
  try {
    if (!command.compile) return run(command, model, ops);
    for (const std::string& step : command.steps)
      model.session().run(step, read_inputs(command, model, ops).feeds());
    compile(command, model);
  } catch (const ff::Error& error) {
    throw model.explained(error);
  }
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
