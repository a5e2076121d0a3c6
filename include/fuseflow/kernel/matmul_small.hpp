// Products of matrices that are too small for register tiles: one of a known size, or a batch.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "fuseflow/kernel/matmul_thin.hpp"

namespace FUSEFLOW_KERNELS {

/// `Count` Packs of `Lanes` columns of one row. Several partial sums hide the latency of each step.
template <class T, int K, int N, int Lanes, int Count>
FUSEFLOW_INLINE void fixed_columns(const T* a, const T* b, T* out) {
  using P = Pack<T, Lanes>;
  constexpr int partials = lesser(8 / Count, K >= 16 ? 8 : (K >= 8 ? 2 : 1));
  P sums[partials][Count] = {};
  const auto add_terms = [&](std::ptrdiff_t first, int terms) __attribute__((always_inline)) {
    FUSEFLOW_UNROLL(8)
    for (int i = 0; i < terms * Count; ++i) {
      const std::ptrdiff_t k = first + i / Count;
      P& sum = sums[i / Count][i % Count];
      sum = multiply_add(P(a[k]), P::load(b + k * N + i % Count * Lanes), sum);
    }
  };
  FUSEFLOW_UNROLL(8)
  for (std::ptrdiff_t i = 0; i < partials * Count; ++i)
    sums[i / Count][i % Count] = P(a[i / Count]) * P::load(b + i / Count * N + i % Count * Lanes);
  FUSEFLOW_UNROLL(16)
  for (int k = partials; k + partials <= K; k += partials) add_terms(k, partials);
  add_terms(K - K % partials, K % partials);
  FUSEFLOW_UNROLL(64)
  for (int i = 0; i < Count; ++i) {
    FUSEFLOW_UNROLL(64)
    for (int left = partials - 1; left > 0; --left)
      sums[(left - 1) / 2][i] = sums[(left - 1) / 2][i] + sums[left][i];
    sums[0][i].store(out + std::ptrdiff_t{i} * Lanes);
  }
}

/// The last `Left` columns of one row, in Packs that narrow to fit.
template <class T, int K, int N, int Left, int Lanes = full_lanes<T>>
FUSEFLOW_INLINE void fixed_row(const T* a, const T* b, T* out) {
  if constexpr (Left >= Lanes) {
    constexpr int count = lesser(Left / Lanes, 8);
    fixed_columns<T, K, N, Lanes, count>(a, b + (N - Left), out + (N - Left));
    fixed_row<T, K, N, Left - count * Lanes, Lanes>(a, b, out);
  } else if constexpr (Left > 0) {
    fixed_row<T, K, N, Left, Lanes / 2>(a, b, out);
  }
}

/// The sum of K products, of which the first fill some registers.
template <class T, int K>
FUSEFLOW_INLINE T fixed_dot(const T* a, const T* b) {
  using P = Register<T>;
  P sums[2] = {P::load(a) * P::load(b), P(0)};
  FUSEFLOW_UNROLL(16)
  for (std::ptrdiff_t i = 1; i < K / P::lanes; ++i)
    sums[i % 2] = multiply_add(P::load(a + i * P::lanes), P::load(b + i * P::lanes), sums[i % 2]);
  if constexpr (constexpr int rest = K % P::lanes; rest > 0)
    sums[1] = multiply_add(load_first<T, P::lanes>(a + (K - rest), rest),
                           load_first<T, P::lanes>(b + (K - rest), rest), sums[1]);
  return sum_lanes(sums[0] + sums[1])[0];
}

/// The product of dense row-major matrices, M x K by K x N, unrolled in place. For tiny ones, not empty.
template <class T, int M, int K, int N>
FUSEFLOW_INLINE void matmul_fixed(ThisSet /*set*/, const T* a, const T* b, T* out) {
  for (std::ptrdiff_t row = 0; row < M; ++row) {
    if constexpr (Real<T> && N == 1 && K >= 2 * full_lanes<T>) {
      out[row] = fixed_dot<T, K>(a + row * K, b);
    } else {
      fixed_row<T, K, N, N>(a + row * K, b, out + row * N);
    }
  }
}

/// Many products of one size, which is at most 8 in each direction.
///
/// The rows of `b` stay in registers. Where they do not fill them, the kernel reads past their ends, and
/// writes past those of the result, which the next row then overwrites. The last few products of a batch, and
/// those whose `b` is not dense, go through copies that have room for that.
template <Real T>
class SmallProducts {
 public:
  static constexpr int largest = 8;

  static bool suits(const Product<T>& p) {
    return p.rows <= largest && p.columns <= largest && p.depth > 0 && p.depth <= largest;
  }

  /// The operands of each product are these many elements after those of the last. The results are dense.
  static void run(Product<T> p, std::int64_t count, std::int64_t a_step, std::int64_t b_step) {
    if (try_squares<2>(p, count, a_step, b_step) || try_squares<4>(p, count, a_step, b_step)) return;
    const Kernel kernel = p.columns <= narrow ? for_depth<narrow>(p.depth) : for_depth<wide>(p.depth);
    const std::int64_t b_size = p.depth * p.columns;
    const std::int64_t out_size = p.rows * p.columns;
    const auto advance = [&](std::int64_t products) {
      if (products == count) return;
      p.a.data += products * a_step;
      p.b.data += products * b_step;
      p.out.data += products * out_size;
    };

    T b[room];
    if (b_step == 0) p.b = copied(p, 1, 0, b);
    const bool is_dense = b_step == 0 || ((p.b.column_stride == 1 || p.columns == 1) &&
                                          p.b.row_stride == p.columns && b_step == b_size);
    const std::int64_t overrun = (p.columns <= narrow ? narrow : wide) - p.columns;
    if (const std::int64_t direct = count - ceil_div(overrun, lesser(b_size, out_size));
        direct > 0 && is_dense) {
      kernel(p, direct, a_step, b_step);
      advance(direct);
      count -= direct;
    }

    while (count > 0) {
      T out[room];
      const std::int64_t products = lesser(count, (room - largest) / greater_of(b_size, out_size));
      Product<T> padded = p;
      padded.out.data = out;
      if (b_step != 0) padded.b = copied(p, products, b_step, b);
      kernel(padded, products, a_step, b_step == 0 ? 0 : b_size);
      std::memcpy(p.out.data, out, products * out_size * sizeof(T));
      advance(products);
      count -= products;
    }
  }

