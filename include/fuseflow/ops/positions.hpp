// The op behind `index` and `one_hot` in a fused function.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "fuseflow/ops/rules.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The positions along one axis of a shape, with an axis of extent 1 for each after it.
struct PositionsOp : DenseOp {
  static constexpr std::string_view type = "index";
  static constexpr std::string_view device_code = "return T(i);";
  static constexpr std::array parameters{int_attr("axis"), list_input("shape")};
  static constexpr bool differentiable = false;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& whole = args.parameters[1];
    const int axis = normalized_axis(args.parameters[0][0], whole.rank());
    if (axis < 0) return "the axis is out of range";
    if (!fits<std::int32_t>(whole[axis])) return "the extent does not fit int32";
    Dims result = Dims::filled(whole.rank() - axis, 1);
    result[0] = whole[axis];
    return result;
  }

  static Linewise linewise(const Call& /*call*/) { return {.applies = true}; }

  template <class T, class...>
  static Fault run(const Call& call) {
    T* const out = call.output.as<T>();
    const auto count = static_cast<T>(call.output.shape[0]);
    const auto first = static_cast<T>(call.first_line);
    constexpr int lanes = full_lanes<T>;
    T done = 0;
    for (; count - done >= lanes; done += lanes)
      (lane_numbers<T, lanes>() + (first + done)).store(out + done);
    for (; done < count; ++done) out[done] = first + done;
    return nullptr;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
