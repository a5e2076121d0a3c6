// The typed functions of the catalogue's maths and linear algebra, and the dtypes that fit in no register.
#include <fuseflow/catalog/linalg.hpp>
#include <fuseflow/catalog/random.hpp>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdint>
#include <vector>

#include "support/catalog.hpp"

namespace ff = fuseflow;
using support::check_tensor;
using support::NewGraph;

TEST_CASE("every 16-bit real survives a trip through float, and floats round to the nearest") {
  for (std::uint32_t bits = 0; bits < 0x7c00; ++bits) {
    const auto half = __builtin_bit_cast(ff::Half, static_cast<std::uint16_t>(bits));
    const double exact = bits < 0x400 ? std::ldexp(bits, -24)
                                      : std::ldexp(0x400 + (bits & 0x3ff), static_cast<int>(bits >> 10) - 25);
    const auto midpoint =
        static_cast<float>(exact + std::ldexp(1, std::max(static_cast<int>(bits >> 10), 1) - 26));
    const bool is_right = half == exact && ff::Half(-exact).bits == (bits | 0x8000) &&
                          ff::Half(midpoint).bits == bits + bits % 2 &&
                          ff::Half(std::nextafter(midpoint, 0.f)).bits == bits &&
                          ff::Half(std::nextafter(midpoint, 1e9f)).bits == bits + 1;
    if (!is_right) FAIL("for the bits ", bits);
  }
  CHECK(std::isnan(static_cast<float>(ff::Half(NAN))));
  CHECK(std::isnan(static_cast<float>(ff::BFloat16(__builtin_bit_cast(float, 0x7f800001)))));
  CHECK(ff::BFloat16(257) == 256);
  CHECK(ff::BFloat16(259) == 260);
}

TEST_CASE_FIXTURE(NewGraph, "16-bit reals round after each op, and their nodes keep their dtype") {
  const auto x = ff::cast<ff::Half>(ff::constant({2048.f, 1.f}));
  const auto y = (x + 1) - x;
  CHECK(y.op().get_attr("T").as_dtype() == ff::DType::Float16);
  check_tensor(ff::cast<float>(y), {2}, {0, 1});
  const auto fed = ff::placeholder<ff::BFloat16>();
  CHECK(support::printed(ff::Session().run(reduce_sum(fed), {{fed, {1.5, 2}}})) == "3.5");
}

TEST_CASE_FIXTURE(NewGraph, "complex numbers") {
  const auto z = ff::complex(ff::constant({3.f, 0.f}), ff::constant({4.f, 2.f}));
  static_assert(std::is_same_v<ff::dtype_t<decltype(abs(z))>, float>);
  check_tensor(abs(z), {2}, {5, 2});
  check_tensor(real(z * conj(z) + 1), {2}, {26, 5});
  check_tensor(imag(reduce_sum(z)) * angle(z(1)), {}, {3 * M_PI});
  CHECK(support::printed(ff::Session().run(conj(z)(0))) == "3.0-4.0j");
  check_tensor(real(ff::ifft(ff::fft(z))), {2}, {3, 0});
}

TEST_CASE_FIXTURE(NewGraph, "transforms of two and three axes sum those axes into their first element") {
  const auto x = ff::ones<float, ff::Shape<2, 1, 2>>();
  const auto z = ff::complex(x, x * 0);
  check_tensor(real(ff::fft2d(z)), {2, 1, 2}, {2, 0, 2, 0});
  check_tensor(real(ff::fft3d(z)), {2, 1, 2}, {4, 0, 0, 0});
  check_tensor(real(ff::ifft2d(z)), {2, 1, 2}, {1, 0, 1, 0});
  check_tensor(real(ff::ifft3d(z)), {2, 1, 2}, {1, 0, 0, 0});
  check_tensor(real(ff::rfft3d(x, {2, 1, 2})), {2, 1, 2}, {4, 0, 0, 0});
  check_tensor(ff::irfft3d(z, {2, 1, 2}), {2, 1, 2}, {1, 0, 0, 0});
}

