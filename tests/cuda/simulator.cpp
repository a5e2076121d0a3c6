#include "cuda/simulator.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <fuseflow/cuda/backend.hpp>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "cuda/shim.hpp"

namespace simulator {

Counts& counts() {
  static Counts all;
  return all;
}

std::int64_t& capacity() {
  static std::int64_t bytes = std::int64_t{1} << 31;
  return bytes;
}

bool& is_capturing() {
  static bool is_so = false;
  return is_so;
}

namespace {

namespace ff = fuseflow;
using namespace ff::detail;
using namespace gpu;
using ff::Dims;

constexpr int gpu_count = 2;

std::recursive_mutex& mutex() {
  static auto& only = *new std::recursive_mutex;
  return only;
}

void require(bool condition, const char* what) {
  if (condition) return;
  std::cerr << "simulator: " << what << '\n';
  std::abort();
}

/// Never uses an address twice, so a use after release reads zeros.
class SimulatedHeap final : public Heap {
 public:
  explicit SimulatedHeap(bool is_gpu)
      : is_gpu_(is_gpu),
        first_(static_cast<std::byte*>(mmap(nullptr, span, is_gpu ? PROT_NONE : PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {}

  /// Runs `work` with the memory in bounds.
  void open(const auto& work) {
    const std::lock_guard lock(mutex());
    if (is_gpu_) mprotect(first_, end_, PROT_READ | PROT_WRITE);
    work();
    if (is_gpu_) mprotect(first_, end_, PROT_NONE);
  }

  bool holds(const void* address) const { return word_of(address) - word_of(first_) < span; }

  std::byte* allocate(std::size_t bytes) override {
    const std::lock_guard lock(mutex());
    if (is_gpu_ && std::cmp_greater(bytes, capacity() - bytes_in_use()))
      fail(ff::Code::ResourceExhausted, "out of memory on GPU when allocating ", bytes, " bytes");
    std::byte* const memory = first_ + end_;
    end_ += round_up<std::size_t>(bytes + margin, page);
    open([&] { std::memset(memory, 0xff, bytes + margin); });
    ++counts().allocations;
    in_use += static_cast<std::int64_t>(sizes_[memory] = bytes);
    return memory;
  }

  void release(std::byte* memory) noexcept override {
    const std::lock_guard lock(mutex());
    const std::size_t bytes = sizes_.extract(memory).mapped();
    open([&] {
      require(std::count(memory + bytes, memory + bytes + margin, std::byte{0xff}) == margin,
              "a write past a buffer");
    });
    madvise(memory, round_up<std::size_t>(bytes, page), MADV_DONTNEED);
    in_use -= static_cast<std::int64_t>(bytes);
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    open([&] {
      (holds(to) ? counts().bytes_up : counts().bytes_down) += static_cast<std::int64_t>(bytes);
      if (bytes > 0) std::memcpy(to, from, bytes);
    });
  }

  std::int64_t in_use = 0;

 private:
  static constexpr std::size_t span = std::size_t{1} << 38;
  static constexpr std::size_t page = 1 << 16;
  static constexpr int margin = 64;

  bool is_gpu_;
  std::byte* first_;
  std::size_t end_ = 0;
  std::map<std::byte*, std::size_t> sizes_;
};

SimulatedHeap& heap_of(int device) {
  static auto& heaps = *new std::array{SimulatedHeap(false), SimulatedHeap(true), SimulatedHeap(true)};
  return heaps[device + 1];
}

/// Runs a kernel's threads in turn, each up to its next barrier.
class Blocks {
 public:
  static void run(ShimEntry kernel, std::int64_t blocks, int threads,
                  const std::vector<unsigned long long>& arguments) {
    require(blocks > 0 && threads % 32 == 0 && threads <= 1024, "a launch of an impossible size");
    entry = kernel;
    words = arguments.data();
    state.barrier = [] { swapcontext(&fibers[state.thread.x].context, &scheduler); };
    bool has_barriers = true;
    for (state.block.x = static_cast<unsigned>(blocks); state.block.x-- > 0;) {
      if (has_barriers) {
        has_barriers = run_as_fibers(static_cast<unsigned>(threads));
      } else {
        for (state.thread.x = 0; std::cmp_less(state.thread.x, threads); ++state.thread.x)
          entry(&state, words);
      }
    }
  }

 private:
  struct Fiber {
    ucontext_t context;
    char stack[1 << 16];
  };

  static bool run_as_fibers(unsigned threads) {
    for (Fiber& fiber : Span(fibers, threads)) {
      getcontext(&fiber.context);
      fiber.context.uc_stack = {fiber.stack, 0, sizeof fiber.stack};
      fiber.context.uc_link = &scheduler;
      makecontext(&fiber.context, [] { entry(&state, words), ++ended; }, 0);
    }
    int rounds = 0;
    for (ended = 0; ended == 0; ++rounds) {
      for (state.thread.x = 0; state.thread.x < threads; ++state.thread.x)
        swapcontext(&scheduler, &fibers[state.thread.x].context);
    }
    require(ended == threads, "some threads of a block missed a barrier");
    return rounds > 1;
  }

  static inline ShimState state;
  static inline ShimEntry entry;
  static inline const unsigned long long* words;
  static inline unsigned ended;
  static inline ucontext_t scheduler;
  static inline Fiber fibers[1024];
};

class SimulatedQueue final : public Queue {
 public:
  SimulatedQueue(int gpu, bool is_lent) : gpu_(gpu), is_lent_(is_lent) {}
  ~SimulatedQueue() override { require(pending.empty(), "a queue was left with work"); }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    for (const std::byte* end : {static_cast<const std::byte*>(to), from})
      require(heap_of(gpu_).holds(end) || heap_of(on_host).holds(end),
              "a copy of pageable memory, or of another GPU's");
    pending.emplace_back([=] {
      if (heap_of(on_host).holds(from)) counts().bytes_up += static_cast<std::int64_t>(bytes);
      if (heap_of(on_host).holds(to)) counts().bytes_down += static_cast<std::int64_t>(bytes);
      std::memcpy(to, from, bytes);
    });
  }

  void launch(Function kernel, std::int64_t blocks, int threads, Span<Word> arguments) override {
    count(&Counts::launches);
    pending.emplace_back([=, words = std::vector<unsigned long long>(arguments.begin(), arguments.end())] {
      Blocks::run(reinterpret_cast<ShimEntry>(const_cast<void*>(kernel)), blocks, threads, words);
    });
  }

  void call(LibraryCall& library, Span<const Word> arguments) override { library.run(*this, arguments); }

  std::unique_ptr<Replay> record(const std::function<void()>& enqueue) override {
    auto graph = std::make_unique<Graph>(*this);
    std::swap(pending, graph->work);
    enqueue();
    std::swap(pending, graph->work);
    return graph;
  }

  void follow(Queue& earlier) override {
    require(!is_captured() && !earlier.is_captured(), "an order between streams that leads out of a capture");
    earlier.drain();
  }

  void wait() override {
    require(!is_captured(), "a wait during a capture");
    count(&Counts::waits);
    drain();
  }

  void drain() noexcept override {
    if (is_captured()) return;
    heap_of(gpu_).open([&] {
      for (const auto& work : std::exchange(pending, {})) work();
    });
  }

  bool is_captured() noexcept override { return is_lent_ && is_capturing(); }

  std::vector<std::function<void()>> pending;

 private:
  struct Graph final : Replay {
    explicit Graph(SimulatedQueue& owner) : queue(owner) {}

    void run() override {
      count(&Counts::replays);
      queue.pending.insert(queue.pending.end(), work.begin(), work.end());
    }

    SimulatedQueue& queue;
    std::vector<std::function<void()>> work;
  };

  static void count(std::int64_t Counts::* what) {
    const std::lock_guard lock(mutex());
    ++(counts().*what);
  }

  int gpu_;
  bool is_lent_;
};

template <class T>
void compute(const gpu::Product& p, T* const* operands) {
  const auto at = [](const T* first, const gpu::Product::Factor& factor, std::int64_t batch, std::int64_t row,
                     std::int64_t column) {
    return first[batch * factor.batch_stride +
                 (factor.is_column_major ? column * factor.leading + row : row * factor.leading + column)];
  };
  require(p.a.leading >= (p.a.is_column_major ? p.rows : p.depth) &&
              p.b.leading >= (p.b.is_column_major ? p.depth : p.columns),
          "a leading dimension that cuBLAS refuses");
  for (std::int64_t i = 0; i < p.batch * p.rows * p.columns; ++i) {
    const std::int64_t batch = i / p.columns / p.rows;
    double sum = 0;
    for (std::int64_t k = 0; k < p.depth; ++k)
      sum += double{at(operands[0], p.a, batch, i / p.columns % p.rows, k)} *
             at(operands[1], p.b, batch, k, i % p.columns);
    operands[2][i] = static_cast<T>(sum);
  }
}

Dims coordinates(std::int64_t index, Dims shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis)
    shape[axis] = std::exchange(index, index / shape[axis]) % shape[axis];
  return shape;
}

template <class T>
void compute(const gpu::Convolution& c, T* const* operands) {
  const int rank = c.image.rank();
  const auto offset = [&](const Dims& at, const Dims& shape) {
    std::int64_t sum = c.channels_last ? at[0] : at[0] * shape[1] + at[1];
    for (int axis = 2; axis < rank; ++axis) sum = sum * shape[axis] + at[axis];
    return c.channels_last ? sum * shape[1] + at[1] : sum;
  };
  for (int i = 0; i + 2 < rank; ++i) {
    const std::int64_t reach = (c.filter[i + 2] - 1) * c.dilations[i] + 1;
    require(c.output[i + 2] == (c.image[i + 2] + 2 * c.padding[i] - reach) / c.strides[i] + 1,
            "an output shape that cuDNN refuses");
  }
  const int written = c.kind == DeviceKind::Convolution             ? 2
                      : c.kind == DeviceKind::ConvolutionFilterGrad ? 1
                                                                    : 0;
  std::vector<double> sums(std::array{c.image, c.filter, c.output}[written].num_elements());
  const std::int64_t outputs_in_group = c.output[1] / (c.image[1] / c.filter[1]);
  const std::int64_t taps = c.filter.num_elements() / c.filter[0];
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    Dims weight = coordinates(tap, c.filter);
    for (std::int64_t index = 0, count = c.output.num_elements(); index < count; ++index) {
      const Dims output = coordinates(index, c.output);
      Dims source = output;
      weight[0] = output[1];
      source[1] = output[1] / outputs_in_group * c.filter[1] + weight[1];
      bool is_inside = true;
      for (int axis = 2; axis < rank; ++axis) {
        source[axis] =
            output[axis] * c.strides[axis - 2] - c.padding[axis - 2] + weight[axis] * c.dilations[axis - 2];
        is_inside &= source[axis] >= 0 && source[axis] < c.image[axis];
      }
      if (!is_inside) continue;
      const std::int64_t at[] = {offset(source, c.image), offset(weight, c.filter), offset(output, c.output)};
      const int first = (written + 1) % 3, second = (written + 2) % 3;
      sums[at[written]] += double{operands[first][at[first]]} * operands[second][at[second]];
    }
  }
  std::ranges::transform(sums, operands[written], [](double sum) { return static_cast<T>(sum); });
}

template <class Problem>
class PlainLoops final : public LibraryCall {
 public:
  explicit PlainLoops(const Problem& problem) : problem_(problem) {}

