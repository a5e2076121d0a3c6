// Fused functions on a GPU: `function.on(stream)`.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/cuda/array.hpp"
#include "fuseflow/cuda/routine.hpp"
#include "fuseflow/fuse/fused.hpp"
#include "fuseflow/fuse/raw_inputs.hpp"

namespace fuseflow {
namespace detail::gpu {

template <class X>
inline constexpr bool is_array = false;
template <class T, class S>
inline constexpr bool is_array<cuda::Array<T, S>> = true;

/// `x`, with a view in place of each cuda::Array.
template <class X>
decltype(auto) viewed(X& x) {
  if constexpr (is_array<std::remove_const_t<X>>) {
    return x.view();
  } else if constexpr (OutputList<std::remove_const_t<X>>) {
    return std::apply([](auto&... each) { return std::tuple<decltype(viewed(each))...>(viewed(each)...); },
                      x);
  } else {
    return (x);
  }
}

template <class X>
using Viewed = decltype(viewed(std::declval<X&>()));

}  // namespace detail::gpu

namespace cuda {

/// What `fuse(...).on(stream)` returns. It takes the same arguments as on the CPU, in a GPU's memory or the
/// host's. A call returns before its work is done, unless it copies arrays of the host's or has an op that
/// can fail.
template <class Function>
class Fused {
  template <class... Arguments>
  using TraceFor = detail::TraceFor<Function, std::tuple<>, Arguments...>;
  template <class Argument>
  using Viewed = std::remove_cvref_t<detail::gpu::Viewed<const Argument>>;

 public:
  explicit Fused(const Stream& stream) : stream_(stream) {}

  /// Returns a cuda::Array for each result. Throws Error on any failure.
  template <class... Arguments>
  [[nodiscard]] auto operator()(const Arguments&... arguments) const {
    if constexpr (detail::check_call<Function, Viewed<Arguments>...>()) {
      follow_streams_of(arguments...);
      auto results = allocate_for(detail::gpu::viewed(arguments)...);
      lead_streams_of(arguments...);
      return results;
    } else {
      return detail::RefusedResult();
    }
  }

  /// Writes to one output, or to `std::tie` of several, which may overlap the arguments in any way.
  template <class Outputs, class... Arguments>
  Result into(Outputs&& outputs, const Arguments&... arguments) const {
    detail::check_outputs_last<Outputs>();
    return detail::result_of([&] {
      if constexpr (detail::check_into<Function, detail::gpu::Viewed<Outputs>&, Viewed<Arguments>...>()) {
        follow_streams_of(outputs, arguments...);
        write_to(detail::gpu::viewed(outputs), detail::gpu::viewed(arguments)...);
        lead_streams_of(outputs, arguments...);
      }
    });
  }

 private:
  using State = detail::gpu::StreamState;

  /// Visits the stream of each cuda::Array in `x`.
  template <class X>
  static void each_stream(const X& x, const auto& visit) {
    if constexpr (detail::gpu::is_array<X>) {
      visit(*x.stream_.state_);
    } else if constexpr (detail::OutputList<X>) {
      std::apply([&](const auto&... each) { (each_stream(each, visit), ...); }, x);
    }
  }

  // These put a call after the work that its arrays' own streams have now, and before their later work.
  void follow_streams_of(const auto&... data) const {
    (each_stream(data, [&](State& home) { stream_.state_->follow(home); }), ...);
  }

  void lead_streams_of(const auto&... data) const {
    (each_stream(data, [&](State& home) { home.follow(*stream_.state_); }), ...);
  }

  template <class... Arguments>
  auto allocate_for(const Arguments&... arguments) const {
    using Source = TraceFor<Arguments...>;
    return allocate<Source>(std::make_index_sequence<Source::result_count>{},
                            detail::Held<Arguments, Arguments...>(arguments)...);
  }

  template <class Outputs, class... Arguments>
  void write_to(Outputs&& outputs, const Arguments&... arguments) const {
    using Source = detail::TraceFor<Function, decltype(detail::output_views(outputs)), Arguments...>;
    write<Source>(detail::output_views(outputs), detail::Held<Arguments, Arguments...>(arguments)...);
  }

  template <class Source, class Views, class... Helds>
  void write(const Views& outputs, const Helds&... held) const {
    const detail::Prologue<Source> prologue(held...);
    const auto run = [&](const auto&... each) {
      const detail::RawView views[] = {each...};
      stream_.state_->run(detail::gpu::DeviceRoutine<Source>::routine, views);
    };
    std::apply(run, std::tuple_cat(outputs, detail::raw_inputs(prologue, held...)));
  }

  template <class Source, std::size_t... Number, class... Helds>
  auto allocate(std::index_sequence<Number...> /*numbers*/, const Helds&... held) const {
    using Results = typename Source::Results;
    detail::Invocation shapes(detail::gpu::DeviceRoutine<Source>::routine, {});
    const detail::Prologue<Source> prologue(held...);
    shapes.bind_inputs(detail::raw_inputs(prologue, held...)).check();
    auto arrays = std::make_tuple(
        Array<dtype_t<std::tuple_element_t<Number, Results>>, shape_t<std::tuple_element_t<Number, Results>>>(
            stream_, shapes.result_shape(Number))...);
    write<Source>(std::make_tuple(std::get<Number>(arrays).view()...), held...);
    if constexpr (detail::TupleLike<typename Source::Returned>) {
      return arrays;
    } else {
      return std::get<0>(std::move(arrays));
    }
  }

  Stream stream_;
};

}  // namespace cuda
}  // namespace fuseflow
