// The forms of the ops of layout.hpp that only TensorFlow's nodes ask for.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "fuseflow/ops/bits.hpp"
#include "fuseflow/ops/join.hpp"
#include "fuseflow/ops/layout.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The bounds of one of SplitV's parts, of which there may be any number.
struct SplitBoundsOp : DenseOp {
  static constexpr std::string_view type = "SplitBounds";
  static constexpr std::string_view signature = "#Tlen -> int64";
  static constexpr std::array parameters{int_attr("num_split"), int_attr("part")};

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs[0].is_compatible_with(args.parameters[0]) ? Inferred(Dims{4})
                                                                 : "there must be one size for each part";
  }

  static Fault run_any(const Call& call) {
    const auto size = [&](std::int64_t part) { return integer_at(call.inputs[0], part); };
    const Inferred bounds = SplitPartOp::bounds_of(call.parameters[1][0], call.inputs[0].shape[0], size);
    if (!bounds.ok()) return bounds.problem.data();
    write_integers(bounds.shape, DType::Int64, call.output.data);
    return nullptr;
  }
};

struct ConcatOp : ConcatV2Op {
  static constexpr std::string_view type = "Concat";
  static constexpr std::string_view signature = "int32 T*N -> T";
  static constexpr std::array parameters{scalar_input("concat_dim", 0)};
};

/// With a flag for each axis.
struct ReverseOp : ViewOp {
  static constexpr std::string_view type = "Reverse";
  static constexpr std::string_view signature = "T bool -> T";
  static constexpr std::array parameters{list_input("dims")};

  static constexpr Inferred shape(const OpArguments& args) {
    const bool fits =
        !args.parameters[0].has_rank() || may_have_rank(args.inputs[0], args.parameters[0].rank());
    return fits ? Inferred(args.inputs[0]) : "there must be one flag for each axis";
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    for (int axis = 0; axis < layout.strides.rank(); ++axis) {
      if (args.parameters[0][axis] != 0) ReverseV2Op::turn(axis, args.inputs[0], layout);
    }
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<ReverseOp>(op, dy);
  }
};

/// Bitcast, with the sizes of its two dtypes as attributes.
struct ReinterpretOp : BytesOp {
  static constexpr std::string_view type = "Reinterpret";
  static constexpr std::array parameters{int_attr("from_bytes"), int_attr("to_bytes")};

  static constexpr Inferred shape(const OpArguments& args) {
    return resized(args.inputs[0], args.parameters[0][0], args.parameters[1][0]);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
