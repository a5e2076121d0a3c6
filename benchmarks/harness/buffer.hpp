#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <numeric>
#include <span>
#include <utility>
#include <variant>
#include <vector>

namespace bench {

using Extents = std::vector<std::int64_t>;

enum class Dtype { Float32, Float64 };

template <class T>
struct CacheLineAllocator {
  using value_type = T;
  static constexpr std::align_val_t alignment{64};

  T* allocate(std::size_t count) { return static_cast<T*>(operator new(count * sizeof(T), alignment)); }
  void deallocate(T* memory, std::size_t) { operator delete(memory, alignment); }
  bool operator==(const CacheLineAllocator&) const = default;
};

// A row-major array that starts on a 64-byte boundary.
class Buffer {
 public:
  Buffer(Dtype dtype, Extents extents) : extents_(std::move(extents)) {
    if (dtype == Dtype::Float32) {
      elements_.emplace<Elements<float>>(size());
    } else {
      elements_.emplace<Elements<double>>(size());
    }
  }

  const Extents& extents() const { return extents_; }
  std::int64_t size() const {
    return std::reduce(extents_.begin(), extents_.end(), std::int64_t{1}, std::multiplies{});
  }

  // Throws if T is not the buffer's dtype.
  template <class T>
  T* data() {
    T* const own = std::get<Elements<T>>(elements_).data();
    return stand_in != nullptr ? static_cast<T*>(stand_in) : own;
  }

  std::span<std::byte> bytes() {
    return std::visit([](auto& elements) { return std::as_writable_bytes(std::span(elements)); }, elements_);
  }

  double operator[](std::int64_t index) const {
    return std::visit([index](const auto& elements) -> double { return elements[index]; }, elements_);
  }

  void fill(auto value_at) {
    std::visit(
        [&]<class T>(Elements<T>& elements) {
          for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = static_cast<T>(value_at(i));
        },
        elements_);
  }

  void* stand_in = nullptr;  // A copy on a GPU, which `data` then gives.

 private:
  template <class T>
  using Elements = std::vector<T, CacheLineAllocator<T>>;

  Extents extents_;
  std::variant<Elements<float>, Elements<double>> elements_;
};

}  // namespace bench
