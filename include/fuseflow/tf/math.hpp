// The elementwise ops that only TensorFlow's graphs have, and the family of all elementwise ops.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fuseflow/ops/arithmetic.hpp"
#include "fuseflow/ops/bits.hpp"
#include "fuseflow/ops/complex.hpp"
#include "fuseflow/ops/guarded.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/math.hpp"
#include "fuseflow/ops/special.hpp"
#include "fuseflow/tf/shape.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

template <class Op>
struct SynonymOf : OpBase {
  static constexpr OpKind kind = Op::kind;

  template <class T>
  using Same = Op;
};

struct AddOp : SynonymOf<AddV2Op> {
  static constexpr std::string_view type = "Add";
};

struct ModOp : SynonymOf<TruncateModOp> {
  static constexpr std::string_view type = "Mod";
};

struct InvOp : SynonymOf<ReciprocalOp> {
  static constexpr std::string_view type = "Inv";
};

struct RintOp : SynonymOf<RoundOp> {
  static constexpr std::string_view type = "Rint";
};

struct DivOp : SynonymOf<RealDivOp> {
  static constexpr std::string_view type = "Div";

  template <class T>
  using Same = std::conditional_t<Integer<T>, TruncateDivOp, RealDivOp>;
};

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

/// A derivative, from an op's result `y` or its operand, and the gradient of that result.
struct GradOp : RealOp {
  static constexpr Inferred shape(const OpArguments& args) { return same_shape(args); }
};

/// On complex numbers it takes the derivative's conjugate, which TanhGrad and SigmoidGrad leave to the
/// caller.
template <class Op>
struct ConjugatingGradOp : AlsoComplex<GradOp> {
  static auto apply_one(auto y, auto dy) { return Op::apply(std::conj(y), dy); }
};

struct TanhGradOp : AlsoComplex<GradOp> {
  static constexpr std::string_view type = "TanhGrad";
  static constexpr std::string_view device_code = "y * (1 - x * x)";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) { return dy * (decltype(y)(1) - y * y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto dy) {
    return std::tuple{dz * -2 * y * dy, dz * (1 - square(y))};
  }
};

struct SigmoidGradOp : AlsoComplex<GradOp> {
  static constexpr std::string_view type = "SigmoidGrad";
  static constexpr std::string_view device_code = "y * x * (1 - x)";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) { return dy * y * (decltype(y)(1) - y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto dy) {
    return std::tuple{dz * dy * (1 - 2 * y), dz * y * (1 - y)};
  }
};

struct SqrtGradOp : ConjugatingGradOp<SqrtGradOp> {
  static constexpr std::string_view type = "SqrtGrad";
  static constexpr std::string_view device_code = "y == 0 ? y : T(0.5) * y / x";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) {
    return choose(dy == decltype(y)(0), dy, decltype(y)(0.5) * dy / y);
  }
  static constexpr auto gradient(auto dz, auto z, auto y, auto /*dy*/) {
    return std::tuple{-dz * z / y, 0.5 * dz / y};
  }
};

struct RsqrtGradOp : ConjugatingGradOp<RsqrtGradOp> {
  static constexpr std::string_view type = "RsqrtGrad";
  static constexpr std::string_view device_code = "y == 0 ? y : T(-0.5) * (y * x) * (x * x)";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) {
    return choose(dy == decltype(y)(0), dy, decltype(y)(-0.5) * (dy * y) * (y * y));
  }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto dy) {
    return std::tuple{-1.5 * dz * dy * square(y), -0.5 * dz * y * square(y)};
  }
};

struct ReciprocalGradOp : ConjugatingGradOp<ReciprocalGradOp> {
  static constexpr std::string_view type = "ReciprocalGrad";
  static constexpr std::string_view device_code = "y == 0 ? y : -y * x * x";
  FUSEFLOW_INLINE static auto apply(auto y, auto dy) { return choose(dy == decltype(y)(0), dy, -dy * y * y); }
  static constexpr auto gradient(auto dz, auto /*z*/, auto y, auto dy) {
    return std::tuple{-2 * dz * dy * y, -dz * square(y)};
  }
};

struct InvGradOp : SynonymOf<ReciprocalGradOp> {
  static constexpr std::string_view type = "InvGrad";
};

struct ApproximateEqualOp : Predicate<OnReals<GraphComposedOp>> {
  static constexpr std::string_view type = "ApproximateEqual";
  static constexpr std::string_view signature = "T T -> bool";
  static constexpr std::array parameters{real_attr("tolerance", 1e-5F)};
  static constexpr Inferred shape(const OpArguments& args) { return same_shape(args); }

  static auto compose(const Settings& op, const auto& x, const auto& y) {
    return abs(x - y) < op.real("tolerance");
  }
};

/// AddN with any number of terms.
struct AddAllOp : AlsoComplex<OnNumbers<GraphComposedOp>> {
  using Plain = AddNOp;
  static constexpr std::string_view type = AddNOp::type;
  static constexpr std::string_view signature = AddNOp::signature;
  static constexpr Inferred shape(const OpArguments& args) { return same_shape(args); }

  template <class T>
  static Tensor<T> compose(const Settings& /*op*/, const std::vector<Tensor<T>>& terms) {
    Tensor<T> sum = terms[0];
    for (std::size_t term = 1; term < terms.size(); ++term) sum = add_n(sum, terms[term]);
    return identity(sum);
  }

  static constexpr auto gradient(auto& /*op*/, auto dy, auto y, auto terms) {
    return AddNOp::gradient(dy, y, terms);
  }
};

