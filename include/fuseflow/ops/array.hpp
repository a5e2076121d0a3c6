// Ops that pass a tensor on or rearrange its axes. Rearranging changes strides and copies nothing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>

#include "fuseflow/ops/axes.hpp"
#include "fuseflow/ops/elementwise.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

struct IdentityOp : OpBase {
  static constexpr std::string_view type = "Identity";
  static constexpr std::string_view signature = "T -> T";
  static constexpr OpKind kind = OpKind::Forward;

  static constexpr Inferred shape(const OpArguments& args) { return args.inputs[0]; }
};

struct StopGradientOp : IdentityOp {
  static constexpr std::string_view type = "StopGradient";
  static constexpr bool differentiable = false;
};

struct ZerosLikeOp : MapOp {
  static constexpr std::string_view type = "ZerosLike";
  static constexpr std::string_view device_code = "0";
  static constexpr bool ignores_sign = true;

  FUSEFLOW_INLINE static auto apply(auto x) { return decltype(x)(false); }
  static auto apply_one(auto x) { return decltype(x)(); }

  static constexpr bool differentiable = false;
};

struct OnesLikeOp : MapOp {
  static constexpr std::string_view type = "OnesLike";
  static constexpr std::string_view device_code = "1";
  static constexpr bool ignores_sign = true;

  template <class T>
  static constexpr bool accepts = !Text<T>;

  FUSEFLOW_INLINE static auto apply(auto x) { return decltype(x)(true); }

  static constexpr bool differentiable = false;
};

struct ViewOp : OpBase {
  static constexpr OpKind kind = OpKind::View;
};

struct ReshapeOp : ViewOp {
  static constexpr std::string_view type = "Reshape";
  static constexpr std::string_view signature = "T #Tshape -> T";
  static constexpr bool may_idle = true;
  static constexpr std::array parameters{Parameter{"shape", Parameter::Form::ListInput}};

  static constexpr Inferred shape(const OpArguments& args) {
    Dims result = args.parameters[0];
    int open_axis = -1;
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (result[axis] != dyn) continue;
      if (open_axis >= 0) return "only one extent may be -1";
      open_axis = axis;
      result[axis] = 1;
    }
    const Inferred requested = requested_shape(result);
    if (!requested.ok() || !result.has_rank()) return requested;

    const std::int64_t count = args.inputs[0].num_elements();
    const std::int64_t given = result.num_elements();
    if (open_axis < 0) return count == dyn || count == given ? requested : "the numbers of elements differ";
    if (given == 0)
      return count > 0 ? "the numbers of elements differ" : beside_zero(args.inputs[0], result, open_axis);
    if (count != dyn && count % given != 0) return "the elements do not divide among the given extents";
    result[open_axis] = count == dyn ? dyn : count / given;
    return result;
  }

  /// Beside an extent of 0, TensorFlow takes -1 to be what is left once the zeros on both sides are ignored.
  static constexpr Inferred beside_zero(Dims input, Dims result, int open_axis) {
    Dims others = result;
    for (Dims* extents : {&input, &others}) {
      for (int axis = 0; axis < extents->rank(); ++axis) (*extents)[axis] += (*extents)[axis] == 0 ? 1 : 0;
    }
    const std::int64_t count = input.num_elements();
    if (count != dyn && count % others.num_elements() != 0)
      return "the elements do not divide among the given extents";
    result[open_axis] = count == dyn ? dyn : count / others.num_elements();
    return result;
  }

  /// From the last axis back, cuts the result's axes out of runs of evenly spaced elements.
  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    const Dims& from = args.inputs[0];
    const Dims to = shape(args).shape;
    Dims strides = row_major_strides(to);
    if (!is_row_major(from, layout.strides)) {
      int source = from.rank();
      std::int64_t run = 1;
      std::int64_t stride = 1;
      for (int axis = to.rank() - 1; axis >= 0; --axis) {
        while (run % to[axis] != 0) {
          if (from[--source] == 1) continue;
          if (run == 1) stride = layout.strides[source];
          if (layout.strides[source] != stride * run) return false;
          run *= from[source];
        }
        strides[axis] = stride;
        stride *= to[axis];
        run /= to[axis];
      }
    }
    layout.strides = strides;
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return with_shape_of<ReshapeOp>(op, x, dy);
  }
};

