// The manual's snippets that need no graph. Each test gives one its context, and checks what it leaves.
#include <doctest/doctest.h>

#include <fuseflow/catalog/loops.hpp>
#include <fuseflow/catalog/stateless.hpp>
#include <fuseflow/fuse.hpp>
#include <fuseflow/interop/eigen.hpp>
#include <fuseflow/measure.hpp>
#include <fuseflow/ops/pad.hpp>
#include <fuseflow/ops/sequence.hpp>

#include <atomic>
#include <cmath>
#include <iostream>
#include <span>
#include <vector>

#include "support/op_table.hpp"

#if defined(_OPENMP)
#include <omp.h>
#endif

namespace ff = fuseflow;
using doctest::Approx;
using ff::dyn;
using ff::Shape;
using Floats = std::vector<float>;

#include "manual/arrays/your_own_container.inc"
#include "manual/elementwise/elementwise_ops.inc"
#include "manual/embedding/in_your_own_library.inc"

namespace fuseflow {
#include "manual/contributing/a_structured_op.inc"
#include "manual/contributing/an_elementwise_op.inc"
}  // namespace fuseflow

namespace {
constexpr auto product = ff::fuse([](auto x, auto w) { return x * w; });
}  // namespace

TEST_CASE("fused functions") {
  const Floats xs{-0.5f, 0}, w{1, 2, 3};
  const float in[] = {-1, 0, 0};
  float out[3] = {1, 1, 1};
  const int n = 1;
#include "manual/fuse/fused_functions.inc"
  CHECK(y(1) == Approx(std::tanh(1) * (std::tanh(1) + 0.5)));
  CHECK((ok && out[0] == 0 && out[1] == y(1)));
  Floats state{0};
#include "manual/fuse/what_a_call_costs.inc"
  CHECK(state[0] == Approx(1.332368));  // The fixed point of the layer.
#if defined(_OPENMP)
#include "manual/fuse/threads.inc"
  OpenMP pool;
  const Floats many(1 << 20, 0.25f);
  CHECK(layer.on(pool)(many, 2.f) == layer(many, 2.f));
#endif
}

TEST_CASE("complex numbers in a fused function") {
#include "manual/fuse/complex_numbers.inc"
  const std::vector<std::complex<float>> signal{{1, 0}, {0, 2}, {3, 3}};
  const auto turns = frequency(signal);
  CHECK(turns(0) == doctest::Approx(1.570796));
  CHECK(turns(1) == doctest::Approx(-0.785398));
}

TEST_CASE("loops and random numbers in a fused function") {
#include "manual/fuse/loops.inc"
  const auto [last, peaks] = running_max(Floats{1, 8, 3}, 2.f);
  CHECK((last.item() == 8 && peaks == ff::Array<float>{2, 8, 8}));
#include "manual/fuse/loops_2.inc"
  CHECK(halvings(Floats{1, 8, 9}) == ff::Array<int>{0, 3, 4});
#include "manual/ops/random_numbers.inc"
  const Floats zeros(4);
  CHECK((noisy(zeros, 1) == noisy(zeros, 1) && noisy(zeros, 1) != noisy(zeros, 2)));
}

TEST_CASE("shapes, arrays and views") {
  const Floats some_vector{1, 2, 3, 4, 5, 6};
  {
#include "manual/arrays/shape_and_dims.inc"
    CHECK((shape.rank() == 2 && !shape.is_fully_defined() && shape.num_elements() == dyn));
  }
  {
    const int rows = 4;
    float total = 0;
    const ff::Array<float, Shape<>> scalar{9};
#include "manual/arrays/array.inc"
    CHECK((total == 22 && loss == 9 && zeros.size() == 12 && copy.size() == 6));
  }
  {
    const float* const pointer = some_vector.data();
    const int count = 2;
#include "manual/arrays/view.inc"
    CHECK((rows(1, 0) == 4 && flat(5) == 6 && turned(2, 1) == 6 && column(1) == 4));
  }
  const Image image{{1, 2, 3, 4, 5, 6}, 1, 2};
  CHECK(ff::view(image)(0, 1, 2) == 6);
}