  void run(Queue& queue, Span<const Word> words) override {
    problem_.dtype == ff::DType::Float32 ? enqueue<float>(queue, words) : enqueue<double>(queue, words);
  }

 private:
  template <class T>
  void enqueue(Queue& queue, Span<const Word> words) {
    std::array<T*, 3> operands{};
    for (std::size_t i = 0; i < operands.size(); ++i)
      operands[i] = reinterpret_cast<T*>(address_in(words[i]));
    static_cast<SimulatedQueue&>(queue).pending.emplace_back(
        [problem = problem_, operands] { compute(problem, operands.data()); });
  }

  Problem problem_;
};

class SimulatedDriver final : public Driver {
 public:
  int count(std::string& /*problem*/) override { return gpu_count; }

  /// The first has few, so that small tensors get the kernels of large ones. The second is like an H100.
  int multiprocessors(int gpu) override { return gpu == 0 ? 4 : 132; }

  int locate(const void* address) override {
    return heap_of(0).holds(address) ? 0 : heap_of(1).holds(address) ? 1 : on_host;
  }
  Heap& heap(int device) override { return heap_of(device); }
  std::unique_ptr<Queue> open(int gpu, CUstream_st* const* stream) override {
    return std::make_unique<SimulatedQueue>(gpu, stream != nullptr);
  }

