// From op structs to what graphs hold of them. Naming an entry here is what compiles its kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "fuseflow/graph/composition.hpp"
#include "fuseflow/graph/rule.hpp"
#include "fuseflow/ops/cast.hpp"

namespace fuseflow::detail {

template <class T>
class Parts;

/// An op with `expand(parts)`: see tf/parts.hpp. It is a template on the dtype unless it suits them all.
template <class Op>
concept ExpandsAny = requires { static_cast<void (*)(Parts<void>&)>(&Op::expand_any); };

template <class Op, class T>
concept Expands = requires { &Op::template expand<T>; };

/// Another of TensorFlow's names for `Op::Same<T>`.
template <class Op, class T>
concept Synonym = requires { typename Op::template Same<T>; };

/// Whether an op compiles to the same code for every dtype.
template <class Op>
inline constexpr bool is_generic =
    ExpandsAny<Op> || MovesBytes<Op> || Op::kind == OpKind::View || Op::kind == OpKind::Forward ||
    Op::kind == OpKind::Shape || Op::kind == OpKind::Flow || Op::kind == OpKind::Variable;

inline namespace FUSEFLOW_ISA {

template <class Op, class T>
FUSEFLOW_COLD void add_backward_ops(OpSet& set) {
  using Ops = typename Op::BackwardOps;
  std::conditional_t<std::is_void_v<T>, EntriesOf<Ops, float, double>, EntriesOf<Ops, T>>::add(set);
}

/// T is void for a generic op.
template <class Op, class T>
inline constexpr Derivative op_derivative = [] {
  Derivative made;
  if constexpr (requires { typename Op::UsersRule; }) {
    made.rule = &Op::UsersRule::template apply<Op, T>;
  } else if constexpr (Op::differentiable) {
    made.rule = &apply_rule<Op, T>;
    if constexpr (requires { typename Op::BackwardOps; }) made.add_ops = &add_backward_ops<Op, T>;
  }
  return made;
}();

/// An op without a rule that has parts, or only routes, passes gradients on.
template <class Op, class T>
constexpr const Derivative* derivative_of() {
  using Kernels = std::conditional_t<is_generic<Op>, void, T>;
  constexpr bool passes_on = Op::kind == OpKind::Composite || Op::kind == OpKind::Expanded ||
                             Op::kind == OpKind::Forward || Op::kind == OpKind::Flow;
  if constexpr (!(is_generic<Op> || Real<Widened<T>>)) {
    return nullptr;
  } else if constexpr (passes_on && Op::differentiable) {
    if constexpr (HasGraphRule<Op, Kernels>) return &op_derivative<Op, Kernels>;
    return nullptr;
  } else {
    return &op_derivative<Op, Kernels>;
  }
}

template <class T>
using Signless = std::conditional_t<Integer<T>, SignedOfSize<sizeof(T)>, T>;

/// A Signature whose kernel gives the same bits, so that unsigned integers share what they can with signed
/// ones.
template <class Op, class Result, class First, class... Rest>
constexpr auto with_shared_kernel(Signature<Op, Result, First, Rest...> signature) {
  if constexpr (requires { requires Op::ignores_sign; }) {
    return Signature<Op, Signless<Result>, Signless<First>, Signless<Rest>...>{};
  } else if constexpr (std::is_same_v<Op, CastOp> && std::is_integral_v<Result> &&
                       std::is_integral_v<First>) {
    // Only widening depends on the operand's sign.
    return Signature<Op, Signless<Result>,
                     std::conditional_t<(sizeof(Result) > sizeof(First)), First, Signless<First>>>{};
  } else {
    return signature;
  }
}

template <class Op, class Result, class... Operands>
constexpr Implementation direct_implementation(Signature<Op, Result, Operands...> signature) {
  Implementation made{&op_def<Op>, nullptr, nullptr, derivative_of<Op, Result>()};
  if constexpr (Op::kind == OpKind::Map) {
    made.kernel = kernel_for(with_shared_kernel(signature));
  } else if constexpr (Op::kind != OpKind::Composite) {
    made.kernel = kernel_for(signature);
  } else {
    using Key =
        std::tuple_element_t<lesser(InputSlots<Op>::key, sizeof...(Operands) - 1), std::tuple<Operands...>>;
    made.expand = &Composer<Op, Key>::add_parts;
  }
  return made;
}

template <class T, const Implementation& InFloat>
void widened(Draft& draft) {
  static constexpr Widening widening{dtype_of<T>, InFloat,
                                     direct_implementation(Signature<CastOp, float, T>{}),
                                     direct_implementation(Signature<CastOp, T, float>{})};
  expand_widened(draft, widening);
}

template <class Sig>
struct Compiled;

template <class Op, class Result, class... Operands>
struct Compiled<Signature<Op, Result, Operands...>> {
  template <class T>
  static constexpr bool has = std::is_same_v<Result, T> || (std::is_same_v<Operands, T> || ...);

  static constexpr Implementation implementation = [] {
    if constexpr ((has<Half> || has<BFloat16>) && !is_generic<Op> && Op::widens) {
      using InFloat = Compiled<Signature<Op, Widened<Result>, Widened<Operands>...>>;
      return Implementation{
          .def = &op_def<Op>,
          .expand = &widened<std::conditional_t<has<Half>, Half, BFloat16>, InFloat::implementation>,
          .derivative = derivative_of<Op, Result>()};
    } else {
      return direct_implementation(Signature<Op, Result, Operands...>{});
    }
  }();
};

/// The Signature of an op that is chosen by T. Only an elementwise kernel depends on its other operands.
template <class Op, class T>
constexpr auto signature_for() {
  using P = Register<std::conditional_t<Scalar<T>, T, float>>;
  if constexpr (requires { typename Op::template SignatureFor<T>; }) {
    return typename Op::template SignatureFor<T>{};
  } else if constexpr (Op::kind != OpKind::Map) {
    return Signature<Op, typename Op::template Output<T>, T>{};
  } else if constexpr (requires(P x) { Op::apply(x, x); }) {
    return Signature<Op, typename Op::template Output<T, T>, T, T>{};
  } else if constexpr (requires(P x) { Op::apply(x); }) {
    return Signature<Op, typename Op::template Output<T>, T>{};
  } else {
    return Signature<Op, typename Op::template Output<T, T, T>, T, T, T>{};
  }
}

template <class T, void (*Expand)(Parts<T>&)>
void expand_with(Draft& draft) {
  Parts<T>::run(draft, Expand);
}

/// An op as TensorFlow's node may ask for it, with every attribute. T is void for a generic one.
template <class Op, class T>
struct Catalogued {
  static constexpr bool uses_variables =
      Op::signature.starts_with('&') || Op::signature.starts_with("resource");

  static constexpr Implementation implementation = [] {
    Implementation made{&op_def<Op>};
    if constexpr (is_generic<Op>) {
      made.kernel = kernel_of<Signature<Op, void>>();
      if constexpr (ExpandsAny<Op>) made.expand = &expand_with<void, &Op::expand_any>;
    } else if constexpr (Narrow<T> && Op::widens && !uses_variables) {
      made.expand = &widened<T, Catalogued<Op, float>::implementation>;
    } else {
      if constexpr (Op::kind != OpKind::Expanded) made = direct_implementation(signature_for<Op, T>());
      if constexpr (Expands<Op, T>) made.expand = &expand_with<T, &Op::template expand<T>>;
    }
    made.derivative = derivative_of<Op, T>();
    return made;
  }();
};

template <class Op, class T = void>
inline constexpr const Implementation& catalogued =
    Catalogued<Op, std::conditional_t<is_generic<Op>, void, T>>::implementation;

/// For the table of ops. An op without a rule passes gradients on if it only routes or calls.
template <class Op, class T>
constexpr bool has_gradient() {
  if constexpr (!Op::differentiable || !(is_generic<Op> || Real<Widened<T>>)) {
    return false;
  } else {
    return HasGraphRule<Op, T> || Op::kind == OpKind::Forward || Op::has_gradient_of_parts;
  }
}

/// Whether a tape can hold Op on T's. An op that only stands for TensorFlow's node names the `Plain` op that
/// its function records, or void.
template <class Op, class T>
constexpr bool traces() {
  if constexpr (std::is_void_v<Op>) {
    return false;
  } else if constexpr (requires { typename Op::Plain; }) {
    return traces<typename Op::Plain, T>();
  } else if constexpr (!(Scalar<T> || ComplexNumber<T> || std::is_void_v<T>) || Op::stateful ||
                       Op::call_traits.is_custom) {
    return false;
  } else {
    bool holds_numbers = true;
    for (const std::string_view other : {"&", "resource", "string"})
      holds_numbers &= Op::signature.find(other) == std::string_view::npos;
    return holds_numbers &&
           (Op::kind == OpKind::Map || Op::kind == OpKind::Reduce || Op::kind == OpKind::View ||
            Op::kind == OpKind::Call || Op::kind == OpKind::Composite || Op::kind == OpKind::Forward ||
            Op::kind == OpKind::Shape);
  }
}

template <class Op, class T>
constexpr OpEntry make_entry(std::string_view type) {
  OpEntry entry{type, catalogued<Op, T>};
  entry.has_gradient = has_gradient<Op, T>();
  entry.traces = traces<Op, T>();
  if constexpr (!is_generic<Op>) entry.dtype = dtype_of<T>;
  if constexpr (Op::kind == OpKind::Map || (Op::kind == OpKind::Call && !is_generic<Op>)) {
    using Sig = decltype(signature_for<Op, Widened<T>>());
    if (Op::kind == OpKind::Map && !Op::signature.starts_with("T*N")) entry.arity = Sig::arity;
    const bool is_fixed = !Narrow<T> && !output_words(Op::signature).starts_with('#');
    if (is_fixed) entry.result = dtype_of<typename Sig::result>;
  }
  return entry;
}

// Not constexpr, as nvcc would then want its value while an op's own gradient is still being compiled.
template <class Op, class T, class Named = Op>
inline const OpEntry op_entry = make_entry<Op, T>(Named::type);

/// The entry for one Signature that an expression holds.
template <class Op, class Result, class... Operands>
constexpr OpEntry make_entry(Signature<Op, Result, Operands...> signature) {
  constexpr DType operands[] = {dtype_of<Operands>...};
  OpEntry entry{Op::type, Compiled<decltype(signature)>::implementation};
  entry.traces = !(Text<Operands> || ...) && traces<Op, Result>();
  if constexpr (!is_generic<Op>) {
    entry.dtype = operands[Op::signature.starts_with("bool T") ? 1 : 0];
    entry.result = dtype_of<Result>;
  }
  if (Op::kind == OpKind::Map) entry.arity = sizeof...(Operands);
  return entry;
}

template <class Sig>
inline constexpr OpEntry signature_entry = make_entry(Sig{});

template <const OpDef& Def>
inline constexpr OpEntry plain_entry{Def.type, {&Def}};

struct EveryOp {
  static constexpr bool has(std::string_view /*type*/) { return true; }
};

/// What one argument of `op_set` adds to it, for the dtypes Ts.
template <class Op, class... Ts>
struct EntriesOf {
  static_assert(
      requires { Op::type; },
      "fuseflow: op_set takes a family of ops and dtypes, or the types of expressions such as decltype(a + "
      "b)");

  template <class T>
  static void add_one([[maybe_unused]] OpSet& set) {
    if constexpr (Synonym<Op, T>) {
      using Same = typename Op::template Same<T>;
      if constexpr (Same::template accepts<Widened<T>>)
        set.add(op_entry<Same, std::conditional_t<is_generic<Same>, void, T>, Op>);
    } else if constexpr (Op::template accepts<Widened<T>> && (Op::takes_narrow || !Narrow<T>)) {
      set.add(op_entry<Op, T>);
    }
  }

  template <class Filter = EveryOp>
  static void add([[maybe_unused]] OpSet& set) {
    if constexpr (!Filter::has(Op::type)) {
      return;
    } else if constexpr (Synonym<Op, bool>) {
      (add_one<Ts>(set), ...);
    } else if constexpr (is_generic<Op>) {
      set.add(op_entry<Op, void>);
    } else {
      (add_one<Ts>(set), ...);
    }
  }
};

template <class... Ops, class... Ts>
struct EntriesOf<OpList<Ops...>, Ts...> {
  template <class Filter = EveryOp>
  static void add([[maybe_unused]] OpSet& set) {
    (EntriesOf<Ops, Ts...>::template add<Filter>(set), ...);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
