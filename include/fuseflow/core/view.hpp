// Views of memory that someone else owns, and the adapters that make them from containers.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "fuseflow/core/dtype.hpp"
#include "fuseflow/core/shape.hpp"
#include "fuseflow/core/slice.hpp"

namespace fuseflow {
namespace detail {

/// One integer for each axis, in no more room than the rank needs.
template <int Rank>
struct PerAxis {
  constexpr PerAxis() = default;
  constexpr explicit PerAxis(const Dims& dims) {
    for (int axis = 0; axis < Rank; ++axis) (*this)[axis] = dims[axis];
  }

  static constexpr int rank() { return Rank; }
  constexpr std::int64_t operator[](int axis) const { return values[static_cast<std::size_t>(axis)]; }
  constexpr std::int64_t& operator[](int axis) { return values[static_cast<std::size_t>(axis)]; }
  constexpr auto begin() const { return values.begin(); }
  constexpr auto end() const { return values.end(); }

  std::array<std::int64_t, Rank> values{};
};

template <class S>
using AxisValues = std::conditional_t<(S::rank < 0), Dims, PerAxis<greater_of(S::rank, 0)>>;

/// Tells a constructor that its caller has checked the arguments.
struct Unchecked {};

template <class S>
constexpr Dims checked_shape(const Dims& shape) {
  if (!shape.is_fully_defined()) fail(Code::InvalidArgument, "data needs a fully known shape, not ", shape);
  if (shape.num_elements() < 0) fail(Code::InvalidArgument, "shape ", shape, " has over 2^63 elements");
  if (!shape.is_compatible_with(S::dims)) {
    fail(Code::InvalidArgument, "expected shape ", S::dims, ", but got ", shape);
  }
  return shape;
}

/// The shape of a slice of data, with `layout` moved to match it.
inline Dims slice_layout(const Dims& shape, const SliceParameters& indices, Layout& layout) {
  const OpArguments args{{&shape, 1}, indices.values};
  const Inferred result = SliceRule::shape(args);
  if (!result.ok()) fail(Code::InvalidArgument, "cannot slice shape ", shape, ": ", result.problem);
  SliceRule::restride(args, layout);
  // Data with no elements may be a null pointer, which must not move.
  if (shape.num_elements() == 0) layout.offset = 0;
  return result.shape;
}

}  // namespace detail

/// Elements of type T, laid out with any strides. `T` is const for a read-only view.
template <Element T, ShapeType S = AnyShape>
class View {
  using AxisValues = detail::AxisValues<S>;

 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;
  using shape_type = S;

  /// Dense and row-major.
  constexpr View(T* data, const Dims& shape)
      : View(data, shape, detail::row_major_strides(detail::checked_shape<S>(shape))) {}

  /// Strides count elements, and may be negative or zero.
  constexpr View(T* data, const Dims& shape, const Dims& strides)
      : data_(data), extents_(detail::checked_shape<S>(shape)), strides_(strides) {
    if (strides.rank() != shape.rank()) {
      detail::fail(Code::InvalidArgument, "shape ", shape, " needs ", shape.rank(), " strides, but got ",
                   strides.rank());
    }
  }

  constexpr View(detail::Unchecked, T* data, const AxisValues& extents, const AxisValues& strides) noexcept
      : data_(data), extents_(extents), strides_(strides) {}

  constexpr View(detail::Unchecked, T* data, const AxisValues& extents) noexcept
      : data_(data), extents_(extents), strides_(extents) {
    std::uint64_t stride = 1;  // Unsigned, as a bad shape is only reported when the view is used.
    for (int axis = rank() - 1; axis >= 0; --axis) {
      strides_[axis] = static_cast<std::int64_t>(stride);
      stride *= static_cast<std::uint64_t>(extents[axis]);
    }
  }

  /// Adds const, or forgets some of the shape.
  template <class U, detail::Refines<S> Specific>
    requires(std::is_same_v<U, T> || std::is_same_v<const U, T>)
  constexpr View(const View<U, Specific>& other)
      : data_(other.data()), extents_(other.shape()), strides_(other.strides()) {}

  View(const View&) = default;

  /// Points the view elsewhere, and changes no element.
  View& operator=(const View&) & = default;

