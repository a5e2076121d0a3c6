// A gather along the first axis that has no parameters, as a part of other ops and as TensorFlow's older
// node.
#pragma once

#include <string_view>
#include <tuple>

#include "fuseflow/ops/gather.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

struct GatherOp : DenseOp {
  static constexpr std::string_view type = "Gather";
  static constexpr CallTraits call_traits = GatherV2Op::call_traits;
  static constexpr const char* fault = index_fault;
  static constexpr std::string_view device_code = GatherV2Op::device_code;
  static constexpr std::string_view signature = "Tparams #Tindices -> Tparams";

  static constexpr Inferred shape(const OpArguments& args) {
    constexpr Dims zeros[] = {{0}, {0}};
    return GatherV2Op::shape({args.inputs, zeros});
  }

  static Fault run_any(const Call& call) { return GatherV2Op::gather(call, 0, 0); }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto params, auto indices) {
    return std::tuple{op.added_rows(dy, indices, params), NoGradient{}};
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
