// Kernels on fields, particles and points.
#include <algorithm>
#include <cmath>
#include <tuple>

#include "fuseflow/catalog/linalg.hpp"
#include "loops/race.hpp"

namespace bench {
namespace {

constexpr ff::Slice before{.stop = -2}, inner{.start = 1, .stop = -1}, after{.start = 2};
constexpr ff::Slice head{.stop = -1}, tail{.start = 1};

// One step of the heat equation on a cube.
void heat3d(Race& race) {
  constexpr int side = 64;
  const auto loop = [](auto next, auto u) {
    for (Index i = 1; i < u.extent(0) - 1; ++i) {
      for (Index j = 1; j < u.extent(1) - 1; ++j) {
        for (Index k = 1; k < u.extent(2) - 1; ++k) {
          const double around = u(i - 1, j, k) + u(i + 1, j, k) + u(i, j - 1, k) + u(i, j + 1, k) +
                                u(i, j, k - 1) + u(i, j, k + 1);
          next(i - 1, j - 1, k - 1) = u(i, j, k) + 0.125 * (around - 6 * u(i, j, k));
        }
      }
    }
  };
  constexpr auto fused = ff::fuse([](auto u) {
    auto around = u(before, inner, inner) + u(after, inner, inner) + u(inner, before, inner) +
                  u(inner, after, inner) + u(inner, inner, before) + u(inner, inner, after);
    return u(inner, inner, inner) + 0.125 * (around - 6 * u(inner, inner, inner));
  });
  const auto cube = [&] { return race.random<double, dyn, dyn, dyn>(side, side, side); };
  race.run(1e-14, loop, fused, cube()(inner, inner, inner), cube());
}

// One step of Maxwell's equations in the plane, in place.
void fdtd2d(Race& race) {
  const auto loop = [](auto ex, auto ey, auto hz, auto... /*the same*/) {
    const Index rows = hz.extent(0), columns = hz.extent(1);
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 1; j < columns; ++j) ex(i, j) -= 0.5 * (hz(i, j) - hz(i, j - 1));
      for (Index j = 0; j < columns && i > 0; ++j) ey(i, j) -= 0.5 * (hz(i, j) - hz(i - 1, j));
    }
    for (Index i = 0; i < rows - 1; ++i) {
      for (Index j = 0; j < columns - 1; ++j)
        hz(i, j) -= 0.7 * (ex(i, j + 1) - ex(i, j) + ey(i + 1, j) - ey(i, j));
    }
  };
  constexpr auto fused = ff::fuse([](auto ex, auto ey, auto hz) {
    ex(ff::all, tail) -= 0.5 * (hz(ff::all, tail) - hz(ff::all, head));
    ey(tail) -= 0.5 * (hz(tail) - hz(head));
    hz(head, head) -= 0.7 * (ex(head, tail) - ex(head, head) + ey(tail, head) - ey(head, head));
    return std::tuple{ex, ey, hz};
  });
  const auto field = [&] { return race.random<double, dyn, dyn>(400, 500); };
  const auto [ex, ey, hz] = std::tuple{field(), field(), field()};
  race.run(1e-13, loop, fused, std::tuple{ex, ey, hz}, ex, ey, hz);
}

// Horizontal diffusion with limited fluxes, as weather models have it.
void hdiff(Race& race) {
  constexpr int side = 128, levels = 60;
  const auto loop = [](auto out, auto u, auto rate) {
    for (Index i = 2; i < side + 2; ++i) {
      for (Index j = 2; j < side + 2; ++j) {
        for (Index k = 0; k < levels; ++k) {
          const auto laplacian = [&](Index y, Index x) {
            return 4 * u(y, x, k) - (u(y + 1, x, k) + u(y - 1, x, k) + u(y, x + 1, k) + u(y, x - 1, k));
          };
          const auto flux = [&](Index y, Index x, int down, int across) {
            const double change = laplacian(y + down, x + across) - laplacian(y, x);
            return change * (u(y + down, x + across, k) - u(y, x, k)) > 0 ? 0 : change;
          };
          const double outflow =
              flux(i, j, 1, 0) - flux(i - 1, j, 1, 0) + flux(i, j, 0, 1) - flux(i, j - 1, 0, 1);
          out(i - 2, j - 2, k) = u(i, j, k) - rate(i - 2, j - 2, k) * outflow;
        }
      }
    }
  };
  constexpr auto fused = ff::fuse([](auto u, auto rate) {
    auto core = u(inner, inner);
    auto laplacian = 4 * core - (u(after, inner) + u(before, inner) + u(inner, after) + u(inner, before));
    const auto limited = [](auto change, auto slope) { return where(change * slope > 0, 0, change); };
    auto down =
        limited(laplacian(tail, inner) - laplacian(head, inner), core(tail, inner) - core(head, inner));
    auto across =
        limited(laplacian(inner, tail) - laplacian(inner, head), core(inner, tail) - core(inner, head));
    return core(inner, inner) -
           rate * (down(tail) - down(head) + across(ff::all, tail) - across(ff::all, head));
  });
  const auto field = [&](int halo) {
    return race.random<double, dyn, dyn, dyn>(side + halo, side + halo, levels);
  };
  race.run(1e-13, loop, fused, field(0), field(4), field(0));
}

