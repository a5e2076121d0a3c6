// Tensors that a run feeds, and shapes that a run checks.
#pragma once

#include <string_view>

#include "fuseflow/graph/builder.hpp"
#include "fuseflow/ops/array.hpp"

namespace fuseflow {

struct PlaceholderOptions {
  std::string_view name = {};
  Dims shape = Dims::unknown();  ///< What is known at run time, beyond the type's shape.
};

namespace detail {

inline constexpr OpDef placeholder_def{.type = "Placeholder", .kind = OpKind::Input, .signature = "-> dtype"};

/// Its shape is declared, and may be less specific than the default's.
struct PlaceholderWithDefaultOp : IdentityOp {
  static constexpr std::string_view type = "PlaceholderWithDefault";
  static constexpr std::string_view signature = "dtype -> dtype";
  static constexpr ForwardTraits forward_traits{.is_placeholder = true};
};

struct EnsureShapeOp : IdentityOp {
  static constexpr std::string_view type = "EnsureShape";
};

/// All that a type and a run-time argument say of a shape. Throws if they disagree.
FUSEFLOW_API Dims declared_shape(std::string_view owner, const Dims& given, const Dims& type_shape);

FUSEFLOW_API Handle add_placeholder(DType dtype, const Dims& type_shape, const PlaceholderOptions& options);

/// Passes `x` on, with a "shape" attribute that it must fit.
FUSEFLOW_API Handle add_shape_check(const TypedOp& op, const AnyTensor& x, const Dims& shape,
                                    std::string_view name);

FUSEFLOW_API Handle add_placeholder_with_default(const TypedOp& op, const AnyTensor& fallback,
                                                 const Dims& type_shape, const PlaceholderOptions& options);

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API Dims declared_shape(std::string_view owner, const Dims& given, const Dims& type_shape) {
  check_extents(owner, given);
  if (!given.is_compatible_with(type_shape)) {
    fail(Code::InvalidArgument, "'", owner, "': expected shape ", type_shape, ", but got ", given);
  }
  return merged(given, type_shape);
}

[[gnu::cold]] FUSEFLOW_API Handle add_placeholder(DType dtype, const Dims& type_shape,
                                                  const PlaceholderOptions& options) {
  const Naming naming{options.name, placeholder_def.type};
  const Dims shape = declared_shape(naming.chosen(), options.shape, type_shape);
  return add_source(default_graph(), placeholder_def, naming, {dtype, shape}, {{"shape", shape}});
}

FUSEFLOW_API Handle add_shape_check(const TypedOp& op, const AnyTensor& x, const Dims& shape,
                                    std::string_view name) {
  const Naming naming{name, op.implementation.def->type};
  check_extents(naming.chosen(), shape);
  const OpInput input = op_input(x);
  const AttrMap attrs{{"shape", shape}};
  return add_op(
      {.op = op, .naming = naming, .operands = {&input, 1}, .static_shape = shape, .attrs = &attrs});
}

FUSEFLOW_API Handle add_placeholder_with_default(const TypedOp& op, const AnyTensor& fallback,
                                                 const Dims& type_shape, const PlaceholderOptions& options) {
  const Lock lock(state_of(fallback)->mutex);
  const Naming naming{options.name, PlaceholderWithDefaultOp::type};
  const Dims shape = declared_shape(naming.chosen(), options.shape, type_shape);
  Handle result = add_shape_check(op, fallback, shape, options.name);
  type_of(result.port).shape = shape;
  return result;
}

#endif

}  // namespace detail

/// A tensor that must be fed to any run that needs it.
template <Element T, ShapeType S = AnyShape>
Tensor<T, S> placeholder(const PlaceholderOptions& options = {}) {
  return {detail::Unchecked{}, detail::add_placeholder(dtype_of<T>, S::dims, options)};
}

/// `fallback` unless it is fed. A feed must fit S, which by default is the shape of `fallback`'s type.
template <class S = void, class T, class Given>
auto placeholder_with_default(const Tensor<T, Given>& fallback, const PlaceholderOptions& options = {}) {
  using Declared = std::conditional_t<std::is_void_v<S>, Given, S>;
  static_assert(detail::CompatibleShapes<Given, Declared>, "fuseflow: the default does not have this shape");
  const auto& op = detail::typed_op<detail::Signature<detail::PlaceholderWithDefaultOp, T, T>>;
  return Tensor<T, Declared>(detail::Unchecked{},
                             add_placeholder_with_default(op, fallback, Declared::dims, options));
}

/// `x`, with the shape S in its type. What the graph cannot check now, each run does.
template <ShapeType S, class T, class Given>
Tensor<T, S> ensure_shape(const Tensor<T, Given>& x, OpOptions options = {}) {
  static_assert(detail::CompatibleShapes<Given, S>, "fuseflow: the tensor cannot have this shape");
  const auto& op = detail::typed_op<detail::Signature<detail::EnsureShapeOp, T, T>>;
  return {detail::Unchecked{}, add_shape_check(op, x, S::dims, options.name)};
}

/// With a shape given at run time, which refines only the graph.
template <class T, class S>
Tensor<T, S> ensure_shape(const Tensor<T, S>& x, const Dims& shape, OpOptions options = {}) {
  const auto& op = detail::typed_op<detail::Signature<detail::EnsureShapeOp, T, T>>;
  return {detail::Unchecked{}, add_shape_check(op, x, shape, options.name)};
}

}  // namespace fuseflow
