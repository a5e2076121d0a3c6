// From the types of fetched expressions to the compiled Patterns that a Session may use for them.
//
// The distinct types in the fetches are listed once, as Sites. From there on the work is done on constant
// values, which compile much faster than recursion on types does.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/trace/pattern.hpp"

namespace fuseflow {

template <class Sig, class S, class... Children>
class Expr;

namespace detail {

/// Patterns that may be found in a graph. A wrong one is never used, so they change only the speed.
using Hints = Span<const Pattern* const>;

/// One of the distinct types in some fetches.
struct Site {
  Span<const int> children = {};  ///< Positions of earlier sites.
  Dims shape = {};
  OpKind kind = OpKind::Input;
  bool fallible = false;
  bool costly = false;    ///< Whether it, or anything compiled into it, is.
  bool converts = false;  ///< Likewise, for a change of dtype.
  bool squares = false;   ///< Whether it is usual to give it one operand twice.

  int uses = 0;
  int arguments = 0;          ///< Of its program.
  int steps = 1;              ///< Of its program, arguments included.
  std::uint64_t inlined = 0;  ///< A bit for each child that is compiled into it.
  bool stored = false;        ///< Whether some user takes it as an argument, or it is fetched.
};

/// Whether `part` is known to be repeated by broadcasting to `whole`.
constexpr bool is_repeated(const Dims& part, const Dims& whole) {
  if (!part.has_rank() || !whole.has_rank()) return part.rank() == 0;
  const int missing = whole.rank() - part.rank();
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (whole[axis] != 1 && (axis < missing || part[axis - missing] == 1)) return true;
  }
  return false;
}

constexpr bool may_inline(const Site& child, const Site& parent) {
  // A fallible op stays alone so that its fault names its node.
  if (child.kind != OpKind::Map || child.fallible || parent.fallible) return false;
  if (child.costly && child.uses > 1) return false;
  if (parent.kind != OpKind::Map) return parent.kind == OpKind::Reduce;
  // Scalars are computed once however cheap they are, which also lets constant ones be folded.
  const bool worth_storing = child.costly || child.converts || child.shape.rank() == 0;
  return !worth_storing || !is_repeated(child.shape, parent.shape);
}

/// Decides where one program ends and the next begins.
template <std::size_t Count>
constexpr std::array<Site, Count> cut_into_programs(std::array<Site, Count> sites) {
  for (const Site& site : sites) {
    for (const int child : site.children) ++sites[child].uses;
  }
  for (Site& site : sites) {
    site.arguments = static_cast<int>(site.children.size());
    for (std::size_t position = 0; position < site.children.size(); ++position) {
      Site& child = sites[site.children[position]];
      if (may_inline(child, site) && site.arguments + child.arguments <= max_kernel_operands) {
        site.inlined |= std::uint64_t{1} << position;
        site.arguments += child.arguments - 1;
        site.steps += child.steps;
        site.costly |= child.costly;
        site.converts |= child.converts;
      } else {
        child.stored = true;
        ++site.steps;
      }
    }
  }
  return sites;
}

/// The steps of the program that ends at one site. A `hopeful` one guesses what the types cannot show: that
/// `d * d` has one operand twice, and that values which are needed elsewhere can be its by-products.
template <int Count>
struct Outline {
  struct Line {
    int site = 0;
    int argument = -1;      ///< Its number, or -1 for an op.
    int first_operand = 0;  ///< In `operands`.
  };

  constexpr Outline(Span<const Site> sites, int root, bool is_hopeful) : hopeful(is_hopeful) {
    add_op(sites, root);
    for (int at = 0; hopeful && at < line_count - 1 && sites[root].kind == OpKind::Map; ++at) {
      const Site& site = sites[lines[at].site];
      bool is_new = lines[at].argument < 0 && site.stored && site.shape == sites[root].shape &&
                    argument_count + by_product_count + 2 <= max_kernel_operands;
      for (int i = 0; i < by_product_count; ++i) is_new &= lines[by_products[i]].site != lines[at].site;
      if (is_new) by_products[by_product_count++] = at;
    }
  }

  constexpr int add_op(Span<const Site> sites, int at) {
    const Site& site = sites[at];
    const int first = operand_count;
    operand_count += static_cast<int>(site.children.size());
    for (std::size_t position = 0; position < site.children.size(); ++position) {
      const int child = site.children[position];
      const bool inlined = ((site.inlined >> position) & 1U) != 0;
      const bool is_twin = hopeful && inlined && position == 1 && (site.inlined & 1U) != 0 &&
                           child == site.children[0] && site.squares;
      operands[first + position] = is_twin   ? operands[first]
                                   : inlined ? add_op(sites, child)
                                             : add({child, argument_count++});
    }
    return add({at, -1, first});
  }

  constexpr int add(const Line& line) {
    lines[line_count] = line;
    return line_count++;
  }

  bool hopeful;
  Line lines[Count] = {};
  int operands[Count] = {};
  int by_products[Count] = {};  ///< The lines that are also needed elsewhere, as an optimizer's moments are.
  int by_product_count = 0;
  int line_count = 0;
  int operand_count = 0;
  int argument_count = 0;
};

template <int Position, class X>
struct Listed {};

template <class... Entries>
struct TypeSet : Entries... {};

template <class X, int Position>
constexpr int position_in(const Listed<Position, X>* /*set*/) {
  return Position;
}

template <int Position, class X>
X type_at(const Listed<Position, X>* set);

template <class Set, class X>
concept Lists = requires(const Set* set) { position_in<X>(set); };

template <class Set, class... Xs>
inline constexpr std::array<int, sizeof...(Xs)> positions_in{position_in<Xs>(static_cast<Set*>(nullptr))...};

/// What hints see of a type. By default it is a leaf.
template <class X>
struct SiteOf {
  template <class Set>
  using WithChildren = Set;

