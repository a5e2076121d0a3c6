// Eigen's tensors and matrices as views, and views as Eigen's tensors. Nothing is copied.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "fuseflow/core/array.hpp"
#include "fuseflow/kernel/eigen.hpp"

namespace fuseflow {
namespace detail {

/// A matrix, an array, or any expression of those.
template <class C>
concept EigenDenseExpression = requires {
  C::IsVectorAtCompileTime;
} && std::derived_from<C, Eigen::DenseBase<std::remove_cvref_t<decltype(std::declval<C&>().derived())>>>;

/// One whose elements lie in memory at fixed strides, such as a map or a block.
template <class C>
concept EigenDense =
    EigenDenseExpression<C> && (int{C::Flags} & Eigen::DirectAccessBit) != 0 && Element<typename C::Scalar>;

template <class C>
inline constexpr bool eigen_dense_owns =
    std::derived_from<C, Eigen::PlainObjectBase<typename C::PlainObject>>;

/// It holds a copy of an argument that does not have its layout.
template <class Plain, int Options, class Stride>
inline constexpr bool eigen_dense_owns<Eigen::Ref<const Plain, Options, Stride>> = true;

constexpr std::int64_t eigen_extent(int extent) { return extent == Eigen::Dynamic ? dyn : extent; }

/// What is a vector at compile time has rank 1, and the rest rank 2.
template <class Dense>
using EigenDenseShape =
    std::conditional_t<Dense::IsVectorAtCompileTime, Shape<eigen_extent(Dense::SizeAtCompileTime)>,
                       Shape<eigen_extent(Dense::RowsAtCompileTime), eigen_extent(Dense::ColsAtCompileTime)>>;

template <class S, bool IsRowMajor, bool Owns>
struct EigenTensorAdapter {
  using StaticShape = S;
  static constexpr bool row_major = IsRowMajor;
  static constexpr bool owns = Owns;

  static auto view(auto& tensor) noexcept {
    PerAxis<S::rank> extents;
    PerAxis<S::rank> strides;
    if constexpr (S::rank > 0) {
      std::int64_t stride = 1;
      for (int step = 0; step < S::rank; ++step) {
        const int axis = IsRowMajor ? S::rank - 1 - step : step;
        extents[axis] = S::dims[axis] == dyn ? tensor.dimension(axis) : S::dims[axis];
        strides[axis] = stride;
        stride *= extents[axis];
      }
    }
    return View<std::remove_pointer_t<decltype(tensor.data())>, S>(Unchecked{}, tensor.data(), extents,
                                                                   strides);
  }
};

}  // namespace detail

template <detail::EigenDense Dense>
struct ViewAdapter<Dense> {
  static constexpr bool owns = detail::eigen_dense_owns<Dense>;

  static auto view(auto& dense) noexcept {
    using T = std::remove_pointer_t<decltype(dense.data())>;
    using S = detail::EigenDenseShape<Dense>;
    if constexpr (S::rank == 1) {
      return strided<T, S>(dense.data(), {dense.size()}, {dense.innerStride()});
    } else {
      return strided<T, S>(dense.data(), {dense.rows(), dense.cols()},
                           {dense.rowStride(), dense.colStride()});
    }
  }

 private:
  template <class T, class S>
  static View<T, S> strided(T* data, const std::array<std::int64_t, S::rank>& extents,
                            const std::array<std::int64_t, S::rank>& strides) noexcept {
    detail::PerAxis<S::rank> sizes, steps;
    sizes.values = extents;
    steps.values = strides;
    return {detail::Unchecked{}, data, sizes, steps};
  }
};

template <Element T, int Rank, int Options, class Index>
struct ViewAdapter<Eigen::Tensor<T, Rank, Options, Index>>
    : detail::EigenTensorAdapter<detail::DynamicShape<Rank>, (Options & Eigen::RowMajor) != 0, true> {};

template <Element T, std::ptrdiff_t... Extents, int Options, class Index>
struct ViewAdapter<Eigen::TensorFixedSize<T, Eigen::Sizes<Extents...>, Options, Index>>
    : detail::EigenTensorAdapter<Shape<Extents...>, (Options & Eigen::RowMajor) != 0, true> {};

template <class Plain, int Options, template <class> class Pointer>
  requires Element<typename Plain::Scalar>
struct ViewAdapter<Eigen::TensorMap<Plain, Options, Pointer>>
    : detail::EigenTensorAdapter<typename ViewAdapter<std::remove_const_t<Plain>>::StaticShape,
                                 ViewAdapter<std::remove_const_t<Plain>>::row_major, false> {};

/// The elements of an array, view or container as a row-major `Eigen::TensorMap`. Give `Rank` where the type
/// does not know it. Throws unless they are dense and row-major, since a TensorMap has no strides.
template <int Rank = -1, Viewable C>
auto as_eigen(C&& container) {
  const auto elements = fuseflow::view(std::forward<C>(container));
  using Elements = decltype(elements);
  constexpr int known_rank = shape_t<Elements>::rank;
  static_assert(Rank >= 0 || known_rank >= 0,
                "fuseflow: the rank is not in the type; write as_eigen<Rank>(x)");
  static_assert(Rank < 0 || known_rank < 0 || Rank == known_rank,
                "fuseflow: as_eigen cannot change the rank");
  constexpr int rank = detail::greater_of(detail::greater_of(Rank, known_rank), 0);
  if (elements.rank() != rank) {
    detail::fail(Code::InvalidArgument, "as_eigen expected rank ", rank, ", but the shape is ",
                 elements.shape());
  }
  if (!elements.is_contiguous()) {
    detail::fail(Code::InvalidArgument, "as_eigen needs dense row-major elements, but shape ",
                 elements.shape(), " has strides ", elements.strides());
  }
  using Plain = Eigen::Tensor<dtype_t<Elements>, rank, Eigen::RowMajor>;
  using Map = Eigen::TensorMap<
      std::conditional_t<std::is_const_v<typename Elements::element_type>, const Plain, Plain>>;
  return [&]<int... Axis>(std::integer_sequence<int, Axis...>) {
    return Map(elements.data(), static_cast<Eigen::Index>(elements.extent(Axis))...);
  }(std::make_integer_sequence<int, rank>{});
}

}  // namespace fuseflow
