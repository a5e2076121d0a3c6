// The kernel of an elementwise Program: each row is one Eigen::Tensor assignment.

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fuseflow/kernel/evaluate.hpp"
#include "fuseflow/kernel/expression.hpp"

namespace FUSEFLOW_KERNELS {

/// The scalar type of our Eigen tensors: `Count` Packs at any address. Eigen's own vectorised assignment
/// ends in a scalar loop that rounds differently, and has no packets for some dtypes.
template <class T, int N, int Count>
struct Bundle {
  Bundle() = default;
  Bundle(const Bundle&) = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  FUSEFLOW_INLINE Bundle& operator=(const Bundle& other) {
    unrolled<Count>([&](int i) { packs[i] = other.packs[i]; });
    return *this;
  }

  typename VectorOf<Stored<T>, N>::unaligned packs[Count];
};

template <class P, class Tiles = AnyTiles>
class MapKernel;

template <int First, int... Others, class... Steps, class Tiles>
class MapKernel<Program<Results<First, Others...>, Steps...>, Tiles> {
  using P = Program<Results<First, Others...>, Steps...>;
  static constexpr int lanes = register_bytes / P::widest;
  using Values = typename Evaluator<lanes, P, Tiles>::Values;
  static constexpr int packs = bundle_packs<P>;

  static constexpr int parts_at[P::size] = {Steps::parts...};
  static constexpr int part_at[P::size] = {Steps::part...};
  static constexpr bool is_record[P::size] = {(Steps::parts > 1 || ComplexNumber<typename Steps::type>)...};

  /// The parts of a record give the processor enough to overlap, so such a program needs no bundles.
  static constexpr bool stores_records = (is_record[First] || ... || is_record[Others]);

  /// An expensive program waits on its arithmetic, which hides the cost of ordinary stores.
  static constexpr bool may_stream = P::cost <= 32 && !stores_records && !Tiles::are_known;

  /// It also hides the cost of masks, so it is not worth compiling again for single whole Packs.
  static constexpr bool maps_whole_packs = P::cost <= greater_of(32, 8 * P::arguments) || stores_records;

  static constexpr int strides = Tiles::are_known ? 0 : P::arguments - std::popcount(P::uniform);

  // With a stride for each of many arguments, a loop runs out of registers, so they share one index. A tile
  // in which some row stands for one value is then left to the other loops.
  static constexpr bool packs_share_index = maps_whole_packs && !P::shuffles && strides > 3;
  static constexpr bool bundles_share_index = packs_share_index && strides > 8;

  // Setting up a row takes as long as mapping several Packs, or a few with masks.
  static constexpr int short_row = !maps_whole_packs ? 0 : (strides > 3 ? 16 : 9) * lanes;
  static constexpr int masked_row = !may_stream || P::shuffles ? 0 : (strides > 3 ? 1 : 3) * lanes;

  template <int Position>
  using TypeAt = typename std::remove_reference_t<decltype(at<Position>(std::declval<Values&>()))>::Element;

 public:
  static constexpr bool wants_whole_rows = bundles_share_index;

  FUSEFLOW_KERNEL static Fault run(const Tile& tile) {
    if (P::approximates && !rounds_to_nearest()) return rounding_to_nearest(&run, tile);
    if constexpr (may_stream && !bundles_share_index) {  // The loop that streams has a stride for each.
      if (tile.streams && are_aligned_alike(tile.operands + P::arguments)) return stream_tile(tile);
    }
    MapKernel kernel(tile.operands, tile.ahead);
    const std::int64_t columns = tile.columns;
    const std::int64_t missing = tile.missing;
    const bool may_repeat = maps_whole_packs && kernel.takes_packs() && columns - missing >= lanes &&
                            !kernel.is_in_place(tile.operands);
    if constexpr (short_row > 0 && !stores_records) {
      if (may_repeat && columns < short_row && missing == 0 &&
          (Tiles::are_known || kernel.evaluator_.do_all_advance()))
        return kernel.map_by_packs(tile.rows, columns);
    }
    if constexpr (masked_row > 0) {
      if (columns <= masked_row && tile.rows > 2 && missing == 0) {
        const bool may_spill =
            columns < lanes && kernel.has_dense_results(columns) && !kernel.is_in_place(tile.operands);
        return map_parts(tile.operands, 0, tile.rows, 0, columns,
                         may_spill ? tile.rows - (lanes - 1) / columns : 0);
      }
    }
    for (std::int64_t rows = tile.rows; rows > 0; --rows) {
      kernel.map_row(rows > 1 ? columns : columns - missing, may_repeat);
      kernel.move_down();
    }
    return kernel.evaluator_.fault;
  }

