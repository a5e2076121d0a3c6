// The typed functions of the catalogue's array ops: the shapes that their types know, and the nodes that they
// make.
#include <fuseflow/catalog/array.hpp>
#include <fuseflow/catalog/reduce.hpp>
#include <fuseflow/catalog/variables.hpp>

#include <string_view>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using ff::axes;
using ff::dyn;
using support::check_tensor;

namespace {

struct Grid : support::NewGraph {
  const ff::Tensor<float, ff::Shape<2, 3>> x = ff::constant({{1.f, 2.f, 3.f}, {4.f, 5.f, 6.f}});
};

}  // namespace

TEST_CASE_FIXTURE(Grid, "shapes are tensors, and tensors are shapes") {
  CHECK_SHAPE(shape(x), (2));
  check_tensor(ff::shape<std::int64_t>(x), {2}, {2, 3});
  check_tensor(ff::size(x) * rank(x), {}, {12});
  const auto turned = reshape(x, reverse(shape(x), axes<0>));
  CHECK_SHAPE(turned, (dyn, dyn));
  CHECK(turned.shape() == ff::Dims{3, 2});
  check_tensor(turned, {3, 2}, {1, 2, 3, 4, 5, 6});
  check_tensor(fill(broadcast_dynamic_shape(ff::constant({2, 1}), ff::constant({2})), ff::constant(7)),
               {2, 2}, {7, 7, 7, 7});
  check_tensor(broadcast_to(ff::constant(1), shape(x)), {2, 3}, {1, 1, 1, 1, 1, 1});
}

TEST_CASE_FIXTURE(
    Grid, "a shape that follows from the feeds' shapes is one kernel, and follows them as they change") {
  const auto rows = ff::placeholder<float, ff::Shape<dyn, 4>>();
  const auto halves = reshape(rows, stack(std::tuple{shape(rows)(0) * 2, ff::constant(2)}));
  const auto sums = ff::Session().make_callable(reduce_sum(halves, axes<1>), std::tuple{rows});
  CHECK(support::flat(sums(ff::Array<float, ff::Shape<1, 4>>{{1, 2, 3, 4}})) == std::vector<float>{3, 7});
  CHECK(support::flat(sums(ff::Array<float, ff::Shape<2, 4>>{{1, 1, 1, 1}, {2, 2, 2, 2}})) ==
        std::vector<float>{2, 2, 4, 4});
  CHECK(sums.kernel_count() == 1);
}

TEST_CASE_FIXTURE(Grid, "slices and parts") {
  CHECK_SHAPE(slice(x, axes<0, 1>, axes<-1, 2>), (2, 2));
  check_tensor(slice(x, ff::constant({1, 1}), {1, -1}), {1, 2}, {5, 6});
  check_tensor(strided_slice(x, {1, -1}, {2, 0}, {1, -1}, {.shrink_axis_mask = 1}), {2}, {6, 5});
  CHECK_SHAPE(unstack(x, axes<1>)[0], (2));
  check_tensor(unstack(x, axes<1>)[2], {2}, {3, 6});
  check_tensor(split(x, {1, -1}, 1)[1], {2, 2}, {2, 3, 5, 6});
  CHECK_SHAPE(ff::bitcast<std::uint16_t>(x), (2, 3, 2));
  check_tensor(ff::bitcast<int>(x(0, 0)), {}, {0x3f800000});
  CHECK_FAILS(InvalidArgument, "cannot unstack", unstack(ff::placeholder<float, ff::Shape<dyn>>()));
}

TEST_CASE_FIXTURE(Grid, "padding, tiling and rolling") {
  const auto row = x(0);
  CHECK_SHAPE(tile(x, axes<2, 1>), (4, 3));
  check_tensor(tile(row, {2}), {6}, {1, 2, 3, 1, 2, 3});
  check_tensor(pad(row, {{1, 0}}), {4}, {0, 1, 2, 3});
  check_tensor(pad(row, ff::constant({{0, 1}}), 9), {4}, {1, 2, 3, 9});
  check_tensor(pad(row, {{2, 0}}, ff::PadMode::Reflect), {5}, {3, 2, 1, 2, 3});
  check_tensor(roll(x, 1, 1), {2, 3}, {3, 1, 2, 6, 4, 5});
  check_tensor(reverse_sequence(x, ff::constant({2, 3}), 1), {2, 3}, {2, 1, 3, 6, 5, 4});
  const auto image = ff::reshape<ff::Shape<1, 2, 2, 1>>(ff::constant({1, 2, 3, 4}));
  CHECK_SHAPE(space_to_depth(image, axes<2>), (1, 1, 1, 4));
  check_tensor(depth_to_space(space_to_depth(image, 2), 2), {1, 2, 2, 1}, {1, 2, 3, 4});
  check_tensor(batch_to_space_nd(space_to_batch_nd(image, {3}, {{1, 0}}), {3}, {{2, 0}}), {1, 1, 2, 1},
               {3, 4});
}

