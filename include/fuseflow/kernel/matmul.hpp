// Matrix products, in register tiles.
//
// The shapes and strides of the whole product choose its method and its blocks of k. Every tile then sums
// an element's terms in the same order, so no result depends on how threads share the rows and columns.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fuseflow/core/workspace.hpp"
#include "fuseflow/kernel/epilogue.hpp"
#include "fuseflow/kernel/matmul_thin.hpp"
#include "fuseflow/kernel/matmul_tile.hpp"
#include "fuseflow/kernel/workers.hpp"

namespace FUSEFLOW_KERNELS {

template <class T>
class MatMul {
 public:
  static void run(const Product<T>& p, Workers workers, const Epilogue& epilogue = {}) {
    const bool turns = prefers_transpose(p);
    const Product<T> chosen = turns ? p.transposed() : p;
    p.depth == 0 ? p.clear() : share(chosen, choose_method(chosen), workers, turns ? Epilogue{} : epilogue);
    if (turns || p.depth == 0) epilogue.apply(0, 0, p.rows, p.columns);
  }

  /// Sums each element in an order that does not depend on the number of rows. The depth is not 0.
  template <class A>
  static void run_in_tiles(const Product<T, A>& p, Workers workers, const Epilogue& epilogue) {
    const Method tiled = is_small(p.b, p.depth, p.columns) ? Method::InPlace : Method::Packed;
    share(p, Thin::suits_dots(p) ? Method::Dots : tiled, workers, epilogue);
  }

  /// For factors that are in the cache, of which `b` has contiguous rows of whole registers.
  static void run_in_cache(const Product<T>& p, bool accumulates) { run_block(p, accumulates, {}); }

  /// How many rows a panel of `b` is packed once for.
  static constexpr std::int64_t block_rows = 80 * MatMulTiles<T>::most_rows;

 private:
  enum class Method : std::uint8_t {
    Packed,   ///< Copies `b` into panels.
    InPlace,  ///< `b` is in the cache and its rows are contiguous.
    Swept,    ///< Its rows are contiguous, and each is used too few times to repay a copy.
    Dots,     ///< There are few columns, so the lanes run along k.
  };

  template <class A>
  static void share(const Product<T, A>& p, Method method, Workers workers, const Epilogue& epilogue) {
    const std::int64_t tasks = workers.threads() > 1 ? workers.tasks_for(p.cycles(lanes)) : 1;
    if (tasks == 1) return run_part(p, method, epilogue, workers);

    // Parts with the same columns each pack them. That costs little in a tall product, whose rows then stay
    // with one thread from layer to layer.
    const std::int64_t threads = workers.threads(),
                       tall_parts = lesser(tasks, p.rows / (16 * tile_rows)) / threads * threads;
    const bool is_tall = tall_parts > 0 && 4 * p.rows >= p.columns;
    // Each thread gets as many columns. Rows of `b` that are not packed stream best in long pieces.
    std::int64_t parts = is_tall ? 1 : lesser(tasks, ceil_div(p.columns, panel_columns));
    if (parts > threads) parts = method == Method::Swept ? threads : parts - parts % threads;
    const std::int64_t width = round_up(ceil_div(p.columns, parts), Tiles::most_columns);
    const std::int64_t across = ceil_div(p.columns, width);
    const std::int64_t down = is_tall ? tall_parts : ceil_div(lesser(tasks, 2 * threads), across);
    const std::int64_t height =
        method == Method::Swept ? p.rows : round_up(ceil_div(p.rows, down), tile_rows);
    workers.parallel_for(across * ceil_div(p.rows, height), [&](std::int64_t task) {
      const std::int64_t row = task / across * height, column = task % across * width;
      run_part(p.part(row, column, height, width), method, epilogue.from(row, column), workers);
    });
  }

  using Tiles = MatMulTiles<T>;
  using Thin = ThinProducts<T>;

  static constexpr std::int64_t lanes = full_lanes<T>;
  static constexpr std::int64_t tile_rows = Tiles::most_rows;

  // A panel of `b` is reused for a block of rows of `a`. The widest registers need it in the first-level
  // cache. The second keeps up with narrower ones, which gain from fewer passes over the result.
  static constexpr std::int64_t panel_columns = 256 / sizeof(T);
  static constexpr std::int64_t panel_depth = register_bytes == 64 ? 144 : 256;

