// The ops of neural networks that only TensorFlow's graphs have, and the family of them all.
#pragma once

#include <array>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "fuseflow/ops/activation.hpp"
#include "fuseflow/ops/conv.hpp"
#include "fuseflow/ops/derivatives.hpp"
#include "fuseflow/ops/elementwise_forms.hpp"
#include "fuseflow/ops/loss.hpp"
#include "fuseflow/ops/normalize.hpp"
#include "fuseflow/ops/pool.hpp"
#include "fuseflow/ops/resize.hpp"
#include "fuseflow/ops/softmax.hpp"
#include "fuseflow/tf/idioms.hpp"
#include "fuseflow/tf/math.hpp"
#include "fuseflow/tf/retired.hpp"
#include "fuseflow/tf/windows.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <bool Gradient>
struct LeakyReluOp : OnReals<GraphComposedOp> {
  using Plain = std::conditional_t<Gradient, void, SelectOp>;  // `leaky_relu` records a `where`.
  static constexpr std::string_view type = Gradient ? "LeakyReluGrad" : "LeakyRelu";
  static constexpr std::string_view signature = Gradient ? "T T -> T" : "T -> T";
  static constexpr std::array parameters{real_attr("alpha", 0.2F)};
  static constexpr bool parts_check_shapes = true;
  static constexpr Inferred shape(const OpArguments& args) { return same_shape(args); }

  template <class X>
  static auto compose(const Settings& op, const X& value, const auto&... features) {
    return build<LeakOp>({}, value, first_symbolic(features..., value), dtype_t<X>{op.real("alpha")});
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x)
    requires(!Gradient)
  {
    return where(x > 0, dy, dy * op.real("alpha"));
  }

  static constexpr auto gradient(auto& op, auto dz, auto z, auto /*dy*/, auto x) {
    return std::tuple{LeakyReluOp<false>::gradient(op, dz, z, x), NoGradient{}};
  }
};

struct BiasAddV1Op : AnyBiasAddOp {
  using Plain = void;
  static constexpr std::string_view type = "BiasAddV1";
};

template <int Version>
struct FusedBatchNormGradOp : BatchNormBase {
  using Plain = void;
  static constexpr std::string_view type = Version == 1   ? "FusedBatchNormGrad"
                                           : Version == 2 ? "FusedBatchNormGradV2"
                                                          : "FusedBatchNormGradV3";
  static constexpr std::string_view signature =
      Version == 1
          ? "T T T T T -> x_backprop:T scale_backprop:T offset_backprop:T reserve_space_3:T reserve_space_4:T"
      : Version == 2
          ? "T T U U U -> x_backprop:T scale_backprop:U offset_backprop:U reserve_space_3:U reserve_space_4:U"
          : "T T U U U U -> x_backprop:T scale_backprop:U offset_backprop:U reserve_space_4:U "
            "reserve_space_5:U";

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred result =
        checked(args.parameters[0], args.inputs.first(2), args.inputs.subspan(2, 3), args.output == 0);
    return result.ok() && args.output > 2 ? Dims{0} : result;
  }

  /// The centred images are normalized before anything is multiplied by them, so that no product overflows.
  template <class T>
  static auto compose(const Settings& op, const Tensor<T>& gradient, const Tensor<T>& images,
                      const Tensor<T>& scale, const Tensor<T>& mean, const Tensor<T>& variance,
                      const auto&... /*unused*/) {
    const Tensor<T> dy = to_last(op, gradient);
    const Dims pixels = pixel_axes(op);
    const Tensor<T> factor = rsqrt(variance + op.real("epsilon"));
    const Tensor<T> normal = biased(to_last(op, images), -mean) * factor;
    const Tensor<T> product = dy * normal;
    Tensor<T> own = dy;
    if (op.flag("is_training")) own = dy - reduce_mean(dy, pixels) - normal * reduce_mean(product, pixels);
    const AnyTensor nothing = constant(AnyArray(dtype_of<T>, {0}));
    return std::tuple{from_last(op, own * (scale * factor)), reduce_sum(product, pixels),
                      reduce_sum(dy, pixels), nothing, nothing};
  }

  static constexpr bool has_gradient_of_parts = true;
};

using NormalizingOps = OpList<AnyBiasAddOp, BiasAddV1Op, BiasAddGradOp, FusedBatchNormOp<1>,
                              FusedBatchNormOp<2>, FusedBatchNormOp<3>, FusedBatchNormGradOp<1>,
                              FusedBatchNormGradOp<2>, FusedBatchNormGradOp<3>, LrnOp>;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

using NnOps = OpList<detail::ActivationOps, detail::SoftmaxOp, detail::LogSoftmaxOp, detail::ReluGradOp,
                     detail::Relu6GradOp, detail::EluGradOp, detail::SeluGradOp, detail::SoftplusGradOp,
                     detail::SoftsignGradOp, detail::LeakyReluOp<false>, detail::LeakyReluOp<true>,
                     detail::L2LossOp, detail::CrossEntropyOp<false>, detail::CrossEntropyOp<true>,
                     detail::NormalizingOps, detail::ConvOps, detail::PoolOps, detail::WindowOps,
                     detail::GlobalBatchNormOp, detail::ResizeBilinearOp, detail::ResizeBilinearGradOp,
                     detail::ResizeNearestNeighborOp, detail::NetworkIdioms>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
