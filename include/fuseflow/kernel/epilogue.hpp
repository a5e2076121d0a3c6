// Elementwise kernels that run on each block of a matrix product while it is still in the cache.
#pragma once

#include <cstdint>

#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

struct Epilogue {
  /// A kernel that cannot fail, with its operands at the matrix's first element.
  struct Step {
    const Kernel* kernel;
    Span<Grid> operands;
  };

  /// Runs every step on one rectangle. Threads may do so at once, on different ones.
  FUSEFLOW_NOINLINE void apply(std::int64_t row, std::int64_t column, std::int64_t rows,
                               std::int64_t columns) const {
    for (const Step& step : steps) {
      Strip strips[max_kernel_operands];
      Strip* next = strips;
      for (const Grid& operand : step.operands)
        *next++ = {operand.at(first_row + row, column), operand.row_bytes, 1};
      step.kernel->map({strips, rows, columns});
    }
  }

  Span<Step> steps;
  std::int64_t first_row = 0;  ///< Added to every row, for a product that is one part of the result.
};

}  // namespace fuseflow::detail
