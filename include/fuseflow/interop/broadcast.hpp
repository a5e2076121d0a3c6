// The arguments of an elementwise function, each read at the positions of the result that it broadcasts to.
//
// Each kind has `pack<N, Count>(first)`, which gives `Count` elements in N lanes, and `strip(first, count,
// spare)`, which gives any number for a kernel: where they are, or else in `spare`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "fuseflow/interop/expression.hpp"
#include "fuseflow/kernel/evaluate.hpp"

namespace fuseflow::detail {

/// Where each element of a result is in an argument.
class Addressing {
 public:
  struct Axis {
    std::int64_t extent;
    std::int64_t stride;
  };

  /// The result's elements are numbered by rows if it is `row_major`.
  FUSEFLOW_INLINE Addressing(const auto& result, bool row_major, const auto& shape, const auto& strides) {
    for (int step = 0; step < result.rank(); ++step) {
      const int axis = row_major ? result.rank() - 1 - step : step;
      const int own = axis + shape.rank() - result.rank();
      const std::int64_t stride = own < 0 || shape[own] == 1 ? 0 : strides[own];
      if (result[axis] <= 1) continue;
      if (rank_ > 0 && stride == axes_[rank_ - 1].stride * axes_[rank_ - 1].extent) {
        axes_[rank_ - 1].extent *= result[axis];
      } else {
        axes_[rank_++] = {result[axis], stride};
      }
    }
    if (rank_ == 0) axes_[rank_++] = {1, 1};
    is_dense_ = rank_ == 1 && axes_[0].stride == 1;
    if (rank_ == 2) row_length_ = Eigen::internal::TensorIntDivisor<std::int64_t>(axes_[0].extent);
  }

  /// Whether each element is at its own number.
  bool is_dense() const { return is_dense_; }

  /// Whether the elements are in rows, once the axes that can be merged are. The rest is for those that are.
  bool has_rows() const { return rank_ == 2; }
  const Axis& columns() const { return axes_[0]; }
  const Axis& rows() const { return axes_[1]; }
  FUSEFLOW_INLINE std::int64_t row_of(std::int64_t element) const { return element / row_length_; }

  /// `elements` has `read(offset, count, to)`, for adjacent ones.
  template <class T>
  FUSEFLOW_NOINLINE void gather(const auto& elements, std::int64_t first, std::int64_t count, T* to) const {
    const std::int64_t step = axes_[0].stride;
    for (std::int64_t run = 0; count > 0; first += run, count -= run, to += run) {
      std::int64_t offset = 0;
      std::int64_t rest = first;
      run = count;
      for (int axis = 0; axis + 1 < rank_; rest /= axes_[axis++].extent) {
        offset += rest % axes_[axis].extent * axes_[axis].stride;
        if (axis == 0) run = lesser(run, axes_[0].extent - rest % axes_[0].extent);
      }
      offset += rest * axes_[rank_ - 1].stride;
      elements.read(offset, step == 1 ? run : 1, to);
      for (std::int64_t i = 1; i < run && step == 0; ++i) to[i] = to[0];
      for (std::int64_t i = 1; i < run && step != 0 && step != 1; ++i)
        elements.read(offset + i * step, 1, to + i);
    }
  }

 private:
  bool is_dense_;
  int rank_ = 0;
  Eigen::internal::TensorIntDivisor<std::int64_t> row_length_;
  Axis axes_[max_rank];  ///< Innermost first.
};

/// As the Reader of an ExpressionAdapter, for elements in memory.
template <class T>
struct MemoryReader {
  FUSEFLOW_INLINE void read(std::int64_t first, std::int64_t count, T* to) const {
    std::memcpy(to, data + first, static_cast<std::size_t>(count) * sizeof(T));
  }

  static Eigen::TensorOpCost cost() { return {sizeof(T), 0, 0}; }
  static void cleanup() {}

  const T* data;
};

inline Strip strip_at(const void* first) { return {static_cast<std::byte*>(const_cast<void*>(first)), 0, 1}; }

/// An argument that has one element. An evaluator reads it once, so it has no Packs.
template <class T>
struct SingleArgument {
  using Element = T;

