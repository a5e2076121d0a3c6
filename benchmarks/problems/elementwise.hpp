#pragma once

#include "problems/problem.hpp"

namespace bench {

struct Diamond : Problem<float, List<Vector, Vector>, List<Vector>> {
  static constexpr auto name = "diamond";
  static constexpr auto formula = [](auto a, auto b) { return a * b + (a + b); };
};

struct ScalarDiamond : Problem<float, List<Scalar, Scalar>, List<Scalar>> {
  static constexpr auto name = "scalar_diamond";
  static constexpr auto formula = Diamond::formula;
};

struct Gelu : Problem<float, List<Vector>, List<Vector>> {
  static constexpr auto name = "gelu";
  static constexpr auto formula = [](auto x) {
    return 0.5 * x * (1.0 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
  };
};

struct Elu : Problem<float, List<Vector>, List<Vector>> {
  static constexpr auto name = "elu";
  static constexpr auto formula = [](auto x) { return where(x > 0.0, x, exp(x) - 1.0); };
};

struct Adam : Problem<float, List<Vector, Vector, Vector, Vector>, List<Vector, Vector, Vector>> {
  static constexpr auto name = "adam";
  static constexpr auto formula = [](auto w, auto m, auto v, auto g) {
    auto next_m = 0.9 * m + 0.1 * g;
    auto next_v = 0.999 * v + 0.001 * g * g;
    return std::tuple{w - 0.001 * next_m / (sqrt(next_v) + 1e-8), next_m, next_v};
  };
};

struct BlackScholes : Problem<float, List<Vector, Vector, Vector>, List<Vector, Vector>> {
  static constexpr auto name = "black_scholes";
  static constexpr auto formula = [](auto spot, auto strike, auto years) {
    auto spread = 0.3 * sqrt(years);
    auto d1 = (log(spot / strike) + 0.065 * years) / spread;
    auto n1 = 0.5 + 0.5 * erf(d1 * 0.70710678);
    auto n2 = 0.5 + 0.5 * erf((d1 - spread) * 0.70710678);
    auto discounted = strike * exp(-0.02 * years);
    return std::tuple{spot * n1 - discounted * n2, discounted * (1.0 - n2) - spot * (1.0 - n1)};
  };
};

struct BiasRelu : Problem<float, List<Matrix, Vector>, List<Matrix>> {
  static constexpr auto name = "bias_relu";
  static constexpr auto formula = [](auto x, auto bias) { return relu(x + bias); };
};

struct ScaleShift : Problem<float, List<Matrix, Vector, Vector>, List<Matrix>> {
  static constexpr auto name = "scale_shift";
  static constexpr auto formula = [](auto x, auto scale, auto shift) { return x * scale + shift; };
};

struct RowScale : Problem<float, List<Matrix, ff::Shape<dyn, 1>>, List<Matrix>> {
  static constexpr auto name = "row_scale";
  static constexpr auto formula = [](auto x, auto scale) { return x * scale; };
};

struct TransposeAdd : Problem<float, List<Matrix, Matrix>, List<Matrix>> {
  static constexpr auto name = "transpose_add";
  static constexpr auto formula = [](auto a, auto b) { return transpose(a) + b; };
};

struct Stencil : Problem<float, List<Matrix>, List<Matrix>> {
  static constexpr auto name = "stencil";
  static constexpr auto formula = [](auto x) {
    constexpr ff::Slice before{.stop = -2}, inner{.start = 1, .stop = -1}, after{.start = 2};
    return x(before, inner) + x(after, inner) + x(inner, before) + x(inner, after) - 4.0 * x(inner, inner);
  };
};

using Elementwise = List<Diamond, ScalarDiamond, Gelu, Elu, Adam, BlackScholes, BiasRelu, ScaleShift,
                         RowScale, TransposeAdd, Stencil>;

}  // namespace bench
