// What can be fetched, and what it gives.
//
//   Tensor<T, S>                                   Array<T, S>
//   AnyTensor, Operation, GraphElement or a name   AnyArray, which is empty for an operation
//   a tuple, a run-time list or a map of those     a tuple, a vector or the same kind of map
#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "fuseflow/graph/hints.hpp"
#include "fuseflow/graph/tensor.hpp"

namespace fuseflow {

class Fetch;

namespace detail {

template <class X>
concept ElementHandle =
    std::derived_from<X, AnyTensor> || std::same_as<X, Operation> || std::same_as<X, GraphElement>;

template <class X>
concept ElementName = std::convertible_to<const X&, std::string_view>;

/// Throws if `graph` is empty, or does not have the element.
FUSEFLOW_API Port resolve(const GraphState& graph, const Handle& element);
FUSEFLOW_API Port resolve(const GraphState& graph, std::string_view name);
inline Port resolve(const GraphState& graph, const Fetch& fetch);

}  // namespace detail

/// A tensor, an operation or the name of either: the item of a list that mixes them.
class Fetch {
 public:
  template <detail::ElementHandle X>
  Fetch(const X& element) : element_(detail::handle_of(element).checked()) {}

  template <detail::ElementName Name>
  Fetch(const Name& name) : name_(std::string_view(name)) {}

 private:
  friend detail::Port detail::resolve(const detail::GraphState& graph, const Fetch& fetch);

  detail::Handle element_;
  std::string name_;
};

namespace detail {

inline Port resolve(const GraphState& graph, const Fetch& fetch) {
  return fetch.element_.graph != nullptr ? resolve(graph, fetch.element_)
                                         : resolve(graph, std::string_view(fetch.name_));
}

template <class X>
concept SingleFetch = ElementHandle<X> || ElementName<X> || std::same_as<X, Fetch>;

template <class X>
concept TypedTensor = std::derived_from<X, AnyTensor> && Symbolic<X>;

template <class X>
concept Range = requires(X& items) {
  std::begin(items);
  std::size(items);
};

template <class X>
concept Mapping = Range<X> && requires { typename X::mapped_type; };

template <class X>
using ItemOf = std::remove_cvref_t<decltype(*std::begin(std::declval<X&>()))>;

template <class X>
inline constexpr bool is_tuple = false;
template <class... Xs>
inline constexpr bool is_tuple<std::tuple<Xs...>> = true;

template <SingleFetch X>
Port port_in(const GraphState& graph, const X& fetch) {
  if constexpr (ElementHandle<X>) {
    return resolve(graph, handle_of(fetch));
  } else if constexpr (ElementName<X>) {
    return resolve(graph, std::string_view(fetch));
  } else {
    return resolve(graph, fetch);
  }
}

/// How one kind of fetch is taken apart, and its values are put together in the same order:
///
///   Values                     what it gives
///   Exprs                      the types within it, for `hints_of`
///   gather(fetch, graph, ports)
///   assemble(fetch, arrays)    advances `arrays` past those that it takes
template <class F>
struct Fetching;

template <class F>
using FetchingOf = Fetching<std::remove_cvref_t<F>>;

template <class F>
concept Fetchable = requires { typename FetchingOf<F>::Values; };

template <class F>
using Fetched = typename FetchingOf<F>::Values;

template <class F>
struct SingleValue {
  using type = AnyArray;
};

template <TypedTensor F>
struct SingleValue<F> {
  using type = Array<dtype_t<F>, shape_t<F>>;
};

template <SingleFetch F>
struct Fetching<F> {
  using Values = typename SingleValue<F>::type;
  using Exprs = std::conditional_t<TypedTensor<F>, F, std::tuple<>>;

  static void gather(const F& fetch, const GraphState& graph, std::vector<Port>& ports) {
    ports.push_back(port_in(graph, fetch));
  }

  static Values assemble(const F& /*fetch*/, AnyArray*& arrays) {
    if constexpr (TypedTensor<F>) {
      return std::move(*arrays++).template as<dtype_t<F>, shape_t<F>>();
    } else {
      return std::move(*arrays++);
    }
  }
};

template <Fetchable... Fs>
struct Fetching<std::tuple<Fs...>> {
  using Values = std::tuple<Fetched<Fs>...>;
  using Exprs = std::tuple<typename FetchingOf<Fs>::Exprs...>;

