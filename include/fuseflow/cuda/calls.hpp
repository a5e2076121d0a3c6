// The steps of the ops that have loops of their own, by their DeviceKind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "fuseflow/cuda/assembler.hpp"
#include "fuseflow/cuda/call_source.hpp"
#include "fuseflow/kernel/random.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/ops/reduce.hpp"
#include "fuseflow/ops/slice.hpp"

namespace fuseflow::detail::gpu {

/// Adds one Call. Its operands are on its GPU, and its result is dense, not empty and apart from them.
class CallAssembler {
 public:
  CallAssembler(Assembler& assembler, const Piece& piece, std::vector<Stored> inputs, const Stored& result)
      : out_(assembler), piece_(piece), inputs_(std::move(inputs)), result_(result), device_(piece.device) {}

  /// Returns where the result is stored, which may differ from the place that was given.
  Stored add() {
    switch (piece_.def->device.kind) {
      case DeviceKind::Concat:
      case DeviceKind::Stack:
        return join();
      case DeviceKind::PlaceSlice:
        return place_slice();
      case DeviceKind::Product:
        return multiply();
      case DeviceKind::Convolution:
        return convolve(inputs_[0], inputs_[1], result_);
      case DeviceKind::ConvolutionInputGrad:
        return convolve(result_, inputs_[0], inputs_[1]);
      case DeviceKind::ConvolutionFilterGrad:
        return convolve(inputs_[0], result_, inputs_[1]);
      default:
        return generate();
    }
  }

 private:
  Stored generate() {
    const DeviceForm& form = piece_.def->device;
    const std::int64_t count = (form.kind == DeviceKind::Scatter ? inputs_[0] : result_).shape.num_elements();
    if (form.kind == DeviceKind::Scatter) out_.clear(result_);
    if (count == 0) return result_;
    Step step{device_, out_.piece, {}, {}, ceil_div<std::int64_t>(count, call_threads), call_threads};
    std::vector<RawView> tensors;
    inputs_.push_back(result_);
    for (const Stored& tensor : inputs_) {
      tensors.push_back(tensor.at(0));
      step.arguments.push_back(out_.dense(tensor).argument());
      step.arguments.push_back({nullptr, tensor.shape.rank() > 0 ? tensor.shape[0] : 1});
    }
    if (form.kind == DeviceKind::Draw) step.arguments.push_back(random_key().argument());
    if (form.fault != nullptr) step.arguments.push_back(out_.alarm());
    step.source = call_source(piece_, tensors);
    out_.add(std::move(step));
    return result_;
  }

  /// The key is uploaded like a feed, so that a replay draws new numbers.
  Stored random_key() {
    const Stored key = out_.temporary(on_host, DType::UInt32, {4});
    Step step{on_host, Piece::unused, {key.argument()}};
    step.on_host = [&piece = piece_](Span<const Word> words) {
      const RandomStream stream(static_cast<std::uint64_t>(piece.parameters[1][0]),
                                static_cast<std::uint64_t>(piece.parameters[2][0]), piece.draw);
      std::memcpy(address_in(words[0]), stream.key().data(), sizeof(RandomBlock));
      return Outcome{};
    };
    out_.add_first(std::move(step));
    return out_.moved(key, device_);
  }

  Stored join() {
    const bool stacks = piece_.def->device.kind == DeviceKind::Stack;
    const int axis = normalized_axis(piece_.parameters[0][0], result_.shape.rank());
    Stored part = result_;
    if (stacks) part.strides = without_axes(part.strides, AxisSet{1} << axis);
    for (const Stored& input : inputs_) {
      part.shape = input.shape;
      out_.copy(input, part);
      part.offset += (stacks ? 1 : input.shape[axis]) * result_.strides[axis] * dtype_size(part.dtype);
    }
    return result_;
  }

  Stored place_slice() {
    inputs_.size() == 1 ? out_.clear(result_) : out_.copy(inputs_[0], result_);
    const OpArguments arguments{{&result_.shape, 1}, piece_.parameters};
    Layout layout{0, result_.strides};
    StridedSliceOp::restride(arguments, layout);
    out_.copy(inputs_.back(), {result_.block, result_.offset + layout.offset * dtype_size(result_.dtype),
                               result_.dtype, StridedSliceOp::shape(arguments).shape, layout.strides});
    return result_;
  }

