// What the ops on images share that TensorFlow computes in float whatever their dtype. Each has one kernel.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "fuseflow/kernel/scratch.hpp"
#include "fuseflow/ops/record.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The elements of a dense array of reals or integers as floats: in place, or else a copy.
class Floats {
 public:
  explicit Floats(const RawView& dense) : data_(dense.as<float>()) {
    if (dense.dtype == DType::Float32) return;
    copy_.resize(static_cast<std::size_t>(dense.shape.num_elements()));
    with_type(dense.dtype, [&]<class T>(std::type_identity<T>) {
      for (const T* next = dense.as<T>(); float& value : copy_) value = static_cast<float>(*next++);
    });
    data_ = copy_.data();
  }

  Floats(const Floats&) = delete;
  Floats& operator=(const Floats&) = delete;

  float* data() const { return data_; }

  /// Stores floats in an array from element `first` on. Integers are truncated, and saturate.
  static void store(Span<const float> values, const RawView& dense, std::int64_t first = 0) {
    with_type(dense.dtype, [&]<class T>(std::type_identity<T>) {
      for (T* next = dense.as<T>() + first; const float value : values) {
        if constexpr (Integer<T>) {
          using Limits = std::numeric_limits<T>;
          *next++ = value >= static_cast<float>((Limits::max)())  ? (Limits::max)()
                    : value > static_cast<float>((Limits::min)()) ? static_cast<T>(value)
                    : value < 0                                   ? (Limits::min)()
                                                                  : T();
        } else {
          *next++ = static_cast<T>(value);
        }
      }
    });
  }

 private:
  static void with_type(DType dtype, const auto& use) {
    visit_dtype(dtype, [&]<class T>(std::type_identity<T> type) {
      if constexpr (Number<Widened<T>>) {
        use(type);
      } else {
        fail(Code::InvalidArgument, "pixels cannot be ", dtype);
      }
    });
  }

  float* data_;
  ScratchVector<float> copy_;
};

/// A product that is rounded before anything is added to it, as TensorFlow's are. Whether a position is
/// inside an image may depend on its last bit, which a fused multiply-add would change.
inline float rounded_product(float a, float b) {
  const volatile float product = a * b;
  return product;
}

inline void add_weighted(float* to, float weight, const float* from, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) to[i] += weight * from[i];
}

/// The shape rule of the ops that give a batch of images another height and width.
constexpr Inferred resized_shape(const Dims& given, const Dims& extents) {
  const Dims images = ranked(given, 4);
  const Dims size = ranked(extents, 2);
  if (images.rank() != 4 || images[1] == 0 || images[2] == 0)
    return "the images must have four axes, and some pixels";
  if (size.rank() != 2 || (extents.has_rank() && (size[0] < 1 || size[1] < 1)))
    return "the size must be a positive height and width";
  return Dims{images[0], size[0], size[1], images[3]};
}

/// The height and the width of images, as a parameter.
constexpr Dims size_of_images(const Dims& images) {
  const Dims size = part_of(ranked(images, 4), 1, 3);
  return size.is_fully_defined() ? size : Dims::unknown();
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
