// Dense row-major arrays that own their elements.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "fuseflow/core/finite.hpp"
#include "fuseflow/core/memory.hpp"
#include "fuseflow/core/view.hpp"

namespace fuseflow {
namespace detail {

template <class T, int Rank>
struct NestedListOf {
  using type = std::initializer_list<typename NestedListOf<T, Rank - 1>::type>;
};

template <class T>
struct NestedListOf<T, 0> {
  using type = T;
};

template <class T>
void measure_list(const T& /*element*/, Dims& /*shape*/, int /*axis*/) {}

template <class T>
void measure_list(std::initializer_list<T> list, Dims& shape, int axis) {
  const auto length = static_cast<std::int64_t>(list.size());
  if (shape[axis] != dyn && shape[axis] != length) {
    fail(Code::InvalidArgument, "expected ", shape[axis], " values along axis ", axis, ", but got ", length);
  }
  shape[axis] = length;
  for (const T& item : list) measure_list(item, shape, axis + 1);
}

template <class T, class Item>
void flatten_list(const Item& item, T*& next) {
  if constexpr (std::is_same_v<T, Item>) {
    *next++ = item;
  } else {
    for (const auto& inner : item) flatten_list(inner, next);
  }
}

/// Asks an array's constructor to leave the elements for a kernel to write.
struct Uninitialized {};

template <class Y>
void refuse_assignment_to_array() {
  static_assert(never<Y>,
                "fuseflow: an assignment to a temporary array would be lost; give the array a name");
}

}  // namespace detail

class AnyArray;

/// A value: copying an Array copies its elements, which are aligned to 64 bytes. An Array of strings owns the
/// text that it was made from, but only points to what is assigned to its elements later.
template <Element T, ShapeType S = AnyShape>
class Array {
  using Item = typename detail::NestedListOf<T, detail::greater_of(S::rank - 1, 0)>::type;

 public:
  using value_type = T;
  using shape_type = S;

  /// Zeros, with each `dyn` extent 0.
  Array() : Array(without_dyn(S::rank < 0 ? Dims{0} : S::dims)) {}

  /// Zeros of a shape known at run time: `Array<float, Shape<dyn, 3>> a(Dims{rows, 3})`.
  template <std::same_as<Dims> D>
  explicit Array(const D& shape) : Array(detail::Uninitialized{}, shape) {
    std::memset(buffer_.data(), 0, buffer_.size());
  }

  /// From braces nested as deep as the rank: `{{1, 2, 3}, {4, 5, 6}}`. AnyShape takes a flat list.
  Array(std::initializer_list<Item> values) : Array(detail::Uninitialized{}, shape_of(values)) {
    T* next = data();
    detail::flatten_list(values, next);
    own_text();
  }

  /// Copies the elements of a view or container.
  template <Viewable C>
    requires(std::same_as<dtype_t<detail::ViewOf<const C>>, T> && !std::same_as<C, Dims>)
  explicit Array(const C& container) : Array(detail::Uninitialized{}, fuseflow::view(container).shape()) {
    const auto source = fuseflow::view(container);
    T* next = data();
    if (source.is_contiguous()) {
      if (size() != 0) std::memcpy(next, source.data(), buffer_.size());
    } else {
      detail::for_each_offset(shape(), source.strides(),
                              [&](std::int64_t at) { *next++ = source.data()[at]; });
    }
    own_text();
  }

  /// Forgets some of the shape.
  template <detail::Refines<S> Specific>
    requires(!std::same_as<Specific, S>)
  Array(Array<T, Specific>&& other) noexcept : extents_(other.shape()), buffer_(other.release()) {}

  Array(detail::Uninitialized, const Dims& shape)
      : extents_(detail::checked_shape<S>(shape)), buffer_(dtype_of<T>, shape) {}

