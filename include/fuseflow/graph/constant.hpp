// Tensors whose values are part of the graph. All of these add to the default graph.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fuseflow/graph/builder.hpp"
#include "fuseflow/ops/array.hpp"

namespace fuseflow {
namespace detail {

/// A Const that holds a copy of `values`.
FUSEFLOW_API Handle add_copy(const RawView& values, std::string_view name);

/// `shape` filled with the element at `value`: one Const if that is small, or else a Fill.
FUSEFLOW_API Handle add_filled(const TypedOp& fill, const void* value, const Dims& shape, Naming naming);

/// Throws unless `shape` is fully known and fits `type_shape`.
FUSEFLOW_API void check_full_shape(std::string_view owner, const Dims& shape, const Dims& type_shape);

template <class S>
concept FullShape = ShapeType<S> && S::dims.is_fully_defined();

/// Overloads that take a Dims ask for this, as g++ 12 would otherwise read `{.name = "x"}` as one.
template <class S>
concept OpenShape = ShapeType<S> && !FullShape<S>;

template <class T, std::size_t... Extents>
auto dense_constant(const void* data, OpOptions options) {
  using S = Shape<static_cast<std::int64_t>(Extents)...>;
  const RawView values(dtype_of<T>, data, S::dims, row_major_strides(S::dims));
  return Tensor<T, S>(Unchecked{}, add_copy(values, options.name));
}

template <class T, class S>
Tensor<T, S> filled(T value, const Dims& shape, Naming naming) {
  check_full_shape(naming.chosen(), shape, S::dims);
  return {Unchecked{}, add_filled(typed_op<Signature<FillOp, T, T>>, &value, shape, naming)};
}

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Handle add_copy(const RawView& values, std::string_view name) {
  return add_constant(default_graph(), {name, const_def.type}, copy_of(values));
}

FUSEFLOW_API Handle add_filled(const TypedOp& fill, const void* value, const Dims& shape, Naming naming) {
  constexpr std::int64_t fewest_to_fill = 1000;
  if (shape.num_elements() < fewest_to_fill) {
    return add_copy({fill.result, value, shape, Dims::filled(shape.rank(), 0)}, naming.chosen());
  }
  const OpInput input{.literal = value, .literal_dtype = fill.result, .literal_name = const_def.type};
  return add_op({fill, naming, {&input, 1}, {&shape, 1}});
}

FUSEFLOW_API void check_full_shape(std::string_view owner, const Dims& shape, const Dims& type_shape) {
  if (shape.num_elements() < 0) {
    fail(Code::InvalidArgument, "'", owner, "' needs a fully known shape of under 2^63 elements, but got ",
         shape);
  }
  if (!shape.is_compatible_with(type_shape)) {
    fail(Code::InvalidArgument, "'", owner, "': expected shape ", type_shape, ", but got ", shape);
  }
}

#endif

}  // namespace detail

/// A scalar. `constant(1.5)` has C++'s type, double; `constant<float>(1.5)` says otherwise.
template <class T = void, class L>
  requires(detail::Scalar<L> || detail::Narrow<L> || detail::ComplexNumber<L>)
auto constant(L value, OpOptions options = {}) {
  using Chosen = std::conditional_t<std::is_void_v<T>, L, T>;
  static_assert(Element<Chosen>, "fuseflow: no dtype is this type; choose one with constant<T>()");
  static_assert(detail::Adopts<L, Chosen>,
                "fuseflow: a literal of this kind cannot adopt the tensor's dtype");
  if constexpr (Element<Chosen>) {
    const Chosen element = detail::adopted<Chosen>(value);
    return detail::dense_constant<Chosen>(&element, options);
  }
}

/// A string.
inline Tensor<std::string_view, Shape<>> constant(std::string_view value, OpOptions options = {}) {
  return detail::dense_constant<std::string_view>(&value, options);
}

/// From braces up to four deep, which give the type its shape: `constant({1.f, 2.f, 3.f})` has Shape<3>.
template <Element T, std::size_t A>
auto constant(const T (&values)[A], OpOptions options = {}) {
  return detail::dense_constant<T, A>(values, options);
}

template <Element T, std::size_t A, std::size_t B>
auto constant(const T (&values)[A][B], OpOptions options = {}) {
  return detail::dense_constant<T, A, B>(values, options);
}

template <Element T, std::size_t A, std::size_t B, std::size_t C>
auto constant(const T (&values)[A][B][C], OpOptions options = {}) {
  return detail::dense_constant<T, A, B, C>(values, options);
}

template <Element T, std::size_t A, std::size_t B, std::size_t C, std::size_t D>
auto constant(const T (&values)[A][B][C][D], OpOptions options = {}) {
  return detail::dense_constant<T, A, B, C, D>(values, options);
}

/// A copy of a container or a view.
template <class T = void, Viewable C>
  requires(!std::is_array_v<C>)
auto constant(const C& container, OpOptions options = {}) {
  using Values = detail::ViewOf<const C>;
  static_assert(std::is_void_v<T> || std::is_same_v<T, dtype_t<Values>>,
                "fuseflow: the container has another dtype; convert the constant with cast<T>()");
  return Tensor<dtype_t<Values>, shape_t<Values>>(detail::Unchecked{},
                                                  detail::add_copy(fuseflow::view(container), options.name));
}

template <std::same_as<AnyArray> A>
AnyTensor constant(A array, OpOptions options = {}) {
  return AnyTensor(add_constant(detail::default_graph(), {options.name, "Const"}, std::move(array)));
}

/// A tensor of zeros, of shape S.
template <Element T, detail::FullShape S>
Tensor<T, S> zeros(OpOptions options = {}) {
  return detail::filled<T, S>(T(0), S::dims, {options.name, "zeros"});
}

/// With a shape given at run time, which must fit S.
template <Element T, detail::OpenShape S = AnyShape>
Tensor<T, S> zeros(const Dims& shape, OpOptions options = {}) {
  return detail::filled<T, S>(T(0), shape, {options.name, "zeros"});
}

/// A tensor of ones, of shape S.
template <Element T, detail::FullShape S>
Tensor<T, S> ones(OpOptions options = {}) {
  return detail::filled<T, S>(T(1), S::dims, {options.name, "ones"});
}

template <Element T, detail::OpenShape S = AnyShape>
Tensor<T, S> ones(const Dims& shape, OpOptions options = {}) {
  return detail::filled<T, S>(T(1), shape, {options.name, "ones"});
}

}  // namespace fuseflow
