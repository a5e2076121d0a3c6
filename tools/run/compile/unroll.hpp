// Follows a model's controls for inputs of known shapes, and writes down what it would compute as one block.
#pragma once

#include <fuseflow/compiled/lists.hpp>
#include <fuseflow/ops/array.hpp>
#include <fuseflow/ops/join.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "sketch.hpp"
#include "tables.hpp"

namespace runner::compiler {

/// A machine for `run_controls`, whose slots hold steps in place of values.
class Unroller {
 public:
  /// The block's first steps are the inputs and then the variables. Its results are the outputs and then the
  /// variables. There is none if the controls depend on the inputs' values, or run for too long.
  static std::optional<Sketch> unroll(const DraftModel& model, Span<const Dims> input_shapes) {
    Unroller machine(model);
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
      const auto& [name, value, slot] = model.inputs[i];
      machine.slots_[slot].step = machine.flat_.add(input_step(name, value.dtype, input_shapes[i], slot));
    }
    for (const auto& [name, value, slot] : model.variables)
      machine.slots_[slot].step = machine.slots_[slot + 1].step =
          machine.flat_.add(input_step(name, value.dtype, value.shape, slot));
    for (const auto& [name, value, slot] : model.constants)
      machine.slots_[slot].step = machine.flat_.add(constant_step(name, value));
    return machine.finish() ? std::optional(std::move(machine.flat_)) : std::nullopt;
  }

  void copy(int to, int from) { slots_[to] = slots_[from]; }

  bool holds(const Control& control) {
    const std::optional<std::int64_t> predicate = integer(control, 0);
    is_stuck_ |= !predicate;
    return predicate.value_or(0) != 0;
  }

  bool goes_on() { return !is_stuck_ && ++iterations_ < most_iterations && flat_.size() < most_steps; }

  bool run_block(int number) { return !is_stuck_ && run(model_.blocks[number], 0); }

  bool act(const Control& control) {
    if (control.does == Does::Reserve || control.does == Does::FromTensor) return make_list(control);
    Contents list = slots_[control.inputs[0]];
    const std::int64_t size = std::ssize(list.items);
    const std::int64_t index =
        control.does == Does::GetItem || control.does == Does::SetItem ? integer(control, 1).value_or(-1) : 0;
    if (list.step >= 0 || index < 0 || index >= size) return false;
    if (control.does == Does::SetItem) {
      list.items[index] = slots_[control.inputs[2]].step;
      slots_[control.output] = list;
      return list.items[index] >= 0;
    }
    if (control.does == Does::GetItem) return (slots_[control.output] = {list.items[index]}).step >= 0;
    if (control.does != Does::Stack || std::count(list.items.begin(), list.items.end(), -1) > 0) return false;
    const DraftStep& first = flat_[list.items[0]];
    const bool is_a_view = size == 1 && first.shape.is_fully_defined() && first.shape.rank() < max_rank;
    slots_[control.output] = {
        flat_.add(is_a_view ? moving_step<ReshapeOp>(control.name, first.op.dtype, list.items,
                                                     {with_inserted(first.shape, 0, 1)})
                            : moving_step<PackOp>(control.name, first.op.dtype, list.items, {Dims{0}}))};
    return true;
  }

 private:
  static constexpr int most_iterations = 2048;
  static constexpr int most_steps = 1 << 17;

  /// A step, or else a list of them in which -1 is an item that is not set.
  struct Contents {
    int step = -1;
    std::vector<int> items = {};
  };

  explicit Unroller(const DraftModel& model)
      : model_(model),
        flat_(model.blocks.back().store()),
        slots_(static_cast<std::size_t>(model.slot_count)) {}

  std::optional<std::int64_t> integer(const Control& control, std::size_t input) const {
    const int step = slots_[control.inputs[input]].step;
    const std::optional<RawView> value = step >= 0 ? flat_[step].value : std::nullopt;
    return value && value->shape.rank() == 0 ? std::optional(integer_at(*value, 0)) : std::nullopt;
  }

  bool make_list(const Control& control) {
    const int rows = slots_[control.inputs[0]].step;
    const std::int64_t size = control.does == Does::Reserve               ? integer(control, 1).value_or(-1)
                              : rows >= 0 && flat_[rows].shape.rank() > 0 ? flat_[rows].shape[0]
                                                                          : -1;
    if (size < 0 || size > most_iterations) return false;
    Contents& list = slots_[control.output] = {-1, std::vector<int>(static_cast<std::size_t>(size), -1)};
    for (int row = 0; row < size && control.does == Does::FromTensor; ++row)
      list.items[row] = flat_.add(
          moving_step<UnpackOp>(control.name, flat_[rows].op.dtype, {rows}, {Dims{0}, Dims{size}}, row));
    return true;
  }

  /// The results before number `first` are the model's outputs.
  bool run(const Sketch& block, std::size_t first) {
    for (const DraftStep& step : block.steps) {
      if (step.is(OpKind::Input) && slots_[step.number].step < 0) return false;
    }
    const std::vector<int> results =
        flat_.include(block, [&](const DraftStep& input) { return slots_[input.number].step; });
    for (std::size_t i = 0; i < results.size(); ++i)
      i < first ? flat_.results.push_back(results[i]) : void(slots_[block.targets[i]] = {results[i]});
    return true;
  }

  bool finish() {
    Arena arena;
    const Listing listing{.inputs = {}, .outputs = {}, .loops = listed_loops(model_.loops, flat_.store())};
    const Span<bool> flags = arena.make<bool>(static_cast<std::size_t>(model_.flag_count));
    flags[0] = true;
    if (!model_.loops.empty() && !run_controls(*this, listing, 0, flags)) return false;
    if (std::any_of(model_.needs.begin(), model_.needs.end(), [&](int flag) { return !flags[flag]; }) ||
        !run(model_.blocks.back(), model_.outputs.size()))
      return false;
    flat_.targets.resize(flat_.results.size());
    for (const DraftTerminal& variable : model_.variables) {
      flat_.results.push_back(slots_[variable.slot + 1].step);
      flat_.targets.push_back(variable.slot + 1);
    }
    return true;
  }

  const DraftModel& model_;
  Sketch flat_;
  std::vector<Contents> slots_;
  int iterations_ = 0;
  bool is_stuck_ = false;
};

}  // namespace runner::compiler
