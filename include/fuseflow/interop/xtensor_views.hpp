// xtensor's containers and strided views as views, and the other way round. Nothing is copied.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#if __has_include(<xtensor/containers/xarray.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xfixed.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/views/xstrided_view.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xfixed.hpp>
#include <xtensor/xstrided_view.hpp>
#include <xtensor/xtensor.hpp>
#include <xtensor/xview.hpp>
#endif

#include "fuseflow/core/array.hpp"

namespace fuseflow {
namespace detail {

/// An xtensor expression whose elements lie in memory at fixed strides.
template <class C>
concept XtensorStrided = std::derived_from<C, xt::xexpression<C>> && requires(C& c) {
  c.strides();
  requires Element<std::remove_pointer_t<decltype(c.data() + c.data_offset())>>;
};

/// Whether the elements die with a C. Views and adaptors hold a reference to an lvalue, and a temporary
/// itself.
template <class C>
inline constexpr bool xtensor_owns = !std::is_reference_v<C>;
template <class C>
inline constexpr bool xtensor_owns<const C> = xtensor_owns<C>;
template <class Pointer, class Allocator>
inline constexpr bool xtensor_owns<xt::xbuffer_adaptor<Pointer, xt::no_ownership, Allocator>> = false;
template <class Held, xt::layout_type Order, class Extents, class Tag>
inline constexpr bool xtensor_owns<xt::xarray_adaptor<Held, Order, Extents, Tag>> = xtensor_owns<Held>;
template <class Held, std::size_t Rank, xt::layout_type Order, class Tag>
inline constexpr bool xtensor_owns<xt::xtensor_adaptor<Held, Rank, Order, Tag>> = xtensor_owns<Held>;
template <class Held, class Extents, xt::layout_type Order, bool Sharable, class Tag>
inline constexpr bool xtensor_owns<xt::xfixed_adaptor<Held, Extents, Order, Sharable, Tag>> =
    xtensor_owns<Held>;
template <class Held, class... Slices>
inline constexpr bool xtensor_owns<xt::xview<Held, Slices...>> = xtensor_owns<Held>;
template <class Held, class Extents, xt::layout_type Order, class Storage>
inline constexpr bool xtensor_owns<xt::xstrided_view<Held, Extents, Order, Storage>> = xtensor_owns<Held>;

template <class Extents>
struct XtensorShape : std::type_identity<AnyShape> {};
template <class Index, std::size_t Rank>
struct XtensorShape<std::array<Index, Rank>> : std::type_identity<DynamicShape<static_cast<int>(Rank)>> {};
template <std::size_t... Extents>
struct XtensorShape<xt::fixed_shape<Extents...>>
    : std::type_identity<Shape<static_cast<std::int64_t>(Extents)...>> {};

/// One of xtensor's lists of an Index for each axis.
template <class Index, class S>
auto xtensor_list(const Dims& values) {
  std::conditional_t<(S::rank < 0), xt::svector<Index>, std::array<Index, greater_of(S::rank, 0)>> list{};
  if constexpr (S::rank < 0) list.resize(static_cast<std::size_t>(values.rank()));
  int axis = 0;
  for (Index& entry : list) entry = static_cast<Index>(values[axis++]);
  return list;
}

template <class C>
inline constexpr bool is_array = false;
template <class T, class S>
inline constexpr bool is_array<Array<T, S>> = true;

template <class T, class S>
auto xtensor_view(const View<T, S>& view) {
  Dims strides = view.strides();
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.extent(axis) == 1 || view.size() == 0) strides[axis] = 0;  // That is how xtensor broadcasts.
    (strides[axis] < 0 ? lowest : highest) += strides[axis] * (view.extent(axis) - 1);
  }
  const std::array span{static_cast<std::size_t>(view.size() == 0 ? 0 : highest - lowest + 1)};
  return xt::strided_view(xt::adapt(view.data() + lowest, span[0], xt::no_ownership{}, span),
                          xtensor_list<std::size_t, S>(view.shape()),
                          xtensor_list<std::ptrdiff_t, S>(strides), static_cast<std::size_t>(-lowest),
                          xt::layout_type::dynamic);
}

}  // namespace detail

template <detail::XtensorStrided Expression>
struct ViewAdapter<Expression> {
  static constexpr bool owns = detail::xtensor_owns<Expression>;

  static auto view(auto& expression) {
    using S = typename detail::XtensorShape<typename Expression::shape_type>::type;
    auto* first = expression.data() + expression.data_offset();
    Dims shape;
    Dims strides;
    for (const auto extent : expression.shape()) shape.push_back(static_cast<std::int64_t>(extent));
    for (const auto stride : expression.strides()) strides.push_back(static_cast<std::int64_t>(stride));
    return View<std::remove_pointer_t<decltype(first)>, S>(
        detail::Unchecked{}, first, detail::AxisValues<S>(shape), detail::AxisValues<S>(strides));
  }
};

/// The elements of an Array as an xtensor adaptor, or those of a view or container as a strided view.
template <Viewable C>
auto as_xtensor(C&& container) {
  const auto elements = fuseflow::view(std::forward<C>(container));
  if constexpr (detail::is_array<std::remove_cvref_t<C>>) {
    return xt::adapt<xt::layout_type::row_major>(
        elements.data(), static_cast<std::size_t>(elements.size()), xt::no_ownership{},
        detail::xtensor_list<std::size_t, shape_t<C>>(elements.shape()));
  } else {
    return detail::xtensor_view(elements);
  }
}

}  // namespace fuseflow