  /// One row, whose operands all advance or are uniform. A cheap program has a copy of its loop for this,
  /// as reading a Tile would take as long as mapping a few hundred elements.
  FUSEFLOW_INLINE static Fault run_line(const Strip* strips, std::int64_t columns) {
    if constexpr (P::cost <= 8 && !P::approximates && !P::shuffles) {
      return [&]<int... Number>(std::integer_sequence<int, Number...>) __attribute__((always_inline)) {
        return map_line(columns, strips[Number].data...);
      }(std::make_integer_sequence<int, P::arguments + 1 + sizeof...(Others)>{});
    } else {
      return run({strips, 1, columns});
    }
  }

  /// One row of a few columns, compiled into the caller, which sees to the rounding mode. The results
  /// overlap nothing.
  template <int Columns>
  FUSEFLOW_INLINE static Fault run_fixed(const Strip* strips) {
    MapKernel kernel(strips, {});
    constexpr int paired = Columns / (2 * lanes) * 2 * lanes;
    if constexpr (paired > 0) {
      FUSEFLOW_UNROLL(2)
      for (int column = 0; column < paired; column += 2 * lanes) kernel.map_pair(column);
    }
    if constexpr (Columns - paired >= lanes) kernel.map_one(FixedPart<lanes>{paired});
    if constexpr (Columns % lanes != 0) kernel.map_one(FixedPart<Columns % lanes>{Columns / lanes * lanes});
    return kernel.evaluator_.fault;
  }

 private:
  MapKernel(const Strip* strips, Grid ahead)
      : evaluator_(strips, ahead),
        result_strips_(strips + P::arguments),
        all_advance_(packs_share_index && evaluator_.do_all_advance()) {
    for_results([&]<int>(int result) { results_[result] = result_strips_[result].data; });
  }

  FUSEFLOW_INLINE bool takes_packs() const { return !packs_share_index || all_advance_; }
  FUSEFLOW_INLINE bool takes_bundles() const { return !bundles_share_index || all_advance_; }

  /// Calls `f<Position>(number)` for each result.
  FUSEFLOW_INLINE static void for_results(const auto& f) {
    int number = 0;
    f.template operator()<First>(number);
    (f.template operator()<Others>(++number), ...);
  }

  template <int Position>
  FUSEFLOW_INLINE std::byte* address(int result, std::int64_t column) const {
    return results_[result] + column * static_cast<std::int64_t>(sizeof(TypeAt<Position>));
  }

  /// How many elements of a result come before its first Pack boundary.
  template <int Position>
  FUSEFLOW_INLINE static int misalignment(const std::byte* row) {
    return static_cast<int>(-reinterpret_cast<std::uintptr_t>(row) / sizeof(TypeAt<Position>) % lanes);
  }

  FUSEFLOW_INLINE void move_down(std::int64_t rows = 1) {
    evaluator_.move_down(rows);
    for_results([&]<int>(int result) { results_[result] += rows * result_strips_[result].row_bytes; });
  }

