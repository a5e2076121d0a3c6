// Fused functions on a GPU, against the same functions on the CPU or plain loops.
#include <fuseflow/catalog/custom.hpp>
#include <fuseflow/cuda/fused.hpp>
#include <fuseflow/fuseflow.hpp>

#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "cuda/compare.hpp"
#include "support/graphs.hpp"
#include "support/scattered.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using support::check_close;
using support::compare;
using support::random_array;

/// A copy on the GPU of the memory around a view, and the same view of that.
struct Mirror {
  Mirror(const ff::cuda::Stream& stream, ff::View<float> host)
      : original(host),
        range(value_of(host)),
        memory(stream, ff::view<ff::dyn>(lowest(), (range.high - range.low) / 4)) {}

  static ff::detail::Value value_of(ff::View<float> host) {
    return {ff::DType::Float32, {}, host.shape(), nullptr, host.strides()};
  }
  float* lowest() const { return original.data() + range.low / 4; }
  ff::View<float> view() { return {memory.data() - range.low / 4, original.shape(), original.strides()}; }
  void copy_back() const { std::ranges::copy(memory.to_host(), lowest()); }

  ff::View<float> original;
  ff::detail::ByteRange range;
  ff::cuda::Array<float> memory;
};

constexpr auto diamond = ff::fuse([](auto a, auto b) { return a * b + (a + b); });
constexpr auto softmax = ff::fuse([](auto x) { return ff::softmax(x); });

