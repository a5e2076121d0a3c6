// Streams, events, graphs, and the rules of capture.
#include <cstdint>
#include <deque>
#include <list>
#include <thread>
#include <utility>
#include <vector>

#include "cuda/simulator/internals.hpp"

/// A point in a stream: the work that was queued there before it.
struct CUevent_st {
  cudaStream_t stream = nullptr;
  std::int64_t count = 0;
  bool is_captured = false;
};

struct CUgraph_st {
  std::vector<simulator::Work> chain;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  struct Queued {
    simulator::Work work;
    std::vector<CUevent_st> after;
  };

  struct Capture {
    cudaGraph_t graph = nullptr;
    cudaStreamCaptureMode mode = {};
    std::thread::id thread = {};
    bool is_spoilt = false;
  };

  CUevent_st now() { return {this, done + std::ssize(pending)}; }

  void run_up_to(std::int64_t count) {
    for (; done < count; ++done, pending.pop_front()) {
      for (const CUevent_st& event : pending.front().after) event.stream->run_up_to(event.count);
      simulator::with_memory_of(gpu, [&] {
        if (const cudaError_t status = pending.front().work()) failure = status;
      });
    }
  }

  int gpu;
  bool is_blocking;  ///< Whether it and the legacy stream wait for each other.
  bool is_legacy = false;
  bool is_destroyed = false;
  std::deque<Queued> pending = {};
  std::int64_t done = 0;
  cudaError_t failure = cudaSuccess;
  Capture capture = {};
};

namespace simulator {
namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

/// Those that may still have work. None is ever deleted, so that a late use can be refused.
std::list<cudaStream_t>& streams() {
  static auto& all = *new std::list<cudaStream_t>;
  std::erase_if(all, [](cudaStream_t stream) { return stream->is_destroyed && stream->pending.empty(); });
  return all;
}

cudaStream_t new_stream(bool is_blocking, bool is_legacy = false) {
  return streams().emplace_back(new CUstream_st{current_gpu(), is_blocking, is_legacy});
}

CUstream_st& named(cudaStream_t handle) {
  static cudaStream_t legacy[gpu_count];
  thread_local cudaStream_t per_thread[gpu_count];
  const bool is_legacy = handle == nullptr || handle == cudaStreamLegacy;
  if (!is_legacy && handle != cudaStreamPerThread) return *handle;
  cudaStream_t& own = (is_legacy ? legacy : per_thread)[current_gpu()];
  if (own == nullptr) own = new_stream(true, is_legacy);
  return *own;
}

/// Spoils the captures that `forbids(stream)`, and fails if there is one.
cudaError_t spoil(const auto& forbids) {
  cudaError_t status = cudaSuccess;
  for (cudaStream_t stream : streams()) {
    if (stream->capture.graph == nullptr || !forbids(*stream)) continue;
    stream->capture.is_spoilt = true;
    status = cudaErrorStreamCaptureUnsupported;
  }
  return report(status);
}

bool meet_implicitly(const CUstream_st& a, const CUstream_st& b) {
  return a.gpu == b.gpu && a.is_blocking && b.is_blocking && a.is_legacy != b.is_legacy;
}

cudaError_t add(CUstream_st& stream, Work work, std::vector<CUevent_st> after) {
  if (stream.is_destroyed) return report(cudaErrorInvalidResourceHandle);
  if (stream.capture.is_spoilt) return report(cudaErrorStreamCaptureInvalidated);
  if (stream.capture.graph != nullptr) {
    stream.capture.graph->chain.push_back(std::move(work));
    return cudaSuccess;
  }
  if (const cudaError_t status =
          spoil([&](const CUstream_st& other) { return meet_implicitly(stream, other); }))
    return status;
  for (cudaStream_t other : streams()) {
    if (meet_implicitly(stream, *other)) after.push_back(other->now());
  }
  stream.pending.push_back({std::move(work), std::move(after)});
  return cudaSuccess;
}

cudaError_t nothing() { return cudaSuccess; }

/// The backend builds only chains, in which each node follows the one before.
cudaError_t add_node(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* before,
                     std::size_t count, Work work) {
  if (work == nullptr) return report(cudaErrorInvalidValue);
  const auto last_node = [&] {
    return reinterpret_cast<cudaGraphNode_t>(graph->chain.size());  // NOLINT(performance-no-int-to-ptr)
  };
  require(graph->chain.empty() ? count == 0 : count == 1 && *before == last_node(), "a graph is not a chain");
  graph->chain.push_back(std::move(work));
  *node = last_node();
  return cudaSuccess;
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, Work work) {
  const auto held = lock();
  if (work == nullptr) return report(cudaErrorInvalidValue);
  if (named(stream).gpu != current_gpu()) return report(cudaErrorInvalidResourceHandle);
  return add(named(stream), std::move(work), {});
}

bool is_destroyed(cudaStream_t stream) { return named(stream).is_destroyed; }
bool is_captured(cudaStream_t stream) { return named(stream).capture.graph != nullptr; }
void finish(cudaStream_t stream) { named(stream).run_up_to(named(stream).now().count); }

cudaError_t check_captures() {
  return spoil([](const CUstream_st& stream) {
    const CUstream_st::Capture& capture = stream.capture;
    if (thread_mode == cudaStreamCaptureModeRelaxed || capture.mode == cudaStreamCaptureModeRelaxed)
      return false;
    return capture.thread == std::this_thread::get_id() ||
           (thread_mode == cudaStreamCaptureModeGlobal && capture.mode == cudaStreamCaptureModeGlobal);
  });
}

}  // namespace simulator