  template <class Y>
  void operator=(const Y& /*value*/) const&& {
    static_assert(detail::never<Y>,
                  "fuseflow: assigning to a view writes no element; pass the view to into as its output");
  }

  constexpr T* data() const noexcept { return data_; }
  constexpr int rank() const noexcept { return extents_.rank(); }
  constexpr Dims shape() const noexcept { return Dims(extents_); }
  constexpr Dims strides() const noexcept { return Dims(strides_); }
  constexpr std::int64_t extent(int axis) const noexcept { return extents_[axis]; }
  constexpr std::int64_t stride(int axis) const noexcept { return strides_[axis]; }

  constexpr std::int64_t size() const noexcept {
    std::int64_t count = 1;
    for (const std::int64_t extent : extents_) count *= extent;
    return count;
  }

  /// Whether the elements are dense and row-major.
  constexpr bool is_contiguous() const noexcept {
    std::int64_t stride = 1;
    for (int axis = rank() - 1; axis >= 0; --axis) {
      if (extents_[axis] != 1 && strides_[axis] != stride) return size() == 0;
      stride *= extents_[axis];
    }
    return true;
  }

  /// One element. Like `std::span`, it does not check the indices.
  template <std::integral... Index>
  constexpr T& operator()(Index... index) const noexcept {
    static_assert(S::rank < 0 || S::rank == int{sizeof...(Index)},
                  "fuseflow: give one index for each axis, or add ellipsis to get a slice");
    std::int64_t offset = 0;
    [[maybe_unused]] int axis = 0;
    ((offset += static_cast<std::int64_t>(index) * strides_[axis++]), ...);
    return data_[offset];
  }

  /// A view of some of the same elements, as NumPy's `x[...]` gives: `x(all, 0)`, `x(Slice{.step = -1})`.
  /// Throws Error if an integer is out of range or a step is 0.
  template <class... Indices>
    requires detail::Slicing<Indices...>
  auto operator()(const Indices&... indices) const {
    using Sliced = detail::SlicedShape<S, Indices...>;
    static_assert(Sliced::inferred.ok(),
                  "fuseflow: there are more indices than axes, or more than one ellipsis");
    detail::SliceParameters parameters;
    (parameters.add(indices), ...);
    detail::Layout layout{.strides = strides()};
    const Dims extents = detail::slice_layout(detail::checked_shape<S>(shape()), parameters, layout);
    return View<T, detail::ShapeFrom<Sliced>>(data_ + layout.offset, extents, layout.strides);
  }

  /// The only element.
  constexpr value_type item() const {
    if (size() != 1)
      detail::fail(Code::InvalidArgument, "item needs one element, but the shape is ", shape());
    return *data_;
  }

 private:
  T* data_;
  AxisValues extents_;
  AxisValues strides_;
};

/// A dense row-major view of `data`, given a value for each `dyn` extent: `view<dyn, 3>(data, rows)`.
template <std::int64_t... Extents, Element T, std::integral... Dynamic>
  requires(sizeof...(Extents) + sizeof...(Dynamic) > 0)
constexpr View<T, Shape<Extents...>> view(T* data, Dynamic... dynamic) noexcept {
  static_assert(sizeof...(Dynamic) == (std::size_t{Extents == dyn} + ... + 0),
                "fuseflow: view needs one argument for each dyn extent");
  [[maybe_unused]] const std::int64_t given[] = {static_cast<std::int64_t>(dynamic)..., 0};
  [[maybe_unused]] int next = 0;
  detail::PerAxis<sizeof...(Extents)> extents;
  extents.values = {(Extents == dyn ? given[next++] : Extents)...};
  return {detail::Unchecked{}, data, extents};
}

/// A view of one scalar. The reference keeps a C array, which is a container, from decaying to its first
/// element.
template <Element T>
constexpr View<T, Shape<>> view(T* const& data) noexcept {
  return {detail::Unchecked{}, data, detail::PerAxis<0>()};
}

/// Teaches fuseflow a container. A specialisation has `static auto view(auto& container)`, which
/// returns a View of its elements, and `static constexpr bool owns`: whether they die with it.
template <class Container>
struct ViewAdapter;

template <class T, class S>
struct ViewAdapter<View<T, S>> {
  static constexpr bool owns = false;
  static constexpr View<T, S> view(const View<T, S>& self) noexcept { return self; }
};

namespace detail {

template <class C>
using SpanOf = decltype(std::span(std::declval<C&>()));

template <class C>
inline constexpr bool is_span = false;
template <class T, std::size_t N>
inline constexpr bool is_span<std::span<T, N>> = true;

/// A one-dimensional standard container. Types with shapes of their own bring their own adapters.
template <class C>
concept FlatContainer = Element<typename SpanOf<C>::element_type> && !requires(C& c) { c.shape(); } &&
                        !requires(C& c) { c.rows(); };

}  // namespace detail

template <detail::FlatContainer Container>
struct ViewAdapter<Container> {
  static constexpr bool owns = !detail::is_span<Container>;

