// Joining and splitting tensors, and one_hot.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "fuseflow/kernel/boxes.hpp"
#include "fuseflow/kernel/kernel.hpp"
#include "fuseflow/ops/array.hpp"
#include "fuseflow/ops/cast.hpp"
#include "fuseflow/ops/logic.hpp"
#include "fuseflow/ops/positions.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct ConcatV2Op : BoxOp {
  static constexpr std::string_view type = "ConcatV2";
  static constexpr DeviceKind device_kind = DeviceKind::Concat;
  static constexpr std::string_view signature = "T*N #Tidx -> T";
  static constexpr std::array parameters{Parameter{"axis", Parameter::Form::ScalarInput}};

  static constexpr Inferred shape(const OpArguments& args) {
    int rank = -1;
    for (const Dims& input : args.inputs) {
      if (input.has_rank() && rank >= 0 && input.rank() != rank) return "the ranks differ";
      rank = greater_of(rank, input.rank());
    }
    if (rank < 0) return Dims::unknown();
    Dims result = Dims::filled(rank, dyn);
    const Dims& position = args.parameters[0];
    if (!position.has_rank()) return result;
    if (position.rank() != 1) return "the axis must be one integer";
    const int axis = normalized_axis(position[0], rank);
    if (axis < 0) return "the axis is out of range";

    std::int64_t total = 0;
    for (Dims input : args.inputs) {
      const std::int64_t extent = input.has_rank() ? std::exchange(input[axis], dyn) : dyn;
      if (!result.is_compatible_with(input)) return "the extents differ on another axis";
      result = merged(result, input);
      if (extent == dyn || total == dyn) {
        total = dyn;
      } else if (sum_overflows(total, extent, &total)) {
        return "the result would have over 2^63 elements";
      }
    }
    result[axis] = total;
    return result;
  }

  static void boxes(const Call& call, const BoxSink& sink) {
    const int axis = normalized_axis(call.parameters[0][0], call.output.shape.rank());
    Layout part{0, call.output.strides};
    for (int operand = 0; const RawView& input : call.inputs) {
      sink({operand++, input.shape, {0, input.strides}, part});
      part.offset += input.shape[axis] * part.strides[axis];
    }
  }

  static Fault run_any(const Call& call) { return copy_boxes(&boxes, call); }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto parts) {
    return op.split_like(dy, parts, std::get<0>(op.parameters()));
  }
};

struct UnpackOp;

struct PackOp : BoxOp {
  static constexpr std::string_view type = "Pack";
  static constexpr DeviceKind device_kind = DeviceKind::Stack;
  static constexpr std::string_view signature = "T*N -> T";
  static constexpr std::array parameters{Parameter{"axis", Parameter::Form::IntAttr}};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims each = Dims::unknown();
    for (const Dims& input : args.inputs) {
      if (!each.is_compatible_with(input)) return "the shapes differ";
      each = merged(each, input);
    }
    return shape_with_new_axis(each, args.parameters[0], std::ssize(args.inputs));
  }

  static void boxes(const Call& call, const BoxSink& sink) {
    const int axis = normalized_axis(call.parameters[0][0], call.output.shape.rank());
    Layout part{0, without_axes(call.output.strides, AxisSet{1} << axis)};
    for (int operand = 0; const RawView& input : call.inputs) {
      sink({operand++, input.shape, {0, input.strides}, part});
      part.offset += call.output.strides[axis];
    }
  }

  static Fault run_any(const Call& call) { return copy_boxes(&boxes, call); }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto parts) {
    const auto first =
        emit_op<UnpackOp>(op, std::tuple(std::get<0>(op.parameters()), Dims{std::ssize(parts)}), dy);
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = op.output(first, i);
    return parts;
  }
};

struct UnpackOp : ViewOp {
  static constexpr std::string_view type = "Unpack";
  static constexpr std::string_view signature = "T -> T*num";
  static constexpr std::array parameters{int_attr("axis", 0), int_attr("num")};

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    if (!input.has_rank()) return input;
    const int axis = normalized_axis(args.parameters[0][0], input.rank());
    if (axis < 0) return "the axis is out of range";
    if (!may_equal(input[axis], value_or_dyn(args.parameters[1])))
      return "the axis must have one entry for each result";
    return without_axes(input, 1U << axis);
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    const int axis = normalized_axis(args.parameters[0][0], layout.strides.rank());
    layout.offset += args.output * layout.strides[axis];
    layout.strides = without_axes(layout.strides, 1U << axis);
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return with_parameters<PackOp>(op, dy);
  }
};

