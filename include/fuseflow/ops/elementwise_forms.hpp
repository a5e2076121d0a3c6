// The forms of elementwise ops that only TensorFlow's nodes ask for.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

struct ClipByValueOp : NumberOp {
  static constexpr std::string_view type = "ClipByValue";
  static constexpr std::string_view device_code = "maximum(minimum(x, z), y)";

  static constexpr Inferred shape(const OpArguments& args) {
    for (const Dims& bound : args.inputs.subspan(1)) {
      if (bound.rank() > 0 && !bound.is_compatible_with(args.inputs[0]))
        return "a bound must be a scalar or have the tensor's shape";
    }
    return args.inputs[0];
  }

  FUSEFLOW_INLINE static auto apply(auto x, auto low, auto high) { return pack_max(pack_min(x, high), low); }

  static constexpr auto gradient(auto dy, auto /*y*/, auto x, auto low, auto high) {
    return std::tuple{where(x < low, 0, where(x > high, 0, dy)), where(x < low, dy, 0),
                      where(x > high, dy, 0)};
  }
};

/// A comparison that gives one bool if the shapes do not broadcast.
template <class Op>
struct LenientOp : Predicate<OpBase> {
  static constexpr std::string_view type = Op::type;
  static constexpr OpKind kind = OpKind::Call;

  static constexpr Inferred shape(const OpArguments& args) {
    if (!args.inputs[0].is_fully_defined() || !args.inputs[1].is_fully_defined()) return Dims::unknown();
    const Inferred both = broadcast_shape(args);
    return both.ok() ? both.shape : Dims{};
  }

  template <class, class T>
  static Fault run(const Call& call) {
    if (Dims both = call.inputs[0].shape; broadcast_into(both, call.inputs[1].shape))
      return map_one_by_one<Op, bool, T, T>(call);
    *call.output.as<bool>() = Op::apply(0, 1);
    return nullptr;
  }
};

/// Repeats a condition of one entry for each row along the other axes of a shape.
struct RowConditionOp : ViewOp {
  static constexpr std::string_view type = "RowCondition";
  static constexpr std::string_view signature = "bool #Tidx -> bool";
  static constexpr std::array parameters{list_input("shape")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& condition = args.inputs[0];
    const Dims& target = args.parameters[0];
    const bool is_by_row = condition.rank() == 1 && target.rank() >= 1 && may_equal(condition[0], target[0]);
    if (condition.rank() == 0 || is_by_row || condition.is_compatible_with(target)) return target;
    return "the condition must be a scalar, have an entry for each row, or have the operands' shape";
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    while (layout.strides.rank() < args.parameters[0].rank()) layout.strides.push_back(0);
    return true;
  }
};

struct SameShapeSelectOp : SelectOp {
  template <class T>
  using SignatureFor = Signature<SameShapeSelectOp, T, bool, T, T>;

  static constexpr Inferred shape(const OpArguments& args) {
    return same_shape({args.inputs.subspan(args.inputs[0].rank() <= 0 ? 1 : 0), {}});
  }
};

/// Clears the digits of a real that a narrower one lacks, so that converting it truncates.
struct TruncateDigitsOp : DenseOp {
  static constexpr std::string_view type = "TruncateDigits";
  static constexpr std::array parameters{int_attr("bits")};
  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }

  static Fault run_any(const Call& call) {
    const auto truncate = [&]<class T>(const T* from) {
      const auto mask = static_cast<BitsOf<T>>(~std::uint64_t{0} << call.parameters[0][0]);
      for (std::int64_t i = 0; i < bytes_from(call.output, 0) / std::int64_t{sizeof(T)}; ++i) {
        call.output.as<T>()[i] = from[i] == from[i] ? from_bits<T>(to_bits(from[i]) & mask) : from[i];
      }
    };
    digits_of(call.output.dtype) == 52 ? truncate(call.inputs[0].as<double>())
                                       : truncate(call.inputs[0].as<float>());
    return nullptr;
  }

  /// The bits of its fraction, or 0 unless it is a real or complex dtype.
  static constexpr int digits_of(DType dtype) {
    if (dtype == DType::Float64 || dtype == DType::Complex128) return 52;
    if (dtype == DType::Float32 || dtype == DType::Complex64) return 23;
    return dtype == DType::Float16 ? 10 : dtype == DType::BFloat16 ? 7 : 0;
  }
};

/// `value` where `x` is positive, and else `value * slope`.
struct LeakOp : RealOp {
  static constexpr std::string_view type = "Leak";
  static constexpr std::string_view device_code = "y > 0 ? x : x * z";
  static constexpr Inferred shape(const OpArguments& args) { return same_shape({args.inputs.first(2), {}}); }
  FUSEFLOW_INLINE static auto apply(auto value, auto x, auto slope) {
    return choose(x > 0, value, value * slope);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