TEST_CASE("elementwise kernels handle every tail, broadcast and transpose") {
  for (const std::int64_t length : {0, 1, 3, 4, 1023, 1024, 30'001})
    compare(diamond, random_array({length}, 1), random_array({length}, 2));
  compare(diamond, random_array({3001, 3}, 1), random_array({3}, 2));
  compare(diamond, random_array({70, 128}, 1), random_array({70, 1}, 2));
  compare(diamond, random_array({5, 1, 7}, 1), random_array({6, 1}, 2));
  constexpr auto crossed = ff::fuse([](auto a, auto b) { return transpose(a) + b; });
  compare(crossed, random_array({96, 200}, 1), random_array({200, 96}, 2));
  compare(crossed, random_array({131, 77}, 1), random_array({77, 131}, 2));
}

TEST_CASE("reductions handle short, long and split rows and columns") {
  for (const Dims& shape : {Dims{300, 10}, {9, 37}, {6, 1024}, {3, 5000}, {2, 70'001}, {0, 4}})
    compare(softmax, random_array(shape, 3));
  constexpr auto variance = ff::fuse(
      [](auto x) { return reduce_mean(square(x - reduce_mean(x, ff::axes<0>, ff::keepdims)), ff::axes<0>); });
  for (const Dims& shape : {Dims{7, 300}, {200, 3}, {3000, 40}, {100'003}})
    compare(variance, random_array(shape, 4));
  constexpr auto best = ff::fuse([](auto x) { return argmax(floor(x * 3), ff::axes<0>); });
  for (const Dims& shape : {Dims{50, 33}, {3000, 40}, {100'003}}) compare(best, random_array(shape, 5));
  constexpr auto distance = ff::fuse([](auto a, auto b) { return reduce_sum(square(a - b), ff::axes<-1>); });
  compare(distance, random_array({101, 1, 16}, 1), random_array({1, 90, 16}, 2));
  compare(distance, random_array({4, 0}, 1), random_array({4, 0}, 2));
}

TEST_CASE("many reductions of columns fit in one kernel's shared memory") {
  constexpr auto many = ff::fuse([](auto x) {
    const auto sum = [](auto terms) { return reduce_sum(ff::cast<double>(terms), ff::axes<0>); };
    const auto place = [](auto terms) { return ff::cast<double>(argmax(terms, ff::axes<0>)); };
    return sum(x) + sum(x * x) + sum(abs(x)) + sum(x + 1) + sum(x + 2) + sum(x + 3) + sum(x + 4) + place(x) +
           place(-x) + place(x * x) + place(x + abs(x));
  });
  compare(many, random_array({128, 64}, 1));
  constexpr auto of_all_sizes = ff::fuse([](auto x) {
    const auto wide = ff::cast<double>(x);
    return std::tuple{reduce_euclidean_norm(x, ff::axes<0>), reduce_euclidean_norm(wide, ff::axes<0>),
                      reduce_sum(wide, ff::axes<0>), argmax(x, ff::axes<0>)};
  });
  compare(of_all_sizes, random_array({128, 64}, 1));
}

TEST_CASE("any axis of a reduction's operand may be empty") {
  constexpr auto first = ff::fuse([](auto x) { return reduce_sum(x + 1, ff::axes<0>); });
  constexpr auto middle = ff::fuse([](auto x) { return x - reduce_sum(x, ff::axes<1>, ff::keepdims); });
  constexpr auto last = ff::fuse([](auto x) { return reduce_sum(x + 1, ff::axes<2>); });
  for (const Dims& shape : {Dims{0, 3, 5},
                            {3, 0, 5},
                            {3, 5, 0},
                            {0, 0, 5},
                            {0, 3, 0},
                            {0, 1, 70'001},
                            {70'001, 0, 2},
                            {0, 70'001, 2}}) {
    compare(first, ff::Array<float>(shape));
    compare(middle, ff::Array<float>(shape));
    compare(last, ff::Array<float>(shape));
  }
}

TEST_CASE("arguments and outputs may have any strides, and nothing between their elements is written") {
  std::mt19937 random(7);
  const ff::cuda::Stream stream;
  constexpr auto centre =
      ff::fuse([](auto a, auto b) { return a - reduce_max(a, ff::axes<-1>, ff::keepdims) * b; });
  for (int round = 0; round < 40; ++round) {
    const Dims shape = support::random_shape(random, 1 + round % 4, 20'000);
    support::Scattered<float> a(shape, random), b(support::thinned(shape, random), random),
        out(shape, random), wanted(shape, random);
    Mirror on_a(stream, a.view()), on_b(stream, b.view()), on_out(stream, out.view());
    const auto run = [&](const auto& function) {
      function.into(wanted.view(), a.view(), b.view()).check();
      function.on(stream).into(on_out.view(), on_a.view(), on_b.view()).check();
    };
    round % 2 == 0 ? run(diamond) : run(centre);
    on_out.copy_back();
    out.check([&](const Dims& index) { return wanted[index]; });
  }
}

TEST_CASE("outputs may overlap the arguments") {
  const ff::cuda::Stream stream;
  const auto host = random_array({40, 40}, 1);
  ff::cuda::Array x(stream, host);
  softmax.on(stream).into(x, x).check();
  check_close(x, softmax(host));

  constexpr auto mixed = ff::fuse([](auto a) { return transpose(a) - a; });
  x = ff::cuda::Array(stream, host);
  mixed.on(stream).into(x, x).check();
  check_close(x, mixed(host));

  ff::cuda::Array a(stream, std::vector{1.F, 2.F}), b(stream, std::vector{3.F, 4.F});
  ff::fuse([](auto p, auto q) { return std::tuple{q, p}; }).on(stream).into(std::tie(a, b), a, b).check();
  check_close(a, ff::Array<float>{3, 4});
  check_close(b, ff::Array<float>{1, 2});
  CHECK(ff::fuse([](auto p) { return std::tuple{p + 1, p + 2}; }).on(stream).into(std::tie(a, a), b).code() ==
        ff::Code::InvalidArgument);
}

TEST_CASE("an array keeps its order of use across streams") {
  const ff::cuda::Stream home, other;
  ff::cuda::Array x(home, std::vector{1.F, 2.F});
  diamond.on(home).into(x, x, x).check();
  check_close(diamond.on(other)(x, x), ff::Array<float>{15, 80});
  diamond.on(other).into(x, x, 1).check();
  check_close(x, ff::Array<float>{7, 17});
  const auto from_freed = diamond.on(other)(ff::cuda::Array(home, std::vector{2.F, 3.F}), 1);
  check_close(from_freed, ff::Array<float>{5, 7});
}

TEST_CASE("scalars are read on each call, and the host's arrays are copied") {
  const ff::cuda::Stream stream;
  const ff::cuda::Array x(stream, std::vector{1.F, 2.F, 3.F});
  for (const float factor : {2.F, 5.F})
    check_close(diamond.on(stream)(x, factor), diamond(ff::Array<float>{1, 2, 3}, factor));
  std::vector<float> out(3);
  diamond.on(stream).into(out, x, std::vector{1.F, 1.F, 0.F}).check();
  CHECK(out == std::vector{3.F, 5.F, 3.F});
  float total = 0;
  ff::fuse([](auto a) { return reduce_sum(a); }).on(stream).into(total, x).check();
  CHECK(total == 6);
}

TEST_CASE("a NaN anywhere reaches a maximum, a minimum and a relu") {
  const ff::cuda::Stream stream;
  constexpr auto extremes = ff::fuse([](auto x) { return reduce_max(x, ff::axes<1>) * 0 + 1; });
  constexpr auto lowest = ff::fuse([](auto x) { return reduce_min(x, ff::axes<0>); });
  constexpr auto each =
      ff::fuse([](auto x) { return std::tuple{relu(x), maximum(x, 0), maximum(0, x), minimum(0, x)}; });
  for (const std::int64_t length : {1, 2, 7, 32, 33, 67}) {
    auto x = random_array({length, length}, 1);
    for (std::int64_t i = 0; i < length; ++i)
      x.data()[i * length + i] = std::numeric_limits<float>::quiet_NaN();
    for (const float value : extremes.on(stream)(x).to_host()) CHECK(std::isnan(value));
    for (const float value : lowest.on(stream)(x).to_host()) CHECK(std::isnan(value));
    const auto check = [&](const auto&... results) {
      CHECK(((std::ranges::count_if(results.to_host(), [](float value) { return std::isnan(value); }) ==
              length) &&
             ...));
    };
    std::apply(check, each.on(stream)(x));
  }
}

TEST_CASE("products take transposes, batches and integers") {
  constexpr auto layer = ff::fuse([](auto x, auto w, auto b) { return relu(matmul(x, w) + b); });
  compare(layer, random_array({33, 20}, 1), random_array({20, 7}, 2), random_array({7}, 3));
  compare(layer, random_array({2, 1, 5, 4}, 1), random_array({3, 4, 6}, 2), random_array({6}, 3));
  compare(layer, random_array({3, 0}, 1), random_array({0, 2}, 2), random_array({2}, 3));
  compare(ff::fuse([](auto a, auto b) { return matmul(transpose(a), b, ff::transpose_b); }),
          random_array({9, 4}, 1), random_array({5, 9}, 2));
  compare(ff::fuse([](auto a) { return matmul(ff::cast<int>(a * 9), ff::cast<int>(a * 5)); }),
          random_array({2, 6, 6}, 1));
}

TEST_CASE("the gradient of a fused function runs on a GPU") {
  using Matrix = ff::Array<float, ff::Shape<ff::dyn, ff::dyn>>;
  using Vector = ff::Array<float, ff::Shape<ff::dyn>>;
  constexpr auto loss = ff::fuse([](auto bias, auto x) { return reduce_mean(square(tanh(x + bias))); });
  const float one = 1;
  const auto seed = ff::view<>(&one);
  compare(ff::grad(loss), Vector(random_array({12}, 1)), Matrix(random_array({30, 12}, 2)), seed);
}

struct Hypot : ff::ElementwiseOp {
  static constexpr std::string_view type = "Hypot";
  static constexpr std::string_view device_code = "sqrt(x * x + y * y)";
  static auto apply(auto x, auto y) { return ff::simd::sqrt(x * x + y * y); }
};

struct Clamp : ff::ElementwiseOp {
  static constexpr std::string_view type = "Clamp";
  static constexpr std::string_view device_code = "minimum(1, maximum(x, 0))";
  static auto apply(auto x) { return x; }
};

TEST_CASE("device code may compare a double with an integer, and loses no precision") {
  const auto clamp = ff::fuse([](auto a) { return ff::custom_op<Clamp>(a); }).on(ff::cuda::Stream());
  check_close(clamp(std::vector{-1.0, 0.1, 2.0}), ff::Array<double>{0, 0.1, 1}, 0);
}

struct OnlyOnHost : ff::ElementwiseOp {
  static constexpr std::string_view type = "OnlyOnHost";
  static auto apply(auto x) { return x; }
};

TEST_CASE("a user's op runs on a GPU if it has device code") {
  compare(ff::fuse([](auto a, auto b) { return ff::custom_op<Hypot>(std::tuple{a, b}) + 1; }),
          random_array({9}, 1), random_array({9}, 2));
  const auto without = ff::fuse([](auto a) { return ff::custom_op<OnlyOnHost>(a); }).on(ff::cuda::Stream());
  CHECK_FAILS(Unimplemented, "no GPU kernel of OnlyOnHost for float32", without(random_array({9}, 1)));
}

TEST_CASE("mistakes are errors, after which the stream still works") {
  const ff::cuda::Stream stream;
  const auto divide = ff::fuse([](auto a, auto b) { return floordiv(a, b); }).on(stream);
  const ff::cuda::Array top(stream, std::vector{7, -7, std::numeric_limits<int>::min()});
  CHECK_FAILS(InvalidArgument, "FloorDiv: integer division by zero", divide(top, std::vector{1, 0, 1}));
  check_close(divide(top, std::vector{2, 2, -1}), ff::Array<int>{3, -4, std::numeric_limits<int>::min()}, 0);
  CHECK_FAILS(InvalidArgument, "do not broadcast", divide(top, std::vector{1, 2}));
  CHECK_FAILS(InvalidArgument, "there is no GPU 99", ff::cuda::Stream({.gpu = 99}));
  CHECK_FAILS(ResourceExhausted, "out of memory on GPU",
              ff::cuda::Array<float>(stream, Dims{std::int64_t{1} << 40}));
  check_close(divide(top, 7), ff::Array<int>{1, -1, -306'783'379}, 0);
}

}  // namespace
