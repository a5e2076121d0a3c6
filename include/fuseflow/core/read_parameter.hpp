// Parameters that a node takes as tensors.
#pragma once

#include <cstdint>

#include "fuseflow/core/parameter.hpp"
#include "fuseflow/core/view.hpp"

namespace fuseflow::detail {

/// The value of a parameter that is an input of integers, unless it has the wrong shape.
FUSEFLOW_API Result read_parameter(const Part& node, const Parameter& declared, const RawView& input,
                                   Dims& values);

#if FUSEFLOW_DEFINITIONS

[[gnu::cold]] FUSEFLOW_API Result read_parameter(const Part& node, const Parameter& declared,
                                                 const RawView& input, Dims& values) {
  const bool is_pairs = declared.form >= Parameter::Form::BeforeInput;
  const bool is_list = declared.form == Parameter::Form::ListInput;
  const Dims& shape = input.shape;
  const std::int64_t count = is_pairs && shape.rank() == 2 && shape[1] == 2 ? shape[0]
                             : !is_pairs && shape.rank() <= 1               ? shape.num_elements()
                                                                            : max_rank + 1;
  if (is_pairs || is_list ? count > max_rank : count != 1) {
    return Result(Code::InvalidArgument, node, ": ", declared.name, " must be ",
                  is_pairs  ? "at most 12 pairs"
                  : is_list ? "a list of at most 12"
                            : "one number",
                  ", but has shape ", shape);
  }
  const std::int64_t first = declared.form == Parameter::Form::AfterInput ? input.strides[1] : 0;
  values = {};
  for (std::int64_t i = 0; i < count; ++i)
    values.push_back(integer_at(input, i == 0 ? first : first + i * input.strides[0]));
  return {};
}

#endif

}  // namespace fuseflow::detail