/// An empty permutation reverses the axes, however many there are.
struct TransposeOp : ViewOp {
  static constexpr std::string_view type = "Transpose";
  static constexpr std::string_view signature = "T #Tperm -> T";
  static constexpr std::array parameters{Parameter{"perm", Parameter::Form::ListInput}};

  static constexpr Dims permuted(const Dims& values, const Dims& order) {
    const int rank = values.rank();
    Dims result = values;
    for (int axis = 0; axis < rank; ++axis) {
      result[axis] = values[order.rank() == 0 ? rank - 1 - axis : normalized_axis(order[axis], rank)];
    }
    return result;
  }

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& order = args.parameters[0];
    const Dims& given = args.inputs[0];
    if (!order.has_rank()) return given.has_rank() ? Dims::filled(given.rank(), dyn) : given;
    if (order.rank() == 0) return permuted(given, order);
    const Dims input = given.has_rank() ? given : Dims::filled(order.rank(), dyn);
    if (order.rank() != input.rank()) return "the permutation needs one entry for each axis";
    if (const char* problem = ChosenAxes(order, input.rank()).problem) return problem;
    return permuted(input, order);
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    layout.strides = permuted(layout.strides, args.parameters[0]);
    return true;
  }

  static constexpr Dims inverse(const Dims& order) {
    Dims back = order;
    for (int axis = 0; axis < order.rank(); ++axis) back[normalized_axis(order[axis], order.rank())] = axis;
    return back;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto /*x*/) {
    const auto [order] = op.parameters();
    const auto back =
        op.derived([](const Dims& known) { return inverse(known); },
                   [](auto& graph, auto tensor) { return graph.inverse_permutation(tensor); }, order);
    return emit_op<TransposeOp>(op, std::tuple(back), dy);
  }
};

template <int Rank>
struct ReversedAxes {
  static constexpr Dims dims = [] {
    Dims order;
    for (int axis = Rank - 1; axis >= 0; --axis) order.push_back(axis);
    return order;
  }();
};

struct ExpandDimsOp : ViewOp {
  static constexpr std::string_view type = "ExpandDims";
  static constexpr std::string_view signature = "T #Tdim -> T";
  static constexpr std::array parameters{Parameter{"dim", Parameter::Form::ScalarInput}};

  static constexpr Inferred shape(const OpArguments& args) {
    return shape_with_new_axis(args.inputs[0], args.parameters[0], 1);
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    const int axis = normalized_axis(args.parameters[0][0], layout.strides.rank() + 1);
    layout.strides = with_inserted(layout.strides, axis, 0);
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return with_shape_of<ReshapeOp>(op, x, dy);
  }
};

/// An empty list drops every axis of extent 1.
struct SqueezeOp : ViewOp {
  static constexpr std::string_view type = "Squeeze";
  static constexpr std::string_view signature = "T -> T";
  static constexpr std::array parameters{Parameter{"squeeze_dims", Parameter::Form::ListAttr}};

  static constexpr ChosenAxes dropped(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    ChosenAxes chosen(args.parameters[0], input.rank());
    for (int axis = 0; axis < input.rank(); ++axis) {
      if (args.parameters[0].rank() == 0 && input[axis] == 1) chosen.set |= AxisSet{1} << axis;
      if (contains(chosen.set, axis) && input[axis] != 1 && input[axis] != dyn) {
        chosen.problem = "only an axis of extent 1 can be squeezed";
      }
    }
    return chosen;
  }

  static constexpr Inferred shape(const OpArguments& args) {
    const Dims& input = args.inputs[0];
    const Dims& list = args.parameters[0];
    if (!input.has_rank() || !list.has_rank()) return Dims::unknown();
    if (list.rank() == 0 && !input.is_fully_defined()) return Dims::unknown();
    const ChosenAxes chosen = dropped(args);
    if (chosen.problem != nullptr) return chosen.problem;
    return without_axes(input, chosen.set);
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    layout.strides = without_axes(layout.strides, dropped(args).set);
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) {
    return with_shape_of<ReshapeOp>(op, x, dy);
  }
};

struct BroadcastToOp : ViewOp {
  static constexpr std::string_view type = "BroadcastTo";
  static constexpr std::string_view signature = "T #Tidx -> T";
  static constexpr bool may_idle = true;
  static constexpr std::array parameters{Parameter{"shape", Parameter::Form::ListInput}};