  static void gather(const std::tuple<Fs...>& fetches, const GraphState& graph, std::vector<Port>& ports) {
    std::apply([&](const auto&... each) { (FetchingOf<Fs>::gather(each, graph, ports), ...); }, fetches);
  }

  static Values assemble(const std::tuple<Fs...>& fetches, AnyArray*& arrays) {
    // Braces are evaluated in order.
    return std::apply([&](const auto&... each) { return Values{FetchingOf<Fs>::assemble(each, arrays)...}; },
                      fetches);
  }
};

template <Range F>
  requires(!SingleFetch<F> && !Mapping<F> && Fetchable<ItemOf<F>>)
struct Fetching<F> {
  using Item = Fetching<ItemOf<F>>;
  using Values = std::vector<typename Item::Values>;
  using Exprs = typename Item::Exprs;

  static void gather(const F& fetches, const GraphState& graph, std::vector<Port>& ports) {
    for (const auto& fetch : fetches) Item::gather(fetch, graph, ports);
  }

  static Values assemble(const F& fetches, AnyArray*& arrays) {
    Values values;
    values.reserve(std::size(fetches));
    for (const auto& fetch : fetches) values.push_back(Item::assemble(fetch, arrays));
    return values;
  }
};

/// An empty map like the given one, ordered or hashed, but of V's.
template <class V, template <class...> class Map, class Key, class... Rest>
auto remapped(const Map<Key, Rest...>& map) {
  if constexpr (requires { map.key_comp(); }) {
    return Map<Key, V, decltype(map.key_comp())>(map.key_comp());
  } else {
    return Map<Key, V, decltype(map.hash_function()), decltype(map.key_eq())>(map.size(), map.hash_function(),
                                                                              map.key_eq());
  }
}

template <Mapping F>
  requires Fetchable<typename F::mapped_type>
struct Fetching<F> {
  using Item = Fetching<typename F::mapped_type>;
  using Values = decltype(remapped<typename Item::Values>(std::declval<F>()));
  using Exprs = typename Item::Exprs;

  static void gather(const F& fetches, const GraphState& graph, std::vector<Port>& ports) {
    for (const auto& entry : fetches) Item::gather(entry.second, graph, ports);
  }

  static Values assemble(const F& fetches, AnyArray*& arrays) {
    Values values = remapped<typename Item::Values>(fetches);
    for (const auto& entry : fetches) values.emplace(entry.first, Item::assemble(entry.second, arrays));
    return values;
  }
};

/// Whether F can be fetched; if not, compilation fails with the reason.
template <class F>
constexpr bool check_fetchable() {
  static_assert(Fetchable<F>,
                "fuseflow: a fetch is a tensor, an operation or a name, or a tuple, list or map of fetches");
  return Fetchable<F>;
}

template <class F>
std::vector<Port> ports_of(const GraphState& graph, const F& fetches) {
  std::vector<Port> ports;
  Fetching<F>::gather(fetches, graph, ports);
  return ports;
}

template <class F>
Hints hints_for() {
  return hints_of<typename Fetching<F>::Exprs>();
}

/// The values of `count` fetches, which `run(arrays)` yields as a flat list.
template <class F, class Run>
Fetched<F> assemble_values(const F& fetches, [[maybe_unused]] std::size_t count, const Run& run) {
  if constexpr (SingleFetch<F>) {
    AnyArray array;
    AnyArray* next = &array;
    run(next);
    return Fetching<F>::assemble(fetches, next);
  } else {
    std::vector<AnyArray> arrays(count);
    AnyArray* next = arrays.data();
    run(next);
    return Fetching<F>::assemble(fetches, next);
  }
}

inline void check_not_empty(const GraphState& graph) {
  const Lock lock(graph.mutex);
  if (graph.nodes.empty()) {
    fail(Code::FailedPrecondition, "the session's graph is empty: add operations to it before a run");
  }
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Port resolve(const GraphState& graph, const Handle& element) {
  if (element.checked().graph.get() != &graph) {
    check_not_empty(graph);
    fail(Code::InvalidArgument, "'", element.port, "' is not in the session's graph");
  }
  return element.port;
}

FUSEFLOW_API Port resolve(const GraphState& graph, std::string_view name) {
  check_not_empty(graph);
  return graph.find_element(name, Code::InvalidArgument);
}

#endif

}  // namespace detail
}  // namespace fuseflow
