// The kernel of a `scan` or a `while_each`. Each thread runs the whole loop for one lane.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "fuseflow/cuda/assembler.hpp"

namespace fuseflow::detail::gpu {

/// A loop's body, as trace/loop_body.hpp records it. Its first arguments are those that change.
struct DeviceBody {
  struct Step {
    OpKind kind;  ///< Input, Constant or Map.
    DType dtype;
    std::uint64_t key;  ///< An Input's number, or a Constant's bits.
    const OpDef* def;
    Span<const int> operands;
    bool fallible = false;

    // For a result of an inner loop.
    const DeviceBody* inner = nullptr;
    int result = 0;
    int runner = 0;  ///< The step that runs that loop, which is the first of its results.
  };

  Span<const Step> steps;
  Span<const int> results;
};

/// The kernel of each piece of a fused function that runs on a GPU.
struct DeviceKernel : Kernel {
  // For a loop.
  const DeviceBody* body = nullptr;
  Span<const int> results = {};  ///< Which one each output of the piece is.
};

constexpr bool has_body(const OpDef& def) {
  return def.device.kind == DeviceKind::Scan || def.device.kind == DeviceKind::WhileEach;
}

class RecurrenceWriter : SourceWriter {
 public:
  /// The inputs are on the piece's GPU, or are immediate.
  RecurrenceWriter(Assembler& assembler, const Piece& piece, std::vector<Stored> inputs,
                   std::vector<Stored> outputs)
      : assembler_(assembler),
        piece_(piece),
        kernel_(static_cast<const DeviceKernel&>(*piece.kernel)),
        inputs_(std::move(inputs)),
        outputs_(std::move(outputs)) {
    if (piece.def->device.kind != DeviceKind::Scan) return;
    const Dims& settings = piece.parameters[0];
    axis_ = settings[0];
    is_reversed_ = settings[1] != 0;
    sequences_ = static_cast<std::size_t>(settings[2]);
    states_ = static_cast<int>(settings[3]);
    length_ = inputs_[0].shape[normalized_axis(axis_, inputs_[0].shape.rank())];
  }

  void add() {
    bind();
    const Space lanes = Domain(loops_).elements;
    if (lanes.count() == 0) return;
    line("{");
    write_index_types(loops_.reaches_far() || lanes.count() >= long_count);
    line("const U lane = U(blockIdx.x) * ", threads,
         " + threadIdx.x;\nif (lane >= lane_count) return;\nint fault = 0;");
    for (std::size_t operand = 0; operand < loops_.operands.size(); ++operand)
      line("const auto r", operand, " = m", operand, offset("lane", lanes, operand), ";");
    for (std::size_t number = sequences_; number < inputs_.size(); ++number)
      line("auto a", number, " = ", argument(number), ";");
    sequences_ > 0 ? write_scan() : write_while(*kernel_.body, "");
    for (std::size_t number = 0; number < outputs_.size(); ++number) {
      if (!is_stepped(number)) line(output(number), " = a", sequences_ + kernel_.results[number], ";");
    }
    for (std::size_t number = 0; number < faults_.size(); ++number)
      line("if (fault == ", number + 1, ") *alarm", number, " = 1;");
    line("}");
    add_step(lanes.count());
  }

 private:
  static constexpr int threads = 128;

  bool is_stepped(std::size_t output) const { return sequences_ > 0 && kernel_.results[output] >= states_; }

  /// Takes the axis of the steps out of a tensor, and returns its stride.
  std::int64_t take_steps(Stored& tensor) const {
    const int axis = normalized_axis(axis_, tensor.shape.rank());
    const std::int64_t stride = tensor.strides[axis];
    for (Dims* values : {&tensor.shape, &tensor.strides}) *values = without_axes(*values, AxisSet{1} << axis);
    return stride;
  }

  /// Makes loops over the lanes, whose steps are the inputs and whose last operands are the outputs.
  void bind() {
    for (std::size_t number = 0; number < inputs_.size(); ++number) {
      step_strides_.push_back(number < sequences_ ? take_steps(inputs_[number]) : 0);
      broadcast_into(loops_.extents, inputs_[number].shape);
    }
    for (const Stored& input : inputs_) assembler_.read(loops_, input, piece_.device);
    for (std::size_t number = 0; number < outputs_.size(); ++number) {
      step_strides_.push_back(is_stepped(number) ? take_steps(outputs_[number]) : 0);
      Assembler::write(loops_, 0, outputs_[number]);
    }
  }

  static std::string element(std::size_t operand, std::int64_t step_stride) {
    return text("r", operand, step_stride != 0 ? text("[at * ", step_stride, "]") : "[0]");
  }

  std::string argument(std::size_t number) const {
    const Loops::Step& step = loops_.steps[number];
    return step.kind == Loops::Step::Kind::Load     ? element(step.number, step_strides_[number])
           : step.kind == Loops::Step::Kind::Passed ? passed(step.dtype, text("word", step.number))
                                                    : literal(step.dtype, step.number);
  }