  static constexpr Inferred shape(const OpArguments& args) {
    const Inferred target = requested_shape(args.parameters[0]);
    if (!target.shape.has_rank() || !args.inputs[0].has_rank()) return target;
    Dims both = target.shape;
    const bool fits = broadcast_into(both, args.inputs[0]) && both.is_compatible_with(target.shape);
    return fits ? target : "the input does not broadcast to the shape";
  }

  static constexpr bool restride(const OpArguments& args, Layout& layout) {
    const Dims& input = args.inputs[0];
    Dims strides = Dims::filled(args.parameters[0].rank() - input.rank(), 0);
    for (int axis = 0; axis < input.rank(); ++axis) {
      strides.push_back(input[axis] == 1 ? 0 : layout.strides[axis]);
    }
    layout.strides = strides;
    return true;
  }

  static constexpr auto gradient(auto& op, auto dy, auto /*y*/, auto x) { return op.summed_to(dy, x); }
};

struct FillOp : BroadcastToOp {
  static constexpr std::string_view type = "Fill";
  static constexpr std::string_view signature = "#index_type T -> T";
  static constexpr std::array parameters{Parameter{"dims", Parameter::Form::ListInput, 0}};

  static constexpr Inferred shape(const OpArguments& args) {
    if (args.inputs[0].rank() > 0) return "the value must be a scalar";
    return requested_shape(args.parameters[0]);
  }

  static constexpr auto gradient(auto& /*op*/, auto dy, auto /*y*/, auto /*value*/) { return reduce_sum(dy); }
};

using RearrangingOps = OpList<IdentityOp, StopGradientOp, ZerosLikeOp, OnesLikeOp, ReshapeOp, TransposeOp,
                              ExpandDimsOp, SqueezeOp, BroadcastToOp, FillOp>;

/// A Shape or a list of extents.
template <class A>
concept ExtentsArgument = (ShapeType<A> && A::rank >= 0) || IntegerList<A>;

