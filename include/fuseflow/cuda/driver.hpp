// What the backend needs of CUDA. runtime.hpp supplies it, and everything else here works without a toolkit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "fuseflow/core/device_form.hpp"
#include "fuseflow/core/memory.hpp"

struct CUstream_st;  // NOLINT(readability-identifier-naming): what a cudaStream_t points to.

namespace fuseflow::detail::gpu {

/// An address, a number or a scalar's bits, as a kernel's argument.
using Word = std::uint64_t;

inline Word word_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

inline std::byte* address_in(Word word) {
  return reinterpret_cast<std::byte*>(word);  // NOLINT(performance-no-int-to-ptr)
}

/// A compiled kernel, which lasts as long as the program.
using Function = const void*;

/// `batch` products of a `rows` x `depth` and a `depth` x `columns` matrix, into dense row-major ones. No
/// extent is 0. The arguments are the two factors and the result.
struct Product {
  struct Factor {
    bool is_column_major;
    std::int64_t leading;  ///< The stride of its outer axis.
    std::int64_t batch_stride;
  };

  DType dtype;
  std::int64_t batch, rows, depth, columns;
  Factor a, b;
  bool allow_tf32;
};

/// The arguments are the image, the filter and the output, whichever of them `kind` computes. Each is dense
/// and not empty, and its shape here has the channels second, whatever its layout in memory.
struct Convolution {
  DeviceKind kind;
  DType dtype;
  Dims image, filter, output;
  Dims padding, strides, dilations;  ///< For each spatial axis. Both ends are padded alike.
  bool channels_last;
  bool allow_tf32;
};

/// Work that was recorded once, to run many times.
class Replay {
 public:
  virtual ~Replay() = default;
  virtual void run() = 0;
};

class LibraryCall;

/// A stream of one GPU. Only `wait` blocks. It is for one thread at a time.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Copies between the GPU and the host's Heap.
  virtual void copy(std::byte* to, const std::byte* from, std::size_t bytes) = 0;
  virtual void launch(Function kernel, std::int64_t blocks, int threads, Span<Word> arguments) = 0;
  virtual void call(LibraryCall& library, Span<const Word> arguments) = 0;

  /// What `enqueue` asks of this queue is recorded, and not run.
  virtual std::unique_ptr<Replay> record(const std::function<void()>& enqueue) = 0;

  /// Work that is queued here from now on runs after all the work now queued on `earlier`. Neither may be
  /// captured.
  virtual void follow(Queue& earlier) = 0;

  /// Waits for all the queued work. The queue must not be captured.
  virtual void wait() = 0;

  /// Waits as `wait` does, but ignores failures, and does not wait during a capture.
  virtual void drain() noexcept = 0;

  /// Whether its owner is capturing it into a CUDA graph.
  virtual bool is_captured() noexcept = 0;
};

/// A call of cuBLAS or cuDNN.
class LibraryCall {
 public:
  virtual ~LibraryCall() = default;

  /// `Queue::call` calls this. The last argument is the workspace.
  virtual void run(Queue& queue, Span<const Word> arguments) = 0;

  std::int64_t workspace_bytes = 0;
};

/// Any thread may use it. Every failure is an Error.
class Driver {
 public:
  /// How many GPUs there are. If there is no driver, `problem` says so.
  virtual int count(std::string& problem) = 0;
  virtual int multiprocessors(int gpu) = 0;

  /// The GPU whose memory this is, or `on_host`.
  virtual int locate(const void* address) = 0;

  /// The heap of `on_host` has memory that every GPU can access. Ask for that after opening a queue.
  virtual Heap& heap(int device) = 0;

  /// Opens a queue on `stream` if it is given, and otherwise on a stream of its own, which follows the
  /// default stream.
  virtual std::unique_ptr<Queue> open(int gpu, CUstream_st* const* stream) = 0;

  /// The kernels of `source` that `kernel_name` gives for 0 up to `count`.
  virtual std::vector<Function> compile(int gpu, const std::string& source, int count) = 0;

  virtual std::unique_ptr<LibraryCall> plan(int gpu, const Product& product) = 0;

  /// Returns null if the library does not support this layout.
  virtual std::unique_ptr<LibraryCall> plan(int gpu, const Convolution& convolution) = 0;

 protected:
  ~Driver() = default;
};

inline std::string kernel_name(int number) { return text("fuseflow_", number); }

}  // namespace fuseflow::detail::gpu