  /// Maps the columns from `first` to `last` of some rows, with masks. It goes down a few rows at each
  /// column, so that they share the work of making one. The first `spilling` rows store whole Packs, as the
  /// next rows replace what is too much.
  FUSEFLOW_KERNEL static Fault map_parts(const Strip* strips, std::int64_t top, std::int64_t height,
                                         std::int64_t first, std::int64_t last, std::int64_t spilling = 0) {
    MapKernel kernel(strips, {});
    kernel.move_down(top);
    const std::int64_t most = last - first > lanes ? 8 : height;
    for (; height > 0; height -= most) {
      const std::int64_t rows = lesser(height, most);
      for (std::int64_t column = first; column < last; column += lanes) {
        if (column > first) kernel.move_down(-rows);
        const PartOfPack part{column, static_cast<int>(lesser<std::int64_t>(last - column, lanes))};
        FUSEFLOW_UNROLL(1)
        for (std::int64_t row = 0; row < rows; ++row, kernel.move_down())
          kernel.map_one(part, row < spilling ? PartOfPack{column, lanes} : part);
      }
    }
    return kernel.evaluator_.fault;
  }

  /// The last Pack of each row overlaps the one before it.
  FUSEFLOW_INLINE Fault map_by_packs(std::int64_t rows, std::int64_t columns) {
    const std::int64_t last = columns - lanes;
    for (; rows > 0; --rows, move_down()) {
      for (std::int64_t column = 0; column != columns;) {
        column = lesser(column, last);
        FUSEFLOW_UNROLL(1)
        for (; column <= last; column += lanes) map_pack<false, true>(column);
      }
    }
    return evaluator_.fault;
  }

  FUSEFLOW_KERNEL static Fault map_line(std::int64_t columns, auto*... operands) {
    const Strip strips[] = {{operands, 0, 1}...};
    MapKernel kernel(strips, {});
    kernel.map_row(columns, false);
    return kernel.evaluator_.fault;
  }

  FUSEFLOW_INLINE bool has_dense_results(std::int64_t columns) const {
    bool are_dense = columns > 0;
    for_results([&]<int Position>(int result) {
      are_dense &= result_strips_[result].row_bytes == columns * std::int64_t{sizeof(TypeAt<Position>)};
    });
    return are_dense;
  }

  FUSEFLOW_INLINE bool is_in_place(const Strip* arguments) const {
    bool found = false;
    for (const std::byte* result : results_) {
      for (int i = 0; i < P::arguments; ++i) found |= arguments[i].data == result;
    }
    return found;
  }

  /// A long row starts with a head, which aligns the stores after it. If the kernel `may_repeat` elements,
  /// the head and the tail are whole Packs that overlap their neighbours, and otherwise they are
  /// masked. The loop has this shape so that the code for each kind of step appears once.
  FUSEFLOW_TOWARD_EIGEN void map_row(std::int64_t columns, bool may_repeat) {
    const int long_row = (may_repeat ? 16 : 64) * lanes;
    const int least_for_whole = may_repeat ? 1 : lanes;
    std::int64_t column = 0;
    std::int64_t end = columns >= long_row && !stores_records ? misalignment<First>(results_[0]) : 0;
    while (true) {
      if (column == end) {
        if constexpr (!stores_records) {
          if (takes_bundles()) column = map_bundles(column, columns);
        }
        if (column == columns) return;
        end = columns;
      }
      if constexpr (maps_whole_packs) {
        const std::int64_t last = takes_packs() ? end - least_for_whole : -1;
        FUSEFLOW_UNROLL(1)
        for (; column <= last; column += lanes) map_pack<false>(lesser(column, columns - lanes));
        column = lesser(column, end);
      }
      if (column < end) column = map_part(column, end);
      if (column == columns) return;
    }
  }

  /// Maps at most a Pack, with masks, and returns the column after it.
  FUSEFLOW_INLINE std::int64_t map_part(std::int64_t column, std::int64_t end) {
    const auto count = static_cast<int>(lesser<std::int64_t>(end - column, lanes));
    evaluator_.template look_ahead<1>(column);
    map_one(PartOfPack{column, count});
    return column + count;
  }

