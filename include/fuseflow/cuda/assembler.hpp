// Adds steps to a Program: kernels, and the copies that move a tensor to another device or layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/cuda/loop_source.hpp"
#include "fuseflow/cuda/stencil_source.hpp"
#include "fuseflow/kernel/copy.hpp"
#include "fuseflow/ops/cast.hpp"

namespace fuseflow::detail::gpu {

struct Settings {
  bool allow_tf32 = false;

  /// Whether the host's scalars are passed to kernels, and not copied. A replay would not see them change.
  bool passes_scalars = false;
};

/// A plan's constants on the GPUs, by their address, size and GPU.
using Constants = std::map<std::tuple<const std::byte*, std::int64_t, int>, Buffer>;

/// `strides` for a tensor of `shape` that is broadcast to `rank` axes.
inline Dims spread_strides(const Dims& shape, const Dims& strides, int rank) {
  Dims spread = Dims::filled(rank, 0);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    // An empty tensor must seem to move along its empty axis, or it would be read as a scalar is.
    spread[axis + rank - shape.rank()] = shape[axis] == 1 ? 0 : shape[axis] == 0 ? 1 : strides[axis];
  }
  return spread;
}

inline int alignment_of(const Stored& tensor) {
  const Word address = word_of(tensor.block->address()) + static_cast<Word>(tensor.offset);
  return 1 << std::countr_zero(address | vector_bytes);
}

class Assembler {
 public:
  Assembler(Program& program, Driver& gpus, Constants& constants, Settings chosen)
      : driver(gpus), settings(chosen), program_(program), constants_(constants) {}

  Stored external(const Value& value, int device) {
    return {&program_.blocks.emplace_back(Block{device, -1, &value}), 0, value.dtype, value.shape,
            value.strides};
  }

  Stored temporary(int device, DType dtype, const Dims& shape) {
    const std::int64_t bytes = dense_bytes(dtype, shape);
    if (bytes < 0) fail(Code::ResourceExhausted, "out of memory for a ", dtype, " array of shape ", shape);
    return {&program_.blocks.emplace_back(Block{device, bytes}), 0, dtype, shape, row_major_strides(shape)};
  }

  Argument scratch(int device, std::int64_t bytes) {
    return {&program_.blocks.emplace_back(Block{device, bytes, nullptr, nullptr, true})};
  }

  /// Returns a flag that the current piece sets if it fails.
  Argument alarm(Fault fault) {
    program_.alarms.push_back({&program_.blocks.emplace_back(Block{on_host, sizeof(int)}), piece, fault});
    return {program_.alarms.back().flag};
  }

  void add(Step step) { steps_.push_back(std::move(step)); }

  /// Adds work on the host that depends on no other step, and so need not wait for a GPU.
  void add_first(Step step) { first_steps_.push_back(std::move(step)); }

  /// Whether all its elements are one scalar that the caller has on the host.
  static bool is_host_scalar(const Stored& tensor) {
    const Value* source = tensor.block->external;
    return tensor.device() == on_host && source != nullptr && source->shape.num_elements() == 1;
  }

  /// The tensor itself if it is on that device, and otherwise a copy.
  Stored moved(const Stored& tensor, int device) {
    if (tensor.device() == device) return tensor;
    if (tensor.bytes() == 0) return temporary(device, tensor.dtype, tensor.shape);
    if (tensor.device() != on_host) return moved(transferred(dense(tensor), on_host), device);
    if (is_host_scalar(tensor) && tensor.shape.rank() > 0) {
      Stored one = moved({tensor.block, 0, tensor.dtype}, device);
      return {one.block, 0, tensor.dtype, tensor.shape, Dims::filled(tensor.shape.rank(), 0)};
    }
    const Value* source = tensor.block->external;
    if (source == nullptr) return transferred(dense(tensor), device);
    if (source->lasts != Lasts::OneRun) return uploaded_now(tensor, *source, device);
    if (is_immediate(tensor)) return copy(tensor, temporary(device, tensor.dtype, tensor.shape));
    const Stored staged = temporary(on_host, tensor.dtype, tensor.shape);
    add_first(host_copy(tensor, staged));
    return transferred(staged, device);
  }

  Stored dense(const Stored& tensor) {
    return tensor.is_dense() ? tensor : copy(tensor, temporary(tensor.device(), tensor.dtype, tensor.shape));
  }

  /// Copies within one device, or from a scalar on the host. `from` is broadcast to the shape of `to`, and on
  /// a GPU is cast to its dtype.
  Stored copy(const Stored& from, const Stored& to) {
    if (to.bytes() == 0) return to;
    if (to.device() == on_host) {
      add(host_copy(from, to));
    } else if (type_name(to.dtype).empty()) {
      if (!from.is_dense() || !to.is_dense())
        fail(Code::Unimplemented, "a ", to.dtype, " tensor in a GPU's memory must be dense and row-major");
      add_transfer(moved(from, to.device()), to);
    } else {
      BoundLoops loops;
      loops.extents = to.shape;
      const int value = read(loops, from, to.device());
      write(loops,
            from.dtype == to.dtype
                ? value
                : loops.add({Loops::Step::Kind::Map, to.dtype, 0, &op_def<CastOp>, {value}}),
            to);
      add_loops(loops, to.device());
    }
    return to;
  }

  Stored clear(const Stored& tensor) {
    BoundLoops loops;
    loops.extents = tensor.shape;
    write(loops, loops.add({Loops::Step::Kind::Literal, tensor.dtype}), tensor);
    add_loops(loops, tensor.device());
    return tensor;
  }

