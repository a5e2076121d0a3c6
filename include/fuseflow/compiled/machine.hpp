// Runs a Listing in one workspace. Only what does not fit there comes from the heap, and is then kept.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <new>

#include "fuseflow/compiled/block.hpp"
#include "fuseflow/compiled/lists.hpp"

namespace fuseflow::detail {

/// The most inputs, and the most results, of straight-line code within a loop.
inline constexpr std::size_t most_straight_operands = 32;

FUSEFLOW_COLD inline Result misshapen(const char* role, const Terminal& terminal, const Dims& expected,
                                      const Dims& actual) {
  return Result(Code::InvalidArgument, role, " '", terminal.name, "' should have shape ", expected,
                ", but has ", actual);
}

inline Result check_shapes(const char* role, Span<const Terminal> terminals, Span<const RawView> views) {
  for (std::size_t i = 0; i < terminals.size(); ++i) {
    if (!views[i].shape.is_compatible_with(*terminals[i].shape) || views[i].shape.num_elements() < 0)
      return misshapen(role, terminals[i], *terminals[i].shape, views[i].shape);
  }
  return {};
}

inline namespace FUSEFLOW_ENGINE {

/// A model compiles the code for controls and for lists only if it has some.
template <bool HasControls = true, bool HasLists = true>
class Machine {
 public:
  /// `state` has the values of the variables, at their offsets.
  FUSEFLOW_COLD Machine(const Listing& listing, const std::byte* weights, std::byte* state,
                        Span<std::byte> memory)
      : listing_(listing),
        weights_(weights),
        arena_(memory),
        recycler_(arena_),
        slots_(listing.slot_count, arena_, recycler_),
        flags_(arena_.make<bool>(static_cast<std::size_t>(listing.flag_count))),
        inputs_(arena_.make<SlotValue>(listing.inputs.size())),
        blocks_(static_cast<BlockRun*>(
                    arena_.allocate(listing.blocks.size() * sizeof(BlockRun), alignof(BlockRun))),
                listing.blocks.size()) {
    std::size_t most_results = 0;
    for (BlockRun* run = blocks_.data(); const ModelBlock& block : listing.blocks) {
      std::byte* const own = block.bytes > 0 ? arena_.try_allocate(block.bytes) : nullptr;
      new (run++) BlockRun(block, weights, {own, own != nullptr ? block.bytes : 0});
      most_results = greater_of(most_results, block.results.size());
    }
    made_ = arena_.make<SlotValue*>(most_results);
    results_ = arena_.make<const RawView*>(most_results);
    for (const Terminal& constant : listing.constants) preset(constant, weights);
    for (const Terminal& variable : listing.variables) preset(variable, state);
  }

  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() { std::destroy(blocks_.begin(), blocks_.end()); }

  /// Once the shapes of the outputs are known, `place(number, shape)` gives the memory of each. A failure
  /// leaves the variables as they were.
  template <class Place>
  Result run(Span<const RawView> inputs, const Place& place) {
    const Recycler::Loan loan(recycler_);
    bool succeeds = start(inputs);
    for (std::size_t i = 0; succeeds && i < listing_.outputs.size(); ++i)
      results_[i] = &place(i, blocks_.back().layout(i).shape);
    succeeds = succeeds && finish();
    slots_.clear();
    return succeeds ? Result() : std::exchange(failure_, {});
  }

  void use(Workers workers) {
    workers_ = workers;
    for (BlockRun& block : blocks_) block.forget_schedule();
  }

  void reset_draws() {
    for (BlockRun& block : blocks_) block.reset_draws();
  }

  // For `run_controls`.
  void copy(int to, int from) { slots_.set(to, slots_.at(from)); }

  bool holds(const Control& control) {
    const RawView& predicate = slots_[control.inputs[0]].view;
    if (predicate.shape.rank() == 0) return *predicate.as<bool>();
    return succeeded(Result(Code::InvalidArgument, NodeName{control.name},
                            ": the predicate must be a scalar, but has shape ", predicate.shape));
  }

  bool act([[maybe_unused]] const Control& control) {
    if constexpr (HasLists) return ListAction(control, slots_, failure_).run();
    return false;
  }

  bool run_block(int number) {
    const ModelBlock& block = listing_.blocks[number];
    if (block.straight != nullptr && suits(*block.straight)) return run_straight(block);
    return succeeded(blocks_[number].measure(slots_)) && launch(number, 0);
  }

  bool goes_on() {
    return failure_ &&
           (--iterations_left > 0 || succeeded(Result(Code::DeadlineExceeded, "too many iterations")));
  }

  // For the compiler, which measures a run.
  std::int64_t iterations_left = (std::numeric_limits<std::int64_t>::max)();
  const Arena& arena() const { return arena_; }
  const BlockRun& block(std::size_t number) const { return blocks_[number]; }

 private:
  void preset(const Terminal& terminal, const std::byte* memory) {
    SlotValue& value = arena_.make<SlotValue>(1)[0];
    value.view = {terminal.dtype, memory + terminal.offset, *terminal.shape,
                  row_major_strides(*terminal.shape)};
    slots_.set(terminal.slot, &value);
  }

  bool succeeded(const Result& result) { return result || fail_with(result); }

  /// It keeps the first failure.
  FUSEFLOW_COLD bool fail_with(const Result& result) {
    if (failure_) failure_ = result;
    return false;
  }

  /// Runs all but the last block, and measures that.
  bool start(Span<const RawView> inputs) {
    if (!succeeded(check_shapes("input", listing_.inputs, inputs))) return false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs_[i].view = inputs[i];
      inputs_[i].is_dense = is_row_major(inputs[i].shape, inputs[i].strides);
      slots_.set(static_cast<int>(i), &inputs_[i]);
    }
    for (const Terminal& variable : listing_.variables) copy(variable.slot + 1, variable.slot);
    flags_[0] = true;
    if constexpr (HasControls) {
      if (!listing_.loops.empty() && !run_controls(*this, listing_, 0, flags_)) return false;
    }
    for (const int flag : listing_.needs) {
      if (!flags_[flag])
        return succeeded(Result(Code::InvalidArgument, "an output is on a branch that was not taken"));
    }
    return succeeded(blocks_.back().measure(slots_));
  }

  bool finish() {
    for (std::size_t i = 0; i < listing_.outputs.size(); ++i) {
      const Dims& shape = blocks_.back().layout(i).shape;
      if (results_[i]->shape != shape)
        return succeeded(misshapen("output", listing_.outputs[i], shape, results_[i]->shape));
    }
    if (!launch(static_cast<int>(blocks_.size()) - 1, listing_.outputs.size())) return false;
    for (const Terminal& variable : listing_.variables) {
      const Dims& shape = slots_[variable.slot + 1].view.shape;
      if (shape != *variable.shape) return succeeded(misshapen("variable", variable, *variable.shape, shape));
    }
    for (const Terminal& variable : listing_.variables) {
      const RawView &kept = slots_[variable.slot].view, &latest = slots_[variable.slot + 1].view;
      std::memmove(kept.data, latest.data, static_cast<std::size_t>(bytes_of({&kept, 1})));
    }
    return true;
  }

  /// Makes room for the results from number `first` on, calls `compute`, and puts them in their slots.
  bool produce(const ModelBlock& block, std::size_t first, const auto& layout_of, const auto& compute) {
    bool succeeds = true;
    for (std::size_t i = first; i < block.results.size(); ++i) {
      made_[i] = slots_.make_like(layout_of(i));
      succeeds &= made_[i] != nullptr || succeeded(Result(Code::ResourceExhausted, out_of_memory));
      if (succeeds) results_[i] = &made_[i]->view;
    }
    succeeds = succeeds && succeeded(compute());
    for (std::size_t i = first; i < block.results.size(); ++i) slots_.set(block.targets[i], made_[i]);
    return succeeds;
  }

  FUSEFLOW_NOINLINE bool launch(int number, std::size_t first) {
    const ModelBlock& block = listing_.blocks[number];
    BlockRun& run = blocks_[number];
    return produce(
        block, first, [&](std::size_t i) -> const RawView& { return run.layout(i); },
        [&] { return run.run(slots_, results_.first(block.results.size()), workers_); });
  }

  bool suits(const StraightBlock& straight) const {
    bool all = true;
    for (const BlockStep& input : straight.inputs) {
      const SlotValue& given = slots_[static_cast<int>(input.number)];
      all &= given.is_dense && !given.is_list && given.view.dtype == input.op->dtype &&
             given.view.shape == input.parameters[0];
    }
    return all;
  }

  bool run_straight(const ModelBlock& block) {
    const StraightBlock& straight = *block.straight;
    return produce(
        block, 0, [&](std::size_t i) -> const RawView& { return straight.results[i]; },
        [&] {
          const std::byte* inputs[most_straight_operands];
          std::byte* results[most_straight_operands];
          for (std::size_t i = 0; i < straight.inputs.size(); ++i)
            inputs[i] = slots_[static_cast<int>(straight.inputs[i].number)].view.data;
          for (std::size_t i = 0; i < straight.results.size(); ++i) results[i] = results_[i]->data;
          return straight.run(results, inputs, weights_);
        });
  }

  const Listing& listing_;
  const std::byte* weights_;
  Arena arena_;
  Recycler recycler_;
  SlotTable slots_;
  Span<bool> flags_;
  Span<SlotValue> inputs_;
  Span<BlockRun> blocks_;
  Span<SlotValue*> made_;
  Span<const RawView*> results_;
  Workers workers_;
  Result failure_;
};

}  // namespace FUSEFLOW_ENGINE
}  // namespace fuseflow::detail
