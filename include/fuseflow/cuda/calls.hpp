// The steps of the ops that have loops of their own, by their DeviceKind.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "fuseflow/cuda/assembler.hpp"
#include "fuseflow/cuda/call_source.hpp"
#include "fuseflow/cuda/products.hpp"
#include "fuseflow/cuda/running.hpp"
#include "fuseflow/kernel/random.hpp"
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
        return ProductAssembler(out_, piece_, inputs_, result_).multiply();
      case DeviceKind::Einsum:
        return ProductAssembler(out_, piece_, inputs_, result_).einsum();
      case DeviceKind::RunningSum:
      case DeviceKind::RunningProduct:
        return accumulate();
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
  /// A scatter adds its terms one by one, so a float's total would drift wherever many of them may meet.
  DType dtype_of_totals() const {
    constexpr std::int64_t few_terms = 64;
    bool has_indices = false;
    bool may_crowd = false;
    for (const Stored& input : inputs_) {
      has_indices |= is_integer(input.dtype);
      may_crowd |= is_integer(input.dtype) && input.shape.num_elements() > few_terms;
    }
    for (int axis = 0; axis < result_.shape.rank() && !has_indices; ++axis)
      may_crowd |= inputs_[0].shape[axis] >= 2 * result_.shape[axis];
    // An update in place applies its terms in order, as the CPU does.
    if (!may_crowd || piece_.def->call.overwrites) return result_.dtype;
    return result_.dtype == DType::Float32     ? DType::Float64
           : result_.dtype == DType::Complex64 ? DType::Complex128
                                               : result_.dtype;
  }

  Stored generate() {
    const DeviceForm& form = piece_.def->device;
    const bool scatters = form.kind == DeviceKind::Scatter;
    const std::int64_t count = (scatters ? inputs_[0] : result_).shape.num_elements();
    const DType totals = scatters ? dtype_of_totals() : result_.dtype;
    const bool widens = totals != result_.dtype;
    const Stored written = widens ? out_.temporary(device_, totals, result_.shape) : result_;
    if (scatters) out_.clear(written);
    if (count == 0) return result_;
    Step step{device_, out_.piece, {}, {}, ceil_div<std::int64_t>(count, call_threads), call_threads};
    std::vector<RawView> tensors;
    inputs_.push_back(written);
    for (const Stored& tensor : inputs_) {
      tensors.push_back(tensor.at(0));
      step.arguments.push_back(out_.dense(tensor).argument());
      step.arguments.push_back({nullptr, tensor.shape.rank() > 0 ? tensor.shape[0] : 1});
    }
    if (form.kind == DeviceKind::Draw) step.arguments.push_back(random_key().argument());
    if (form.fault != nullptr) step.arguments.push_back(out_.alarm(form.fault));
    step.source = call_source(piece_, tensors);
    out_.add(std::move(step));
    return widens ? out_.copy(written, result_) : result_;
  }

  Stored accumulate() {
    const Span<const Dims> given = piece_.parameters;
    const Accumulation totals{normalized_axis(given[0][0], result_.shape.rank()),
                              piece_.def->device.kind == DeviceKind::RunningProduct, given[1][0] != 0,
                              given[2][0] != 0};
    totals.add(out_, out_.dense(inputs_[0]), result_);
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
