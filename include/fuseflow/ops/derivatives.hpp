// TensorFlow's ops for the derivatives of elementwise functions.
#pragma once

#include <string_view>
#include <tuple>

#include "fuseflow/ops/activation.hpp"
#include "fuseflow/ops/guarded.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/rules.hpp"
#include "fuseflow/ops/shape_rules.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// A derivative, from an op's result `y` or its operand, and the gradient of that result.
struct GradOp : RealOp {
  static constexpr Inferred shape(const OpArguments& args) { return same_shape(args); }
};

/// On complex numbers it takes the derivative's conjugate, which TanhGrad and SigmoidGrad leave to the
/// caller.
template <class Op>
struct ConjugatingGradOp : AlsoComplex<GradOp> {
  static auto apply_one(auto y, auto dy) { return Op::apply(std::conj(y), dy); }
};

struct TanhGradOp : AlsoComplex<GradOp> {
  static constexpr std::string_view type = "TanhGrad";
  static constexpr std::string_view device_code = "y * (1 - x * x)";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) { return dy * (decltype(y)(1) - y * y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto dy) {
    return std::tuple{dz * -2 * y * dy, dz * (1 - square(y))};
  }
};

struct SigmoidGradOp : AlsoComplex<GradOp> {
  static constexpr std::string_view type = "SigmoidGrad";
  static constexpr std::string_view device_code = "y * x * (1 - x)";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) { return dy * y * (decltype(y)(1) - y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto dy) {
    return std::tuple{dz * dy * (1 - 2 * y), dz * y * (1 - y)};
  }
};

struct SqrtGradOp : ConjugatingGradOp<SqrtGradOp> {
  static constexpr std::string_view type = "SqrtGrad";
  static constexpr std::string_view device_code = "y == 0 ? y : T(0.5) * y / conjugate(x)";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) {
    return choose(dy == decltype(y)(0), dy, decltype(y)(0.5) * dy / y);
  }
  static constexpr auto gradient(auto dz, auto z, auto y, auto /*dy*/) {
    return std::tuple{-dz * z / y, 0.5 * dz / y};
  }
};

struct RsqrtGradOp : ConjugatingGradOp<RsqrtGradOp> {
  static constexpr std::string_view type = "RsqrtGrad";
  static constexpr std::string_view device_code =
      "y == 0 ? y : T(-0.5) * (y * conjugate(x)) * conjugate(x * x)";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) {
    return choose(dy == decltype(y)(0), dy, decltype(y)(-0.5) * (dy * y) * (y * y));
  }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto dy) {
    return std::tuple{-1.5 * dz * dy * square(y), -0.5 * dz * y * square(y)};
  }
};

struct ReciprocalGradOp : ConjugatingGradOp<ReciprocalGradOp> {
  static constexpr std::string_view type = "ReciprocalGrad";
  static constexpr std::string_view device_code = "y == 0 ? y : -y * conjugate(x) * conjugate(x)";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) { return choose(dy == decltype(y)(0), dy, -dy * y * y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto dy) {
    return std::tuple{-2 * dz * dy * y, -dz * square(y)};
  }
};

// These take the gradient first, and then the activation's operand `x` or its result `y`.
struct ReluGradOp : OnNumbers<GradOp> {
  static constexpr std::string_view type = "ReluGrad";
  static constexpr std::string_view device_code = "x * T(y > 0)";
  FUSEFLOW_INLINE static auto apply(auto dy, auto x) { return dy * choose(x > 0, decltype(x)(1), 0); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto /*dy*/, auto x) {
    return std::tuple{where(x > 0, dz, 0), zeros_like(dz)};
  }
};

struct Relu6GradOp : OnNumbers<GradOp> {
  static constexpr std::string_view type = "Relu6Grad";
  static constexpr std::string_view device_code = "x * T(y > 0 && y < 6)";
  FUSEFLOW_INLINE static auto apply(auto dy, auto x) {
    return dy * choose((x > 0) & (x < 6), decltype(x)(1), 0);
  }
  static constexpr auto gradient(auto dz, auto /*z*/, auto /*dy*/, auto x) {
    return std::tuple{where(x > 0, where(x < 6, dz, 0), 0), zeros_like(dz)};
  }
};

struct EluGradOp : GradOp {
  static constexpr std::string_view type = "EluGrad";
  static constexpr std::string_view device_code = "y < 0 ? (y + 1) * x : x";
  FUSEFLOW_INLINE static auto apply(auto dy, auto y) { return choose(y < 0, (y + 1) * dy, dy); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto dy, auto y) {
    return std::tuple{where(y < 0, dz * (y + 1), dz), where(y < 0, dz * dy, 0)};
  }
};

struct SeluGradOp : GradOp {
  static constexpr std::string_view type = "SeluGrad";
  static constexpr std::string_view device_code =
      "x * (y < 0 ? y + T(1.7580993408473768) : T(1.0507009873554805))";
  FUSEFLOW_INLINE static auto apply(auto dy, auto y) {
    return dy * choose(y < 0, y + 1.7580993408473768, 1.0507009873554805);
  }
  static constexpr auto gradient(auto dz, auto /*z*/, auto dy, auto y) {
    return std::tuple{dz * where(y < 0, y + 1.7580993408473768, 1.0507009873554805),
                      where(y < 0, dz * dy, 0)};
  }
};

struct SoftplusGradOp : GradOp {
  static constexpr std::string_view type = "SoftplusGrad";
  static constexpr std::string_view device_code = "x * sigmoid(y)";
  static constexpr bool costly = true;
  FUSEFLOW_INLINE static auto apply(auto dy, auto x) { return dy * pack_sigmoid(x); }
  static constexpr auto gradient(auto dz, auto z, auto /*dy*/, auto x) {
    return std::tuple{dz / (1 + exp(-x)), dz * z / (1 + exp(x))};
  }
};

struct SoftsignGradOp : GradOp {
  static constexpr std::string_view type = "SoftsignGrad";
  static constexpr std::string_view device_code = "x / ((fabs(y) + 1) * (fabs(y) + 1))";
  FUSEFLOW_INLINE static auto apply(auto dy, auto x) { return dy / ((pack_abs(x) + 1) * (pack_abs(x) + 1)); }

  static constexpr auto gradient(auto dz, auto z, auto /*dy*/, auto x) {
    return std::tuple{dz / square(1 + abs(x)), -2 * dz * z * sign(x) / (1 + abs(x))};
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