TEST_CASE_FIXTURE(Grid, "gathering and scattering") {
  const auto places = ff::constant({2, 0});
  const auto corners = ff::constant({{0, 0}, {1, 2}});
  const auto pair = ff::constant({10.f, 20.f});
  CHECK_SHAPE(gather(x, places, axes<1>), (2, 2));
  check_tensor(gather(x, places, 1, 1), {2}, {3, 4});
  check_tensor(ff::nn::embedding_lookup(x, ff::constant(1)), {3}, {4, 5, 6});
  CHECK_SHAPE(gather_nd(x, corners), (2));
  check_tensor(gather_nd(tensor_scatter_add(x, corners, pair), corners), {2}, {11, 26});
  check_tensor(tensor_scatter_max(tensor_scatter_update(x, corners, -pair), corners, pair), {2, 3},
               {10, 2, 3, 4, 5, 20});
  CHECK_SHAPE(scatter_nd(corners, pair, axes<2, 3>), (2, 3));
  check_tensor(scatter_nd(corners, pair, {2, 3}), {2, 3}, {10, 0, 0, 0, 0, 20});
  check_tensor(sparse_to_dense(ff::constant({0, 2}), {3}, pair, -1), {3}, {10, -1, 20});
  check_tensor(invert_permutation(ff::constant({1, 2, 0})), {3}, {2, 0, 1});
  const auto sides = ff::constant({1, 0});
  check_tensor(dynamic_stitch(dynamic_partition(ff::range(2), sides, 2), dynamic_partition(pair, sides, 2)),
               {2}, {10, 20});
  CHECK_FAILS(InvalidArgument, "(GatherV2): an index is out of range: 2 is not in [0, 2)",
              ff::Session().run(gather(x, places)));
}

TEST_CASE_FIXTURE(Grid, "searching") {
  const auto values = ff::constant({3, 1, 3});
  CHECK_SHAPE(where(x > 4), (dyn, 2));
  check_tensor(where(x > 4), {2, 2}, {1, 1, 1, 2});
  check_tensor(boolean_mask(x, ff::constant({false, true})), {1, 3}, {4, 5, 6});
  check_tensor(std::get<1>(unique(values)), {3}, {0, 1, 0});
  check_tensor(std::get<2>(unique_with_counts(values)), {2}, {2, 1});
  check_tensor(std::get<0>(setdiff1d(values, ff::constant({1}))), {2}, {3, 3});
  check_tensor(searchsorted(x, x, ff::Side::Right), {2, 3}, {1, 2, 3, 1, 2, 3});
  check_tensor(bucketize(x, {2, 5.5}), {2, 3}, {0, 1, 1, 1, 1, 2});
  CHECK_SHAPE(std::get<0>(top_k(x, axes<2>)), (2, 2));
  check_tensor(std::get<1>(top_k(x, 2)), {2, 2}, {2, 1, 2, 1});
  check_tensor(in_top_k(x, ff::constant({2, 0}), 2), {2}, {1, 0});
}