  template <class Set>
  static constexpr Site site() {
    if constexpr (requires { X::shape_type::dims; }) {
      return Site{.shape = X::shape_type::dims};
    } else {
      return {};
    }
  }
};

/// `set + type_identity<X>{}` is the set with X and all its descendants, children first.
template <class... Entries, class X>
auto operator+(TypeSet<Entries...> set, std::type_identity<X> /*type*/) {
  if constexpr (Lists<TypeSet<Entries...>, X>) {
    return set;
  } else {
    return []<class... Before>(TypeSet<Before...>) {
      return TypeSet<Before..., Listed<sizeof...(Before), X>>{};
    }(typename SiteOf<X>::template WithChildren<TypeSet<Entries...>>{});
  }
}

template <class Set, class... Xs>
auto with_all() {
  return (Set{} + ... + std::type_identity<Xs>{});
}

template <class... Children>
struct SiteOf<std::tuple<Children...>> {
  template <class Set>
  using WithChildren = decltype(with_all<Set, Children...>());

  template <class Set>
  static constexpr Site site() {
    return {.children = positions_in<Set, Children...>};
  }
};

template <class Op>
concept UsuallySquares = requires { Op::squares; };

template <class Sig, class S, class First, class... Rest>
struct SiteOf<Expr<Sig, S, First, Rest...>> : SiteOf<std::tuple<First, Rest...>> {
  using signature = Sig;

  template <class Set>
  static constexpr Site site() {
    return {.children = positions_in<Set, First, Rest...>,
            .shape = S::dims,
            .kind = Sig::op::kind,
            .fallible = is_fallible<Sig>,
            .costly = Sig::op::costly,
            .converts = sizeof...(Rest) == 0 && !std::is_same_v<typename Sig::result, dtype_t<First>>,
            .squares = UsuallySquares<typename Sig::op>};
  }
};

template <class Set>
inline constexpr auto sites_of = nullptr;

template <int... Position, class... Xs>
inline constexpr auto sites_of<TypeSet<Listed<Position, Xs>...>> =
    cut_into_programs(std::array{SiteOf<Xs>::template site<TypeSet<Listed<Position, Xs>...>>()...});

/// The Program that ends at site `Root`.
template <class Set, int Root, bool Hopeful>
struct ProgramAt {
  static constexpr Outline<sites_of<Set>[Root].steps> outline{sites_of<Set>, Root, Hopeful};
  static constexpr int count = outline.line_count;

  template <class Sig, int First, int... Position>
  static auto op_step(std::integer_sequence<int, Position...>)
      -> Step<Sig, outline.operands[First + Position]...>;

  template <int Index>
  static auto step() {
    constexpr auto line = outline.lines[Index];
    using X = decltype(type_at<line.site>(static_cast<Set*>(nullptr)));
    if constexpr (line.argument >= 0) {
      return Argument<dtype_t<X>, line.argument, shape_t<X>::rank == 0>{};
    } else {
      using Sig = typename SiteOf<X>::signature;
      return decltype(op_step<Sig, line.first_operand>(std::make_integer_sequence<int, Sig::arity>{})){};
    }
  }

  template <int... Index, int... Extra>
  static auto program(std::integer_sequence<int, Index...>, std::integer_sequence<int, Extra...>)
      -> Program<Results<count - 1, outline.by_products[Extra]...>, decltype(step<Index>())...>;
};

/// A single op needs no Pattern: its node has a kernel.
constexpr bool needs_pattern(const Site& site) { return site.stored && site.inlined != 0; }

constexpr int count_patterns(Span<const Site> sites) {
  int count = 0;
  for (const Site& site : sites) count += needs_pattern(site) ? 1 : 0;
  return count;
}

constexpr int site_of_pattern(Span<const Site> sites, int pattern) {
  int at = 0;
  while (!needs_pattern(sites[at]) || pattern-- > 0) ++at;
  return at;
}

template <class At>
using ProgramFrom = decltype(At::program(std::make_integer_sequence<int, At::count>{},
                                         std::make_integer_sequence<int, At::outline.by_product_count>{}));

inline namespace FUSEFLOW_ISA {

template <class Set, class Patterns = std::make_integer_sequence<int, count_patterns(sites_of<Set>)>>
struct HintsOf;

template <class Set, int... Index>
struct HintsOf<Set, std::integer_sequence<int, Index...>> {
  // The two are one Pattern where there is nothing to guess.
  static constexpr std::array<const Pattern*, 2 * sizeof...(Index)> list{
      &pattern_of<ProgramFrom<ProgramAt<Set, site_of_pattern(sites_of<Set>, Index), true>>>...,
      &pattern_of<ProgramFrom<ProgramAt<Set, site_of_pattern(sites_of<Set>, Index), false>>>...};
};

}  // namespace FUSEFLOW_ISA

/// The Patterns of the Exprs among `Fetches`, which may be nested in tuples.
template <class... Fetches>
Hints hints_of() {
  return HintsOf<decltype(TypeSet<>{} + std::type_identity<std::tuple<Fetches...>>{})>::list;
}

}  // namespace detail
}  // namespace fuseflow