  /// The source stays in FUSEFLOW_KERNELS_DIR, for NVRTC to check.
  std::vector<Function> compile(int /*gpu*/, const std::string& source, int count) override {
    const std::lock_guard lock(mutex());
    const std::filesystem::path folder = FUSEFLOW_KERNELS_DIR;
    const std::string name = folder / std::to_string(std::hash<std::string>()(source));
    if (!std::filesystem::exists(name + ".so")) {
      std::filesystem::create_directories(folder);
      const std::string own = text(name, "-", getpid());
      std::string entries;
      for (int i = 0; i < count; ++i)
        entries += text("[](ShimState* s, const u64* a) { call_with(", kernel_name(i), ", s, a); },\n");
      std::ofstream(name + ".cu") << source;
      std::ofstream(own + ".cpp") << source << "extern \"C\" { ShimEntry entries[] = {" << entries
                                  << "}; }\n";
      const std::string command = text(
          "c++ -std=c++17 -w -shared -fPIC -nostdlib -fno-exceptions -fno-gnu-unique -Wl,-Bsymbolic -pipe ",
          "-fsanitize=alignment,integer-divide-by-zero,signed-integer-overflow "
          "-fsanitize-undefined-trap-on-error ",
          "-DFUSEFLOW_SHIM_MODULE -include '" FUSEFLOW_TESTS_DIR "/cuda/shim.hpp' '", own, ".cpp' -lgcc -o '",
          own, "'");
      if (std::system(command.c_str()) != 0)  // NOLINT(bugprone-command-processor)
        fail(ff::Code::Internal, "could not compile a GPU kernel: ", own, ".cpp");
      std::filesystem::remove(own + ".cpp");
      std::filesystem::rename(own, name + ".so");
    }
    void* const library = dlopen((name + ".so").c_str(), RTLD_NOW);
    if (library == nullptr) require(false, dlerror());
    const auto* const entries = static_cast<const Function*>(dlsym(library, "entries"));
    counts().compiled += count;
    return std::vector<Function>(entries, entries + count);
  }

  std::unique_ptr<LibraryCall> plan(int /*gpu*/, const gpu::Product& product) override {
    return std::make_unique<PlainLoops<gpu::Product>>(product);
  }

  /// Like cuDNN, it lacks some layouts.
  std::unique_ptr<LibraryCall> plan(int /*gpu*/, const gpu::Convolution& convolution) override {
    if (convolution.channels_last && convolution.image.rank() > 4) return nullptr;
    return std::make_unique<PlainLoops<gpu::Convolution>>(convolution);
  }
};

const bool is_installed = Backend::install(*new SimulatedDriver);

}  // namespace

std::int64_t bytes_in_use() { return heap_of(0).in_use + heap_of(1).in_use; }

}  // namespace simulator
