// Numbers written in place, which learn their dtype later.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "fuseflow/core/array.hpp"
#include "fuseflow/core/build.hpp"
#include "fuseflow/core/lean_vector.hpp"

namespace fuseflow::detail {

/// Room for one element of any dtype.
struct alignas(16) AnyElement {
  std::byte bytes[16];
};

/// A number that has no dtype yet.
class LooseNumber {
 public:
  LooseNumber() = default;

  template <Scalar L>
  explicit LooseNumber(L value)
      : kind_(Real<L>               ? DType::Float64
              : std::is_signed_v<L> ? DType::Int64
              : Integer<L>          ? DType::UInt64
                                    : DType::Boolean) {
    if constexpr (Real<L>) {
      real_ = static_cast<double>(value);
    } else {
      integer_ = static_cast<std::int64_t>(value);  // NOLINT(bugprone-signed-char-misuse)
    }
  }

  /// Throws, naming the node `target`, if `dtype` is of another kind or cannot hold the number.
  FUSEFLOW_LAZY void write(DType dtype, void* to, std::string_view target) const;

 private:
  template <class T, class L>
  static bool adopt([[maybe_unused]] L value, [[maybe_unused]] void* to) {
    if constexpr (Adopts<L, T>) {
      if (!fits<T>(value)) return false;
      *static_cast<T*>(to) = adopted<T>(value);
    }
    return Adopts<L, T>;
  }

  DType kind_ = {};
  double real_ = 0;
  std::int64_t integer_ = 0;
};

/// Braces of numbers, nested to any depth. Throws if they are ragged.
struct LooseArray {
  template <Scalar L>
  LooseArray(L value) {
    numbers.push_back(LooseNumber(value));
  }

  FUSEFLOW_API LooseArray(std::initializer_list<LooseArray> items);
  LooseArray() : shape{0} {}

  /// Throws as LooseNumber does.
  FUSEFLOW_LAZY AnyArray as(DType dtype, std::string_view target) const;

  Dims shape;
  LeanVector<LooseNumber> numbers;
};

#if FUSEFLOW_DEFINITIONS

FUSEFLOW_LAZY void LooseNumber::write(DType dtype, void* to, std::string_view target) const {
  const bool adopted = visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    if (kind_ == DType::Float64) return adopt<T>(real_, to);
    if (kind_ == DType::Boolean) return adopt<T>(integer_ != 0, to);
    return kind_ == DType::Int64 ? adopt<T>(integer_, to)
                                 : adopt<T>(static_cast<std::uint64_t>(integer_), to);
  });
  if (adopted) return;
  fail(Code::InvalidArgument, "'", target, "' expected ", dtype, ", but got ",
       kind_ == DType::Float64   ? "a real number"
       : kind_ == DType::Boolean ? "a bool"
                                 : "an integer",
       " that does not fit it");
}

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

FUSEFLOW_LAZY AnyArray LooseArray::as(DType dtype, std::string_view target) const {
  AnyArray array(Uninitialized{}, dtype, shape);
  const auto width = static_cast<std::size_t>(dtype_size(dtype));
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i].write(dtype, static_cast<std::byte*>(array.data()) + i * width, target);
  }
  return array;
}

#endif

}  // namespace fuseflow::detail
