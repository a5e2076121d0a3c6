// Arrays in a GPU's memory.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "fuseflow/core/array.hpp"
#include "fuseflow/cuda/stream.hpp"

namespace fuseflow::cuda {

/// Dense, row-major elements in a GPU's memory. Making, copying back or destroying one waits for its stream,
/// which also follows each call that another stream makes on it.
/// It is not Viewable, so that code for the CPU does not take it by mistake: give a callable its `view()`.
template <Element T, ShapeType S>
class Array {
  static_assert(!detail::Text<T>, "fuseflow: a GPU holds no strings");

 public:
  using value_type = T;
  using shape_type = S;

  /// Leaves the elements uninitialised.
  template <std::same_as<Dims> D>
  Array(const Stream& stream, const D& shape)
      : stream_(stream),
        shape_(detail::checked_shape<S>(shape)),
        buffer_(bytes_for(shape), stream.state_->heap()) {}

  /// A copy of a view or container on the host.
  template <Viewable C>
    requires(std::same_as<dtype_t<detail::ViewOf<const C>>, T> && !std::same_as<C, Dims>)
  Array(const Stream& stream, const C& host) : Array(stream, fuseflow::view(host).shape()) {
    const auto source = fuseflow::view(host);
    const auto upload = [&](const T* first) { stream.state_->upload(data(), first, buffer_.size()); };
    source.is_contiguous() ? upload(source.data()) : upload(fuseflow::Array<T>(source).data());
  }

  Array(Array&&) noexcept = default;

  Array& operator=(Array other) noexcept {
    std::swap(stream_, other.stream_);
    std::swap(shape_, other.shape_);
    std::swap(buffer_, other.buffer_);
    return *this;
  }

  ~Array() {
    if (buffer_.data() != nullptr) stream_.state_->release(std::move(buffer_));
  }

  fuseflow::Array<T, S> to_host() const {
    fuseflow::Array<T, S> host(detail::Uninitialized{}, shape_);
    stream_.synchronize();
    stream_.state_->heap().copy(host.data(), data(), buffer_.size());
    return host;
  }

  T* data() noexcept { return reinterpret_cast<T*>(buffer_.data()); }
  const T* data() const noexcept { return reinterpret_cast<const T*>(buffer_.data()); }
  const Dims& shape() const noexcept { return shape_; }
  View<T, S> view() { return {data(), shape_}; }
  View<const T, S> view() const { return {data(), shape_}; }

 private:
  template <class Function>
  friend class Fused;

  static std::size_t bytes_for(const Dims& shape) {
    const std::int64_t bytes = detail::dense_bytes(dtype_of<T>, shape);
    if (bytes < 0)
      detail::fail(Code::ResourceExhausted, "a ", dtype_of<T>, " array of shape ", shape, " is too large");
    return static_cast<std::size_t>(bytes);
  }

  Stream stream_;
  Dims shape_;
  detail::Buffer buffer_;
};

template <Viewable C>
Array(const Stream&, const C&) -> Array<dtype_t<detail::ViewOf<const C>>, shape_t<detail::ViewOf<const C>>>;

}  // namespace fuseflow::cuda
