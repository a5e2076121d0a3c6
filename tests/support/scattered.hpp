// Arrays in awkward layouts, and plain loops to check the kernels against.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

#include "fuseflow/core/array.hpp"
#include "fuseflow/core/print.hpp"

namespace support {

using fuseflow::Dims;

/// Calls `visit(index)` for each index of a shape, in row-major order.
inline void for_each_index(const Dims& shape, const auto& visit) {
  Dims index = Dims::filled(shape.rank(), 0);
  for (std::int64_t left = shape.num_elements(); left > 0; --left) {
    visit(index);
    for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

enum class Layout : std::uint8_t { Dense, Any };

/// Random elements in [-2, 2]. With `Layout::Any`, axes are permuted, padded, stepped and reversed at random.
/// The memory between the elements holds a marker.
template <class T>
class Scattered {
 public:
  Scattered(const Dims& shape, std::mt19937& random, Layout layout = Layout::Any)
      : shape_(shape), strides_(shape) {
    const auto sometimes = [&] { return layout == Layout::Any && random() % 4 == 0; };
    std::vector<int> order(shape.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    if (sometimes()) std::shuffle(order.begin(), order.end(), random);
    std::int64_t size = sometimes() ? 2 : 1;
    first_ = 1 + static_cast<std::int64_t>(random() % 16);
    for (const int axis : order) {
      strides_[axis] = size;
      if (sometimes() && sometimes()) {
        first_ += size * std::max<std::int64_t>(shape[axis] - 1, 0);
        strides_[axis] = -size;
      }
      size *= std::max<std::int64_t>(shape[axis], 1) + (sometimes() ? 3 : 0);
    }
    memory_.assign(size + 32, marker);
    for_each_index(shape, [&](const Dims& index) {
      memory_[offset(index)] = static_cast<T>(static_cast<double>(random() % 4097) / 1024 - 2);
    });
  }

  const Dims& shape() const { return shape_; }
  fuseflow::View<T> view() { return {memory_.data() + first_, shape_, strides_}; }

  /// The element at an index of any shape that this one broadcasts to.
  double operator[](const Dims& index) const { return static_cast<double>(memory_[offset(index)]); }

  /// Checks each element against `expected(index)`, and that nothing else was written.
  void check(const auto& expected, double tolerance = 1e-5) const {
    std::int64_t wrong = 0;
    for_each_index(shape_, [&](const Dims& index) {
      const double wanted = expected(index);
      if (!(std::abs((*this)[index] - wanted) <= tolerance * (1 + std::abs(wanted))) && wrong++ == 0) {
        FAIL_CHECK("at ", index, " of ", shape_, ": expected ", wanted, ", but got ", (*this)[index]);
      }
    });
    CHECK(std::ssize(memory_) - std::count(memory_.begin(), memory_.end(), marker) == shape_.num_elements());
  }

 private:
  static constexpr T marker = static_cast<T>(-987654);

  std::int64_t offset(const Dims& index) const {
    std::int64_t at = first_;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      if (shape_[axis] != 1) at += strides_[axis] * index[axis + index.rank() - shape_.rank()];
    }
    return at;
  }

  Dims shape_;
  Dims strides_;
  std::int64_t first_ = 0;
  std::vector<T> memory_;
};

/// A view whose type knows the rank, and some of the extents.
template <std::int64_t... Extents, class T>
auto shaped(Scattered<T>& array) {
  return fuseflow::View<T, fuseflow::Shape<Extents...>>(array.view().data(), array.shape(),
                                                        array.view().strides());
}

/// Extents around the sizes where kernels change their method.
inline Dims random_shape(std::mt19937& random, int rank, std::int64_t most_elements = 40'000) {
  constexpr std::int64_t extents[] = {1,  2,  3,  5,  8,   10,  16,   17,   31,
                                      32, 33, 64, 65, 100, 257, 1000, 4099, 20'001};
  Dims shape = Dims::filled(rank, 1);
  do {
    for (int axis = 0; axis < rank; ++axis) shape[axis] = extents[random() % std::size(extents)];
  } while (shape.num_elements() > most_elements || shape.num_elements() < 0);
  return shape;
}

/// `shape` with some extents made 1.
inline Dims thinned(Dims shape, std::mt19937& random) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (random() % 3 == 0) shape[axis] = 1;
  }
  return shape;
}

}  // namespace support
