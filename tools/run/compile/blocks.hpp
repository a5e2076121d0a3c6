// Makes a DraftModel's blocks fit to run, and says which of them can be straight-line code.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "sketch.hpp"

namespace runner::compiler {

/// For each step, the number of its part. A new part starts where a shape has to wait for a computed value.
inline std::vector<int> find_parts(const Sketch& whole) {
  std::vector<int> parts;
  std::vector<bool> is_settled;  // Whether it follows from shapes and constants alone.
  for (int part = 0; const DraftStep& step : whole.steps) {
    const auto is_early = [&](int operand) {
      return whole[operand].value || (parts[operand] == part && is_settled[operand]);
    };
    for (const int late : Span<const int>(step.operands).last(step.listed().late_count())) {
      if (!is_early(late) && parts[late] == part && !whole[late].is(OpKind::Input)) ++part;
    }
    const bool follows = !step.is(OpKind::Input) && (step.op.def == nullptr || !step.op.def->stateful) &&
                         std::all_of(step.operands.begin(), step.operands.end(), is_early);
    is_settled.push_back(follows || step.is(OpKind::Shape));
    parts.push_back(part);
  }
  return parts;
}

/// The parts of a pruned block, in order. The last has its results, and then its checks as further ones.
inline std::vector<Sketch> split(const Sketch& whole, DraftModel& model) {
  const std::vector<int> parts = find_parts(whole);
  std::vector<Sketch> made(static_cast<std::size_t>(parts.back()) + 1, Sketch(whole.store()));
  std::map<std::pair<int, int>, int> copies;  // By the part, and the step's number in the whole.
  std::map<int, int> slots;
  const auto copy_in = [&](int part, int index, const auto& self) -> int {  // NOLINT(misc-no-recursion)
    if (const auto found = copies.find({part, index}); found != copies.end()) return found->second;
    const DraftStep& step = whole[index];
    if (step.value || step.is(OpKind::Input) || parts[index] == part)
      return copies[{part, index}] =
                 made[part].push(step.renamed([&](int operand) { return self(part, operand, self); }));
    if (!slots.contains(index)) {
      made[parts[index]].results.push_back(copies.at({parts[index], index}));
      made[parts[index]].targets.push_back(slots[index] = model.new_slot());
    }
    return copies[{part, index}] =
               made[part].push(input_step(step.name, step.op.dtype, step.shape, slots[index]));
  };
  for (int index = 0; index < whole.size(); ++index) {
    if (!whole[index].value && !whole[index].is(OpKind::Input)) copy_in(parts[index], index, copy_in);
  }
  Sketch& last = made.back();
  last.targets = whole.targets;
  for (const int result : whole.results) last.results.push_back(copy_in(parts.back(), result, copy_in));
  for (const int check : whole.checks) {
    last.results.push_back(copy_in(parts.back(), check, copy_in));
    last.targets.push_back(model.new_slot());
  }
  return made;
}

/// Removes the Merges that only say which side was taken, if nothing asks, and then unused constants.
inline void remove_unread(DraftModel& model) {
  const auto read_slots = [&] {
    std::set<std::int64_t> read;
    for (const DraftLoop& loop : model.loops) {
      for (const DraftControl& control : loop.controls)
        read.insert(control.inputs.begin(), control.inputs.end());
    }
    for (const Sketch& block : model.blocks) {
      for (const DraftStep& step : block.steps) read.insert(step.is(OpKind::Input) ? step.number : 0);
    }
    return read;
  };
  std::set<std::int64_t> read = read_slots();
  for (DraftLoop& loop : model.loops) {
    std::vector<DraftControl> kept;
    for (const DraftControl& control : loop.controls) {
      const bool follows_side = control.does == Does::Merge && !kept.empty() &&
                                kept.back().does == Does::Merge && kept.back().flag == control.flag;
      if (follows_side && !read.contains(kept.back().output)) kept.pop_back();
      kept.push_back(control);
    }
    loop.controls = kept;
  }
  read = read_slots();
  std::erase_if(model.constants,
                [&](const DraftTerminal& constant) { return !read.contains(constant.slot); });
}

/// Prunes and splits every block, and has the controls run the parts.
inline void finish_blocks(DraftModel& model) {
  std::vector<Sketch> blocks;
  const auto add_parts = [&](const Sketch& whole, DraftControl control, std::vector<DraftControl>& controls) {
    const Sketch lean = whole.pruned(/*keeps_views=*/true);
    if (lean.steps.empty()) controls.push_back({"", Does::Nothing, control.flag, control.needs});
    for (const Sketch& part : lean.steps.empty() ? std::vector<Sketch>() : split(lean, model)) {
      control.number = static_cast<int>(blocks.size());
      controls.push_back(control);
      blocks.push_back(part);
    }
  };
  for (DraftLoop& loop : model.loops) {
    for (const DraftControl& control : std::exchange(loop.controls, {}))
      control.does == Does::RunBlock ? add_parts(model.blocks[control.number], control, loop.controls)
                                     : loop.controls.push_back(control);
  }
  std::vector<DraftControl> last;
  add_parts(model.blocks.back(), {"", Does::RunBlock}, last);
  if (last.size() > 1 && model.loops.empty()) model.loops.emplace_back();
  if (last.size() > 1)
    model.loops[0].controls.insert(model.loops[0].controls.end(), last.begin(), last.end() - 1);
  model.blocks = blocks;
  remove_unread(model);
}

/// Whether a pruned block is small and static enough for straight-line code, whose values are on the stack.
inline bool suits_straight_code(const Sketch& block) {
  constexpr int most_steps = 160;
  constexpr std::int64_t most_computed = 1024, most_weights = 65536, most_stack_bytes = 16 << 10;
  constexpr DType dtypes[] = {DType::Float32, DType::Float64, DType::Int32, DType::Int64,
                              DType::Boolean, DType::UInt8,   DType::Int8};
  bool suits = block.size() <= most_steps && block.checks.empty();
  std::int64_t stack_bytes = 0;
  for (const DraftStep& step : block.steps) {
    const std::int64_t count = step.shape.num_elements();
    suits &= count >= 1 && count <= (step.is(OpKind::Constant) ? most_weights : most_computed) &&
             std::count(std::begin(dtypes), std::end(dtypes), step.op.dtype) > 0 &&
             !step.is(OpKind::Forward) && !step.is(OpKind::Shape);
    if (!suits || step.op.def == nullptr) continue;
    const OpDef& def = *step.op.def;
    const Span<const DType> types = step.op.kernel != nullptr ? step.op.kernel->dtypes : Span<const DType>();
    // A dense op may want working memory, unless it only picks from its operand.
    suits = !def.stateful && (!def.call.dense || def.call.picks) && step.listed().late_count() == 0 &&
            step.operands.size() <= 16 && (types.empty() || types[0] == step.op.dtype) &&
            (step.op.kernel == nullptr || (step.op.kernel->call != nullptr) == step.is(OpKind::Call));
    for (const int operand : step.is(OpKind::Reduce) ? step.operands : std::vector<int>())
      suits &= block[operand].shape.num_elements() <= most_computed;
    stack_bytes += count * dtype_size(step.op.dtype);
  }
  for (const int result : block.results) suits &= block[result].shape.num_elements() <= most_computed;
  return suits && stack_bytes <= most_stack_bytes;
}

/// With its inputs first, then its weights, and then the rest.
inline Sketch in_straight_order(const Sketch& block) {
  Sketch ordered = block.without_steps();
  std::vector<int> numbers(block.steps.size());
  const auto number_of = [&](int index) { return numbers[index]; };
  for (const int group : {0, 1, 2}) {
    for (int index = 0; index < block.size(); ++index) {
      const DraftStep& step = block[index];
      if (group == (step.is(OpKind::Input) ? 0 : step.is(OpKind::Constant) && step.shape.rank() > 0 ? 1 : 2))
        numbers[index] = ordered.push(step.renamed(number_of));
    }
  }
  for (int& result : ordered.results) result = number_of(result);
  return ordered;
}

}  // namespace runner::compiler