  std::string output(std::size_t number) const {
    return element(loops_.operands.size() - outputs_.size() + number, step_strides_[inputs_.size() + number]);
  }

  void write_scan() {
    const DeviceBody& body = *kernel_.body;
    line("for (u64 step = 0; step < length && fault == 0; ++step) {\nconst i64 at = ",
         is_reversed_ ? "length - 1 - step;" : "step;");
    for (std::size_t number = 0; number < sequences_; ++number)
      line("const auto a", number, " = ", argument(number), ";");
    write_steps(body, "", 0, std::ssize(body.steps));
    for (int state = 0; state < states_; ++state)
      line("a", sequences_ + state, " = v", body.results[state], ";");
    for (std::size_t number = 0; number < outputs_.size(); ++number) {
      if (is_stepped(number)) line(output(number), " = v", body.results[kernel_.results[number]], ";");
    }
    line("}");
  }

  /// The first result is the condition. A fault ends the loop, which might otherwise never end.
  void write_while(const DeviceBody& body, const std::string& scope) {
    const std::ptrdiff_t tested =
        greater_of<std::ptrdiff_t>(body.results[0] + 1, std::ssize(body.results) - 1);
    line("while (fault == 0) {");
    write_steps(body, scope, 0, tested);
    line("if (!", scope, "v", body.results[0], ") break;");
    write_steps(body, scope, tested, std::ssize(body.steps));
    for (std::size_t state = 1; state < body.results.size(); ++state)
      line(scope, "a", state - 1, " = ", scope, "v", body.results[state], ";");
    line("}");
  }

  /// In each scope, `a0` is the first argument and `v0` the value of the first step.
  void write_steps(const DeviceBody& body, const std::string& scope, std::ptrdiff_t first,
                   std::ptrdiff_t end) {
    for (std::ptrdiff_t number = first; number < end; ++number) {
      const DeviceBody::Step& step = body.steps[number];
      const std::string name = text(scope, "v", number);
      if (step.inner != nullptr && step.runner == number) {
        for (std::size_t i = 0; i < step.operands.size(); ++i)
          line("auto ", name, "a", i, " = ", scope, "v", step.operands[i], ";");
        write_while(*step.inner, name);
      }
      const bool can_fail = step.fallible && step.inner == nullptr;
      if (can_fail) line("int ", name, "failed = 0;");
      line("const auto ", name, " = ", value_of(step, scope, can_fail ? text("&", name, "failed") : ""), ";");
      if (can_fail) line("if (", name, "failed) fault = ", number_of(step.def->device.fault), ";");
    }
  }

  static std::string value_of(const DeviceBody::Step& step, const std::string& scope,
                              const std::string& flag) {
    if (step.kind == OpKind::Input) return text(scope, "a", step.key);
    if (step.kind == OpKind::Constant) return literal(step.dtype, step.key);
    if (step.inner != nullptr) return text(scope, "v", step.runner, "a", step.result);
    require_device_kernel(*step.def, step.dtype);
    std::string call = text(map_function(*step.def, step.dtype, step.operands.size()), "({", flag, "}");
    for (const int operand : step.operands) call += text(", ", scope, "v", operand);
    return call + ")";
  }

  /// From 1 on.
  std::ptrdiff_t number_of(Fault fault) {
    if (std::ranges::count(faults_, fault) == 0) faults_.push_back(fault);
    return std::ranges::find(faults_, fault) - faults_.begin() + 1;
  }

  /// The parameters are written last, when the faults are known.
  void add_step(std::int64_t lanes) {
    const std::string body = std::exchange(out_, kernel_heading(threads));
    std::vector<Argument> arguments = loops_.memory;
    arguments.insert(arguments.end(), loops_.scalars.begin(), loops_.scalars.end());
    for (std::size_t number = 0; number < loops_.operands.size(); ++number)
      line(pointer_type(loops_.operands[number]), " __restrict__ m", number, ",");
    for (int word = 0; word < loops_.words; ++word) line("u64 word", word, ",");
    for (std::size_t number = 0; number < faults_.size(); ++number) {
      line("int* alarm", number, ",");
      arguments.push_back(assembler_.alarm(faults_[number]));
    }
    line("u64 lane_count, u64 length)");
    arguments.insert(arguments.end(), {{nullptr, lanes}, {nullptr, length_}});
    assembler_.add({piece_.device, assembler_.piece, std::move(arguments), out_ + body,
                    ceil_div<std::int64_t>(lanes, threads), threads});
  }

  Assembler& assembler_;
  const Piece& piece_;
  const DeviceKernel& kernel_;
  std::vector<Stored> inputs_;
  std::vector<Stored> outputs_;
  BoundLoops loops_;
  std::vector<std::int64_t> step_strides_;  ///< For each input, and then each output.
  std::vector<Fault> faults_;

  // For a scan.
  std::int64_t axis_ = 0;
  bool is_reversed_ = false;
  std::size_t sequences_ = 0;
  int states_ = 0;
  std::int64_t length_ = 0;
};

}  // namespace fuseflow::detail::gpu
