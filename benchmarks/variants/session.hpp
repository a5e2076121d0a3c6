// A problem through a Session's callable: with the expression's type, and with that type erased.
#pragma once

#include <fuseflow/fuseflow.hpp>

#include <string_view>
#include <tuple>

#include "problems/problem.hpp"

namespace bench {

template <class T, class... Shapes>
auto placeholders(List<Shapes...>) {
  return std::tuple{ff::placeholder<T, Shapes>()...};
}

// A plain Tensor offers the planner no program, as with a graph that was imported or built in a loop.
template <class Expression>
auto erase_type(const Expression& expression) {
  return ff::Tensor<ff::dtype_t<Expression>, ff::shape_t<Expression>>(expression);
}

template <class... Expressions>
auto erase_type(const std::tuple<Expressions...>& expressions) {
  return std::apply([](const auto&... each) { return std::tuple{erase_type(each)...}; }, expressions);
}

template <class P>
void through_callable(const Trial& trial, auto to_fetches, std::string_view device = {}) {
  ff::Graph graph;
  auto in_graph = graph.as_default();
  auto inputs = placeholders<typename P::Element>(typename P::Inputs{});
  auto fetches = to_fetches(std::apply(P::formula, inputs));
  ff::Session session(graph, {.threads = 1, .device = device});
  run_into<P>(trial, session.make_callable(fetches, inputs));
}

template <class P>
void typed(const Trial& trial) {
  through_callable<P>(trial, [](const auto& results) { return results; });
}

template <class P>
void erased_on(const Trial& trial, std::string_view device) {
  through_callable<P>(trial, [](const auto& results) { return erase_type(results); }, device);
}

template <class P>
void erased(const Trial& trial) {
  erased_on<P>(trial, {});
}

template <class... Ps>
Registration session_variants(List<Ps...>) {
  return {Variant{"typed", Ps::name, typed<Ps>}..., Variant{"erased", Ps::name, erased<Ps>}...};
}

}  // namespace bench
