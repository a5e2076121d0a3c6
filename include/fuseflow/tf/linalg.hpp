// TensorFlow's forms of the matrix product, and the families of linear algebra.
#pragma once

#include <string_view>
#include <type_traits>

#include "fuseflow/ops/cross.hpp"
#include "fuseflow/ops/decompose.hpp"
#include "fuseflow/ops/einsum.hpp"
#include "fuseflow/ops/fft.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/tf/math.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// The adjoint of a complex matrix is not just its transpose.
struct AdjointMatMulOp : AlsoComplex<GraphComposedOp> {
  static constexpr std::string_view type = BatchMatMulV2Op::type;
  static constexpr std::string_view signature = BatchMatMulV2Op::signature;
  static constexpr auto parameters = BatchMatMulV2Op::parameters;
  static constexpr bool parts_check_shapes = true;
  static constexpr Inferred shape(const OpArguments& args) { return BatchMatMulV2Op::shape(args); }

  static auto compose(const Settings& op, const auto& a, const auto& b) {
    const auto operand = [&](const auto& x, std::string_view adjoint) {
      return op.flag(adjoint) ? assume(fuseflow::conj(x)) : x;
    };
    return build_as<BatchMatMulV2Op, AnyShape>({}, op.all(), operand(a, "adj_x"), operand(b, "adj_y"));
  }
};

template <bool Broadcasts>
struct AnyBatchMatMulOp : SynonymOf<BatchMatMulV2Op> {
  static constexpr std::string_view type = Broadcasts ? "BatchMatMulV2" : "BatchMatMul";

  template <class T>
  using Same = std::conditional_t<ComplexNumber<T>, AdjointMatMulOp, BatchMatMulV2Op>;
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Matrix products, which are quick to compile.
using MatMulOps = OpList<detail::MatMulOp, detail::AnyBatchMatMulOp<true>, detail::AnyBatchMatMulOp<false>,
                         detail::EinsumOp>;

using LinalgOps = OpList<MatMulOps, detail::CrossOp, detail::DecomposingOps, detail::TransformsOver<1>,
                         detail::TransformsOver<2>, detail::TransformsOver<3>>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