  static constexpr auto view(auto& container) noexcept {
    const std::span elements(container);
    if constexpr (decltype(elements)::extent == std::dynamic_extent) {
      return fuseflow::view<dyn>(elements.data(), elements.size());
    } else {
      return fuseflow::view<static_cast<std::int64_t>(decltype(elements)::extent)>(elements.data());
    }
  }
};

/// Anything whose elements fuseflow can use in place.
template <class C>
concept Viewable = requires(C& container) { ViewAdapter<std::remove_cvref_t<C>>::view(container); };

/// A view of a container's elements.
template <Viewable C>
constexpr auto view(C&& container) {
  using Adapter = ViewAdapter<std::remove_cvref_t<C>>;
  static_assert(std::is_lvalue_reference_v<C> || !Adapter::owns,
                "fuseflow: a view of a temporary container would dangle");
  return Adapter::view(container);
}

namespace detail {

template <class C>
using ViewOf = decltype(fuseflow::view(std::declval<C&>()));

/// A view with its dtype and shape erased. Whether it may be written is for its user to know.
struct RawView {
  RawView() = default;

  RawView(DType type, const void* first, const Dims& extents, const Dims& steps)
      : dtype(type),
        data(static_cast<std::byte*>(const_cast<void*>(first))),
        shape(extents),
        strides(steps) {}

  template <class T, class S>
  RawView(const View<T, S>& typed) : RawView(dtype_of<T>, typed.data(), typed.shape(), typed.strides()) {}

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }

  DType dtype{};
  std::byte* data = nullptr;
  Dims shape;
  Dims strides;
};

/// An element of any integer dtype. A uint64 past 2^63 comes out negative.
inline std::int64_t integer_at(const RawView& view, std::int64_t offset) {
  if (view.dtype == DType::Int32) return view.as<std::int32_t>()[offset];
  if (view.dtype == DType::Int64 || view.dtype == DType::UInt64) return view.as<std::int64_t>()[offset];
  if (view.dtype == DType::UInt32) return view.as<std::uint32_t>()[offset];
  if (view.dtype == DType::Int16) return view.as<std::int16_t>()[offset];
  if (view.dtype == DType::UInt16) return view.as<std::uint16_t>()[offset];
  return view.dtype == DType::Int8 ? view.as<std::int8_t>()[offset] : view.as<std::uint8_t>()[offset];
}

/// Writes elements of any integer dtype. False if one does not fit.
inline bool write_integers(const Dims& values, DType dtype, void* to) {
  const auto write = [&]<class T>(T /*kind*/) {
    for (int i = 0; i < values.rank(); ++i) {
      static_cast<T*>(to)[i] = static_cast<T>(values[i]);
      if (!fits<T>(values[i])) return false;
    }
    return true;
  };
  if (dtype == DType::Int32) return write(std::int32_t{});
  if (dtype == DType::Int64 || dtype == DType::UInt64) return write(std::int64_t{});
  if (dtype == DType::UInt32) return write(std::uint32_t{});
  if (dtype == DType::Int16) return write(std::int16_t{});
  if (dtype == DType::UInt16) return write(std::uint16_t{});
  return dtype == DType::Int8 ? write(std::int8_t{}) : dtype == DType::UInt8 && write(std::uint8_t{});
}

/// Calls `visit(offset)` with the offset of each element, in row-major order.
template <class Visit>
void for_each_offset(const Dims& shape, const Dims& strides, Visit&& visit) {
  Dims index = Dims::filled(shape.rank(), 0);
  std::int64_t offset = 0;
  for (std::int64_t left = shape.num_elements(); left > 0; --left) {
    visit(offset);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

}  // namespace detail
}  // namespace fuseflow
