// Fused functions on a GPU: `function.on(stream)`, and arrays in its memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "fuseflow/cuda/backend.hpp"
#include "fuseflow/fuse/fused.hpp"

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

/// A traced function with each op as a piece of its own, and with no CPU kernels to compile.
template <class Source>
class DeviceRoutine {
  static constexpr auto terms = bare_terms<Source>();
  static constexpr Kernel cheap{.cost = 1};
  static constexpr Kernel costly{.cost = 16};

  struct Ops {
    /// A step that is there only for its shape is left out.
    constexpr Ops() {
      bool needed[Source::size] = {};
      for (const int result : Source::recording.results) needed[result] = true;
      for (int step = Source::size - 1; step >= 0; --step) {
        for (const int operand : terms[step].operands) needed[operand] |= needed[step];
      }
      for (int step = 0; step < Source::size; ++step) {
        if (needed[step] && terms[step].kind != OpKind::Input && terms[step].kind != OpKind::Constant)
          steps[count++] = step;
      }
    }

    int steps[Source::size] = {};
    std::size_t count = 0;
  };

  static constexpr Ops ops{};

  static constexpr auto pieces = [] {
    std::array<Piece, ops.count> each{};
    for (std::size_t i = 0; i < ops.count; ++i) {
      const Term& term = terms[ops.steps[i]];
      each[i] = Piece{term.kind,     term.def->costly ? &costly : &cheap,
                      term.operands, {ops.steps + i, 1},
                      term.def,      term.parameters,
                      term.output};
    }
    return each;
  }();

 public:
  static constexpr Routine routine{terms, pieces, Source::recording.results};
};

/// What the copies of a Stream share: the queue, and a schedule for each function and layout of its
/// arguments.
class StreamState {
 public:
  StreamState(CUstream_st* const* stream, const cuda::StreamOptions& options)
      : backend_(Backend::installed()), options_(options) {
    check_gpu(backend_.driver, options.gpu).check();
    queue_ = backend_.driver.open(options.gpu, stream);
  }

  int gpu() const { return options_.gpu; }
  Heap& heap() const { return backend_.driver.heap(options_.gpu); }

  void wait() {
    const std::lock_guard lock(mutex_);
    queue_->wait();
  }

  void drain() noexcept {
    const std::lock_guard lock(mutex_);
    queue_->drain();
  }

  /// `views` are the outputs and then the arguments.
  void run(const Routine& routine, Span<const RawView> views) {
    const std::lock_guard lock(mutex_);
    std::vector<std::unique_ptr<Call>>& calls = calls_[&routine];
    auto found =
        std::ranges::find_if(calls, [&](const std::unique_ptr<Call>& call) { return call->takes(views); });
    if (found == calls.end()) {
      if (queue_->is_captured())
        fail(Code::FailedPrecondition,
             "call a function once with these shapes before its stream is captured");
      auto call = std::make_unique<Call>(routine, views, *this);
      if (calls.size() == most_layouts) calls.pop_back();
      found = calls.insert(calls.end(), std::move(call));
    }
    std::rotate(calls.begin(), found, found + 1);
    calls[0]->run();
  }

 private:
  static constexpr std::size_t most_layouts = 32;

  class Call {
   public:
    Call(const Routine& routine, Span<const RawView> views, StreamState& stream)
        : invocation_(routine, {}),
          schedule_(stream.backend_.driver, stream.backend_.kernels, stream.options_.allow_tf32, stream.gpu(),
                    stream.queue_) {
      const std::size_t outputs = routine.results.size();
      invocation_.bind_inputs(views.subspan(outputs)).check();
      Job job;
      invocation_.make_job(views.first(outputs), job).check();
      for (std::size_t i = 0; i < views.size(); ++i)
        values_.push_back(i < outputs ? &invocation_.output(i) : &invocation_.argument(i - outputs));
      pieces_.assign(job.pieces.begin(), job.pieces.end());
      for (Piece& piece : pieces_) {
        const DType dtype = job.values[piece.outputs[0]].dtype;
        if (piece.kind != OpKind::Forward && !has_device_kernel(*piece.def, dtype))
          fail(Code::Unimplemented, "there is no GPU kernel of ", piece.def->type, " for ", dtype);
        piece.device = stream.gpu();
      }
      job.pieces = pieces_;
      schedule_.prepare(job);
    }

    /// Points it at `views`, and says whether its schedule suits them.
    bool takes(Span<const RawView> views) {
      for (std::size_t i = 0; i < views.size(); ++i) {
        if (values_[i]->shape != views[i].shape || values_[i]->strides != views[i].strides) return false;
        values_[i]->data = views[i].data;
      }
      return schedule_.is_current();
    }

    void run() {
      const Outcome outcome = schedule_.run({});
      if (outcome.fault != nullptr)
        fail(Code::InvalidArgument, pieces_[outcome.piece].def->type, ": ", outcome.fault);
    }

   private:
    Invocation invocation_;
    std::vector<Value*> values_;
    std::vector<Piece> pieces_;
    GpuSchedule schedule_;
  };

  Backend& backend_;
  cuda::StreamOptions options_;
  std::shared_ptr<Queue> queue_;
  std::mutex mutex_;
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

  /// The caller's cudaStream_t, such as an Eigen::GpuDevice's. It must outlive this, its copies and its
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

/// Dense, row-major elements in a GPU's memory. Making, copying back or destroying one waits for its stream.
template <Element T, ShapeType S>
class Array {
  static_assert(!detail::Text<T>, "fuseflow: a GPU holds no strings");

