// Indices, tensors and windows, for the kernels of ops that have loops of their own.
#pragma once

#include <string_view>

namespace fuseflow::detail::gpu {

inline constexpr std::string_view call_prelude = R"cuda(
template <class I, int N>
struct Index {
  static constexpr int rank = N;
  I& operator[](int axis) { return values[axis]; }
  I operator[](int axis) const { return values[axis]; }

  template <class Other>
  Index operator-(const Other& other) const {
    Index difference = *this;
    for (int axis = 0; axis < N; ++axis) difference[axis] -= other[axis];
    return difference;
  }

  I values[N > 0 ? N : 1];
};

template <class T, class I, int N>
struct Tensor {
  static constexpr int rank = N;
  static int axis(i64 number) { return number < 0 ? number + N : number; }

  T& operator[](I offset) const { return data[offset]; }
  T& operator()(Index<I, N> at) const { return data[offset(at)]; }

  I offset(Index<I, N> at) const {
    I sum = 0;
    for (int k = 0; k < N; ++k) sum = sum * shape[k] + at[k];
    return sum;
  }

  Index<I, N> coordinates(I offset) const {
    Index<I, N> at{};
    auto rest = wrap(offset);
    for (int k = N - 1; k > 0; rest /= wrap(shape[k--])) at[k] = rest % wrap(shape[k]);
    at[0] = rest;
    return at;
  }

  bool has(Index<I, N> at) const {
    bool inside = true;
    for (int k = 0; k < N; ++k) inside &= wrap(at[k]) < wrap(shape[k]);
    return inside;
  }

  // The element that coordinates outside stand for, in a PadMode: reflect, symmetric, edge or wrap.
  Index<I, N> folded(Index<I, N> at, I mode) const {
    for (int k = 0; k < N; ++k) {
      const I place = at[k], extent = shape[k];
      if (place >= 0 && place < extent) continue;
      at[k] = mode == 3 ? (place % extent + extent) % extent : mode == 2 ? (place < 0 ? 0 : extent - 1)
              : place < 0 ? -place - mode : extent - 2 + mode - (place - extent);
    }
    return at;
  }

  // The product of the extents of these axes.
  I count(int first, int end = N) const {
    I product = 1;
    for (int k = 0; k < N; ++k) product *= k >= first && k < end ? shape[k] : 1;
    return product;
  }

  T* data;
  Index<I, N> shape;
};

template <class I, int N>
struct Window {
  // Visits the image's coordinates that an output sees, in row-major order, and counts them.
  template <int Axis = 0, class Visit>
  I each_source(Index<I, N> at, Visit visit) const {
    if constexpr (Axis == N) {
      visit(at);
      return 1;
    } else {
      if (image[Axis] < 0) return each_source<Axis + 1>(at, visit);
      const I start = at[Axis] * stride[Axis] - before[Axis];
      const bool unrolls = size[Axis] <= 4;
      const I end = unrolls ? size[Axis] : minimum(size[Axis], image[Axis] - start);
      I count = 0;
      for (I tap = unrolls ? 0 : maximum(-start, I(0)); tap < end; ++tap) {
        at[Axis] = start + tap;
        if (wrap(at[Axis]) < wrap(image[Axis])) count += each_source<Axis + 1>(at, visit);
      }
      return count;
    }
  }

  // Visits the coordinates of the outputs that see a place of the image.
  template <int Axis = 0, class Visit>
  void each_user(Index<I, N> at, Visit visit) const {
    if constexpr (Axis == N) {
      visit(at);
    } else {
      if (image[Axis] < 0) return each_user<Axis + 1>(at, visit);
      const I padded = at[Axis] + before[Axis];
      const I last = minimum(padded / stride[Axis], output[Axis] - 1);
      at[Axis] = padded < size[Axis] ? 0 : (padded - size[Axis]) / stride[Axis] + 1;
      for (; at[Axis] <= last; ++at[Axis]) each_user<Axis + 1>(at, visit);
    }
  }

  // Its offset in `x`, or -1 if the output sees only padding. A NaN is the greatest only if it comes first.
  template <class T>
  I first_greatest(const Tensor<const T, I, N>& x, Index<I, N> at) const {
    I found = -1;
    T best = 0;
    each_source(at, [&](Index<I, N> from) {
      if (found < 0 || x(from) > best) best = x[found = x.offset(from)];
    });
    return found;
  }

  Index<I, N> image, output, size, stride, before;  // The extents are -1 where it does not slide.
};

template <class T, class Term>
inline void add_atomically(T* to, Term term) {
  if constexpr (is_complex<T>) {
    atomicAdd(&to->real, term.real);
    atomicAdd(&to->imag, term.imag);
  } else {
    atomicAdd(reinterpret_cast<decltype(wrap(*to))*>(to), wrap(T(term)));
  }
}

// Segment `number` of the running totals along the middle one of three axes, each segment of `span` terms. It
// starts from its entry of `totals`, if there are any. Without an `out`, it leaves its own total there.
template <bool Multiplies, bool IsExclusive, bool IsReversed, class T, class Total>
inline void run_segment(const T* terms, T* out, Total* totals, u64 number, u64 length, u64 inner, u64 span) {
  const u64 segments = (length + span - 1) / span, first = number / inner % segments * span;
  const u64 origin = number / inner / segments * length * inner + number % inner;
  Total total = out != nullptr && totals != nullptr ? totals[number] : Total(Multiplies ? 1 : 0);
  for (u64 step = first; step < minimum(first + span, length); ++step) {
    const u64 at = origin + (IsReversed ? length - 1 - step : step) * inner;
    const Total before = total, term = convert<Total>(terms[at]);
    total = Multiplies ? wrap(total) * wrap(term) : wrap(total) + wrap(term);
    if (out != nullptr) out[at] = convert<T>(IsExclusive ? before : total);
  }
  if (out == nullptr) totals[number] = total;
}
)cuda";

}  // namespace fuseflow::detail::gpu
