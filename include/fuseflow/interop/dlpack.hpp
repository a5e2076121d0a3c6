// DLPack's tensors as views, and the other way round. Nothing is copied.
#pragma once

// Some standard headers do not survive these macros of <windows.h>.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "fuseflow/core/array.hpp"

#pragma pop_macro("max")
#pragma pop_macro("min")

namespace fuseflow {
namespace detail {

template <class T>
constexpr DLDataType dlpack_type() {
  static_assert(!Text<T>, "fuseflow: DLPack has no strings");
  constexpr int boolean = 6;  // kDLBool, which headers before 0.8 lack.
  const int code = std::is_same_v<T, bool>       ? boolean
                   : std::is_same_v<T, BFloat16> ? kDLBfloat
                   : ComplexNumber<T>            ? kDLComplex
                   : !Integer<T>                 ? kDLFloat
                   : std::is_signed_v<T>         ? kDLInt
                                                 : kDLUInt;
  return {static_cast<std::uint8_t>(code), 8 * sizeof(T), 1};
}

/// Whether a managed tensor is DLPack 1's, which has a version and flags.
template <class Managed>
concept Versioned = requires(Managed tensor) { tensor.version.major; };

inline constexpr std::uint64_t dlpack_read_only = 1;

/// What a managed tensor keeps alive: its shape and strides, and its container if that was a temporary.
template <class Managed, class Container>
struct Export {
  explicit Export(Container&& given) : container(std::forward<Container>(given)) {}

  Container container;
  Managed managed{};
  std::int64_t shape[max_rank] = {};
  std::int64_t strides[max_rank] = {};
};

}  // namespace detail

/// A view of a tensor in the CPU's memory. Throws unless it has the dtype T and a shape that suits S.
template <Element T, ShapeType S = AnyShape>
View<T, S> from_dlpack(const DLTensor& tensor) {
  using detail::fail;
  constexpr DLDataType wanted = detail::dlpack_type<std::remove_const_t<T>>();
  const DLDataType& type = tensor.dtype;
  if (const auto device = tensor.device.device_type; device != kDLCPU && device != kDLCUDAHost)
    fail(Code::InvalidArgument, "from_dlpack needs the CPU's memory, but the device type is ", int{device});
  if (type.code != wanted.code || type.bits != wanted.bits || type.lanes != 1) {
    fail(Code::InvalidArgument, "from_dlpack expected ", dtype_of<T>, ", but the dtype has code ",
         int{type.code}, ", bits ", int{type.bits}, " and lanes ", int{type.lanes});
  }
  if (tensor.ndim < 0 || tensor.ndim > max_rank || (tensor.ndim > 0 && tensor.shape == nullptr))
    fail(Code::InvalidArgument, "from_dlpack needs a shape of at most ", max_rank, " axes, but ndim is ",
         tensor.ndim);

  Dims shape;
  Dims strides;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    shape.push_back(tensor.shape[axis]);
    if (tensor.strides != nullptr) strides.push_back(tensor.strides[axis]);
  }
  const bool is_empty = detail::checked_shape<S>(shape).num_elements() == 0;
  std::byte* const first = is_empty || tensor.data == nullptr
                               ? nullptr
                               : static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  if (!is_empty && (first == nullptr || reinterpret_cast<std::uintptr_t>(first) % alignof(T) != 0))
    fail(Code::InvalidArgument, "from_dlpack needs data that is not null, and is aligned for ", dtype_of<T>);
  return {reinterpret_cast<T*>(first), shape,
          tensor.strides != nullptr ? strides : detail::row_major_strides(shape)};
}

/// The same for a DLManagedTensor or a DLManagedTensorVersioned, which stays the caller's to delete. T must
/// be const for one that is read-only.
template <Element T, ShapeType S = AnyShape, class Managed>
  requires requires(Managed tensor) { tensor.dl_tensor; }
View<T, S> from_dlpack(const Managed& managed) {
  if constexpr (detail::Versioned<Managed>) {
    if (managed.version.major != 1)
      detail::fail(Code::InvalidArgument, "from_dlpack knows DLPack 1, but got version ",
                   managed.version.major);
    if (!std::is_const_v<T> && (managed.flags & detail::dlpack_read_only) != 0)
      detail::fail(Code::InvalidArgument, "the tensor is read-only, so from_dlpack needs a const dtype");
  }
  return fuseflow::from_dlpack<T, S>(managed.dl_tensor);
}

/// A new DLManagedTensor, or `to_dlpack<DLManagedTensorVersioned>`, whose consumer calls its `deleter`. It
/// takes over a temporary container, and refers to the elements of any other.
template <class Managed = DLManagedTensor, Viewable C>
[[nodiscard]] Managed* to_dlpack(C&& container) {
  using Owner = detail::Export<Managed, C>;
  auto owner = std::make_unique<Owner>(std::forward<C>(container));
  const auto elements = fuseflow::view(owner->container);
  using T = dtype_t<decltype(elements)>;
  constexpr bool is_read_only = std::is_const_v<typename decltype(elements)::element_type>;
  static_assert(!is_read_only || detail::Versioned<Managed>,
                "fuseflow: only a DLManagedTensorVersioned can say that its elements are read-only");
  for (int axis = 0; axis < elements.rank(); ++axis) {
    owner->shape[axis] = elements.extent(axis);
    owner->strides[axis] = elements.stride(axis);
  }
  Managed& managed = owner->managed;
  managed.dl_tensor = {const_cast<T*>(elements.data()),
                       {kDLCPU, 0},
                       elements.rank(),
                       detail::dlpack_type<T>(),
                       owner->shape,
                       owner->strides,
                       0};
  if constexpr (detail::Versioned<Managed>) {
    managed.version = {1, 0};
    managed.flags = is_read_only ? detail::dlpack_read_only : 0;
  }
  managed.deleter = [](Managed* self) { delete static_cast<Owner*>(self->manager_ctx); };
  managed.manager_ctx = owner.release();
  return &managed;
}

}  // namespace fuseflow
