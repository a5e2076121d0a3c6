// `lazy`: a fused call as an expression of Eigen's or of xtensor's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fuseflow/interop/expression_call.hpp"
#include "fuseflow/kernel/scratch.hpp"

namespace fuseflow {
namespace detail {

/// Specialised for the containers and expressions of each library. It has their `row_major`, and
/// `expression(call)`, which gives a LazyCall as one of that library's expressions.
template <class X>
struct LibraryOf;

template <class X>
concept OfALibrary = requires { LibraryOf<X>::row_major; };

/// For a call with no other library's arguments. interop/eigen_tensor.hpp defines it.
template <class... Arguments>
struct DefaultLibrary;

/// An argument for as long as an expression lasts. Scalars, views and expressions are copied.
template <class X>
class Kept {
 public:
  using type = std::remove_cvref_t<X>;

  explicit Kept(X&& argument) : copy_(std::forward<X>(argument)) {}
  const type& get() const { return copy_; }

 private:
  type copy_;
};

/// A container that has a name is referred to, and a temporary one is taken over.
template <class X>
  requires(Viewable<X> && ViewAdapter<std::remove_cvref_t<X>>::owns)
class Kept<X> {
 public:
  using type = std::remove_cvref_t<X>;

  explicit Kept(X&& container) {
    if constexpr (std::is_lvalue_reference_v<X>) {
      container_ = &container;
    } else {
      container_ = std::make_shared<const type>(std::move(container));
    }
  }

  const type& get() const { return *container_; }

