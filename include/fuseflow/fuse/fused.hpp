// `fuse`: compiles a function of tensors into as few passes over memory as it can, with no Graph.
#pragma once

#include <cstddef>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/fuse/arguments.hpp"
#include "fuseflow/fuse/bound.hpp"
#include "fuseflow/fuse/call.hpp"
#include "fuseflow/fuse/checks.hpp"

namespace fuseflow {
namespace detail {

struct Measurer;

struct WorkersOf {
  static Workers get(const auto& function) { return function.workers_; }
};

inline namespace FUSEFLOW_ISA {

/// Makes the calls that have an Unevaluated argument: see interop/expression_call.hpp.
template <class Function, class... Arguments>
class ExpressionCall;

/// Only graphs need it: see trace/kernels.hpp.
template <class Source>
class PatternsOf;

}  // namespace FUSEFLOW_ISA
}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// What `fuse` returns. Arguments are containers, views, scalars or expressions, in any mix; each set of
/// argument types is traced and compiled once.
template <class Function>
class [[nodiscard]] Fused {
  template <class... Arguments>
  using TraceFor = detail::TraceFor<Function, std::tuple<>, Arguments...>;

 public:
  constexpr Fused() = default;

  /// Returns an Array for each result. Throws Error on a mismatch.
  template <class... Arguments>
  [[nodiscard]] auto operator()(const Arguments&... arguments) const {
    if constexpr ((detail::Unevaluated<Arguments> || ...)) {
      return detail::ExpressionCall<Function, Arguments...>::allocate(workers_, arguments...);
    } else if constexpr (detail::check_call<Function, Arguments...>()) {
      using Source = TraceFor<Arguments...>;
      return allocate<Source>(typename detail::Prologue<Source>::Numbers{},
                              detail::Held<Arguments, Arguments...>(arguments)...);
    } else {
      return detail::RefusedResult();
    }
  }

  /// Writes to one output, or to `std::tie` of several, which may overlap the arguments in any way.
  /// A mismatch leaves them untouched.
  template <class Outputs, class... Arguments>
  FUSEFLOW_INLINE Result into(Outputs&& outputs, const Arguments&... arguments) const {
    if constexpr ((detail::Unevaluated<Arguments> || ...)) {
      return detail::ExpressionCall<Function, Arguments...>::into(workers_, std::forward<Outputs>(outputs),
                                                                  arguments...);
    } else if constexpr (detail::check_into<Function, Outputs, Arguments...>()) {
      using Source = detail::TraceFor<Function, decltype(detail::output_views(outputs)), Arguments...>;
      return write<Source>(detail::output_views(outputs), typename detail::Prologue<Source>::Numbers{},
                           detail::Held<Arguments, Arguments...>(arguments)...);
    } else {
      return {};
    }
  }

  /// Plans a call of `into` without making it, and returns a function that keeps the plan and its workspace.
  template <class Outputs, class... Arguments>
  [[nodiscard]] auto bind(Outputs&& outputs, const Arguments&... arguments) const {
    if constexpr ((detail::Unevaluated<Arguments> || ...)) {
      return detail::ExpressionCall<Function, Arguments...>::bind(workers_, std::forward<Outputs>(outputs),
                                                                  arguments...);
    } else if constexpr (detail::check_into<Function, Outputs, Arguments...>()) {
      using Source = detail::TraceFor<Function, decltype(detail::output_views(outputs)), Arguments...>;
      return Bound<Function, Source>(workers_, outputs, arguments...);
    } else {
      return detail::RefusedResult();
    }
  }

  /// Makes a call, and describes its loops, what they store and why, and the size of its workspace.
  template <class... Arguments>
  std::string explain(const Arguments&... arguments) const {
    auto results = (*this)(arguments...);
    return bind(results, arguments...).explain();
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
  friend detail::WorkersOf;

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
constexpr auto fuse(const Function& /*function*/) {
  return Fused<std::conditional_t<detail::check_function<Function>(), Function, detail::RefusedFunction>>();
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
