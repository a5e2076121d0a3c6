// Activation functions. All keep NaN. They are in `nn`, as in TensorFlow, and a plain `relu(x)` finds them
// too.
#pragma once

#include <limits>
#include <string_view>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/simd/math_exp.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct ReluOp : NumberOp {
  static constexpr std::string_view type = "Relu";
  static constexpr Finish finish = Finish::Relu;
  static constexpr std::string_view device_code = "x < 0 ? T(0) : x";
  FUSEFLOW_INLINE static auto apply(auto x) { return at_least(x, 0); }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) { return where(y > 0, dy, 0); }
};

struct Relu6Op : NumberOp {
  static constexpr std::string_view type = "Relu6";
  static constexpr Finish finish = Finish::Relu6;
  static constexpr std::string_view device_code = "x < 0 ? T(0) : x > 6 ? T(6) : x";
  FUSEFLOW_INLINE static auto apply(auto x) { return at_most(at_least(x, 0), 6); }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) { return where(y > 0, where(y < 6, dy, 0), 0); }
};

struct EluOp : CostlyRealOp {
  static constexpr std::string_view type = "Elu";
  static constexpr std::string_view device_code = "x < 0 ? expm1(x) : x";
  FUSEFLOW_INLINE static auto apply(auto x) { return choose(x < 0, pack_expm1(at_most(x, 0)), x); }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) { return where(y < 0, dy * (y + 1), dy); }
};

struct SeluOp : CostlyRealOp {
  static constexpr std::string_view type = "Selu";
  static constexpr std::string_view device_code =
      "x < 0 ? T(1.7580993408473768) * expm1(x) : T(1.0507009873554805) * x";
  FUSEFLOW_INLINE static auto apply(auto x) {
    return choose(x < 0, 1.7580993408473768 * pack_expm1(at_most(x, 0)), 1.0507009873554805 * x);
  }
  static constexpr auto gradient(auto dy, auto y, auto /*x*/) {
    return dy * where(y < 0, y + 1.7580993408473768, 1.0507009873554805);
  }
};

struct SoftplusOp : CostlyRealOp {
  static constexpr std::string_view type = "Softplus";
  static constexpr std::string_view device_code = "maximum(x, T(0)) + log1p(exp(-fabs(x)))";
  FUSEFLOW_INLINE static auto apply(auto x) { return at_least(x, 0) + pack_log1p(pack_exp(-pack_abs(x))); }

  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy * sigmoid(x); }
};

struct SoftsignOp : CostlyRealOp {
  static constexpr std::string_view type = "Softsign";
  static constexpr std::string_view device_code =
      "fabs(x) == top<T>() ? copysign(T(1), x) : x / (fabs(x) + 1)";

  template <class P, class T = typename P::Element>
  FUSEFLOW_INLINE static auto apply(P x) {
    const auto size = at_most(pack_abs(x), (std::numeric_limits<T>::max)());
    return times_sign(size / (size + 1), x);
  }

  static constexpr auto gradient(auto dy, auto /*y*/, auto x) { return dy / square(1 + abs(x)); }
};

using ActivationOps = OpList<ReluOp, Relu6Op, EluOp, SeluOp, SoftplusOp, SoftsignOp>;

struct Approximate {};

/// Names the parts of an activation that is made of other ops. `parts(x, naming)` records them.
template <class X, class Parts>
constexpr auto activation(Naming naming, const X& x, Parts parts) {
  if constexpr (!check_dtypes<RealOp, X>()) {
    return x;
  } else {
    const auto scope = X::builder_type::scope(naming, x);
    return parts(x, scope.naming());
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct LeakyReluOptions {
  std::string_view name = {};
  double alpha = 0.2;
};

inline namespace FUSEFLOW_ISA {

/// `maximum(x, 0)`.
constexpr auto relu(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::ReluOp>(options, x);
}

/// `clip_by_value(x, 0, 6)`.
constexpr auto relu6(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::Relu6Op>(options, x);
}

/// `expm1(x)` below 0, and `x` above.
constexpr auto elu(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::EluOp>(options, x);
}

/// `elu`, with the scales that keep a layer's mean at 0 and its variance at 1.
constexpr auto selu(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SeluOp>(options, x);
}

/// `log(1 + exp(x))`, without overflow.
constexpr auto softplus(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SoftplusOp>(options, x);
}

/// `x / (1 + abs(x))`.
constexpr auto softsign(const Symbolic auto& x, OpOptions options = {}) {
  return detail::map<detail::SoftsignOp>(options, x);
}

/// `alpha * x` below 0, and `x` above.
constexpr auto leaky_relu(const Symbolic auto& features, LeakyReluOptions options = {}) {
  return detail::activation({options.name, "LeakyRelu"}, features, [&](const auto& x, detail::Naming naming) {
    const auto below = x <= 0;
    return detail::build<detail::SelectOp>(naming, below, x * options.alpha, x);
  });
}

/// `x * sigmoid(x)`.
constexpr auto swish(const Symbolic auto& features, OpOptions options = {}) {
  return detail::activation({options.name, "swish"}, features, [](const auto& x, detail::Naming naming) {
    return detail::map<detail::MulOp>(naming, x, sigmoid(x));
  });
}

/// The same as `swish`.
constexpr auto silu(const Symbolic auto& x, OpOptions options = {}) { return swish(x, options); }

/// `x` times the standard normal distribution function of `x`.
constexpr auto gelu(const Symbolic auto& features, OpOptions options = {}) {
  return detail::activation({options.name, "Gelu"}, features, [](const auto& x, detail::Naming naming) {
    return detail::map<detail::MulOp>(naming, x, erf(x * 0.7071067811865476) * 0.5 + 0.5);
  });
}

/// `gelu(x, nn::approximate)` is `x (1 + tanh(u)) / 2` with `u = sqrt(2 / pi) (x + 0.044715 x^3)`. It is
/// computed as `x sigmoid(2u)`, which does not cancel.
constexpr auto gelu(const Symbolic auto& features, detail::Approximate, OpOptions options = {}) {
  return detail::activation({options.name, "Gelu"}, features, [](const auto& x, detail::Naming naming) {
    constexpr double scale = 2 * 0.7978845608028654;
    return detail::map<detail::MulOp>(naming, x, sigmoid(x * (square(x) * (scale * 0.044715) + scale)));
  });
}

}  // namespace FUSEFLOW_ISA

namespace nn {

inline constexpr detail::Approximate approximate{};

// NOLINTBEGIN(misc-unused-using-decls)
using fuseflow::elu;
using fuseflow::gelu;
using fuseflow::leaky_relu;
using fuseflow::relu;
using fuseflow::relu6;
using fuseflow::selu;
using fuseflow::sigmoid;
using fuseflow::silu;
using fuseflow::softplus;
using fuseflow::softsign;
using fuseflow::swish;
using fuseflow::tanh;
// NOLINTEND(misc-unused-using-decls)

}  // namespace nn
}  // namespace fuseflow
