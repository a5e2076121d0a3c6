// The two parts of the LU decomposition.
#pragma once

#include <cstdint>
#include <string_view>

#include "fuseflow/ops/decompose.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Both factors in one matrix, without the ones on the diagonal of the lower.
struct LuFactorsOp : MatrixOp<LuFactorsOp> {
  static constexpr std::string_view type = "LuFactors";

  template <class S>
  static Fault apply(const Call& call, const Matrix<S>& a, Matrix<S>& result) {
    const LuFactors<S> factors(a, call.workers);
    result = factors.packed();
    return factors.is_singular() ? singular : nullptr;
  }
};

/// The row of the matrix that each row of the factors' product is.
struct LuRowsOp : MatrixOp<void> {
  static constexpr std::string_view type = "LuRows";
  static constexpr std::string_view signature = "T -> #output_idx_type";

  static constexpr Inferred shape(const OpArguments& args) {
    return each(args.inputs[0], true, [](std::int64_t side, std::int64_t) { return Dims{side}; });
  }

  template <class, class T>
  static Fault run(const Call& call) {
    const std::int64_t side = last_of(call.output.shape);
    for (std::int64_t next = 0; next < call.output.shape.num_elements() && !call.workers.is_overdue();) {
      const LuFactors factors(matrix_at<T>(call.inputs[0], next * side), call.workers);
      if (factors.is_singular()) return singular;
      for (const std::int64_t row : factors.rows()) set_integer(call.output, next++, row);
    }
    return nullptr;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
