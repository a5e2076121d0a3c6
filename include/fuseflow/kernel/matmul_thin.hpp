// Matrix products with few rows or few columns, whose time goes into reading their large factor once.

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "fuseflow/core/workspace.hpp"
#include "fuseflow/kernel/matmul_tile.hpp"
#include "fuseflow/kernel/workers.hpp"

namespace FUSEFLOW_KERNELS {

template <class T, int N>
FUSEFLOW_INLINE Pack<T, 1> sum_lanes(Pack<T, N> x) {
  if constexpr (N == 1) {
    return x;
  } else {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) __attribute__((always_inline)) {
      using Half = Pack<T, N / 2>;
      return sum_lanes(Half(typename Half::Vector{x.v[Lane]...}) +
                       Half(typename Half::Vector{x.v[N / 2 + Lane]...}));
    }(std::make_integer_sequence<int, N / 2>{});
  }
}

template <class T>
class ThinProducts {
 public:
  static constexpr int swept_rows = 12;

  /// A matrix of this size is likely to stay in the second-level cache.
  static constexpr std::int64_t near_elements = (768 << 10) / sizeof(T);

  /// Whether tiles would leave half their lanes idle, or use a panel too little to repay turning it.
  template <class A>
  static bool suits_dots(const Product<T, A>& p) {
    const std::int64_t most = p.b.row_stride == 1 ? 16 : greater_of<std::int64_t>(lanes / 2, 1);
    return p.a.is_dense_in_groups_of(lanes) && p.columns <= most && p.depth >= 2 * lanes * p.columns;
  }

  /// With the lanes along the terms.
  template <class A>
  FUSEFLOW_NOINLINE static void run_dots(const Product<T, A>& whole, const Epilogue& epilogue,
                                         const Workers& workers) {
    constexpr int high = Tiles::few_rows, wide = Tiles::most_registers;
    const bool is_wide = 2 * whole.columns > wide;
    const auto for_one = is_wide ? dots<1, wide, A> : dots<1, 1, A>;
    const auto for_several = is_wide ? dots<high, wide, A> : dots<high, 1, A>;
    // Equal blocks of whole registers, of which the last also takes what is over.
    const std::int64_t registers = whole.depth / lanes, blocks = ceil_div(registers, dots_registers);
    const std::int64_t copied = whole.b.row_stride == 1 ? 0 : ceil_div(registers, blocks) + 1;
    const Workspace<8192> memory(copied * whole.columns * sizeof(P));
    for (std::int64_t block = 1, k = 0; block <= blocks && !workers.is_overdue(); ++block) {
      Product<T, A> p = whole.terms(k, block < blocks ? registers * block / blocks * lanes - k : whole.depth);
      k += p.depth;
      if (T* const panel = reinterpret_cast<T*>(memory.data()); p.b.row_stride != 1) {
        copy_matrix(p.b.transposed(), {panel, p.depth, 1}, p.columns, p.depth);
        p.b = {panel, 1, p.depth};
      }
      for (std::int64_t row = 0; row < p.rows; row += p.rows - row >= high ? high : 1) {
        for (std::int64_t column = 0; column < p.columns; column += is_wide ? wide : 1)
          (p.rows - row >= high ? for_several : for_one)(p, row, column, block > 1);
      }
    }
    epilogue.apply(0, 0, whole.rows, whole.columns);
  }

  /// For at most `swept_rows`, where the rows of `b` and of the result are contiguous.
  FUSEFLOW_NOINLINE static void run_sweeps(const Product<T>& p, const Epilogue& epilogue,
                                           const Workers& workers) {
    constexpr int many = 8, few = Tiles::most_registers > 2 ? many : 6, between_checks = 2 * many * few;
    // The second-level cache is fastest if it is read from end to end. That takes a store for each term,
    // which only long rows of the widest registers hide.
    const std::int64_t size = p.depth * p.b.row_stride;
    const bool is_one_stream = register_bytes == 64 && p.rows == 1 && p.depth <= 256 &&
                               p.b.row_stride >= 16 * lanes && size >= near_elements / 12 &&
                               size <= near_elements;
    const std::int64_t grouped = is_one_stream ? 0 : p.depth - p.depth % (p.rows == 1 ? many : few);
    p.clear();
    for (std::int64_t k = 0; k < grouped && !workers.is_overdue(); k += between_checks)
      (p.rows == 1 ? sweep<1, many> : sweep<swept_rows, few>)(p.terms(0, grouped).terms(k, between_checks));
    for (std::int64_t row = 0; row < p.rows && grouped < p.depth; ++row)
      sweep_singly(p.part(row, 0, 1, p.columns).terms(grouped, p.depth));
    epilogue.apply(0, 0, p.rows, p.columns);
  }

 private:
  using P = Register<T>;
  using Tiles = MatMulTiles<T>;

  static constexpr std::int64_t lanes = P::lanes;

  /// A copy of this much of every column of `b` fits a Workspace.
  static constexpr std::int64_t dots_registers = (256 << 10) / (lanes * sizeof(P));