  static bool prefers_transpose(const Product<T>& p) {
    if (Thin::suits_dots(p)) return false;
    const bool has_contiguous_columns = p.a.row_stride == 1 && 2 * p.columns <= lanes && p.rows > p.columns;
    return has_contiguous_columns || Thin::suits_dots(p.transposed());
  }

  static bool is_small(Strided<const T> b, std::int64_t depth, std::int64_t columns) {
    constexpr std::int64_t small_bytes = 16 << 10;
    return b.column_stride == 1 &&
           depth * greater_of(columns, b.row_stride) * std::int64_t{sizeof(T)} <= small_bytes;
  }

  static Method choose_method(const Product<T>& p) {
    if (Thin::suits_dots(p)) return Method::Dots;
    if (p.b.column_stride != 1) return Method::Packed;
    if (is_small(p.b, p.depth, p.columns)) return Method::InPlace;
    if (p.rows > Thin::swept_rows) return Method::Packed;
    const bool streams = p.rows == 1 || p.depth * p.b.row_stride > Thin::near_elements;
    return streams && p.columns > panel_columns && p.out.column_stride == 1 ? Method::Swept : Method::InPlace;
  }

  template <class A>
  FUSEFLOW_INLINE static void run_part(const Product<T, A>& p, Method method, const Epilogue& epilogue,
                                       const Workers& workers) {
    const bool is_one_block = method == Method::InPlace && p.columns % lanes == 0 && p.rows <= block_rows &&
                              p.depth <= panel_depth && p.columns <= panel_columns;
    if (is_one_block) return run_block(p, false, epilogue);
    if constexpr (std::is_same_v<A, Strided<const T>>)
      if (method == Method::Swept) return Thin::run_sweeps(p, epilogue, workers);
    method == Method::Dots ? Thin::run_dots(p, epilogue, workers) : run_blocks(p, method, epilogue, workers);
  }

  template <class A>
  FUSEFLOW_NOINLINE static void run_blocks(const Product<T, A>& p, Method method, const Epilogue& epilogue,
                                           const Workers& workers) {
    const std::int64_t height = round_up(ceil_div(p.rows, (p.rows - 1) / block_rows + 1), tile_rows);
    const std::int64_t depth = ceil_div(p.depth, ceil_div(p.depth, panel_depth));
    const std::int64_t copied = method == Method::Packed || p.columns % lanes != 0 ? depth : 0;
    const Workspace<8192> memory(copied * lesser(round_up(p.columns, lanes), panel_columns) * sizeof(T));
    T* const panel = reinterpret_cast<T*>(memory.data());
    const bool prefetches = method == Method::Packed && p.b.column_stride == 1;
    // The kernels of an epilogue are much faster on whole rows.
    const bool takes_whole_rows = p.columns > panel_columns && height * p.columns <= Thin::near_elements;
    const Epilogue for_panels = takes_whole_rows ? epilogue.before_storing() : epilogue;
    for (std::int64_t row = 0; row < p.rows; row += height) {
      for (std::int64_t k = 0; k < p.depth; k += depth) {
        for (std::int64_t column = 0; column < p.columns; column += panel_columns) {
          if (workers.is_overdue()) return;
          const Product<T, A> unpacked = p.terms(k, depth).part(row, column, height, panel_columns);
          Product<T, A> block = unpacked;
          const bool needs_panel = method == Method::Packed || block.columns % lanes != 0;
          const bool packs_in_passing = needs_panel && Tiles::can_pack(block);
          if (needs_panel)
            block.b = packs_in_passing ? Strided<const T>{panel, Tiles::most_columns, block.depth}
                                       : pack(block.b, block.depth, block.columns, panel);
          const bool is_last = k + depth >= p.depth;
          const bool goes_across = column + panel_columns < p.columns;
          const bool looks_ahead = prefetches && (goes_across || !is_last);
          run_block(block, k > 0, is_last ? for_panels.from(row, column) : Epilogue{},
                    !looks_ahead  ? Strided<const T>{}
                    : goes_across ? p.b.from(k, column + panel_columns)
                                  : p.b.from(k + depth, 0),
                    packs_in_passing ? &unpacked : nullptr);
        }
      }
      if (takes_whole_rows) epilogue.after_storing().apply(row, 0, lesser(height, p.rows - row), p.columns);
    }
  }