using namespace simulator;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto held = lock();
  *stream = new_stream(flags == cudaStreamDefault);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto held = lock();
  require(!stream->is_destroyed, "a stream is destroyed twice");
  stream->is_destroyed = true;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  const auto held = lock();
  CUstream_st& stream = named(handle);
  if (const cudaError_t status = spoil([&](const CUstream_st& other) { return &other == &stream; }))
    return status;
  if (const cudaError_t status = check_captures()) return status;
  if (const cudaError_t status = add(stream, nothing, {})) return status;
  counts().waits += stream.is_blocking ? 1 : 0;  // The backend's other streams only allocate.
  finish(&stream);
  return report(std::exchange(stream.failure, cudaSuccess));
}

cudaError_t cudaDeviceSynchronize() {
  const auto held = lock();
  const auto is_here = [gpu = current_gpu()](const CUstream_st& stream) { return stream.gpu == gpu; };
  if (const cudaError_t status = spoil(is_here)) return status;
  for (cudaStream_t stream : std::list(streams())) {
    if (is_here(*stream)) finish(stream);
  }
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return enqueue(stream, [=] { return function(data), cudaSuccess; });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  current_gpu();
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto held = lock();
  const cudaError_t status = enqueue(stream, nothing);
  *event = named(stream).now();
  event->is_captured = is_captured(stream);
  return status;
}

/// It also refuses to fork a capture, which the backend never does.
cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  const auto held = lock();
  CUstream_st& stream = named(handle);
  const cudaError_t status = spoil([&](const CUstream_st& other) {
    return &other == &stream || (event->is_captured && &other == event->stream);
  });
  return status != cudaSuccess ? status : add(stream, nothing, {*event});
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, thread_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  const auto held = lock();
  if (named(handle).is_legacy || is_captured(handle)) return report(cudaErrorStreamCaptureUnsupported);
  ++counts().captures;
  named(handle).capture = {new CUgraph_st, mode, std::this_thread::get_id()};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  const auto held = lock();
  const CUstream_st::Capture capture = std::exchange(named(handle).capture, {});
  *graph = capture.is_spoilt ? nullptr : capture.graph;
  if (capture.is_spoilt) delete capture.graph;
  return report(*graph != nullptr ? cudaSuccess : cudaErrorStreamCaptureInvalidated);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  const auto held = lock();
  *status = named(handle).capture.is_spoilt ? cudaStreamCaptureStatusInvalidated
            : is_captured(handle)           ? cudaStreamCaptureStatusActive
                                            : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  *graph = new CUgraph_st;
  return cudaSuccess;
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* before,
                                   std::size_t count, const cudaKernelNodeParams* launch) {
  return add_node(node, graph, before, count, kernel_work(*launch));
}

cudaError_t cudaGraphAddMemcpyNode1D(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* before,
                                     std::size_t count, void* to, const void* from, std::size_t bytes,
                                     cudaMemcpyKind /*kind*/) {
  return add_node(node, graph, before, count, copy_work(to, from, bytes));
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  const auto held = lock();
  current_gpu();
  const cudaError_t status = check_captures();
  if (status == cudaSuccess) *executable = new CUgraphExec_st{*graph};
  return status;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto held = lock();
  ++counts().replays;
  for (const Work& work : executable->chain) {
    if (const cudaError_t status = enqueue(stream, work)) return status;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