struct SplitOp : ViewOp {
  static constexpr std::string_view type = "Split";
  static constexpr std::string_view signature = "int32 T -> T*num_split";
  static constexpr std::array parameters{Parameter{"split_dim", Parameter::Form::ScalarInput, 0},
                                         int_attr("num_split")};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.inputs[0];
    const Dims& position = args.parameters[0];
    const Dims& count = args.parameters[1];
    if (count.has_rank() && count[0] < 1) return "there must be at least one part";
    if (!result.has_rank()) return result;
    if (!position.has_rank()) return Dims::filled(result.rank(), dyn);
    if (position.rank() != 1) return "the axis must be one integer";
    const int axis = normalized_axis(position[0], result.rank());
    if (axis < 0) return "the axis is out of range";
    if (result[axis] == dyn || !count.has_rank()) {
      result[axis] = dyn;
    } else if (result[axis] % count[0] == 0) {
      result[axis] /= count[0];
    } else {
      return "the axis does not divide into equal parts";
    }
    return result;
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    const int axis = normalized_axis(args.parameters[0][0], layout.strides.rank());
    layout.offset += args.output * (args.inputs[0][axis] / args.parameters[1][0]) * layout.strides[axis];
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    return emit_op<ConcatV2Op>(op, std::tuple(std::get<0>(op.parameters())), dy);
  }
};

/// Its operands are the indices, the value for a match and the value elsewhere.
struct OneHotOp : OpBase {
  static constexpr std::string_view type = "OneHot";
  static constexpr std::string_view signature = "#TI int32 T T -> T";
  static constexpr OpKind kind = OpKind::Call;
  static constexpr std::array parameters{Parameter{"depth", Parameter::Form::ScalarInput, 1},
                                         int_attr("axis", -1)};

  template <class Index, class T, class...>
  using Output = T;

  template <class Index>
  static constexpr bool accepts = Integer<Index>;

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& depth = args.parameters[0];
    if (depth.has_rank() && (depth.rank() != 1 || depth[0] < 0)) return "the depth must be at least 0";
    if (args.inputs[1].rank() > 0 || args.inputs[2].rank() > 0) return "the two values must be scalars";
    return shape_with_new_axis(args.inputs[0], args.parameters[1], depth.has_rank() ? depth[0] : dyn);
  }

  static constexpr std::string_view device_code = R"(
    const int axis = out.axis(p1[0]);
    const I inner = out.count(axis + 1);
    return i64(x[i / inner / out.shape[axis] * inner + i % inner]) == at[axis] ? y[0] : z[0];)";

  static Fault run_any(const Call& call) {
    fill_elements(call.output, call.inputs[2].data);
    const int size = dtype_size(call.output.dtype);
    const RawView& indices = call.inputs[0];
    const int axis = normalized_axis(call.parameters[1][0], call.output.shape.rank());
    const std::int64_t depth = call.output.shape[axis];
    std::int64_t inner = 1;
    for (int later = axis; later < indices.shape.rank(); ++later) inner *= indices.shape[later];
    std::int64_t position = 0;
    for_each_offset(indices.shape, indices.strides, [&](std::int64_t offset) {
      const std::int64_t hot = integer_at(indices, offset);
      if (hot >= 0 && hot < depth) {
        const std::int64_t place = (position / inner * depth + hot) * inner + position % inner;
        std::memcpy(call.output.data + place * size, call.inputs[1].data, static_cast<std::size_t>(size));
      }
      ++position;
    });
    return nullptr;
  }

  static constexpr bool differentiable = false;
};

using JoiningOps = OpList<ConcatV2Op, PackOp, UnpackOp, SplitOp, OneHotOp>;

/// A std::tuple, std::pair or std::array of tensors.
template <class Xs>
concept TensorTuple =
    (std::tuple_size<Xs>::value > 0) && Symbolic<std::remove_cvref_t<std::tuple_element_t<0, Xs>>>;

/// A std::vector or std::span of tensors.
template <class Xs>
concept TensorList = !TensorTuple<Xs> && Symbolic<typename SpanOf<const Xs>::value_type>;

