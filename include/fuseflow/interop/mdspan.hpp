// std::mdspan as a view, and the other way round, where the standard library has it. Nothing is copied.
#pragma once

#include <version>

#if defined(__cpp_lib_mdspan)

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include <array>
#include <cstddef>
#include <cstdint>
#include <mdspan>
#include <type_traits>
#include <utility>

#include "fuseflow/core/array.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")

namespace fuseflow {

/// Static extents stay static.
template <Element T, class Index, std::size_t... Extents, class Layout>
  requires(Layout::template mapping<std::extents<Index, Extents...>>::is_always_strided())
struct ViewAdapter<std::mdspan<T, std::extents<Index, Extents...>, Layout>> {
  static constexpr bool owns = false;

  static auto view(const auto& span) {
    using S = Shape<(Extents == std::dynamic_extent ? dyn : static_cast<std::int64_t>(Extents))...>;
    detail::PerAxis<S::rank> extents;
    detail::PerAxis<S::rank> strides;
    if constexpr (S::rank > 0) {
      for (int axis = 0; axis < S::rank; ++axis) {
        extents[axis] = static_cast<std::int64_t>(span.extent(static_cast<std::size_t>(axis)));
        strides[axis] = static_cast<std::int64_t>(span.stride(static_cast<std::size_t>(axis)));
      }
    }
    T* const first = span.data_handle() + (span.empty() ? 0 : span.mapping()((void(Extents), Index{0})...));
    return View<T, S>(detail::Unchecked{}, first, extents, strides);
  }
};

namespace detail {

template <class T, std::int64_t... Extents>
auto mdspan_of(const View<T, Shape<Extents...>>& view) {
  using Sizes =
      std::extents<std::ptrdiff_t, (Extents == dyn ? std::dynamic_extent : std::size_t(Extents))...>;
  std::array<std::ptrdiff_t, sizeof...(Extents)> extents{};
  std::array<std::ptrdiff_t, sizeof...(Extents)> strides{};
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    extents[axis] = view.extent(static_cast<int>(axis));
    strides[axis] = extents[axis] > 1 && view.size() > 0 ? view.stride(static_cast<int>(axis)) : 1;
  }
  // An mdspan's axes must nest: each steps over all the finer ones. Those with no step to take go outermost.
  std::ptrdiff_t reach = 1;
  for (std::array<bool, sizeof...(Extents)> is_placed{};;) {
    const auto rank_of = [&](std::size_t axis) { return std::pair(extents[axis] < 2, strides[axis]); };
    std::size_t finest = extents.size();
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      if (!is_placed[axis] && (finest == extents.size() || rank_of(axis) < rank_of(finest))) finest = axis;
    }
    if (finest == extents.size()) break;
    is_placed[finest] = true;
    if (extents[finest] < 2 || view.size() == 0) strides[finest] = reach;
    if (strides[finest] < reach) {
      fail(Code::InvalidArgument, "as_mdspan needs positive strides that nest, but shape ", view.shape(),
           " has strides ", view.strides());
    }
    reach = strides[finest] * greater_of<std::ptrdiff_t>(extents[finest], 1);
  }
  return std::mdspan(view.data(), std::layout_stride::mapping<Sizes>(Sizes(extents), strides));
}

}  // namespace detail

/// The elements of an array, view or container, with `std::layout_stride`. Throws if a stride is not
/// positive, or if elements overlap.
template <Viewable C>
auto as_mdspan(C&& container) {
  const auto elements = fuseflow::view(std::forward<C>(container));
  static_assert(shape_t<decltype(elements)>::rank >= 0, "fuseflow: an mdspan needs its rank in its type");
  return detail::mdspan_of(elements);
}

}  // namespace fuseflow

#endif