  Array(const Array& other) : Array(other.view()) {}
  Array(Array&& other) noexcept = default;
  Array& operator=(const Array& other) & { return *this = Array(other); }
  Array& operator=(Array&& other) & noexcept = default;

  template <class Y>
  void operator=(const Y& /*value*/) const&& {
    detail::refuse_assignment_to_array<Y>();
  }

  static constexpr DType dtype() noexcept { return dtype_of<T>; }
  int rank() const noexcept { return extents_.rank(); }
  Dims shape() const noexcept { return Dims(extents_); }

  std::int64_t size() const noexcept {
    if (detail::Text<T> && data() != nullptr) return shape().num_elements();
    return static_cast<std::int64_t>(buffer_.size() / sizeof(T));
  }

  T* data() noexcept { return reinterpret_cast<T*>(buffer_.data()); }
  const T* data() const noexcept { return reinterpret_cast<const T*>(buffer_.data()); }
  T* begin() noexcept { return data(); }
  T* end() noexcept { return data() + size(); }
  const T* begin() const noexcept { return data(); }
  const T* end() const noexcept { return data() + size(); }

  View<T, S> view() & noexcept { return {detail::Unchecked{}, data(), extents_}; }
  View<const T, S> view() const& noexcept { return {detail::Unchecked{}, data(), extents_}; }
  void view() const&& = delete;  // It would dangle.

  /// Arrays pass for views in function calls.
  template <class General>
    requires detail::Refines<S, General>
  operator View<const T, General>() const& noexcept {
    return view();
  }

  /// One element. Like `std::vector::operator[]`, it does not check the indices. That of a temporary is
  /// read-only.
  T& operator()(std::integral auto... index) & noexcept { return view()(index...); }
  const T& operator()(std::integral auto... index) const& noexcept { return view()(index...); }

  /// A view of some of the elements, as NumPy's `a[...]` gives: `a(all, 0)`.
  template <class... Indices>
    requires detail::Slicing<Indices...>
  auto operator()(const Indices&... indices) & {
    return view()(indices...);
  }

  template <class... Indices>
    requires detail::Slicing<Indices...>
  auto operator()(const Indices&... indices) const& {
    return view()(indices...);
  }

  template <class... Indices>
    requires detail::Slicing<Indices...>
  auto operator()(const Indices&... indices) const&& {
    static_assert(detail::never<Indices...>,
                  "fuseflow: a slice of a temporary array would dangle; give the array a name");
    return view()(indices...);
  }

  /// The only element.
  T item() const { return view().item(); }

  /// Whether the shapes and all the elements are equal.
  template <class Other>
  bool operator==(const Array<T, Other>& other) const {
    if (shape() != other.shape()) return false;
    for (std::int64_t i = 0; i < size(); ++i) {
      if constexpr (detail::Real<T>) {
        if (detail::is_not_a_number(data()[i]) || detail::is_not_a_number(other.data()[i])) return false;
      }
      if (data()[i] != other.data()[i]) return false;
    }
    return true;
  }

 private:
  friend AnyArray;
  template <Element, ShapeType>
  friend class Array;

  Array(const Dims& shape, detail::Buffer buffer)
      : extents_(detail::checked_shape<S>(shape)), buffer_(std::move(buffer)) {}

  void own_text() {
    if constexpr (detail::Text<T>) buffer_ = detail::with_own_text(data(), size());
  }

  detail::Buffer release() noexcept { return std::move(buffer_); }

  static Dims without_dyn(Dims shape) {
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = detail::greater_of<std::int64_t>(shape[axis], 0);
    return shape;
  }

  static Dims shape_of(std::initializer_list<Item> values) {
    if (S::rank == 0 && values.size() == 1) return {};
    Dims shape = S::rank > 0 ? S::dims : Dims{dyn};
    detail::measure_list(values, shape, 0);
    return without_dyn(shape);
  }

