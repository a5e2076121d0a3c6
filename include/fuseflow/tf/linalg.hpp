// TensorFlow's forms of the matrix product, and the families of linear algebra.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

#include "fuseflow/ops/attention.hpp"
#include "fuseflow/ops/cross.hpp"
#include "fuseflow/ops/decompose.hpp"
#include "fuseflow/ops/einsum.hpp"
#include "fuseflow/ops/fft.hpp"
#include "fuseflow/ops/linalg.hpp"
#include "fuseflow/tf/lu.hpp"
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
  using Same = std::conditional_t<ComplexNumber<T>, AdjointMatMulOp, AttendingMatMulOp>;
};

/// Its operands may be narrower than its result: 8-bit integers, and bfloat16 for float32.
struct BatchMatMulV3Op : AlsoComplex<OnNumbers<ExpandedOp>> {
  static constexpr std::string_view type = "BatchMatMulV3";
  static constexpr std::string_view signature = "~Ta ~Tb -> Tout";
  static constexpr bool has_gradient_of_parts = true;

  template <class T>
  static void expand(Parts<T>& parts) {
    const auto widened = [&](const AnyTensor& x) -> AnyTensor {
      if constexpr (std::is_same_v<T, float> || std::is_same_v<T, std::int32_t>) {
        if (x.dtype() == DType::Int8) return cast<T>(typed<std::int8_t>(x));
        if (x.dtype() == DType::UInt8) return cast<T>(typed<std::uint8_t>(x));
      }
      if constexpr (std::is_same_v<T, float>) {
        if (x.dtype() == DType::BFloat16) return cast<T>(typed<BFloat16>(x));
      }
      if (x.dtype() != dtype_of<T>) parts.refuse("a product of ", dtype_of<T>, " cannot take ", x.dtype());
      return x;
    };
    parts.yield(wire<AnyBatchMatMulOp<true>::Same<T>, T>({widened(parts.any(0)), widened(parts.any(1))},
                                                         parts.attrs()));
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Matrix products, which are quick to compile.
using MatMulOps = OpList<detail::MatMulOp, detail::AnyBatchMatMulOp<true>, detail::AnyBatchMatMulOp<false>,
                         detail::BatchMatMulV3Op, detail::EinsumOp>;

using LinalgOps = OpList<MatMulOps, detail::CrossOp, detail::DecomposingOps, detail::LuOp,
                         detail::TransformsOver<1>, detail::TransformsOver<2>, detail::TransformsOver<3>>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
