// From a Session's optimised plans to a DraftModel. The variables that they only read become constants.
#pragma once

#include <fuseflow/flow/step_maker.hpp>
#include <fuseflow/ops/arithmetic.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "sketch.hpp"

namespace runner::compiler {

/// A handle only ever passes through a block, so any integer can stand for it.
inline DType stored_dtype(DType dtype) { return dtype == DType::Resource ? DType::Int64 : dtype; }

/// The draft shows names and values that belong to this, and to the session.
class Transcriber {
 public:
  /// `model` has its inputs and outputs, which stand for the request's feeds and fetches.
  Transcriber(SessionState& session, const Request& request, Arena& store, DraftModel& model)
      : session_(session), store_(store), model_(model) {
    if (make_plan(*session.graph(), request, plan_) == nullptr) {
      model.slot_count = static_cast<int>(request.feeds.size());
      add_variables(plan_);
      FlowStep<void> whole;
      for (const DraftTerminal& input : model.inputs) whole.inputs.push_back({input.slot});
      model.blocks.push_back(sketch_of(plan_, whole));
      return;
    }
    // The plans do not outlive the session, so they need no share of it.
    const std::shared_ptr<SessionState> borrowed(std::shared_ptr<void>(), &session);
    flow_ = StepMaker<void>(borrowed, request).run();
    add_flow();
    add_last_block(request);
  }

 private:
  using Step = FlowStep<void>;

  [[noreturn]] static void refuse(const Node& node, const char* reason) {
    fail(Code::Unimplemented, node, " cannot be compiled: ", reason);
  }

  RawView value_of(const Node& variable) const {
    Buffer unused;
    return session_.read(variable, unused);
  }

  void add_variables(const Plan& plan) {
    for (const Node* variable : plan.written) {
      if (!variable_slots_.try_emplace(variable->origin, model_.slot_count).second) continue;
      if (variable->outputs[0].dtype == DType::String) refuse(*variable, "it holds strings");
      model_.variables.push_back({variable->name, value_of(*variable), model_.slot_count});
      model_.slot_count += 2;
    }
  }

  /// The slot of a variable that is written, if this is one.
  std::optional<int> slot_of(const Node& variable, int version) const {
    const auto found = variable_slots_.find(variable.origin);
    if (found == variable_slots_.end()) return std::nullopt;
    if (version == absent) return found->second + 1;
    const auto& [variables, versions] = flow_.variables;
    if (variables[versions[version].variable].versions[0] != version)
      refuse(variable, "a read is ordered between two of its writes, but runs after both");
    return found->second;
  }

  int constant_slot(std::string_view name, RawView value) {
    value.dtype = stored_dtype(value.dtype);
    return model_.constants.emplace_back(DraftTerminal{name, value, model_.new_slot()}).slot;
  }

  /// A scalar, or with a rank a vector, of int32.
  int integers_slot(const Dims& values, bool is_scalar) {
    const RawView array = new_zeros(DType::Int32, is_scalar ? Dims{} : Dims{values.rank()}, store_);
    write_integers(values, array.dtype, array.data);
    return constant_slot("", array);
  }

  std::optional<RawView> constant_in(int slot) const {
    if (slot >= std::ssize(flow_.slot_values) || flow_.slot_values[slot].view.dtype == DType{})
      return std::nullopt;
    return flow_.slot_values[slot].view;
  }

  int slot_of(const FlowInput& input, std::string_view reader) {
    if (input.variable == nullptr) {
      const std::optional<RawView> constant = constant_in(input.slot);
      return constant ? constant_slot(reader, *constant) : input.slot;
    }
    const std::optional<int> written = slot_of(*input.variable, input.version);
    return written ? *written : constant_slot(input.variable->name, value_of(*input.variable));
  }

  DraftStep step_for(const Instruction& instruction, int index, const Step& block) const {
    const Node& node = *instruction.node;
    const DType dtype = stored_dtype(instruction.dtype);
    const Dims& shape = *instruction.shape;
    if (instruction.kind == OpKind::Constant)
      return constant_step(node.name, {dtype, instruction.elements, shape, row_major_strides(shape)});
    if (instruction.kind == OpKind::Input) {
      const int slot = block.inputs[index].slot;
      const std::optional<RawView> constant = constant_in(slot);
      return constant ? constant_step(node.name, {dtype, constant->data, constant->shape, constant->strides})
                      : input_step(node.name, dtype, shape, slot);
    }
    if (instruction.kind == OpKind::Variable) {
      const std::optional<int> slot =
          slot_of(node, block.versions.empty() ? absent : block.versions[node.id]);
      return slot ? input_step(node.name, dtype, shape, *slot) : constant_step(node.name, value_of(node));
    }
    DraftStep step{node.name,
                   {instruction.kind, dtype},
                   {instruction.inputs.begin(), instruction.inputs.end()},
                   {shape}};
    if (instruction.kind == OpKind::Forward) return step;
    const OpDef* def = instruction.def;
    if (node.is(OpKind::Assign))
      def = node.implementation.def->type == "AssignAdd" ? &op_def<AddV2Op> : &op_def<SubOp>;
    step.op = {def->kind, dtype, def, instruction.kernel};
    step.parameters.assign(instruction.parameters, instruction.parameters + instruction.parameter_count());
    step.number = instruction.output;
    step.shape = shape;
    return step;
  }