 private:
  std::conditional_t<std::is_lvalue_reference_v<X>, const type*, std::shared_ptr<const type>> container_;
};

inline namespace FUSEFLOW_ISA {

/// A call that has not been made yet. Its result's elements are numbered by rows if it is `RowMajor`.
template <class Function, bool RowMajor, class... Kepts>
class LazyCall {
  using Source = TraceOfCall<Function, typename Kepts::type...>;
  using Returned = std::tuple_element_t<0, typename Source::Results>;

 public:
  using T = dtype_t<Returned>;
  using StaticShape = shape_t<Returned>;
  using Extents = AxisValues<StaticShape>;
  static constexpr bool row_major = RowMajor;
  static constexpr bool stores = !is_elementwise<Source>;

  template <class Device>
  using Elements = ElementwiseResult<Function, Device, typename Kepts::type...>;

  /// Throws if the shapes do not suit the function.
  explicit LazyCall(Workers workers, Kepts... kept)
      : workers_(workers), kept_(std::move(kept)...), extents_(extents_now()) {}

  const Extents& extents() const { return extents_; }
  Dims shape() const { return Dims(extents_); }

  auto arguments() const {
    return std::apply([](const auto&... each) { return std::tie(each.get()...); }, kept_);
  }

  bool overlaps(const RawView& destination) const {
    return aliasing_of(*this, destination) != Aliasing::Apart;
  }

  /// For a destination that has another shape, and cannot be resized.
  [[noreturn]] FUSEFLOW_COLD void refuse(const Dims& destination) const {
    fail(Code::InvalidArgument, "lazy: the result has shape ", shape(), ", but its destination has ",
         destination);
  }

  /// Makes the call, on the function's own pool unless `workers` are several.
  void write(const View<T, StaticShape>& output, Workers workers = {}) const {
    if (workers.threads() == 1) workers = workers_;
    std::apply(
        [&](const auto&... each) { Fused<Function>().on(workers).into(output, each.get()...).check(); },
        kept_);
  }

  /// The same, to dense memory in the result's order.
  void write(T* output, Workers workers = {}) const {
    Extents strides = extents_;
    std::int64_t stride = 1;
    for (int step = 0; step < strides.rank(); ++step) {
      const int axis = RowMajor ? strides.rank() - 1 - step : step;
      strides[axis] = std::exchange(stride, stride * extents_[axis]);
    }
    write({Unchecked{}, output, extents_, strides}, workers);
  }

  /// The same, to memory that the thread keeps for the next time, as fresh pages would cost more than most
  /// calls.
  std::shared_ptr<const Scratch> stored(Workers workers = {}) const {
    const std::int64_t bytes = dense_bytes(dtype_of<T>, shape());
    if (bytes < 0) fail(Code::ResourceExhausted, "lazy: a result of shape ", shape(), " is too large");
    auto buffer = std::make_shared<const Scratch>(bytes);
    write(reinterpret_cast<T*>(buffer->data()), workers);
    return buffer;
  }

  /// For a call that `stores` nothing.
  template <class Device>
  Elements<Device> elements(const Device& device) const {
    if (const Extents now = extents_now();
        !std::equal(now.begin(), now.end(), extents_.begin(), extents_.end()))
      fail(Code::InvalidArgument, "lazy: an argument was resized, so the result's shape went from ", shape(),
           " to ", Dims(now));
    return std::apply(
        [&](const auto&... each) { return Elements<Device>(extents_, RowMajor, device, each.get()...); },
        kept_);
  }

 private:
  Extents extents_now() const {
    Extents now;
    std::apply([&](const auto&... each) { result_shape<Function>(now, each.get()...).check(); }, kept_);
    return now;
  }

  Workers workers_;
  std::tuple<Kepts...> kept_;
  Extents extents_;
};

/// The result of a LazyCall, for one evaluation of an expression that it is part of.
template <class Lazy, class Device>
class LazyResult {
  using T = typename Lazy::T;

 public:
  LazyResult(const Lazy& call, const Device& device, Workers /*workers*/ = {})
      : elements_(call.elements(device)) {}

  template <int Count>
  FUSEFLOW_INLINE void read_few(std::int64_t first, T* to) const {
    elements_.template read_few<Count>(first, to);
  }

  void read(std::int64_t first, std::int64_t count, T* to) const { elements_.read(first, count, to); }
  Eigen::TensorOpCost cost(bool vectorized) const { return elements_.cost(vectorized); }
  static T* data() { return nullptr; }
  void cleanup() { elements_.cleanup(); }

 private:
  typename Lazy::template Elements<Device> elements_;
};

template <class Lazy, class Device>
  requires(Lazy::stores)
class LazyResult<Lazy, Device> {
  using T = typename Lazy::T;

 public:
  LazyResult(const Lazy& call, const Device& /*device*/, Workers workers = {}) {
    if constexpr (is_small) {
      call.write(own_, workers);
    } else {
      buffer_ = call.stored(workers);
      stored_ = reinterpret_cast<T*>(buffer_->data());
    }
  }

  template <int Count>
  FUSEFLOW_INLINE void read_few(std::int64_t first, T* to) const {
    read(first, Count, to);
  }

  FUSEFLOW_INLINE void read(std::int64_t first, std::int64_t count, T* to) const {
    MemoryReader<T>{data()}.read(first, count, to);
  }

  static Eigen::TensorOpCost cost(bool /*vectorized*/) { return MemoryReader<T>::cost(); }
  T* data() const { return is_small ? const_cast<T*>(own_) : stored_; }
  void cleanup() { buffer_ = nullptr; }

 private:
  static constexpr std::int64_t static_size = Lazy::StaticShape::dims.num_elements();
  static constexpr bool is_small = static_size > 0 && static_size <= 256;

  std::conditional_t<is_small, std::nullptr_t, std::shared_ptr<const Scratch>> buffer_ = nullptr;
  T* stored_ = nullptr;
  alignas(register_bytes) T own_[is_small ? static_size : 1];
};

/// One coefficient, or one of Eigen's packets.
template <class Packet, class T>
FUSEFLOW_INLINE Packet read_packet(const auto& result, std::int64_t first) {
  constexpr int count = Eigen::internal::unpacket_traits<Packet>::size;
  T elements[count];
  result.template read_few<count>(first, elements);
  return Eigen::internal::ploadu<Packet>(elements);
}

}  // namespace FUSEFLOW_ISA

template <class... Arguments>
struct FirstLibrary;

template <class First, class... Rest>
struct FirstLibrary<First, Rest...>
    : std::conditional_t<OfALibrary<First>, std::type_identity<LibraryOf<First>>, FirstLibrary<Rest...>> {};

template <>
struct FirstLibrary<> : std::type_identity<DefaultLibrary<>> {};

}  // namespace detail

inline namespace FUSEFLOW_ISA {

/// `function(arguments...)` as an expression, which is evaluated when it is assigned. The first argument that
/// is Eigen's or xtensor's decides whether that is an Eigen::Tensor expression, an Eigen array expression or
/// an xexpression, and its storage order. Throws Error if the shapes do not suit the function.
///
/// It refers to the containers that have names, and keeps temporary ones alive.
template <class Function, class... Arguments>
[[nodiscard]] auto lazy(const Fused<Function>& function, Arguments&&... arguments) {
  using namespace detail;  // NOLINT(google-build-using-namespace)
  if constexpr (!check_call<Function, typename TracedAs<std::remove_cvref_t<Arguments>>::type...>()) {
    return RefusedResult();
  } else if constexpr (TraceOfCall<Function, std::remove_cvref_t<Arguments>...>::result_count != 1) {
    static_assert(never<Function>, "fuseflow: lazy needs a function with one result; use into for several");
    return RefusedResult();
  } else {
    using Library = typename FirstLibrary<std::remove_cvref_t<Arguments>...>::type;
    return Library::expression(LazyCall<Function, Library::row_major, Kept<Arguments>...>(
        WorkersOf::get(function), Kept<Arguments>(std::forward<Arguments>(arguments))...));
  }
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
