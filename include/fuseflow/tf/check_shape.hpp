// Checks of a tensor's shape, which wait for run time where the graph cannot make them.
#pragma once

#include <array>
#include <string_view>

#include "fuseflow/tf/shape.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Passes on a tensor that must have a shape which is computed.
struct CheckShapeOp : ViewOp {
  static constexpr std::string_view type = "CheckShape";
  static constexpr std::string_view signature = "T #Tidx -> T";
  static constexpr std::array parameters{list_input("shape")};

  static constexpr Inferred shape(const OpArguments& args) {
    if (!args.inputs[0].is_compatible_with(args.parameters[0])) return "the shapes must be equal";
    return merged(args.inputs[0], args.parameters[0]);
  }

  static constexpr bool restride(const OpArguments& /*args*/, Layout& /*layout*/) { return true; }

  static constexpr auto gradient(auto& /*op*/, auto dy, auto /*y*/, auto /*x*/) { return dy; }
};

/// `x`, which must have the shape of `like`.
template <class T>
FUSEFLOW_COLD Tensor<T> shaped_like(const Tensor<T>& x, const AnyTensor& like) {
  const bool is_sure = x.shape().is_fully_defined() && x.shape() == like.shape();
  return is_sure ? x : typed<T>(wire<CheckShapeOp>({x, shape_of(like)}));
}

/// `x`, which must fit `shape`.
template <class T>
FUSEFLOW_COLD Tensor<T> shaped(const Tensor<T>& x, const Dims& shape) {
  return refines(x.shape(), shape) ? x : ensure_shape(x, shape);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
