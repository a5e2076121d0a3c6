// The kernel of an elementwise Program: each row is one Eigen::Tensor assignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "fuseflow/kernel/eigen.hpp"
#include "fuseflow/kernel/evaluate.hpp"

namespace fuseflow::detail {
inline namespace FUSEFLOW_ISA {

/// The scalar type of our Eigen tensors: `Count` Packs at any address. Eigen's own vectorised assignment
/// ends in a scalar loop that rounds differently, and has no packets for some dtypes.
template <class T, int N, int Count, bool Streams>
struct Bundle {
  Bundle() = default;
  Bundle(const Bundle&) = default;

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  FUSEFLOW_INLINE Bundle& operator=(const Bundle& other) {
    unrolled<Count>([&](int i) {
      if constexpr (Streams) {
        stream<typename VectorOf<Stored<T>, N>::type>(other.packs[i], packs + i);
      } else {
        packs[i] = other.packs[i];
      }
    });
    return *this;
  }

  typename VectorOf<Stored<T>, N>::unaligned packs[Count];
};

template <class P>
class MapKernel;

template <int First, int... Others, class... Steps>
class MapKernel<Program<Results<First, Others...>, Steps...>> {
  using P = Program<Results<First, Others...>, Steps...>;
  static constexpr int lanes = register_bytes / P::widest;
  using Values = typename Evaluator<lanes, P>::Values;

  /// A dear program waits on its arithmetic, which hides the cost of ordinary stores.
  static constexpr bool may_stream = P::cost <= 32;

  template <int Position>
  using TypeAt = typename std::remove_reference_t<decltype(at<Position>(std::declval<Values&>()))>::Element;

 public:
  FUSEFLOW_KERNEL static Fault run(const Tile& tile) {
    if (P::approximates && !rounds_to_nearest()) return rounding_to_nearest(&run, tile);
    MapKernel kernel(tile.operands, tile.ahead);
    const std::int64_t columns = tile.columns;
    const std::int64_t missing = tile.missing;
    const bool streams = tile.streams;
    for (std::int64_t rows = tile.rows; rows > 0; --rows) {
      kernel.map_row(rows > 1 ? columns : columns - missing, streams);
      kernel.next_row();
    }
    return kernel.evaluator_.fault;
  }

  /// One row of a few columns, compiled into the caller. The results overlap nothing.
  template <int Columns>
  FUSEFLOW_INLINE static Fault run_fixed(const Strip* strips) {
    [[maybe_unused]] const RoundsToNearest<P::approximates> rounding;
    MapKernel kernel(strips, {});
    if constexpr (Columns >= lanes) {
      FUSEFLOW_UNROLL(4)
      for (int column = 0; column + lanes <= Columns; column += lanes)
        kernel.map_one(FixedPart<lanes>{column});
    }
    if constexpr (Columns % lanes != 0) kernel.map_one(FixedPart<Columns % lanes>{Columns / lanes * lanes});
    return kernel.evaluator_.fault;
  }

 private:
  MapKernel(const Strip* strips, Grid ahead)
      : evaluator_(strips, ahead), result_strips_(strips + P::arguments) {
    for_results([&]<int>(int result) { results_[result] = result_strips_[result].data; });
  }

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

  /// How many elements come before a result's next Pack boundary.
  template <int Position>
  FUSEFLOW_INLINE int misalignment(int result, std::int64_t column) const {
    const auto bytes = -reinterpret_cast<std::uintptr_t>(address<Position>(result, column));
    return static_cast<int>(bytes / sizeof(TypeAt<Position>) % lanes);
  }

  FUSEFLOW_INLINE void next_row() {
    evaluator_.next_row();
    for_results([&]<int>(int result) { results_[result] += result_strips_[result].row_bytes; });
  }

  // The loop has this shape so that the code for a partial Pack, which heads and tails share, appears once.
  FUSEFLOW_INLINE void map_row(std::int64_t columns, bool streams) {
    constexpr int long_row = 16 * lanes;
    std::int64_t column = 0;
    int head = columns >= long_row ? misalignment<First>(0, 0) : 0;
    // A partial Pack is stored in the ordinary way, and would hold up the streamed stores behind it.
    if (may_stream && streams)
      for_results(
          [&]<int Position>(int result) { __builtin_prefetch(address<Position>(result, columns - 1), 1); });
    while (true) {
      if (head == 0) {
        if (may_stream && streams && can_stream(column)) {
          column = map_bundles<1, true>(column, columns);
        } else {
          column = map_bundles<bundle_packs<P>, false>(column, columns);
        }
        if constexpr (P::cost <= 8) column = map_packs(column, columns);
        if (column == columns) return;
        head = static_cast<int>(lesser<std::int64_t>(columns - column, lanes));
      }
      evaluator_.template look_ahead<1>(column);
      map_one(PartOfPack{column, head});
      column += std::exchange(head, 0);
      if (column == columns) return;
    }
  }

  FUSEFLOW_INLINE bool can_stream(std::int64_t column) const {
    bool aligned = true;
    for_results([&]<int Position>(int result) { aligned &= misalignment<Position>(result, column) == 0; });
    return aligned;
  }

  FUSEFLOW_INLINE void map_one(auto place) {
    Values values;
    evaluator_.evaluate(values, place);
    for_results([&]<int Position>(int result) {
      place.store(at<Position>(values), address<Position>(result, place.column));
    });
  }

  /// Maps the whole Packs that are left. Only in a cheap program does masking them cost enough to matter.
  FUSEFLOW_INLINE std::int64_t map_packs(std::int64_t column, std::int64_t columns) {
    FUSEFLOW_UNROLL(1)
    for (; column + lanes <= columns; column += lanes) {
      evaluator_.template look_ahead<1>(column);
      map_one(FixedPart<lanes>{column});
    }
    return column;
  }

  /// Computes one bundle of every result. Eigen stores the first, and this stores the others.
  template <int Count, bool Streams>
  struct Generator {
    template <int Position>
    using BundleAt = Bundle<TypeAt<Position>, lanes, Count, Streams>;

    FUSEFLOW_INLINE BundleAt<First> operator()(std::int64_t index) const {
      const std::int64_t column = start + index * Count * lanes;
      kernel->evaluator_.template look_ahead<Count>(column);
      Values values[Count];
      kernel->evaluator_.evaluate_bundle(values, column, std::make_integer_sequence<int, Count>{});
      [[maybe_unused]] int result = 0;
      ((*reinterpret_cast<BundleAt<Others>*>(kernel->template address<Others>(++result, column)) =
            bundle<Others>(values)),
       ...);
      return bundle<First>(values);
    }

    template <int Position>
    FUSEFLOW_INLINE static BundleAt<Position> bundle(Values* values) {
      BundleAt<Position> packs;
      unrolled<Count>([&](int i) { at<Position>(values[i]).store(packs.packs + i); });
      return packs;
    }

    MapKernel* kernel;
    std::int64_t start;
  };

  /// Maps as many whole bundles as fit, and returns the column after them.
  template <int Count, bool Streams>
  FUSEFLOW_INLINE std::int64_t map_bundles(std::int64_t column, std::int64_t columns) {
    using Scalar = Bundle<TypeAt<First>, lanes, Count, Streams>;
    const auto bundles =
        static_cast<std::int64_t>(static_cast<std::uint64_t>(columns - column) / (Count * lanes));
    auto* const first = reinterpret_cast<Scalar*>(address<First>(0, column));
    const Generator<Count, Streams> generator{this, column};
#if defined(__CUDACC__)  // Eigen's functions are then device code too, which cannot mention vector types.
    for (std::int64_t index = 0; index < bundles; ++index) first[index] = generator(index);
#else
    Eigen::TensorMap<Eigen::Tensor<Scalar, 1>> row(first, bundles);
    row = row.nullaryExpr(generator);
#endif
    return column + bundles * Count * lanes;
  }

  Evaluator<lanes, P> evaluator_;
  const Strip* result_strips_;
  std::byte* results_[1 + sizeof...(Others)];
};

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow::detail
