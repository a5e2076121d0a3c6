// Arguments that decide a result's shape. Each may be a tag, which the types know, or a run-time value.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fuseflow/core/build.hpp"

namespace fuseflow {
namespace detail {

struct KeepDims : Ints<1> {};

}  // namespace detail

/// Axes that the types know. Negative ones count from the end.
template <std::int64_t... Values>
inline constexpr detail::Ints<Values...> axes{};

/// Asks a reduction to leave the axes that it folds in place, with extent 1.
inline constexpr detail::KeepDims keepdims{};

namespace detail {

template <class A>
concept Tag = requires { A::dims.rank(); };

/// How many integers an argument holds, or -1 if its type does not say.
template <class A>
inline constexpr int entry_count = Scalar<A> ? 1 : -1;
template <Tag A>
inline constexpr int entry_count<A> = A::dims.rank();
template <class T, std::size_t N>
inline constexpr int entry_count<T[N]> = N;
template <class T, std::size_t N>
inline constexpr int entry_count<std::array<T, N>> = N;

/// `axes<...>`, one integer or a list of them.
template <class A>
concept AxesArgument = (Tag<A> && !std::is_same_v<A, KeepDims>) || Integer<A> || IntegerList<A>;

/// `axes<i>` or one integer.
template <class A>
concept AxisArgument = AxesArgument<A> && entry_count<A> == 1;

/// The tag of one flag, such as `keepdims`, or a bool.
template <class A, class Flag>
concept FlagArgument = std::is_same_v<A, Flag> || std::is_same_v<A, bool>;

template <class A>
constexpr Dims entries_of(const A& argument) {
  if constexpr (Tag<A>) {
    return A::dims;
  } else if constexpr (Scalar<A>) {
    return {static_cast<std::int64_t>(argument)};
  } else {
    return Dims(argument);
  }
}

/// The values of an op's parameters. To the types, a bool may be either flag and a single integer any
/// axis. An integer that is not an axis is given as a Dims, of which they know nothing.
template <class... Arguments>
struct Given {
  constexpr explicit Given(const Arguments&... arguments) : values{entries_of(arguments)...} {}

  std::array<Dims, sizeof...(Arguments)> values;
};

/// What two shapes agree on.
constexpr Dims common_shape(const Dims& a, const Dims& b) {
  if (a.rank() != b.rank()) return Dims::unknown();
  Dims common = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) common[axis] = dyn;
  }
  return common;
}

/// What holds for every value that `rule` accepts of the parameters from `next` on, where one with
/// `choices` may be any number below that.
constexpr Inferred certain_shape(Inferred (*rule)(const OpArguments&), Span<const Dims> inputs,
                                 Span<Dims> parameters, Span<const int> choices, std::size_t next) {
  while (next < parameters.size() && choices[next] == 0) ++next;
  if (next == parameters.size()) return rule({inputs, parameters});
  Inferred certain = "no value fits";
  for (int choice = 0; choice < choices[next]; ++choice) {
    parameters[next] = {choice};
    const Inferred one = certain_shape(rule, inputs, parameters, choices, next + 1);
    if (one.ok()) certain = certain.ok() ? common_shape(certain.shape, one.shape) : one.shape;
  }
  return certain;
}

template <class A>
inline constexpr int choices_of =
    std::is_same_v<A, bool> ? 2 : (!Tag<A> && entry_count<A> == 1 ? max_rank : 0);

template <class Op, class Parameters, class... Shapes>
struct CertainRule;

template <class Op, class... Arguments, class... Shapes>
struct CertainRule<Op, Given<Arguments...>, Shapes...> {
  static constexpr Inferred infer() {
    const std::array<Dims, sizeof...(Shapes)> inputs{Shapes::dims...};
    std::array parameters{std::conditional_t<Tag<Arguments>, Arguments, NotKnown>::dims...};
    const std::array choices{choices_of<Arguments>...};
    return certain_shape(&Op::shape, inputs, parameters, choices, 0);
  }

  static constexpr Inferred inferred = infer();
  static constexpr Dims dims = inferred.shape;
};

/// As `shapes_fit`, for parameters that may be run-time values.
template <class Op, class Parameters, class... Xs>
inline constexpr bool may_fit = CertainRule<Op, Parameters, OperandShape<Xs>...>::inferred.ok();

template <class Op, class Parameters, class... Xs>
using CertainShape = ShapeFrom<CertainRule<Op, Parameters, OperandShape<Xs>...>>;

/// Records Op. `Rank` is the result's, where the caller knows it and the shape rule may not.
template <class Op, int Rank = -1, class Parameters, class... Xs>
constexpr auto build_given(Naming naming, const Parameters& parameters, const Xs&... operands) {
  using Certain = CertainShape<Op, Parameters, Xs...>;
  using S = std::conditional_t<(Certain::rank < 0), DynamicShape<Rank>, Certain>;
  return build_as<Op, S>(naming, parameters.values, operands...);
}

/// The set that `list` names among `rank` axes, unless `problem` says why there is none.
struct ChosenAxes {
  constexpr ChosenAxes(const Dims& list, int rank) {
    for (const std::int64_t entry : list) {
      const int axis = normalized_axis(entry, rank);
      if (axis < 0 || contains(set, axis)) {
        problem = axis < 0 ? "an axis is out of range" : "an axis is given twice";
        return;
      }
      set |= AxisSet{1} << axis;
    }
  }

  AxisSet set = 0;
  const char* problem = nullptr;
};

constexpr Dims without_axes(const Dims& values, AxisSet dropped) {
  Dims rest;
  for (int axis = 0; axis < values.rank(); ++axis) {
    if (!contains(dropped, axis)) rest.push_back(values[axis]);
  }
  return rest;
}

constexpr Dims with_inserted(const Dims& values, int position, std::int64_t value) {
  Dims longer;
  for (int axis = 0; axis <= values.rank(); ++axis) {
    longer.push_back(axis == position ? value : values[axis < position ? axis : axis - 1]);
  }
  return longer;
}

/// The shape rule of ops that add an axis of `extent` at `position`, which may not be known yet.
constexpr Inferred shape_with_new_axis(const Dims& shape, const Dims& position, std::int64_t extent) {
  if (!shape.has_rank()) return shape;
  if (shape.rank() == max_rank) return "the result would have too many axes";
  if (!position.has_rank()) return Dims::filled(shape.rank() + 1, dyn);
  if (position.rank() != 1) return "the axis must be one integer";
  const int axis = normalized_axis(position[0], shape.rank() + 1);
  if (axis < 0) return "the axis is out of range";
  return with_inserted(shape, axis, extent);
}

/// A shape that the user spelt out, if an array can have it.
constexpr Inferred requested_shape(const Dims& extents) {
  if (!extents.has_rank()) return extents;
  if (!extents.is_fully_defined()) return "an extent is negative";
  if (extents.num_elements() < 0) return "the result would have over 2^63 elements";
  return extents;
}

}  // namespace detail
}  // namespace fuseflow
