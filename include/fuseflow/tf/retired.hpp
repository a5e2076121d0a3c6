// Ops that TensorFlow no longer writes but published graphs still have, in terms of those that replaced them.
#pragma once

#include <cstdint>
#include <string_view>

#include "fuseflow/ops/diagonal.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/tf/check_shape.hpp"
#include "fuseflow/tf/search.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// With `k` as an attribute.
struct TopKOp : OnNumbers<ExpandedOp> {
  static constexpr std::string_view type = "TopK";
  static constexpr std::string_view signature = "T -> values:T indices:int32";

  template <class T>
  static void expand(Parts<T>& parts) {
    const Dims k{parts.parameter(int_attr("k"))};
    const AnyTensor values =
        wire<TopKV2Op, T>({parts[0], constant(parameter_array(Parameter::Form::ScalarInput, &k, false))});
    parts.yield(values, sibling(values, 1));
  }
};

/// Its operands are the images, and each channel's mean, variance, offset and scale.
struct GlobalBatchNormOp : OnReals<ExpandedOp> {
  static constexpr std::string_view type = "BatchNormWithGlobalNormalization";
  static constexpr std::string_view signature = "T T T T T -> T";

  template <class T>
  static void expand(Parts<T>& parts) {
    const auto channels = [&](std::size_t input) { return shaped(parts[input], {dyn}); };
    const float epsilon = required_attr(parts.node(), "variance_epsilon", AttrValue::Kind::Real).as_float();
    Tensor<T> scale = fuseflow::rsqrt(channels(2) + epsilon);
    if (parts.flag("scale_after_normalization")) scale = scale * channels(4);
    parts.yield((shaped(parts[0], {dyn, dyn, dyn, dyn}) - channels(1)) * scale + channels(3));
  }
};

/// The second version of an op on bands, in which every diagonal starts at the left.
template <class Third>
struct LeftAlignedOp : ExpandedOp {
  static constexpr std::string_view type = Third::type == "MatrixDiagV3"       ? "MatrixDiagV2"
                                           : Third::type == "MatrixDiagPartV3" ? "MatrixDiagPartV2"
                                                                               : "MatrixSetDiagV2";
  static constexpr std::string_view signature = Third::signature;

  static void expand_any(Parts<void>& parts) {
    parts.yield(wire<Third>(parts.inputs(), {{"align", "LEFT_LEFT"}}));
  }
};

using RetiredBandOps = OpList<LeftAlignedOp<MatrixDiagV3Op>, LeftAlignedOp<MatrixDiagPartV3Op>,
                              LeftAlignedOp<MatrixSetDiagV3Op>>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
