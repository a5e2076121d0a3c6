// Expressions as constant data, for a planner that is not a template.
#pragma once

#include <array>
#include <cstdint>

#include "fuseflow/trace/term.hpp"

namespace fuseflow::detail {

struct Plan;

/// A Program whose first result is its last step. Where the same ops are found in a graph, its kernel can
/// stand for them.
struct Pattern {
  Span<const Term> terms = {};
  const Kernel* kernel = nullptr;
  Span<const int> by_products = {};  ///< The terms of its other results.

  /// In place of all those, for ops that no Program can describe. It returns whether it changed the plan.
  bool (*rewrite)(Plan&, Arena& scratch) = nullptr;
};

template <int... Operands>
inline constexpr std::array<int, sizeof...(Operands)> operand_list{Operands...};

template <class T, int Index, bool Uniform>
constexpr Term term_of(Argument<T, Index, Uniform> /*step*/) {
  return {.kind = OpKind::Input, .dtype = dtype_of<T>, .argument = Index, .uniform = Uniform};
}

template <class T, std::uint64_t Bits>
constexpr Term term_of(Literal<T, Bits> /*step*/) {
  return {.kind = OpKind::Constant, .dtype = dtype_of<T>, .bits = Bits};
}

template <class Sig, int... Operands>
constexpr Term term_of(Step<Sig, Operands...> /*step*/) {
  return {.kind = Sig::op::kind,
          .dtype = dtype_of<typename Sig::result>,
          .def = &op_def<typename Sig::op>,
          .operands = operand_list<Operands...>};
}

template <class P>
inline constexpr auto terms_of = nullptr;

template <class Results, class... Steps>
inline constexpr auto terms_of<Program<Results, Steps...>> = std::array{term_of(Steps{})...};

template <class P>
inline constexpr auto by_products_of = nullptr;

template <int First, int... Others, class... Steps>
inline constexpr auto by_products_of<Program<Results<First, Others...>, Steps...>> = operand_list<Others...>;

inline namespace FUSEFLOW_ISA {

template <class P>
inline constexpr Pattern pattern_of{terms_of<P>, &program_kernel<P>, by_products_of<P>};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
