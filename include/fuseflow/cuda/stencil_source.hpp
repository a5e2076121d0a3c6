// Writes a Stencil as CUDA C++. As in other kernels, only the outermost extents are arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "fuseflow/cuda/stencil.hpp"
#include "fuseflow/cuda/step_source.hpp"

namespace fuseflow::detail::gpu {

class StencilWriter : SourceWriter {
  using Stage = Stencil::Stage;

 public:
  explicit StencilWriter(const Stencil& stencil) : stencil_(stencil), rank_(stencil.tile.rank()) {}

  Step step(int device, int piece) {
    out_ = kernel_heading(threads);
    for (const Stage& stage : stencil_.stages) write_parameters(stage);
    write_corner();
    for (const Stage& stage : stencil_.stages) write_stage(stage);
    line("}");
    return {device, piece, std::move(arguments_), std::move(out_), stencil_.grid().num_elements(), threads};
  }

 private:
  static constexpr int threads = 256;

  /// A result in shared memory.
  struct Kept {
    const Stage* maker;
    std::string name;
  };

  bool is_last(const Stage& stage) const { return &stage == &stencil_.stages.back(); }

  /// Parameters are named for their place, so this gives each operand, word and extent a name of its own.
  std::string add_parameter(const std::string& type, const Argument& argument) {
    std::string name = text("a", arguments_.size());
    line(arguments_.empty() ? "" : ",", type, " ", name);
    arguments_.push_back(argument);
    return name;
  }

  void write_parameters(const Stage& stage) {
    const BoundLoops& loops = *stage.loops;
    for (std::size_t operand = 0; operand < loops.operands.size(); ++operand) {
      const Argument& memory = loops.memory[operand];
      if (loops.operands[operand].stored >= 0 && !is_last(stage)) {
        kept_.try_emplace(memory.block, Kept{&stage, text("kept", kept_.size())});
      } else if (!stage.shifts.contains(operand)) {
        names_[&memory] = add_parameter(pointer_type(loops.operands[operand]), memory);
      }
    }
    for (const Argument& scalar : loops.scalars) names_[&scalar] = add_parameter("u64", scalar);
    names_[&stage] = add_parameter("u64", {nullptr, loops.extents[0]});
    is_wide_ |= loops.reaches_far() || loops.extents.num_elements() >= long_count;
  }

  /// The coordinate along an axis of the element `number` of a box.
  static std::string coordinate(std::string_view number, const Dims& box, int axis) {
    return text(number, " / ", row_major_strides(box)[axis], axis > 0 ? text(" % ", box[axis]) : "");
  }

  void write_corner() {
    line(") {");
    write_index_types(is_wide_);
    for (int axis = 0; axis < rank_; ++axis)
      line("const I corner", axis, " = I(", coordinate("blockIdx.x", stencil_.grid(), axis), ") * ",
           stencil_.tile[axis], ";");
  }

  /// The element of an operand that goes with the thread's `local` coordinates in a stage's box.
  std::string element(const Stage& stage, std::size_t operand) const {
    const Argument& memory = stage.loops->memory[operand];
    const auto kept = kept_.find(memory.block);
    std::string place = "0";
    if (kept == kept_.end()) {
      for (int axis = 0; axis < rank_; ++axis)
        place += text(" + at", axis, " * ", stage.loops->operands[operand].strides[axis]);
      return text(names_.at(&memory), "[", place, "]");
    }
    const Stage& maker = *kept->second.maker;
    const Dims strides = row_major_strides(maker.box(stencil_.tile));
    for (int axis = 0; axis < rank_; ++axis) {
      const std::int64_t shift = &maker == &stage ? 0 : stage.shifts.at(operand)[axis];
      place += text(" + (local", axis, " + ", stage.first[axis] + shift - maker.first[axis], ") * ",
                    strides[axis]);
    }
    return text(kept->second.name, "[", place, "]");
  }

  std::string value_of(const Stage& stage, const Loops::Step& step) const {
    using enum Loops::Step::Kind;
    if (step.kind == Load) return element(stage, step.number);
    if (step.kind == Literal) return literal(step.dtype, step.number);
    if (step.kind == Passed) return passed(step.dtype, names_.at(&stage.loops->scalars[step.number]));
    std::string call = map_function(*step.def, step.dtype, step.inputs.size()) + "({}";
    for (const int input : step.inputs) call += text(", v", input);
    return call + ")";
  }

  void write_stage(const Stage& stage) {
    const BoundLoops& loops = *stage.loops;
    const Dims box = stage.box(stencil_.tile);
    for (std::size_t operand = 0; operand < loops.operands.size() && !is_last(stage); ++operand) {
      if (loops.operands[operand].stored >= 0)
        line("__shared__ ", type_name(loops.operands[operand].dtype), " ",
             kept_.at(loops.memory[operand].block).name, "[", box.num_elements(), "];");
    }
    line("for (U place = threadIdx.x; place < ", box.num_elements(), "; place += ", threads, ") {");
    for (int axis = 0; axis < rank_; ++axis) {
      line("const I local", axis, " = ", coordinate("place", box, axis), ", at", axis, " = corner", axis,
           " + ", stage.first[axis], " + local", axis, ";");
      line("if (at", axis, " >= I(", axis == 0 ? names_.at(&stage) : text(loops.extents[axis]),
           ")) continue;");
    }
    for (std::size_t number = 0; number < loops.steps.size(); ++number)
      line("const auto v", number, " = ", value_of(stage, loops.steps[number]), ";");
    for (std::size_t operand = 0; operand < loops.operands.size(); ++operand) {
      if (const int step = loops.operands[operand].stored; step >= 0)
        line(element(stage, operand), " = v", step, ";");
    }
    line(is_last(stage) ? "}" : "}\n__syncthreads();");
  }

  const Stencil& stencil_;
  int rank_;
  bool is_wide_ = false;
  std::vector<Argument> arguments_;
  std::map<const void*, std::string>
      names_;  ///< Of the parameter for an Argument, or for a Stage's first extent.
  std::map<const Block*, Kept> kept_;
};

/// Makes one step of each run of steps that is a stencil, from the last to the first.
inline void join_stencils(std::vector<Step>& steps) {
  std::map<const Block*, std::size_t> last_uses;
  for (std::size_t number = 0; number < steps.size(); ++number) {
    for (const Argument& argument : steps[number].arguments) last_uses[argument.block] = number;
  }
  std::vector<Step> joined;
  for (std::size_t end = steps.size(); end > 0;) {
    Step& last = steps[end - 1];
    std::size_t count = 1;
    if (last.map != nullptr) {
      const auto is_read_later = [&](const Block* block) { return last_uses[block] >= end; };
      Stencil best(*last.map);
      for (Stencil longer = best; longer.stages.size() < end; best = longer) {
        const Step& earlier = steps[end - 1 - longer.stages.size()];
        if (earlier.map == nullptr || earlier.device != last.device ||
            !longer.prepend(*earlier.map, is_read_later))
          break;
      }
      if (best.has_halo()) {
        count = best.stages.size();
        last = StencilWriter(best).step(last.device, last.piece);
      }
    }
    joined.push_back(std::move(last));
    end -= count;
  }
  steps.assign(std::make_move_iterator(joined.rbegin()), std::make_move_iterator(joined.rend()));
}

}  // namespace fuseflow::detail::gpu