  Sketch sketch_of(const Plan& plan, const Step& block) const {
    Sketch sketch(store_);
    std::vector<int> numbers;
    const auto number_of = [&](int index) { return numbers[static_cast<std::size_t>(index)]; };
    for (int index = 0; index < plan.size(); ++index) {
      numbers.push_back(sketch.add(step_for(plan[index], index, block).renamed(number_of)));
      if (plan[index].required) sketch.checks.push_back(numbers.back());
    }
    const std::size_t fetched = plan.results.size() - plan.written.size();
    const std::size_t whole = fetched + (plan.patches.empty() ? plan.written.size() : plan.whole_writes);
    for (std::size_t i = 0; i < whole; ++i) {
      sketch.results.push_back(number_of(plan.results[i]));
      sketch.targets.push_back(i < fetched ? block.first_output + static_cast<int>(i)
                                           : variable_slots_.at(plan.written[i - fetched]->origin) + 1);
    }
    // A scatter that a Session makes in place is an ordinary step here.
    const int* operand = plan.results.begin() + whole;
    for (const auto& [variable, scatter] : plan.patches) {
      const int slot = variable_slots_.at(variable->origin) + 1;
      if (sketch.targets.size() == whole || sketch.targets.back() != slot) {
        sketch.results.push_back(
            sketch.add(input_step(variable->name, scatter->dtype, *scatter->shape, slot)));
        sketch.targets.push_back(slot);
      }
      DraftStep step = step_for(*scatter, absent, block);
      for (std::size_t i = 0; i < step.operands.size(); ++i)
        step.operands[i] = i == 0 ? sketch.results.back() : number_of(*operand++);
      sketch.results.back() = sketch.add(step);
    }
    return sketch;
  }

  void add_flow() {
    model_.slot_count = static_cast<int>(flow_.slot_values.size());
    model_.flag_count = flow_.flags;
    for (const auto& frame : flow_.frames) {
      for (const Step& step : frame.steps) {
        if (step.plan != nullptr) add_variables(step.plan->plan());
        if (step.node != nullptr && step.node->type == "TensorArrayV3")
          arrays_[step.first_output] = step.node;
      }
    }
    for (const auto& frame : flow_.frames) {
      DraftLoop loop{{}, frame.entries, frame.nexts, frame.exits};
      for (const Step& step : frame.steps) add_controls(step, loop.controls);
      model_.loops.push_back(std::move(loop));
    }
  }

  void add_controls(const Step& step, std::vector<DraftControl>& controls) {
    DraftControl control{"", Does::Nothing, step.flag, step.needs, {}, step.first_output};
    if (step.loop != absent) control = {flow_.frames[step.loop].name, Does::Loop, 0, {}, {}, 0, step.loop};
    if (step.plan != nullptr) {
      control.does = Does::RunBlock;
      control.number = static_cast<int>(model_.blocks.size());
      model_.blocks.push_back(sketch_of(step.plan->plan(), step));
    }
    if (step.node == nullptr) return controls.push_back(control);

    const Node& node = *step.node;
    control.name = node.name;
    if (node.type == "IsVariableInitialized" || node.type == "VarIsInitializedOp") {
      const RawView answer = new_zeros(DType::Boolean, {}, store_);
      *answer.as<bool>() = step.inputs[0].state == nullptr || step.inputs[0].state->value.data() != nullptr;
      return controls.push_back({node.name,
                                 Does::Copy,
                                 step.flag,
                                 step.needs,
                                 {constant_slot(node.name, answer)},
                                 step.first_output});
    }
    for (const FlowInput& input : step.inputs) control.inputs.push_back(slot_of(input, node.name));
    if (step.role == FlowRole::Switch) control.does = Does::Switch;
    if (step.role == FlowRole::NextIteration) control.does = Does::Copy;
    if (step.role == FlowRole::Exit) control.does = Does::Exit;
    if (step.role == FlowRole::Merge) control.does = Does::Merge;
    if (step.tells_side) {
      DraftControl side = control;
      ++side.output;
      for (int number = 0; int& input : side.inputs) input = integers_slot({number++}, true);
      controls.push_back(side);
    }
    if (step.role != FlowRole::Action) return controls.push_back(control);
    node.type.starts_with("TensorArray") ? add_array_action(node, control, controls)
                                         : add_list_action(node, control, controls);
  }