template <class Op, class Axis, class... Xs>
constexpr auto join_each(Naming naming, const Axis& axis, const Xs&... parts) {
  if constexpr (Unsettled<Op, Xs...>) {
    return join_each<Op>(naming, axis, settled<SharedType<Op, Xs...>>(parts)...);
  } else if constexpr (!check_dtypes<Op, Xs...>()) {
    return first_symbolic(parts...);
  } else {
    static_assert(may_fit<Op, Given<Axis>, Xs...>, "fuseflow: these shapes cannot be joined along this axis");
    return build_given<Op>(naming, Given<Axis>(axis), parts...);
  }
}

template <class Op, TensorTuple Xs, class Axis>
constexpr auto join(const Xs& parts, const Axis& axis, Naming naming) {
  return std::apply([&](const auto&... part) { return join_each<Op>(naming, axis, part...); }, parts);
}

template <class A, class B>
struct CommonShape {
  static constexpr Dims dims = common_shape(A::dims, B::dims);
};

/// Whatever is the same for one tensor and for two does not depend on the list's length.
template <class Op, TensorList Xs, class Axis>
constexpr auto join(const Xs& parts, const Axis& axis, Naming naming) {
  using X = typename SpanOf<const Xs>::value_type;
  using OfOne = CertainRule<Op, Given<Axis>, shape_t<X>>;
  using OfTwo = CertainRule<Op, Given<Axis>, shape_t<X>, shape_t<X>>;
  static_assert(OfOne::inferred.ok(), "fuseflow: these shapes cannot be joined along this axis");
  const Span<const X> list(parts);
  if (list.empty()) fail(Code::InvalidArgument, naming.fallback, " needs at least one tensor");
  return loosened<X>(X::builder_type::template emit_list<Signature<Op, dtype_t<X>, dtype_t<X>>,
                                                         ShapeFrom<CommonShape<OfOne, OfTwo>>>(
      naming, Given<Axis>(axis).values, list));
}

/// The parts, as a function of their number.
template <class X, class Count, class Axis>
constexpr auto split_parts(const X& x, const Count& count, const Axis& axis, OpOptions options) {
  using Parameters = Given<Axis, Count>;
  static_assert(may_fit<SplitOp, Parameters, X>,
                "fuseflow: the axis is out of range or does not divide into this many equal parts");
  const Parameters parameters(axis, count);
  return X::builder_type::template emit_each<SignatureOf<SplitOp, X>, CertainShape<SplitOp, Parameters, X>>(
      static_cast<int>(parameters.values[1][0]), Naming{options.name, "split"}, parameters.values, x);
}

template <class S>
struct LastAxisOf {
  static constexpr Dims dims{S::dims[S::rank - 1]};
};

/// A one_hot of shape S along the last axis as a comparison, which runs in the loop of whatever reads it.
template <class S, class X>
constexpr auto compared_with_positions(const X& indices, std::int64_t depth, const auto& options) {
  using Builder = typename X::builder_type;
  using Wide = std::conditional_t<sizeof(dtype_t<X>) <= 4, std::int32_t, std::int64_t>;
  const Dims parameters[] = {{0}, {depth}};
  const auto positions =
      Builder::template apply_op<Signature<PositionsOp, std::int32_t, std::int32_t>,
                                 ShapeFrom<LastAxisOf<S>>>({}, parameters, Builder::symbolic(0, indices));
  const auto is_hot =
      fuseflow::equal(fuseflow::expand_dims(cast<Wide>(indices), axes<-1>), cast<Wide>(positions));
  return assume<S>(fuseflow::where(is_hot, Builder::symbolic(options.on_value, indices),
                                   Builder::symbolic(options.off_value, indices)));
}