 public:
  using value_type = T;
  using shape_type = S;

  /// Uninitialised.
  template <std::same_as<Dims> D>
  Array(const Stream& stream, const D& shape)
      : stream_(stream),
        shape_(detail::checked_shape<S>(shape)),
        buffer_(bytes_for(shape), stream.state_->heap()) {}

  /// A copy of a view or container on the host.
  template <Viewable C>
    requires(std::same_as<dtype_t<detail::ViewOf<const C>>, T> && !std::same_as<C, Dims>)
  Array(const Stream& stream, const C& host) : Array(stream, fuseflow::view(host).shape()) {
    const auto source = fuseflow::view(host);
    const auto upload = [&](const T* first) { stream.state_->heap().copy(data(), first, buffer_.size()); };
    source.is_contiguous() ? upload(source.data()) : upload(fuseflow::Array<T>(source).data());
  }

  Array(Array&&) noexcept = default;

  Array& operator=(Array other) noexcept {
    std::swap(stream_, other.stream_);
    std::swap(shape_, other.shape_);
    std::swap(buffer_, other.buffer_);
    return *this;
  }

  ~Array() {
    if (buffer_.data() != nullptr) stream_.state_->drain();
  }

  fuseflow::Array<T, S> to_host() const {
    fuseflow::Array<T, S> host(detail::Uninitialized{}, shape_);
    stream_.synchronize();
    stream_.state_->heap().copy(host.data(), data(), buffer_.size());
    return host;
  }

  T* data() noexcept { return reinterpret_cast<T*>(buffer_.data()); }
  const T* data() const noexcept { return reinterpret_cast<const T*>(buffer_.data()); }
  const Dims& shape() const noexcept { return shape_; }
  View<T, S> view() { return {data(), shape_}; }
  View<const T, S> view() const { return {data(), shape_}; }

 private:
  static std::size_t bytes_for(const Dims& shape) {
    const std::int64_t bytes = detail::dense_bytes(dtype_of<T>, shape);
    if (bytes < 0)
      detail::fail(Code::ResourceExhausted, "a ", dtype_of<T>, " array of shape ", shape, " is too large");
    return static_cast<std::size_t>(bytes);
  }

  Stream stream_;
  Dims shape_;
  detail::Buffer buffer_;
};

template <Viewable C>
Array(const Stream&, const C&) -> Array<dtype_t<detail::ViewOf<const C>>, shape_t<detail::ViewOf<const C>>>;

/// What `fuse(...).on(stream)` returns. It takes the same arguments as on the CPU, in a GPU's memory or the
/// host's. A call returns before its work is done, unless it copies arrays of the host's or has an op that
/// can fail.
template <class Function>
class Fused {
  template <class... Arguments>
  using TraceFor = detail::Trace<Function, typename detail::Held<Arguments, Arguments...>::Stand...>;

 public:
  explicit Fused(const Stream& stream) : stream_(stream) {}

  /// Returns a cuda::Array for each result. Throws Error on any failure.
  template <detail::Data... Arguments>
  auto operator()(const Arguments&... arguments) const {
    using Source = TraceFor<Arguments...>;
    return allocate<Source>(std::make_index_sequence<Source::result_count>{},
                            detail::Held<Arguments, Arguments...>(arguments)...);
  }

  /// Writes to one output, or to `std::tie` of several, which may overlap the arguments in any way.
  template <class Outputs, detail::Data... Arguments>
  Result into(Outputs&& outputs, const Arguments&... arguments) const {
    using Source = TraceFor<Arguments...>;
    using Views = decltype(detail::output_views(outputs));
    if constexpr (detail::check_outputs(static_cast<Views*>(nullptr),
                                        static_cast<typename Source::Results*>(nullptr))) {
      return detail::result_of([&] {
        write<Source>(detail::output_views(outputs), detail::Held<Arguments, Arguments...>(arguments)...);
      });
    } else {
      return {};
    }
  }

 private:
  template <class Source, class Views, class... Helds>
  void write(const Views& outputs, const Helds&... held) const {
    if (!(held.fits() && ...)) detail::scalar_out_of_range().check();
    const auto run = [&](const auto&... each) {
      const detail::RawView views[] = {each..., held.view()...};
      stream_.state_->run(detail::gpu::DeviceRoutine<Source>::routine, views);
    };
    std::apply(run, outputs);
  }

  template <class Source, std::size_t... Number, class... Helds>
  auto allocate(std::index_sequence<Number...> /*numbers*/, const Helds&... held) const {
    using Results = typename Source::Results;
    detail::Invocation shapes(detail::gpu::DeviceRoutine<Source>::routine, {});
    const detail::RawView inputs[] = {held.view()...};
    shapes.bind_inputs(inputs).check();
    auto arrays = std::make_tuple(
        Array<dtype_t<std::tuple_element_t<Number, Results>>, shape_t<std::tuple_element_t<Number, Results>>>(
            stream_, shapes.result_shape(Number))...);
    write<Source>(std::make_tuple(std::get<Number>(arrays).view()...), held...);
    if constexpr (detail::TupleLike<typename Source::Returned>) {
      return arrays;
    } else {
      return std::get<0>(std::move(arrays));
    }
  }

  Stream stream_;
};

}  // namespace cuda

template <class T, class S>
struct ViewAdapter<cuda::Array<T, S>> {
  static constexpr bool owns = true;
  static auto view(auto& array) { return array.view(); }
};

}  // namespace fuseflow