  /// Whether a kernel can have a tensor's value without a copy of it.
  bool is_immediate(const Stored& tensor) const {
    return is_host_scalar(tensor) && std::cmp_less_equal(dtype_size(tensor.dtype), sizeof(Word)) &&
           (tensor.block->external->lasts == Lasts::AllRuns || settings.passes_scalars);
  }

  /// The step that gives a tensor's elements, which has these strides over the loops' domain.
  int read(BoundLoops& loops, const Stored& tensor, const Dims& strides, int device) {
    using enum Loops::Step::Kind;
    if (is_immediate(tensor)) {
      const Argument scalar{tensor.block, 0, dtype_size(tensor.dtype)};
      if (tensor.block->external->lasts == Lasts::AllRuns)
        return loops.add({Literal, tensor.dtype, scalar.word()});
      loops.scalars.push_back(scalar);
      return loops.add({Passed, tensor.dtype, static_cast<std::uint64_t>(loops.words++)});
    }
    const Stored local = is_host_scalar(tensor) ? moved(tensor, device) : tensor;
    loops.operands.push_back({local.dtype, strides, alignment_of(local)});
    loops.memory.push_back(local.argument());
    return loops.add({Load, local.dtype, loops.operands.size() - 1});
  }

  int read(BoundLoops& loops, const Stored& tensor, int device) {
    return read(loops, tensor, spread_strides(tensor.shape, tensor.strides, loops.extents.rank()), device);
  }

  static void write(BoundLoops& loops, int step, const Stored& tensor, const Dims& strides) {
    loops.operands.push_back({tensor.dtype, strides, alignment_of(tensor), step});
    loops.memory.push_back(tensor.argument());
  }

  static void write(BoundLoops& loops, int step, const Stored& tensor) {
    write(loops, step, tensor, spread_strides(tensor.shape, tensor.strides, loops.extents.rank()));
  }

  void add_loops(const BoundLoops& loops, int device) {
    LoopWriter writer(loops, driver.multiprocessors(device));
    std::vector<Argument> shared = loops.memory;
    shared.insert(shared.end(), loops.scalars.begin(), loops.scalars.end());
    for (const std::int64_t bytes : writer.partial_bytes()) shared.push_back(scratch(device, bytes));
    shared.insert(shared.end(), loops.flags.begin(), loops.flags.end());
    for (LoopKernel& kernel : writer.kernels()) {
      Step step{device, piece, shared, std::move(kernel.source), kernel.blocks, kernel.threads};
      for (const std::int64_t number : kernel.numbers) step.arguments.push_back({nullptr, number});
      if (!loops.reduces() && loops.alarms == 0) step.map = std::make_shared<BoundLoops>(loops);
      add(std::move(step));
    }
  }

  void add_library_call(std::shared_ptr<LibraryCall> call, int device, std::vector<Argument> arguments) {
    arguments.push_back(scratch(device, call->workspace_bytes));
    Step step{device, piece, std::move(arguments)};
    step.on_gpu = [call = std::move(call)](Queue& queue, Span<const Word> words) {
      queue.call(*call, words);
    };
    add(std::move(step));
  }

  void finish(bool fuses) {
    if (fuses) join_stencils(steps_);
    program_.steps = std::move(first_steps_);
    std::ranges::move(steps_, std::back_inserter(program_.steps));
  }

  Driver& driver;
  const Settings settings;
  int piece = Piece::unused;  ///< The one whose steps are being added.

 private:
  static Step host_copy(const Stored& from, const Stored& to) {
    Step step{on_host, Piece::unused, {from.argument(), to.argument()}};
    step.on_host = [from, to](Span<const Word> words) {
      copy_elements(from.at(words[0]), to.at(words[1]));
      return Outcome{};
    };
    return step;
  }

  void add_transfer(const Stored& from, const Stored& to) {
    Step step{greater_of(from.device(), to.device()), Piece::unused, {from.argument(), to.argument()}};
    step.on_gpu = [bytes = static_cast<std::size_t>(to.bytes())](Queue& queue, Span<const Word> words) {
      queue.copy(address_in(words[1]), address_in(words[0]), bytes);
    };
    add(std::move(step));
  }

  /// Copies a dense tensor between a GPU and a temporary on the host.
  Stored transferred(const Stored& tensor, int device) {
    const Stored copy = temporary(device, tensor.dtype, tensor.shape);
    add_transfer(tensor, copy);
    return copy;
  }

  /// `tensor` is a view of `source`, which is dense.
  Stored uploaded_now(Stored tensor, const Value& source, int device) {
    const std::int64_t bytes = dense_bytes(source.dtype, source.shape);
    Buffer& copy = source.lasts == Lasts::AllRuns ? constants_[{source.data, bytes, device}]
                                                  : program_.settled.emplace_back();
    if (copy.data() == nullptr) {
      Buffer filled(static_cast<std::size_t>(bytes), driver.heap(device));
      driver.heap(device).copy(filled.data(), source.data, filled.size());
      copy = std::move(filled);
    }
    tensor.block = &program_.blocks.emplace_back(Block{device, -1, nullptr, copy.data()});
    return tensor;
  }

  Program& program_;
  Constants& constants_;
  std::vector<Step> first_steps_;
  std::vector<Step> steps_;
};

}  // namespace fuseflow::detail::gpu
