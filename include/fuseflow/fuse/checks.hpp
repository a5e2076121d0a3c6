// What is wrong with a call of a fused function, said in one sentence at compile time.
//
// Each check is false if it has failed the compilation, so that its caller can skip the code that would only
// add more errors.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/core/array.hpp"
#include "fuseflow/fuse/arguments.hpp"

namespace fuseflow::detail {

/// Stands for a function that `fuse` has refused.
struct RefusedFunction {};

/// What a refused call returns.
using RefusedResult = Array<float>;

template <class Function>
constexpr bool check_function() {
  constexpr bool is_object = std::is_class_v<Function>;
  constexpr bool is_stateless = std::is_empty_v<Function> && std::is_default_constructible_v<Function>;
  static_assert(is_object, "fuseflow: fuse takes a lambda, not a function; write [](auto x) { ... }");
  static_assert(
      !is_object || is_stateless,
      "fuseflow: a fused function cannot capture; leave [] empty, and pass the value as an argument");
  return is_stateless;
}

template <class X>
using ContainedIn = std::remove_cvref_t<decltype(*std::begin(std::declval<const X&>()))>;

/// Says why X is not Data. Other libraries are recognised by their members, as their headers may be absent.
template <class X>
constexpr bool refuse_data() {
  if constexpr (Symbolic<X>) {
    static_assert(
        never<X>,
        "fuseflow: a call cannot mix tensors with data; pass the data to the outer function or graph");
  } else if constexpr (std::is_pointer_v<X>) {
    static_assert(never<X>, "fuseflow: a pointer has no shape; pass view<dyn>(pointer, count)");
  } else if constexpr (std::is_same_v<X, AnyArray>) {
    static_assert(never<X>, "fuseflow: an AnyArray's dtype is not in its type; pass array.as<T>()");
  } else if constexpr (
      requires { requires !Element<typename X::Scalar>; } ||
      requires { requires Scalar<ContainedIn<X>> && !Element<ContainedIn<X>>; }) {
    static_assert(
        never<X>,
        "fuseflow: these elements have no dtype; use float, double, bool or an integer of <cstdint>");
  } else if constexpr (Unevaluated<X>) {
    static_assert(never<X>,
                  "fuseflow: this must have elements in memory, and an expression has none; store it first");
  } else if constexpr (requires { typename X::Scalar; }) {
    static_assert(never<X>, "fuseflow: to pass Eigen's types, include <fuseflow/interop/eigen.hpp>");
  } else if constexpr (requires { typename X::expression_tag; }) {
    static_assert(never<X>, "fuseflow: to pass xtensor's types, include <fuseflow/interop/xtensor.hpp>");
  } else if constexpr (requires { typename ContainedIn<ContainedIn<X>>; }) {
    static_assert(
        never<X>,
        "fuseflow: nested containers are not a tensor; use an Array, or view<dyn, dyn>(pointer, rows, "
        "columns) of a flat one");
  } else if constexpr (requires { typename ContainedIn<X>; }) {
    static_assert(never<X>,
                  "fuseflow: this container does not store an array of numbers; copy them to an Array, or "
                  "specialise ViewAdapter");
  } else {
    static_assert(never<X>, "fuseflow: this is not data; pass a container, a view or a number");
  }
  return false;
}

/// Whether all are Data. Only the first that is not is reported.
template <class First = int, class... Rest>
constexpr bool check_data() {
  if constexpr (!Data<First>) {
    return refuse_data<First>();
  } else if constexpr ((Data<Rest> && ...)) {
    return true;
  } else {
    return check_data<Rest...>();
  }
}

/// A call of this is ambiguous exactly if Function's parameters fit, whatever errors its body has.
template <class Function>
struct WithRival : Function {
  using Function::operator();
  void operator()(...);
};

template <class Function, class... Values>
concept ParametersFit = !std::is_final_v<Function> && !std::is_invocable_v<WithRival<Function>&, Values...>;

/// Whether Function takes these traced values, and returns tensors.
template <class Function, bool HasOutputs, class... Values>
constexpr bool check_signature() {
  // This comes first, as clang forgets a function once its body has failed.
  [[maybe_unused]] constexpr bool parameters_fit = ParametersFit<Function, Values...>;
  if constexpr (std::is_invocable_v<const Function&, Values...>) {
    constexpr bool returns_tensors = requires(const Function& function) {
      requires all_symbolic<decltype(as_tuple(function(std::declval<Values>()...)))>;
    };
    static_assert(returns_tensors, "fuseflow: a fused function must return a tensor or a tuple of tensors");
    return returns_tensors;
  } else {
    if constexpr (requires { &Function::operator(); } || std::is_invocable_v<Function&, Values&...>) {
      static_assert(
          never<Function>,
          "fuseflow: a fused function takes traced values; declare each parameter auto or const auto&");
    } else if constexpr (parameters_fit) {
      static_assert(never<Function>, "fuseflow: the function's body does not compile; see the error above");
    } else if constexpr (HasOutputs) {
      static_assert(never<Function>,
                    "fuseflow: into takes the output first, and then one argument for each of the function's "
                    "parameters");
    } else {
      static_assert(never<Function>, "fuseflow: give one argument for each of the function's parameters");
    }
    return false;
  }
}

template <class Function, bool HasOutputs, class... Arguments>
constexpr bool check_arguments() {
  if constexpr (std::is_same_v<Function, RefusedFunction>) {
    return false;
  } else if constexpr (!check_data<Arguments...>()) {
    return false;
  } else {
    return check_signature<Function, HasOutputs, typename Held<Arguments, Arguments...>::Stand...>();
  }
}

/// Whether writing to an output would change only a copy that is about to end. X is a reference unless the
/// output is a temporary.
template <class X>
constexpr bool is_lost() {
  using Plain = std::remove_cvref_t<X>;
  if constexpr (std::is_lvalue_reference_v<X>) {
    return false;
  } else if constexpr (OutputList<Plain>) {
    return []<std::size_t... Number>(std::index_sequence<Number...>) {
      return (is_lost<std::tuple_element_t<Number, Plain>>() || ...);
    }(std::make_index_sequence<std::tuple_size_v<Plain>>{});
  } else if constexpr (Viewable<Plain>) {
    return ViewAdapter<Plain>::owns;
  } else {
    return true;
  }
}

template <class Outputs>
FUSEFLOW_INLINE constexpr void check_outputs_last() {
  static_assert(!is_lost<Outputs>(),
                "fuseflow: an output is a temporary, so its result would be lost; name it, or use std::tie");
}

template <class Outputs>
constexpr bool check_output_data() {
  if constexpr (OutputList<Outputs>) {
    return []<std::size_t... Number>(std::index_sequence<Number...>) {
      return check_data<std::remove_cvref_t<std::tuple_element_t<Number, Outputs>>...>();
    }(std::make_index_sequence<std::tuple_size_v<Outputs>>{});
  } else {
    return check_data<Outputs>();
  }
}

/// Whether the views can take the results.
template <class... Views, class... Results>
constexpr bool check_outputs(std::tuple<Views...>* /*views*/, std::tuple<Results...>* /*results*/) {
  static_assert(sizeof...(Views) == sizeof...(Results),
                "fuseflow: give one output for each result, with std::tie for several");
  if constexpr (sizeof...(Views) == sizeof...(Results)) {
    constexpr bool writable = (!std::is_const_v<typename Views::element_type> && ...);
    constexpr bool same_dtypes = (std::is_same_v<dtype_t<Views>, dtype_t<Results>> && ...);
    constexpr bool shapes_agree = (CompatibleShapes<shape_t<Views>, shape_t<Results>> && ...);
    static_assert(writable, "fuseflow: an output is read-only");
    static_assert(same_dtypes, "fuseflow: an output's dtype is not that of its result");
    static_assert(shapes_agree, "fuseflow: an output's shape is not that of its result");
    return writable && same_dtypes && shapes_agree;
  }
  return false;
}

/// Whether `function(arguments...)` is right.
template <class Function, class... Arguments>
constexpr bool check_call() {
  return check_arguments<Function, false, Arguments...>();
}

/// Whether `function.into(outputs, arguments...)` is right. Outputs is a reference unless it is a temporary.
template <class Function, class Outputs, class... Arguments>
constexpr bool check_into() {
  if constexpr (!check_output_data<std::remove_cvref_t<Outputs>>()) {
    return false;
  } else if constexpr (!check_arguments<Function, true, Arguments...>()) {
    return false;
  } else {
    using Views = decltype(output_views(std::declval<Outputs&>()));
    using Results = typename TraceFor<Function, Views, Arguments...>::Results;
    check_outputs_last<Outputs>();
    return check_outputs(static_cast<Views*>(nullptr), static_cast<Results*>(nullptr));
  }
}

}  // namespace fuseflow::detail