  /// Whether the Pack boundaries of all the results are at the same columns, in every row.
  FUSEFLOW_INLINE static bool are_aligned_alike(const Strip* results) {
    bool alike = true;
    for_results([&]<int Position>(int result) {
      const std::int64_t drift = results[result].row_bytes / std::int64_t{sizeof(TypeAt<Position>)} -
                                 results[0].row_bytes / std::int64_t{sizeof(TypeAt<First>)};
      alike &= misalignment<Position>(results[result].data) == misalignment<First>(results[0].data) &&
               drift % lanes == 0;
    });
    return alike;
  }

  /// Stores the results past the cache. In a function of its own, the loop has a register for each pointer
  /// and stride. Loading those from the stack would leave room for fewer loads from memory to be under way.
  FUSEFLOW_KERNEL static Fault stream_tile(const Tile& tile) {
    MapKernel kernel(tile.operands, tile.ahead);
    for (std::int64_t row = 0; row < tile.rows; ++row, kernel.move_down()) {
      const std::int64_t columns = row + 1 < tile.rows ? tile.columns : tile.columns - tile.missing;
      // A partial Pack is stored in the ordinary way, and would hold up the streamed stores behind it.
      for_results([&]<int Position>(int result) {
        __builtin_prefetch(kernel.template address<Position>(result, columns - 1), 1);
      });
      std::int64_t end = lesser<std::int64_t>(misalignment<First>(kernel.results_[0]), columns);
      for (std::int64_t column = 0; column < columns; end = columns) {
        if (column < end) {
          if (const Fault fault = map_parts(tile.operands, row, 1, column, end)) return fault;
          column = end;
        }
        FUSEFLOW_UNROLL(1)
        for (; column + lanes <= columns; column += lanes) kernel.template map_pack<true>(column);
      }
    }
    return kernel.evaluator_.fault;
  }

  FUSEFLOW_INLINE void map_one(auto place) { map_one(place, place); }

  FUSEFLOW_INLINE void map_one(auto loaded, auto place) {
    Values values;
    evaluator_.evaluate(values, loaded);
    for_results([&]<int Position>(int result) {
      if constexpr (parts_at[Position] > 1) {
        const std::int64_t step = result_strips_[result].advances * std::int64_t{sizeof(TypeAt<Position>)};
        store_spaced(at<Position>(values), results_[result] + place.column * step, step, place.count);
      } else {
        place.store(at<Position>(values), address<Position>(result, place.column));
      }
    });
  }

  FUSEFLOW_INLINE void map_pair(std::int64_t column) {
    Values values[2];
    evaluator_.evaluate_bundle(values, column, std::make_integer_sequence<int, 2>{});
    for_results([&]<int Position>(int result) {
      at<Position>(values[0]).store(address<Position>(result, column));
      at<Position>(values[1]).store(address<Position>(result, column + lanes));
    });
  }

  template <bool Streams, bool AllAdvance = packs_share_index && !Streams>
  FUSEFLOW_INLINE void map_pack(std::int64_t column) {
    Values values;
    evaluator_.template look_ahead<1>(column);
    evaluator_.evaluate(values, WholePack{column, 0, AllAdvance});
    for_results([&]<int Position>(int result) {
      if constexpr (Streams) {
        typename VectorOf<Stored<TypeAt<Position>>, lanes>::type stored;
        at<Position>(values).store(&stored);
        stream(stored, address<Position>(result, column));
      } else if constexpr (parts_at[Position] == 1) {
        at<Position>(values).store(address<Position>(result, column));
      } else if constexpr (part_at[Position] == 0) {
        store_records<Position>(values, result, column,
                                std::make_integer_sequence<int, parts_at[Position]>{});
      }
    });
  }