  /// Adds to a result of at most `Rows` rows. It reads `Terms` rows of `b` side by side, each from end to
  /// end, and so on for a depth that is a multiple of that.
  template <int Rows, int Terms>
  FUSEFLOW_KERNEL static void sweep(const Product<T>& p) {
    constexpr int widest = Rows == 1 ? 1 : 2;
    const Strided<T> out = p.out;
    const std::int64_t rows = Rows == 1 ? 1 : p.rows, whole = p.columns - p.columns % (widest * lanes);
    for (std::int64_t first = 0; first < p.depth; first += Terms) {
      const Strided<const T> b = p.b.from(first, 0);
      T factors[Rows * Terms];
      FUSEFLOW_UNROLL(8)
      for (std::int64_t i = 0; i < rows * Terms; ++i) factors[i] = p.a(i / Terms, first + i % Terms);
      const auto add_at = [&]<int Registers>(std::int64_t column, auto load,
                                             auto store) __attribute__((always_inline)) {
        P terms[Terms * Registers];
        FUSEFLOW_UNROLL(64)
        for (int i = 0; i < Terms * Registers; ++i) {
          const T* const from = b.row(i / Registers) + column + i % Registers * lanes;
          terms[i] = load(from);
          if (Rows > 1) prefetch<1>(from, Terms * b.row_stride * std::int64_t{sizeof(T)});
        }
        for (std::int64_t row = 0; row < rows; ++row) {
          FUSEFLOW_UNROLL(64)
          for (int i = 0; i < Registers; ++i) {
            T* const place = out.row(row) + column + i * lanes;
            P sum = 0;
            FUSEFLOW_UNROLL(64)
            for (int k = 0; k < Terms; ++k)
              sum = multiply_add(P(factors[row * Terms + k]), terms[k * Registers + i], sum);
            store(sum + load(place), place);
          }
        }
      };
      for (std::int64_t column = 0; column < whole; column += widest * lanes)
        add_at.template operator()<widest>(
            column, [](const T* from) { return P::load(from); }, [](P sum, T* to) { sum.store(to); });
      for (std::int64_t column = whole; column < p.columns; column += lanes) {
        const auto rest = static_cast<int>(lesser(p.columns - column, lanes));
        add_at.template operator()<1>(
            column, [&](const T* from) { return load_first<T, lanes>(from, rest); },
            [&](P sum, T* to) { store_first(sum, to, rest); });
      }
    }
  }

  /// The same for one row, and one term at a time.
  FUSEFLOW_KERNEL static void sweep_singly(const Product<T>& p) {
    const Strided<const T> a = p.a, b = p.b;
    T* const out = p.out.data;
    const std::int64_t whole = p.columns / lanes * lanes;
    const auto rest = static_cast<int>(p.columns - whole);
    for (std::int64_t k = 0, depth = p.depth; k < depth; ++k) {
      const P factor = a(0, k);
      FUSEFLOW_UNROLL(2)
      for (std::int64_t i = 0; i < whole; i += lanes)
        multiply_add(factor, P::load(b.row(k) + i), P::load(out + i)).store(out + i);
      if (rest == 0) continue;
      store_first(multiply_add(factor, load_first<T, lanes>(b.row(k) + whole, rest),
                               load_first<T, lanes>(out + whole, rest)),
                  out + whole, rest);
    }
  }

  /// The rectangle with this corner. Its terms fill at least a register. Past the last column, it repeats.
  template <int Rows, int Columns, class A>
  FUSEFLOW_KERNEL static void dots(const Product<T, A>& p, std::int64_t top, std::int64_t left,
                                   bool accumulates) {
    constexpr bool is_strided = std::is_same_v<A, Strided<const T>>;
    constexpr int chains = Columns == 1 ? 2 : 1;  // Too few sums would wait for each other.
    const auto columns = static_cast<int>(lesser<std::int64_t>(p.columns - left, Columns));
    P sums[chains][Rows * Columns] = {};
    const auto add_terms = [&](P* chain, std::int64_t k, auto kept) __attribute__((always_inline)) {
      FUSEFLOW_UNROLL(64)
      for (int i = 0; i < Rows * Columns; ++i) {
        const T* const factors = p.a.row(top + i / Columns) + (is_strided ? k : p.a.column(k));
        const T* const terms = &p.b(0, left + lesser(i % Columns, columns - 1)) + k;
        chain[i] = multiply_add(kept(P::load(factors)), kept(P::load(terms)), chain[i]);
        if constexpr (is_strided && Columns > 1)
          if (i % Columns == 0) prefetch<1>(factors, Rows * p.a.row_stride * std::int64_t{sizeof(T)});
      }
    };
    const auto every_lane = [](P terms) { return terms; };
    std::int64_t k = 0;
    for (; k + chains * lanes <= p.depth; k += chains * lanes) {
      add_terms(sums[0], k, every_lane);
      if constexpr (chains == 2) add_terms(sums[1], k + lanes, every_lane);
    }
    if (chains == 2 && k + lanes <= p.depth) add_terms(sums[0], std::exchange(k, k + lanes), every_lane);
    if (k < p.depth) {
      const auto counted = first_lanes<lanes>(static_cast<int>(k + lanes - p.depth));
      add_terms(sums[chains - 1], p.depth - lanes, [&](P terms) { return choose(counted, P(0), terms); });
    }
    FUSEFLOW_UNROLL(64)
    for (int i = 0; i < Rows * Columns; ++i) {
      if (i % Columns >= columns) continue;
      const P sum = chains == 2 ? sums[0][i] + sums[chains - 1][i] : sums[0][i];
      Tiles::write_one(sum_lanes(sum), &p.out(top + i / Columns, left + i % Columns), accumulates);
    }
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/matmul_thin.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
