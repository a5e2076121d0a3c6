// The stream that a fused function runs on, with a schedule for each way that it has been called.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fuseflow/cuda/backend.hpp"
#include "fuseflow/fuse/invocation.hpp"

namespace fuseflow {
namespace cuda {

struct StreamOptions {
  int gpu = 0;

  /// Whether the factors of float32 products and convolutions may be rounded to 10 bits of fraction.
  bool allow_tf32 = false;
};

template <Element T, ShapeType S = AnyShape>
class Array;

}  // namespace cuda

namespace detail::gpu {

/// What the copies of a Stream share: the queue, and a schedule for each function and layout of its
/// arguments.
class StreamState {
 public:
  StreamState(CUstream_st* const* stream, const cuda::StreamOptions& options)
      : backend_(Backend::installed()), options_(options), queue_(backend_.open(options.gpu, stream)) {}

  int gpu() const { return options_.gpu; }
  Heap& heap() const { return backend_.driver.heap(options_.gpu); }

  void wait() {
    const std::lock_guard lock(mutex_);
    refuse_if_captured("a stream cannot be waited for while it is captured");
    queue_->wait();
  }

  void upload(void* to, const void* from, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    refuse_if_captured("an array cannot be copied from the host while its stream is captured");
    heap().copy(to, from, bytes);
  }

  /// Frees memory once the stream has finished with it. If the stream is captured, its graph may use the
  /// memory at any later time, so that is kept for as long as the stream is.
  void release(Buffer memory) noexcept {
    const std::lock_guard lock(mutex_);
    queue_->is_captured() ? captured_.push_back(std::move(memory)) : queue_->drain();
  }

  /// Makes its next work wait for all the work now queued on `earlier`. A graph's order is for its owner to
  /// arrange, so this does nothing while either is captured.
  void follow(StreamState& earlier) {
    if (&earlier == this) return;
    const std::scoped_lock lock(mutex_, earlier.mutex_);
    if (!queue_->is_captured() && !earlier.queue_->is_captured()) queue_->follow(*earlier.queue_);
  }

  /// `views` are the outputs and then the arguments.
  void run(const Routine& routine, Span<const RawView> views) {
    const std::lock_guard lock(mutex_);
    std::vector<std::unique_ptr<Call>>& calls = calls_[&routine];
    auto found =
        std::ranges::find_if(calls, [&](const std::unique_ptr<Call>& call) { return call->takes(views); });
    if (found == calls.end()) {
      refuse_if_captured("call a function once with these shapes before its stream is captured");
      auto call = std::make_unique<Call>(routine, views, *this);
      if (calls.size() == most_layouts) calls.pop_back();
      found = calls.insert(calls.end(), std::move(call));
    }
    std::rotate(calls.begin(), found, found + 1);
    if (calls[0]->waits())
      refuse_if_captured(
          "a call that copies arrays of the host's, or has an op that can fail, cannot be captured");
    calls[0]->run();
  }

 private:
  static constexpr std::size_t most_layouts = 32;

  class Call {
   public:
    Call(const Routine& routine, Span<const RawView> views, StreamState& stream)
        : invocation_(routine, {}),
          layouts_(views.begin(), views.end()),
          schedule_(stream.backend_.driver, stream.backend_.kernels, stream.options_.allow_tf32, stream.gpu(),
                    stream.queue_) {
      const std::size_t outputs = routine.results.size();
      invocation_.bind_inputs(views.subspan(outputs)).check();
      Job job;
      invocation_.make_job(views.first(outputs), job).check();
      pieces_.assign(job.pieces.begin(), job.pieces.end());
      for (Piece& piece : pieces_) {
        if (piece.kind != OpKind::Forward)
          require_device_kernel(*piece.def, job.values[piece.outputs[0]].dtype);
        piece.device = stream.gpu();
      }
      job.pieces = pieces_;
      schedule_.prepare(job);
    }

    /// Points it at `views`, and says whether its schedule suits them.
    bool takes(Span<const RawView> views) {
      for (std::size_t i = 0; i < views.size(); ++i) {
        if (layouts_[i].shape != views[i].shape || layouts_[i].strides != views[i].strides) return false;
      }
      invocation_.move_to(views);
      return schedule_.is_current();
    }

    bool waits() const { return schedule_.waits(); }

    void run() {
      const Outcome outcome = schedule_.run({});
      if (outcome.fault != nullptr)
        fail(code_of(outcome.fault), pieces_[outcome.piece].def->type, ": ", outcome.fault);
    }

   private:
    Invocation invocation_;
    std::vector<RawView> layouts_;
    std::vector<Piece> pieces_;
    GpuSchedule schedule_;
  };

  /// CUDA would refuse to wait too, but only after it had invalidated the capture.
  void refuse_if_captured(const char* message) {
    if (queue_->is_captured()) fail(Code::FailedPrecondition, message);
  }

  Backend& backend_;
  cuda::StreamOptions options_;
  std::shared_ptr<Queue> queue_;
  std::mutex mutex_;
  std::vector<Buffer> captured_;
  std::unordered_map<const Routine*, std::vector<std::unique_ptr<Call>>>
      calls_;  ///< The last that was used is first.
};

}  // namespace detail::gpu

namespace cuda {

template <class Function>
class Fused;

/// An ordered queue of work on one GPU. Copies are handles to the same one, and any thread may use them.
class Stream {
 public:
  /// A new stream, which follows CUDA's default one. Throws if there is no driver or no such GPU.
  explicit Stream(StreamOptions options = {})
      : state_(std::make_shared<detail::gpu::StreamState>(nullptr, options)) {}

  /// Wraps the caller's cudaStream_t, such as an Eigen::GpuDevice's. It must outlive this, its copies and its
  /// arrays.
  explicit Stream(CUstream_st* stream, StreamOptions options = {})
      : state_(std::make_shared<detail::gpu::StreamState>(&stream, options)) {}

  // Moves copy, so that no Stream is ever empty.
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  int gpu() const { return state_->gpu(); }

  /// Waits for all its work, and throws if any has failed.
  void synchronize() const { state_->wait(); }

  template <class Function>
  using Bound = Fused<Function>;

 private:
  template <class Function>
  friend class Fused;
  template <Element T, ShapeType S>
  friend class Array;

  std::shared_ptr<detail::gpu::StreamState> state_;
};

}  // namespace cuda
}  // namespace fuseflow
