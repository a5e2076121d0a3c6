// The first steps of an epilogue, on sums that are still in registers. They round as their own kernels do.

#include <cstddef>
#include <cstdint>

#include "fuseflow/kernel/epilogue.hpp"
#include "fuseflow/simd/math.hpp"
#include "fuseflow/simd/transfer.hpp"

namespace FUSEFLOW_KERNELS {

/// The sums are the rectangle of the matrix with this corner, in which the last of `rows` rows repeats.
/// Unless `Whole`, the last register of a row has only `lanes` sums. The rows are `row_step` apart.
template <bool Whole = true, class T, int Lanes, int Rows, int Registers>
FUSEFLOW_INLINE void finish_sums(Pack<T, Lanes> (&sums)[Rows][Registers], const Epilogue& epilogue,
                                 std::int64_t row, std::int64_t column, std::int64_t rows,
                                 [[maybe_unused]] int lanes = Lanes, std::int64_t row_step = 1) {
  if constexpr (is_float<T>) {
    using P = Pack<T, Lanes>;
    const auto load_part = [&](const std::byte* from, int number) __attribute__((always_inline)) {
      return Whole || number < Registers - 1 ? P::load(from) : load_first<T, Lanes>(from, lanes);
    };
    for (const Epilogue::Step& step : epilogue.steps.first(epilogue.in_registers)) {
      const auto with_other = [&](auto combine) __attribute__((always_inline)) {
        const std::byte* line = step.other->at(epilogue.first_row + row, epilogue.first_column + column);
        if (step.other->row_bytes == 0) {
          FUSEFLOW_UNROLL(64)
          for (int j = 0; j < Registers; ++j) {
            const P other = load_part(line + j * sizeof(T) * Lanes, j);
            FUSEFLOW_UNROLL(64)
            for (int i = 0; i < Rows; ++i) sums[i][j] = combine(sums[i][j], other);
          }
          return;
        }
        FUSEFLOW_UNROLL(64)
        for (int i = 0; i < Rows; ++i) {
          FUSEFLOW_UNROLL(64)
          for (int j = 0; j < Registers; ++j)
            sums[i][j] = combine(sums[i][j], load_part(line + j * sizeof(T) * Lanes, j));
          line += i + 1 < rows ? row_step * step.other->row_bytes : 0;
        }
      };
      if (const Finish finish = step.kernel->finish; finish == Finish::Add) {
        with_other([](P sum, P other) __attribute__((always_inline)) { return sum + other; });
      } else if (finish == Finish::Multiply) {
        with_other([](P sum, P other) __attribute__((always_inline)) { return sum * other; });
      } else if (finish == Finish::Subtract) {
        with_other([](P sum, P other) __attribute__((always_inline)) { return sum - other; });
      } else {
        FUSEFLOW_UNROLL(64)
        for (int i = 0; i < Rows * Registers; ++i)
          sums[i / Registers][i % Registers] = at_least(sums[i / Registers][i % Registers], 0);
        if (finish == Finish::Relu) continue;
        FUSEFLOW_UNROLL(64)
        for (int i = 0; i < Rows * Registers; ++i)
          sums[i / Registers][i % Registers] = at_most(sums[i / Registers][i % Registers], 6);
      }
    }
  }
}

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/finish.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