  void add_list_action(const Node& node, DraftControl control, std::vector<DraftControl>& controls) {
    static const std::map<std::string_view, Does> actions{
        {"TensorListReserve", Does::Reserve},       {"EmptyTensorList", Does::Reserve},
        {"TensorListFromTensor", Does::FromTensor}, {"TensorListLength", Does::Length},
        {"TensorListGetItem", Does::GetItem},       {"TensorListSetItem", Does::SetItem},
        {"TensorListPushBack", Does::PushBack},     {"TensorListStack", Does::Stack},
        {"TensorListGather", Does::Gather},         {"TensorListScatterIntoExistingList", Does::Scatter},
        {"TensorListConcatV2", Does::Concat}};
    if (node.implementation.def->flow->access != VariableUse::Nothing ||
        node.implementation.def->flow->is_table)
      refuse(node, "it uses a table");
    const auto action = actions.find(node.type);
    bool has_text = false;
    for (const Port input : node.inputs) has_text |= type_of(input).dtype == DType::String;
    for (const OutputType& output : node.outputs) has_text |= output.dtype == DType::String;
    if (has_text || action == actions.end())
      refuse(node, has_text ? "it works on strings" : "only a Session can run this op");
    control.does = action->second;
    if (node.type == "EmptyTensorList") control.inputs[1] = integers_slot({0}, true);
    if (control.does == Does::Reserve)
      control.number =
          static_cast<int>(required_attr(node, "element_dtype", AttrValue::Kind::Type).as_dtype());
    if (control.does == Does::SetItem) control.number = flag_of(node, "resize_if_index_out_of_bounds");
    if (control.does == Does::Scatter) control.number = 1;
    controls.push_back(control);
    if (control.does == Does::Concat)
      controls.push_back(
          {node.name, Does::Concat, control.flag, control.needs, control.inputs, control.output + 1, 1});
  }

  static int flag_of(const Node& node, std::string_view name) {
    return static_cast<int>(parameter_attr(node, bool_attr(name))[0]);
  }

  int element_shape_slot(const Node& node) {
    const AttrValue* named = find_attr(node, "element_shape", AttrValue::Kind::Shape);
    const bool has_rank = named != nullptr && named->as_shape().has_rank();
    return integers_slot(has_rank ? named->as_shape() : Dims{dyn}, !has_rank);
  }

  /// A TensorArray is a list that stays in the slot of its handle. Its flow is always zero.
  void add_array_action(const Node& node, DraftControl control, std::vector<DraftControl>& controls) {
    const bool is_new = node.type == "TensorArrayV3";
    const int handle = is_new ? control.output : control.inputs[0];
    if (!arrays_.contains(handle)) refuse(node, "its TensorArray is not known before a run");
    const auto act = [&](Does does, std::vector<int> inputs, int output, int number = 0) {
      controls.push_back({node.name, does, control.flag, control.needs, std::move(inputs), output, number});
    };
    const std::vector<int>& given = control.inputs;
    const int grows = flag_of(*arrays_.at(handle), "dynamic_size");
    if (node.type == "TensorArraySizeV3") return act(Does::Length, {handle}, control.output);
    if (node.type == "TensorArrayCloseV3") return act(Does::Nothing, {}, 0);
    if (node.type == "TensorArrayReadV3")
      return act(Does::GetItem, {handle, given[1], element_shape_slot(node)}, control.output);
    if (node.type == "TensorArrayGatherV3")
      return act(Does::Gather, {handle, given[1], element_shape_slot(node)}, control.output);
    if (node.type == "TensorArrayConcatV3") {
      act(Does::Concat, {handle}, control.output);
      return act(Does::Concat, {handle}, control.output + 1, 1);
    }
    if (is_new) {
      act(Does::Reserve, {element_shape_slot(node), given[0]}, handle,
          static_cast<int>(required_attr(node, "dtype", AttrValue::Kind::Type).as_dtype()));
    } else if (node.type == "TensorArrayWriteV3") {
      act(Does::SetItem, {handle, given[1], given[2]}, handle, grows);
    } else if (node.type == "TensorArrayScatterV3") {
      act(Does::Scatter, {handle, given[2], given[1]}, handle, grows);
    } else if (node.type == "TensorArraySplitV3") {
      act(Does::Split, {handle, given[1], given[2]}, handle, grows);
    } else {
      refuse(node, "only a Session can run this op");
    }
    act(Does::Copy, {constant_slot("", new_zeros(DType::Float32, {}, store_))},
        control.output + (is_new ? 1 : 0));
  }

  /// It only copies the outputs from their slots.
  void add_last_block(const Request& request) {
    Sketch last(store_);
    for (const Port fetch : request.fetches) {
      const auto result = std::find_if(flow_.results.begin(), flow_.results.end(),
                                       [&](const auto& each) { return each.port == fetch; });
      auto slot = static_cast<int>(std::find(request.feeds.begin(), request.feeds.end(), fetch) -
                                   request.feeds.begin());
      if (result != flow_.results.end()) {
        slot = slot_of(result->input, fetch.node->name);
        model_.needs.push_back(result->flag);
      }
      last.results.push_back(
          last.add(input_step(fetch.node->name, type_of(fetch).dtype, type_of(fetch).shape, slot)));
      last.targets.push_back(0);
    }
    model_.blocks.push_back(last);
  }

  SessionState& session_;
  Arena& store_;
  DraftModel& model_;
  Plan plan_;
  FlowSteps<void> flow_;
  std::map<int, int> variable_slots_;  ///< By the origin of each variable that is written.
  std::map<int, const Node*> arrays_;  ///< By the slot of each TensorArray's handle.
};

}  // namespace runner::compiler
