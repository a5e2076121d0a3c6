// TensorFlow writes some dilated convolutions as plain ones between SpaceToBatchND and BatchToSpaceND. This
// pass gives them their dilation back, which spares two copies and lets them take an epilogue.
#pragma once

#include <cstdint>
#include <string_view>

#include "fuseflow/ops/axes.hpp"
#include "fuseflow/plan/instruction.hpp"

namespace fuseflow::detail {

class DilationRestorer {
 public:
  /// Returns whether it changed the plan.
  static bool run(Plan& plan, Arena& scratch) {
    const DilationRestorer restorer(plan, count_uses(plan, scratch));
    bool restores = false;
    for (Instruction& instruction : plan.instructions)
      restores |= is(instruction, "BatchToSpaceND") && restorer.restore(instruction);
    return restores;
  }

 private:
  // Of a convolution, and of the ops around it.
  enum WindowParameter : std::uint8_t { Strides, Format = 2, Dilations };
  enum BatchParameter : std::uint8_t { Block, Before, After };

  DilationRestorer(Plan& plan, Span<const int> uses) : plan_(plan), uses_(uses) {}

  static bool is(const Instruction& instruction, std::string_view type) {
    return instruction.def != nullptr && instruction.def->type == type && instruction.late_parameters == 0 &&
           !instruction.def->call.is_custom;
  }

  /// Null unless `user` alone takes the result of an op of this type.
  Instruction* source_of(const Instruction* user, std::string_view type) const {
    if (user == nullptr || uses_[user->inputs[0]] != 1) return nullptr;
    return is(plan_[user->inputs[0]], type) ? &plan_[user->inputs[0]] : nullptr;
  }

  /// The same for an op that adds or drops the height of a sequence that is taken for an image.
  Instruction* height_view_of(const Instruction* user, std::string_view type) const {
    Instruction* const view = source_of(user, type);
    return view != nullptr && (view->parameters[0] == Dims{1} || view->parameters[0] == Dims{-3}) ? view
                                                                                                  : nullptr;
  }

  static bool is_plain(const Instruction& convolution) {
    const Dims* const given = convolution.parameters;
    return given[Strides] == Dims::filled(4, 1) && given[Format] == Dims{0} &&
           (given[Dilations] == Dims{} || given[Dilations] == given[Strides]);
  }

  /// A dense convolution of images is left alone, as Winograd's method saves more on its grids.
  bool restore(Instruction& to_space) const {
    const Dims& block = to_space.parameters[Block];
    const bool is_sequence = block.rank() == 1;
    Instruction* const squeeze = is_sequence ? height_view_of(&to_space, "Squeeze") : nullptr;
    Instruction* convolution = source_of(is_sequence ? squeeze : &to_space, "DepthwiseConv2dNative");
    if (convolution == nullptr) convolution = source_of(squeeze, "Conv2D");
    Instruction* const expand = is_sequence ? height_view_of(convolution, "ExpandDims") : nullptr;
    const Instruction* const to_batch = source_of(is_sequence ? expand : convolution, "SpaceToBatchND");
    if (to_batch == nullptr || to_batch->parameters[Block] != block || !is_plain(*convolution)) return false;

    // Where extents are not known, the ops stay to check that they divide into blocks.
    const Dims& image = *plan_[to_batch->inputs[0]].shape;
    if (image.rank() != block.rank() + 2 || to_space.shape->rank() != image.rank()) return false;
    Dims dilations = Dims::filled(4, 1), before = Dims::filled(4, 0), after = before;
    for (int i = 0, axis = 3 - block.rank(); i < block.rank(); ++i, ++axis) {
      if (image[i + 1] == dyn || (*to_space.shape)[i + 1] == dyn) return false;
      dilations[axis] = block[i];
      before[axis] = to_batch->parameters[Before][i] - to_space.parameters[Before][i];
      after[axis] = to_batch->parameters[After][i] - to_space.parameters[After][i];
    }
    const Span<Dims> parameters =
        plan_.arena.copy(Span(convolution->parameters, convolution->parameter_count()));
    if (convolution->kernel->take_padding == nullptr ||
        !convolution->kernel->take_padding(parameters, before, after))
      return false;
    parameters[Dilations] = dilations;
    convolution->parameters = parameters.data();
    convolution->shape = is_sequence ? plan_.keep(with_inserted(*to_space.shape, 1, 1)) : to_space.shape;
    (is_sequence ? expand : convolution)->inputs[0] = to_batch->inputs[0];
    if (is_sequence) {
      expand->shape = plan_.keep(with_inserted(image, 1, 1));
      squeeze->shape = to_space.shape;
    }
    to_space.kind = OpKind::Forward;
    return true;
  }

  Plan& plan_;
  Span<const int> uses_;
};

inline constexpr Pattern dilation_pattern{.rewrite = &DilationRestorer::run};

}  // namespace fuseflow::detail
