// Gradients that are the sum of many terms, most of which fill only a part of the tensor.
#include <fuseflow/catalog/gather.hpp>
#include <fuseflow/catalog/layout.hpp>
#include <fuseflow/fuseflow.hpp>

#include <cstdint>
#include <functional>
#include <tuple>
#include <vector>

#include "support/allocations.hpp"
#include "support/catalog.hpp"

namespace ff = fuseflow;

namespace {

using Matrix = ff::Tensor<float>;

/// Each gives row `i` of a matrix.
const std::vector<std::function<Matrix(const Matrix&, int)>> row_takers{
    [](const Matrix& x, int i) -> Matrix { return x(i); },
    [](const Matrix& x, int i) -> Matrix { return identity(x)(ff::Slice{i, i + 1}, ff::Slice{.step = -1}); },
    [](const Matrix& x, int i) -> Matrix { return slice(x, {i, 0}, {1, -1}); },
    [](const Matrix& x, int i) -> Matrix { return gather(x, ff::constant(i)); },
    [](const Matrix& x, int i) -> Matrix { return gather_nd(x, ff::constant({{i}})); },
};

/// Of the sum of the squares of the parts, each times its number from 1.
Matrix gradient_of_parts(const Matrix& x, int count, const auto& part) {
  std::vector<Matrix> terms;
  terms.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) terms.emplace_back(reduce_sum(square(Matrix(part(i)))) * (i + 1));
  return std::get<0>(ff::gradients(terms, std::tuple{x}));
}

/// How many arrays like `x` the gradient of 200 parts of it holds.
double copies_held(const auto& part) {
  constexpr int count = 200;
  const support::NewGraph graph;
  const Matrix x = ff::placeholder<float>({.shape = {count, 4096}});
  const Matrix gradient = gradient_of_parts(x, count, [&](int i) { return part(x, i); });
  const ff::Array<float> value(ff::Dims{count, 4096});
  ff::Session session;
  const std::int64_t before = support::live_bytes();
  session.run(gradient, {{x, value}});
  return static_cast<double>(support::live_bytes() - before) / static_cast<double>(value.size() * 4);
}

}  // namespace

TEST_CASE("many parts of a tensor add up to its gradient, however they overlap") {
  for (const auto& take : row_takers) {
    const support::NewGraph graph;
    const Matrix x = ff::constant({{1.F, 2.F}, {3.F, 4.F}});
    const Matrix gradient = gradient_of_parts(x, 9, [&](int i) { return i == 4 ? x : take(x, i % 2); });
    support::check_tensor(gradient, {2, 2}, {50, 100, 150, 200});
    support::check_tensor(std::get<0>(ff::gradients(gradient, std::tuple{x})), {2, 2}, {50, 50, 50, 50});
  }
  const support::NewGraph graph;
  const Matrix x = ff::constant({{1.F, 2.F}, {3.F, 4.F}});
  const auto column = [&](int i) { return gather(x, ff::constant(i % 2), 1); };
  support::check_tensor(gradient_of_parts(x, 5, column), {2, 2}, {18, 24, 54, 48});
}

TEST_CASE("the gradient of many parts holds a few copies of the tensor, not one for each") {
  for (const auto& take : row_takers) CHECK(copies_held(take) < 8);
  CHECK(copies_held([](const Matrix& x, int i) { return gather(x, ff::constant(i), 1); }) < 16);
}

TEST_CASE_FIXTURE(support::NewGraph,
                  "a chain of updates changes one buffer in place, unless a link is read later") {
  const Matrix x = ff::placeholder<float>({.shape = {1 << 16}});
  std::vector<Matrix> links{x + 1};
  for (int i = 0; i < 5; ++i)
    links.emplace_back(tensor_scatter_add(links.back(), ff::constant({{0}}), ff::constant({1.F})));
  const ff::Array<float> zeros(ff::Dims{1 << 16});
  for (const int threads : {1, 2}) {
    ff::Session session({.threads = threads});
    const auto last = session.make_callable(std::tuple{Matrix(links[5](0))}, std::tuple{x});
    CHECK(std::get<0>(last(zeros)).item() == 6);
    support::check_mentions(last.explain(), {"temporaries: 1,"});
    CHECK(session.run(Matrix(links[5](0) * 10 + links[2](0)), {{x, zeros}}).item() == 63);
  }
}

TEST_CASE_FIXTURE(support::NewGraph,
                  "the dense gradients of a tensor that many ops use are added as they come") {
  const Matrix w = ff::placeholder<float>({.shape = {256, 256}});
  Matrix state = ff::ones<float>({1, 256});
  for (int i = 0; i < 60; ++i) state = matmul(state, w);
  const Matrix gradient = std::get<0>(ff::gradients(reduce_mean(state), std::tuple{w}));
  const ff::Array<float> mean = ff::Session().run(Matrix(ff::ones<float>({256, 256}) / 256));
  ff::Session session;
  const std::int64_t before = support::live_bytes();
  CHECK(session.run(gradient, {{w, mean}}).data()[0] == doctest::Approx(60. / 256));
  CHECK(support::live_bytes() - before < 16 * mean.size() * 4);
}
