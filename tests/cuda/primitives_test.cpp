// Stencils, short axes, loops, running totals, random numbers and other dtypes on a GPU, against the CPU.
#include <fuseflow/catalog/complex.hpp>
#include <fuseflow/catalog/gather.hpp>
#include <fuseflow/catalog/linalg.hpp>
#include <fuseflow/catalog/loops.hpp>
#include <fuseflow/catalog/math.hpp>
#include <fuseflow/catalog/pad.hpp>
#include <fuseflow/catalog/reduce.hpp>
#include <fuseflow/catalog/sequence.hpp>
#include <fuseflow/catalog/stateless.hpp>

#include <array>
#include <complex>
#include <cstdint>
#include <limits>
#include <tuple>
#include <vector>

#include "cuda/compare.hpp"
#include "support/graphs.hpp"

namespace {

namespace ff = fuseflow;
using ff::Dims;
using ff::dyn;
using support::check_close;
using support::compare;
using support::random_array;

template <std::int64_t... Extents>
auto random_of(const Dims& shape, unsigned seed) {
  return ff::Array<float, ff::Shape<Extents...>>(random_array(shape, seed));
}

constexpr ff::Slice inner{.start = 1, .stop = -1}, before{.stop = -2}, after{.start = 2};

constexpr auto laplacian = [](auto x) {
  return x(before, inner) + x(after, inner) + x(inner, before) + x(inner, after) - 4 * x(inner, inner);
};

TEST_CASE("stencils of several stages cross the edges of tiles, in any rank and in place") {
  constexpr auto bending = ff::fuse([](auto x) {
    const auto first = laplacian(x);
    const auto second = laplacian(first * first) + first(inner, inner);
    return std::tuple{laplacian(second) / 64, second(before, after) > 0};
  });
  for (const Dims& shape : {Dims{7, 7}, {6, 40}, {75, 131}, {40, 45, 3}})
    compare(bending, random_array(shape, 1));

  const ff::cuda::Stream stream;
  constexpr auto smoothed =
      ff::fuse([](auto x) { return x(inner, inner)(inner, inner) - laplacian(laplacian(x)) / 64; });
  auto field = random_array({70, 150}, 2);
  ff::cuda::Array copy(stream, field);
  const auto middle = [](auto whole) { return whole(inner, inner)(inner, inner); };
  smoothed.into(middle(field.view()), field).check();
  smoothed.on(stream).into(middle(copy.view()), copy).check();
  check_close(copy, field);
}

TEST_CASE("pads, gathers, histograms and slice assignments stay on the GPU") {
  constexpr auto mixed = ff::fuse([](auto x) {
    const auto levels = ff::cast<int>(x * 4 + 8);
    const auto counts = ff::bincount(levels, 16);
    const auto edged = ff::pad(x, {{1, 1}, {1, 1}}, ff::PadMode::Edge);
    return std::tuple{gather(cumsum(counts), levels), laplacian(edged),
                      x + ff::cast<float>(index(x, ff::axes<1>))};
  });
  compare(mixed, random_of<dyn, dyn>({37, 50}, 1));
}

TEST_CASE("short axes are unrolled") {
  constexpr auto unit = ff::fuse([](auto p) {
    return (p - reduce_mean(p, ff::axes<1>, ff::keepdims)) /
           reduce_euclidean_norm(p, ff::axes<1>, ff::keepdims);
  });
  constexpr auto products =
      ff::fuse([](auto a, auto b) { return std::tuple{matmul(a, b), reduce_max(a, ff::axes<2>)}; });
  for (const std::int64_t count : {0, 1, 700}) {
    compare(unit, random_of<dyn, 3>({count, 3}, 1));
    compare(products, random_of<dyn, 2, 3>({count, 2, 3}, 1), random_of<dyn, 3, 2>({count, 3, 2}, 2));
  }
}

TEST_CASE("a scan and its gradient run along any axis") {
  static constexpr auto filter = [](auto x, auto gain, auto axis) {
    const auto step = [&](auto state, auto sample) {
      const auto [level, trend] = state;
      const auto next = level + trend + gain * (sample - level);
      return std::tuple{std::tuple{next, trend / 2 + (next - level) / 8}, tanh(next)};
    };
    const auto [last, levels] = ff::scan(step, std::tuple{0.F, 0.F}, x, axis);
    return std::tuple{std::get<1>(last), levels};
  };
  constexpr auto down = ff::fuse([](auto x, auto gain) { return filter(x, sigmoid(gain), ff::axes<0>); });
  constexpr auto across = ff::fuse([](auto x) { return filter(x, 0.25F, ff::axes<1>); });
  for (const Dims& shape : {Dims{40, 150}, {1, 1}, {0, 5}, {5, 0}}) {
    compare(down, random_of<dyn, dyn>(shape, 1), random_of<dyn>({shape[1]}, 2));
    compare(across, random_of<dyn, dyn>(shape, 1));
  }
  constexpr auto levels = ff::fuse([](auto x) { return std::get<1>(filter(x, 0.25F, ff::axes<1>)); });
  compare(ff::grad(levels), random_of<dyn, dyn>({9, 30}, 1), random_of<dyn, dyn>({9, 30}, 2));
}

TEST_CASE("loops for each element nest, and a fault ends them") {
  static constexpr auto divisor = [](auto a, auto b) {
    return std::get<0>(ff::while_each([](auto /*x*/, auto y) { return y > 0; },
                                      [](auto x, auto y) { return std::tuple{y, x % y}; }, std::tuple{a, b}));
  };
  constexpr auto totient = ff::fuse([](auto x) {
    const auto n = ff::cast<int>(x * 20 + 40);
    return ff::while_each(
        [&](auto k, auto /*count*/) { return k <= n; },
        [&](auto k, auto count) { return std::tuple{k + 1, count + ff::cast<int>(equal(divisor(n, k), 1))}; },
        std::tuple{1, 0});
  });
  compare(totient, random_array({3, 100}, 1));

  const auto shrink =
      ff::fuse([](auto x, auto by) {
        return std::get<0>(ff::while_each([](auto y) { return y >= 0; },
                                          [&](auto y) { return y - 1 - floordiv(y, by); }, std::tuple{x}));
      }).on(ff::cuda::Stream());
  CHECK_FAILS(InvalidArgument, "while_each: integer division by zero", shrink(std::vector{5, 6}, 0));
  check_close(shrink(std::vector{-5, -6}, 0), ff::Array<int>{-5, -6});
  check_close(shrink(std::vector{5, 6}, 2), ff::Array<int>{-1, -1});
}

TEST_CASE("running totals take long lines in segments") {
  constexpr auto totals = ff::fuse([](auto x) {
    return std::tuple{cumsum(x),
                      cumsum(ff::cast<int>(x * 9), ff::axes<-1>, {.exclusive = true, .reverse = true}),
                      cumprod(1 + x / 64)};
  });
  for (const Dims& shape : {Dims{1}, {129}, {70'001}, {300, 7}, {3, 200, 170}})
    compare(totals, random_array(shape, 1));
}

TEST_CASE("stateless random numbers are the CPU's") {
  constexpr auto draws = ff::fuse([](auto x, auto seeds) {
    const auto wide = ff::cast<double>(x);
    return std::tuple{stateless_uniform_like(x, seeds), stateless_normal_like(x, 7),
                      stateless_uniform_like(wide, -3), stateless_normal_like(wide, seeds)};
  });
  compare(draws, random_array({33, 31}, 1), ff::Array<std::int64_t>{-5, std::int64_t{1} << 40});
}

TEST_CASE("16-bit reals and complex numbers are stored as they are") {
  constexpr auto narrowed =
      ff::fuse([](auto x) { return std::tuple{ff::cast<ff::Half>(x), ff::cast<ff::BFloat16>(x)}; });
  constexpr auto stepped = ff::fuse(
      [](auto half, auto brain) { return std::tuple{half(after) * half(before) + 1, brain * 3 - brain(0)}; });
  const auto [half, brain] = narrowed(random_array({40, 9}, 1));
  compare(narrowed, random_array({40, 9}, 1));
  compare(stepped, half, brain);

  constexpr auto joined = ff::fuse([](auto x) { return ff::complex(x, reverse(x, ff::axes<0>)); });
  constexpr auto spun = ff::fuse([](auto z) {
    const auto wide = ff::cast<std::complex<double>>(z);
    return std::tuple{exp(z) * conj(z) / (z + 3), abs(z) + angle(z), reduce_mean(wide, ff::axes<0>),
                      matmul(transpose(z), z), cumsum(wide)};
  });
  compare(joined, random_array({150, 9}, 1));
  compare(spun, joined(random_array({150, 9}, 1)));
}

TEST_CASE("complex functions have the CPU's limits at zeros and infinities") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  constexpr float parts[] = {0, -0.F, 1, -1, 0.3F, -2.5F, 89.5F, -300, 1e12F, infinity, -infinity};
  std::vector<std::complex<float>> grid;
  for (const float real : parts) {
    for (const float imag : parts) grid.emplace_back(real, imag);
  }
  const auto check = [&]<class Formula>(Formula /*formula*/) {
    const auto functions = ff::fuse([](auto z) { return ff::stack(Formula{}(z)); });
    const auto wanted = functions(grid);
    const auto got = functions.on(ff::cuda::Stream())(grid).to_host();
    for (std::int64_t i = 0; i < got.size(); ++i) {
      const std::complex<float> a = got.data()[i], b = wanted.data()[i];
      INFO("function ", i / grid.size(), " of ", grid[i % grid.size()], ": expected ", b, ", but got ", a);
      if (std::isfinite(b.real()) && std::isfinite(b.imag())) {
        CHECK(std::abs(a - b) <= 2e-5F * std::abs(b) + 1e-30F);
      } else if (b == b) {
        CHECK((a == a && std::isinf(a.real()) == std::isinf(b.real()) &&
               std::isinf(a.imag()) == std::isinf(b.imag())));
      } else {  // Beside a NaN, an infinity has no definite sign.
        CHECK(std::isinf(std::abs(a)) == std::isinf(std::abs(b)));
      }
    }
  };
  check([](auto z) { return std::tuple{expm1(z), log(z), log1p(z), sqrt(z), rsqrt(z)}; });
  check([](auto z) { return std::tuple{sin(z), cos(z), tan(z)}; });
  check([](auto z) { return std::tuple{sinh(z), cosh(z), tanh(z)}; });
  check([](auto z) { return std::tuple{asin(z), acos(z), atan(z)}; });
  check([](auto z) { return std::tuple{asinh(z), acosh(z), atanh(z)}; });
}

TEST_CASE("a crowded segment of a large table does not drift") {
  constexpr int terms = 50'000;
  const auto totals = ff::fuse([](auto x, auto ids) {
                        return unsorted_segment_sum(x, ids, 2 * terms)(7);
                      }).on(ff::cuda::Stream());
  const std::vector ids(terms, 7);
  CHECK(std::abs(totals(std::vector(terms, 0.1F), ids).to_host().item() - 0.1F * terms) < 1e-3F);
  const std::complex term(0.1F, -0.7F);
  CHECK(std::abs(totals(std::vector(terms, term), ids).to_host().item() - term * float{terms}) < 1e-2F);
}

TEST_CASE("a mean of complex numbers is right where their sum would overflow") {
  const std::complex<double> huge(1e308, -3e307);
  const auto mean = ff::fuse([](auto z) { return reduce_mean(z); }).on(ff::cuda::Stream());
  const std::complex<double> got = mean(std::vector(3000, huge)).to_host().item();
  CHECK(std::abs(got - huge) <= 1e-12 * std::abs(huge));
}

}  // namespace
