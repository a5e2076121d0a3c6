// In a Session too, a result that fits its dtype is right whatever the values on the way to it.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "fuseflow/fuseflow.hpp"
#include "fuseflow/grad/gradients.hpp"
#include "fuseflow/ops/all.hpp"
#include "support/catalog.hpp"

namespace {
namespace extreme_tests {

namespace ff = fuseflow;

struct OwnGraph {
  ff::Graph graph;
  ff::GraphGuard guard = graph.as_default();
};

/// Whether the tensor starts with these values, to about float32's precision.
template <class T, class S>
bool gives(const ff::Tensor<T, S>& tensor, const std::vector<double>& wanted, double tolerance = 1e-6) {
  const auto got = ff::Session().run(tensor);
  bool same = got.size() >= std::ssize(wanted);
  for (std::size_t i = 0; same && i < wanted.size(); ++i)
    same = std::abs(static_cast<double>(got.data()[i]) - wanted[i]) <= tolerance * std::abs(wanted[i]);
  return same;
}

template <class X>
auto slope(const ff::AnyTensor& y, const X& x) {
  return std::get<0>(ff::gradients<float>(y, std::tuple{x}));
}

TEST_CASE_FIXTURE(OwnGraph, "norms and losses of extreme values") {
  const auto x = ff::constant({3e30F, 4e30F});
  CHECK(gives(norm(x), {5e30}));
  CHECK(gives(slope(norm(x), x), {0.6, 0.8}));
  CHECK(gives(slope(asinh(x), x), {1 / 3e30}));
  CHECK(gives(slope(acosh(x), x), {1 / 3e30}));
  CHECK(gives(reduce_euclidean_norm(ff::constant({-3e-30F, 4e-30F}), std::vector<int>{}), {3e-30, 4e-30}));
  CHECK(gives(real(reduce_euclidean_norm(complex(x, 0))), {5e30}));
  const auto huge = ff::constant({1.5e308, 1.7e308});
  CHECK(gives(imag(reduce_mean(complex(huge * 0, huge))), {1.6e308}));
  CHECK(gives(l2_loss(ff::constant({2e19F, 1e19F})), {2.5e38}));

  const ff::OpSet ops = ff::op_set<ff::detail::EuclideanNormOp, int>();
  const auto of_integers =
      graph.create_op("EuclideanNorm", {ff::constant({300000, 400000}), ff::constant(0)}, ops);
  CHECK(gives(of_integers.outputs()[0].as<int>(), {500000}, 0));
}

TEST_CASE_FIXTURE(OwnGraph, "16-bit reals are clipped and averaged beyond their range") {
  const auto x = ff::fill({100000}, ff::constant<ff::Half>(60000));
  CHECK(gives(ff::cast<float>(clip_by_norm(x, 1)), {1 / std::sqrt(1e5)}, 1e-3));
  CHECK(gives(ff::cast<float>(slope(reduce_mean(x) * 1000, x)), {0.01}, 1e-3));
}

TEST_CASE_FIXTURE(OwnGraph, "the means of segments and windows of extreme values") {
  const auto ids = ff::constant({0, 0, 2});
  CHECK(gives(segment_mean(ff::constant({2000000000, 2000000002, -7}), ids), {2000000001, 0, -7}, 0));
  constexpr std::int64_t late = 9'000'000'000'000'000'001;
  CHECK(ff::Session().run(segment_mean(ff::constant({late, late, late}), ids))(0) == late);
  CHECK(gives(segment_mean(ff::constant({1.5e308, 1.7e308, 1e-300}), ids), {1.6e308, 0, 1e-300}));
  CHECK(gives(avg_pool(ff::constant({{{{3e38F, 1e-37F}, {2e38F, 3e-37F}}}}), {1, 2}), {2.5e38, 2e-37}));
}

TEST_CASE_FIXTURE(OwnGraph, "spans that are wider than the largest real") {
  CHECK(gives(ff::linspace(-3e38F, 3e38F, 5), {-3e38, -1.5e38, 0, 1.5e38, 3e38}));
  CHECK(gives(ff::range(-0x3p126F, 0x3p126F, 0x1p126F), {-0x3p126, -0x2p126, -0x1p126, 0, 0x1p126, 0x2p126}));
  CHECK(gives(resize_bilinear(ff::constant({{{{-3e38F}, {3e38F}}}}), {1, 4}), {-3e38, 0, 3e38, 3e38}));
  const auto draws =
      ff::Session().run(ff::random_uniform<float>({99}, {.minval = -3e38F, .maxval = 3e38F, .seed = 1}));
  const auto [least, greatest] = std::ranges::minmax(draws);
  CHECK((least >= -3e38F && least < -2e38F && greatest > 2e38F && greatest < 3e38F));
}

TEST_CASE_FIXTURE(OwnGraph, "normalizing extreme values") {
  CHECK(gives(local_response_normalization(ff::constant({{{{3e30F, 4e30F}}}})), {0.6, 0.8}));
  CHECK(gives(local_response_normalization(ff::constant({{{{3e-30F, 4e-30F}}}}), {.bias = 0}), {0.6, 0.8}));

  const auto x = ff::constant({{{{1e30F}, {3e30F}}}});
  const auto scale = ff::constant({2.F});
  const auto [y, mean, variance] = fused_batch_norm(x, scale, ff::constant({0.F}));
  CHECK(gives(y, {-2, 2}));
  CHECK(gives(slope(y(0, 0, 1), scale), {1}));
}

TEST_CASE_FIXTURE(OwnGraph, "the gradients of normalizing extreme values") {
  const auto x = ff::constant({{{{3e30F, 4e30F}}}});
  CHECK(gives(slope(local_response_normalization(x)(0, 0, 0, 0), x), {0.128e-30, -0.096e-30}, 1e-5));

  const auto dy = ff::constant({{{{1e30F}, {0.F}, {0.F}, {0.F}}}});
  const auto images = ff::constant({{{{1e15F}, {1e15F}, {-1e15F}, {-1e15F}}}});
  const auto node = graph.create_op(
      "FusedBatchNormGrad", {dy, images, ff::constant({1.F}), ff::constant({0.F}), ff::constant({1e30F})},
      ff::op_set<ff::Only<ff::NnOps, "FusedBatchNormGrad">, float>());
  CHECK(gives(node.outputs()[0].as<float>(), {0.5e15, -0.5e15}));
  CHECK(gives(node.outputs()[1].as<float>(), {1e30}));
}

TEST_CASE_FIXTURE(OwnGraph, "an imported norm of integers is taken in reals") {
  graph.create_op("EuclideanNorm", {ff::constant({300'000, 400'000}), ff::constant({0})}, support::all_ops());
  const ff::Graph copy;
  ff::import_graph_def(copy, ff::as_graph_def(graph), support::all_ops());
  CHECK(ff::Session(copy).run(std::vector<std::string>{"EuclideanNorm:0"})[0].as<int>().item() == 500'000);
}

}  // namespace extreme_tests
}  // namespace
