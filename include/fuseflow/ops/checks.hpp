// Ops that test values as a graph runs.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "fuseflow/core/element_text.hpp"
#include "fuseflow/core/finite.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// Fails unless its first operand holds, with the start of each of the others.
struct RequireOp : DenseOp {
  static constexpr std::string_view type = "Require";
  static constexpr std::string_view signature = "bool T[] -> bool";
  static constexpr std::array parameters{int_attr("summarize", 3)};

  static constexpr Inferred shape(const OpArguments& args) {
    return args.inputs[0].rank() > 0 ? "the condition must be a scalar" : Inferred(Dims{});
  }

  static Fault run_any(const Call& call) {
    *call.output.as<bool>() = true;
    if (*call.inputs[0].as<bool>()) return nullptr;
    std::string data;
    for (const RawView& item : call.inputs.subspan(1)) {
      const std::int64_t count = item.shape.num_elements();
      const std::int64_t shown = lesser<std::int64_t>(
          call.parameters[0][0] < 0 ? count
                                    : lesser(count, greater_of<std::int64_t>(call.parameters[0][0], 1)),
          100);
      data += " [";
      for (std::int64_t i = 0; i < shown; ++i)
        data += text(i > 0 ? " " : "", ElementText{item.dtype, item.data + i * dtype_size(item.dtype)});
      data += shown < count ? "...]" : "]";
    }
    return call.fault("assertion failed", ":", data);
  }
};

struct RequireFiniteOp : OnReals<DenseOp> {
  static constexpr std::string_view type = "RequireFinite";
  static constexpr std::string_view signature = "T string -> T";
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }

  template <class T, class...>
  static Fault run(const Call& call) {
    for (std::int64_t i = 0, end = call.output.shape.num_elements(); i < end; ++i) {
      const T value = call.output.as<T>()[i] = call.inputs[0].as<T>()[i];
      if (!is_finite_number(value))
        return call.fault("a value is not finite", ": ", *call.inputs[1].as<std::string_view>(), ": element ",
                          i, " is ", is_not_a_number(value) ? "NaN" : "infinite");
    }
    return nullptr;
  }
};

/// A scalar is true unless it is zero or an empty string, and any other tensor unless it is empty.
struct ToBoolOp : DenseOp {
  static constexpr std::string_view type = "ToBool";
  static constexpr std::string_view signature = "T -> bool";
  static constexpr Inferred shape(const OpArguments& /*args*/) { return Dims{}; }

  static Fault run_any(const Call& call) {
    const RawView& input = call.inputs[0];
    *call.output.as<bool>() =
        input.shape.rank() > 0
            ? input.shape.num_elements() > 0
            : visit_dtype(input.dtype, [&]<class T>(std::type_identity<T>) { return *input.as<T>() != T(); });
    return nullptr;
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
