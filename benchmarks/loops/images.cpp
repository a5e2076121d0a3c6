// Kernels on images.
#include <algorithm>
#include <cstdint>
#include <tuple>
#include <vector>

#include "fuseflow/catalog/gather.hpp"
#include "fuseflow/catalog/reduce.hpp"
#include "fuseflow/catalog/sequence.hpp"
#include "loops/race.hpp"

namespace bench {
namespace {

constexpr int height = 1080;
constexpr int width = 1920;
constexpr int side = 2048;  // Of the outputs that benchmarks/python/stencils.py computes too.

constexpr auto window(auto image, int down, int across) {
  return image(shifted(down, 3), shifted(across, 3));
}

// The mean of each 3x3 window.
void blur(Race& race) {
  const auto loop = [](auto out, auto in) {
    float sums[3][side];
    for (Index y = 0; y < in.extent(0); ++y) {
      for (Index x = 0; x < side; ++x) sums[y % 3][x] = (in(y, x) + in(y, x + 1) + in(y, x + 2)) * (1.f / 3);
      if (y < 2) continue;
      for (Index x = 0; x < side; ++x) out(y - 2, x) = (sums[0][x] + sums[1][x] + sums[2][x]) * (1.f / 3);
    }
  };
  constexpr auto fused = ff::fuse([](auto in) {
    auto sums =
        (in(ff::all, shifted(0, 3)) + in(ff::all, shifted(1, 3)) + in(ff::all, shifted(2, 3))) * (1.f / 3);
    return (sums(shifted(0, 3)) + sums(shifted(1, 3)) + sums(shifted(2, 3))) * (1.f / 3);
  });
  race.run(1e-6, loop, fused, race.random<float, dyn, dyn>(side, side),
           race.random<float, dyn, dyn>(side + 2, side + 2));
}

// Harris's corner response: Sobel gradients, their products, and sums over 3x3 windows.
void harris(Race& race) {
  const auto loop = [](auto out, auto in) {
    float products[3][3][side + 16];
    for (Index y = 0; y < side + 2; ++y) {
      for (Index x = 0; x < side + 2; ++x) {
        const auto at = [&](int i, int j) { return in(y + i, x + j); };
        const float dx = at(0, 2) - at(0, 0) + 2 * (at(1, 2) - at(1, 0)) + at(2, 2) - at(2, 0);
        const float dy = at(2, 0) - at(0, 0) + 2 * (at(2, 1) - at(0, 1)) + at(2, 2) - at(0, 2);
        products[0][y % 3][x] = dx * dx, products[1][y % 3][x] = dy * dy, products[2][y % 3][x] = dx * dy;
      }
      for (Index x = 0; x < side && y >= 2; ++x) {
        const auto column = [&](int p, int j) {
          return products[p][0][x + j] + products[p][1][x + j] + products[p][2][x + j];
        };
        const auto box = [&](int p) { return column(p, 0) + column(p, 1) + column(p, 2); };
        out(y - 2, x) = box(0) * box(1) - box(2) * box(2) - 0.04f * (box(0) + box(1)) * (box(0) + box(1));
      }
    }
  };
  constexpr auto fused = ff::fuse([](auto in) {
    const auto at = [&](int i, int j) { return window(in, i, j); };
    const auto box = [](auto product) {
      const auto line = [&](int i) {
        return window(product, i, 0) + window(product, i, 1) + window(product, i, 2);
      };
      return line(0) + line(1) + line(2);
    };
    auto dx = at(0, 2) - at(0, 0) + 2 * (at(1, 2) - at(1, 0)) + at(2, 2) - at(2, 0);
    auto dy = at(2, 0) - at(0, 0) + 2 * (at(2, 1) - at(0, 1)) + at(2, 2) - at(0, 2);
    auto xx = box(dx * dx);
    auto yy = box(dy * dy);
    auto xy = box(dx * dy);
    return xx * yy - xy * xy - 0.04f * (xx + yy) * (xx + yy);
  });
  race.run(1e-5, loop, fused, race.random<float, dyn, dyn>(side, side),
           race.random<float, dyn, dyn>(side + 4, side + 4));
}

constexpr auto binomial = [](auto tap) { return tap(0) + 4 * tap(1) + 6 * tap(2) + 4 * tap(3) + tap(4); };

// A 5x5 binomial filter on bytes.
void blur5_u8(Race& race) {
  const auto loop = [](auto out, auto in) {
    u16 line[width];
    for (Index y = 0; y < height - 4; ++y) {
      for (Index x = 0; x < width; ++x) line[x] = u16(binomial([&](int i) { return in(y + i, x); }));
      for (Index x = 0; x < width - 4; ++x)
        out(y, x) = u8(u16(binomial([&](int j) { return line[x + j]; }) + 128) >> 8);
    }
  };
  constexpr auto fused = ff::fuse([](auto in) {
    auto lines = binomial([&](int i) { return ff::cast<u16>(in)(shifted(i, 5)); });
    return ff::cast<u8>((binomial([&](int j) { return lines(ff::all, shifted(j, 5)); }) + 128) >> 8);
  });
  race.run(0, loop, fused, race.random<u8, dyn, dyn>(height - 4, width - 4),
           race.random<u8, dyn, dyn>({0, 256}, height, width));
}

// Interleaved RGB to planar YUV, in BT.601's fixed point.
void rgb2yuv(Race& race) {
  const auto loop = [](auto y, auto u, auto v, auto rgb) {
    for (Index i = 0; i < y.extent(0); ++i) {
      const auto mix = [&](int r, int g, int b, int offset) {
        return u8(u16(r * rgb(i, 0) + g * rgb(i, 1) + b * rgb(i, 2) + offset) >> 8);
      };
      y(i) = mix(66, 129, 25, 4224), u(i) = mix(-38, -74, 112, 32896), v(i) = mix(112, -94, -18, 32896);
    }
  };
  constexpr auto fused = ff::fuse([](auto rgb) {
    const auto [r, g, b] = std::tuple{ff::cast<u16>(rgb(ff::all, 0)), ff::cast<u16>(rgb(ff::all, 1)),
                                      ff::cast<u16>(rgb(ff::all, 2))};
    const auto byte = [](auto sum) { return ff::cast<u8>(sum >> 8); };
    return std::tuple{byte(66 * r + 129 * g + 25 * b + 4224), byte(112 * b - 38 * r - 74 * g + 32896),
                      byte(112 * r - 94 * g - 18 * b + 32896)};
  });
  const auto plane = [&] { return race.random<u8, dyn>(height * width); };
  race.run(0, loop, fused, std::tuple{plane(), plane(), plane()},
           race.random<u8, dyn, 3>({0, 256}, height * width));
}

// Histogram equalisation.
void histeq(Race& race) {
  const auto loop = [](auto out, auto in) {
    int counts[256] = {};
    for (Index i = 0; i < in.extent(0); ++i) ++counts[in(i)];
    u8 levels[256];
    for (int level = 0, below = 0; level < 256; ++level)
      levels[level] = u8(float(below += counts[level]) * (255.f / float(in.extent(0))));
    for (Index i = 0; i < in.extent(0); ++i) out(i) = levels[in(i)];
  };
  constexpr auto fused = ff::fuse([](auto in) {
    auto level = ff::cast<int>(in);
    auto below = ff::cast<float>(cumsum(unsorted_segment_sum(ones_like(level), level, 256)));
    return gather(ff::cast<u8>(below * (255.f / below(-1))), level);
  });
  race.run(0.004, loop, fused, race.random<u8, dyn>(height * width),
           race.random<u8, dyn>({30, 200}, height * width));
}

const Entries entries{
    {"blur", blur}, {"harris", harris}, {"blur5_u8", blur5_u8}, {"rgb2yuv", rgb2yuv}, {"histeq", histeq}};

}  // namespace
}  // namespace bench
