// One step of an expression, as constant data.
#pragma once

#include <cstdint>

#include "fuseflow/engine/compile.hpp"

namespace fuseflow::detail {

/// One step of a Pattern or a Routine. The last step is the result.
struct Term {
  OpKind kind;  ///< Input for an argument, Constant for a scalar literal, or else the op's.
  DType dtype;

  int argument = 0;        ///< For an Input: its number.
  bool uniform = false;    ///< For an Input: whether it must have rank 0.
  std::uint64_t bits = 0;  ///< For a Constant, as `to_bits` gives them.

  const OpDef* def = nullptr;
  Span<const int> operands = {};  ///< Positions of earlier terms.

  // Only in a Routine. A Pattern's reduction takes its axes from the node that it matches.
  const Kernel* kernel = nullptr;
  Span<const Dims> parameters = {};
  int output = 0;
  int like = -1;  ///< As in a TapeStep.
};

}  // namespace fuseflow::detail
