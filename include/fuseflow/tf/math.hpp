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
#include "fuseflow/ops/derivatives.hpp"
#include "fuseflow/ops/elementwise_forms.hpp"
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

/// Leaves a Cast as it is unless it has to truncate.
inline void expand_cast(Parts<void>& parts) {
  const int from = TruncateDigitsOp::digits_of(parts[0].dtype());
  const int to = TruncateDigitsOp::digits_of(parts.result());
  if (!parts.flag("Truncate") || from < 23 || to == 0 || to >= from) return;
  const Implementation cast{parts.node().implementation.def, parts.node().implementation.kernel};
  parts.yield(AnyTensor(wire_op(cast, {}, {wire<TruncateDigitsOp>({parts[0]}, {{"bits", from - to}})},
                                {{"DstT", parts.result()}})));
}

template <class From, class To>
inline constexpr OpEntry cast_entry = [] {
  OpEntry entry = signature_entry<Signature<CastOp, To, From>>;
  entry.has_gradient = Real<Widened<From>> && Real<Widened<To>>;
  entry.implementation.expand = &expand_with<void, &expand_cast>;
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
