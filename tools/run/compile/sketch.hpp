// A block while it is being made. As each step is added, what is known of its shape and its value is worked
// out, so that weights which a Session prepares once are computed here.
#pragma once

#include <fuseflow/compiled/block.hpp>
#include <fuseflow/plan/fold.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace runner::compiler {

using namespace fuseflow;          // NOLINT(google-build-using-namespace)
using namespace fuseflow::detail;  // NOLINT(google-build-using-namespace)

/// A BlockStep that owns its lists.
struct DraftStep {
  BlockStep listed() const { return {"", &op, operands, parameters, number}; }
  bool is(OpKind kind) const { return op.kind == kind; }

  /// The same, with the number of each operand looked up.
  DraftStep renamed(const auto& number_of) const {
    DraftStep copy = *this;
    for (int& operand : copy.operands) operand = number_of(operand);
    return copy;
  }

  std::string_view name;
  Operator op;
  std::vector<int> operands = {};
  std::vector<Dims> parameters = {};
  std::int64_t number = 0;
  Dims shape = Dims::unknown();       ///< As much as is known.
  std::optional<RawView> value = {};  ///< If it is known. It may have any strides.
};

inline DraftStep constant_step(std::string_view name, const RawView& value) {
  return {.name = name, .op = {OpKind::Constant, value.dtype}, .shape = value.shape, .value = value};
}

inline DraftStep input_step(std::string_view name, DType dtype, const Dims& shape, int slot) {
  return {.name = name, .op = {OpKind::Input, dtype}, .number = slot, .shape = shape};
}

template <class Op>
DraftStep moving_step(std::string_view name, DType dtype, std::vector<int> operands,
                      std::vector<Dims> parameters, int output = 0) {
  return {name,
          {Op::kind, dtype, &op_def<Op>, kernel_of<Signature<Op, void>>()},
          std::move(operands),
          std::move(parameters),
          output};
}

/// Row-major zeros in an arena.
inline RawView new_zeros(DType dtype, const Dims& shape, Arena& arena) {
  const std::int64_t bytes = dense_bytes(dtype, shape);
  if (bytes < 0) fail(Code::ResourceExhausted, "a ", dtype, " array of shape ", shape, " is too large");
  void* const data = arena.allocate(static_cast<std::size_t>(bytes), buffer_alignment);
  std::memset(data, 0, static_cast<std::size_t>(bytes));
  return {dtype, data, shape, row_major_strides(shape)};
}

class Sketch {
 public:
  /// Known values live in `store`.
  explicit Sketch(Arena& store) : store_(&store) {}

  int size() const { return static_cast<int>(steps.size()); }
  const DraftStep& operator[](int index) const { return steps[static_cast<std::size_t>(index)]; }

  /// The number of the step, or of an earlier one that has the same value.
  int add(DraftStep step) {
    if (step.is(OpKind::Forward)) {
      const Dims& given = (*this)[step.operands[0]].shape;
      if (refines(given, step.parameters[0])) return step.operands[0];
      step.shape = given.is_compatible_with(step.parameters[0]) ? merged(given, step.parameters[0])
                                                                : step.parameters[0];
    } else if (step.op.def != nullptr && !step.value) {
      read_known_parameters(step);
      infer_shape(step);
      step.value = evaluate(step);
    }
    return push(std::move(step));
  }

  /// Adds a step as it is.
  int push(DraftStep step) {
    steps.push_back(std::move(step));
    return size() - 1;
  }

  /// Adds the steps of another, with `input_for(step)` in place of each Input. Returns its results.
  std::vector<int> include(const Sketch& other, const auto& input_for) {
    std::vector<int> copies;
    copies.reserve(other.steps.size());
    const auto copy_of = [&](int index) { return copies[static_cast<std::size_t>(index)]; };
    for (const DraftStep& step : other.steps)
      copies.push_back(step.is(OpKind::Input) ? input_for(step) : add(step.renamed(copy_of)));
    for (const int check : other.checks) checks.push_back(copy_of(check));
    std::vector<int> included = other.results;
    for (int& result : included) result = copy_of(result);
    return included;
  }