 private:
  using Kernel = void (*)(const Product<T>&, std::int64_t count, std::int64_t a_step, std::int64_t b_step);

  static constexpr int narrow = largest / 2;
  static constexpr int wide = largest;
  static constexpr int room = 4 * largest * largest + largest;

  /// Dense squares of which a register holds several rows. A shuffle spreads each factor along its row.
  template <int Side>
  static bool try_squares(const Product<T>& p, std::int64_t count, std::int64_t a_step, std::int64_t b_step) {
    constexpr int size = Side * Side;
    constexpr int lanes = lesser(full_lanes<T>, size);
    if constexpr (lanes >= Side) {
      const auto is_dense = [](Strided<const T> matrix) {
        return matrix.row_stride == Side && matrix.column_stride == 1;
      };
      if (p.rows != Side || p.depth != Side || p.columns != Side || !is_dense(p.a) || !is_dense(p.b))
        return false;
      const T* const a = p.a.data;
      const T* const b = p.b.data;
      T* const out = p.out.data;
      for (std::int64_t product = 0; product < count; ++product) {
        Pack<T, lanes> terms[Side];
        FUSEFLOW_UNROLL(4)
        for (std::int64_t k = 0; k < Side; ++k)
          terms[k] = resized<lanes>(Pack<T, Side>::load(b + product * b_step + k * Side));
        FUSEFLOW_UNROLL(4)
        for (int i = 0; i < size; i += lanes) {
          const auto rows = Pack<T, lanes>::load(a + product * a_step + i);
          sum_terms<Side, Side - 1>(rows, terms, std::make_integer_sequence<int, lanes>{})
              .store(out + product * size + i);
        }
      }
    }
    return lanes >= Side;
  }

  /// The terms from 0 to K of the products of some whole rows.
  template <int Side, int K, class P, int... Lane>
  FUSEFLOW_INLINE static P sum_terms(P rows, const P* terms, std::integer_sequence<int, Lane...> lanes) {
    const P factors = shuffled<(Lane - Lane % Side + K)...>(rows, rows);
    if constexpr (K == 0) {
      return factors * terms[0];
    } else {
      return multiply_add(factors, terms[K], sum_terms<Side, K - 1>(rows, terms, lanes));
    }
  }

  static Strided<const T> copied(const Product<T>& p, std::int64_t count, std::int64_t b_step, T* to) {
    T* next = to;
    for (std::int64_t i = 0; i < count; ++i) {
      for (std::int64_t k = 0; k < p.depth; ++k) {
        for (std::int64_t column = 0; column < p.columns; ++column) *next++ = (&p.b(k, column))[i * b_step];
      }
    }
    std::memset(next, 0, largest * sizeof(T));
    return {to, p.columns, 1};
  }

  template <int Width, int Depth = largest>
  static Kernel for_depth(std::int64_t depth) {
    if constexpr (Depth > 1) {
      if (depth < Depth) return for_depth<Width, Depth - 1>(depth);
    }
    return multiply<Width, Depth>;
  }

  template <int Width, int Depth>
  static void multiply(const Product<T>& p, std::int64_t count, std::int64_t a_step, std::int64_t b_step) {
    constexpr int lanes = lesser(Width, full_lanes<T>);
    constexpr int packs = Width / lanes;
    using P = Pack<T, lanes>;
    using Bits = Pack<SignedOfSize<sizeof(T)>, lanes>;
    const std::int64_t rows = p.rows;
    const std::int64_t columns = p.columns;
    const Strided<const T> a = p.a;
    const T* const b = p.b.data;
    T* out = p.out.data;

    // The idle lanes hold zeros, as the next row's numbers could overflow there or be denormal.
    Bits masks[packs];
    FUSEFLOW_UNROLL(4)
    for (int i = 0; i < packs; ++i)
      masks[i] =
          (lane_numbers<typename Bits::Element, lanes>() - (columns - i * lanes)) >> (8 * sizeof(T) - 1);

    for (std::int64_t product = 0; product < count; ++product) {
      P terms[Depth][packs];
      FUSEFLOW_UNROLL(32)
      for (int i = 0; i < Depth * packs; ++i) {
        const T* const first = b + product * b_step + i / packs * columns + i % packs * lanes;
        terms[i / packs][i % packs] = reinterpret<T>(Bits::load(first) & masks[i % packs]);
      }
      const T* factors = a.data + product * a_step;
      FUSEFLOW_UNROLL(1)
      for (std::int64_t row = 0; row < rows; ++row, factors += a.row_stride, out += columns) {
        FUSEFLOW_UNROLL(4)
        for (int i = 0; i < packs; ++i) {
          P sum = P(factors[0]) * terms[0][i];
          FUSEFLOW_UNROLL(8)
          for (int k = 1; k < Depth; ++k)
            sum = multiply_add(P(factors[k * a.column_stride]), terms[k][i], sum);
          sum.store(out + i * lanes);
        }
      }
    }
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/matmul_small.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
