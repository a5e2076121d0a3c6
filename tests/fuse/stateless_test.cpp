// Stateless random numbers against the scalar generator and TensorFlow's values.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/stateless.hpp"
#include "fuseflow/fuse.hpp"
#include "support/allocations.hpp"

namespace ff = fuseflow;

namespace {

ff::detail::RandomBlock stateless_block(std::uint32_t seed, std::uint32_t seed2, std::int64_t position) {
  const auto mixed = ff::detail::philox({seed, 0, seed2, 0}, 0x02461E293EC8F720);
  return ff::detail::philox({static_cast<std::uint32_t>(position), 0, mixed[2], mixed[3]},
                            ff::detail::double_word(mixed, 0));
}

}  // namespace

TEST_CASE("stateless_normal_like gives TensorFlow's numbers") {
  constexpr auto noise = ff::fuse([](auto x, auto seed) { return ff::stateless_normal_like(x, seed); });
  const std::array want{0.5441101, 0.20738031, 0.07356433, 0.04643455, -1.30159, -0.95385665};
  const std::vector<float> x(6);
  const auto got = noise(x, std::vector{1, 2});
  for (int i = 0; i < 6; ++i) CHECK(std::abs(got(i) - want[i]) < 1e-6);
  CHECK_THROWS_WITH(noise(x, std::vector{1, 2, 3}), doctest::Contains("the seed must be one integer or two"));
}

TEST_CASE("stateless numbers depend only on the seed and the position, and take no heap") {
  constexpr auto noisy = ff::fuse([](auto x, auto seed) {
    return std::tuple{x + ff::stateless_uniform_like(x, seed),
                      x + ff::cast<float>(ff::stateless_normal_like(ff::cast<double>(x), seed))};
  });
  ff::ThreadPool pool(3);
  for (const auto [rows, columns] : {std::array{0, 3}, {1, 1}, {3, 11}, {401, 333}}) {
    const std::vector<float> zeros(static_cast<std::size_t>(rows * columns));
    const auto x = ff::view<ff::dyn, ff::dyn>(zeros.data(), rows, columns);
    auto [uniform, normal] = noisy.on(pool)(x, 7);
    for (const bool again : {false, true}) {
      const auto outputs = std::tie(uniform, normal);
      if (again) CHECK(support::allocations_during([&] { noisy.into(outputs, x, 7).check(); }) == 0);
      int wrong = 0;
      for (int i = 0; i < rows * columns; ++i) {
        const auto words = stateless_block(7, 0, i / 2);
        const auto real = [&](int word) {
          return ((words[word] & 0xFFFFF) * 0x1p32 + words[word + 1]) * 0x1p-52;
        };
        const double radius = std::sqrt(-2 * std::log(std::fmax(real(0), 1e-7)));
        const double angle = 6.283185307179586 * real(2);
        wrong +=
            std::abs(normal.data()[i] - radius * (i % 2 == 0 ? std::sin(angle) : std::cos(angle))) > 1e-6;
        wrong += uniform.data()[i] !=
                 static_cast<float>(stateless_block(7, 0, i / 4)[i % 4] & 0x7FFFFF) * 0x1p-23f;
      }
      CHECK(wrong == 0);
    }
  }
}