  /// With a Constant for each known value, and only the steps that are needed. The first `kept` all stay. A
  /// large view of a weight costs a run nothing, and so stays a view if `keeps_views`.
  Sketch pruned(bool keeps_views, int kept = 0) const {
    const auto is_constant = [&](const DraftStep& step) {
      return step.value &&
             !(keeps_views && step.is(OpKind::View) && step.shape.num_elements() > small_fold_elements);
    };
    Sketch lean = without_steps();
    std::erase_if(lean.checks, [&](int check) { return !may_fail((*this)[check]); });
    std::vector<int> numbers(steps.size(), -1);
    std::fill_n(numbers.begin(), kept, 0);
    for (const auto* ends : {&lean.results, &lean.checks}) {
      for (const int end : *ends) numbers[end] = 0;
    }
    for (int index = size() - 1; index >= 0; --index) {
      if (numbers[index] < 0 || is_constant((*this)[index])) continue;
      for (const int operand : (*this)[index].operands) numbers[operand] = 0;
    }
    const auto number_of = [&](int index) { return numbers[index]; };
    std::map<const std::byte*, int> constants;
    for (int index = 0; index < size(); ++index) {
      const DraftStep& step = (*this)[index];
      if (numbers[index] < 0) continue;
      numbers[index] =
          is_constant(step) ? lean.constant_for(step, constants) : lean.push(step.renamed(number_of));
    }
    for (auto* ends : {&lean.results, &lean.checks})
      std::transform(ends->begin(), ends->end(), ends->begin(), number_of);
    return lean;
  }

  /// An empty one with the same results, targets and checks.
  Sketch without_steps() const {
    Sketch empty(*store_);
    std::tie(empty.results, empty.targets, empty.checks) = std::tie(results, targets, checks);
    return empty;
  }

  Arena& store() const { return *store_; }

  std::vector<DraftStep> steps;
  std::vector<int> results;
  std::vector<int> targets;  ///< The slot of each result.
  std::vector<int> checks;   ///< Steps that run only because they may fail.

 private:
  /// The iterations of an unrolled loop so share their weights. `earlier` has a step for each address.
  int constant_for(const DraftStep& step, std::map<const std::byte*, int>& earlier) {
    const RawView value = step.value.value_or(RawView());
    const int first = earlier.try_emplace(value.data, size()).first->second;
    const RawView other = first < size() ? (*this)[first].value.value_or(RawView()) : RawView();
    const bool is_same =
        other.dtype == value.dtype && other.shape == value.shape && other.strides == value.strides;
    return is_same ? first : push(constant_step(step.name, value));
  }

  static bool may_fail(const DraftStep& step) {
    return !step.value &&
           (step.is(OpKind::Forward) || (step.op.kernel != nullptr && step.op.kernel->fallible));
  }

  void read_known_parameters(DraftStep& step) const {
    auto operand = step.operands.begin() + std::ssize(step.listed().arguments());
    for (std::size_t number = 0; number < step.parameters.size(); ++number) {
      if (step.parameters[number].has_rank()) continue;
      const std::optional<RawView>& given = (*this)[*operand].value;
      const bool is_read =
          given && read_parameter("", step.op.def->parameters[number], *given, step.parameters[number]);
      operand = is_read ? step.operands.erase(operand) : operand + 1;
    }
  }

  std::vector<Dims> shapes_of(const DraftStep& step) const {
    std::vector<Dims> shapes;
    for (const int operand : step.listed().arguments()) shapes.push_back((*this)[operand].shape);
    return shapes;
  }

  /// A step whose shape rule fails is left for a run to report, as it may be on a branch that is never taken.
  void infer_shape(DraftStep& step) const {
    const std::vector<Dims> shapes = shapes_of(step);
    const Inferred inferred = step.op.def->shape({shapes, step.parameters, static_cast<int>(step.number)});
    step.shape = !inferred.ok()                                  ? Dims::unknown()
                 : inferred.shape.is_compatible_with(step.shape) ? merged(inferred.shape, step.shape)
                                                                 : inferred.shape;
  }