TEST_CASE("coming from NumPy and Eigen") {
#include "manual/numpy-and-eigen/from_numpy.inc"
  CHECK(y == ff::Array<float, Shape<2, 2>>{{-1, 1}, {-1, 1}});
#include "manual/numpy-and-eigen/from_eigen.inc"
  CHECK((m(0, 0) == Approx(0.6) && m(0, 1) == Approx(0.8) && m(1, 1) == Approx(1)));
}

TEST_CASE("in an Eigen code base") {
  Eigen::Tensor<float, 2> x(3, 20), weights(3, 20), y(3, 20);
  x.setRandom();
  weights.setRandom();
  const Eigen::DefaultDevice device;
#include "manual/eigen/replacing_one_expression.inc"
  const Eigen::Tensor<float, 2> by_eigen = y;
  y.setZero();
#include "manual/eigen/replacing_one_expression_2.inc"
  CHECK(Eigen::Tensor<float, 0>((y - by_eigen).abs().maximum())() < 1e-6F);

  const Eigen::ArrayXf v = Eigen::ArrayXf::Zero(3);
  Eigen::ArrayXf r(3);
#include "manual/eigen/expressions_as_arguments.inc"
  CHECK(r(2) == Approx(1 / (1 + std::exp(-1.0))));
}

TEST_CASE("functions that the manual defines") {
  CHECK(huber(Floats{0.5f, 3}, 0.f) == ff::Array<float>{0.125f, 2.5f});
  Floats values{3, 4};
  CHECK(mylib::normalize<float>(values));
  CHECK(values[1] == Approx(0.8));
}

TEST_CASE("the ops that a contributor adds") {
  using support::check_op;
#include "manual/contributing/a_structured_op_2.inc"
#include "manual/contributing/an_elementwise_op_2.inc"
}

TEST_CASE("a thread pool") {
  const auto& layer = product;
  const Floats x{1, 2}, w{3, 4};
  Floats out(2);
  const std::int64_t count = 5;
  std::atomic<std::int64_t> total = 0;
  const auto work = [&](std::int64_t i) { total += i; };
#include "manual/ops/threadpool.inc"
  CHECK((out == Floats{3, 8} && total == 10));
}

TEST_CASE("gradients of fused functions") {
  const auto& layer = product;
  constexpr auto loss = ff::fuse([](auto x, auto w) { return reduce_sum(x * w); });
  const Floats x{1, 2}, w{3, 4}, dy{1, 10};
  Floats dw(2);
#include "manual/gradients/of_a_fused_function.inc"
  CHECK((dx == ff::Array<float>{3, 40} && dw == Floats{1, 20}));
  CHECK((value.item() == 11 && slope == ff::Array<float>{1, 2}));
}

TEST_CASE("the gradient of a stencil") {
#include "manual/gradients/slices_and_stencils.inc"
  CHECK(slope == ff::Array<float>{-2, -2, 4});
}

TEST_CASE("timing an expression") {
  const auto& f = product;
  const Floats x(1000, 1), y(1000, 2);
#include "manual/performance/timing_your_own_expressions.inc"
  CHECK(m.bytes == 12000);
}

TEST_CASE("a kernel on an image") {
  const int height = 200, width = 300;
  std::vector<std::uint8_t> pixels(3 * height * width), out(height * width);
  pixels[1] = 255;
#include "manual/fast-kernels/an_image.inc"
  const int grey = 150 * 255 >> 8;
  CHECK((out[0] == 9 * grey / 16 && out[width + 1] == grey / 16 && out[2] == 0));
  CHECK((plan.find("in a ring") != std::string::npos && plan.find("whole") == std::string::npos));
}

TEST_CASE("a kernel on audio") {
  const int frame_count = 3;
  Floats samples(8 * frame_count, 8), state(8);
#include "manual/fast-kernels/audio.inc"
  CHECK((samples[7] == 4 && samples[8] == 6 && state == Floats(8, 7)));
}

TEST_CASE("a simulation") {
  const int height = 5, width = 5, steps = 2;
  Floats field(height * width);
  field[12] = 16;
#include "manual/fast-kernels/a_simulation.inc"
  CHECK((field[12] == 4 && field[6] == 2 && field[7] == 0));
}