  /// An operand as a stack of matrices with the result's batch axes.
  Stored factor(std::size_t number) const {
    Stored stack = inputs_[number];
    const int last = result_.shape.rank() - 1;
    const Dims matrix = matrix_axes(stack.shape, false);
    stack.strides = spread_strides(stack.shape, stack.strides, last + 1);
    stack.shape = joined_shape(batch_axes(result_.shape), matrix).shape;
    if (piece_.parameters[number][0] == 0) return stack;
    std::swap(stack.shape[last - 1], stack.shape[last]);
    std::swap(stack.strides[last - 1], stack.strides[last]);
    return stack;
  }

  /// How cuBLAS can read the matrices in place, if it can.
  static std::optional<Product::Factor> layout_of(const Stored& stack) {
    const int last = stack.shape.rank() - 1;
    std::int64_t batch_stride = 0;
    std::int64_t batch = 1;
    for (int axis = last - 2; axis >= 0; batch *= stack.shape[axis--]) {
      if (stack.shape[axis] == 1) continue;
      if (batch == 1) batch_stride = stack.strides[axis];
      if (batch_stride < 0 || stack.strides[axis] != batch_stride * batch) return {};
    }
    for (const int inner : {last, last - 1}) {
      const int outer = 2 * last - 1 - inner;
      const std::int64_t leading = stack.shape[outer] == 1 ? stack.shape[inner] : stack.strides[outer];
      if ((stack.shape[inner] == 1 || stack.strides[inner] == 1) && leading >= stack.shape[inner])
        return Product::Factor{inner != last, leading, batch_stride};
    }
    return {};
  }

  Stored multiply() {
    Stored a = factor(0);
    Stored b = factor(1);
    const int last = result_.shape.rank() - 1;
    if (a.shape[last] == 0) return out_.clear(result_);
    if (is_integer(result_.dtype)) return multiply_by_loops(a, b);
    if (!layout_of(a)) a = out_.dense(a);
    if (!layout_of(b)) b = out_.dense(b);
    Product product{result_.dtype,     batch_axes(result_.shape).num_elements(),
                    a.shape[last - 1], a.shape[last],
                    b.shape[last],     *layout_of(a),
                    *layout_of(b),     out_.settings.allow_tf32};
    if (product.b.batch_stride == 0 && a.is_dense()) {
      product.rows *= std::exchange(product.batch, 1);
      product.a = {false, product.depth, 0};
    }
    out_.add_library_call(out_.driver.plan(device_, product), device_,
                          {a.argument(), b.argument(), result_.argument()});
    return result_;
  }

  /// cuBLAS has no products of integers.
  Stored multiply_by_loops(const Stored& a, const Stored& b) {
    using enum Loops::Step::Kind;
    const int depth = result_.shape.rank();
    if (depth == max_rank)
      fail(Code::Unimplemented, "a GPU's product of integers may have at most ", max_rank - 1, " axes");
    BoundLoops loops;
    loops.extents = with_inserted(result_.shape, depth, a.shape[depth - 1]);
    loops.reduced = AxisSet{1} << depth;
    Dims b_strides = with_inserted(b.strides, depth, b.strides[depth - 2]);
    b_strides[depth - 2] = 0;
    const std::vector factors{out_.read(loops, a, with_inserted(a.strides, depth - 1, 0), device_),
                              out_.read(loops, b, b_strides, device_)};
    const int terms = loops.add({Map, a.dtype, 0, &op_def<MulOp>, factors});
    Assembler::write(loops, loops.add({Reduce, a.dtype, 0, &op_def<SumOp>, {terms}}), result_,
                     with_inserted(result_.strides, depth, 0));
    out_.add_loops(loops, device_);
    return result_;
  }

  /// The same elements, with axis `from` moved to place `to`.
  static Stored with_axis_moved(Stored tensor, int from, int to) {
    for (Dims* values : {&tensor.shape, &tensor.strides})
      *values = with_inserted(without_axes(*values, AxisSet{1} << from), to, (*values)[from]);
    return tensor;
  }

  /// Memory for a tensor whose channels are its second axis, in cuDNN's layout.
  Stored laid_out(const Dims& shape, bool channels_last) const {
    const int place = channels_last ? shape.rank() - 1 : 1;
    const Dims in_memory = with_inserted(without_axes(shape, 2), place, shape[1]);
    return with_axis_moved(out_.temporary(device_, result_.dtype, in_memory), place, 1);
  }

