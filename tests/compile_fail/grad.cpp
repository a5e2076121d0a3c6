// Misuses of `grad`, and of the array ops in a fused function.
#include <fuseflow/fuse.hpp>
#include <fuseflow/ops/pad.hpp>

#include <string_view>
#include <tuple>
#include <vector>

namespace ff = fuseflow;

namespace {

struct CubeOp : ff::detail::RealOp {
  static constexpr std::string_view type = "Cube";
  static auto apply(auto x) { return x * x * x; }
};

struct ScaleOp : ff::detail::RealOp {
  static constexpr std::string_view type = "Scale";
  static auto apply(auto x, auto factor) { return x * factor; }
  static constexpr auto gradient(auto dy, auto /*y*/, auto /*x*/, auto factor) {
    return std::tuple{dy * factor, ff::detail::Refused{" for its factor"}};
  }
};

constexpr auto cube(auto x) { return ff::detail::map<CubeOp>(ff::OpOptions{}, x); }
constexpr auto scale(auto x, auto factor) { return ff::detail::map<ScaleOp>(ff::OpOptions{}, x, factor); }

}  // namespace

auto misuse(const std::vector<float>& x) {
#ifdef OP_WITHOUT_A_GRADIENT
  // error: fuseflow: this op has no gradient
  // names: CubeOp
  (void)ff::grad(ff::fuse([](auto v) { return cube(v); }))(x, 1.f);
#endif
#ifdef OPERAND_WITHOUT_A_GRADIENT
  // error: fuseflow: this op has no gradient for this operand
  // names: ScaleOp
  (void)ff::grad(ff::fuse([](auto v) { return scale(v, v); }))(x, 1.f);
#endif
#ifdef THROUGH_COMPLEX_NUMBERS
  // error: fuseflow: complex numbers have no gradient
  (void)ff::grad(ff::fuse([](auto v) { return abs(complex(v, v)); }))(x, 1.f);
#endif
#ifdef TENSOR_THAT_DECIDES_A_SHAPE
  // error: fuseflow: in a fused function this argument decides a shape
  (void)ff::fuse([](auto v) { return tile(v, ff::cast<int>(v)); })(x);
#endif
  return ff::grad(ff::fuse([](auto v) { return scale(v, stop_gradient(cube(v))); }))(x, 1.f);
}
