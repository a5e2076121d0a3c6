// One composition, with a parameter and two results, in a fused function and in a graph.
#include <array>
#include <string_view>
#include <tuple>
#include <vector>

#include "fuseflow/ops/several_results.hpp"
#include "support/graphs.hpp"

namespace {
namespace compose_tests {

namespace ff = fuseflow;
using Floats = std::vector<float>;
using Vector = ff::Tensor<float, ff::Shape<ff::dyn>>;

/// `x + weight * y` and its sum. Unlike its parts, it does not broadcast.
struct BlendOp : ff::detail::ComposedOp {
  static constexpr std::string_view type = "Blend";
  static constexpr std::string_view signature = "T T -> blend:T total:T";
  static constexpr std::array parameters{ff::detail::real_attr("weight", 1)};
  static constexpr int outputs = 2;

  static constexpr ff::detail::Inferred shape(const ff::detail::OpArguments& args) {
    const ff::detail::Inferred both = same_shape(args);
    return both.ok() && args.output == 1 ? ff::Dims{} : both;
  }

  static constexpr auto compose(const ff::detail::Settings& op, const auto& x, const auto& y) {
    const auto blend = x + op.real("weight") * y;
    return std::tuple{blend, reduce_sum(blend)};
  }
};

constexpr auto blend(const auto& x, const auto& y, float weight) {
  return ff::detail::record_all<BlendOp>({}, std::tuple(ff::Dims{ff::detail::real_bits(weight)}), x, y);
}

TEST_CASE("a fused function inlines a composition, and applies its shape rule") {
  constexpr auto fused = ff::fuse([](auto x, auto y) { return blend(x, y, 2); });
  const auto [values, total] = fused(Floats{1, 2}, Floats{10, 20});
  CHECK(support::flat(values) == Floats{21, 42});
  CHECK(total.item() == 63);
  CHECK_FAILS(InvalidArgument, "Blend: the shapes must be equal", fused(Floats{1, 2}, Floats{10}));

  constexpr auto sum = ff::fuse([](auto x, auto y) { return std::get<1>(blend(x, y, 2)); });
  CHECK(support::flat(ff::grad<1>(sum)(Floats{1, 2}, Floats{10, 20}, 1)) == Floats{2, 2});
  ff::Array<float, ff::Shape<>> out;
  CHECK(!sum.into(out, Floats{1, 2}, Floats{10}));
}

TEST_CASE_FIXTURE(support::NewGraph, "a composition is one node, whose shape rule every run obeys") {
  const Vector x = ff::placeholder<float, ff::Shape<ff::dyn>>({.name = "x"});
  const Vector y = ff::placeholder<float, ff::Shape<ff::dyn>>({.name = "y"});
  const auto [values, total] = blend(x, y, 2);
  CHECK(support::listing(graph, 2) == "Blend:Blend");
  CHECK(total.name() == "Blend:1");

  const auto callable = ff::Session().make_callable(total, std::tuple{x, y});
  CHECK(callable(Floats{1, 2}, Floats{10, 20}).item() == 63);
  CHECK_FAILS(InvalidArgument, "(Blend): the shapes must be equal", callable(Floats{1, 2}, Floats{10}));
  CHECK(callable(Floats{1}, Floats{10}).item() == 21);

  const auto [slope] = ff::gradients(total, std::tuple{y});
  CHECK(support::flat(ff::Session().run(slope, {{x, {1, 2}}, {y, {10, 20}}})) == Floats{2, 2});
}

TEST_CASE_FIXTURE(support::NewGraph, "a composition in a branch that is not taken checks nothing") {
  const Vector x = ff::placeholder<float, ff::Shape<ff::dyn>>();
  const auto three = ff::constant({1.f, 2.f, 3.f});
  const auto chosen = ff::cond(
      reduce_sum(x) > 0, [&] { return std::get<1>(blend(x, three, 1)); }, [&] { return reduce_sum(x); });
  ff::Session session;
  CHECK(session.run(chosen, {{x, {1, 1, 1}}}).item() == 9);
  CHECK(session.run(chosen, {{x, {-1}}}).item() == -1);
  CHECK_FAILS(InvalidArgument, "the shapes must be equal", session.run(chosen, {{x, {1}}}));
}

}  // namespace compose_tests
}  // namespace