constexpr int bodies = 1024;

// The pull of every body on every other. The inner loop is over the targets, so it needs no reassociation.
void add_gravity(auto acceleration, auto position, auto mass) {
  for (Index i = 0; i < bodies; ++i) acceleration(i, 0) = acceleration(i, 1) = acceleration(i, 2) = 0;
  for (Index j = 0; j < bodies; ++j) {
    for (Index i = 0; i < bodies; ++i) {
      const auto apart = [&](int axis) { return position(j, axis) - position(i, axis); };
      const float squared = apart(0) * apart(0) + apart(1) * apart(1) + apart(2) * apart(2) + 0.01f;
      const float pull = mass(j) / (squared * std::sqrt(squared));
      for (int axis = 0; axis < 3; ++axis) acceleration(i, axis) += pull * apart(axis);
    }
  }
}

void nbody_n3(Race& race) {
  constexpr auto fused = ff::fuse([](auto position, auto mass) {
    auto apart = position(ff::newaxis) - position(ff::all, ff::newaxis);
    auto squared = reduce_sum(apart * apart, ff::axes<2>, ff::keepdims) + 0.01f;
    return reduce_sum(apart * (mass(ff::all, ff::newaxis) / (squared * sqrt(squared))), ff::axes<1>);
  });
  race.run(
      1e-4, [](auto... operands) { add_gravity(operands...); }, fused, race.random<float, dyn, 3>(bodies),
      race.random<float, dyn, 3>(bodies), race.random<float, dyn>({0, 1}, bodies));
}

void nbody_soa(Race& race) {
  const auto loop = [](auto ax, auto ay, auto az, auto x, auto y, auto z, auto mass) {
    add_gravity([&](Index i, int axis) -> float& { return axis == 0   ? ax(i)
                                                          : axis == 1 ? ay(i)
                                                                      : az(i); },
                [&](Index i, int axis) { return axis == 0   ? x(i)
                                                : axis == 1 ? y(i)
                                                            : z(i); }, mass);
  };
  constexpr auto fused = ff::fuse([](auto x, auto y, auto z, auto mass) {
    const auto apart = [](auto along) { return along - along(ff::all, ff::newaxis); };
    auto squared = square(apart(x)) + square(apart(y)) + square(apart(z)) + 0.01f;
    const auto total = [&](auto along) {
      return reduce_sum(mass / (squared * sqrt(squared)) * apart(along), ff::axes<1>);
    };
    return std::tuple{total(x), total(y), total(z)};
  });
  const auto line = [&] { return race.random<float, dyn>({0, 1}, bodies); };
  race.run(1e-4, loop, fused, std::tuple{line(), line(), line()}, line(), line(), line(), line());
}

// The unit normals of triangles, from two edges of each.
void normals(Race& race) {
  const auto loop = [](auto out, auto a, auto b) {
    for (Index i = 0; i < out.extent(0); ++i) {
      const auto minor = [&](int p, int q) { return a(i, p) * b(i, q) - a(i, q) * b(i, p); };
      const float x = minor(1, 2), y = minor(2, 0), z = minor(0, 1);
      const float scale = 1 / std::sqrt(x * x + y * y + z * z);
      out(i, 0) = x * scale, out(i, 1) = y * scale, out(i, 2) = z * scale;
    }
  };
  constexpr auto fused = ff::fuse([](auto a, auto b) {
    auto normal = cross(a, b);
    return normal * rsqrt(reduce_sum(normal * normal, ff::axes<1>, ff::keepdims));
  });
  const auto vectors = [&] { return race.random<float, dyn, 3>(16384); };
  race.run(1e-4, loop, fused, vectors(), vectors(), vectors());
}

const Entries entries{{"heat3d", heat3d},     {"fdtd2d", fdtd2d},       {"hdiff", hdiff},
                      {"nbody_n3", nbody_n3}, {"nbody_soa", nbody_soa}, {"normals", normals}};

}  // namespace
}  // namespace bench