  template <int Position, int... Part>
  FUSEFLOW_INLINE void store_records(Values& values, int result, std::int64_t column,
                                     std::integer_sequence<int, Part...> /*parts*/) {
    constexpr int count = sizeof...(Part);
    const Pack<TypeAt<Position>, lanes> parts[] = {at<Position + Part>(values)...};
    if (result_strips_[result].advances == count) [[likely]] {
      Interleaved<TypeAt<Position>, lanes, count>::store(parts, address<Position>(result, column * count));
    } else {
      (parts[Part].store(address<Position>(result + Part, column)), ...);
    }
  }

  /// The whole bundles of a row, as the Source of a TensorExpression and as its Reader. Eigen stores the
  /// first result, and this stores the others.
  struct Bundles : PlainReader {
    template <int Position>
    using BundleAt = Bundle<TypeAt<Position>, lanes, packs>;

    using Scalar = BundleAt<First>;
    static constexpr int rank = 1;
    static constexpr int layout = Eigen::ColMajor;

    template <class Device>
    using Reader = Bundles;

    FUSEFLOW_INLINE Bundles(MapKernel* owner, std::int64_t column, std::int64_t bundles)
        : kernel(owner), start(column), count(bundles) {}
    FUSEFLOW_INLINE Bundles(const Bundles& source, const Eigen::DefaultDevice& /*device*/)
        : Bundles(source) {}

    FUSEFLOW_INLINE const Eigen::DSizes<Eigen::Index, 1>& dimensions() const { return count; }

    FUSEFLOW_INLINE Scalar coeff(std::int64_t index) const {
      const std::int64_t column = start + index * packs * lanes;
      kernel->evaluator_.template look_ahead<packs>(column);
      Values values[packs];
      kernel->evaluator_.template evaluate_bundle<bundles_share_index>(
          values, column, std::make_integer_sequence<int, packs>{});
      [[maybe_unused]] int result = 0;
      ((*reinterpret_cast<BundleAt<Others>*>(kernel->template address<Others>(++result, column)) =
            bundle<Others>(values)),
       ...);
      return bundle<First>(values);
    }

    template <int Position>
    FUSEFLOW_INLINE static BundleAt<Position> bundle(Values* values) {
      BundleAt<Position> result;
      unrolled<packs>([&](int i) { at<Position>(values[i]).store(result.packs + i); });
      return result;
    }

    MapKernel* kernel;
    std::int64_t start;
    Eigen::DSizes<Eigen::Index, 1> count;
  };

  /// Maps as many whole bundles as fit, and returns the column after them.
  FUSEFLOW_TOWARD_EIGEN std::int64_t map_bundles(std::int64_t column, std::int64_t columns) {
    using Scalar = typename Bundles::Scalar;
    const auto bundles =
        static_cast<std::int64_t>(static_cast<std::uint64_t>(columns - column) / (packs * lanes));
    auto* const first = reinterpret_cast<Scalar*>(address<First>(0, column));
    if (first == nullptr) __builtin_unreachable();  // Eigen would assert it for each bundle.
    const Bundles source(this, column, bundles);
    // Under nvcc, Eigen's functions are device code too, which cannot mention vector types. In a dispatched
    // kernel, clang would leave them on the baseline.
#if defined(__CUDACC__) || (FUSEFLOW_IS_WIDER && defined(__clang__))
    for (std::int64_t index = 0; index < bundles; ++index) first[index] = source.coeff(index);
#else
    Eigen::TensorMap<Eigen::Tensor<Scalar, 1>> row(first, bundles);
    row = TensorExpression<Bundles>(source);
#endif
    return column + bundles * packs * lanes;
  }

  Evaluator<lanes, P, Tiles> evaluator_;
  const Strip* result_strips_;
  bool all_advance_;
  std::byte* results_[1 + sizeof...(Others)];
};

}  // namespace FUSEFLOW_KERNELS

#ifndef FUSEFLOW_REPEATED
#define FUSEFLOW_REPEATED "fuseflow/kernel/map.hpp"
#include "fuseflow/simd/repeat.inc"
#pragma once
#endif
