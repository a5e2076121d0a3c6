// Positions in resized images, for the `device_code` of the resizes. They are in float, as on the CPU.
#pragma once

#include <string_view>

namespace fuseflow::detail::gpu {

inline constexpr std::string_view image_prelude = R"cuda(
template <class I>
struct Between {
  // The second form may round a constant, but `b - a` can overflow.
  float mix(float a, float b) const {
    const float mixed = a + (b - a) * weight;
    return fabs(mixed) < top<float>() ? mixed : a * (1 - weight) + b * weight;
  }

  I low, high;
  float weight;
};

// One axis.
template <class I>
struct Resized {
  float scale() const { return aligns_corners && to > 1 ? float(from - 1) / float(to - 1) : float(from) / float(to); }
  float position(I pixel) const { return (float(pixel) + (is_centered ? 0.5f : 0)) * scale(); }
  I inside(float place) const { return minimum<I>(maximum<I>(convert<I>(place), 0), from - 1); }

  Between<I> between(I pixel) const {
    const float place = position(pixel) - (is_centered ? 0.5f : 0);
    return {inside(floor(place)), inside(ceil(place)), place - floor(place)};
  }

  I from, to;
  bool aligns_corners, is_centered;
};

// `each_term(axis, visit)` calls `visit(source, weight)` for the pixels that `at` takes along an axis.
template <class Images, class At, class EachTerm>
inline float resampled(const Images& images, At at, EachTerm each_term) {
  float sum = 0;
  each_term(2, [&](auto column, float across) {
    float line = 0;
    each_term(1, [&](auto row, float down) { line += down * float(images({{at[0], row, column, at[3]}})); });
    sum += across * line;
  });
  return sum;
}
)cuda";

}  // namespace fuseflow::detail::gpu