TEST_CASE_FIXTURE(NewGraph, "a real transform pads a short input with a node, as TensorFlow needs") {
  const auto x = ff::constant({1.f, 2.f, 3.f});
  CHECK(ff::rfft(x, {4}).op().inputs()[0].op().type() == "Pad");
  CHECK(ff::rfft(x, {3}).op().inputs()[0].name() == x.name());
  check_tensor(ff::irfft(ff::rfft(x, {4}), {4}), {4}, {1, 2, 3, 0});
  check_tensor(ff::irfft(ff::rfft(x, 2), 2), {2}, {1, 2});
  check_tensor(ff::irfft(ff::rfft(x, {1}) * 4, {4}), {4}, {1, 1, 1, 1});

  const auto batch = reshape(x, {1, 1, 3});
  const auto spectrum = ff::rfft2d(batch, {2, 2});
  CHECK(spectrum.shape() == ff::Dims{1, 2, 2});
  check_tensor(ff::irfft2d(spectrum, {2, 2}), {1, 2, 2}, {1, 2, 0, 0});
  check_tensor(ff::irfft2d(ff::rfft2d(batch, {1, 1}) * 6, {2, 3}), {1, 2, 3}, {1, 1, 1, 1, 1, 1});

  const auto length = ff::placeholder_with_default(ff::constant<std::int64_t>({5}));
  const auto unranked = ff::placeholder_with_default<ff::AnyShape>(x);
  check_tensor(ff::irfft(ff::rfft(unranked, length), length), {5}, {1, 2, 3, 0, 0});
  CHECK_FAILS(InvalidArgument, "each transformed axis needs a length", ff::rfft(x, {4, 4}));
  CHECK_FAILS(InvalidArgument, "each transformed axis needs a length", ff::rfft(x, {-1}));
}

TEST_CASE_FIXTURE(NewGraph, "elementwise ops of the catalogue fuse, in a graph and without one") {
  const auto x = ff::placeholder_with_default(ff::constant({0.f, 3.f}));
  const auto y = xlogy(x, x) + lgamma(x + 1) + div_no_nan(1, x);
  check_tensor(y, {2}, {0, 3 * std::log(3.) + std::log(6.) + 1. / 3});
  CHECK(ff::Session().make_callable(y, std::tuple{x}).kernel_count() == 1);
  constexpr auto shifted = ff::fuse([](auto bits) { return left_shift(bits, 14); });
  CHECK(support::flat(shifted(std::vector<std::int16_t>{1, 2})) == std::vector<std::int16_t>{16384, -32768});
  CHECK(ff::Session().run(erfinv(ff::constant(1e-20))).item() ==
        doctest::Approx(0.886226925452758e-20).scale(0).epsilon(1e-14));
}

TEST_CASE_FIXTURE(NewGraph, "linear algebra") {
  const auto a = ff::constant({{4., 2.}, {2., 5.}});
  const auto tall = ff::constant({{3., 0.}, {0., 4.}, {0., 0.}});
  const auto column = ff::constant({{6.}, {7.}});
  check_tensor(cholesky(a), {2, 2}, {2, 0, 1, 2});
  check_tensor(matrix_inverse(a) * matrix_determinant(a), {2, 2}, {5, -2, -2, 4});
  check_tensor(matrix_solve(a, column), {2, 1}, {1, 1});
  check_tensor(matrix_triangular_solve(a, column, {.lower = false}), {2, 1}, {0.8, 1.4});
  check_tensor(std::get<1>(slogdet(a)), {}, {std::log(16.)});
  check_tensor(reduce_prod(std::get<0>(self_adjoint_eig(a))), {}, {16});
  const auto [factors, rows] = lu(ff::constant({{1.F, 3.F}, {2.F, 4.F}}));
  check_tensor(factors, {2, 2}, {2, 4, 0.5, 1});
  check_tensor(rows, {2}, {1, 0});
  const auto [q, r] = qr(tall, ff::full_matrices);
  CHECK_SHAPE(q, (3, 3));
  check_tensor(matmul(q, r), {3, 2}, {3, 0, 0, 4, 0, 0});
  const auto [s, u, v] = svd(tall);
  CHECK_SHAPE(u, (3, 2));
  check_tensor(s, {2}, {4, 3});
  check_tensor(einsum("ij,jk->ki", a, column), {1, 2}, {38, 47});
  check_tensor(cross(ff::constant({1, 0, 0}), ff::constant({0, 1, 0})), {3}, {0, 0, 1});
  CHECK_FAILS(InvalidArgument, "expected an equation", einsum("ij->ik", a));
}

TEST_CASE_FIXTURE(NewGraph, "random choices have the right distributions") {
  ff::set_random_seed(1);
  const auto order = ff::random_shuffle(ff::constant({0, 1, 2}));
  const auto classes = ff::multinomial(ff::constant({{0.f, -INFINITY, std::log(3.f)}}), 4000);
  ff::Session session;
  int counts[3][3] = {};
  for (int draw = 0; draw < 3000; ++draw) {
    const auto shuffled = session.run(order);
    for (int place = 0; place < 3; ++place) ++counts[place][shuffled(place)];
  }
  for (const auto& row : counts)
    CHECK(std::all_of(row, row + 3, [](int count) { return std::abs(count - 1000) < 120; }));
  const auto drawn = session.run(classes);
  CHECK(std::count(drawn.begin(), drawn.end(), 1) == 0);
  CHECK(std::abs(std::count(drawn.begin(), drawn.end(), 2) - 3000) < 130);
}
