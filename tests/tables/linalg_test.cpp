// Linear algebra in `fuse` and under `grad`, one op to a line. support/op_table.hpp says what `x` is.
#include <cmath>
#include <tuple>

#include "fuseflow/ops/cross.hpp"
#include "fuseflow/ops/decompose.hpp"
#include "fuseflow/ops/einsum.hpp"
#include "fuseflow/ops/guarded.hpp"
#include "fuseflow/ops/special.hpp"
#include "support/op_table.hpp"

namespace {
namespace linalg_table {

namespace ff = fuseflow;
using ff::axes;
using support::check_op;

/// {{14, 32}, {32, 77}}, whose determinant is 54.
constexpr auto gram(auto x) { return matmul(x, x, ff::transpose_b); }

constexpr auto tall(auto x) { return ff::reshape<ff::Shape<3, 2>>(x); }

// clang-format off
TEST_CASE("the table of products") {
  check_op([](auto x) { return einsum("ij,kj->ik", x, x); }, {2, 2}, {14, 32, 32, 77});
  check_op([](auto x) { return einsum("ii->", gram(x)); }, {}, {91});
  check_op([](auto x) { return ff::einsum<"...j,i->...">(x, x(0)); }, {2}, {36, 90});
  check_op([](auto x) { return tensordot(x, x(ff::all, 0), axes<0>, axes<-1>); }, {3}, {17, 22, 27});
  check_op([](auto x) { return ff::tensordot<2>(x, x); }, {}, {91});
  check_op([](auto x) { return cross(x, x(ff::Slice{.step = -1})); }, {2, 3}, {-3, 6, -3, 3, -6, 3});
}

TEST_CASE("the table of decompositions") {
  const double root = std::sqrt(91 * 91 - 4 * 54);
  check_op([](auto x) { return square(cholesky(gram(x))); }, {2, 2}, {14, 0, 512. / 7, 27. / 7});
  check_op([](auto x) { return matrix_inverse(gram(x)) * matrix_determinant(gram(x)); }, {2, 2}, {77, -32, -32, 14});
  check_op([](auto x) { return matrix_solve(gram(x), x) * 54; }, {2, 3}, {-51, -6, 39, 24, 6, -12});
  check_op([](auto x) { return std::get<1>(slogdet(gram(x))); }, {}, {std::log(54.)});
  check_op([](auto x) { auto [e, v] = self_adjoint_eig(gram(x)); return einsum("ij,j->i", square(v), e); }, {2}, {14, 77});
  check_op([](auto x) { return square(std::get<0>(svd(x))); }, {2}, {(91 + root) / 2, (91 - root) / 2});
  check_op([](auto x) { auto [q, r] = qr(tall(x)); return q(ff::all, 0) * r(0, 1); }, {3}, {44. / 35, 132. / 35, 220. / 35});
}

TEST_CASE("the table of special functions") {
  check_op([](auto x) { return exp(lgamma(x)) + xlogy(x - x, x); }, {2, 3}, {1, 1, 2, 6, 24, 120});
  check_op([](auto x) { return -log(igammac(1, x)); }, {2, 3}, {1, 2, 3, 4, 5, 6});
  check_op([](auto x) { return betainc(2, 1, x / 10) * 100; }, {2, 3}, {1, 4, 9, 16, 25, 36});
}
// clang-format on

TEST_CASE("an equation in the type gives the result's shape, and a wrong one is an error") {
  const auto x = support::table_input();
  constexpr auto outer = ff::fuse([](auto a) { return ff::einsum<"ij,ik->jik">(a, a); });
  static_assert(ff::shape_t<decltype(outer(x))>::rank == 3);
  CHECK_THROWS_WITH_AS(std::ignore = ff::fuse([](auto a) { return einsum("ij->ik", a); })(x),
                       doctest::Contains("equation = 'ij->ik'"), ff::Error);
}

}  // namespace linalg_table
}  // namespace