template <class X, class Depth, class Axis, class Options>
constexpr auto build_one_hot(const X& indices, const Depth& depth, const Axis& axis, const Options& options) {
  using T = decltype(options.on_value);
  if constexpr (!check_dtypes<OneHotOp, X>()) {
    return indices;
  } else {
    static_assert(may_fit<OneHotOp, Given<Depth, Axis>, X, T, T>,
                  "fuseflow: the depth is negative or the axis is out of range");
    const Given<Depth, Axis> given(depth, axis);
    auto result =
        build_given<OneHotOp>({options.name, "one_hot"}, given, indices, options.on_value, options.off_value);
    if constexpr (OnTape<X> && Scalar<T> && shape_t<X>::rank >= 0 && std::is_same_v<Axis, Ints<-1>>) {
      if (given.values[0][0] > 0)
        result = compared_with_positions<shape_t<decltype(result)>>(indices, given.values[0][0], options);
    }
    return result;
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

/// The options of `one_hot`.
template <class T>
struct OneHotOptions {
  std::string_view name = {};
  T on_value = T(1);
  T off_value = T(0);
};

inline namespace FUSEFLOW_ISA {

/// Joins a tuple or a list of tensors along an axis that they have.
template <class Xs, detail::AxisArgument Axis>
  requires detail::TensorTuple<Xs> || detail::TensorList<Xs>
constexpr auto concat(const Xs& parts, const Axis& axis, OpOptions options = {}) {
  return detail::join<detail::ConcatV2Op>(parts, axis, {options.name, "concat"});
}

/// The tensors of a braced list must have one type.
template <Symbolic X, std::size_t N, detail::AxisArgument Axis>
constexpr auto concat(const X (&parts)[N], const Axis& axis, OpOptions options = {}) {
  return fuseflow::concat(std::to_array(parts), axis, options);
}

/// Joins a tuple or a list of tensors of one shape along a new axis, by default the first.
template <class Xs, detail::AxisArgument Axis = detail::Ints<0>>
  requires detail::TensorTuple<Xs> || detail::TensorList<Xs>
constexpr auto stack(const Xs& parts, const Axis& axis = {}, OpOptions options = {}) {
  return detail::join<detail::PackOp>(parts, axis, {options.name, "stack"});
}

template <Symbolic X, std::size_t N, detail::AxisArgument Axis = detail::Ints<0>>
constexpr auto stack(const X (&parts)[N], const Axis& axis = {}, OpOptions options = {}) {
  return fuseflow::stack(std::to_array(parts), axis, options);
}

/// A std::array of `Count` equal parts along an axis, by default the first.
template <int Count, Symbolic X, detail::AxisArgument Axis = detail::Ints<0>>
constexpr auto split(const X& x, const Axis& axis = {}, OpOptions options = {}) {
  const auto part = detail::split_parts(x, detail::Ints<Count>{}, axis, options);
  return [&]<int... Number>(std::integer_sequence<int, Number...>) {
    return std::array{part(Number)...};
  }(std::make_integer_sequence<int, detail::greater_of(Count, 1)>{});
}

/// The same, as a std::vector.
template <Symbolic X, detail::AxisArgument Axis = detail::Ints<0>>
constexpr auto split(const X& x, int count, const Axis& axis = {}, OpOptions options = {}) {
  if (count < 1) detail::fail(Code::InvalidArgument, "split needs at least one part, not ", count);
  const auto part = detail::split_parts(x, Dims{count}, axis, options);
  std::vector<decltype(part(0))> parts;
  parts.reserve(static_cast<std::size_t>(count));
  for (int number = 0; number < count; ++number) parts.push_back(part(number));
  return parts;
}

/// Adds an axis of extent `depth`, along which each index marks one element. An index that is out of
/// range marks none.
template <Element T = float, Symbolic X, detail::AxisArgument Axis>
constexpr auto one_hot(const X& indices, std::int64_t depth, const Axis& axis,
                       const OneHotOptions<std::type_identity_t<T>>& options = {}) {
  return detail::build_one_hot(indices, Dims{depth}, axis, options);
}

/// The new axis is the last.
template <Element T = float, Symbolic X>
constexpr auto one_hot(const X& indices, std::int64_t depth,
                       const OneHotOptions<std::type_identity_t<T>>& options = {}) {
  return detail::build_one_hot(indices, Dims{depth}, axes<-1>, options);
}

/// With a depth that the result's type knows: `one_hot<10>(labels)`.
template <std::int64_t Depth, Element T = float, Symbolic X, detail::AxisArgument Axis>
constexpr auto one_hot(const X& indices, const Axis& axis,
                       const OneHotOptions<std::type_identity_t<T>>& options = {}) {
  return detail::build_one_hot(indices, detail::Ints<Depth>{}, axis, options);
}

template <std::int64_t Depth, Element T = float, Symbolic X>
constexpr auto one_hot(const X& indices, const OneHotOptions<std::type_identity_t<T>>& options = {}) {
  return detail::build_one_hot(indices, detail::Ints<Depth>{}, axes<-1>, options);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