  /// Nothing for a step that would fail, or whose value is much larger than its operands.
  std::optional<RawView> evaluate(const DraftStep& step) const {
    if (step.op.def->stateful || step.op.dtype == DType::String || step.shape.num_elements() < 0 ||
        step.listed().late_count() > 0)
      return std::nullopt;
    if (step.is(OpKind::Shape)) {
      const Dims& extents = (*this)[step.operands[0]].shape;
      const RawView value = new_zeros(step.op.dtype, step.shape, *store_);
      return extents.is_fully_defined() && write_integers(extents, value.dtype, value.data)
                 ? std::optional(value)
                 : std::nullopt;
    }
    std::int64_t room = small_fold_elements;
    for (const int operand : step.operands) {
      if (!(*this)[operand].value) return std::nullopt;
      room = lesser(room + 2 * (*this)[operand].shape.num_elements(), max_buffer_bytes);
    }
    if (step.shape.num_elements() > room) return std::nullopt;
    if (step.is(OpKind::View)) {
      const RawView& whole = *(*this)[step.operands[0]].value;  // NOLINT(bugprone-unchecked-optional-access)
      Layout layout{0, whole.strides};
      if (step.op.def->view.restride({{&whole.shape, 1}, step.parameters, static_cast<int>(step.number)},
                                     layout))
        return RawView(whole.dtype, whole.data + layout.offset * dtype_size(whole.dtype), step.shape,
                       layout.strides);
    }
    return run_alone(step);
  }

  std::optional<RawView> run_alone(const DraftStep& step) const {
    Arena arena;
    Recycler recycler(arena);
    const int count = static_cast<int>(step.operands.size());
    SlotTable slots(count, arena, recycler);
    const Span<BlockStep> listed = arena.make<BlockStep>(step.operands.size() + 1);
    const Span<int> numbers = arena.make<int>(listed.size());
    for (int i = 0; i < count; ++i) {
      SlotValue& operand = arena.make<SlotValue>(1)[0];
      operand.view = *(*this)[step.operands[i]].value;  // NOLINT(bugprone-unchecked-optional-access)
      slots.set(numbers[i] = i, &operand);
      listed[i] = {"", &(arena.make<Operator>(1)[0] = {OpKind::Input, operand.view.dtype}), {}, {}, i};
    }
    listed.back() = {"", &step.op, numbers.first(step.operands.size()), step.parameters, step.number};
    const ModelBlock block{listed, {&count, 1}, {}};
    BlockRun run(block, nullptr, {});
    if (!run.measure(slots) || run.layout(0).shape != step.shape) return std::nullopt;
    const RawView value = new_zeros(step.op.dtype, step.shape, *store_);
    const RawView* const result = &value;
    return run.run(slots, {&result, 1}, {}) ? std::optional(value) : std::nullopt;
  }

  Arena* store_;
};

/// A Control that owns its lists.
struct DraftControl {
  std::string_view name;
  Does does;
  int flag = 0;
  std::vector<int> needs = {};
  std::vector<int> inputs = {};
  int output = 0;
  int number = 0;
};

struct DraftLoop {
  std::vector<DraftControl> controls = {};
  std::vector<int> entries = {};
  std::vector<int> nexts = {};
  std::vector<int> exits = {};
};

/// A Terminal with its value, if it has one.
struct DraftTerminal {
  std::string_view name;
  RawView value;
  int slot = 0;
};

/// A Listing while it is being made.
struct DraftModel {
  int new_slot() { return slot_count++; }

  std::vector<DraftTerminal> inputs;
  std::vector<DraftTerminal> outputs;
  std::vector<DraftTerminal> variables;
  std::vector<DraftTerminal> constants;
  std::vector<Sketch> blocks;
  std::vector<DraftLoop> loops;
  std::vector<int> needs;
  int slot_count = 0;
  int flag_count = 1;
};

}  // namespace runner::compiler
