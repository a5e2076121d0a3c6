// The library's own vector, for the code that every Session compiles. std::vector takes 40 ms for each type.
#pragma once

#include <cstddef>
#include <new>

#include "fuseflow/core/config.hpp"

namespace fuseflow::detail {

/// The part of std::vector that graphs and sessions need. Moving a T must not throw.
template <class T>
class LeanVector {
 public:
  LeanVector() = default;

  // It delegates, so that the destructor runs if copying an item throws.
  LeanVector(const LeanVector& other) : LeanVector() {
    reserve(other.size_);
    for (const T& item : other) push_back(item);
  }

  LeanVector(LeanVector&& other) noexcept { take(other); }

  LeanVector& operator=(LeanVector other) noexcept {
    release();
    take(other);
    return *this;
  }

  ~LeanVector() {
    if (items_ != nullptr) release();
  }

  T* data() noexcept { return items_; }
  const T* data() const noexcept { return items_; }
  T* begin() noexcept { return items_; }
  const T* begin() const noexcept { return items_; }
  T* end() noexcept { return items_ + size_; }
  const T* end() const noexcept { return items_ + size_; }
  T& operator[](std::size_t index) noexcept { return items_[index]; }
  const T& operator[](std::size_t index) const noexcept { return items_[index]; }
  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }

  void push_back(T item) {
    if (size_ == capacity_) reserve(size_ + 1);
    new (static_cast<void*>(items_ + size_)) T(static_cast<T&&>(item));
    ++size_;
  }

  /// Adds value-initialised items until there are at least `size`.
  void grow(std::size_t size) {
    if (size > capacity_) reserve(size);
    for (; size_ < size; ++size_) new (static_cast<void*>(items_ + size_)) T();
  }

  /// Removes items until there are at most `size`, and keeps their memory.
  void shrink(std::size_t size) noexcept {
    while (size_ > size) items_[--size_].~T();
  }

 private:
  FUSEFLOW_NOINLINE void reserve(std::size_t size) {
    if (size <= capacity_) return;
    LeanVector larger;
    larger.capacity_ = greater_of(size, 2 * capacity_);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): of pointers too.
    larger.items_ = static_cast<T*>(::operator new(larger.capacity_ * sizeof(T)));
    for (T& item : *this) new (static_cast<void*>(larger.items_ + larger.size_++)) T(static_cast<T&&>(item));
    release();
    take(larger);
  }

  FUSEFLOW_NOINLINE void release() noexcept {
    shrink(0);
    ::operator delete(static_cast<void*>(items_));
  }

  void take(LeanVector& other) noexcept {
    items_ = other.items_;
    size_ = other.size_;
    capacity_ = other.capacity_;
    other.items_ = nullptr;
    other.size_ = other.capacity_ = 0;
  }

  T* items_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace fuseflow::detail
