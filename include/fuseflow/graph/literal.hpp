// Numbers written in place, which learn their dtype later.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "fuseflow/core/array.hpp"

namespace fuseflow::detail {

/// A number, held as every dtype that it can adopt, so that no conversion needs memory.
class LooseNumber {
 public:
  LooseNumber() = default;

  template <Scalar L>
  explicit LooseNumber(L value) : kind_(Real<L>      ? "a real number"
                                        : Integer<L> ? "an integer"
                                                     : "a bool") {
    adopt(value, float32_);
    adopt(value, float64_);
    adopt(value, int32_);
    adopt(value, int64_);
    adopt(value, uint8_);
    adopt(value, boolean_);
  }

  /// Throws, naming the node `target`, if `dtype` is of another kind or cannot hold the number.
  const void* as(DType dtype, std::string_view target) const {
    if ((adoptable_ & bit(dtype)) == 0) {
      fail(Code::InvalidArgument, "'", target, "' expected ", dtype, ", but got ", kind_,
           " that does not fit it");
    }
    switch (dtype) {
      case DType::Float32:
        return &float32_;
      case DType::Float64:
        return &float64_;
      case DType::Int32:
        return &int32_;
      case DType::Int64:
        return &int64_;
      case DType::UInt8:
        return &uint8_;
      case DType::Boolean:
        return &boolean_;
    }
    return nullptr;
  }

 private:
  static constexpr std::uint32_t bit(DType dtype) { return std::uint32_t{1} << static_cast<int>(dtype); }

  template <class L, class T>
  void adopt([[maybe_unused]] L value, T& field) {
    if constexpr (Adopts<L, T>) {
      if (!fits<T>(value)) return;
      field = static_cast<T>(value);
      adoptable_ |= bit(dtype_of<T>);
    }
  }

  const char* kind_ = nullptr;
  double float64_ = 0;
  std::int64_t int64_ = 0;
  float float32_ = 0;
  std::int32_t int32_ = 0;
  std::uint32_t adoptable_ = 0;
  std::uint8_t uint8_ = 0;
  bool boolean_ = false;
};

/// Braces of numbers, nested to any depth. Throws if they are ragged.
struct LooseArray {
  template <Scalar L>
  LooseArray(L value) : numbers{LooseNumber(value)} {}

  FUSEFLOW_API LooseArray(std::initializer_list<LooseArray> items);
  LooseArray() : shape{0} {}

  /// Throws as LooseNumber does.
  FUSEFLOW_API AnyArray as(DType dtype, std::string_view target) const;

  Dims shape;
  std::vector<LooseNumber> numbers;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_API LooseArray::LooseArray(std::initializer_list<LooseArray> items)
    : shape{static_cast<std::int64_t>(items.size())} {
  if (items.size() == 0) return;
  const Dims& inner = items.begin()->shape;
  for (const std::int64_t extent : inner) shape.push_back(extent);
  for (const LooseArray& item : items) {
    if (item.shape != inner) {
      fail(Code::InvalidArgument, "the braces are ragged: they hold shapes ", inner, " and ", item.shape);
    }
    for (const LooseNumber& number : item.numbers) numbers.push_back(number);
  }
}

FUSEFLOW_API AnyArray LooseArray::as(DType dtype, std::string_view target) const {
  AnyArray array(Uninitialized{}, dtype, shape);
  const auto width = static_cast<std::size_t>(dtype_size(dtype));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    std::memcpy(static_cast<std::byte*>(array.data()) + i * width, numbers[i].as(dtype, target), width);
  }
  return array;
}

#endif

}  // namespace fuseflow::detail
