// A DraftModel as the very Listing that its header will hold, so that it can be run before it is written.
#pragma once

#include <fuseflow/compiled/listing.hpp>
#include <fuseflow/kernel/copy.hpp>
#include <fuseflow/ops/rules.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sketch.hpp"

namespace runner::compiler {

inline const char* c_string(std::string_view words, Arena& arena) {
  const Span<char> letters = arena.make<char>(words.size() + 1);
  words.copy(letters.data(), words.size());
  return letters.data();
}

/// Without the calls of functions that TensorFlow 2 wraps around every model.
inline const char* node_name(std::string_view name, Arena& arena) {
  while (name.find('/') != std::string_view::npos &&
         (name.starts_with("StatefulPartitionedCall") || name.starts_with("PartitionedCall")))
    name.remove_prefix(name.find('/') + 1);
  return c_string(name, arena);
}

inline Span<const ControlLoop> listed_loops(const std::vector<DraftLoop>& loops, Arena& arena) {
  const Span<ControlLoop> listed = arena.make<ControlLoop>(loops.size());
  const auto kept = [&](const std::vector<int>& numbers) { return arena.copy<int>(numbers); };
  for (ControlLoop* next = listed.data(); const DraftLoop& loop : loops) {
    const Span<Control> controls = arena.make<Control>(loop.controls.size());
    for (Control* own = controls.data();
         const auto& [name, does, flag, needs, inputs, output, number] : loop.controls)
      *own++ = {node_name(name, arena), does, flag, kept(needs), kept(inputs), output, number};
    *next++ = {controls, kept(loop.entries), kept(loop.nexts), kept(loop.exits)};
  }
  return listed;
}

/// The bytes of all the constants. Equal ones share theirs.
class Weights {
 public:
  /// Where a value starts.
  std::int64_t add(const RawView& value, bool may_share = true) {
    const auto size = static_cast<std::size_t>(bytes_of({&value, 1}));
    const std::size_t before = bytes_.size(),
                      start = round_up(before, size < buffer_alignment ? 16 : buffer_alignment);
    bytes_.resize(start + size);
    if (size > 0)
      copy_elements(value, {value.dtype, bytes_.data() + start, value.shape, row_major_strides(value.shape)});
    const std::string_view added = std::string_view(bytes_).substr(start);
    if (!may_share) return static_cast<std::int64_t>(start);
    const std::size_t first =
        starts_.try_emplace({size, std::hash<std::string_view>()(added)}, start).first->second;
    if (first == start || bytes_.compare(first, size, added) != 0) return static_cast<std::int64_t>(start);
    bytes_.resize(before);
    return static_cast<std::int64_t>(first);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> starts_;  ///< By size and hash.
};

class Tables {
 public:
  Tables(const DraftModel& model, Arena& arena) : arena_(arena) {
    listing.variables = terminals(model.variables, /*has_values=*/true, /*may_share=*/false);
    state_bytes = weights.bytes().size();
    listing.inputs = terminals(model.inputs);
    listing.outputs = terminals(model.outputs);
    listing.constants = terminals(model.constants, /*has_values=*/true);
    listing.blocks = blocks = arena.make<ModelBlock>(model.blocks.size());
    for (std::size_t i = 0; i < blocks.size(); ++i)
      blocks[i] = listed(model.blocks[i], /*is_straight=*/false);
    listing.loops = listed_loops(model.loops, arena);
    listing.needs = arena.copy<int>(model.needs);
    listing.slot_count = model.slot_count;
    listing.flag_count = model.flag_count;
  }

  ModelBlock listed(const Sketch& block, bool is_straight) {
    const Span<BlockStep> steps = arena_.make<BlockStep>(block.steps.size());
    for (BlockStep* next = steps.data(); DraftStep step : block.steps) {
      if (step.is(OpKind::Constant) || (step.is(OpKind::Input) && is_straight))
        step.parameters = {step.shape};
      if (step.is(OpKind::View) && !may_slide(block, step)) {
        OpDef& lean = arena_.make<OpDef>(1)[0] = *step.op.def;
        lean.view.add_pipeline = nullptr;
        step.op.def = &lean;
      }
      if (step.is(OpKind::Constant) && step.value) store(step, *step.value, is_straight);
      *next++ = {step.op.dtype == DType::String ? c_string(step.name, arena_) : node_name(step.name, arena_),
                 &(arena_.make<Operator>(1)[0] = step.op), arena_.copy<int>(step.operands),
                 arena_.copy<Dims>(step.parameters), step.number};
    }
    return {steps, arena_.copy<int>(block.results), arena_.copy<int>(block.targets)};
  }

  Listing listing;
  Span<ModelBlock> blocks;
  std::map<std::size_t, ModelBlock> straight_blocks;  ///< By the number of the block that each is a form of.
  std::optional<ModelBlock> shortcut;                 ///< The whole model as straight-line code.
  Weights weights;
  std::size_t state_bytes = 0;
  std::size_t work_bytes = 0;

 private:
  /// Whether a view shows most of a value that may be large, as those of a stencil do.
  static bool may_slide(const Sketch& block, const DraftStep& view) {
    constexpr std::int64_t few_elements = 4096;
    const Dims& whole = block[view.operands[0]].shape;
    if (!whole.has_rank()) return true;
    std::int64_t elements = 1;
    for (const std::int64_t extent : whole) elements = extent_product(elements, extent == dyn ? 16 : extent);
    return elements > few_elements && view.shape.rank() == whole.rank();
  }

  void store(DraftStep& step, const RawView& value, bool is_straight) {
    if (value.dtype == DType::String) {
      step.name = *value.as<std::string_view>();
    } else if (is_straight && value.shape.rank() == 0) {
      step.op.key = 1;
      std::memcpy(&step.number, value.data, static_cast<std::size_t>(dtype_size(value.dtype)));
    } else {
      step.number = weights.add(value);
    }
  }

  Span<const Terminal> terminals(const std::vector<DraftTerminal>& drafts, bool has_values = false,
                                 bool may_share = true) {
    const Span<Terminal> listed = arena_.make<Terminal>(drafts.size());
    for (Terminal* next = listed.data(); const auto& [name, value, slot] : drafts) {
      if (value.dtype == DType::String || value.dtype == DType::Resource || value.dtype == DType::Variant)
        fail(Code::Unimplemented, "'", name, "' cannot be compiled: it is a tensor of ", value.dtype);
      *next++ = {c_string(name, arena_), value.dtype, &(arena_.make<Dims>(1)[0] = value.shape), slot,
                 has_values ? weights.add(value, may_share) : 0};
    }
    return listed;
  }

  Arena& arena_;
};

}  // namespace runner::compiler