  static bool is_laid_out(const Stored& tensor, bool channels_last) {
    return with_axis_moved(tensor, 1, channels_last ? tensor.shape.rank() - 1 : 1).is_dense() &&
           alignment_of(tensor) == vector_bytes;
  }

  /// One of the three arguments is the result.
  Stored convolve(Stored image, Stored filter, Stored output) {
    if (image.bytes() == 0 || filter.bytes() == 0 || output.bytes() == 0) return out_.clear(result_);
    const DeviceKind kind = piece_.def->device.kind;
    const int last = image.shape.rank() - 1;
    const WindowRule window(last - 1, piece_.def->parameters, piece_.parameters, image.shape, &filter.shape);
    image = with_axis_moved(image, window.channel_axis(), 1);
    output = with_axis_moved(output, window.channel_axis(), 1);
    if (output.shape[1] != filter.shape[last]) {  // Depthwise: each channel is a group.
      filter = out_.dense(filter);
      filter.shape[last - 1] = 1;
      filter.shape[last] = output.shape[1];
    }
    filter = with_axis_moved(with_axis_moved(filter, last, 0), last, 1);

    Convolution wanted{kind,  result_.dtype,           image.shape, filter.shape, output.shape, {}, {}, {},
                       false, out_.settings.allow_tf32};
    const Dims margins = describe_window(window, wanted);
    std::shared_ptr<LibraryCall> call;
    for (const bool channels_last : {!window.channels_first, window.channels_first}) {
      if (call != nullptr) break;
      wanted.channels_last = channels_last;
      call = out_.driver.plan(device_, wanted);
    }
    if (call == nullptr)
      fail(Code::Unimplemented, "cuDNN has no ", piece_.def->type, " for images of shape ", image.shape);

    const bool is_padded = wanted.image != image.shape;
    const std::size_t written = kind == DeviceKind::ConvolutionInputGrad    ? 0
                                : kind == DeviceKind::ConvolutionFilterGrad ? 1
                                                                            : 2;
    const Stored given[] = {image, filter, output};
    std::vector<Argument> arguments;
    Stored computed;
    for (std::size_t i = 0; i < 3; ++i) {
      const bool pads = i == 0 && is_padded;
      const bool stays = !pads && is_laid_out(given[i], wanted.channels_last);
      const Stored whole =
          stays ? given[i] : laid_out(pads ? wanted.image : given[i].shape, wanted.channels_last);
      Stored inside = whole;
      inside.shape = given[i].shape;
      for (int axis = 2; axis <= last && pads; ++axis)
        inside.offset += margins[axis - 2] * whole.strides[axis] * dtype_size(whole.dtype);
      if (i == written) computed = inside;
      if (i != written && pads) out_.clear(whole);
      if (i != written && !stays) out_.copy(given[i], inside);
      arguments.push_back(whole.argument());
    }
    out_.add_library_call(std::move(call), device_, std::move(arguments));
    if (written != 1) return with_axis_moved(computed, 1, window.channel_axis());
    if (computed.block != result_.block) out_.copy(computed, filter);
    return result_;
  }

  /// cuDNN pads both ends of an axis alike, so any other padding goes into a copy of the image. Returns how
  /// much of that comes first.
  static Dims describe_window(const WindowRule& window, Convolution& wanted) {
    Dims margins;
    for (int i = 0; i < window.spatial; ++i) {
      const Window::Axis& axis = window.axes[3 - window.spatial + i];
      const std::int64_t reach = (axis.size - 1) * axis.dilation + 1;
      const std::int64_t needed = (axis.output - 1) * axis.stride + reach;
      const std::int64_t spare = axis.input + 2 * axis.before - needed;
      const bool is_even = spare >= 0 && spare < axis.stride && axis.before < reach;
      if (!is_even) wanted.image[2 + i] = greater_of(needed, axis.before + axis.input);
      margins.push_back(is_even ? 0 : axis.before);
      wanted.padding.push_back(is_even ? axis.before : 0);
      wanted.strides.push_back(axis.stride);
      wanted.dilations.push_back(axis.dilation);
    }
    return margins;
  }

  Assembler& out_;
  const Piece& piece_;
  std::vector<Stored> inputs_;
  Stored result_;
  int device_;
};

}  // namespace fuseflow::detail::gpu
