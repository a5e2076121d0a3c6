// The library's own unique pointer. std::unique_ptr takes 40 ms to compile for each type.
#pragma once

#include <cstddef>

namespace fuseflow::detail {

/// Owns an object that was made with `new`. The code that deletes the object comes with it, so T may be
/// incomplete, and a program that never makes a T does not compile its destructor.
template <class T>
class UniquePtr {
 public:
  UniquePtr() = default;
  UniquePtr(std::nullptr_t) {}

  template <class Made>
  explicit UniquePtr(Made* made) : object_(made), destroy_(&destroy<Made>) {}

  UniquePtr(UniquePtr&& other) noexcept : object_(other.object_), destroy_(other.destroy_) {
    other.object_ = nullptr;
  }

  UniquePtr& operator=(UniquePtr&& other) noexcept {
    if (this == &other) return *this;
    if (object_ != nullptr) destroy_(object_);
    object_ = other.object_;
    destroy_ = other.destroy_;
    other.object_ = nullptr;
    return *this;
  }

  ~UniquePtr() {
    if (object_ != nullptr) destroy_(object_);
  }

  T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }
  T& operator*() const noexcept { return *object_; }
  bool operator==(std::nullptr_t) const noexcept { return object_ == nullptr; }

 private:
  template <class Made>
  static void destroy(T* object) noexcept {
    delete static_cast<Made*>(object);
  }

  T* object_ = nullptr;
  void (*destroy_)(T*) noexcept = nullptr;
};

}  // namespace fuseflow::detail