  detail::AxisValues<S> extents_;
  detail::Buffer buffer_;
};

template <class T, class S>
struct ViewAdapter<Array<T, S>> {
  static constexpr bool owns = true;
  static auto view(auto& array) noexcept { return array.view(); }
};

/// An Array whose dtype and shape are known only at run time. It may also hold nothing, as when an
/// operation is fetched.
class AnyArray {
 public:
  AnyArray() = default;

  /// Zeros.
  AnyArray(DType dtype, const Dims& shape) : AnyArray(detail::Uninitialized{}, dtype, shape) {
    std::memset(buffer_.data(), 0, buffer_.size());
  }

  AnyArray(detail::Uninitialized, DType dtype, const Dims& shape)
      : dtype_(dtype), shape_(detail::checked_shape<AnyShape>(shape)), buffer_(dtype, shape) {}

  /// In `memory`, which is of just the size.
  AnyArray(detail::Buffer memory, DType dtype, const Dims& shape) noexcept
      : dtype_(dtype), shape_(shape), buffer_(std::move(memory)) {}

  template <class T, class S>
  AnyArray(Array<T, S> array) noexcept
      : dtype_(dtype_of<T>), shape_(array.shape()), buffer_(array.release()) {}

  AnyArray(const AnyArray& other) : dtype_(other.dtype_), shape_(other.shape_) {
    if (!other.has_value()) return;
    buffer_ = detail::Buffer(other.buffer_.size());
    std::memcpy(buffer_.data(), other.buffer_.data(), buffer_.size());
    own_text();
  }

  AnyArray(AnyArray&& other) noexcept = default;
  AnyArray& operator=(const AnyArray& other) & { return *this = AnyArray(other); }
  AnyArray& operator=(AnyArray&& other) & noexcept = default;

  template <class Y>
  void operator=(const Y& /*value*/) const&& {
    detail::refuse_assignment_to_array<Y>();
  }

  bool has_value() const noexcept { return buffer_.data() != nullptr; }
  DType dtype() const noexcept { return dtype_; }
  int rank() const noexcept { return shape_.rank(); }
  const Dims& shape() const noexcept { return shape_; }
  std::int64_t size() const noexcept { return has_value() ? shape_.num_elements() : 0; }
  void* data() noexcept { return buffer_.data(); }
  const void* data() const noexcept { return buffer_.data(); }

  /// If the elements are strings, copies their text into the array.
  void own_text() {
    if (dtype_ == DType::String) buffer_ = detail::with_own_text(data(), size());
  }

  detail::Buffer release() && noexcept { return std::move(buffer_); }

  /// A view of the elements, or an Array if this is a temporary. Throws unless they are T's that fit S.
  template <Element T, ShapeType S = AnyShape>
  View<T, S> as() & {
    return {checked_data<T>(), shape_};
  }

  template <Element T, ShapeType S = AnyShape>
  View<const T, S> as() const& {
    return {checked_data<T>(), shape_};
  }

  template <Element T, ShapeType S = AnyShape>
  Array<T, S> as() && {
    checked_data<T>();
    return Array<T, S>(detail::checked_shape<S>(shape_), std::move(buffer_));
  }

 private:
  template <class T>
  T* checked_data() const {
    if (!has_value())
      detail::fail(Code::InvalidArgument, "expected ", dtype_of<T>, ", but there is no value");
    if (dtype_ != dtype_of<T>) {
      detail::fail(Code::InvalidArgument, "expected ", dtype_of<T>, ", but the array holds ", dtype_);
    }
    return reinterpret_cast<T*>(buffer_.data());
  }

  DType dtype_{};
  Dims shape_;
  detail::Buffer buffer_;
};

namespace detail {

inline RawView raw_view(const AnyArray& array) {
  return {array.dtype(), array.data(), array.shape(), row_major_strides(array.shape())};
}

template <Element T>
AnyArray scalar_array(T value) {
  return Array<T, Shape<>>{value};
}

}  // namespace detail
}  // namespace fuseflow
