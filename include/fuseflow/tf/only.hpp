// Choosing ops from a family by name.
#pragma once

#include <cstddef>
#include <string_view>

#include "fuseflow/graph/builder.hpp"

namespace fuseflow {
namespace detail {

template <std::size_t Size>
struct TypeName {
  constexpr TypeName(const char (&literal)[Size]) {
    for (std::size_t i = 0; i < Size; ++i) letters[i] = literal[i];
  }

  char letters[Size] = {};
};

template <class Op>
struct Family {
  static constexpr bool has(std::string_view type) { return Op::type == type; }
};

template <class... Ops>
struct Family<OpList<Ops...>> {
  static constexpr bool has([[maybe_unused]] std::string_view type) {
    return (Family<Ops>::has(type) || ...);
  }
};

}  // namespace detail

/// The ops of a family that have these types, for `op_set`: `Only<AllOps, "MatMul", "BiasAdd", "Relu">`.
template <class Ops, detail::TypeName... Types>
struct Only {
  static_assert((detail::Family<Ops>::has(Types.letters) && ...),
                "fuseflow: the family has no op of this type");
  static constexpr bool has([[maybe_unused]] std::string_view type) {
    return ((type == Types.letters) || ...);
  }
};

namespace detail {
inline namespace FUSEFLOW_ISA {

template <class Ops, TypeName... Types, class... Ts>
struct EntriesOf<Only<Ops, Types...>, Ts...> {
  template <class = EveryOp>
  static void add(OpSet& set) {
    EntriesOf<Ops, Ts...>::template add<Only<Ops, Types...>>(set);
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail
}  // namespace fuseflow
