#pragma once

#include "problems/problem.hpp"

namespace bench {

struct SquaredDistance : Problem<float, List<Vector, Vector>, List<Scalar>> {
  static constexpr auto name = "squared_distance";
  static constexpr auto formula = [](auto a, auto b) { return reduce_sum(square(a - b), ff::axes<-1>); };
};

struct PairwiseDistance : Problem<float, List<ff::Shape<dyn, 1, dyn>, ff::Shape<1, dyn, dyn>>, List<Matrix>> {
  static constexpr auto name = "pairwise_distance";
  static constexpr auto formula = SquaredDistance::formula;
};

struct Softmax : Problem<float, List<Matrix>, List<Matrix>> {
  static constexpr auto name = "softmax";
  static constexpr auto formula = [](auto x) {
    auto e = exp(x - reduce_max(x, ff::axes<1>, ff::keepdims));
    return e / reduce_sum(e, ff::axes<1>, ff::keepdims);
  };
};

struct SoftmaxF64 : Problem<double, List<Matrix>, List<Matrix>> {
  static constexpr auto name = "softmax_f64";
  static constexpr auto formula = Softmax::formula;
};

struct LayerNorm : Problem<float, List<Matrix, Vector, Vector>, List<Matrix>> {
  static constexpr auto name = "layer_norm";
  static constexpr auto formula = [](auto x, auto gamma, auto beta) {
    auto centred = x - reduce_mean(x, ff::axes<1>, ff::keepdims);
    auto variance = reduce_mean(centred * centred, ff::axes<1>, ff::keepdims);
    return centred * rsqrt(variance + 1e-5) * gamma + beta;
  };
};

struct ColumnVariance : Problem<float, List<Matrix>, List<Vector>> {
  static constexpr auto name = "column_variance";
  static constexpr auto formula = [](auto x) {
    return reduce_mean(square(x - reduce_mean(x, ff::axes<0>, ff::keepdims)), ff::axes<0>);
  };
};

struct ColumnVarianceF64 : Problem<double, List<Matrix>, List<Vector>> {
  static constexpr auto name = "column_variance_f64";
  static constexpr auto formula = ColumnVariance::formula;
};

struct CosineSimilarity : Problem<float, List<Matrix, Matrix>, List<Vector>> {
  static constexpr auto name = "cosine_similarity";
  static constexpr auto formula = [](auto a, auto b) {
    auto squared_norms = reduce_sum(square(a), ff::axes<1>) * reduce_sum(square(b), ff::axes<1>);
    return reduce_sum(a * b, ff::axes<1>) * rsqrt(squared_norms);
  };
};

using Reductions = List<SquaredDistance, PairwiseDistance, Softmax, SoftmaxF64, LayerNorm, ColumnVariance,
                        ColumnVarianceF64, CosineSimilarity>;

}  // namespace bench
