// Kernels too long for a compiler to inline by choice. inlining.py reads this file's symbols.
#include <fuseflow/fuse.hpp>
#include <span>

namespace ff = fuseflow;

namespace {

constexpr auto smooth = [](auto x) { return x * tanh(log1p(exp(x))) + erf(x) * sigmoid(x); };

}  // namespace

void map_long_formula(std::span<float> out, std::span<const float> in) {
  ff::fuse(smooth).into(out, in).check();
}

void map_medium_formula(std::span<float> out, std::span<const float> in) {
  ff::fuse([](auto x) { return x * tanh(x + x * x * x); }).into(out, in).check();
}

void reduce_long_formula(std::span<float> out, std::span<const float> in) {
  ff::fuse([](auto x) { return reduce_sum(smooth(x), ff::axes<0>, ff::keepdims); }).into(out, in).check();
}
