// The library's own span. It uses some seventy of these types, and std::span takes 20 ms to compile for each.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <type_traits>

namespace fuseflow::detail {

template <class T>
class Span;

template <class X>
inline constexpr bool is_own_span = false;
template <class T>
inline constexpr bool is_own_span<Span<T>> = true;

template <class T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(T* first, std::size_t count) : first_(first), count_(count) {}

  template <std::size_t Count>
  constexpr Span(T (&array)[Count]) : Span(array, Count) {}

  /// Only for an argument, as the list lasts no longer.
  constexpr Span(std::initializer_list<std::remove_const_t<T>> list)
    requires(std::is_const_v<T> && std::is_class_v<T>)
      : Span(std::data(list), list.size()) {}

  template <class Mutable>
    requires std::is_same_v<const Mutable, T>
  constexpr Span(const Span<Mutable>& other) : first_(other.first_), count_(other.count_) {}

  template <class Container>
    requires(!is_own_span<std::remove_cvref_t<Container>>) &&
            requires(Container& container, T* element) { element = std::data(container); }
  constexpr Span(Container&& container)  // NOLINT(bugprone-forwarding-reference-overload)
      : Span(std::data(container), std::size(container)) {
    static_assert(sizeof(*std::data(container)) == sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }

  constexpr T* data() const { return first_; }
  constexpr std::size_t size() const { return count_; }
  constexpr bool empty() const { return count_ == 0; }
  constexpr T* begin() const { return first_; }
  constexpr T* end() const { return first_ + count_; }
  constexpr T& operator[](std::size_t index) const { return first_[index]; }
  constexpr T& back() const { return first_[count_ - 1]; }

  constexpr Span first(std::size_t count) const { return {first_, count}; }
  constexpr Span last(std::size_t count) const { return {end() - count, count}; }
  constexpr Span subspan(std::size_t offset) const { return {first_ + offset, count_ - offset}; }
  constexpr Span subspan(std::size_t offset, std::size_t count) const { return {first_ + offset, count}; }

 private:
  template <class>
  friend class Span;

  T* first_ = nullptr;
  std::size_t count_ = 0;
};

}  // namespace fuseflow::detail
