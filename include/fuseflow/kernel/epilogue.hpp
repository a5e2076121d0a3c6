// Elementwise kernels that run on each block of a matrix product while it is still in the cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/kernel/kernel.hpp"

namespace fuseflow::detail {

struct Epilogue {
  /// Values that only pass between steps have this many places, of this size.
  static constexpr int most_locals = 3;
  static constexpr std::int64_t local_bytes = 4096;

  /// It is at the matrix's first element.
  struct Operand : Grid {
    int local = -1;           ///< If it is one, only `column_bytes` is set.
    int repeated_bytes = 0;   ///< If not 0, `data` has copies of one value of this size, for a whole bundle.
    bool is_in_band = false;  ///< If so, `in_band` stands for its `data`.
  };

  /// A kernel that cannot fail.
  struct Step {
    const Kernel* kernel;
    Span<Operand> operands;
    const Operand* other;  ///< In registers: the argument that is not the sum, if it has one.
  };

  /// That of a call, which may have none.
  static Epilogue of(const Call& call) { return call.epilogue != nullptr ? *call.epilogue : Epilogue{}; }

  /// The same for a part of the matrix.
  Epilogue from(std::int64_t row, std::int64_t column) const {
    return {steps, in_registers, part_elements, first_row + row, first_column + column, in_band};
  }

  Epilogue before_storing() const {
    return {steps.first(in_registers), in_registers, part_elements, first_row, first_column, in_band};
  }
  Epilogue after_storing() const {
    return {steps.subspan(in_registers), 0, part_elements, first_row, first_column, in_band};
  }

  /// Runs every step on one rectangle. Threads may do so at once, on different ones.
  void apply(std::int64_t row, std::int64_t column, std::int64_t rows, std::int64_t columns) const {
    if (!steps.empty()) apply_in_parts(first_row + row, first_column + column, rows, columns);
  }

  Span<Step> steps;

  /// How many of the first steps have a `Kernel::finish`, and each change the matrix in place.
  std::size_t in_registers = 0;

  std::int64_t part_elements = local_bytes;  ///< The most that every local has room for.
  std::int64_t first_row = 0;
  std::int64_t first_column = 0;
  std::byte* in_band = nullptr;  ///< Each thread has bands of its own: see engine/bands.hpp.

 private:
  FUSEFLOW_NOINLINE void apply_in_parts(std::int64_t row, std::int64_t column, std::int64_t rows,
                                        std::int64_t columns) const {
    alignas(max_bundle_bytes) std::byte locals[most_locals][local_bytes];
    bool is_one_run = true;
    for (const Step& step : steps) {
      for (const Operand& operand : step.operands)
        is_one_run &= operand.local >= 0 || operand.row_bytes == columns * operand.column_bytes;
    }
    if (is_one_run) columns *= std::exchange(rows, 1);
    const std::int64_t width = lesser(columns, part_elements), height = part_elements / width;
    for (std::int64_t top = 0; top < rows; top += height) {
      for (std::int64_t left = 0; left < columns; left += width) {
        for (const Step& step : steps) {
          Strip strips[max_kernel_operands];
          for (Strip* next = strips; const Operand& operand : step.operands) {
            const Grid grid{operand.is_in_band ? in_band : operand.data, operand.row_bytes,
                            operand.column_bytes};
            *next++ = operand.local >= 0 ? Strip{locals[operand.local], width * operand.column_bytes, 1}
                                         : Strip{grid.at(row + top, column + left), operand.row_bytes,
                                                 operand.repeated_bytes > 0 ? 0 : 1};
          }
          step.kernel->map({strips, lesser(height, rows - top), lesser(width, columns - left)});
        }
      }
    }
  }
};

}  // namespace fuseflow::detail