  /// Copies `b` into contiguous rows, which zeros pad to whole registers.
  static Strided<const T> pack(Strided<const T> b, std::int64_t depth, std::int64_t columns, T* panel) {
    const Strided<T> packed{panel, round_up(columns, lanes), 1};
    const std::int64_t whole = columns / lanes * lanes;
    const auto rest = static_cast<int>(columns - whole);
    if (b.column_stride == 1) {
      for (std::int64_t k = 0; k < depth; ++k) {
        for (std::int64_t i = 0; i < whole; i += lanes) Register<T>::load(&b(k, i)).store(&packed(k, i));
        if (rest > 0) load_first<T, lanes>(&b(k, whole), rest).store(&packed(k, whole));
      }
    } else {
      for (std::int64_t k = 0; k < depth && rest > 0; ++k) Register<T>(0).store(&packed(k, whole));
      copy_matrix(b, packed, depth, columns);
    }
    return {panel, packed.row_stride, 1};
  }

  /// Meanwhile it prefetches the `next` panel of `b`, if there is one, so that packing never waits for
  /// memory. If `b` is still `unpacked`, the first tiles read that, and fill the panel between their sums.
  template <class A>
  static void run_block(const Product<T, A>& p, bool accumulates, const Epilogue& epilogue,
                        Strided<const T> next = {}, const Product<T, A>* unpacked = nullptr) {
    constexpr std::int64_t epilogue_rows = 4 * tile_rows;
    TileWork work{accumulates, epilogue.in_registers > 0 ? &epilogue : nullptr, nullptr,
                  next.row_stride * std::int64_t{sizeof(T)}};
    // A tile prefetches an eighth of the panel. The first in each row of tiles does so, and the others too
    // if the rows would run out before the panel.
    const std::int64_t to_fetch = next.data != nullptr ? 8 : 0;
    for (std::int64_t row = 0, finished = 0, done = 0, fetched = 0; row < p.rows; row = done) {
      const bool packs = row == 0 && unpacked != nullptr;
      // Two low tiles can end the rows exactly, where a high one would leave another half empty.
      const bool halves = !packs && p.rows - row == 2 * Tiles::few_rows;
      done = lesser(row + (halves ? Tiles::few_rows : tile_rows), p.rows);
      work.panel = packs ? const_cast<T*>(p.b.data) : nullptr;
      std::int64_t edge =
          p.out.column_stride == 1 ? p.columns : 0;  // Where the tiles that finish their sums end.
      for (std::int64_t column = 0; column < p.columns;) {
        const auto [tile, width] = MatMulTiles<T, A>::for_size(done - row, p.columns - column);
        const bool fetches = !packs && to_fetch - fetched > (column == 0 ? 0 : (p.rows - done) / tile_rows);
        work.ahead = fetches ? &next(fetched * p.depth / 8, 0) : nullptr;
        fetched += fetches ? 1 : 0;
        tile(packs ? *unpacked : p, row, column, work);
        if (!Tiles::masks_edges && column + width > p.columns) edge = lesser(edge, column);
        column += width;
      }
      // The last rows may have tiles of another width.
      if (epilogue.steps.empty() || (done < finished + epilogue_rows && done + tile_rows <= p.rows)) continue;
      if (edge < p.columns)
        epilogue.before_storing().apply(finished, edge, done - finished, p.columns - edge);
      epilogue.after_storing().apply(finished, 0, done - finished, p.columns);
      finished = done;
    }
  }
};

/// Complex numbers take plain loops on one thread.
template <ComplexNumber T>
class MatMul<T> {
 public:
  static void run(const Product<T>& p, Workers workers, const Epilogue& epilogue = {}) {
    p.clear();
    for (std::int64_t row = 0; row < p.rows && !workers.is_overdue(); ++row) {
      for (std::int64_t k = 0; k < p.depth; ++k) {
        for (std::int64_t column = 0; column < p.columns; ++column)
          p.out(row, column) += p.a(row, k) * p.b(k, column);
      }
    }
    epilogue.apply(0, 0, p.rows, p.columns);
  }
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/matmul.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
