// Streams and graphs of the CUDA runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "fuseflow/cuda/context.hpp"
#include "fuseflow/cuda/driver.hpp"

namespace fuseflow::detail::gpu {

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

inline OwnedStream new_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "create a stream");
  return OwnedStream(stream);
}

/// A kernel with its sizes and arguments, as CUDA takes them. It lasts until the next one is described.
class KernelLaunch {
 public:
  cudaKernelNodeParams describe(Function kernel, std::int64_t blocks, int threads, Span<Word> arguments) {
    if (blocks > (std::numeric_limits<int>::max)())
      fail(Code::ResourceExhausted, "a kernel would need ", blocks, " blocks");
    pointers_.resize(arguments.size());
    for (std::size_t i = 0; i < pointers_.size(); ++i) pointers_[i] = &arguments[i];
    return {const_cast<void*>(kernel),
            dim3(static_cast<unsigned>(blocks)),
            dim3(static_cast<unsigned>(threads)),
            0,
            pointers_.data(),
            nullptr};
  }

 private:
  std::vector<void*> pointers_;
};

/// Kernels and copies as CUDA graphs, with the calls of libraries between them.
///
/// The graphs are built node by node. Capturing a stream would take in the libraries' calls too, but while it
/// lasted, cudaDeviceSynchronize would fail on every other thread of the program.
class GraphReplay final : public Replay {
 public:
  GraphReplay(const Context& context, Queue& queue, cudaStream_t stream)
      : context_(context), queue_(queue), stream_(stream) {}

  ~GraphReplay() override {
    const OnGpuBesideCaptures current(context_);
    graph_.reset();
    parts_.clear();
  }

  void add_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    add_node(cudaGraphAddMemcpyNode1D, to, from, bytes, cudaMemcpyDefault);
  }

  void add_kernel(const cudaKernelNodeParams& kernel) { add_node(cudaGraphAddKernelNode, &kernel); }

  void add_call(LibraryCall& library, Span<const Word> arguments) {
    end_graph();
    parts_.push_back({nullptr, &library, {arguments.begin(), arguments.end()}});
  }

  void end_graph() {
    if (graph_ == nullptr) return;
    cudaGraphExec_t made = nullptr;
    check(cudaGraphInstantiate(&made, graph_.get(), 0), "instantiate a graph");
    parts_.push_back({Executable(made), nullptr, {}});
    graph_.reset();
    last_node_ = nullptr;
  }

  void run() override {
    const OnGpu current(context_);
    for (const Part& part : parts_) {
      part.library != nullptr ? part.library->run(queue_, part.arguments)
                              : check(cudaGraphLaunch(part.graph.get(), stream_), "launch a graph");
    }
  }

 private:
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  /// A graph, or a library's call.
  struct Part {
    Executable graph;
    LibraryCall* library;
    std::vector<Word> arguments;
  };

  /// The new node runs after the previous one.
  void add_node(auto add, auto... details) {
    if (graph_ == nullptr) {
      cudaGraph_t made = nullptr;
      check(cudaGraphCreate(&made, 0), "begin a graph");
      graph_.reset(made);
    }
    cudaGraphNode_t before = last_node_;
    const bool is_first = before == nullptr;
    check(add(&last_node_, graph_.get(), is_first ? nullptr : &before, is_first ? 0 : 1, details...),
          "build a graph");
  }

  Context context_;
  Queue& queue_;
  cudaStream_t stream_;
  std::vector<Part> parts_;
  Owned<cudaGraph_t, cudaGraphDestroy> graph_;  ///< The one that is being built.
  cudaGraphNode_t last_node_ = nullptr;
};

class CudaQueue final : public Queue {
 public:
  CudaQueue(const Context& context, const cudaStream_t* lent) : context_(context) {
    const OnGpu current(context_);
    if (lent == nullptr) own_ = new_stream(cudaStreamDefault);
    stream_ = lent != nullptr ? *lent : own_.get();
  }

  ~CudaQueue() override {
    const OnGpu current(context_);
    own_.reset();
  }

  cudaStream_t stream() const { return stream_; }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (recording_ != nullptr) return recording_->add_copy(to, from, bytes);
    const OnGpu current(context_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "copy a tensor");
  }

  void launch(Function kernel, std::int64_t blocks, int threads, Span<Word> arguments) override {
    const cudaKernelNodeParams wanted = launch_.describe(kernel, blocks, threads, arguments);
    if (recording_ != nullptr) return recording_->add_kernel(wanted);
    const OnGpu current(context_);
    check(cudaLaunchKernel(kernel, wanted.gridDim, wanted.blockDim, wanted.kernelParams, 0, stream_),
          "launch a kernel");
  }

  void call(LibraryCall& library, Span<const Word> arguments) override {
    recording_ != nullptr ? recording_->add_call(library, arguments) : library.run(*this, arguments);
  }

  std::unique_ptr<Replay> record(const std::function<void()>& enqueue) override {
    const OnGpuBesideCaptures current(context_);
    auto replay = std::make_unique<GraphReplay>(context_, *this, stream_);
    recording_ = replay.get();
    const std::unique_ptr<CudaQueue, void (*)(CudaQueue*)> even_if_it_throws(
        this, [](CudaQueue* self) { self->recording_ = nullptr; });
    enqueue();
    replay->end_graph();
    return replay;
  }

  void follow(Queue& earlier) override {
    const auto& other = static_cast<CudaQueue&>(earlier);
    const char* const action = "order two streams";
    const OnGpu there(other.context_);
    cudaEvent_t made = nullptr;
    check(cudaEventCreateWithFlags(&made, cudaEventDisableTiming), action);
    const Owned<cudaEvent_t, cudaEventDestroy> event(made);
    check(cudaEventRecord(made, other.stream_), action);
    const OnGpu here(context_);
    check(cudaStreamWaitEvent(stream_, made), action);
  }

  void wait() override {
    const OnGpuBesideCaptures current(context_);
    check(cudaStreamSynchronize(stream_), "finish a GPU's work");
  }

  void drain() noexcept override {
    const OnGpuBesideCaptures current(context_);
    if (!is_captured()) ignore(cudaStreamSynchronize(stream_));
  }

  bool is_captured() noexcept override {
    if (own_ != nullptr) return false;
    const OnGpu current(context_);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    ignore(cudaStreamIsCapturing(stream_, &status));
    return status != cudaStreamCaptureStatusNone;
  }

 private:
  Context context_;
  OwnedStream own_;
  cudaStream_t stream_ = nullptr;
  KernelLaunch launch_;
  GraphReplay* recording_ = nullptr;
};

}  // namespace fuseflow::detail::gpu
