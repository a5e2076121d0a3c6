// An op that prints its input as it runs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string_view>

#include "fuseflow/graph/builder.hpp"

#if FUSEFLOW_DEFINITIONS
#include "fuseflow/graph/proto_writer.hpp"
#include "fuseflow/kernel/copy.hpp"
#endif

namespace fuseflow {

struct PrintOptions {
  std::string_view name = {};
  std::int64_t summarize = 3;  ///< The most elements to print; -1 for all.
};

namespace detail {

FUSEFLOW_API Fault print_and_copy(const Call& call);

/// Its operands are the value and the message's bytes.
struct PrintOp : OpBase {
  static constexpr std::string_view type = "Print";
  static constexpr OpKind kind = OpKind::Call;
  static constexpr bool stateful = true;
  static constexpr std::array parameters{Parameter{"summarize", Parameter::Form::IntAttr}};

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.inputs[1].has_rank() && args.inputs[1].rank() != 1) return "the message must be a vector";
    return args.inputs[0];
  }

  template <class...>
  static Fault run(const Call& call) {
    return print_and_copy(call);
  }

  static void backward(auto& b) { b.set(0, b.dy()); }
};

#if FUSEFLOW_DEFINITIONS

/// Gathers text, so that a short line is one write and lines from different threads do not mix.
class ErrorLine {
 public:
  Sink sink() {
    return {this, [](void* self, std::string_view text) { static_cast<ErrorLine*>(self)->append(text); }};
  }

 private:
  void append(std::string_view text) {
    for (const char c : text) {
      buffer_[size_++] = c;
      if (size_ == sizeof buffer_ || c == '\n') std::fwrite(buffer_, 1, std::exchange(size_, 0), stderr);
    }
  }

  char buffer_[1024];
  std::size_t size_ = 0;
};

FUSEFLOW_API Fault print_and_copy(const Call& call) {
  const RawView& values = call.output;
  const RawView& message = call.inputs[1];
  copy_elements(call.inputs[0], values);

  ErrorLine gathered;
  Sink line = gathered.sink();
  for_each_offset(message.shape, message.strides,
                  [&](std::int64_t at) { line(std::string_view(message.as<char>() + at, 1)); });
  const std::int64_t count = values.shape.num_elements();
  const std::int64_t most = call.parameters[0][0];
  const std::int64_t shown = most < 0 ? count : lesser(most, count);
  line("[");
  for (std::int64_t i = 0; i < shown; ++i) {
    if (i > 0) line(" ");
    line(ElementText{values.dtype, values.data + i * dtype_size(values.dtype)});
  }
  line(shown < count ? "...]\n" : "]\n");
  return nullptr;
}

#endif

}  // namespace detail

/// `x`. Each run that needs the result writes `message[1 2 3...]` to standard error, unless `x` is empty.
template <class T, class S>
Tensor<T, S> print(const Tensor<T, S>& x, std::string_view message = {}, PrintOptions options = {}) {
  using namespace detail;
  const Dims length{static_cast<std::int64_t>(message.size())};
  const Dims summarize{options.summarize};
  const OpInput inputs[] = {op_input(x),
                            {.literal = message.data(),
                             .literal_dtype = DType::UInt8,
                             .literal_shape = &length,
                             .literal_name = "message"}};
  const TypedOp& op = typed_op<Signature<PrintOp, T, T, std::uint8_t>>;
  return {Unchecked{}, add_op({op, {options.name, PrintOp::type}, inputs, {&summarize, 1}})};
}

}  // namespace fuseflow
