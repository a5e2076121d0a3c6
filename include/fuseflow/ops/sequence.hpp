// Running sums and products.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <tuple>

#include "fuseflow/kernel/one_by_one.hpp"
#include "fuseflow/kernel/track.hpp"
#include "fuseflow/ops/combine.hpp"
#include "fuseflow/ops/record.hpp"
#include "fuseflow/ops/reduce.hpp"

namespace fuseflow {
namespace detail {
inline namespace FUSEFLOW_ISA {

/// The running sums or products of a grid of terms, down each of its columns. Each is taken in order, so no
/// result depends on how the terms are divided among calls.
template <class T, bool Multiplies>
struct RunningTotals {
  using Total = Running<T>;
  static constexpr int identity = Multiplies ? 1 : 0;

  /// For `Count` columns from `first` on. Several hide the latency of each other's additions.
  template <int Count>
  FUSEFLOW_INLINE void along(Total* totals, std::int64_t first) const {
    const RunningTotals self = *this;  // No store to a result can change a local.
    Total running[Count];
    unrolled<Count>([&](int i) { running[i] = totals[i]; });
    for (std::int64_t row = 0; row < self.length; ++row)
      unrolled<Count>([&](int i) __attribute__((always_inline)) { self.add(running[i], row, first + i); });
    unrolled<Count>([&](int i) { totals[i] = running[i]; });
  }

  /// For columns that are each dense. It takes four at a time, with a lane for each, and returns how many it
  /// took.
  std::int64_t in_fours(std::int64_t columns) const {
    using Four = Pack<T, 4>;
    const auto turn = [](Four(&square)[4]) __attribute__((always_inline)) {
      const Four a = shuffled<0, 4, 1, 5>(square[0], square[1]),
                 b = shuffled<2, 6, 3, 7>(square[0], square[1]);
      const Four c = shuffled<0, 4, 1, 5>(square[2], square[3]),
                 d = shuffled<2, 6, 3, 7>(square[2], square[3]);
      square[0] = shuffled<0, 1, 4, 5>(a, c), square[1] = shuffled<2, 3, 6, 7>(a, c);
      square[2] = shuffled<0, 1, 4, 5>(b, d), square[3] = shuffled<2, 3, 6, 7>(b, d);
    };
    const RunningTotals self = *this;
    for (std::int64_t first = 0; first + 4 <= columns; first += 4) {
      Pack<Total, 4> total(identity);
      const auto advanced = [&](Four next) __attribute__((always_inline)) {
        return convert<T>(total = Multiplies ? total * convert<Total>(next) : total + convert<Total>(next));
      };
      const auto in = [&](const Grid& grid, std::int64_t row, int lane) {
        return reinterpret_cast<T*>(grid.at(0, first + lane)) + row;
      };
      std::int64_t row = 0;
      for (; row + 4 <= self.length; row += 4) {
        Four square[4];
        unrolled<4>([&](int i) { square[i] = Four::load(in(self.terms, row, i)); });
        turn(square);
        unrolled<4>([&](int i) __attribute__((always_inline)) { square[i] = advanced(square[i]); });
        turn(square);
        unrolled<4>([&](int i) { square[i].store(in(self.results, row, i)); });
      }
      for (; row < self.length; ++row) {
        const auto term = [&](int lane) { return *in(self.terms, row, lane); };
        const Four sums = advanced(Four(typename Four::Vector{term(0), term(1), term(2), term(3)}));
        unrolled<4>([&](int i) { *in(self.results, row, i) = sums[i]; });
      }
    }
    return columns / 4 * 4;
  }

  /// For columns that are adjacent in memory.
  void across(Total* totals, std::int64_t first, std::int64_t count) const {
    const RunningTotals self = *this;
    for (std::int64_t row = 0; row < self.length; ++row) {
      std::int64_t i = 0;
      if constexpr (Scalar<T>) {
        constexpr int lanes = full_lanes<Total>;
        const T* const from = reinterpret_cast<T*>(self.terms.at(row, first));
        T* const to = reinterpret_cast<T*>(self.results.at(row, first));
        FUSEFLOW_UNROLL(2)
        for (; count - i >= lanes; i += lanes) {
          const auto before = Register<Total>::load(totals + i);
          const auto term = convert<Total>(Pack<T, lanes>::load(from + i));
          const auto total = Multiplies ? before * term : before + term;
          total.store(totals + i);
          convert<T>(total).store(to + i);
        }
      }
      for (; i < count; ++i) self.add(totals[i], row, first + i);
    }
  }

  FUSEFLOW_INLINE void add(Total& total, std::int64_t row, std::int64_t column) const {
    const auto term = static_cast<Total>(*reinterpret_cast<T*>(terms.at(row, column)));
    total = Multiplies ? wrapping_product(total, term) : wrapping_sum(total, term);
    *reinterpret_cast<T*>(results.at(row, column)) = static_cast<T>(total);
  }

  /// Goes on from the totals in `carried`, if it `resumes`, and leaves its own there unless that is null.
  void run(std::int64_t columns, Total* carried, bool resumes) const {
    constexpr std::int64_t block = 4096 / sizeof(Total);
    constexpr int together = 4;
    alignas(register_bytes) Total own[block];
    const bool are_adjacent = terms.column_bytes == sizeof(T) && results.column_bytes == sizeof(T);
    std::int64_t first = 0;
    if constexpr (Scalar<T> && sizeof(T) == 4 && full_lanes<Total> >= 4) {
      if (terms.row_bytes == sizeof(T) && results.row_bytes == sizeof(T) && carried == nullptr)
        first = in_fours(columns);
    }
    for (std::int64_t count = 0; first < columns; first += count) {
      const std::int64_t left = columns - first;
      count = are_adjacent && left >= 4 * together ? lesser(block, left) : left >= together ? together : 1;
      Total* const totals = carried != nullptr ? carried + first : own;
      if (!resumes) std::fill_n(totals, count, Total(identity));
      count == 1          ? along<1>(totals, first)
      : count == together ? along<together>(totals, first)
                          : across(totals, first, count);
    }
  }

  Grid terms;
  Grid results;
  std::int64_t length;
};

template <bool Multiplies>
struct ScanOp : OpBase {
  static constexpr OpKind kind = OpKind::Call;
  static constexpr CallTraits call_traits{.writes_any_strides = true};
  static constexpr std::string_view type = Multiplies ? "Cumprod" : "Cumsum";
  static constexpr DeviceKind device_kind = Multiplies ? DeviceKind::RunningProduct : DeviceKind::RunningSum;
  static constexpr std::string_view signature = "T #Tidx -> T";
  static constexpr std::array parameters{scalar_input("axis"), bool_attr("exclusive"), bool_attr("reverse")};

  template <class T>
  static constexpr bool accepts = Number<T> || ComplexNumber<T>;

  static constexpr Inferred shape(const OpArguments& args) {
    const bool fits = !args.inputs[0].has_rank() || !args.parameters[0].has_rank() ||
                      normalized_axis(args.parameters[0][0], args.inputs[0].rank()) >= 0;
    return fits ? Inferred(args.inputs[0]) : "the axis is out of range";
  }

  static Linewise linewise(const Call& call) {
    constexpr std::int64_t widest_line = 1 << 16;
    if (normalized_axis(call.parameters[0][0], call.output.shape.rank()) > 0)
      return {.applies = true, .operands = 1};
    const std::int64_t line = count_of(call.output.shape, 1);
    if (call.parameters[1][0] != 0 || call.parameters[2][0] != 0 || line > widest_line) return {};
    const int total_bytes = is_complex(call.output.dtype) ? 16 : 8;
    return {.applies = true, .operands = 1, .carried_bytes = line * total_bytes};
  }

  template <class T, class...>
  static Fault run(const Call& call) {
    using Totals = RunningTotals<T, Multiplies>;
    const Dims& shape = call.output.shape;
    const int axis = normalized_axis(call.parameters[0][0], shape.rank());
    Track tracks[] = {{call.inputs[0], axis, shape.rank() - 1}, {call.output, axis, shape.rank() - 1}};
    for (Track& track : Span(tracks, call.parameters[2][0] != 0 ? 2 : 0)) track.reverse(shape[axis]);
    Dims lines = join_axes(without_axes(shape, AxisSet{1} << axis), tracks);
    const int last = lines.rank() - 1;
    const std::int64_t columns = std::exchange(lines[last], 1);
    auto* carried = reinterpret_cast<typename Totals::Total*>(call.carried);
    const Dims strides[] = {tracks[0].strides, tracks[1].strides};
    for_each_offsets(lines, strides, [&](const std::int64_t* offsets) {
      const auto grid = [&](int i) {
        return Grid{tracks[i].data + offsets[i], tracks[i].step_bytes, strides[i][last]};
      };
      Totals totals{grid(0), grid(1), shape[axis]};
      if (call.parameters[1][0] != 0) {  // Each exclusive total moves on by one place.
        for (std::int64_t i = 0; i < columns; ++i)
          *reinterpret_cast<T*>(totals.results.at(0, i)) = T(Totals::identity);
        if (--totals.length == 0) return;
        totals.results.data += totals.results.row_bytes;
      }
      totals.run(columns, carried, carried != nullptr && call.first_line > 0);
      if (carried != nullptr) carried += columns;
    });
    return nullptr;
  }

  static constexpr auto gradient(auto& op, auto dy, [[maybe_unused]] auto y, [[maybe_unused]] auto x) {
    const auto sums = [&](auto terms, bool exclusive, bool reverse) {
      return emit_op<ScanOp<false>>(op, std::tuple(std::get<0>(op.parameters()), exclusive, reverse), terms);
    };
    const auto sum_back = [&](auto terms) { return sums(terms, op.flag("exclusive"), !op.flag("reverse")); };
    if constexpr (Multiplies) {
      // Past the first zero every product is 0, so only that zero has a gradient.
      const auto is_zero = equal(x, 0);
      const auto zeros_so_far = sums(where(is_zero, ones_like(x), 0), false, op.flag("reverse"));
      const auto is_first = equal(where(is_zero, zeros_so_far, 0), 1);
      return where(is_first, sum_back(dy * with_parameters<ScanOp>(op, where(is_first, 1, x))),
                   sum_back(dy * y) / where(is_zero, 1, x));
    } else {
      return sum_back(dy);
    }
  }
};

}  // namespace FUSEFLOW_ISA
}  // namespace detail

struct ScanOptions {
  std::string_view name = {};
  bool exclusive = false;  ///< Whether each result leaves its own element out.
  bool reverse = false;
};

inline namespace FUSEFLOW_ISA {

/// Running sums along an axis, by default the first.
template <Symbolic X, detail::Integers Axis = detail::Ints<0>>
constexpr auto cumsum(const X& x, const Axis& axis = {}, ScanOptions options = {}) {
  return detail::record<detail::ScanOp<false>>({options.name, {}},
                                               std::tie(axis, options.exclusive, options.reverse), x);
}

/// Running products along an axis, by default the first.
template <Symbolic X, detail::Integers Axis = detail::Ints<0>>
constexpr auto cumprod(const X& x, const Axis& axis = {}, ScanOptions options = {}) {
  return detail::record<detail::ScanOp<true>>({options.name, {}},
                                              std::tie(axis, options.exclusive, options.reverse), x);
}

}  // namespace FUSEFLOW_ISA
}  // namespace fuseflow
