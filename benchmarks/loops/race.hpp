// Times a fused function against the plain loop that a user could write instead.
//
// Every file of races is compiled twice. The second time has -ffast-math, and holds only the loops. With
// FUSEFLOW_RACES_ON_GPU, the fused functions run there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "fuseflow/fuse.hpp"

#ifdef FUSEFLOW_RACES_ON_GPU
#include "loops/gpu_memory.hpp"
#endif

namespace bench {

namespace ff = fuseflow;
using ff::dyn;
using Index = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;

// What a loop knows of an array: nothing else points at it, its last axis is dense, and it has static
// extents.
template <class T, Index... Extents>
struct Plain {
  static constexpr int rank = sizeof...(Extents);

  explicit Plain(const ff::View<T, ff::Shape<Extents...>>& view) : data(view.data()) {
    for (int axis = 0; axis < rank; ++axis)
      extents[axis] = view.extent(axis), strides[axis] = view.stride(axis);
  }

  Index extent(int axis) const { return known[axis] == dyn ? extents[axis] : known[axis]; }

  Index stride(int axis) const {
    if (axis == rank - 1) return 1;
    return known[axis + 1] == dyn ? strides[axis] : known[axis + 1] * stride(axis + 1);
  }

  T& operator()(auto... indices) const {
    Index offset = 0;
    [[maybe_unused]] int axis = 0;
    ((offset += indices * stride(axis++)), ...);
    return data[offset];
  }

  static constexpr Index known[] = {Extents..., 0};
  T* __restrict data;
  Index extents[rank + 1] = {};
  Index strides[rank + 1] = {};
};

struct Range {
  double low = -1;
  double high = 1;
};

// Owns the arrays of one comparison, and prints a line for each variant: row, variant and microseconds.
class Race {
 public:
  Race(std::string row, ff::ThreadPool* pool, bool is_timed)
      : row_(std::move(row)), pool_(pool), is_timed_(is_timed) {}

  // An array of seeded random numbers, given a value for each `dyn` extent.
  template <class T, Index... Extents>
  auto random(Range range, std::integral auto... dynamic) {
    const auto count = static_cast<std::size_t>(view_at<T, Extents...>(nullptr, dynamic...).size());
    const auto write = [](std::byte* data, std::size_t i, double value) {
      reinterpret_cast<T*>(data)[i] = static_cast<T>(value);
    };
    const auto read = [](const std::byte* data, std::size_t i) {
      return static_cast<double>(reinterpret_cast<const T*>(data)[i]);
    };
    return view_at<T, Extents...>(reinterpret_cast<T*>(add(count, sizeof(T), range, write, read)),
                                  dynamic...);
  }

  template <class T, Index... Extents>
  auto random(std::integral auto... dynamic) {
    return random<T, Extents...>(std::is_integral_v<T> ? Range{0, 100} : Range{}, dynamic...);
  }

  // `loop` takes the outputs and then the arguments. The two must leave every array the same, to within
  // `tolerance` times its largest magnitude.
  template <class... Outputs>
  void run(double tolerance, auto loop, [[maybe_unused]] auto fused, std::tuple<Outputs...> outputs,
           auto... arguments) {
    const Step plain = [&] {
      std::apply([&](auto... each) { call_apart(loop, to_plain(each)..., to_plain(arguments)...); }, outputs);
    };
#ifdef __FAST_MATH__
    (void)tolerance;
    time({{"fast_math", plain}});
#elif defined(FUSEFLOW_RACES_ON_GPU)
    GpuMemory gpu(memory_);
    const auto function = fused.on(gpu.stream);
    const auto results =
        lone(std::apply([&](auto... each) { return std::tuple{gpu.copy_of(each)...}; }, outputs));
    const Step into = [&] {
      function.into(results, gpu.copy_of(arguments)...).check();
      gpu.stream.synchronize();
    };
    compare(plain, [&] { into(), gpu.copy_back(); }, tolerance);
    time({{"gpu", into}});
#else
    auto results = lone(outputs);
    auto bound = fused.bind(results, arguments...);
    auto function = fused;
    const Step into = [&] { function.into(results, arguments...).check(); };
    compare(plain, into, tolerance);
    time({{"loop", plain}, {"fuse", into}, {"bound", [&] { bound.into(results, arguments...).check(); }}});
    if (pool_ == nullptr) return;
    function = fused.on(*pool_);
    time({{"two_threads", into}});
#endif
  }

  template <class T, class S>
  void run(double tolerance, auto loop, auto fused, ff::View<T, S> output, auto... arguments) {
    run(tolerance, loop, fused, std::tuple{output}, arguments...);
  }

 private:
  using Step = std::function<void()>;

  struct Variant {
    const char* name;
    Step step;
  };

  struct Buffer {
    std::span<std::byte> bytes;
    std::size_t count;
    double (*read)(const std::byte*, std::size_t);
  };

  template <class T, Index... Extents>
  static auto view_at(T* data, auto... dynamic) {
    if constexpr (sizeof...(Extents) == 0) {
      return ff::view(data);
    } else {
      return ff::view<Extents...>(data, dynamic...);
    }
  }

  template <class T, Index... Extents>
  static auto to_plain(ff::View<T, ff::Shape<Extents...>> view) {
    return Plain(view);
  }

  static auto to_plain(auto number) { return number; }

  static auto lone(auto outputs) {
    if constexpr (std::tuple_size_v<decltype(outputs)> == 1) {
      return std::get<0>(outputs);
    } else {
      return outputs;
    }
  }

  [[gnu::noinline, gnu::flatten]] static void call_apart(auto loop, auto... operands) { loop(operands...); }

  std::byte* add(std::size_t count, std::size_t size, Range range,
                 void (*write)(std::byte*, std::size_t, double),
                 double (*read)(const std::byte*, std::size_t));
  void compare(const Step& loop, const Step& fused, double tolerance);
  void time(const std::vector<Variant>& variants) const;

  std::string row_;
  ff::ThreadPool* pool_;
  bool is_timed_;
  std::vector<ff::Array<u8, ff::Shape<dyn>>> memory_;
  std::vector<Buffer> buffers_;
};

struct Entry {
  std::string row;
  std::function<void(Race&)> run;
};

// At namespace scope, adds rows to the program.
struct Entries {
  Entries(std::initializer_list<Entry> entries) : Entries(std::vector(entries)) {}
  explicit Entries(const std::vector<Entry>& entries) {
    all().insert(all().end(), entries.begin(), entries.end());
  }

  static std::vector<Entry>& all();
};

// A dot product that compilers vectorise without -ffast-math.
template <class Left>
[[gnu::always_inline]] inline float dot(const Left* a, const float* b, Index length) {
  constexpr int lanes = 32;
  float partial[lanes] = {};
  const Index whole = length / lanes * lanes;
  for (Index i = 0; i < whole; i += lanes) {
    for (int lane = 0; lane < lanes; ++lane) partial[lane] += static_cast<float>(a[i + lane]) * b[i + lane];
  }
  for (int half = lanes / 2; half >= 4; half /= 2) {
    for (int lane = 0; lane < half; ++lane) partial[lane] += partial[lane + half];
  }
  float total = (partial[0] + partial[2]) + (partial[1] + partial[3]);
  for (Index i = whole; i < length; ++i) total += static_cast<float>(a[i]) * b[i];
  return total;
}

// The `tap`th of `taps` shifted slices, which a stencil of that width combines.
constexpr ff::Slice shifted(int tap, int taps) {
  return tap == taps - 1 ? ff::Slice{.start = tap} : ff::Slice{.start = tap, .stop = tap + 1 - taps};
}

}  // namespace bench