/// Records an op whose one parameter is the result's shape.
template <class Op, class X, class Extents>
constexpr auto build_shaped(OpOptions options, const X& x, const Extents& extents) {
  const Naming naming{options.name, Op::type};
  if constexpr (Tag<Extents>) {
    static_assert(shapes_fit<Op, Known<Extents>, X>, "fuseflow: the tensor cannot take this shape");
    return build<Op, Known<Extents>>(naming, x);
  } else {
    return build_given<Op, entry_count<Extents>>(naming, Given(Dims(extents)), x);
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `x` itself. In a graph it is a node of its own, which can have a name and control inputs.
template <Symbolic X>
constexpr auto identity(const X& x, OpOptions options = {}) {
  return detail::build<detail::IdentityOp>({options.name, "Identity"}, x);
}

/// `x`, as a constant to differentiation.
template <Symbolic X>
constexpr auto stop_gradient(const X& x, OpOptions options = {}) {
  return detail::build<detail::StopGradientOp>({options.name, "StopGradient"}, x);
}

/// Zeros of the dtype and shape of `x`.
template <Symbolic X>
constexpr auto zeros_like(const X& x, OpOptions options = {}) {
  return detail::build<detail::ZerosLikeOp>({options.name, "zeros_like"}, x);
}

/// Ones of the dtype and shape of `x`.
template <Symbolic X>
constexpr auto ones_like(const X& x, OpOptions options = {}) {
  return detail::build<detail::OnesLikeOp>({options.name, "ones_like"}, x);
}

/// The same elements in row-major order. One extent may be `dyn` or -1, and takes what is left.
template <ShapeType S, Symbolic X>
constexpr auto reshape(const X& x, OpOptions options = {}) {
  static_assert(S::rank >= 0, "fuseflow: reshape needs a shape of known rank");
  return detail::build_shaped<detail::ReshapeOp>(options, x, S{});
}

template <Symbolic X, detail::ExtentsArgument Extents = Dims>
constexpr auto reshape(const X& x, const Extents& shape, OpOptions options = {}) {
  return detail::build_shaped<detail::ReshapeOp>(options, x, shape);
}

template <Symbolic X, std::size_t N>
constexpr auto reshape(const X& x, const std::int64_t (&shape)[N], OpOptions options = {}) {
  return detail::build_shaped<detail::ReshapeOp>(options, x, shape);
}

/// Axis `i` of the result is axis `perm[i]` of `x`.
template <Symbolic X, detail::AxesArgument Perm>
constexpr auto transpose(const X& x, const Perm& perm, OpOptions options = {}) {
  using Op = detail::TransposeOp;
  static_assert(detail::may_fit<Op, detail::Given<Perm>, X>,
                "fuseflow: the permutation must name each of the tensor's axes once");
  constexpr int rank = detail::entry_count<Perm> > 0 ? detail::entry_count<Perm> : -1;
  return detail::build_given<Op, rank>({options.name, "transpose"}, detail::Given<Perm>(perm), x);
}

template <Symbolic X, std::size_t N>
constexpr auto transpose(const X& x, const std::int64_t (&perm)[N], OpOptions options = {}) {
  return fuseflow::transpose(x, std::to_array(perm), options);
}

/// Reverses the order of the axes.
template <Symbolic X>
constexpr auto transpose(const X& x, OpOptions options = {}) {
  return fuseflow::transpose(x, detail::ReversedAxes<shape_t<X>::rank>{}, options);
}

/// Adds an axis of extent 1, which becomes axis `axis` of the result.
template <Symbolic X, detail::AxisArgument Axis>
constexpr auto expand_dims(const X& x, const Axis& axis, OpOptions options = {}) {
  using Op = detail::ExpandDimsOp;
  static_assert(detail::may_fit<Op, detail::Given<Axis>, X>, "fuseflow: the axis is out of range");
  return detail::build_given<Op>({options.name, Op::type}, detail::Given<Axis>(axis), x);
}

/// Drops the given axes, which must have extent 1.
template <Symbolic X, detail::AxesArgument Axes>
constexpr auto squeeze(const X& x, const Axes& dropped, OpOptions options = {}) {
  using Op = detail::SqueezeOp;
  static_assert(detail::may_fit<Op, detail::Given<Axes>, X>,
                "fuseflow: only distinct axes of extent 1 can be squeezed");
  constexpr int rank = detail::entry_count<Axes> > 0 ? shape_t<X>::rank - detail::entry_count<Axes> : -1;
  return detail::build_given<Op, rank>({options.name, Op::type}, detail::Given<Axes>(dropped), x);
}

template <Symbolic X, std::size_t N>
constexpr auto squeeze(const X& x, const std::int64_t (&dropped)[N], OpOptions options = {}) {
  return fuseflow::squeeze(x, std::to_array(dropped), options);
}

/// Drops every axis of extent 1.
template <Symbolic X>
constexpr auto squeeze(const X& x, OpOptions options = {}) {
  return fuseflow::squeeze(x, axes<>, options);
}

/// Repeats `x` as NumPy's broadcasting would.
template <ShapeType S, Symbolic X>
constexpr auto broadcast_to(const X& x, OpOptions options = {}) {
  static_assert(S::rank >= 0, "fuseflow: broadcast_to needs a shape of known rank");
  return detail::build_shaped<detail::BroadcastToOp>(options, x, S{});
}

template <Symbolic X, detail::ExtentsArgument Extents = Dims>
constexpr auto broadcast_to(const X& x, const Extents& shape, OpOptions options = {}) {
  return detail::build_shaped<detail::BroadcastToOp>(options, x, shape);
}

template <Symbolic X, std::size_t N>
constexpr auto broadcast_to(const X& x, const std::int64_t (&shape)[N], OpOptions options = {}) {
  return detail::build_shaped<detail::BroadcastToOp>(options, x, shape);
}

/// Copies of a scalar tensor.
template <ShapeType S, Symbolic X>
constexpr auto fill(const X& value, OpOptions options = {}) {
  static_assert(S::rank >= 0, "fuseflow: fill needs a shape of known rank");
  return detail::build_shaped<detail::FillOp>(options, value, S{});
}

template <detail::ExtentsArgument Extents = Dims, Symbolic X>
constexpr auto fill(const Extents& shape, const X& value, OpOptions options = {}) {
  return detail::build_shaped<detail::FillOp>(options, value, shape);
}

template <std::size_t N, Symbolic X>
constexpr auto fill(const std::int64_t (&shape)[N], const X& value, OpOptions options = {}) {
  return detail::build_shaped<detail::FillOp>(options, value, shape);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
