// `fuse`: compiles a function of tensors into as few passes over memory as it can, with no Graph.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/fuse/arguments.hpp"
#include "fuseflow/fuse/call.hpp"
#include "fuseflow/trace/kernels.hpp"

namespace fuseflow {
namespace detail {

struct Measurer;

template <class X>
concept Data = Viewable<const X> || Scalar<X>;

/// `std::tie(a, b)` or a tuple of views, as opposed to one output that happens to be a std::array.
template <class X>
concept OutputList = TupleLike<X> && !Viewable<X>;

template <class Outputs>
auto output_views(Outputs& outputs) {
  if constexpr (OutputList<std::remove_const_t<Outputs>>) {
    return std::apply([](auto&... each) { return std::tuple{output_view(each)...}; }, outputs);
  } else {
    return std::tuple{output_view(outputs)};
  }
}

/// Whether the views can take the results; if not, compilation fails with the reason.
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

}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// What `fuse` returns. Arguments are containers, views or scalars, in any mix; each set of argument types
/// is traced and compiled once.
template <class Function>
class [[nodiscard]] Fused {
  template <class... Arguments>
  using TraceFor = detail::TraceFor<Function, std::tuple<>, Arguments...>;

 public:
  constexpr Fused() = default;

  /// Returns an Array for each result. Throws Error on a mismatch.
  template <detail::Data... Arguments>
  [[nodiscard]] auto operator()(const Arguments&... arguments) const {
    using Source = TraceFor<Arguments...>;
    return allocate<Source>(typename detail::Prologue<Source>::Numbers{},
                            detail::Held<Arguments, Arguments...>(arguments)...);
  }

  /// Writes to one output, or to `std::tie` of several, which may overlap the arguments in any way.
  /// A mismatch leaves them untouched.
  template <class Outputs, detail::Data... Arguments>
  FUSEFLOW_INLINE Result into(Outputs&& outputs, const Arguments&... arguments) const {
    using Views = decltype(detail::output_views(outputs));
    using Source = detail::TraceFor<Function, Views, Arguments...>;
    detail::check_outputs_last<Outputs>();
    if constexpr (detail::check_outputs(static_cast<Views*>(nullptr),
                                        static_cast<typename Source::Results*>(nullptr))) {
      return write<Source>(detail::output_views(outputs), typename detail::Prologue<Source>::Numbers{},
                           detail::Held<Arguments, Arguments...>(arguments)...);
    } else {
      return {};
    }
  }

  /// On a graph's tensors, records ordinary nodes and offers the Session its kernels. Within another fused
  /// function, becomes part of it.
  template <class... Arguments>
    requires detail::Operands<Arguments...>
  constexpr auto operator()(const Arguments&... arguments) const {
    using Builder = detail::BuilderOf<Arguments...>;
    // A loose argument comes from the scalars of an outer call, which has checked them.
    if constexpr (!std::is_same_v<Builder, detail::TapeBuilder> && !detail::AnyLoose<Arguments...>) {
      detail::Prologue<TraceFor<Arguments...>>(detail::Held<Arguments, Arguments...>(arguments)...)
          .result()
          .check();
    }
    const auto results = Function{}(
        operand<Builder, Arguments, Arguments...>(arguments, detail::first_symbolic(arguments...))...);
    if constexpr (std::is_same_v<Builder, detail::TapeBuilder>) {
      return results;
    } else {
      const auto offer = [](const auto& result) {
        const auto tensor = Builder::offer(result, detail::PatternsOf<TraceFor<Arguments...>>::patterns);
        if constexpr (detail::AnyLoose<Arguments...>) {
          return detail::loosened<std::remove_cvref_t<decltype(result)>>(tensor);
        } else {
          return tensor;
        }
      };
      if constexpr (detail::TupleLike<std::remove_const_t<decltype(results)>>) {
        return std::apply([&](const auto&... each) { return std::tuple{offer(each)...}; }, results);
      } else {
        return offer(results);
      }
    }
  }

  /// The same function, with large work split across a pool that must outlive it. The bits do not change.
  template <Pool P>
  Fused on(P& pool) const noexcept {
    Fused pooled;
    pooled.workers_ = detail::Workers(pool);
    return pooled;
  }

  /// The same function on a GPU: `target` is a cuda::Stream.
  template <class Target>
    requires requires { typename Target::template Bound<Function>; }
  [[nodiscard]] auto on(const Target& target) const {
    return typename Target::template Bound<Function>(target);
  }

 private:
  friend detail::Measurer;

  template <class Source, std::size_t... Number, class... Helds>
  auto allocate(std::index_sequence<Number...> /*numbers*/, const Helds&... held) const {
    const detail::Prologue<Source> prologue(held...);
    if (prologue.failed()) prologue.result().check();
    return detail::Caller<Source>::allocate(workers_, held.view()..., prologue.template view<Number>()...);
  }

  template <class Source, class Views, std::size_t... Number, class... Helds>
  FUSEFLOW_INLINE Result write(const Views& outputs, std::index_sequence<Number...> /*numbers*/,
                               const Helds&... held) const {
    const detail::Prologue<Source> prologue(held...);
    if (prologue.failed()) [[unlikely]]
      return prologue.result();
    return detail::Caller<Source>::into(workers_, outputs, held.view()...,
                                        prologue.template view<Number>()...);
  }

  template <class Builder, class X, class... Arguments>
  static constexpr auto operand(const X& argument, const auto& like) {
    if constexpr (detail::Scalar<X>) {
      return detail::loosened(Builder::symbolic(detail::Held<X, Arguments...>(argument).value(), like));
    } else {
      return argument;
    }
  }

  detail::Workers workers_;
};

/// `function` is a generic lambda without captures, which applies ops to its arguments and returns one
/// tensor or a tuple. It runs at compile time, so it may loop, but cannot branch on the data.
template <class Function>
constexpr Fused<Function> fuse(const Function& /*function*/) {
  static_assert(std::is_empty_v<Function> && std::is_default_constructible_v<Function>,
                "fuseflow: a fused function cannot capture; pass the value as an argument");
  return {};
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