struct AccumulateNV2Op : AddAllOp {
  using Plain = void;
  static constexpr std::string_view type = "AccumulateNV2";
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

template <class Op>
struct EqualityOp : Predicate<GraphComposedOp> {
  using Plain = Op;
  static constexpr std::string_view type = Op::type;
  static constexpr std::string_view signature = "T T -> bool";
  static constexpr std::array parameters{bool_attr("incompatible_shape_error", true)};
  static constexpr bool parts_check_shapes = true;

  static constexpr bool is_strict(const OpArguments& args) {
    const bool are_known = args.inputs[0].is_fully_defined() && args.inputs[1].is_fully_defined();
    return args.parameters[0][0] != 0 || args.inputs[0].rank() == 0 || args.inputs[1].rank() == 0 ||
           (are_known && broadcast_shape(args).ok());
  }

  static constexpr Inferred shape(const OpArguments& args) {
    return is_strict(args) ? broadcast_shape(args) : LenientOp<Op>::shape(args);
  }

  template <class T>
  static AnyTensor compose(const Settings& op, const Tensor<T>& x, const Tensor<T>& y) {
    return compared(op, x, y, catalogued<Op, T>, catalogued<LenientOp<Op>, T>);
  }

  FUSEFLOW_COLD static AnyTensor compared(const Settings& op, const AnyTensor& x, const AnyTensor& y,
                                          const Implementation& strict, const Implementation& lenient) {
    const Dims shapes[] = {x.shape(), y.shape()};
    return AnyTensor(wire_op(is_strict({shapes, op.all()}) ? strict : lenient, {}, {x, y}, {}));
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

/// TensorFlow 1's Select, which does not broadcast.
struct SelectV1Op : GraphComposedOp {
  static constexpr std::string_view type = "Select";
  static constexpr std::string_view signature = SelectOp::signature;
  static constexpr bool parts_check_shapes = true;
  static constexpr Inferred shape(const OpArguments& args) { return same_shape({args.inputs.last(2), {}}); }

  template <class... Ts>
  using Output = Last<Ts...>;

  template <class T>
  static AnyTensor compose(const Settings& /*op*/, const AnyTensor& condition, const Tensor<T>& x,
                           const Tensor<T>& y) {
    return selected(condition, x, y, catalogued<SameShapeSelectOp, T>);
  }

  FUSEFLOW_COLD static AnyTensor selected(AnyTensor condition, const AnyTensor& x, const AnyTensor& y,
                                          const Implementation& select) {
    const int rank = condition.shape().rank();
    if (rank < 0 || (rank == 1 && x.shape().rank() != 1))
      condition = wire<RowConditionOp>({condition, shape_of(x)});
    return AnyTensor(wire_op(select, {}, {condition, x, y}, {}));
  }

  static constexpr auto gradient(auto& op, auto dz, auto /*z*/, auto condition, auto /*x*/, auto /*y*/) {
    const auto select = op.template with<SelectV1Op>();
    return std::tuple{NoGradient{}, select(condition, dz, zeros_like(dz)),
                      select(condition, zeros_like(dz), dz)};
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

  /// For a Cast: leaves it as it is unless it has to truncate.
  static void expand_cast(Parts<void>& parts) {
    const int from = digits_of(parts[0].dtype());
    const int to = digits_of(parts.result());
    if (!parts.flag("Truncate") || from < 23 || to == 0 || to >= from) return;
    const Implementation cast{parts.node().implementation.def, parts.node().implementation.kernel};
    parts.yield(AnyTensor(wire_op(cast, {}, {wire<TruncateDigitsOp>({parts[0]}, {{"bits", from - to}})},
                                  {{"DstT", parts.result()}})));
  }
};

template <class From, class To>
inline constexpr OpEntry cast_entry = [] {
  OpEntry entry = signature_entry<Signature<CastOp, To, From>>;
  entry.has_gradient = Real<Widened<From>> && Real<Widened<To>>;
  entry.implementation.expand = &expand_with<void, &TruncateDigitsOp::expand_cast>;
  return entry;
}();

/// Between each pair of the dtypes.
template <class... Ts>
struct EntriesOf<CastOp, Ts...> {
  template <class From, class To>
  static void add_one([[maybe_unused]] OpSet& set) {
    if constexpr (!Text<From> && !Text<To>) set.add(cast_entry<From, To>);
  }

  template <class From>
  static void add_from(OpSet& set) {
    (add_one<From, Ts>(set), ...);
  }

  template <class Filter = EveryOp>
  static void add([[maybe_unused]] OpSet& set) {
    if constexpr (Filter::has(CastOp::type)) (add_from<Ts>(set), ...);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// Cast, between each pair of the dtypes that one `op_set` names.
using CastOps = OpList<detail::CastOp>;

/// The elementwise ops, but for activations.
using MathOps =
    OpList<detail::ArithmeticOps, detail::ElementaryOps, detail::LogicOps, detail::SpecialOps,
           detail::ComplexOps, CastOps, detail::AddOp, detail::ModOp, detail::InvOp, detail::RintOp,
           detail::DivOp, detail::GuardedOps, detail::ClipByValueOp, detail::BitOps, detail::TanhGradOp,
           detail::SigmoidGradOp, detail::SqrtGradOp, detail::RsqrtGradOp, detail::ReciprocalGradOp,
           detail::InvGradOp, detail::ApproximateEqualOp, detail::AddAllOp, detail::AccumulateNV2Op,
           detail::EqualityOp<detail::EqualOp>, detail::EqualityOp<detail::NotEqualOp>, detail::SelectV1Op>;

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
