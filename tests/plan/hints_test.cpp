#include <doctest/doctest.h>

#include <cmath>
#include <set>
#include <tuple>
#include <vector>

#include "fuseflow/fuseflow.hpp"
#include "support/graph_names.hpp"

namespace {

constexpr const char* typed = "one compiled loop";

/// For each of the fetches' patterns, how many ops it has.
template <class... Fetches>
std::vector<int> pattern_sizes(const Fetches&... /*fetches*/) {
  std::vector<int> sizes;
  std::set<const void*> seen;
  for (const ff::detail::Pattern* pattern : ff::detail::hints_of<Fetches...>()) {
    if (!seen.insert(pattern).second) continue;
    sizes.push_back(0);
    for (const ff::detail::Term& term : pattern->terms) sizes.back() += term.def != nullptr ? 1 : 0;
  }
  return sizes;
}

struct TwoVectors : NewGraph {
  template <class Fetches>
  auto callable(const Fetches& fetches) {
    return ff::Session().make_callable(fetches, std::tuple{x, w});
  }

  Vector x = ff::placeholder<float, Shape<dyn>>({.name = "x"});
  Vector w = ff::placeholder<float, Shape<dyn>>({.name = "w"});
  Floats two{2};
  Floats three{3};
};

TEST_CASE_FIXTURE(NewGraph, "a layer is one typed expression, and tiles once its type is erased") {
  const auto x = ff::placeholder<float, Shape<dyn, 3>>({.name = "x"});
  const auto w = ff::variable(ff::ones<float, Shape<3>>(), {.name = "w"});
  const auto b = ff::constant({1.f, 2.f, 3.f}, {.name = "b"});
  const auto y = tanh(ff::add(x * w, b, {.name = "sum"}));
  ff::Session session;
  session.run(ff::global_variables_initializer());
  const auto compiled = session.make_callable(y, std::tuple{x});
  const auto tiled = session.make_callable(erased(y), std::tuple{x});
  const ff::Array<float, Shape<dyn, 3>> batch{{-1, -1, -1}, {-2, -2, -2}};

  for (const char* when : {"before a call", "after one"}) {
    CAPTURE(when);
    CHECK(compiled.kernel_count() == 1);
    check_mentions(compiled.explain(),
                   {typed, "mul (Mul), sum (AddV2), Tanh (Tanh)", "read w: float32 (3,)"});
    CHECK(occurrences(compiled.explain(), "tiles") == 0);
    CHECK(tiled.kernel_count() == 1);
    check_mentions(tiled.explain(), {"tiles of 3 pieces"});
    CHECK(compiled(batch)(0, 2) == doctest::Approx(std::tanh(2.0)));
    CHECK(tiled(batch)(1, 0) == doctest::Approx(std::tanh(-1.0)));
  }
}

TEST_CASE_FIXTURE(TwoVectors, "patterns are the largest elementwise subtrees, under at most one reduction") {
  using Sizes = std::vector<int>;
  CHECK(pattern_sizes(x, x + w).empty());
  CHECK(pattern_sizes(x * w + x, x * w + x) == Sizes{2});
  CHECK(pattern_sizes(ff::reduce_sum(x * w + x) * 2 + 1) == Sizes{3, 2});
  CHECK(pattern_sizes(ff::transpose(x * w + x) * w - x) == Sizes{2, 2});

  const auto total = callable(ff::reduce_sum(x * w + x));
  check_mentions(total.explain(), {typed, "reducing axis 0"});
  CHECK(total(Floats{1, 2}, Floats{3, 4}).item() == 14);
}

TEST_CASE_FIXTURE(TwoVectors, "patterns end at ops that can fail, and at work that would be repeated") {
  using Sizes = std::vector<int>;
  const auto n = ff::placeholder<int, Shape<dyn>>();
  CHECK(pattern_sizes(ff::floordiv(n * n + n, n)) == Sizes{2});

  const auto shared = tanh(x * w + x);
  CHECK(pattern_sizes(shared * shared + x) == Sizes{3, 2});
  const auto squared = callable(shared * shared + x);
  CHECK(occurrences(squared.explain(), "(Tanh)") == 1);
  CHECK(squared.kernel_count() == 1);

  const auto rows = ff::placeholder<float, Shape<dyn, dyn>>();
  CHECK(pattern_sizes(rows * shared + rows) == Sizes{3, 2});
  CHECK(pattern_sizes(rows * ff::cast<float>(n) + rows) == Sizes{2});
  CHECK(pattern_sizes(rows * (x + w) + rows) == Sizes{3});
}

template <int Depth>
auto choices(const ff::Tensor<bool, Shape<dyn>>& p) {
  if constexpr (Depth == 0) {
    return p;
  } else {
    return ff::where(choices<Depth - 1>(p), p, p);
  }
}

TEST_CASE_FIXTURE(NewGraph, "no pattern has more operands than a kernel takes") {
  const auto p = ff::placeholder<bool, Shape<dyn>>();
  const auto y = choices<31>(p) & p;
  static_assert(decltype(y)::nodes == 96);
  CHECK(pattern_sizes(y) == std::vector{31});
  CHECK(ff::Session().run(y, {{p, {true, false}}}) == ff::Array<bool>{true, false});
}

TEST_CASE_FIXTURE(TwoVectors, "a stale hint cannot change a result") {
  auto y = x * w;
  y = y + x;
  CHECK(flat(callable(y)(two, three)) == Floats{8});

  auto z = x * w + x;
  z = x - w + x;
  CHECK(flat(callable(z)(two, three)) == Floats{1});
  z = x + x * w;
  CHECK(flat(callable(z)(two, three)) == Floats{8});

  // The type promises a scalar where the graph now has a vector.
  auto scaled = x * 2 + x;
  scaled = x * w + x;
  CHECK(flat(callable(scaled)(Floats{1, 2}, Floats{3, 4})) == Floats{4, 10});
}

TEST_CASE_FIXTURE(TwoVectors, "a hint does not reach through a feed") {
  const auto product = x * w;
  CHECK(flat(ff::Session().run(product + x, {{x, two}, {w, three}, {product, Floats{100}}})) == Floats{102});
}

TEST_CASE_FIXTURE(TwoVectors, "a match may repeat cheap work, but never costly work") {
  const auto cheap = x * w;
  const auto with_cheap = callable(std::tuple{cheap + x, erased(cheap)});
  CHECK(occurrences(with_cheap.explain(), "(Mul)") == 2);
  CHECK(flat(std::get<1>(with_cheap(two, three))) == Floats{6});

  const auto costly = tanh(x) * w;
  const auto with_costly = callable(std::tuple{costly + x, erased(costly)});
  CHECK(occurrences(with_costly.explain(), "(Tanh)") == 1);
  CHECK(std::get<0>(with_costly(two, three)).item() == doctest::Approx(std::tanh(2.0) * 3 + 2));
}

TEST_CASE_FIXTURE(TwoVectors, "a fused function offers its program, whose literals must match") {
  constexpr auto layer = ff::fuse([](auto a, auto b) {
    const auto h = tanh(a * b + 1);
    return h * h + 0.5 * h;
  });
  const auto offered = callable(layer(x, w));
  check_mentions(offered.explain(), {typed});
  const double h = std::tanh(0.25 * 2 + 1);
  CHECK(offered(Floats{0.25}, two).item() == doctest::Approx(h * h + 0.5 * h));

  const Vector t = tanh(x * w + 1);
  check_mentions(callable(erased(t * t + 0.5 * t)).explain(), {typed});
  CHECK(callable(erased(t * t + 0.75 * t))(Floats{0.25}, two).item() == doctest::Approx(h * h + 0.75 * h));
  CHECK(callable(erased(t * t + 0.5 * x))(Floats{0.25}, two).item() == doctest::Approx(h * h + 0.5 * 0.25));
}

}  // namespace
