// Gradients through cond, while_loop and TensorArray.
#include <array>
#include <cmath>
#include <random>
#include <tuple>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::dyn;
using ff::Shape;
using support::check_tensor;
using support::NewGraph;
using Real = ff::Tensor<double, Shape<>>;
using Int = ff::Tensor<int, Shape<>>;

namespace {

template <class T>
auto fed(const T& value) {
  return ff::placeholder_with_default(ff::constant(value));
}

/// The same nest of loops and conditionals, on tensors and on plain numbers. Only `n` steers it.
template <class X, class N>
X random_program(unsigned seed, int depth, X x, X outer, N n) {
  using std::sin;
  constexpr bool is_plain = std::is_same_v<X, double>;
  std::mt19937 random(seed);
  const auto inner = [&, seeds = std::array{random(), random()}](int which, X value, X other, N count) {
    return random_program<X, N>(static_cast<unsigned>(seeds[which]), depth - 1, value, other, count);
  };
  switch (depth == 0 ? random() % 4 : 4 + random() % 3) {
    case 0:
    case 1:
      return sin(x * outer) + 0.5 * x;
    case 2:
      return outer;
    case 3:
      return x;
    case 4:
      return inner(0, inner(1, x, outer, n + 1), x, n);
    case 5:
      if constexpr (is_plain) {
        return n % 2 == 0 ? inner(0, x, outer, n) : inner(1, outer, x + 1, n + 2);
      } else {
        return ff::cond(
            equal(n % 2, 0), [&] { return inner(0, x, outer, n); },
            [&] { return inner(1, outer, x + 1, n + 2); });
      }
    default:
      if constexpr (is_plain) {
        for (int i = 0; i < n % 4; ++i) x = inner(0, x, outer, n + i);
        return x;
      } else {
        return std::get<1>(
            ff::while_loop([&](N i, X) { return i < n % 4; },
                           [&](N i, X y) { return std::tuple{i + 1, inner(0, y, outer, n + i)}; },
                           std::tuple{ff::constant(0), x}));
      }
  }
}

}  // namespace

TEST_CASE("random nests of loops and conditionals have their finite differences for gradients") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const NewGraph graph;
    const Real x = fed(0.3), w = fed(0.7);
    const Int n = fed(3);
    const int depth = 1 + static_cast<int>(seed % 4);
    const auto [dx, dw] = ff::gradients(random_program<Real, Int>(seed, depth, x, w, n), std::tuple{x, w},
                                        {.zeros_if_unconnected = true});
    ff::Session session(graph.graph, {.threads = 1 + static_cast<int>(seed % 2)});
    for (int count = 0; count < 4; ++count) {
      CAPTURE(count);
      const auto plain = [&](double by_x, double by_w) {
        return random_program(seed, depth, 0.3 + by_x, 0.7 + by_w, count);
      };
      const auto [got_x, got_w] = session.run(std::tuple{dx, dw}, {{n, count}});
      CHECK(got_x.item() == doctest::Approx((plain(1e-7, 0) - plain(-1e-7, 0)) / 2e-7));
      CHECK(got_w.item() == doctest::Approx((plain(0, 1e-7) - plain(0, -1e-7)) / 2e-7));
    }
    if (seed < 24) support::run_everywhere({dx, dw});
  }
}

TEST_CASE_FIXTURE(NewGraph, "only the branch that was taken has a gradient, of any order") {
  const Real x = fed(-2.);
  const Real y = ff::cond(x > 0, [&] { return sqrt(x); }, [&] { return x * x * x; });
  const auto [first] = ff::gradients(y, std::tuple{x});
  const auto [second] = ff::gradients(first, std::tuple{x});
  check_tensor(first, {}, {12});
  check_tensor(second, {}, {-12});
  CHECK(ff::Session().run(second, {{x, 4}}).item() == doctest::Approx(-1. / 32));
}

TEST_CASE_FIXTURE(NewGraph, "a recurrent network's gradients are those of the network unrolled") {
  using Row = ff::Tensor<double, Shape<1, 2>>;
  const auto inputs = ff::placeholder_with_default(ff::constant({{{1., 2.}}, {{-1., 0.5}}, {{0., 0.25}}}));
  const auto w = ff::variable({{0.5, -0.25}, {0.75, 0.1}});
  const Row start = ff::constant({{0.1, 0.2}});
  const auto items = ff::TensorArray<double, Shape<1, 2>>(3).unstack(inputs);
  const auto [count, last, states] =
      ff::while_loop([](auto i, auto, auto) { return i < 3; },
                     [&](auto i, auto h, auto all) {
                       const Row next = tanh(matmul(h, w) + items.read(i));
                       return std::tuple{i + 1, next, all.write(i, next)};
                     },
                     std::tuple{ff::constant(0), start, ff::TensorArray<double, Shape<1, 2>>(3)});
  const auto [dw, dinputs, dstart] =
      ff::gradients(reduce_sum(square(states.stack())) + reduce_sum(last), std::tuple{w, inputs, start});

  Row h = start;
  Real loss = ff::constant(0.);
  for (int i = 0; i < 3; ++i) {
    h = tanh(matmul(h, w) + inputs(i));
    loss = loss + reduce_sum(square(h));
  }
  const auto [ew, einputs, estart] = ff::gradients(loss + reduce_sum(h), std::tuple{w, inputs, start});
  const auto values = support::run_everywhere({dw, dinputs, dstart, ew, einputs, estart}, {w.initializer()});
  for (int i = 0; i < 3; ++i) CHECK(support::difference(values[i], values[i + 3]) == "");
}

TEST_CASE_FIXTURE(NewGraph, "a loop's variable may grow") {
  const ff::Tensor<double, Shape<dyn>> x = ff::placeholder_with_default<Shape<dyn>>(ff::constant({1., 2.}));
  const auto [count, y] = ff::while_loop(
      [](auto i, auto) { return i < 2; },
      [&](auto i, auto all) { return std::tuple{i + 1, concat(std::tuple{all * all, x}, ff::axes<0>)}; },
      std::tuple{ff::constant(0), x});
  check_tensor(std::get<0>(ff::gradients(y, std::tuple{x})), {2}, {4 + 2 + 1, 32 + 4 + 1});
}

TEST_CASE_FIXTURE(NewGraph, "a gradient may be taken inside a loop, but not of a loop's own gradient") {
  const auto [count, x] = ff::while_loop(
      [](auto i, auto) { return i < 3; },
      [](auto i, auto at) {
        return std::tuple{i + 1, at - 0.25 * std::get<0>(ff::gradients(square(at - 8), std::tuple{at}))};
      },
      std::tuple{ff::constant(0), Real(fed(0.))});
  check_tensor(x, {}, {7});

  const Real base = fed(2.);
  const auto [steps, power] = ff::while_loop([](auto i, auto) { return i < 3; },
                                             [&](auto i, auto y) { return std::tuple{i + 1, y * base}; },
                                             std::tuple{ff::constant(0), base});
  const ff::AnyTensor slope = std::get<0>(ff::gradients(power, std::tuple{base}));
  check_tensor(slope, {}, {32});
  check_tensor(std::get<0>(ff::gradients(2 * power, std::tuple{base})), {}, {64});
  CHECK_FAILS(Unimplemented, "a loop's gradient", ff::gradients(slope, std::tuple{base}));
}
