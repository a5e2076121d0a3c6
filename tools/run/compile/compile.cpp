#include "compile.hpp"

#include <fuseflow/io/new_file.hpp>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "../model.hpp"
#include "blocks.hpp"
#include "header.hpp"
#include "transcribe.hpp"
#include "unroll.hpp"

namespace runner {
namespace compiler {
namespace {

/// By the name that the header gives each, and so in its order.
using Tensors = std::map<std::string, AnyTensor>;

std::string namespace_for(const Command& command, const std::filesystem::path& file) {
  std::string name = command.name_space;
  if (name.empty()) {
    name = file.stem().string();
    std::replace_if(name.begin(), name.end(), [](char letter) { return !is_word_letter(letter); }, '_');
    return is_free_identifier(name) ? name : "model_" + name;
  }
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 2) {
    end = name.find("::", start);
    if (!is_free_identifier(name.substr(start, end - start)))
      throw UsageError("'" + name + "' cannot be a namespace in C++");
  }
  return name;
}

Tensors choose_outputs(const Command& command, const Model& model) {
  Tensors outputs;
  for (const Binding& fetch : command.fetches) outputs.emplace(fetch.tensor, model.tensor(fetch.tensor));
  if (!outputs.empty()) return outputs;
  if (!model.saved()) throw UsageError("--compile needs a --fetch");
  for (const auto& [key, name] : model.signature().outputs) outputs.emplace(key, model.tensor(key));
  if (outputs.empty()) throw UsageError("the signature has no outputs, so --compile needs a --fetch");
  return outputs;
}

/// Those of the command and the placeholders that the outputs still need, or by default the signature's.
Tensors choose_inputs(const Command& command, const Model& model, const Tensors& outputs) {
  Tensors inputs;
  std::map<const Node*, std::string> keys;
  for (const auto& [key, name] : model.has_signature() ? model.signature().inputs : SignatureDef().inputs) {
    const AnyTensor tensor = model.tensor(key, /*is_fed=*/true);
    keys[port_of(tensor).node] = key;
    if (command.feeds.empty() && command.fetches.empty()) inputs.emplace(key, tensor);
  }
  for (const Binding& feed : command.feeds)
    inputs.emplace(feed.tensor, model.tensor(feed.tensor, /*is_fed=*/true));

  std::set<std::pair<const Node*, int>> seen;
  for (const auto& [name, tensor] : inputs) seen.emplace(port_of(tensor).node, port_of(tensor).index);
  std::vector<Port> pending;
  for (const auto& [name, tensor] : outputs) pending.push_back(port_of(tensor));
  while (!pending.empty()) {
    const auto [node, index] = pending.back();
    pending.pop_back();
    if (!seen.emplace(node, node->is(OpKind::Input) ? 0 : index).second) continue;
    if (node->is(OpKind::Input))
      inputs.emplace(keys.contains(node) ? keys[node] : std::string(node->name),
                     AnyTensor(Handle{state_of(outputs.begin()->second), {node, 0}}));
    pending.insert(pending.end(), node->sources().begin(), node->sources().end());
    for (Node* control : node->control_inputs) pending.push_back({control, Port::no_output});
  }
  return inputs;
}

std::vector<Port> add_terminals(const Tensors& tensors, std::vector<DraftTerminal>& terminals) {
  std::vector<Port> ports;
  for (const auto& [name, tensor] : tensors) {
    terminals.push_back(
        {name, {tensor.dtype(), nullptr, tensor.shape(), {}}, static_cast<int>(ports.size())});
    ports.push_back(port_of(tensor));
  }
  return ports;
}

/// A signature often says more of an output's shape than its graph lets one infer.
void add_declared_shapes(const Model& model, const Tensors& outputs, DraftModel& draft) {
  for (DraftTerminal* next = draft.outputs.data(); const auto& [name, tensor] : outputs) {
    Dims& shape = next++->value.shape;
    if (!model.has_signature() || !model.signature().shapes.contains(tensor.name())) continue;
    const Dims& declared = model.signature().shapes.at(tensor.name());
    if (shape.is_compatible_with(declared)) shape = merged(shape, declared);
  }
}

void fix_shapes(const Command& command, const Model& model, const std::vector<Port>& feeds,
                DraftModel& draft) {
  for (const auto& [input, extents] : command.shapes) {
    const auto feed = std::find(feeds.begin(), feeds.end(), port_of(model.tensor(input, /*is_fed=*/true)));
    if (feed == feeds.end())
      fail(Code::InvalidArgument, "--shape names '", input, "', which is not an input");
    Dims& shape = draft.inputs[static_cast<std::size_t>(feed - feeds.begin())].value.shape;
    if (!shape.is_compatible_with(extents))
      fail(Code::InvalidArgument, "input '", input, "' has shape ", shape, ", which cannot be ",
           Dims(extents));
    shape = merged(shape, extents);
  }
}

/// A block without controls must run, so a shape rule that it breaks is an error now.
void check_steps(const Sketch& block, bool must_run) {
  for (const DraftStep& step : block.steps) {
    if (step.op.def == nullptr) continue;
    const NodeName node{c_string(step.name, block.store()), step.op.def};
    bool has_text = step.op.dtype == DType::String;
    std::vector<Dims> shapes;
    for (const int operand : step.listed().arguments()) {
      has_text |= block[operand].op.dtype == DType::String &&
                  !(block[operand].is(OpKind::Constant) && block[operand].shape.rank() == 0);
      shapes.push_back(block[operand].shape);
    }
    if (has_text || !name_of(*step.op.def))
      fail(Code::Unimplemented, node,
           " cannot be compiled: ", has_text ? "it works on strings" : "only a Session can run this op");
    const OpArguments arguments{shapes, step.parameters, static_cast<int>(step.number)};
    if (const Inferred inferred = step.op.def->shape(arguments); must_run && !inferred.ok())
      fail(Code::InvalidArgument, node, ": ", ShapeProblem{step.op.def, inferred.problem, arguments});
  }
}

/// With 1 for each free extent. An unknown rank stays so.
std::vector<Dims> sample_shapes(const DraftModel& draft) {
  std::vector<Dims> shapes;
  for (const DraftTerminal& input : draft.inputs) {
    Dims& shape = shapes.emplace_back(input.value.shape);
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = shape[axis] == dyn ? 1 : shape[axis];
  }
  return shapes;
}

/// Gives the outputs what the inputs' shapes say of theirs. Where those shapes also decide the controls, and
/// the model is short, one block takes the place of all.
void specialize(DraftModel& draft) {
  constexpr int most_unrolled_steps = 512;
  std::vector<Dims> shapes;
  shapes.reserve(draft.inputs.size());
  for (const DraftTerminal& input : draft.inputs) shapes.push_back(input.value.shape);
  const std::optional<Sketch> unrolled = Unroller::unroll(draft, shapes);
  if (!unrolled) return;
  const Sketch flat = unrolled->pruned(/*keeps_views=*/true);
  check_steps(flat, /*must_run=*/true);
  for (std::size_t i = 0; i < draft.outputs.size(); ++i) {
    Dims& shape = draft.outputs[i].value.shape;
    shape = merged(shape, flat[flat.results[i]].shape);
  }
  const auto is_stateful = [](const DraftStep& step) {
    return step.op.def != nullptr && step.op.def->stateful;
  };
  // The copies of a random op would all draw the same numbers.
  if (!draft.loops.empty() &&
      (flat.size() > most_unrolled_steps || std::any_of(flat.steps.begin(), flat.steps.end(), is_stateful)))
    return;
  draft.blocks = {flat};
  draft.loops.clear();
  draft.needs.clear();
  draft.flag_count = 1;
}

std::optional<Sketch> shortcut_for(const DraftModel& draft) {
  const std::optional<Sketch> unrolled = Unroller::unroll(draft, sample_shapes(draft));
  if (!unrolled) return std::nullopt;
  const Sketch flat =
      unrolled->pruned(/*keeps_views=*/false, static_cast<int>(draft.inputs.size() + draft.variables.size()));
  bool suits = suits_straight_code(flat);
  for (std::size_t i = 0; i < draft.variables.size(); ++i)
    suits &= flat[flat.results[draft.outputs.size() + i]].shape == draft.variables[i].value.shape;
  return suits ? std::optional(in_straight_order(flat)) : std::nullopt;
}

/// The form of a loop's block for the shapes that its inputs had in a run.
void add_straight_block(const Sketch& block, const BlockRun& run, std::size_t number, Tables& tables) {
  Sketch fixed = block.without_steps();
  int inputs = 0;
  std::map<const DraftStep*, int> numbers;
  for (const DraftStep& step : block.steps) {
    if (!step.is(OpKind::Input)) continue;
    numbers[&step] = fixed.add(input_step(step.name, step.op.dtype,
                                          run.shape_of(static_cast<int>(&step - block.steps.data())),
                                          static_cast<int>(step.number)));
    ++inputs;
  }
  fixed.results = fixed.include(block, [&](const DraftStep& input) { return numbers.at(&input); });
  fixed = fixed.pruned(/*keeps_views=*/false, inputs);
  if (suits_straight_code(fixed) &&
      greater_of(numbers.size(), fixed.results.size()) <= most_straight_operands)
    tables.straight_blocks[number] = tables.listed(in_straight_order(fixed), /*is_straight=*/true);
}

/// Runs the model once on zeros, to learn what memory it needs and what shapes its loops have. A failure only
/// leaves more for the first call to allocate.
void rehearse(const DraftModel& draft, Tables& tables, Arena& store) {
  const std::string& bytes = tables.weights.bytes();
  const Buffer weights(bytes.size() + 1), state(tables.state_bytes + 1);
  bytes.copy(reinterpret_cast<char*>(weights.data()), bytes.size());
  std::memcpy(state.data(), weights.data(), tables.state_bytes);
  std::vector<RawView> inputs, outputs(draft.outputs.size());
  for (const Dims& shape : sample_shapes(draft))
    inputs.push_back(
        new_zeros(draft.inputs[inputs.size()].value.dtype, shape.has_rank() ? shape : Dims{}, store));
  Machine<> machine(tables.listing, weights.data(), state.data(), {});
  machine.iterations_left = 1 << 16;
  (void)machine.run(inputs, [&](std::size_t number, const Dims& shape) -> const RawView& {
    return outputs[number] = new_zeros(draft.outputs[number].value.dtype, shape, store);
  });

  // The margins are for other instruction sets, whose tiles differ.
  tables.work_bytes = 2 * machine.arena().heap_bytes();
  for (std::size_t number = 0; number < tables.blocks.size(); ++number) {
    const std::size_t used = machine.block(number).bytes_used(),
                      guess = 2048 * (tables.blocks[number].steps.size() + 1);
    tables.work_bytes += tables.blocks[number].bytes =
        round_up(used > 0 ? used + used / 32 + guess / 8 : guess, buffer_alignment);
  }
  for (std::size_t loop = 1; loop < draft.loops.size(); ++loop) {
    for (const DraftControl& control : draft.loops[loop].controls) {
      const auto number = static_cast<std::size_t>(control.number);
      if (control.does == Does::RunBlock && machine.block(number).bytes_used() > 0)
        add_straight_block(draft.blocks[number], machine.block(number), number, tables);
    }
  }
}

std::string source_name(const std::string& graph) {
  const std::filesystem::path path = std::filesystem::absolute(graph).lexically_normal();
  return (path.has_filename() && !path.filename().string().starts_with("saved_model.pb") ? path
                                                                                         : path.parent_path())
      .filename()
      .string();
}

void write_files(const std::filesystem::path& file, HeaderWriter& writer, const Tables& tables) {
  NewFile header(file);
  header.append(writer.run());
  if (writer.has_file()) {
    NewFile weights(file.string() + ".weights");
    weights.append(tables.weights.bytes());
    weights.commit();
  }
  header.commit();
}

void write_depfile(const std::filesystem::path& path, const std::filesystem::path& header,
                   const Model& model) {
  const auto escaped = [](const std::filesystem::path& file) {
    std::string word;
    for (const char letter : file.string())
      word += letter == '$' ? "$$" : (letter == ' ' || letter == '#' ? "\\" : "") + std::string(1, letter);
    return word;
  };
  NewFile rule(path);
  rule.append(escaped(header) + ":");
  for (const std::filesystem::path& source : model.sources()) rule.append(" " + escaped(source));
  rule.append("\n");
  rule.commit();
}

void run(const Command& command, Model& model, const std::filesystem::path& file) {
  const std::string name_space = namespace_for(command, file), source = source_name(command.graph);
  const Tensors outputs = choose_outputs(command, model), inputs = choose_inputs(command, model, outputs);
  DraftModel draft;
  const std::vector<Port> feeds = add_terminals(inputs, draft.inputs),
                          fetches = add_terminals(outputs, draft.outputs);
  fix_shapes(command, model, feeds, draft);

  // The seed is for random ops that have none, and is fixed so that the same model gives the same header.
  const Request request{
      feeds, fetches, {}, command.optimize ? Planning::Optimized : Planning::AsWritten, /*seed=*/1};
  Arena store;
  const Transcriber plans(session_state(model.session()), request, store, draft);
  for (const Sketch& block : draft.blocks)
    check_steps(block.pruned(/*keeps_views=*/true), /*must_run=*/false);
  specialize(draft);
  add_declared_shapes(model, outputs, draft);
  const std::optional<Sketch> shortcut = shortcut_for(draft);
  const auto is_static = [](const DraftTerminal& each) { return each.value.shape.is_fully_defined(); };
  if (shortcut && std::all_of(draft.inputs.begin(), draft.inputs.end(), is_static)) {
    draft.blocks.clear();
    draft.constants.clear();
  } else {
    finish_blocks(draft);
  }
  Tables tables(draft, store);
  if (shortcut) tables.shortcut = tables.listed(*shortcut, /*is_straight=*/true);
  if (!draft.blocks.empty()) rehearse(draft, tables, store);
  HeaderWriter writer(tables, name_space, source);
  if (command.depfile) write_depfile(*command.depfile, file, model);
  write_files(file, writer, tables);
}

}  // namespace
}  // namespace compiler

void compile(const Command& command, Model& model) {
  compiler::run(command, model, command.compile.value_or(""));
}

}  // namespace runner
