// Each kind of kernel, on each instruction set that the CPU has. It is built with FUSEFLOW_DISPATCH and no
// -march.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/conv.hpp"
#include "fuseflow/catalog/custom.hpp"
#include "fuseflow/catalog/loops.hpp"
#include "fuseflow/catalog/pool.hpp"
#include "fuseflow/catalog/stateless.hpp"
#include "fuseflow/fuse.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using Matrix = ff::Array<float, ff::Shape<dyn, dyn>>;
using Images = ff::Array<float, ff::Shape<dyn, dyn, dyn, dyn>>;

/// Gives how many lanes its kernel has.
struct Lanes : ff::ElementwiseOp {
  static constexpr std::string_view type = "Lanes";
  static auto apply(auto x) { return decltype(x)(decltype(x)::lanes); }
};

/// A user's function, which has the file's own instructions.
[[gnu::noinline]] auto far_hypot(auto x, auto y) { return ff::simd::sqrt(x * x + y * y); }

struct Hypot : ff::ElementwiseOp {
  static constexpr std::string_view type = "Hypot";
  static auto apply(auto x, auto y) { return ff::simd::select(x < y, far_hypot(x, y), ff::simd::exp(x)); }
};

template <class A>
A random_array(const Dims& shape) {
  static std::mt19937 random(1);
  A array(shape);
  for (float& element : array) element = std::uniform_real_distribution<float>(-1, 1)(random);
  return array;
}

/// Compares the elements, in row-major order, with `expected(number)`.
void check_each(const auto& array, const auto& expected, double tolerance = 1e-5) {
  int wrong = 0;
  for (int i = 0; i < array.size(); ++i)
    wrong += std::abs(array.data()[i] - expected(i)) <= tolerance ? 0 : 1;
  CHECK(array.size() > 0);
  CHECK(wrong == 0);
}

double sum_to(int count, const auto& term) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += term(i);
  return sum;
}

void on_each_set(const auto& test) {
  for (const std::string_view name : {"SSE2", "AVX2", "AVX-512"}) {
    ff::limit_instruction_set(name).check();
    if (ff::instruction_set() != name) return;
    CAPTURE(name);
    test();
  }
}

const auto x = random_array<Matrix>({37, 83});
const auto y = random_array<Matrix>({37, 83});

}  // namespace

// It comes first, as it needs the choice that the program starts with. The test's runner says what to expect.
TEST_CASE("the CPU and the environment choose the instruction set, and a call can limit it") {
  const char* const expected = std::getenv("FUSEFLOW_EXPECTED_SET");
  const std::string_view widest = !__builtin_cpu_supports("avx2")       ? "SSE2"
                                  : !__builtin_cpu_supports("avx512vl") ? "AVX2"
                                                                        : "AVX-512";
  CHECK(ff::instruction_set() == (expected != nullptr ? expected : widest));

  int lanes = 4;
  on_each_set([&] {
    CHECK(ff::fuse([](auto a) { return ff::custom_op<Lanes>(std::tuple{a}); })(x)(1, 2) == lanes);
    lanes *= 2;
  });
  CHECK(ff::instruction_set() == widest);
  CHECK(ff::limit_instruction_set("AVX3").message() ==
        "the instruction sets are baseline, AVX2 and AVX-512, not \"AVX3\"");
}

TEST_CASE("maps, maths functions and custom ops") {
  constexpr auto mixed = ff::fuse([](auto a, auto b) {
    return std::tuple{tanh(a) + log(abs(b) + 1) * erf(a), ff::custom_op<Hypot>(std::tuple{a, b})};
  });
  on_each_set([&] {
    const auto [maths, custom] = mixed(x, y);
    const auto a = [](int i) { return double{x.data()[i]}; };
    const auto b = [](int i) { return double{y.data()[i]}; };
    check_each(maths, [&](int i) { return std::tanh(a(i)) + std::log(std::abs(b(i)) + 1) * std::erf(a(i)); });
    check_each(custom, [&](int i) { return a(i) < b(i) ? std::hypot(a(i), b(i)) : std::exp(a(i)); });
  });
}

TEST_CASE("reductions, transposes and products") {
  constexpr auto all = ff::fuse([](auto a, auto b) {
    return std::tuple{reduce_mean(a, ff::axes<0>), argmax(a, ff::axes<1>), matmul(a, transpose(b)),
                      transpose(a)};
  });
  on_each_set([&] {
    const auto [means, places, product, turned] = all(x, y);
    check_each(means, [](int j) { return sum_to(37, [&](int i) { return x(i, j); }) / 37; });
    check_each(places, [](int i) {
      return static_cast<double>(std::max_element(&x(i, 0), &x(i, 0) + 83) - &x(i, 0));
    });
    check_each(product,
               [](int at) { return sum_to(83, [&](int k) { return x(at / 37, k) * y(at % 37, k); }); });
    check_each(turned, [](int at) { return x(at % 37, at / 37); }, 0);
  });
}

TEST_CASE("convolutions and pools") {
  const auto images = random_array<Images>({1, 6, 6, 21});
  const auto filter = random_array<Images>({2, 1, 21, 19});
  constexpr auto layers = ff::fuse([](auto in, auto weights) {
    return std::tuple{ff::nn::conv2d(in, weights), ff::nn::max_pool(in, {2, 1}, {.strides = {1}})};
  });
  on_each_set([&] {
    const auto [convolved, pooled] = layers(images, filter);
    check_each(convolved, [&](int at) {
      return sum_to(42, [&](int k) {
        return images.data()[(at / 19 + k / 21 * 6) * 21 + k % 21] * filter.data()[k * 19 + at % 19];
      });
    });
    check_each(pooled, [&](int at) { return std::max(images.data()[at], images.data()[at + 6 * 21]); }, 0);
  });
}

TEST_CASE("static shapes, short axes, loops and random numbers") {
  constexpr auto layer = ff::fuse([](auto in, auto weights) { return relu(matmul(in, weights)); });
  constexpr auto grey = ff::fuse([](auto rgb) { return (rgb(ff::all, 0) >> 1) + (rgb(ff::all, 2) >> 1); });
  constexpr auto running = ff::fuse([](auto terms) {
    return std::get<1>(ff::scan([](auto sum, auto term) { return std::tuple{sum + term, sum + term}; },
                                zeros_like(terms(0)), terms, ff::axes<0>));
  });
  constexpr auto noise = ff::fuse([](auto like) { return ff::stateless_uniform_like(like, 7); });
  std::vector<std::uint8_t> pixels(3 * 131);
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<std::uint8_t>(i * 37);
  ff::limit_instruction_set("baseline").check();
  const auto baseline_noise = noise(x);

  on_each_set([&] {
    check_each(layer(ff::view<1, 5>(x.data()), ff::view<5, 20>(y.data())), [](int j) {
      return std::max(sum_to(5, [&](int k) { return x.data()[k] * y.data()[k * 20 + j]; }), 0.0);
    });
    check_each(
        grey(ff::view<dyn, 3>(pixels.data(), 131)),
        [&](std::size_t i) { return pixels[3 * i] / 2 + pixels[3 * i + 2] / 2; }, 0);
    check_each(running(x), [](int at) { return sum_to(at / 83 + 1, [&](int i) { return x(i, at % 83); }); });
    check_each(noise(x), [&](int at) { return baseline_noise.data()[at]; }, 0);
  });
}
