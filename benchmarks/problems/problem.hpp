// A problem is a formula, as one generic lambda for both `fuse` and graph tensors, with its dtype and the
// static shapes of its operands. Extents are `dyn` unless the formula depends on them.
#pragma once

#include <fuseflow/fuse.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "harness/trial.hpp"

namespace bench {

namespace ff = fuseflow;
using ff::dyn;

using Scalar = ff::Shape<>;
using Vector = ff::Shape<dyn>;
using Matrix = ff::Shape<dyn, dyn>;

template <class... Items>
struct List {};

template <class T, class InputShapes, class OutputShapes>
struct Problem {
  using Element = T;
  using Inputs = InputShapes;
  using Outputs = OutputShapes;
};

template <class T, std::int64_t... StaticExtents>
auto view_of(Buffer& buffer, ff::Shape<StaticExtents...>) {
  const std::array<std::int64_t, sizeof...(StaticExtents)> known{StaticExtents...};
  std::array<std::int64_t, (0 + ... + (StaticExtents == dyn))> unknown{};
  auto next = unknown.begin();
  for (std::size_t axis = 0; axis != known.size(); ++axis) {
    if (known[axis] == dyn) *next++ = buffer.extents().at(axis);
  }
  T* data = buffer.data<std::remove_const_t<T>>();
  return std::apply([data](auto... extents) { return ff::view<StaticExtents...>(data, extents...); },
                    unknown);
}

template <class T, class... Shapes>
auto views_of(std::span<Buffer> buffers, List<Shapes...>) {
  auto next = buffers.begin();
  return std::tuple{view_of<T>(*next++, Shapes{})...};  // braces evaluate in order
}

// Times `function.into(outputs, inputs...)` on the trial's buffers.
template <class P>
void run_into(const Trial& trial, auto&& function) {
  auto inputs = views_of<const typename P::Element>(trial.inputs, typename P::Inputs{});
  auto outputs = views_of<typename P::Element>(trial.outputs, typename P::Outputs{});
  const auto destination = [](auto&... views) {
    if constexpr (sizeof...(views) == 1) {
      return (views, ...);
    } else {
      return std::tie(views...);
    }
  };
  auto into = std::apply(destination, outputs);
  trial.run(
      [&] { std::apply([&](const auto&... views) { function.into(into, views...).check(); }, inputs); });
}

}  // namespace bench