  Strip strip(std::int64_t /*first*/ = 0, std::int64_t /*count*/ = 0, T* /*spare*/ = nullptr) const {
    return strip_at(&value);
  }

  static Eigen::TensorOpCost cost() { return {}; }
  static void cleanup() {}

  T value;
};

inline namespace FUSEFLOW_ISA {

/// Any other. One that `MayRepeat` has fewer axes than the result, as a bias does.
template <class T, class Reader, bool MayRepeat>
class BroadcastArgument {
 public:
  using Element = T;

  /// `make_reader()` gives the Reader, which is then not copied.
  FUSEFLOW_INLINE BroadcastArgument(const auto& make_reader, const auto&... layout)
      : reader_(make_reader()), addressing_(layout...) {
    has_pattern_ = MayRepeat && addressing_.has_rows() && addressing_.rows().stride == 0 &&
                   addressing_.columns().extent <= longest_period;
    if (!has_pattern_) return;
    const std::int64_t period = addressing_.columns().extent;
    addressing_.gather(reader_, 0, period, pattern_);
    for (std::int64_t i = period; i < pattern_length; ++i) pattern_[i] = pattern_[i - period];
  }

  template <int N, int Count>
  FUSEFLOW_INLINE Pack<T, N> pack(std::int64_t first) const {
    if (addressing_.is_dense()) [[likely]]
      return adjacent<N, Count>(reader_, first);
    if (addressing_.has_rows()) {
      const auto [length, step] = addressing_.columns();
      const std::int64_t row = addressing_.row_of(first);
      const std::int64_t column = first - row * length;
      const std::int64_t start = row * addressing_.rows().stride;
      if (MayRepeat && has_pattern_) return adjacent<N, Count>(MemoryReader<T>{pattern_}, column);
      if (column + Count <= length && step == 1) return adjacent<N, Count>(reader_, start + column);
      if (column + Count <= length && step == 0) return adjacent<N, 1>(reader_, start);
    }
    T gathered[Count];
    addressing_.gather(reader_, first, Count, gathered);
    return adjacent<N, Count>(MemoryReader<T>{gathered}, 0);
  }

  FUSEFLOW_INLINE Strip strip(std::int64_t first, std::int64_t count, T* spare) const {
    if (addressing_.is_dense()) {
      if constexpr (std::is_same_v<Reader, MemoryReader<T>>) return strip_at(reader_.data + first);
      reader_.read(first, count, spare);
    } else if (MayRepeat && has_pattern_) {
      for (std::int64_t done = 0, run = 0; done < count; done += run) {
        const std::int64_t column = (first + done) % addressing_.columns().extent;
        run = lesser(count - done, pattern_length - column);
        MemoryReader<T>{pattern_}.read(column, run, spare + done);
      }
    } else {
      addressing_.gather(reader_, first, count, spare);
    }
    return strip_at(spare);
  }

  Eigen::TensorOpCost cost() const { return reader_.cost(); }
  void cleanup() { reader_.cleanup(); }

 private:
  /// A short row that repeats is written out several times, so that no Pack runs off its end.
  static constexpr std::int64_t longest_period = 128;
  static constexpr std::int64_t pattern_length = MayRepeat ? longest_period + full_lanes<std::byte> : 1;

  /// The other lanes have copies of the first.
  template <int N, int Count>
  FUSEFLOW_INLINE static Pack<T, N> adjacent(const auto& reader, std::int64_t first) {
    if constexpr (Count == N && std::is_same_v<decltype(reader), const MemoryReader<T>&>) {
      return Pack<T, N>::load(reader.data + first);
    } else {
      T elements[Count];
      reader.read(first, Count, elements);
      if constexpr (Count == 1) return elements[0];
      return Count == N ? Pack<T, N>::load(elements)
                        : load_padded<T, N>(reinterpret_cast<std::byte*>(elements), Count);
    }
  }

  Reader reader_;
  Addressing addressing_;
  bool has_pattern_;
  T pattern_[pattern_length];
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