TEST_CASE_FIXTURE(Grid, "each variant of a scatter or a segment op combines in its own way") {
  const auto data = ff::constant({2.f, 3.f, 5.f, 7.f});
  const auto ids = ff::constant({0, 0, 1, 1});
  check_tensor(segment_prod(data, ids), {2}, {6, 35});
  check_tensor(segment_min(data, ids), {2}, {2, 5});
  check_tensor(segment_max(data, ids), {2}, {3, 7});
  check_tensor(unsorted_segment_min(data, ids, 2), {2}, {2, 5});
  check_tensor(unsorted_segment_max(data, ids, 2), {2}, {3, 7});
  const auto picks = ff::constant({0, 1, 2, 3});
  check_tensor(sparse_segment_mean(data, picks, ids), {2}, {2.5, 6});
  check_tensor(sparse_segment_sqrt_n(data, picks, ids * 0), {1}, {8.5});

  const auto places = ff::constant({{0}, {3}});
  const auto fours = ff::constant({4.f, 4.f});
  check_tensor(tensor_scatter_sub(data, places, fours), {4}, {-2, 3, 5, 3});
  check_tensor(tensor_scatter_min(data, places, fours), {4}, {2, 3, 5, 4});
  const auto v = ff::variable(data);
  const auto ends = ff::constant({0, 3});
  check_tensor(scatter_sub(v, ends, fours), {4}, {-2, 3, 5, 3}, {v.initializer()});
  check_tensor(scatter_mul(v, ends, fours), {4}, {8, 3, 5, 28}, {v.initializer()});
  check_tensor(scatter_div(v, ends, fours), {4}, {0.5, 3, 5, 1.75}, {v.initializer()});
  check_tensor(scatter_min(v, ends, fours), {4}, {2, 3, 5, 4}, {v.initializer()});
  check_tensor(scatter_max(v, ends, fours), {4}, {4, 3, 5, 7}, {v.initializer()});
  check_tensor(scatter_nd_add(v, places, fours), {4}, {6, 3, 5, 11}, {v.initializer()});
  check_tensor(scatter_nd_sub(v, places, fours), {4}, {-2, 3, 5, 3}, {v.initializer()});
}

TEST_CASE_FIXTURE(Grid, "sequences, segments and diagonals") {
  const auto ids = ff::constant({0, 2});
  check_tensor(ff::range(5, ff::constant(0), -2), {3}, {5, 3, 1});
  check_tensor(ff::linspace(0.f, 1.f, 3), {3}, {0, 0.5, 1});
  check_tensor(cumsum(x, 1, {.exclusive = true, .reverse = true}) + cumprod(x), {2, 3},
               {6, 5, 3, 15, 16, 18});
  CHECK_SHAPE(segment_sum(x, ids), (dyn, 3));
  check_tensor(segment_mean(x(ff::all, 0), ids), {3}, {1, 0, 4});
  check_tensor(sparse_segment_sum(x, ff::constant({1, 1}), ff::constant({0, 0})), {1, 3}, {8, 10, 12});
  CHECK_SHAPE(unsorted_segment_sum(x, ids, axes<4>), (4, 3));
  check_tensor(unsorted_segment_prod(x(ff::all, 1), ids, 3), {3}, {2, 1, 5});
  check_tensor(bincount(ids, 3), {3}, {1, 0, 1});
  check_tensor(reduce_euclidean_norm(ff::constant({3.f, 4.f})), {}, {5});
  CHECK_SHAPE(matrix_diag(x), (2, 3, 3));
  check_tensor(diag_part(diag(ids)), {2}, {0, 2});
  check_tensor(matrix_set_diag(x, -matrix_diag_part(x)), {2, 3}, {-1, 2, 3, 4, -5, 6});
  check_tensor(matrix_diag(matrix_diag_part(x, 2), -1), {2, 2}, {0, 0, 3, 0});
  check_tensor(matrix_band_part(x, 0, 1), {2, 3}, {1, 2, 0, 0, 5, 6});
}

TEST_CASE_FIXTURE(Grid, "shorthands that TensorFlow lacks are spelt out when they are exported") {
  const auto any_rank = ff::placeholder_with_default<ff::AnyShape>(x);
  check_tensor(reduce_sum(any_rank), {}, {21});
  check_tensor(transpose(any_rank), {3, 2}, {1, 4, 2, 5, 3, 6});
  check_tensor(concat(std::tuple{x}, 0), {2, 3}, {1, 2, 3, 4, 5, 6});
  check_tensor(where(x(0) > 1, x, 0), {2, 3}, {0, 2, 3, 0, 5, 6});
}

TEST_CASE_FIXTURE(Grid, "strings are data, and a result owns its text") {
  const auto words = ff::placeholder<std::string_view, ff::Shape<dyn>>();
  const auto picked = gather(words, ff::constant({1, 0}));
  std::string text = "a long enough string to be on the heap";
  const std::vector<std::string_view> fed{"x", text};
  const auto [result, same] =
      ff::Session().run(std::tuple{picked, equal(picked, ff::constant("x"))}, {{words, fed}});
  const auto copy = result;
  text.assign(text.size(), '?');
  CHECK(support::printed(copy) ==
        "['a long enough string to be on the heap'\n" + std::string(38, ' ') + "'x']");
  CHECK(support::flat(same) == std::vector{false, true});
}
